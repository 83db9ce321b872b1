"""Map continuous unknowns to free coordinates, in which the posterior is nearer to a standard normal.

Bounds and structures give the usual logs, logits and Cholesky factors. A random effect with prior centre m and
precision t is then standardised as if its children were a normal likelihood with information I and score h at 0:

    value = (t * m + h) / (t + I) + z / sqrt(t + I)

That is the non-centred form when the data say little, and the centred form when they say much, for each element and
each value of t. In a series, m depends on the previous state, and I and h stand for the future. Any I and h give a
bijection, so warm-up is free to fit them (Papaspiliopoulos, Roberts and Skold 2007; Kleppe 2019).

A count's variance grows with its size, and so does that of whatever follows from it. So its I and h are measured in
units of t.
"""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass

import networkx as nx
import numpy as np

from ..expr import HUGE, Expr, const, exp, ilogit, load, log, maximum, minimum, moderate, require, softplus, sqrt, take
from ..graph.nodes import Nodes
from ..library import DISTRIBUTIONS
from ..library.matrices import cholesky, gram
from ..plates.order import restrict
from ..plates.steps import Stage, touching
from ..plates.tables import expand, groups
from ..plates.tensor import Tensor, reduce_segments
from .constraints import summed_groups
from .density import DISTANT, Posterior, fixed_bounds, unknowns_of

_FINITE = (-HUGE, HUGE)


@dataclass(frozen=True)
class Effects:
    """Standardised coordinates, the cells that hold I and h, and those where `unconstrain` leaves what fits them."""

    coordinates: np.ndarray
    information: np.ndarray
    score: np.ndarray
    value: np.ndarray
    gap: np.ndarray  # from the prior's centre
    precision: np.ndarray
    relative: np.ndarray  # 1 where I and h are in units of the precision


def coordinates_in(nodes: Nodes) -> int:
    """How many free coordinates the nodes have."""
    structure, count = nodes.distribution.support.structure, len(nodes.unknowns)
    if structure == "positive definite":
        return (count + nodes.rows * math.isqrt(nodes.addresses.shape[1])) // 2
    return count - (len(summed_groups(nodes)) if structure else 0)


