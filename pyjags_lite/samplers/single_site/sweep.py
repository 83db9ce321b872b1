"""Component-wise Metropolis-within-Gibbs: one move after another, for any model.

Finite nodes are enumerated. Others take slice sampling (Neal 2003), or a random walk tuned to accept 44% of the time.
"""

from __future__ import annotations

import math
from functools import cache, cached_property

import numpy as np

from ...kernels.lookup import tabulated
from ...native import elementary
from ...native.builder import (
    Value,
    Variable,
    cast,
    intrinsic,
    larger,
    leave_if,
    loop,
    repeat,
    return_if,
    select,
    smaller,
    when,
)
from ...native.driver import Driver, Floats, Integers
from ...native.external import random, uniform
from ...plates.steps import Stage
from ...plates.tables import Cells
from ...posterior.constraints import Equation
from ...posterior.density import Posterior
from ..update import Mover, Update, accepts
from .blankets import Blankets, refresh
from .directions import Walker, lines_for, put_back, score_at, take_up
from .factorials import with_factorials
from .statistics import summarised

SLICE, ENUMERATE, RANDOM_WALK, GUIDED_WALK = range(4)
_GUIDED_ACCEPTANCE = 0.6  # above a random walk's, since each rejection turns it round
MOST_ENUMERATED = 12  # values of a count, which one step tries all of, wherever the count starts
_STEPS_OUT, _MOST_SHRINKS, _BEST_ACCEPTANCE = 12, 200, 0.44


def _slice(s: Sweep, move: Value, tuning: Value) -> None:
    start = s.walker.line.start + select(s.walker.lines.whole[move] != 0, uniform(), 0.0)
    level, width = score_at(s.walker, move, start) - random("standard_exponential"), s.width[move]
    left = Variable(start - width * uniform())
    right, steps_left = Variable(left.value + width), cast(uniform() * _STEPS_OUT, "i")
    for edge, steps, stride in ((left, steps_left, -width), (right, _STEPS_OUT - 1 - steps_left, width)):
        with loop(steps):
            leave_if(~(score_at(s.walker, move, edge.value) > level))
            edge.value += stride
    shrinks, position = Variable(0), Variable(start)
    with repeat():
        position.value = left.value + uniform() * (right.value - left.value)
        leave_if(score_at(s.walker, move, position.value) > level)
        below = position.value < start
        left.value, right.value = select(below, position.value, left.value), select(below, right.value, position.value)
        shrinks.value += 1
        leave_if(shrinks.value == _MOST_SHRINKS)
    with when(shrinks.value == _MOST_SHRINKS):
        put_back(s.walker, move)
    with when(tuning != 0):
        rate = larger(1.0 / (2.0 + s.tuned[0] / 4.0), 0.02)
        s.width[move] = smaller(larger(width + rate * (3.0 * abs(position.value - start) - width), 1e-100), 1e100)


def _enumerate(s: Sweep, move: Value, tuning: Value) -> None:
    """Draw in one pass, keeping each value with its share of the weight so far."""
    top, total, chosen, last = Variable(-math.inf), Variable(0.0), Variable(0.0), Variable(0.0)
    with loop(cast(s.walker.line.low, "i"), cast(s.walker.line.high, "i") + 1) as k:
        last.value = k
        score = score_at(s.walker, move, last.value)
        with when(score > -math.inf):
            higher, ratio = score > top.value, Variable(0.0)
            with when(total.value > 0.0):
                ratio.value = elementary.exp(-abs(score - top.value))
            total.value = select(higher, total.value * ratio.value + 1.0, total.value + ratio.value)
            top.value = larger(score, top.value)
            chosen.value = select(uniform() * total.value < select(higher, 1.0, ratio.value), last.value, chosen.value)
    with when(chosen.value != last.value):
        s.walker.origin[0] += chosen.value
        put_back(s.walker, move)


def _random_walk(s: Sweep, move: Value, tuning: Value) -> None:
    now, step = score_at(s.walker, move, 0.0), s.width[move] * random("standard_normal")
    whole = intrinsic("floor", abs(step)) + 1.0
    ratio = (
        score_at(s.walker, move, select(s.walker.lines.whole[move] != 0, select(step < 0.0, -whole, whole), step)) - now
    )
    accepted = accepts(ratio)
    with when(~accepted):
        put_back(s.walker, move)
    s.accepted[move] += accepted
    s.proposed[move] += 1
    with when(tuning != 0):
        surplus = select(accepted, 1.0, 0.0) - _BEST_ACCEPTANCE
        width = s.width[move] * elementary.exp(surplus * 2.0 / intrinsic("sqrt", 1.0 + s.tuned[0]))
        s.width[move] = smaller(larger(width, 1e-100), 1e100)


def guided_step(width: Value) -> Value:
    """Staged: a count keeps going one way until a step is rejected (Gustafson 1998). Its width's sign is that way."""
    return select(width < 0.0, -1.0, 1.0) * (intrinsic("floor", abs(width) * uniform()) + 1.0)


