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
_FEW_INDICATORS = 20


def _spread_out(nodes: Nodes, typical: Expr, low: Expr, high: Expr, jitter: Expr) -> Expr:
    """A discrete value on either side of the typical one. It is never far in a tail, which strands chains."""
    distribution, parameters = nodes.distribution, nodes.parameters
    if distribution.support.lower == 1 and distribution.tails and distribution.tails.between:
        value = truncation.value_between(distribution, parameters, low, high, lambda: 0.5 + 0.4 * jitter)
    elif distribution.support.upper == 1:
        # Among three chains, each of a few indicators is both on and off. Many are on as often as their prior says.
        chance, least = exp(nodes.log_density(const(1.0))), min(1 / 3, _FEW_INDICATORS / 3 / nodes.rows)
        tempered = where((chance > 0.0) & (chance < 1.0), minimum(maximum(chance, least), 1.0 - least), chance)
        value = jitter > 1.0 - 2.0 * tempered
    else:
        room = minimum(typical - low, high - typical)
        value = floor(typical + 0.5 + 1.5 * jitter * sqrt(maximum(room, 0.5)))
    value = minimum(maximum(value, low), high)
    return where((abs(jitter) > 0.0) & (nodes.log_density(value) > -math.inf), value, typical)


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
        self._largest, self._slack, self._fewest, self._most = self._space.allocate(4).reshape(4, 1)
        self._whole = self._space.whole[posterior.unknowns]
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
            if distribution.support.lower == 0 and distribution.support.upper != 1:
                value = minimum(maximum(value, load(self._fewest)), minimum(high, low + load(self._most)))
            return _spread_out(nodes, floor(value), low, high, jitter)
        capped = minimum(value, low + load(self._largest))
        vague = nodes.log_density(capped) > nodes.log_density(value) - load(self._slack)
        value = where((low >= 0.0) & (low < 1.0) & vague, capped, value)
        width = (
            2.0 if distribution.spread is None else 2.0 / sqrt(maximum(1.0, distribution.spread(*nodes.parameters)[1]))
        )
        step, below, above = jitter * where(width > 0.0, width, 1.0), low > -1e300, high < 1e300
        between = low + (high - low) * ilogit(log(value - low) - log(high - value) + 0.5 * step)
        one_sided = where(below, low + (value - low) * exp(0.5 * step), high - (high - value) * exp(0.5 * step))
        return where(below & above, between, where(below | above, one_sided, value + step))

    def _placed(self, state: np.ndarray) -> float:
        """Set the unknowns by the settings in the state. Returns the log density, which is NaN if no totals fit."""
        self._place(state)
        fixed = self._space.marks(self._posterior.unknowns[~np.isnan(state[self._given])])
        if not all(solve(system, state, self._space, fixed) for system in systems(self._equations)):
            return math.nan
        return density if (density := self.density(state)) < math.inf else -math.inf

    def state(self, jitter: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, float]:
        """A state that keeps the `given` values that are not NaN, and its log density, which is NaN if no totals fit.

        The jitter shrinks while it makes the density absurdly worse. If no attempt is possible, a mild one is returned.
        Discrete unknowns take none of it.
        """
        state, tried = self._space.state(), list[tuple[float, np.ndarray]]()
        plausible = -1e3 - 100.0 * sum(nodes.rows for nodes in self._posterior.graph.informative)
        state[self._given], jitter = given, jitter * ~self._whole
        state[self._fewest], state[self._most] = 0.0, math.inf
        kept = np.concatenate([self._posterior.unknowns, self._jitter, self._largest, self._slack])
        for slack, (amount, largest) in product((_SLACK, math.inf), _ATTEMPTS):
            state[self._jitter], state[self._largest], state[self._slack] = amount * jitter, largest, slack
            if math.isnan(density := self._placed(state)):
                return state, density
            tried.append((density, state[kept]))
            top = max(density for density, _ in tried)
            if not np.isnan(given).any() or top > (_HOPELESS if len(tried) == len(_ATTEMPTS) else plausible):
                break
        good = [x for x in tried if comparable(x[0], top)] if top > -math.inf else tried[-4:]
        density, state[kept] = good[0]
        return state, density

    def varied(
        self, state: np.ndarray, jitter: np.ndarray, fewest: float = 0.0, most: float = math.inf
    ) -> tuple[np.ndarray, float]:
        """A typical `state` with jitter for its discrete unknowns.

        Counts are about `fewest` or more where their bounds allow it, and at most about `most` above their least.
        """
        state = state.copy()
        state[self._jitter[self._whole]], state[self._fewest], state[self._most] = jitter[self._whole], fewest, most
        return state, self._placed(state)


def comparable(density: float, best: float) -> bool:
    """Whether one start is possible, and its log density not absurdly worse than another's."""
    return density > -math.inf and density >= best - 1e3 - 3 * abs(best)
