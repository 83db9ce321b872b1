"""Write fits in the saved format, which docs/long-runs.md describes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import __version__
from ..engine.recipe import Recipe
from ..engine.snapshot import Snapshot
from ..errors import ModelError
from ..storage import archive
from . import arguments

if TYPE_CHECKING:
    from .run import CompletedRun

FORMAT = 1
MODEL_FILE, STATE_FILE = "model.npz", "state.npz"  # in a checkpoint's folder

Entries = dict[str, np.ndarray | str]


def model_entries(recipe: Recipe) -> Entries:
    settings = {"format": FORMAT, "file": recipe.name, "dialect": recipe.dialect, "sampler": recipe.sampler}
    data = {f"data/{name}": values for name, values in recipe.data.items()}
    data |= {f"generated/{name}": np.asarray(values) for name, values in recipe.generated.items()}
    settings |= {"seed": recipe.seed, "prior_only": recipe.prior_only, "language": recipe.language}
    settings |= {"unseen": recipe.unseen}
    return {"model.json": json.dumps(settings), "model.bug": recipe.text, **data}


def chain_entries(moment: str, chains: Sequence[Snapshot]) -> Entries:
    entries: Entries = {
        f"{moment}.json": json.dumps([{"iteration": x.iteration, "version": x.version} for x in chains])
    }
    for number, chain in enumerate(chains, 1):
        entries |= {f"{moment}/{number}/values/{name}": values for name, values in chain.values.items()}
        entries |= {f"{moment}/{number}/tuning/{name}": values for name, values in chain.tuning.items()}
    return entries


def run_entries(run: CompletedRun) -> Entries:
    """Everything but the model and the draws."""
    record = run.record
    entries: Entries = {"moments": record.moments}
    about = asdict(record.request) | {"version": __version__, "n_burnin": record.origin, "rows": run.filled}
    about |= {"finer": record.finer, "targets": asdict(run.targets), "gave_up": run.gave_up}
    for kind, variables in (("variables", record.variables), ("averaged", record.averaged)):
        about[kind] = [{"name": saved.name, "shape": saved.shape} for saved in variables]
        entries |= {f"{kind}/{saved.name}": saved.cells for saved in variables}
    entries["run.json"] = json.dumps(
        about | {"counts": asdict(run.tally), "deviance_has_censored": True, "caveats": run.scoring.caveats}
    )
    return entries | chain_entries("end", run.ends) | (chain_entries("start", run.starts) if run.starts else {})


def save(run: CompletedRun, path: str | PathLike[str], overwrite: bool, added: Entries | None = None) -> None:
    file = Path(arguments.path("The place to save in", path)).resolve()
    with archive.writing_to(file):
        if file.exists() and not file.is_file():
            raise ModelError(f"{path} is a folder or a device, and a fit is saved as one file.")
        if file.exists() and not arguments.flag("overwrite", overwrite):
            raise ModelError(f"{path} already exists.", hint="Choose another name, or pass overwrite=True.")
        file.parent.mkdir(parents=True, exist_ok=True)
        draws: Entries = {"draws": run.record.values[:, : max(run.filled)], "columns.txt": "\n".join(run.draws.names)}
        archive.write(file, model_entries(run.model.ensemble.recipe) | run_entries(run) | draws | (added or {}))
