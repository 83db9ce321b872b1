"""Matplotlib plots of a fit. Each draws on `ax`, or on a new figure, and returns the axes.

Nodes are written as in `parameters_to_save`: "alpha", "b[2]", "B[1:3,]". Plots with a panel for each node return one
axes for one node and an array for several; of more than 12 nodes they show those slowest to converge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from ..errors import ModelError
from . import check_plots, panels, priors
from .check_plots import *  # noqa: F403
from .dag import draw_graph
from .panels import BLUE, INK, PALE, RED, dress, new_axes
from .predictive import Statistic, observations, paired
from .selection import select_columns
from .summary import quantiles
from .tidy import tails

if TYPE_CHECKING:
    from .fit import Fit

__all__ = [
    "autocorrelation",
    "caterpillar",
    "convergence",
    "density",
    "draw_graph",
    "pairs",
    "ppc_density",
    "ppc_stat",
    "prior_posterior",
    "rank",
    "ribbon",
    "trace",
]
__all__ += check_plots.__all__

_MOST_PANELS = 12
_MOST_PAIRS = 6
MOST_LABELS = 40
_MOST_POINTS = 3000
_MOST_BINS = 2000
_FEW_VALUES = 8


def trace(fit: Fit, *nodes: str, ax: Any = None) -> Any:
    """Each chain's draws against the iteration."""
    draws = fit.run.draws
    return _each(fit, nodes, ax, lambda ax, chains: panels.trace(ax, chains, draws.first_iteration, draws.thin))


def density(fit: Fit, *nodes: str, by_chain: bool = True, ax: Any = None) -> Any:
    """A density estimate, or bars for a node that takes a few whole numbers."""
    return _each(fit, nodes, ax, lambda ax, chains: panels.density(ax, chains if by_chain else chains.reshape(1, -1)))


def autocorrelation(fit: Fit, *nodes: str, max_lag: int = 40, ax: Any = None) -> Any:
    """Each chain's autocorrelation against the lag."""
    if max_lag < 1:
        raise ModelError(f"max_lag must be at least 1, not {max_lag}.")
    return _each(fit, nodes, ax, lambda ax, chains: panels.autocorrelation(ax, chains, max_lag))


def rank(fit: Fit, *nodes: str, ax: Any = None) -> Any:
    """Each chain's histogram of ranks among all draws, which is flat when the chains agree."""
    return _each(fit, nodes, ax, panels.rank)


def caterpillar(fit: Fit, *nodes: str, width: float = 0.95, sort: bool = False, ax: Axes | None = None) -> Axes:
    """Each node's median with its 50% and `width` intervals; in order of median if `sort`."""
    columns = _columns(fit, nodes)
    low, high = tails(width)
    figures = quantiles(fit.run.draws.values, [0.5, 0.25, 0.75, low, high], columns)
    order = np.argsort(figures[0], kind="stable") if sort else np.arange(len(columns))
    median, *ends = figures[:, order]
    rows, few = np.arange(len(columns)), len(columns) <= MOST_LABELS
    ax = ax or new_axes(size=(6.4, 1.2 + 0.24 * len(rows) if few else 6))[0, 0]
    ax.hlines(rows, ends[2], ends[3], color=BLUE if few else PALE, lw=1.2 if few else 0.8)
    ax.hlines(rows, ends[0], ends[1], color=BLUE, lw=3.5 if few else 0.8)
    ax.plot(median, rows, "o", color=INK, mfc="white" if few else INK, ms=5 if few else 1)
    labelled = rows if few else np.linspace(0, len(rows) - 1, 12).astype(int)
    ax.set_yticks(labelled, [fit.sims.names[k] for k in columns[order[labelled]]])
    margin = 0.7 + 0.01 * len(rows)
    ax.set_ylim(rows[-1] + margin, -margin)
    return dress(ax, xlabel=f"median, with 50% and {_percent(width)} intervals")


