"""The operations of expressions. Each row gives NumPy's form, the machine code, the derivatives and the range."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy.special as sp

from ..native import builder, elementary, external
from ..native.builder import Value, cast, intrinsic
from . import intervals
from .intervals import increasing, positive
from .node import HUGE, PRIMITIVES, TINY, Expr, Primitive, apply

Operation = Callable[..., Any]
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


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
    if b.constant and not b.varies:
        if b.data in (-0.5, -1, -2, -3):
            return 1.0 / a**-b.data
        if b.data in (0, 0.5, 1, 2, 3, 4):
            return {0: lambda: 1.0, 0.5: lambda: sqrt(a), 1: lambda: a, 2: lambda: a * a}.get(
                b.data, lambda: a * a * a ** (b.data - 2)
            )()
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
    partials=lambda y, a, b: (times(b, a ** (b - 1.0)), times(y, log(a))),
    interval=lambda a, b: (TINY if a.lower > 0 else 0.0 if a.lower == 0 else -math.inf, math.inf),
    whole=lambda a, b: a.whole and b.whole and b.lower >= 0,
    simplify=_simpler_power,
    cost=250,
)

times = primitive(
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
where = primitive("where", np.where, builder.select, **_CHOICE)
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
exp = primitive(
    "exp", np.exp, elementary.exp, partials=lambda y, _: (y,), interval=positive(increasing(np.exp)), cost=14
)
log = primitive(
    "log", np.log, elementary.log, partials=lambda _, a: (1.0 / a,), interval=increasing(np.log, 0.0), cost=18
)
_log1p_unit = primitive("log1p_unit", np.log1p, elementary.log1p_unit, cost=12)


def _expand_log1p(a: Expr) -> Any:
    rounded = 1.0 + a
    return log(rounded) + where((abs(a) < 0.5), (a - (rounded - 1.0)) / rounded, 0.0)


def _polynomial(name: str, coefficients: Callable[[], Any]) -> Operation:
    def lower(x: Value) -> Value:
        return elementary.polynomial(cast(x, "f"), [float(c) for c in coefficients()])

    return primitive(name, lambda x: np.polynomial.polynomial.polyval(x, coefficients()), lower, cost=8)


_expm1_series = _polynomial("expm1_series", lambda: [1 / math.factorial(k + 1) for k in range(10)])
log1p = primitive(
    "log1p",
    np.log1p,
    expand=_expand_log1p,
    partials=lambda _, a: (1.0 / (1.0 + a),),
    interval=increasing(np.log1p, -1.0),
    cost=25,
)
expm1 = primitive(
    "expm1",
    np.expm1,
    expand=lambda a: where(abs(a) < 0.1, a * _expm1_series(a), exp(a) - 1.0),
    partials=lambda _, a: (exp(a),),
    interval=increasing(np.expm1),
    cost=22,
)
ilogit = primitive(
    "ilogit",
    sp.expit,
    expand=lambda a: where(a >= 0.0, 1.0, exp(-abs(a))) / (1.0 + exp(-abs(a))),
    partials=lambda y, _: (y * (1.0 - y),),
    interval=positive(increasing(sp.expit)),
    cost=21,
)
softplus = primitive(
    "softplus",
    lambda a: np.logaddexp(0.0, a),
    expand=lambda a: where(a > 0.0, a, 0.0) + _log1p_unit(exp(-abs(a))),
    partials=lambda _, a: (ilogit(a),),
    cost=28,
    interval=lambda a: (0.0, max(a.upper, 0.0) + 1.0),
)
"""log(1 + exp(x))."""


def _gap(a: Expr, b: Expr) -> Any:
    return where(equal(a, b), 0.0, a - b)  # two impossible alternatives differ by nothing


logaddexp = primitive(
    "logaddexp",
    np.logaddexp,
    expand=lambda a, b: where(a > b, a, b) + _log1p_unit(exp(-abs(_gap(a, b)))),
    partials=lambda _, a, b: (ilogit(_gap(a, b)), 1.0 - ilogit(_gap(a, b))),
    cost=30,
    simplify=lambda a, b: b if a.is_(-math.inf) else a if b.is_(-math.inf) else None,
)


@cache
def _mills_coefficients() -> Any:
    """(x + 5) * phi(-x) * exp(x^2 / 2) is nearly a polynomial in (x - 5) / (x + 5)."""

    def scaled(t: np.ndarray) -> np.ndarray:
        x = 5 * (1 + t) / (1 - t)
        return (x + 5) * sp.erfcx(x / math.sqrt(2)) / 2

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(scaled, 19))


_mills_series = _polynomial("mills_series", _mills_coefficients)


def _scaled_tail(a: Any) -> Any:
    """phi(-|a|) * exp(a^2 / 2)."""
    inverse = 1.0 / (abs(a) + 5.0)
    return _mills_series(1.0 - 10.0 * inverse) * inverse


def _bell(a: Any) -> Any:
    return exp(-0.5 * (abs(a) * abs(a)))


def _expand_log_phi(a: Expr) -> Any:
    tail = _scaled_tail(a)
    beyond = tail * _bell(a)
    lost = beyond + ((1.0 - beyond) - 1.0)  # by rounding 1 - beyond
    return log(where(a < 0.0, tail, 1.0 - beyond)) - where(a < 0.0, 0.5 * (abs(a) * abs(a)), lost)


def _log_phi_slope(_: Expr, a: Expr) -> Any:
    tail = _scaled_tail(a)
    return (where(a < 0.0, 1.0, _bell(a)) / where(a < 0.0, tail, 1.0 - tail * _bell(a)) * math.exp(-_LOG_SQRT_2PI),)


phi = primitive(
    "phi",
    sp.ndtr,
    expand=lambda a: where(a < 0.0, _scaled_tail(a) * _bell(a), 1.0 - _scaled_tail(a) * _bell(a)),
    partials=lambda _, a: (_bell(a) * math.exp(-_LOG_SQRT_2PI),),
    interval=positive(increasing(sp.ndtr)),
    cost=35,
)
log_phi = primitive(
    "log_phi",
    sp.log_ndtr,
    expand=_expand_log_phi,
    partials=_log_phi_slope,
    interval=lambda a: (-HUGE if a.finite else -math.inf, 0.0),
    cost=55,
)

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_stirling = _polynomial("stirling", lambda: [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)])
_stirling_slope = _polynomial("stirling_slope", lambda: [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])


def _raised(a: Expr) -> tuple[Any, Any, Any]:
    """An argument large enough for Stirling's series, with a(a + 1)...(a + 7) and its slope where it was raised."""
    small, pair = a < 8.0, a * (a + 7.0)
    low, high = pair * (pair + 12.0), (pair + 6.0) * (pair + 10.0)
    slope = (2.0 * a + 7.0) * ((2.0 * pair + 12.0) * high + low * (2.0 * pair + 16.0))
    return where(small, a + 8.0, a), where(small, low * high, 1.0), where(small, slope, 0.0)


