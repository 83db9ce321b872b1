"""Coordinates in which a Wishart precision carries its effects along: their non-centred form.

With covariance L L', each vector of effects is its mean plus L z. L moves and z is held, so the effects' own prior is
constant. As z's elements are uncorrelated, so are L's, nearly (Yu and Meng 2011).
"""

from __future__ import annotations

import numpy as np

from ..expr import Expr, load, log
from ..graph.nodes import Nodes
from ..library.matrices import cholesky, inverse, product
from ..plates.steps import Stage
from .dense_normals import DenseNormal
from .density import Posterior, stand_in
from .transforms import Transform


class Uncentred(Transform):
    """Of one `precision` matrix and the `effects` that have it, which lie around their `means`."""

    def __init__(self, posterior: Posterior, precision: Nodes, effects: DenseNormal, means: Expr) -> None:
        self._normal, self._means = effects, means
        self.held = posterior.space.allocate(effects.size * effects.vectors)
        super().__init__(posterior, [precision], np.zeros(0, dtype=np.int64))

    def _covariance(self, nodes: Nodes) -> None:
        space, normal, covariance = self._space, self._normal, stand_in(nodes)
        lower = self._factor(covariance)
        white = product(cholesky(covariance.value).transposed(), product(nodes.value, normal.columns(normal.gaps)))
        self.unconstrain += [
            Stage.storing(covariance.unknowns, nodes.elements(inverse(nodes.value))),
            Stage.storing(self.held, white.expr),
        ]
        self.constrain += [
            Stage.storing(nodes.unknowns, nodes.elements(inverse(covariance.value))),
            Stage.storing(normal.nodes.unknowns, self._means + product(lower, normal.columns(load(self.held))).expr),
        ]
        diagonal = space.load(lower.addresses[:: normal.size + 1])
        self.jacobians.append(Stage.summing(normal.size, -2.0 * (normal.size + 1) * log(diagonal)))  # of inverting
