"""Logs of the incomplete gamma and beta functions, which are the tail areas of most distributions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..expr import exp, lbeta, log, log1mexp, log1p, minimum, phi, where
from ..expr.gamma import MODEST, divergence, lgamma_rest
from ..expr.primitives import Operation, differences
from ..native.builder import Value, Variable, cast, larger, leave_if, loop, select, smaller, when
from ..native.external import special
from .loops import looping, staged

_SMALLEST_TAIL = 1e-280  # SciPy's incomplete functions underflow soon after
_FAR = 4.0  # standard deviations. Beyond them a continued fraction is quick, and SciPy loses digits at large shapes.
_LIMITING_SHAPE = 1e50  # a beta with one such shape is a gamma to the last digit, and SciPy fails far beyond it
_NEARLY_NORMAL = 1e9  # with both shapes beyond this, a skewed normal has more digits than SciPy
_MOST_LEVELS = 2000
Levels = Callable[[Value], tuple[Value, Value]]


def _log_fraction(levels: Levels) -> Value:
    """The log of 1 / (1 + d1 / (1 + d2 / ...)) by Lentz's method, where `levels(n)` is the nth pair of d, from 0."""
    value, upper, lower = Variable(1.0), Variable(1.0), Variable(0.0)
    with loop(_MOST_LEVELS) as n:
        before = value.value
        for d in levels(cast(n, "f")):
            lower.value, upper.value = 1.0 / (1.0 + d * lower.value), 1.0 + d / upper.value
            value.value *= upper.value * lower.value
        leave_if(~(abs(value.value - before) > 1e-15 * abs(before)))
    return -staged(log, value.value)


def _gamma_term(a: Any, x: Any) -> Any:
    """The log of x^a exp(-x) / Gamma(a)."""
    return where(x < math.inf, -divergence(a, x - a, log(x) - log(a)) - lgamma_rest(a), -math.inf)


def _far_gamma_below(a: Value, x: Value) -> Value:
    def levels(n: Value) -> tuple[Value, Value]:
        k = a + 2.0 * n
        return -(a + n) / k * (x / (k + 1.0)), (n + 1.0) / (k + 2.0) * (x / (k + 1.0))

    return staged(lambda a, x: _gamma_term(a, x) - log(a), a, x) + _log_fraction(levels)


def _far_gamma_above(a: Value, x: Value) -> Value:
    first = staged(lambda a, x: _gamma_term(a, x) - log(x), a, x)
    return first + _log_fraction(lambda n: ((n + 1.0 - a) / x, (n + 1.0) / x))


def _log_tail(near: Callable[[], Value], place: Value, own: Callable[[], Value], other: Callable[[], Value]) -> Value:
    """SciPy's area near the middle, and otherwise the smaller tail's fraction.

    `place` is how many standard deviations the point lies into the wanted tail. Below 0.5, only a tiny shape makes the
    area tiny, and SciPy still has it.
    """
    tail, result = Variable(0.0), Variable(math.nan)
    with when(abs(place) <= _FAR):
        tail.value = near()
        result.value = staged(log, tail.value)
    with when((place > _FAR) | ((place > 0.5) & (tail.value < _SMALLEST_TAIL))):
        result.value = own()
    with when(place < -_FAR):
        result.value = staged(log1mexp, other())
    return result.value


def _gamma_place(a: Value, x: Value) -> Value:
    """With a variance of at least 1, since the fractions are slow nearer to the middle of a small shape."""
    return staged(lambda a, x: where((a > 0.0) & (x >= 0.0), (x - a) / (a + 1.0) ** 0.5, math.nan), a, x)


def _log_gamma_below(a: Value, x: Value) -> Value:
    sides = (lambda: _far_gamma_below(a, x)), (lambda: _far_gamma_above(a, x))
    return _log_tail(lambda: special("gammainc", a, x), -_gamma_place(a, x), *sides)


def _log_gamma_above(a: Value, x: Value) -> Value:
    sides = (lambda: _far_gamma_above(a, x)), (lambda: _far_gamma_below(a, x))
    return _log_tail(lambda: special("gammaincc", a, x), _gamma_place(a, x), *sides)


def _beta_gap(a: Any, b: Any, odds: Any) -> Any:
    """(a + b) x - a, for the x that has these odds."""
    return b / (1.0 + 1.0 / odds) - a / (1.0 + odds)


