"""Check what the user passed, and put it in one form."""

from __future__ import annotations

import inspect
import math
import numbers
import os
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ..diagnostics import Targets
from ..engine.monitor import default_names
from ..engine.recipe import Recipe
from ..engine.record import Request
from ..errors import ModelError, did_you_mean
from ..files import Dataset, load_inits, read_text
from ..graph.dialect import Loaded
from ..syntax import parse_target

MOST_CHAINS, MOST_ITERATIONS = 1000, 10**15
# Beyond this, saving and judging the observations that a run from the prior draws costs far more than the run.
MOST_UNSEEN_SAVED = 1000


def _shown(value: Any) -> str:
    return f"{value!r:.60}"


def whole(name: str, value: Any, least: int, most: float = MOST_ITERATIONS) -> int:
    """1e4 will do, as it does in R."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= value <= most or value % 1:  # type: ignore[operator]
        limits = f"{least} or more" if most >= MOST_ITERATIONS else f"from {least} to {most:,}"
        raise ModelError(f"{name} must be a whole number, {limits}, not {_shown(value)}.")
    return int(value)  # type: ignore[call-overload]


def seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) > 0:
        raise ModelError(f"{name} must be a positive number of seconds, not {_shown(value)}.")
    return float(value)


def deadline(max_time: Any) -> float:
    return math.inf if max_time is None else time.monotonic() + seconds("max_time", max_time)


def targets(ess: Any, rhat: Any) -> Targets:
    for name, value, least in (("target_ess", ess, 0), ("target_rhat", rhat, 1)):
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least < float(value) < math.inf:
            raise ModelError(f"{name} must be a finite number above {least}, not {_shown(value)}.")
    return Targets(float(ess), float(rhat))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ModelError(f"{name} must be True or False, not {_shown(value)}.")
    return bool(value)


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ModelError(f"{name} must be a path, not {_shown(value)}.")
    return os.path.expanduser(value)


def model_text(model: Any) -> tuple[str, str]:
    """The text, and the name of its file."""
    if isinstance(model, str) and ("{" in model or "\n" in model or " ~ " in model or "<-" in model):
        return model, ""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise ModelError(f"The model must be its text or the path of its file, not {_shown(model)}.")
    return read_text(model), os.fspath(model)


def monitors(name: str, value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(each, str) for each in names):
        raise ModelError(f'{name} must be names such as ["alpha", "b[2,1:3]"], not {_shown(value)}.')
    return names


def request(recipe: Recipe, names: Any, running: Any, thin: int) -> Request:
    running = monitors("running", running)
    if names is not None:
        return Request(monitors("The nodes to save", names), running, thin)
    averaged = {parse_target(text).name for text in running}
    graph, usual = recipe.compiled.graph, default_names(recipe.seen)
    wanted = [x for x in default_names(graph) if x in usual or graph.variables[x].size <= MOST_UNSEEN_SAVED]
    return Request(tuple(x for x in wanted if x not in averaged), running, thin)


def sampler(value: Any) -> str | dict[str, str]:
    if isinstance(value, str):
        return value
    if not isinstance(value, Mapping) or not all(isinstance(x, str) for pair in value.items() for x in pair):
        raise ModelError(f"sampler must be a method's name, or a mapping from variables to those, not {_shown(value)}.")
    return dict(value)


def executor(value: Any) -> Executor | None:
    if hasattr(value, "get_executor"):
        return value.get_executor(pure=False)
    if value is not None and not hasattr(value, "submit"):
        raise ModelError(f"executor must be a concurrent.futures executor or a Dask client, not {_shown(value)}.")
    return value


def _takes_chain(function: Any) -> bool:
    """A parameter with a default, such as `scale=0.1`, is left alone unless it is named for the chain."""
    try:
        signature = inspect.signature(function)
        name = next(iter(signature.bind(1).arguments))
    except (TypeError, ValueError):
        return False
    return signature.parameters[name].default is inspect.Parameter.empty or "chain" in name


def inits(value: Any, n_chains: int) -> list[Dataset]:
    """One set for each chain, or none at all."""
    if callable(value):
        numbered = _takes_chain(value)
        value = [value(chain) if numbered else value() for chain in range(1, n_chains + 1)]
    if value is None:
        return []
    is_list = isinstance(value, list | tuple)
    sources = list(value) if is_list else [value]
    for each in sources:
        if not (each is None or isinstance(each, str | os.PathLike | Dataset | list) or hasattr(each, "items")):
            raise ModelError(
                f'Initial values must be a mapping such as {{"alpha": 0}} or a path, not {_shown(each)}.',
                hint="inits takes one of those, a list with one for each chain, or a function that returns one.",
            )
    sets = [found for each in sources for found in load_inits(each)]
    if len(sets) != n_chains and (is_list or len(sets) > 1):
        raise ModelError(
            f"{'inits' if is_list else value} has {len(sets)} set{'s' * (len(sets) != 1)} of initial values, "
            f"and n_chains is {n_chains}.",
            hint="Give a list with one set for each chain, or one set, outside a list, for all of them.",
        )
    return sets * (n_chains // len(sets))


def seed(value: Any, initial: Sequence[Dataset] = ()) -> int:
    """Without one, initial values that all have a `.RNG.seed` decide it, as they would in JAGS."""
    if value is not None:
        return whole("seed", value, 0, math.inf)
    own = [each.seed for each in initial]
    if own and None not in own:
        return int(np.random.SeedSequence([(x or 0) % 2**64 for x in own]).generate_state(1)[0] >> 1)
    return secrets.randbits(31)


def unused_data(loaded: Loaded) -> str:
    """A sentence on data that the model does not read, if there are any."""
    names = loaded.dataset.unused(loaded.used)
    if not names:
        return ""
    lacking = [name for name, variable in loaded.graph.variables.items() if not variable.given.any()]
    hint = next(filter(None, (did_you_mean(name, lacking) for name in names[:20])), "")
    more = f" and {len(names) - 20} more" * (len(names) > 20)
    return f"The model does not use {', '.join(names[:20])}{more} from the data. {hint}".strip()
