"""Read a variable, or the part of it that subscripts select, for every pass of the loops."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from ..errors import ModelError, Span
from ..expr import Expr, is_whole, where
from ..library import find_function
from ..plates.tables import expand
from ..plates.tensor import Ragged, Tensor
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


def reference(scope: Scope, node: ast.Name | ast.Index) -> Value:
    if isinstance(node, ast.Name):
        variable = scope.variable(node)
        if variable.size == 1:
            return _read(scope, variable, np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.int64), node)
        node = ast.Index(node, (None,) * len(variable.shape), span=node.span)
    variable, offsets = _base(scope, node)
    subscripts = _subscripts(scope, node, variable)
    if any(isinstance(x, Tensor) for x in subscripts):
        return _gathered(scope, node, variable, subscripts, offsets)
    return _block(scope, node, variable, subscripts, offsets)


def _gathered(
    scope: Scope, node: ast.Index, variable: Variable, subscripts: list[Axis | Value], offsets: np.ndarray
) -> Tensor:
    """With vectors of stochastic indices: take those dimensions whole, and pick each element from that block."""
    wide = [
        Axis.whole(scope.rows.count, n) if isinstance(x, Tensor) else x
        for x, n in zip(subscripts, variable.shape, strict=True)
    ]
    options = scope.tensor(_block(scope, node, variable, wide, offsets))
    free = [
        (x, axis.counts)
        for x, axis in zip(subscripts, wide, strict=True)
        if isinstance(axis, Axis) and axis.counts is not None
    ]
    position, stride = options.literal(np.zeros((1,) * len(free))), 1
    for k, (subscript, counts) in enumerate(free):
        if np.ptp(counts):
            raise Ragged(counts)
        extent = int(counts[0])
        index = subscript.flattened() if isinstance(subscript, Tensor) else options.literal(np.arange(1, extent + 1))
        index = index.reshaped(*(-1 if j == k else 1 for j in range(len(free))))
        position += where((index >= 1.0) & (index <= extent) & is_whole(index), (index - 1.0) * stride, math.nan)
        stride *= extent
    position = position.separate()
    return replace(position, expr=options.take(expand(position.sizes)[0]).element(position.expr)).dropped()


def dimensions(scope: Scope, node: ast.Expression) -> np.ndarray:
    """Each row's, found without reading any value, so gaps and unknowns do no harm."""
    if isinstance(node, ast.Name) and node.name not in scope.rows.counters:
        return np.tile(scope.variable(node).shape, (scope.rows.count, 1))
    if isinstance(node, ast.Index):
        subscripts = _subscripts(scope, node, _base(scope, node)[0])
        counts = [x.counts if isinstance(x, Axis) else scope.tensor(x).length.data for x in subscripts]
        columns = [np.broadcast_to(1 if n is None else n, scope.rows.count) for n in counts]
        return np.column_stack(columns).astype(np.int64)
    tensor = scope.tensor(scope.value(node))
    return tensor.dims[tensor.which]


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


def _base(scope: Scope, index: ast.Index) -> tuple[Variable, np.ndarray]:
    """What is being indexed, and each row's offset in it."""
    node = index.base
    if isinstance(node, ast.Name) and node.name not in scope.rows.counters:
        return scope.variable(node), np.zeros(scope.rows.count, dtype=np.int64)
    tensor = scope.tensor(scope.value(node)).settled()
    shape = tensor.shape
    if len(shape) == 1 and len(index.subscripts) == 2 and (factor := _last_factor(node)):
        # A product is a matrix in NIMBLE, as in (A %*% b)[, 1], and has as many columns as its last factor.
        right = scope.tensor(replace(scope, names=scope.names.on_trial()).value(factor)).shape
        shape = (1, *shape) if right[1:] == shape else (*shape, 1)
    return Variable.over(tensor.space, node.span.text, shape, tensor.addresses), tensor.starts[tensor.which]


def _last_factor(node: ast.Expression | None) -> ast.Expression | None:
    """What stands on the right of the outermost matrix product that gives an expression its shape."""
    if isinstance(node, ast.Chain) and node.rest[-1][0] == "%*%":
        return node.rest[-1][1]
    if isinstance(node, ast.Chain) or (
        isinstance(node, ast.Call) and getattr(find_function(node.name), "elementwise", False)
    ):
        return next(filter(None, map(_last_factor, ast.parts(node))), None)
    return None


def unknown_ends(scope: Scope, node: ast.Expression | None) -> list[Expr]:
    ends = [scope.scalar(end, "The end of a range") for end in node.arguments] if is_range(node) else []
    return [] if all(end.constant for end in ends) else ends


def _subscripts(scope: Scope, node: ast.Index, variable: Variable) -> list[Axis | Value]:
    check_rank(variable, len(node.subscripts), node.span)
    found: list[Axis | Value] = []
    for k, subscript in enumerate(node.subscripts):
        if subscript is None:
            found.append(Axis.whole(scope.rows.count, variable.shape[k]))
            continue
        if unknown_ends(scope, subscript):
            raise ModelError(
                f"The length of {node.span.text} depends on an unknown.",
                subscript.span,
                "Such a range can stand inside sum, prod, inprod, mean, min, max, length or dcat. Otherwise take "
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


def _block(scope: Scope, node: ast.Index, variable: Variable, subscripts: list[Any], offsets: np.ndarray) -> Value:
    if any(isinstance(x, Expr) for x in subscripts):
        scope.names.indices += [(scope, node, k, x, variable) for k, x in enumerate(subscripts) if isinstance(x, Expr)]
        block = choose(variable, subscripts, offsets)
        return block.for_rows(block.expr) if (block.sizes == 1).all() else block.dropped()
    if all(axis.counts is None for axis in subscripts):
        every = np.arange(scope.rows.count)
        return _read(scope, variable, select(variable.shape, subscripts, every)[0] + offsets, every, node)
    which, first = distinct_rows(subscripts, scope.rows.count, offsets)
    cells, owner, dims = select(variable.shape, subscripts, first)
    if offsets.any():
        cells += offsets[first][owner]
    return Tensor(
        scope.names.space, _read(scope, variable, cells, first.astype(np.int32)[owner], node), dims, which
    ).dropped()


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
    scope.names.usage.read(variable, cells, scope.rows, not (isinstance(node, ast.Index) and any(node.subscripts)))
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
