"""Read a variable, or the part of it that subscripts select, for every pass of the loops."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from ..errors import ModelError, Span
from ..expr import Expr, maximum, where
from ..plates.tables import expand
from ..plates.tensor import Tensor
from ..syntax import ast
from .causes import causes
from .names import Unsized
from .subscripts import Axis, choose, distinct_rows, select
from .variables import Variable
from .words import others, shape_words

if TYPE_CHECKING:
    from .scope import Scope

Value = Expr | Tensor


def is_range(node: ast.Expression | None) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and node.name == ":"


def reference(scope: Scope, node: ast.Name | ast.Index, padding: float | None) -> Value:
    """With `padding`, a stochastic range gives the whole vector with that value outside the range."""
    if isinstance(node, ast.Name):
        variable = scope.variable(node)
        if variable.size == 1:
            return _read(scope, variable, np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.int64), node)
        node = ast.Index(node, (None,) * len(variable.shape), span=node.span)
    variable, offsets = _base(scope, node.base)
    subscripts = _subscripts(scope, node, variable, padding is not None)
    if padding is not None and any(_random_ends(scope, x) for x in node.subscripts):
        return _padded(scope, node, _block(scope, node, variable, subscripts, offsets), padding)
    vectors = {k: x for k, x in enumerate(subscripts) if isinstance(x, Tensor)}
    if not vectors:
        return _block(scope, node, variable, subscripts, offsets)
    k, index = vectors.popitem()
    index, subscripts[k] = index.separate(), Axis.whole(scope.rows.count, variable.shape[k])
    if vectors or sum(isinstance(x, Axis) and x.counts is not None for x in subscripts) > 1:
        raise ModelError("Beside a vector of stochastic indices, the other indices must be single numbers.", node.span)
    options = scope.tensor(_block(scope, node, variable, subscripts, offsets))
    return replace(index, expr=options.take(expand(index.sizes)[0]).element(index.expr - 1.0))


def dimensions(scope: Scope, node: ast.Expression) -> np.ndarray:
    """Each row's, found without reading any value, so gaps and unknowns do no harm."""
    if isinstance(node, ast.Name) and node.name not in scope.rows.counters:
        return np.tile(scope.variable(node).shape, (scope.rows.count, 1))
    if isinstance(node, ast.Index):
        subscripts = _subscripts(scope, node, _base(scope, node.base)[0])
        counts = [x.counts if isinstance(x, Axis) else scope.tensor(x).length.data for x in subscripts]
        columns = [np.broadcast_to(1 if n is None else n, scope.rows.count) for n in counts]
        return np.column_stack(columns).astype(np.int64)
    tensor = scope.tensor(scope.value(node))
    return tensor.dims[tensor.which]


def random_length(scope: Scope, node: ast.Expression) -> Expr | None:
    """The length of `x[a:b]` if the range is stochastic."""
    ranges = [_random_ends(scope, x) for x in node.subscripts] if isinstance(node, ast.Index) else []
    return next((maximum(ends[1] - ends[0] + 1.0, 0.0) for ends in ranges if ends), None)


def single_cells(scope: Scope, node: ast.Expression) -> tuple[Variable, np.ndarray] | None:
    """The variable and each row's cell, if the expression is one element that the data pick out."""
    if isinstance(node, ast.Name) and node.name not in scope.rows.counters and scope.variable(node).size == 1:
        return scope.variable(node), np.zeros(scope.rows.count, dtype=np.int64)
    if not (isinstance(node, ast.Index) and isinstance(node.base, ast.Name)):
        return None
    variable = scope.variable(node.base)
    axes = [x for x in _subscripts(scope, node, variable) if isinstance(x, Axis) and x.counts is None]
    return (
        (variable, select(variable.shape, axes, np.arange(scope.rows.count))[0])
        if len(axes) == len(node.subscripts)
        else None
    )


def _base(scope: Scope, node: ast.Expression) -> tuple[Variable, np.ndarray]:
    """What is being indexed, and each row's offset in it."""
    if isinstance(node, ast.Name) and node.name not in scope.rows.counters:
        return scope.variable(node), np.zeros(scope.rows.count, dtype=np.int64)
    tensor = scope.tensor(scope.value(node)).settled()
    return Variable.over(tensor.space, node.span.text, tensor.shape, tensor.addresses), tensor.starts[tensor.which]


def _random_ends(scope: Scope, node: ast.Expression | None) -> list[Expr]:
    ends = [scope.scalar(end, "The end of a range") for end in node.arguments] if is_range(node) else []
    return [] if all(end.constant for end in ends) else ends


