"""Turn subscripts into the cells that they select, for every row at once."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..expr import Expr, is_whole, where
from ..plates.tables import classify, expand
from ..plates.tensor import Tensor
from .variables import Variable, refuse_if_huge


@dataclass(frozen=True)
class Axis:
    """A fixed subscript. Row r has `counts[r]` values: `first[r]` upwards, or those of `table` from there on."""

    first: np.ndarray
    counts: np.ndarray | None = None  # None for a scalar
    table: np.ndarray | None = None

    @staticmethod
    def whole(rows: int, extent: int) -> Axis:
        return Axis(np.ones(rows, dtype=np.int64), np.full(rows, extent))

    def at(self, rows: np.ndarray, places: np.ndarray | int) -> np.ndarray:
        positions = self.first[rows] + places
        return positions if self.table is None else self.table[positions]

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's smallest and largest value; 1 for a row that has none."""
        if self.counts is None:
            return self.first, self.first
        low, high = self.first, self.first + self.counts - 1
        if self.table is not None:
            edges, table = np.column_stack([low, high + 1]).ravel(), np.append(self.table, 1)
            low, high = (extreme.reduceat(table, edges)[::2] for extreme in (np.minimum, np.maximum))
        return np.where(self.counts > 0, low, 1), np.where(self.counts > 0, high, 1)


def without_ones(dims: np.ndarray) -> np.ndarray:
    """Each row's extents other than 1, moved to the front, and padded with 1 to a common width."""
    ordered = np.take_along_axis(dims, np.argsort(dims == 1, axis=1, kind="stable"), axis=1)
    return ordered[:, : max(1, int((dims != 1).sum(axis=1).max(initial=0)))]


def differing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The rows in which two tables of dimensions differ, extents of 1 apart."""
    a, b = without_ones(a), without_ones(b)
    a, b = (np.pad(x, ((0, 0), (0, max(a.shape[1], b.shape[1]) - x.shape[1])), constant_values=1) for x in (a, b))
    return (a != b).any(axis=1)


def strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[:k]) for k in range(len(shape))]


def select(shape: tuple[int, ...], axes: list[Axis], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The given rows' cells, end to end, with the position in `rows` of each, and each row's dimensions."""
    free = [axis.counts[rows] for axis in axes if axis.counts is not None]
    dims = np.column_stack(free) if free else np.ones((len(rows), 1), dtype=np.int64)
    refuse_if_huge(dims.prod(axis=1, dtype=float).sum() / 2, "The elements selected here", None)
    cells = np.zeros(len(rows), dtype=np.int64)
    for axis, stride in zip(axes, strides(shape), strict=True):
        if axis.counts is None or axis.table is None:
            cells += (axis.first[rows] - 1) * stride
    if not free:
        return cells, np.arange(len(rows)), dims
    if len(rows) and all(axis.table is None for axis in axes) and (dims == dims[0]).all():
        # Blocks of one shape, as in x[i,], differ only in where they start, which takes far less memory.
        steps = [stride for axis, stride in zip(axes, strides(shape), strict=True) if axis.counts is not None]
        block = np.dot(steps, np.unravel_index(np.arange(dims[0].prod()), np.maximum(dims[0], 1), order="F"))
        return (cells[:, None] + block).ravel(), np.repeat(np.arange(len(rows), dtype=np.int32), len(block)), dims
    owner, place = expand(dims.prod(axis=1))
    cells = cells[owner]
    remaining = len(free)
    for axis, stride in zip(axes, strides(shape), strict=True):
        if axis.counts is not None:
            remaining -= 1
            place, subscript = np.divmod(place, axis.counts[rows][owner]) if remaining else (place, place)
            cells += (subscript if axis.table is None else axis.at(rows[owner], subscript) - 1) * stride
    return cells, owner, dims


def distinct_rows(axes: list[Axis], rows: int, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return classify([offsets, *(x for axis in axes for x in (axis.first, axis.counts) if x is not None)], rows)


def choose(variable: Variable, subscripts: list[Axis | Expr], offsets: np.ndarray) -> Tensor:
    """The block that each row selects when some scalar subscripts are stochastic."""
    rows, choice, shifts = len(offsets), 0.0, np.zeros(1, dtype=np.int64)
    axes = []
    for subscript, extent, stride in zip(subscripts, variable.shape, strides(variable.shape), strict=True):
        if isinstance(subscript, Axis):
            axes.append(subscript)
            continue
        # Only the values that the index can take count as parents, or a recursion might look like a cycle.
        low = int(np.clip(np.ceil(subscript.lower), 1, extent))
        high = int(np.clip(np.floor(subscript.upper), low, extent))
        valid = (subscript >= low) & (subscript <= high) & is_whole(subscript)
        choice += where(valid, (subscript - low) * len(shifts), math.nan)
        shifts = (np.arange(high - low + 1)[:, None] * stride + shifts).ravel()
        axes.append(Axis(np.full(rows, low)))
    which, first = distinct_rows(axes, rows, offsets)
    refuse_if_huge(float(len(first)) * len(shifts), "The elements that this stochastic index can select", None)
    repeated = np.repeat(first, len(shifts))
    cells, owner, dims = select(variable.shape, axes, repeated)
    cells += (np.tile(shifts, len(first)) + offsets[repeated])[owner]
    values = variable.space.load(variable.addresses[cells])
    assert isinstance(choice, Expr)
    return Tensor(variable.space, values, dims, which * len(shifts), choice, len(shifts))