class Transform:
    """`constrain` defines the unknowns from the cells `free`, `unconstrain` inverts it, and `jacobians` are terms."""

    def __init__(self, posterior: Posterior, plates: list[Nodes], summed_out: np.ndarray) -> None:
        self._space = space = posterior.space
        plates = sorted(plates, key=lambda nodes: (not posterior.shared[nodes.unknowns[0]], len(nodes.unknowns)))
        self.shared = sum(coordinates_in(nodes) for nodes in plates if posterior.shared[nodes.unknowns[0]])
        self.size = sum(map(coordinates_in, plates))
        self.free = space.allocate(-(-self.size // 8) * 8)
        self.constrain: list[Stage] = []
        self.unconstrain: list[Stage] = []
        self.jacobians: list[Stage] = []
        self._used = 0
        self.curved = np.ones(self.size, dtype=bool)  # logs and logits, whose scale cannot be far above 1
        self._effects: list[np.ndarray] = [np.zeros((7, 0), dtype=np.int64)]
        # A map may depend on other unknowns, but not on one that has been summed out.
        self._hidden = posterior.descendants(summed_out) if len(summed_out) else space.marks()
        self._posterior, self._unknowns = posterior, unknowns_of(plates)
        self._offsets = space.marks(*(x.plate.unknowns for x in posterior.carried if x.scale == "offset"))
        self._logs = space.marks(*(x.plate.unknowns for x in posterior.carried))
        self._counts = space.marks(unknowns_of(x for x in plates if DISTRIBUTIONS[x.distribution.name].support.whole))
        dependence = posterior.graph.dependence
        self._recursive = {x for group in nx.strongly_connected_components(dependence) for x in group if len(group) > 1}
        self._recursive |= set(nx.nodes_with_selfloops(dependence))
        for nodes in plates:
            structure = nodes.distribution.support.structure
            {
                "": self._bounded,
                "simplex": self._simplex,
                "positive definite": self._covariance,
                "zero sum": self._contrasts,
            }[structure](nodes)
        self.effects = Effects(*np.hstack(self._effects))

    def _take(self, count: int) -> np.ndarray:
        self._used += count
        return self.free[self._used - count : self._used]

    def _visible(self, value: Expr, rows: int) -> bool:
        return not touching(Stage.summing(rows, value).reads, self._hidden, rows).any()

    def _spread_moves(self, nodes: Nodes) -> bool:
        """Whether vectors' precisions move here. If another update draws their matrix, its noise spoils any fit."""
        if not (spread := nodes.distribution.spread) or nodes.variable.name in self._recursive:
            return True
        reads = Stage.summing(nodes.addresses.size, nodes.elements(spread(*nodes.parameters)[1])).reads
        return bool(touching(reads, self._posterior.descendants(self._unknowns), nodes.addresses.size).any())

    def _bounded(self, nodes: Nodes) -> None:
        everything = nodes.unknowns
        lower, upper = fixed_bounds(self._space, everything)
        for rows in groups(2 * np.isfinite(lower) + np.isfinite(upper)):
            addresses, ends, prior = everything[rows], [const(lower[rows]), const(upper[rows])], None
            if nodes.shape is None:
                some = restrict(nodes, rows)
                # The fixed ends may be the tighter ones, where the nodes are censored.
                ends = [
                    tighter(fixed, moving) if not moving.constant and self._visible(moving, len(rows)) else fixed
                    for moving, fixed, tighter in zip(some.ends(), ends, (maximum, minimum), strict=True)
                ]
                prior = self._prior(some)
            elif (
                len(rows) == nodes.addresses.size
                and ((nodes.rows > 1 and self._spread_moves(nodes)) or self._offsets[addresses[0]])
                and not nodes.bounded
            ):
                prior = self._prior(some := nodes)
            low, high = (None if end.constant and not end.finite else end for end in ends)
            if (
                prior
                and nodes.distribution.support.lower == -math.inf
                and low is not None
                and high is not None
                and low.upper <= -5
                and high.lower >= 5
            ):
                low = high = None  # bounds this wide seldom do more than guard against overflow
            elif prior and not all(map(nearly, ends, nodes.distribution.support.bounds(*some.parameters))):
                prior = None  # it describes the value on another scale
            # Measured from a distant bound, values near 0 would lose their digits.
            low = None if low is not None and low.constant and low.lower < -DISTANT else low
            farthest = DISTANT if low is None else 1e100  # beyond that, a logit's share of the range underflows
            high = None if high is not None and high.constant and high.upper > farthest else high
            self._scalar(addresses, low, high, prior)
            # The terms take fixed bounds for granted, so those that the map ignores need a term of their own.
            value = self.constrain[-1].outputs[0].value  # a load of the nodes would take them for granted too
            for used, end, holds in ((low, lower, operator.gt), (high, upper, operator.lt)):
                if used is None and np.isfinite(end[rows[0]]):
                    self.jacobians.append(Stage.summing(len(rows), require(holds(value, const(end[rows])))))

    def _prior(self, nodes: Nodes) -> tuple[Expr, Expr] | None:
        """The centre and precision by which to standardise, if that can help."""
        if nodes.distribution.spread is None:
            return None
        centre, precision = map(nodes.elements, nodes.distribution.spread(*nodes.parameters))
        helps = not precision.constant or (nodes.variable.name in self._recursive and not centre.constant)
        return (centre, precision) if helps and self._visible(centre + precision, nodes.addresses.size) else None

    def _scalar(
        self, addresses: np.ndarray, low: Expr | None, high: Expr | None, prior: tuple[Expr, Expr] | None
    ) -> None:
        rows, cells, now = len(addresses), self._take(len(addresses)), self._space.load(addresses)
        free = load(cells, _FINITE)
        if low is not None and high is not None:
            inverse = log(now - low) - log(high - now)
        else:
            inverse = log(now - low) if low is not None else log(high - now) if high is not None else now
        if prior:
            kept, count = self._space.allocate(5 * rows).reshape(5, rows), self._counts[addresses[0]]
            self._effects.append(np.vstack([cells - self.free[0], kept, np.full(rows, count)]))
            (centre, precision), information, score = prior, load(kept[0], (0.0, HUGE)), load(kept[1], _FINITE)
            offset = self._offsets[addresses[0]]
            value, gap = (centre + inverse, inverse) if offset else (inverse, inverse - centre)
            self.unconstrain += map(Stage.storing, kept[2:], (value, gap, precision))
            unit, precision = (precision, const(1.0)) if count else (const(1.0), precision)
            total = precision + information
            scale = 1.0 / sqrt(total)
            # Written so that a series waits for only one product and one sum at each step.
            shrinkage, shift = (-information if offset else precision) * (scale * scale), score * (scale * scale)
            scale *= sqrt(1.0 / unit)
            free, inverse = shrinkage * centre + (shift + scale * free), (inverse - shrinkage * centre - shift) / scale
            self.jacobians.append(Stage.summing(rows, -0.5 * log(total / (1.0 / unit))))
        value = free
        self.curved[cells - self.free[0]] = self._logs[addresses] | any(x is not None for x in (low, high, prior))
        if low is not None and high is not None:
            free = moderate(free)
            value = low + (high - low) * ilogit(free)
            self.jacobians.append(Stage.summing(rows, log(high - low) - softplus(free) - softplus(-free)))
        elif low is not None or high is not None:
            free = moderate(free)
            value = low + exp(free) if low is not None else high - exp(free)
            self.jacobians.append(Stage.summing(rows, free))
        self.constrain.append(Stage.storing(addresses, value))
        self.unconstrain.append(Stage.storing(cells, inverse))

    def _simplex(self, nodes: Nodes) -> None:
        """Logs of the ratios to each vector's last element."""
        space, addresses = self._space, nodes.unknowns
        sizes = (~space.known[nodes.addresses]).sum(axis=1)
        owner, last = expand(sizes - 1)[0], addresses[np.cumsum(sizes) - 1]
        others = np.delete(addresses, np.cumsum(sizes) - 1)
        cells = self._take(len(others))
        free = moderate(load(cells, _FINITE))
        total = space.load(space.store(1.0 + reduce_segments(space, "add", exp(free), sizes - 1), nodes.rows))
        self.constrain.append(Stage.storing(last, 1.0 / total))
        if len(others):
            self.constrain.append(Stage.storing(others, exp(free) / take(total, owner)))
            self.unconstrain.append(Stage.storing(cells, log(space.load(others)) - log(space.load(last[owner]))))
            self.jacobians += [Stage.summing(len(others), free), Stage.summing(nodes.rows, -const(sizes) * log(total))]

    def _covariance(self, nodes: Nodes) -> None:
        self._factor(nodes)

    def _factor(self, nodes: Nodes) -> Tensor:
        """The Cholesky factor, with logs on its diagonal."""
        space, size = self._space, math.isqrt(nodes.addresses.shape[1])
        i, j = np.tril_indices(size, -1)
        diagonal, below = self._take(nodes.rows * size), self._take(nodes.rows * len(i))
        logs = moderate(load(diagonal, _FINITE))
        factor = np.full((nodes.rows, size * size), space.store(const(0.0), 1)[0])
        factor[:, :: size + 1] = space.store(exp(logs), len(diagonal)).reshape(nodes.rows, size)
        factor[:, i + size * j] = below.reshape(nodes.rows, -1)
        space.bound(below, *_FINITE, False)
        lower: Tensor = nodes.shaped(space.load(factor.ravel()))
        self.constrain.append(Stage.storing(nodes.addresses.ravel(), nodes.elements(gram(lower))))
        self.jacobians.append(
            Stage.summing(len(diagonal), const(np.tile(size + 1.0 - np.arange(size), nodes.rows)) * logs)
        )
        found = cholesky(nodes.value).separate().addresses.reshape(nodes.rows, -1)
        self.unconstrain += [
            Stage.storing(diagonal, log(load(found[:, :: size + 1]))),
            Stage.storing(below, load(found[:, i + size * j])),
        ]
        return lower

    def _contrasts(self, nodes: Nodes) -> None:
        """An orthogonal basis of the vectors that sum to zero, by one Householder reflection."""
        space, vectors = self._space, summed_groups(nodes)
        moving = ~space.known[vectors]  # an area with no neighbours stays at 0
        sizes, addresses = moving.sum(axis=1), vectors[moving]
        ends, count, root = np.cumsum(sizes) - 1, len(sizes), np.sqrt(sizes)
        others, last = np.delete(addresses, ends), addresses[ends]
        cells, owner = self._take(len(others)), np.repeat(np.arange(count), sizes - 1)
        free = load(cells, _FINITE)
        total = space.load(space.store(reduce_segments(space, "add", free, sizes - 1), count, keep=True))
        self.constrain += [
            Stage.storing(others, free - take(total / const(sizes + root), owner)),
            Stage.storing(last, -total / const(root)),
        ]
        shift = space.load(last[owner]) / const(root[owner] + 1)
        self.unconstrain.append(Stage.storing(cells, space.load(others) - shift))


def nearly(a: Expr, b: Expr) -> bool:
    """Whether two bounds are so close that a scale between the one serves for the other, as 0.99 does for 1."""
    return a is b or (a.constant and b.constant and bool(np.allclose(a.data, b.data, rtol=0, atol=0.011)))
