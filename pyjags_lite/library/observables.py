"""Functions that can be written with `~`, so that data can say what they must equal."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

from ..expr import Expr, equal, maximum, require, where
from ..plates.tensor import Tensor
from .arrays import total
from .categorical import CUT_POINTS
from .declare import COUNT, VECTOR, Domain, Formula, distribution, function
from .scalars import EQUALS_TOLERANCE, unless_nan
from .shapes import insist, lengths, scalar
from .special import rint

SUM_TOLERANCE = 1.5e-8  # continuous parts keep their total only to within rounding


def _close(x: Any, y: Any, tolerance: float) -> Any:
    whole = all((z.expr if isinstance(z, Tensor) else z).whole for z in (x, y))
    return equal(x, y) if whole else abs(x - y) <= tolerance * maximum(abs(x), 1.0)


def _observable(name: str, formula: Formula, **options: Any) -> Any:
    return distribution(name, typical=formula, draw=formula, observable=True, **options)


@function("dinterval", elementwise=False)
def interval_of(t: Tensor, cut: Tensor) -> Expr:
    """The number of cut points strictly below `t`."""
    time = scalar(t, "t")
    return unless_nan((cut < time).sum(), time)


@_observable("dinterval", interval_of, support=COUNT, t=VECTOR, cut=CUT_POINTS)
def interval(x: Expr, t: Tensor, cut: Tensor) -> Expr:
    """Censoring: `x` is the number of cut points strictly below `t`."""
    return require(equal(x, interval_of(t, cut)))


@function("dround")
def rounded(t: Expr, digits: Expr) -> Expr:
    """`t` rounded to `digits` decimals, which may be negative. Halves go to the even digit."""
    scale = 10.0 ** abs(digits)
    return where(digits < 0.0, rint(t / scale) * scale, rint(t * scale) / scale)


def _rounded(t: Tensor, digits: Tensor) -> Expr:
    return rounded(scalar(t, "t"), scalar(digits, "digits"))


@_observable("dround", _rounded, t=VECTOR, digits=Domain("a whole number", whole=True, rank=1))
def rounding(x: Expr, t: Tensor, digits: Tensor) -> Expr:
    """Rounded data: `x` is `t` to `digits` decimals."""
    return require(_close(x, _rounded(t, digits), EQUALS_TOLERANCE))


@function("dsum", elementwise=False)
def added(x: Tensor, *more: Tensor) -> Tensor | Expr:
    """The sum of the arguments, element by element."""
    if all((lengths(part) == 1).all() for part in (x, *more)):
        return total(x, *more)
    for other in more:
        insist(x.dropped().shape == other.dropped().shape, "the shapes must be equal", one=x, another=other)
    return reduce(operator.add, [part.dropped() for part in (x, *more)])


@_observable("dsum", added, parts=VECTOR)
def elementwise_sum(x: Any, *parts: Tensor) -> Any:
    """A known total: `x` is the sum of the arguments, element by element."""
    return require(_close(x, added(*parts), SUM_TOLERANCE))


@_observable("sum", total, parts=VECTOR)
def grand_total(x: Any, *parts: Tensor) -> Any:
    """A known total: `x` is the sum of all the elements of the arguments."""
    return require(_close(x, total(*parts), SUM_TOLERANCE))
