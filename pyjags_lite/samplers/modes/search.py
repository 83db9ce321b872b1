"""Search for the modes of a posterior from many starts, in the manner of Pathfinder (Zhang et al. 2022)."""

from __future__ import annotations

import math

import numpy as np

from ...plates.steps import VALUE
from ...posterior.target import Target
from .. import options
from .ascent import MOST_COORDINATES, Landscape, Normal

_APART = 6.0  # standard deviations, within which a chain gets from one point to another by itself
_LEAST_STEPS = 100  # of Newton's method, in the three ascents that every search makes, with their first points


def affordable(coordinates: int, searched: float, sampled: float) -> bool:
    """Whether the least search would pass unnoticed, or cost less than a warm-up.

    Each step takes a gradient for each of the `coordinates`. The others are the cycles of the density that is
    `searched`, and of that which the first plan evaluates.
    """
    least = _LEAST_STEPS * (min(coordinates, MOST_COORDINATES) + 1) * searched
    return least < max(options.SEARCH_CYCLES, options.HEALTHY_WARM_UP * sampled)


class Modes:
    """`found` are the places that hold mass, heaviest first: peaks, and plateaus that are wide enough to matter.

    Modes that only exchange some parameters' values, as a mixture's labels do, count as one. `exchanged` marks those.
    """

    def __init__(self, target: Target, state: np.ndarray) -> None:
        self.target = target
        target.unconstrain(state)
        self._landscape = landscape = Landscape(target, state)
        self.exchanged, self._masses = np.zeros(landscape.size, dtype=bool), dict[Normal, float]()
        self._seen: list[Normal] = []
        typical, rng = state[landscape.cells], np.random.default_rng(0)  # part of the method, so every build agrees
        for k in range(options.MOST_STARTS // 3):
            # Distances are spread evenly on a log scale, by the golden ratio.
            reach, shape = np.where(landscape.curved, 6.0, 400.0) ** ((0.1 + 0.618 * k) % 1), (128, landscape.size)
            offsets = reach * rng.uniform(-1, 1, shape) * np.where(rng.random(shape) < 0.6, 1.0, 0.02)
            # A direction and its opposite find distant modes, and the best of many points finds narrow ones.
            offsets[:2] = offsets[0] / abs(offsets[0] / reach).max() * [[1], [-1]]
            best = offsets[np.argmax(landscape.heights(typical + offsets))] if k else 0.0
            for offset in (best, *offsets[:2]):
                self._follow(typical + offset, rng)
            if landscape.spent > options.SEARCH_CYCLES:
                break
        least = max(self._masses.values(), default=0.0) + math.log(options.LEAST_MODE_WEIGHT)
        self.found = sorted((x for x, mass in self._masses.items() if mass > least), key=lambda x: -self._masses[x])

    def _follow(self, point: np.ndarray, rng: np.random.Generator) -> None:
        """Keep the top of an ascent, and the first point on the way that looked like one."""
        level: list[Normal] = []
        for here, remaining in self._landscape.ascend(point):
            if any(x.distance(here.centre) < 1 for x in self._seen):
                level[1:] = []
                break
            if remaining < 1:
                level[1:] = [here]
        for here in reversed(level):
            if all(x.distance(here.centre) > _APART for x in self._seen):
                if not any(self._relabels(x, here) for x in self._seen):
                    self._masses[here] = self._log_mass(here, rng)
                self._seen.append(here)

    def _log_mass(self, normal: Normal, rng: np.random.Generator) -> float:
        """A robust importance-sampling estimate, since the curvature at one point can promise far too much."""
        z = rng.standard_normal((24, len(normal.centre)))
        weights = self._landscape.heights(normal.centre + z @ normal.factor.T) + 0.5 * (z * z).sum(axis=1)
        return float(np.sort(weights)[-8] + np.linalg.slogdet(normal.factor)[1])

    def _relabels(self, a: Normal, b: Normal) -> bool:
        widths = np.linalg.norm(a.factor, axis=1)
        matches = abs(a.centre[:, None] - b.centre) < 0.5 * widths[:, None]
        moved = abs(a.centre - b.centre) > 2 * widths
        if same := abs(a.height - b.height) < 0.05 and bool(matches[moved][:, moved].any()):
            self.exchanged |= moved
        return same

    def place(self, state: np.ndarray, number: int, rng: np.random.Generator) -> None:
        """Move a chain's start to a draw from the `number`-th mode in turn.

        Where labels can be exchanged it stays where it is, so that R-hat shows which saved nodes depend on them.
        """
        if self.found and not self.exchanged.any():
            mode, cells = self.found[number % len(self.found)], self._landscape.cells
            points = mode.centre + rng.standard_normal((4, len(cells))) @ mode.factor.T
            self.target.unconstrain(trial := state.copy())
            trial[cells] = points[np.argmax(self._landscape.heights(points) > mode.height - 10 - len(cells))]
            if abs(self.target.density(trial, None, VALUE)) < math.inf:
                self.target.constrain(trial)
                state[self.target.addresses] = trial[self.target.addresses]
