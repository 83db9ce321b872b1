"""Hamiltonian moves in whitened coordinates: NUTS, and trajectories of a set length.

The integrator follows the standard normal exactly, by rotation, and kicks only with the rest of the force, so the step
need not shrink as the dimension grows (Casas, Sanz-Serna and Shaw 2022). NUTS is Betancourt's (2017) multinomial form,
built without recursion.
"""

from __future__ import annotations

import math
from functools import reduce
from operator import or_
from typing import Any

from ...native import elementary
from ...native.builder import Value, Variable, cast, larger, leave_if, loop, repeat, return_if, select, smaller, when
from ...native.external import libm, random, uniform
from ...native.jit import FIRST, SECOND, Driver, Fields
from ...plates.steps import GRADIENT, VALUE
from .workspace import (
    ADAPTED,
    AFTER,
    BEFORE,
    DEPTH,
    FORCE,
    HALVED,
    LEAPS,
    LEFT,
    LENGTH,
    LOG_DENSITY,
    LOG_STEP,
    MOMENTUM,
    MOST_DEPTH,
    POSITION,
    PROPOSAL,
    RIGHT,
    STACK,
    STALE,
    block,
    blocks,
    buffer,
    copy,
    dot,
    fill_normal,
    zero,
)

LONGEST_STEP = math.pi / 2
_TARGET_ACCEPTANCE, _ENERGY_ERROR, _MOST_HALVINGS = 0.82, 3.0, 6
IRREVERSIBLE, FAILED = -1, -2

# The numbers in `flight`, which describes the trajectory in hand. The last is minus the energy.
SIZE, COS, SIN, DENSITY, HEIGHT = range(5)


@Driver
def integrate(s: Fields) -> Any:
    """`FIRST` steps (backwards if negative), each cut into 2^`SECOND`, of kick, rotate, kick. Returns the height."""
    position, force, momentum = (buffer(s, k) for k in (POSITION, FORCE, MOMENTUM))
    sign, steps = select(FIRST < 0, -1.0, 1.0), larger(FIRST, -FIRST) << SECOND
    size, cos, sin = sign * s.flight[SIZE] / (1 << SECOND), Variable(s.flight[COS]), Variable(sign * s.flight[SIN])
    with when(SECOND > 0):
        cos.value, sin.value = libm("cos", size), libm("sin", size)
    kinetic = zero()
    with loop(steps) as n:
        with blocks(s) as i:
            w = block(position, i)
            p = block(momentum, i) + 0.5 * size * (block(force, i) + w)
            position[i], momentum[i] = cos.value * w + sin.value * p, cos.value * p - sin.value * w
        s.flight[DENSITY], kinetic.value = s.evaluate(select(n == steps - 1, VALUE | GRADIENT, GRADIENT)), 0.0
        with blocks(s) as i:
            momentum[i] = p = block(momentum, i) + 0.5 * size * (block(force, i) + block(position, i))
            kinetic.value += p * p
    return s.flight[DENSITY] - 0.5 * kinetic.value.total()


@Driver
def leap(s: Fields) -> Any:
    """`FIRST` steps, halved until the energy holds, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).

    Returns the number of halvings; or IRREVERSIBLE if the way back would take fewer, or FAILED if none was enough.
    """
    moving, start, halvings = buffer(s, POSITION), s.flight[HEIGHT], Variable(0)
    copy(s, buffer(s, BEFORE), moving, 3)
    with repeat():
        s.flight[HEIGHT] = s.integrate(FIRST, halvings.value)
        leave_if(abs(s.flight[HEIGHT] - start) < _ENERGY_ERROR)
        return_if(halvings.value == SECOND, FAILED)
        # Smaller steps would only meet the edge of the support again.
        return_if(~(s.flight[DENSITY] > -math.inf) & (halvings.value > 0), FAILED)
        copy(s, moving, buffer(s, BEFORE), 3)
        halvings.value += 1
    return_if(halvings.value == 0, 0.0)
    density = s.flight[DENSITY]
    copy(s, buffer(s, AFTER), moving, 3)
    with loop(halvings.value) as fewer:
        error = abs(s.integrate(-FIRST, fewer) - s.flight[HEIGHT])
        return_if((error < _ENERGY_ERROR) | (~(s.flight[DENSITY] > -math.inf) & (fewer > 0)), IRREVERSIBLE)
        copy(s, moving, buffer(s, AFTER), 3)
    s.flight[DENSITY] = density
    s.evaluate(0)  # the way back has left its own end in the state
    return halvings.value


