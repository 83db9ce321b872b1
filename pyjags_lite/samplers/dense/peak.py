"""The peak of a costly density in a few dimensions, by Newton's method on its finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

_MOST_STEPS, _LONGEST_STEP = 15, 2.0  # the second in a log
_LEAST_CURVATURE = 0.25  # of a log, so that a flat direction is given a finite width

Height = Callable[[np.ndarray], float]


def _derivatives(height: Height, point: np.ndarray, here: float, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and minus the Hessian, in units of the widths."""
    axes = np.diag(widths)
    ahead, behind = (np.array([height(point + sign * x) for x in axes]) - here for sign in (1, -1))
    hessian = np.diag(-ahead - behind)
    for i, j in combinations(range(len(point)), 2):
        both = sum(height(point + sign * (axes[i] + axes[j])) - here for sign in (1, -1))
        hessian[i, j] = hessian[j, i] = -(both + hessian[i, i] + hessian[j, j]) / 2
    return (ahead - behind) / 2, hessian


def peak(
    height: Height,
    start: np.ndarray,
    widths: np.ndarray,
    ceiling: np.ndarray,
    curved: np.ndarray,
    arrive: Callable[[np.ndarray], None],
) -> tuple[np.ndarray, np.ndarray] | None:
    """A point near the peak, and a covariance that suits it. `arrive` hears of each step, and may alter `height`.

    The `curved` coordinates are logs. One with a `ceiling` is searched as a logit, so that its peak lies inside.
    """
    bounded, found = np.isfinite(ceiling), None

    def placed(u: np.ndarray) -> np.ndarray:
        return np.where(bounded, ceiling - np.logaddexp(0.0, -u), u)

    def searched(u: np.ndarray) -> float:
        return height(placed(u)) - float(np.logaddexp(0.0, u[bounded]).sum())

    point = np.where(bounded, -np.log(np.expm1(ceiling - start)), start)
    for _ in range(_MOST_STEPS):
        here, widths = searched(point), np.where(curved, np.minimum(widths, 1.0), widths) / 10
        slope, hessian = _derivatives(searched, point, here, widths)
        if not np.isfinite(hessian).all():
            break
        values, vectors = np.linalg.eigh(hessian)
        hessian = (vectors * abs(values)) @ vectors.T + np.diag(_LEAST_CURVATURE * curved * widths**2 + 1e-12)
        covariance = np.linalg.inv(hessian) * widths * widths[:, None]
        stretch = np.where(bounded, 1.0 / (1.0 + np.exp(point)), 1.0)
        found, step = (placed(point), covariance * stretch * stretch[:, None]), covariance @ (slope / widths)
        step, widths = (
            step / max(1.0, abs(step[curved]).max(initial=0) / _LONGEST_STEP),
            widths / np.sqrt(np.diag(hessian)),
        )
        trials = ((x, searched(x)) for x in (point + step / 2**k for k in range(8)))
        point, there = next((x for x in trials if here < x[1] < math.inf), (point, here))
        if there < here + 0.1:
            break
        arrive(placed(point))
    return found
