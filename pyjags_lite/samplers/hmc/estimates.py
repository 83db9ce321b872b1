"""Fit a normal approximation from draws and the gradients at them.

For a normal posterior the gradient is linear in the position, so these fits are exact from very few draws. The scale
is the geometric mean of the draws' covariance and the inverse of the gradients' (Seyboldt's choice for nutpie).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

_MANY_EFFECTS = 350


@dataclass(frozen=True)
class Arrowhead:
    """Coordinates are `centre + scale * w + w[:k] @ basis`: the first k are dense, and the rest regress on them."""

    centre: np.ndarray
    scale: np.ndarray
    basis: np.ndarray

    def whiten(self, draws: np.ndarray) -> np.ndarray:
        dense, offsets = len(self.basis), draws - self.centre
        top = offsets[:, :dense] @ np.linalg.inv(self.basis[:, :dense])
        return np.hstack([top, (offsets[:, dense:] - top @ self.basis[:, dense:]) / self.scale[dense:]])


def _triangle(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _geometric_mean(draws: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The upper triangular U for which S = U'U solves S G'G S = X'X. Working on factors keeps strong correlations."""
    size = np.sqrt(_squares(draws))
    # A coordinate that only a constraint informs has no gradient, and keeps the spread of its draws.
    floor = np.where(np.sqrt(_squares(gradients)) > 1e-6 * size, 1e-9 * size, size)
    x, g = (_triangle(np.vstack([rows, np.diag(ridge)])) for rows, ridge in ((draws, 1e-9 * size), (gradients, floor)))
    _, values, vectors = np.linalg.svd(x @ g.T)
    return _triangle(np.linalg.solve(g, vectors.T * np.sqrt(values)).T)


def _residuals(values: np.ndarray, regressors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of centred columns on centred regressors; with the coefficients, and their variances for unit noise."""
    gram = regressors.T @ regressors
    inverse = np.linalg.inv(gram + np.diag(1e-12 * np.diag(gram) + 1e-300))
    slopes = inverse @ (regressors.T @ values)
    return values - regressors @ slopes, slopes, np.diag(inverse)


def _squares(values: np.ndarray) -> np.ndarray:
    # With no columns, NumPy's einsum writes past the end of its empty result.
    return np.einsum("ij,ij->j", values, values) if values.shape[1] else np.zeros(0)


def _ratio(draws: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Each column's scale. Where the density is flat, the draws' own spread."""
    spread, steepness = np.sqrt(_squares(draws) / len(draws)), np.sqrt(_squares(gradients) / len(draws))
    # Between points that lie very close together, the gradient changes little even where the density is curved.
    curved = (spread * steepness > 1e-12) | (steepness > 1e-6 * spread)
    return np.where(curved, np.sqrt(spread / steepness), np.maximum(spread, 1e-3))


def _shrunk(slopes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Towards 0, given their error variances.

    The noise in a row of slopes adds up over the effects, and soon pins its shared coordinate down. So the more effects
    there are, the further a slope must stand out to be believed.
    """
    threshold = 2 * max(1.0, math.log(slopes.shape[1] / _MANY_EFFECTS))
    return slopes * np.maximum(0, 1 - threshold * errors / (slopes**2 + 1e-300))


def fit_arrowhead(draws: np.ndarray, gradients: np.ndarray, dense: int) -> Arrowhead | None:
    """None if the draws have not moved, or overflow."""
    dense = max(0, min(dense, len(np.unique(draws[:, 0])) - 4))  # rejections repeat a draw
    with np.errstate(all="ignore"):
        mean, pull = draws.mean(axis=0), gradients.mean(axis=0)
        draws, gradients = draws - mean, gradients - pull
        scale = _ratio(draws, gradients)
        if not (np.isfinite(scale).all() and np.isfinite(pull).all() and draws.any(axis=0).all() and scale.min() > 0):
            return None
        draws, gradients, unit = draws / scale, gradients * scale, scale
        top, slopes = draws[:, :dense], np.zeros((dense, len(mean) - dense))
        if slopes.size:
            # The gradient is uncorrelated with the other coordinates, so it takes noise out of the regression on them.
            (x, of_x, noise), (g, of_g, _) = _residuals(draws[:, dense:], top), _residuals(gradients[:, dense:], top)
            variance = -np.einsum("ij,ij->j", x, g) / (_squares(g) + 1e-300)
            slopes = of_x + variance * of_g
            slopes = _shrunk(slopes, np.outer(noise, _squares(x + variance * g) / max(len(x) - dense - 2, 1)))
        scale = np.concatenate([np.zeros(dense), _ratio(draws[:, dense:] - top @ slopes, gradients[:, dense:])])
        total = gradients[:, :dense] + gradients[:, dense:] @ slopes.T
        try:
            factor = _geometric_mean(top, total) if dense else np.zeros((0, 0))
        except np.linalg.LinAlgError:
            return None
        basis, scale = np.hstack([factor, factor @ slopes]) * unit, scale * unit
        centre = mean + scale**2 * pull + (basis @ pull) @ basis
    usable = np.isfinite(centre).all() and np.isfinite(basis).all() and basis.diagonal().all()
    return Arrowhead(centre, scale, basis) if usable else None


def fit_effects(values: np.ndarray, slopes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The information and the score at 0 that make `score - information * value` fit the likelihood's slope."""
    with np.errstate(all="ignore"):
        centred = [x - x.mean(axis=0) for x in (values, slopes, others)]
        x, g = (_residuals(each, centred[2])[0] for each in centred[:2])
        information = np.maximum(-np.einsum("ij,ij->j", x, g) / _squares(x), 0)
        return information, slopes.mean(axis=0) + information * values.mean(axis=0)
