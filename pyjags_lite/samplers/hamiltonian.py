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
_TARGET_ACCEPTANCE, _CAUTIOUS_SHARE, _DIVERGENT = 0.85, 0.1, -1000.0

# The numbers in `settings`.
LOG_STEP, ADAPTED, DEPTH, NUTS_SHARE, LENGTH, DENSE, WARPED, LOG_DENSITY, STALE, JUMPS, LANDINGS, SETTINGS = range(12)
# The vectors in `vectors`. A point is a position followed by its gradient; the ends of a tree also have a momentum.
# A subtree on the stack is its first momentum, its last, and the sum of them all.
POSITION, FORCE, MOMENTUM, WARP, SLOPE, CURVE, LEFT, RIGHT, PROPOSAL, STACK = 0, 1, 2, 3, 4, 5, 6, 9, 12, 14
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
            parameters = [_get(s.warps + k * s.padded, i) for k in range(len(IDENTITY))]
            y.value, slope, curves[i] = warp(y.value, parameters, lambda x: intrinsic("sqrt", x))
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
    s.work[0] += select((FIRST & GRADIENT) != 0, s.gradient_cost, s.value_cost) + (dense + 2) * s.padded * 0.2 + 12.0 * bent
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


def _step(s: Fields, size: Value, cos: Value, sin: Value, parts: Value | int) -> tuple[Value, Value]:
    """Kick, rotate, kick. Returns the log density and the kinetic energy."""
    position, force, momentum = (_vector(s, k) for k in (POSITION, FORCE, MOMENTUM))
    with _blocks(s) as i:
        w = _get(position, i)
        p = _get(momentum, i) + 0.5 * size * (_get(force, i) + w)
        position[i], momentum[i] = cos * w + sin * p, cos * p - sin * w
    density, kinetic = s.evaluate(parts), _zero()
    with _blocks(s) as i:
        momentum[i] = p = _get(momentum, i) + 0.5 * size * (_get(force, i) + _get(position, i))
        kinetic.value += p * p
    return density, 0.5 * kinetic.value.total()


def _launch(s: Fields) -> tuple[Value, Value, Value, Value]:
    """Start from the current point with a new momentum. Returns minus the energy, a jittered step, its cos and sin."""
    with when(s.settings[STALE] != 0.0):
        s.refresh()
    _copy(s, _vector(s, POSITION), s.current, 2)
    start = s.settings[LOG_DENSITY] - 0.5 * _fill_normal(s, _vector(s, MOMENTUM))
    caution = Variable(1.0)
    size = elementary.exp(s.settings[LOG_STEP]) * (0.8 + 0.3 * uniform())
    # Now and then a much smaller step, for narrow places where the usual one is always rejected.
    with when(uniform() < _CAUTIOUS_SHARE):
        caution.value = elementary.exp(-2.0 * uniform())
    size *= caution.value
    s.work[0] += 250.0 + 18.0 * s.size
    return start, size, libm("cos", size), libm("sin", size)


def _note_failure(s: Fields, density: Value, change: Value) -> None:
    """Running into the edge of the support is neither invalid nor divergent."""
    s.invalid[0] += (density != density) & (abs(_vector(s, POSITION)[0]) < 1e3)
    s.divergences[0] += (density > -math.inf) & (change < _DIVERGENT) & (FIRST == 0)


@Driver
def no_u_turn(s: Fields) -> Any:
    settings, moving, momentum = s.settings, _vector(s, POSITION), _vector(s, MOMENTUM)
    start, size, cos, sin = _launch(s)
    _copy(s, _vector(s, LEFT), moving, 3)
    _copy(s, _vector(s, RIGHT), moving, 3)
    _copy(s, _vector(s, STACK + 2), momentum)
    weight, acceptance, steps, stop = Variable(1.0), Variable(0.0), Variable(0.0), Variable(False)
    with loop(cast(settings[DEPTH], "i")) as depth:
        forwards = uniform() < 0.5
        end, sign = _vector(s, select(forwards, RIGHT, LEFT)), select(forwards, 1.0, -1.0)
        _copy(s, moving, end, 3)
        _copy(s, _vector(s, STACK), _vector(s, select(forwards, LEFT, RIGHT) + MOMENTUM))
        _copy(s, _vector(s, STACK + 1), momentum)
        new_weight, proposed, top = Variable(0.0), Variable(0.0), Variable(STACK)
        with loop(1 << depth) as n:
            density, kinetic = _step(s, sign * size, cos, sign * sin, VALUE | GRADIENT)
            change = density - kinetic - start
            steps.value += 1.0
            stop.value = ~((change > _DIVERGENT) & (change < math.inf))
            with when(stop.value):
                _note_failure(s, density, change)
            leave_if(stop.value)
            leaf = elementary.exp(smaller(change, 600.0))
            acceptance.value += smaller(leaf, 1.0)
            new_weight.value += leaf
            with when(uniform() * new_weight.value < leaf):
                _copy(s, _vector(s, PROPOSAL), moving, 2)
                proposed.value = density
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
        spans = ((total + next_total, first, next_last), (total + next_first, first, next_first), (last + next_total, last, next_last))
        for dot, product in zip(dots, (span * end for span, *ends in spans for end in ends), strict=True):
            dot.value += product
        vectors[1][i], vectors[2][i] = next_last, total + next_total
    return reduce(or_, [dot.value.total() <= 0.0 for dot in dots])


@Driver
def trajectory(s: Fields) -> Any:
    """Hamiltonian Monte Carlo for a random number of steps near `LENGTH`. Returns whether it moved."""
    start, size, cos, sin = _launch(s)
    steps = cast(s.settings[LENGTH] * (0.75 + 0.5 * uniform()) + uniform(), "i")
    steps, density, change = larger(steps, 1), Variable(0.0), Variable(0.0)
    with loop(steps) as n:
        density.value, kinetic = _step(s, size, cos, sin, select(n == steps - 1, VALUE | GRADIENT, GRADIENT))
        change.value = density.value - kinetic - start
    return_if(~((change.value > -random("standard_exponential")) & (change.value < math.inf)), 0.0)
    _copy(s, s.current, _vector(s, POSITION), 2)
    s.settings[LOG_DENSITY] = density.value
    return 1.0


def _jump(s: Fields) -> Value:
    """Propose from a t distribution, whose tails outlast most posteriors'. Returns whether it moved."""
    position, freedom = _vector(s, POSITION), 10.0 + 4.0 * s.size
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
    """Find the current point from the unknowns' values, supposing that nothing is warped."""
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
    s.work[0] += s.placing_cost


@Driver
def refresh(s: Fields) -> Any:
    """Compute the density and the gradient at the current point."""
    _copy(s, _vector(s, POSITION), s.current)
    s.settings[LOG_DENSITY], s.settings[STALE] = s.evaluate(VALUE | GRADIENT), 0.0
    _copy(s, s.current, _vector(s, POSITION), 2)


@Driver
def transition(s: Fields) -> Any:
    """One update. A share of them are always NUTS, which gets out of tails where the quicker two would stick."""
    s.work[0] = 0.0
    with when(s.alone == 0):
        s.locate()
        s.refresh()
    # Where rounding has put the values on the edge of their support, there is no point to start from.
    return_if(~(abs(s.settings[LOG_DENSITY]) < math.inf), s.work[0])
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
    return s.work[0] + s.placing_cost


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
