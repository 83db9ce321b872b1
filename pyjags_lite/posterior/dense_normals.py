"""Multivariate normal nodes that share one matrix, in the form that BLAS and LAPACK work on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..expr import Expr, check, const, take
from ..expr.algebra import factors, product
from ..graph.nodes import Nodes
from ..kernels.fuse import Fuser
from ..library.matrices import ASYMMETRY, INVERSE
from ..plates.steps import Invoke, Stage
from .density import Posterior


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

    def symmetry(self, fuser: Fuser) -> list[Stage]:
        """A term that is NaN unless the matrix is symmetric, or none if it is so by its form."""
        n, (i, j) = self.size, np.triu_indices(self.size, 1)
        gap = take(self.matrix, i + n * j) - take(self.matrix, j + n * i)
        if all(x.is_(0) or (x.op == "sub" and x.args[0] is x.args[1]) for _, x in fuser.inline(gap, len(i))):
            return []
        scale = abs(take(self.matrix, i * (n + 1)) * take(self.matrix, j * (n + 1)))
        return fuser.inlined(Stage.summing(len(i), check(gap * gap <= ASYMMETRY**2 * scale)))


def dense_normals(posterior: Posterior, least: int) -> list[DenseNormal]:
    """Those among the posterior's plates, observed or not, whose vectors have at least so many elements."""
    found, carried = [], {x.nodes: x.plate for x in posterior.carried}
    for nodes in posterior.natural.terms_of:
        if not nodes.distribution.normal or nodes.bounded or (size := nodes.addresses.shape[1]) < least:
            continue
        mean, matrix, covariance = nodes.distribution.normal(*nodes.parameters)
        if matrix.choice is not None or (matrix.which != matrix.which[0]).any():
            continue
        elements = matrix.take(np.arange(1)).expr
        if (inverted := _inverted(posterior, elements, size)) is not None:
            elements, covariance = inverted, not covariance
        # Such nodes are only ever carried as offsets from their mean.
        gaps = carried[nodes].value if nodes in carried else nodes.value.flattened() - mean.flattened()
        plate, guards = carried.get(nodes, nodes), nodes.guards(nodes.value)
        found.append(DenseNormal(plate, size, nodes.rows, nodes.elements(gaps), elements, covariance, guards))
    return found


def _inverted(posterior: Posterior, matrix: Expr, size: int) -> Expr | None:
    """The inverse of a matrix that is itself a multiple of an inverse."""
    space, parts = posterior.space, posterior.fuser.inline(matrix, size * size)
    if len(parts) > 1:
        return None
    value, divisor = parts[0][1], const(1.0)
    if value.op == "div" and not value.args[1].varies:
        value, divisor = value.args
    weight, found = factors(value)
    varying = [x for x in found if x.varies]
    if np.ndim(weight) or len(varying) != 1 or varying[0].op != "load" or space.owner[first := varying[0].data[0]] < 0:
        return None
    step = space.definitions[space.owner[first]]
    if not isinstance(step, Invoke) or step.routine is not INVERSE:
        return None
    step = step.take(space.row[[first]])
    if not np.array_equal(step.output.flat()[1], varying[0].data):
        return None
    scale = weight * product([x for x in found if not x.varies], exact=False)
    return space.load(step.inputs[0].flat()[1]) * (divisor / scale)
