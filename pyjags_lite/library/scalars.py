"""Operators and the functions that apply to each element."""

from __future__ import annotations

import math
from functools import reduce

from .. import expr as e
from ..expr import Expr
from ..expr.primitives import decides
from . import special
from .declare import Formula, function

EQUALS_TOLERANCE = 16 * 2.0**-52


def where(test: Expr, yes: Expr | float, no: Expr | float) -> Expr:
    """A choice that a model or a user's declaration makes, at which the density may jump."""
    return e.where(decides(test), yes, no)


def unless_nan(result: Expr, *arguments: Expr) -> Expr:
    """A test of an undefined value is undefined, not false."""
    return e.where(reduce(Expr.__or__, map(e.is_nan, arguments)), math.nan, result)


def _without_pole(result: Expr, at_pole: Expr) -> Expr:
    """Constants at a pole are a mistake to report. At run time the infinity speaks for itself."""
    return e.where(at_pole, math.nan, result) if result.constant and at_pole.constant else result


def _declare(names: str, words: str, formula: Formula) -> Formula:
    formula.__doc__ = words
    return function(*names.split())(formula)


def _unary(names: str, words: str, operation: Formula) -> Formula:
    return _declare(names, words, lambda x: operation(x))


def _test(name: str, words: str, test: Formula) -> None:
    _declare(name, f"1 if {words}, else 0.", lambda x, y: unless_nan(test(x, y), x, y))


_declare("+", "Sum.", lambda x, y=None: x if y is None else x + y)
_declare("-", "Difference, or negation.", lambda x, y=None: -x if y is None else x - y)
_declare("*", "Product. 0 times infinity is 0.", lambda x, y: e.times(x, y))
_declare("/", "Quotient.", lambda x, y: _without_pole(x / y, ~y))
_declare("^ pow", "Power. `0^0` is 1.", lambda x, y: _without_pole(x**y, ~x & (y < 0.0)))
_declare("%/%", "Quotient, rounded down.", lambda x, y: _without_pole(e.floor(x / y), ~y))
_declare("%%", "Remainder, with the sign of `y`.", lambda x, y: x - e.floor(x / y) * y)
_declare("!", "1 if `x` is 0, else 0.", lambda x: unless_nan(~x, x))
_test("<", "less", lambda x, y: x < y)
_test("<=", "less or equal", lambda x, y: x <= y)
_test(">", "greater", lambda x, y: x > y)
_test(">=", "greater or equal", lambda x, y: x >= y)
_test("==", "exactly equal", e.equal)
_test("!=", "not exactly equal", lambda x, y: ~e.equal(x, y))
_test("&&", "neither is 0", lambda x, y: x & y)
_test("||", "either is not 0", lambda x, y: x | y)
_test(
    "equals",
    "equal to within 3.6e-15",
    lambda x, y: e.equal(x, y) if x.whole and y.whole else e.equal(x, y) | (abs(x - y) < EQUALS_TOLERANCE),
)
_declare("step", "1 if `x` is 0 or more, else 0.", lambda x: unless_nan(x >= 0.0, x))
_declare(
    "ifelse",
    "`yes` if `test` is not 0, else `no`. The other one may be undefined.",
    lambda test, yes, no: unless_nan(where(test, yes, no), test),
)

_unary("abs", "Absolute value.", abs)
_unary("sqrt", "Square root.", e.sqrt)
_unary("log", "Natural logarithm.", e.log)
_unary("round", "The nearest whole number. Halves go up.", lambda x: x if x.whole else e.floor(x + 0.5))
_unary("trunc", "The whole part.", lambda x: x if x.whole else e.where(x < 0.0, special.ceiling(x), e.floor(x)))
_unary("loggam", "Log of the gamma function, for positive `x`.", lambda x: _without_pole(e.lgamma(x), ~x))
_unary("logfact", "`loggam(x + 1)`.", lambda x: _without_pole(e.lgamma(x + 1.0), x <= -1.0))
_unary("logit", "`log(x / (1 - x))`.", lambda x: e.log(x) - e.log1p(-x))
_unary("probit", "Standard normal quantile.", special.ndtri)
_unary("cloglog", "`log(-log(1 - x))`.", lambda x: e.log(-e.log1p(-x)))

LINKS: dict[str, Formula] = {
    "log": _unary("exp", "Exponential.", e.exp),
    "logit": _unary("ilogit", "`1 / (1 + exp(-x))`.", e.ilogit),
    "probit": _unary("phi", "Standard normal distribution function.", e.phi),
    "cloglog": _unary("icloglog", "`1 - exp(-exp(x))`.", lambda x: -e.expm1(-e.exp(x))),
}
"""The inverse of each function that may stand on the left of `<-`."""

for _name, _words in {"sin": "sine", "cos": "cosine", "tan": "tangent"}.items():
    for _form, _kind in ((_name, _words), (f"{_name}h", f"hyperbolic {_words}")):
        _unary(_form, f"{_kind.capitalize()}.", getattr(special, _form))
        _unary(f"arc{_form} a{_form}", f"Inverse {_kind}.", getattr(special, f"a{_form}"))
