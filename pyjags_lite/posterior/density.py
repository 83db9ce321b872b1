"""The density that the samplers work on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..expr import TINY, Expr, const, maximum, minimum, references
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..kernels.cost import cost
from ..kernels.fuse import Fuser
from ..kernels.gradient import reaches
from ..kernels.terms import Term, only
from ..library import truncation
from ..plates.order import in_order, restrict, spread
from ..plates.space import Space
from ..plates.steps import Stage, Step
from ..plates.tables import groups
from .data_bounds import narrow

DISTANT = 1e6  # a bound this far from 0 is no place to measure from


def fixed_bounds(space: Space, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of unknowns' ranges as the model has them, before they were moved inside an open support."""
    lower, upper, whole = space.lower[addresses], space.upper[addresses], space.whole[addresses]
    with np.errstate(over="ignore"):
        lower = np.where(lower == TINY, 0.0, np.where(whole & (lower > -1e300), lower, np.nextafter(lower, -math.inf)))
        upper = np.where(upper == -TINY, 0.0, np.where(whole & (upper < 1e300), upper, np.nextafter(upper, math.inf)))
    return lower, upper


def inside(space: Space, addresses: np.ndarray, value: Expr) -> Expr:
    """A value moved, if rounding has put it on the edge, into the range of the unknowns at these addresses."""
    lower, upper = space.lower[addresses], space.upper[addresses]
    value = maximum(value, const(lower)) if lower.max() > -1e300 else value
    return minimum(value, const(upper)) if upper.min() < 1e300 else value


def unknowns_of(plates: Iterable[Nodes]) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype=np.int64), *(nodes.unknowns for nodes in plates)])


def without(plates: Iterable[Nodes], marked: np.ndarray) -> list[Nodes]:
    """The nodes that have no marked element."""
    parts = [(nodes, np.flatnonzero(~marked[nodes.addresses].any(axis=1))) for nodes in plates]
    return [restrict(nodes, rows) for nodes, rows in parts if len(rows)]


class Posterior:
    """`plates` hold the unknowns that chains carry, and `terms` sum to their log density.

    With `optimise`, the terms are fused and shortened, and censored values with no other child are integrated out:
    `deferred` draws those when they are to be saved.
    """

    def __init__(self, graph: Graph, optimise: bool = True) -> None:
        self.graph, self.space, self.optimise = graph, graph.space, optimise
        self.fuser = Fuser(self.space, optimise=optimise)
        self.plates: list[Nodes] = []
        self.integrated: list[Nodes] = []
        self.written: list[Stage] = []
        self._references: dict[Expr, list[Expr]] = {}
        for nodes in graph.informative:
            leaves = self._censored_leaves(nodes) if optimise else np.zeros(nodes.rows, dtype=bool)
            if leaves.any():
                self._integrate(nodes.take(np.flatnonzero(leaves)))
            if not leaves.all():
                nodes = restrict(nodes, np.flatnonzero(~leaves))
                self.written += nodes.terms
                self.plates += [nodes] * (nodes.role is Role.SAMPLED)
        self.unknowns = unknowns_of(self.plates)
        self.terms = self.fuser.terms(self.written)
        scalars = unknowns_of(nodes for nodes in self.plates if nodes.shape is None)
        self.narrowed = np.concatenate([graph.censored, narrow(self.space, self.terms, scalars)])

    def without(self, unwanted: Callable[[Expr], bool]) -> Posterior:
        """The same but for some pieces of the density."""
        other = copy(self)
        for name in ("stored", "cost", "ordered"):
            other.__dict__.pop(name, None)
        other.terms = only(self.terms, lambda atom: not unwanted(atom))
        return other

    @cached_property
    def _parents(self) -> np.ndarray:
        marked = self.space.marks(*(touched for nodes in self.graph.informative for touched in nodes.reads))
        spread(in_order(self.space.definitions, self.space.size), marked, backwards=True)
        return marked

    def _censored_leaves(self, nodes: Nodes) -> np.ndarray:
        none = np.zeros(nodes.rows, dtype=bool)
        if nodes.role is not Role.SAMPLED or nodes.shape is not None or not truncation.can_truncate(nodes.distribution):
            return none
        censored = nodes.censored | np.isin(nodes.addresses[:, 0], self.graph.censored)
        return censored & ~self._parents[nodes.addresses[:, 0]] if censored.any() else none

    def _integrate(self, nodes: Nodes) -> None:
        addresses = nodes.addresses[:, 0]
        lower, upper = fixed_bounds(self.space, addresses)
        support = nodes.distribution.support.bounds(*nodes.parameters)
        below, above = lower > support[0].lower, upper < support[1].upper
        for rows in groups(2 * below + above):
            some = nodes.take(rows)
            ends = [some.lower, some.upper]
            for k, (fixed, binds, tighter) in enumerate([(lower, below, maximum), (upper, above, minimum)]):
                if binds[rows[0]]:
                    ends[k] = const(fixed[rows]) if ends[k] is None else tighter(ends[k], fixed[rows])
            mass = truncation.log_mass(some.distribution, some.parameters, *ends)
            if some.normalised:
                mass -= truncation.log_mass(some.distribution, some.parameters, some.lower, some.upper)
            some = replace(some, lower=ends[0], upper=ends[1], censored=False)
            self.integrated.append(some)
            self.written += [*some.guards(), Stage.summing(some.rows, mass)]

    @cached_property
    def deferred(self) -> list[Stage]:
        return [Stage.storing(nodes.addresses[:, 0], nodes.draw()) for nodes in self.integrated]

    @cached_property
    def stored(self) -> list[Step]:
        """The deterministic steps that the terms read, because they could not be inlined."""
        return self.fuser.stored([touched for term in self.terms for touched in term.stage.reads])

    @cached_property
    def cost(self) -> float:
        """Rough cycles for the whole density."""
        return sum(map(cost, [*self.stored, *(term.stage for term in self.terms)]))

    def downstream(self, addresses: np.ndarray) -> np.ndarray:
        """Marks on these unknowns and on the stored nodes that follow from them."""
        ordered, marked = self.ordered, self.space.marks(addresses)
        spread(ordered, marked)
        return marked

    @cached_property
    def ordered(self) -> Sequence:
        return in_order(self.stored, self.space.size)

    def conditional(self, marked: np.ndarray, terms: Sequence[Term] | None = None) -> list[Term]:
        """The pieces of the density that read a marked cell."""
        return only(self.terms if terms is None else terms, lambda atom: self.reads(atom, marked))

    def reads(self, atom: Expr, marked: np.ndarray) -> bool:
        if atom not in self._references:
            self._references[atom] = references(atom)
        return any(reaches(x, marked) for x in self._references[atom])
