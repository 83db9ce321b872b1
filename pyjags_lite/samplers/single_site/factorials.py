"""Look the log factorials of counts up in a table, since they are most of the work of moving a count."""

from __future__ import annotations

import numpy as np

from ...expr import Expr, branch, rewrite, walk
from ...expr.special import gammaln, xlogy
from ...plates.space import Space

_ENTRIES = 2048  # few enough to stay in the processor's nearest cache


def with_factorials(space: Space, values: list[Expr]) -> list[Expr]:
    """The same values. A count beyond the table, or an invalid one, is worked out as before."""

    def suits(node: Expr) -> bool:
        return node.op in ("log", "lgamma", "lbeta", "log_rising") and all(x.whole for x in node.args)

    if not any(map(suits, walk(values))):
        return values
    space.fix(table := space.allocate(_ENTRIES), gammaln(np.arange(_ENTRIES)))
    space.fix(logs := space.allocate(_ENTRIES), xlogy(1.0, np.arange(_ENTRIES)))

    def looked_up(x: Expr) -> Expr:
        return space.pick(table, x, 0, _ENTRIES)

    def rule(node: Expr) -> Expr:
        if not suits(node):
            return node
        a, *others = node.args
        if node.op == "log":
            return branch((a >= 0.0) & (a < _ENTRIES), space.pick(logs, a, 0, _ENTRIES), node)
        if not others:
            return branch((a > 0.0) & (a < _ENTRIES), looked_up(a), node)
        (b,) = others
        rising = looked_up(a + b) - looked_up(a)
        found = rising if node.op == "log_rising" else looked_up(b) - rising
        return branch((a > 0.0) & (b > (-1.0 if node.op == "log_rising" else 0.0)) & (a + b < _ENTRIES), found, node)

    return [rewrite(value, rule) for value in values]
