"""Give the value of a model's expressions for every pass of their loops."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import ModelError, Span, did_you_mean
from ..expr import Expr, column, const
from ..library import DISTRIBUTIONS, find_function
from ..library.r_calls import from_r, is_r_call
from ..plates.tables import classify, expand
from ..plates.tensor import ShapeError, Tensor
from ..syntax import ast
from . import poles
from .absent import R_NAMES, no_function
from .causes import causes
from .meanings import function_meant
from .names import Names, Undefined, Unsized
from .node_functions import NODE_FUNCTIONS
from .ranges import stretch
from .references import Value, dimensions, is_range, reference
from .subscripts import Axis, differing, distinct_rows, without_ones
from .variables import Rows, Variable, refuse_if_huge
from .words import arguments_words, at, number_words, others, shape_words

_PADDING = {"sum": 0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}  # stands in beyond a stochastic range
_LARGEST_INDEX = 1e15


@dataclass(frozen=True)
class Scope:
    names: Names
    rows: Rows
    trace: list[tuple[Variable, np.ndarray]] | None = None  # collects what is read, to explain a fault
    within: tuple[tuple[ast.Expression, int], ...] = ()  # the expressions around this one, and its place in each

    def take(self, rows: np.ndarray) -> Scope:
        return self if len(rows) == self.rows.count else replace(self, rows=self.rows.take(rows))

    def inside(self, node: ast.Expression, place: int) -> Scope:
        return Scope(self.names, self.rows, self.trace, (*self.within, (node, place)))

    def tensor(self, value: Value) -> Tensor:
        return Tensor.of(self.names.space, value, self.rows.count)

    def variable(self, node: ast.Name) -> Variable:
        if node.name in self.names.variables:
            return self.names.variables[node.name]
        if node.name in self.names.pending:
            raise Unsized(node)
        hint = R_NAMES.get(node.name) or did_you_mean(
            node.name, [*self.names.variables, *self.names.pending, *self.names.offered]
        )
        if node.name in self.names.counters:
            hint = (
                "It is the counter of a loop, but this is outside that loop. Check the braces, and the counter's name."
            )
        raise Undefined(
            f"{node.name} is not in the data, and the model does not define it.",
            node.span,
            hint or "Supply it as data, or define it in the model with ~ or <-.",
        )

    def value(self, node: ast.Expression, padding: float | None = None) -> Value:
        """With `padding`, a range that depends on an unknown gives a whole vector with that value outside the range."""
        if padding is not None and (part := stretch(self, node)):
            return part.padded(padding)
        if isinstance(node, ast.Number):
            return const(node.value)
        if isinstance(node, ast.Name) and node.name in self.rows.counters:
            return const(self.rows.counters[node.name])
        if isinstance(node, ast.Chain):
            result, left = self.inside(node, 0).value(node.first), node.first.span
            for place, (operator, operand) in enumerate(node.rest, 1):
                span, scope = replace(left, end=operand.span.end), self.inside(node, place)
                values = [result, scope.value(operand)]
                result = self._apply(operator, values, span, [left, operand.span])
                poles.note(scope, operator, span, [node.first, operand], values)
                left = span
            return result
        with at(node.span):
            return _simplest(self._call(node) if isinstance(node, ast.Call) else reference(self, node))

    def scalar(self, node: ast.Expression, role: str) -> Expr:
        value = self.value(node)
        if isinstance(value, Tensor):
            shape = value.dims[value.which[np.argmax(value.sizes[value.which] != 1)]]
            raise ModelError(
                f"{role} must be a single number, but {node.span.text} has {shape_words(shape)}.",
                node.span,
                "Give it an index, inside a for loop.",
            )
        return value

    def axis(self, node: ast.Expression, role: str, value: Value | None = None) -> Axis:
        """A subscript, or a loop's values, that must be fixed."""
        every = np.arange(self.rows.count)
        if is_range(node):
            first, last = (
                self._whole(self.scalar(end, "The end of a range"), end, role, every) for end in node.arguments
            )
            return Axis(first, np.maximum(last - first + 1, 0))
        value = self.value(node) if value is None else value
        if isinstance(value, Expr):
            return Axis(self._whole(value, node, role, every))
        value = value.settled().take(every)
        owners = np.repeat(classify([value.which], value.rows)[1], value.sizes)
        return Axis(value.starts[value.which], value.sizes[value.which], self._whole(value.expr, node, role, owners))

    def _whole(self, value: Expr, node: ast.Expression, role: str, owners: np.ndarray) -> np.ndarray:
        """The integers that a subscript or a loop bound must be. `owners` has the row of each."""
        if not value.constant:
            raise ModelError(
                f"{role} must be fixed by the data, but {node.span.text} depends on an unknown.",
                node.span,
                "Loop up to a fixed maximum, and switch terms off with step() or ifelse().",
            )
        numbers = column(value, len(owners))
        if not (value.whole and value.lower > -_LARGEST_INDEX and value.upper < _LARGEST_INDEX):
            with np.errstate(invalid="ignore"):
                bad = np.flatnonzero(~(abs(numbers - np.round(numbers)) < 1e-9) | (abs(numbers) >= _LARGEST_INDEX))
            if len(bad):
                row, number = owners[bad[0]], numbers[bad[0]]
                raise ModelError(
                    f"{role} must be a whole number{' of a usable size' * bool(abs(number) >= _LARGEST_INDEX)}, but "
                    f"{node.span.text} is {number_words(number)}{self.rows.where(row)}."
                    f"{causes(self, node, row)}{others(len(bad))}",
                    node.span,
                )
        return np.rint(numbers).astype(np.int64)

    def _call(self, node: ast.Call) -> Value:
        if is_r_call(node):
            self.names.dialect.allow_nimble(node.span, f"R's arguments for {node.name}")
            node = from_r(node)
        name, arguments = node.name, node.arguments
        if node.keywords and not (find_function(name) or name in NODE_FUNCTIONS):
            raise no_function(node, NODE_FUNCTIONS)
        if node.keywords:
            raise ModelError(f"{name} takes no named arguments.", node.span, "Give them by position.")
        if name == ":":
            return self._vector(self.axis(node, "A range"))
        if name in NODE_FUNCTIONS and not find_function(name):
            count, form = NODE_FUNCTIONS[name]
            self.names.dialect.allow(node.span, f"the function {name}")
            _check_arity(name, (count, count), len(arguments), node.span)
            return form(self, node)
        if name == "rank" and len(arguments) == 2:
            self.names.dialect.allow(node.span, "rank with two arguments")
        if name in ("length", "mean") and len(arguments) == 1 and (part := stretch(self, arguments[0])):
            return part.length if name == "length" else part.padded(0.0).sum() / part.length
        if name in ("inprod", "inprod2") and len(arguments) == 2 and (part := stretch(self, replace(node, name="*"))):
            return part.padded(0.0).sum()
        if name in ("length", "dim") and len(arguments) == 1:
            dims = dimensions(self, arguments[0])
            if name == "length":
                return const(dims.prod(axis=1))
            which, first = classify(dims.T, len(dims))
            return Tensor(self.names.space, const(dims[first].ravel()), np.full((len(first), 1), dims.shape[1]), which)
        if not find_function(name):
            raise no_function(node, NODE_FUNCTIONS)
        values = [self.inside(node, k).value(argument, _PADDING.get(name)) for k, argument in enumerate(arguments)]
        if name in ("sum", "mean") and len(values) == 1 and self._sums_to_zero(values[0]):
            return const(0.0)  # adding up would leave rounding errors, which drift and so look like poor mixing
        result = self._apply(name, values, node.span, [argument.span for argument in arguments])
        poles.note(self, name, node.span, list(arguments), values)
        return result

    def _sums_to_zero(self, x: Value) -> bool:
        known = self.names.zero_sums
        if not (known and isinstance(x, Tensor) and x.expr.op == "load"):
            return False
        return all(x.addresses[a : a + n].tobytes() in known for a, n in zip(x.starts, x.sizes, strict=True))

    def _apply(self, name: str, values: list[Value], span: Span, spans: list[Span]) -> Value:
        function = find_function(name)
        assert function
        self.names.dialect.admit(function, span, f"the function {name}")
        _check_arity(name, function.arity, len(values), span)
        function = function_meant(self.names.dialect, function, span, values)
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
                    raise ShapeError(
                        f"{first_place.text} has {shape_words(dims[bad[0]])} and {place.text} has "
                        f"{shape_words(other.dims[other.which[bad[0]]])}{self.rows.where(bad[0])}"
                    )
            if len(arrays) > 1:
                values = [replace(x, dims=without_ones(x.dims)) if isinstance(x, Tensor) else x for x in values]
            return first.map(function.formula, *values)

    def _vector(self, axis: Axis) -> Tensor:
        assert axis.counts is not None
        which, first = distinct_rows([axis], self.rows.count, axis.first)
        refuse_if_huge(axis.counts[first].sum(dtype=float), "The elements of this range", None)
        row, place = expand(axis.counts[first])
        return Tensor(self.names.space, const(axis.at(first[row], place)), axis.counts[first, None], which)


def _check_arity(name: str, arity: tuple[int, float], given: int, span: Span) -> None:
    fewest, most = arity
    if not fewest <= given <= most:
        limit = "" if fewest == most else "at least " if given < fewest else "at most "
        wanted = arguments_words(fewest if given < fewest else most)
        hint = f"With <- it is a density, of a value. For a random node, write node ~ {name}(...)."
        raise ModelError(f"{name} takes {limit}{wanted}, but is given {given}.", span, hint * (name in DISTRIBUTIONS))


def _simplest(value: Any) -> Value:
    """An array of one element is a scalar."""
    if isinstance(value, Tensor):
        return value.element(0) if (value.sizes == 1).all() else value
    return const(value)
