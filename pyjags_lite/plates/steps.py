"""The steps of a program. Each does the same thing for every one of its rows, on one vector of state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from ..expr import Expr, column, const, load, references, take
from .routine import Routine
from .tables import Cells

Link = int | np.ndarray | Cells  # one address for all rows, one a row, or several a row

ALWAYS, VALUE, GRADIENT = 0, 1, 2  # a program can be asked for its value, its gradient or both


def link(reference: Expr, rows: int) -> Link:
    """The addresses that a load or a pick may touch."""
    if reference.op == "load":
        return reference.data
    starts, counts = (column(arg, rows).astype(np.int64) for arg in reference.args[1:])
    return Cells(reference.data, starts, counts)


def addresses_of(touched: Link, rows: np.ndarray | None = None) -> np.ndarray:
    if isinstance(touched, Cells):
        return (touched if rows is None else touched.take(rows)).shared()[1].flat()[1]
    if isinstance(touched, np.ndarray):
        return touched if rows is None else touched[rows]
    return np.array([touched] if rows is None or len(rows) else [], dtype=np.int64)


def touching(links: Sequence[Link], marked: np.ndarray, rows: int) -> np.ndarray:
    """For each row, whether any of its links reaches a marked address."""
    hit = np.zeros(rows, dtype=bool)
    for touched in links:
        hit |= touched.any(marked) if isinstance(touched, Cells) else marked[touched]
    return hit


class Linked(Protocol):
    """Anything that reads and writes addresses row by row, and so can be put in order."""

    @property
    def rows(self) -> int: ...
    @property
    def reads(self) -> Sequence[Link]: ...
    @property
    def writes(self) -> Sequence[Link]: ...
    def take(self, rows: np.ndarray) -> Self: ...


@dataclass(frozen=True, eq=False)
class Output:
    """Store `value` at `target`, or add it there. With no target, add it to the program's result."""

    target: Expr | None
    value: Expr
    add: bool = False
    part: int = ALWAYS


@dataclass(frozen=True, eq=False)
class Stage:
    """Evaluate expressions and put the results away. No row reads what another writes, unless in a `Recursion`."""

    rows: int
    outputs: tuple[Output, ...]

    @staticmethod
    def storing(addresses: np.ndarray, value: Expr | float) -> Stage:
        return Stage(len(addresses), (Output(load(addresses), const(value)),))

    @staticmethod
    def summing(rows: int, value: Expr) -> Stage:
        return Stage(rows, (Output(None, value, add=True),))

    @cached_property
    def references(self) -> list[Expr]:
        offsets = [out.target.args[0] for out in self.outputs if out.target is not None and out.target.args]
        return references(*(out.value for out in self.outputs), *offsets)

    @cached_property
    def reads(self) -> list[Link]:
        return [link(reference, self.rows) for reference in self.references]

    @cached_property
    def writes(self) -> list[Link]:
        return [link(out.target, self.rows) for out in self.outputs if out.target is not None]

    def take(self, rows: np.ndarray) -> Stage:
        outputs = [
            replace(out, target=None if out.target is None else take(out.target, rows), value=take(out.value, rows))
            for out in self.outputs
        ]
        return Stage(len(rows), tuple(outputs))


@dataclass(frozen=True, eq=False)
class Invoke:
    """Call a routine for each row. A row's outputs are neighbours, and `work` is the address of its scratch room."""

    routine: Routine
    inputs: tuple[Cells, ...]
    output: Cells
    work: int
    part: int = ALWAYS

    @property
    def rows(self) -> int:
        return len(self.output.starts)

    @property
    def reads(self) -> Sequence[Link]:
        return self.inputs

    @property
    def writes(self) -> Sequence[Link]:
        return (self.output,)

    def take(self, rows: np.ndarray) -> Invoke:
        return replace(self, inputs=tuple(cells.take(rows) for cells in self.inputs), output=self.output.take(rows))


L = TypeVar("L", bound=Linked)


@dataclass(frozen=True, eq=False)
class Recursion(Generic[L]):
    """Steps that feed each other. Each row of `runs` is (step, first row, end row), in a valid order."""

    steps: tuple[L, ...]
    runs: np.ndarray


Step = Stage | Invoke
Program = list[Stage | Invoke | Recursion[Step]]


def members(item: L | Recursion[L]) -> tuple[L, ...]:
    return item.steps if isinstance(item, Recursion) else (item,)
