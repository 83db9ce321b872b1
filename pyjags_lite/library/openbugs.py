"""The general distributions and the functions that OpenBUGS has and JAGS does not."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np

from ..expr import Expr, const, exp, floor, log, log1p, maximum, minimum, random_exponential, sqrt, where
from ..expr.primitives import from_scipy
from ..plates.tensor import Tensor
from .declare import COUNT, POSITIVE, VECTOR, Domain, Rule, distribution, function
from .discrete import negative_binomial
from .incomplete import log_gamma_below
from .multivariate import ZERO_SUM, Terms
from .shapes import LENGTH, fixed_count
from .special import LOG_SQRT_2PI, log1mexp
from .tails import Tails

_FROM_ONE = Domain("a whole number, 1 or more", 1.0, whole=True)
_zeta_less_one = from_scipy("zetac")


@function("gammap", winbugs=True)
def incomplete_gamma(a: Expr, x: Expr) -> Expr:
    """The regularised incomplete gamma function, `pgamma(x, a, 1)`."""
    return where((a > 0.0) & (x >= 0.0), where(x > 0.0, exp(log_gamma_below(a, x)), 0.0), math.nan)


def _geometric(first: int, support: Domain, words: str) -> None:
    def log_density(x: Expr, p: Expr) -> Expr:
        return negative_binomial.log_density(x - first, p, const(1.0))

    def above(x: Expr, p: Expr) -> Expr:
        return (x + (1 - first)) * log1p(-p)

    log_density.__doc__ = f"Geometric: {words} the first success."
    distribution(
        f"dgeom{first}",
        support=support,
        p=negative_binomial.parameters["p"],
        typical=lambda p: floor((1.0 - p) / p) + first,
        draw=lambda p: floor(-random_exponential() / log1p(-p)) + first,
        tails=Tails(lambda x, p: log1mexp(above(x, p)), above),
        winbugs=True,
    )(log_density)


_geometric(0, COUNT, "the failures before")
_geometric(1, _FROM_ONE, "the trials up to and including")


@distribution("dzipf", support=_FROM_ONE, alpha=Domain("above 1", 1.0, open_below=True), winbugs=True)
def zipf(x: Expr, alpha: Expr) -> Expr:
    """Zipf, with probabilities in proportion to `x^-alpha`."""
    return -alpha * log(x) - log1p(_zeta_less_one(alpha))


def _area_up_to(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    """The log of the share of a trapezium that is left of x."""
    rise, fall = minimum(x, b) - a, maximum(x - c, 0.0)
    area = where(b > a, 0.5 * rise * rise / (b - a), 0.0) + maximum(minimum(x, c) - b, 0.0)
    return log((area + where(d > c, fall - 0.5 * fall * fall / (d - c), 0.0)) / (0.5 * (c + d - a - b)))


def _cutting_off(share: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    whole = 0.5 * (c + d - a - b)
    area, rest = share * whole, (1.0 - share) * whole
    later = where(rest < 0.5 * (d - c), d - sqrt(2.0 * rest * (d - c)), area + 0.5 * (a + b))
    return where(area < 0.5 * (b - a), a + sqrt(2.0 * area * (b - a)), later)


_TRAPEZIUM = Tails(
    _area_up_to,
    lambda x, a, b, c, d: _area_up_to(-x, -d, -c, -b, -a),
    lambda p, q, a, b, c, d: where(p < q, _cutting_off(exp(p), a, b, c, d), -_cutting_off(exp(q), -d, -c, -b, -a)),
)
_TRIANGLE = _TRAPEZIUM.mapped(lambda x, *_: x, lambda x, *_: x, lambda a, b, c: (a, b, b, c))


def _rising(*corners: Expr) -> list[Rule]:
    words = "each must be at most the next, and the first less than the last"
    return [(a <= b, words) for a, b in pairwise(corners)] + [(corners[0] < corners[-1], words)]


def _between_corners(last: str, tails: Tails) -> dict[str, Any]:
    support = Domain(f"between a and {last}", lambda *corners: corners[0], lambda *corners: corners[-1])
    return {"support": support, "relations": _rising, "draw": tails.draw, "tails": tails, "winbugs": True}


@distribution("dtrap", **_between_corners("d", _TRAPEZIUM))
def trapezium(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    """Trapezium: the density rises from `a` to `b`, is level up to `c`, and falls to 0 at `d`."""
    height = where(x < b, (x - a) / (b - a), where(x > c, (d - x) / (d - c), 1.0))
    return log(height) - log(0.5 * (c + d - a - b))


@distribution("dtriang", **_between_corners("c", _TRIANGLE))
def triangle(x: Expr, a: Expr, b: Expr, c: Expr) -> Expr:
    """Triangular, from `a` to `c` with its mode at `b`."""
    return trapezium.log_density(x, a, b, b, c)


def _smooth_series(name: str, order: int, words: str) -> None:
    def log_density(x: Tensor, tau: Expr, len: Tensor) -> Terms:
        for _ in range(order):
            x = x[1:] - x[:-1]
        return (len.element(0) - 1.0) * (0.5 * log(tau) - LOG_SQRT_2PI), -0.5 * tau * (x * x)

    def level(_: Expr, size: Tensor) -> Tensor:
        return size.literal(np.zeros(fixed_count(size, "the length", least=order + 1)))

    log_density.__doc__ = f"A series that sums to 0, and whose {words}"
    distribution(name, support=ZERO_SUM, tau=POSITIVE, len=LENGTH, typical=level, winbugs=True)(log_density)


_smooth_series("rand.walk", 1, "steps are `dnorm(0, tau)`.")
_smooth_series(
    "stoch.trend",
    2,
    "second differences have precision `tau`. As in OpenBUGS, the density has `tau^((len - 1) / 2)`.",
)


@distribution(
    "dlike.emp",
    support=VECTOR,
    len=LENGTH,
    typical=lambda _, size: size.literal(np.zeros(fixed_count(size, "len"))),
    winbugs=True,
)
def first_stage(x: Tensor, theta: Expr, len: Tensor) -> Expr:
    """Draws of `theta` from an [earlier fit](dialects.md#two-stages) with a flat prior, in place of its data."""
    return const(0.0)
