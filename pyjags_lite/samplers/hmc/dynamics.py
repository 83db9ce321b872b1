"""Hamiltonian dynamics in whitened coordinates.

The integrator follows the standard normal exactly, by rotation, and kicks only with the rest of the gradient, so the
step need not shrink as the dimension grows (Casas, Sanz-Serna and Shaw 2022).
"""

from __future__ import annotations

import math

from ...native import elementary
from ...native.builder import Value, Variable, larger, leave_if, loop, repeat, return_if, select, when
from ...native.driver import Driver, Function
from ...native.external import libm, uniform
from ...plates.steps import GRADIENT, VALUE
from ...posterior.target import Target
from .metric import Metric
from .workspace import Workspace, block, blocks, copy, fill_normal, zero

_ENERGY_ERROR = 3.0  # beyond this a step is nearly always rejected, so it is worth halving
IRREVERSIBLE, FAILED = -1, -2


class Dynamics:
    """One chain's calls that evaluate the target and follow it."""

    def __init__(self, target: Target, space: Workspace, metric: Metric) -> None:
        self.target, self.space, self.metric = target, space, metric
        self.evaluate: Function = _evaluate(self)
        self.refresh: Function = _refresh(self)
        self.locate: Function = _locate(self)
        self.integrate: Function = _integrate(self)
        self.advance: Function = _advance(self)


@Driver
def _evaluate(s: Dynamics, parts: Value) -> Value:
    """Put the position into the state, and compute these parts of the density there."""
    trajectory = s.space.trajectory
    trajectory.cycles += s.metric.apply()
    return_if(parts == 0)
    log_density = s.target.density(parts)
    trajectory.cycles += select((parts & GRADIENT) != 0, s.target.gradient_cost, s.target.value_cost)
    with when((parts & GRADIENT) != 0):
        trajectory.cycles += s.metric.pull_back()
    return log_density


@Driver
def _refresh(s: Dynamics) -> None:
    """Compute the density and the gradient at the current point."""
    space = s.space
    copy(space, space.position, space.current)
    space.now.log_density, space.now.stale = s.evaluate(VALUE | GRADIENT), 0.0
    copy(space, space.current, space.moving, 2)


@Driver
def _locate(s: Dynamics) -> None:
    """Find the current point from the unknowns' values."""
    s.target.unconstrain()
    s.space.trajectory.cycles += s.target.placing_cost + s.metric.invert()
    s.refresh()


def launch(s: Dynamics) -> Value:
    """Staged: start from the current point with a new momentum and a jittered step. Returns the energy."""
    space, trajectory = s.space, s.space.trajectory
    with when(space.now.stale != 0.0):
        s.refresh()
    copy(space, space.moving, space.current, 2)
    trajectory.energy = 0.5 * fill_normal(space, space.momentum) - space.now.log_density
    trajectory.step = step = elementary.exp(space.settings.log_step) * (0.8 + 0.3 * uniform())
    trajectory.cos, trajectory.sin = libm("cos", step), libm("sin", step)
    return trajectory.energy


@Driver
def _integrate(s: Dynamics, steps: Value, halvings: Value) -> Value:
    """Take steps (backwards if negative) of kick, rotate, kick, each halved so many times. Returns the energy."""
    space, trajectory, sign = s.space, s.space.trajectory, select(steps < 0, -1.0, 1.0)
    position, gradient, momentum = space.position, space.gradient, space.momentum
    count, size, kinetic = larger(steps, -steps) << halvings, sign * trajectory.step / (1 << halvings), zero()
    cos, sin = Variable(trajectory.cos), Variable(sign * trajectory.sin)
    with when(halvings > 0):
        cos.value, sin.value = libm("cos", size), libm("sin", size)
    with loop(count) as n:
        with blocks(space) as i:
            w = block(position, i)
            p = block(momentum, i) + 0.5 * size * (block(gradient, i) + w)
            position[i], momentum[i] = cos.value * w + sin.value * p, cos.value * p - sin.value * w
        trajectory.log_density, kinetic.value = s.evaluate(select(n == count - 1, VALUE | GRADIENT, GRADIENT)), 0.0
        with blocks(space) as i:
            momentum[i] = p = block(momentum, i) + 0.5 * size * (block(gradient, i) + block(position, i))
            kinetic.value += p * p
    return 0.5 * kinetic.value.total() - trajectory.log_density


@Driver
def _advance(s: Dynamics, steps: Value, most_halvings: Value) -> Value:
    """Take steps, halved until the energy holds, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).

    Returns the number of halvings; or IRREVERSIBLE if the way back would take fewer, or FAILED if none was enough.
    """
    space, trajectory, halvings = s.space, s.space.trajectory, Variable(0)
    start = trajectory.energy
    copy(space, space.before, space.moving, 3)
    with repeat():
        trajectory.energy = s.integrate(steps, halvings.value)
        leave_if(abs(trajectory.energy - start) < _ENERGY_ERROR)
        # Smaller steps would only meet the edge of the support again.
        outside = ~(trajectory.log_density > -math.inf) & (halvings.value > 0)
        return_if(outside | (halvings.value == most_halvings), FAILED)
        copy(space, space.moving, space.before, 3)
        halvings.value += 1
    return_if(halvings.value == 0, 0.0)
    log_density = trajectory.log_density
    copy(space, space.after, space.moving, 3)
    with loop(halvings.value) as fewer:
        error = abs(s.integrate(-steps, fewer) - trajectory.energy)
        return_if((error < _ENERGY_ERROR) | (~(trajectory.log_density > -math.inf) & (fewer > 0)), IRREVERSIBLE)
        copy(space, space.moving, space.after, 3)
    trajectory.log_density = log_density
    s.evaluate(0)  # the way back has left its own end in the state
    return halvings.value
