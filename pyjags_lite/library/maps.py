"""The neighbours of each area of a map, from GeoBUGS's `adj`, `weights` and `num`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy  # its subpackages, which are slow to import, load when first used

from ..plates.tensor import ShapeError, Tensor
from .shapes import same_length

_ASYMMETRY = 1e-4  # weights in data files are often rounded
_DENSE_SHARE = 8  # a band wider than this share of the matrix saves nothing


def fixed(x: Tensor, name: str) -> np.ndarray:
    if not x.expr.constant or x.choice is not None:
        raise ShapeError(f"{name} must be fixed by the data")
    return x.numbers().ravel(order="F")


@dataclass(frozen=True, eq=False)
class Map:
    """A symmetric sparse matrix, with an element for each pair of neighbours."""

    matrix: scipy.sparse.csr_array

    @property
    def areas(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair once: its two areas, from 0, and its weight."""
        upper = scipy.sparse.triu(self.matrix, 1, format="coo")
        return upper.row.astype(np.int64), upper.col.astype(np.int64), upper.data

    @cached_property
    def rank(self) -> int:
        """The areas, less one for each connected part, whose level differences leave free."""
        return self.areas - scipy.sparse.csgraph.connected_components(self.matrix, directed=False)[0]

    @property
    def islands(self) -> np.ndarray:
        return np.diff(self.matrix.indptr) == 0

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """In rising order. Renumbering the areas makes the matrix a narrow band."""
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(self.matrix, symmetric_mode=True)
        lower = scipy.sparse.tril(self.matrix[order][:, order], format="coo")
        width = int((lower.row - lower.col).max())
        if width * _DENSE_SHARE > self.areas:
            return scipy.linalg.eigvalsh(self.matrix.toarray(), overwrite_a=True)
        band = np.zeros((width + 1, self.areas), order="F")
        band[lower.row - lower.col, lower.col] = lower.data
        return scipy.linalg.eigvals_banded(band, lower=True)


def read_map(adj: Tensor, weights: Tensor, num: Tensor, variances: Tensor | None = None) -> Map:
    """With the `variances` M of a proper CAR, the weights C become the symmetric C[i,j] * sqrt(M[j] / M[i])."""
    name = "weights" if variances is None else "C"
    same_length(adj=adj, **{name: weights})
    arrays = [fixed(adj, "adj"), fixed(weights, name), fixed(num, "num")]
    if variances is not None:
        same_length(num=num, M=variances)
        arrays.append(fixed(variances, "M"))
    return _read(*(x.tobytes() for x in arrays))


@lru_cache(maxsize=4)
def _read(*contents: bytes) -> Map:
    adj, weights, num, *variances = map(np.frombuffer, contents)
    n = len(num)
    _each("num", num, (num >= 0) & (num == np.floor(num)), "a whole number, 0 or more")
    if num.sum() != len(adj):
        raise ShapeError(f"num counts {num.sum():.0f} neighbours in all, but adj lists {len(adj)}")
    area = np.repeat(np.arange(n), num.astype(np.int64))
    _each("adj", adj, (adj >= 1) & (adj <= n) & (adj == np.floor(adj)), f"the number of an area, from 1 to {n}")
    _each("adj", adj, adj != area + 1, "another area than the one whose neighbours it lists")
    _each("C" if variances else "weights", weights, np.isfinite(weights), "a finite number")
    neighbour = adj.astype(np.int64) - 1
    if variances:
        _each("M", variances[0], (variances[0] > 0) & np.isfinite(variances[0]), "positive")
        weights = weights * np.sqrt(variances[0][neighbour] / variances[0][area])
    matrix = scipy.sparse.csr_array((weights, (area, neighbour)), shape=(n, n))
    rows, columns = (abs(matrix - matrix.T) > _ASYMMETRY * abs(matrix)).nonzero()
    if len(rows):
        i, j = (rows[0], columns[0]) if matrix[rows[0], columns[0]] else (columns[0], rows[0])
        if not matrix[j, i]:
            raise ShapeError(
                f"area {i + 1} has area {j + 1} as a neighbour, but area {j + 1} does not have area {i + 1}"
            )
        rule = "C[i,j] * M[j] must equal C[j,i] * M[i]" if variances else "the weights must be the same both ways"
        raise ShapeError(f"{rule}, but they differ for areas {i + 1} and {j + 1}")
    matrix = 0.5 * (matrix + matrix.T)
    matrix.eliminate_zeros()
    if not matrix.nnz:
        raise ShapeError("no area has a neighbour")
    return Map(matrix)


def _each(name: str, values: np.ndarray, holds: np.ndarray, words: str) -> None:
    if not holds.all():
        place = int(np.argmin(holds))
        raise ShapeError(f"{name}[{place + 1}] is {values[place]:g}, but it must be {words}")
