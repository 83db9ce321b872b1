"""Distribution functions and quantiles, on the log scale so that they hold far into both tails."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any

from ..expr import Expr, branch, const, floor, log, log1p, minimum, random_uniform, where
from ..native.builder import Value, Variable, intrinsic, leave_if, loop, select
from .declare import Argument, Distribution, Domain, Formula
from .loops import looping, staged
from .special import log1mexp

_SLACK = 1e-13  # so that the quantile of a count's own tail area is that count
_MOST_STEPS = 2200  # enough to double from the smallest float to the largest
_searches = count()


@dataclass(frozen=True)
class Tails:
    """`below(x, *parameters)` is log P(X <= x) and `above` is log P(X > x), for x inside the support.

    `quantile(log_below, log_above, *parameters)` should trust the smaller of its two areas. It is good for log areas
    above `reach`; beyond that, or without it, quantiles are searched for. Array parameters cannot be searched over, so
    they need `between(uniform, lower, upper, *parameters)`, which turns calls of `uniform()` into a value in
    (lower, upper]. `mass(lower, upper, *parameters)` is the log probability of (lower, upper], where there is a better
    way to it than subtracting two areas.
    """

    below: Formula
    above: Formula
    quantile: Formula | None = None
    reach: float = -math.inf
    between: Formula | None = None
    mass: Formula | None = None

    @staticmethod
    def from_cdf(cdf: Formula) -> Tails:
        """From P(X <= x) as a function of (x, *parameters)."""
        return Tails(lambda *x: log(cdf(*x)), lambda *x: log1p(-cdf(*x)))

    @staticmethod
    def from_log_cdf(below: Formula, inverse: Formula | None = None) -> Tails:
        """From log P(X <= x), and x as a function of (that log, *parameters)."""
        quantile = inverse and (lambda p, q, *rest: inverse(where(p < q, p, log1mexp(q)), *rest))
        return Tails(below, lambda *x: log1mexp(below(*x)), quantile)

    @staticmethod
    def from_hazard(hazard: Formula, inverse: Formula | None = None) -> Tails:
        """From the cumulative hazard -log P(X > x), and x as a function of (that hazard, *parameters)."""
        quantile = inverse and (lambda p, q, *rest: inverse(-where(q < p, q, log1mexp(p)), *rest))
        return Tails(lambda *x: log1mexp(-hazard(*x)), lambda *x: -hazard(*x), quantile)

    @staticmethod
    def symmetric(below: Formula, lower_quantile: Formula) -> Tails:
        """For a distribution that is symmetric about 0."""

        def quantile(p: Expr, q: Expr, *parameters: Expr) -> Expr:
            return where(p < q, 1.0, -1.0) * lower_quantile(minimum(p, q), *parameters)

        return Tails(below, lambda x, *parameters: below(-x, *parameters), quantile)

    def mapped(self, forward: Formula, back: Formula, own: Formula = lambda *_: ()) -> Tails:
        """The tails of X, where forward(X, *parameters) rises with X and has these tails, of own(*parameters)."""
        inner = self.quantile
        return replace(
            self,
            below=lambda x, *rest: self.below(forward(x, *rest), *own(*rest)),
            above=lambda x, *rest: self.above(forward(x, *rest), *own(*rest)),
            quantile=inner and (lambda p, q, *rest: back(inner(p, q, *own(*rest)), *rest)),
        )

    def draw(self, *parameters: Argument) -> Expr:
        """By inversion."""
        assert self.quantile
        u = random_uniform()
        return self.quantile(log(u), log1p(-u), *parameters)


def _area(inside: Formula, ends: tuple[float, float], support: Domain, x: Any, parameters: Any) -> Expr:
    lower, upper = support.bounds(*parameters)
    x = floor(x) if support.whole else const(x)
    before, after = x < lower if support.whole else x <= lower, x >= upper
    if before.is_(1) or after.is_(1):
        return const(ends[0] if before.is_(1) else ends[1])
    return where(before, ends[0], where(after, ends[1], inside(x, *parameters)))


def log_below(dist: Distribution, x: Any, *parameters: Argument) -> Expr:
    """log P(X <= x), for any x."""
    return _area(dist.tails.below, (-math.inf, 0.0), dist.support, x, parameters)


def log_above(dist: Distribution, x: Any, *parameters: Argument) -> Expr:
    """log P(X > x), for any x."""
    return _area(dist.tails.above, (0.0, -math.inf), dist.support, x, parameters)


def halfway(low: Value, high: Value) -> Value:
    """The float with as many floats on either side, so that 64 halvings reach any number to its last digit."""
    ends = [select(x < 0.0, -(abs(x).reinterpret("i") // 2), abs(x).reinterpret("i") // 2) for x in (low, high)]
    place = ends[0] + ends[1]
    return select(place < 0, -(-place).reinterpret("f"), place.reinterpret("f"))


@cache
def _search(tails: Tails, support: Domain, parameters: int) -> Formula:
    """The smallest x with at least the given area up to it: step up until it is passed, then bisect."""
    slack = _SLACK if support.whole else 0.0

    def reached(x: Expr, p: Expr, q: Expr, *rest: Expr) -> Expr:
        below = _area(tails.below, (-math.inf, 0.0), support, x, rest)
        return where(p < q, below >= p - slack, _area(tails.above, (0.0, -math.inf), support, x, rest) <= q + slack)

    def search(p: Value, q: Value, *rest: Value) -> Value:
        lower = staged(lambda *x: support.bounds(*x)[0], *rest)
        low, high = Variable(lower - float(support.whole)), Variable(math.nan)
        step, wanted = Variable(1.0), (p == p) & (q == q)
        with loop(select(wanted, _MOST_STEPS, 0)):
            middle = intrinsic("floor", 0.5 * (low.value + high.value))
            middle = middle if support.whole else halfway(low.value, high.value)
            ahead = select(lower > -math.inf, lower, 0.0) + step.value
            x = select(high.value == high.value, middle, ahead)
            leave_if((x >= high.value) | ((x <= low.value) & (high.value == high.value)) | (x == math.inf))
            passed = staged(reached, x, p, q, *rest) != 0.0
            low.value, high.value = select(passed, low.value, x), select(passed, x, high.value)
            step.value *= 2.0
        return high.value

    steps: dict[str, Any] = {"partials": None, "whole": lambda *_: True} if support.whole else {}
    return looping(f"quantile{next(_searches)}", search, parameters + 2, cost=60_000, **steps)


def quantile(dist: Distribution, p: Expr, q: Expr, *parameters: Argument) -> Expr:
    """The value with log areas p up to it and q beyond it."""
    tails = dist.tails
    near = minimum(p, q) >= tails.reach if tails.reach > -math.inf else const(1.0)
    if tails.quantile and near.is_(1):
        return tails.quantile(p, q, *parameters)
    found = _search(tails, dist.support, len(parameters))(p, q, *parameters)
    return branch(near, tails.quantile(p, q, *parameters), found) if tails.quantile else found
