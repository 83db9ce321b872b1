"""The metric: a linear map from whitened coordinates, where the posterior is near a standard normal, to free ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from ...native.builder import Value, Variable, loop, smaller, when
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.jit import STATE
from ...posterior.target import Target
from .. import options
from .estimates import Arrowhead, fit_arrowhead
from .workspace import LANES, Workspace, block, dot


class Fitted(Protocol):
    """What warm-up needs of one chain's metric, whose state is all in `arrays`."""

    arrays: dict[str, np.ndarray]

    def fit(self, points: np.ndarray, gradients: np.ndarray, local: bool = False) -> float | None:
        """Returns the widest whitened marginal's sd, or None if it is unchanged. `local` points lie close together."""

    def nearby(self, rng: np.random.Generator) -> np.ndarray:
        """Small steps in the free coordinates, enough for a local fit."""

    def reset(self, point: np.ndarray) -> None:
        """Become a plain one, centred on this point."""


class Metric(Fitted, Protocol):
    """A metric for all the coordinates at once. Each of its calls returns the cycles that it took."""

    apply: Function  # from the workspace's position to the target's free cells
    pull_back: Function  # from the target's gradient to the workspace's
    invert: Function  # from the target's free cells to the workspace's current point


class ArrowheadMetric:
    """Free coordinates are `centre + scale * w + w[:dense] @ basis`: the first are dense, and the rest regress on them.

    In a small model all are dense. In a large one the shared parameters are, as far as they cost less than a gradient.
    It can also `adopt` a map that was fitted elsewhere, with up to `room` dense coordinates.
    """

    def __init__(self, target: Target, space: Workspace, room: int = 0) -> None:
        self.target, self.space, size = target, space, target.size
        affordable = int((target.gradient_cost + 300) / (0.4 * size))
        whole = size <= min(4 * affordable, options.MOST_DENSE)
        self._most = size if whole else min(max(affordable, 6), options.MOST_DENSE // 4, target.shared)
        self.dense: Integers = np.zeros(1, dtype=np.int64)
        self.centre: Floats = np.zeros(space.padded)
        self.scale: Floats = (np.arange(space.padded) < size) * 1e-5  # too small is safe, and soon mended
        self.basis: Floats = np.zeros((max(self._most, room, 1), space.padded))
        self.arrays = {"dense": self.dense, "centre": self.centre, "scale": self.scale, "basis": self.basis}
        self.apply, self.pull_back, self.invert = _apply(self), _pull_back(self), _invert(self)

    def _dense_for(self, draws: int) -> int:
        whole = self._most == self.target.size and draws >= 2 * self._most + 2
        return self._most if whole else min(self._most, draws // 3, self.target.shared)

    def fit(self, points: np.ndarray, gradients: np.ndarray, local: bool = False) -> float | None:
        if (fitted := fit_arrowhead(points, gradients, self._dense_for(len(points)))) is None:
            return None
        return self.adopt(replace(fitted, centre=points.mean(axis=0)) if local else fitted, points)

    def adopt(self, fitted: Arrowhead, points: np.ndarray) -> float:
        """Become this map. Returns the widest marginal's sd among the points, once whitened."""
        size, dense = self.target.size, len(fitted.basis)
        self.centre[:size] = fitted.centre
        self.scale[:size], self.basis[:dense, :size], self.dense[0] = fitted.scale, fitted.basis, dense
        widths = fitted.whiten(points).std(axis=0)
        # Among many coordinates the very widest is mostly noise.
        return float(max(widths[:dense].max(initial=0), np.sort(widths)[int(0.9 * size)]))

    def nearby(self, rng: np.random.Generator) -> np.ndarray:
        size, dense = self.target.size, self.dense[0]
        noise = 1e-3 * rng.standard_normal((12 + 3 * self._dense_for(60), size))
        return noise * self.scale[:size] + noise[:, :dense] @ self.basis[:dense, :size]

    def reset(self, point: np.ndarray) -> None:
        self.centre[: len(point)], self.scale[: len(point)], self.dense[0] = point, 0.1, 0


def _cost(s: ArrowheadMetric) -> Number:
    return (s.dense[0] + 5) * s.space.padded * 0.2


@Driver
def _apply(s: ArrowheadMetric) -> Value:
    position, free = s.space.position, STATE + s.target.free[0]
    with loop(0, s.space.padded, LANES) as i:
        total = Variable(block(s.centre, i) + block(s.scale, i) * block(position, i))
        with loop(smaller(s.dense[0], i + LANES)) as j:  # the dense part is triangular
            total.value += block(s.basis + j * s.space.padded, i) * position[j]
        free[i] = total.value
    return _cost(s)


@Driver
def _pull_back(s: ArrowheadMetric) -> Value:
    gradient = STATE + s.target.gradient[0]
    with loop(0, s.space.padded, LANES) as i:
        s.space.gradient[i] = block(s.scale, i) * block(gradient, i)
    with loop(s.dense[0]) as j:
        s.space.gradient[j] = dot(s.space, s.basis + j * s.space.padded, gradient, j & -LANES)
    return _cost(s) + 60.0 + 4.0 * s.dense[0]


@Driver
def _invert(s: ArrowheadMetric) -> Value:
    rest, current, padded = s.space.position, s.space.current, s.space.padded
    with loop(s.target.size) as i:
        rest[i] = STATE[s.target.free[i]] - s.centre[i]
    with loop(s.target.size) as j:
        with when(j >= s.dense[0]):
            current[j] = rest[j] / s.scale[j]
        with when(j < s.dense[0]):
            current[j] = w = rest[j] / s.basis[j * padded + j]
            with loop(j & -LANES, padded, LANES) as i:
                rest[i] = block(rest, i) - w * block(s.basis + j * padded, i)
    return _cost(s)
