"""Check stochastic indices before any chain runs, where their possible values are known."""

from __future__ import annotations

import numpy as np

from ..errors import ModelError
from ..expr import column, const, references, substitute
from ..kernels.fuse import Fuser
from .causes import causes
from .names import Names
from .nodes import Nodes, Role
from .words import number_words, shape_words


def check(names: Names, plates: list[Nodes]) -> None:
    if not names.indices:
        return
    space, fuser = names.space, Fuser(names.space)
    stochastic = space.marks(*(nodes.unknowns for nodes in plates if nodes.role is not Role.OBSERVED))
    for scope, node, k, index, variable in names.indices:
        subscript = node.subscripts[k]
        assert subscript
        for rows, value in fuser.inline(index, scope.rows.count):
            loads = references(value)
            if not all(x.op == "load" and stochastic[x.data].all() for x in loads):
                continue
            if not value.whole and not all(x.whole for x in loads):
                raise ModelError(
                    f"{subscript.span.text} is continuous, so it cannot be an index of {variable.name}.",
                    subscript.span,
                    "Use a discrete distribution such as dcat, or trunc() or round().",
                )
            if len(loads) > 1 or not all(x.whole for x in loads):
                continue
            for ends in (space.lower, space.upper):
                end = ends[column(loads[0], len(rows))] if loads else np.zeros(1)
                reached = column(substitute(value, dict.fromkeys(loads, const(end))), len(rows))
                bad = np.flatnonzero(((reached < 1) | (reached > variable.shape[k])) & (abs(end) < 1e15))
                # Without both ends the index is unbounded, and a stray value is rejected as the chain runs.
                if len(bad) and all(x.upper < 1e15 and x.lower > -1e15 for x in loads):
                    row, stray = rows[bad[0]], reached[bad[0]]
                    raise ModelError(
                        f"The index {subscript.span.text} {'can be' if loads else 'is'} {number_words(stray)}"
                        f"{scope.rows.where(row)}, but {variable.name} has {shape_words(variable.shape)}."
                        f"{causes(scope, subscript, row)}",
                        node.span,
                        "Indices start at 1, so add 1 to it." if stray == 0 else "",
                    )