def _expand_lgamma(a: Expr) -> Any:
    x, product, _ = _raised(a)
    inverse = 1.0 / x
    series = (x - 0.5) * (log(x) - 1.0) + (_LOG_SQRT_2PI - 0.5) + inverse * _stirling(inverse * inverse)
    return series - log(product) + check(a >= 0.0)


def _expand_digamma(a: Expr) -> Any:
    x, product, slope = _raised(a)
    inverse = 1.0 / x
    return log(x) - inverse * (0.5 + inverse * _stirling_slope(inverse * inverse)) - slope / product


lgamma = primitive(
    "lgamma",
    lambda a: np.where(a >= 0, sp.gammaln(a), np.nan),
    expand=_expand_lgamma,
    partials=lambda _, a: (digamma(a),),
    interval=lambda a: (-0.13, HUGE if a.lower > 0 and a.finite else math.inf),
    cost=55,
)
digamma = primitive("digamma", sp.psi, expand=_expand_digamma, partials=lambda y, a: differences("digamma", a), cost=40)


def differences(name: str, *args: Expr) -> list[Any]:
    """Derivatives by central differences. They only steer proposals, so their error cannot bias the draws."""
    slopes = []
    for k, arg in enumerate(args):
        step = 1e-5 * abs(arg) + (0.0 if arg.lower > 0 else 1e-9)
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
        name, getattr(sp, name), lambda *x: external.special(name, *x), partials=slopes, cost=2000, **parts
    )


moderate = primitive(
    "moderate", lambda a: a, lambda a: a, partials=lambda *_: (1.0,), interval=lambda _: (-700.0, 700.0), cost=0
)
"""The same value, taken to be one whose exponential is finite. Where it is not, the density comes out NaN."""


def xlogy(x: Any, y: Any) -> Any:
    """x * log(y), and 0 where x is 0."""
    return times(x, log(y))
