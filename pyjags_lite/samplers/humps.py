"""Which unknowns enter the density in a way that can give it a second mode along them."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ..expr import Expr, walk
from ..expr.algebra import factors
from ..posterior.density import Posterior

_WAVES = ("sin", "cos", "tan")


def may_have_two_humps(posterior: Posterior, candidates: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Those candidates that share a piece of the density with a label, or that a piece reads by two routes.

    A linear predictor, a scale or a monotone curve is read by one route, and is folded at most once, by its error's
    square. The answer only says where to look, so nothing rests on its being complete.
    """
    watched, marked_labels = posterior.space.marks(candidates), posterior.space.marks(labels)
    found: set[int] = set()
    for atom in (atom for term in posterior.terms for atom in term.pieces if posterior.reads(atom, watched)):
        reads: dict[Expr, set[int]] = {}
        folded: dict[Expr, set[int]] = {}
        parts = factors(atom)[1]
        for node in walk(parts):
            routes = [reads[arg] for arg in dict.fromkeys(node.args)]
            reads[node] = set().union(*routes)
            folded[node] = set().union(*(folded[arg] for arg in node.args))
            if node.op == "load":
                reads[node] = set(np.extract(watched[node.data], node.data).tolist())
            elif node.op == "abs" or len(routes) < len(node.args):
                found |= folded[node]
                folded[node] = reads[node]
            found |= {k for k in reads[node] if node.op in _WAVES or sum(k in route for route in routes) > 1}
        labelled, seen = posterior.reads(atom, marked_labels), set[int]()
        for part, power in Counter(parts).items():
            found |= reads[part] if labelled else (reads[part] & seen) | (folded[part] if power > 1 else set())
            seen |= reads[part]
    return candidates[np.isin(candidates, list(found))]
