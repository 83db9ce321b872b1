"""The order in which discrete nodes are summed out, and the tables that it needs (bucket elimination; Dechter 1999)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...expr import load, substitute
from ...kernels.rows import equal_rows
from ...plates.tables import classify, expand, starts_of
from ...scoring.elimination import Elimination, alike_pieces, components, packed, ranks_within
from .factors import Factor

MOST_TABLE = 1000  # cells in one node's table: two nodes of 30 values, or a switch and a wide count


def distinct_in_rows(nodes: np.ndarray) -> np.ndarray:
    """`packed`, with each row's repeats left out."""
    nodes = packed(nodes)
    nodes[:, 1:][nodes[:, 1:] == nodes[:, :-1]] = -1
    return packed(nodes)


class Buckets:
    """Nodes are numbered by their place in `addresses`, and -1 is padding, which has one value.

    A node's table is over its `members`: itself, and then the neighbours that it has left when its `turn` comes.
    Summing it out sends a message to the first of those. Linked nodes are of one `piece`, such as an animal.
    """

    def __init__(self, size: int, addresses: np.ndarray, counts: np.ndarray, factors: Sequence[Factor]) -> None:
        self.addresses, self.counts, count = addresses, np.append(counts, 1).astype(np.int64), len(addresses)
        self._number = np.full(size, -1)
        self._number[addresses] = np.arange(count)
        scopes = [self.nodes(x).T for x in factors if len(x.leaves) > 1]
        width = max([x.shape[1] for x in scopes], default=2)
        padded = [np.pad(x, ((0, 0), (0, width - x.shape[1])), constant_values=-1) for x in scopes]
        links = distinct_in_rows(np.vstack([np.zeros((0, width), dtype=np.int64), *padded]))
        links = links[(links >= 0).sum(axis=1) > 1]
        self.links = links = links[classify(links.T, len(links))[1]]
        self.piece = components(links, count) if len(links) else np.arange(count)
        self.turn, self.height = np.append(np.zeros(count, dtype=np.int64), count), np.zeros(count, dtype=np.int64)
        self.too_large, self.members = np.zeros(count, dtype=bool), np.arange(count)[:, None]
        for nodes, _, local in alike_pieces(self.piece, links) if len(links) else ():
            if plan := Elimination.plan(local, self.counts[nodes].max(axis=0).tolist(), MOST_TABLE):
                self._follow(plan, nodes)
            else:
                self.too_large[nodes] = True
        self.sizes = self.counts[self.members].prod(axis=1)

    def nodes(self, factor: Factor) -> np.ndarray:
        return self._number[factor.addresses]

    def _follow(self, plan: Elimination, nodes: np.ndarray) -> None:
        turn, height = [0] * nodes.shape[1], [0] * nodes.shape[1]
        for k, (variable, _, _) in enumerate(plan.steps):
            turn[variable] = k
        width = max(self.members.shape[1], *(len(scope) for _, scope, _ in plan.steps))
        members = np.full((len(turn), width), -1)
        for variable, scope, _ in plan.steps:
            members[variable, : len(scope)] = ordered = sorted(scope, key=turn.__getitem__)
            for above in ordered[1:2]:
                height[above] = max(height[above], height[variable] + 1)
        if width > self.members.shape[1]:
            self.members = np.pad(self.members, ((0, 0), (0, width - self.members.shape[1])), constant_values=-1)
        self.turn[nodes], self.height[nodes] = turn, height
        self.members[nodes] = np.where(members >= 0, nodes[:, members], -1)

    def owners(self, nodes: np.ndarray) -> np.ndarray:
        """For each column of nodes, the one that is summed out first, whose table therefore covers them all."""
        return nodes[self.turn[nodes].argmin(axis=0), np.arange(nodes.shape[1])] if len(nodes) > 1 else nodes[0]

    def places(self, nodes: np.ndarray, steps: np.ndarray, alone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places in their owner's table at which columns of nodes are these `steps` above their least values.

        Returns each place's column too. A column that is `alone` gets one place, where any other members are least.
        """
        owner = self.owners(nodes)
        column, place, stride = np.arange(len(owner)), np.zeros(len(owner), dtype=np.int64), np.ones_like(owner)
        for member in self.members[owner].T:
            given = (nodes == member) & (member >= 0)
            place += ((steps * given).max(axis=0) * stride)[column]
            spans = np.where(given.any(axis=0) | alone, 1, self.counts[member])
            if spans.max(initial=1) > 1:
                copy, step = expand(spans[column])
                column, place = column[copy], place[copy] + step * stride[column[copy]]
            stride = stride * self.counts[member]
        return column, place

    def twins(self, lowest: np.ndarray, factors: Sequence[Factor]) -> np.ndarray:
        """For each node, the same node of the first piece with equal data and parents, by 128-bit fingerprints."""
        rng, rank, sizes = np.random.default_rng(0), np.append(ranks_within(self.piece), -1), np.bincount(self.piece)
        prints = np.zeros((2, len(sizes)), dtype=np.uint64)

        def add(pieces: np.ndarray, columns: list[np.ndarray]) -> None:
            which = classify(columns, len(pieces))[0]
            for half in prints:
                np.add.at(half, pieces, rng.integers(0, 2**64, which.max() + 1, dtype=np.uint64)[which])

        add(self.piece, [rank[:-1], lowest[self.addresses], self.counts[:-1]])
        for factor in factors:
            stand_ins = {leaf: load(-1 - k, (leaf.lower, leaf.upper)) for k, leaf in enumerate(factor.leaves)}
            nodes, form = self.nodes(factor), equal_rows([substitute(factor.value, stand_ins)], factor.rows)[0]
            add(self.piece[nodes.max(axis=0)], [form, *rank[nodes], *lowest[factor.addresses]])
        which, first = classify(prints.view(np.int64) >> 1, len(sizes))
        return np.argsort(self.piece, kind="stable")[starts_of(sizes)[first[which[self.piece]]] + rank[:-1]]


def digits(numbers: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Each number in the mixed radix of its column of bases, lowest digit first."""
    return numbers // (np.cumprod(bases, axis=0) // bases) % bases
