"""One chain's normal approximation to a field's block, given the unknowns above it, and the density that it whitens.

The log density is expanded to second order about a fixed `reference` point, which gives a centre and a precision C C'.
The block is then centre + inverse(C') z. That is a bijection whatever the reference, and z is a standard normal if
the likelihood is normal. Everything is kept on two sides, 0 and 1, so a rejected proposal costs no refactorisation.
"""

from __future__ import annotations

import math

import numpy as np

from ...library.matrices import log_diagonal
from ...library.normals import FLOPS_A_CYCLE
from ...native.builder import Array, Value, Variable, leave_if, loop, return_if, select, when
from ...native.cells import scatter
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.external import blas, lapack
from ...native.jit import STATE, Calls
from ...plates.steps import GRADIENT, VALUE
from .factor import Factor, add_precision, factorise, on_side, weigh
from .field import Field
from .integrated import Redraw

_RIDGES = 12  # each ten times the last, for a Hessian that is not negative definite


class Laplace:
    """`prepare(side)` factorises at the free coordinates in the state, and `evaluate(side)` at the point `z`.

    Their sum is the log density of the coordinates and z.
    """

    def __init__(self, field: Field) -> None:
        n, space = field.size, field.posterior.space
        self.size: Number = n
        self.block: Integers = field.block
        self.lower: Floats = space.lower[field.block]
        self.upper: Floats = space.upper[field.block]
        self.reference: Floats = np.zeros(n)
        self.z: Floats = np.zeros(n)
        self.slope: Floats = np.zeros(n)  # the gradient by z
        self.values: Floats = np.zeros(n)
        self.centres: Floats = np.zeros(2 * n)
        self.roots: Floats = np.zeros(2 * n * n)
        factors, checks = [Factor(x, n) for x in field.matrices], [Factor(x, 0) for x in field.left_out]
        self.factorisers: Function = Calls(map(factorise, factors))
        self.weighers: Function = Calls(map(weigh, factors))
        self.adders: Function = Calls(map(add_precision, factors))
        self.checks: Function = Calls(map(factorise, checks))
        self.redraws: Function = Calls(Redraw(field.integrated, x, factors[0]).call for x in checks if field.integrated)
        (density, gradient), (curvature, self.hessian) = field.density, field.curvature
        self.gradient: Integers = gradient
        self.density: Function = density.call
        self.curvature: Function = curvature.call
        self.gaps: Function = field.gaps.call
        self.constrain: Function = field.coordinates.constrain.call
        self.jacobian: Function = field.jacobian.call
        squares = n * n + sum(x.size * x.length for x in field.matrices)
        self.evaluation_cost: Number = 1000.0 + density.cost + field.gaps.cost + 0.6 * squares
        own = curvature.cost + self.evaluation_cost + n * n + n**3 / 3 / FLOPS_A_CYCLE
        self.preparation_cost: Number = own + sum(x.cost for x in factors)
        self.check_cost: Number = float(sum(x.cost for x in checks))
        self.at_values: Function = _at_values(self)
        self.prepare: Function = _prepare(self)
        self.place: Function = _place(self)
        self.evaluate: Function = _evaluate(self)
        self.whiten: Function = _find_z(self)


def _solve(s: Laplace, side: Value, turned: str, vector: Array, routine: str = "dtrsv") -> None:
    with when(s.size > 0):
        blas(routine, "L", turned, "N", s.size, on_side(s.roots, side, s.size * s.size), s.size, vector, 1)


@Driver
def _at_values(s: Laplace, side: Value, parts: Value) -> Value:
    """The log density at the block's values in the state, with its gradient by them in `slope`."""
    total, inside = Variable(0.0), Variable(True)
    s.gaps()
    with s.weighers.each() as each:
        total.value += each(side)
    total.value += s.density(parts)
    with loop(s.size) as k:
        s.slope[k] = STATE[s.gradient[k]]
        inside.value &= (STATE[s.block[k]] >= s.lower[k]) & (STATE[s.block[k]] <= s.upper[k])
    return select(inside.value, total.value, -math.inf)


@Driver
def _prepare(s: Laplace, side: Value) -> Value:
    n, total = s.size, Variable(s.jacobian())
    s.constrain()
    with s.factorisers.each() as each:
        total.value += each(side)
    return_if((n == 0) | ~(abs(total.value) < math.inf), total.value)
    scatter(s.reference, s.block)
    s.at_values(side, GRADIENT)
    s.curvature()
    with s.adders.each() as add:
        add(side, s.hessian)
    root, centre = on_side(s.roots, side, n * n), on_side(s.centres, side, n)
    ridge, volume = Variable(0.0), Variable(0.0)
    # A poor expansion must only slow the chain, never rule a point out.
    with loop(_RIDGES):
        blas("dcopy", n * n, STATE + s.hessian, 1, root, 1)
        with loop(n) as i:
            root[i * (n + 1)] += ridge.value * (abs(root[i * (n + 1)]) + ridge.value)
        volume.value = select(lapack("dpotrf", "L", n, root, n) == 0, log_diagonal(root, n), math.nan)
        leave_if(abs(volume.value) < math.inf)
        ridge.value = 10.0 * ridge.value + 1e-6
    with when(~(abs(volume.value) < math.inf)):
        with loop(n * n) as k:
            root[k] = select(k % (n + 1) == 0, 1.0, 0.0)
        volume.value = 0.0
    _solve(s, side, "N", s.slope)
    _solve(s, side, "T", s.slope)
    with loop(n) as k:
        centre[k] = s.reference[k] + select(abs(s.slope[k]) < math.inf, s.slope[k], 0.0)
    return total.value - volume.value


@Driver
def _place(s: Laplace, side: Value) -> None:
    """From z to the block's values in the state."""
    with loop(s.size) as k:
        s.values[k] = s.z[k]
    _solve(s, side, "T", s.values)
    with loop(s.size) as k:
        STATE[s.block[k]] = on_side(s.centres, side, s.size)[k] + s.values[k]


@Driver
def _evaluate(s: Laplace, side: Value) -> Value:
    s.place(side)
    log_density = s.at_values(side, VALUE | GRADIENT)
    _solve(s, side, "N", s.slope)
    return log_density


@Driver
def _find_z(s: Laplace, side: Value) -> None:
    with loop(s.size) as k:
        s.z[k] = STATE[s.block[k]] - on_side(s.centres, side, s.size)[k]
    _solve(s, side, "T", s.z, "dtrmv")
