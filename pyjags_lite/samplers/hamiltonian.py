"""The machine code of the joint update: NUTS, Hamiltonian steps of a set length, and independent proposals.

All three work in whitened coordinates w, where the fitted normal approximation is standard. The integrator follows that
normal exactly, by rotation, and kicks only with the rest of the force, so the step need not shrink as the dimension
grows (Casas, Sanz-Serna and Shaw 2022). NUTS is Betancourt's (2017) multinomial form, built without recursion.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import Any

from ..native import elementary
from ..native.builder import (
    Array,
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
from ..native.external import libm, random, uniform
from ..native.jit import FIRST, SECOND, STATE, Driver, Fields
from ..plates.steps import GRADIENT, VALUE
from .warp import IDENTITY, warp

LANES = 8
MOST_DEPTH = 10
LONGEST_STEP = math.pi / 2
_TARGET_ACCEPTANCE, _ENERGY_ERROR, _MOST_HALVINGS = 0.82, 3.0, 6
_RELIEF_TIME = 0.5  # beside the update's own
IRREVERSIBLE, FAILED = -1, -2

# The numbers in `settings`.
LOG_STEP, ADAPTED, DEPTH, NUTS_SHARE, LENGTH, DENSE, WARPED, LOG_DENSITY, STALE, JUMPS, LANDINGS = range(11)
LEAPS, HALVED, RELIEF_SHARE, OWN_COST, RELIEF_COST, SETTINGS = range(11, 17)
# The numbers in `flight`, which describes the trajectory in hand. The last is minus the energy.
SIZE, COS, SIN, DENSITY, HEIGHT = range(5)
# The vectors in `vectors`. A point is a position followed by its gradient; the ends of a tree also have a momentum.
# A subtree on the stack is its first momentum, its last, and the sum of them all.
POSITION, FORCE, MOMENTUM, WARP, SLOPE, CURVE, LEFT, RIGHT, PROPOSAL, BEFORE, AFTER, STACK = (
    0,
    1,
    2,
    3,
    4,
    5,
    6,
    9,
    12,
    14,
    17,
    20,
)
VECTORS = STACK + 3 * (MOST_DEPTH + 2)


def _vector(s: Fields, number: Value | int) -> Array:
    return s.vectors + s.padded * number


def _get(array: Array, i: Value) -> Value:
    return array.read(i, LANES)


@contextmanager
def _blocks(s: Fields, first: Value | int = 0, count: int = 1) -> Iterator[Value]:
    with loop(first, s.padded * count, LANES) as i:
        yield i


def _copy(s: Fields, target: Array, source: Array, count: int = 1) -> None:
    with _blocks(s, count=count) as i:
        target[i] = _get(source, i)


def _zero() -> Variable:
    return Variable(cast(0.0, "f", LANES))


def _dot(s: Fields, a: Array, b: Array, first: Value | int = 0) -> Value:
    total = _zero()
    with _blocks(s, first) as i:
        total.value += _get(a, i) * _get(b, i)
    return total.value.total()


def _fill_normal(s: Fields, target: Array) -> Value:
    """Standard normal draws, and the sum of their squares."""
    total = Variable(0.0)
    with loop(s.size) as i:
        target[i] = z = random("standard_normal")
        total.value += z * z
    return total.value


@Driver
def evaluate(s: Fields) -> Any:
    """Put POSITION into the state, and compute the parts `FIRST` of the density there, the gradient into FORCE.

    With y = warp(w), the free coordinates are centre + scale * y + basis @ y[:dense], for a lower triangular basis.
    """
    position, force, warped, slopes, curves = (_vector(s, k) for k in (POSITION, FORCE, WARP, SLOPE, CURVE))
    free, dense, bent = STATE + s.free, cast(s.settings[DENSE], "i"), cast(s.settings[WARPED], "i")
    stretch = Variable(cast(1.0, "f", LANES))
    with _blocks(s) as i:
        y = Variable(_get(position, i))
        with when(i < bent):
            y.value, slope, curves[i] = warp(y.value, _warps(s, i), _sqrt)
            slopes[i] = slope
            stretch.value *= slope
        warped[i] = y.value
        total = Variable(_get(s.centre, i) + _get(s.scale, i) * y.value)
        with loop(smaller(dense, i + LANES)) as j:
            total.value += _get(s.basis + j * s.padded, i) * warped[j]
        free[i] = total.value
    return_if(FIRST == 0)
    density = Variable(s.density(FIRST))
    with when((bent > 0) & ((FIRST & VALUE) != 0)):
        density.value += elementary.log(math.prod(stretch.value.lane(k) for k in range(LANES)))
    s.work[0] += (
        select((FIRST & GRADIENT) != 0, s.gradient_cost, s.value_cost) + (dense + 2) * s.padded * 0.2 + 12.0 * bent
    )
    with when((FIRST & GRADIENT) != 0):
        gradient = STATE + s.gradient
        with _blocks(s) as i:
            force[i] = _get(s.scale, i) * _get(gradient, i)
        with loop(dense) as j:
            force[j] = _dot(s, s.basis + j * s.padded, gradient, j & -LANES)
        with loop(0, bent, LANES) as i:
            force[i] = _get(force, i) * _get(slopes, i) + _get(curves, i)
        s.work[0] += 60.0 + (dense + 8) * s.padded * 0.2 + 4.0 * dense
    return density.value


@Driver
def integrate(s: Fields) -> Any:
    """Take `FIRST` steps (backwards if negative), each cut into 2^`SECOND`, of kick, rotate, kick. Returns the height."""
    position, force, momentum = (_vector(s, k) for k in (POSITION, FORCE, MOMENTUM))
    sign, steps = select(FIRST < 0, -1.0, 1.0), larger(FIRST, -FIRST) << SECOND
    size, cos, sin = sign * s.flight[SIZE] / (1 << SECOND), Variable(s.flight[COS]), Variable(sign * s.flight[SIN])
    with when(SECOND > 0):
        cos.value, sin.value = libm("cos", size), libm("sin", size)
    kinetic = _zero()
    with loop(steps) as n:
        with _blocks(s) as i:
            w = _get(position, i)
            p = _get(momentum, i) + 0.5 * size * (_get(force, i) + w)
            position[i], momentum[i] = cos.value * w + sin.value * p, cos.value * p - sin.value * w
        s.flight[DENSITY], kinetic.value = s.evaluate(select(n == steps - 1, VALUE | GRADIENT, GRADIENT)), 0.0
        with _blocks(s) as i:
            momentum[i] = p = _get(momentum, i) + 0.5 * size * (_get(force, i) + _get(position, i))
            kinetic.value += p * p
    return s.flight[DENSITY] - 0.5 * kinetic.value.total()


@Driver
def leap(s: Fields) -> Any:
    """`FIRST` steps, halved until the energy holds, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).

    Returns the number of halvings; or IRREVERSIBLE if the way back would take fewer, or FAILED if none was enough.
    """
    moving, start, halvings = _vector(s, POSITION), s.flight[HEIGHT], Variable(0)
    _copy(s, _vector(s, BEFORE), moving, 3)
    with repeat():
        s.flight[HEIGHT] = s.integrate(FIRST, halvings.value)
        leave_if(abs(s.flight[HEIGHT] - start) < _ENERGY_ERROR)
        return_if(halvings.value == SECOND, FAILED)
        # Smaller steps would only meet the edge of the support again.
        return_if(~(s.flight[DENSITY] > -math.inf) & (halvings.value > 0), FAILED)
        _copy(s, moving, _vector(s, BEFORE), 3)
        halvings.value += 1
    return_if(halvings.value == 0, 0.0)
    density = s.flight[DENSITY]
    _copy(s, _vector(s, AFTER), moving, 3)
    with loop(halvings.value) as fewer:
        error = abs(s.integrate(-FIRST, fewer) - s.flight[HEIGHT])
        return_if((error < _ENERGY_ERROR) | (~(s.flight[DENSITY] > -math.inf) & (fewer > 0)), IRREVERSIBLE)
        _copy(s, moving, _vector(s, AFTER), 3)
    s.flight[DENSITY] = density
    s.evaluate(0)  # the way back has left its own end in the state
    return halvings.value


def _launch(s: Fields) -> Value:
    """Start from the current point with a new momentum and a jittered step. Returns the height."""
    with when(s.settings[STALE] != 0.0):
        s.refresh()
    _copy(s, _vector(s, POSITION), s.current, 2)
    s.flight[HEIGHT] = s.settings[LOG_DENSITY] - 0.5 * _fill_normal(s, _vector(s, MOMENTUM))
    s.flight[SIZE] = size = elementary.exp(s.settings[LOG_STEP]) * (0.8 + 0.3 * uniform())
    s.flight[COS], s.flight[SIN] = libm("cos", size), libm("sin", size)
    s.work[0] += 250.0 + 18.0 * s.size
    return s.flight[HEIGHT]


def _note_failure(s: Fields) -> None:
    """Running into the edge of the support is neither invalid nor divergent, nor is being flung far out."""
    density = s.flight[DENSITY]
    s.invalid[0] += (density != density) & (_dot(s, _vector(s, POSITION), _vector(s, POSITION)) < 1e3 + 4.0 * s.size)
    s.divergences[0] += (density > -math.inf) & (s.flight[HEIGHT] < s.settings[LOG_DENSITY] - 1e3 - s.size)


@Driver
def no_u_turn(s: Fields) -> Any:
    settings, moving, momentum = s.settings, _vector(s, POSITION), _vector(s, MOMENTUM)
    start = _launch(s)
    heights = Variable(start), Variable(start)  # at the left end and the right
    _copy(s, _vector(s, LEFT), moving, 3)
    _copy(s, _vector(s, RIGHT), moving, 3)
    _copy(s, _vector(s, STACK + 2), momentum)
    weight, acceptance, steps, stop = Variable(1.0), Variable(0.0), Variable(0.0), Variable(False)
    with loop(cast(settings[DEPTH], "i")) as depth:
        forwards = uniform() < 0.5
        end = _vector(s, select(forwards, RIGHT, LEFT))
        s.flight[HEIGHT] = select(forwards, heights[1].value, heights[0].value)
        _copy(s, moving, end, 3)
        _copy(s, _vector(s, STACK), _vector(s, select(forwards, LEFT, RIGHT) + MOMENTUM))
        _copy(s, _vector(s, STACK + 1), momentum)
        new_weight, proposed, top = Variable(0.0), Variable(0.0), Variable(STACK)
        with loop(1 << depth) as n:
            # In warm-up the step is about to shrink anyway, so little is spent on mending it.
            halvings = s.leap(select(forwards, 1, -1), select(settings[DEPTH] < MOST_DEPTH, 2, _MOST_HALVINGS))
            steps.value += 1.0
            settings[LEAPS] += 1.0
            settings[HALVED] += halvings != 0.0
            stop.value = halvings < 0.0
            with when(halvings == FAILED):
                _note_failure(s)
            leave_if(stop.value)
            leaf = elementary.exp(smaller(s.flight[HEIGHT] - start, 600.0))
            acceptance.value += select(halvings == 0.0, smaller(leaf, 1.0), 0.0)
            new_weight.value += leaf
            with when(uniform() * new_weight.value < leaf):
                _copy(s, _vector(s, PROPOSAL), moving, 2)
                proposed.value = s.flight[DENSITY]
            top.value += 3
            with _blocks(s) as i:
                for k in range(3):
                    _vector(s, top.value + k)[i] = _get(momentum, i)
            # Each trailing 1 in the leaf's number completes a subtree.
            closing = Variable(n)
            with repeat():
                leave_if(((closing.value & 1) == 0) | stop.value)
                top.value -= 3
                stop.value = _merge(s, top.value)
                closing.value >>= 1
            leave_if(stop.value)
        leave_if(stop.value)
        with when(uniform() * weight.value < new_weight.value):
            _copy(s, s.current, _vector(s, PROPOSAL), 2)
            settings[LOG_DENSITY] = proposed.value
        weight.value += new_weight.value
        leave_if(_merge(s, STACK))
        _copy(s, end, moving, 3)
        for height, here in zip(heights, (~forwards, forwards), strict=True):
            height.value = select(here, s.flight[HEIGHT], height.value)
    s.work[0] += steps.value * (120.0 + 2.0 * s.padded)
    with when(FIRST != 0):
        settings[ADAPTED] += 1.0
        rate = 2.5 * libm("pow", settings[ADAPTED] + 1.0, -0.7)
        change = rate * (acceptance.value / steps.value - _TARGET_ACCEPTANCE)
        settings[LOG_STEP] = larger(smaller(settings[LOG_STEP] + change, math.log(LONGEST_STEP)), -30.0)
    return 0.0


def _merge(s: Fields, at: Value | int) -> Value:
    """Join two neighbouring subtrees on the stack. True if the whole turns back, or either does with one more point.

    Without those last two tests, an orbit that closes on itself between the checks would go on to the greatest depth.
    """
    vectors, dots = [_vector(s, at + k) for k in range(6)], [_zero() for _ in range(6)]
    with _blocks(s) as i:
        first, last, total, next_first, next_last, next_total = (_get(vector, i) for vector in vectors)
        spans = (
            (total + next_total, first, next_last),
            (total + next_first, first, next_first),
            (last + next_total, last, next_last),
        )
        for dot, product in zip(dots, (span * end for span, *ends in spans for end in ends), strict=True):
            dot.value += product
        vectors[1][i], vectors[2][i] = next_last, total + next_total
    return reduce(or_, [dot.value.total() <= 0.0 for dot in dots])


@Driver
def trajectory(s: Fields) -> Any:
    """Hamiltonian Monte Carlo for a random number of steps near `LENGTH`. Returns whether it moved."""
    start = _launch(s)
    steps = cast(s.settings[LENGTH] * (0.75 + 0.5 * uniform()) + uniform(), "i")
    return_if(s.leap(larger(steps, 1), 3) < 0.0, 0.0)
    return_if(s.flight[HEIGHT] - start < -random("standard_exponential"), 0.0)
    _copy(s, s.current, _vector(s, POSITION), 2)
    s.settings[LOG_DENSITY] = s.flight[DENSITY]
    return 1.0


def _jump(s: Fields) -> Value:
    """Propose from a t distribution, whose tails outlast most posteriors'. Returns whether it moved."""
    position, freedom = _vector(s, POSITION), 8.0 + 2.0 * s.size
    squares, chi = _fill_normal(s, position), 2.0 * random("standard_gamma", 0.5 * freedom)
    stretch = intrinsic("sqrt", freedom / chi)
    with _blocks(s) as i:
        position[i] = _get(position, i) * stretch
    density = s.evaluate(VALUE)
    reverse = (
        0.5
        * (freedom + s.size)
        * elementary.log((1.0 + squares / chi) / (1.0 + _dot(s, s.current, s.current) / freedom))
    )
    change = density - s.settings[LOG_DENSITY] + reverse
    s.invalid[0] += density != density
    moved = (change > -random("standard_exponential")) & (change < math.inf)
    with when(moved):
        _copy(s, s.current, position)
        s.settings[LOG_DENSITY], s.settings[STALE] = density, 1.0
    s.settings[JUMPS] += 1.0
    s.settings[LANDINGS] += moved
    s.work[0] += 220.0 + 18.0 * s.size
    return moved


