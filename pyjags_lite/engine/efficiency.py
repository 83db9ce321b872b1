"""A quick estimate of effective draws, by which warm-up compares ways of sampling."""

from __future__ import annotations

import numpy as np


def draws_per_iteration(history: np.ndarray) -> float:
    """Effective draws a row, for the slowest column in its centre or its spread. A column that is stuck gives none."""
    rows = len(history)
    if rows < 20 or not history.shape[1]:
        return float(rows >= 20)
    some = np.sort(history[:: max(1, rows // 100)], axis=0)
    low, middle, high = some[(np.array([0.15, 0.5, 0.85]) * len(some)).astype(int)]
    with np.errstate(all="ignore"):
        width = np.where(high > low, high - low, np.ptp(history, axis=0))
        scores = np.clip((history - middle) / width, -1.3, 1.3).astype(np.float32)
        series = np.hstack([scores, abs(scores)])
        series -= series.mean(axis=0)
        variance = np.einsum("ij,ij->j", series, series)
        if not (variance[: history.shape[1]] > 0).all():
            return 0.0
        # Sum the autocorrelations from lags that double, for as long as they stand out from their noise.
        time, alive, lag = np.ones(series.shape[1]), variance > 0, 1
        while alive.any() and lag < rows // 3:
            correlation = np.einsum("ij,ij->j", series[lag:], series[:-lag]) / variance
            noise = np.sqrt(time / rows)
            alive &= correlation > 1.5 * noise
            time += np.where(alive, 2 * correlation * (1 if lag == 1 else 0.75 * lag), 0)
            lag *= 2
    return float(1 / time.max())
