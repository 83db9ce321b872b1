"""Exact draws for conditionally independent nodes, recognised from the form of their log conditional density."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ...expr import DUMP, Expr, branch, column, const, is_nan, load, random_gamma, where
from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...kernels.gradient import reaches, redirected
from ...library import DISTRIBUTIONS, truncation
from ...library.matrices import LOGDET
from ...plates.steps import Invoke, Output, Stage, addresses_of, touching
from ...plates.tables import expand, groups
from ...plates.tensor import reduce_segments
from ...posterior.density import Posterior, fixed_bounds, inside
from ...posterior.forms import Basis, Form, separate
from ..update import Declined, Mover, Update, costed


class Conjugate(Update):
    """Adds up each function's coefficient for each node, then draws. `draw` turns those sums into new values."""

    def __init__(
        self,
        posterior: Posterior,
        method: str,
        addresses: np.ndarray,
        forms: list[tuple[int, Form]],
        draw: Callable[[Conjugate], list[Stage]],
    ) -> None:
        self.posterior, self.method, self.addresses, self._forms, self._draw = posterior, method, addresses, forms, draw
        self.reason = f"its conditional density is that of a {method.removeprefix('conjugate ')} distribution"
        self.steps: list[Stage] = []

    def coefficient(self, basis: Basis, addresses: np.ndarray) -> Expr:
        """The coefficient of one function of each of these cells."""
        space = self.posterior.space
        cells = space.allocate(len(addresses))
        place = np.full(space.size, DUMP)
        place[addresses] = cells
        fixed, stages = np.zeros(space.size), []
        for rows, form in self._forms:
            for key, value in form.items():
                if key and key[1] == basis and reaches(key[0], place > DUMP):
                    if value.constant and key[0].op == "load":
                        np.add.at(fixed, place[column(key[0], rows)], value.data)
                    else:
                        stages.append(Stage(rows, (Output(redirected(key[0], place), value, add=True),)))
        self.steps += [Stage.storing(cells, const(fixed[cells])), *stages] if stages else []
        return load(cells) if stages else const(fixed[cells])

    @cached_property
    def _kernel(self) -> Kernel:
        space, fuser = self.posterior.space, self.posterior.fuser
        last = []
        for stage in self._draw(self):
            addresses = addresses_of(stage.writes[0])
            new = stage.outputs[0].value
            last.append(Stage.storing(addresses, where(is_nan(new), load(addresses), inside(space, addresses, new))))
        # The new values are written last, so that everything before reads the old ones.
        return Kernel([*fuser.arrange(self.steps, [], [touched for stage in last for touched in stage.reads]), *last])

    def mover(self) -> Mover:
        return Mover(costed(self._kernel))


def _forms(
    posterior: Posterior, addresses: np.ndarray, through: np.ndarray | None = None
) -> list[tuple[int, Form]] | Declined:
    marked = posterior.space.marks(addresses, *([] if through is None else [through]))
    if (posterior.downstream(np.flatnonzero(marked)) & ~marked).any():
        return Declined("it acts through a long sum, a recursion or a matrix function")
    forms = []
    for term in posterior.conditional(marked):
        if (form := separate(term.value, marked)) is None:
            return Declined("its conditional density has no standard form")
        forms.append((term.rows, form))
    return forms


def _bases(forms: Iterable[tuple[int, Form]]) -> set[Basis]:
    return {key[1] for _, form in forms for key in form if key}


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
    forms = _forms(posterior, addresses)
    if isinstance(forms, Declined):
        return forms
    bases, (lower, upper) = _bases(forms), fixed_bounds(posterior.space, addresses)
    powers = [basis for basis in bases if not isinstance(basis, str)]

    def made(method: str, draw: Callable[[Callable[[Basis], Expr]], Expr]) -> Conjugate:
        return Conjugate(
            posterior,
            f"conjugate {method}",
            addresses,
            forms,
            lambda update: [Stage.storing(addresses, draw(lambda basis: update.coefficient(basis, addresses)))],
        )

    if 2.0 in bases and bases <= {1.0, 2.0}:

        def normal(of: Callable[[Basis], Expr]) -> Expr:
            precision = -2.0 * of(2.0)
            return _bounded_draw("dnorm", (of(1.0) / precision, precision), lower, upper)

        return (
            made("normal", normal)
            if _always(posterior, forms, addresses, 2.0, lambda x: x < 0)
            else Declined("it may be flat")
        )

    def integrable(basis: Basis, reached: np.ndarray) -> bool:
        """At an end of the support. If the bounds keep clear of that end, even a proper density need not be."""
        return bool(reached.all()) or _always(posterior, forms, addresses, basis, lambda x: x > -1)

    within_unit = bases <= {"log", "log1m"} and lower.min() >= 0 and upper.max() <= 1
    if within_unit and integrable("log", lower == 0) and integrable("log1m", upper == 1):
        return made("beta", lambda of: _bounded_draw("dbeta", (of("log") + 1.0, of("log1m") + 1.0), lower, upper))
    if len(powers) == 1 and bases <= {"log", *powers} and lower.min() >= 0:
        power = powers[0]
        with np.errstate(divide="ignore"):
            ends = sorted([lower**power, upper**power], key=lambda x: x[0])

        def gamma(of: Callable[[Basis], Expr]) -> Expr:
            return _bounded_draw("dgamma", ((of("log") + 1.0) / power, -of(power)), *ends) ** (1 / power)

        proper = (
            integrable("log", lower == 0)
            if power > 0
            else _always(posterior, forms, addresses, "log", lambda x: x < -1)
        )
        if proper and _always(posterior, forms, addresses, power, lambda x: x < 0):
            return made("gamma", gamma)
    return Declined("its conditional density has no standard form")


