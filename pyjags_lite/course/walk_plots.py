"""Pictures of a Metropolis walk: accepted points are black, rejected ones red, and the proposal orange."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Ellipse

from ..errors import ModelError
from ..results import panels
from ..results.panels import BLUE, PALE, dress, new_axes
from .grid_plots import enclosing
from .target import position

if TYPE_CHECKING:
    from .walk import Walk

BLACK, RED, ORANGE = "black", "#D7191C", "#F29400"
_CIRCLES, _MESH = 3, 90


def path(walk: Walk, names: tuple[str, ...], steps: int, ax: Axes | None) -> Axes:
    kept = [position(name, walk.names) for name in names or walk.names[:2]]
    if len(kept) > 2:
        raise ModelError(f"A walk is drawn for one unknown or two, not {len(kept)}.")
    ax = ax or new_axes(size=(5.5, 5) if len(kept) == 2 else (6.4, 3.6))[0, 0]
    visited, proposals = walk.path[: steps + 1, kept], walk.proposals[:steps, kept]
    rejected, labels = ~walk.accepted[:steps], [walk.names[k] for k in kept]
    if len(kept) == 1:
        time = np.arange(len(visited))
        visited, proposals = np.column_stack([time, visited]), np.column_stack([time[1:], proposals])
        labels.insert(0, "step")
    else:
        centres = np.unique(visited[np.linspace(0, len(visited) - 1, _CIRCLES).astype(int)], axis=0)
        for centre in centres:
            ax.add_patch(Ellipse(centre, *2 * walk.sd[kept], fill=False, color=ORANGE, lw=1.6, zorder=4))
        ax.plot([], [], "o", mfc="none", color=ORANGE, ms=8, label="proposal, 1 sd")
        if len(walk.names) == 2 and not walk.target.whole.any():
            _contours(ax, walk, kept)
    misses = np.stack([visited[:-1], proposals], axis=1)[rejected]
    ax.add_collection(LineCollection(list(misses), color=RED, lw=0.4, alpha=0.2))
    ax.plot(*proposals[rejected].T, "o", color=RED, ms=3.5, mew=0, alpha=0.8, label="rejected")
    ax.plot(*visited.T, color=BLACK, lw=0.6, alpha=0.5)
    ax.plot(*visited[np.append(True, ~rejected)].T, "o", color=BLACK, ms=3.5, mew=0, label="accepted")
    ax.legend(loc="upper left", fontsize="small", edgecolor="0.85", framealpha=0.9, handletextpad=0.2)
    return dress(ax, xlabel=labels[0], ylabel=labels[1], title=f"{walk.acceptance:.0%} accepted")


def _contours(ax: Axes, walk: Walk, kept: list[int]) -> None:
    """Of the target, over a window that grows until it holds them, since a slow walk sees only part of it."""
    low, high = walk.path.min(axis=0) - walk.sd / 10, walk.path.max(axis=0) + walk.sd / 10
    for _ in range(10):
        mesh = np.stack(np.meshgrid(*np.linspace(low, high, _MESH).T, indexing="ij"), axis=-1)
        heights = walk.target(mesh.reshape(-1, 2)).reshape(_MESH, _MESH)
        if heights.max() == -np.inf:
            return
        density = np.exp(heights - heights.max())
        open_ends = np.array([density.max(axis=1), density.max(axis=0)])[:, [0, -1]] > 0.003
        if not open_ends.any():
            break
        low, high = low - open_ends[:, 0] * (high - low) / 2, high + open_ends[:, 1] * (high - low) / 2
    levels = np.unique(enclosing(density, density, [0.99, 0.9, 0.7, 0.4, 0.1]))
    ax.contour(mesh[..., kept[0]], mesh[..., kept[1]], density, levels, colors=BLUE, linewidths=0.9, alpha=0.7)
    ax.use_sticky_edges = False


def step(walk: Walk, t: int, name: str | None, ax: Axes | None) -> Axes:
    """With several unknowns, the target is cut along the line from the current point to the proposed one."""
    k = position(name or walk.names[0], walk.names)
    here, jump, sd = walk.path[t], walk.proposals[t] - walk.path[t], walk.sd[k]
    current, proposed = here[k], walk.proposals[t, k]
    ends = [current - 3 * sd, current + 3 * sd, proposed, *np.quantile(walk.path[:, k], [0.001, 0.999])]
    along = np.union1d(np.linspace(min(ends), max(ends), 400), [current, proposed])
    along = np.unique(np.round(along)) if walk.target.whole[k] else along
    direction = jump / jump[k] if jump[k] else np.eye(len(jump))[k]
    line = here + np.outer(along - current, direction)
    heights = walk.target(np.where(walk.target.whole, np.round(line), line))
    density = np.exp(heights - heights.max())
    ax = ax or new_axes()[0, 0]
    ax.fill_between(along, density, color=PALE, alpha=0.5, lw=0)
    ax.plot(along, density, color=BLUE, label="target" if len(jump) == 1 else "target, along the move")
    ax.plot(along, 0.4 * np.exp(-0.5 * ((along - current) / sd) ** 2), color=ORANGE, lw=2, label="proposal")
    accepted, tops = walk.accepted[t], np.interp([current, proposed], along, density)
    colour = BLACK if accepted else RED
    ax.vlines([current, proposed], 0, tops, colors=[BLACK, colour], linestyles=":", lw=1.2)
    ax.plot(current, tops[0], "o", color=BLACK, mfc="white", ms=8, zorder=5, label=f"current: {current:.4g}")
    ax.plot(proposed, tops[1], "o", color=colour, ms=8, zorder=5, clip_on=False, label=f"proposed: {proposed:.4g}")
    arrow = {"arrowstyle": "->", "color": colour, "shrinkA": 6, "shrinkB": 6}
    ax.annotate("", (proposed, tops[1]), (current, tops[0]), arrowprops=arrow)
    ratio = f"ratio {walk.ratios[t]:.3g}"
    reason = f"{ratio} ≥ 1" if walk.ratios[t] >= 1 else f"{ratio} {'>' if accepted else '<'} u = {walk.uniforms[t]:.3g}"
    ax.set(ylim=(0, 1.35), yticks=[])
    ax.legend(loc="upper center", ncols=2, fontsize="small", frameon=False, columnspacing=1)
    title = f"Step {t + 1}: {'accept' if accepted else 'reject'}\n{reason}"
    return dress(ax, xlabel=walk.names[k], ylabel="density, not to one scale", title=title)


def autocorrelation(walk: Walk, name: str | None, max_lag: int, ax: Axes | None) -> Axes:
    k = position(name or walk.names[0], walk.names)
    ax = ax or new_axes(size=(6.4, 3.4))[0, 0]
    panels.autocorrelation(ax, walk.path[None, :, k], max_lag)
    return dress(ax, xlabel="lag", ylabel=f"autocorrelation of {walk.names[k]}")
