"""What is known of an operation's result from the intervals of its arguments.

Sums and products of finite numbers count as finite, and products of positive numbers as positive.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .node import ANYTHING, HUGE, TINY, Expr, Interval


def _clipped(lower: float, upper: float, *args: Expr) -> Interval:
    return (max(lower, -HUGE), min(upper, HUGE)) if all(arg.finite for arg in args) else (lower, upper)


def add(a: Expr, b: Expr) -> Interval:
    return _clipped(a.lower + b.lower, a.upper + b.upper, a, b)


def subtract(a: Expr, b: Expr) -> Interval:
    return _clipped(a.lower - b.upper, a.upper - b.lower, a, b)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    lower = min(corners)
    return max(lower, TINY) if a[0] > 0 and b[0] > 0 else lower, max(corners)


def multiply(a: Expr, b: Expr) -> Interval:
    if a is b:
        low, high = absolute(a)
        return _clipped(*_product((low, high), (low, high)), a)
    return _clipped(*_product((a.lower, a.upper), (b.lower, b.upper)), a, b)


def divide(a: Expr, b: Expr) -> Interval:
    if b.finite and absolute(b)[0] > TINY:
        # Multiplying by a reciprocal would round differently from the division itself.
        corners = [x / y for x in (a.lower, a.upper) for y in (b.lower, b.upper)]
        return _clipped(max(min(corners), TINY) if a.lower > 0 and b.lower > 0 else min(corners), max(corners), a)
    if b.lower >= 0:
        inverse = (max(1 / b.upper, TINY) if b.upper else TINY, 1 / b.lower if b.lower > TINY else math.inf)
    elif b.upper < -TINY:
        inverse = (1 / b.upper, 1 / b.lower)
    else:
        return ANYTHING
    lower, upper = _product((a.lower, a.upper), inverse)
    return _clipped(lower, upper, a) if inverse[1] < math.inf else (lower, upper if upper else math.inf)


def absolute(a: Expr) -> Interval:
    return max(a.lower, -a.upper, 0.0), max(-a.lower, a.upper)


def either(a: Expr, b: Expr) -> Interval:
    return min(a.lower, b.lower), max(a.upper, b.upper)


def increasing(function: Callable[[float], float], start: float = -math.inf) -> Callable[[Expr], Interval]:
    """For a function that rises from `start`, and is NaN before it."""

    def interval(a: Expr) -> Interval:
        with np.errstate(all="ignore"):
            if a.lower < start:
                return float(function(start)), math.inf
            return float(function(0.0 if a.lower == TINY else a.lower)), float(function(a.upper))

    return interval


def positive(rule: Callable[[Expr], Interval]) -> Callable[[Expr], Interval]:
    """For a function that is above 0 at finite arguments."""

    def interval(a: Expr) -> Interval:
        lower, upper = rule(a)
        return max(lower, TINY) if a.lower > -math.inf else lower, max(upper, TINY)

    return interval


def square_root(a: Expr) -> Interval:
    if a.lower < 0:
        return 0.0, math.inf
    return a.lower if a.lower == TINY else math.sqrt(a.lower), math.sqrt(a.upper)
