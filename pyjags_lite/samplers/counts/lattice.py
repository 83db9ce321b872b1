"""Carry coordinates between whole and real numbers, one at a time, and weigh the passage.

A real number lies on a shifted copy of the whole numbers. To pass between the two lattices, blur the present value,
and draw from the other lattice's points near the blur by their density. The weight is the ratio of the two lattices'
total densities there. A smooth density has almost the same total on any lattice (Poisson's summation formula), so
thousands of counts can pass together, where plain rounding would be rejected.
"""

from __future__ import annotations

import math

import numpy as np

from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, larger, loop, return_if, select, when
from ...native.driver import Driver, Floats, Function, Integers
from ...native.external import uniform
from ...native.jit import STATE
from ...plates.tables import Cells
from ..single_site.blankets import Blankets, refresh, run
from ..single_site.sweep import blankets_of
from .relaxed import Relaxed

_REACH, _WIDE_REACH = 2, 4  # of the blur on each side, in whole numbers
_NOISY = 2e-3  # a mean square of log weights, such as a small count has, that the wide blur is worth its cost to lower


def blankets_for(relaxed: Relaxed) -> Blankets:
    count = len(relaxed.coordinates)
    return blankets_of(relaxed, Cells(relaxed.coordinates, np.arange(count), np.ones(count, dtype=np.int64)))


class Passage:
    """One chain's `call(to_whole)`, which gives the log of the weight. NaN means that it failed.

    Coordinates become whole parents first, so that each has a possible value, and become real in the opposite order.
    """

    def __init__(self, relaxed: Relaxed, blankets: Blankets) -> None:
        self.blankets = blankets
        self.addresses: Integers = relaxed.coordinates
        self.lower: Floats = relaxed.space.lower[self.addresses]
        self.upper: Floats = relaxed.space.upper[self.addresses]
        self.reach: Integers = np.full(len(self.addresses), _REACH)
        self.squares: Floats = np.zeros(len(self.addresses))  # of each coordinate's log weights
        self.passages: Floats = np.zeros(1)
        self.cost: Floats = np.array([4.0 * self.reach @ blankets.cost])
        self.arrays = {"reach": self.reach, "cost": self.cost, "squares": self.squares, "passages": self.passages}
        self.call: Function = _pass(self)

    def learn(self) -> None:
        """Fit the blurs to the weights since the last time."""
        self.reach[:] = np.where(self.squares > _NOISY * self.passages, _WIDE_REACH, _REACH)
        self.squares[:], self.passages[:], self.cost[:] = 0.0, 0.0, 4.0 * self.reach @ self.blankets.cost


def _blur() -> Value:
    """Staged: a draw from the cubic B-spline on (-1, 1), whose total is the same on every lattice."""
    return 0.5 * (uniform() + uniform() + uniform() + uniform()) - 1.0


def _blur_density(gap: Value) -> Value:
    outer, inner = larger(1.0 - abs(gap), 0.0), larger(0.5 - abs(gap), 0.0)
    return outer * outer * outer - 4.0 * inner * inner * inner


def _near(s: Passage, move: Value, blur: Value, shift: Value, chosen: Variable) -> Value:
    """Staged: the log of the total density of one lattice's points near the blur, of which one is `chosen`."""
    blankets, reach = s.blankets, s.reach[move]
    first = intrinsic("floor", blur - shift) - (reach - 1)
    top, total = Variable(-math.inf), Variable(0.0)
    with loop(2 * reach) as k:
        point = (first + k) + shift
        with when((point >= s.lower[move]) & (point <= s.upper[move])):
            STATE[s.addresses[move]] = point
            score = run(blankets, blankets.runs, blankets.first[move], blankets.first[move + 1])
            with when(abs(score) < math.inf):
                ratio = elementary.exp(larger(-abs(score - top.value), -700.0))
                weight = _blur_density((point - blur) / cast(reach, "f")) * select(score > top.value, 1.0, ratio)
                total.value = total.value * select(score > top.value, ratio, 1.0) + weight
                top.value = larger(score, top.value)
                chosen.value = select(uniform() * total.value < weight, point, chosen.value)
    return top.value + elementary.log(total.value)


@Driver
def _pass(s: Passage, to_whole: Value) -> Value:
    log_weight, blankets = Variable(0.0), s.blankets
    refresh(blankets)
    s.passages[0] += 1.0
    with loop(s.addresses.size) as k:
        move = select(to_whole != 0, k, s.addresses.size - 1 - k)
        now, own = STATE[s.addresses[move]], Variable(0.0)
        blur, chosen = now + s.reach[move] * _blur(), Variable(now)
        with loop(2) as side:  # the lattice that it leaves, and then the one that it joins
            shift = select(side == 0, now - intrinsic("floor", now), select(to_whole != 0, 0.0, uniform()))
            own.value = _near(s, move, blur, shift, chosen) - own.value
        s.squares[move] += select(abs(own.value) < 1.0, own.value * own.value, 1.0)
        return_if(~(abs(own.value) < math.inf), math.nan)
        log_weight.value += own.value
        STATE[s.addresses[move]] = chosen.value
        run(blankets, blankets.runs, blankets.first[move], blankets.terms[move])
    return log_weight.value
