"""Bounds that the data put on an unknown directly: an abundance is at least its count, and an animal seen is there."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..expr import Expr, column, const
from ..expr.algebra import linear
from ..kernels.terms import Term
from ..plates.space import Space

_MOST_LINKS = 100  # of a chain of switches that are followed back; each takes a pass over all the pairs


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


def _implications(terms: Sequence[Term]) -> np.ndarray:
    """Pairs of counts in which the first can be positive only if the second is, as x * log(switch * mean) says."""
    pairs = [np.zeros((2, 0), dtype=np.int64)]
    for term in terms:
        for atom, weight in term.pieces.items():
            match atom:
                case Expr("times", [Expr("load") as count, logarithm]) if count.whole and count.lower >= 0:
                    for part, power in linear(logarithm).items():
                        if part.op == "log" and part.args[0].op == "load" and part.args[0].whole:
                            holds = np.broadcast_to((weight > 0) & (power > 0), term.rows)
                            pairs.append(np.stack([column(x, term.rows)[holds] for x in (count, part.args[0])]))
    return np.hstack(pairs)


def narrow(space: Space, terms: Sequence[Term], unknowns: np.ndarray) -> np.ndarray:
    """Tighten the fixed ranges of unknowns, and return those that changed. A contradiction is left to be explained."""
    limits = [(x, term.rows, weight) for term in terms for atom, weight in term.pieces.items() if (x := _limit(atom))]
    count, switch = _implications(terms)
    if not limits and not len(count):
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
    for _ in range(_MOST_LINKS):
        if not len(on := switch[(lower[count] > 0) & (lower[switch] == 0)]):
            break
        lower[on] = 1.0
    changed = unknowns[(lower[unknowns] > space.lower[unknowns]) | (upper[unknowns] < space.upper[unknowns])]
    changed = changed[lower[changed] <= upper[changed]]
    space.lower[changed], space.upper[changed] = lower[changed], upper[changed]
    return changed
