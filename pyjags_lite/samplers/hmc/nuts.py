"""The No-U-Turn sampler (Hoffman and Gelman 2014) in Betancourt's (2017) multinomial form, built without recursion."""

from __future__ import annotations

import math
from functools import reduce
from operator import or_

from ...native import elementary
from ...native.builder import Array, Value, Variable, cast, larger, leave_if, loop, repeat, select, smaller, when
from ...native.driver import Driver
from ...native.external import libm, uniform
from .. import options
from .dynamics import FAILED, Dynamics, launch
from .workspace import MOST_DEPTH, Workspace, block, blocks, copy, dot, zero


@Driver
def no_u_turn(s: Dynamics, tuning: Value) -> None:
    space, settings, trajectory, padded = s.space, s.space.settings, s.space.trajectory, s.space.padded
    start, stack = launch(s), space.subtrees
    energies = Variable(start), Variable(start)  # at the left end and the right
    copy(space, space.ends, space.moving, 3)
    copy(space, space.ends + 3 * padded, space.moving, 3)
    copy(space, stack + 2 * padded, space.momentum)
    weight, acceptance, steps, stop = Variable(1.0), Variable(0.0), Variable(0.0), Variable(False)
    with loop(cast(settings.depth, "i")) as depth:
        forwards = uniform() < 0.5
        end, other_end = (space.ends + select(side, 3, 0) * padded for side in (forwards, ~forwards))
        trajectory.energy = select(forwards, energies[1].value, energies[0].value)
        copy(space, space.moving, end, 3)
        copy(space, stack, other_end + 2 * padded)
        copy(space, stack + padded, space.momentum)
        new_weight, proposed, top = Variable(0.0), Variable(0.0), Variable(0)
        with loop(1 << depth) as n:
            # In warm-up the step is about to shrink anyway, so little is spent on mending it.
            halvings = s.advance(select(forwards, 1, -1), select(settings.depth < MOST_DEPTH, 2, 6))
            steps.value, stop.value = steps.value + 1.0, halvings < 0.0
            with when(halvings == FAILED):
                _note_failure(space)
            leave_if(stop.value)
            leaf = elementary.exp(smaller(start - trajectory.energy, 600.0))
            acceptance.value += select(halvings == 0.0, smaller(leaf, 1.0), 0.0)
            new_weight.value += leaf
            with when(uniform() * new_weight.value < leaf):
                copy(space, space.proposal, space.moving, 2)
                proposed.value = trajectory.log_density
            top.value += 3 * padded
            with blocks(space) as i:
                for k in range(3):
                    stack[top.value + k * padded + i] = block(space.momentum, i)
            # Each trailing 1 in the leaf's number completes a subtree.
            closing = Variable(n)
            with repeat():
                leave_if(((closing.value & 1) == 0) | stop.value)
                top.value -= 3 * padded
                stop.value = _merge(space, stack + top.value)
                closing.value >>= 1
            leave_if(stop.value)
        leave_if(stop.value)
        with when(uniform() * weight.value < new_weight.value):
            copy(space, space.current, space.proposal, 2)
            space.now.log_density = proposed.value
        weight.value += new_weight.value
        leave_if(_merge(space, stack))
        copy(space, end, space.moving, 3)
        for energy, here in zip(energies, (~forwards, forwards), strict=True):
            energy.value = select(here, trajectory.energy, energy.value)
    trajectory.cycles += steps.value * (120.0 + 2.0 * padded)
    with when(tuning != 0):  # by Robbins and Monro's recursion, up to a quarter of an orbit
        settings.adapted += 1.0
        rate = 2.5 * libm("pow", settings.adapted + 1.0, -0.7)
        change = rate * (acceptance.value / steps.value - options.TARGET_ACCEPTANCE)
        settings.log_step = larger(smaller(settings.log_step + change, math.log(math.pi / 2)), -30.0)


def _note_failure(s: Workspace) -> None:
    """Running into the edge of the support is neither invalid nor divergent, nor is being flung far out."""
    log_density = s.trajectory.log_density
    s.invalid[0] += (log_density != log_density) & (dot(s, s.position, s.position) < 1e3 + 4.0 * s.size)
    s.divergences[0] += (log_density > -math.inf) & (s.trajectory.energy > 1e3 + s.size - s.now.log_density)


def _merge(s: Workspace, subtrees: Array) -> Value:
    """Join two neighbouring subtrees on the stack. True if the whole turns back, or either does with one more point.

    Without those last two tests, an orbit that closes on itself between the checks would go on to the greatest depth.
    """
    vectors, dots = [subtrees + k * s.padded for k in range(6)], [zero() for _ in range(6)]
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
