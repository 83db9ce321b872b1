"""The observations that a model is scored on, each with its log probability given all the unknowns above it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ..draws import Saved
from ..expr import Expr, column, maximum, minimum, where
from ..graph.build import Graph
from ..graph.nodes import Nodes, Rule, every
from ..graph.normals import shared_matrix, total_log_density
from ..graph.variables import Variable
from .intervals import Censored, Censoring

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Scored:
    """Observations of one variable. `cells` are their positions in it, a row an observation."""

    variable: Variable
    cells: np.ndarray
    log_probability: Expr

    @staticmethod
    def of(nodes: Nodes) -> Scored:
        shared = shared_matrix(nodes) if nodes.rows == 1 else None
        return Scored(nodes.variable, nodes.cells, total_log_density(nodes, *shared) if shared else nodes.log_density())

    @property
    def rows(self) -> int:
        return len(self.cells)


def guarded(log_density: Expr, rules: Sequence[Rule]) -> Expr:
    """Minus infinity where a rule does not hold."""
    for rule in rules:
        log_density = where(every(rule.holds), log_density, -math.inf)
    return log_density


def observations(graph: Graph) -> list[Nodes]:
    """The nodes that count in JAGS's deviance: those with data, even in part, except functions that only carry data."""
    found = []
    for nodes in graph.plates:
        rows = np.flatnonzero(nodes.variable.given[nodes.cells].any(axis=1))
        if len(rows) and not nodes.distribution.observable:
            found.append(nodes if len(rows) == nodes.rows else nodes.take(rows))
    return found


def once_a_graph(find: Callable[[Graph], T]) -> Callable[[Graph], T]:
    """Remember an answer for as long as its graph lives. Finding it may add cells, so that holds the space's lock."""
    answers: WeakKeyDictionary[Graph, T] = WeakKeyDictionary()

    @wraps(find)
    def remembered(graph: Graph) -> T:
        with graph.space.lock:
            if graph not in answers:
                answers[graph] = find(graph)
            return answers[graph]

    return remembered


@once_a_graph
def censoring(graph: Graph) -> Censoring:
    return Censoring(graph)


def scored_interval(graph: Graph, censored: Censored) -> Scored:
    """An interval is named after its node, unless none of that variable was seen and its flags are all the data."""
    variable = censored.nodes.variable
    if not variable.given.any():
        flags = np.concatenate([x.flags for x in censoring(graph).censored if x.nodes.variable is variable])
        ends = [graph.locate(address) for address in (flags.min(), flags.max())]
        if ends[0] and ends[1] and ends[0][0] is ends[1][0]:
            flag = ends[0][0]
            return Scored(flag, censored.flags[:, None] - flag.addresses[0], censored.log_probability)
    return Scored(variable, censored.nodes.cells, censored.log_probability)


def scored(graph: Graph) -> list[Scored]:
    """The nodes with data, and the censored ones."""
    return [*map(Scored.of, observations(graph)), *(scored_interval(graph, x) for x in censoring(graph).censored)]


def indirect_data(graph: Graph) -> dict[str, np.ndarray]:
    """For each variable with censored nodes or observed totals, two rows: each element's least and greatest value.

    They are NaN for its other elements, and infinite where a limit is unknown.
    """
    found: dict[str, np.ndarray] = {}

    def note(variable: Variable, cells: np.ndarray, ends: Sequence[np.ndarray]) -> None:
        found.setdefault(variable.name, np.full((2, variable.size), np.nan))[:, cells] = ends

    exact = [(x.variable, x.cells.ravel()) for x in censoring(graph).left_out]
    for censored in censoring(graph).censored:
        nodes, own = censored.nodes, scored_interval(graph, censored)
        if own.variable is not nodes.variable:
            exact.append((own.variable, own.cells[:, 0]))
            continue
        lower = maximum(censored.lower, nodes.lower) if nodes.censored and nodes.lower is not None else censored.lower
        upper = minimum(censored.upper, nodes.upper) if nodes.censored and nodes.upper is not None else censored.upper
        ends = [(lower, -math.inf), (upper, math.inf)]
        limits = [column(x, own.rows) if x.constant else np.full(own.rows, unknown) for x, unknown in ends]
        whole = nodes.distribution.support.whole
        note(own.variable, own.cells[:, 0], [np.ceil(limits[0]), np.floor(limits[1])] if whole else limits)
    for variable, cells in exact:
        if variable.data is not None:
            note(variable, cells, [variable.data[cells]] * 2)
    return found


def by_variable(plates: Sequence[Scored]) -> list[list[Scored]]:
    """In JAGS's order."""
    names = sorted({x.variable.name for x in plates})
    return [[x for x in plates if x.variable.name == name] for name in names]


def by_node(plates: Sequence[Scored]) -> tuple[Saved, np.ndarray]:
    """A column for each node of a variable, and the order that puts the plates' rows in it. `Y[i,1:3]` is `Y[i]`."""
    variable = plates[0].variable
    first, last = (
        np.array(np.unravel_index(np.concatenate([x.cells[:, end] for x in plates]), variable.shape, order="F"))
        for end in (0, -1)
    )
    kept = (first == last).all(axis=1) | (first != first[:, :1]).any(axis=1)
    shape = tuple(extent for extent, keep in zip(variable.shape, kept, strict=True) if keep)
    cells = np.ravel_multi_index(tuple(first[kept]), shape, order="F") if shape else np.zeros(1, dtype=np.int64)
    order = np.argsort(cells)
    return Saved(variable.name, () if variable.scalar else shape, cells[order]), order
