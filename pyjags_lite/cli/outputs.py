"""The files that `pyjags-lite run --out` writes."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..draws import element_names
from ..errors import ModelError
from ..files import write_coda, write_csv
from ..files.disk import writing
from ..files.folder import move_up, new_folder
from ..results import Fit
from .inputs import Inputs
from .out_folder import CODES, CODES_HEADER, DRAWS, FIT, NEW, REPORT, SUMMARY, check_closed, in_the_way, reserved
from .terminal import note


@dataclass(frozen=True)
class Results:
    out: Path | None
    coda: bool
    overwrite: bool
    inputs: Inputs

    @property
    def _given(self) -> set[Path]:
        return {x.resolve() for x in (self.inputs.model, *self.inputs.data, *self.inputs.inits)}

    def _earlier(self) -> list[Path]:
        return in_the_way(self.out, self.coda, bool(self.inputs.recode), self._given) if self.out else []

    @contextmanager
    def reserving(self, checkpoint: Path | None) -> Iterator[None]:
        """From before sampling, so that a long run cannot end with nowhere to go."""
        # A folder inside a checkpoint is under that one's lock, and a checkpoint must start empty.
        is_inside = self.out and checkpoint and checkpoint.resolve() in self.out.resolve().parents
        with reserved(self.out) if self.out and not is_inside else nullcontext():
            earlier = self._earlier()
            if taken := [x for x in earlier if x.resolve() in self._given or x.is_dir()]:
                raise ModelError(
                    f"{taken[0]} is not a result, but a result would replace it.", hint="Choose another --out."
                )
            if earlier and not self.overwrite:
                raise ModelError(
                    f"{self.out} already holds {', '.join(x.name for x in earlier[:6])}.",
                    hint="Choose another --out, or add --overwrite to replace them.",
                )
            check_closed(earlier)
            yield

    def write(self, fit: Fit) -> Path:
        assert self.out
        with self._saved(fit, self.out / NEW) as folder:
            self._fill(folder, fit)
            earlier = self._earlier()
            if earlier and not self.overwrite:  # they were put there during the run
                return folder
            move_up(folder, filter(Path.is_file, earlier))
        return self.out

    def write_partial(self, fit: Fit, apart: bool) -> Path:
        """An unfinished run replaces nothing. It goes `apart` if the finished one is still to come."""
        if self.out and not apart and not self._earlier():
            return self.write(fit)
        with self._saved(
            fit, self.out / "partial" if self.out else Path(f"{self.inputs.model.stem}-partial")
        ) as folder:
            self._fill(folder, fit)
        return folder

    @contextmanager
    def _saved(self, fit: Fit, stem: Path) -> Iterator[Path]:
        """A new folder with the saved fit in it. Everything else can be made from that, so a failure leaves it."""
        saved = None
        try:
            yield (saved := _save(fit, stem)).parent
        except Exception:
            with suppress(ModelError, OSError):  # temporary files are often on another disk
                saved = saved or _save(fit, Path(tempfile.gettempdir(), "pyjags-lite-results"))
                note(f"The draws are safe in {saved}, which pyjags_lite.load() opens.")
            raise

    def _fill(self, folder: Path, fit: Fit) -> None:
        draws, summary = fit.run.draws, fit.summary
        rows = (
            [chain, draws.first_iteration + k * draws.thin, *row.tolist()]
            for chain, values in enumerate(draws.values, 1)
            for k, row in enumerate(values)
        )
        write_csv(folder / DRAWS, [".chain", ".iteration", *draws.names], rows)
        blanks = [None] * (len(summary.columns) - 2)
        averaged = [[*x, *blanks] for x in running_rows(fit)]
        write_csv(folder / SUMMARY, ["node", *summary.columns], [*summary.itertuples(), *averaged])
        if self.coda:
            write_coda(draws, folder / "CODA")
        if codes := [(name, code, label) for name, of in self.inputs.codes.items() for label, code in of.items()]:
            write_csv(folder / CODES, CODES_HEADER, codes)
        with writing(folder / REPORT) as page:
            page.write(fit.report(self.inputs.model.name, fit.model.code, fit.model.graph(plates=True)))


def _save(fit: Fit, stem: Path) -> Path:
    folder = new_folder(stem)
    try:
        fit.save(folder / FIT)
    except BaseException:
        with suppress(OSError):
            folder.rmdir()
        raise
    return folder / FIT


def running_rows(fit: Fit) -> list[tuple[str, float, float]]:
    """The name, mean and standard deviation of each element whose draws were not kept."""
    rows: list[tuple[str, float, float]] = []
    for name, (mean, variance) in fit.run.running.items():
        means, sds = np.ravel(mean, order="F"), np.sqrt(np.ravel(variance, order="F"))
        cells = np.flatnonzero(~np.isnan(means))
        rows += zip(element_names(name, np.shape(mean), cells), means[cells].tolist(), sds[cells].tolist(), strict=True)
    return rows
