"""One model over many data sets, as in a simulation study."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from concurrent.futures import as_completed
from typing import Any

from ..engine.recipe import Purpose, stream
from ..errors import ConvergenceWarning, ModelError, warn_user
from ..files import load_data
from ..results import Fit
from ..results.selection import listed
from . import arguments
from .model import Names
from .one_call import jags


def _fit_one(options: dict[str, Any], data: Any, summarise: Callable[[Fit], Any] | None) -> tuple[Any, bool]:
    fit = jags(data=data, **options)
    return summarise(fit) if summarise else fit, fit.converged


def jags_many(
    model: str | os.PathLike[str],
    datasets: Iterable[Any],
    parameters_to_save: Names | None = None,
    *,
    summarise: Callable[[Fit], Any] | None = None,
    executor: Any = None,
    seed: int | None = None,
    **options: Any,
) -> list[Any]:
    """Each data set's fit, or what `summarise` makes of it, in order. `options` are those of `jags`.

    Each fit is one task of `executor`, and has its own seed, which follows from `seed`. A `checkpoint` is a folder with
    one for each. If any fit fails, the others still run, and the exception has all the `results`, errors in place.
    """
    inspect.signature(jags).bind(model, None, **options)
    if isinstance(datasets, str | os.PathLike) or hasattr(datasets, "items") or not isinstance(datasets, Iterable):
        raise ModelError("jags_many needs a list of data sets, each in a form that jags() takes.")
    pool, folder = arguments.executor(executor), options.pop("checkpoint", None)
    # Without a seed, each fit draws its own, or takes it from its checkpoint.
    seeds = None if seed is None else stream(arguments.seed(seed), Purpose.STUDY_SEEDS)
    warn = arguments.flag("warn", options.pop("warn", True))
    options = {"n_jobs": 1 if pool else None, "progress": False, **options, "warn": False}
    options |= {"model": arguments.model_text(model)[0], "parameters_to_save": parameters_to_save}
    results: list[Any] = []
    futures, failures, unconverged = {}, {}, []

    def settle(k: int, outcome: Callable[..., tuple[Any, bool]], *given: Any) -> None:
        try:
            results[k], converged = outcome(*given)
            unconverged.extend([k + 1] * (not converged))
        except Exception as error:
            results[k] = failures[k] = error

    try:
        for k, data in enumerate(datasets):
            own = options | {"seed": seeds and int(seeds.integers(2**31))}
            own |= (
                {} if folder is None else {"checkpoint": os.path.join(arguments.path("checkpoint", folder), str(k + 1))}
            )
            results.append(None)
            if pool:  # files are read here, since a worker may not see them
                try:
                    futures[pool.submit(_fit_one, own, load_data(data), summarise)] = k
                except ModelError as error:
                    results[k] = failures[k] = error
            else:
                settle(k, _fit_one, own, data, summarise)
        for future in as_completed(futures):
            settle(futures[future], future.result)
        if failures:
            first = failures[min(failures)]
            first.add_note(f"This was data set {min(failures) + 1}. {len(failures)} of {len(results)} failed.")
            raise first
    except BaseException as error:
        for future in futures:
            future.cancel()
        error.results = results  # type: ignore[attr-defined]
        error.add_note("The results so far are in this exception's .results.")
        raise
    if unconverged and warn:
        numbers = listed([str(number) for number in sorted(unconverged)])
        message = f"{len(unconverged)} of {len(results)} fits have not converged: data set {numbers}."
        warn_user(f"{message} Raise n_iter, or leave it out.", ConvergenceWarning)
    return results
