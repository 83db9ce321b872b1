"""Coordinates in which positive parameters are on a log scale, even if they have an upper bound.

Data often fix a product of their powers, such as a variance over a range. That ridge is straight in logs, and a logit
would bend it.
"""

from __future__ import annotations

import math

import numpy as np

from ..expr import Expr, const, load, require
from ..graph.nodes import Nodes
from ..plates.steps import Stage
from .density import Posterior
from .transforms import Transform


class LogTransform(Transform):
    """The density is 0 where a free coordinate is above its `ceiling`."""

    def __init__(self, posterior: Posterior, plates: list[Nodes], summed_out: np.ndarray) -> None:
        self._ceilings: dict[int, float] = {}
        super().__init__(posterior, plates, summed_out)
        self.ceiling = np.array([self._ceilings.get(k, math.inf) for k in range(self.size)])

    def _scalar(
        self, addresses: np.ndarray, low: Expr | None, high: Expr | None, prior: tuple[Expr, Expr] | None
    ) -> None:
        if prior or low is None or high is None or not (low.constant and high.constant and low.lower >= 0):
            return super()._scalar(addresses, low, high, prior)
        places = self._used + np.arange(len(addresses))
        ceilings = np.broadcast_to(np.log(high.data - low.data), len(addresses))
        super()._scalar(addresses, low, None, None)
        self._ceilings |= zip(places.tolist(), ceilings.tolist(), strict=True)
        self.jacobians.append(Stage.summing(len(places), require(load(self.free[places]) < const(ceilings.copy()))))