@Driver
def locate(s: Fields) -> Any:
    """Find the current point from the unknowns' values."""
    s.unconstrain()
    rest = _vector(s, WARP)
    with loop(s.size) as i:
        rest[i] = STATE[s.free + i] - s.centre[i]
    with loop(s.size) as j:
        dense = j < cast(s.settings[DENSE], "i")
        with when(~dense):
            s.current[j] = rest[j] / s.scale[j]
        with when(dense):
            s.current[j] = w = rest[j] / s.basis[j * s.padded + j]
            with _blocks(s, j & -LANES) as i:
                rest[i] = _get(rest, i) - w * _get(s.basis + j * s.padded, i)
    with loop(0, cast(s.settings[WARPED], "i"), LANES) as i:
        s.current[i] = _unwarp(_get(s.current, i), _warps(s, i))
        s.work[0] += 1500.0
    s.work[0] += s.placing_cost


def _warps(s: Fields, i: Value) -> list[Value]:
    return [_get(s.warps + k * s.padded, i) for k in range(len(IDENTITY))]


def _unwarp(y: Value, parameters: list[Value]) -> Value:
    """Bisect on a scale that reaches far into the tails, then finish with Newton's method."""
    share, stride = _zero(), Variable(0.5)
    with loop(14):
        below = warp(share.value / (1.0 - abs(share.value)), parameters, _sqrt)[0] < y
        share.value += select(below, stride.value, -stride.value)
        stride.value *= 0.5
    w = Variable(share.value / (1.0 - abs(share.value)))
    with loop(4):
        value, slope, _ = warp(w.value, parameters, _sqrt)
        w.value -= (value - y) / slope
    return select(parameters[0] == 1.0, y, w.value)


