"""Sum out the discrete nodes that fall into small groups, chains or trees, and draw them again afterwards."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ...kernels.emit import Kernel
from ...kernels.fuse import Fuser
from ...kernels.terms import Term
from ...plates.space import Space
from ...plates.steps import Stage
from ...posterior.density import Posterior
from ..update import Marginalised
from .buckets import MOST_TABLE, Buckets, distinct_in_rows
from .derived import Derived
from .factors import factors_of, hidden_by
from .sum_product import SumProduct
from .tables import Tables

MOST_VALUES, MOST_WINDOW = 200, MOST_TABLE // 2
_MOST_CELLS = 20_000_000  # in all the tables, which take gigabytes to plan
_MOST_IN_A_FACTOR = 4  # nodes, since its rows are worked out at every combination of their values


def value_counts(space: Space, addresses: np.ndarray, window: float | np.ndarray = math.inf) -> np.ndarray:
    """How many values of each discrete unknown are summed over: all, or if those are too many, the lowest `window`."""
    with np.errstate(over="ignore"):
        counts = space.upper[addresses] - space.lower[addresses] + 1
    return np.where(
        counts <= MOST_VALUES, counts, np.where(space.lower[addresses] > -1e15, np.minimum(counts, window), np.inf)
    )


class SummedOut(Marginalised):
    """Those of some discrete unknowns that can be summed out, and drawn together given the rest.

    Each takes the values of `value_counts`, up to `highest`. `cells` is the size of all their tables.
    """

    def __init__(self, posterior: Posterior, candidates: np.ndarray, window: float | np.ndarray = math.inf) -> None:
        self.posterior, space = posterior, posterior.space
        counts = value_counts(space, candidates, window)
        order = np.argsort(candidates)
        order = order[counts[order] <= np.where(np.isfinite(window), MOST_WINDOW, MOST_VALUES).max(initial=0)]
        self.addresses, self._counts, self.cells, linked = candidates[order], counts[order], 0, False
        while len(self.addresses) and (unfit := self._analyse()[self.addresses]).any():
            self.addresses, self._counts = self.addresses[~unfit], self._counts[~unfit]
        if len(self.addresses):
            self.cells, linked = int(self._buckets.sizes.sum()), bool(len(self._buckets.links))
        self.highest = space.lower[self.addresses] + self._counts - 1
        self.method = "forward filtering, backward sampling" if linked else "enumeration"
        self.reason = (
            "these nodes form small groups, chains or trees"
            if linked
            else "it has few values, and no discrete neighbour"
        )

    def _analyse(self) -> np.ndarray:
        """Plan the sums, or else mark some nodes that stand in the way."""
        posterior, space = self.posterior, self.posterior.space
        # Every row may read a shared node, so a table over several of them would multiply the whole density's cost.
        shared = posterior.shared[self.addresses]
        derived = Derived(posterior, self.addresses[~shared & (self._counts == value_counts(space, self.addresses))])
        nodes = np.concatenate([self.addresses, derived.nodes])
        latent, counts = space.marks(nodes), np.ones(space.size)
        counts[nodes] = np.concatenate([self._counts, value_counts(space, derived.nodes)])
        unfit = hidden_by(posterior, derived.terms)
        if not (unfit & latent).any():
            self.factors, self._rest = factors_of(space, derived.terms, latent)
            free = nodes[counts[nodes] > 1]
            self._mark_knots(unfit, counts, space.marks(self.addresses[shared]))
        if not (unfit & latent).any():
            self._buckets = buckets = Buckets(space.size, free, counts[free], self.factors)
            # Without its knots, the rest of a piece may yet be a tree.
            knots = buckets.links[(buckets.links >= 0).sum(axis=1) > 2]
            knots = knots[(knots >= 0) & buckets.too_large[knots]]
            unfit[free[knots if len(knots) else buckets.too_large]] = True
            unfit[free] |= buckets.sizes.sum() > _MOST_CELLS
        derived.mark_sources(unfit)
        return unfit

    def _mark_knots(self, unfit: np.ndarray, counts: np.ndarray, shared: np.ndarray) -> None:
        for factor in (x for x in self.factors if len(x.leaves) > 1):
            read = distinct_in_rows(np.where(counts[factor.addresses] > 1, factor.addresses, -1).T).clip(0)
            knotted = (read > 0).sum(axis=1) > np.where(shared[read].any(axis=1), 2, _MOST_IN_A_FACTOR)
            large = np.log(counts[factor.addresses]).sum(axis=0) > math.log(MOST_TABLE)
            unfit[read[knotted | large]] = True

    @property
    def pieces(self) -> np.ndarray:
        """For each of the `addresses`, a label that it shares with the nodes to which it is linked."""
        labels = np.zeros(self.posterior.space.size, dtype=np.int64)
        labels[self._buckets.addresses] = self._buckets.piece
        return labels[self.addresses]

    @cached_property
    def _sum_product(self) -> SumProduct | None:
        fuser = self.posterior.fuser
        return SumProduct(fuser, Tables(fuser, self._buckets, self.factors)) if self.cells else None

    @cached_property
    def _total(self) -> list[Stage]:
        return self._sum_product.total() if self._sum_product else []

    @property
    def rest(self) -> list[Term]:
        return self._rest

    def steps(self, fuser: Fuser) -> list[Stage]:
        return [part for stage in self._total if stage.writes for part in fuser.inlined(stage)]

    def sums(self, fuser: Fuser) -> list[Stage]:
        return [part for stage in self._total if not stage.writes for part in fuser.inlined(stage)]

    @cached_property
    def kernel(self) -> Kernel:
        return self._sum_product.draw(self.posterior.fuser) if self._sum_product else Kernel([])
