"""Vectors, matrices and arrays, one for each row of a plate, as scalar expressions over their elements.

Rows that have the same value share it, so `mean(x)` inside a loop is computed once. Sizes may differ by row. Long
sums become trees of short ones, so nothing but scalar stages and routines ever reaches the code generator.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from ..expr import PRIMITIVES, Expr, apply, const, is_whole, references, take, times, walk, where
from ..expr.node import Arithmetic
from .routine import Routine
from .space import Space
from .steps import Link, link
from .tables import Cells, classify, expand, groups, starts_of

UNROLLED = 32  # the longest reduction that is written out
_BRANCHING = 16
_UNROLLED_PRODUCTS = 600
_IDENTITY = {"add": 0.0, "times": 1.0, "max": -math.inf, "min": math.inf, "logaddexp": -math.inf}
MOST_ELEMENTS = 400_000_000

T = TypeVar("T")


class ShapeError(Exception):
    """Arguments do not fit together. The message says how, in a modeller's words."""


class Ragged(Exception):
    """An operation needs one shape for all rows. Its argument labels the rows by shape."""


def by_shape(rows: np.ndarray, build: Callable[[np.ndarray], T]) -> Iterator[T]:
    """Call `build` on the rows, or, if it finds them ragged, on each group of one shape."""
    try:
        yield build(rows)
    except Ragged as ragged:
        for group in groups(ragged.args[0]):
            yield from by_shape(rows[group], build)


