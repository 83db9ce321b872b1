"""Tables of log weights for discrete nodes, and the stages that add the density's factors to them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...expr import Expr, const, load, substitute, take
from ...expr.algebra import ONE, combination
from ...kernels.fuse import Fuser
from ...kernels.terms import split
from ...plates.steps import Output, Stage
from ...plates.tables import classify, expand, groups, starts_of
from ...posterior.forms import separate
from ...scoring.elimination import ranks_within
from .buckets import Buckets, digits
from .factors import Factor

WRITTEN_OUT = 9  # the most values, or combinations of them, that each get code of their own


class Tables:
    """The cells of the `distinct` nodes' tables, numbered end to end. Equal pieces are worked out once.

    A node has a table over its `own` values. One with neighbours also has a `joint` table, with a line of those values
    for each combination of theirs. A cell is its `fixed` part plus, if it is `varying`, the state at its address.
    What is linear in a node with many values is not spread over them, but kept as each line's intercept and slope.
    """

    def __init__(self, fuser: Fuser, buckets: Buckets, factors: Sequence[Factor]) -> None:
        self._fuser, self._space, self.buckets = fuser, fuser.space, buckets
        self.twin = buckets.twins(self._space.lower, factors)
        distinct = np.flatnonzero(self.twin == np.arange(len(self.twin)))
        self.distinct = distinct = distinct[np.argsort(buckets.height[distinct], kind="stable")]
        counts, sizes = buckets.counts[distinct], buckets.sizes[distinct]
        lines, wide = sizes // counts, counts > WRITTEN_OUT
        lengths = np.stack([counts, sizes * (lines > 1), lines * wide, lines * wide])
        starts = np.zeros((4, len(self.twin)), dtype=np.int64)
        starts[:, distinct] = starts_of(lengths.ravel()).reshape(4, -1)
        self.own, self.joint, self.intercept, self.slope = starts[:, self.twin]
        self.joint = np.where(buckets.sizes > buckets.counts[:-1], self.joint, self.own)
        # The same cell of neighbouring nodes lies together, which is how vectors read them. The last cell is always 0.
        table, place = expand(lengths.ravel())
        order = np.argsort((table // len(distinct) * sizes.max() + place).astype(np.uint16), kind="stable")
        self.addresses = self._space.allocate(len(order) + 1)
        self.addresses[order] = self.addresses[:-1].copy()
        self.fixed, self.varying = np.zeros(len(order) + 1), np.zeros(len(order) + 1, dtype=bool)
        self._entries: list[tuple[np.ndarray, Expr]] = []
        for factor in factors:
            owner = buckets.owners(buckets.nodes(factor))
            if len(rows := np.flatnonzero(self.twin[owner] == owner)):
                self._add_factor(factor if len(rows) == factor.rows else factor.take(rows))
        self.fixed[np.isnan(self.fixed)] = -math.inf

    def cells(self, nodes: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells at which columns of nodes are these `steps` above their least values, and the column of each."""
        owner = self.buckets.owners(nodes)
        alone = ((nodes == owner) | (nodes < 0)).all(axis=0)
        column, place = self.buckets.places(nodes, steps, alone)
        return column, np.where(alone, self.own[owner], self.joint[owner])[column] + place

    def _add_factor(self, factor: Factor) -> None:
        nodes, buckets = self.buckets.nodes(factor), self.buckets
        owner, everything = buckets.owners(nodes), list(range(len(nodes)))
        wide = (buckets.counts[owner] > WRITTEN_OUT) & ((nodes == owner).sum(axis=0) == 1)
        kinds = np.where(wide, (nodes == owner).argmax(axis=0), -1)
        for rows in groups(kinds):
            last, some = int(kinds[rows[0]]), factor if len(rows) == factor.rows else factor.take(rows)
            start = np.zeros(some.addresses.shape, dtype=np.int64)
            for part, steps in self._at_each_value(some, start, [k for k in everything if k != last]):
                if last < 0:
                    self._enter(*self.cells(buckets.nodes(part), steps), part.value)
                    continue
                for rest, full in self._at_each_value(self._without_linear(part, steps, last), steps, [last]):
                    self._enter(*self.cells(buckets.nodes(rest), full), rest.value)

    def _at_each_value(
        self, factor: Factor, steps: np.ndarray, which: list[int]
    ) -> Iterator[tuple[Factor, np.ndarray]]:
        """A row for each combination of the values of some leaves. Few values get simpler code of their own."""
        if not which:
            yield factor, steps
        if not which or factor.value.is_(0):
            return
        nodes = self.buckets.nodes(factor)
        counts = self.buckets.counts[nodes[which]]
        rows, place = expand(counts.prod(axis=0))
        steps = steps[:, rows]
        steps[which] = digits(place, counts[:, rows])
        for j, k in combinations(which, 2):  # two leaves may be one node
            if (nodes[j] == nodes[k]).any():
                agree = (nodes[j, rows] != nodes[k, rows]) | (steps[j] == steps[k])
                rows, steps = rows[agree], steps[:, agree]
        values = self._space.lower[factor.addresses[which]][:, rows] + steps[which]
        spans = np.ptp(values, axis=1) + 1
        order = np.argsort(spans, kind="stable")
        few = values[order[np.cumprod(spans[order]) <= WRITTEN_OUT]]
        for block in groups(classify((few - few[:, :1]).astype(np.int64), len(rows))[0]):
            some = factor.take(rows[block])
            # Rows are taken first, and may then make two leaves one.
            given = {some.leaves[k]: const(x) for k, x in zip(which, values[:, block], strict=True)}
            yield replace(some, value=substitute(some.value, given)), steps[:, block]

    def _without_linear(self, factor: Factor, steps: np.ndarray, last: int) -> Factor:
        leaf, nodes, rest, parts = factor.leaves[last], self.buckets.nodes(factor), [], [const(0.0), const(0.0)]
        marked = self._space.marks(leaf.data)
        for atom, weight in split(factor.value).items():
            form = separate(atom, marked) if atom is not ONE else None
            if form is None or set(form) - {None, (leaf, 1.0)} or not all(x.finite for x in form.values()):
                rest.append((atom, weight))
                continue
            for key, value in form.items():
                parts[key is not None] += const(weight) * value
        column, place = self.buckets.places(nodes, steps, np.zeros(factor.rows, dtype=bool))
        owner = nodes[last, column]
        for starts, part in zip((self.intercept, self.slope), parts, strict=True):
            self._enter(column, starts[owner] + place // self.buckets.counts[owner], part)
        return replace(factor, value=combination(rest))

    def _enter(self, rows: np.ndarray, cells: np.ndarray, value: Expr) -> None:
        """Add some rows of an expression to cells."""
        value = value if rows[-1] == len(rows) - 1 else take(value, rows)
        for some, inlined in self._fuser.inline(value, len(cells)):
            pieces = split(inlined)
            with np.errstate(invalid="ignore"):
                np.add.at(self.fixed, cells[some], pieces.pop(ONE, 0.0))
            used = np.zeros(len(some), dtype=bool)
            for weight in pieces.values():
                used |= weight != 0
            if used.any():
                value = combination(pieces.items())
                self._entries.append((cells[some[used]], value if used.all() else take(value, np.flatnonzero(used))))
                self.varying[cells[some[used]]] = True

    def filling(self) -> list[Stage]:
        """The stages that add the factors to the cells that are possible."""
        stages = []
        for cells, value in self._entries:
            if len(rows := np.flatnonzero(self.fixed[cells] > -math.inf)):
                addresses = self.addresses[cells[rows]]
                # A vector of rows adds either to neighbouring cells or all to one.
                rank = ranks_within(addresses)
                order = np.lexsort([addresses, rank * (rank.max() < 2 * WRITTEN_OUT)])
                stages.append(adding(addresses[order], take(value, rows[order])))
        return stages


def adding(addresses: np.ndarray, value: Expr) -> Stage:
    return Stage(len(addresses), (Output(load(addresses), value, add=True),))
