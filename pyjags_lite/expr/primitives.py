"""The operations of expressions. Each row gives NumPy's form, the machine code, the derivatives and the range."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..native import builder, external
from ..native.builder import cast, intrinsic
from . import intervals, special
from .intervals import increasing
from .node import PRIMITIVES, TINY, Expr, Primitive, apply

Operation = Callable[..., Any]


def primitive(name: str, numpy: Operation, lower: Operation | None = None, **parts: Any) -> Operation:
    PRIMITIVES[name] = Primitive(name, numpy, lower, **parts)
    return lambda *operands: apply(name, *operands)


def _real(function: Operation) -> Operation:
    return lambda *values: function(*(cast(value, "f") for value in values))


def _all_whole(*args: Expr) -> bool:
    return all(arg.whole for arg in args)


def _simpler_sum(a: Expr, b: Expr) -> Any:
    if a.is_(0) or b.is_(0):
        return b if a.is_(0) else a
    return a - b.args[0] if b.op == "neg" else b - a.args[0] if a.op == "neg" else b + a if b.constant else None


def _simpler_difference(a: Expr, b: Expr) -> Any:
    if b.op in ("add", "sub") and not (last := b.args[1]).constant:
        # A last term that both sides share cancels, before it can swamp the rest.
        if a.op == b.op and a.args[1] is last:
            return a.args[0] - b.args[0]
        if a is last if b.op == "add" else a.op == "neg" and a.args[0] is last:
            return -b.args[0]
    return a if b.is_(0) else -b if a.is_(0) else a + b.args[0] if b.op == "neg" else None


def _simpler_product(a: Expr, b: Expr) -> Any:
    if b.constant:
        return b * a
    if a.constant and b.op == "neg":
        return -a * b.args[0]
    if a.constant and b.op == "mul" and b.args[0].constant:
        return (a * b.args[0]) * b.args[1]
    return a if a.is_(0) else b if a.is_(1) else -b if a.is_(-1) else None


def _may_be_zero(a: Expr) -> bool:
    if a.constant:
        return not np.all(a.data)
    return a.lower <= TINY and a.upper >= -TINY


def _simpler_times(a: Expr, b: Expr) -> Any:
    if a.is_(0) or b.is_(0):
        return 0.0
    return None if (_may_be_zero(a) and not b.finite) or (_may_be_zero(b) and not a.finite) else a * b


def _expand_times(a: Expr, b: Expr) -> Any:
    product = a * b
    for x, other in ((a, b), (b, a)):
        if _may_be_zero(x) and not other.finite:
            product = where(apply("is_zero", x), 0.0, product)
    return product


def _simpler_quotient(a: Expr, b: Expr) -> Any:
    exact = b.constant and not b.varies and abs(math.frexp(b.data)[0]) == 0.5
    return a * (1 / b.data) if exact else None


def _simpler_power(a: Expr, b: Expr) -> Any:
    match b.data if b.constant and not b.varies else None:
        case -0.5 | -1 | -2 | -3:
            return 1.0 / a**-b.data
        case 0:
            return 1.0
        case 0.5:
            return sqrt(a)
        case 1:
            return a
        case 2 | 3 | 4:
            return a * a * a ** (b.data - 2)
    return None


_PRODUCT: dict[str, Any] = {"partials": lambda _, a, b: (b, a), "interval": intervals.multiply, "whole": _all_whole}

primitive(
    "add",
    np.add,
    _real(operator.add),
    partials=lambda *_: (1.0, 1.0),
    interval=intervals.add,
    whole=_all_whole,
    simplify=_simpler_sum,
    cost=0.5,
)
primitive(
    "sub",
    np.subtract,
    _real(operator.sub),
    partials=lambda *_: (1.0, -1.0),
    interval=intervals.subtract,
    whole=_all_whole,
    simplify=_simpler_difference,
    cost=0.5,
)
primitive("mul", np.multiply, _real(operator.mul), simplify=_simpler_product, cost=0.5, **_PRODUCT)
primitive(
    "neg",
    np.negative,
    _real(operator.neg),
    partials=lambda *_: (-1.0,),
    interval=lambda a: (-a.upper, -a.lower),
    whole=_all_whole,
    simplify=lambda a: a.args[0] if a.op == "neg" else None,
    cost=0.5,
)
primitive(
    "div",
    np.divide,
    _real(operator.truediv),
    partials=lambda y, a, b: (1.0 / b, -y * (1.0 / b)),
    interval=intervals.divide,
    simplify=_simpler_quotient,
    cost=5,
)
primitive(
    "abs",
    np.abs,
    abs,
    partials=lambda _, a: (where(a < 0.0, -1.0, 1.0),),
    interval=intervals.absolute,
    whole=_all_whole,
    simplify=lambda a: a if a.lower >= 0 else abs(a.args[0]) if a.op == "neg" else None,
)
primitive(
    "pow",
    np.power,
    lambda a, b: external.libm("pow", a, b),
    partials=lambda y, a, b: (times(b, a ** (b - 1.0)), times(y, apply("log", a))),
    interval=lambda a, b: (TINY if a.lower > 0 else 0.0 if a.lower == 0 else -math.inf, math.inf),
    whole=lambda a, b: a.whole and b.whole and b.lower >= 0,
    simplify=_simpler_power,
    cost=250,
)

times: Operation = primitive(
    "times",
    lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b),
    expand=_expand_times,
    simplify=_simpler_times,
    cost=2,
    **_PRODUCT,
)
"""The product in which 0 times anything, even infinity, is 0."""


def _test(name: str, numpy: Operation, lower: Operation, simplify: Operation | None = None) -> Operation:
    return primitive(name, numpy, lower, interval=lambda *_: (0.0, 1.0), whole=lambda *_: True, simplify=simplify)


def _truth(a: Expr) -> bool:
    return a.whole and a.lower >= 0 and a.upper <= 1


def _simpler_and(a: Expr, b: Expr) -> Any:
    return 0.0 if a.is_(0) or b.is_(0) else b if a.is_(1) and _truth(b) else a if b.is_(1) and _truth(a) else None


def _simpler_or(a: Expr, b: Expr) -> Any:
    return 1.0 if a.is_(1) or b.is_(1) else b if a.is_(0) and _truth(b) else a if b.is_(0) and _truth(a) else None


_test("lt", np.less, _real(operator.lt), lambda a, b: 1.0 if a.upper < b.lower else 0.0 if a.lower >= b.upper else None)
_test(
    "le",
    np.less_equal,
    _real(operator.le),
    lambda a, b: 1.0 if a.upper <= b.lower else 0.0 if a.lower > b.upper else None,
)
_test("and", np.logical_and, lambda a, b: cast(a, "b") & cast(b, "b"), _simpler_and)
_test("or", np.logical_or, lambda a, b: cast(a, "b") | cast(b, "b"), _simpler_or)
_test("is_zero", lambda a: a == 0, lambda a: a == 0.0)  # never simplified, since a positive number can underflow
decides = _test("decides", lambda a: a != 0, lambda a: cast(a, "b"))
"""The truth of a condition that the model itself tests, so that the density may jump where it changes."""
equal = _test("eq", np.equal, _real(operator.eq), lambda a, b: 0.0 if a.upper < b.lower or b.upper < a.lower else None)
is_nan = _test("is_nan", np.isnan, _real(lambda a: a != a), lambda a: 0.0 if a.finite else None)
is_whole = _test(
    "is_whole", lambda a: a == np.floor(a), lambda a: intrinsic("floor", a) == a, lambda a: 1.0 if a.whole else None
)


def _simpler_choice(condition: Expr, yes: Expr, no: Expr) -> Any:
    if condition.constant and not condition.varies:
        return yes if condition.data else no
    return yes if yes is no else None


_CHOICE: dict[str, Any] = {
    "partials": lambda _, c, yes, no: (0.0, where(c, 1.0, 0.0), where(c, 0.0, 1.0)),
    "interval": lambda _, yes, no: intervals.either(yes, no),
    "whole": lambda _, yes, no: all(x.whole or (x.constant and bool(np.isnan(x.data).all())) for x in (yes, no)),
    "simplify": _simpler_choice,
}
where: Operation = primitive("where", np.where, builder.select, **_CHOICE)
branch = primitive("branch", np.where, builder.select, **_CHOICE)
"""`where`, for sides so slow that machine code should compute only the chosen one."""

require = primitive(
    "require",
    lambda c: np.where(c, 0.0, -np.inf),
    lambda c: builder.select(c, 0.0, -math.inf),
    partials=lambda *_: (0.0,),
    interval=lambda _: (-math.inf, 0.0),
)
"""The log density of a constraint: 0 where it holds, and minus infinity elsewhere."""
check = primitive(
    "check", lambda c: np.where(c, 0.0, np.nan), lambda c: builder.select(c, 0.0, math.nan), partials=lambda *_: (0.0,)
)
"""0 where a condition on parameters holds, and NaN elsewhere."""

maximum = primitive(
    "max",
    np.maximum,
    _real(lambda a, b: builder.select(a != a, a, builder.larger(a, b))),
    partials=lambda _, a, b: (a > b, a <= b),
    whole=_all_whole,
    cost=2,
    interval=lambda a, b: (max(a.lower, b.lower), max(a.upper, b.upper)),
    simplify=lambda a, b: a if a.lower >= b.upper else b if b.lower >= a.upper else None,
)
minimum = primitive(
    "min",
    np.minimum,
    _real(lambda a, b: builder.select(a != a, a, builder.smaller(a, b))),
    partials=lambda _, a, b: (a < b, a >= b),
    whole=_all_whole,
    cost=2,
    interval=lambda a, b: (min(a.lower, b.lower), min(a.upper, b.upper)),
    simplify=lambda a, b: a if a.upper <= b.lower else b if b.upper <= a.lower else None,
)
floor = primitive(
    "floor",
    np.floor,
    lambda a: intrinsic("floor", a),
    interval=increasing(np.floor),
    whole=lambda _: True,
    simplify=lambda a: a if a.whole else None,
)
sqrt = primitive(
    "sqrt",
    np.sqrt,
    lambda a: intrinsic("sqrt", a),
    partials=lambda y, _: (0.5 * (1.0 / y),),
    interval=intervals.square_root,
    cost=9,
)


def differences(name: str, *args: Expr) -> list[Any]:
    """Derivatives by central differences. They only steer proposals, so their error cannot bias the draws."""
    slopes = []
    for k, arg in enumerate(args):
        step = 1e-5 * abs(arg) + (1e-9 if arg.lower < 0 else 1e-300)
        above, below = (apply(name, *args[:k], arg + sign * step, *args[k + 1 :]) for sign in (1.0, -1.0))
        slopes.append((above - below) / (2.0 * step))
    return slopes


def from_libm(name: str, numpy: Operation, partials: Operation, **parts: Any) -> Operation:
    """A function of the C library."""
    return primitive(name, numpy, lambda *x: external.libm(name, *x), partials=partials, cost=200, **parts)


def from_scipy(name: str, partials: Operation | None = None, **parts: Any) -> Operation:
    """A function of `scipy.special`."""
    slopes = partials or (lambda _, *args: differences(name, *args))
    return primitive(
        name, special.function(name), lambda *x: external.special(name, *x), partials=slopes, cost=2000, **parts
    )


refined = primitive(
    "refined",
    lambda _, precise: precise,
    lambda _, precise: precise,
    partials=lambda *_: (0.0, 1.0),
    interval=lambda _, precise: (precise.lower, precise.upper),
    simplify=lambda plain, precise: plain if plain is precise else None,
    cost=0,
)
"""A value in two forms: a plain one from which standard densities are recognised, and the precise one to compute."""

moderate = primitive(
    "moderate", lambda a: a, lambda a: a, partials=lambda *_: (1.0,), interval=lambda _: (-700.0, 700.0), cost=0
)
"""The same value, taken to be one whose exponential is finite. Where it is not, the density comes out NaN."""
