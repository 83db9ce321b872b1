"""The methods of `Fit` that check a model and compare its parts. Each hands its work to a module of its own."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from . import ranking
from .predictive import PredictiveCheck, Statistic, predictive_check
from .run import Run

if TYPE_CHECKING:
    import pandas

    from .fit import Fit


class Checks:
    """Part of `Fit`."""

    run: Run

    @property
    def _fit(self) -> Fit:
        return cast("Fit", self)

    def ppc(self, name: str, stat: Statistic = np.mean, yrep: str | None = None) -> PredictiveCheck:
        """A statistic of an observed variable and of its replicates, which are the saved variable `yrep` if given."""
        return predictive_check(self._fit, name, stat, yrep)

    def pd(self) -> float:
        """Plummer's pD, the penalty of JAGS's `dic.samples`. It is not `pv`, and `dic` does not use it."""
        return self._penalty

    def penalised_deviance(self) -> float:
        """The mean deviance plus `pd()`: the DIC that JAGS's `dic.samples` prints."""
        return float(self._fit.deviance.mean()) + self.pd()

    @cached_property
    def _penalty(self) -> float:
        return self.run.scoring.penalty()

    def ranks(self, node: str, best: str = "lowest", *, labels: ranking.Labels = None) -> pandas.DataFrame:
        """The probability of each rank for each element of a node, with its `mean` rank and its `sucra`.

        Rank 1 goes to the "lowest" or the "highest" value. Elements that tie share their ranks equally.
        """
        return ranking.ranks(self.run.draws, node, best, labels)

    def differences(
        self,
        node: str,
        *,
        versus: str | None = None,
        exp: bool = False,
        width: float = 0.95,
        labels: ranking.Labels = None,
    ) -> pandas.DataFrame:
        """A row for each pair of a node's elements: the later less the earlier, or each less the one named `versus`.

        With `exp`, the differences of logs become ratios, such as odds ratios.
        """
        return ranking.differences(self.run.draws, node, versus, exp, width, labels)
