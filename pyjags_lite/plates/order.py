"""Put steps in order, and follow dependence through them.

networkx orders whole steps. Only steps that feed each other are looked at row by row, as a sparse matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np

from ..expr import DUMP
from ..native.builder import Value, Variable, leave_if, loop, repeat, when
from ..native.driver import Driver, Fields
from ..native.jit import STATE
from .steps import L, Link, Linked, Recursion, addresses_of, touching
from .tables import Cells, number, starts_of


class CycleError(Exception):
    """Its argument lists the addresses on a cycle, each a parent of the next."""


def step_graph(steps: Sequence[Linked], size: int) -> nx.DiGraph:
    """An edge from each step to those that read what it writes, or that write there after it."""
    writer = np.full(size, -1, dtype=np.int32)
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(steps)))

    def writers(links: Sequence[Link]) -> list[int]:
        found = {int(writer[touched]) for touched in links if isinstance(touched, int)}
        for touched in links:
            if not isinstance(touched, int):
                found.update(np.flatnonzero(np.bincount(writer[addresses_of(touched)] + 1)) - 1)
        return sorted(int(k) for k in found if k >= 0)

    for k, step in enumerate(steps):
        graph.add_edges_from((earlier, k) for earlier in writers(step.writes))
        for touched in step.writes:
            writer[addresses_of(touched)] = k
        writer[: DUMP + 1] = -1
    for k, step in enumerate(steps):
        graph.add_edges_from((source, k) for source in writers(step.reads))
    return graph


def components(graph: nx.DiGraph) -> list[list[list[Any]]]:
    """The strongly connected components, in generations that depend only on earlier ones."""
    condensed = nx.condensation(graph)
    generations = nx.topological_generations(condensed)
    return [sorted(sorted(condensed.nodes[k]["members"]) for k in generation) for generation in generations]


def generations(steps: Sequence[L], size: int) -> list[list[L | Recursion[L]]]:
    graph = step_graph(steps, size)
    return [
        [
            _unwind([steps[k] for k in group])
            if graph.has_edge(group[0], group[0]) or len(group) > 1
            else steps[group[0]]
            for group in generation
        ]
        for generation in components(graph)
    ]


def in_order(steps: Sequence[L], size: int) -> list[L | Recursion[L]]:
    return [item for generation in generations(steps, size) for item in generation]


@Driver
def _search(s: Fields, seeds: Value) -> None:
    """Breadth first, from the vertices at the head of the queue. The state is 1 at those that have been reached."""
    head, tail = Variable(0), Variable(seeds)
    with repeat():
        leave_if(head.value == tail.value)
        vertex = s.queue[head.value]
        head.value += 1
        with loop(s.ends[vertex], s.ends[vertex + 1]) as k, when(STATE[child := s.children[k]] == 0.0):
            STATE[child], s.queue[tail.value] = 1.0, child
            tail.value += 1


class RowGraph:
    """Dependence row by row. The vertices are each step's rows, then shared sets of addresses, then addresses."""

    def __init__(self, steps: Sequence[Linked]) -> None:
        sizes = np.array([step.rows for step in steps], dtype=np.int64)
        self.offsets, self.rows = starts_of(sizes), int(sizes.sum())
        pairs: list[tuple[np.ndarray, np.ndarray, bool]] = []  # addresses, vertices, and whether the vertices write
        sets: list[tuple[np.ndarray, np.ndarray]] = []
        extra = self.rows
        for offset, step in zip(self.offsets, steps, strict=True):
            rows = np.arange(offset, offset + step.rows)
            for touched in step.writes:
                row, addresses = touched.flat() if isinstance(touched, Cells) else (rows - offset, touched)
                pairs.append((np.broadcast_to(addresses, row.shape), row + offset, True))
            if uniform := [touched for touched in step.reads if isinstance(touched, int)]:
                pairs.append((np.array(uniform), np.full(len(uniform), extra), False))
                sets.append((np.full(step.rows, extra), rows))
                extra += 1
            for touched in step.reads:
                if isinstance(touched, np.ndarray):
                    pairs.append((touched, rows, False))
                elif isinstance(touched, Cells):
                    which, distinct = touched.shared()
                    row, addresses = distinct.flat()
                    pairs.append((addresses, row + extra, False))
                    sets.append((which + extra, rows))
                    extra += len(distinct.starts)
        none = [np.zeros(0, dtype=np.int64)]
        addresses = np.concatenate(none + [pair[0] for pair in pairs])
        vertices = np.concatenate(none + [pair[1] for pair in pairs])[addresses > DUMP]
        writes = np.concatenate(none + [np.full(len(pair[0]), pair[2]) for pair in pairs])[addresses > DUMP] > 0
        addresses = addresses[addresses > DUMP]
        codes, count = number(addresses)
        self.addresses = np.empty(count, dtype=np.int64)
        self.addresses[codes] = addresses
        self.first_address, self.size = extra, extra + count
        self.sources = np.concatenate([np.where(writes, vertices, codes + extra)] + [pair[0] for pair in sets])
        self.targets = np.concatenate([np.where(writes, codes + extra, vertices)] + [pair[1] for pair in sets])

    def children(self, backwards: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Compressed rows: vertex v leads to `children[ends[v] : ends[v + 1]]`."""
        sources, targets = (self.targets, self.sources) if backwards else (self.sources, self.targets)
        ends = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=self.size))])
        return ends, targets[np.argsort(sources, kind="stable")]

    def reach(self, marked: np.ndarray, backwards: bool) -> np.ndarray:
        """The vertices that the marked addresses lead to, or come from."""
        seeds = np.flatnonzero(marked[self.addresses]) + self.first_address
        ends, children = self.children(backwards)
        reached, queue = np.zeros(self.size), np.zeros(self.size, dtype=np.int64)
        reached[seeds], queue[: len(seeds)] = 1.0, seeds
        _search(ends=ends, children=children, queue=queue)(reached, None, len(seeds))
        return reached > 0

    def levels(self) -> np.ndarray:
        """For each vertex, the most rows on a path that leads to it (Kahn's algorithm)."""
        ends, children = (table.tolist() for table in self.children())
        parents = np.bincount(self.targets, minlength=self.size)
        ready, waiting, level = np.flatnonzero(parents == 0).tolist(), parents.tolist(), [0] * self.size
        for vertex in ready:
            next_level = level[vertex] + (vertex < self.rows)
            for child in children[ends[vertex] : ends[vertex + 1]]:
                if level[child] < next_level:
                    level[child] = next_level
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)
        if len(ready) < self.size:
            raise CycleError(self._cycle(np.array(waiting) > 0))
        return np.array(level)

    def _cycle(self, stuck: np.ndarray) -> list[int]:
        parent = np.zeros(self.size, dtype=np.int64)
        parent[self.targets[stuck[self.sources]]] = self.sources[stuck[self.sources]]
        path: dict[int, int] = {}
        vertex = int(np.argmax(stuck))
        while vertex not in path:
            path[vertex] = len(path)
            vertex = int(parent[vertex])
        cycle = list(path)[path[vertex] :][::-1]
        return [int(self.addresses[v - self.first_address]) for v in cycle if v >= self.first_address]


def _unwind(steps: Sequence[L]) -> Recursion[L]:
    graph = RowGraph(steps)
    levels = graph.levels()
    ordered, runs = [], []
    for k, (offset, step) in enumerate(zip(graph.offsets, steps, strict=True)):
        level = levels[offset : offset + step.rows]
        rows = np.argsort(level, kind="stable")
        ordered.append(step.take(rows))
        distinct, first = np.unique(level[rows], return_index=True)
        runs.append(np.column_stack([distinct, np.full(len(first), k), first, np.append(first[1:], step.rows)]))
    table = np.concatenate(runs)
    return Recursion(tuple(ordered), table[np.argsort(table[:, 0], kind="stable"), 1:])


def spread(
    ordered: Sequence[L | Recursion[L]], marked: np.ndarray, backwards: bool = False
) -> list[tuple[L, np.ndarray]]:
    """Mark, in place, every address that depends on a marked one (or that one depends on).

    Returns each step on the way, with its rows that are.
    """
    found = []
    for item in reversed(ordered) if backwards else ordered:
        if isinstance(item, Recursion):
            graph = RowGraph(item.steps)
            reached = graph.reach(marked, backwards)
            marked[graph.addresses[reached[graph.first_address :]]] = True
            for offset, step in zip(graph.offsets, item.steps, strict=True):
                found.append((step, np.flatnonzero(reached[offset : offset + step.rows])))
        else:
            sources, targets = (item.writes, item.reads) if backwards else (item.reads, item.writes)
            rows = np.flatnonzero(touching(sources, marked, item.rows))
            for touched in targets if len(rows) else ():
                marked[addresses_of(touched, rows)] = True
            found.append((item, rows))
        marked[: DUMP + 1] = False
    return [(step, rows) for step, rows in (found[::-1] if backwards else found) if len(rows)]


def restrict(step: L, rows: np.ndarray) -> L:
    return step if len(rows) == step.rows else step.take(rows)
