"""Metropolis-Hastings for an indicator, index or threshold, with its coefficients drawn afresh to suit the new value.

Given its coefficients such a node can hardly move. Here they are proposed from their Laplace approximation under the
new value, as in Green's (2003) automatic reversible jump. In a normal linear model that integrates them out.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...native import elementary
from ...native.builder import Value, Variable, intrinsic, larger, leave_if, loop, return_if, select, smaller, when
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.external import random, uniform
from ...native.jit import STATE
from ...plates.tables import Cells, starts_of
from ...posterior import sparse
from ...posterior.density import DISTANT, Posterior
from .. import options
from ..single_site.blankets import Blankets, refresh, run
from ..single_site.sweep import blankets_of
from ..update import Mover, Update, accepts

_LONGEST_STEP, _RANGE_OF_STEPS = 100.0, 1000.0  # of an unbounded switch; and over the shortest, for a threshold


def _densities(partners: Any, correlated: Any) -> Any:
    """The evaluations in one step of Newton's method."""
    return 2.0 * partners + correlated * (correlated - 1) / 2


class Switches(Update):
    """Move m changes `cells[first[m]]`, the switch, and the partners that follow it."""

    method = "joint moves of a switch and its coefficients"
    reason = "an indicator, index or threshold can hardly move while the coefficients that it switches stand still"

    def __init__(self, posterior: Posterior, partners: dict[int, np.ndarray]) -> None:
        self._posterior, self.addresses, space = posterior, np.array(list(partners)), posterior.space
        self.cells: Integers = np.concatenate([np.append(switch, own) for switch, own in partners.items()])
        self._counts = np.array([1 + len(own) for own in partners.values()])
        self.first: Integers = np.append(starts_of(self._counts), len(self.cells))
        self.lower: Floats = space.lower[self.cells]
        self.upper: Floats = space.upper[self.cells]
        self.whole: Integers = space.whole[self.addresses].astype(np.int64)
        sizes, size = self._counts - 1, int(self._counts.max()) - 1
        # The curvature is fitted between any two of the first `correlated` partners of a move.
        self.correlated: Integers = np.where(sizes <= options.MOST_CORRELATED, sizes, 0)
        self.shares: Floats = _densities(*[options.MOST_SWITCHED] * 2) / _densities(sizes, self.correlated)
        dense = int(self.correlated.max())
        self.cholesky = sparse.Cholesky(np.arange(size), [list(range(j + 1, dense)) for j in range(size)])

    @cached_property
    def blankets(self) -> Blankets:
        return blankets_of(self._posterior, Cells(self.cells, self.first[:-1], self._counts))

    def mover(self) -> Mover:
        return _Switcher(self)


class _Work(Record):
    cycles: Number


class _Switcher(Mover):
    """Partners move on the log or logit scale if they are bounded. `anchors` and `widths` start each search."""

    def __init__(self, update: Switches) -> None:
        self.update, self.blankets, self.work, size = update, update.blankets, _Work(), update.cholesky.size
        self.anchors: Floats = np.zeros(len(update.cells))
        self.widths: Floats = np.full(len(update.cells), 0.1)
        self.backup: Floats = np.zeros(size + 1)
        self.factor: Floats = np.zeros(len(update.cholesky.row))
        scratch: Floats = np.zeros((6, size))
        self.point, self.mean, self.width, self.slope, self.ahead, self.found = scratch
        self.score: Function = _score(self)
        self.fit: Function = _fit(self)
        super().__init__(_sweep(self), anchors=self.anchors, widths=self.widths)


def _partners(s: _Switcher, move: Value) -> tuple[Value, Value]:
    """Where they start in the update's tables, and how many they are."""
    return s.update.first[move] + 1, s.update.first[move + 1] - s.update.first[move] - 1


