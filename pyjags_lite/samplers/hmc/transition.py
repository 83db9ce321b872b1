"""One iteration of the Hamiltonian update: NUTS, a trajectory of a set length, or an independent proposal."""

from __future__ import annotations

import math

import numpy as np

from ...kernels.emit import Kernel
from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, larger, loop, return_if, select, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.external import random, uniform
from ...plates.steps import VALUE
from .. import options
from ..update import accepts
from .dynamics import Dynamics, launch
from .nuts import no_u_turn
from .workspace import block, blocks, copy, dot, fill_normal


class Transition:
    """`alone` promises that no other update changes what this one reads."""

    def __init__(self, dynamics: Dynamics, alone: bool) -> None:
        self.dynamics, self.alone = dynamics, alone
        self.wide_share: Number = options.WIDE_SHARE * (dynamics.target.size <= options.MOST_WIDE)
        self.no_u_turn: Function = no_u_turn(dynamics)
        self.call: Function = _move(self)


def _trajectory(s: Dynamics) -> Value:
    """Staged: plain Hamiltonian Monte Carlo (Neal 2011), for a random number of steps. Returns whether it moved."""
    start, space = launch(s), s.space
    steps = cast(space.settings.steps * (0.75 + 0.5 * uniform()) + uniform(), "i")
    moved = (s.advance(larger(steps, 1), 3) >= 0.0) & accepts(start - space.trajectory.energy)
    with when(moved):
        copy(space, space.current, space.moving, 2)
        space.now.log_density = space.trajectory.log_density
    return moved


def _independent(s: Dynamics, wide: Value) -> Value:
    """Staged: propose from a t distribution, whose tails outlast most posteriors'. Returns whether it moved.

    A `wide` one is Cauchy's, which also crosses to and from a broad skirt, where steps that suit the peak only diffuse.
    """
    space, freedom, moved = s.space, select(wide, 1.0, 1.0 + 2.0 * s.space.size), Variable(False)
    squares, chi = fill_normal(space, space.position), 2.0 * random("standard_gamma", 0.5 * freedom)
    with blocks(space) as i:
        space.position[i] = block(space.position, i) * intrinsic("sqrt", freedom / chi)
    there, here = squares / chi, dot(space, space.current, space.current) / freedom
    with when(freedom * larger(there, here) < options.PROPOSAL_REACH**2):
        log_density, odds = s.evaluate(VALUE), (1.0 + there) / (1.0 + here)
        space.invalid[0] += (log_density != log_density) & ~wide
        moved.value = accepts(log_density - space.now.log_density + 0.5 * (freedom + space.size) * elementary.log(odds))
        with when(moved.value):
            copy(space, space.current, space.position)
            space.now.log_density, space.now.stale = log_density, 1.0
    return moved.value


@Driver
def _move(s: Transition, tuning: Value) -> Number:
    dynamics, space, settings = s.dynamics, s.dynamics.space, s.dynamics.space.settings
    space.trajectory.cycles = dynamics.target.placing_cost
    with when(s.alone == 0):
        dynamics.locate()
    # Where rounding has put the values on the edge of their support, there is no point to start from.
    return_if(~(abs(space.now.log_density) < math.inf), space.trajectory.cycles)
    # A wide proposal comes as often before the usual move as after it, so that the pair is reversible.
    placed, chance = Variable(False), uniform()
    with loop(cast(chance >= 0.5 * s.wide_share, "i"), 2 + cast(chance > 1.0 - 0.5 * s.wide_share, "i")) as turn:
        wide, placed.value = turn != 1, False
        tree, proposed = ~wide & (uniform() < settings.nuts_share), wide | (settings.steps == 0.0)
        with when(tree):
            s.no_u_turn(tuning)
        with when(~tree & ~proposed):
            placed.value = _trajectory(dynamics)
        with when(~tree & proposed):
            placed.value = _independent(dynamics, wide)
    with when(~placed.value):
        copy(space, space.position, space.current)
        dynamics.evaluate(0)
    dynamics.target.constrain()
    return space.trajectory.cycles


class DelayedAcceptance:
    """A move on a marginal and a redraw as one proposal, accepted on the terms left aside (Christen and Fox 2005)."""

    def __init__(self, move: Function, redraw: Kernel, left_aside: Kernel, addresses: Integers) -> None:
        self.move, self.addresses = move, addresses
        self.redraw: Function = redraw.call
        self.left_aside: Function = left_aside.call
        self.backup: Floats = np.zeros(len(addresses))
        self.cost: Number = 2 * left_aside.cost + redraw.cost + 3 * len(addresses)
        self.call = _propose(self)


@Driver
def _propose(s: DelayedAcceptance, tuning: Value) -> Number:
    before = s.left_aside()
    return_if(~(before > -math.inf), s.cost)
    gather(s.backup, s.addresses)
    cycles = s.move(tuning)
    s.redraw()
    with when(~accepts(s.left_aside() - before)):
        scatter(s.backup, s.addresses)
    return cycles + s.cost
