"""A mixture of t distributions, fitted to a chain's draws, which proposes independent points in a few dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...native import elementary
from ...native.builder import Array, Value, Variable, intrinsic, loop, select
from ...native.driver import Floats, Number
from ...native.external import random, uniform

# The last part is a wider copy of the whole, which keeps the tails within reach.
PARTS, _WIDE_WEIGHT, WIDENING = 4, 0.07, 2.5
# The degrees of freedom are twice this less the dimensions, so that a density needs only a whole power.
_POWER = 8
_PENALTY = 3.0  # in log likelihood for each parameter, which is high because a chain's points are correlated


class Mixture:
    """Machine code reads the `arrays`, so `fit` rewrites them in place."""

    def __init__(self, size: int) -> None:
        self.dimensions: Number = size
        self.cumulative: Floats = np.zeros(PARTS)
        self.peaks: Floats = np.zeros(PARTS)
        self.centres: Floats = np.zeros((PARTS, size))
        self.factors: Floats = np.zeros((PARTS, size, size))
        self.inverses: Floats = np.zeros((PARTS, size, size))
        self.arrays = {name: value for name, value in vars(self).items() if name != "dimensions"}

    def place(self, weights: np.ndarray, centres: np.ndarray, factors: np.ndarray) -> None:
        """Each part's covariance is its factor times the transpose. The last is the whole, before it is widened."""
        weights = np.append((1 - _WIDE_WEIGHT) * weights / weights.sum(), _WIDE_WEIGHT)
        factors = np.concatenate([factors[:-1], WIDENING * factors[-1:]])
        volumes = np.diagonal(factors / np.diag(factors[-1])[:, None], axis1=1, axis2=2).prod(axis=1)
        found = np.cumsum(weights), weights / volumes, centres, factors, np.linalg.inv(factors)
        for array, values in zip(self.arrays.values(), found, strict=True):
            array[...] = values

    def centre_on(self, point: np.ndarray, widths: np.ndarray) -> None:
        self.place(np.ones(PARTS - 1), np.tile(point, (PARTS, 1)), np.tile(np.diag(widths), (PARTS, 1, 1)))

    def fit(self, points: np.ndarray) -> bool:
        """Returns False, having changed nothing, unless the points have moved often enough in every direction."""
        size, distinct = points.shape[1], len(np.unique(points[:, 0]))
        if distinct < 3 * size + 5 or not np.isfinite(points).all():
            return False
        centre = points.mean(axis=0)
        try:
            whole = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)))
        except np.linalg.LinAlgError:
            return False
        standard, parameters = np.linalg.solve(whole, (points - centre).T).T, (size + 1) * (size + 2) / 2
        fits = [_normal_mixture(standard, parts, distinct) for parts in range(1, PARTS)]
        _, weights, means, factors = max(fits, key=lambda fit: distinct * fit[0] - _PENALTY * parameters * len(fit[1]))
        each = np.arange(PARTS - 1) % len(weights)
        weights, means, factors = weights[each] / np.bincount(each)[each], means[each], factors[each]
        self.place(weights, np.vstack([centre + means @ whole.T, centre]), np.vstack([whole @ factors, whole[None]]))
        return True


def _normal_mixture(points: np.ndarray, parts: int, distinct: int) -> tuple[Any, ...]:
    """The mean log likelihood, the weights, the means and the Cholesky factors, by EM on standardised points."""
    count, size = points.shape
    most_skewed = np.argmax(abs((points * points * points).mean(axis=0)))
    ranks = points[:, most_skewed].argsort().argsort()
    shares = (ranks * parts // count == np.arange(parts)[:, None]).astype(float)
    prior = (size + 2) * count / distinct  # imagined points with the whole's spread, so that no part can collapse
    for _ in range(10 if parts > 1 else 1):
        totals = shares.sum(axis=1) + 1e-9
        means = shares @ points / totals[:, None]
        gaps = points - means[:, None]
        squares = (gaps * shares[:, :, None]).transpose(0, 2, 1) @ gaps
        factors = np.linalg.cholesky((squares + prior * np.eye(size)) / (totals + prior)[:, None, None])
        scores = gaps @ np.linalg.inv(factors).transpose(0, 2, 1)
        heights = totals / np.diagonal(factors, axis1=1, axis2=2).prod(axis=1)
        shares = heights[:, None] * np.exp(-0.5 * np.einsum("kij,kij->ki", scores, scores)) + 1e-300
        shares /= (likelihood := shares.sum(axis=0))
    return np.log(likelihood).mean(), totals, means, factors


def log_densities(s: Mixture, points: np.ndarray) -> np.ndarray:
    """The logs of what `density` gives."""
    squares = np.square((points - s.centres[:, None]) @ s.inverses.transpose(0, 2, 1)).sum(axis=2)
    return np.log(s.peaks @ (1.0 + squares / (2 * _POWER - s.dimensions)) ** -_POWER)


def density(s: Mixture, point: Array) -> Value:
    """Staged: up to a constant factor."""
    total = Variable(0.0)
    with loop(PARTS) as part:
        centre, squares = s.centres + part * s.dimensions, Variable(0.0)
        with loop(s.dimensions) as i:
            row, score = s.inverses + (part * s.dimensions + i) * s.dimensions, Variable(0.0)
            with loop(i + 1) as j:
                score.value += row[j] * (point[j] - centre[j])
            squares.value += score.value * score.value
        power = 1.0 + squares.value / (2 * _POWER - s.dimensions)
        for _ in range(_POWER.bit_length() - 1):
            power *= power
        total.value += s.peaks[part] / power
    return total.value


def _step(s: Mixture, point: Array, origin: Array, part: Value | int, stretch: Value) -> None:
    """Staged: put `point` a normal step from `origin`, in the shape of one part."""
    with loop(s.dimensions) as i:
        point[i] = origin[i]
    with loop(s.dimensions) as j:
        length = stretch * random("standard_normal")
        with loop(j, s.dimensions) as i:
            point[i] += length * s.factors[(part * s.dimensions + i) * s.dimensions + j]


def walk(s: Mixture, point: Array, origin: Array) -> None:
    """Staged: a random walk in the shape of the whole, with steps of many lengths."""
    stretch = 4.0 / WIDENING / intrinsic("sqrt", s.dimensions) * elementary.exp(-2.0 * uniform())
    _step(s, point, origin, PARTS - 1, stretch)


def draw(s: Mixture, point: Array) -> None:
    """Staged."""
    share, half = uniform(), _POWER - 0.5 * s.dimensions
    part = sum(select(share > s.cumulative[k], 1, 0) for k in range(PARTS - 1))
    _step(s, point, s.centres + s.dimensions * part, part, intrinsic("sqrt", half / random("standard_gamma", half)))