def _ends(s: _Switcher, k: Value) -> tuple[Value, Value, Value, Value]:
    """A partner's bounds, whether it is measured from the lower, and whether as a share of the way to the upper."""
    low, high = s.update.lower[k], s.update.upper[k]
    return low, high, low > -DISTANT, (low > -DISTANT) & (high < DISTANT)


@Driver
def _score(s: _Switcher, move: Value) -> Value:
    """Put `point` into the state, and give its log density up to a constant."""
    (first, count), total = _partners(s, move), Variable(0.0)
    with loop(count) as i:
        (low, high, logged, share), value = _ends(s, first + i), Variable(s.point[i])
        with when(logged):
            odds = elementary.exp(s.point[i])
            rest = select(share, 1.0 / (1.0 + odds), 1.0)
            value.value = low + odds * rest * select(share, high - low, 1.0)
            total.value += s.point[i] + 2.0 * elementary.log(rest)
        return_if(~((value.value >= low) & (value.value <= high)), -math.inf)
        STATE[s.update.cells[first + i]] = value.value
    s.work.cycles += s.blankets.cost[move] + 30.0 * count
    total.value += run(s.blankets, s.blankets.runs, s.blankets.first[move], s.blankets.first[move + 1])
    return select(total.value < math.inf, total.value, -math.inf)


def _score_near(s: _Switcher, move: Value, *shifts: tuple[Value, float]) -> Value:
    """At the mean, moved by so many widths along some axes."""
    with loop(s.point.size) as i:
        s.point[i] = s.mean[i]
    for axis, shift in shifts:
        s.point[axis] += shift * s.width[axis]
    return s.score(move)


@Driver
def _fit(s: _Switcher, move: Value) -> float:
    """Newton's method by differences. It leaves the `mean`, and the precision's `factor` in units of `width`.

    Returns the log of the normal's peak density up to a constant, or NaN. It reads nothing that the move changes but
    the switch, so the reverse move finds the same.
    """
    (first, count), cholesky, diagonal = _partners(s, move), s.update.cholesky, s.update.cholesky.first
    with loop(count) as i:
        s.mean[i], s.width[i] = s.anchors[first + i], s.widths[first + i]
    with loop(15):
        height, usable = _score_near(s, move), Variable(True)
        return_if(~(height > -math.inf), math.nan)
        with loop(s.factor.size) as k:
            s.factor[k] = 0.0
        with loop(cholesky.size) as i:
            s.factor[diagonal[i]], s.slope[i] = 1.0, 0.0
        with loop(count) as i:
            ahead, behind = _score_near(s, move, (i, 1.0)), _score_near(s, move, (i, -1.0))
            s.ahead[i], s.slope[i], s.factor[diagonal[i]] = (
                ahead,
                0.5 * (ahead - behind),
                (bend := 2.0 * height - ahead - behind),
            )
            with when(~((bend > 1e-11 * (1.0 + abs(height))) & (bend < 30.0))):  # rounding, or far from quadratic
                s.width[i] *= select(bend < 30.0, 30.0, larger(intrinsic("sqrt", 1.0 / bend), 0.01))
                usable.value = False
        with when(usable.value):
            with loop(count) as i, loop(i + 1, s.update.correlated[move]) as j:
                s.factor[diagonal[i] + j - i] = (
                    s.ahead[i] + s.ahead[j] - height - _score_near(s, move, (i, 1.0), (j, 1.0))
                )
            return_if(~(sparse.factorise(cholesky, s.factor, s.slope, False) < math.inf), math.nan)
            promised, peak = Variable(0.0), Variable(0.0)
            with loop(count) as i:
                promised.value += 0.5 * s.slope[i] * s.slope[i]
                peak.value -= elementary.log(s.factor[diagonal[i]] * s.width[i])
            sparse.solve_transposed(cholesky, s.factor, s.slope)
            length, gain = Variable(1.0), Variable(0.0)
            with loop(20):
                with loop(count) as i:
                    s.point[i] = s.mean[i] + length.value * s.slope[i] * s.width[i]
                gain.value = s.score(move) - height
                leave_if((gain.value > 0.0) | (promised.value < 0.1))
                length.value *= 0.3
            with loop(count) as i:
                s.mean[i] = s.point[i]
            return_if((promised.value < 0.1) | (abs(gain.value - promised.value) < 0.02), peak.value)
    return math.nan


