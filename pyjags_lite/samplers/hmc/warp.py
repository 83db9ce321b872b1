"""Increasing maps that carry a standard normal to a skewed, heavy-tailed or flat-topped marginal.

With r = sqrt(1 + t^2) and e = r + t, a warp is a constant plus a sum, with weights of 0 or more, of e, -1/e, e^2,
-1/e^2 and t/r. Those set the slope on each side, exponential tails on each side, and a plateau.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

IDENTITY = np.array([1.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.0])  # the input's scale, the constant, and the five weights
_GRID = np.sinh(np.linspace(-5, 5, 801))
_QUANTILES = 60


def warp(w: Any, parameters: Any, sqrt: Callable[[Any], Any] = np.sqrt) -> tuple[Any, Any, Any]:
    """The value, its slope, and the derivative of the slope's logarithm; for NumPy arrays or staged values."""
    scale, constant, right, left, far_right, far_left, flat = parameters
    t = scale * w
    r = sqrt(1.0 + t * t)
    up, down, inverse = r + t, r - t, 1.0 / r
    a, b, c, d, square = right * up, left * down, far_right * up * up, far_left * down * down, inverse * inverse
    rise, bend = (a + b) + 2.0 * (c + d), (a - b) + 4.0 * (c - d)
    steep = rise + flat * square
    curve = (bend - t * inverse * (rise + 3.0 * flat * square)) * inverse / steep
    return constant + (a - b) + (c - d) + flat * t * inverse, scale * steep * inverse, scale * curve


def unwarp(values: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """The inverse, for draws of one coordinate."""
    w = np.interp(values, warp(_GRID, parameters)[0], _GRID)
    for _ in range(2):
        value, slope, _ = warp(w, parameters)
        w = w - (value - values) / slope
    return w


@cache
def _designs() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The levels fitted, the terms at their normal scores, and the least-squares map for each usable set of terms."""
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    terms = np.column_stack([warp(ndtri(levels), np.eye(7)[0] + np.eye(7)[k] + 1e-300)[0] for k in range(1, 7)])
    usable = [
        np.array([1, *x], dtype=bool)
        for x in product((0, 1), repeat=5)
        if (x[0] or x[2]) and (x[1] or x[3]) and sum(x) <= 3
    ]
    return levels, terms, np.array([np.linalg.pinv(terms * used) * used[:, None] for used in usable])


def fit_warps(draws: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """A column of parameters for each coordinate. One stays the identity unless a warp makes it clearly more normal.

    The measure is the product of the draws' and the gradients' standard deviations, which is 1 only for a normal.
    """
    parameters = np.tile(IDENTITY[:, None], draws.shape[1])
    before = draws.std(axis=0) * gradients.std(axis=0)
    odd = np.flatnonzero(
        (before > 1.02) | (abs(((draws - draws.mean(axis=0)) ** 3).mean(axis=0)) > 0.35 * draws.std(axis=0) ** 3)
    )
    if not len(odd):
        return parameters
    levels, terms, solvers = _designs()
    quantiles = np.sort(draws[:, odd], axis=0)[(levels * len(draws)).astype(int)]
    weights = solvers @ quantiles
    errors = np.where((weights[:, 1:] >= 0).all(axis=1), ((terms @ weights - quantiles) ** 2).sum(axis=1), np.inf)
    for k, j in enumerate(odd):
        # A little of the identity keeps every slope away from 0.
        fitted = np.append(1.0, 0.85 * weights[np.argmin(errors[:, k]), :, k] + 0.15 * IDENTITY[1:] * draws[:, j].std())
        if np.isfinite(errors[:, k].min()):
            w = unwarp(draws[:, j], fitted)
            _, slope, curve = warp(w, fitted)
            steepness = (gradients[:, j] * slope + curve).std()
            if (w.std() * steepness) ** 2 - 1 < 0.85 * (before[j] ** 2 - 1) - 0.01:
                parameters[:, j] = np.append(np.sqrt(w.std() / steepness), fitted[1:])
    return parameters
