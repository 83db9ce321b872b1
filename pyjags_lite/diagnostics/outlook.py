"""What the draws so far say about a longer run, from a look at only their slowest columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .blocks import by_blocks
from .convergence import Targets, Verdict, ess, verdict

_SUSPECTS, _BATCHES = 12, 20  # columns taken by each sign of slowness; batches of a chain
_APART_RHAT, _OWN_ESS = 1.2, 100  # chains that each mix this well, and yet differ this much, are in different places
_USUAL_KURTOSIS = 4  # the most that the target ESS allows for; an sd's error grows with the root of the kurtosis
_SETTLING_GAIN = 2  # the later half of stationary draws has half their ESS, so twice is far beyond chance


@dataclass(frozen=True, eq=False)
class Outlook:
    """`values` are the columns that seem slowest. If they fall short so does the run, at a fraction of the cost."""

    values: np.ndarray
    found: Verdict

    @staticmethod
    def of(values: np.ndarray, targets: Targets) -> Outlook:
        if values.shape[2] > 2 * _SUSPECTS:
            values = values[:, :, np.unique(np.argsort(-by_blocks(_slowness, values), kind="stable")[:, :_SUSPECTS])]
        return Outlook(values, verdict(values, targets))

    @staticmethod
    def of_verdict(values: np.ndarray, found: Verdict) -> Outlook:
        return Outlook.of(values[:, :, found.worst(2 * _SUSPECTS)], found.targets)

    @cached_property
    def growth(self) -> float:
        """How many times longer the run is expected to be when it passes.

        R-hat's excess over 1 falls as the ESS rises, but the worst of many is partly bad luck, which does not last.
        """
        by_ess, by_either = self.found.targets.ess / self.found.min_ess, float(self.found.shortfall.max())
        return max(1.1 * by_ess, min(by_either**0.75, 10 * max(by_ess, 1.0)))

    @property
    def settling(self) -> bool:
        """Whether the early draws were still on their way, so that the run is better off without them."""
        later = ess(self.values[:, self.values.shape[1] // 2 :])
        return bool(np.fmin.reduce(later, initial=np.inf) > _SETTLING_GAIN * self.found.min_ess)

    @property
    def apart(self) -> bool:
        """Whether, in some column, each chain stands still or mixes well, but in a place of its own."""
        values = self.values[:, :, self.found.rhat > _APART_RHAT]
        slow = np.array([ess(chain[None]) < _OWN_ESS for chain in values])
        return bool((~slow.any(axis=0)).any())


def has_heavy_tails(values: np.ndarray, found: Verdict) -> bool:
    """Whether some continuous column's kurtosis leaves its sd less sure than the target ESS should make it."""
    with np.errstate(all="ignore"):
        return bool((found.ess / by_blocks(_kurtosis, values) < found.targets.ess / _USUAL_KURTOSIS).any())


def _kurtosis(block: np.ndarray) -> np.ndarray:
    continuous = (block % 1 != 0).any(axis=(1, 2))
    squares = np.square(block - block.mean(axis=(1, 2), keepdims=True))
    return continuous * np.square(squares).mean(axis=(1, 2)) / squares.mean(axis=(1, 2)) ** 2


def _slowness(block: np.ndarray) -> np.ndarray:
    """The shares of each column's variance that lie between half chains, and between short batches."""
    columns, chains, draws = block.shape
    block -= block.mean(axis=(1, 2), keepdims=True)
    length = draws // _BATCHES
    means = block[:, :, : length * _BATCHES].reshape(columns, chains, _BATCHES, length).mean(axis=3)
    halves = means.reshape(columns, 2 * chains, _BATCHES // 2).mean(axis=2)
    shares = np.array([halves.var(axis=1), means.var(axis=(1, 2))]) / np.einsum("ijk,ijk->i", block, block)
    return np.nan_to_num(shares)
