"""One node's draws, shaped (chains, draws), on one Matplotlib axes; and the look that all plots share."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from ..diagnostics.mixing import autocovariance

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
BLUE, RED, INK, PALE = COLOURS[0], COLOURS[5], "#222222", "#A6CBE3"

_TRACE_POINTS = 2000
_GRID = 256
_MOST_WHOLE_NUMBERS = 60
_RANK_BINS = 20


def new_axes(rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4), **options: Any) -> np.ndarray:
    """The (rows, columns) axes of a new pyplot figure, which a notebook shows by itself."""
    from matplotlib import pyplot

    return pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)[1]


def dress(ax: Axes, **labels: str) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**labels)
    return ax


def colour(chain: int) -> str:
    return COLOURS[chain % len(COLOURS)]


def trace(ax: Axes, chains: np.ndarray, first_iteration: int, thin: int) -> None:
    for k, chain in enumerate(chains):
        kept = _extremes(chain)
        ax.plot(first_iteration + thin * kept, chain[kept], color=colour(k), lw=0.6, alpha=0.75, label=f"chain {k + 1}")
    ax.margins(x=0)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    dress(ax, xlabel="iteration")


def _extremes(chain: np.ndarray) -> np.ndarray:
    """The draws to plot: of a long chain, the lowest and highest of each stretch, so that no spike is lost."""
    if len(chain) <= _TRACE_POINTS:
        return np.arange(len(chain))
    stretch = -(-2 * len(chain) // _TRACE_POINTS)
    rows = np.pad(chain, (0, -len(chain) % stretch), mode="edge").reshape(-1, stretch)
    return np.unique(np.array([rows.argmin(axis=1), rows.argmax(axis=1)]) + stretch * np.arange(len(rows)))


def density(ax: Axes, chains: np.ndarray) -> None:
    grid, heights, whole = curves(chains)
    for k, height in enumerate(heights):
        style: dict[str, Any] = {"color": colour(k), "label": f"chain {k + 1}"}
        if whole:
            width = 0.8 / len(chains)
            ax.bar(grid - 0.4 + (k + 0.5) * width, height, width, **style)
        else:
            ax.plot(grid, height, lw=1.4, **style)
    label_density(ax, whole)


def label_density(ax: Axes, whole: bool, ticks: int = 4) -> None:
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(ticks, integer=whole, min_n_ticks=1 if whole else 2, steps=[1, 2, 5, 10]))
    dress(ax, ylabel="probability" if whole else "density")


def span(values: np.ndarray) -> tuple[float, float]:
    """The range worth showing of finite values: all but the far outliers of a heavy tail."""
    least, low, high, most = np.quantile(values, [0, 0.025, 0.975, 1])
    reach = (high - low) or np.inf
    return max(least, low - reach), min(most, high + reach)


def curves(
    samples: np.ndarray, most_whole: int = _MOST_WHOLE_NUMBERS, cover: ArrayLike = ()
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A grid, each row's density on it, and whether these are instead the probabilities of a few exact values.

    The grid leaves out far outliers, except those in `cover`.
    """
    finite = samples[np.isfinite(samples)]
    if not finite.size:
        return np.empty(0), np.empty((len(samples), 0)), False
    ends = np.append(span(finite), cover)
    low, high = ends.min(), ends.max()
    constant = high - low <= 1e-12 * abs(high)
    if constant or (high - low <= most_whole and (finite == np.round(finite)).all()):
        grid = np.array([low]) if constant else np.arange(np.floor(low), np.ceil(high) + 1)
        counts = [np.histogram(row - grid[0], np.arange(len(grid) + 1) - 0.5)[0] for row in samples]
        return grid, np.array(counts) / samples.shape[1], True
    edges = np.linspace(low, high, _GRID + 1)
    step = (high - low) / _GRID
    heights = np.zeros((len(samples), _GRID))
    for height, row in zip(heights, samples, strict=True):
        if len(cells := row[np.isfinite(row)] / step):
            # Silverman's bandwidth. Reflection at the ends keeps the mass of a bounded node inside its bounds.
            quartiles = np.ptp(np.quantile(cells, [0.25, 0.75])) or np.inf
            bandwidth = np.clip(1.06 * min(cells.std(), quartiles / 1.34) * len(cells) ** -0.2, 1, _GRID)
            height[:] = gaussian_filter1d(np.histogram(row, edges)[0] / (len(row) * step), bandwidth, mode="reflect")
    return edges[:-1] + step / 2, heights, False


def autocorrelation(ax: Axes, chains: np.ndarray, max_lag: int) -> None:
    with np.errstate(all="ignore"):
        covariance = autocovariance((chains - chains.mean(axis=1, keepdims=True))[:, None])[:, : max_lag + 1]
        correlation = covariance / covariance[:, :1]
    # A chain that never moves is perfectly correlated, whatever rounding makes of it.
    correlation[chains.min(axis=1) == chains.max(axis=1)] = 1
    ax.axhline(0, color="0.6", lw=0.8)
    for k, row in enumerate(correlation):
        ax.plot(row, color=colour(k), lw=1.2, marker=".", ms=3, label=f"chain {k + 1}")
    ax.set_ylim(min(-0.2, np.fmin.reduce(correlation, axis=None, initial=0) - 0.05), 1.05)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    dress(ax, xlabel="lag, in kept draws", ylabel="autocorrelation")


def rank(ax: Axes, chains: np.ndarray) -> None:
    # Ties are broken at random, so that a discrete node's histograms are flat too when its chains agree.
    order = np.lexsort([np.random.default_rng(0).random(chains.size), chains.ravel()])
    ranks = order.argsort().reshape(chains.shape)
    edges = np.linspace(0, chains.size, _RANK_BINS + 1)
    counts = np.array([np.histogram(row, edges)[0] for row in ranks])
    scale = 0.9 / counts.max()
    for k, row in enumerate(counts):
        ax.stairs(k + 1 + scale * row, edges, baseline=k + 1, fill=True, color=colour(k), alpha=0.8)
    levels = np.arange(len(chains)) + 1
    ax.hlines(levels + scale * chains.shape[1] / _RANK_BINS, 0, chains.size, color=INK, lw=0.8, ls="--")
    ax.set_yticks(levels + 0.4, map(str, levels))
    ax.tick_params(axis="y", length=0)
    ax.margins(x=0)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    dress(ax, xlabel="rank among all draws", ylabel="chain")
