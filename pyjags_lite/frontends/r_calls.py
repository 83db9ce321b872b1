"""What each function of the R package does. R sends data as lists of one-name mappings, and numbers as floats."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import JAGS_VERSION, api
from ..api import Model, arguments
from ..engine.monitor import DEVIANCE
from ..errors import ModelError, OutOfTime, did_you_mean, warn_user
from ..files import load_data
from ..files.commands import MODULES, require_module
from ..graph.build import names_used
from ..results import Fit
from ..syntax import parse, parse_target
from . import chains, monitors, r_objects
from .r_words import in_r_terms

# R2jags and jagsUI adapt before the burn-in, so their users often ask for little or none.
_LEAST_TUNING = 1000
_KEPT = 1000  # draws a chain, by R2jags's default thinning
# The arguments of R2jags and jagsUI that choose how JAGS works, and so have no effect.
_IDLE = {
    *("refresh", "digits", "RNGname", "jags.module", "checkMissing", "n.cluster", "export_obj_names", "modules"),
    *("factories", "parallel", "bugs.format", "iter.increment", "save.all.iter", "Rhat.limit", "max.iter"),
}


class Unfinished(Exception):
    """A run that ended early, with its cause and the `value` made from its draws so far."""

    def __init__(self, cause: BaseException, value: Any) -> None:
        self.cause, self.value = cause, value


def version() -> str:
    return JAGS_VERSION


def modules(name: str | None = None) -> list[str]:
    if name is not None:
        require_module(name)
    return list(MODULES)


def names_in(code: str) -> list[str]:
    return sorted(names_used(parse(*arguments.model_text(code))))


def _starts(inits: Any, seed: float | None, drawn: float) -> dict[str, Any]:
    """The seed is the one asked for, or else that of the initial values, or else the one that R has drawn."""
    if isinstance(inits, list):
        inits = [chains.seeded(load_data(each)) for each in inits]
        if seed is None and inits and all(each.seed is not None for each in inits):
            return {"inits": inits, "seed": None}
    return {"inits": inits, "seed": drawn if seed is None else seed}


def new_model(code: str, data: Any, inits: Any, n_chains: int, n_adapt: int, drawn: float, progress: bool) -> Any:
    model = Model(code, data, n_chains=n_chains, progress=progress, **_starts(inits, None, drawn))
    model.update(arguments.whole("n_adapt", n_adapt, 0))
    return {"model": model}


def _defined(code: str, names: Iterable[str]) -> list[str]:
    """As in R2jags and jagsUI, a name that the model lacks is only a warning, if there are others."""
    known = {*names_in(code), DEVIANCE}
    kept = [x for x in names if parse_target(x).name in known]
    for name in (x for x in names if kept and x not in kept):
        warn_user(f"{name} is not saved, because the model has no such variable. {did_you_mean(name, known)}".strip())
    return kept or list(names)


def _options(given: Any) -> dict[str, Any]:
    """Further arguments are those of Python's `jags`, with dots for underscores."""
    known = {name.replace("_", "."): name for name in inspect.signature(api.jags).parameters}
    for name in given or ():
        if name not in known and name not in _IDLE:
            raise ModelError(f"jags() has no argument {name}.", hint=did_you_mean(name, [*known, *_IDLE]))
    return {known[name]: value for name, value in (given or {}).items() if name in known}