def pairs(fit: Fit, *nodes: str, ax: Any = None) -> np.ndarray:
    """A square of axes: scatter plots below the diagonal, densities on it and correlations above. At most 6 nodes."""
    columns, note = _slowest(fit, _columns(fit, nodes), _MOST_PAIRS)
    count = len(columns)
    side = max(4.5, 1.9 * count)
    axes = (new_axes(count, count, (side, side), sharex="col") if ax is None else given_axes(ax, count**2)).reshape(
        count, -1
    )
    samples = fit.run.draws.values[:, :, columns].reshape(-1, count).T
    points = samples[:, :: ceil(samples.shape[1] / _MOST_POINTS)]
    with np.errstate(all="ignore"):
        correlation = np.corrcoef(samples)
    for (row, column), cell in np.ndenumerate(axes):
        if row == column:
            panels.density(cell, samples[[row]])
            cell.set(yticks=[], ylabel="")
        elif row > column:
            cell.plot(points[column], points[row], ".", color=BLUE, ms=3, mew=0, alpha=0.3, rasterized=True)
            cell.yaxis.set_major_locator(MaxNLocator(4))
            cell.tick_params(labelleft=column == 0)
            dress(cell)
        else:
            if np.isfinite(value := correlation[row, column]):
                size = 10 + 5 * abs(value)
                cell.text(0.5, 0.5, f"r = {value:z.2f}", size=size, ha="center", va="center", transform=cell.transAxes)
            cell.set_axis_off()
    for k, column in enumerate(columns):
        axes[-1, k].tick_params(axis="x", labelrotation=45)
        axes[-1, k].set_xlabel(fit.sims.names[column])
        axes[k, 0].set_ylabel(fit.sims.names[column])
    if note and ax is None:
        axes[0, 0].figure.suptitle(note)
    return axes


