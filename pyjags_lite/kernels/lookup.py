"""Look a costly function up in a table, where its argument can take only a few values."""

from __future__ import annotations

import math

import numpy as np

from ..expr import PRIMITIVES, Expr, column, const, rewrite, substitute, walk
from ..plates.space import Space

_WORTH_A_TABLE = 12.0  # cycles
_MOST_WHOLE_NUMBERS, _MOST_ENTRIES = 256, 100_000


def tabulated(space: Space, value: Expr) -> Expr:
    """The same value, as in `log(p[parent, child])` for a table of data, or `loggam(n + 1)` for a small count."""

    def rule(node: Expr) -> Expr:
        if node.op not in PRIMITIVES or PRIMITIVES[node.op].cost < _WORTH_A_TABLE or node.random:
            return node
        leaves = [x for x in walk([node], lambda x: x.op != "pick") if x.op in ("load", "pick", "const")]
        leaves = [x for x in leaves if x.varies or not x.constant]
        if len(leaves) != 1 or (choices := _choices(space, leaves[0])) is None:
            return node
        arguments, place = np.append(choices[0], math.nan), choices[1]
        *results, undefined = column(substitute(node, {leaves[0]: const(arguments)}), len(arguments))
        if not math.isnan(undefined):  # a place outside the table gives NaN
            return node
        space.fix(cells := space.allocate(len(results)), np.array(results))
        return space.pick(cells, *place)

    return rewrite(value, rule)


def _choices(space: Space, leaf: Expr) -> tuple[np.ndarray, tuple[Expr, ...]] | None:
    """The values that a leaf can take, and the offset, start and count that pick the one that it has."""
    if leaf.op == "pick" and len(leaf.data) <= _MOST_ENTRIES and space.known[leaf.data].all():
        return space.values[leaf.data], leaf.args
    if leaf.op == "load" and leaf.whole and leaf.upper - leaf.lower < _MOST_WHOLE_NUMBERS:
        values = np.arange(math.ceil(leaf.lower), math.floor(leaf.upper) + 1.0)
        return (values, (leaf - values[0], const(0), const(len(values)))) if len(values) else None
    return None
