"""Multivariate normal nodes that share one matrix, in the form that BLAS and LAPACK work on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..expr import Expr, check, take
from ..graph.nodes import Nodes
from ..graph.normals import shared_matrix, total_log_density
from ..kernels.fuse import Fuser
from ..library.matrices import ASYMMETRY
from ..plates.steps import Stage
from ..plates.tensor import Tensor
from .density import Posterior

MOST_OBSERVED = 10  # vectors for each element, beyond which their sums of products are quicker than BLAS


@dataclass(frozen=True, eq=False)
class DenseNormal:
    """Vectors of `size` elements that are normal about 0, with a `matrix` that is a `covariance` or else a precision.

    `gaps` runs over each vector in turn. With its `guards`, this stands for the terms of the plate `nodes`.
    """

    nodes: Nodes
    size: int
    vectors: int
    gaps: Expr
    matrix: Expr
    covariance: bool
    guards: list[Stage]

    @property
    def triangle(self) -> Expr:
        """The matrix's lower triangle, column by column."""
        column, row = np.triu_indices(self.size)
        return take(self.matrix, row + self.size * column)

    def columns(self, elements: Expr) -> Tensor:
        """The matrix whose columns are vectors laid out as the gaps are."""
        return Tensor(self.nodes.space, elements, np.array([[self.size, self.vectors]]), np.zeros(1, dtype=np.int64))

    def symmetry(self, fuser: Fuser) -> list[Stage]:
        """A term that is NaN unless the matrix is symmetric, or none if it is so by its form."""
        n, (i, j) = self.size, np.triu_indices(self.size, 1)
        gap = take(self.matrix, i + n * j) - take(self.matrix, j + n * i)
        if all(x.is_(0) or (x.op == "sub" and x.args[0] is x.args[1]) for _, x in fuser.inline(gap, len(i))):
            return []
        scale = abs(take(self.matrix, i * (n + 1)) * take(self.matrix, j * (n + 1)))
        return fuser.inlined(Stage.summing(len(i), check(gap * gap <= ASYMMETRY**2 * scale)))


def dense_normals(posterior: Posterior) -> list[DenseNormal]:
    """Those among the posterior's plates, observed or not."""
    found, carried = [], {x.nodes: x.plate for x in posterior.carried}
    for nodes in posterior.natural.terms_of if posterior.optimise else ():
        if shared := shared_matrix(nodes):
            (gaps, matrix, covariance), plate = shared, carried.get(nodes, nodes)
            if plate is not nodes:  # it is carried as offsets from its mean
                gaps = plate.elements(plate.value)
            size, guards = nodes.addresses.shape[1], nodes.guards(nodes.value)
            found.append(DenseNormal(plate, size, nodes.rows, gaps, matrix, covariance, guards))
    return found


def by_blas(posterior: Posterior, normals: list[DenseNormal]) -> Posterior:
    """The same posterior in the form that suits a gradient, where exact draws need a term for each pair of elements.

    Many observed vectors keep their terms, which shrink to sums of squares and products.
    """
    terms = {
        x.nodes: [*x.guards, Stage.summing(1, total_log_density(x.nodes, x.gaps, x.matrix, x.covariance))]
        for x in normals
        if x.nodes in posterior.plates or x.vectors <= MOST_OBSERVED * x.size
    }
    return posterior.rewritten(terms) if terms else posterior
