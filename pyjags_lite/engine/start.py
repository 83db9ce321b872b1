"""Starting values: typical values with jitter, in graph order, repaired if the data rule them out."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..expr import Expr, const, exp, floor, ilogit, is_nan, load, log, maximum, minimum, sqrt, take, where
from ..graph.nodes import Nodes
from ..kernels.emit import Once
from ..kernels.fuse import Fuser
from ..library import truncation
from ..plates.steps import Stage
from ..plates.tensor import reduce_segments
from ..posterior.constraints import Equation, solve, summed_groups, systems, tied_by
from ..posterior.density import Posterior, fixed_bounds, inside
from .modes import Rival, other_mode
from .repair import Repairer

# The jitter, and the largest start for a positive node: a vague prior's middle can be absurd for a shape or a rate.
_ATTEMPTS = (
    (1.0, math.inf),
    (1.0, 1.0),
    (0.3, math.inf),
    (0.3, 1.0),
    (0.03, math.inf),
    (1e-3, 1.0),
    (1e-8, math.inf),
)
# That limit may cost a prior only this much log density, since a precision that it puts near 400 may be all that
# holds a latent series together. It is forced on every node only if the start is hopeless otherwise.
_SLACK, _HOPELESS = 1.0, -1e9
_REPAIRED = len(_ATTEMPTS) + 3  # the attempt that the search starts from, if none is possible


def _centred(nodes: Nodes, jitter: Expr) -> Expr:
    """Jitter that keeps the sums. A perfectly level start can send a precision into a spike that it never leaves."""
    space, group = nodes.space, np.zeros(nodes.space.size, dtype=np.int64)
    vectors = summed_groups(nodes)
    group[vectors] = np.arange(len(vectors))[:, None]
    owner = group[nodes.unknowns]
    sizes = np.bincount(owner)
    totals = reduce_segments(space, "add", take(jitter, np.argsort(owner, kind="stable")), sizes)
    return jitter - space.load(space.store(totals, len(sizes))[owner]) / const(sizes[owner])


class Starter:
    def __init__(self, posterior: Posterior, equations: list[Equation]) -> None:
        self._posterior, self._space, self._equations = posterior, posterior.space, equations
        self._jitter, self._given = self._space.allocate(2 * len(posterior.unknowns)).reshape(2, -1)
        self._largest, self._slack = self._space.allocate(2).reshape(2, 1)
        stages, first = [], 0
        for nodes in posterior.plates:
            own, first = slice(first, first + len(nodes.unknowns)), first + len(nodes.unknowns)
            given, value = load(self._given[own]), self._typical(nodes, load(self._jitter[own], (-1.0, 1.0)))
            stages.append(
                Stage.storing(nodes.unknowns, where(is_nan(given), inside(self._space, nodes.unknowns, value), given))
            )
        self._place = Once(Fuser(self._space, stages, optimise=False).computing([posterior.unknowns]))
        self._density = Once([*posterior.ordered, *(term.stage for term in posterior.terms)])
        self._repairer = Repairer(posterior, equations, self._density)

    def _typical(self, nodes: Nodes, jitter: Expr) -> Expr:
        distribution, space = nodes.distribution, self._space
        lower, upper = (const(end) for end in fixed_bounds(space, nodes.unknowns))
        if nodes.shape is not None:
            free = np.flatnonzero(nodes.free)
            value = take(nodes.elements(distribution.typical(*nodes.parameters)), free)
            if distribution.support.structure == "zero sum":
                return value + 0.5 * _centred(nodes, jitter)
            if distribution.support.structure or distribution.support.whole:
                return value
            value, gap = value + 0.5 * jitter, minimum(1.0, upper - lower) * (0.3 + 0.2 * jitter)
            return where(value <= lower, lower + gap, where(value >= upper, upper - gap, value))
        low, high = nodes.ends()
        low, high = maximum(low, lower), minimum(high, upper)
        if nodes.bounded or np.isin(nodes.unknowns, self._posterior.narrowed).any():
            value = truncation.typical_between(distribution, nodes.parameters, low, high)
        else:
            value = const(distribution.typical(*nodes.parameters))
        # Invalid parameters must not spread NaN to every descendant, or no single change could mend anything.
        value = where(abs(value) < math.inf, value, minimum(maximum(0.0, low + 0.5), high))
        if distribution.support.whole:
            return floor(value)
        capped = minimum(value, low + load(self._largest))
        vague = nodes.log_density(capped) > nodes.log_density(value) - load(self._slack)
        value = where((low >= 0.0) & (low < 1.0) & vague, capped, value)
        width = (
            2.0
            if distribution.spread is None
            else 2.0 * minimum(1.0, 1.0 / sqrt(distribution.spread(*nodes.parameters)[1]))
        )
        step, below, above = jitter * where(is_nan(width), 1.0, width), low > -1e300, high < 1e300
        between = low + (high - low) * ilogit(log(value - low) - log(high - value) + 0.5 * step)
        one_sided = where(below, low + (value - low) * exp(0.5 * step), high - (high - value) * exp(0.5 * step))
        return where(below & above, between, where(below | above, one_sided, value + step))

    def find(self, given: np.ndarray, jitter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A state with a finite density. The jitter shrinks while it makes the density absurdly worse."""
        pinned, state = ~np.isnan(given), self._space.state()
        state[self._given] = given
        tried = self._attempts(state, pinned, jitter, _SLACK)
        if max(density for density, _ in tried) <= _HOPELESS and not pinned.all():
            tried += self._attempts(state, pinned, jitter, math.inf)
        top = max(density for density, _ in tried)
        if top == -math.inf:
            state[self._posterior.unknowns] = tried[min(_REPAIRED, len(tried) - 1)][1]
            return self._repairer.repair(state, pinned, rng)
        state[self._posterior.unknowns] = next(values for x, values in tried if x >= top - 1e3 - 3 * abs(top))
        return state

    def _attempts(
        self, state: np.ndarray, pinned: np.ndarray, jitter: np.ndarray, slack: float
    ) -> list[tuple[float, np.ndarray]]:
        """The log density and the unknowns at each attempt, up to the first that is plausible."""
        tried = []
        for amount, largest in _ATTEMPTS:
            state[self._jitter], state[self._largest], state[self._slack] = amount * jitter, largest, slack
            self._place(state)
            self._meet_totals(state, pinned)
            density = self._density(state)
            tried.append((density if density < math.inf else -math.inf, state[self._posterior.unknowns]))
            if pinned.all() or density > -1e3 - 100.0 * self._terms:
                break
        return tried

    def apart(self, first: np.ndarray, given: np.ndarray) -> Rival | None:
        """A start in another mode than `first`, if one is found. Any initial values are the user's choice of mode."""
        if not np.isnan(given).all():
            return None
        free = ~tied_by(self._space, self._equations)
        return other_mode(self._posterior, self._density, self._space.state(first), free)

    @cached_property
    def _terms(self) -> int:
        return sum(nodes.rows for nodes in self._posterior.graph.informative)

    def _meet_totals(self, state: np.ndarray, pinned: np.ndarray) -> None:
        marked = self._space.marks(self._posterior.unknowns[pinned])
        for system in systems(self._equations):
            if not solve(system, state, self._space, marked):
                raise self._repairer.explain(state, pinned)
