"""The map from standard normal coordinates z to a field, at given values of all the other unknowns.

If the surrogate has precision L L', and slope L m at a fixed origin, the field is origin + inverse(L') (m + z). Where
sums must be 0, the parts of m + z that would change them are projected out, which is conditioning by kriging (Rue and
Held 2005). Those parts of z then have no effect on the field, and are given a standard normal density of their own.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...kernels.emit import Kernel
from ...native.builder import Array, Value, Variable, loop
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.external import random
from ...native.jit import STATE
from ...plates.steps import GRADIENT
from ...posterior import sparse
from . import zero_sums
from .assembly import Assembly, TooDense, assemble
from .surrogate import Surrogate
from .zero_sums import LEAST_PIVOT, ZeroSums

# An intrinsic field beside a flat intercept is proper only with its zero sum, so one diagonal element of each is raised
# by this share. That cannot change the posterior, since the map is one to one whatever L is.
_ANCHOR = 1e-8
_LITTLE_WORK = 3e4  # multiplications in a factorisation, at which a better order would not repay loading SciPy


class Layout:
    """What all chains share. The field's `addresses` are in the factor's order, and each of `sums` must add up to 0."""

    def __init__(self, surrogate: Surrogate, addresses: np.ndarray, sums: list[np.ndarray], most_work: float) -> None:
        self.surrogate, size, design = surrogate, len(addresses), surrogate.design
        pairs = design.pairs([surrogate.steady.products, surrogate.moving.products], most_work)
        if len(sums) ** 3 > 6 * most_work or not (cholesky := sparse.pattern(size, pairs, most_work, _LITTLE_WORK)):
            raise TooDense
        self.cholesky, self.moving = cholesky, Assembly(design, surrogate.moving.products, cholesky)
        self.addresses: Integers = addresses[np.argsort(cholesky.place)]
        self.sums = ZeroSums(cholesky, [cholesky.place[x] for x in map(design.columns, sums) if len(x)])
        self.solving_cost: Number = cholesky.solving_cost + 4.0 * size + self.sums.projecting_cost
        self.cost: Number = self.moving.cost + cholesky.cost + self.sums.cost

    @cached_property
    def steady(self) -> Assembly:
        assembly = Assembly(self.surrogate.design, self.surrogate.steady.products, self.cholesky)
        del (
            self.surrogate.design,
            self.surrogate.steady.products,
            self.surrogate.moving.products,
        )  # large, and now spent
        return assembly

    @cached_property
    def steady_slope(self) -> tuple[Kernel, np.ndarray]:
        return self.surrogate.steady.slope(self.addresses)

    @cached_property
    def moving_slope(self) -> tuple[Kernel, np.ndarray]:
        return self.surrogate.moving.slope(self.addresses)


class Whitening:
    """One chain's maps. Each of its two `factors` is L, then m, then the directions that are projected out."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.steady, size = layout, layout.steady, layout.cholesky.size
        self.steady_terms: Function = layout.surrogate.steady.kernel.call
        self.moving_terms: Function = layout.surrogate.moving.kernel.call
        self.base: Floats = np.zeros(len(layout.cholesky.row))
        self.length: Number = len(self.base) + size + layout.sums.length + sparse.LANES
        self.factors: Floats = np.zeros(2 * self.length)
        self.work: Floats = np.zeros(size)
        self.origin: Floats = np.zeros(size)  # its sums must be 0
        self.steady_slope: Function = layout.steady_slope[0].call
        self.moving_slope: Function = layout.moving_slope[0].call
        self.steady_gradient: Number = int(layout.steady_slope[1][0])
        self.moving_gradient: Number = int(layout.moving_slope[1][0])
        self.base_slope: Floats = np.zeros(size)
        self.vector: Floats = np.zeros(size)
        self.parts: Floats = np.zeros(2 * layout.sums.count + 1)
        self.z: Floats = np.zeros(size)
        self.expand: Function = _expand(self)
        self.factorise: Function = _factorise(self)
        self.place: Function = _place(self)
        self.invert: Function = _invert(self)


