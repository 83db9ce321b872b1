"""Differential equations, integrals and roots, as routines that are compiled for one set of formulas.

A formula is an expression whose `load(k)` is its k-th argument: first what the solver varies, and then the parameters.
Each routine has one packed input that starts with those parameters. One that fails gives NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..expr import PRIMITIVES, Expr, const, walk
from ..expr.algebra import adjoints, dependents
from ..native.builder import (
    Array,
    Operand,
    Value,
    Variable,
    cast,
    larger,
    leave_if,
    loop,
    repeat,
    select,
    smaller,
    when,
)
from ..native.external import libm
from ..plates.routine import Buffer, Routine
from .loops import staged
from .tails import halfway

MOST_STEPS = 100_000  # of one solution of a system, rejected ones included
MOST_PANELS, MOST_HALVINGS = 10_000, 400  # of one integral, and of any one of its panels
# A looser tolerance would leave steps in the likelihood, which bias the posterior and which a gradient cannot see.
LOOSEST = 1e-6
_TIGHTEST = 1e-13  # rounding leaves no more digits than this
_SMALL_SHARE = 1e-6  # of the largest value so far, below which errors are held absolutely and not relatively
_USUAL_STEPS = 100  # for the estimate of cost

# Dormand and Prince (1980): each stage's time and weights. The last stage is the new value, and the next first stage.
_TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = [
    [],
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
_ERRORS = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
_STAGES = len(_TIMES)
_GAUSS_POINTS, _FIRST_PANELS = 8, 8


@dataclass(frozen=True)
class Formulas:
    """Expressions of the same arguments."""

    values: tuple[Expr, ...]

    @cached_property
    def _partials(self) -> list[dict[int, Expr]]:
        active = dependents(self.values, lambda _: True)
        found = [adjoints([(value, 1.0)], active, guarded=True) for value in self.values]
        return [{leaf.data: const(partial) for leaf, partial in each.items()} for each in found]

    @property
    def cost(self) -> float:
        return 10.0 + sum(PRIMITIVES[node.op].cost for node in walk(self.values) if node.args)

    def __call__(self, *arguments: Operand) -> list[Value]:
        return [staged(lambda *_, value=value: value, *arguments) for value in self.values]

    def partials(self, *arguments: Operand) -> list[dict[int, Value]]:
        """For each formula, its derivatives by the arguments that it reads."""
        return [dict(zip(each, Formulas(tuple(each.values()))(*arguments), strict=True)) for each in self._partials]


def _table(numbers: Sequence[float], kind: str = "f") -> Array:
    table = Array.local(kind, max(len(numbers), 1))
    for k, number in enumerate(numbers):
        table[k] = float(number) if kind == "f" else int(number)
    return table


def _fill(cells: Array, count: Operand, value: Operand) -> None:
    with loop(count) as k:
        cells[k] = value


def _tolerance(asked: Value, loosest: float) -> Value:
    return larger(smaller(asked, loosest), _TIGHTEST)


def _moved(slope: Value, change: Value) -> Value:
    """Their product, in which no change has no effect even where the slope is infinite."""
    return select(change == 0.0, 0.0, slope * change)


@dataclass(frozen=True)
class System:
    """Equations in blocks of time, with arguments (the states, the time, the block's number from 0, the parameters).

    The states start at 0 and change by `jumps` as each block opens. The input is the parameters, the blocks' first
    times, the tolerance and the times wanted. `unknown` are the places in it by which the gradient is needed.
    """

    rates: Formulas
    jumps: Formulas
    parameters: int
    blocks: int
    unknown: tuple[int, ...]

    def routine(self) -> Routine:
        n, columns = len(self.rates.values), len(self.unknown)
        cycles = _USUAL_STEPS * _STAGES * (self.rates.cost + 8.0 * n)

        def values(result: Buffer, work: Array, packed: Buffer) -> None:
            def record(place: Value, count: Value, solver: _Solver) -> None:
                for i in range(n):
                    result[place + i * count] = solver.y[i]

            with when(~_Solver(self, packed, work, ()).run(record)):
                _fill(result, result.size, math.nan)

        def gradient(result: Buffer, work: Array, packed: Buffer, _: Buffer, seeds: Buffer) -> None:
            def record(place: Value, count: Value, solver: _Solver) -> None:
                def weighted(vector: Array) -> Value:
                    return sum((_moved(vector[i], seeds[place + i * count]) for i in range(n)), cast(0.0, "f"))

                result[packed.size - count + place] = weighted(solver.stages)
                with loop(columns) as q:
                    result[solver.sources[q]] += weighted(solver.y + n * (q + 1))

            _fill(result, result.size, 0.0)
            _Solver(self, packed, work, self.unknown).run(record)

        room = n * (_STAGES + 2)
        adjoint = Routine(
            "sensitivities", gradient, lambda *_: room * (columns + 1), cost=lambda _: cycles * (columns + 2)
        )
        return Routine("differential equations", values, lambda _: room, adjoint, cost=lambda _: cycles)


class _Solver:
    """Staged: Dormand and Prince's method, on the states followed by their derivatives by each unknown input.

    Only the states steer the steps, so the derivatives are those of the very values that the density sees.
    """

    def __init__(self, system: System, packed: Buffer, work: Array, unknown: Sequence[int]) -> None:
        self._system, self._packed, self._unknown = system, packed, unknown
        self._n = len(system.rates.values)
        self._size = self._n * (len(unknown) + 1)
        self.y, self._trial, self.stages = work, work + self._size, work + 2 * self._size
        self.sources = _table(unknown, "i")
        self._parameters = [packed[k] for k in range(system.parameters)]
        self._tolerance = _tolerance(packed[system.parameters + system.blocks], LOOSEST)
        self._time, self._block = Variable(packed[system.parameters]), Variable(-1)
        self._span = packed[packed.size - 1] - self._time.value
        self._step, self._steps = Variable(1e-3 * self._span), Variable(0)
        self._largest, self._ok = Variable(0.0), Variable(self._span < math.inf)

    def run(self, record: Callable[[Value, Value, _Solver], None]) -> Value:
        """Call `record` at each time wanted, with its place and their number. Returns whether all were reached."""
        system, packed, place = self._system, self._packed, Variable(0)
        first = system.parameters + system.blocks + 1
        _fill(self.y, self._size * (_STAGES + 2), 0.0)
        with repeat():
            leave_if(~self._ok.value | (first + place.value == packed.size))
            origin, wanted = system.parameters + self._block.value + 1, packed[first + place.value]
            opens = (self._block.value + 1 < system.blocks) & (packed[origin] <= wanted)
            self._advance(select(opens, packed[origin], wanted))
            with when(opens):
                self._open_block(origin)
            with when(~opens):
                record(place.value, packed.size - first, self)
                place.value += 1
        return self._ok.value

    def _evaluate(self, formulas: Formulas, time: Value, y: Array, out: Array, clock: Operand = -1) -> None:
        """The formulas and their derivatives. `clock` is the input that the time moves with, if any."""
        n = self._n
        arguments = [*(y[i] for i in range(n)), time, self._block.value, *self._parameters]
        for i, value in enumerate(formulas(*arguments)):
            out[i] = value
        if not self._unknown:
            return
        partials = formulas.partials(*arguments)
        moving = {n + 2 + k: k for k in self._unknown if k < self._system.parameters}
        with loop(len(self._unknown)) as q:
            source, change = self.sources[q], [y[n * (q + 1) + j] for j in range(n)]
            for i, slopes in enumerate(partials):
                terms = [_moved(slope, change[j]) for j, slope in slopes.items() if j < n]
                terms += [select(source == k, slopes[j], 0.0) for j, k in (moving | {n: clock}).items() if j in slopes]
                out[n * (q + 1) + i] = sum(terms, 0.0)

    def _follow_clock(self, origin: Value, sign: float) -> None:
        """A block that opens later gives the earlier rates more time, and its own rates less."""
        with loop(len(self._unknown)) as q, when(self.sources[q] == origin), loop(self._n) as i:
            self.y[self._n * (q + 1) + i] += sign * self.stages[i]

    def _open_block(self, origin: Value) -> None:
        self._follow_clock(origin, 1.0)
        self._block.value += 1
        self._evaluate(self._system.jumps, self._time.value, self.y, self._trial, origin)
        with loop(self._size) as k:
            self.y[k] += self._trial[k]
        with loop(2) as again:  # the derivatives' rates depend on what the clock does to them
            self._evaluate(self._system.rates, self._time.value, self.y, self.stages)
            with when(again == 0):
                self._follow_clock(origin, -1.0)

    def _advance(self, end: Value) -> None:
        size, time, step = self._size, self._time, self._step
        self._ok.value &= end >= time.value
        with repeat():
            leave_if(~self._ok.value | (time.value >= end))
            least = _TIGHTEST * larger(abs(time.value), self._span)
            arrives = larger(step.value, least) * 1.01 >= end - time.value
            h = select(arrives, end - time.value, larger(step.value, least))
            error = self._try(h)
            # At a jump in the rates no step may be good enough, and the smallest does no harm.
            accepted = (error <= 1.0) | ((h <= 1.01 * least) & (error < math.inf))
            with when(accepted):
                time.value = select(arrives, end, time.value + h)
                with loop(size) as k:
                    self.y[k], self.stages[k] = self._trial[k], self.stages[(_STAGES - 1) * size + k]
            change = smaller(larger(0.9 * libm("pow", error, -0.2), 0.2), 5.0)
            step.value = select(accepted & arrives, larger(step.value, h * change), h * change)
            self._steps.value += 1
            self._ok.value = (self._steps.value <= MOST_STEPS) & (accepted | (h > 1.01 * least))

    def _combined(self, weights: Sequence[float], k: Operand) -> Value:
        return sum((float(w) * self.stages[j * self._size + k] for j, w in enumerate(weights) if w), cast(0.0, "f"))

    def _try(self, h: Value) -> Value:
        """Take a step to `_trial`. Returns its error as a share of the error allowed."""
        times = _table(_TIMES.tolist())
        with loop(1, _STAGES) as stage:
            for known, weights in list(enumerate(_WEIGHTS))[1:]:
                with when(stage == known), loop(self._size) as k:
                    self._trial[k] = self.y[k] + h * self._combined(weights, k)
            now = self._time.value + times[stage] * h
            self._evaluate(self._system.rates, now, self._trial, self.stages + stage * self._size)
        worst = Variable(0.0)
        with loop(self._n) as i:
            self._largest.value = larger(abs(self.y[i]), self._largest.value)
        with loop(self._n) as i:
            scale = larger(abs(self.y[i]), abs(self._trial[i])) + _SMALL_SHARE * self._largest.value + 1e-100
            share = abs(h * self._combined(_ERRORS, i)) / (self._tolerance * scale)
            worst.value = larger(select((share == share) & (scale < math.inf), share, math.inf), worst.value)
        return worst.value


def _parameters(packed: Buffer, count: int) -> list[Value]:
    return [packed[k] for k in range(count)]


def _quadrature(
    formula: Formulas, packed: Buffer, count: int, also: Callable[[Value, Value], None] | None = None
) -> Value:
    """Halve each panel until Gauss's rule on its halves agrees with that on the whole. No end is ever evaluated.

    `also` gets each point that counts, with its weight.
    """
    points, weights = (_table(x.tolist()) for x in np.polynomial.legendre.leggauss(_GAUSS_POINTS))
    parameters, first, last = _parameters(packed, count), packed[count], packed[count + 1]
    # Near a singular end, the true error is many times the difference between two rules.
    tolerance = _tolerance(packed[count + 2], LOOSEST) * 1e-2

    def each_point(low: Value, high: Value, use: Callable[[Value, Value], None]) -> None:
        with loop(_GAUSS_POINTS) as k:
            use(low + 0.5 * (high - low) * (1.0 + points[k]), 0.5 * (high - low) * weights[k])

    def rule(low: Value, high: Value) -> Value:
        area = Variable(0.0)
        each_point(low, high, lambda x, w: setattr(area, "value", area.value + w * formula(x, *parameters)[0]))
        return area.value

    # The panels that wait, last first: where each ends, and its area by one rule.
    ends, areas = (Array.local("f", MOST_HALVINGS + _FIRST_PANELS + 1) for _ in range(2))
    size, total, top, low = Variable(0.0), Variable(0.0), Variable(_FIRST_PANELS - 1), Variable(first)
    width = (last - first) / _FIRST_PANELS
    with loop(_FIRST_PANELS) as k:
        ends[k] = last - k * width
        areas[k] = rule(last - (k + 1) * width, ends[k])
        size.value += abs(areas[k])
    with loop(MOST_PANELS):
        leave_if((top.value < 0) | (top.value == MOST_HALVINGS + _FIRST_PANELS) | ~(size.value < math.inf))
        k, high = top.value, ends[top.value]
        middle = 0.5 * (low.value + high)
        left, right = rule(low.value, middle), rule(middle, high)
        size.value += abs(left) + abs(right) - abs(areas[k])
        agree = abs(left + right - areas[k]) <= tolerance * size.value
        with when(agree):
            total.value += left + right
            if also:
                each_point(low.value, middle, also)
                each_point(middle, high, also)
            low.value, top.value = high, k - 1
        with when(~agree):
            areas[k], ends[k + 1], areas[k + 1], top.value = right, middle, left, k + 1
    return select((top.value < 0) & (size.value < math.inf), total.value, math.nan)


def integral(formula: Formulas, count: int) -> Routine:
    """Of a formula of (x, `count` parameters). The input ends with the two limits and the tolerance."""

    def value(result: Buffer, _: Array, packed: Buffer) -> None:
        result[0] = _quadrature(formula, packed, count)

    def gradient(result: Buffer, _: Array, packed: Buffer, __: Buffer, seed: Buffer) -> None:
        parameters = _parameters(packed, count)

        def add(x: Value, weight: Value) -> None:
            for k, slope in formula.partials(x, *parameters)[0].items():
                if k:
                    result[k - 1] += _moved(slope, seed[0] * weight)

        _fill(result, result.size, 0.0)
        _quadrature(formula, packed, count, add)
        for k, sign in ((count, -1.0), (count + 1, 1.0)):
            result[k] = _moved(formula(packed[k], *parameters)[0], sign * seed[0])

    cycles = 3.0 * _FIRST_PANELS * _GAUSS_POINTS * formula.cost
    return Routine(
        "integral",
        value,
        adjoint=Routine("integral's gradient", gradient, cost=lambda _: 3 * cycles),
        cost=lambda _: cycles,
    )


def root(formula: Formulas, count: int) -> Routine:
    """The same input gives where the formula is 0 between the limits: by bisection, to the last digit."""

    def value(result: Buffer, _: Array, packed: Buffer) -> None:
        parameters = _parameters(packed, count)
        first, last = (formula(packed[count + k], *parameters)[0] for k in range(2))
        below = Variable(select(first < last, packed[count], packed[count + 1]))
        above = Variable(select(first < last, packed[count + 1], packed[count]))
        height = Variable(math.nan)
        with loop(select(((first <= 0.0) & (last >= 0.0)) | ((first >= 0.0) & (last <= 0.0)), 64, 0)):
            middle = halfway(below.value, above.value)
            height.value = formula(middle, *parameters)[0]
            below.value = select(height.value <= 0.0, middle, below.value)
            above.value = select(height.value >= 0.0, middle, above.value)
        # The sign changes at a pole too.
        result[0] = select(abs(height.value) <= larger(abs(first), abs(last)), below.value, math.nan)

    def gradient(result: Buffer, _: Array, packed: Buffer, found: Buffer, seed: Buffer) -> None:
        slopes = formula.partials(found[0], *_parameters(packed, count))[0]
        _fill(result, result.size, 0.0)
        for k in slopes.keys() - {0}:
            result[k - 1] = _moved(-slopes[k] / slopes.get(0, math.inf), seed[0])

    return Routine("root", value, adjoint=Routine("root's gradient", gradient), cost=lambda _: 66 * formula.cost)