def _subscripts(scope: Scope, node: ast.Index, variable: Variable, padded: bool = False) -> list[Axis | Value]:
    check_rank(variable, len(node.subscripts), node.span)
    found: list[Axis | Value] = []
    for k, subscript in enumerate(node.subscripts):
        if subscript is None or (padded and _random_ends(scope, subscript)):
            found.append(Axis.whole(scope.rows.count, variable.shape[k]))
            continue
        if _random_ends(scope, subscript):
            raise ModelError(
                f"The length of {node.span.text} depends on an unknown.",
                subscript.span,
                "Such a range can stand directly inside sum, prod, mean, min, max, length or dcat. Otherwise take "
                "the whole vector, and switch elements off with step() or ifelse().",
            )
        value = None if is_range(subscript) else scope.value(subscript)
        if value is not None and not _is_fixed(value):
            found.append(value)
            continue
        found.append(axis := scope.axis(subscript, f"An index of {variable.name}", value))
        check_range(scope, variable, k, axis, subscript, node.span)
    return found


def _is_fixed(value: Value) -> bool:
    return value.constant if isinstance(value, Expr) else value.expr.constant and value.choice is None


def _padded(scope: Scope, node: ast.Index, block: Value, padding: float) -> Value:
    free = [x for x in node.subscripts if x is None or is_range(x)]
    if len(free) > 1:
        raise ModelError("Beside a stochastic range, the other indices must be single numbers.", node.span)
    first, last = _random_ends(scope, free[0])
    block = scope.tensor(block)
    place = block.literal(np.arange(1, block.shape[0] + 1))
    inside = (last < first) | ((first >= 1.0) & (last <= block.length))
    return block.map(
        lambda x, at, a, b, valid: where(valid, where((at >= a) & (at <= b), x, padding), math.nan),
        block,
        place,
        first,
        last,
        inside,
    )


def _block(scope: Scope, node: ast.Index, variable: Variable, subscripts: list[Any], offsets: np.ndarray) -> Value:
    if any(isinstance(x, Expr) for x in subscripts):
        scope.names.indices += [(scope, node, k, x, variable) for k, x in enumerate(subscripts) if isinstance(x, Expr)]
        block = choose(variable, subscripts, offsets)
        return block._for_rows(block.expr) if (block.sizes == 1).all() else block.dropped()
    if all(axis.counts is None for axis in subscripts):
        every = np.arange(scope.rows.count)
        return _read(scope, variable, select(variable.shape, subscripts, every)[0] + offsets, every, node)
    which, first = distinct_rows(subscripts, scope.rows.count, offsets)
    cells, owner, dims = select(variable.shape, subscripts, first)
    if offsets.any():
        cells += offsets[first][owner]
    return Tensor(scope.names.space, _read(scope, variable, cells, first[owner], node), dims, which).dropped()


def _read(scope: Scope, variable: Variable, cells: np.ndarray, rows: np.ndarray, node: ast.Expression) -> Expr:
    if scope.trace is not None:
        scope.trace.append((variable, cells))
    elif not (present := variable.given[cells] | variable.related[cells]).all():
        if variable.name in scope.names.pending:
            raise Unsized(node)
        bad = np.flatnonzero(~present)
        needed = f"{variable.element(cells[bad[0]])} is needed{scope.rows.where(rows[bad[0]])}"
        if variable.data is None:
            fault, hint = "no relation defines it", f"Check the loops that define {variable.name}."
        else:
            fault = "it is missing (NA) in the data"
            hint = f"Fill it in, leave out its row, or give {variable.name} a prior with ~."
        raise ModelError(f"{needed}, but {fault}.{others(len(np.unique(cells[bad])))}", node.span, hint)
    return variable.read(cells)


def check_rank(variable: Variable, given: int, span: Span) -> None:
    if given != (rank := len(variable.shape)):
        raise ModelError(
            f"{variable.name} has {shape_words(variable.shape)}, so it takes {rank} "
            f"{'index' if rank == 1 else 'indices'}, but {span.text} has {given}.",
            span,
            f"For all of it, write {variable.name}[{',' * (rank - 1)}].",
        )


def check_range(scope: Scope, variable: Variable, k: int, axis: Axis, node: ast.Expression, span: Span) -> None:
    (low, high), extent = axis.extremes(), variable.shape[k]
    bad = np.flatnonzero((low < 1) | (high > extent))
    if not len(bad):
        return
    row = bad[0]
    value = low[row] if low[row] < 1 else high[row]
    which = f"Index {k + 1}" if len(variable.shape) > 1 else "The index"
    message = f"{which} of {span.text} is {value}{scope.rows.where(row)}, but "
    message += "indices start at 1." if value < 1 else f"{variable.name} has {shape_words(variable.shape)}."
    data = causes(scope, node, row)
    if value == 0 and data and axis.counts is None and isinstance(node, ast.Index | ast.Name):
        hint = "If these codes count from 0, add 1 to them."
    elif isinstance(node, ast.Index) and value > 0:
        hint = f"Recode the groups as 1 to {extent} with no gaps, or make {variable.name} larger."
    else:
        hint = "Check the loop's bounds against the size of the data."
    reach = f" The index goes up to {high.max()}." if high.max() > max(value, extent) else ""
    raise ModelError(message + data + reach + others(len(bad)), span, hint)