def _beta_term(a: Any, b: Any, odds: Any) -> Any:
    """The log of x^a (1 - x)^b / Beta(a, b)."""
    log_x, log_y, gap = (
        where(odds < 1.0, log(odds) - log1p(odds), -log1p(1.0 / odds)),
        -log1p(odds),
        _beta_gap(a, b, odds),
    )
    saddle = lgamma_rest(a + b) - lgamma_rest(a) - lgamma_rest(b)
    saddle -= divergence(a, gap, log_x + log1p(b / a)) + divergence(b, -gap, log_y + log1p(a / b))
    return where(minimum(a, b) < MODEST, a * log_x + b * log_y - lbeta(a, b), saddle)


def _far_beta_below(a: Value, b: Value, odds: Value) -> Value:
    def levels(n: Value) -> tuple[Value, Value]:
        k = a + 2.0 * n
        return (a + n) / k * ((n + 1.0 - b) / (k + 1.0) * odds), (n + 1.0) * odds / (k + 2.0) * (
            (a + b + n) / (k + 1.0)
        )

    return staged(lambda a, b, odds: _beta_term(a, b, odds) + log1p(odds) - log(a), a, b, odds) + _log_fraction(levels)


def _beta_place(a: Any, b: Any, odds: Any) -> Any:
    spread = (1.0 / (1.0 / (a + 1.0) + 1.0 / (b + 1.0))) ** 0.5
    return where((a > 0.0) & (b > 0.0) & (odds >= 0.0), -_beta_gap(a, b, odds) / spread, math.nan)


def _nearly_normal_beta(a: Any, b: Any, odds: Any) -> Any:
    """By the Cornish-Fisher expansion."""
    z, skewness = -_beta_place(a, b, odds), 2.0 * (b - a) / (a + b) * (1.0 / a + 1.0 / b) ** 0.5
    return phi(z - skewness * (z * z - 1.0) / 6.0)


def _log_beta_below(a: Value, b: Value, odds: Value) -> Value:
    excess_a, excess_b = (larger(shape / _LIMITING_SHAPE, 1.0) for shape in (a, b))

    def near(a: Value, b: Value, odds: Value) -> Value:
        tail = Variable(math.nan)
        with when((odds <= 1.0) & (smaller(a, b) <= _NEARLY_NORMAL)):
            tail.value = special("betainc", a, b, odds / (1.0 + odds))
        with when((odds > 1.0) & (smaller(a, b) <= _NEARLY_NORMAL)):
            tail.value = _complement(b, a, 1.0 / (1.0 + odds))
        with when(smaller(a, b) > _NEARLY_NORMAL):
            tail.value = staged(_nearly_normal_beta, a, b, odds)
        return tail.value

    sides = (lambda: _far_beta_below(a, b, odds)), (lambda: _far_beta_below(b, a, 1.0 / odds))
    return _log_tail(
        lambda: near(a / excess_a, b / excess_b, odds * excess_b / excess_a), staged(_beta_place, a, b, odds), *sides
    )


def _complement(a: Value, b: Value, x: Value) -> Value:
    """SciPy's betaincc, which is slow, so that it is asked only where subtracting from 1 loses digits."""
    tail = Variable(1.0 - special("betainc", a, b, x))
    with when(tail.value < 1e-4):
        tail.value = special("betaincc", a, b, x)
    return tail.value


def _noncentral_t_below(k: Value, delta: Value, t: Value) -> Value:
    """SciPy gives NaN at scattered points where the area is within rounding of 0 or 1."""
    area = special("nctdtr", k, delta, t)
    return select((area != area) & (k > 0.0) & (abs(t - delta) > 0.0), t > delta, area)


def _log_area(name: str, body: Callable[..., Value], log_term: Callable[..., Any], sign: float = 1.0) -> Operation:
    """A tail area's log, whose slope in the last argument is exact: a difference would step past a tiny one."""

    def partials(area: Any, *arguments: Any) -> list[Any]:
        return [*differences(name, *arguments)[:-1], sign * exp(log_term(*arguments) - area) / arguments[-1]]

    return looping(name, body, partials=partials)


noncentral_t_below = looping("noncentral_t_below", _noncentral_t_below)
log_gamma_below = _log_area("log_gamma_below", _log_gamma_below, _gamma_term)
"""log P(X <= x) for a gamma of shape a and rate 1."""
log_gamma_above = _log_area("log_gamma_above", _log_gamma_above, _gamma_term, -1.0)
log_beta_below = _log_area("log_beta_below", _log_beta_below, _beta_term)
"""log P(X / (1 - X) <= odds) for a beta(a, b). Odds keep their digits at both ends."""
