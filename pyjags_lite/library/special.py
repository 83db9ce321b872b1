"""The special functions that JAGS's functions and distributions need, beyond those of `expr`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..expr import HUGE, const, exp, floor, lgamma, log, log_rising, sqrt, where
from ..expr import lbeta as lbeta
from ..expr import log1mexp as log1mexp
from ..expr.gamma import MODEST
from ..expr.intervals import increasing
from ..expr.primitives import Operation, from_libm, from_scipy, primitive
from ..expr.transcendental import LOG_SQRT_2PI
from ..native.builder import intrinsic
from ..plates.tensor import Tensor

LOG_2, LOG_PI = math.log(2), math.log(math.pi)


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


def log_multichoose(kinds: Any, k: Any) -> Any:
    """The log of choose(kinds + k - 1, k): the ways to take k items of so many kinds, which need not be whole."""
    kinds, k = const(kinds), const(k)
    if k.upper <= MODEST:
        return log_rising(kinds, k) - lgamma(k + 1.0)
    return where(~k, 0.0, -lbeta(kinds, k + 1.0) - log(kinds + k))


def lchoose(n: Any, k: Any) -> Any:
    """The log of the binomial coefficient."""
    if not isinstance(n, Tensor) and not isinstance(k, Tensor) and const(n).upper > MODEST:
        return log_multichoose(n - k + 1.0, k)
    return lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)
