"""A model's variables, and the relations that define their elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..draws import element_names
from ..errors import ModelError, Span
from ..expr import Expr, const
from ..plates.space import Space
from ..plates.tables import Cells
from ..syntax import ast

MOST_CELLS = 200_000_000  # in one array, and passes of one loop nest


def refuse_if_huge(count: float, what: str, span: Span | None) -> None:
    if count > MOST_CELLS:
        raise ModelError(f"{what} would number {count:,.0f}, and the limit is {MOST_CELLS:,}.", span)


@dataclass(frozen=True)
class Rows:
    """The passes of a nest of loops: each counter's value in each."""

    count: int = 1
    counters: dict[str, np.ndarray] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(len(rows), {name: values[rows] for name, values in self.counters.items()})

    def where(self, row: int) -> str:
        """Such as " when i = 3, j = 1"."""
        values = ", ".join(f"{name} = {values[row]}" for name, values in self.counters.items())
        return f" when {values}" if values else ""


@dataclass(eq=False)
class Statement:
    """A relation with its loops. `cells` are the positions in its variable that each pass defines."""

    relation: ast.Relation
    loops: tuple[ast.Loop, ...]
    rows: Rows = field(init=False)
    cells: Cells = field(init=False)
    dims: np.ndarray = field(init=False)

    @property
    def name(self) -> str:
        return self.relation.target.name


def statements_of(block: Sequence[ast.Statement], loops: tuple[ast.Loop, ...] = ()) -> Iterator[Statement]:
    for statement in block:
        if isinstance(statement, ast.Loop):
            yield from statements_of(statement.body, (*loops, statement))
        else:
            yield Statement(statement, loops)


@dataclass(eq=False)
class Variable:
    """Cells are 0-based column-major positions. `data` has NaN where nothing was given."""

    space: Space
    name: str
    shape: tuple[int, ...]
    data: np.ndarray | None = None
    statements: list[Statement] = field(default_factory=list)
    scalar: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def given(self) -> np.ndarray:
        return np.zeros(self.size, dtype=bool) if self.data is None else ~np.isnan(self.data)

    @cached_property
    def related(self) -> np.ndarray:
        """The cells that a relation defines."""
        return np.zeros(self.size, dtype=bool)

    @property
    def drawn(self) -> bool:
        """Whether it has a `~` relation."""
        return any(isinstance(statement.relation, ast.Stochastic) for statement in self.statements)

    @property
    def observed(self) -> np.ndarray:
        """The cells that have both data and a `~` relation."""
        return self.given & self.related if self.drawn else np.zeros(self.size, dtype=bool)

    @cached_property
    def addresses(self) -> np.ndarray:
        """Plain data get addresses only if a stochastic index or a monitor needs them."""
        addresses = self.space.allocate(self.size)
        if self.data is not None:
            fixed = self.given if self.statements else slice(None)
            self.space.fix(addresses[fixed], self.data[fixed])
        return addresses

    @property
    def placed(self) -> bool:
        return "addresses" in self.__dict__

    def read(self, cells: np.ndarray) -> Expr:
        if self.data is not None and not self.statements:
            return const(self.data[cells])
        return self.space.load(self.addresses[cells])

    def element(self, cell: int) -> str:
        return element_names(self.name, self.shape, np.array([cell]))[0]

    def definer(self, cell: int) -> tuple[Statement, int] | None:
        """The statement that defines a cell, and the pass in which it does."""
        for statement in self.statements:
            if hasattr(statement, "cells"):
                rows, cells = statement.cells.flat()
                if len(found := np.flatnonzero(cells == cell)):
                    return statement, int(rows[found[0]])
        return None

    @staticmethod
    def over(space: Space, name: str, shape: tuple[int, ...], addresses: np.ndarray) -> Variable:
        """Existing cells, such as a function's result, made indexable."""
        variable = Variable(space, name, shape)
        variable.__dict__.update(addresses=addresses, related=np.ones(len(addresses), dtype=bool))
        variable.__dict__.update(given=variable.related)
        return variable
