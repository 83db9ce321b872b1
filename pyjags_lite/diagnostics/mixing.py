"""The classical R-hat and effective sample size of finite series shaped (columns, chains, draws)."""

from __future__ import annotations

import numpy as np

# Well-mixed series lose their autocorrelation within this many lags, which cost less summed directly than by FFT.
_DIRECT_LAGS = 12
# OpenBLAS shares longer products between threads, and then waits milliseconds for each if the cores are busy.
_LONGEST_FOR_BLAS = 10_000


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b) if a.shape[-1] <= _LONGEST_FOR_BLAS else np.einsum("...i,...i->...", a, b)


def scale_reduction(scores: np.ndarray) -> np.ndarray:
    """R-hat of normal scores: NaN where nothing varies, and Inf where only the chains differ."""
    draws = scores.shape[2]
    means = scores.mean(axis=2)
    between = means.var(axis=1, ddof=1)
    within = (dot(scores, scores) - draws * means**2).mean(axis=1) / (draws - 1)
    within[within < 1e-12] = 0
    between[between < 1e-24] = 0
    return np.sqrt((draws - 1) / draws + between / within)


def autocovariance(centred: np.ndarray) -> np.ndarray:
    """The (columns, lags) autocovariances at every lag, averaged over chains."""
    _, chains, draws = centred.shape
    length = min(size for odd in (1, 3, 5) if (size := odd << (2 * draws // odd).bit_length()) >= 2 * draws)
    spectrum = np.fft.rfft(centred, length)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    return np.fft.irfft(power, length)[:, :draws] / (chains * draws)


def effective_size(series: np.ndarray) -> np.ndarray:
    """Effective sample size by Geyer's initial monotone sequence; the number of draws where nothing varies."""
    _, chains, draws = series.shape
    size = chains * draws
    means = series.mean(axis=2)
    centred = series - means[:, :, None]
    between = means.var(axis=1, ddof=1)
    lags = range(min(_DIRECT_LAGS, draws))
    first = np.stack([dot(centred[:, :, lag:], centred[:, :, : draws - lag]) for lag in lags], axis=2)
    covariance = first.sum(axis=1) / size
    time, unfinished = _autocorrelation_time(covariance, between, draws)
    if unfinished.any():
        time[unfinished] = _autocorrelation_time(autocovariance(centred[unfinished]), between[unfinished], draws)[0]
    return np.where(covariance[:, 0] + between == 0, size, size / np.maximum(time, 1 / np.log10(size)))


def _autocorrelation_time(covariance: np.ndarray, between: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's time, and whether its sum was still growing at the last lag given."""
    pairs = min(covariance.shape[1] // 2, max(1, (draws - 1) // 2))
    variance = covariance[:, :1]
    rho = 1 - (variance * draws / (draws - 1) - covariance[:, : 2 * pairs]) / (variance + between[:, None])
    rho[:, 0] = 1
    sums = rho[:, ::2] + rho[:, 1::2]
    ended = ~(sums > 0)
    unfinished = ~ended.any(axis=1)
    end = np.where(unfinished, pairs - 1, ended.argmax(axis=1))
    total = np.minimum.accumulate(sums, axis=1).sum(axis=1, where=np.arange(pairs) < end[:, None])
    rows = np.arange(len(rho))
    even = rho[rows, 2 * end]
    return 2 * total - 1 + np.where((even > 0) | (sums[rows, end] >= 0), even, 0), unfinished
