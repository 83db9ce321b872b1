"""`fit.update`: more iterations of a finished run."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.recipe import digest
from . import arguments
from .checkpoint import Checkpoint
from .job import Job
from .lengths import Lengths
from .run import CompletedRun


def extended(
    run: CompletedRun, n_iter: int, max_time: Any = None, checkpoint: Any = None, checkpoint_every: Any = None
) -> CompletedRun:
    deadline, n_iter = arguments.deadline(max_time), arguments.whole("n_iter", n_iter, 1)
    ensemble, request, origin = run.model.ensemble, run.record.request, run.record.origin
    iterations = [end.iteration for end in run.ends]
    lengths = Lengths(origin, min(iterations) + n_iter - origin, request.thin, automatic=False)
    with Checkpoint.asked_for(checkpoint, checkpoint_every) as kept:
        if kept:
            saved = {"parameters_to_save": sorted(request.names), "running": sorted(request.running)}
            start = {"iterations": np.array(iterations), "draws": run.draws.values[:, -1:], "sums": run.record.moments}
            settings = {"update's n_iter": n_iter, "the fit to update": digest(start)[:12]}
            kept.adopt(ensemble.recipe, settings | saved, run.targets)
        runner, begun = ensemble.runner([], deadline), replace(run, gave_up="")
        return Job(run.model, runner, request, lengths, kept, run.targets, begun).complete()