def _new_value(s: _Switcher, move: Value) -> Value:
    """A symmetric step of any length up to the whole range, which wraps around if that is finite."""
    k, whole = s.update.first[move], s.update.whole[move] != 0
    low, span = s.update.lower[k], s.update.upper[k] - s.update.lower[k] + select(whole, 1.0, 0.0)
    longest = select(span < DISTANT, span, _LONGEST_STEP)
    length = longest * elementary.exp(-uniform() * elementary.log(select(whole, longest, _RANGE_OF_STEPS)))
    length = select(whole, intrinsic("floor", length), length)
    new = STATE[s.update.cells[k]] + select(uniform() < 0.5, length, -length)
    return select(span < DISTANT, new - span * intrinsic("floor", (new - low) / span), new)


def _log_proposal(s: _Switcher, move: Value, peak: Value) -> Value:
    """Of the point `found`."""
    total, diagonal = Variable(peak), s.update.cholesky.first
    with loop(_partners(s, move)[1]) as i:
        z = Variable((s.found[i] - s.mean[i]) / (s.width[i] * s.factor[diagonal[i]]))
        with loop(i + 1, s.update.correlated[move]) as j:
            z.value += s.factor[diagonal[i] + j - i] * (s.found[j] - s.mean[j]) / s.width[j]
        total.value -= 0.5 * z.value * z.value
    return total.value


def _remember(s: _Switcher, first: Value, count: Value, tuning: Value, peak: Value) -> None:
    """In warm-up, start later searches from this mode, with the narrower of the widths seen lately."""
    with when((tuning != 0) & (peak == peak)), loop(count) as i:
        s.anchors[first + i] = s.mean[i]
        s.widths[first + i] = smaller(s.width[i] * s.factor[s.update.cholesky.first[i]], 1.5 * s.widths[first + i])


@Driver
def _sweep(s: _Switcher, tuning: Value) -> Number:
    update, s.work.cycles = s.update, 0.0
    refresh(s.blankets)
    with loop(update.first.size - 1) as move, when(uniform() < update.shares[move]):
        (first, count), accepted = _partners(s, move), Variable(False)
        with loop(count + 1) as i:
            s.backup[i] = STATE[update.cells[first - 1 + i]]
        with loop(count) as i:
            (low, high, logged, share), value = _ends(s, first + i), s.backup[i + 1]
            s.point[i] = s.found[i] = select(
                logged, elementary.log((value - low) / select(share, high - value, 1.0)), value
            )
        new, log_density = _new_value(s, move), s.score(move)
        with when((new >= update.lower[first - 1]) & (new <= update.upper[first - 1])):
            before = log_density - _log_proposal(s, move, peak := s.fit(move))
            _remember(s, first, count, tuning, peak)
            STATE[update.cells[first - 1]] = new
            with when((peak := s.fit(move)) == peak):
                with loop(s.slope.size) as i:
                    s.slope[i] = random("standard_normal")
                sparse.solve_transposed(update.cholesky, s.factor, s.slope)
                with loop(count) as i:
                    s.point[i] = s.found[i] = s.mean[i] + s.slope[i] * s.width[i]
                accepted.value = accepts(s.score(move) - _log_proposal(s, move, peak) - before)
        with when(~accepted.value):
            with loop(count + 1) as i:
                STATE[update.cells[first - 1 + i]] = s.backup[i]
            run(s.blankets, s.blankets.runs, s.blankets.first[move], s.blankets.terms[move])
    return s.work.cycles
