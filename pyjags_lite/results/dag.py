"""Draw a model's variables, arrows and plates with Matplotlib alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Ellipse, FancyBboxPatch, Patch, Rectangle
from matplotlib.textpath import text_to_path

from ..errors import ModelError
from .panels import BLUE, INK, PALE

if TYPE_CHECKING:
    import networkx as nx

_STYLES: dict[str, dict[str, Any]] = {
    "unknown": {"facecolor": "white", "edgecolor": INK},
    "observed": {"facecolor": PALE, "edgecolor": BLUE},
    "deterministic": {"facecolor": "white", "edgecolor": "0.4", "linestyle": (0, (3, 2))},
    "forward": {"facecolor": "#FCE9C4", "edgecolor": "#B87F00"},
    "data": {"facecolor": "0.92", "edgecolor": "0.55"},
}
_NODE_POINTS, _PLATE_POINTS, _KEY_POINTS = 11, 9, 8
_BENDS = (0, 0.12, -0.12, 0.22, -0.22, 0.35, -0.35, 0.5, -0.5, 0.7, -0.7)
_ALONG = np.linspace(0, 1, 200)
_ARROW = "0.3"
# Inches.
_LARGEST_FIGURE = 60
_KEY_HEIGHT, _KEY_ENTRY = 0.4, 1.05


def draw_graph(graph: nx.DiGraph, ax: Axes | Figure | None = None) -> Axes:
    """Draw a graph with one vertex for each variable. It may have cycles.

    A vertex has a `kind` (data, observed, unknown, forward or deterministic), a `label` such as "y[i]", and `plates`:
    its loops, such as "i in 1:n", outermost first. An empty figure given as `ax` is resized to suit the drawing.
    """
    from .layout import NODE_HEIGHT, Layout

    if not len(graph):
        raise ModelError("The model has no variables to draw.")
    kinds = [kind for _, kind in graph.nodes(data="kind")]
    if strange := [kind for kind in kinds if kind not in _STYLES]:
        raise ModelError(f"A vertex's kind must be one of {', '.join(_STYLES)}, not {strange[0]!r}.")
    labels = [str(label or vertex) for vertex, label in graph.nodes(data="label")]
    boxed = np.array(kinds) == "data"
    text_widths = np.array([_text_width(label, _NODE_POINTS) for label in labels])
    widths = np.maximum(NODE_HEIGHT, np.where(boxed, text_widths + 0.2, 1.12 * text_widths + 0.24))
    loops = {label for _, plates in graph.nodes(data="plates", default=()) for label in plates}
    recursive = np.array([graph.has_edge(vertex, vertex) for vertex in graph])
    layout = Layout(graph, widths + 0.4 * recursive, {label: _text_width(label, _PLATE_POINTS) for label in loops})
    sizes = np.column_stack([widths, np.where(boxed, 0.75, 1) * NODE_HEIGHT])
    arrows = _arrows(graph, layout.centres, sizes / 2, boxed)

    corners = np.reshape([box[1:] for box in layout.boxes], (-1, 2))
    points = np.vstack([layout.centres - sizes / 2, layout.centres + sizes / 2, corners, *arrows])
    present = [kind for kind in _STYLES if kind in kinds]
    ax, scale = _frame(ax, points, _KEY_ENTRY * len(present))

    def write(x: float, y: float, text: str, points: float, **style: Any) -> None:
        ax.text(x, y, text, size=points * scale, parse_math=False, zorder=4, in_layout=False, **style)

    for label, left, bottom, right, top in layout.boxes:
        plate: dict[str, Any] = {"boxstyle": "round,pad=0,rounding_size=0.08", "fc": (0, 0, 0, 0.025), "ec": "0.55"}
        ax.add_artist(FancyBboxPatch((left, bottom), right - left, top - bottom, lw=0.9 * scale, **plate))
        write(right - 0.08, bottom + 0.05, label, _PLATE_POINTS, color="0.3", ha="right", va="bottom")
    for (x, y), (width, height), label, kind in zip(layout.centres, sizes, labels, kinds, strict=True):
        style: dict[str, Any] = _STYLES[kind] | {"lw": 1.1 * scale, "zorder": 3}
        if kind == "data":
            ax.add_artist(Rectangle((x - width / 2, y - height / 2), width, height, **style))
        else:
            ax.add_artist(Ellipse((x, y), width, height, **style))
        write(x, y, label, _NODE_POINTS, color=INK, ha="center", va="center_baseline")
    ax.add_collection(LineCollection(arrows, color=_ARROW, lw=scale, zorder=2), autolim=False)
    ax.add_collection(PolyCollection([_head(arrow) for arrow in arrows], color=_ARROW, lw=0, zorder=2), autolim=False)
    key = [Patch(label=kind, **_STYLES[kind]) for kind in present]
    ax.legend(
        handles=key,
        loc="lower center",
        ncols=len(key),
        frameon=False,
        fontsize=_KEY_POINTS * scale,
        handlelength=1.4,
        columnspacing=1.2,
    ).set_in_layout(False)
    return ax


def _text_width(text: str, points: float) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=points), ismath=False)[0] / 72


def _frame(ax: Axes | Figure | None, points: np.ndarray, key_width: float) -> tuple[Axes, float]:
    """Axes that hold the points and the key, and the factor by which the drawing shrinks or grows to fit them."""
    low, high = points.min(axis=0) - [0.15, 0.15 + _KEY_HEIGHT], points.max(axis=0) + 0.15
    widen = np.array([max(0, key_width - (high - low)[0]) / 2, 0])
    low, high = low - widen, high + widen
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure()
    if isinstance(ax, Figure):
        ax.set_size_inches(*(high - low) * min(1, _LARGEST_FIGURE / (high - low).max()))
        ax = ax.add_axes((0, 0, 1, 1))
    room = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    return ax, float((room / (high - low)).min())


def _arrows(graph: nx.DiGraph, centres: np.ndarray, radii: np.ndarray, boxed: np.ndarray) -> list[np.ndarray]:
    """Each edge as points from rim to rim, bent as little as will clear the other vertices."""
    number = {vertex: k for k, vertex in enumerate(graph)}

    def inside(path: np.ndarray, vertices: Any, clearance: float) -> np.ndarray:
        x, y = (np.abs(path[:, None] - centres[vertices]) / (radii[vertices] + clearance)).T
        return np.where(boxed[vertices, None], np.maximum(x, y), np.hypot(x, y)) < 1

    arrows = []
    for parent, child in graph.edges:
        ends = [number[parent], number[child]]
        tail, head = centres[ends]
        if parent == child:
            turn = np.pi * (1 - 2 * _ALONG)
            path = tail + [radii[ends[0], 0] + 0.03, 0] + 0.16 * np.column_stack([np.cos(turn), np.sin(turn)])
        else:
            reach = radii + 0.4 * np.hypot(*(head - tail))
            near = ((centres + reach > np.minimum(tail, head)) & (centres - reach < np.maximum(tail, head))).all(axis=1)
            near[ends] = False
            # Two edges between one pair bend to the same hand, and so part.
            path, fewest = tail, np.inf
            for bend in _BENDS[3::2] if graph.has_edge(child, parent) else _BENDS:
                curve = _curve(tail, head, bend)
                if (hits := inside(curve[::5], near, 0.05).any(axis=1).sum()) < fewest:
                    path, fewest = curve, hits
                if not hits:
                    break
        arrows.append(path[~inside(path, ends, 0.015).any(axis=0)])
    return arrows


def _curve(tail: np.ndarray, head: np.ndarray, bend: float) -> np.ndarray:
    along, step = _ALONG[:, None], head - tail
    return tail + along * step + 2 * bend * along * (1 - along) * [step[1], -step[0]]


def _head(arrow: np.ndarray) -> np.ndarray:
    tip = arrow[-1]
    behind = arrow[-2::-1] - tip
    back = behind[(np.hypot(*behind.T) > 0.1).argmax()]
    back *= 0.11 / np.hypot(*back)
    side = 0.35 * np.array([back[1], -back[0]])
    return np.array([tip - 0.12 * back, tip + back + side, tip + back - side])
