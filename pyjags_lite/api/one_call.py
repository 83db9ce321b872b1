"""`jags()`: from a model and its data to a fit, with R2jags's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from ..diagnostics import MAX_RHAT, MIN_ESS
from ..engine.monitor import DEVIANCE, has_deviance
from ..engine.recipe import digest
from ..results import Fit
from ..scoring.observations import observations
from . import arguments
from .checkpoint import Checkpoint
from .job import Job
from .lengths import Lengths
from .model import Model, Names


def jags(
    model: str | PathLike[str],
    data: Any = None,
    parameters_to_save: Names | None = None,
    *,
    inits: Any = None,
    n_chains: int = 3,
    n_iter: int | None = None,
    n_burnin: int | None = None,
    n_thin: int | None = None,
    target_ess: float = MIN_ESS,
    target_rhat: float = MAX_RHAT,
    seed: int | None = None,
    n_jobs: int | None = None,
    sampler: str | Mapping[str, str] = "auto",
    dic: bool = True,
    progress: bool | None = None,
    dialect: str = "auto",
    running: Names = (),
    max_time: float | None = None,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_every: float | None = None,
    executor: Any = None,
    warn: bool = True,
    prior_only: bool = False,
) -> Fit:
    """Fit a model, given as its text or the path of its file.

    `n_iter` counts the burn-in too. Without it, the run goes on until the saved nodes have reached `target_ess` and
    `target_rhat`, or plainly never will, or it meets a cap on its work, which `max_time` lifts.
    A run that has not converged emits a `ConvergenceWarning`, unless `warn` is false. Whatever ends a run early, be it
    Ctrl-C or `max_time`, raises an exception whose `fit` holds the draws so far. With `checkpoint`, the same call
    carries on. With `prior_only`, the observations are drawn and not seen, so the draws are from the prior.

    >>> fit = jags("model { y ~ dbin(p, 20); p ~ dbeta(1, 1) }", {"y": 7}, seed=1)
    >>> round(fit.mean["p"], 1)
    0.4
    """
    deadline, lengths = arguments.deadline(max_time), Lengths.of(n_iter, n_burnin, n_thin)
    dic, warn, executor = arguments.flag("dic", dic), arguments.flag("warn", warn), arguments.executor(executor)
    targets = arguments.targets(target_ess, target_rhat)
    with Checkpoint.asked_for(checkpoint, checkpoint_every) as kept:
        if kept and kept.found and seed is None:
            seed = kept.found.about("model")["seed"]
        built = Model(
            model, data, inits, n_chains, seed, n_jobs, sampler, progress, dialect=dialect, prior_only=prior_only
        )
        graph = built.ensemble.compiled.graph
        request = arguments.request(built.ensemble.recipe, parameters_to_save, running, lengths.thin)
        if kept and kept.found and not observations(graph):  # earlier checkpoints of wholly censored data have none
            dic &= DEVIANCE in kept.found.about("checkpoint")["settings"]["parameters_to_save"]
        if dic and DEVIANCE not in request.names and DEVIANCE not in graph.variables and has_deviance(graph):
            request = replace(request, names=(*request.names, DEVIANCE))
        if kept:
            # A function may give other values at each call, and a run that carries on has no use for them.
            starts = None if callable(inits) else [[digest(each.arrays()), each.seed] for each in built.ensemble.inits]
            settings = {"n_chains": built.n_chains, "n_iter": n_iter, "n_burnin": n_burnin, "n_thin": n_thin}
            settings = {name: value if value is None else int(value) for name, value in settings.items()}
            saved = {"parameters_to_save": sorted(request.names), "running": sorted(request.running), "inits": starts}
            kept.adopt(built.ensemble.recipe, {**settings, **saved}, targets)
        runner = built.ensemble.runner(built.ensemble.chains, deadline, executor)
        fit = Job(built, runner, request, lengths, kept, targets).finish()
    if warn:
        fit.warn_unless_converged()
    return fit
