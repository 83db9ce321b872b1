"""Plots of a model's checks and ranks. Users reach them through `plots`."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..errors import ModelError
from .discrepancy import Discrepancy, GoodnessOfFit
from .panels import BLUE, INK, RED, dress, new_axes, span
from .ranking import Labels

if TYPE_CHECKING:
    from .fit import Fit

__all__ = ["leverage", "ppc_scatter", "rankogram", "residuals"]

_MOST_NUMBERED, _MOST_NAMED = 12, 40
_MOST_POINTS, _MOST_FLAGGED = 3000, 6
_POOR_FIT = 3  # a share of DIC beyond which an observation is named (Spiegelhalter et al. 2002)


def _dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str = BLUE, count: int | None = None) -> None:
    """The more there are, the smaller and fainter."""
    count = count or len(x)
    style: dict[str, Any] = {"ms": 5 if count < 300 else 3, "alpha": float(np.clip(15 / np.sqrt(count), 0.15, 0.8))}
    ax.plot(x, y, "o", color=colour, mew=0, rasterized=count > 1000, **style)


def ppc_scatter(fit: Fit, name: str, discrepancy: Discrepancy = "chi-square", *, ax: Axes | None = None) -> Axes:
    """A replicate's discrepancy against the data's, at each draw. The p-value is the share above the line."""
    return scatter(fit.ppc(name, discrepancy=discrepancy), ax or new_axes(size=(4.8, 4.8))[0, 0])


def scatter(check: GoodnessOfFit, ax: Axes) -> Axes:
    x, y = (values[:: ceil(len(values) / _MOST_POINTS)] for values in (check.observed, check.replicated))
    for side, colour in ((y >= x, BLUE), (y < x, RED)):
        _dots(ax, x[side], y[side], colour, len(x))
    ends = [*span(x), *span(y)]
    margin = 0.05 * (np.ptp(ends) or 1)
    limits = min(ends) - margin, max(ends) + margin
    ax.plot(limits, limits, color=INK, lw=1)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.locator_params(nbins=5)
    ratio = "" if np.isnan(check.c_hat) else f", c-hat = {check.c_hat:.2f}"
    ax.set_title(f"{check.name} of {check.variable}\np = {check.p_value:.3f}{ratio}", size="medium")
    return dress(ax, xlabel="data", ylabel="replicate")


def residuals(fit: Fit, name: str, x: ArrayLike | None = None, *, ax: Any = None) -> np.ndarray:
    """Two axes: the quantile residuals against normal quantiles, and against the expected values or a covariate `x`."""
    from scipy.special import betaincinv, ndtri

    from .plots import given_axes

    values = fit.residuals(name)
    along = fit._tails(name).expected if x is None else np.asarray(x, dtype=float)
    if along.shape not in (values.shape, values.shape[:1]):
        raise ModelError(f"x has shape {along.shape}, and needs that of {name}, {values.shape}, or of its first index.")
    seen = ~np.isnan(values)
    along, values, count = np.broadcast_to(along.T, values.T.shape).T[seen], values[seen], int(seen.sum())
    axes = new_axes(1, 2, (9, 4))[0] if ax is None else given_axes(ax, 2)

    quantiles = ndtri((np.arange(count) + 0.5) / count)
    some = np.unique(np.searchsorted(quantiles, np.linspace(quantiles[0], quantiles[-1], 200)).clip(0, count - 1))
    band = [ndtri(betaincinv(some + 1, count - some, level)) for level in (0.025, 0.975)]
    axes[0].fill_between(quantiles[some], *band, color="0.88", lw=0, label="pointwise 95% band")
    axes[0].axline((0, 0), slope=1, color=INK, lw=1)
    _dots(axes[0], quantiles, np.sort(values), count=min(count, 400))
    axes[0].legend(loc="upper left", frameon=False, fontsize="small")
    dress(axes[0], xlabel="normal quantile", ylabel=f"quantile residual of {name}")

    along, values = along[np.isfinite(along)], values[np.isfinite(along)]
    axes[1].axhline(0, color=INK, lw=1)
    _dots(axes[1], along, values, count=count)
    if (bins := min(len(values) // 10, 12)) > 2 and np.ptp(along):
        place = np.searchsorted(np.quantile(along, np.arange(1, bins) / bins), along)
        means = [(along[place == k].mean(), values[place == k].mean()) for k in np.unique(place)]
        axes[1].plot(*np.transpose(means), color=RED, lw=2, marker="o", ms=3, label="mean in bins")
        axes[1].legend(loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False, fontsize="small", borderpad=0)
    dress(axes[1], xlabel=f"expected {name}" if x is None else str(getattr(x, "name", None) or "x"))
    return axes


def leverage(fit: Fit, at: str = "parents", *, ax: Axes | None = None) -> Axes:
    """Each observation's leverage against its deviance residual. Along a parabola, all add the same to DIC."""
    table = fit.leverage(at).dropna()
    if table.empty:
        raise ModelError("No observation has a deviance residual, since none has a formula for its saturated model.")
    x, y = table["residual"].to_numpy(), table["leverage"].to_numpy()
    ax = ax or new_axes()[0, 0]
    for share in range(1, _POOR_FIT + 2):
        grid = np.linspace(-1, 1, 101) * np.sqrt(share - min(0, y.min()))
        ax.plot(grid, share - grid**2, color="0.6", lw=0.8, ls="-" if share == _POOR_FIT else "--")
        ax.text(0, share, f"{share}", ha="center", va="bottom", color="0.4", size="small")
    shares = x * x + y
    for side, colour in ((shares <= _POOR_FIT, BLUE), (shares > _POOR_FIT, RED)):
        _dots(ax, x[side], y[side], colour, len(x))
    ax.margins(x=0.1, y=0.07)
    ax.autoscale_view()
    size, named = np.array([np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())]), np.zeros((0, 2))
    for k in np.argsort(-shares)[:_MOST_FLAGGED]:
        if shares[k] > _POOR_FIT and (abs(named - [x[k], y[k]]) > size * [0.12, 0.05]).any(axis=1).all():
            ax.annotate(table.index[k], (x[k], y[k]), (0, 7), textcoords="offset points", ha="center", size="small")
            named = np.vstack([named, [x[k], y[k]]])
    return dress(ax, xlabel="deviance residual", ylabel="leverage")


