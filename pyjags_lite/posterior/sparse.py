"""Sparse Cholesky factorisation in machine code, for a pattern that is known beforehand (Rue and Held 2005)."""

from __future__ import annotations

import numpy as np

from ..native import elementary
from ..native.builder import Array, Value, Variable, intrinsic, loop, when
from ..native.driver import Integers, Number
from ..plates.tables import expand, starts_of


class Cholesky:
    """The pattern of a factor L, by columns with the diagonal first. Row i of the matrix is row `place[i]` of L L'."""

    def __init__(self, place: np.ndarray, columns: list[list[int]]) -> None:
        counts = np.array([1 + len(rows) for rows in columns])
        self.place, self.size = place, len(place)
        self.row: Integers = np.array([k for j, rows in enumerate(columns) for k in (j, *rows)])
        self.first: Integers = np.append(starts_of(counts), len(self.row))
        owner, offset = expand(counts)
        self._keys, (entry, partner) = owner * self.size + self.row, expand(offset)
        updated = self.row[self.first[owner[entry]] + 1 + partner] * self.size + self.row[entry]
        self.target: Integers = np.append(np.searchsorted(self._keys, updated), 0).astype(np.int32)
        self.cost: Number = 45.0 * self.size + 8 * len(self.row) + 3 * len(self.target)

    def position(self, pairs: np.ndarray) -> np.ndarray:
        """Where the matrix's elements at these (2, n) indices are kept."""
        return np.searchsorted(self._keys, self.place[pairs].min(axis=0) * self.size + self.place[pairs].max(axis=0))


def pattern(size: int, pairs: np.ndarray, most_work: float) -> Cholesky | None:
    """For a matrix with elements at these (2, n) indices; None if a factorisation takes too many multiplications."""
    keys = np.unique(pairs.min(axis=0) * size + pairs.max(axis=0))
    pairs = np.stack(np.divmod(keys[keys // size != keys % size], size))
    place = np.argsort(np.argsort(np.bincount(pairs.ravel(), minlength=size), kind="stable"))
    columns = _columns(place, pairs, most_work)
    # No order beats one that adds next to nothing, and SciPy takes a tenth of a second to load.
    if columns is None or sum(map(len, columns)) > pairs.shape[1] + size:
        columns = _columns(place := _minimum_degree(size, pairs), pairs, most_work)
    return None if columns is None else Cholesky(place, columns)


def _minimum_degree(size: int, pairs: np.ndarray) -> np.ndarray:
    from scipy.sparse import csc_array, eye_array
    from scipy.sparse.linalg import spilu

    links = csc_array((np.ones(pairs.shape[1]), tuple(pairs.astype(np.int32))), shape=(size, size))
    # SciPy gives its ordering only with a factorisation, so it is asked for one that drops nearly everything.
    matrix = (links + links.T + 4.0 * size * eye_array(size)).tocsc()
    options = {"SymmetricMode": True}
    return spilu(matrix, 1.0, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).perm_c.astype(
        np.int64
    )


def _columns(place: np.ndarray, pairs: np.ndarray, most_work: float) -> list[list[int]] | None:
    """The rows below the diagonal in each column of the factor."""
    below: list[set[int]] = [set() for _ in place]
    for a, b in np.sort(place[pairs], axis=0).T.tolist():
        below[a].add(b)
    columns = []
    for rows in map(sorted, below):
        columns.append(rows)
        if rows:
            below[rows[0]].update(rows[1:])
        if (most_work := most_work - len(rows) ** 2 // 2) < 0:
            return None
    return columns


def factorise(s: Cholesky, factor: Array, vector: Array, with_determinant: bool = True) -> Value:
    """Staged: turn a matrix into L, with reciprocals on its diagonal, and a vector g into inverse(L) g.

    Returns half that vector's squared length, less log det L. It is finite just when the matrix is positive definite.
    """
    update, total, product = Variable(0), Variable(0.0), Variable(1.0)
    with loop(s.size) as j:
        diagonal, end = s.first[j], s.first[j + 1]
        factor[diagonal] = scale = 1.0 / intrinsic("sqrt", factor[diagonal])
        vector[j] = solved = vector[j] * scale
        total.value += 0.5 * solved * solved
        if with_determinant:
            product.value *= scale
            with when(~((product.value > 1e-100) & (product.value < 1e100))):
                total.value, product.value = total.value + elementary.log(product.value), 1.0
        with loop(diagonal + 1, end) as a:
            factor[a] = entry = factor[a] * scale
            vector[s.row[a]] -= entry * solved
            with loop(diagonal + 1, a + 1) as b:
                factor[s.target[update.value]] -= entry * factor[b]
                update.value += 1
    return total.value + elementary.log(product.value) if with_determinant else total.value


def solve_transposed(s: Cholesky, factor: Array, vector: Array) -> None:
    """Staged: turn a vector v into inverse(L') v."""
    with loop(s.size - 1, -1, -1) as j:
        total = Variable(vector[j])
        with loop(s.first[j] + 1, s.first[j + 1]) as a:
            total.value -= factor[a] * vector[s.row[a]]
        vector[j] = total.value * factor[s.first[j]]
