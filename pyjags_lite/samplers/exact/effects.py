"""Gamma, beta and Dirichlet effects whose children are conjugate: integrated out, or drawn on a log scale.

Integrated out, a Poisson-gamma hierarchy is a negative binomial and a binomial-beta one is a beta-binomial. Their
shapes then mix well, and keep their digits whether they are tiny or huge.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...expr import (
    DUMP,
    Expr,
    exp,
    ilogit,
    load,
    log,
    log1p,
    log_rising,
    random_exponential,
    random_gamma,
    random_normal,
    take,
    times,
)
from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...kernels.fuse import Fuser
from ...kernels.gradient import reaches
from ...kernels.terms import Term, only
from ...plates.steps import Stage, touching
from ...plates.tables import expand
from ...plates.tensor import reduce_segments
from ...posterior.density import Posterior, fixed_bounds
from ...posterior.forms import Basis
from ..update import Declined, Marginalised
from .coefficients import Coefficients, coefficients
from .conjugate import drawing

_BASES: dict[str, set[Basis]] = {"gamma": {"log", 1.0}, "beta": {"log", "log1m"}, "Dirichlet": {"log"}}


def _log_gamma_draw(shape: Expr) -> Expr:
    """It does not underflow for a small shape (Marsaglia and Tsang 2000)."""
    return log(random_gamma(shape + 1.0)) - random_exponential() / shape


class ConjugateEffects(Marginalised):
    """The `nodes` as the model has them, which chains hold as the `plate`. `view` is the posterior over the former."""

    def __init__(
        self, view: Posterior, nodes: Nodes, plate: Nodes, family: str, prior: Coefficients, children: Coefficients
    ) -> None:
        self.view, self.nodes, self.addresses, self._carried = view, nodes, plate.unknowns, plate is not nodes
        self._family, self._prior, self._children = family, prior, children
        self.method = f"conjugate {family}"
        self.reason = f"its conditional density is that of a {family} distribution"

    @cached_property
    def _parameters(self) -> list[tuple[Expr, Expr]]:
        """Each of the prior's, with what the children add to it. A gamma's second is its rate."""
        cells = self.nodes.unknowns
        found = [(self._prior.of("log", cells, 1.0), self._children.of("log", cells))]
        if self._family == "beta":
            found.append((self._prior.of("log1m", cells, 1.0), self._children.of("log1m", cells)))
        if self._family == "gamma":
            found.append((-self._prior.of(1.0, cells), -self._children.of(1.0, cells)))
        return found

    def _by_vector(self, op: str, value: Expr) -> Expr:
        return reduce_segments(self.view.space, op, value, self.nodes.free.sum(axis=1))

    @property
    def integrable(self) -> bool:
        """Not where a child's formula also reads other elements of their array, whose part of it would be lost."""
        others = ~self.view.space.marks(self.nodes.unknowns)
        others[: DUMP + 1] = False
        return not any(key and reaches(key[0], others) for _, form in self._children.forms for key in form)

    @cached_property
    def rest(self) -> list[Term]:
        marked, fuser = self.view.space.marks(self.nodes.unknowns), self.view.fuser
        left = [Stage.summing(rows, form[None]) for rows, form in self._children.forms if None in form]
        others = only(_terms_without(self.view, self.nodes), lambda atom: not self.view.reads(atom, marked))
        return others + fuser.terms([*left, *self.nodes.guards()])

    def steps(self, fuser: Fuser) -> list[Stage]:
        assert self._parameters
        return [part for stage in (*self._prior.steps, *self._children.steps) for part in fuser.inlined(stage)]

    def sums(self, fuser: Fuser) -> list[Stage]:
        (a, more_a), (b, more_b), count = self._parameters[0], self._parameters[-1], len(self.addresses)
        if self._family == "gamma":
            sums = [(count, log_rising(a, more_a) - a * log1p(more_b / b) - times(more_a, log(b + more_b)))]
        elif self._family == "beta":
            sums = [(count, log_rising(a, more_a) + log_rising(b, more_b) - log_rising(a + b, more_a + more_b))]
        else:
            totals = (self._by_vector("add", x) for x in (a, more_a))
            sums = [(count, log_rising(a, more_a)), (self.nodes.rows, -log_rising(*totals))]
        return [term.stage for term in fuser.terms(Stage.summing(*each) for each in sums)]

    @cached_property
    def kernel(self) -> Kernel:
        space, (first, *rest) = self.view.space, [own + more for own, more in self._parameters]
        logs = load(cells := space.allocate(len(self.addresses)))
        steps = [*self._prior.steps, *self._children.steps, Stage.storing(cells, _log_gamma_draw(first))]
        if self._family == "Dirichlet":
            totals, owner = space.allocate(self.nodes.rows), expand(self.nodes.free.sum(axis=1))[0]
            steps.append(Stage.storing(totals, self._by_vector("logaddexp", logs) + random_normal() * self._carried))
            logs -= take(load(totals), owner)
        else:
            logs -= log(rest[0]) if self._family == "gamma" else _log_gamma_draw(rest[0])
        value = logs if self._carried else ilogit(logs) if self._family == "beta" else exp(logs)
        return drawing(self.view, steps, Stage.storing(self.addresses, value))


def _terms_without(posterior: Posterior, nodes: Nodes) -> list[Term]:
    return posterior.fuser.terms(
        x for plate, stages in posterior.terms_of.items() if plate is not nodes for x in stages
    )


def conjugate_effects(posterior: Posterior, plate: Nodes) -> ConjugateEffects | Declined:
    change = next((x for x in posterior.carried if x.plate is plate), None)
    nodes, view = (
        change.nodes if change else plate,
        posterior.carrying([x for x in posterior.carried if x is not change]),
    )
    declined = Declined("it is not a gamma, beta or Dirichlet effect with conjugate children")
    if nodes not in view.terms_of or nodes.bounded or nodes.distribution.improper:
        return declined
    lower, upper = fixed_bounds(view.space, nodes.unknowns)
    if nodes.distribution.support.structure == "simplex" and not nodes.variable.given[nodes.cells].any():
        family = "Dirichlet"
    elif nodes.shape is None and not lower.any() and (upper == nodes.ends()[1].upper).all():
        family = "beta" if (upper == 1).all() else "gamma"
    else:
        return declined
    prior = coefficients(view, nodes.unknowns, view.fuser.terms(view.terms_of[nodes]))
    if isinstance(prior, Declined) or prior.bases - _BASES[family] or (family == "gamma" and np.isfinite(upper).any()):
        return declined
    children = coefficients(view, nodes.unknowns, _terms_without(view, nodes))
    in_series = touching(nodes.reads, view.descendants(nodes.unknowns), nodes.rows).any()
    if isinstance(children, Declined) or children.bases - _BASES[family] or in_series:
        return declined
    # Children that took away from a shape could leave the integral infinite.
    if not all(children.always(basis, nodes.unknowns, lambda x: x >= 0) for basis in ("log", "log1m")):
        return declined
    return ConjugateEffects(view, nodes, plate, family, prior, children)
