"""The directions in whitened coordinates that would change a field's sums, and projection away from them.

A sum c'x of the field x = inverse(L') y is v'y, with v = inverse(L) c. That v is 0 except on the paths from the sum's
elements to the root of the elimination tree, so many sums over different maps cost little more than one.
"""

from __future__ import annotations

import numpy as np

from ...native.builder import Array, Value, Variable, loop, when
from ...native.driver import Floats, Integers, Number
from ...posterior import sparse

LEAST_PIVOT = 1e-14  # as a share of its diagonal element; below that it is only rounding


class ZeroSums:
    """Each sum's `members` are given by their places in the factor. `path` lists where each v can be other than 0.

    A factor's directions are kept as those entries, then the Cholesky factor of their products.
    """

    def __init__(self, cholesky: sparse.Cholesky, members: list[np.ndarray]) -> None:
        count, first = len(members), cholesky.first
        parents = cholesky.row[np.minimum(first[:-1] + 1, first[1:] - 1)].tolist()
        paths = []
        for own in members:
            seen: set[int] = set()
            for j in own.tolist():
                while j not in seen:
                    seen.add(j)
                    j = parents[j]
            paths.append(np.array(sorted(seen)))
        self.count: Number = count
        self.path: Integers = np.concatenate([np.zeros(0, dtype=np.int64), *paths])
        self.first: Integers = np.cumsum([0, *map(len, paths)])
        self.member: Floats = np.concatenate([np.zeros(0), *map(np.isin, paths, members)])
        self.anchors: Integers = first[[own[0] for own in members]]
        size = max(count, 1)
        self.products = sparse.Cholesky(np.arange(size), [list(range(j + 1, size)) for j in range(size)])
        self.length = len(self.path) + len(self.products.row)
        self.projecting_cost: Number = 4.0 * len(self.path) + 2 * self.products.solving_cost
        self.cost: Number = (12.0 + count) * len(self.path) + 2.0 * np.diff(first)[self.path].sum() + self.products.cost


def _dot(s: ZeroSums, directions: Array, k: Value, vector: Array) -> Value:
    total = Variable(0.0)
    with loop(s.first[k], s.first[k + 1]) as a:
        total.value += directions[a] * vector[s.path[a]]
    return total.value


def find(s: ZeroSums, cholesky: sparse.Cholesky, factor: Array, directions: Array, work: Array, spare: Array) -> Value:
    """Staged: a factor's directions. Returns minus the log of their volume. `work` is 0 before and after."""
    products = directions + s.path.size
    with loop(s.count) as k:
        with loop(s.first[k], s.first[k + 1]) as a:
            j = s.path[a]
            work[j] += s.member[a]
            sparse.eliminate(cholesky, factor, work, j)
            directions[a] = work[j]
        with loop(k + 1) as other:
            products[s.products.first[other] + k - other] = _dot(s, directions, other, work)
        spare[k] = LEAST_PIVOT * products[s.products.first[k]]
        with loop(s.first[k], s.first[k + 1]) as a:
            work[s.path[a]] = 0.0
    volume = Variable(0.0)
    with when(s.count > 0):
        volume.value = sparse.factorise_anyway(s.products, products, spare + s.count, spare)
    return volume.value


def along(s: ZeroSums, directions: Array, vector: Array, parts: Array) -> None:
    """Staged: a vector's `parts` along an orthonormal basis of the directions."""
    with loop(s.count) as k:
        parts[k] = _dot(s, directions, k, vector)
    with when(s.count > 0):
        sparse.solve(s.products, directions + s.path.size, parts)


def subtract(s: ZeroSums, directions: Array, vector: Array, parts: Array) -> None:
    """Staged: take such parts from a vector. It spoils them."""
    with when(s.count > 0):
        sparse.solve_transposed(s.products, directions + s.path.size, parts)
    with loop(s.count) as k, loop(s.first[k], s.first[k + 1]) as a:
        vector[s.path[a]] -= parts[k] * directions[a]