def _parts(s: Whitening, which: Value) -> tuple[Array, Array, Array]:
    factor = s.factors + which * s.length
    return factor, factor + s.base.size, factor + s.base.size + s.z.size


def _project(s: Whitening, directions: Array, vector: Array) -> None:
    zero_sums.along(s.layout.sums, directions, vector, s.parts)
    zero_sums.subtract(s.layout.sums, directions, vector, s.parts)


@Driver
def _expand(s: Whitening) -> None:
    """Work out the steady part, at the centres that are in the state, and its slope at the origin."""
    s.steady_terms()
    gather(s.vector, s.layout.addresses)
    scatter(s.origin, s.layout.addresses)
    s.steady_slope(GRADIENT)
    scatter(s.vector, s.layout.addresses)
    with loop(s.z.size) as j:
        s.base_slope[j] = STATE[s.steady_gradient + j]
    with loop(s.base.size) as a:
        s.base[a] = 0.0
    assemble(s.steady, s.base, s.base, s.work)


@Driver
def _factorise(s: Whitening, which: Value) -> Value:
    """Make the map at the other unknowns' present values, and return its log Jacobian. It spoils the field."""
    (factor, mean, directions), layout, cholesky, size = _parts(s, which), s.layout, s.layout.cholesky, s.z.size
    scatter(s.origin, layout.addresses)
    s.moving_terms()
    s.moving_slope(GRADIENT)
    assemble(layout.moving, factor, s.base, s.work)
    with loop(layout.sums.count) as k:
        factor[layout.sums.anchors[k]] *= 1.0 + _ANCHOR
    with loop(size) as j:
        mean[j] = s.base_slope[j] + STATE[s.moving_gradient + j]
        s.vector[j] = LEAST_PIVOT * abs(factor[cholesky.first[j]]) + 1e-100
    jacobian = sparse.factorise_anyway(cholesky, factor, mean, s.vector)
    jacobian += zero_sums.find(layout.sums, cholesky, factor, directions, s.work, s.parts)
    _project(s, directions, mean)
    return jacobian


@Driver
def _place(s: Whitening, which: Value) -> Value:
    """Set the field from z. Returns the log density of the parts of z that it ignores."""
    (factor, mean, directions), sums, ignored = _parts(s, which), s.layout.sums, Variable(0.0)
    with loop(s.z.size) as j:
        s.vector[j] = mean[j] + s.z[j]
    zero_sums.along(sums, directions, s.vector, s.parts)
    with loop(sums.count) as k:
        ignored.value -= 0.5 * s.parts[k] * s.parts[k]
    zero_sums.subtract(sums, directions, s.vector, s.parts)
    sparse.solve_transposed(s.layout.cholesky, factor, s.vector)
    with loop(s.z.size) as j:
        STATE[s.layout.addresses[j]] = s.origin[j] + s.vector[j]
    return ignored.value


@Driver
def _invert(s: Whitening, which: Value) -> None:
    """Set z from the field, and draw the parts of it that the field ignores."""
    (factor, mean, directions), sums = _parts(s, which), s.layout.sums
    with loop(s.z.size) as j:
        s.z[j] = STATE[s.layout.addresses[j]] - s.origin[j]
    sparse.multiply_transposed(s.layout.cholesky, factor, s.z)
    with loop(s.z.size) as j:
        s.z[j] -= mean[j]
    zero_sums.along(sums, directions, s.z, s.parts)
    with loop(sums.count) as k:
        s.parts[k] += random("standard_normal")
    zero_sums.subtract(sums, directions, s.z, s.parts)


def pull_back(s: Whitening, which: Value, gradient: Array, force: Array) -> None:
    """Staged: from the gradient by the field, that by z less a standard normal's."""
    (factor, _, directions), size = _parts(s, which), s.z.size
    with loop(size) as j:
        force[j] = gradient[j]
    sparse.solve(s.layout.cholesky, factor, force)
    with loop(size) as j:
        force[j] += s.z[j]
    _project(s, directions, force)