def _sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


@Driver
def refresh(s: Fields) -> Any:
    """Compute the density and the gradient at the current point."""
    _copy(s, _vector(s, POSITION), s.current)
    s.settings[LOG_DENSITY], s.settings[STALE] = s.evaluate(VALUE | GRADIENT), 0.0
    _copy(s, s.current, _vector(s, POSITION), 2)


@Driver
def move(s: Fields) -> Any:
    """One reversible move. A share of them are always NUTS, which gets out of tails where the quicker two stick."""
    placed, tree = Variable(False), uniform() < s.settings[NUTS_SHARE]
    with when(tree):
        s.no_u_turn(FIRST)
    with when(~tree & (s.settings[LENGTH] > 0.0)):
        placed.value = s.trajectory() != 0.0
    with when(~tree & (s.settings[LENGTH] == 0.0)):
        placed.value = _jump(s)
    with when(~placed.value):
        _copy(s, _vector(s, POSITION), s.current)
        s.evaluate(0)
    s.constrain()
    s.work[0] += s.placing_cost
    return 1.0


@Driver
def vetoed_move(s: Fields) -> Any:
    """A move and a redraw, undone unless the terms that they leave aside agree. Returns whether it could start."""
    before, density = s.veto(), s.settings[LOG_DENSITY]
    return_if(~(before > -math.inf), 0.0)
    with loop(s.count) as k:
        s.backup[s.padded + k] = STATE[s.addresses[k]]
    _copy(s, s.backup, s.current)
    s.move(FIRST)
    s.redraw()
    with when(~(s.veto() - before > -random("standard_exponential"))):
        with loop(s.count) as k:
            STATE[s.addresses[k]] = s.backup[s.padded + k]
        _copy(s, s.current, s.backup)
        s.settings[LOG_DENSITY], s.settings[STALE] = density, 1.0
    s.work[0] += s.veto_cost
    return 1.0


