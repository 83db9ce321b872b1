"""Functions of whole vectors, matrices and arrays."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..expr import Expr, apply, maximum, minimum, sqrt, where
from ..plates.tensor import MOST_ELEMENTS, ShapeError, Tensor, concatenate
from . import matrices
from .declare import function
from .scalars import unless_nan
from .shapes import increasing, insist, lengths, same_length, scalar, vector
from .sorting import ORDER, RANK, SORT


def _reduced(op: str, *arrays: Tensor) -> Expr:
    return reduce(lambda a, b: apply(op, a, b), [x.reduce(op) for x in arrays])


@function("sum", elementwise=False)
def total(x: Tensor, *more: Tensor) -> Expr:
    """The sum of all the elements of all the arguments."""
    return _reduced("add", x, *more)


@function("prod", elementwise=False)
def product(x: Tensor, *more: Tensor) -> Expr:
    """The product of all the elements of all the arguments."""
    return _reduced("times", x, *more)


def _extreme(op: str, x: Tensor, *more: Tensor) -> Expr:
    insist(sum(map(lengths, (x, *more))) > 0, "at least one element is needed", x=x)
    return _reduced(op, x, *more)


@function("max", elementwise=False)
def largest(x: Tensor, *more: Tensor) -> Expr:
    """The largest of all the elements of all the arguments."""
    return _extreme("max", x, *more)


@function("min", elementwise=False)
def smallest(x: Tensor, *more: Tensor) -> Expr:
    """The smallest of all the elements of all the arguments."""
    return _extreme("min", x, *more)


@function("mean", elementwise=False)
def mean(x: Tensor) -> Expr:
    """The mean of the elements."""
    insist(lengths(x) > 0, "at least one element is needed", x=x)
    return x.sum() / x.length


@function("sd", elementwise=False)
def standard_deviation(x: Tensor) -> Expr:
    """The standard deviation of the elements, dividing by n - 1."""
    insist(lengths(x) > 1, "at least two elements are needed", x=x)
    if x.choice is None and len(x.dims) < x.rows:  # once for each distinct value, not once a row
        distinct = Tensor(x.space, x.expr, x.dims, np.arange(len(x.dims)))
        return Tensor.of(x.space, standard_deviation(distinct), distinct.rows).stored().take(x.which).element(0)
    gaps = x - Tensor.of(x.space, mean(x), x.rows).stored()
    return sqrt((gaps * gaps).sum() / (x.length - 1.0))


@function("sort", elementwise=False)
def sort(x: Tensor) -> Tensor:
    """The elements in rising order."""
    return x.flattened().invoke(SORT, whole=x.expr.whole)


@function("order", elementwise=False)
def order(x: Tensor) -> Tensor:
    """The indices that sort `x`. Ties keep their order."""
    return x.flattened().invoke(ORDER, whole=True)


@function("rank", elementwise=False)
def rank(x: Tensor, k: Tensor | None = None) -> Tensor | Expr:
    """Each element's place in rising order; ties get distinct ranks. With `k`, how many elements are <= `x[k]`."""
    if k is None:
        return x.flattened().invoke(RANK, whole=True)
    chosen = x.element(scalar(k, "k") - 1.0)
    return unless_nan((x <= chosen).sum(), chosen)


@function("ranked", elementwise=False, winbugs=True)
def ranked(x: Tensor, k: Tensor) -> Expr:
    """The `k`-th smallest element."""
    return sort(x).element(scalar(k, "k") - 1.0)


@function("c", elementwise=False)
def combine(x: Tensor, *more: Tensor) -> Tensor:
    """All the elements in one vector, column by column."""
    return concatenate([x, *more]) if more else x.flattened()


