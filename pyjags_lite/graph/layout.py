"""Expand loops, find the size of each variable, and check that no element is defined twice."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ModelError
from ..expr import column
from ..plates.tables import Cells, expand, starts_of
from ..syntax import ast
from .names import Names, Unsized
from .references import check_range, check_rank
from .scope import Scope
from .subscripts import Axis, select
from .variables import Rows, Statement, Variable, refuse_if_huge
from .words import at, others, shape_words

Measure = Callable[[Statement], np.ndarray]  # the dimensions of a statement's right side, at their largest


class Overlap(NamedTuple):
    """Cells that have both a `<-` and a `~`, and the error to raise unless that is a data transformation."""

    computing: Statement
    drawing: Statement
    cells: np.ndarray
    error: ModelError


def inputs(statement: Statement, sized: Container[str] = ()) -> set[str]:
    """The variables that a statement reads."""
    found: set[str] = set()
    counters: set[str] = set()
    for loop in statement.loops:
        found |= {name.name for name in ast.names_in(loop.values, sized=sized)} - counters
        counters.add(loop.counter)
    read = ast.names_in(*statement.relation.right_side, *(statement.relation.target.subscripts or ()), sized=sized)
    return found | ({name.name for name in read} - counters)


class Layout:
    def __init__(self, names: Names, declarations: dict[str, ast.Target], measure: Measure) -> None:
        self._names, self._declarations, self._measure = names, declarations, measure
        self._passes: dict[int, Rows] = {}
        self._overlaps: list[Overlap] = []

    def _rows(self, loops: Sequence[ast.Loop]) -> Rows:
        rows = Rows()
        for loop in loops:
            if rows.count and id(loop) not in self._passes and not loop.counter:
                self._passes[id(loop)] = self._branch(rows, loop.values)
            elif rows.count and id(loop) not in self._passes:
                axis = Scope(self._names, rows).axis(loop.values, "A loop's bound")
                counts = np.ones(rows.count, dtype=np.int64) if axis.counts is None else axis.counts
                refuse_if_huge(counts.sum(dtype=float), "The passes of this loop", loop.values.span)
                outer, place = expand(counts)
                self._passes[id(loop)] = Rows(
                    len(outer), rows.take(outer).counters | {loop.counter: axis.at(outer, place)}
                )
            rows = self._passes[id(loop)] if rows.count else rows
        return rows

    def _branch(self, rows: Rows, test: ast.Expression) -> Rows:
        holds = Scope(self._names, rows).scalar(test, "The condition of an if")
        if not holds.constant or np.isnan(holds.data).any():
            raise ModelError(
                f"The condition of an if must be fixed by the data, but {test.span.text} "
                f"{'is undefined' if holds.constant else 'depends on an unknown'}.",
                test.span,
                "To choose between two values as the chain runs, write ifelse(test, a, b).",
            )
        return rows.take(np.flatnonzero(column(holds, rows.count)))

    def declared_shape(self, name: str) -> tuple[int, ...] | None:
        """The size that `var` gives, checked against the data."""
        declaration = self._declarations.get(name)
        if declaration is None:
            return None
        shape = []
        for size in declaration.subscripts or ():
            axis = None if size is None else Scope(self._names, Rows()).axis(size, f"A size of {name}")
            if axis is None or axis.counts is not None or axis.first[0] < 0:
                raise ModelError(f"Each declared size of {name} must be one number, 0 or more.", declaration.span)
            shape.append(int(axis.first[0]))
        given = self._names.variables.get(name)
        if given and [n for n in given.shape if n != 1] != [n for n in shape if n != 1]:
            raise ModelError(
                f"{name} is declared with {shape_words(shape)}, but has {shape_words(given.shape)} in the data.",
                declaration.span,
            )
        if given and shape:
            given.shape = tuple(shape)
        return tuple(shape) or (1,)

    def place(self, group: dict[str, list[Statement]]) -> list[Overlap]:
        """Lay out variables that depend on each other. A size that comes from a right side may have to wait."""
        waiting, scalars, self._overlaps = dict(group), False, []
        while waiting:
            stuck = []
            for name, statements in list(waiting.items()):
                try:
                    self._place(name, statements, scalars)
                    del waiting[name]
                except Unsized as unsized:
                    stuck.append(unsized.args[0])
            if stuck and len(waiting) == len(group) and scalars:
                raise ModelError(
                    f"The size of {stuck[0].span.text} is needed here, but depends on this relation.",
                    stuck[0].span,
                    "Loop bounds and indices on the left must be fixed by the data. `var` can declare a size.",
                )
            # Bare names that wait for each other are scalars on a cycle, which is reported once they are built.
            scalars, group = len(waiting) == len(group), dict(waiting)
        return self._overlaps

    def _targets(self, name: str, statements: list[Statement]) -> dict[Statement, list[Axis | None]]:
        targets = {}
        for statement in statements:
            statement.rows = self._rows(statement.loops)
            target = statement.relation.target
            if name in statement.rows.counters:
                raise ModelError(f"{name} is the counter of a loop, so it cannot be defined inside it.", target.span)
            if statement.rows.count:
                scope = Scope(self._names, statement.rows)
                targets[statement] = [
                    None if x is None else scope.axis(x, f"An index on the left of {name}")
                    for x in target.subscripts or ()
                ]
        return targets

    def _place(self, name: str, statements: list[Statement], scalars: bool) -> None:
        shape = self.declared_shape(name)
        variable = self._names.variables.get(name)
        targets = self._targets(name, statements)
        if variable is None and (targets or shape):
            shape = shape or self._extent(targets, scalars)
            refuse_if_huge(math.prod(map(float, shape)), f"The elements of {name}", statements[0].relation.target.span)
            variable = self._names.variables[name] = Variable(self._names.space, name, shape, statements=statements)
        if variable is not None:
            variable.scalar = variable.size == 1 and not any(targets.values())
            for statement, axes in targets.items():
                with at(statement.relation.target.span):
                    self._claim(variable, statement, axes)
            gaps = np.flatnonzero(~variable.related & ~variable.given)
            variable.space.fix(variable.addresses[gaps], math.nan)
        self._names.pending.discard(name)

    def place_dummy(self, name: str, uses: list[Statement]) -> None:
        """Give cells to a variable that stands inside `D(,)` or `F()`. Many relations may name the same one."""
        if name in self._names.variables or name in self._names.pending:
            raise ModelError(
                f"{name} stands for the values that a solver tries, so it cannot also be data or be defined.",
                uses[0].relation.span,
                "Give one of them another name.",
            )
        if targets := self._targets(name, uses):
            shape = self._extent(targets, scalars=True)
            refuse_if_huge(math.prod(map(float, shape)), f"The elements of {name}", uses[0].relation.span)
            variable = self._names.variables[name] = Variable(self._names.space, name, shape)
            variable.related[:] = True
            self._names.dummies[name] = variable.addresses

    def _extent(self, targets: dict[Statement, list[Axis | None]], scalars: bool) -> tuple[int, ...]:
        """The largest index on the left in each dimension, or else the size of the right side."""
        ranks = {len(axes): statement for statement, axes in targets.items() if axes}
        if len(ranks) > 1:
            first, second = (statement.relation.target.span for statement in list(ranks.values())[:2])
            raise ModelError(
                f"{second.text} has a different number of indices from {first.text} on line {first.line}.", second
            )
        if not ranks:
            return (1,) if scalars else tuple(self._measure(next(iter(targets))).tolist())
        extents = np.zeros(next(iter(ranks)), dtype=np.int64)
        for axes in targets.values():
            for k, axis in enumerate(axes):
                extents[k] = max(extents[k], 0 if axis is None else max(1, axis.extremes()[1].max()))
        for statement, axes in targets.items():
            if axes and not extents.all():
                sizes = [n for n in self._measure(statement).tolist() if n != 1]
                free = [
                    k
                    for k, axis in enumerate(axes)
                    if axis is None or (axis.counts is not None and axis.counts.max() > 1)
                ]
                for k, size in zip(free, sizes + [1] * len(free), strict=False):
                    extents[k] = extents[k] or size
        return tuple(extents.tolist())

    def _claim(self, variable: Variable, statement: Statement, given: list[Axis | None]) -> None:
        target, rows = statement.relation.target, statement.rows
        if given:
            check_rank(variable, len(given), target.span)
        axes = []
        for k, extent in enumerate(variable.shape):
            axis = given[k] if given else None
            if axis and target.subscripts and (subscript := target.subscripts[k]):
                check_range(Scope(self._names, rows), variable, k, axis, subscript, target.span)
            axes.append(axis or Axis.whole(rows.count, extent))
        cells, owner, statement.dims = select(variable.shape, axes, np.arange(rows.count))
        marked = np.zeros(variable.size, dtype=bool)
        marked[cells] = True
        if marked.sum() < len(cells):
            raise _twice_here(variable, statement, cells, owner)
        for earlier in variable.statements if (marked & variable.related).any() else ():
            if hasattr(earlier, "cells") and len(shared := np.flatnonzero(np.isin(cells, earlier.cells.addresses))):
                error = _twice(variable, earlier, statement, cells[shared], owner[shared[0]])
                if type(earlier.relation) is type(statement.relation):
                    raise error
                computing, drawing = sorted([earlier, statement], key=lambda x: isinstance(x.relation, ast.Stochastic))
                self._overlaps.append(Overlap(computing, drawing, cells[shared], error))
        variable.related |= marked
        sizes = statement.dims.prod(axis=1)
        statement.cells = Cells(cells, starts_of(sizes), sizes)


def _twice(variable: Variable, earlier: Statement, statement: Statement, cells: np.ndarray, row: int) -> ModelError:
    rows, defined = earlier.cells.flat()
    first = f"on line {earlier.relation.span.line}{earlier.rows.where(rows[np.argmax(defined == cells[0])])}"
    second = f"here{statement.rows.where(row)}"
    return ModelError(
        f"{variable.element(cells[0])} is defined twice: {first}, and {second}.{others(len(cells))}",
        statement.relation.target.span,
        "Each element takes one relation, so leave it out of one of them, or use another name.",
    )


def _twice_here(variable: Variable, statement: Statement, cells: np.ndarray, owner: np.ndarray) -> ModelError:
    repeated = np.flatnonzero(np.bincount(cells) > 1)
    first, second = (statement.rows.where(row) for row in owner[cells == repeated[0]][:2])
    return ModelError(
        f"{variable.element(repeated[0])} is defined twice: here{first}, and again{second}.{others(len(repeated))}",
        statement.relation.target.span,
        "A relation is a definition, so it cannot add to its own value. Use sum(), or an index for each step."
        if variable.name in inputs(statement)
        else "Index it by the loop's counter, or move it out of the loop.",
    )
