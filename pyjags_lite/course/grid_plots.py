"""A grid's marginals, with MCMC draws laid over them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..results.panels import BLUE, PALE, RED, dress, label_density, new_axes
from ..results.plots import given_axes
from ..results.selection import select_columns

if TYPE_CHECKING:
    from ..results import Fit
    from .table import Grid

_SHADES = LinearSegmentedColormap.from_list("posterior", ["white", PALE, BLUE])
_SHOWN_DRAWS, _BINS, _TAIL = 600, 30, 0.0005


def marginal(grid: Grid, kept: list[int], fit: Fit | None, ax: Axes | None) -> Axes:
    ax = ax or new_axes()[0, 0]
    if len(kept) == 1:
        _one(ax, grid, kept[0], fit)
    else:
        _two(ax, grid, kept, fit)
    if fit:
        ax.legend(handles=_keys(), frameon=False, fontsize="small")
    return ax


def pairs(grid: Grid, kept: list[int], fit: Fit | None, ax: Any) -> np.ndarray:
    count = len(kept)
    side = max(4.5, 2.4 * count)
    axes = (new_axes(count, count, (side, 0.85 * side)) if ax is None else given_axes(ax, count**2)).reshape(count, -1)
    for (row, column), cell in np.ndenumerate(axes):
        if row < column:
            cell.set_axis_off()
            continue
        if row == column:
            _one(cell, grid, kept[row], fit)
            cell.set(yticks=[], ylabel="")
        else:
            _two(cell, grid, [kept[column], kept[row]], fit)
        cell.label_outer()
    if fit:
        axes[0, -1].legend(handles=_keys(), frameon=False, loc="center" if count > 1 else "best")
    return axes


def _keys() -> list[Line2D]:
    return [Line2D([], [], color=BLUE, lw=2, label="grid"), Line2D([], [], color=RED, lw=2, label="MCMC")]


def _draws(fit: Fit, name: str) -> np.ndarray:
    return fit.run.draws.values[:, :, select_columns(fit.run.draws, [name])[0]].ravel()


def _limits(grid: Grid, k: int) -> tuple[float, float]:
    """All but the far tails, in which a stretched axis has most of its length."""
    axis = grid.axes[k]
    low, first, third, high = axis.quantiles(grid.margins[k], [_TAIL, 0.25, 0.75, 1 - _TAIL])
    if axis.stretch:
        low, high = max(low, first - 6 * (third - first)), min(high, third + 6 * (third - first))
    margin = 0.05 * (high - low) + 0.6 * axis.whole
    return low - margin, high + margin


def _one(ax: Axes, grid: Grid, k: int, fit: Fit | None) -> None:
    axis, (low, high) = grid.axes[k], _limits(grid, k)
    density = grid.margins[k] / axis.widths
    if axis.whole:
        ax.stairs(density, axis.edges, fill=True, color=PALE)
        ax.plot(axis.points, density, "o", color=BLUE, ms=3)
    else:
        ax.fill_between(axis.points, density, color=PALE, alpha=0.6, lw=0)
        ax.plot(axis.points, density, color=BLUE, lw=1.8, marker="o" if axis.count <= 30 else "", ms=3)
    if fit:
        draws = _draws(fit, grid.names[k])
        bins = axis.edges if axis.whole else np.linspace(max(low, axis.edges[0]), min(high, axis.edges[-1]), _BINS + 1)
        ax.stairs(np.histogram(draws, bins)[0] / (len(draws) * np.diff(bins)), bins, color=RED, lw=1.2, zorder=3)
    if axis.stretch:  # the density may be unbounded
        ax.set_ylim(top=min(ax.get_ylim()[1], 30 / (high - low)))
    label_density(ax, axis.whole, ticks=5)
    ax.set(xlim=(low, high), xlabel=grid.names[k])


def _two(ax: Axes, grid: Grid, kept: list[int], fit: Fit | None) -> None:
    across, up = (grid.axes[k] for k in kept)
    mass = grid.mass(*kept).T
    density = mass / np.outer(up.widths, across.widths)
    levels = enclosing(density, mass, [0.95, 0.5, 0.02])
    ax.pcolormesh(across.edges, up.edges, density, cmap=_SHADES, vmin=0, vmax=levels[-1], rasterized=True)
    if not across.whole and not up.whole:
        ax.contour(across.points, up.points, density, np.unique(levels[:2]), colors=BLUE, linewidths=1, zorder=3)
    if fit:
        x, y = (_draws(fit, grid.names[k]) for k in kept)
        stride = -(-len(x) // _SHOWN_DRAWS)
        ax.plot(x[::stride], y[::stride], ".", color=RED, ms=3, mew=0, alpha=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=across.whole, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=up.whole, steps=[1, 2, 5, 10]))
    dress(ax, xlabel=grid.names[kept[0]], ylabel=grid.names[kept[1]])
    ax.set(xlim=_limits(grid, kept[0]), ylim=_limits(grid, kept[1]))


def enclosing(density: np.ndarray, mass: np.ndarray, shares: list[float]) -> np.ndarray:
    """The heights of the contours that hold these shares of the mass."""
    order = np.argsort(-density, axis=None)
    held = np.cumsum(mass.ravel()[order])
    return density.ravel()[order[np.searchsorted(held, np.array(shares) * held[-1])]]
