"""Refuse a divisor that the data make 0, or a matrix that they make singular, whatever the unknowns are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from ..errors import DataFault, Span
from ..expr import TINY, Expr, column, const, references, substitute, where
from ..library import DISTRIBUTIONS
from ..plates.space import Space
from ..plates.steps import link, touching
from ..plates.tables import Cells, groups
from ..plates.tensor import Tensor, by_shape
from ..syntax import ast
from .causes import causes
from .generic import GenericPoint, Values
from .names import Names
from .references import Value
from .words import others

if TYPE_CHECKING:
    from .scope import Scope

# With a larger condition number, rounding leaves an inverse no more than two digits.
WORST_CONDITION = 1e14
# A fault must show at all these points too, since a sum of matrices of very different sizes can look singular at one.
_MORE_POINTS, _DECADES = 12, 40


@dataclass(frozen=True)
class Pole:
    """A `value`, written as `node`, that `span` divides by or inverts. With an `exponent`, it is a power's base."""

    scope: Scope
    span: Span
    node: ast.Expression
    value: Value
    is_matrix: bool = False
    exponent: Value | None = None


def note(scope: Scope, name: str, span: Span, nodes: list[ast.Expression], values: list[Value]) -> None:
    """Keep, for `check`, the arguments at which a function may have a pole."""
    poles = scope.names.poles
    if name in ("/", "%/%", "%%") and _reaches_zero(values[1]):
        poles.append(Pole(scope, span, nodes[1], values[1]))
    elif name in ("^", "pow") and _reaches_zero(values[0]) and not _elements(values[1]).lower >= 0:
        poles.append(Pole(scope, span, nodes[0], values[0], exponent=values[1]))
    elif name in ("inverse", "logdet"):
        poles.append(Pole(scope, span, nodes[0], values[0], is_matrix=True))
    elif density := DISTRIBUTIONS.get(name.replace("logdensity.", "d")):
        for node, value, domain in zip(nodes[1:], values[1:], density.parameters.values(), strict=False):
            if domain.structure == "positive definite":
                poles.append(Pole(scope, span, node, value, is_matrix=True))


def _elements(value: Value) -> Expr:
    return value.expr if isinstance(value, Tensor) else value


def _reaches_zero(value: Value) -> bool:
    return (x := _elements(value)).lower <= 0 <= x.upper


def check(names: Names, dependence: nx.DiGraph) -> list[str]:
    """Raise for a pole that is reached, and return a warning for each that some values of the unknowns may reach."""
    first, warnings = GenericPoint(names.space), []
    for pole in names.poles:
        written = pole.scope.tensor(pole.value)
        tensor = written if pole.is_matrix else replace(written, expr=_picking_zero(names.space, written))
        find = _singular if pole.is_matrix else _zeros
        faulty = find(tensor, first)
        for seed in range(1, 1 + _MORE_POINTS * (not tensor.expr.constant)):
            if faulty.any():
                faulty &= find(tensor, GenericPoint(names.space, seed, _DECADES))
        if not faulty.any():
            continue
        picked = tensor.choice is not None or tensor.expr is not written.expr
        marks = _in_any_option(tensor, faulty) if tensor.choice is not None else replace(tensor, expr=_marks(faulty))
        rows = _rows_that_matter(pole, marks, surely=True)
        # A table may hold zeros that its index never reaches, but hardly another kind of singular matrix.
        if len(rows) and (not picked or (pole.is_matrix and _at(first, tensor).numbers[faulty].any())):
            raise _error(pole, rows, dependence)
        if len(rows := rows if picked else _rows_that_matter(pole, marks, surely=False)):
            warnings.append(f"For some values of the unknowns, {_error(pole, rows, dependence).message}")
    names.poles.clear()
    return warnings


def _picking_zero(space: Space, tensor: Tensor) -> Expr:
    """The elements, where their one stochastic index picks a 0 if it can."""
    picks = [x for x in references(tensor.expr) if x.op == "pick"]
    if len(picks) != 1 or not (zero := space.known & (space.values == 0))[picks[0].data].any():
        return tensor.expr
    rows = int(tensor.sizes.sum())
    return substitute(
        tensor.expr, {picks[0]: where(_marks(touching([link(picks[0], rows)], zero, rows)), 0.0, picks[0])}
    )


def _in_any_option(tensor: Tensor, faulty: np.ndarray) -> Tensor:
    """A mark for each row whose stochastic index can pick a faulty value."""
    options = Cells(np.arange(len(faulty)), tensor.starts[tensor.which], tensor.sizes[tensor.which] * tensor.options)
    return Tensor.of(tensor.space, _marks(options.any(faulty)), tensor.rows)


def _marks(marked: np.ndarray) -> Expr:
    return const(marked.astype(float))


def _at(point: GenericPoint, tensor: Tensor) -> Values:
    return point(tensor.expr, int(tensor.sizes.sum()))


def _zeros(tensor: Tensor, point: GenericPoint) -> np.ndarray:
    return _at(point, tensor).numbers == 0


