"""A prior set against its posterior, which shows how much the data have said."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ..errors import ModelError
from . import panels
from .afterwards import Prior
from .panels import BLUE, INK
from .selection import select_columns

if TYPE_CHECKING:
    from .fit import Fit

_GREY = "0.82"
_POINTS = 400
_WIDEST = 6  # times the posterior's range, beyond which showing more of the prior would make it a spike
_SEEN = 0.02  # of its usual height, where a prior's curve still shows


def columns_of(fit: Fit, nodes: Sequence[str]) -> np.ndarray:
    """By default those of the saved variables whose priors are fixed, the smallest first."""
    sizes = {saved.name: len(saved.cells) for saved in fit.run.draws.variables}
    nodes = nodes or sorted((name for name in fit._afterwards.parameters() if name in sizes), key=sizes.__getitem__)
    if not nodes:
        raise ModelError("No saved node has a fixed prior.", hint="Name the nodes, or add some with fit.add.")
    return select_columns(fit.run.draws, nodes)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The `posterior` density on a `grid`, and the `prior` density at the points `wide`. They may be `whole`."""

    grid: np.ndarray
    posterior: np.ndarray
    wide: np.ndarray
    prior: np.ndarray
    whole: bool
    none: str = ""  # why there is no prior

    @staticmethod
    def of(draws: np.ndarray, prior: Prior) -> Contrast:
        grid, (posterior,), whole = panels.curves(draws.reshape(1, -1))
        if len(grid) < 2 and not (len(grid) and float(grid[0]).is_integer()):
            return Contrast(grid, posterior, grid, 0 * grid, whole, "does not vary")
        reach = (_WIDEST - 1) / 2 * max(np.ptp(grid), 1.0 * whole)
        low, high = grid[0] - reach, grid[-1] + reach
        wide = np.arange(np.ceil(low), high) if whole else np.union1d(np.linspace(low, high, _POINTS), grid)
        heights = _heights(prior, wide, bool((draws == np.round(draws)).all()), whole)
        shown = wide[heights > _SEEN * np.sum(heights**2) / np.sum(heights)] if heights.any() else grid
        inside = (wide >= min(shown[0], grid[0])) & (wide <= max(shown[-1], grid[-1]))
        return Contrast(grid, posterior, wide[inside], heights[inside], whole, prior.none)

    @property
    def overlap(self) -> float:
        """The area under both densities."""
        if self.none:
            return np.nan
        step = 1.0 if self.whole else self.grid[1] - self.grid[0]
        return float(np.minimum(self.posterior, np.interp(self.grid, self.wide, self.prior)).sum() * step)

    def draw(self, ax: Axes) -> None:
        if self.whole:
            ax.bar(self.wide, self.prior, 0.9, color=_GREY, label="prior")
            ax.bar(self.grid, self.posterior, 0.5, color=BLUE, label="posterior")
        else:
            ax.fill_between(self.wide, self.prior, facecolor=_GREY, edgecolor="0.55", lw=1, label="prior")
            ax.plot(self.grid, self.posterior, color=BLUE, lw=1.6, label="posterior")
        ax.margins(x=0)  # or a prior that goes on would seem to end
        words = self.none or f"overlap {self.overlap:.0%}"
        ax.text(0.98, 0.97, words, color=INK, size="small", ha="right", va="top", transform=ax.transAxes)
        top = self.posterior.max(initial=0.0) or 1.0
        ax.set_ylim(0, 1.2 * np.clip(self.prior.max(initial=0.0), top, 2 * top))  # a prior may have a pole
        panels.label_density(ax, self.whole)


def contrasts(fit: Fit, columns: np.ndarray) -> list[Contrast]:
    draws = fit.run.draws
    elements = [(saved.name, cell) for saved in draws.variables for cell in saved.cells.tolist()]
    priors = fit._afterwards.priors([elements[k] for k in columns])
    return [Contrast.of(draws.values[:, :, k], prior) for k, prior in zip(columns, priors, strict=True)]


def _heights(prior: Prior, wide: np.ndarray, discrete: bool, whole: bool) -> np.ndarray:
    """The prior's density at the points `wide`. Draws outside them count, so that a vague prior is low."""
    if prior.density:
        return np.nan_to_num(prior.density(np.round(wide) if discrete else wide), posinf=0.0)
    if prior.draws is None:
        return np.zeros(len(wide))
    near = prior.draws[(prior.draws >= wide[0] - 0.5 * whole) & (prior.draws <= wide[-1] + 0.5 * whole)]
    if whole:
        return np.histogram(near, np.append(wide, wide[-1] + 1) - 0.5)[0] / len(prior.draws)
    points, (heights,), few = panels.curves(near[None], 0, cover=near)
    if few or not len(points):
        return np.zeros(len(wide))
    half = (points[1] - points[0]) / 2
    inside = (wide >= points[0] - half) & (wide <= points[-1] + half)
    return np.interp(wide, points, heights) * inside * len(near) / len(prior.draws)
