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
from .density import Posterior, unknowns_of, without

_LONGEST = 10  # each element takes an inverse of its own


def _is_vector_effect(nodes: Nodes) -> bool:
    normal = nodes.distribution.normal
    if not (normal and 2 <= nodes.addresses.shape[1] <= _LONGEST and nodes.rows > 1 and nodes.free.all()):
        return False
    return not normal(*nodes.parameters)[1].expr.constant


def standardising_vectors(posterior: Posterior, plates: list[Nodes]) -> list[Nodes]:
    """The plates for a Hamiltonian move, in which such effects have each element's `spread` given the earlier ones.

    Three or more correlations with priors of their own are left out. They can make a matrix that is not positive
    definite, and nothing would turn a trajectory back from that wall once the effects follow them.
    """
    space, effects = posterior.space, [x for x in plates if _is_vector_effect(x)]
    if not effects:
        return plates
    lower, upper = space.lower[: space.size], space.upper[: space.size]
    correlations = space.marks(unknowns_of(x for x in plates if x.shape is None))
    correlations &= (lower >= -1) & (lower < 0) & (upper <= 1)
    correlations &= posterior.ancestors(*(link for x in effects for link in x.parameters[1].reads()))
    plates = without(plates, correlations) if correlations.sum() >= 3 else plates
    return [_with_conditional_spread(x) if x in effects else x for x in plates]


def _with_conditional_spread(nodes: Nodes) -> Nodes:
    assert nodes.distribution.normal
    mean, matrix, is_covariance = nodes.distribution.normal(*nodes.parameters)
    space, length = nodes.space, nodes.addresses.shape[1]
    covariance = square(matrix) if is_covariance else inverse(matrix)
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
