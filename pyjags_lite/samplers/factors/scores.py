"""Integrate normal factor scores out, a few at a time, which leaves a small and nearly normal posterior.

Each person's scores have a normal conditional, with a small precision matrix H. The integral over them is the density
at their conditional mean, over the root of H's determinant. No large numbers cancel in that form.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...expr import DUMP, Expr, column, const, load, log, maximum, random_normal, references, sqrt, substitute, take
from ...expr.primitives import primitive
from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...kernels.fuse import Fuser
from ...kernels.rows import equal_rows
from ...kernels.terms import Term, only
from ...plates.steps import Output, Stage
from ...plates.tables import expand, least_joined
from ...posterior.density import Posterior, unknowns_of
from ...posterior.offsets import HUGE_PRECISION, with_huge_precisions
from ..exact.conjugate import drawing
from ..exact.gaussian import GaussianBlock, gaussian_block
from ..update import Declined, Marginalised

MOST_SCORES = 6  # in a group; the code for its factorisation grows as the cube
_LEAST_PIVOT = 1e-13  # of its diagonal element. Below this it is mostly rounding, which could trap a chain
_MOST_PADDING = 2.5  # times a term's rows, at which a full table is no quicker than scattered rows

# The density is level at the conditional mean, so its gradient need not follow that point.
_held = primitive("held", lambda a: a, lambda a: a, partials=lambda *_: (0.0,), cost=0)

Triangle = dict[tuple[int, int], Expr]


class IntegratedScores(Marginalised):
    """Jointly normal unknowns, each of which has a slot in one of many independent small `groups`."""

    method = "normal scores"
    reason = "each group of them is jointly normal given the rest"

    def __init__(self, posterior: Posterior, addresses: np.ndarray, group: np.ndarray) -> None:
        self._posterior, self._sizes = posterior, np.bincount(group)
        self.addresses, space = addresses[np.argsort(group, kind="stable")], posterior.space
        size, self.groups = int(self._sizes.max()), len(self._sizes)
        self._slopes, self._means = space.allocate(2 * size * self.groups).reshape(2, size, -1)
        self._precisions = space.allocate(size * size * self.groups).reshape(size, size, -1)
        self._zero = int(space.store(const(0.0), 1)[0])
        self._group, self._slot = np.full((2, space.size), -1)
        self._group[self.addresses], self._slot[self.addresses] = expand(self._sizes)
        self._marked = self._slot >= 0

    def _cells(self, table: np.ndarray, addresses: np.ndarray, others: np.ndarray | int) -> np.ndarray:
        return np.where(self._marked[addresses], table[self._slot[addresses], self._group[addresses]], others)

    def _at(self, value: Expr, table: np.ndarray | None) -> Expr:
        """An expression with the scores read from a table, or else at 0."""
        changes = {}
        for x in (x for x in references(value) if x.op == "load" and self._marked[x.data].any()):
            whole = self._marked[x.data].all()
            if table is None:
                changes[x] = const(0.0) if whole else load(np.where(self._marked[x.data], self._zero, x.data))
            else:
                moved = load(self._cells(table, x.data, x.data))
                changes[x] = _held(moved) if whole else moved
        return substitute(value, changes)

    @cached_property
    def _terms(self) -> list[tuple[int, Expr]]:
        return [self._gridded(term.rows, term.value) for term in self._posterior.conditional(self._marked)]

    def _gridded(self, rows: int, value: Expr) -> tuple[int, Expr]:
        """A term as a full table of items by groups, in which gaps count for nothing. Vector code needs that order."""
        loads = [x for x in references(value) if x.varies]
        own = [x for x in loads if x.op == "load" and self._marked[x.data].any()]
        if not own or any(
            np.ptp(self._slot[x.data]) or (self._group[x.data] != self._group[own[0].data]).any() for x in own
        ):
            return rows, value
        item, first = equal_rows([x for x in loads if x not in own], rows)
        place, size = item * self.groups + self._group[own[0].data], len(first) * self.groups
        if size > _MOST_PADDING * rows or np.bincount(place).max() > 1 or np.ptp(self._sizes):
            return rows, value
        source, weight, table = np.repeat(first, self.groups), np.zeros(size), self.addresses.reshape(self.groups, -1)
        source[place], weight[place] = np.arange(rows), 1.0
        changes = {take(x, source): load(np.tile(table[:, self._slot[x.data[0]]], len(first))) for x in own}
        return size, const(weight) * substitute(take(value, source), changes)

    @cached_property
    def _assembly(self) -> tuple[list[Stage], Triangle]:
        """Stages that add up the slopes at 0 and the precisions, and the lower triangle of those."""
        stages, used = [], np.eye(len(self._slopes), dtype=bool)
        unread = self._posterior.space.allocate(1)[0]  # unlike the dump, it passes no gradient back
        for rows, slopes, curvatures in GaussianBlock(self._posterior, self.addresses, self._terms).slopes:
            outputs = [
                Output(load(self._cells(self._slopes, column(a, rows), DUMP)), _held(self._at(x, None)), add=True)
                for a, x in slopes.items()
            ]
            for (a, b), curvature in curvatures.items():
                first, second = column(a, rows), column(b, rows)
                i, j = np.sort([self._slot[first], self._slot[second]], axis=0)
                used[j[i >= 0], i[i >= 0]] = True
                target = np.where(i >= 0, self._precisions[j, i, self._group[first]], unread)
                outputs.append(Output(load(target), const(1.0 + ((i == j) & (a is not b))) * curvature, add=True))
            stages.append(Stage(rows, tuple(outputs)))
        pairs = list(zip(*np.nonzero(used), strict=True))
        # A group with fewer scores is filled up with standard normal ones.
        blanks = np.concatenate([(i == j) & (self._sizes <= i) for i, j in pairs])
        clear = [Stage.storing(self._precisions[used].ravel(), const(blanks)), Stage.storing(self._slopes.ravel(), 0.0)]
        return [*clear, *stages], {(int(i), int(j)): load(self._precisions[i, j]) for i, j in pairs}

    @cached_property
    def _factors(self) -> tuple[Triangle, list[Expr]]:
        """The unit lower triangle L and the pivots D of each precision L D L'."""
        matrix, lower, pivots = self._assembly[1], Triangle(), list[Expr]()
        for i in range(len(self._slopes)):
            for j in range(i + 1):
                left = matrix.get((i, j), const(0.0))
                for k in range(j):
                    left -= lower[i, k] * (lower[j, k] * pivots[k])
                if j < i:
                    lower[i, j] = left / pivots[j]
            pivots.append(maximum(left, _LEAST_PIVOT * matrix[i, i]) if i else left)
        return lower, pivots

    def _solved(self, drawn: bool) -> list[Expr]:
        """The conditional means, or a draw around them."""
        (lower, pivots), found = self._factors, list[Expr]()
        for i, cells in enumerate(self._slopes):
            found.append(load(cells) - sum(lower[i, k] * found[k] for k in range(i)))
        for i in reversed(range(len(found))):
            noise = load(self._means[i]) / sqrt(pivots[i]) if drawn else 0.0
            found[i] = found[i] / pivots[i] + noise - sum(lower[k, i] * found[k] for k in range(i + 1, len(found)))
        return found

    @cached_property
    def rest(self) -> list[Term]:
        return only(self._posterior.terms, lambda atom: not self._posterior.reads(atom, self._marked))

    def steps(self, fuser: Fuser) -> list[Stage]:
        means = map(Stage.storing, self._means, map(_held, self._solved(drawn=False)))
        return [*self._assembly[0], *means]

    def sums(self, fuser: Fuser) -> list[Stage]:
        stages = [Stage.summing(rows, self._at(value, self._means)) for rows, value in self._terms]
        volume = const(0.0)
        for pivot in self._factors[1]:
            volume -= 0.5 * log(pivot)
        return [*stages, Stage.summing(self.groups, volume)]

    @cached_property
    def kernel(self) -> Kernel:
        posterior = self._posterior
        drawn = posterior.space.allocate(self._means.size).reshape(self._means.shape)
        noise = Stage.storing(self._means.ravel(), random_normal())
        steps = [*self._assembly[0], noise, *map(Stage.storing, drawn, self._solved(drawn=True))]
        return drawing(posterior, steps, Stage.storing(self.addresses, load(self._cells(drawn, self.addresses, DUMP))))


