"""Means, quantiles and intervals of columns of draws, a block at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..diagnostics import by_blocks
from ..diagnostics.mixing import dot

QUANTILES = {"2.5%": 0.025, "25%": 0.25, "50%": 0.5, "75%": 0.75, "97.5%": 0.975}


def pooled(block: np.ndarray) -> np.ndarray:
    """A (columns, chains, draws) block as (columns, all draws)."""
    return block.reshape(len(block), block.shape[1] * block.shape[2])


def moments(values: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """The mean and the standard deviation of each column."""
    return by_blocks(lambda block: _moments(pooled(block)), values, columns)


def quantiles(values: np.ndarray, levels: Sequence[float], columns: np.ndarray | None = None) -> np.ndarray:
    """A row for each level, interpolated as R's and NumPy's defaults are."""
    return by_blocks(lambda block: _quantiles(np.sort(pooled(block)), levels), values, columns)


def highest_density(values: np.ndarray, width: float, columns: np.ndarray) -> np.ndarray:
    """The ends of the shortest interval that holds `width` of each column's draws."""

    def of_block(block: np.ndarray) -> np.ndarray:
        ordered = np.sort(pooled(block))
        size = ordered.shape[1]
        span = int(width * size)
        low, high = ordered[:, : size - span], ordered[:, span:]
        rows, start = np.arange(len(block)), np.where(low == high, 0, high - low).argmin(axis=1)
        return np.where(np.isnan(ordered[:, -1]), np.nan, [low[rows, start], high[rows, start]])

    return by_blocks(of_block, values, columns)


def describe(values: np.ndarray, columns: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The mean, the standard deviation and the five usual quantiles."""

    def of_block(block: np.ndarray) -> list[np.ndarray]:
        rows = pooled(block)
        return [*_moments(rows), *_quantiles(np.sort(rows), list(QUANTILES.values()))]

    return dict(zip(["mean", "sd", *QUANTILES], by_blocks(of_block, values, columns), strict=True))


def _moments(rows: np.ndarray) -> list[np.ndarray]:
    low, high = rows.min(axis=1), rows.max(axis=1)
    mean = np.where(low == high, low, rows.mean(axis=1))
    # Scaled, so that squares neither overflow nor vanish.
    scale = np.where(low < high, high - low, 1)
    deviations = (rows - mean[:, None]) / scale[:, None]
    return [mean, scale * np.sqrt(dot(deviations, deviations) / (rows.shape[1] - 1))]


def _quantiles(ordered: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Unlike `numpy.quantile`, this keeps infinite draws infinite."""
    place = np.asarray(levels) * (ordered.shape[1] - 1)
    low, high = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    between = np.where(low == high, low, (1 - place % 1) * low + place % 1 * high)
    return np.where(np.isnan(ordered[:, -1:]), np.nan, between).T
