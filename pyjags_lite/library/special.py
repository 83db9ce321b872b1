"""The special functions that JAGS's functions and distributions need, beyond those of `expr`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..expr import HUGE, exp, expm1, floor, lgamma, log, log1p, sqrt, where
from ..expr import log_rising as log_rising
from ..expr.intervals import increasing
from ..expr.primitives import Operation, differences, from_libm, from_scipy, primitive
from ..expr.transcendental import LOG_SQRT_2PI
from ..native.builder import Value, Variable, intrinsic, leave_if, loop, select, when
from ..native.external import special
from .loops import MOST_TERMS, looping, staged

LOG_2, LOG_PI = math.log(2), math.log(math.pi)
SMALLEST_TAIL = 1e-280  # SciPy's incomplete functions underflow soon after


def _within(lower: float, upper: float) -> Callable[..., tuple[float, float]]:
    """The interval of a bounded function that is defined for every finite number."""
    return lambda a: (lower, upper) if a.finite else (-math.inf, math.inf)


sin: Operation = from_libm("sin", np.sin, lambda _, a: (cos(a),), interval=_within(-1.0, 1.0))
cos: Operation = from_libm("cos", np.cos, lambda _, a: (-sin(a),), interval=_within(-1.0, 1.0))
tan = from_libm("tan", np.tan, lambda y, _: (1.0 + y * y,), interval=_within(-HUGE, HUGE))
sinh: Operation = from_libm("sinh", np.sinh, lambda _, a: (cosh(a),))
cosh: Operation = from_libm("cosh", np.cosh, lambda _, a: (sinh(a),), interval=lambda _: (1.0, math.inf))
tanh = from_libm("tanh", np.tanh, lambda y, _: (1.0 - y * y,), interval=_within(-1.0, 1.0))
asin = from_libm("asin", np.arcsin, lambda _, a: (1.0 / sqrt(1.0 - a * a),))
acos = from_libm("acos", np.arccos, lambda _, a: (-1.0 / sqrt(1.0 - a * a),))
atan = from_libm("atan", np.arctan, lambda _, a: (1.0 / (1.0 + a * a),), interval=_within(-math.pi / 2, math.pi / 2))
asinh = from_libm("asinh", np.arcsinh, lambda _, a: (1.0 / sqrt(a * a + 1.0),), interval=_within(-711.0, 711.0))
acosh = from_libm("acosh", np.arccosh, lambda _, a: (1.0 / sqrt(a * a - 1.0),))
atanh = from_libm("atanh", np.arctanh, lambda _, a: (1.0 / (1.0 - a * a),))
rint = primitive("rint", np.rint, lambda a: intrinsic("rint", a), interval=increasing(np.rint), whole=lambda _: True)

ndtri = from_scipy("ndtri", lambda y, _: (exp(0.5 * y * y + LOG_SQRT_2PI),))
ndtri_exp = from_scipy("ndtri_exp", lambda y, a: (exp(a + 0.5 * y * y + LOG_SQRT_2PI),))
gammaincinv, gammainccinv = from_scipy("gammaincinv"), from_scipy("gammainccinv")
betaincinv, betainccinv = from_scipy("betaincinv"), from_scipy("betainccinv")
nctdtrit = from_scipy("nctdtrit")


def ceiling(x: Any) -> Any:
    return -floor(-x)


def log1mexp(x: Any) -> Any:
    """log(1 - exp(x))."""
    return where(x > -LOG_2, log(-expm1(x)), log1p(-exp(x)))


def lbeta(a: Any, b: Any) -> Any:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def lchoose(n: Any, k: Any) -> Any:
    return lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)


def _log_tail(tail: Value, log_first: Callable[[], Value], ratio: Callable[[Value], Value]) -> Value:
    """The log of SciPy's tail area or, where that underflows, of a series whose term n is term n - 1 times ratio(n)."""
    result = Variable(staged(log, tail))
    with when(tail < SMALLEST_TAIL):
        term, total = Variable(1.0), Variable(1.0)
        with loop(1, MOST_TERMS) as n:
            shrinks = ratio(n)
            leave_if(~((abs(shrinks) < 1.0) & (abs(term.value) > 1e-17)))
            term.value *= shrinks
            total.value += term.value
        result.value = log_first() + staged(log, total.value)
    return result.value


def _gamma_term(a: Any, x: Any) -> Any:
    """The log of x^(a - 1) exp(-x) / Gamma(a)."""
    return where(x < math.inf, (a - 1.0) * log(x) - x - lgamma(a), -math.inf)


def _log_gamma_below(a: Value, x: Value) -> Value:
    return _log_tail(special("gammainc", a, x), lambda: staged(_gamma_term, a + 1.0, x), lambda n: x / (a + n))


def _log_gamma_above(a: Value, x: Value) -> Value:
    return _log_tail(special("gammaincc", a, x), lambda: staged(_gamma_term, a, x), lambda n: (a - n) / x)


def _beta_term(a: Any, b: Any, odds: Any) -> Any:
    return -a * log1p(1.0 / odds) - b * log1p(odds) - log(a) - lbeta(a, b)


def _log_beta_below(a: Value, b: Value, odds: Value) -> Value:
    x, tail = 1.0 / (1.0 + 1.0 / odds), Variable(math.nan)
    with when(odds <= 1e4):
        tail.value = special("betainc", a, b, x)
    with when(odds > 1e4):
        tail.value = special("betaincc", b, a, 1.0 / (1.0 + odds))
    return _log_tail(tail.value, lambda: staged(_beta_term, a, b, odds), lambda n: x * (a + b + n - 1.0) / (a + n))


def _noncentral_t_below(k: Value, delta: Value, t: Value) -> Value:
    """SciPy gives NaN at scattered points where the area is within rounding of 0 or 1."""
    area = special("nctdtr", k, delta, t)
    return select((area != area) & (k > 0.0) & (abs(t - delta) > 0.0), t > delta, area)


def _log_area(name: str, body: Callable[..., Value], log_density: Callable[..., Any], sign: float = 1.0) -> Operation:
    """A tail area's log, whose slope in the last argument is exact: a difference would step past a tiny one."""

    def partials(area: Any, *arguments: Any) -> list[Any]:
        return [*differences(name, *arguments)[:-1], sign * exp(log_density(*arguments) - area)]

    return looping(name, body, partials=partials)


noncentral_t_below = looping("noncentral_t_below", _noncentral_t_below)
log_gamma_below = _log_area("log_gamma_below", _log_gamma_below, _gamma_term)
"""log P(X <= x) for a gamma of shape a and rate 1."""
log_gamma_above = _log_area("log_gamma_above", _log_gamma_above, _gamma_term, -1.0)
log_beta_below = _log_area("log_beta_below", _log_beta_below, lambda a, b, x: _beta_term(a, b, x) + log(a / x))
"""log P(X / (1 - X) <= odds) for a beta(a, b). Odds keep their digits at both ends."""