def _integrated(posterior: Posterior, addresses: np.ndarray) -> IntegratedScores | Declined:
    if isinstance(block := gaussian_block(posterior, addresses), Declined):
        return block
    marked = posterior.space.marks(addresses)
    pairs = [[column(x, rows) for x in pair] for rows, _, curvatures in block.slopes for pair in curvatures]
    a, b = np.hstack([np.zeros((2, 0), dtype=np.int64), *pairs])
    both = marked[a] & marked[b]
    group = np.unique(least_joined(a[both], b[both], len(marked))[addresses], return_inverse=True)[1]
    if np.bincount(group).max() > MOST_SCORES:
        return Declined(f"more than {MOST_SCORES} scores are tied to each other")
    return IntegratedScores(posterior, addresses, group)


def normal_scores(posterior: Posterior, plates: list[Nodes], scores: np.ndarray) -> IntegratedScores | None:
    """Every plate that holds some of these `scores`, and such other effects as can be integrated out with them."""
    marked = posterior.space.marks(scores)
    effects = [x for x in plates if not x.distribution.support.structure]
    taken = [x for x in effects if marked[x.unknowns].any()]
    if not taken or isinstance(found := _integrated(posterior, unknowns_of(taken)), Declined):
        return None
    # Where the prior puts weight on noise that is next to nothing, the floor under the pivots could cut it off.
    spreads = {x: x.elements(spread(*x.parameters)[1]) for x in posterior.terms_of if (spread := x.distribution.spread)}
    if with_huge_precisions(posterior.natural, {k: x for k, x in spreads.items() if x.upper > HUGE_PRECISION}):
        return None
    for nodes in (x for x in effects if x not in taken and len(x.unknowns) > 1 and not posterior.shared[x.unknowns[0]]):
        if not isinstance(wider := _integrated(posterior, unknowns_of([*taken, nodes])), Declined):
            taken, found = [*taken, nodes], wider
    return found
