"""Follow a faulty value back to the data behind it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..syntax import ast
from .words import number_words

if TYPE_CHECKING:
    from .scope import Scope

_MOST_SHOWN, _MOST_FOLLOWED, _SHOWN_OF_AN_ARRAY = 6, 50, 3


def causes(scope: Scope, node: ast.Expression, row: int) -> str:
    """A sentence that gives the data behind an expression's value in one row, following deterministic nodes."""
    found: dict[str, float] = {}
    pending = [(scope.rows.take(np.array([row])), node)]
    seen: set[tuple[str, int]] = set()
    while pending and len(seen) < _MOST_FOLLOWED:
        rows, expression = pending.pop(0)
        tracing = replace(scope, names=scope.names.on_trial(), rows=rows, trace=[])
        tracing.value(expression, 0.0)
        for variable, cells in tracing.trace or ():
            if variable.data is not None and len(cells) > _SHOWN_OF_AN_ARRAY:
                # Of a whole array, only an element that stands out is worth showing.
                cells = cells[~(variable.data[cells] > 0)][:1]
            for cell in cells[:_SHOWN_OF_AN_ARRAY].tolist():
                if variable.data is not None and variable.given[cell]:
                    found[variable.element(cell)] = variable.data[cell]
                elif (variable.name, cell) not in seen and (definer := variable.definer(cell)):
                    seen.add((variable.name, cell))
                    if isinstance(relation := definer[0].relation, ast.Deterministic):
                        pending.append((definer[0].rows.take(np.array([definer[1]])), relation.value))
    shown = [f"{name} = {number_words(value)}" for name, value in list(found.items())[:_MOST_SHOWN]]
    return f" In the data, {', '.join(shown)}." if found else ""
