"""Read the saved format, which docs/long-runs.md describes. Every later release must read each version of it."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..diagnostics import Targets
from ..draws import Saved
from ..engine.ensemble import Ensemble
from ..engine.monitor import DEVIANCE, JAGS_DEVIANCE
from ..engine.recipe import Recipe
from ..engine.record import Record, Request, width
from ..engine.sampler_stats import Tally
from ..engine.snapshot import Snapshot, under
from ..errors import ModelError, did_you_mean
from ..results import Fit
from ..storage import archive
from ..storage.drawfile import DrawFile
from . import arguments
from .adding import WiderRun
from .model import Model
from .run import CompletedRun, HasEnsemble
from .writing import FORMAT, MODEL_FILE, STATE_FILE


@dataclass(frozen=True, eq=False)
class Contents:
    """A saved fit or a checkpoint. Use it within `archive.reading_from`."""

    path: Path
    texts: dict[str, str]
    arrays: dict[str, np.ndarray]

    @staticmethod
    def of(path: Path) -> Contents:
        contents = Contents(path, {}, {})
        for file in (path / MODEL_FILE, path / STATE_FILE) if path.is_dir() else (path,):
            texts, arrays = archive.read(file)
            contents.texts.update(texts)
            contents.arrays.update(arrays)
        if (number := contents.about("model")["format"]) > FORMAT:
            message = f"{path} is in format {number}, and this version of pyjags_lite reads up to format {FORMAT}."
            raise ModelError(message, hint="Upgrade pyjags_lite.")
        return contents

    def about(self, part: str) -> Any:
        return json.loads(self.texts[f"{part}.json"])

    def has(self, part: str) -> bool:
        return f"{part}.json" in self.texts

    def recipe(self) -> Recipe:
        about, data, generated = self.about("model"), under(self.arrays, "data/"), under(self.arrays, "generated/")
        settings = about["dialect"], about["sampler"], about["seed"]
        later = about.get("prior_only", False), about.get("language", 1), about.get("unseen", False)
        return Recipe(self.texts["model.bug"], about["file"], data, *settings, generated, *later)

    def chains(self, moment: str) -> list[Snapshot]:
        parts = [(x, under(self.arrays, f"{moment}/{number}/")) for number, x in enumerate(self.about(moment), 1)]
        return [Snapshot(x["iteration"], under(y, "values/"), under(y, "tuning/"), x["version"]) for x, y in parts]

    def draw_file(self, writable: bool) -> DrawFile:
        about = self.about("checkpoint")
        return DrawFile.open(self.path / Path(about["draws"]).name, self.about("run")["rows"], about["crc32"], writable)

    def _variables(self, kind: str, listed: list[dict[str, Any]]) -> tuple[Saved, ...]:
        return tuple(Saved(x["name"], tuple(x["shape"]), self.arrays[f"{kind}/{x['name']}"]) for x in listed)

    def with_added(self, run: CompletedRun) -> CompletedRun:
        about, values = self.about("added"), self.arrays["added_draws"]
        variables = self._variables("added", about["variables"])
        if values.shape != (len(run.ends), run.rows, width(variables)):
            raise ValueError("its added draws are not of the size that it states")
        return WiderRun.of(run, tuple(about["names"]), run.aligned(values, variables))

    def run(self, model: HasEnsemble, values: np.ndarray) -> CompletedRun:
        about, ends = self.about("run"), self.chains("end")
        variables, averaged = (self._variables(kind, about[kind]) for kind in ("variables", "averaged"))
        as_jags = {} if about.get("deviance_has_censored") else {DEVIANCE: JAGS_DEVIANCE}
        request = Request(tuple(as_jags.get(x, x) for x in about["names"]), tuple(about["running"]), about["thin"])
        finer = tuple((until, thin) for until, thin in about.get("finer", ()))
        record = Record(request, variables, averaged, about["n_burnin"], values, self.arrays["moments"], finer)
        starts = self.chains("start") if self.has("start") else None
        run = CompletedRun(model, record, starts, ends, ends, Tally(**about["counts"]), about.get("caveats"))
        if values.shape[::2] != (len(ends), width(variables)) or max(run.filled) > values.shape[1]:
            raise ValueError("its draws are not of the size that it states")
        return replace(run, targets=Targets(**about.get("targets", {})), gave_up=about.get("gave_up", ""))


def load(path: str | PathLike[str]) -> Fit:
    """The fit that `fit.save` wrote, or the draws so far in a checkpoint. Nothing is compiled until it is needed."""
    place = Path(arguments.path("The fit to load", path))
    with archive.reading_from(place):
        if not place.exists():
            hint = did_you_mean(place.name, (other.name for other in place.parent.glob("*")))
            raise ModelError(f"There is no saved fit at {path}.", hint=hint)
        contents = Contents.of(place)
        if contents.has("checkpoint") and not (contents.has("run") and min(contents.about("run")["rows"])):
            raise ModelError(f"The checkpoint {path} has no draws yet.", hint="Make the same call again to carry on.")
        values = contents.draw_file(writable=False).values if contents.has("checkpoint") else contents.arrays["draws"]
        run = contents.run(Model.of(Ensemble(contents.recipe(), contents.chains("end"))), values)
        return Fit(contents.with_added(run) if contents.has("added") else run)
