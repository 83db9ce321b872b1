"""A model's log posterior as a function of its free unknowns, in machine code."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..api import Model
from ..engine.process import building
from ..errors import ModelError, did_you_mean
from ..graph.build import Graph
from ..graph.nodes import Role
from ..kernels.emit import compile_program
from ..native.builder import Array, Operand, Value, Variable, intrinsic, loop, select, when
from ..native.driver import Driver, Fields
from ..native.jit import STATE
from ..posterior.constraints import Equation, equations
from ..posterior.density import Posterior, fixed_bounds

MOST_TIED = 1000
_PILOT_CHAINS, _PILOT_WARM_UP, _PILOT_DRAWS = 8, 1000, 500
_CYCLES_A_CALL = 2e8  # Python sees Ctrl-C only between calls


def log_density_at(s: Fields, point: Array) -> Value:
    """Staged: minus infinity wherever the model is impossible or undefined."""
    with loop(s.free) as k:
        STATE[s.addresses[k]] = point[k]
    with loop(s.count - s.free) as row:
        value = Variable(s.offsets[row])
        with loop(s.free) as k:
            value.value += s.slopes[row * s.free + k] * point[k]
        STATE[s.addresses[s.free + row]] = value.value
    # Compiled densities take each unknown's range for granted.
    faults, result = Variable(0), Variable(-math.inf)
    with loop(s.count) as k:
        x = STATE[s.addresses[k]]
        allowed = (x >= s.lower[k]) & (x <= s.upper[k]) & ((s.whole[k] == 0) | (x == intrinsic("floor", x)))
        faults.value += select(allowed, 0, 1)
    with when(faults.value == 0):
        density = s.density(-1)
        result.value = select(density < math.inf, density, -math.inf)
    return result.value


@Driver
def _evaluate(s: Fields, first: Value, end: Value) -> Operand | None:
    with loop(first, end) as row:
        s.out[row] = log_density_at(s, s.points + row * s.free)
    return None


class Target:
    """`names`, `lower`, `upper` and `whole` describe the free unknowns. Those that a sum or a symmetry fixes follow."""

    def __init__(self, model: Any, data: Any, inits: Any, seed: int | None) -> None:
        self._model = Model(model, data, inits, n_chains=_PILOT_CHAINS, seed=seed, progress=False)
        graph = _with_unknowns(self._model.ensemble.compiled.graph)
        with building():
            self._posterior, space = Posterior(graph), graph.space
        unknowns = self._posterior.unknowns
        tied, self._slopes, self._offsets = _eliminate(_ties(self._posterior), unknowns, space.whole)
        free = unknowns[~np.isin(unknowns, tied)]
        if not len(free):
            raise ModelError("This model has no unknowns to explore.", hint="Give a parameter a prior, with ~.")
        self._addresses = np.concatenate([free, tied])
        spelt = {
            address: nodes.variable.element(cell)
            for nodes in self._posterior.plates
            for address, cell in zip(nodes.addresses.ravel().tolist(), nodes.cells.ravel().tolist(), strict=True)
        }
        self.names = [spelt[address] for address in free.tolist()]
        self.lower, self.upper = fixed_bounds(space, free)
        self.lower[self.lower < -1e300], self.upper[self.upper > 1e300] = -math.inf, math.inf
        self.whole = space.whole[free]

    @property
    def cost(self) -> float:
        """Rough processor cycles for one point."""
        return 50 + self._posterior.cost

    @cached_property
    def pilot(self) -> np.ndarray:
        """A short run from dispersed starts, shaped (chains, draws, unknowns). It shows where to look, and no more."""
        self._model.update(_PILOT_WARM_UP)
        sims = self._model.sample(2 * _PILOT_DRAWS, self.names, thin=2).sims
        column = {name: k for k, name in enumerate(sims.names)}
        return sims.array[:, :, [column[name] for name in self.names]].transpose(1, 0, 2)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        posterior, space = self._posterior, self._posterior.space
        with building():
            density = compile_program(posterior.fuser.arrange([], [term.stage for term in posterior.terms]))
        return {
            "density": density,
            "addresses": self._addresses,
            "free": len(self.names),
            "count": len(self._addresses),
            "slopes": self._slopes,
            "offsets": self._offsets,
            "lower": np.maximum(space.lower[self._addresses], -np.finfo(float).max),
            "upper": np.minimum(space.upper[self._addresses], np.finfo(float).max),
            "whole": space.whole[self._addresses].astype(np.int64),
        }

    @cached_property
    def _state(self) -> np.ndarray:
        return self._posterior.space.state()

    def run(self, driver: Driver, rows: int, **fields: Any) -> None:
        """Run a driver that uses `log_density_at` over its rows, from its first argument up to its second."""
        call, stride = driver(**self._fields, **fields), math.ceil(_CYCLES_A_CALL / self.cost)
        for first in range(0, rows, stride):
            call(self._state, None, first, min(first + stride, rows))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The log posterior, up to a constant, at each row of `points`."""
        out = np.empty(len(points))
        self.run(_evaluate, len(points), points=np.ascontiguousarray(points, dtype=float), out=out)
        return out