def _always(
    posterior: Posterior,
    forms: list[tuple[int, Form]],
    addresses: np.ndarray,
    basis: Basis,
    holds: Callable[[Any], Any],
) -> bool:
    """Whether a test holds for the least and the largest value that a coefficient can take.

    Within bounds, a density can be proper although its family's parameters are invalid, and then it cannot be drawn so.
    """
    least, largest = np.zeros((2, posterior.space.size))
    for rows, form in forms:
        for key, value in form.items():
            if key and key[1] == basis and key[0].op == "load":
                with np.errstate(over="ignore"):
                    np.add.at(least, column(key[0], rows), value.data if value.constant else value.lower)
                    np.add.at(largest, column(key[0], rows), value.data if value.constant else value.upper)
            elif key and key[1] == basis:
                least[key[0].data] -= math.inf if value.lower < 0 else 0.0
                largest[key[0].data] += math.inf if value.upper > 0 else 0.0
    return bool((holds(least[addresses]) & holds(largest[addresses])).all())


def dirichlet(posterior: Posterior, nodes: Nodes) -> Conjugate | Declined:
    space, addresses = posterior.space, nodes.unknowns
    forms = _forms(posterior, addresses)
    if (
        isinstance(forms, Declined)
        or _bases(forms) - {"log"}
        or nodes.variable.given[nodes.cells].any()
        or nodes.bounded
    ):
        return Declined("its conditional density is not a Dirichlet's")

    def draw(update: Conjugate) -> list[Stage]:
        sizes = (~space.known[nodes.addresses]).sum(axis=1)
        shape = update.coefficient("log", addresses) + 1.0
        weights = load(space.allocate(len(addresses)))
        update.steps.append(Stage(len(addresses), (Output(weights, random_gamma(shape)),)))
        totals = space.store(reduce_segments(space, "add", weights, sizes), nodes.rows)
        return [Stage.storing(addresses, weights / load(totals[expand(sizes)[0]]))]

    return Conjugate(posterior, "conjugate Dirichlet", addresses, forms, draw)


def wishart(posterior: Posterior, nodes: Nodes) -> Conjugate | Declined:
    space, matrices = posterior.space, nodes.addresses
    if nodes.unknowns.size < matrices.size or nodes.bounded:
        return Declined("it is partly observed or bounded")
    marked, starts = space.marks(matrices.ravel()), {int(matrix[0]): k for k, matrix in enumerate(matrices)}
    determinants, owners = [], []
    for step in posterior.stored:
        for row in (
            np.flatnonzero(touching(step.reads, marked, step.rows))
            if isinstance(step, Invoke) and step.routine is LOGDET
            else ()
        ):
            assert isinstance(step, Invoke)
            read = step.inputs[0].take(np.array([row])).flat()[1]
            if int(read[0]) in starts and np.array_equal(read, matrices[starts[int(read[0])]]):
                determinants.append(step.output.addresses[step.output.starts[row]])
                owners.append(starts[int(read[0])])
    through = np.array(determinants, dtype=np.int64)
    forms = _forms(posterior, matrices.ravel(), through)
    if isinstance(forms, Declined) or _bases(forms) != {1.0} or len(set(owners)) < nodes.rows:
        return Declined("its conditional density is not a Wishart's")

    def draw(update: Conjugate) -> list[Stage]:
        family, order = DISTRIBUTIONS["dwish"], np.concatenate(groups(np.array(owners)))
        assert family.draw
        half = reduce_segments(space, "add", update.coefficient(1.0, through[order]), np.bincount(owners))
        linear = nodes.shaped(update.coefficient(1.0, matrices.ravel()))
        new = family.draw(-(linear + linear.transposed()), 2.0 * half + math.isqrt(matrices.shape[1]) + 1.0)
        return [Stage.storing(matrices.ravel(), nodes.elements(new))]

    return Conjugate(posterior, "conjugate Wishart", matrices.ravel(), forms, draw)
