"""Tables of log weights for trees of discrete nodes: the messages that sum them out, and the draws from them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product

import numpy as np

from ...expr import (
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
    substitute,
    take,
    where,
)
from ...expr.algebra import ONE, combination, linear
from ...expr.node import ANYTHING
from ...kernels.fuse import Fuser
from ...kernels.rows import equal_rows
from ...kernels.terms import split
from ...plates.space import Space
from ...plates.steps import Output, Stage
from ...plates.tables import classify, groups
from ...plates.tensor import reduce_segments
from ...posterior.forms import separate

_WRITTEN_OUT = 9  # the most values, or pairs of them, that each get code of their own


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


def _possible(weight: Expr) -> Expr:
    """A value under which some parameter is invalid is just impossible."""
    return where(is_nan(weight), -math.inf, weight)


class Forest:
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
        self.children = int((parent[self._distinct] >= 0).sum())
        cells = self._space.allocate(values * (len(self._distinct) + values * self.children))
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
        """The table cells that a factor adds to, and what it adds at each value of its latent nodes."""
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
        if self.children:
            child, above = (
                np.tile(np.arange(self.children), self._values),
                np.repeat(np.arange(self._values), self.children),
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
        roots = np.arange(self.children, len(self._distinct))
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
