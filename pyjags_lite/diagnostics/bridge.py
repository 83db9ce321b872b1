"""The integral of a density from draws of it, by bridge sampling (Meng and Wong 1996; Gronau et al. 2017)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .convergence import ess_mean

_DRAWS_A_COORDINATE = 20  # with fewer, the noise in a full covariance matrix costs more than its correlations gain
_MOST_NEIGHBOURS, _WINDOW = 30, 2000


@dataclass(frozen=True)
class Bridged:
    """`overlap` counts the draws that could as well have come from the proposal, on which the estimate rests."""

    log: float
    se: float
    overlap: float


class Proposal:
    """A normal distribution fitted to draws shaped (chains, draws, coordinates).

    With many coordinates, only the first few, the `shared`, have a full covariance. Each of the rest is regressed on
    those, and on any earlier ones that plainly predict it, as its neighbours in time or space do (Vecchia 1988).
    """

    def __init__(self, draws: np.ndarray, shared: int) -> None:
        rows, size = draws.reshape(-1, draws.shape[2]), draws.shape[2]
        effective = min(len(rows), float(np.nanmedian(ess_mean(draws[:, :, :: -(-size // 50)]))))
        most = max(1, int(effective / _DRAWS_A_COORDINATE))
        self._dense = dense = size if size <= most else min(shared, most)
        self._centre, self._scale = rows.mean(axis=0), rows.std(axis=0)
        rows = (rows - self._centre) / self._scale
        self._factor = np.linalg.cholesky(rows[:, :dense].T @ rows[:, :dense] / len(rows) + 1e-12 * np.eye(dense))
        top = np.linalg.solve(self._factor, rows[:, :dense].T).T
        self._slopes = top.T @ rows[:, dense:] / len(rows)
        if self._slopes.size:  # shrunk as far as they are noise
            noise = np.maximum(1 - (self._slopes**2).sum(axis=0), 0).mean() / effective
            self._slopes *= np.maximum(0, 1 - noise / (self._slopes**2).mean(axis=1))[:, None]
        rest = rows[:, dense:] - top @ self._slopes
        self._neighbours = [
            (start + k, start + earlier, weights)
            for start in range(0, size - dense, _WINDOW)
            for k, earlier, weights in _regressions(rest[:, start : start + _WINDOW], effective)
        ]
        self._spread = self._innovations(rest).std(axis=0)
        logs = [np.log(x).sum() for x in (self._scale, self._factor.diagonal(), self._spread)]
        self._constant = -sum(logs) - 0.5 * size * math.log(2 * math.pi)

    def _innovations(self, rest: np.ndarray) -> np.ndarray:
        found = np.array(rest, order="F")
        for k, earlier, weights in reversed(self._neighbours):
            found[:, k] -= found[:, earlier] @ weights
        return found

    def log_density(self, points: np.ndarray) -> np.ndarray:
        rows = (points - self._centre) / self._scale
        top = np.linalg.solve(self._factor, rows[:, : self._dense].T).T
        rest = self._innovations(rows[:, self._dense :] - top @ self._slopes) / self._spread
        return self._constant - 0.5 * ((top * top).sum(axis=1) + (rest * rest).sum(axis=1))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        top, rest = rng.normal(size=(count, self._dense)), rng.normal(size=(len(self._spread), count)).T * self._spread
        for k, earlier, weights in self._neighbours:
            rest[:, k] += rest[:, earlier] @ weights
        return self._centre + self._scale * np.hstack([top @ self._factor.T, rest + top @ self._slopes])


def _regressions(rows: np.ndarray, effective: float) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each column's regression on the earlier ones that forward selection finds, if it finds any."""
    gram = rows.T @ rows
    # The squared correlation that the best of so many unrelated columns seldom reaches.
    chance = (2 * math.log(len(gram)) + 4) / effective
    for k in range(1, len(gram)):
        link, spread, left = gram[k, :k], gram.diagonal()[:k], gram[k, k]
        chosen, basis = list[int](), np.zeros((0, k))
        while len(chosen) < _MOST_NEIGHBOURS:
            gains = link * link / np.maximum(spread, 1e-9 * gram.diagonal()[:k])
            if not gains[best := int(gains.argmax())] > chance * left > 1e-12 * gram[k, k]:
                break
            new = (gram[best, :k] - basis[:, best] @ basis) / math.sqrt(spread[best])
            link, left = link - new * link[best] / math.sqrt(spread[best]), left - gains[best]
            chosen, basis, spread = [*chosen, best], np.vstack([basis, new]), spread - new * new
        if chosen:
            yield k, np.array(chosen), np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen, k])


def bridge(
    proposal: Proposal, draws: np.ndarray, log_density: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> Bridged:
    """From draws that the proposal was not fitted to. The standard error is Fruhwirth-Schnatter's (2004)."""
    from scipy.optimize import brentq
    from scipy.special import log_expit, logsumexp

    def log_ratio(points: np.ndarray) -> np.ndarray:
        return log_density(points) - proposal.log_density(points)

    def effective(values: np.ndarray) -> float:
        return float(np.fmin(ess_mean(values[:, :, None])[0], values.size))

    own = np.array([log_ratio(chain) for chain in draws])
    proposed = np.concatenate([log_ratio(proposal.draw(draws.shape[1], rng)) for _ in range(2 * len(draws))])
    finite = np.concatenate([x[np.isfinite(x)] for x in (own, proposed)])
    if not (np.isfinite(own).any() and np.isfinite(proposed).any()):
        return Bridged(math.nan, math.inf, 0.0)
    odds = math.log(effective(own) / len(proposed))

    def shares(log: float) -> list[np.ndarray]:
        """The log probability that each proposal is a draw of the density, and the other way round."""
        return [log_expit(proposed - log + odds), log_expit(log - own - odds)]

    def imbalance(log: float) -> float:
        first, second = (logsumexp(x) - math.log(x.size) for x in shares(log))
        return float(first - second - odds)

    log = brentq(imbalance, max(finite.min(), own[np.isfinite(own)].min() - 1e6) - 50, finite.max() + 50, maxiter=500)
    totals = [float(np.exp(x).sum()) for x in shares(log)]
    first, second = (np.exp(x - logsumexp(x)) * x.size for x in shares(log))
    return Bridged(log, math.sqrt(first.var() / first.size + second.var() / effective(second)), min(totals))