def conditional_sds(draws: np.ndarray) -> np.ndarray:
    """Each unknown's spread within chains when the others are held fixed: the width of the posterior's ridge."""
    centred = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, draws.shape[2])
    sds = centred.std(axis=0)
    scaled = centred / np.where(sds > 0, sds, 1)
    correlation = scaled.T @ scaled / len(scaled) + 1e-12 * np.eye(len(sds))
    return sds / np.sqrt(np.diag(np.linalg.inv(correlation)))


def position(name: str, names: Collection[str]) -> int:
    for k, known in enumerate(names):
        if known == str(name).replace(" ", ""):
            return k
    hint = did_you_mean(str(name), names) or f"They are {', '.join(list(names)[:12])}{', ...' * (len(names) > 12)}."
    raise ModelError(f"{name} is not one of the unknowns.", hint=hint)


def by_position(given: Mapping[str, Any], names: list[str]) -> dict[int, Any]:
    """Settings by unknown. An array's name stands for each of its elements that has no setting of its own."""
    settings: dict[int, Any] = {}
    for key, value in sorted(given.items(), key=lambda item: "[" in str(item[0])):
        elements = [k for k, name in enumerate(names) if name.partition("[")[0] == key]
        settings |= dict.fromkeys(elements or [position(key, names)], value)
    return settings


def _with_unknowns(graph: Graph) -> Graph:
    """Where the data inform nothing, the target is the prior."""
    if len(graph.unknowns):
        return graph
    prior = [replace(nodes, role=Role.SAMPLED) for nodes in graph.with_role(Role.FORWARD)]
    return replace(graph, plates=[*graph.informative, *prior], informative=[*graph.informative, *prior])


def _ties(posterior: Posterior) -> list[Equation]:
    ties = equations(posterior)
    for nodes in posterior.plates:
        structure = nodes.distribution.support.structure
        if structure == "either end" and not posterior.space.whole[nodes.unknowns].all():
            message = f"{nodes.name(0)} takes one of two exact values, which no grid or random walk would land on."
            raise ModelError(message, nodes.relation.span, "Write it with a dbern indicator.")
        if structure == "positive definite" and nodes.shape:
            squares = nodes.addresses.reshape(nodes.rows, *nodes.shape)
            above, below = np.triu_indices(nodes.shape[0], 1)
            pairs = zip(squares[:, above, below].flat, squares[:, below, above].flat, strict=True)
            ties += [Equation({int(a): 1.0, int(b): -1.0}, 0.0) for a, b in pairs]
    return ties


def _eliminate(ties: list[Equation], unknowns: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, ...]:
    """The unknowns that the ties fix, with the slopes and offsets that give them from the others."""
    if ties and len(unknowns) > MOST_TIED:
        raise ModelError(f"This model has {len(unknowns):,} unknowns, some tied together. The limit is {MOST_TIED:,}.")
    rows = np.array([[*(tie.coefficients.get(a, 0.0) for a in unknowns.tolist()), tie.total] for tie in ties])
    rows, pivots = rows.reshape(len(ties), len(unknowns) + 1), {}
    for k, row in enumerate(rows):
        # A continuous unknown can take up any remainder, so one is chosen if there is one.
        if candidates := np.flatnonzero(np.abs(row[:-1]) > 1e-9).tolist():
            pivots[k] = pivot = max(candidates, key=lambda j: (not whole[unknowns[j]], j))
            solved = row / row[pivot]
            rows -= np.outer(rows[:, pivot], solved)
            rows[k] = solved
    rows, tied = rows[list(pivots)], list(pivots.values())
    return unknowns[tied], np.ascontiguousarray(-np.delete(rows[:, :-1], tied, axis=1)), rows[:, -1].copy()
