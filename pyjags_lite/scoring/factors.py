"""A model's density as factors over its latent states, and the independent units that those fall into."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ModelError
from ..expr import Expr, take, where
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..plates.order import restrict
from ..plates.steps import Stage
from ..plates.tables import groups
from . import units
from .dependence import Dependence, Reader
from .elimination import components, packed
from .observations import Scored, censoring, guarded, observations, scored_interval

_MOST_READ = 64  # states by one row: even if binary, far more than a table could hold


class CannotSum(ModelError):
    """Latent states cannot be summed out. The message says why, as a clause."""


@dataclass(frozen=True, eq=False)
class Factor:
    """The log density of some `nodes`. It is the probability of data if `scored` says of which, and else a prior."""

    nodes: Nodes
    value: Expr
    scored: Scored | None = None

    def take(self, rows: np.ndarray) -> Factor:
        value = take(self.value, rows)
        scored = self.scored and replace(self.scored, cells=self.scored.cells[rows], log_probability=value)
        return Factor(restrict(self.nodes, rows), value, scored)


def _density(nodes: Nodes) -> Expr:
    """Enumeration meets values that no chain would, such as fewer animals than were counted."""
    return guarded(Scored.of(nodes).log_probability, nodes.rules(nodes.value))


def factors_of(graph: Graph) -> Iterator[Factor]:
    """Together they are the joint density, with censored values that have no children integrated out."""
    found = censoring(graph)
    for nodes in (*observations(graph), *found.other):
        value = _density(nodes)
        yield Factor(nodes, value, Scored(nodes.variable, nodes.cells, value))
    for censored in found.censored:
        nodes, mass = censored.nodes, censored.log_probability
        yield Factor(nodes, guarded(mass, nodes.rules()), scored_interval(graph, censored))
        if not censored.childless:  # what is left of its density is its prior, given the interval
            inside = (nodes.value >= censored.lower) & (nodes.value <= censored.upper)
            yield Factor(nodes, where(inside, _density(nodes) - mass, -math.inf))
    done = graph.space.marks(*(x.nodes.addresses for x in found.censored))
    for nodes in graph.plates:
        if nodes.role is not Role.FORWARD and not nodes.distribution.observable:
            rest = ~nodes.variable.given[nodes.cells].any(axis=1) & ~done[nodes.addresses[:, 0]]
            if rest.any():
                yield Factor(nodes := restrict(nodes, np.flatnonzero(rest)), _density(nodes))


class FactorGraph:
    """The `factors` that bear on the data, whose rows are numbered end to end, over the unknown states at `addresses`.

    For each row, `scopes` lists its states, padded with -1, and `is_data` says whether it is an observation. States
    that share a factor are of one `piece`, which is summed as a whole. `unit` labels the rows of data that belong
    together: those of a piece, and of pieces that only a state given in the data keeps apart.

    For the `joint` density every factor counts as data, the priors too, and all may be one unit.
    """

    def __init__(self, graph: Graph, names: list[str], joint: bool = False) -> None:
        self.graph, self.names, space = graph, names, graph.space
        scored_whole = space.marks(*(x.nodes.addresses for x in censoring(graph).censored if x.childless))
        plates = [x for x in graph.plates if x.variable.name in names and x.role is not Role.FORWARD]
        if vectors := [x for x in plates if x.shape is not None]:
            raise CannotSum(f"{vectors[0].name(0)} is a vector of counts")
        states = np.flatnonzero(
            space.marks(*(x.addresses for x in plates)) & ~scored_whole & ~space.known[: space.size]
        )
        free = space.marks(*(x.unknowns for x in plates if x.role is Role.SAMPLED))[states]
        factors = list(factors_of(graph))
        readers = [Reader(x.nodes.rows, Stage.summing(x.nodes.rows, x.value).reads) for x in factors]
        if (marks := Dependence(space, readers, states).scopes(_MOST_READ)) is None:
            raise CannotSum(f"one node depends on more than {_MOST_READ} of them")
        counts = np.diff(marks.indptr)
        linked = np.full((len(counts), counts.max(initial=1)), -1)
        linked[np.arange(linked.shape[1]) < counts[:, None]] = marks.indices
        scopes = packed(np.where((linked >= 0) & free[linked], linked, -1))

        sizes = [x.nodes.rows for x in factors]
        is_data = np.repeat([x.scored is not None for x in factors], sizes)
        # A function such as dsum has a probability only once something is summed out.
        is_data &= ~np.repeat([x.nodes.distribution.observable for x in factors], sizes) | (scopes[:, 0] >= 0)
        is_data |= joint
        piece = components(scopes, len(states))
        observed = np.isin(piece, piece[scopes[is_data & (scopes[:, 0] >= 0), 0]])
        kept = is_data | ((scopes[:, 0] >= 0) & observed[scopes[:, 0]])
        self.factors = [
            x.take(np.flatnonzero(rows))
            for x, rows in zip(factors, np.split(kept, np.cumsum(sizes)[:-1]), strict=True)
            if rows.any()
        ]
        self.addresses, self.piece = states[observed], np.unique(piece[observed], return_inverse=True)[1]
        self.scopes = np.where(scopes[kept] >= 0, (np.cumsum(observed) - 1)[scopes[kept]], -1)
        self.is_data, self.variable = is_data[kept], self._variables(self.addresses)
        through_given = np.where(linked[kept, 0] >= 0, components(linked, len(states))[linked[kept, 0]], -1)
        self.unit = np.zeros(len(self.scopes), dtype=np.int64) if joint else self._units(through_given)

    def rows(self) -> tuple[units.Units, np.ndarray]:
        """A row of the log-likelihood for each unit, and the row of each label in `unit`."""
        labels = np.split(self.unit, np.cumsum([x.nodes.rows for x in self.factors])[:-1])
        data = [(x.scored, own) for x, own in zip(self.factors, labels, strict=True) if x.scored]
        return units.of_labels([x[0] for x in data], [x[1] for x in data], self.names)

    @property
    def left_out(self) -> list[str]:
        """The variables with data that summing has not given a probability either."""
        space, found = self.graph.space, censoring(self.graph)
        summed = space.marks(*(x.nodes.addresses for x in self.factors if x.scored))
        # A function that also reads a continuous unknown is scored given that unknown, which all but decides it.
        summed[np.concatenate([np.zeros(0, dtype=np.int64), *found.of_continuous])] = False
        return sorted({x.variable.name for x in found.left_out if not summed[x.addresses].all()})

    def _variables(self, addresses: np.ndarray) -> np.ndarray:
        """For each state, the place of its variable in `names`."""
        place = np.zeros(self.graph.space.size, dtype=np.int64)
        for k, name in enumerate(self.names):
            place[self.graph.variables[name].addresses] = k
        return place[addresses]

    def _units(self, through_given: np.ndarray) -> np.ndarray:
        """A long series with a few gaps is not one unit, so given states join pieces only if several units remain."""
        has_states = self.scopes[:, 0] >= 0
        for labels in (through_given, np.where(has_states, np.append(self.piece, 0)[self.scopes[:, 0]], -1)):
            unit = np.where(labels >= 0, labels, labels.max() + 1 + np.arange(len(labels)))
            if not self._tied(unit):
                return unit
        raise CannotSum("they tie the observations into a single unit")

    def _tied(self, unit: np.ndarray) -> bool:
        """Whether a variable's states are all in one unit, and that unit has most of an observed variable's rows."""
        names = [x.scored.variable.name if x.scored else "" for x in self.factors]
        owner = np.repeat(np.unique(names, return_inverse=True)[1], [x.nodes.rows for x in self.factors])
        for k in np.unique(self.variable):
            own = unit[((self.scopes >= 0) & (self.variable[self.scopes] == k)).any(axis=1)]
            if (own == own[0]).all():
                inside = (unit == own[0])[self.is_data]
                if any(inside[rows].sum() > max(1, len(rows) / 2) for rows in groups(owner[self.is_data])):
                    return True
        return False
