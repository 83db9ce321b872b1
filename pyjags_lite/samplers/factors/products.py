"""Find a model's factors: sets of scores and of loadings in which each is multiplied by several of the other set."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...expr import Expr, walk
from ...expr.algebra import factors, linear
from ...plates.steps import Stage
from ...plates.tables import least_joined
from ...posterior.density import Posterior

_FEWEST = 3  # scores, and loadings, of a factor


@dataclass(frozen=True, eq=False)
class Product:
    """Row by row, the addresses of a score and of its loading, and of what is added to their product, if anything."""

    stage: Stage
    scores: np.ndarray
    loadings: np.ndarray
    intercepts: np.ndarray | None


def _columns(side: Expr, movable: np.ndarray) -> list[np.ndarray]:
    """The addresses in each column of unknowns that an expression is a sum of."""
    loads = [x for x in linear(side) if x.op == "load" and x.varies]
    return [x.data for x in loads if movable[x.data].any()]


def _distinct(addresses: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(addresses - addresses.min())))


def products(posterior: Posterior, movable: np.ndarray) -> list[Product]:
    """The more numerous side of a product is its scores."""
    found: dict[tuple[int, int, int], Product] = {}
    for stage in [*(x for x in posterior.stored if isinstance(x, Stage)), *(x.stage for x in posterior.terms)]:
        nodes, intercepts = walk([stage.outputs[0].value], lambda x: x.varies), dict[Expr, np.ndarray]()
        pairs: dict[Expr, list[tuple[np.ndarray, ...]]] = {}
        for node in nodes:
            if node.op in ("mul", "times") and all(x.varies and not x.constant for x in node.args):
                sides = [x for x in factors(node)[1] if x.varies]
                if len(sides) == 2 and sides[0] is not sides[1] and "load" in (sides[0].op, sides[1].op):
                    pairs[node] = list(product(*(_columns(x, movable) for x in sides)))
        for node in nodes if any(pairs.values()) else ():
            if node.op in ("add", "sub") and (columns := _columns(node, movable)):
                intercepts |= dict.fromkeys(linear(node), min(columns, key=_distinct))
        for node, each in pairs.items():
            for scores, loadings in (sorted(pair, key=_distinct, reverse=True) for pair in each):
                if _distinct(loadings) >= _FEWEST and _distinct(scores) <= stage.rows / 2:
                    found[id(stage), id(scores), id(loadings)] = Product(stage, scores, loadings, intercepts.get(node))
    return list(found.values())


def factor_labels(found: list[Product], movable: np.ndarray) -> np.ndarray:
    """By address, a number that the unknowns share which products join, directly or not; else -1."""
    a, b = (np.concatenate(x) for x in ([x.scores for x in found], [x.loadings for x in found]))
    a, b = a[both := movable[a] & movable[b]], b[both]
    label = least_joined(a, b, len(movable))
    joined = np.zeros_like(movable)
    joined[a] = joined[b] = True
    return np.where(joined & (np.bincount(label)[label] >= 2 * _FEWEST), label, -1)
