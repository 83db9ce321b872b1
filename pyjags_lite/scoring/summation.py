"""The likelihood of each independent unit, with its latent discrete states summed out.

States are coloured so that no factor reads two of one colour. All the factors that read the same colours then make one
table, whose cost follows the states that a factor reads and not how many there are. Pieces of the same structure share
an order of elimination, which runs on all of them, and on many draws, at once.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from ..expr import take
from ..graph.nodes import Role
from ..kernels.fuse import Fuser
from ..library import truncation
from ..plates.tables import classify, groups
from .elimination import Elimination, Scope, alike_pieces
from .factors import CannotSum, FactorGraph
from .tables import Rows, Table

NEGLIGIBLE = 1e-9  # the most, as a share of a likelihood, that the counts beyond those summed may hold
_FIRST_WINDOW = 16  # values of a count that are tried at first; more follow until the rest is negligible
_WIDENING = 1.3
# Table cells for one draw. Beyond both limits, a fit's few thousand draws would take many minutes.
MOST_CELLS, _MOST_CELLS_A_ROW = 3_000_000, 2000
_BLOCK_CELLS = 1_000_000

Colours = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class _Shape:
    """Pieces of one structure. `states` has a row for each, and each factor is the columns that `places` gives.

    `priors` are the factors that are not data. They need summing too, unless they sum to 1.
    """

    states: np.ndarray
    colours: list[int]
    places: list[tuple[Colours, slice]]
    elimination: Elimination
    priors: tuple[list[int], Elimination] | None


class Summation:
    """Call it on rows of values of the unknowns at `inputs`. It gives the log-likelihood of each piece, and then of
    each observation that reads no state. `units` has the unit of each of those columns.
    """

    def __init__(self, model: FactorGraph) -> None:
        self._model, self._space, self._fuser = model, model.graph.space, Fuser(model.graph.space)
        self._limit = max(MOST_CELLS, _MOST_CELLS_A_ROW * len(model.scopes))
        self._spans = self._space.upper[model.addresses] - self._space.lower[model.addresses] + 1
        self._windows = self._first_windows()
        self._palette: dict[tuple[int, int], int] = {}
        self._colour = np.zeros(len(model.addresses), dtype=np.int64)
        self._columns: dict[Colours, list[np.ndarray]] = defaultdict(list)
        self._widths: Counter[Colours] = Counter()
        self._table_of, self._column_of = (np.zeros(len(model.scopes), dtype=np.int64) for _ in range(2))
        self._shapes = list(self._find_shapes())
        plain = np.flatnonzero(model.scopes[:, 0] < 0)
        if len(plain):
            self._table_of[plain], self._column_of[plain] = self._add_columns((), np.zeros((len(plain), 0), dtype=int))
        self._sizes = np.ones(len(self._palette))
        np.maximum.at(self._sizes, self._colour, self._windows)
        self._rows = np.bincount(self._table_of, minlength=len(self._columns))
        self._check_cost()
        self._tables = {colours: self._table(k, colours) for k, colours in enumerate(self._columns)}
        self._tails = list(self._tail_tables())
        read = self._space.marks(*(x.reads for x in (*self._tables.values(), *(tail[0] for tail in self._tails))))
        read[model.addresses] = False
        self.inputs = model.graph.unknowns[read[model.graph.unknowns]]
        unit = np.zeros(len(model.addresses), dtype=np.int64)
        unit[model.scopes[model.scopes >= 0]] = np.broadcast_to(model.unit[:, None], model.scopes.shape)[
            model.scopes >= 0
        ]
        self.units = np.concatenate([*(unit[x.states[:, 0]] for x in self._shapes), model.unit[plain]])

    def _first_windows(self) -> np.ndarray:
        """How many values of each state to sum at first: all of them, unless its prior's tail can bound the rest."""
        model, space = self._model, self._space
        plates = [x for x in model.graph.with_role(Role.SAMPLED) if x.variable.name in model.names]
        counts = [x for x in plates if truncation.can_truncate(x.distribution) and x.distribution.name != "dcat"]
        has_tail = space.marks(*(x.addresses for x in counts))[model.addresses]
        if (space.lower[model.addresses] < -(2.0**53)).any():
            raise CannotSum("they have no least value")
        return np.where(has_tail, np.minimum(self._spans, _FIRST_WINDOW), self._spans)

    def _find_shapes(self) -> Iterator[_Shape]:
        """Rows with the same states merge into one factor. Pieces are alike if their factors are, state for state."""
        model, rows = self._model, np.flatnonzero(self._model.scopes[:, 0] >= 0)
        if not len(rows):
            return
        merged, first = classify([*model.scopes[rows].T, model.is_data[rows].astype(int)], len(rows))
        scopes, is_data = model.scopes[rows[first]], model.is_data[rows[first]]
        # Given a continuous child, the states' prior no longer sums to 1.
        others = ~np.isin(np.concatenate([x.nodes.addresses[:, 0] for x in model.factors]), model.addresses)
        informed = np.bincount(merged, (others & ~model.is_data)[rows]) > 0
        kinds = np.where(scopes >= 0, model.variable[scopes], -1)
        table, column = np.zeros((2, len(first)), dtype=np.int64)
        for states, factors, local in alike_pieces(model.piece, scopes, [*kinds.T, is_data + 2 * informed]):
            priors = np.flatnonzero(~is_data[factors[0]]).tolist() if informed[factors[0]].any() else None
            shape = self._shape(states, local, priors)
            for at, (colours, columns) in zip(factors.T, shape.places, strict=True):
                table[at], column[at] = list(self._columns).index(colours), np.arange(columns.start, columns.stop)
            yield shape
        self._table_of[rows], self._column_of[rows] = table[merged], column[merged]

    def _shape(self, states: np.ndarray, scopes: list[Scope], priors: list[int] | None) -> _Shape:
        colours = self._coloured(self._model.variable[states[0]].tolist(), scopes)
        # Numbered by colour, a factor's states are in the order of its table's axes.
        order = np.argsort(colours, kind="stable")
        states, colours, new = states[:, order], sorted(colours), np.argsort(order).tolist()
        scopes = [tuple(sorted(new[x] for x in scope)) for scope in scopes]
        self._colour[states] = colours
        places = []
        for scope in scopes:
            key = tuple(colours[x] for x in scope)
            columns = self._add_columns(key, states[:, scope])[1]
            places.append((key, slice(int(columns[0]), int(columns[-1]) + 1)))
        sizes = self._windows[states].max(axis=0).tolist()

        def planned(some: list[Scope]) -> Elimination:
            if (plan := Elimination.plan(some, sizes, self._limit)) is None:
                raise self._too_many()
            return plan

        alone = None if priors is None else (priors, planned([scopes[k] for k in priors]))
        return _Shape(states, colours, places, planned(scopes), alone)

    def _coloured(self, variables: list[int], scopes: list[Scope]) -> list[int]:
        """Greedily. Each variable has its own colours, so that a switch is not tried at all the values of a count."""
        rivals: list[set[int]] = [set() for _ in variables]
        for scope in scopes:
            for state in scope:
                rivals[state].update(x for x in scope if x < state and variables[x] == variables[state])
        shades: list[int] = []
        for earlier in rivals:
            taken = {shades[x] for x in earlier}
            shades.append(next(shade for shade in count() if shade not in taken))
        return [self._palette.setdefault(key, len(self._palette)) for key in zip(variables, shades, strict=True)]

    def _add_columns(self, colours: Colours, states: np.ndarray) -> tuple[int, np.ndarray]:
        """The table of these colours, and new columns in it for factors over these states."""
        self._columns[colours].append(states)
        self._widths[colours] += len(states)
        return list(self._columns).index(colours), np.arange(self._widths[colours] - len(states), self._widths[colours])

    def _parts(self, table: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each factor with rows in a table: its place, those rows, and their columns."""
        start = 0
        for k, factor in enumerate(self._model.factors):
            rows = np.flatnonzero(self._table_of[start : start + factor.nodes.rows] == table)
            if len(rows):
                yield k, rows, self._column_of[start + rows]
            start += factor.nodes.rows

    def _table(self, number: int, colours: Colours) -> Table:
        rows = [Rows(take(self._model.factors[k].value, some), columns) for k, some, columns in self._parts(number)]
        return Table(self._fuser, rows, self._model.addresses[np.concatenate(self._columns[colours])])

    def _tail_tables(self) -> Iterator[tuple[Table, Colours, np.ndarray]]:
        """The prior probability that a count is above its value, with the table's colours and each column's count."""
        model = self._model
        partly_summed = model.addresses[self._windows < self._spans]
        for number, colours in enumerate(self._columns):
            for k, rows, columns in self._parts(number):
                nodes = model.factors[k].nodes
                own = np.searchsorted(model.addresses, nodes.addresses[rows, 0])
                partial = np.flatnonzero(
                    np.isin(nodes.addresses[rows, 0], partly_summed) & (not model.factors[k].scored)
                )
                for some in (partial[x] for x in groups(self._colour[own[partial]]) if len(x)):
                    counts = nodes.take(rows[some])
                    tail = truncation.log_mass(counts.distribution, counts.parameters, counts.value + 1.0, None)
                    if counts.normalised:
                        tail -= truncation.log_mass(counts.distribution, counts.parameters, counts.lower, counts.upper)
                    states = self._tables[colours].states[columns[some]]
                    yield Table(self._fuser, [Rows(tail, np.arange(len(some)))], states), colours, own[some]

    def _too_many(self) -> CannotSum:
        return CannotSum("they have too many combinations of values")

    def _check_cost(self) -> float:
        """The cells of all the tables for one draw."""
        sizes = self._sizes.tolist()
        cells = sum(
            rows * math.prod(sizes[x] for x in key)
            for key, rows in zip(self._columns, self._rows.tolist(), strict=True)
        )
        cells += sum(len(x.states) * x.elimination.cells([sizes[k] for k in x.colours]) for x in self._shapes)
        if cells > self._limit:
            raise self._too_many()
        return cells

    def __call__(self, given: np.ndarray) -> np.ndarray:
        found, done = np.empty((len(given), len(self.units))), 0
        while done < len(given):
            block = given[done : done + max(1, int(_BLOCK_CELLS / self._check_cost()))]
            values, short = self._summed(block)
            if short.any():
                self._sizes[short] = np.ceil(self._sizes[short] * _WIDENING)
            else:
                found[done : done + len(block)] = values
                done += len(block)
        return found

    def _summed(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns, and marks on the colours whose counts must be summed further."""
        steps = [np.arange(size) for size in self._sizes]
        tables = {key: table(self.inputs, given, [steps[x] for x in key]) for key, table in self._tables.items()}
        tails = self._log_tails(given, steps)
        columns, short = [], np.zeros(len(steps), dtype=bool)
        for shape in self._shapes:
            factors = [tables[key][..., place] for key, place in shape.places]
            least = total = shape.elimination.log_sum(factors)
            if shape.priors:
                prior = shape.priors[1].log_sum([factors[k] for k in shape.priors[0]])
                with np.errstate(invalid="ignore"):
                    least, total = np.minimum(total, prior), total - prior
            columns.append(total)
            if tails is not None:
                # What is left is at most the prior's tail, times 1 for a probability and its peak for a density.
                peak = sum(x.max(axis=tuple(range(x.ndim - 2)), initial=0.0) for x in factors)
                allowed = least - peak + math.log(NEGLIGIBLE / shape.states.shape[1])
                short[self._colour[shape.states[(tails[:, shape.states] > allowed[..., None]).any(axis=0)]]] = True
        return np.concatenate([*columns, *([tables[()]] if () in tables else [])], axis=1), short

    def _log_tails(self, given: np.ndarray, steps: list[np.ndarray]) -> np.ndarray | None:
        """For each draw and state, the most prior probability beyond its window that any values of its parents give."""
        if not self._tails:
            return None
        found = np.full((len(given), len(self._spans)), -np.inf)
        for table, colours, states in self._tails:
            own = self._colour[states[0]]
            tails = table(self.inputs, given, [steps[x][-1:] if x == own else steps[x] for x in colours])
            found[:, states] = tails.max(axis=tuple(range(len(colours))))
        found[:, self._spans <= self._sizes[self._colour]] = -np.inf
        return found
