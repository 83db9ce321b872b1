"""A typical state: each unknown near the middle of its prior given its parents, with jitter."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from ..expr import Expr, const, exp, floor, ilogit, is_nan, load, log, maximum, minimum, sqrt, take, where
from ..graph.nodes import Nodes
from ..kernels.emit import OccasionalProgram
from ..kernels.fuse import Fuser
from ..library import truncation
from ..plates.steps import Stage
from ..plates.tensor import reduce_segments
from .constraints import Equation, solve, summed_groups, systems
from .density import Posterior, fixed_bounds, inside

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


def _centred(nodes: Nodes, jitter: Expr) -> Expr:
    """Jitter that keeps the sums. A perfectly level start can send a precision into a spike that it never leaves."""
    space, group = nodes.space, np.zeros(nodes.space.size, dtype=np.int64)
    vectors = summed_groups(nodes)
    group[vectors] = np.arange(len(vectors))[:, None]
    owner = group[nodes.unknowns]
    sizes = np.bincount(owner)
    totals = reduce_segments(space, "add", take(jitter, np.argsort(owner, kind="stable")), sizes)
    return jitter - space.load(space.store(totals, len(sizes))[owner]) / const(sizes[owner])


class Typical:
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
        self._place = OccasionalProgram(Fuser(self._space, stages, optimise=False).computing([posterior.unknowns]))
        self.density = OccasionalProgram([*posterior.ordered, *(term.stage for term in posterior.terms)])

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

    def state(self, jitter: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, float]:
        """A state that keeps the `given` values that are not NaN, and its log density, which is NaN if no totals fit.

        The jitter shrinks while it makes the density absurdly worse. If no attempt is possible, a mild one is returned.
        """
        unknowns, pinned, state = self._posterior.unknowns, ~np.isnan(given), self._space.state()
        plausible = -1e3 - 100.0 * sum(nodes.rows for nodes in self._posterior.graph.informative)
        state[self._given], tried, fixed = given, list[tuple[float, np.ndarray]](), self._space.marks(unknowns[pinned])
        for slack, (amount, largest) in product((_SLACK, math.inf), _ATTEMPTS):
            state[self._jitter], state[self._largest], state[self._slack] = amount * jitter, largest, slack
            self._place(state)
            if not all(solve(system, state, self._space, fixed) for system in systems(self._equations)):
                return state, math.nan
            tried.append((density if (density := self.density(state)) < math.inf else -math.inf, state[unknowns]))
            top = max(density for density, _ in tried)
            if pinned.all() or top > (_HOPELESS if len(tried) == len(_ATTEMPTS) else plausible):
                break
        good = [x for x in tried if x[0] >= top - 1e3 - 3 * abs(top)] if top > -math.inf else tried[-4:]
        density, state[unknowns] = good[0]
        return state, density
