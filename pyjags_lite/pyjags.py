"""pyjags's interface, so that a program written for it needs only `from pyjags_lite import pyjags`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from . import JAGS_VERSION, api, diagnostics
from .errors import ConvergenceWarning, ModelError, warn_user
from .files import load_data
from .files.commands import MODULES, require_module
from .frontends import chains as chain_state
from .frontends import monitors
from .graph.build import names_used
from .syntax import parse

# arviz.from_pyjags imports pyjags, though only to record its name.
if "pyjags" not in sys.modules and not find_spec("pyjags"):
    sys.modules["pyjags"] = sys.modules[__name__]

JagsError = ModelError
Arrays = dict[str, Any]
File = str | os.PathLike[str]


def _source(code: str | bytes | None, file: File | None, encoding: str) -> str | Path:
    if file:
        return Path(file)
    if not code:
        raise ValueError("Give the model as code= or as file=.")
    return (code.decode(encoding) if isinstance(code, bytes) else code) + "\n"  # never taken for a file's name


def _given(values: Mapping[str, Any] | None, known: set[str], what: str) -> Arrays:
    """As in pyjags, an empty array is left out, and a name that the model lacks is refused."""
    given = {name: x for name, x in dict({} if values is None else values).items() if _has_cells(x)}
    if unused := sorted(given.keys() - known):
        raise ValueError(f"Unused {what} for variables: {', '.join(unused)}.")
    return given


def _has_cells(value: Any) -> bool:
    return bool(len(value) if isinstance(value, list | tuple) else np.size(value))


def _masked(values: Any) -> Any:
    if isinstance(values, str):
        return values
    values = np.atleast_1d(values)
    return np.ma.masked_array(values, missing) if (missing := np.isnan(values)).any() else values


@dataclass(eq=False)
class SamplingState:
    """The draws of so many iterations, with each variable's least ESS and largest R-hat."""

    samples: Arrays
    iteration: int

    @cached_property
    def _verdicts(self) -> dict[str, diagnostics.Verdict]:
        defined = {name: np.asarray(x)[~np.ma.getmaskarray(x)[..., 0, 0]] for name, x in self.samples.items()}
        return {name: diagnostics.verdict(np.ascontiguousarray(x.T)) for name, x in defined.items()}

    @property
    def ess(self) -> dict[str, float]:
        return {name: float(x.min_ess) for name, x in self._verdicts.items()}

    @property
    def rhat(self) -> dict[str, float]:
        return {name: float(x.max_rhat) for name, x in self._verdicts.items()}


