"""Which counts can be taken for real numbers, and which of their sums should stand in for them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...expr import Expr, column, const, evaluate, rewrite, take
from ...expr.algebra import ONE, Linear, combination, linear
from ...graph.nodes import Nodes, Role
from ...graph.totals import SUMS, shortfall
from ...plates.order import CycleError, RowGraph, restrict
from ...plates.space import Space
from ...plates.steps import Link, Stage, Step, addresses_of
from ...plates.tensor import Tensor
from ...posterior.density import Posterior, unknowns_of, without
from ...posterior.smoothness import steps_in
from .families import FAMILIES


@dataclass(frozen=True, eq=False)
class Sum:
    """Each of the `counts` is `sign * (total - rest)`. The totals are nodes, or else 0, where a sum is observed."""

    counts: np.ndarray
    totals: np.ndarray | None
    sign: Expr
    rest: Expr


def counts_among(posterior: Posterior, plates: list[Nodes]) -> list[Nodes]:
    """The nodes of these plates that are used only as amounts, and are free to change."""
    space = posterior.space
    plates = [x for x in plates if x.distribution.name in FAMILIES or _is_first_count(x)]
    if not any(x.distribution.name in FAMILIES for x in plates):
        return []
    fixed = posterior.ancestors(*_needing_whole_numbers(posterior))
    fixed |= space.lower[: space.size] == space.upper[: space.size]
    known = np.where(space.known, space.values, np.nan)
    for nodes in plates:
        fixed[nodes.unknowns] |= nodes.bounded
        if family := FAMILIES.get(nodes.distribution.name):
            fixed[nodes.unknowns] |= evaluate([family.moments(*nodes.parameters)[1]], known, nodes.rows)[0] == 0
    plates = without(plates, fixed)
    while (tied := _unsolved(posterior, plates))[unknowns_of(plates)].any():
        plates = without(plates, tied)
    return plates if any(x.distribution.name in FAMILIES for x in plates) else []


def _is_first_count(nodes: Nodes) -> bool:
    """The usual prior for a population's first size is categorical, with fixed weights."""
    return nodes.distribution.name == "dcat" and not nodes.reads


def _needing_whole_numbers(posterior: Posterior) -> Iterator[Link]:
    """What is read by an index, a step, a routine or a condition, or by a plate that cannot be rewritten."""
    values: list[tuple[int, Expr]] = []
    for step in posterior.space.definitions:
        if isinstance(step, Stage):
            values.append((step.rows, step.outputs[0].value))
        else:
            yield from step.reads
    for nodes in [*(x.nodes for x in posterior.carried), *posterior.integrated]:
        yield from nodes.reads
    for nodes in posterior.graph.informative:
        distribution, arrays = nodes.distribution, [x for x in nodes.parameters if isinstance(x, Tensor)]
        if distribution.name in SUMS:
            continue
        if nodes.is_condition or (arrays and nodes.role is Role.SAMPLED):
            yield from nodes.reads
            continue
        for domain, parameter in zip(distribution.parameters.values(), nodes.parameters, strict=False):
            if isinstance(parameter, Tensor):
                yield from parameter.reads() if domain.whole or parameter.choice is not None else ()
                values.append((int(parameter.sizes.sum()), parameter.expr))
            elif domain.whole and (nodes.bounded or distribution.name not in FAMILIES):
                yield from Stage.summing(nodes.rows, parameter).reads
            else:
                values.append((nodes.rows, parameter))
    for rows, value in values:
        for step_function in steps_in([value]):
            yield from Stage.summing(rows, step_function).reads


def _observed(posterior: Posterior) -> list[tuple[int, Expr]]:
    """Expressions that the observed sums make 0, with their rows."""
    return [(x.addresses.size, shortfall(x)) for x in posterior.graph.informative if x.distribution.name in SUMS]


def _unsolved(posterior: Posterior, plates: list[Nodes]) -> np.ndarray:
    """Marks on the terms of the observed sums in which no count can make up the rest."""
    choice, links = _Choice(posterior, plates), []
    for rows, value in _observed(posterior):
        left = choice.solve(linear(value), rows, None)
        links += [addresses_of(x, left) for x in Stage.summing(rows, value).reads]
    return posterior.ancestors(*links) if links else posterior.space.marks()


