"""Component-wise Metropolis-within-Gibbs: one move after another, for any model.

Finite nodes are enumerated. Others take slice sampling (Neal 2003), or a random walk tuned to accept 44% of the time.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.lookup import tabulated
from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, larger, leave_if, loop, repeat, select, smaller, when
from ...native.external import random, uniform
from ...native.jit import FIRST, Call, Driver, Fields
from ...plates.steps import Stage
from ...posterior.constraints import Equation
from ...posterior.density import Posterior
from ..update import Mover, Update
from .blankets import run
from .directions import HIGH, LOW, START, Lines, Walker, lines_for, put_back, score_at, take_up

SLICE, ENUMERATE, RANDOM_WALK = range(3)
_STEPS_OUT, _MOST_SHRINKS, _BEST_ACCEPTANCE = 12, 200, 0.44


def _slice(s: Fields, move: Value) -> None:
    start = s.line[START] + select(s.whole[move] != 0, uniform(), 0.0)
    level, width = score_at(s, move, start) - random("standard_exponential"), s.width[move]
    left = Variable(start - width * uniform())
    right, steps_left = Variable(left.value + width), cast(uniform() * _STEPS_OUT, "i")
    for edge, steps, stride in ((left, steps_left, -width), (right, _STEPS_OUT - 1 - steps_left, width)):
        with loop(steps):
            leave_if(~(score_at(s, move, edge.value) > level))
            edge.value += stride
    shrinks, position = Variable(0), Variable(start)
    with repeat():
        position.value = left.value + uniform() * (right.value - left.value)
        leave_if(score_at(s, move, position.value) > level)
        below = position.value < start
        left.value, right.value = select(below, position.value, left.value), select(below, right.value, position.value)
        shrinks.value += 1
        leave_if(shrinks.value == _MOST_SHRINKS)
    with when(shrinks.value == _MOST_SHRINKS):
        put_back(s, move)
    with when(FIRST != 0):
        rate = larger(1.0 / (2.0 + s.tuned[0] / 4.0), 0.02)
        s.width[move] = smaller(larger(width + rate * (3.0 * abs(position.value - start) - width), 1e-100), 1e100)


def _enumerate(s: Fields, move: Value) -> None:
    """Draw in one pass, keeping each value with its share of the weight so far."""
    top, total, chosen, last = Variable(-math.inf), Variable(0.0), Variable(0.0), Variable(0.0)
    with loop(cast(s.line[LOW], "i"), cast(s.line[HIGH], "i") + 1) as k:
        last.value = k
        score = score_at(s, move, last.value)
        with when(score > -math.inf):
            higher, ratio = score > top.value, Variable(0.0)
            with when(total.value > 0.0):
                ratio.value = elementary.exp(-abs(score - top.value))
            total.value = select(higher, total.value * ratio.value + 1.0, total.value + ratio.value)
            top.value = larger(score, top.value)
            chosen.value = select(uniform() * total.value < select(higher, 1.0, ratio.value), last.value, chosen.value)
    with when(chosen.value != last.value):
        s.origin[0] += chosen.value
        put_back(s, move)


def _random_walk(s: Fields, move: Value) -> None:
    now, step = score_at(s, move, 0.0), s.width[move] * random("standard_normal")
    whole = intrinsic("floor", abs(step)) + 1.0
    ratio = score_at(s, move, select(s.whole[move] != 0, select(step < 0.0, -whole, whole), step)) - now
    accepted = ratio > -random("standard_exponential")
    with when(~accepted):
        put_back(s, move)
    s.accepted[move] += accepted
    with when(FIRST != 0):
        surplus = select(accepted, 1.0, 0.0) - _BEST_ACCEPTANCE
        width = s.width[move] * elementary.exp(surplus * 2.0 / intrinsic("sqrt", 1.0 + s.tuned[0]))
        s.width[move] = smaller(larger(width, 1e-100), 1e100)


def _sweep(methods: frozenset[int]) -> Driver:
    def sweep(s: Fields) -> Any:
        s.work[0] = 0.0
        run(s, s.refresh, 0, s.refreshes)
        with loop(s.moves) as move:
            take_up(s, move, s.method[move] == SLICE)
            with when((s.line[LOW] <= 0.0) & (s.line[HIGH] >= 0.0)):
                for method in sorted(methods):
                    with when(s.method[move] == method):
                        (_slice, _enumerate, _random_walk)[method](s, move)
        s.tuned[0] += FIRST
        s.proposed[0] += 1
        return s.work[0]

    return _SWEEPS.setdefault(methods, Driver(sweep))


_SWEEPS: dict[frozenset[int], Driver] = {}


class Baseline(Update):
    def __init__(
        self,
        posterior: Posterior,
        addresses: np.ndarray,
        equations: list[Equation],
        reason: str,
        random_walk: bool = False,
        lines: Lines | None = None,
    ) -> None:
        self._posterior, self.addresses, self.reason = posterior, addresses, reason
        self.lines = lines = lines or lines_for(posterior, addresses, equations)
        first, alone = lines.cells.starts, lines.cells.counts == 1
        with np.errstate(over="ignore"):
            values = lines.upper[first] - lines.lower[first] + 1
        unordered = posterior.space.marks(*(x.unknowns for x in posterior.plates if x.distribution.support.lower == 1))
        # Categories have no order for a slice to follow, so they are enumerated however many there are.
        finite = lines.whole & alone & (values <= np.where(unordered[lines.cells.addresses[first]], 1e9, 12))
        self.methods = np.where(finite, ENUMERATE, np.where(alone & random_walk, RANDOM_WALK, SLICE))
        self.method = "random walk" if random_walk else "slice"

    def method_of(self, address: int) -> str:
        moves = np.flatnonzero(self.lines.cells.any(self._posterior.space.marks(address)))
        if not len(moves):
            return "fixed by its constraints"
        tied = " along its constraints" if self.lines.cells.counts[moves[0]] > 1 else ""
        return ("slice", "enumeration", "random walk")[self.methods[moves[0]]] + tied

    @cached_property
    def _walker(self) -> Walker:
        posterior = self._posterior
        terms = posterior.conditional(posterior.downstream(self.addresses))
        sums = [term.stage for term in terms]
        if posterior.optimise:
            sums = [Stage.summing(term.rows, tabulated(posterior.space, term.value)) for term in terms]
        return Walker(posterior.fuser.arrange([], sums, whole=False), self.lines)

    def tuning(self) -> dict[str, np.ndarray]:
        """What a chain carries for this update, as it is at the start."""
        counts = {name: np.zeros(self.lines.count, dtype=np.int64) for name in ("accepted", "invalid")}
        return counts | {
            "width": np.where(self.lines.whole, 3.0, 1.0),
            "tuned": np.zeros(1),
            "proposed": np.zeros(1, dtype=np.int64),
        }

    def bind(self, saved: dict[str, np.ndarray]) -> Call:
        return self._walker.bind(_sweep(frozenset(self.methods.tolist())), method=self.methods, **saved)

    def mover(self) -> Mover:
        saved = self.tuning()
        return Mover(self.bind(saved), **saved)
