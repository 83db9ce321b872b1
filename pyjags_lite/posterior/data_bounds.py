"""Bounds that the data put on an unknown directly: an abundance is at least its count, and an animal seen is there."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..expr import Expr, column, const
from ..kernels.terms import Term
from ..plates.space import Space


def _limit(atom: Expr) -> tuple[Expr, Expr, bool, bool] | None:
    """The node that a piece bounds, the bound, whether it is from below, and whether it is strict."""
    match atom:
        case Expr("require", [Expr("le" | "lt" as op, [Expr("const") as bound, Expr("load") as node])]):
            return node, bound, True, op == "lt"
        case Expr("require", [Expr("le" | "lt" as op, [Expr("load") as node, Expr("const") as bound])]):
            return node, bound, False, op == "lt"
        case Expr("log", [Expr("load") as node]) if node.whole:
            return node, const(0.0), True, True
    return None


def narrow(space: Space, terms: Sequence[Term], unknowns: np.ndarray) -> np.ndarray:
    """Tighten the fixed ranges of unknowns, and return those that changed. A contradiction is left to be explained."""
    limits = [(x, term.rows, weight) for term in terms for atom, weight in term.pieces.items() if (x := _limit(atom))]
    if not limits:
        return unknowns[:0]
    lower, upper = space.lower[: space.size].copy(), space.upper[: space.size].copy()
    for (node, bound, below, strict), rows, weight in limits:
        counts = np.broadcast_to(weight, rows) > 0
        addresses, sign = column(node, rows)[counts], 1.0 if below else -1.0
        edge = sign * column(bound, rows)[counts]
        inward = np.where(
            space.whole[addresses], np.floor(edge) + 1 if strict else np.ceil(edge), np.nextafter(edge, math.inf)
        )
        moved = edge > sign * (lower if below else upper)[addresses] - space.whole[addresses]
        (np.maximum if below else np.minimum).at(lower if below else upper, addresses[moved], sign * inward[moved])
    changed = unknowns[(lower[unknowns] > space.lower[unknowns]) | (upper[unknowns] < space.upper[unknowns])]
    changed = changed[lower[changed] <= upper[changed]]
    space.lower[changed], space.upper[changed] = lower[changed], upper[changed]
    return changed