@function("rep", elementwise=False)
def repeat(x: Tensor, times: Tensor) -> Tensor:
    """`x` repeated whole or, if `times` is as long as `x`, element by element."""
    insist(
        (lengths(times) == 1) | (lengths(times) == lengths(x)),
        "times must be a scalar or as long as x",
        x=x,
        times=times,
    )
    counts, positions = times.numbers().ravel(order="F"), x.positions().ravel(order="F")
    wrong = counts[~((counts >= 0) & (counts == np.floor(counts)))]
    if len(wrong):
        raise ShapeError(f"times must be a whole number, 0 or more, but it is {wrong[0]:g}")
    size = np.broadcast_to(counts, positions.shape).sum()
    if not size * len(x.dims) <= MOST_ELEMENTS:
        raise ShapeError(f"this needs {size * len(x.dims):,.0f} elements, and the limit is {MOST_ELEMENTS:,}")
    return x.rearranged(
        np.tile(positions, int(counts[0])) if len(counts) == 1 else positions.repeat(counts.astype(int))
    )


@function("inprod", elementwise=False)
def inner_product(x: Tensor, y: Tensor) -> Expr:
    """The sum of the products of the elements."""
    same_length(x=x, y=y)
    return x.inner(y)


@function("inprod2", elementwise=False, winbugs=True)
def inner_product_2(x: Tensor, y: Tensor) -> Expr:
    """The same as `inprod`."""
    return inner_product(x, y)


@function("%*%", elementwise=False)
def matrix_product(x: Tensor, y: Tensor) -> Tensor | Expr:
    """Matrix product. A vector is a row or a column, as needed."""
    sides = {"the left": x, "the right": y}
    need = "the columns on the left must be as many as the rows on the right"
    if x.dims.shape[1] == y.dims.shape[1] == 1:
        insist(lengths(x) == lengths(y), need, **sides)
        return x.inner(y)
    a, b = x.shape, y.shape
    insist(max(len(a), len(b)) == 2, "both sides must be vectors or matrices", **sides)
    if len(a) == 1:
        x = x.reshaped(1, -1) if a[0] == b[0] else x.reshaped(-1, 1)
    if len(b) == 1:
        y = y.reshaped(-1, 1) if b[0] == a[1] else y.reshaped(1, -1)
    insist(x.shape[1] == y.shape[0], need, **sides)
    return x.matmul(y).dropped()


@function("t", elementwise=False)
def transpose(x: Tensor) -> Tensor:
    """Transpose. That of a vector is a row."""
    insist(len(x.shape) <= 2, "a vector or a matrix is needed", x=x)
    return x.reshaped(1, -1) if len(x.shape) == 1 else x.transposed()


@function("inverse", elementwise=False)
def inverse(x: Tensor) -> Tensor:
    """The inverse of a square matrix."""
    return matrices.inverse(x).dropped()


@function("logdet", elementwise=False)
def logdet(x: Tensor) -> Expr:
    """The log determinant of a symmetric positive definite matrix."""
    return matrices.logdet(x)


@function("mexp", elementwise=False)
def mexp(x: Tensor) -> Tensor:
    """The exponential of a square matrix."""
    return matrices.mexp(x).dropped()


@function("interp.lin", elementwise=False)
def interpolate(x: Tensor, xs: Tensor, ys: Tensor) -> Tensor | Expr:
    """Linear interpolation at `x` between the points (`xs`, `ys`), with `xs` increasing. Constant beyond the ends."""
    same_length(xs=xs, ys=ys)
    xs, ys = vector(xs, "xs"), vector(ys, "ys")
    if (lengths(x) != 1).any():
        row = np.repeat(np.arange(x.rows), lengths(x))
        each = x.separate()
        values = interpolate(Tensor.of(x.space, each.expr, len(row)), xs.take(row), ys.take(row))
        return Tensor(x.space, values, each.dims, each.which)
    at, last = x.element(0), xs.length - 1.0
    left = maximum(minimum((xs <= at).sum(), last) - 1.0, 0.0)
    right = minimum(left + 1.0, last)
    x0, x1, y0, y1 = xs.element(left), xs.element(right), ys.element(left), ys.element(right)
    value = where(at <= x0, y0, where(at >= x1, y1, y0 + (at - x0) / (x1 - x0) * (y1 - y0)))
    ordered = Tensor.of(x.space, increasing(xs), x.rows).reduce("min")
    return where(ordered, value, np.nan)
