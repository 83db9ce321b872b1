"""Add up a sparse matrix A' C A, whose factors' entries are in the state, column by column (Gustavson 1978)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...expr import Expr, column
from ...native.builder import Array, loop
from ...native.driver import Floats, Integers, Number
from ...native.jit import STATE
from ...plates.space import Space
from ...plates.steps import Stage
from ...plates.tables import expand
from ...posterior.sparse import Cholesky
from .predictors import Reading

Scaled = tuple[np.ndarray, np.ndarray]  # a number for each row, as a cell of the state times a constant
Entries = list[np.ndarray]  # each one's row, column, cell and weight; those in the same place add up
_FEW_PRODUCTS = 3e5  # are listed in less time than SciPy takes to load
MOST_ENTRIES = 5e6  # in A, which keeps the tables within a few hundred megabytes


class TooDense(Exception):
    """The matrix would take too much room or time."""


def _joined(tables: list[Entries]) -> Entries:
    return [np.concatenate(x) for x in zip(*tables, strict=True)]


def _matrix(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, *shape: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), shape=shape)


def _spans(first: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry in these rows of a sparse matrix: which of them it is in, and its number."""
    if (counts := first[rows + 1] - first[rows]).sum() > MOST_ENTRIES:
        raise TooDense
    which, offset = expand(counts)
    return which, first[rows][which] + offset


def _written(stage: Stage) -> np.ndarray:
    target = stage.outputs[0].target
    assert target is not None
    return column(target, stage.rows)


class Design:
    """A, with a row for each predictor and a column for each of the field's elements.

    A step of a recursion counts only as far as it reads the field itself, since its whole past would fill A up.
    """

    def __init__(self, space: Space, addresses: np.ndarray, reading: Reading) -> None:
        self.size, self.rows, self._reading = len(addresses), 0, reading
        self.one = int(space.allocate(1)[0])
        space.fix(np.array([self.one]), 1.0)
        cells = np.concatenate([addresses, *map(_written, (*reading.recursions, *reading.sums))])
        self._index, self._nodes = np.full(space.size, -1), len(cells)
        self._index[cells] = np.arange(len(cells))
        own = np.arange(self.size)
        self._entries: list[Entries] = []
        self._steps: list[Entries] = [[own, own, np.full(self.size, self.one), np.ones(self.size)]]

    def columns(self, addresses: np.ndarray) -> np.ndarray:
        """Those of the addresses that are in the field."""
        return self._index[addresses][self._index[addresses] >= 0]

    def is_stored(self, reference: Expr) -> bool:
        return bool((self._index[reference.data] >= self.size).any())

    def _listed(self, numbers: np.ndarray, coefficients: dict[Expr, Scaled], below: int) -> Iterator[Entries]:
        for reference, (cells, weights) in coefficients.items():
            index = self._index[column(reference, len(numbers))]
            yield [x[(index >= 0) & (index < below) & (weights != 0)] for x in (numbers, index, cells, weights)]

    def add(self, rows: int, coefficients: dict[Expr, Scaled]) -> np.ndarray:
        """New rows, from the coefficients of some loads. Returns their numbers."""
        numbers, self.rows = self.rows + np.arange(rows), self.rows + rows
        self._entries += self._listed(numbers, coefficients, self._nodes)
        return numbers

    def define(self, stage: Stage, coefficients: dict[Expr, Scaled]) -> None:
        """Steps of a recursion."""
        self._steps += self._listed(self._index[_written(stage)], coefficients, self.size)

    def _through_sums(self) -> Any:
        """Every node as a matrix times those that are not sums."""
        own = np.arange(self._nodes - sum(x.rows for x in self._reading.sums))
        entries = [[np.ones(len(own)), own, own]]
        for stage in self._reading.sums:
            for reference, weight in self._reading.coefficients(stage.outputs[0].value).items():
                targets, sources = self._index[_written(stage)], self._index[column(reference, stage.rows)]
                entries.append([x[sources >= 0] for x in (column(weight, stage.rows), targets, sources)])
        weights, targets, sources = _joined(entries)
        steps = _matrix(weights, targets, sources, self._nodes, self._nodes)
        while steps.indices.max() >= len(own):  # each squaring looks twice as far back
            if np.diff(steps.indptr)[steps.indices].sum() > 20 * MOST_ENTRIES:
                raise TooDense
            steps = steps @ steps
        return steps

    @cached_property
    def entries(self) -> Entries:
        row, index, cell, weight = _joined(self._entries)
        if self._reading.sums:
            sums = self._through_sums()
            which, at = _spans(sums.indptr, index)
            row, index, cell, weight = row[which], sums.indices[at], cell[which], weight[which] * sums.data[at]
        if self._reading.recursions:
            steps = _joined(self._steps)
            node, source, own_cell, own_weight = (x[np.argsort(steps[0], kind="stable")] for x in steps)
            which, at = _spans(np.searchsorted(node, np.arange(self._nodes + 1)), index)
            # An entry has room for one unknown factor.
            fixed = cell[which] == self.one
            weight = weight[which] * own_weight[at] * (fixed | (own_cell[at] == self.one))
            row, index, cell = row[which], source[at], np.where(fixed, own_cell[at], cell[which])
        return [row, index, cell, weight]

    def pairs(self, products: list[Products], most_work: float) -> np.ndarray:
        """The (2, n) indices at which the matrix can be other than 0."""
        row, index, _, _ = self.entries
        left, right = (np.concatenate([x.table[k] for x in products]) for k in range(2))
        lengths = np.bincount(row, minlength=self.rows)
        if (work := lengths[left] @ lengths[right]) > 2 * most_work or lengths[left].sum() > MOST_ENTRIES:
            raise TooDense
        if work < _FEW_PRODUCTS:
            first, index = np.append(0, np.cumsum(lengths)), index[np.argsort(row, kind="stable")]
            which, ours = _spans(first, left)
            which, theirs = _spans(first, right[which])
            return np.stack([index[ours[which]], index[theirs]]).astype(np.int64)
        design = _matrix(np.ones(len(row)), row, index, self.rows, self.size)
        middle = _matrix(np.ones(len(left)), left, right, self.rows, self.rows)
        return np.array((design.T @ (middle @ design)).nonzero(), dtype=np.int64)