def with_ranges(space: Space, value: Expr) -> Expr:
    """The same value. A node that was read before it was defined, as in a series, now shows its range and wholeness."""
    return rewrite(value, lambda node: space.load(node.data) if node.op == "load" else node)


def following(posterior: Posterior, counts: np.ndarray) -> np.ndarray:
    """Marks on the counts, and on the nodes that are computed from them for the density."""
    readers: list[Nodes | Stage] = [*posterior.graph.informative, *posterior.written]
    read = posterior.ancestors(counts, *(x for each in readers for x in each.reads))
    return posterior.descendants(counts) & read


def sums_of(posterior: Posterior, plates: list[Nodes]) -> list[Sum]:
    """The observed sums of these counts, and the sums that the density reads, each with the count that it replaces.

    Data and the future see a running total, not its steps. With the totals as coordinates a move changes only its
    neighbours in time, and a survivor can be traded for a recruit.
    """
    choice = _Choice(posterior, plates)
    for rows, value in _observed(posterior):
        choice.solve(linear(value), rows, None)
    waiting, needed = [], following(posterior, unknowns_of(plates))
    for step in posterior.space.definitions:
        if isinstance(step, Stage) and len(used := np.flatnonzero(needed[addresses_of(step.writes[0])])):
            step = step.take(used)
            waiting.append(
                (linear(with_ranges(posterior.space, step.outputs[0].value)), step.rows, addresses_of(step.writes[0]))
            )
    while waiting:  # those with the least choice go first
        each = waiting.pop(int(np.argmin([len(choice.options(form, rows)) for form, rows, _ in waiting])))
        choice.solve(*each)
    return [] if choice.sums and _circular(posterior.space, choice.sums) else choice.sums


def _circular(space: Space, sums: list[Sum]) -> bool:
    """Whether some count is also behind the rest of its own sum, as in `a + b` with `b <- 2 * a`."""
    totals = space.marks(*(x.totals for x in sums if x.totals is not None))
    steps: list[Step] = [Stage.storing(x.counts, x.rest) for x in sums]
    for step in space.definitions:
        if not isinstance(step, Stage):
            steps.append(step)
        elif len(rows := np.flatnonzero(~totals[addresses_of(step.writes[0])])):
            steps.append(restrict(step, rows))
    try:
        RowGraph(steps).levels()
    except CycleError:
        return True
    return False


class _Choice:
    """Gives each sum a count of its own. None is read by an earlier sum, or twice by its own."""

    def __init__(self, posterior: Posterior, plates: list[Nodes]) -> None:
        self._open = posterior.space.marks(unknowns_of(x for x in plates if x.distribution.name in FAMILIES))
        self.sums: list[Sum] = []

    def options(self, form: Linear, rows: int) -> list[tuple[Expr, np.ndarray]]:
        """The terms that could be solved for, each with marks on the rows where it could."""
        if not all(atom is ONE or (atom.op == "load" and atom.whole) for atom in form):
            return []
        if not all(const(weight).whole for weight in form.values()):
            return []
        found = [(x, self._open[column(x, rows)] & (abs(w) == 1)) for x, w in form.items() if x is not ONE]
        return [(atom, marked) for atom, marked in found if marked.any()]

    def solve(self, form: Linear, rows: int, totals: np.ndarray | None) -> np.ndarray:
        """Returns the rows that found no count."""
        left, loads = np.ones(rows, dtype=bool), [x for x in form if x.op == "load"]
        for atom, marked in self.options(form, rows)[::-1]:
            own = column(atom, rows)
            uses = np.bincount(np.concatenate([column(x, rows) for x in loads]))[own]
            if len(chosen := np.flatnonzero(marked & left & (uses == 1))):
                rest = combination([(x, weight) for x, weight in form.items() if x is not atom])
                parts = (take(x, chosen) for x in (const(form[atom]), rest))
                self.sums.append(Sum(own[chosen], None if totals is None else totals[chosen], *parts))
                left[chosen] = False
        for atom in loads:
            self._open[column(atom, rows)[~left]] = False
        return np.flatnonzero(left)
