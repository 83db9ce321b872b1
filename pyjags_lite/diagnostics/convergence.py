"""Rank-normalised diagnostics of each column, and the verdict on a run.

Every chain is split in half, so one chain is enough. A column that never varies gets NaN, as does every column when
there are too few draws. Rank-based figures place NaN draws with +Inf, above all numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .blocks import by_blocks
from .mixing import effective_size, scale_reduction
from .ranks import Ranking

MAX_RHAT = 1.01
MIN_ESS = 400
MIN_DRAWS = 4
_TAILS = (0.05, 0.95)


@dataclass(frozen=True)
class Targets:
    """The least ESS and the largest R-hat with which a column passes."""

    ess: float = MIN_ESS
    rhat: float = MAX_RHAT


USUAL_TARGETS = Targets()


@dataclass(frozen=True, eq=False)
class Verdict:
    """Each column's R-hat and ESS. `judged` marks those that vary, or that have too few draws to tell."""

    rhat: np.ndarray
    ess: np.ndarray
    judged: np.ndarray
    targets: Targets = USUAL_TARGETS

    @property
    def failing(self) -> np.ndarray:
        """Whether each column falls short of the targets."""
        return self.judged & ~((self.rhat <= self.targets.rhat) & (self.ess >= self.targets.ess))

    @property
    def converged(self) -> bool:
        return not self.failing.any()

    @property
    def max_rhat(self) -> float:
        """NaN when no column has one."""
        return float(np.fmax.reduce(self.rhat, initial=np.nan))

    @property
    def min_ess(self) -> float:
        """NaN when no column has one."""
        return float(np.fmin.reduce(self.ess, initial=np.nan))

    @property
    def shortfall(self) -> np.ndarray:
        """About how many times longer the run must be for each column to pass; 0 where it is not judged."""
        with np.errstate(all="ignore"):
            factor = np.maximum((self.rhat - 1) / (self.targets.rhat - 1), self.targets.ess / self.ess)
        return np.where(self.judged, np.where(np.isnan(factor), np.inf, factor), 0)

    def worst(self, count: int = 5) -> np.ndarray:
        """The indices of the slowest judged columns, slowest first, whether or not they pass."""
        return np.argsort(-self.shortfall, kind="stable")[: min(count, self.judged.sum())]


def verdict(values: np.ndarray, targets: Targets = USUAL_TARGETS) -> Verdict:
    """R-hat and ESS of every column, from one ranking."""
    rhats, sizes, judged = _ranked(values, _Columns.rhat, _Columns.ess)
    return Verdict(rhats, sizes, judged > 0, targets)


def rhat(values: np.ndarray) -> np.ndarray:
    """Split, rank-normalised R-hat: the larger of that of the draws and of their distances from the median."""
    return _ranked(values, _Columns.rhat)[0]


def ess(values: np.ndarray) -> np.ndarray:
    """The smaller of the bulk and tail effective sample sizes."""
    return _ranked(values, _Columns.ess)[0]


def ess_bulk(values: np.ndarray) -> np.ndarray:
    """Effective sample size of the rank-normalised draws."""
    return _ranked(values, _Columns.ess_bulk)[0]


def ess_tail(values: np.ndarray) -> np.ndarray:
    """The smaller effective sample size of the 5% and 95% quantiles."""
    return _ranked(values, _Columns.ess_tail)[0]


def ess_mean(values: np.ndarray) -> np.ndarray:
    """Effective sample size of the mean; NaN for a column with a draw that is not finite."""
    return by_blocks(_mean_precision, values)[0]


def mcse(values: np.ndarray) -> np.ndarray:
    """Monte Carlo standard error of the mean; 0 for a constant column."""
    return by_blocks(_mean_precision, values)[1]


class _Columns:
    """A block of varying columns, shaped (columns, chains, draws)."""

    def __init__(self, block: np.ndarray) -> None:
        self.block, self.halves = block, split_chains(block)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.halves)

    def rhat(self) -> np.ndarray:
        bulk = scale_reduction(self.ranking.scores)
        # A column can vary in nothing but the middle draw that splitting drops.
        return np.where(np.isnan(bulk), 1, np.fmax(bulk, scale_reduction(self.ranking.folded_scores)))

    def ess(self) -> np.ndarray:
        return np.minimum(self.ess_bulk(), self.ess_tail())

    def ess_bulk(self) -> np.ndarray:
        return effective_size(self.ranking.scores)

    def ess_tail(self) -> np.ndarray:
        whole = self.halves.size == self.block.size
        ordered = self.ranking.ordered if whole else np.sort(self.block.reshape(len(self.block), -1))
        cuts = [ordered[:, int(tail * (ordered.shape[1] - 1)), None, None] for tail in _TAILS]
        return np.minimum(*[effective_size((self.halves <= cut).astype(float)) for cut in cuts])


def _ranked(values: np.ndarray, *statistics: Callable[[_Columns], np.ndarray]) -> np.ndarray:
    """A row for each statistic, and a last row that is 1 for the columns to judge."""

    def of_block(block: np.ndarray) -> np.ndarray:
        results = np.full((len(statistics) + 1, len(block)), np.nan)
        if block.shape[2] < MIN_DRAWS:
            results[-1] = 1
            return results
        block[np.isnan(block)] = np.inf
        results[-1] = varies = block.min(axis=(1, 2)) < block.max(axis=(1, 2))
        if varies.any():
            columns = _Columns(block if varies.all() else block[varies])
            results[:-1, varies] = [statistic(columns) for statistic in statistics]
        return results

    return by_blocks(of_block, values)


def _mean_precision(block: np.ndarray) -> np.ndarray:
    """The effective sample size and the standard error of each column's mean."""
    if block.shape[2] < MIN_DRAWS:
        return np.full((2, len(block)), np.nan)
    low, high = block.min(axis=(1, 2)), block.max(axis=(1, 2))
    # Scaled to (0, 1), so that squares neither overflow nor vanish.
    block -= low[:, None, None]
    block /= (high - low)[:, None, None]
    size = effective_size(split_chains(block))
    error = (high - low) * block.std(axis=(1, 2), ddof=1) / np.sqrt(size)
    return np.array([np.where(np.isnan(error), np.nan, size), np.where(high - low == 0, 0, error)])


def split_chains(block: np.ndarray) -> np.ndarray:
    """Each chain as two, without the middle draw of an odd number."""
    columns, chains, draws = block.shape
    if draws % 2:
        block = np.delete(block, draws // 2, axis=2)
    return block.reshape(columns, 2 * chains, draws // 2)
