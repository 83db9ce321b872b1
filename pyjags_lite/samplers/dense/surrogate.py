"""A cheap stand-in for a costly density in a few dimensions, interpolated through the points that warm-up tried.

A short chain on the stand-in makes a proposal that the true density nearly always accepts, however curved its ridges
(Liu 2001; Rasmussen 2003). So a factorisation buys almost an independent draw.
"""

from __future__ import annotations

import numpy as np

from ...native import elementary
from ...native.builder import Array, Value, Variable, cast, intrinsic, larger, loop, select, smaller, when
from ...native.driver import Floats, Number, Record
from ...native.external import uniform
from ..collapsed import mixture
from ..update import accepts

_KNOTS, _LANES = 192, 8
_STEPS, _COST_SHARE = (24, 200), 0.1  # the short chain takes as many steps as cost this share of one true density
SEEDS, _SEEDED = 80, 400  # draws from a first guess, and the true draws that make them needless
_DEPTH = 10.0  # below the highest log density, beyond which points are too improbable to describe
# Powers of the density, while warm-up explores and afterwards. A stand-in that is too narrow leaves the chain stuck.
_FLATTENING = (0.4, 0.7)
_MOST_DRAWS, _REACH = 100, 4.0  # the mixture is fitted to so many draws, and to the knots this near the top
_MOST_DOUBT = 7.0  # how far the stand-in may fall below the mixture, which keeps every tail within reach


class Limits(Record):
    """Of the stand-in's excess over the mixture's log density. Until it is fitted, it is the mixture."""

    least: Number
    most: Number


class Surrogate:
    """A cubic radial spline with a linear trend, in coordinates that whiten the points. `fit` rewrites the `arrays`."""

    def __init__(self, proposals: mixture.Mixture, ceiling: Floats, true_cost: float) -> None:
        self.mixture, self.ceiling, self.limits = proposals, ceiling, Limits()
        self.size = size = proposals.dimensions
        self.whitening: Floats = np.zeros((size, size + 1))  # with the shift in its last column
        self.knots: Floats = np.zeros((size, _KNOTS))
        self.weights: Floats = np.zeros(_KNOTS + size + 2)  # then the trend's slopes, its constant, and its curvature
        self.seeds = np.full((SEEDS, size), np.nan)
        self.white: Floats = np.zeros(size)
        self.trial: Floats = np.zeros(size)
        each = 500.0 + 60.0 * size + _KNOTS * (1.0 + 0.2 * size)
        self.steps = int(np.clip(_COST_SHARE * true_cost / each, *_STEPS))
        self.cost = (self.steps + 1) * each
        self.arrays = {name: getattr(self, name) for name in ("whitening", "knots", "weights", "seeds")}
        self.arrays["limits"] = self.limits.cells

    def start_from(self, seeds: np.ndarray) -> None:
        """Take draws from a first guess at the density. They keep early fits from shrinking onto a slow chain."""
        self.seeds[:] = seeds
        self.mixture.fit(seeds)

    def fit(self, draws: np.ndarray, points: np.ndarray, heights: np.ndarray, final: bool) -> bool:
        """Fit the mixture to a chain's draws, and the spline to log densities at points. False if they are too few."""
        draws = np.vstack([draws, self.seeds[np.isfinite(self.seeds[:, 0]) & (len(draws) < _SEEDED)]])
        if not self.mixture.fit(draws):
            return False
        self.limits.cells[:], finite = 0.0, np.isfinite(heights)
        near = finite & (heights > heights[finite].max(initial=-np.inf) - _DEPTH - self.size)
        if near.sum() < 2 * (self.size + 1) ** 2:
            return True
        points, heights, inverse = points[near], heights[near], np.linalg.inv(np.linalg.cholesky(_covariance(draws)))
        heights = _FLATTENING[final] * heights
        self.whitening[:] = np.column_stack([inverse, -inverse @ draws.mean(axis=0)])
        white = points @ inverse.T + self.whitening[:, -1]
        chosen = _spread_out(white, int(np.argmax(heights)))
        knots, count = white[chosen], len(chosen)
        trend = np.column_stack([knots, np.ones(count), np.square(knots).sum(axis=1)])
        cubes = np.linalg.norm(knots[:, None] - knots, axis=2) ** 3 + 1e-3 * np.eye(count)
        system = np.block([[cubes, trend], [trend.T, -1e-9 * np.eye(self.size + 2)]])
        weights = np.linalg.solve(system, np.append(heights[chosen], np.zeros(self.size + 2)))
        self.knots[:], self.weights[:] = 0.0, 0.0
        self.knots[:, :count], self.weights[:count], self.weights[_KNOTS:] = knots.T, weights[:count], weights[count:]
        # The knots cover ridges and tails evenly, where a short chain has not been.
        high = points[chosen][heights[chosen] > heights.max() - _REACH]
        self.mixture.fit(np.vstack([draws[:: 1 + len(draws) // _MOST_DRAWS], high]))
        excess = heights - mixture.log_densities(self.mixture, points)
        self.limits.least, self.limits.most = np.median(excess) - _MOST_DOUBT, excess.max()
        return True


def _covariance(draws: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(draws.T))


def _spread_out(points: np.ndarray, first: int) -> list[int]:
    """Some of the points, each the farthest from those before it."""
    chosen, gaps = [first], np.full(len(points), np.inf)
    while len(chosen) < _KNOTS:
        gaps = np.minimum(gaps, np.square(points - points[chosen[-1]]).sum(axis=1))
        if gaps.max() < 0.01:
            break
        chosen.append(int(np.argmax(gaps)))
    return chosen


def _excess(s: Surrogate, point: Array) -> tuple[Value, Value]:
    """Staged: the mixture's log density, and how far the stand-in's is above that."""
    trend, total = s.weights + _KNOTS, Variable(cast(0.0, "f", _LANES))
    height = Variable(trend[s.size])
    with loop(s.size) as i:
        row = s.whitening + i * (s.size + 1)
        s.white[i] = row[s.size]
        with loop(i + 1) as j:
            s.white[i] += row[j] * point[j]
        height.value += (trend[i] + trend[s.size + 1] * s.white[i]) * s.white[i]
    with loop(0, _KNOTS, _LANES) as k:
        squares = Variable(cast(0.0, "f", _LANES))
        with loop(s.size) as i:
            gap = s.knots.read(i * _KNOTS + k, _LANES) - s.white[i]
            squares.value += gap * gap
        total.value += s.weights.read(k, _LANES) * squares.value * intrinsic("sqrt", squares.value)
    base = elementary.log(mixture.density(s.mixture, point))
    return base, smaller(larger(height.value + total.value.total() - base, s.limits.least), s.limits.most)


def explore(s: Surrogate, point: Array) -> Value:
    """Staged: move a point by steps that are reversible under the stand-in. Returns how far its log density fell."""
    base, excess = map(Variable, _excess(s, point))
    before = base.value + excess.value
    with loop(s.steps):
        independent = uniform() < 0.7
        with when(independent):
            mixture.draw(s.mixture, s.trial)
        with when(~independent):
            mixture.walk(s.mixture, s.trial, point)
        new_base, new_excess = _excess(s, s.trial)
        inside = Variable(True)
        with loop(s.size) as k:
            inside.value &= s.trial[k] < s.ceiling[k]
        with when(inside.value & accepts(new_excess - excess.value + select(independent, 0.0, new_base - base.value))):
            base.value, excess.value = new_base, new_excess
            with loop(s.size) as k:
                point[k] = s.trial[k]
    return before - base.value - excess.value
