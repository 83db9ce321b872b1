"""The matrix that a plate of multivariate normal nodes shares, with no inverse formed only to be factorised."""

from __future__ import annotations

import numpy as np

from ..expr import Expr, const
from ..expr.algebra import factors, product
from ..kernels.fuse import Fuser
from ..library.matrices import INVERSE
from ..library.normals import normal_log_density
from ..plates.space import Space
from ..plates.steps import Invoke
from ..plates.tensor import Tensor
from .nodes import Nodes, Role

LEAST_DENSE = 12  # elements; a shorter vector is as well written out term by term
_LEAST_EFFECTS, _LEAST_PRODUCTS = 4, 2000  # unless it is one of so many unknown vectors that their terms are costly


def shared_matrix(nodes: Nodes) -> tuple[Expr, Expr, bool] | None:
    """The gaps from the means, the matrix, and whether it is the covariance. None for short vectors or other laws."""
    if not nodes.distribution.normal or nodes.bounded:
        return None
    size = nodes.addresses.shape[1]
    many = nodes.role is Role.SAMPLED and size >= _LEAST_EFFECTS and nodes.rows * size * size >= _LEAST_PRODUCTS
    if size < LEAST_DENSE and not many:
        return None
    mean, matrix, covariance = nodes.distribution.normal(*nodes.parameters)
    if matrix.choice is not None or (matrix.which != matrix.which[0]).any():
        return None
    gaps, elements = nodes.elements(nodes.value.flattened() - mean.flattened()), matrix.take(np.arange(1)).expr
    inverted = _inverted(nodes.space, elements, size)
    return (gaps, elements, covariance) if inverted is None else (gaps, inverted, not covariance)


def total_log_density(nodes: Nodes, gaps: Expr, matrix: Expr, covariance: bool) -> Expr:
    """That of all the nodes, from their `shared_matrix`."""
    size, one = nodes.addresses.shape[1], np.zeros(1, dtype=np.int64)
    both = [Tensor(nodes.space, x, np.array([[size * n]]), one) for x, n in ((gaps, nodes.rows), (matrix, size))]
    return normal_log_density(both[0], both[1], covariance)


def _inverted(space: Space, matrix: Expr, size: int) -> Expr | None:
    """The inverse of a matrix that is itself a multiple of an inverse."""
    parts = Fuser(space).inline(matrix, size * size)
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
