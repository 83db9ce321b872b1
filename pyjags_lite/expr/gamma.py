"""The log of the gamma function, and the differences of it that keep their digits at any size."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import special as sp
from .node import HUGE, PRIMITIVES, Expr, const
from .primitives import Operation, check, differences, maximum, minimum, primitive, where
from .transcendental import LOG_SQRT_2PI, log, log1p, polynomial

MODEST = 1e6
"""The largest count or shape whose logarithms of factorials can be subtracted, with an error below 1e-8."""

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_stirling = polynomial("stirling", lambda: [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)])
_stirling_slope = polynomial("stirling_slope", lambda: [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])


def _raised(a: Expr) -> tuple[Any, Any, Any]:
    """An argument large enough for Stirling's series, with a(a + 1)...(a + 7) and its slope where it was raised."""
    small, pair = a < 8.0, a * (a + 7.0)
    low, high = pair * (pair + 12.0), (pair + 6.0) * (pair + 10.0)
    slope = (2.0 * a + 7.0) * ((2.0 * pair + 12.0) * high + low * (2.0 * pair + 16.0))
    return where(small, a + 8.0, a), where(small, low * high, 1.0), where(small, slope, 0.0)


def _expand_lgamma(a: Expr) -> Any:
    x, product, _ = _raised(a)
    inverse = 1.0 / x
    series = (x - 0.5) * (log(x) - 1.0) + (LOG_SQRT_2PI - 0.5) + inverse * _stirling(inverse * inverse)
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
digamma: Operation = primitive(
    "digamma", sp.psi, expand=_expand_digamma, partials=lambda y, a: differences("digamma", a), cost=40
)


def _raised_pair(x: Expr, n: Expr) -> tuple[tuple[Any, Any, Any], tuple[Any, Any, Any], Any]:
    """`_raised` of x and of x + n, and the distance between the two, in which a huge x does not swamp n."""
    return _raised(x), _raised(x + n), n - where((x < 8.0) & (x + n >= 8.0), 8.0, 0.0)


def _expand_log_rising(x: Expr, n: Expr) -> Any:
    (a, a_product, _), (b, b_product, _), gap = _raised_pair(x, n)
    over_a, over_b = 1.0 / a, 1.0 / b
    series = over_b * _stirling(over_b * over_b) - over_a * _stirling(over_a * over_a)
    result = (b - 0.5) * log1p(gap * over_a) + gap * (log(a) - 1.0) + series + log(a_product / b_product)
    return (result if x.lower > 0 else where(~n, 0.0, result)) + check((x >= 0.0) & (n >= 0.0) & (x + n <= HUGE))


def _numpy_log_rising(x: Any, n: Any) -> Any:
    def series(a: Any) -> Any:
        return PRIMITIVES["stirling"].numpy(1.0 / a / a) / a

    x, n = np.asarray(x, dtype=float), np.asarray(n, dtype=float)
    large = (x + n - 0.5) * np.log1p(n / x) + n * (np.log(x) - 1.0) + (series(x + n) - series(x))
    small = np.where(n == 0, 0.0, sp.gammaln(x + n) - sp.gammaln(x))
    return np.where((x >= 0) & (n >= 0) & (x + n <= HUGE), np.where(x < 8.0, small, large), np.nan)


def _expand_digamma_gap(x: Expr, n: Expr) -> Any:
    (a, a_product, a_slope), (b, b_product, b_slope), gap = _raised_pair(x, n)
    over_a, over_b = 1.0 / a, 1.0 / b
    series = [square * _stirling_slope(square) for square in (over_a * over_a, over_b * over_b)]
    share = gap * over_a
    return log1p(share) + 0.5 * share * over_b + (series[0] - series[1]) + (a_slope / a_product - b_slope / b_product)


def _numpy_digamma_gap(x: Any, n: Any) -> Any:
    return const(_expand_digamma_gap(const(x), const(n))).data


digamma_gap: Operation = primitive(
    "digamma_gap",
    _numpy_digamma_gap,
    expand=_expand_digamma_gap,
    partials=lambda _, x, n: differences("digamma_gap", x, n),
    cost=52,
)
"""digamma(x + n) - digamma(x)."""

log_rising = primitive(
    "log_rising",
    _numpy_log_rising,
    expand=_expand_log_rising,
    partials=lambda _, x, n: (digamma_gap(x, n), digamma(x + n)),
    interval=lambda x, n: (-HUGE, HUGE) if x.lower > 0 and n.lower >= 0 and (x + n).finite else (-math.inf, math.inf),
    simplify=lambda x, n: 0.0 if n.is_(0) and x.lower >= 0 and x.finite else None,
    cost=70,
)
"""lgamma(x + n) - lgamma(x), the log of x(x + 1)...(x + n - 1), for n >= 0. It is 0 where n is 0, even if x is."""


def _numpy_lbeta(a: Any, b: Any) -> Any:
    return sp.gammaln(np.minimum(a, b)) - _numpy_log_rising(np.maximum(a, b), np.minimum(a, b))


lbeta = primitive(
    "lbeta",
    _numpy_lbeta,
    expand=lambda a, b: lgamma(minimum(a, b)) - log_rising(maximum(a, b), minimum(a, b)),
    partials=lambda _, a, b: (-digamma_gap(a, b), -digamma_gap(b, a)),
    interval=lambda a, b: (-HUGE, HUGE) if min(a.lower, b.lower) > 0 and (a + b).finite else (-math.inf, math.inf),
    cost=135,
)
"""The log of the beta function."""


def lgamma_rest(x: Any) -> Any:
    """lgamma(x) - x log(x) + x, which is small even where those are huge."""
    return where(x < MODEST, lgamma(x) - x * (log(x) - 1.0), LOG_SQRT_2PI - 0.5 * log(x) + 1.0 / (12.0 * x))


NEAR = 0.003  # a share of a count, within which `near_divergence` is good to 1e-13


def near_divergence(count: Any, gap: Any) -> Any:
    share = gap / count
    return gap * share * (1 / 2 - share * (1 / 3 - share * (1 / 4 - share * (1 / 5 - share / 6))))


def divergence(count: Any, gap: Any, log_ratio: Any) -> Any:
    """gap - count * log_ratio, for a mean of count + gap and the log of its ratio to the count.

    This is the deviance term of Loader's (2000) saddle-point form of the Poisson and binomial probabilities.
    """
    return where(abs(gap) < NEAR * count, near_divergence(count, gap), gap - count * log_ratio)
