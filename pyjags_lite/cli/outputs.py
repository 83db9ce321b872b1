"""The files that `pyjags-lite run --out` writes."""

from __future__ import annotations

import itertools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..draws import element_names
from ..errors import ModelError
from ..files import write_coda, write_csv
from ..files.disk import writing
from ..results import Fit
from .inputs import Inputs

_OURS = re.compile(r"fit\.npz|(?:draws|summary|codes)\.csv|report\.html")
_CODA = re.compile(r"CODA(?:index|chain[1-9]\d*)\.txt")


@dataclass(frozen=True)
class Results:
    out: Path | None
    coda: bool
    overwrite: bool
    inputs: Inputs

    def _earlier(self) -> list[Path]:
        files = sorted(self.out.iterdir()) if self.out and self.out.is_dir() else []
        return [x for x in files if _OURS.fullmatch(x.name) or (self.coda and _CODA.fullmatch(x.name))]

    def check(self) -> None:
        """Before sampling, so that a long run cannot end with nowhere to go."""
        if not self.out:
            return
        earlier, given = (
            self._earlier(),
            {x.resolve() for x in (self.inputs.model, *self.inputs.data, *self.inputs.inits)},
        )
        if taken := [x for x in earlier if x.resolve() in given or x.is_dir()]:
            raise ModelError(
                f"{taken[0]} is not a result, but a result would replace it.", hint="Choose another --out."
            )
        if earlier and not self.overwrite:
            raise ModelError(
                f"{self.out} already holds {', '.join(x.name for x in earlier[:6])}.",
                hint="Choose another --out, or add --overwrite to replace them.",
            )
        try:
            tempfile.TemporaryFile(dir=next(x for x in (self.out, *self.out.absolute().parents) if x.exists())).close()
        except OSError as error:
            raise ModelError(f"Cannot write in {self.out}: {error.strerror}.") from None

    def write(self, fit: Fit) -> Path:
        assert self.out
        earlier = self._earlier()
        if earlier and not self.overwrite:  # another run has finished there since the check
            return self._fill(_new_folder(self.out / "results"), fit)[0].parent
        for stale in set(earlier) - set(self._fill(self.out, fit)):
            stale.unlink()
        return self.out

    def write_partial(self, fit: Fit, apart: bool) -> Path:
        """An unfinished run replaces nothing. It goes `apart` if the finished one is still to come."""
        if self.out and not apart and not self._earlier():
            return self.write(fit)
        folder = _new_folder(self.out / "partial" if self.out else Path(f"{self.inputs.model.stem}-partial"))
        self._fill(folder, fit)
        return folder

    def _fill(self, folder: Path, fit: Fit) -> list[Path]:
        """The saved fit comes first, since everything else can be made from it."""
        files = [folder / name for name in ("fit.npz", "draws.csv", "summary.csv", "report.html")]
        draws, summary = fit.run.draws, fit.summary
        fit.save(files[0], overwrite=True)
        rows = (
            [chain, draws.first_iteration + k * draws.thin, *row.tolist()]
            for chain, values in enumerate(draws.values, 1)
            for k, row in enumerate(values)
        )
        write_csv(files[1], [".chain", ".iteration", *draws.names], rows)
        blanks = [None] * (len(summary.columns) - 2)
        write_csv(
            files[2], ["node", *summary.columns], [*summary.itertuples(), *([*x, *blanks] for x in running_rows(fit))]
        )
        if self.coda:
            files += write_coda(draws, folder / "CODA")
        if codes := [(name, code, label) for name, of in self.inputs.codes.items() for label, code in of.items()]:
            files.append(folder / "codes.csv")
            write_csv(files[-1], ["variable", "code", "label"], codes)
        with writing(files[3]) as page:
            page.write(fit.report(self.inputs.model.name, fit.model.code, fit.model.graph(plates=True)))
        return files


def running_rows(fit: Fit) -> list[tuple[str, float, float]]:
    """The name, mean and standard deviation of each element whose draws were not kept."""
    rows: list[tuple[str, float, float]] = []
    for name, (mean, variance) in fit.run.running.items():
        means, sds = np.ravel(mean, order="F"), np.sqrt(np.ravel(variance, order="F"))
        cells = np.flatnonzero(~np.isnan(means))
        rows += zip(element_names(name, np.shape(mean), cells), means[cells].tolist(), sds[cells].tolist(), strict=True)
    return rows


def _new_folder(stem: Path) -> Path:
    for number in itertools.count(1):
        try:
            (folder := stem.with_name(f"{stem.name}-{number}")).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
