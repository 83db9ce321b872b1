"""The addresses of a model's state, and what is known about each before any chain runs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..expr import DUMP, NOWHERE, Expr, const, evaluate, load, pick, take
from ..native.forks import ModelLock
from .interpret import interpret
from .routine import Routine
from .steps import Invoke, Link, Stage, Step, addresses_of
from .tables import Cells, starts_of

PADDING = 16  # vector loads may run past the last address

_COLUMNS: dict[str, tuple[Any, Any]] = {
    "values": (float, 0.0),
    "known": (bool, False),
    "lower": (float, -math.inf),
    "upper": (float, math.inf),
    "whole": (bool, False),
    "owner": (np.int32, -1),
    "row": (np.int32, 0),
}


class Space:
    """Cells are only ever added, so a chain's state is `values` with the chain's own numbers written over it.

    A cell is `known` (a constant), or computed by row `row` of `definitions[owner]`, or neither: a stochastic node or
    scratch room.
    """

    values: np.ndarray
    known: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    whole: np.ndarray
    owner: np.ndarray
    row: np.ndarray

    def __init__(self) -> None:
        self.size = 0
        self.lock = ModelLock()  # held by whoever adds cells once chains exist
        self.definitions: list[Step] = []
        self.kept: set[int] = set()  # definitions that exist to be stored, and are never worth inlining
        self.probability_vectors: dict[int, np.ndarray] = {}
        for name, (dtype, _) in _COLUMNS.items():
            setattr(self, name, np.zeros(0, dtype=dtype))
        self.allocate(2)
        self.fix(np.array([NOWHERE]), math.nan)

    def allocate(self, count: int) -> np.ndarray:
        """New cells. A gap follows them, so that code never depends on which blocks happen to be neighbours."""
        first, end = self.size, self.size + count + 1
        for name, (dtype, blank) in _COLUMNS.items():
            table = getattr(self, name)
            if end + PADDING > len(table):
                table = np.zeros(2 * end + 1024, dtype=dtype)  # untouched pages cost nothing
                table[:first] = getattr(self, name)[:first]
                setattr(self, name, table)
            if blank:
                table[first:end] = blank
        self.size = end
        return np.arange(first, first + count)

    def state(self, earlier: np.ndarray | None = None) -> np.ndarray:
        """A chain's state: a new one, or an earlier one lengthened to hold the cells added since."""
        if earlier is not None and len(earlier) == self.size + PADDING:
            return earlier
        state = self.values[: self.size + PADDING].copy()
        if earlier is not None:
            state[: len(earlier) - PADDING] = earlier[:-PADDING]
        return state

    def marks(self, *links: Link) -> np.ndarray:
        marked = np.zeros(self.size, dtype=bool)
        for touched in links:
            marked[addresses_of(touched)] = True
        marked[: DUMP + 1] = False
        return marked

    def fix(self, addresses: np.ndarray, values: Any) -> None:
        """Make cells constant."""
        missing = np.isnan(values)
        self.values[addresses], self.known[addresses], self.owner[addresses] = values, True, -1
        self.lower[addresses] = np.where(missing, -math.inf, values)
        self.upper[addresses] = np.where(missing, math.inf, values)
        self.whole[addresses] = missing | (values == np.floor(values))

    def bound(self, addresses: np.ndarray, lower: Any, upper: Any, whole: bool) -> None:
        self.lower[addresses], self.upper[addresses], self.whole[addresses] = lower, upper, whole

    def _range(self, addresses: Any) -> tuple[tuple[float, float], bool]:
        if isinstance(addresses, int):
            return (float(self.lower[addresses]), float(self.upper[addresses])), bool(self.whole[addresses])
        return (float(self.lower[addresses].min()), float(self.upper[addresses].max())), bool(
            self.whole[addresses].all()
        )

    def load(self, addresses: Any) -> Expr:
        """The value of cells, as a constant if they all are."""
        if self.known[addresses].all():
            return const(self.values[addresses])
        return load(addresses, *self._range(addresses))

    def pick(self, table: np.ndarray, offset: Expr, start: Any, count: Any) -> Expr:
        chosen = pick(table, offset, start, count, *self._range(table))
        return self.load(chosen.data) if chosen.op == "load" else chosen

    def all_known(self, step: Step) -> np.ndarray:
        """For each row of a step, whether all that it reads is constant."""
        rows = np.ones(step.rows, dtype=bool)
        for touched in step.reads:
            if isinstance(touched, Cells):
                places = Cells(np.arange(len(touched.addresses)), touched.starts, touched.counts)
                rows &= ~places.any(~self.known[touched.addresses])
            else:
                rows &= self.known[touched]
        return rows

    def define(self, addresses: np.ndarray, value: Expr, keep: bool = False) -> None:
        """Make cells deterministic. The rows that read only constants become constants."""
        stage = Stage.storing(addresses, value)
        fixed = np.zeros(stage.rows, dtype=bool) if value.random else self.all_known(stage)
        if fixed.any():
            rows = np.flatnonzero(fixed)
            self.fix(
                addresses[rows], evaluate([value if fixed.all() else take(value, rows)], self.values, len(rows))[0]
            )
            stage, addresses = stage.take(np.flatnonzero(~fixed)), addresses[~fixed]
        if len(addresses):
            self.bound(addresses, value.lower, value.upper, value.whole)
            self._own(stage, addresses, np.arange(len(addresses)), keep or value.random)

    def _own(self, step: Step, addresses: np.ndarray, rows: np.ndarray, keep: bool) -> None:
        self.owner[addresses], self.row[addresses] = len(self.definitions), rows
        if keep:
            self.kept.add(len(self.definitions))
        self.definitions.append(step)

    def store(self, value: Expr, rows: int, keep: bool = False) -> np.ndarray:
        """The addresses at which an expression's rows can be read: its own, or those of a new hidden plate."""
        if value.op == "load":
            return np.broadcast_to(value.data, rows)
        addresses = self.allocate(rows if value.varies else 1)
        self.define(addresses, value, keep)
        return np.broadcast_to(addresses, rows)

    def prepare(self, routine: Routine, inputs: tuple[Cells, ...], sizes: np.ndarray) -> Invoke:
        """A call of a routine, with new cells for its results and its scratch room."""
        output = Cells(self.allocate(int(sizes.sum())), starts_of(sizes), sizes)
        return Invoke(routine, inputs, output, int(self.allocate(routine.scratch(inputs) + 1)[0]))

    def invoke(self, routine: Routine, inputs: tuple[Cells, ...], sizes: np.ndarray, whole: bool) -> np.ndarray:
        """The addresses of a routine's results, `sizes` of them a row."""
        step = self.prepare(routine, inputs, sizes)
        row, addresses = step.output.flat()
        if not routine.random and self.all_known(step).all():
            interpret([step], self.values)
            self.fix(addresses, self.values[addresses])
        else:
            self.whole[addresses] = whole
            self._own(step, addresses, row, keep=True)
        return addresses

    def sums_to_one(self, addresses: np.ndarray) -> bool:
        """Whether these are just the elements of one unknown probability vector."""
        vector = self.probability_vectors.get(int(addresses[0]))
        return vector is not None and np.array_equal(vector, addresses)