@Driver
def transition(s: Fields) -> Any:
    """One update. A share of them begin with `relief`: single-site moves in the model's own terms.

    Interweaving the two parameterisations mixes well where either does (Yu and Meng 2011).
    """
    settings, relieved = s.settings, Variable(False)
    s.work[0] = 0.0
    with when(s.relief_count > 0):
        relieved.value = (uniform() < settings[RELIEF_SHARE]) | ~(abs(settings[LOG_DENSITY]) < math.inf)
    with when(relieved.value), loop(s.relief_count) as k:
        s.work[0] += s.relief[k](FIRST)
    with when((s.alone == 0) | relieved.value):
        s.locate()
        s.refresh()
    spent = s.work[0]
    # Where rounding has put the values on the edge of their support, there is no point to start from.
    return_if(~(abs(settings[LOG_DENSITY]) < math.inf), spent)
    with when((s.move(FIRST) != 0.0) & (FIRST != 0) & (s.relief_count > 0)):
        settings[OWN_COST] += 0.05 * (s.work[0] - spent - settings[OWN_COST])
        settings[RELIEF_COST] += select(relieved.value, 0.3 * (spent - settings[RELIEF_COST]), 0.0)
        settings[RELIEF_SHARE] = larger(_RELIEF_TIME * settings[OWN_COST] / (settings[RELIEF_COST] + 1.0), 0.01)
    return s.work[0]


@Driver
def replay(s: Fields) -> Any:
    """For `FIRST` rows of `history`, record the cells `watched` once the coordinates and the gradient are computed."""
    with loop(FIRST) as row:
        with loop(s.unknown_count) as k:
            STATE[s.unknowns[k]] = s.history[row * s.unknown_count + k]
        s.unconstrain()
        s.density(GRADIENT)
        with loop(SECOND) as k:
            s.found[row * SECOND + k] = STATE[s.watched[k]]
