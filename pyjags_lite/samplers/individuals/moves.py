"""Hamiltonian steps for many blocks side by side. One gradient serves them all, and each is accepted on its own."""

from __future__ import annotations

import math

import numpy as np

from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, larger, loop, return_if, select, smaller, when
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.external import libm, random, uniform
from ...native.jit import STATE
from ...plates.steps import GRADIENT, VALUE
from .. import options
from ..update import accepts
from .metric import BlockMetric
from .pieces import PiecewiseTarget

_MOST_STEPS = 16  # of a trajectory, however short they have become
_SHORT_SHARE = 0.1  # of the moves, whose steps are far shorter, to get out of tails where the usual ones stick


class Settings(Record):
    adapted: Number  # iterations since the step sizes began to adapt
    held: Number  # 1 while the shared parameters stay where they are
    persistence: Number  # the share of its momentum that a block keeps from one move to the next


class Moves:
    """One chain's moves. Block 0 is the shared parameters, and the others are the pieces."""

    def __init__(self, target: PiecewiseTarget, metric: BlockMetric) -> None:
        self.target, self.metric, self.settings = target, metric, Settings()
        self.cells: Integers = target.free[metric.order]
        self.slopes: Integers = target.gradient[metric.order]
        by_coordinate: Floats = np.zeros((4, target.size))
        by_block: Floats = np.zeros((4, len(metric.sizes)))
        self.position, self.gradient, self.momentum, self.launched = by_coordinate
        self.height, self.energy, self.kick, self.short = by_block
        self.log_step: Floats = np.zeros(len(metric.sizes))
        self.invalid: Integers = np.zeros(1, dtype=np.int64)
        self.cost: Number = target.gradient_cost + 3.0 * len(metric.roots) + 20.0 * len(metric.sizes)
        self.take_up: Function = _take_up(self)
        self.nudge: Function = _nudge(self)
        self.glide: Function = _glide(self)
        self.call: Function = _iterate(self)


@Driver
def _take_up(s: Moves, stale: Value) -> None:
    """Note the point in the state, with its gradient and each piece's density."""
    with when(stale != 0):
        s.height[0] = s.target.density(VALUE | GRADIENT)
    with loop(s.cells.size) as k:
        s.position[k], s.gradient[k] = STATE[s.cells[k]], STATE[s.slopes[k]]
    with loop(1, s.height.size) as block:
        s.height[block] = STATE[s.target.heights[block]]


@Driver
def _nudge(s: Moves, block: Value, kicks: Value) -> Value:
    """Kick a block so many times, and then drift if they are 2 or -1. Returns its kinetic energy.

    The first kick of a trajectory is -1, and reads the gradient that was noted. A kick of tan(h / 2) and a drift of
    sin(h) turn a standard normal through the angle h exactly, wherever its centre is.
    """
    first, size, kick, kinetic = s.metric.first[block], s.metric.sizes[block], s.kick[block], Variable(0.0)
    root, momentum = s.metric.roots + s.metric.corner[block], s.momentum + first
    with loop(size) as j:
        force = Variable(0.0)
        with loop(size) as i:
            force.value += root[i * size + j] * select(kicks < 0, s.gradient[first + i], STATE[s.slopes[first + i]])
        momentum[j] += larger(kicks, 1) * kick * force.value
        kinetic.value += 0.5 * momentum[j] * momentum[j]
    with when(kicks != 1), loop(size) as i:
        velocity = Variable(0.0)
        with loop(size) as j:
            velocity.value += root[i * size + j] * momentum[j]
        STATE[s.cells[first + i]] += 2.0 * kick / (1.0 + kick * kick) * velocity.value
    return kinetic.value


def _turned_back(momentum: Value) -> Value:
    """Staged: what a rejection leaves. Without the reversal, kept momentum would bias the draws."""
    return -momentum


@Driver
def _glide(s: Moves, pieces: Value, tuning: Value) -> Value:
    """A trajectory for each of the pieces, or else for the shared parameters. Returns its steps."""
    first, end = select(pieces != 0, 1, 0), select(pieces != 0, s.height.size, 1)
    usual, kept = Variable(0.0), s.settings.persistence
    fresh = intrinsic("sqrt", 1.0 - kept * kept)
    with loop(first, end) as block:
        usual.value += s.log_step[block]
    wanted = options.USUAL_TURN * elementary.exp(-usual.value / (end - first))
    steps = cast(larger(smaller(wanted, float(_MOST_STEPS)), 1.0) + uniform(), "i")
    with loop(first, end) as block:
        s.energy[block], chance = -s.height[block], uniform()
        with loop(s.metric.first[block], s.metric.first[block] + s.metric.sizes[block]) as k:
            s.momentum[k] = s.launched[k] = kept * s.momentum[k] + fresh * random("standard_normal")
            s.energy[block] += 0.5 * s.momentum[k] * s.momentum[k]
        s.short[block] = short = chance < _SHORT_SHARE
        share = select(short, chance * chance / _SHORT_SHARE**2, 0.7 + 0.4 * chance)
        s.kick[block] = share * smaller(elementary.exp(s.log_step[block]), options.LONGEST_TURN / steps)
    total = Variable(0.0)
    with loop(steps) as n:
        with loop(first, end) as block:
            s.nudge(block, select(n == 0, -1, 2))
        total.value = s.target.density(select(n == steps - 1, VALUE | GRADIENT, GRADIENT))
    s.invalid[0] += total.value != total.value
    rate = 2.0 * libm("pow", s.settings.adapted + 1.0, -0.6)
    with loop(first, end) as block:
        height = select(block == 0, total.value, STATE[s.target.heights[block]])
        gain = s.energy[block] + height - s.nudge(block, 1)
        with when((tuning != 0) & (s.short[block] == 0.0)):  # by Robbins and Monro's recursion
            chance = select(gain < math.inf, elementary.exp(smaller(gain, 0.0)), 0.0)
            s.log_step[block] = smaller(s.log_step[block] + rate * (chance - options.PIECE_ACCEPTANCE), 0.0)
        moved = accepts(gain)
        with when(~moved), loop(s.metric.first[block], s.metric.first[block] + s.metric.sizes[block]) as k:
            STATE[s.cells[k]], s.momentum[k] = s.position[k], _turned_back(s.launched[k])
        with when(moved & (block == 0)):
            s.height[0] = height
            s.take_up(0)
    return steps


@Driver
def _iterate(s: Moves, tuning: Value) -> Value:
    s.target.unconstrain()
    s.take_up(1)
    # Where rounding has put the values on the edge of their support, there is no point to start from.
    return_if(~(abs(s.height[0]) < math.inf), s.cost)
    gradients = Variable(1.0)
    with loop(cast(s.settings.held, "i"), 2) as pieces:
        gradients.value += s.glide(pieces, tuning)
    s.settings.adapted += tuning != 0
    s.target.constrain()
    return gradients.value * s.cost + 2.0 * s.target.placing_cost + 20.0 * s.cells.size + 60.0 * s.height.size
