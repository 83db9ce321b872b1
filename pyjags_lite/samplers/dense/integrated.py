"""Integrate a dense field out, where each of its children is an observed normal about one of its elements.

The observations are then one dense normal, whose covariance is the field's plus their own variances.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...expr import Expr, column, const, references, sqrt, take
from ...graph.nodes import Nodes, Role
from ...kernels.emit import Kernel
from ...kernels.gradient import reaches
from ...library import DISTRIBUTIONS
from ...native.builder import Value, loop
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.external import blas, random
from ...native.jit import STATE
from ...plates.steps import Stage, addresses_of, touching
from ...posterior.dense_normals import DenseNormal
from ...posterior.density import Posterior
from ...posterior.forms import separate
from .factor import Factor

_MOST_OBSERVATIONS = 1.8  # an element; beyond that their matrix costs more than the field's several factorisations


class IntegratedField:
    """`observations` stands for the terms of the field's `prior` and of its `children`.

    An observation's `residual` is `slope` times the field's gap at its `site`, plus noise of some `variance`.
    """

    def __init__(
        self, posterior: Posterior, prior: DenseNormal, children: list[Nodes], site: np.ndarray, *columns: Expr
    ) -> None:
        self._posterior, self.prior, self.children, self.addresses = posterior, prior, children, prior.nodes.unknowns
        mean, slope, residual, variance = columns
        self.site, count = site, len(site)
        self._columns = [(prior.size, mean), (count, slope), (count, residual), (count, sqrt(variance))]
        j, i = np.divmod(np.arange(count * count), count)
        matrix = take(prior.matrix, site[i] + prior.size * site[j]) * (take(slope, i) * take(slope, j))
        matrix += const(i == j) * take(variance, np.minimum(i, j))
        guards = [*prior.guards, *(stage for x in children for stage in x.guards(x.value))]
        self.observations = DenseNormal(prior.nodes, count, 1, residual, matrix, True, guards)

    @cached_property
    def columns(self) -> tuple[Kernel, list[int]]:
        """The field's mean, and the slopes, the residuals and the noise's sds, with the address of each."""
        fuser = self._posterior.fuser
        stages = [Stage.storing(self._posterior.space.allocate(count), value) for count, value in self._columns]
        kernel = Kernel(fuser.arrange([part for stage in stages for part in fuser.inlined(stage)]))
        return kernel, [int(addresses_of(stage.writes[0])[0]) for stage in stages]


class Redraw:
    """One chain's draw of an integrated field, from the factors of its `prior` and of its `observations`."""

    def __init__(self, field: IntegratedField, prior: Factor, observations: Factor) -> None:
        self.prior, self.observations = prior, observations
        self.addresses: Integers = field.addresses
        self.site: Integers = field.site
        kernel, (self.mean, self.slope, self.residual, self.noise) = field.columns
        self.columns: Function = kernel.call
        self.cost = kernel.cost + 1.5 * len(self.site) ** 2 + 60.0 * len(self.site)
        self.draw: Floats = np.zeros(len(self.addresses))
        self.pull: Floats = np.zeros(len(self.addresses))
        self.call = _redraw(self)


@Driver
def _redraw(s: Redraw, side: Value) -> Number:
    """A draw from the prior, moved by the regression on how far its own noisy observations miss (Matheron's rule)."""
    n, count = s.addresses.size, s.site.size
    mean, slope, miss, noise = (STATE + x for x in (s.mean, s.slope, s.residual, s.noise))
    prior, marginal = s.prior.cells + side * n * n, s.observations.cells + side * count * count
    s.columns()
    with loop(n) as i:
        s.draw[i], s.pull[i] = random("standard_normal"), 0.0
    blas("dtrmv", "L", "N", "N", n, prior, n, s.draw, 1)
    with loop(count) as k:
        miss[k] -= slope[k] * s.draw[s.site[k]] + noise[k] * random("standard_normal")
    for turned in "NT":
        blas("dtrsv", "L", turned, "N", count, marginal, count, miss, 1)
    with loop(count) as k:
        s.pull[s.site[k]] += slope[k] * miss[k]
    for turned in "TN":
        blas("dtrmv", "L", turned, "N", n, prior, n, s.pull, 1)
    with loop(n) as i:
        STATE[s.addresses[i]] = mean[i] + s.draw[i] + s.pull[i]
    return s.cost


def _affine(posterior: Posterior, value: Expr, rows: int, marked: np.ndarray) -> list[np.ndarray] | None:
    """The marked cell that each row is affine in, and the addresses of its slope and its intercept."""
    space, found = posterior.space, np.zeros((3, rows), dtype=np.int64)
    for some, part in posterior.fuser.inline(value, rows):
        form = separate(part, marked)
        keys = [key for key in form or () if key]
        if not form or len(keys) != 1 or keys[0][1] != 1.0 or keys[0][0].op != "load":
            return None
        parts = form[keys[0]], form.get(None, const(0.0))
        found[:, some] = column(keys[0][0], len(some)), *(space.store(x, len(some)) for x in parts)
    return list(found) if marked[found[0]].all() else None


def integrated_field(posterior: Posterior, field: DenseNormal) -> IntegratedField | None:
    nodes, space = field.nodes, posterior.space
    if nodes not in posterior.plates or field.vectors > 1 or not field.covariance or not nodes.free.all():
        return None
    own, below = nodes.unknowns, posterior.descendants(nodes.unknowns)
    children = [x for x in posterior.terms_of if x is not nodes and touching(x.reads, below, x.rows).any()]
    count = sum(x.rows for x in children)
    if (
        not 0 < count <= _MOST_OBSERVATIONS * field.size
        or space.lower[own].max() > -1e300
        or space.upper[own].min() < 1e300
    ):
        return None
    parts = []
    for x in children:
        plain = x.distribution is DISTRIBUTIONS["dnorm"] and x.role is Role.OBSERVED and not x.bounded
        if (
            not plain
            or not x.value.constant
            or not (found := _affine(posterior, x.parameters[0], x.rows, space.marks(own)))
        ):
            return None
        parts.append([*found, space.store(x.parameters[1], x.rows), space.store(x.value, x.rows)])
    if not (gaps := _affine(posterior, field.gaps, field.size, space.marks(own))):
        return None
    cells, *addresses = np.hstack(parts)
    slope, intercept, precision, value = map(space.load, addresses)
    below, mean = posterior.descendants(own), -space.load(gaps[2])
    if any(reaches(x, below) for x in references(slope, intercept, precision, mean, field.matrix)):
        return None
    site = np.argsort(own)[np.searchsorted(np.sort(own), cells)]
    residual = value - intercept - slope * take(mean, site)
    return IntegratedField(posterior, field, children, site, mean, slope, residual, 1.0 / precision)
