"""Where a command on a saved fit puts its table and its figure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import ModelError
from . import terminal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ..results import Fit

Command = Callable[..., None]

FIGURE_FORMATS = (".png", ".svg", ".pdf")
SAVED_FIT = click.Path(readable=False, path_type=Path)
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_SHOWN_ROWS = 60


def opened(path: Path) -> Fit:
    """The fit in a file, in a checkpoint, or in the folder that `run --out` wrote."""
    from ..api import load
    from .out_folder import FIT

    return load(path / FIT if (path / FIT).is_file() else path)


@contextmanager
def figure_in(path: Path, size: tuple[float, float] | None = None) -> Iterator[Figure]:
    """A new figure, which is then saved in the format that the file's name gives."""
    from matplotlib.figure import Figure

    from ..files.disk import replacing

    yield (figure := Figure(size, layout="constrained" if size else None))
    with replacing(path) as place:
        figure.savefig(place, format=path.suffix[1:].lower(), dpi=150)


@dataclass(frozen=True)
class Answer:
    out: Path | None
    plot: Path | None

    def show(self, table: pd.DataFrame) -> None:
        """Print a table, or the two ends of a long one."""
        rows = None if len(table) <= _SHOWN_ROWS else _SHOWN_ROWS // 3
        click.echo(table.to_string(float_format="{:z.3f}".format, na_rep="NA", max_rows=rows, sparsify=False))
        if rows and not self.out:
            terminal.note(f"That is {rows} of {len(table):,} rows. --out writes them all.")

    def write(self, table: pd.DataFrame) -> None:
        from ..files import write_csv

        if self.out:
            flat = table.reset_index()
            write_csv(self.out, map(str, flat.columns), flat.itertuples(index=False))

    def table(self, table: pd.DataFrame) -> None:
        self.show(table)
        self.write(table)

    def figure(self, draw: Callable[[Any], object], size: tuple[float, float], panels: int = 1) -> None:
        """`draw` is given the axes."""
        if self.plot:
            with figure_in(self.plot, size) as figure:
                draw(figure.subplots(1, panels))


def answering(out: str = "the table", plot: str = "") -> Callable[[Command], Command]:
    """Give a command --out, --overwrite, and --plot if it has one. It gets them as its first argument, an `Answer`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def attended(out: Path | None, overwrite: bool, plot: Path | None = None, **options: Any) -> None:
            for option, path, endings in (("--out", out, (".csv",)), ("--plot", plot, FIGURE_FORMATS)):
                if path and path.suffix.lower() not in endings:
                    raise click.UsageError(f"{option} takes a file that ends in {', '.join(endings)}.")
            with terminal.attending():
                if not overwrite and (taken := [x for x in (out, plot) if x and x.exists()]):
                    raise ModelError(f"{taken[0]} already exists.", hint="Choose another name, or add --overwrite.")
                command(Answer(out, plot), **options)

        click.option("--overwrite", is_flag=True, help="Replace those files if they exist.")(attended)
        if plot:
            click.option("--plot", type=_FILE, help=f"Draw {plot} in this .png, .svg or .pdf file.")(attended)
        return click.option("-o", "--out", type=_FILE, help=f"Write {out} in this .csv file.")(attended)

    return decorate
