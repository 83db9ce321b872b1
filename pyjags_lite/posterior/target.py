"""The log density and its gradient in free coordinates, as machine code."""

from __future__ import annotations

import numpy as np

from ..graph.nodes import Nodes
from ..kernels.cost import cost
from ..kernels.emit import Kernel
from ..kernels.gradient import with_gradient
from ..native.driver import Function, Integers, Number
from ..plates.steps import Program
from .coordinates import Coordinates, Marginal
from .density import Posterior, unknowns_of
from .transforms import Transform


class Target:
    """The density of some continuous plates given the other unknowns, or with those of a `marginal` left out.

    `density(parts)` reads the cells `free`, and leaves the gradient in the cells `gradient`. Both are padded to whole
    vectors. The first `shared` coordinates are those of shared parameters.
    """

    def __init__(
        self,
        posterior: Posterior,
        plates: list[Nodes],
        marginal: Marginal | None = None,
        transform: Transform | None = None,
    ) -> None:
        self.addresses, self.space = unknowns_of(plates), posterior.space
        left_out = marginal.addresses if marginal else self.addresses[:0]
        self.coordinates = Coordinates(posterior, plates, left_out, transform)
        self.transform = transform = self.coordinates.transform
        terms = posterior.conditional(posterior.downstream(self.addresses), marginal.rest if marginal else None)
        program = self.coordinates.density(terms, marginal)
        both, gradient = with_gradient(posterior.space, program, transform.free)
        kernel, constrain = Kernel(self._extended(program, both)), self.coordinates.constrain
        self.size, self.shared = transform.size, transform.shared
        self.free: Integers = transform.free
        self.gradient: Integers = gradient
        self.unknowns: Integers = posterior.unknowns
        self.density: Function = kernel.call
        self.constrain: Function = constrain.call
        self.unconstrain: Function = self.coordinates.unconstrain.call
        self.value_cost: Number = 10.0 + sum(map(cost, program))
        self.gradient_cost: Number = float(kernel.cost)
        self.placing_cost: Number = float(constrain.cost)
        self.effect_maps: Integers = np.concatenate([transform.effects.information, transform.effects.score])

    def _extended(self, program: Program, both: Program) -> Program:
        """What is compiled, given the density's program and that program with its gradient."""
        return both
