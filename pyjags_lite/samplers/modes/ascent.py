"""Newton's method over the shared parameters, with the standardised effects held still.

Over the effects too, it would find the spikes where a scale is 0 and not the places that hold the mass.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...native.cells import RowByRow
from ...plates.steps import GRADIENT, VALUE
from ...posterior.target import Target

MOST_COORDINATES = 100  # a step takes a gradient for each


@dataclass(frozen=True, eq=False)
class Normal:
    """The normal approximation around a point, which is `centre + factor @ z`. `height` is the log density there."""

    centre: np.ndarray
    factor: np.ndarray
    height: float

    def distance(self, point: np.ndarray) -> float:
        """In standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.factor, point - self.centre)))


class Landscape:
    """The log density along the shared coordinates of a state. `spent` counts the cycles used."""

    def __init__(self, target: Target, state: np.ndarray) -> None:
        self.size = size = min(target.shared, MOST_COORDINATES)
        self.cells, self.curved = target.free[:size], target.transform.curved[:size]
        self._target, self._state, self.spent = target, state, 0.0
        self._survey = RowByRow([target.density], self.cells, target.gradient[:size])

    def survey(self, points: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
        """The log density, which is minus infinity where it is not valid, and the gradient at each point."""
        heights, slopes = self._survey(points, self._state, argument=parts)
        self.spent += len(points) * (self._target.value_cost if parts == VALUE else self._target.gradient_cost)
        return np.where(heights < math.inf, heights, -math.inf), slopes.copy()

    def heights(self, points: np.ndarray) -> np.ndarray:
        return self.survey(points, VALUE)[0]

    def ascend(self, point: np.ndarray) -> Iterator[tuple[Normal, float]]:
        """The approximation at each step uphill, with the standard deviations that it puts to the top."""
        widths, axes = np.full(self.size, 1e-3), np.eye(self.size + 1, self.size, -1)
        for _ in range(50):
            (height, *_), slopes = self.survey(point + 1e-4 * widths * axes, VALUE | GRADIENT)
            slope, hessian = slopes[0], (slopes[0] - slopes[1:]) / (1e-4 * widths[:, None])
            # A log or a logit can be flat here and steep close by, so none is given a scale much above 1.
            hessian = (hessian + hessian.T) / 2 + np.diag(np.where(self.curved, 0.1, 1e-14))
            if not (np.isfinite(hessian).all() and np.isfinite(slope).all() and height > -math.inf):
                return
            widths = (abs(np.diag(hessian)) + 1e-14) ** -0.5
            values, vectors = np.linalg.eigh(hessian * widths * widths[:, None])
            factor = (
                widths[:, None] * vectors / np.sqrt(abs(values) + 1e-12)
            )  # so a saddle repels (Dauphin et al. 2014)
            pull = slope @ factor
            yield Normal(point, factor, height), float(np.linalg.norm(pull)) if values[0] > 0 else math.inf
            step = factor @ pull
            step, gain = self._search_line(point, step / max(1.0, abs(step[self.curved]).max(initial=0) / 3), height)
            if not gain > 1e-4:
                return
            point = point + step

    def _search_line(self, point: np.ndarray, step: np.ndarray, height: float) -> tuple[np.ndarray, float]:
        """A multiple of the step that gains, and its gain. Newton's steps are too short on an exponential."""
        for _ in range(12):
            multiples = np.array([[2.0], [1.0], [0.3]]) * step
            gains = self.heights(point + multiples) - height
            if gains.max() > 0:
                break
            step = step / 20
        return multiples[np.argmax(gains)], gains.max()


def climb(target: Target, state: np.ndarray) -> None:
    """Move a state that is far out to near a mode. From there, a trajectory would gain too much speed to stop."""
    target.unconstrain(state)
    landscape, reached = Landscape(target, state), None
    for reached, remaining in landscape.ascend(state[landscape.cells]) if landscape.size else ():  # noqa: B007
        if remaining < 3:
            break
    if reached:
        state[landscape.cells] = reached.centre
        target.constrain(state)
