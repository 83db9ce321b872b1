"""Ranges whose ends are unknown, as in `sum(v[1:k])`: the whole vector is computed, and what lies outside is masked."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import ModelError
from ..expr import Expr, maximum, where
from ..library import find_function
from ..plates.tensor import Tensor
from ..syntax import ast
from .references import is_range, unknown_ends

if TYPE_CHECKING:
    from .scope import Scope


@dataclass(frozen=True)
class Stretch:
    """An expression, element by element, of parts `x[first:last]`, each with the place of that subscript."""

    scope: Scope
    node: ast.Expression
    parts: list[tuple[ast.Index, int]]
    first: Expr
    last: Expr

    @property
    def length(self) -> Expr:
        return maximum(self.last - self.first + 1.0, 0.0)

    def padded(self, padding: float) -> Tensor:
        """The value from 1 to the end of the shortest part, with `padding` outside the range."""
        size = min(self.scope.variable(part.base).shape[k] for part, k in self.parts if isinstance(part.base, ast.Name))
        # An element that divides by 0 may lie outside every range that is taken.
        scope = replace(self.scope, names=replace(self.scope.names, poles=[]))
        whole = scope.tensor(scope.value(self._widened(self.node, size)))
        inside = (self.last < self.first) | ((self.first >= 1.0) & (self.last <= size))
        return whole.map(
            lambda x, at, first, last, valid: where(valid, where((at >= first) & (at <= last), x, padding), math.nan),
            *(whole, whole.literal(np.arange(1, size + 1)), self.first, self.last, inside),
        )

    def _widened(self, node: ast.Expression, size: int) -> ast.Expression:
        if isinstance(node, ast.Chain):
            rest = tuple((operator, self._widened(x, size)) for operator, x in node.rest)
            return replace(node, first=self._widened(node.first, size), rest=rest)
        if isinstance(node, ast.Call):
            return replace(node, arguments=tuple(self._widened(x, size) for x in node.arguments))
        for part, k in (x for x in self.parts if x[0] is node):
            ends = tuple(ast.Number(float(end), span=node.span) for end in (1, size))
            return replace(
                part, subscripts=(*part.subscripts[:k], ast.Call(":", ends, span=node.span), *part.subscripts[k + 1 :])
            )
        return node


def stretch(scope: Scope, node: ast.Expression) -> Stretch | None:
    """None unless the length of the expression is unknown."""
    parts, pending, ends = [], [node], []
    while pending:
        match part := pending.pop():
            case ast.Chain() if all(operator != "%*%" for operator, _ in part.rest):
                pending += [part.first, *(operand for _, operand in part.rest)]
            case ast.Call() if (function := find_function(part.name)) and function.elementwise:
                pending += part.arguments
            case ast.Index(base=ast.Name()):
                for k, subscript in enumerate(part.subscripts):
                    if found := unknown_ends(scope, subscript):
                        parts.append((part, k))
                        ends = found
    for part, k in parts:
        if sum(x is None or is_range(x) for x in part.subscripts) > 1:
            raise ModelError(
                "Beside a range that depends on an unknown, the other indices must be single numbers.", part.span
            )
        if part.subscripts[k] != parts[0][0].subscripts[parts[0][1]]:
            raise ModelError(
                f"{part.span.text} and {parts[0][0].span.text} depend on an unknown, so they must have the same range.",
                part.span,
            )
    return Stretch(scope, node, parts, *ends) if parts else None
