"""Scalar distributions between bounds. A bound is an expression or None, and is inclusive for a discrete one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..expr import Expr, const, floor, log, log1p, logaddexp, maximum, minimum, random_uniform, sqrt, where
from .declare import Argument, Distribution, nudged
from .special import ceiling, log1mexp
from .tails import log_above, log_below, quantile

Bound = Expr | None
_SLIVER = 1e-8  # a share of a tail so small that subtracting two areas would lose half its digits


def can_truncate(dist: Distribution) -> bool:
    return dist.tails is not None


def _half_open(dist: Distribution, lower: Bound, upper: Bound) -> tuple[Expr, Expr]:
    """The same values as those above one number and up to another."""
    low, high = const(-math.inf if lower is None else lower), const(math.inf if upper is None else upper)
    return (ceiling(low) - 1.0, floor(high)) if dist.support.whole else (low, high)


def _ends(dist: Distribution, parameters: Sequence[Argument], lower: Bound, upper: Bound) -> tuple[Expr, Expr]:
    """The least and the greatest value that both the bounds and the support allow."""
    (low, high), (least, most) = _half_open(dist, lower, upper), dist.support.bounds(*parameters)
    return maximum(low + float(dist.support.whole), least), minimum(high, most)


def log_mass(dist: Distribution, parameters: Sequence[Argument], lower: Bound, upper: Bound) -> Expr:
    """The log probability of lying between the bounds."""
    low, high = _half_open(dist, lower, upper)
    if dist.tails.mass:
        return dist.tails.mass(low, high, *parameters)
    return from_areas(dist, parameters, low, high)


def from_areas(dist: Distribution, parameters: Sequence[Argument], low: Expr, high: Expr) -> Expr:
    """The log probability of (low, high], from the tail areas."""
    before, after = log_below(dist, low, *parameters), log_above(dist, high, *parameters)
    if after.is_(-math.inf):
        return log_above(dist, low, *parameters)
    if before.is_(-math.inf):
        return log_below(dist, high, *parameters)
    # Subtract within the smaller tail, where the areas keep their digits.
    up_to, beyond = log_below(dist, high, *parameters), log_above(dist, low, *parameters)
    whole, part = minimum(up_to, beyond), where(up_to < beyond, before, after)
    mass = where(whole <= part, -math.inf, whole + log1mexp(part - whole))
    if dist.support.whole:
        return mass
    return where((abs(whole - part) < _SLIVER) & (low < high), _sliver(dist, parameters, low, high), mass)


def _sliver(dist: Distribution, parameters: Sequence[Argument], low: Expr, high: Expr) -> Expr:
    """The midpoint rule on the support's unbounded scale, where a very wide distribution is flat."""
    width = high - low
    if dist.support.lower != 0.0:
        middle, weight = low + 0.5 * width, width
    elif dist.support.upper != 1.0:
        middle = sqrt(low) * sqrt(high)
        weight = middle * log1p(width / low)
    else:
        middle = 1.0 / (1.0 + sqrt((1.0 - low) / low) * sqrt((1.0 - high) / high))
        weight = middle * (1.0 - middle) * (log1p(width / low) + log1p(width / (1.0 - high)))
    return dist.log_density(middle, *parameters) + log(weight)


def value_between(
    dist: Distribution, parameters: Sequence[Argument], lower: Bound, upper: Bound, uniform: Callable[[], Expr]
) -> Expr:
    """The value that cuts off the share `uniform()` of the probability between the bounds."""
    (low, high), (least, most) = _half_open(dist, lower, upper), _ends(dist, parameters, lower, upper)
    mass = log_mass(dist, parameters, lower, upper)
    if dist.tails.between:
        value = dist.tails.between(uniform, low, high, *parameters)
    else:
        u = uniform()
        p = logaddexp(log_below(dist, low, *parameters), log(u) + mass)
        q = logaddexp(log_above(dist, high, *parameters), log1p(-u) + mass)
        value = quantile(dist, p, q, *parameters)
    value = floor(minimum(maximum(value, least), most)) if dist.support.whole else nudged(value, least, most)
    return where(mass > -math.inf, value, math.nan)


def draw_between(dist: Distribution, parameters: Sequence[Argument], lower: Bound, upper: Bound) -> Expr:
    """An exact draw, or NaN if the bounds leave no probability."""
    return value_between(dist, parameters, lower, upper, random_uniform)


def typical_between(dist: Distribution, parameters: Sequence[Argument], lower: Bound, upper: Bound) -> Expr:
    """The usual typical value if the bounds allow it, and otherwise one near the bound that is in its way."""
    typical, (least, most) = const(dist.typical(*parameters)), _ends(dist, parameters, lower, upper)
    inside = (typical >= least) & (typical <= most) if dist.support.whole else (typical > least) & (typical < most)
    if inside.is_(1):
        return typical
    median = value_between(dist, parameters, lower, upper, lambda: const(0.5)) if can_truncate(dist) else None
    if dist.support.whole:
        return where(inside, typical, minimum(maximum(typical, least), most) if median is None else median)
    # The median of a vague prior is absurdly far from the bound.
    step = minimum(maximum(1.0, 1e-6 * abs(where(typical <= least, least, most))), 0.5 * (most - least))
    rising, falling = least + step, most - step
    if median is not None:
        rising, falling = minimum(median, rising), maximum(median, falling)
    return where(inside, typical, where(typical <= least, rising, falling))
