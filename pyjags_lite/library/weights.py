"""Routines that choose among weights. Weights that are negative, undefined or all 0 give NaN."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..expr import Expr, ilogit, log, logaddexp
from ..expr.draws import LARGEST_COUNT
from ..native import external
from ..native.builder import Array, Value, Variable, cast, intrinsic, larger, leave_if, loop, select, smaller, when
from ..plates.routine import Buffer, Routine
from ..plates.tensor import Tensor
from .loops import staged
from .shapes import beside

_MOST_ATTEMPTS = 100_000
ROUNDING = 1e-12  # below 0, by which a last cell written as 1 - sum(...) may miss it and still count as 0


def _total(weights: Buffer) -> Value:
    total = Variable(0.0)
    with loop(weights.size) as i:
        total.value += select(weights[i] >= -ROUNDING, larger(weights[i], 0.0), math.nan)
    return select((total.value > 0.0) & (total.value < math.inf), total.value, math.nan)


def _category(result: Buffer, _: Array, weights: Buffer, share: Buffer) -> None:
    target, running, chosen = share[0] * _total(weights), Variable(0.0), Variable(0)
    with loop(weights.size) as i:
        running.value += weights[i]
        chosen.value = select(weights[i] > 0.0, i + 1, chosen.value)
        leave_if((running.value >= target) & (weights[i] > 0.0))
    result[0] = select(target == target, chosen.value, math.nan)


_CATEGORY = Routine("category", _category, cost=lambda size: 40 + 6 * size)


def category(weights: Tensor, share: Expr) -> Expr:
    """The first 1-based place with a positive weight at which the running total reaches a share of the whole."""
    return weights.invoke(_CATEGORY, beside(weights, share), shape=(1,), whole=True).element(0)


def _dividing(name: str, portion: Callable[[Value, Value], Value], random: bool) -> Routine:
    """Share out a count, giving each weight `portion(its share of the weight left, the count left)`."""

    def body(result: Buffer, later: Array, weights: Buffer, count: Buffer) -> None:
        ok = (_total(weights) > 0.0) & (count[0] >= 0.0) & (count[0] <= LARGEST_COUNT)
        rest, left = Variable(0.0), Variable(count[0])
        with loop(weights.size - 1, -1, -1) as i:
            rest.value += larger(weights[i], 0.0)
            later[i] = rest.value
        with loop(weights.size) as i:
            result[i] = select(ok, 0.0, math.nan)
            with when(ok & (weights[i] > 0.0) & (left.value > 0.0)):
                result[i] = portion(smaller(weights[i] / later[i], 1.0), left.value)
                left.value -= result[i]

    return Routine(
        name, body, lambda size, _: size, random=random, cost=lambda size: 60 + (150 if random else 30) * size
    )


MULTINOMIAL = _dividing("multinomial", external.binomial, random=True)
APPORTION = _dividing("apportion", lambda share, left: intrinsic("floor", share * left + 0.5), random=False)


def _subset_size(weights: Buffer, k: Buffer) -> tuple[Value, Value]:
    ok = (k[0] >= 0.0) & (k[0] <= weights.size) & (_total(weights) > 0.0)
    return ok, cast(select(ok, k[0], 0.0), "i")


def _log_subsets(result: Buffer, sums: Array, weights: Buffer, k: Buffer) -> None:
    ok, size = _subset_size(weights, k)
    with loop(size + 1) as j:
        sums[j] = select(j == 0, 0.0, -math.inf)
    with loop(weights.size) as i:
        weight = staged(log, weights[i])
        with loop(smaller(size, i + 1), 0, -1) as j:
            sums[j] = staged(logaddexp, sums[j], sums[j - 1] + weight)
    result[0] = select(ok, sums[size], math.nan)


LOG_SUBSETS = Routine("subsets", _log_subsets, lambda size, _: size + 1, cost=lambda size: 60 + 25 * size * size)
"""The log of the sum, over the subsets of k weights, of their product."""


def _subset(result: Buffer, chances: Array, weights: Buffer, k: Buffer) -> None:
    """Toss coins with odds in proportion to the weights, scaled to give k heads on average, until they give just k."""
    ok, size = _subset_size(weights, k)
    low, high, found = Variable(-800.0), Variable(800.0), Variable(False)
    with loop(24):
        shift, expected = 0.5 * (low.value + high.value), Variable(0.0)
        with loop(weights.size) as i:
            chances[i] = staged(lambda weight, shift: ilogit(log(weight) + shift), weights[i], shift)
            expected.value += chances[i]
        short = expected.value < size
        low.value, high.value = select(short, shift, low.value), select(short, high.value, shift)
    with loop(select(ok, _MOST_ATTEMPTS, 0)):
        heads = Variable(0.0)
        with loop(weights.size) as i:
            result[i] = external.uniform() < chances[i]
            heads.value += result[i]
        found.value = heads.value == size
        leave_if(found.value)
    with when(~found.value), loop(weights.size) as i:
        result[i] = math.nan


SUBSET = Routine("subset", _subset, lambda size, _: size, random=True, cost=lambda size: 2000 * size)