class Products:
    """Entries of C, each of which joins two rows of A."""

    def __init__(self) -> None:
        none = np.zeros(0, dtype=np.int64)
        self._added = [[none, none, none, np.zeros(0)]]

    def add(self, left: np.ndarray, right: np.ndarray, value: Scaled) -> None:
        self._added.append([x[value[1] != 0] for x in (left, right, *value)])

    @cached_property
    def table(self) -> Entries:
        return _joined(self._added)


class Assembly:
    """The tables by which `assemble` adds some products into a factor's pattern.

    A link is an entry of C and one of A in the column at hand. It multiplies the entries of A from `start` to `end`.
    """

    def __init__(self, design: Design, products: Products, cholesky: Cholesky) -> None:
        row, index, cell, weight = design.entries
        self.cholesky, width, place = cholesky, design.size, cholesky.place[index]
        order = np.argsort(keys := row * width + place)
        keys = keys[order]
        self.place: Integers = place[order].astype(np.int32)
        self.cell: Integers = cell[order].astype(np.int32)
        self.weight: Floats = weight[order]
        first, (left, right, middle, scale) = np.searchsorted(keys, np.arange(design.rows + 1) * width), products.table
        which, at = _spans(first, left)
        order = np.argsort(self.place[at], kind="stable")
        which, at = which[order], at[order]
        start, end = np.searchsorted(keys, right[which] * width + self.place[at]), first[right[which] + 1]
        which, at, start, end = (x[start < end] for x in (which, at, start, end))
        self.links: Integers = np.column_stack([middle[which], self.cell[at], start, end]).astype(np.int32).ravel()
        self.scale: Floats = scale[which] * self.weight[at]
        self.first: Integers = np.searchsorted(self.place[at], np.arange(width + 1))
        self.cost: Number = 8.0 * len(at) + 3.0 * float(np.sum(end - start)) + cholesky.solving_cost


def assemble(s: Assembly, result: Array, base: Array, work: Array) -> None:
    """Staged: `result` is `base` plus the products. `work` is 0 before and after."""
    pattern, size = s.cholesky, s.cholesky.size
    with loop(size) as j:
        with loop(s.first[j], s.first[j + 1]) as k:
            link = s.links + 4 * k
            scale = s.scale[k] * STATE[link[0]] * STATE[link[1]]
            with loop(link[2], link[3]) as q:
                work[s.place[q]] += scale * s.weight[q] * STATE[s.cell[q]]
        with loop(pattern.first[j], pattern.first[j + 1]) as a:
            row = pattern.row[a]
            result[a], work[row] = base[a] + work[row], 0.0