def ribbon(
    fit: Fit,
    node: str | np.ndarray,
    x: ArrayLike,
    y: str | ArrayLike | None = None,
    *,
    width: float | Sequence[float] = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The median of a vector node against `x`, with its credible band, over the data `y` (values or a name).

    `node` is a saved node's name, or the draws that `fit.predict` gave.
    """
    if isinstance(node, str):
        values, columns = fit.run.draws.values, _columns(fit, [node])
    elif np.ndim(node) < 2:
        raise ModelError("ribbon needs a node's name, or draws shaped (draws, elements) as fit.predict gives them.")
    else:
        values, node = np.reshape(node, (1, len(node), -1), order="F"), "prediction"
        columns = np.arange(values.shape[2])
    along = _one_each(x, "x", node, len(columns))
    data = None if y is None else _one_each(observations(fit, y) if isinstance(y, str) else y, "y", node, len(columns))
    widths = sorted(np.atleast_1d(width).tolist(), reverse=True)
    order = np.argsort(along, kind="stable")
    levels = [0.5] + [level for share in widths for level in tails(share)]
    median, *ends = quantiles(values, levels, columns)[:, order]
    ax = ax or new_axes()[0, 0]
    for k, share in enumerate(widths):
        label = f"{_percent(share)} interval"
        ax.fill_between(along[order], *ends[2 * k : 2 * k + 2], color=BLUE, alpha=0.2 + 0.1 * k, lw=0, label=label)
    source = "prior" if fit.model and fit.model.prior_only else "posterior"
    ax.plot(along[order], median, color=BLUE, lw=2, label=f"{source} median")
    if data is not None:
        opacity = float(np.clip(6 / np.sqrt(len(data)), 0.1, 0.8))
        ax.plot(along, data, "o", color=INK, ms=4, mew=0, alpha=opacity, label="data", zorder=1.5)
    _legend(ax)
    return dress(ax, xlabel=str(getattr(x, "name", None) or "x"), ylabel=node)


def ppc_stat(
    fit: Fit,
    name: str,
    stat: Statistic = np.mean,
    *,
    binwidth: float | None = None,
    yrep: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A histogram of a statistic over the replicates of `name`, with its observed value and the tail probability."""
    check = fit.ppc(name, stat, yrep)
    values = check.replicated[np.isfinite(check.replicated)]
    edges = _bins(values, binwidth)
    ax = ax or new_axes()[0, 0]
    ax.hist(values, edges.tolist(), color=PALE, edgecolor="white", lw=0.5, label="replicates")
    ax.axvline(check.observed, ymax=0.88, color=INK, lw=2, label=f"observed: {check.observed:.4g}")
    ax.plot([], [], " ", label=f"P(replicate ≥ observed) = {check.at_least:.3f}")
    _legend(ax)
    called = getattr(stat, "__name__", "")
    return dress(ax, xlabel=f"{called if called.isidentifier() else 'statistic'}({name})", ylabel="replicates")


def ppc_density(fit: Fit, name: str, *, count: int = 50, yrep: str | None = None, ax: Axes | None = None) -> Axes:
    """The density of the data over those of `count` evenly spaced replicates."""
    if count < 1:
        raise ModelError(f"count must be at least 1, not {count}.")
    data, replicates = paired(fit, name, yrep)
    chosen = replicates[np.linspace(0, len(replicates) - 1, min(count, len(replicates))).astype(int)]
    samples = np.vstack([data.ravel(), chosen.reshape(len(chosen), -1)])
    grid, heights, whole = panels.curves(samples, _FEW_VALUES, cover=data[np.isfinite(data)])
    ax = ax or new_axes()[0, 0]
    lines = [np.column_stack([grid, height]) for height in heights[1:]]
    ax.add_collection(LineCollection(lines, color=BLUE, lw=0.7, alpha=0.25, label=f"{len(lines)} replicates"))
    ax.plot(grid, heights[0], color=INK, lw=2, marker="o" if whole else "", label="observed")
    panels.label_density(ax, whole, ticks=8)
    _legend(ax)
    return dress(ax, xlabel=name)


def prior_posterior(fit: Fit, *nodes: str, ax: Any = None) -> Any:
    """Each node's prior under its posterior, with the share of the two that overlaps.

    By default, of the first 12 saved nodes whose priors are fixed.
    """
    columns = priors.columns_of(fit, nodes)
    note = f"The first {_MOST_PANELS} of {len(columns):,} nodes" * (ax is None and len(columns) > _MOST_PANELS)
    columns = columns[:_MOST_PANELS] if note else columns
    found = iter(priors.contrasts(fit, columns))
    return _panels(fit, columns, note, ax, lambda ax, _: next(found).draw(ax))


def convergence(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Every node's R-hat against its ESS, with the limits that each must meet. An R-hat above 3 is drawn at 3."""
    found = fit.diagnostics
    ax = ax or new_axes()[0, 0]
    for nodes, colour, label in [(found.judged & ~found.failing, BLUE, "converged"), (found.failing, RED, "not yet")]:
        points = found.ess[nodes], np.minimum(found.rhat[nodes], 3)
        ax.plot(*points, "o", color=colour, ms=4, mew=0, alpha=0.6, label=f"{label}: {nodes.sum():,}", rasterized=True)
    ax.axhline(found.targets.rhat, color="0.5", lw=0.8, ls="--")
    ax.axvline(found.targets.ess, color="0.5", lw=0.8, ls="--")
    ax.set_xscale("log")
    ax.set_xlim(np.fmin(found.min_ess / 1.5, 100), 1.5 * np.fmax.reduce(found.ess, initial=1000))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    _legend(ax)
    return dress(ax, xlabel="effective sample size", ylabel="R-hat")


def _columns(fit: Fit, nodes: Sequence[str]) -> np.ndarray:
    """The columns of the nodes; by default of all but the deviance."""
    nodes = nodes or [name for name in fit.sims.list if name != "deviance"] or list(fit.sims.list)
    if not nodes or not fit.run.draws.values.size:
        raise ModelError("This fit has no draws to plot.")
    return select_columns(fit.run.draws, nodes)


def _slowest(fit: Fit, columns: np.ndarray, limit: int) -> tuple[np.ndarray, str]:
    """At most `limit` of the columns, and a note if some were left out."""
    if len(columns) <= limit:
        return columns, ""
    slowest = np.argsort(-fit.diagnostics.shortfall[columns], kind="stable")[:limit]
    return columns[np.sort(slowest)], f"The {limit} slowest to converge of {len(columns):,} nodes"


def _each(fit: Fit, nodes: Sequence[str], ax: Any, draw: Callable[[Axes, np.ndarray], None]) -> Any:
    """A panel for each node."""
    columns = _columns(fit, nodes)
    return _panels(fit, *(_slowest(fit, columns, _MOST_PANELS) if ax is None else (columns, "")), ax, draw)


def _panels(fit: Fit, columns: np.ndarray, note: str, ax: Any, draw: Callable[[Axes, np.ndarray], None]) -> Any:
    if ax is not None:
        axes = given_axes(ax, len(columns))
    else:
        across = 1 if len(columns) == 1 else 2 if len(columns) in (2, 4) else 3
        down = ceil(len(columns) / across)
        axes = new_axes(down, across, (6.4, 3.4) if across == 1 else (3.8 * across, 2.3 * down + 0.6)).ravel()
        for spare in axes[len(columns) :]:
            spare.remove()
        axes = axes[: len(columns)]
    for cell, column in zip(axes, columns, strict=True):
        draw(cell, fit.run.draws.values[:, :, column])
        cell.set_title(fit.sims.names[column])
    if ax is None:
        figure, (handles, labels) = axes[0].figure, axes[0].get_legend_handles_labels()
        if note:
            figure.suptitle(note)
        if 1 < len(handles) <= len(panels.COLOURS):
            legend = figure.legend(handles, labels, loc="outside lower center", ncols=len(handles), frameon=False)
            for line in legend.get_lines():
                line.set_linewidth(2)
    return axes[0] if len(axes) == 1 else axes


def given_axes(ax: Any, count: int) -> np.ndarray:
    axes = np.ravel(np.array(ax, dtype=object))
    if len(axes) != count:
        raise ModelError(f"This plot needs {count} axes, and ax has {len(axes)}.", hint="Name fewer nodes, or omit ax.")
    return axes


def _one_each(values: ArrayLike, argument: str, node: str, count: int) -> np.ndarray:
    flat = np.ravel(values, order="F")
    if len(flat) != count:
        raise ModelError(f"{argument} has {len(flat)} values, but {node} has {count} saved elements.")
    return flat


def _bins(values: np.ndarray, binwidth: float | None) -> np.ndarray:
    """Edges that fall between the values of a discrete statistic, so that every bin covers equally many."""
    distinct = np.unique(values) if len(values) else np.zeros(1)
    low, high = panels.span(values) if len(values) else (0, 0)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 1e-9 * np.abs(distinct).max()]
    step = gaps.min() if len(gaps) else 1.0
    if binwidth is None:
        binwidth = step * max(1, round((high - low) / 30 / step))
    if not binwidth > (high - low) / _MOST_BINS:
        raise ModelError(f"binwidth must be above {(high - low) / _MOST_BINS:.3g} for this statistic, not {binwidth}.")
    start = np.floor(low / binwidth) * binwidth if binwidth >= 2 * step else low
    start = distinct[0] + (np.round((start - distinct[0]) / step) - 0.5) * step
    return start + binwidth * np.arange(int((high - start) / binwidth) + 2)


def _legend(ax: Axes) -> None:
    """In a strip added above the data, where it hides neither them nor a title."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.15 * (high - low))
    spacing = {"handlelength": 1.2, "columnspacing": 1.2, "handletextpad": 0.5, "borderaxespad": 0.3}
    ax.legend(loc="upper left", ncols=4, fontsize="small", edgecolor="0.85", framealpha=1, **spacing)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