def rankogram(fit: Fit, node: str, best: str = "lowest", *, labels: Labels = None, ax: Axes | None = None) -> Axes:
    """The probability of each rank for each element of a node, with the best on average at the top."""
    table = fit.ranks(node, best, labels=labels).sort_values("mean", kind="stable")
    shares, count = table.to_numpy()[:, :-2], len(table)
    ax = ax or new_axes(size=(6.4, min(1.4 + 0.45 * count, 6.4)))[0, 0]
    image = ax.imshow(shares, cmap="Blues", vmin=0, aspect="auto", extent=(0.5, count + 0.5, count - 0.5, -0.5))
    if count <= _MOST_NUMBERED:
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.55 * shares.max() else INK
            ax.text(column + 1, row, f"{share:.2f}", ha="center", va="center", color=colour, size="small")
    else:
        # The two ends are often all but certain, and would wash out the rest.
        image.set_clim(0, top := min(shares.max(), 2 * np.median(shares.max(axis=1))))
        ax.figure.colorbar(image, ax=ax, label="probability", extend="max" if top < shares.max() else "neither")
    named = np.arange(count) if count <= _MOST_NAMED else np.linspace(0, count - 1, 12).astype(int)
    ax.set_yticks(named, table.index[named], parse_math=False, size="small" if count > 25 else None)
    ax.xaxis.set_major_locator(MaxNLocator(_MOST_NUMBERED + 1, integer=True))
    return dress(ax, xlabel=f"rank, where 1 is the {best}")