def _launch(s: Fields) -> Value:
    """Start from the current point with a new momentum and a jittered step. Returns the height."""
    with when(s.settings[STALE] != 0.0):
        s.refresh()
    copy(s, buffer(s, POSITION), s.current, 2)
    s.flight[HEIGHT] = s.settings[LOG_DENSITY] - 0.5 * fill_normal(s, buffer(s, MOMENTUM))
    s.flight[SIZE] = size = elementary.exp(s.settings[LOG_STEP]) * (0.8 + 0.3 * uniform())
    s.flight[COS], s.flight[SIN] = libm("cos", size), libm("sin", size)
    s.work[0] += 250.0 + 18.0 * s.size
    return s.flight[HEIGHT]


def _note_failure(s: Fields) -> None:
    """Running into the edge of the support is neither invalid nor divergent, nor is being flung far out."""
    density = s.flight[DENSITY]
    s.invalid[0] += (density != density) & (dot(s, buffer(s, POSITION), buffer(s, POSITION)) < 1e3 + 4.0 * s.size)
    s.divergences[0] += (density > -math.inf) & (s.flight[HEIGHT] < s.settings[LOG_DENSITY] - 1e3 - s.size)


@Driver
def no_u_turn(s: Fields) -> Any:
    settings, moving, momentum = s.settings, buffer(s, POSITION), buffer(s, MOMENTUM)
    start = _launch(s)
    heights = Variable(start), Variable(start)  # at the left end and the right
    copy(s, buffer(s, LEFT), moving, 3)
    copy(s, buffer(s, RIGHT), moving, 3)
    copy(s, buffer(s, STACK + 2), momentum)
    weight, acceptance, steps, stop = Variable(1.0), Variable(0.0), Variable(0.0), Variable(False)
    with loop(cast(settings[DEPTH], "i")) as depth:
        forwards = uniform() < 0.5
        end = buffer(s, select(forwards, RIGHT, LEFT))
        s.flight[HEIGHT] = select(forwards, heights[1].value, heights[0].value)
        copy(s, moving, end, 3)
        copy(s, buffer(s, STACK), buffer(s, select(forwards, LEFT, RIGHT) + MOMENTUM))
        copy(s, buffer(s, STACK + 1), momentum)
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
                copy(s, buffer(s, PROPOSAL), moving, 2)
                proposed.value = s.flight[DENSITY]
            top.value += 3
            with blocks(s) as i:
                for k in range(3):
                    buffer(s, top.value + k)[i] = block(momentum, i)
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
            copy(s, s.current, buffer(s, PROPOSAL), 2)
            settings[LOG_DENSITY] = proposed.value
        weight.value += new_weight.value
        leave_if(_merge(s, STACK))
        copy(s, end, moving, 3)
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
    vectors, dots = [buffer(s, at + k) for k in range(6)], [zero() for _ in range(6)]
    with blocks(s) as i:
        first, last, total, next_first, next_last, next_total = (block(vector, i) for vector in vectors)
        spans = (
            (total + next_total, first, next_last),
            (total + next_first, first, next_first),
            (last + next_total, last, next_last),
        )
        for each, product in zip(dots, (span * end for span, *ends in spans for end in ends), strict=True):
            each.value += product
        vectors[1][i], vectors[2][i] = next_last, total + next_total
    return reduce(or_, [each.value.total() <= 0.0 for each in dots])


@Driver
def trajectory(s: Fields) -> Any:
    """Hamiltonian Monte Carlo for a random number of steps near `LENGTH`. Returns whether it moved."""
    start = _launch(s)
    steps = cast(s.settings[LENGTH] * (0.75 + 0.5 * uniform()) + uniform(), "i")
    return_if(s.leap(larger(steps, 1), 3) < 0.0, 0.0)
    return_if(s.flight[HEIGHT] - start < -random("standard_exponential"), 0.0)
    copy(s, s.current, buffer(s, POSITION), 2)
    s.settings[LOG_DENSITY] = s.flight[DENSITY]
    return 1.0
