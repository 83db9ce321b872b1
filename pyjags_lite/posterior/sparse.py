"""Sparse Cholesky factorisation in machine code, for a pattern that is known beforehand (Rue and Held 2005)."""

from __future__ import annotations

import numpy as np

from ..native import elementary
from ..native.builder import Array, Value, Variable, cast, intrinsic, larger, loop, select, smaller, when
from ..native.driver import Integers, Number
from ..plates.tables import expand, starts_of

LANES = 16  # a factor must be followed by this many cells that can be read
_NARROWEST = 4  # columns in a panel; fewer are quicker one at a time


class Cholesky:
    """The pattern of a factor L, by columns with the diagonal first. Row i of the matrix is row `place[i]` of L L'.

    Neighbouring columns with the same rows below them form a panel, or supernode (Ng and Peyton 1993), and update later
    columns together. `panel` is the first column of each column's, and `target` lists the entries in the order updated.
    """

    def __init__(self, place: np.ndarray, columns: list[list[int]]) -> None:
        counts = np.array([1 + len(rows) for rows in columns])
        self.place, self.size = place, len(place)
        self.row: Integers = np.array([k for j, rows in enumerate(columns) for k in (j, *rows)], dtype=np.int32)
        self.first: Integers = np.append(starts_of(counts), len(self.row))
        own = np.arange(self.size)
        joins = np.append(False, (counts[:-1] == counts[1:] + 1) & (self.row[self.first[:-2] + 1] == own[1:]))
        panel = np.maximum.accumulate(np.where(joins, 0, own))
        self.panel: Integers = np.append(np.where(np.bincount(panel)[panel] < _NARROWEST, own, panel), self.size)
        owner, offset = expand(counts)
        self._keys = owner * self.size + self.row
        # A column inside a panel updates only the next, and the panel's last column updates all that are below it.
        last = self.panel[1:] != self.panel[:-1]
        leading = np.flatnonzero((offset == 1) | ((offset > 1) & last[owner]))
        lengths = (counts[owner] - offset)[leading]
        which, below = expand(lengths)
        updated = self.row[leading][which].astype(np.int64) * self.size + self.row[leading[which] + below]
        self.target: Integers = np.append(np.searchsorted(self._keys, updated), 0).astype(np.int32)
        widths = (own + 1 - self.panel[:-1])[owner[leading]]
        products = 5 * np.sum(-(-lengths // LANES) * widths * (widths > 1))
        self.cost: Number = 45.0 * self.size + 8 * len(self.row) + 3 * len(self.target) + float(products)
        self.solving_cost: Number = 12.0 * self.size + 2.0 * len(self.row)

    def position(self, pairs: np.ndarray) -> np.ndarray:
        """Where the matrix's elements at these (2, n) indices are kept."""
        return np.searchsorted(self._keys, self.place[pairs].min(axis=0) * self.size + self.place[pairs].max(axis=0))


def pattern(size: int, pairs: np.ndarray, most_work: float, little_work: float = 0) -> Cholesky | None:
    """For a matrix with elements at these (2, n) indices; None if a factorisation takes too many multiplications."""
    keys = np.unique(pairs.min(axis=0) * size + pairs.max(axis=0))
    pairs = np.stack(np.divmod(keys[keys // size != keys % size], size))
    place = np.argsort(np.argsort(np.bincount(pairs.ravel(), minlength=size), kind="stable"))
    columns = _columns(place, pairs, most_work)
    # No order beats one that adds next to nothing, and SciPy takes a tenth of a second to load.
    counts = np.array([len(rows) for rows in columns or []])
    if columns is None or (counts.sum() > pairs.shape[1] + size and counts @ counts / 2 > little_work):
        columns = _columns(place := _minimum_degree(size, pairs), pairs, most_work)
    return None if columns is None else Cholesky(place, columns)


def _minimum_degree(size: int, pairs: np.ndarray) -> np.ndarray:
    from scipy.sparse import csc_array, eye_array
    from scipy.sparse.linalg import spilu

    # Rows as full as an intercept's go last, since they would make the search take quadratic time.
    full = np.bincount(pairs.ravel(), minlength=size) > 10 * size**0.5
    pairs = pairs[:, ~full[pairs].any(axis=0)]
    links = csc_array((np.ones(pairs.shape[1]), tuple(pairs.astype(np.int32))), shape=(size, size))
    # SciPy gives its ordering only with a factorisation, so it is asked for one that drops nearly everything.
    matrix = (links + links.T + 4.0 * size * eye_array(size)).tocsc()
    options = {"SymmetricMode": True}
    place = spilu(matrix, 1.0, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).perm_c
    return np.argsort(np.argsort(place + size * full))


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

    Returns half that vector's squared length, less log det L. That is finite just for a definite matrix.
    """
    squares, volume = _factorise(s, factor, vector, with_determinant, None)
    return squares + volume


def factorise_anyway(s: Cholesky, factor: Array, vector: Array, least: Array) -> Value:
    """Staged: `factorise` some definite matrix, by raising each pivot to its `least`. Returns minus log det L."""
    return _factorise(s, factor, vector, True, least)[1]


def _factorise(
    s: Cholesky, factor: Array, vector: Array, with_determinant: bool, least: Array | None
) -> tuple[Value, Value]:
    products = Array.local("f", LANES)
    update, total, logs, product = Variable(0), Variable(0.0), Variable(0.0), Variable(1.0)
    with loop(s.size) as j:
        diagonal, end = s.first[j], s.first[j + 1]
        pivot = factor[diagonal] if least is None else larger(abs(factor[diagonal]), least[j])
        factor[diagonal] = scale = 1.0 / intrinsic("sqrt", pivot)
        vector[j] = solved = vector[j] * scale
        total.value += 0.5 * solved * solved
        if with_determinant:
            product.value *= scale
            with when(~((product.value > 1e-100) & (product.value < 1e100))):
                logs.value, product.value = logs.value + elementary.log(product.value), 1.0
        with loop(diagonal + 1, end) as a:
            factor[a] = entry = factor[a] * scale
            vector[s.row[a]] -= entry * solved
        panel = s.panel[j]
        with loop(diagonal + 1, select(s.panel[j + 1] == panel, diagonal + 2, end)) as a:
            with when(panel == j):
                entry = factor[a]
                with loop(a, end) as b:
                    factor[s.target[update.value]] -= entry * factor[b]
                    update.value += 1
            with when(panel != j), loop(0, end - a, LANES) as i:
                sums = Variable(cast(0.0, "f", LANES))
                with loop(panel, j + 1) as k:
                    column = factor + (s.first[k + 1] - (end - a))
                    sums.value += column.read(i, LANES) * column[0]
                products[0] = sums.value
                with loop(smaller(end - a - i, LANES)) as b:
                    factor[s.target[update.value]] -= products[b]
                    update.value += 1
    return total.value, (logs.value + elementary.log(product.value) if with_determinant else logs.value)


def solve_transposed(s: Cholesky, factor: Array, vector: Array) -> None:
    """Staged: turn a vector v into inverse(L') v."""
    with loop(s.size - 1, -1, -1) as j:
        total = Variable(vector[j])
        with loop(s.first[j] + 1, s.first[j + 1]) as a:
            total.value -= factor[a] * vector[s.row[a]]
        vector[j] = total.value * factor[s.first[j]]


def eliminate(s: Cholesky, factor: Array, vector: Array, j: Value) -> None:
    """Staged: one column's share of `solve`."""
    vector[j] = solved = vector[j] * factor[s.first[j]]
    with loop(s.first[j] + 1, s.first[j + 1]) as a:
        vector[s.row[a]] -= factor[a] * solved


def solve(s: Cholesky, factor: Array, vector: Array) -> None:
    """Staged: turn a vector v into inverse(L) v."""
    with loop(s.size) as j:
        eliminate(s, factor, vector, j)


def multiply_transposed(s: Cholesky, factor: Array, vector: Array) -> None:
    """Staged: turn a vector v into L' v."""
    with loop(s.size) as j:
        total = Variable(vector[j] / factor[s.first[j]])
        with loop(s.first[j] + 1, s.first[j + 1]) as a:
            total.value += factor[a] * vector[s.row[a]]
        vector[j] = total.value
