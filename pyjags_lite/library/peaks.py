"""Densities near the peak of a huge shape or count, where the terms of the plain formulas cancel."""

from __future__ import annotations

from typing import Any

from ..expr import Expr, const, log, minimum, where
from ..expr.gamma import MODEST, NEAR, near_divergence
from ..expr.primitives import refined
from ..expr.transcendental import LOG_SQRT_2PI

_HUGE_COUNT = 1e7  # below it a count's plain formula, which is far quicker, is good to 1e-7


def is_spread_out(x: Expr) -> bool:
    """Whether these are data too far apart for one narrow peak. Their plain density merges into a few sums."""
    return x.constant and x.upper - x.lower > NEAR * x.upper


def is_huge_count(x: Expr) -> bool:
    return x.constant and x.upper > _HUGE_COUNT


def _at_peak(plain: Expr, shape: Expr, gap: Expr, precise: Expr) -> Expr:
    return refined(plain, where((shape > MODEST) & (abs(gap) < NEAR * shape), precise, plain))


def gamma_peak(plain: Expr, shape: Any, z: Expr, rest: Expr) -> Expr:
    """`plain`, which is `rest` plus the log of z^shape exp(-z) / Gamma(shape), with its digits kept."""
    shape = const(shape)
    if shape.upper <= MODEST:
        return plain
    return _at_peak(plain, shape, z - shape, rest + 0.5 * log(shape) - LOG_SQRT_2PI - near_divergence(shape, z - shape))


def beta_peak(plain: Expr, a: Expr, b: Expr, x: Expr, rest: Expr) -> Expr:
    """`plain`, which is `rest` plus the log of x^a (1 - x)^b / Beta(a, b), with its digits kept."""
    if min(a.upper, b.upper) <= MODEST:
        return plain
    gap = b * x - a * (1.0 - x)
    height = -0.5 * log(1.0 / a + 1.0 / b) - LOG_SQRT_2PI
    return _at_peak(plain, minimum(a, b), gap, rest + height - near_divergence(a, gap) - near_divergence(b, -gap))
