"""The figures of JAGS's dic module for each observed node: the deviance, pD and popt (Plummer 2008)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..api.run import CompletedRun
from ..draws import Draws

PENALTY, OPTIMISM = "pD", "popt"


@dataclass(frozen=True, eq=False)
class NodeScores:
    """Of one batch of draws. Each part is worked out once, for all the monitors that need it."""

    run: CompletedRun

    @cached_property
    def log_likelihood(self) -> Draws:
        return self.run.log_likelihood()

    @cached_property
    def _separations(self) -> np.ndarray:
        found = np.concatenate(list(self.run.separations()), axis=2)
        return np.where(np.isnan(found), np.inf, found)

    def deviance(self, rows: np.ndarray) -> np.ndarray:
        """Shaped (draws, nodes), and averaged over the chains."""
        return -2 * self.log_likelihood.values[:, rows].mean(axis=0)

    def penalty(self, rows: np.ndarray) -> np.ndarray:
        """Shaped (draws, nodes), and averaged over the pairs of chains."""
        return self._separations[:, :, rows].mean(axis=(0, 1))

    def optimism(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's popt, and the log of its total weight.

        It is twice pD with that node left out of the data, so a pair of draws is weighted by 1 / their likelihoods.
        """
        own = self.log_likelihood.values[:, rows]
        log_weights = -np.stack([own + np.roll(own, shift, axis=0) for shift in (1, -1)], axis=1)
        weights = np.exp(log_weights - (largest := log_weights.max(axis=(0, 1, 2))))
        total = weights.sum(axis=(0, 1, 2))
        return 2 * (weights * self._separations[:, :, rows]).sum(axis=(0, 1, 2)) / total, largest + np.log(total)
