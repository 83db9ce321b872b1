"""Sum out discrete nodes whose neighbours form a forest, and draw them again afterwards.

Independent labels are forests of single nodes, and a hidden Markov chain is a path, on which this is forward filtering
and backward sampling. Each node has a table of log weights, one a value, to which its children add their messages.
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from ...expr import Expr, column, references
from ...expr.algebra import Linear
from ...kernels.emit import Kernel
from ...kernels.fuse import Fuser
from ...kernels.gradient import reaches
from ...kernels.terms import Term
from ...plates.space import Space
from ...plates.steps import Stage, addresses_of, link
from ...plates.tables import classify, groups
from ...posterior.density import Posterior
from ..update import Marginalised
from .sum_product import Factor, Forest

MOST_VALUES = 200
_MOST_LINKED_VALUES, _MOST_CELLS = 30, 30_000_000


def _factors(terms: list[Term], latent: np.ndarray) -> tuple[list[Factor], list[Term]]:
    """The pieces that read a latent node, and the rest."""
    factors, rest, pending = [], [], list(terms)
    for term in pending:
        by_leaves: dict[tuple[Expr, ...], Linear] = defaultdict(dict)
        for atom, weight in term.pieces.items():
            by_leaves[tuple(x for x in references(atom) if x.op == "load" and reaches(x, latent))][atom] = weight
        for leaves, pieces in by_leaves.items():
            part = Term(term.rows, pieces)
            kinds, first = classify([latent[column(leaf, term.rows)] for leaf in leaves], term.rows)
            if not leaves:
                rest.append(part)
            elif len(first) > 1:
                pending += [part.take(rows) for rows in groups(kinds)]
            else:
                factors.append(Factor(term.rows, part.value, leaves))
    return factors, rest


def _links(factors: list[Factor], size: int) -> np.ndarray:
    """The distinct pairs of latent nodes that share a factor."""
    pairs = [np.sort(factor.addresses, axis=0) for factor in factors if len(factor.leaves) == 2]
    keys = np.unique(np.concatenate([np.zeros(0, dtype=np.int64), *(low * size + high for low, high in pairs)]))
    return np.stack(np.divmod(keys, size))


def _forest(nodes: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's component, its parent (or -1) and its depth, as places in the sorted `nodes`."""
    if not links.size:
        return np.arange(len(nodes)), np.full(len(nodes), -1), np.zeros(len(nodes), dtype=np.int64)
    from scipy.sparse import csgraph, csr_array

    ends = np.searchsorted(nodes, links).astype(np.int32)
    matrix = csr_array((np.ones(ends.shape[1]), (ends[0], ends[1])), shape=(len(nodes),) * 2)
    component = csgraph.connected_components(matrix, directed=False)[1]
    # A hub is the root that leaves the fewest levels; a path is entered at its end.
    order = np.lexsort((-np.maximum(np.bincount(ends.ravel(), minlength=len(nodes)), 2), component))
    roots = order[np.unique(component[order], return_index=True)[1]]
    depth, parent, _ = csgraph.dijkstra(matrix, directed=False, indices=roots, return_predecessors=True, min_only=True)
    return component, np.maximum(parent, -1), depth.astype(np.int64)


def value_counts(space: Space, addresses: np.ndarray, window: float = math.inf) -> np.ndarray:
    """How many values of each discrete unknown are summed over: all, or if those are too many, the lowest `window`."""
    with np.errstate(over="ignore"):
        counts = space.upper[addresses] - space.lower[addresses] + 1
    return np.where((counts > MOST_VALUES) & (space.lower[addresses] > -1e15), window, counts)


def summable(posterior: Posterior, candidates: np.ndarray, window: float = math.inf) -> np.ndarray:
    """Those of some discrete unknowns that can be summed out."""
    space = posterior.space
    latent = space.marks(candidates[value_counts(space, candidates, window) <= MOST_VALUES])
    if not latent.any():
        return np.flatnonzero(latent)
    hidden = [x for step in posterior.stored for x in step.reads]
    hidden += [link(x, term.rows) for term in posterior.terms for x in term.stage.references if x.op == "pick"]
    for touched in hidden:
        latent[addresses_of(touched)] = False
    while latent.any():
        before, factors = latent.sum(), _factors(posterior.terms, latent)[0]
        for factor in factors:
            knotted = np.full(factor.rows, len(factor.leaves) > 2) | (
                (factor.addresses[0] == factor.addresses[-1]) & (len(factor.leaves) > 1)
            )
            latent[factor.addresses[:, knotted]] = False
        if latent.sum() == before:
            nodes, links = np.flatnonzero(latent), _links(factors, space.size)
            component = _forest(nodes, links)[0]
            sizes, values = np.bincount(component), np.zeros(component.max() + 1)
            np.maximum.at(values, component, value_counts(space, nodes, window))
            edges = np.bincount(component[np.searchsorted(nodes, links[0])], minlength=len(sizes))
            bad = (edges >= sizes) | ((edges > 0) & (values > _MOST_LINKED_VALUES))
            latent[nodes[bad[component] | (np.sum(sizes * values + edges * values**2) > _MOST_CELLS)]] = False
        if latent.sum() == before:
            break
    return np.flatnonzero(latent)


class SummedOut(Marginalised):
    """Discrete nodes that are summed out, and drawn together given the rest, among the values of `value_counts`."""

    def __init__(self, posterior: Posterior, addresses: np.ndarray, window: float = math.inf) -> None:
        self._posterior, space = posterior, posterior.space
        self.addresses, counts = addresses, value_counts(space, addresses, window)
        self.highest = space.lower[addresses] + counts - 1
        factors, self._rest = _factors(posterior.terms, space.marks(addresses))
        component, parent, depth = _forest(addresses, _links(factors, space.size))
        values = np.zeros(component.max() + 1, dtype=np.int64)
        np.maximum.at(values, component, counts.astype(np.int64))
        self.forests = []
        for members in groups(values[component]):
            chosen = space.marks(addresses[members])
            own = [x.take(rows) for x in factors if len(rows := np.flatnonzero(chosen[x.addresses[0]]))]
            above = np.where(parent[members] < 0, -1, np.searchsorted(members, parent[members]))
            self.forests.append(Forest(space, addresses[members], above, depth[members], counts[members], own))
        linked = any(forest.children for forest in self.forests)
        self.method = "forward filtering, backward sampling" if linked else "enumeration"
        self.reason = "these nodes form chains or trees" if linked else "it has few values, and no discrete neighbour"

    @property
    def rest(self) -> list[Term]:
        return self._rest

    def steps(self, fuser: Fuser) -> list[Stage]:
        return [stage for forest in self.forests for stage in forest.steps(fuser)]

    def sums(self, fuser: Fuser) -> list[Stage]:
        return [forest.total() for forest in self.forests]

    @cached_property
    def kernel(self) -> Kernel:
        fuser = self._posterior.fuser
        return Kernel(fuser.arrange([*self.steps(fuser), *(x for forest in self.forests for x in forest.draws())]))
