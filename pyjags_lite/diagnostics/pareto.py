"""Pareto smoothing of the largest importance weights (Vehtari et al. 2024), for many sets of weights at once.

It gives what arviz-stats's `psislw` does, which takes one set at a time.
"""

from __future__ import annotations

import numpy as np

_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5  # the paper's weak prior on the shape
_FACTORS = 4  # few enough that multiplying them out keeps nearly all the digits


def tail_lengths(draws: int, efficiency: np.ndarray) -> np.ndarray:
    """How many of the largest weights to smooth, given the share of the draws that are effectively independent."""
    return np.where(draws * efficiency > 225, 3 * np.sqrt(draws / efficiency), draws / 5).astype(np.int64)


def smoothed_tails(weights: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of falling weights with the first `lengths` of each smoothed, and each row's Pareto k."""
    rows, places = np.arange(len(weights)), np.arange(weights.shape[1])
    cutoff, inside = weights[rows, lengths, None], places < lengths[:, None]
    shape, scale = _generalised_pareto(np.where(inside, weights - cutoff, 0), lengths)
    hazard = np.log(lengths[:, None] / (places + 0.5))
    quantiles = cutoff + (scale / shape)[:, None] * np.expm1(shape[:, None] * hazard)
    return np.where(inside, np.minimum(quantiles, weights[:, :1]), weights), shape


def _generalised_pareto(excess: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and the scale of falling rows that are padded with zeros (Zhang and Stephens 2009)."""
    count, points = lengths[:, None], 30 + np.sqrt(lengths).astype(np.int64)[:, None]
    grid = np.arange(points.max())
    quartile = excess[np.arange(len(excess)), lengths - (lengths / 4 + 0.5).astype(np.int64), None]
    theta = (1 - np.sqrt(points / (np.minimum(grid, points - 1) + 0.5))) / (3 * quartile) + 1 / excess[:, :1]
    shapes = _sum_of_logs(theta, excess) / count
    profile = np.where(grid < points, count * (np.log(-theta / shapes) - shapes - 1), -np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = (theta * weights).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-best[:, None] * excess).sum(axis=1) / lengths
    return (lengths * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (lengths + _PRIOR_DRAWS), -shape / best


def _sum_of_logs(theta: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The sum over a row's excesses of log(1 - theta * excess), for each of its thetas.

    Logs are most of the cost, so each is of a product of a few factors, which is a polynomial in theta.
    """
    groups = np.pad(-excess, ((0, 0), (0, -excess.shape[1] % _FACTORS))).reshape(len(excess), _FACTORS, -1)
    coefficients, powers = np.zeros((len(excess), _FACTORS + 1, groups.shape[2])), np.ones((*theta.shape, _FACTORS + 1))
    coefficients[:, 0] = 1
    for k in range(_FACTORS):
        coefficients[:, 1 : k + 2] += groups[:, k, None] * coefficients[:, : k + 1]
        powers[:, :, k + 1] = powers[:, :, k] * theta
    products = powers @ coefficients
    return np.log(products, out=products).sum(axis=2)
