"""Look for a second mode along one unknown, so that a chain can start there and all can hop between the two.

Starting chains far apart at random would also do that, but it strands them in modes that hold no mass.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..posterior.density import Posterior, unknowns_of
from ..samplers.discrete.marginalise import value_counts
from ..samplers.humps import may_have_two_humps

# NumPy evaluates the whole density at each point, so the search must keep to a few unknowns and a cheap density.
_MOST_UNKNOWNS, _MOST_SUSPECTS, _MOST_CYCLES, _MOST_LABELLINGS = 8, 4, 1e5, 4
_DISTANCES = np.geomspace(0.5, 2000, 32)
_EVEN_POINTS, _ZOOMS = 24, 6
# In log density: how far below the start's own peak another still matters, and a dip that chains may not cross.
_NEGLIGIBLE, _VALLEY = 7.0, 3.0


class Rival(NamedTuple):
    """A state in the other mode, which lies `distance` away along the unknown at `place`."""

    state: np.ndarray
    place: int
    distance: float


def other_mode(
    posterior: Posterior, density: Callable[[np.ndarray], float], start: np.ndarray, free: np.ndarray
) -> Rival | None:
    """A peak beyond a valley from `start`, along one of the unknowns marked `free`, if there is one."""
    space = posterior.space
    if posterior.cost > _MOST_CYCLES:
        return None
    plain = [nodes for nodes in posterior.plates if not nodes.distribution.support.structure]
    scalars = unknowns_of(nodes for nodes in plain if len(nodes.unknowns) <= _MOST_UNKNOWNS)
    scalars = scalars[free[scalars]]
    labels = scalars[space.whole[scalars]]
    labels = labels[value_counts(space, labels) <= _MOST_LABELLINGS]
    labels = labels[np.cumprod(value_counts(space, labels)) <= _MOST_LABELLINGS]
    labellings = list(itertools.product(*(np.arange(space.lower[k], space.upper[k] + 1) for k in labels)))
    state, searched = start.copy(), scalars[~space.whole[scalars]]
    if len(posterior.unknowns) > _MOST_UNKNOWNS:
        searched = may_have_two_humps(posterior, searched, labels)[:_MOST_SUSPECTS]

    def height(value: float) -> float:
        """It leaves the state at this value, with the labels that suit it best."""
        state[address], scores = value, []
        for state[labels] in labellings:
            scores.append(score if (score := density(state)) < math.inf else -math.inf)
        state[labels] = labellings[np.argmax(scores)]
        return max(scores)

    for address in searched:
        if peaks := _rival(height, start[address], space.lower[address], space.upper[address]):
            height(peaks[1])
            return Rival(state, int(np.argmax(posterior.unknowns == address)), peaks[1] - peaks[0])
        state[address] = start[address]
    return None


def _rival(height: Callable[[float], float], start: float, lower: float, upper: float) -> tuple[float, float] | None:
    """The peak on a line that is uphill from the start, and the highest other."""
    even = np.linspace(lower, upper, _EVEN_POINTS) if lower > -1e300 and upper < 1e300 else np.zeros(0)
    points = np.unique([start, *(start - _DISTANCES), *(start + _DISTANCES), *even])
    points = points[((points > lower) & (points < upper)) | (points == start)]
    heights = np.array([height(x) for x in points])
    padded = np.pad(heights, 1, constant_values=-math.inf)
    peaks = np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:]))
    if len(peaks) < 2:
        return None
    home = int(np.searchsorted(points, start))
    while (around := padded[home : home + 3]).max() > around[1]:
        home += int(around.argmax()) - 1
    (level, own), best, found = _summit(height, points, home), -math.inf, None
    for peak in peaks[peaks != home]:
        top, value = _summit(height, points, peak)
        floor = heights[min(home, peak) : max(home, peak) + 1].min()
        if top > max(best, level - _NEGLIGIBLE) and floor < min(top, level) - _VALLEY:
            best, found = top, (own, value)
    return found


def _summit(height: Callable[[float], float], points: np.ndarray, peak: int) -> tuple[float, float]:
    """The height and place of the peak between a point's neighbours."""
    for _ in range(_ZOOMS):
        sides = [np.linspace(points[peak], points[k], 4) for k in (max(peak - 1, 0), min(peak + 1, len(points) - 1))]
        points = np.unique(sides)
        heights = [height(x) for x in points]
        peak = int(np.argmax(heights))
    return heights[peak], points[peak]