class Model:
    """A model with its chains, which have run `adapt` iterations. Missing values are masked, both ways.

    Chains always run side by side, so `threads` and `chains_per_thread` change nothing, and nor does `refresh_seconds`.
    `model` is the `pyjags_lite.Model` behind it.
    """

    def __init__(
        self,
        code: str | bytes | None = None,
        data: Mapping[str, Any] | None = None,
        init: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        chains: int = 4,
        adapt: int = 1000,
        file: File | None = None,
        encoding: str = "utf-8",
        generate_data: bool = True,
        progress_bar: bool = True,
        refresh_seconds: float | None = None,
        threads: int = 1,
        chains_per_thread: int = 1,
        seed: int | None = None,
    ) -> None:
        program = parse(*api.arguments.model_text(source := _source(code, file, encoding)))
        if program.data and not generate_data:
            raise ValueError("The data block always runs. Remove it from the model, instead of generate_data=False.")
        self.variables = sorted(known := names_used(program))
        self.chains = api.arguments.whole("chains", chains, 1, api.arguments.MOST_CHAINS)
        sets = [init] * self.chains if init is None or isinstance(init, Mapping) else init
        if not isinstance(sets, Sequence) or len(sets) != self.chains:
            raise ValueError(f"init must be a dictionary, or a sequence of {self.chains}: one for each chain.")
        generator = {chain_state.NAME, chain_state.SEED, chain_state.STATE}
        starts = [_given(each, known | generator, "initial values") for each in sets]
        if seed is not None and any(generator & each.keys() for each in starts):
            raise ValueError("Cannot specify both seed and the .RNG settings of init.")
        inits = [chain_state.seeded(load_data(each)) for each in starts] if any(starts) else None
        progress = None if progress_bar else False
        self.model = api.Model(source, _given(data, known, "data"), inits, self.chains, seed, progress=progress)
        self.adapt(adapt or 0)

    def update(self, iterations: int) -> None:
        """Run and keep nothing. Until the first `sample`, this tunes the samplers."""
        self.model.update(iterations)

    def adapt(self, iterations: int) -> bool:
        """As `update`, and returns `is_adapted`."""
        self.update(iterations)
        return self.is_adapted

    def sample(
        self,
        iterations: int,
        vars: Iterable[str] | None = None,
        thin: int = 1,
        monitor_type: str = "trace",
        warn_convergence: bool = False,
    ) -> Arrays:
        """Each variable shaped (*shape, draws, chains), in which a scalar's shape is (1,). By default, all of them."""
        variables = self.model.ensemble.compiled.graph.variables
        defined = [name for name, x in variables.items() if name in self.variables and (x.given | x.related).any()]
        names = defined if vars is None else api.arguments.monitors("vars", vars)
        found = monitors.watch(self.model, [(name, monitor_type) for name in names], iterations, thin, strict=True)
        judged = found if warn_convergence and monitor_type == "trace" else []
        if slow := [x.text for x in judged if not diagnostics.verdict(x.figures).converged]:
            warn_user(f"R-hat is too high or ESS too low for {', '.join(slow)}. Run longer.", ConvergenceWarning)
        return {x.text: _masked(x.array) for x in found}

    def sample_more(
        self,
        iterations: int,
        previous_samples: Arrays,
        vars: Iterable[str] | None = None,
        thin: int = 1,
        monitor_type: str = "trace",
    ) -> Arrays:
        """The previous draws, followed by new ones."""
        new = self.sample(iterations, previous_samples if vars is None else vars, thin, monitor_type)
        joined = {name: np.ma.concatenate([previous_samples[name], x], axis=-2) for name, x in new.items()}
        return {name: _masked(x.filled(np.nan)) for name, x in joined.items()}

    def iter_sample(
        self,
        iterations: int = 100_000,
        chunk_size: int = 1000,
        vars: Iterable[str] | None = None,
        thin: int = 1,
        monitor_type: str = "trace",
    ) -> Iterator[SamplingState]:
        """All the draws so far, after every `chunk_size` iterations."""
        samples: Arrays = {}
        for done in range(0, iterations, chunk_size):
            count = min(chunk_size, iterations - done)
            if samples:
                samples = self.sample_more(count, samples, None, thin, monitor_type)
            else:
                samples = self.sample(count, vars, thin, monitor_type)
            yield SamplingState(samples, done + count)

    @property
    def parameters(self) -> list[Arrays]:
        """Each chain's unknowns and generator, in the form that `init` takes."""
        return [{name: _masked(x) for name, x in each.items()} for each in chain_state.parameters(self.model)]

    @property
    def data(self) -> Arrays:
        return {name: _masked(x) for name, x in chain_state.data(self.model).items()}

    @property
    def state(self) -> list[Arrays]:
        """Each chain's `parameters`, together with the `data`."""
        data = chain_state.data(self.model)
        chains = [chain_state.overlaid(data, each) for each in chain_state.parameters(self.model)]
        return [{name: _masked(x) for name, x in each.items()} for each in chains]

    @property
    def samplers(self) -> list[list[str]]:
        return [list(pair) for pair in chain_state.samplers(self.model)]

    @property
    def is_adapted(self) -> bool:
        return chain_state.adapted(self.model)

    @property
    def iteration(self) -> int:
        return self.model.iteration

    def __repr__(self) -> str:
        counts = f"chains={self.chains}, variables={len(self.variables)}, iteration={self.iteration}"
        return f"Model({counts}, adapted={self.is_adapted})"


@dataclass(frozen=True, eq=False, repr=False)
class DIC:
    """The mean deviance and the penalty of each observed node."""

    deviance: np.ndarray
    penalty: np.ndarray
    type: str

    def __repr__(self) -> str:
        deviance, penalty = np.sum(self.deviance), np.sum(self.penalty)
        return f"Mean deviance: {deviance:.2f}\npenalty: {penalty:.2f}\nPenalized deviance: {deviance + penalty:.2f}"

    def __sub__(self, other: DIC) -> DiffDIC:
        if not isinstance(other, DIC):
            raise TypeError("Only a DIC can be taken from a DIC.")
        if self.type != other.type or np.shape(self.deviance) != np.shape(other.deviance):
            raise ValueError("The two are incompatible: they need one type of penalty and the same observed nodes.")
        return DiffDIC(self.deviance - other.deviance + (self.penalty - other.penalty))


@dataclass(frozen=True, eq=False, repr=False)
class DiffDIC:
    """The difference between two penalised deviances, for each observed node."""

    delta: np.ndarray

    def __repr__(self) -> str:
        error = np.sqrt(np.size(self.delta)) * np.std(self.delta)
        return f"Difference: {np.sum(self.delta)}\nSample standard error: {error}"


def dic_samples(model: Model, n_iter: int, thin: int = 1, type: str = "pD") -> DIC:
    """The deviance with the penalty "pD" or "popt", from `n_iter` more iterations."""
    deviance, penalty = monitors.dic(model.model, n_iter, thin, type)
    return DIC(deviance.array, penalty.array, type)


def check_model(code: str | bytes | None = None, *, file: File | None = None, encoding: str = "utf-8") -> bool:
    """True if the syntax is right. Otherwise it raises a `JagsError`."""
    parse(*api.arguments.model_text(_source(code, file, encoding)))
    return True


def version() -> tuple[int, ...]:
    """Of the JAGS whose language is followed."""
    return tuple(map(int, JAGS_VERSION.split(".")))


def list_modules() -> list[str]:
    return list(MODULES)


def load_module(name: str, modules_dir: File | None = None) -> None:
    """JAGS's own modules are always present, and no other can be loaded."""
    require_module(name)