def _lengths(n_iter: Any, n_burnin: Any, n_thin: Any, n_adapt: Any) -> tuple[dict[str, Any], int]:
    """The arguments of Python's `jags`, in which adaptation is part of the burn-in, and the length of that."""
    if n_iter is None:
        return {"n_burnin": (n_burnin or 0) + (n_adapt or 0) or None, "n_thin": n_thin}, 0
    n_iter = arguments.whole("n_iter", n_iter, 1)
    n_burnin = n_iter // 2 if n_burnin is None else arguments.whole("n_burnin", n_burnin, 0, n_iter - 1)
    n_adapt = max(0, _LEAST_TUNING - n_burnin) if n_adapt is None else arguments.whole("n_adapt", n_adapt, 0)
    n_thin = max(1, (n_iter - n_burnin) // _KEPT) if n_thin is None else n_thin
    return {"n_iter": n_iter + n_adapt, "n_burnin": n_burnin + n_adapt, "n_thin": n_thin}, n_adapt


def _fields(fit: Fit, names: list[str], untabled: list[str], n_adapt: int, plummer: bool = False) -> dict[str, Any]:
    fields = r_objects.fit_fields(fit, names, untabled, n_adapt)
    if plummer:
        fields["BUGSoutput"][".Data"] |= {"pD": fit.pd(), "DIC2": fit.penalised_deviance()}
    return fields | {"verdict": in_r_terms(fit.verdict), "model": fit.model}


def jags(code: str, data: Any, inits: Any, names: list[str], untabled: list[str], lengths: dict[str, Any],
         seed: float | None, drawn: float, plummer: bool, further: Any, **settings: Any) -> Any:  # fmt: skip
    names, (counts, n_adapt) = _defined(code, names), _lengths(**lengths)
    try:
        fit = api.jags(code, data, names or None, **_starts(inits, seed, drawn) | counts | settings | _options(further))
    except (KeyboardInterrupt, OutOfTime) as stop:
        if (so_far := getattr(stop, "fit", None)) is None:
            raise
        raise Unfinished(stop, _fields(so_far, names, untabled, n_adapt)) from None
    return _fields(fit, names, untabled, n_adapt, plummer)


def more_draws(model: Model, names: list[str], untabled: list[str], n_iter: int, n_thin: int, n_adapt: int) -> Any:
    """As in R2jags and jagsUI, the earlier draws become burn-in."""
    fit = model.sample(n_iter, names := _defined(model.code, names), n_thin)
    fit.warn_unless_converged()
    return _fields(fit, names, untabled, int(n_adapt))


def update(model: Model, n_iter: int) -> bool:
    model.update(n_iter)
    return chains.adapted(model)


def coda_samples(model: Model, names: list[str], n_iter: int, thin: int, na_rm: bool) -> Any:
    found = monitors.watch(model, [(name, "trace") for name in names], n_iter, thin, strict=False)
    if not (traces := [x for x in found if x.saved]):
        raise ModelError("coda.samples takes the names of the model's variables, or deviance.")
    values, columns = np.concatenate([x.figures for x in traces], axis=2), [name for x in traces for name in x.names]
    if na_rm and not (whole := ~np.isnan(values).any(axis=(0, 1))).all():
        warn_user(f"Some draws of {', '.join(np.array(columns)[~whole][:5])} are NA, so na.rm leaves them out.")
        values, columns = values[:, :, whole], np.array(columns)[whole].tolist()
    return r_objects.mcmc_list(values, columns, traces[0].first, traces[0].thin)


def jags_samples(model: Model, names: list[str], types: list[str], n_iter: int, thin: int, by_type: bool) -> Any:
    if 1 not in (len(names), len(types)) and len(names) != len(types):
        raise ModelError(f"There are {len(names)} names and {len(types)} types.", hint="Give one type, or one each.")
    wanted = zip(*(x.tolist() for x in np.broadcast_arrays(names, types)), strict=True)
    lists: dict[str, dict[str, Any]] = {kind: {} for kind in types}
    for x in monitors.watch(model, wanted, n_iter, thin, strict=False):
        lists[x.type][x.text] = r_objects.mcarray(x, x.first + x.thin * (x.count - 1))
    lists = {kind: arrays for kind, arrays in lists.items() if arrays}
    return lists if by_type or len(lists) > 1 else next(iter(lists.values()))


def dic_samples(model: Model, n_iter: int, thin: int, kind: str) -> Any:
    deviance, penalty = map(r_objects.by_node, monitors.dic(model, n_iter, thin, kind))
    return r_objects.structure({"deviance": deviance, "penalty": penalty, "type": kind}, "dic")


def state(model: Model, internal: bool) -> Any:
    return [r_objects.state(x, internal) for x in chains.parameters(model)]


def data(model: Model) -> Any:
    return r_objects.state(chains.data(model))


def code(model: Model) -> list[str]:
    return model.code.splitlines()


def variable_names(model: Model) -> list[str]:
    return names_in(model.code)


def samplers(model: Model) -> Any:
    pairs = chains.samplers(model)
    return pairs and r_objects.structure([[name] for _, name in pairs], names=[method for method, _ in pairs])
