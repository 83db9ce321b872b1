"""Primitives made of exponentials and logarithms, written out so that they run on vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..native import elementary
from ..native.builder import Value, cast
from . import special as sp
from .intervals import increasing, positive
from .node import HUGE, Expr
from .primitives import Operation, equal, primitive, times, where

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)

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


def polynomial(name: str, coefficients: Callable[[], Any]) -> Operation:
    def lower(x: Value) -> Value:
        return elementary.polynomial(cast(x, "f"), [float(c) for c in coefficients()])

    return primitive(name, lambda x: np.polynomial.polynomial.polyval(x, coefficients()), lower, cost=8)


_expm1_series = polynomial("expm1_series", lambda: [1 / math.factorial(k + 1) for k in range(10)])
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


def _expand_log1mexp(a: Expr) -> Any:
    rest, near = 1.0 - exp(a), a > -0.1
    lost = exp(a) + (rest - 1.0)  # by rounding the rest
    return log(where(near, -a * _expm1_series(a), rest)) - where(near, 0.0, lost)


def _numpy_log1mexp(a: Any) -> Any:
    return np.where(a > -math.log(2), np.log(-np.expm1(a)), np.log1p(-np.exp(a)))


log1mexp = primitive(
    "log1mexp",
    _numpy_log1mexp,
    expand=_expand_log1mexp,
    partials=lambda _, a: (-exp(a) / abs(expm1(a)),),
    interval=lambda a: (-HUGE if a.upper < 0 else -math.inf, 0.0 if a.upper <= 0 else math.inf),
    cost=42,
)
"""log(1 - exp(x))."""

_NEGLIGIBLE = -40.0  # the log of what adds nothing to 1
primitive(
    "log_icloglog",
    lambda a: np.where(a < _NEGLIGIBLE, a, _numpy_log1mexp(-np.exp(a))),
    expand=lambda a: where(a < _NEGLIGIBLE, a, log1mexp(-exp(a))),
    partials=lambda y, a: (exp(a - y - exp(a)),),
    interval=lambda a: (-HUGE if a.finite else -math.inf, 0.0),
    cost=45,  # and an exponential, which a likelihood needs anyway
)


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

    def scaled(t: Any) -> Any:
        x = 5 * (1 + t) / (1 - t)
        return (x + 5) * sp.erfcx(x / math.sqrt(2)) / 2

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(scaled, 19))


_mills_series = polynomial("mills_series", _mills_coefficients)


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
    return (where(a < 0.0, 1.0, _bell(a)) / where(a < 0.0, tail, 1.0 - tail * _bell(a)) * math.exp(-LOG_SQRT_2PI),)


phi = primitive(
    "phi",
    sp.ndtr,
    expand=lambda a: where(a < 0.0, _scaled_tail(a) * _bell(a), 1.0 - _scaled_tail(a) * _bell(a)),
    partials=lambda _, a: (_bell(a) * math.exp(-LOG_SQRT_2PI),),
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


def xlogy(x: Any, y: Any) -> Any:
    """x * log(y), and 0 where x is 0."""
    return times(x, log(y))
