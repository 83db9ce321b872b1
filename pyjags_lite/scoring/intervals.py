"""Censored nodes: unknowns whose only data are an interval, from `dinterval`, `dround`, `C(,)` or `I(,)`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..expr import Expr, column, const, equal, exp, floor, log, maximum, minimum, take, where
from ..graph.build import Graph
from ..graph.censoring import limits_of
from ..graph.nodes import Nodes, Role
from ..library import truncation
from ..library.observables import rounded
from ..library.special import ceiling
from ..plates.order import in_order, restrict, spread
from ..plates.steps import Link, Stage, touching
from ..plates.tables import groups
from ..plates.tensor import reduce_segments


@dataclass(frozen=True, eq=False)
class Censored:
    """Unknown nodes that lie between `lower` and `upper`, which are inclusive and may be infinite.

    `flags` are the addresses of the observed nodes that say so, or -1 where no single node does. Nothing else that is
    observed depends on `childless` nodes.
    """

    nodes: Nodes
    lower: Expr
    upper: Expr
    flags: np.ndarray
    childless: bool

    @property
    def ends(self) -> tuple[Expr, Expr]:
        """The limits, within the nodes' own bounds."""
        nodes = self.nodes
        lower = self.lower if nodes.lower is None else maximum(self.lower, nodes.lower)
        return lower, self.upper if nodes.upper is None else minimum(self.upper, nodes.upper)

    @property
    def uncensored(self) -> Nodes:
        """The nodes, with only such bounds as truncate them."""
        return replace(self.nodes, lower=None, upper=None, censored=False) if self.nodes.censored else self.nodes

    @cached_property
    def log_probability(self) -> Expr:
        """Of each interval, within any truncation."""
        nodes = self.nodes
        mass = truncation.log_mass(nodes.distribution, nodes.parameters, *self.ends)
        if nodes.normalised:
            mass -= truncation.log_mass(nodes.distribution, nodes.parameters, nodes.lower, nodes.upper)
        return mass


@dataclass(frozen=True, eq=False)
class _Watch:
    """Some `rows` of a plate of flags, which say that `value` is above `lower` and at most `upper`."""

    flags: Nodes
    rows: np.ndarray
    value: Expr
    lower: Expr
    upper: Expr

    def take(self, rows: np.ndarray) -> _Watch:
        return _Watch(self.flags, self.rows[rows], *(take(x, rows) for x in (self.value, self.lower, self.upper)))

    def about(self, value: Expr, lower: Expr, upper: Expr) -> _Watch:
        return _Watch(self.flags, self.rows, value, lower, upper)

    @property
    def addresses(self) -> np.ndarray:
        return column(self.value, len(self.rows))

    def inclusive(self, whole: bool) -> tuple[Expr, Expr]:
        if not whole:
            return self.lower, self.upper
        if self.flags.distribution.name == "dinterval":
            return floor(self.lower) + 1.0, self.upper
        # A count on the very edge rounds to the even digit, which may be either side.
        flags = self.flags.take(self.rows)
        low, high, digits = ceiling(self.lower), floor(self.upper), flags.parameters[1].element(0)
        inside = [equal(rounded(end, digits), rounded(flags.value, digits)) for end in (low, high)]
        return where(inside[0], low, low + 1.0), where(inside[1], high, high - 1.0)


def may_censor(graph: Graph) -> bool:
    return any(nodes.distribution.observable or (nodes.censored and nodes.bounded) for nodes in graph.plates)


