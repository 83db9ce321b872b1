"""Exact draws for conditionally independent nodes, recognised from the form of their log conditional density."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ...expr import Expr, branch, const, is_nan, load, random_gamma, where
from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...library import DISTRIBUTIONS, truncation
from ...library.matrices import LOGDET
from ...plates.steps import Invoke, Stage, addresses_of, touching
from ...plates.tables import expand
from ...plates.tensor import reduce_segments
from ...posterior.density import Posterior, fixed_bounds, inside
from ...posterior.forms import Basis
from ..update import Declined, Update
from .coefficients import Coefficients, coefficients


def drawing(posterior: Posterior, steps: list[Stage], draw: Stage) -> Kernel:
    """Runs the steps and then stores a draw, kept in range. A draw that is NaN leaves the old value."""
    addresses, new = addresses_of(draw.writes[0]), draw.outputs[0].value
    last = Stage.storing(addresses, where(is_nan(new), load(addresses), inside(posterior.space, addresses, new)))
    return Kernel([*posterior.fuser.arrange(steps, [], last.reads), last])


class Conjugate(Update):
    """An exact draw from a standard distribution. `draw` makes the new values from the density's coefficients."""

    def __init__(
        self, posterior: Posterior, family: str, addresses: np.ndarray, found: Coefficients, draw: Callable[[], Expr]
    ) -> None:
        self._posterior, self.addresses, self.coefficients, self._draw = posterior, addresses, found, draw
        self.method, self.reason = f"conjugate {family}", f"its conditional density is that of a {family} distribution"

    @cached_property
    def kernel(self) -> Kernel:
        draw = Stage.storing(self.addresses, self._draw())
        return drawing(self._posterior, self.coefficients.steps, draw)


def _bounded_draw(name: str, parameters: tuple[Expr, ...], lower: np.ndarray, upper: np.ndarray) -> Expr:
    """Inverting a distribution function is slow, so it is the fallback for a plain draw that misses the bounds."""
    family = DISTRIBUTIONS[name]
    assert family.draw
    plain, support = family.draw(*parameters), family.support.bounds(*parameters)
    ends = [const(x) if np.any(x != edge.data) else None for x, edge in zip((lower, upper), support, strict=True)]
    if ends == [None, None]:
        return plain
    return branch((plain >= lower) & (plain <= upper), plain, truncation.draw_between(family, parameters, *ends))


def scalar(posterior: Posterior, addresses: np.ndarray) -> Conjugate | Declined:
    """Normal, gamma (of the node or of a power of it) and beta conditionals, within any fixed bounds."""
    if isinstance(found := coefficients(posterior, addresses), Declined):
        return found
    bases, (lower, upper) = found.bases, fixed_bounds(posterior.space, addresses)
    of, powers = partial(found.of, addresses=addresses), [basis for basis in bases if not isinstance(basis, str)]

    def normal() -> Expr:
        precision = -2.0 * of(2.0)
        return _bounded_draw("dnorm", (of(1.0) / precision, precision), lower, upper)

    def beta() -> Expr:
        return _bounded_draw("dbeta", (of("log", plus=1.0), of("log1m", plus=1.0)), lower, upper)

    def gamma() -> Expr:
        with np.errstate(divide="ignore"):
            ends = sorted([lower**power, upper**power], key=lambda x: x[0])
        return _bounded_draw("dgamma", (of("log", plus=1.0) / power, -of(power)), *ends) ** (1 / power)

    def integrable(basis: Basis, reached: np.ndarray) -> bool:
        """At an end of the support. If the bounds keep clear of that end, even a proper density need not be."""
        return bool(reached.all()) or found.always(basis, addresses, lambda x: x > -1)

    if bases <= {1.0, 2.0} and found.always(2.0, addresses, lambda x: x < 0):
        return Conjugate(posterior, "normal", addresses, found, normal)
    within_unit = bases <= {"log", "log1m"} and lower.min() >= 0 and upper.max() <= 1
    if within_unit and integrable("log", lower == 0) and integrable("log1m", upper == 1):
        return Conjugate(posterior, "beta", addresses, found, beta)
    if len(powers) == 1 and bases <= {"log", *powers} and lower.min() >= 0:
        power = powers[0]
        proper = integrable("log", lower == 0) if power > 0 else found.always("log", addresses, lambda x: x < -1)
        if proper and found.always(power, addresses, lambda x: x < 0):
            return Conjugate(posterior, "gamma", addresses, found, gamma)
    return Declined("its conditional density has no standard form")


def dirichlet(posterior: Posterior, nodes: Nodes) -> Conjugate | Declined:
    space, addresses, found = posterior.space, nodes.unknowns, coefficients(posterior, nodes.unknowns)
    if isinstance(found, Declined) or found.bases - {"log"} or nodes.variable.given[nodes.cells].any() or nodes.bounded:
        return Declined("its conditional density is not a Dirichlet's")

    def draw() -> Expr:
        sizes, shape = nodes.free.sum(axis=1), found.of("log", addresses, 1.0)
        found.steps.append(Stage.storing(weights := space.allocate(len(addresses)), random_gamma(shape)))
        totals = space.store(reduce_segments(space, "add", load(weights), sizes), nodes.rows)
        return load(weights) / load(totals[expand(sizes)[0]])

    return Conjugate(posterior, "Dirichlet", addresses, found, draw)


def wishart(posterior: Posterior, nodes: Nodes) -> Conjugate | Declined:
    space, matrices = posterior.space, nodes.addresses
    if nodes.unknowns.size < matrices.size or nodes.bounded:
        return Declined("it is partly observed or bounded")
    owner = {matrix.tobytes(): k for k, matrix in enumerate(matrices)}
    determinants = {
        int(step.output.addresses[step.output.starts[row]]): owner[read]
        for step in posterior.stored
        if isinstance(step, Invoke) and step.routine is LOGDET
        for row in np.flatnonzero(touching(step.reads, space.marks(matrices.ravel()), step.rows))
        if (read := step.inputs[0].take(np.array([row])).flat()[1].tobytes()) in owner
    }
    through, owners = np.array(sorted(determinants.items(), key=lambda x: x[1]), dtype=np.int64).reshape(-1, 2).T
    found = coefficients(posterior, np.concatenate([matrices.ravel(), through]))
    if isinstance(found, Declined) or found.bases != {1.0} or len(set(owners)) < nodes.rows:
        return Declined("its conditional density is not a Wishart's")

    def draw() -> Expr:
        family, linear = DISTRIBUTIONS["dwish"], nodes.shaped(found.of(1.0, matrices.ravel()))
        half = reduce_segments(space, "add", found.of(1.0, through), np.bincount(owners))
        assert family.draw
        freedom = 2.0 * half + math.isqrt(matrices.shape[1]) + 1.0
        return nodes.elements(family.draw(-(linear + linear.transposed()), freedom))

    return Conjugate(posterior, "Wishart", matrices.ravel(), found, draw)
