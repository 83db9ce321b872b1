"""The density that the samplers work on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..expr import HUGE, TINY, Expr, const, load, maximum, minimum, references
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..graph.variables import Variable
from ..kernels.cost import cost
from ..kernels.emit import Kernel, OccasionalProgram
from ..kernels.fuse import Fuser
from ..kernels.gradient import reaches
from ..kernels.terms import Term, only
from ..library import DISTRIBUTIONS, truncation
from ..library.declare import REAL, Argument, Formula
from ..plates.order import in_order, restrict, spread
from ..plates.space import Space
from ..plates.steps import Link, Program, Stage, Step, touching
from ..plates.tables import groups
from .data_bounds import narrow
from .whole_series import mark_whole_series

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


@dataclass(frozen=True, eq=False)
class Carried:
    """Some `nodes` whose place in the chains is taken by other unknowns, the `plate`, of which they are a function.

    `terms` are the plate's log density. `values` computes the nodes from it, and `inverse` computes it from the nodes.
    `scale` is "log", "logit", "log weight" or "offset".
    """

    nodes: Nodes
    plate: Nodes
    scale: str
    terms: list[Stage]
    values: Stage
    inverse: Stage


def stand_in(nodes: Nodes, spread: Formula | None = None, parameters: tuple[Argument, ...] = ()) -> Nodes:
    """A plate of new, unbounded unknowns, one for each that is free in `nodes`, and known by the same names."""
    own, support = nodes.variable, replace(REAL, rank=nodes.distribution.support.rank)
    distribution = replace(DISTRIBUTIONS["dflat"], name=nodes.distribution.name, support=support, spread=spread)
    variable = Variable(own.space, own.name, own.shape, scalar=own.scalar)
    plate = Nodes(
        variable, nodes.statement, nodes.passes, distribution, parameters or nodes.parameters, shape=nodes.shape
    )
    own.space.bound(variable.addresses, -HUGE, HUGE, False)
    own.space.fix(plate.addresses[~nodes.free], 0.0)
    return plate


class Posterior:
    """A model's log density, as the sum of `terms`, over the unknowns that chains carry, which `plates` hold.

    With `optimise`, the terms are fused and shortened, and censored values with no other child are integrated out:
    `deferred` draws those when they are to be saved. `carrying` gives the same posterior over other unknowns, and
    `natural` is always the one over the model's own.
    """

    def __init__(self, graph: Graph, optimise: bool = True) -> None:
        self.graph, self.space, self.optimise, self.natural = graph, graph.space, optimise, self
        self.carried: list[Carried] = []
        self.integrated: list[Nodes] = []
        self.terms_of: dict[Nodes, list[Stage]] = {}
        self._references: dict[Expr, list[Expr]] = {}
        mark_whole_series(self.space)
        for nodes in graph.informative:
            leaves = self._censored_leaves(nodes) if optimise else np.zeros(nodes.rows, dtype=bool)
            if leaves.any():
                self._integrate(nodes.take(np.flatnonzero(leaves)))
            if not leaves.all():
                nodes = restrict(nodes, np.flatnonzero(~leaves))
                self.terms_of[nodes] = nodes.terms
        self._gather()
        scalars = unknowns_of(nodes for nodes in self.plates if nodes.shape is None)
        self.narrowed = np.concatenate([graph.censored, narrow(self.space, self.terms, scalars)])

    def _gather(self) -> None:
        self.plates = [x for x in self.terms_of if x.role is Role.SAMPLED and x not in self.integrated]
        self.unknowns, self.fuser = unknowns_of(self.plates), self.fuser_with()
        self.written = [stage for stages in self.terms_of.values() for stage in stages]
        self.terms = self.fuser.terms(self.written)

    def _copy(self) -> Posterior:
        other = copy(self)
        for name in ("stored", "cost", "ordered", "kernel", "shared"):
            vars(other).pop(name, None)
        return other

    def without(self, unwanted: Callable[[Expr], bool]) -> Posterior:
        """The same but for some pieces of the density."""
        other = self._copy()
        other.terms = only(self.terms, lambda atom: not unwanted(atom))
        return other

    def rewritten(self, terms_of: dict[Nodes, list[Stage]]) -> Posterior:
        """The same density, with other terms for some plates."""
        other = self._copy()
        other.terms_of = self.terms_of | terms_of
        other._gather()
        return other

    def carrying(self, carried: Sequence[Carried]) -> Posterior:
        """The natural posterior with these changes of variable, made in order."""
        if list(carried) in (self.carried, []):
            return self if carried else self.natural
        other, entries = self.natural._copy(), list(self.natural.terms_of.items())
        for change in carried:
            entries = [(change.plate, change.terms) if x is change.nodes else (x, terms) for x, terms in entries]
        other.carried, other.terms_of = list(carried), dict(entries)
        if not self.optimise:  # what follows from a carried node must not read it rounded, even as written
            fuser = Fuser(self.space, [x.values for x in carried])
            below = other.descendants(*(x.nodes.unknowns for x in carried))
            for nodes, terms in entries:
                if any(touching(term.reads, below, term.rows).any() for term in terms):
                    other.terms_of[nodes] = [part for term in terms for part in fuser.inlined(term)]
        other._gather()
        return other

    def fuser_with(self, stages: Sequence[Stage] = (), optimise: bool = True) -> Fuser:
        """A maker of programs that read the carried unknowns, and in which `stages` define further cells."""
        return Fuser(self.space, [*(x.values for x in self.carried), *stages], optimise and self.optimise)

    def carry(self, state: np.ndarray) -> np.ndarray:
        """Set the carried unknowns from the natural ones. Returns the state, which may have had to grow."""
        for change in self.carried:
            with self.space.lock:
                run, state = (
                    OccasionalProgram(Fuser(self.space, optimise=False).arrange([change.inverse])),
                    self.space.state(state),
                )
            run(state)
        return state

    @cached_property
    def natural_values(self) -> Program:
        """A program that sets the natural unknowns from the carried ones, strictly inside their ranges."""
        cells = [x.nodes.unknowns for x in self.carried if x.nodes in self.natural.terms_of]
        with self.space.lock:
            return [*self.fuser.computing(cells), *(Stage.storing(x, inside(self.space, x, load(x))) for x in cells)]

    def _definitions(self) -> Sequence:
        return in_order([*self.space.definitions, *(x.values for x in self.carried)], self.space.size)

    def ancestors(self, *links: Link) -> np.ndarray:
        """Marks on these cells and on all that they are computed from, back to the nearest stochastic nodes."""
        marked = self.space.marks(*links)
        spread(self._definitions(), marked, backwards=True)
        return marked

    def descendants(self, *links: Link) -> np.ndarray:
        """Marks on these cells and on all the deterministic nodes that are computed from them."""
        marked = self.space.marks(*links)
        spread(self._definitions(), marked)
        return marked

    def _censored_leaves(self, nodes: Nodes) -> np.ndarray:
        none = np.zeros(nodes.rows, dtype=bool)
        if nodes.role is not Role.SAMPLED or nodes.shape is not None or not truncation.can_truncate(nodes.distribution):
            return none
        censored = nodes.censored | np.isin(nodes.addresses[:, 0], self.graph.censored)
        if not censored.any():
            return none
        parents = self.ancestors(*(touched for each in self.graph.informative for touched in each.reads))
        return censored & ~parents[nodes.addresses[:, 0]]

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
            self.terms_of[some] = [*some.guards(), Stage.summing(some.rows, mass)]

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

    @cached_property
    def kernel(self) -> Kernel:
        """The whole log density in machine code."""
        return Kernel(self.fuser.arrange([], [term.stage for term in self.terms]))

    @cached_property
    def shared(self) -> np.ndarray:
        """Marks on the shared parameters, as against the effects that each belong to one group, unit or time.

        They are the scalars, and some arrays with a fixed prior. Their elements act together on a child, as
        coefficients do; or each have more children than siblings, as the means of a few groups do; or stand above more
        unknowns than they number, as the treatments of a network of trials do.
        """
        marked = self.space.marks(self.unknowns)
        for variable in dict.fromkeys(nodes.variable for nodes in self.plates):
            plates = [nodes for nodes in self.plates if nodes.variable is variable]
            if len(own := unknowns_of(plates)) > 1:
                marked[own] = not any(nodes.reads for nodes in plates) and self._is_shared(own)
        return marked

    def _is_shared(self, array: np.ndarray) -> bool:
        below = self.descendants(array)
        unknown_children = sum(touching(x.reads, below, x.rows).sum() for x in self.plates)
        return (
            unknown_children > len(array) or self._children(array).sum() >= len(array) ** 2 or self.act_together(array)
        )

    def act_together(self, unknowns: np.ndarray) -> bool:
        """Whether the first and the last of these have a stochastic child in common."""
        return bool((self._children(unknowns[:1]) & self._children(unknowns[-1:])).any())

    def _children(self, addresses: np.ndarray) -> np.ndarray:
        below = self.descendants(addresses)
        return np.concatenate([below[:0], *(touching(x.reads, below, x.rows) for x in self.graph.informative)])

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
