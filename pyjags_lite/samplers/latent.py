"""Sum out discrete nodes whose neighbours form a forest, and draw them again afterwards.

Independent labels are forests of single nodes, and a hidden Markov chain is a path, on which this is forward filtering
and backward sampling. Each node has a table of log weights, one a value, to which its children add their messages.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product

import numpy as np

from ..expr import (
    Expr,
    column,
    const,
    exp,
    is_nan,
    load,
    logaddexp,
    maximum,
    pick,
    random_uniform,
    references,
    substitute,
    take,
    where,
)
from ..expr.algebra import ONE, combination, linear
from ..expr.node import ANYTHING
from ..kernels.emit import Kernel
from ..kernels.fuse import Fuser
from ..kernels.gradient import reaches
from ..kernels.rows import equal_rows
from ..kernels.terms import Term, split
from ..plates.space import Space
from ..plates.steps import Output, Stage, addresses_of, link
from ..plates.tables import classify, groups
from ..plates.tensor import reduce_segments
from .forms import separate
from .posterior import Posterior
from .update import Mover, Update, costed

MOST_VALUES = 200
_MOST_LINKED_VALUES, _MOST_CELLS, _WRITTEN_OUT = 30, 30_000_000, 9


@dataclass(frozen=True, eq=False)
class Factor:
    """Rows of the density that read the latent nodes at `leaves`, and no others."""

    rows: int
    value: Expr
    leaves: tuple[Expr, ...]

    def take(self, rows: np.ndarray) -> Factor:
        return Factor(len(rows), take(self.value, rows), tuple(take(leaf, rows) for leaf in self.leaves))

    @cached_property
    def addresses(self) -> np.ndarray:
        return np.stack([column(leaf, self.rows) for leaf in self.leaves])


def _factors(terms: list[Term], latent: np.ndarray) -> tuple[list[Factor], list[Term]]:
    """The pieces that read a latent node, and the rest."""
    factors, rest, pending = [], [], list(terms)
    for term in pending:
        by_leaves = defaultdict(dict)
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


class Marginal:
    """`rest` and `sums` add up to the density with the latent nodes summed out, once `steps` have run."""

    def __init__(self, posterior: Posterior, addresses: np.ndarray, window: float = math.inf) -> None:
        space = posterior.space
        self.addresses, counts = addresses, value_counts(space, addresses, window)
        self.highest = space.lower[addresses] + counts - 1
        factors, self.rest = _factors(posterior.terms, space.marks(addresses))
        component, parent, depth = _forest(addresses, _links(factors, space.size))
        values = np.zeros(component.max() + 1, dtype=np.int64)
        np.maximum.at(values, component, counts.astype(np.int64))
        self.forests = []
        for members in groups(values[component]):
            chosen = space.marks(addresses[members])
            own = [x.take(rows) for x in factors if len(rows := np.flatnonzero(chosen[x.addresses[0]]))]
            above = np.where(parent[members] < 0, -1, np.searchsorted(members, parent[members]))
            self.forests.append(_Forest(space, addresses[members], above, depth[members], counts[members], own))

    def steps(self, fuser: Fuser) -> list[Stage]:
        return [stage for forest in self.forests for stage in forest.steps(fuser)]

    def sums(self) -> list[Stage]:
        return [forest.total() for forest in self.forests]


def _possible(weight: Expr) -> Expr:
    """A value under which some parameter is invalid is just impossible."""
    return where(is_nan(weight), -math.inf, weight)


class _Forest:
    """Trees whose nodes have `counts` values each. Trees with equal data and parents are worked out once."""

    def __init__(
        self,
        space: Space,
        addresses: np.ndarray,
        parent: np.ndarray,
        depth: np.ndarray,
        counts: np.ndarray,
        factors: list[Factor],
    ) -> None:
        self._space, self.addresses, self._parent = space, addresses, parent
        self._lowest, self._highest = space.lower[addresses], space.lower[addresses] + counts - 1
        self._values = values = int(counts.max())
        self._factors = [oriented for factor in factors for oriented in self._child_first(factor)]
        self._twin = self._twins(depth)
        self._distinct = np.flatnonzero(self._twin == np.arange(len(addresses)))
        self._distinct = self._distinct[np.argsort(-depth[self._distinct], kind="stable")]
        self._slot = np.zeros(len(addresses), dtype=np.int64)
        self._slot[self._distinct] = np.arange(len(self._distinct))
        self._slot = self._slot[self._twin]
        self._children = int((parent[self._distinct] >= 0).sum())
        cells = self._space.allocate(values * (len(self._distinct) + values * self._children))
        self._cells, self._own = cells, cells[: values * len(self._distinct)].reshape(values, -1)
        self._paired = cells[self._own.size :].reshape(values, values, -1)  # the child's value, the parent's, the child

    def _nodes(self, factor: Factor) -> np.ndarray:
        return np.searchsorted(self.addresses, factor.addresses)

    def _child_first(self, factor: Factor) -> list[Factor]:
        if len(factor.leaves) == 1:
            return [factor]
        first, second = self._nodes(factor)
        flipped = self._parent[first] != second
        turned = Factor(factor.rows, factor.value, factor.leaves[::-1])
        return [(turned if flipped[rows[0]] else factor).take(rows) for rows in groups(flipped.astype(np.int64))]

    def _twins(self, depth: np.ndarray) -> np.ndarray:
        """For each node, the first with the same tables in the same place of an equal tree, by 128-bit fingerprints."""
        rng, count = np.random.default_rng(0), len(self.addresses)

        def random_words(which: np.ndarray) -> np.ndarray:
            return rng.integers(0, 2**64, (which.max() + 1, 2), dtype=np.uint64)[which]

        prints = random_words(classify([self._lowest, self._highest], count)[0])
        for factor in self._factors:
            stand_ins = {leaf: load(-1 - k, (leaf.lower, leaf.upper)) for k, leaf in enumerate(factor.leaves)}
            which = equal_rows([substitute(factor.value, stand_ins)], factor.rows)[0]
            np.add.at(prints, self._nodes(factor)[0], random_words(which))
        levels = groups(depth)
        if len(levels) > max(50, count // 8):
            return np.arange(count)  # long paths are hardly ever equal
        for level in levels[:0:-1]:
            np.add.at(
                prints, self._parent[level], random_words(classify(prints[level].T.view(np.int64) >> 1, len(level))[0])
            )
        twin = np.arange(count)
        for level in levels:
            # Equal siblings each send their own message, so they stay apart.
            keys = [*(prints[level].T.view(np.int64) >> 1), self._parent[level]]
            if level is not levels[0]:
                siblings = groups(classify(keys, len(level))[0])
                rank = np.empty(len(level), dtype=np.int64)
                rank[np.concatenate(siblings)] = np.concatenate([np.arange(len(x)) for x in siblings])
                keys[-1:] = [twin[self._parent[level]], rank]
            which, first = classify(keys, len(level))
            twin[level] = level[first[which]]
            if level is not levels[0]:
                owned = level[twin[self._parent[level]] == self._parent[level]]
                chosen = np.zeros(len(first), dtype=np.int64)
                chosen[which[np.searchsorted(level, owned)]] = owned
                twin[level] = chosen[which]
        return twin

    def _entries(self, factor: Factor, fuser: Fuser) -> list[tuple[np.ndarray, Expr]]:
        """The table cells that a factor adds to, and what it adds, with the latent nodes set to each of their values."""
        nodes = self._nodes(factor)
        kept = np.flatnonzero(self._twin[nodes[0]] == nodes[0])
        kept = kept[np.argsort(self._slot[nodes[0, kept]], kind="stable")]
        choices = np.array(list(product(range(self._values), repeat=len(factor.leaves))))
        table, entries = self._own if len(factor.leaves) == 1 else self._paired, []
        for block in [choices] if len(choices) > _WRITTEN_OUT else choices[:, None]:
            rows, choice = np.tile(kept, len(block)), np.repeat(block, len(kept), axis=0).T
            values = self._lowest[nodes[:, rows]] + choice
            real = (values <= self._highest[nodes[:, rows]]).all(axis=0)
            if real.any():
                some = factor.take(rows[real])
                value = substitute(
                    some.value, {leaf: const(x[real]) for leaf, x in zip(some.leaves, values, strict=True)}
                )
                cells = table[(*choice[:, real], self._slot[nodes[0, rows[real]]])]
                entries += [(cells[part], inlined) for part, inlined in fuser.inline(value, len(cells))]
        return entries

    def _linear_parts(self, fuser: Fuser) -> tuple[list[Factor], list[Stage], list[tuple[np.ndarray, Expr]]]:
        """Add up what is linear in a node before spreading it over the node's many values.

        Returns the other factors, the steps that find each node's intercept and slope, and the tables' entry for them.
        """
        marked, cells = self._space.marks(self.addresses), self._space.allocate(2 * len(self._distinct)).reshape(2, -1)
        factors, steps = [], [Stage.storing(cells.ravel(), 0.0)]
        for factor in self._factors:
            nodes, rest, parts = self._nodes(factor)[0], [], [const(0.0), const(0.0)]
            for atom, weight in linear(factor.value).items():
                form = separate(atom, marked) if len(factor.leaves) == 1 else None
                if (
                    form is None
                    or set(form) - {None, (factor.leaves[0], 1.0)}
                    or not all(x.finite for x in form.values())
                ):
                    rest.append((atom, weight))
                    continue
                for key, value in form.items():
                    parts[key is not None] += const(weight) * value
            factors += [replace(factor, value=combination(rest))] * bool(rest)
            kept = np.flatnonzero(self._twin[nodes] == nodes)
            for target, part in zip(cells, parts, strict=True):
                if len(kept) and not part.is_(0):
                    added = Output(load(target[self._slot[nodes[kept]]]), take(part, kept), add=True)
                    steps += fuser.inlined(Stage(len(kept), (added,)))
        values = self._lowest[self._distinct] + np.arange(self._values)[:, None]
        intercept, slope = (load(np.tile(x, self._values)) for x in cells)
        return factors, steps, [(self._own.ravel(), intercept + const(values.ravel()) * slope)]

    def steps(self, fuser: Fuser) -> list[Stage]:
        fixed = np.zeros(len(self._cells))
        beyond = np.arange(self._values)[:, None] > (self._highest - self._lowest)[self._distinct]
        fixed[self._own[beyond] - self._cells[0]] = -math.inf
        factors, steps, varying = self._linear_parts(fuser) if self._values > _WRITTEN_OUT else (self._factors, [], [])
        for cells, value in (entry for factor in factors for entry in self._entries(factor, fuser)):
            pieces = split(value)
            with np.errstate(invalid="ignore"):
                np.add.at(fixed, cells - self._cells[0], pieces.pop(ONE, 0.0))
            varying += [(cells, combination(pieces.items()))] * bool(pieces)
        fixed[np.isnan(fixed)] = -math.inf
        steps.append(Stage.storing(self._cells, const(fixed)))
        for cells, value in varying:
            if len(rows := np.flatnonzero(fixed[cells - self._cells[0]] > -math.inf)):
                steps.append(Stage(len(rows), (Output(load(cells[rows]), take(value, rows), add=True),)))
        if self._children:
            child, above = (
                np.tile(np.arange(self._children), self._values),
                np.repeat(np.arange(self._values), self._children),
            )
            message = reduce(
                logaddexp,
                [
                    _possible(load(self._own[k, child]) + load(self._paired[k, above, child]))
                    for k in range(self._values)
                ],
            )
            target = self._own[above, self._slot[self._parent[self._distinct[child]]]]
            steps.append(Stage(len(child), (Output(load(target), message, add=True),)))
        return steps

    def total(self) -> Stage:
        roots = np.arange(self._children, len(self._distinct))
        copies = np.bincount(self._slot)[roots]
        sizes = np.full(len(roots), self._values)
        return Stage.summing(
            len(roots),
            const(copies) * reduce_segments(self._space, "logaddexp", _possible(load(self._own[:, roots].T)), sizes),
        )

    def draws(self) -> list[Stage]:
        """Roots first, then each node given its parent."""
        uniforms = self._space.allocate(len(self.addresses))
        stages = [Stage.storing(uniforms, random_uniform())]
        for nodes in groups((self._parent >= 0).astype(np.int64)):
            slots, parents = self._slot[nodes], self._parent[nodes]
            weights = [load(self._own[k, slots]) for k in range(self._values)]
            if parents[0] >= 0:
                above = load(self.addresses[parents], whole=True) - const(self._lowest[parents])
                weights = [
                    x + pick(self._paired[k].T.ravel(), above, slots * self._values, self._values, ANYTHING, False)
                    for k, x in enumerate(weights)
                ]
            weights = list(map(_possible, weights))
            top, running = reduce(maximum, weights), [const(0.0)]
            for weight in weights:
                running.append(running[-1] + exp(weight - top))
            threshold = load(uniforms[nodes]) * running[-1]
            value = sum((total < threshold for total in running[1:-1]), const(self._lowest[nodes]))
            stages.append(Stage.storing(self.addresses[nodes], value))
        return stages


class Redraw(Update):
    """A joint draw of the latent nodes given everything else, among the values that `value_counts` allows."""

    def __init__(self, posterior: Posterior, addresses: np.ndarray, window: float = math.inf) -> None:
        self._posterior, self.addresses, self.marginal = posterior, addresses, Marginal(posterior, addresses, window)
        linked = any(forest._children for forest in self.marginal.forests)
        self.method = "forward filtering, backward sampling" if linked else "enumeration"
        self.reason = (
            "these discrete nodes form chains or trees" if linked else "it has few values, and no discrete neighbour"
        )

    @cached_property
    def kernel(self) -> Kernel:
        fuser = self._posterior.fuser
        return Kernel(
            fuser.arrange(
                [*self.marginal.steps(fuser), *(x for forest in self.marginal.forests for x in forest.draws())]
            )
        )

    def mover(self) -> Mover:
        return Mover(costed(self.kernel))
