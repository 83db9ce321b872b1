"""Plots of a model's checks and ranks. Users reach them through `plots`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .panels import INK, dress, new_axes
from .ranking import Labels

if TYPE_CHECKING:
    from .fit import Fit

__all__ = ["rankogram"]

_MOST_NUMBERED, _MOST_NAMED = 12, 40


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
        ax.figure.colorbar(image, ax=ax, label="probability")
    named = np.arange(count) if count <= _MOST_NAMED else np.linspace(0, count - 1, 12).astype(int)
    ax.set_yticks(named, table.index[named], parse_math=False, size="small" if count > 25 else None)
    ax.xaxis.set_major_locator(MaxNLocator(_MOST_NUMBERED + 1, integer=True))
    return dress(ax, xlabel=f"rank, where 1 is the {best}")
