"""Standardise a short multivariate normal effect element by element, each given those before it.

That is its non-centred form, mean + L z, so the effect follows its correlations as well as its scales.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..expr import Expr
from ..graph.nodes import Nodes
from ..library.matrices import inverse
from ..library.shapes import square
from ..plates.tensor import Tensor
from .correlations import kept_definite
from .density import Posterior, unknowns_of, without

_LONGEST = 10  # each element takes an inverse of its own


def _is_vector_effect(nodes: Nodes) -> bool:
    normal = nodes.distribution.normal
    if not (normal and 2 <= nodes.addresses.shape[1] <= _LONGEST and nodes.rows > 1 and nodes.free.all()):
        return False
    return not normal(*nodes.parameters)[1].expr.constant


def standardising_vectors(posterior: Posterior, plates: list[Nodes]) -> list[Nodes]:
    """The plates for a Hamiltonian move, in which such effects have each element's `spread` given the earlier ones.

    Once the effects follow their correlations, nothing turns a trajectory back from a singular matrix. So three or more
    correlations are given bounds that rule one out, or else are left out.
    """
    space = posterior.space
    for nodes in [x for x in plates if _is_vector_effect(x)]:
        assert nodes.distribution.normal
        mean, matrix, is_covariance = nodes.distribution.normal(*nodes.parameters)
        covariance, length = square(matrix) if is_covariance else inverse(matrix), nodes.addresses.shape[1]
        lower, upper = space.lower[: space.size], space.upper[: space.size]
        correlations = space.marks(unknowns_of(x for x in plates if x.shape is None))
        correlations &= (lower >= -1) & (lower < 0) & (upper <= 1) & posterior.ancestors(*matrix.reads())
        bounded = kept_definite(posterior, plates, covariance.cells.take(np.arange(1)).flat()[1].reshape(length, -1))
        plates = without(plates, correlations) if bounded is plates and correlations.sum() >= 3 else bounded
        plates = [_with_conditional_spread(x, mean, covariance) if x is nodes else x for x in plates]
    return plates


def _with_conditional_spread(nodes: Nodes, mean: Tensor, covariance: Tensor) -> Nodes:
    space, length = nodes.space, nodes.addresses.shape[1]
    gaps = [space.load(nodes.addresses[:, k]) - mean.element(k) for k in range(length)]
    centres, precisions = [], []
    for k in range(length):
        last = inverse(covariance[: k + 1, : k + 1])[:, k]
        centres.append(mean.element(k) - sum(last.element(j) * gaps[j] for j in range(k)) / last.element(k))
        precisions.append(last.element(k))

    def joined(columns: list[Expr]) -> Expr:
        return space.load(np.column_stack([space.store(x, nodes.rows) for x in columns]).ravel())

    both = nodes.shaped(joined(centres)), nodes.shaped(joined(precisions))
    return replace(nodes, distribution=replace(nodes.distribution, spread=lambda *_: both))
