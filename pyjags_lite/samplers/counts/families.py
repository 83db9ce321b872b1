"""The distributions of counts, carried over to real numbers.

Each density is very nearly the usual one at whole numbers, and its total is near 1 however small the count. Beyond an
end of its range it falls away as a bell, so that a trajectory is turned back and not stopped.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...expr import HUGE, Expr, const, equal, is_whole, log, log1p, maximum, minimum, times, where
from ...expr.primitives import primitive
from ...expr.rewrites import stabilised
from ...expr.transcendental import LOG_SQRT_2PI
from ...library.special import log_multichoose

_LEAST_AMOUNT = 0.25  # below this a count that scales a rate bends away from 0
_BEND = 0.5 / (LOG_SQRT_2PI - 0.5 - 0.5 * math.log(2)) - 6.0  # which makes the log of 0! exact


def _burnside(x: Any, log: Callable[[Any], Any] = log) -> Any:
    y = x + 0.5
    return y * (log(y) - 1.0 - 1.0 / (24.0 * y * y + _BEND)) + LOG_SQRT_2PI


def _burnside_slope(x: Expr) -> Expr:
    y = x + 0.5
    over = 1.0 / (24.0 * y * y + _BEND)
    return log(y) + over * (1.0 - 2.0 * _BEND * over)


_log_factorial = primitive(
    "rough_lgamma1p",
    lambda x: _burnside(x, np.log),
    expand=_burnside,
    partials=lambda _, x: (_burnside_slope(x),),
    interval=lambda x: (-0.13, HUGE if x.finite and x.lower >= 0 else math.inf),
    cost=26,
)
"""By Burnside's (1917) formula and its first correction: good to 0.0002 at whole numbers, for one logarithm."""


@dataclass(frozen=True)
class Family:
    """`log_density` takes the value and the parameters. `moments` gives the mean and the variance."""

    log_density: Callable[..., Expr]
    moments: Callable[..., tuple[Expr, Expr]]


def amount(count: Expr) -> Expr:
    """A count as a factor of a rate, which must not be negative."""
    bent = _LEAST_AMOUNT**2 / (2 * _LEAST_AMOUNT - minimum(count, _LEAST_AMOUNT))
    return where((count < _LEAST_AMOUNT) & ~is_whole(count), bent, maximum(count, 0.0))


def _near_end(gap: Expr, log_probability: Expr, slope: Expr) -> Expr:
    """An end's probability, spread in a bell over the real numbers that are this `gap` inside it.

    Where the log density rises inwards with a `slope`, the bell leans to meet it, since a corner would cost energy.
    """
    beyond = minimum(gap, 0.0)
    bell = log_probability - math.pi * gap * gap + maximum(slope, 0.0) * beyond / (1.0 - beyond)
    return where(is_whole(gap) & ~equal(gap, 0.0), -math.inf, bell)


def _from_zero(x: Expr, at_zero: Expr, log_odds: Callable[[Expr], Expr], slope: Expr) -> Expr:
    """A density from its log at 0, the log odds of other values against 0, and their slope there."""
    if x.whole:
        return at_zero + log_odds(x)
    return at_zero + maximum(where(x < 0.0, -math.inf, log_odds(maximum(x, 0.0))), _near_end(x, const(0.0), slope))


def _shortfall(x: Expr, gap: Expr) -> Expr:
    """The log of the total that a density lacks between the whole numbers, if its mean is this `gap` inside an end.

    It is a curve fitted to the Poisson's. It is at most 0.07, but adds up over many rare counts, and would trap a chain
    among them.
    """
    if x.whole:
        return const(0.0)
    gap = minimum(maximum(gap, 0.0), 0.62)
    return where(is_whole(x), 0.0, 3.4 * gap * (0.62 - gap) * (0.62 - gap) / (1.0 + 4.0 * gap))


def _harmonic(n: Expr) -> Expr:
    """Nearly the slope of log (n + k choose k) at k = 0."""
    return log1p(n * math.exp(np.euler_gamma))


def _poisson(x: Expr, mean: Expr) -> Expr:
    rate = stabilised(log(mean))
    return _from_zero(
        x, -mean, lambda k: times(k, rate) - _log_factorial(k), rate - _burnside_slope(const(0.0))
    ) + _shortfall(x, mean)


def _negative_binomial(x: Expr, p: Expr, r: Expr) -> Expr:
    at_zero, failure = times(r, stabilised(log(p))), stabilised(log1p(-p))
    slope = _harmonic(maximum(r - 1.0, 0.0)) + failure
    density = _from_zero(x, at_zero, lambda k: log_multichoose(r, k) + times(k, failure), slope)
    return density + _shortfall(x, r * (1.0 - p))


def _binomial(x: Expr, p: Expr, n: Expr) -> Expr:
    n, success, failure = maximum(n, 0.0), stabilised(log(p)), stabilised(log1p(-p))
    hits, misses = maximum(x, 0.0), maximum(n - x, 0.0)
    ways = _log_factorial(n) - _log_factorial(hits) - _log_factorial(misses)
    between = ways + times(hits, success) + times(misses, failure)
    every = _near_end(n - x, times(hits, success), _harmonic(hits) + failure)
    if x.whole:
        return where(x > n, every, between)
    none = _near_end(x, times(misses, failure), _harmonic(misses) + success)
    density = maximum(where((x < 0.0) | (x > n), -math.inf, between), maximum(none, every))
    return density + _shortfall(x, n * minimum(p, 1.0 - p))


FAMILIES = {
    "dpois": Family(_poisson, lambda mean: (mean, abs(mean))),
    "dbin": Family(_binomial, lambda p, n: (p * n, times(times(p, 1.0 - p), maximum(n, 0.0)))),
    "dnegbin": Family(_negative_binomial, lambda p, r: (r * (1.0 - p) / p, times(r, 1.0 - p) / (p * p))),
}