def _elements(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if sizes.sum(dtype=float) > MOST_ELEMENTS:
        raise ShapeError(f"this needs {sizes.sum(dtype=float):,.0f} elements, and the limit is {MOST_ELEMENTS:,}")
    return expand(sizes)


@dataclass(frozen=True, eq=False)
class Tensor(Arithmetic):
    """`expr` runs over the elements of each distinct value in turn, column-major, and `dims` has a row for each value.

    Row r of the plate has value `which[r]`. With a stochastic index it has value `which[r] + choice`, one of `options`.
    """

    space: Space
    expr: Expr
    dims: np.ndarray
    which: np.ndarray
    choice: Expr | None = None
    options: int = 1

    @staticmethod
    def of(space: Space, value: Any, rows: int) -> Tensor:
        """A tensor as it is, or a scalar as a vector of length 1."""
        if isinstance(value, Tensor):
            return value
        value = const(value)
        which = np.arange(rows) if value.varies else np.zeros(rows, dtype=np.int64)
        return Tensor(space, value, np.ones((rows if value.varies else 1, 1), dtype=np.int64), which)

    def literal(self, array: Any) -> Tensor:
        """The same NumPy array for every row."""
        array = np.atleast_1d(np.asarray(array, dtype=float))
        return Tensor(self.space, const(array.ravel(order="F")), np.array([array.shape]), np.zeros_like(self.which))

    @property
    def rows(self) -> int:
        return len(self.which)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.dims.prod(axis=1)

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(self.sizes)

    @property
    def length(self) -> Expr:
        """The number of elements in each row."""
        return const(self.sizes[self.which])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of every row. If they differ, the caller is run again on each group of rows (`by_shape`)."""
        dims = self.dims[self.which[0]]
        if (self.dims != dims).any():
            labels, first = classify(self.dims[self.which].T, self.rows)
            if len(first) > 1:
                raise Ragged(labels)
        return tuple(dims.tolist())

    def numbers(self) -> np.ndarray:
        """The NumPy array that a constant tensor is. Rows that differ are split up, as for `shape`."""
        if not self.expr.constant or self.choice is not None:
            raise ShapeError("this argument must be fixed by the data")
        if (self.which != self.which[0]).any():
            raise Ragged(self.which)
        size, start = self.sizes[self.which[0]], self.starts[self.which[0]]
        values = self.expr.data[start : start + size] if self.expr.varies else np.full(size, self.expr.data)
        return values.reshape(self.shape, order="F")

    def take(self, rows: np.ndarray) -> Tensor:
        """The tensor for some of the rows."""
        if self.choice is not None:
            return replace(self, which=self.which[rows], choice=take(self.choice, rows))
        which, first = classify([self.which[rows]], len(rows))
        return self._values(self.which[rows][first], which)

    def _values(self, values: np.ndarray, which: np.ndarray) -> Tensor:
        if len(values) == len(self.dims) and (values == np.arange(len(values))).all():
            return replace(self, which=which)
        value, place = _elements(self.sizes[values])
        return Tensor(self.space, take(self.expr, self.starts[values][value] + place), self.dims[values], which)

    @cached_property
    def addresses(self) -> np.ndarray:
        """Where the elements can be read, storing them in a hidden plate if need be."""
        return np.ascontiguousarray(self.space.store(self.expr, int(self.sizes.sum())))

    @property
    def cells(self) -> Cells:
        """Each row's addresses."""
        fixed = self.settled()
        return Cells(fixed.addresses, fixed.starts[fixed.which], fixed.sizes[fixed.which])

    def reads(self) -> list[Link]:
        """What each row's value depends on."""
        found = [] if self.choice is None else [link(node, self.rows) for node in references(self.choice)]
        if not self.expr.constant:
            found.append(Cells(self.addresses, self.starts[self.which], self.sizes[self.which] * self.options))
        return found

    def stored(self) -> Tensor:
        """The same tensor, computed once however often it is used."""
        return self if self.expr.constant else replace(self, expr=self.space.load(self.addresses))

    def settled(self) -> Tensor:
        """The same tensor with its stochastic index, if it has one, applied to each element."""
        if self.choice is None:
            return self
        group, first = classify([self.which], self.rows)
        sizes = self.sizes[self.which[first]]
        owner, place = _elements(sizes)
        table = self.addresses[
            self.starts[self.which[first][owner][:, None] + np.arange(self.options)] + place[:, None]
        ]
        row, place = _elements(sizes[group])
        start = (starts_of(sizes)[group[row]] + place) * self.options
        expr = self.space.pick(table.ravel(), take(self.choice, row), start, self.options)
        return Tensor(self.space, expr, self.dims[self.which], np.arange(self.rows))

    def separate(self) -> Tensor:
        """The same tensor with no sharing between rows."""
        fixed = self.settled()
        return fixed._values(fixed.which, np.arange(self.rows))

    def for_rows(self, per_value: Expr) -> Expr:
        """Spread one scalar for each distinct value over the rows."""
        if per_value.constant and not per_value.varies:
            return per_value
        if self.choice is not None:
            table = self.space.store(per_value, len(self.dims))
            return self.space.pick(table, self.choice, self.which, self.options)
        if per_value.args and len(self.dims) < self.rows:
            return self.space.load(self.space.store(per_value, len(self.dims))[self.which])
        return take(per_value, self.which)

    def element(self, position: Any) -> Expr:
        """The element at a 0-based column-major position, which may be stochastic. NaN if there is none."""
        position, sizes, starts = const(position), self.sizes[self.which], self.starts[self.which]
        inside = (position >= 0.0) & (position < const(sizes)) & is_whole(position)
        if self.choice is not None:
            position = where(inside, position + self.choice * const(sizes), math.nan)
        elif position.constant and inside.is_(1):
            return take(self.expr, starts + np.asarray(position.data).astype(np.int64))
        return self.space.pick(self.addresses, position, starts, sizes * self.options)

    def map(self, function: Callable[..., Any], *operands: Any) -> Tensor:
        """Apply a scalar function to the elements of `operands`, broadcasting as NumPy does."""
        operands = tuple(x if isinstance(x, Tensor) else const(x) for x in operands)
        arrays = [x for x in operands if isinstance(x, Tensor)]
        by_row = any(isinstance(x, Expr) and x.varies for x in operands)
        if not by_row and all(_aligned(x, arrays[0]) for x in arrays):
            expr = function(*(x.expr if isinstance(x, Tensor) else x for x in operands))
            return replace(arrays[0], expr=const(expr))
        operands = tuple(x.settled() if isinstance(x, Tensor) else x for x in operands)
        arrays = [x for x in operands if isinstance(x, Tensor)]
        which, first = classify([np.arange(self.rows)] if by_row else [x.which for x in arrays], self.rows)
        dims = [x.dims[x.which[first]] for x in arrays]
        if len({d.shape[1] for d in dims}) == 1:
            result = reduce(lambda a, b: np.where(a == 1, b, a), dims)
        else:
            result = max(dims, key=lambda d: d.prod(axis=1).sum())
        value, place = _elements(result.prod(axis=1))

        def spread(x: Tensor | Expr) -> Expr:
            if isinstance(x, Expr):
                return take(x, first[value])
            own = x.dims[x.which[first]]
            return take(x.expr, x.starts[x.which[first]][value] + _broadcast(own, result, value, place))

        return Tensor(self.space, const(function(*map(spread, operands))), result, which)

    def draw(self, function: Callable[..., Any], *operands: Any) -> Tensor:
        """Like `map`, for a function that draws: each element of each row of this tensor gets one draw."""
        template = replace(self, expr=const(0.0)).separate()
        return template.map(lambda _, *x: function(*x), template, *operands).stored()

    def rearranged(self, positions: np.ndarray) -> Tensor:
        """For rows of one shape, the array of the elements at the given 0-based column-major positions."""
        if self.choice is None:
            self = self.take(np.arange(self.rows))
        flat = (self.starts[:, None] + positions.ravel(order="F")).ravel()
        source = self.stored() if positions.size > 4 * self.sizes[0] and len(walk([self.expr])) > 8 else self
        dims = np.tile(np.array(positions.shape or (1,), dtype=np.int64), (len(self.dims), 1))
        return replace(self, expr=take(source.expr, flat), dims=dims)

    def positions(self) -> np.ndarray:
        return np.arange(math.prod(self.shape)).reshape(self.shape, order="F")

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's indexing, from 0."""
        return self.rearranged(np.asarray(self.positions()[key]))

    def reshaped(self, *shape: int) -> Tensor:
        """Column-major, as in R."""
        return self.rearranged(self.positions().reshape(shape, order="F"))

    def transposed(self) -> Tensor:
        return self.rearranged(self.positions().T)

    def flattened(self) -> Tensor:
        return replace(self, dims=self.sizes[:, None])

    def dropped(self) -> Tensor:
        """Without the dimensions that are 1 in every row."""
        kept = (self.dims != 1).any(axis=0)
        return replace(self, dims=self.dims[:, kept] if kept.any() else self.dims[:, :1])

    def reduce(self, op: str) -> Expr:
        """Combine each row's elements with "add", "times", "max", "min" or "logaddexp"."""
        if op == "add" and self.expr.op == "load" and self.space.probability_vectors and self.sizes.all():
            vectors = (self.addresses[a : a + n] for a, n in zip(self.starts, self.sizes, strict=True))
            if all(map(self.space.sums_to_one, vectors)):
                return const(1.0)
        return self.for_rows(reduce_segments(self.space, op, self.expr, self.sizes))

    def sum(self) -> Expr:
        return self.reduce("add")

    def inner(self, other: Tensor) -> Expr:
        """The sum of the products of the elements of two tensors of equal length."""
        size = int(self.sizes[0])
        simple = all((x.sizes == size).all() and not x.expr.args and x.choice is None for x in (self, other))
        if simple and size <= _UNROLLED_PRODUCTS and 4 * max(len(self.dims), len(other.dims)) >= size > 0:
            return _combine("add", [times(self.element(j), other.element(j)) for j in range(size)])
        return times(self.flattened(), other.flattened()).sum()

    def matmul(self, other: Tensor) -> Tensor:
        """The product of two matrices."""
        (n, inner), m = self.shape, other.shape[1]
        if inner <= UNROLLED or (inner <= _UNROLLED_PRODUCTS and 4 * n * m >= inner):
            a, b = self.stored(), other.stored()
            return _combine("add", [times(a[:, k : k + 1], b[k : k + 1, :]) for k in range(inner)])
        products = times(self.stored().transposed()[:, :, None], other.stored()[:, None, :])
        totals = reduce_segments(self.space, "add", products.expr, np.full(len(products.dims) * n * m, inner))
        return replace(products, expr=totals, dims=products.dims[:, 1:])

    def invoke(
        self, routine: Routine, *others: Tensor, shape: Sequence[int] | None = None, whole: bool = False
    ) -> Tensor:
        """A routine's result on this tensor and others. It has this tensor's shape unless one is given."""
        if others or routine.random:
            inputs = [x.cells for x in (self, *others)]
            labels = [np.arange(self.rows)] if routine.random else [cells.starts for cells in inputs]
            which, first = classify(labels + [cells.counts for cells in inputs], self.rows)
            inputs = [cells.take(first) for cells in inputs]
            result = Tensor(self.space, self.expr, self.dims[self.which[first]], which)
        else:
            inputs, result = [Cells(self.addresses, self.starts, self.sizes)], self
        dims = result.dims if shape is None else np.tile(np.array(shape, dtype=np.int64), (len(result.dims), 1))
        addresses = self.space.invoke(routine, tuple(inputs), dims.prod(axis=1), whole)
        return replace(result, expr=self.space.load(addresses), dims=dims)


def _aligned(a: Tensor, b: Tensor) -> bool:
    return a is b or (a.choice is b.choice and np.array_equal(a.dims, b.dims) and np.array_equal(a.which, b.which))


def _broadcast(own: np.ndarray, result: np.ndarray, value: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Each result element's place in an operand with the dimensions `own`."""
    if own.shape != result.shape or np.array_equal(own, result):
        return np.where(own.prod(axis=1)[value] == 1, 0, place)
    position, stride = np.zeros_like(place), np.ones_like(place)
    for axis in range(own.shape[1]):
        place, subscript = np.divmod(place, result[value, axis])
        position += stride * np.minimum(subscript, own[value, axis] - 1)
        stride = stride * own[value, axis]
    return position


def _combine(op: str, terms: list[Any]) -> Any:
    """Pairwise, which is both more accurate and quicker than one long chain."""
    while len(terms) > 1:
        terms = [apply(op, *terms[k : k + 2]) if k + 1 < len(terms) else terms[k] for k in range(0, len(terms), 2)]
    return terms[0] if terms else const(_IDENTITY[op])


def reduce_segments(space: Space, op: str, expr: Expr, sizes: np.ndarray) -> Expr:
    """Reduce consecutive stretches of an expression's rows, of the given sizes, to one row each."""
    longest, total = int(sizes.max(initial=0)), int(sizes.sum())
    if expr.constant:
        result = np.full(len(sizes), _IDENTITY[op])
        ufunc: Any = np.multiply if op == "times" else PRIMITIVES[op].numpy
        with np.errstate(all="ignore"):
            if total:
                result[sizes > 0] = ufunc.reduceat(np.broadcast_to(expr.data, total), starts_of(sizes)[sizes > 0])
        return const(result)
    if longest <= UNROLLED and (sizes == longest).all() and longest * len(walk([expr])) <= 8 * UNROLLED:
        return _combine(op, [take(expr, starts_of(sizes) + j) for j in range(longest)])
    addresses = np.append(space.store(expr, total), space.store(const(_IDENTITY[op]), 1))
    if longest <= UNROLLED:
        return _combine(
            op, [space.load(addresses[np.where(j < sizes, starts_of(sizes) + j, -1)]) for j in range(longest)]
        )
    # A branch takes every so-many-th element, so that neighbouring branches read neighbouring cells.
    branches = -(-sizes // _BRANCHING)
    segment, place = expand(branches)
    start, size, step = starts_of(sizes)[segment], sizes[segment], branches[segment]
    places = [place + j * step for j in range(_BRANCHING)]
    partial = _combine(op, [space.load(addresses[np.where(at < size, start + at, -1)]) for at in places])
    return reduce_segments(space, op, space.load(space.store(partial, len(segment), keep=True)), branches)


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """The elements of each tensor in turn, as a vector."""
    space, rows, cells = parts[0].space, parts[0].rows, [part.cells for part in parts]
    which, first = classify([column for each in cells for column in (each.starts, each.counts)], rows)
    pairs = [each.take(first).flat() for each in cells]
    value, addresses = (np.concatenate(columns) for columns in zip(*pairs, strict=True))
    sizes = np.bincount(value, minlength=len(first))
    return Tensor(space, space.load(addresses[np.argsort(value, kind="stable")]), sizes[:, None], which)