def guided_width(width: Value, accepted: Value, tuning: Value, sweeps: Value) -> Value:
    """Staged: the width after a step."""
    size = Variable(abs(width))
    with when(tuning != 0):
        surplus = (select(accepted, 1.0, 0.0) - _GUIDED_ACCEPTANCE) / intrinsic("sqrt", 1.0 + sweeps)
        size.value = smaller(larger(size.value * (1.0 + surplus), 0.5), 1e15)
    return select(accepted, 1.0, -1.0) * select(width < 0.0, -size.value, size.value)


def shuffle_ways(widths: np.ndarray, guided: np.ndarray, rng: np.random.Generator) -> None:
    """A guided walk keeps the posterior only if it is as likely to be going either way."""
    if len(guided):
        widths[guided] *= rng.choice([-1.0, 1.0], len(guided))


def _guided_walk(s: Sweep, move: Value, tuning: Value) -> None:
    now = score_at(s.walker, move, 0.0)
    accepted = accepts(score_at(s.walker, move, guided_step(s.width[move])) - now)
    with when(~accepted):
        put_back(s.walker, move)
    s.width[move] = guided_width(s.width[move], accepted, tuning, s.tuned[0])


@cache
def _sweep(methods: frozenset[int]) -> Driver:
    def sweep(s: Sweep, tuning: Value) -> Value:
        return_if(uniform() > s.share)
        s.walker.line.cycles = s.walker.blankets.refresh_cost
        refresh(s.walker.blankets)
        with loop(s.methods.size) as move:
            take_up(s.walker, move, s.methods[move] == SLICE)
            with when((s.walker.line.low <= 0.0) & (s.walker.line.high >= 0.0)):
                for method in sorted(methods):
                    with when(s.methods[move] == method):
                        (_slice, _enumerate, _random_walk, _guided_walk)[method](s, move, tuning)
        s.tuned[0] += tuning
        return s.walker.line.cycles

    return Driver(sweep)


class SingleSite(Update):
    """A sweep of moves over some unknowns, made in a `share` of the iterations."""

    def __init__(
        self,
        posterior: Posterior,
        addresses: np.ndarray,
        equations: list[Equation],
        reason: str,
        random_walk: bool = False,
        share: float = 1.0,
    ) -> None:
        self._posterior, self.addresses, self.reason, self.share = posterior, addresses, reason, share
        self.lines = lines = lines_for(posterior, addresses, equations)
        first, alone = lines.cells.starts, lines.cells.counts == 1
        self.counted, self.method = lines.addresses[first], "random walk" if random_walk else "slice"
        with np.errstate(over="ignore"):
            values = lines.upper[first] - lines.lower[first] + 1
        unordered = posterior.space.marks(*(x.unknowns for x in posterior.plates if x.distribution.support.lower == 1))
        # Categories have no order for a slice to follow, so they are enumerated however many there are.
        finite = (lines.whole > 0) & alone & (values <= np.where(unordered[self.counted], 1e9, MOST_ENUMERATED))
        self.methods = np.where(finite, ENUMERATE, np.where(alone & random_walk, RANDOM_WALK, SLICE))

    def method_of(self, address: int) -> str:
        moves = np.flatnonzero(self.lines.cells.any(self._posterior.space.marks(address)))
        if not len(moves):
            return "fixed by its constraints"
        tied = " along its constraints" if self.lines.cells.counts[moves[0]] > 1 else ""
        return ("slice", "enumeration", "random walk", "guided walk")[self.methods[moves[0]]] + tied

    @cached_property
    def blankets(self) -> Blankets:
        return blankets_of(self._posterior, self.lines.cells, summarise=self._posterior.optimise)

    def mover(self) -> Mover:
        return Sweep(self)


def blankets_of(posterior: Posterior, moved: Cells, summarise: bool = False) -> Blankets:
    """If they `summarise` the data, nothing else may move between a `refresh` and their use."""
    terms = posterior.conditional(moving := posterior.downstream(moved.addresses))
    steps, terms = summarised(posterior, terms, moving) if summarise else ([], terms)
    values = [x.value for x in terms]
    if posterior.optimise:
        values = with_factorials(posterior.space, [tabulated(posterior.space, x) for x in values])
    sums = [Stage.summing(x.rows, value) for x, value in zip(terms, values, strict=True)]
    return Blankets(posterior.fuser.arrange(steps, sums, whole=False), moved)


class Sweep(Mover):
    def __init__(self, update: SingleSite) -> None:
        self.walker, self.share = Walker(update.lines, update.blankets), update.share
        self.methods: Integers = update.methods
        self.width: Floats = np.where(update.lines.whole, 3.0, 1.0)
        self.tuned: Floats = np.zeros(1)  # sweeps
        self.accepted: Integers = np.zeros(update.lines.count, dtype=np.int64)
        self.proposed: Integers = np.zeros(update.lines.count, dtype=np.int64)
        counts = {"accepted": self.accepted, "proposed": self.proposed, "invalid": self.walker.invalid}
        super().__init__(_sweep(frozenset(self.methods.tolist()))(self), width=self.width, tuned=self.tuned, **counts)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        shuffle_ways(self.width, np.flatnonzero(self.methods == GUIDED_WALK), rng)
