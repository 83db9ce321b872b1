"""Give the value of a model's expressions for every pass of their loops."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import ModelError, Span, did_you_mean
from ..expr import Expr, column, const, maximum, where
from ..library import DISTRIBUTIONS, find_function, function_names
from ..plates.tables import classify, expand
from ..plates.tensor import ShapeError, Tensor
from ..syntax import ast
from .names import Names, Unsized
from .subscripts import Axis, choose, distinct_rows, select
from .variables import Rows, Variable, refuse_if_huge, shape_words

Value = Expr | Tensor
_PADDING = {"sum": 0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}  # stands in beyond a stochastic range
_MOST_CAUSES = 6


def number_words(value: float) -> str:
    return "missing (NA)" if value != value else f"{value:.10g}".replace("inf", "Inf")


def others(count: int) -> str:
    return f" The same goes for {count - 1:,} more." if count > 1 else ""


def without_ones(dims: np.ndarray) -> np.ndarray:
    """Each row's extents other than 1, moved to the front, and padded with 1 to a common width."""
    ordered = np.take_along_axis(dims, np.argsort(dims == 1, axis=1, kind="stable"), axis=1)
    return ordered[:, : max(1, int((dims != 1).sum(axis=1).max(initial=0)))]


def differing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The rows in which two tables of dimensions differ, extents of 1 apart."""
    a, b = without_ones(a), without_ones(b)
    a, b = (np.pad(x, ((0, 0), (0, max(a.shape[1], b.shape[1]) - x.shape[1])), constant_values=1) for x in (a, b))
    return (a != b).any(axis=1)


@contextmanager
def at(span: Span, what: str = "") -> Iterator[None]:
    """Give a place in the source to errors that arise without one."""
    try:
        yield
    except ShapeError as error:
        raise ModelError(f"The arguments of {what or span.text} do not fit: {error}.", span) from None
    except ModelError as error:
        raise error if error.span else ModelError(error.message, span, error.hint) from None


@dataclass(frozen=True)
class Scope:
    names: Names
    rows: Rows
    trace: list[tuple[Variable, np.ndarray]] | None = None  # collects what is read, to explain a fault

    def take(self, rows: np.ndarray) -> Scope:
        return self if len(rows) == self.rows.count else replace(self, rows=self.rows.take(rows))

    def tensor(self, value: Value) -> Tensor:
        return Tensor.of(self.names.space, value, self.rows.count)

    def value(self, node: ast.Expression, padding: float | None = None) -> Value:
        if isinstance(node, ast.Number):
            return const(node.value)
        if isinstance(node, ast.Name) and node.name in self.rows.counters:
            return const(self.rows.counters[node.name])
        if isinstance(node, ast.Chain):
            result, left = self.value(node.first), node.first.span
            for operator, operand in node.rest:
                span = replace(left, end=operand.span.end)
                result = self.apply(operator, [result, self.value(operand)], span, [left, operand.span])
                left = span
            return result
        with at(node.span):
            return _simplest(self._call(node) if isinstance(node, ast.Call) else self._reference(node, padding))

    def scalar(self, node: ast.Expression, role: str) -> Expr:
        value = self.value(node)
        if isinstance(value, Tensor):
            shape = value.dims[value.which[np.argmax(value.sizes[value.which] != 1)]]
            raise ModelError(f"{role} must be a single number, but {node.span.text} has {shape_words(shape)}.", node.span,
                             "Give it an index, inside a for loop.")  # fmt: skip
        return value

    def _call(self, node: ast.Call) -> Value:
        if node.keywords:
            raise ModelError(f"{node.name} takes no named arguments.", node.span)
        if node.name == ":":
            return self._vector(self._range(node, "A range"))
        if node.name in ("length", "dim") and len(node.arguments) == 1:
            dims = self._dimensions(node.arguments[0])
            if node.name == "length":
                return const(dims.prod(axis=1))
            which, first = classify(dims.T, len(dims))
            return Tensor(self.names.space, const(dims[first].ravel()), np.full((len(first), 1), dims.shape[1]), which)
        if (
            node.name == "mean"
            and len(node.arguments) == 1
            and (length := self._random_length(node.arguments[0])) is not None
        ):
            return self.tensor(self.value(node.arguments[0], 0.0)).sum() / length
        values = [self.value(argument, _PADDING.get(node.name)) for argument in node.arguments]
        return self.apply(node.name, values, node.span, [argument.span for argument in node.arguments])

    def apply(self, name: str, values: list[Value], span: Span, spans: list[Span]) -> Value:
        function = find_function(name)
        if function is None:
            hint = f"{name} is a distribution: write node ~ {name}(...)." if name in DISTRIBUTIONS else ""
            raise ModelError(f"There is no function called {name}.", span, hint or did_you_mean(name, function_names()))
        if function.winbugs:
            self.names.dialect.allow(span, f"the function {name}")
        fewest, most = function.arity
        if not fewest <= len(values) <= most:
            wanted = (
                f"{fewest}" if fewest == most else f"at least {fewest}" if len(values) < fewest else f"at most {most}"
            )
            raise ModelError(f"{name} takes {wanted} argument(s), but is given {len(values)}.", span)
        arrays = [(x, place) for x, place in zip(values, spans, strict=True) if isinstance(x, Tensor)]
        if function.elementwise and not arrays:
            return const(function.formula(*values))
        with at(span, name):
            if not function.elementwise:
                return _simplest(function.formula(*map(self.tensor, values)))
            (first, first_place), dims = arrays[0], arrays[0][0].dims[arrays[0][0].which]
            for other, place in arrays[1:]:
                both = (first.sizes[first.which] != 1) & (other.sizes[other.which] != 1)
                if len(bad := np.flatnonzero(both & differing(dims, other.dims[other.which]))):
                    raise ShapeError(f"{first_place.text} has {shape_words(dims[bad[0]])} and {place.text} has "
                                     f"{shape_words(other.dims[other.which[bad[0]]])}{self.rows.where(bad[0])}")  # fmt: skip
            if len(arrays) > 1:
                values = [replace(x, dims=without_ones(x.dims)) if isinstance(x, Tensor) else x for x in values]
            return first.map(function.formula, *values)

    def _vector(self, axis: Axis) -> Tensor:
        assert axis.counts is not None
        which, first = distinct_rows([axis], self.rows.count, axis.first)
        refuse_if_huge(axis.counts[first].sum(dtype=float), "The elements of this range", None)
        row, place = expand(axis.counts[first])
        return Tensor(self.names.space, const(axis.at(first[row], place)), axis.counts[first, None], which)

    def _whole(self, value: Expr, node: ast.Expression, role: str, owners: np.ndarray) -> np.ndarray:
        """The integers that a subscript or a loop bound must be. `owners` has the row of each."""
        if not value.constant:
            raise ModelError(f"{role} must be fixed by the data, but {node.span.text} depends on an unknown.", node.span,
                             "Loop up to a fixed maximum, and switch terms off with step() or ifelse().")  # fmt: skip
        numbers = column(value, len(owners))
        if not (value.whole and value.lower > -1e15 and value.upper < 1e15):
            with np.errstate(invalid="ignore"):
                bad = np.flatnonzero(~(abs(numbers - np.round(numbers)) < 1e-9) | (abs(numbers) >= 1e15))
            if len(bad):
                row, size = owners[bad[0]], "" if abs(numbers[bad[0]]) < 1e15 else " of a usable size"
                raise ModelError(f"{role} must be a whole number{size}, but {node.span.text} is {number_words(numbers[bad[0]])}"
                                 f"{self.rows.where(row)}.{self.causes(node, row)}{others(len(bad))}", node.span)  # fmt: skip
        return np.rint(numbers).astype(np.int64)

    def _range(self, node: ast.Call, role: str) -> Axis:
        every = np.arange(self.rows.count)
        first, last = (self._whole(self.scalar(end, "The end of a range"), end, role, every) for end in node.arguments)
        return Axis(first, np.maximum(last - first + 1, 0))

    def axis(self, node: ast.Expression, role: str, value: Value | None = None) -> Axis:
        """A subscript, or a loop's values, that must be fixed."""
        if _is_range(node):
            return self._range(node, role)  # type: ignore[arg-type]
        value = self.value(node) if value is None else value
        if isinstance(value, Expr):
            return Axis(self._whole(value, node, role, np.arange(self.rows.count)))
        value = value.settled().take(np.arange(self.rows.count))
        owners = np.repeat(classify([value.which], value.rows)[1], value.sizes)
        return Axis(value.starts[value.which], value.sizes[value.which], self._whole(value.expr, node, role, owners))

    def variable(self, node: ast.Name) -> Variable:
        if node.name in self.names.variables:
            return self.names.variables[node.name]
        if node.name in self.names.pending:
            raise Unsized(node)
        known = [*self.names.variables, *self.names.pending, *self.names.offered]
        hint = did_you_mean(node.name, known) or "Supply it as data, or define it in the model with ~ or <-."
        raise ModelError(f"{node.name} is not in the data, and the model does not define it.", node.span, hint)

    def _base(self, node: ast.Expression) -> tuple[Variable, np.ndarray]:
        """What is being indexed, and each row's offset in it."""
        if isinstance(node, ast.Name) and node.name not in self.rows.counters:
            return self.variable(node), np.zeros(self.rows.count, dtype=np.int64)
        tensor = self.tensor(self.value(node)).settled()
        return Variable.over(self.names.space, node.span.text, tensor.shape, tensor.addresses), tensor.starts[
            tensor.which
        ]

    def _dimensions(self, node: ast.Expression) -> np.ndarray:
        """Found without reading any value, so gaps and unknowns do no harm."""
        if isinstance(node, ast.Name) and node.name not in self.rows.counters:
            return np.tile(self.variable(node).shape, (self.rows.count, 1))
        if isinstance(node, ast.Index):
            subscripts = self._subscripts(node, self._base(node.base)[0])
            counts = [
                x.counts if isinstance(x, Axis) else x.length.data if isinstance(x, Tensor) else None
                for x in subscripts
            ]
            return np.column_stack([np.broadcast_to(1 if n is None else n, self.rows.count) for n in counts]).astype(
                np.int64
            )
        tensor = self.tensor(self.value(node))
        return tensor.dims[tensor.which]

    def _whole_axis(self, extent: int) -> Axis:
        return Axis(np.ones(self.rows.count, dtype=np.int64), np.full(self.rows.count, extent))

    def _random_ends(self, node: ast.Expression | None) -> list[Expr] | None:
        if not _is_range(node):
            return None
        ends = [self.scalar(end, "The end of a range") for end in node.arguments]  # type: ignore[union-attr]
        return None if ends[0].constant and ends[1].constant else ends

    def _random_length(self, node: ast.Expression) -> Expr | None:
        ranges = [self._random_ends(x) for x in node.subscripts] if isinstance(node, ast.Index) else []
        return next((maximum(ends[1] - ends[0] + 1.0, 0.0) for ends in ranges if ends), None)

    def _subscripts(self, node: ast.Index, variable: Variable, padded: bool = False) -> list[Axis | Value]:
        check_rank(variable, len(node.subscripts), node.span)
        found: list[Axis | Value] = []
        for k, subscript in enumerate(node.subscripts):
            if subscript is None or (padded and self._random_ends(subscript)):
                found.append(self._whole_axis(variable.shape[k]))
                continue
            value = None if _is_range(subscript) else self.value(subscript)
            if value is not None and not (value.expr if isinstance(value, Tensor) else value).constant:
                found.append(value)
                continue
            found.append(axis := self.axis(subscript, f"An index of {variable.name}", value))
            self.check_range(variable, k, axis, subscript, node.span)
        return found

    def _reference(self, node: ast.Name | ast.Index, padding: float | None) -> Value:
        if isinstance(node, ast.Name):
            variable = self.variable(node)
            if variable.size == 1:
                return self._read(variable, np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.int64), node)
            node = ast.Index(node, (None,) * len(variable.shape), span=node.span)
        variable, offsets = self._base(node.base)
        subscripts = self._subscripts(node, variable, padding is not None)
        if padding is not None and any(map(self._random_ends, node.subscripts)):
            return self._padded(node, self._block(node, variable, subscripts, offsets), padding)
        vectors = [k for k, x in enumerate(subscripts) if isinstance(x, Tensor)]
        if not vectors:
            return self._block(node, variable, subscripts, offsets)
        index = self.tensor(subscripts[vectors[0]]).separate()  # type: ignore[arg-type]
        subscripts[vectors[0]] = self._whole_axis(variable.shape[vectors[0]])
        if len(vectors) > 1 or sum(isinstance(x, Axis) and x.counts is not None for x in subscripts) > 1:
            raise ModelError(
                "Beside a vector of stochastic indices, the other indices must be single numbers.", node.span
            )
        options = self.tensor(self._block(node, variable, subscripts, offsets))
        return replace(index, expr=options.take(expand(index.sizes)[0]).element(index.expr - 1.0))

    def _padded(self, node: ast.Index, block: Value, padding: float) -> Value:
        """A whole vector with `padding` outside a stochastic range."""
        free = [x for x in node.subscripts if x is None or _is_range(x)]
        if len(free) > 1:
            raise ModelError("Beside a stochastic range, the other indices must be single numbers.", node.span)
        first, last = self._random_ends(free[0])  # type: ignore[misc]
        block = self.tensor(block)
        place = block.literal(np.arange(1, block.shape[0] + 1))
        outside = where((last < first) | ((first >= 1.0) & (last <= block.length)), padding, math.nan)
        return where((place >= first) & (place <= last), block, outside) + where(outside <= math.inf, 0.0, math.nan)

    def _block(self, node: ast.Index, variable: Variable, subscripts: list[Any], offsets: np.ndarray) -> Value:
        if any(isinstance(x, Expr) for x in subscripts):
            self.names.indices += [
                (self, node, k, x, variable) for k, x in enumerate(subscripts) if isinstance(x, Expr)
            ]
            block = choose(variable, subscripts, offsets)
            return block._for_rows(block.expr) if (block.sizes == 1).all() else block.dropped()
        if all(axis.counts is None for axis in subscripts):
            every = np.arange(self.rows.count)
            return self._read(variable, select(variable.shape, subscripts, every)[0] + offsets, every, node)
        which, first = distinct_rows(subscripts, self.rows.count, offsets)
        cells, owner, dims = select(variable.shape, subscripts, first)
        if offsets.any():
            cells += offsets[first][owner]
        return Tensor(self.names.space, self._read(variable, cells, first[owner], node), dims, which).dropped()

    def _read(self, variable: Variable, cells: np.ndarray, rows: np.ndarray, node: ast.Expression) -> Expr:
        if self.trace is not None:
            self.trace.append((variable, cells))
        elif not (present := variable.given[cells] | variable.related[cells]).all():
            if variable.name in self.names.pending:
                raise Unsized(node)
            bad = np.flatnonzero(~present)
            element, place = variable.element(cells[bad[0]]), self.rows.where(rows[bad[0]])
            more = others(len(np.unique(cells[bad])))
            if variable.data is None:
                raise ModelError(f"{element} is needed{place}, but no relation defines it.{more}", node.span,
                                 f"Check the loops that define {variable.name}.")  # fmt: skip
            raise ModelError(f"{element} is needed{place}, but it is missing (NA) in the data.{more}", node.span,
                             f"Fill it in, leave out its row, or give {variable.name} a prior with ~.")  # fmt: skip
        return variable.read(cells)

    def check_range(self, variable: Variable, k: int, axis: Axis, node: ast.Expression, span: Span) -> None:
        (low, high), extent = axis.extremes(), variable.shape[k]
        bad = np.flatnonzero((low < 1) | (high > extent))
        if not len(bad):
            return
        row = bad[0]
        value = low[row] if low[row] < 1 else high[row]
        which = f"Index {k + 1}" if len(variable.shape) > 1 else "The index"
        message = f"{which} of {span.text} is {value}{self.rows.where(row)}, but "
        message += "indices start at 1." if value < 1 else f"{variable.name} has {shape_words(variable.shape)}."
        causes = self.causes(node, row)
        if high.max() > max(value, extent):
            causes += f" The index goes up to {high.max()}."
        if value == 0 and causes and axis.counts is None and isinstance(node, ast.Index | ast.Name):
            hint = "If these codes count from 0, add 1 to them."
        elif isinstance(node, ast.Index) and value > 0:
            hint = f"Recode the groups as 1 to {extent} with no gaps, or make {variable.name} larger."
        else:
            hint = "Check the loop's bounds against the size of the data."
        raise ModelError(message + causes + others(len(bad)), span, hint)

    def causes(self, node: ast.Expression, row: int) -> str:
        """A sentence that gives the data behind an expression's value in one row, following deterministic nodes."""
        found: dict[str, float] = {}
        pending, seen = [(self.rows.take(np.array([row])), node)], set()
        while pending and len(seen) < 50:
            rows, expression = pending.pop(0)
            scope = Scope(replace(self.names, indices=[]), rows, [])
            scope.value(expression, 0.0)
            for variable, cells in scope.trace or ():
                if variable.data is not None and len(cells) > 3:
                    # Of a whole array, only an element that stands out is worth showing.
                    cells = cells[~(variable.data[cells] > 0)][:1]
                for cell in cells[:3].tolist():
                    if variable.data is not None and variable.given[cell]:
                        found[variable.element(cell)] = variable.data[cell]
                    elif (variable.name, cell) not in seen and (definer := variable.definer(cell)):
                        seen.add((variable.name, cell))
                        if isinstance(relation := definer[0].relation, ast.Deterministic):
                            pending.append((definer[0].rows.take(np.array([definer[1]])), relation.value))
        cells_shown = [f"{name} = {number_words(value)}" for name, value in list(found.items())[:_MOST_CAUSES]]
        return f" In the data, {', '.join(cells_shown)}." if found else ""


def check_rank(variable: Variable, given: int, span: Span) -> None:
    if given != len(variable.shape):
        raise ModelError(f"{variable.name} has {shape_words(variable.shape)}, so it takes {len(variable.shape)} "
                         f"{'index' if len(variable.shape) == 1 else 'indices'}, but {span.text} has {given}.", span,
                         f"For all of it, write {variable.name}[{',' * (len(variable.shape) - 1)}].")  # fmt: skip


def _is_range(node: ast.Expression | None) -> bool:
    return isinstance(node, ast.Call) and node.name == ":"


def _simplest(value: Any) -> Value:
    """An array of one element is a scalar."""
    if isinstance(value, Tensor):
        return value.element(0) if (value.sizes == 1).all() else value
    return const(value)
