"""A prior drawn under its posterior, which shows how much the data have said."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from . import panels
from .afterwards import Prior
from .panels import BLUE, INK

if TYPE_CHECKING:
    from .fit import Fit

_GREY = "0.8"
_POINTS = 400
_WIDEST = 8  # times the posterior's range, beyond which showing more of the prior would make it a spike
_SEEN = 0.02  # of its height, where a prior's curve still shows


def saved_parameters(fit: Fit) -> list[str]:
    return [name for name in fit._afterwards.parameters() if name in fit.sims.list]


def priors_of(fit: Fit, columns: np.ndarray) -> list[Prior]:
    elements = [(saved.name, cell) for saved in fit.run.draws.variables for cell in saved.cells.tolist()]
    return fit._afterwards.priors([elements[k] for k in columns])


def panel(ax: Axes, chains: np.ndarray, prior: Prior) -> None:
    draws = chains.reshape(1, -1)
    grid, (posterior,), whole = panels.curves(draws)
    if not len(grid) or (len(grid) == 1 and grid[0] % 1):
        return panels.density(ax, draws)
    reach = (_WIDEST - 1) / 2 * max(np.ptp(grid), 1.0 * whole)
    low, high = grid[0] - reach, grid[-1] + reach
    wide = np.arange(np.ceil(low), np.floor(high) + 1) if whole else np.union1d(np.linspace(low, high, _POINTS), grid)
    discrete = whole or bool((draws == np.round(draws)).all())
    heights = _heights(prior, wide, discrete, whole)
    shown = np.flatnonzero((heights > _SEEN * np.median(heights[heights > 0], axis=None)) if heights.any() else [])
    ends = [*wide[shown[:1]], *wide[shown[-1:]], grid[0], grid[-1]]
    inside = (wide >= min(ends)) & (wide <= max(ends))
    if whole:
        ax.bar(wide[inside], heights[inside], 0.9, color=_GREY, label="prior")
        ax.bar(grid, posterior, 0.5, color=BLUE, label="posterior")
    else:
        ax.fill_between(wide[inside], heights[inside], facecolor=_GREY, edgecolor="0.55", lw=1, label="prior")
        ax.plot(grid, posterior, color=BLUE, lw=1.6, label="posterior")
    step = 1.0 if whole else grid[1] - grid[0]
    overlap = np.minimum(posterior, np.interp(grid, wide, heights)).sum() * step
    words = prior.none or f"overlap {overlap:.0%}"
    ax.text(0.98, 0.97, words, color=INK, size="small", ha="right", va="top", transform=ax.transAxes)
    ax.set_ylim(0, 1.2 * max(posterior.max(), min(heights.max(), 2 * posterior.max())))
    panels.label_density(ax, whole)
    return None


def _heights(prior: Prior, wide: np.ndarray, discrete: bool, whole: bool) -> np.ndarray:
    """The prior's density at the points `wide`. Draws outside them count, so that a vague prior is low."""
    if prior.density:
        return np.nan_to_num(prior.density(np.round(wide) if discrete else wide), posinf=0.0)
    if prior.draws is None:
        return np.zeros(len(wide))
    near = prior.draws[(prior.draws >= wide[0] - 0.5 * whole) & (prior.draws <= wide[-1] + 0.5 * whole)]
    if whole:
        return np.histogram(near, np.append(wide, wide[-1] + 1) - 0.5)[0] / len(prior.draws)
    if len(np.unique(near)) < 2:
        return np.zeros(len(wide))
    points, (heights,), _ = panels.curves(near[None], 0, cover=near)
    half = (points[1] - points[0]) / 2
    inside = (wide >= points[0] - half) & (wide <= points[-1] + half)
    return np.interp(wide, points, heights) * inside * len(near) / len(prior.draws)
