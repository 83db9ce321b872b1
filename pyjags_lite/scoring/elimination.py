"""Variable elimination (Zhang and Poole 1994) on tables of logs, for many like units at once.

Variables are numbered from 0, and a scope is an increasing tuple of them. A factor's table has an axis for each
variable of its scope, and then any further axes, such as draws and units, which all the factors share.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..plates.tables import classify, groups, least_joined, starts_of

Scope = tuple[int, ...]
_HUB = 64  # neighbours: no table over so many variables could be held


def components(links: np.ndarray, count: int) -> np.ndarray:
    """Labels for `count` things, equal for those that the rows of `links` join. Negative entries are padding."""
    first = np.broadcast_to(links.max(axis=1, keepdims=True, initial=-1), links.shape)[links >= 0]
    return np.unique(least_joined(first, links[links >= 0], count), return_inverse=True)[1]


def packed(scopes: np.ndarray) -> np.ndarray:
    """Each row's entries in decreasing order, with the padding last and no more of it than is needed."""
    return -np.sort(-scopes, axis=1)[:, : max(1, (scopes >= 0).sum(axis=1).max(initial=0))]


def alike_pieces(
    piece: np.ndarray, scopes: np.ndarray, labels: Sequence[np.ndarray] = ()
) -> Iterator[tuple[np.ndarray, np.ndarray, list[Scope]]]:
    """The sets of pieces whose factors, with `packed` scopes and these labels, are alike variable for variable.

    Each set comes as its variables and its factors, with a row for each piece, and the factors' scopes as columns.
    """
    members, sizes, rank = np.argsort(piece, kind="stable"), np.bincount(piece), ranks_within(piece)
    ranks, owner = np.where(scopes >= 0, rank[scopes], -1), piece[scopes[:, 0]]
    form = classify([*ranks.T, *labels], len(scopes))[0]
    order, lengths = np.lexsort([form, owner]), np.bincount(owner)
    first_member, first_factor = starts_of(sizes), starts_of(lengths)
    for same_length in groups(lengths):
        factors = order[first_factor[same_length, None] + np.arange(lengths[same_length[0]])]
        for alike in groups(classify(form[factors].T, len(factors))[0]) if factors.size else ():
            pieces = same_length[alike]
            local = [tuple(x for x in row if x >= 0) for row in ranks[factors[alike[0]]].tolist()]
            yield members[first_member[pieces, None] + np.arange(sizes[pieces[0]])], factors[alike], local


def ranks_within(labels: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier ones have its label."""
    order, rank = np.argsort(labels, kind="stable"), np.empty(len(labels), dtype=np.int64)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank


@dataclass(frozen=True)
class Elimination:
    """An order of summing. Each step joins some factors over `scope`, and sums `variable` out to make a new factor."""

    scopes: tuple[Scope, ...]  # of the factors given, and then of each step's result
    steps: tuple[tuple[int, Scope, tuple[int, ...]], ...]  # (variable, scope, factors)

    @staticmethod
    def plan(scopes: Sequence[Scope], sizes: Sequence[float], largest: float = math.inf) -> Elimination | None:
        """Greedily, the variable with the smallest joint table first. None if a table would exceed `largest` cells."""
        scopes, steps = list(scopes), []
        factors: dict[int, set[int]] = defaultdict(set)
        neighbours: dict[int, set[int]] = defaultdict(set)
        for k, scope in enumerate(scopes):
            for variable in scope:
                factors[variable].add(k)
                neighbours[variable].update(scope)

        def cells(variable: int) -> float:
            # A hub's table is not worth sizing exactly, each time that it loses one of thousands of neighbours.
            near = neighbours[variable]
            return math.inf if len(near) > _HUB else math.prod(sizes[x] for x in near)

        # Of equal tables, the one that leaves the smallest result: a count before its switch.
        waiting = sorted((cells(variable), -sizes[variable], variable) for variable in factors)
        while waiting:
            size, _, variable = heapq.heappop(waiting)
            if variable not in factors or size != cells(variable):
                continue
            if size > largest:
                return None
            joined, scope = factors.pop(variable), tuple(sorted(neighbours[variable]))
            steps.append((variable, scope, tuple(sorted(joined))))
            scopes.append(tuple(x for x in scope if x != variable))
            for other in scopes[-1]:
                factors[other].difference_update(joined)
                factors[other].add(len(scopes) - 1)
                neighbours[other].update(scope)
                neighbours[other].remove(variable)
                heapq.heappush(waiting, (cells(other), -sizes[other], other))
        return Elimination(tuple(scopes), tuple(steps))

    def cells(self, sizes: Sequence[float]) -> float:
        """In all the joint tables of one unit."""
        return sum(math.prod(sizes[x] for x in scope) for _, scope, _ in self.steps)

    def log_sum(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """The log of the sum, over all values of the variables, of the product of the factors."""
        live = dict(enumerate(tables))
        for k, (variable, scope, factors) in enumerate(self.steps, len(tables)):
            spread = [live.pop(j)[tuple(slice(None) if x in self.scopes[j] else None for x in scope)] for j in factors]
            live[k] = _log_sum_exp(sum(sorted(spread, key=np.size)), scope.index(variable))  # type: ignore[arg-type]
        return sum(live.values())  # type: ignore[return-value]


def _log_sum_exp(table: np.ndarray, axis: int) -> np.ndarray:
    """SciPy's handles signs and weights too, and takes several times as long."""
    top = np.maximum(table.max(axis, keepdims=True), -np.finfo(float).max)
    table -= top
    with np.errstate(divide="ignore"):
        return np.log(np.exp(table, out=table).sum(axis)) + top.squeeze(axis)