def _singular(tensor: Tensor, point: GenericPoint) -> np.ndarray:
    """Marks on the elements of the matrices that are singular in any units."""
    numbers = _at(point, tensor).numbers
    marked = np.zeros(len(numbers), dtype=bool)
    for group in groups(tensor.sizes):
        if (n := math.isqrt(size := tensor.sizes[group[0]])) and n * n == size:
            cells = tensor.starts[group, None] + np.arange(size)
            for rescaled in (_by_diagonal, _by_largest):
                with np.errstate(all="ignore"):
                    cells = cells[_ill_conditioned(rescaled(numbers[cells].reshape(-1, n, n)))]
            marked[cells] = True
    return marked


def _by_diagonal(matrices: np.ndarray) -> np.ndarray:
    scales = np.sqrt(abs(matrices.diagonal(axis1=1, axis2=2)))
    scales[scales == 0] = 1.0
    return matrices / scales[:, :, None] / scales[:, None, :]


def _by_largest(matrices: np.ndarray) -> np.ndarray:
    for axis in (1, 2):
        matrices = matrices / np.maximum(abs(matrices).max(axis=axis, keepdims=True), TINY)
    return matrices


def _ill_conditioned(matrices: np.ndarray) -> np.ndarray:
    """The 1-norm is much the quicker, and is within a factor of the dimension of the 2-norm, which decides."""
    bad = np.isfinite(matrices).all(axis=(1, 2))
    for norm, slack in ((1, matrices.shape[1]), (2, 1)):
        if bad.any():
            bad[bad] = ~(np.linalg.cond(matrices[bad], norm) * slack < WORST_CONDITION)
    return bad


def _rows_that_matter(pole: Pole, faulty: Tensor, surely: bool) -> np.ndarray:
    """Those whose fault is in a branch that is `surely` taken, or else may be, and is not multiplied by 0."""
    names = pole.scope.names.on_trial()

    def mattering(rows: np.ndarray) -> np.ndarray:
        scope, live = replace(pole.scope, names=names).take(rows), faulty.take(rows)
        for mask in _conditions(pole, scope, rows, surely):
            fits = (mask.sizes == 1).all() or np.array_equal(mask.sizes[mask.which], live.sizes[live.which])
            fits = fits and not (pole.is_matrix and (mask.sizes > 1).any())
            live = live.flattened() & (mask.flattened() if fits else mask.reduce("max"))
        return rows[column(live.reduce("max"), len(rows)) > 0]

    rows = np.flatnonzero(column(faulty.reduce("max"), faulty.rows) > 0)
    return np.sort(np.concatenate(list(by_shape(rows, mattering)))) if len(rows) else rows


def _conditions(pole: Pole, scope: Scope, rows: np.ndarray, surely: bool) -> Iterator[Tensor]:
    """Marks, each of which must be on for the pole to be reached."""

    def marks(value: Value, test: Callable[[Values], np.ndarray]) -> Tensor:
        tensor = scope.tensor(value).settled()
        return replace(tensor, expr=_marks(test(_at(GenericPoint(tensor.space), tensor))))

    def holding(value: Value, test: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        return marks(value, lambda x: np.where(x.fixed, test(x.numbers), not surely))

    if pole.exponent is not None:
        yield marks(pole.scope.tensor(pole.exponent).take(rows), lambda x: x.fixed & (x.numbers < 0))
    for node, place in pole.scope.within:
        if isinstance(node, ast.Call) and node.name == "ifelse" and place > 0:
            yield holding(scope.value(node.arguments[0], 0.0), (lambda x: x != 0) if place == 1 else (lambda x: x == 0))
        for factor in _factors(node, place):
            yield marks(scope.value(factor, 0.0), lambda x: x.numbers != 0)


def _factors(node: ast.Expression, place: int) -> list[ast.Expression]:
    """What the operand at `place` is multiplied by, once it has been worked out."""
    if isinstance(node, ast.Chain):
        later = [operand for operator, operand in node.rest[place:] if operator == "*"]
        multiplies = place > 0 and node.rest[place - 1][0] == "*"
        return later + [replace(node, rest=node.rest[: place - 1])] * multiplies
    if isinstance(node, ast.Call) and node.name in ("inprod", "inprod2"):
        return [node.arguments[1 - place]]
    return []


def _error(pole: Pole, rows: np.ndarray, dependence: nx.DiGraph) -> DataFault:
    scope, text, when = pole.scope, pole.node.span.text, pole.scope.rows.where(rows[0])
    if not pole.is_matrix:
        return DataFault(
            f"{pole.span.text} divides by 0{when}, since {text} is 0.{causes(scope, pole.node, rows[0])}"
            f"{others(len(rows))}",
            pole.span,
            "Correct the data, or keep the division from those rows, as in ifelse(n > 0, x / n, 0).",
        )
    read = {name.name for name in ast.names_in(pole.node)} & set(dependence)
    behind = read.union(*(nx.ancestors(dependence, name) for name in read))
    arrays = sorted(name for name in behind if np.size(scope.names.offered.get(name, 0)) > 1)
    source = f" It comes from {', '.join(arrays)} in the data." if arrays else ""
    return DataFault(
        f"{pole.span.text} needs a matrix that can be inverted, but {text} is singular{when}, or within rounding of "
        f"it.{source}{others(len(rows))}",
        pole.node.span,
        "Look for a row that repeats others or is all 0, or for a covariance of fewer observations than variables.",
    )
