"""One unknown's side of a grid."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit


@dataclass(frozen=True)
class Stretch:
    """A smooth map from the real line onto an unknown's range, for long tails and for peaks against a bound."""

    lower: float
    upper: float
    centre: float
    scale: float

    def value(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The unknown at `u`, and its slope there."""
        u, span = np.clip(u, -700, 700), self.upper - self.lower
        if span < math.inf:
            return self.lower + span * expit(u), span * expit(u) * expit(-u)
        if self.lower > -math.inf:
            return self.lower + np.exp(u), np.exp(u)
        if self.upper < math.inf:
            return self.upper - np.exp(-u), np.exp(-u)
        return self.centre + self.scale * np.sinh(u), self.scale * np.cosh(u)

    def place(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `value`."""
        if self.upper - self.lower < math.inf:
            return logit(np.clip((x - self.lower) / (self.upper - self.lower), 1e-300, 1 - 1e-15))
        if self.lower > -math.inf:
            return np.log(np.maximum(x - self.lower, 1e-300))
        if self.upper < math.inf:
            return -np.log(np.maximum(self.upper - x, 1e-300))
        return np.arcsinh((x - self.centre) / self.scale)


@dataclass(frozen=True)
class Axis:
    """`count` equal cells from `low` to `high`, on the stretched scale if there is one. A point is a cell's middle.

    A `whole` axis has a cell for each whole number.
    """

    low: float
    high: float
    count: int
    whole: bool = False
    stretch: Stretch | None = None

    @classmethod
    def of_whole_numbers(cls, low: float, high: float) -> Axis:
        first, last = math.ceil(low), math.floor(high)
        return cls(first - 0.5, last + 0.5, last - first + 1, whole=True)

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.count

    @property
    def places(self) -> np.ndarray:
        return self.low + self.step * (np.arange(self.count) + 0.5)

    @property
    def points(self) -> np.ndarray:
        return self._value(self.places)[0]

    @property
    def widths(self) -> np.ndarray:
        return self.step * self._value(self.places)[1]

    @property
    def edges(self) -> np.ndarray:
        return self._value(np.linspace(self.low, self.high, self.count + 1))[0]

    def refined(self, factor: float) -> Axis:
        return self if self.whole else replace(self, count=math.ceil(self.count * factor))

    def quantiles(self, probability: np.ndarray, levels: list[float]) -> np.ndarray:
        below = np.cumsum(probability)
        if self.whole:
            return self.points[np.searchsorted(below, np.array(levels) - 1e-12)]
        # Euler and Maclaurin's correction to a midpoint sum, and a slope within each cell, keep coarse axes right.
        below[:-1] += np.diff(probability) / 24
        masses, part = np.diff(below, prepend=0), np.linspace(0, 1, 2 + 4000 // self.count)[1:, None]
        curve = below + (part - 1) * (masses + part * np.gradient(masses) / 2)
        curve = np.maximum.accumulate(np.append(0, curve.T))
        return self._value(np.interp(levels, curve, np.linspace(self.low, self.high, len(curve))))[0]

    def _value(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.stretch.value(u) if self.stretch else (u, np.ones_like(u))