class Censoring:
    """A model's `censored` nodes, and its `other` observed functions, which are no interval of a single node.

    `left_out` names the data whose probability has no formula. A bound on a parameter is part of its prior, not data.
    """

    def __init__(self, graph: Graph) -> None:
        self.censored: list[Censored] = []
        self.other: list[Nodes] = []
        self.left_out: list[Nodes] = []
        self.of_continuous: list[np.ndarray] = []  # the addresses of other functions of continuous unseen values
        if not may_censor(graph):
            return
        self._space = space = graph.space
        informed = [x for x in graph.plates if x.role is not Role.FORWARD and not x.distribution.observable]
        flags = [x for x in graph.with_role(Role.OBSERVED) if x.distribution.observable]
        sampled = graph.with_role(Role.SAMPLED)
        parents = self._through_definitions([touched for nodes in informed for touched in nodes.reads], backwards=True)
        leaves = space.marks(*(x.unknowns for x in sampled)) & ~parents
        # An unknown is an unseen datum, and no parameter, if it has no children or has siblings that were seen.
        unseen = leaves | space.marks(*(x.unknowns for x in sampled if x.variable.given.any()))
        with_tails = [x for x in sampled if x.shape is None and truncation.can_truncate(x.distribution)]
        self._scorable = space.marks(*(x.unknowns for x in with_tails))
        self._scorable &= unseen | space.marks(*(x.unknowns for x in with_tails if x.reads))
        self._of_leaves = self._through_definitions([np.flatnonzero(leaves)])
        of_unseen = self._through_definitions([np.flatnonzero(unseen)])
        of_continuous = self._through_definitions([np.flatnonzero(unseen & ~space.whole[: len(unseen)])])

        watches = [watch for nodes in flags for watch in self._watches(nodes)]
        for nodes in flags:
            rest = np.ones(nodes.rows, dtype=bool)
            for watch in (x for x in watches if x.flags is nodes):
                rest[watch.rows] = False
            if rest.any():
                self.other.append(nodes := restrict(nodes, np.flatnonzero(rest)))
                self._leave_out(nodes, touching(nodes.reads, _padded(of_unseen, space.size), nodes.rows))
                rows = touching(nodes.reads, _padded(of_continuous, space.size), nodes.rows)
                self.of_continuous.append(nodes.addresses[rows].ravel())
        ends = [x for w in watches for end in (w.lower, w.upper) for x in Stage.summing(len(w.rows), end).reads]
        ends += [touched for nodes in self.other for touched in nodes.reads]
        childless = leaves & ~self._through_definitions(ends, backwards=True)[: len(leaves)]
        watched = space.marks(*(watch.addresses for watch in watches))
        for nodes in sampled:
            bounded = nodes.censored and nodes.bounded and not nodes.distribution.improper
            chosen = watched[nodes.addresses[:, 0]] | (bounded & unseen[nodes.addresses].any(axis=1))
            if not any(nodes is x for x in with_tails):
                self._leave_out(nodes, chosen)
            elif chosen.any():
                self.censored += self._intervals(restrict(nodes, np.flatnonzero(chosen)), watches, childless)

    def _through_definitions(self, links: Iterable[Link], backwards: bool = False) -> np.ndarray:
        marked = self._space.marks(*links)
        spread(in_order(self._space.definitions, self._space.size), marked, backwards)
        return marked

    def _leave_out(self, nodes: Nodes, rows: np.ndarray) -> None:
        if rows.any():
            self.left_out.append(restrict(nodes, np.flatnonzero(rows)))

    def _watches(self, flags: Nodes) -> Iterator[_Watch]:
        """The flags that bound one unknown, directly or through a monotone function such as `exp(x)` or `x + mu`."""
        if (ends := limits_of(flags)) is None:
            return
        space, value = self._space, flags.parameters[0].element(0)
        pending = [(_Watch(flags, np.arange(flags.rows), value, *ends), True)]
        while pending:
            watch, direct = pending.pop()
            if watch.value.op != "load":
                pending += [(inner, False)] if (inner := self._undone(watch)) else []
                continue
            for rows in groups(space.owner[watch.addresses]):
                some, owner = watch.take(rows), space.owner[watch.addresses[rows[0]]]
                if owner < 0:
                    # Rounding in the inverse could put a count on the wrong side of a limit.
                    found = _padded(self._scorable, space.size)[some.addresses] & (
                        direct | ~space.whole[some.addresses]
                    )
                    yield from [some.take(np.flatnonzero(found))] if found.any() else []
                elif isinstance(step := space.definitions[owner], Stage):
                    value = take(step.outputs[0].value, space.row[some.addresses])
                    pending.append((some.about(value, some.lower, some.upper), direct))

    def _undone(self, watch: _Watch) -> _Watch | None:
        """The same statement about the one argument that depends on an unseen value, if the function has an inverse."""
        value, lower, upper, rows = watch.value, watch.lower, watch.upper, len(watch.rows)
        marked = _padded(self._of_leaves, self._space.size)
        unseen = [touching(Stage.summing(rows, x).reads, marked, rows).any() for x in value.args]
        if sum(unseen) != 1:
            return None
        first = unseen[0]
        inner, other = value.args[0 if first else -1], value.args[-1 if first else 0]
        match value.op:
            case "add":
                return watch.about(inner, lower - other, upper - other)
            case "sub":
                ends = (lower + other, upper + other) if first else (other - upper, other - lower)
                return watch.about(inner, *ends)
            case "neg":
                return watch.about(inner, -upper, -lower)
            case "exp":
                return watch.about(inner, log(maximum(lower, 0.0)), log(maximum(upper, 0.0)))
            case "log":
                return watch.about(inner, exp(lower), exp(upper))
            case "mul" | "times" | "div" if first or value.op != "div":
                low, high = (end * other if value.op == "div" else end / other for end in (lower, upper))
                return watch.about(inner, minimum(low, high), maximum(low, high))
        return None

    def _intervals(self, nodes: Nodes, watches: list[_Watch], childless: np.ndarray) -> Iterator[Censored]:
        """Where each node lies, according to all its flags together."""
        space, addresses = self._space, nodes.addresses[:, 0]
        place = np.full(space.size, -1)
        place[addresses] = np.arange(nodes.rows)
        # Every node starts with no limits, so that each has at least one pair.
        rows, flags = [np.arange(nodes.rows)], np.full(nodes.rows, -1)
        cells = [[space.store(const(end), nodes.rows)] for end in (-math.inf, math.inf)]
        for watch in watches:
            if len(own := np.flatnonzero(place[watch.addresses] >= 0)):
                watch = watch.take(own)
                rows.append(place[watch.addresses])
                flags[rows[-1]] = watch.flags.addresses[watch.rows, 0]
                for side, end in zip(cells, watch.inclusive(nodes.distribution.support.whole), strict=True):
                    side.append(space.store(end, len(own)))
        order, counts = np.argsort(np.concatenate(rows), kind="stable"), np.bincount(np.concatenate(rows))
        flags[counts != 2] = -1
        lower, upper = (
            reduce_segments(space, op, space.load(np.concatenate(side)[order]), counts)
            for op, side in zip(("max", "min"), cells, strict=True)
        )
        # Rows that are open on one side need only one tail.
        open_ends = [np.isinf(column(x, nodes.rows)) if x.constant else 0 for x in (lower, upper)]
        for some in groups(4 * open_ends[0] + 2 * open_ends[1] + childless[addresses]):
            alone = bool(childless[addresses[some[0]]])
            yield Censored(restrict(nodes, some), take(lower, some), take(upper, some), flags[some], alone)


def _padded(marks: np.ndarray, size: int) -> np.ndarray:
    """Marks that also cover the cells added since they were made."""
    return np.pad(marks, (0, size - len(marks)))
