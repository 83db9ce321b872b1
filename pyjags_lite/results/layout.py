"""Place a graph's variables in rows, parents above children, with each plate a box around its own and no others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

import networkx as nx
import numpy as np

# Inches.
NODE_HEIGHT = 0.44
_ROW_GAP, _SIDE_GAP = 0.4, 0.22
_PLATE_MARGIN, _PLATE_FOOT = 0.13, 0.28

_PASSES = 12
_MOST_STARTS, _SEARCH_WORK = 40, 1200


@dataclass
class Plate:
    """`top` and `bottom` are rows; `members` are vertex numbers, those of inner plates included."""

    label: str
    inner: dict[str, Plate] = field(default_factory=dict)
    own: list[int] = field(default_factory=list)
    members: list[int] = field(default_factory=list)
    top: int = 0
    bottom: int = 0

    def descendants(self) -> Iterator[Plate]:
        for plate in self.inner.values():
            yield plate
            yield from plate.descendants()

    def margins(self) -> tuple[float, float]:
        """How far the box reaches above its top row and below its bottom row."""
        inner = [(plate, *plate.margins()) for plate in self.inner.values()]
        above = max((above for plate, above, _ in inner if plate.top == self.top), default=0)
        below = max((below for plate, _, below in inner if plate.bottom == self.bottom), default=0)
        return above + _PLATE_MARGIN, below + _PLATE_FOOT


class Layout:
    """`centres` holds each vertex's (x, y), and `boxes` each plate's (label, left, bottom, right, top)."""

    def __init__(self, graph: nx.DiGraph, widths: np.ndarray, label_widths: Mapping[str, float]) -> None:
        number = {vertex: k for k, vertex in enumerate(graph)}
        self._widths, self._label_widths = widths, label_widths
        self._edges = np.array([(number[a], number[b]) for a, b in graph.edges if a != b], dtype=int).reshape(-1, 2)
        row_of = _rows(graph)
        self._rows = np.array([row_of[vertex] for vertex in graph])
        self._root = self._nest([graph.nodes[vertex].get("plates", ()) for vertex in graph])
        levels = self._levels()
        self._y = levels[self._rows]
        x = self._search()
        self.centres = np.column_stack([x, self._y])
        self.boxes = []
        for plate in self._root.descendants():
            (left, right), (above, below) = self._extent(plate, x), plate.margins()
            top, bottom = levels[plate.top] + NODE_HEIGHT / 2 + above, levels[plate.bottom] - NODE_HEIGHT / 2 - below
            self.boxes.append((plate.label, left, bottom, right, top))

    def _nest(self, paths: list[tuple[str, ...]]) -> Plate:
        root = Plate("")
        for vertex, path in enumerate(paths):
            plate = root
            for label in path:
                plate = plate.inner.setdefault(label, Plate(label))
                plate.members.append(vertex)
            plate.own.append(vertex)
        for plate in root.descendants():
            plate.top, plate.bottom = self._rows[plate.members].min(), self._rows[plate.members].max()
        return root

    def _levels(self) -> np.ndarray:
        """The height of each row, with room for the plates that end and begin between rows."""
        above, below = np.zeros((2, self._rows.max() + 1))
        for plate in self._root.descendants():
            up, down = plate.margins()
            above[plate.top], below[plate.bottom] = max(above[plate.top], up), max(below[plate.bottom], down)
        gaps = np.maximum(_ROW_GAP, below[:-1] + above[1:] + _SIDE_GAP)
        return -np.cumsum([0, *(gaps + NODE_HEIGHT)])

    def _search(self) -> np.ndarray:
        """From several starts, pull each vertex towards its neighbours; keep the tidiest result."""
        count = len(self._rows)
        ends, others = self._edges.ravel(), self._edges[:, ::-1].ravel()
        degree = np.bincount(ends, minlength=count)
        random = np.random.default_rng(0)
        results = []
        for start in range(int(np.clip(_SEARCH_WORK // count, 1, _MOST_STARTS))):
            x = random.permutation(count) / 2 if start else np.arange(count) / 2
            for _ in range(_PASSES):
                x = (x / 2 + np.bincount(ends, x[others], count)) / (degree + 0.5)
                x += (x.mean() - x) / 10
                self._separate(self._root, x)
            results.append(x)
        return min(results, key=self._untidiness) if len(results) > 1 else results[0]

    def _separate(self, plate: Plate, x: np.ndarray) -> None:
        """Move the plate's vertices and inner plates apart wherever they share a row, keeping their order."""
        items = [([k], x[k], self._widths[k] / 2, self._rows[k], self._rows[k]) for k in plate.own]
        for inner in plate.inner.values():
            self._separate(inner, x)
            left, right = self._extent(inner, x)
            items.append((inner.members, (left + right) / 2, (right - left) / 2, inner.top, inner.bottom))
        items.sort(key=lambda item: item[1])
        # Pushing right and pushing left each leave no overlap, and so does their mean.
        for sign in (1, -1):
            reached: dict[int, float] = defaultdict(lambda: -np.inf)
            for members, centre, half, top, bottom in items[::sign]:
                rows = range(top, bottom + 1)
                place = max(sign * centre, max(reached[row] for row in rows) + _SIDE_GAP + half)
                reached.update(dict.fromkeys(rows, place + half))
                x[members] += (sign * place - centre) / 2

    def _extent(self, plate: Plate, x: np.ndarray) -> tuple[float, float]:
        sides = [(x[k] - self._widths[k] / 2, x[k] + self._widths[k] / 2) for k in plate.own]
        sides += [self._extent(inner, x) for inner in plate.inner.values()]
        left, right = min(side[0] for side in sides), max(side[1] for side in sides)
        margin = _PLATE_MARGIN + max(0, self._label_widths[plate.label] - (right - left)) / 2
        return left - margin, right + margin

    def _untidiness(self, x: np.ndarray) -> float:
        """Crossings, edges through vertices, and sideways travel."""
        points = x + 1j * self._y
        tail, head = points[self._edges.T][:, :, None]
        relative = (points - tail) / (head - tail)
        sides = relative.imag[:, self._edges.T]
        straddles = sides[:, 0] * sides[:, 1] < -1e-9
        near = np.abs(relative.imag * np.abs(head - tail)) < self._widths / 2
        pierced = near & (relative.real > 0.01) & (relative.real < 0.99)
        return (
            (straddles & straddles.T).sum() / 2 + pierced.sum() + 0.3 * (np.abs((head - tail).real).sum() + np.ptp(x))
        )


def _rows(graph: nx.DiGraph) -> dict[Hashable, int]:
    """Each vertex sits just above its highest child. Edges that close a recursion point up."""
    # Reverse depth-first finishing order is topological in all but those edges. Starting the search from
    # deterministic vertices puts `mu[t]` above `y[t]` when each feeds the other.
    search = nx.DiGraph()
    search.add_nodes_from(
        sorted(graph, key=lambda v: (graph.in_degree(v) > 0, graph.nodes[v]["kind"] != "deterministic"))
    )
    search.add_edges_from(graph.edges)
    order = list(nx.dfs_postorder_nodes(search))[::-1]
    rows: dict[Hashable, int] = {}
    for vertex in order:
        rows[vertex] = max((rows[parent] + 1 for parent in graph.predecessors(vertex) if parent in rows), default=0)
    for vertex in reversed(order):
        below = [rows[child] - 1 for child in graph.successors(vertex) if rows[child] > rows[vertex]]
        rows[vertex] = min(below, default=rows[vertex])
    return rows
