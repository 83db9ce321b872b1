"""A model with dense normal terms, as programs: their matrices, the rest of the density, and its derivatives."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...expr import DUMP, Expr, column, const, load
from ...expr.algebra import adjoints, dependents
from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...kernels.gradient import reaches, with_gradient
from ...kernels.terms import Term
from ...plates.steps import Output, Stage
from ...posterior.coordinates import Coordinates
from ...posterior.dense_normals import DenseNormal
from ...posterior.density import Posterior, unknowns_of
from ...posterior.log_coordinates import LogTransform
from .factor import Matrix
from .integrated import IntegratedField


class Field:
    """The unknowns at `block` move with the matrices fixed, and the plates `above` decide those.

    The density is the `terms` plus the `normals`. If a field is `integrated` out, its observations come first.
    """

    def __init__(
        self,
        posterior: Posterior,
        normals: list[DenseNormal],
        terms: list[Term],
        block: np.ndarray,
        above: list[Nodes],
        integrated: IntegratedField | None,
    ) -> None:
        self.posterior, self.normals, self.terms, self.block = posterior, normals, terms, block
        self._plates, self.above, self.integrated = above, unknowns_of(above), integrated
        self.size = len(block)

    @cached_property
    def transform(self) -> LogTransform:
        return LogTransform(self.posterior, self._plates, np.setdiff1d(self.posterior.unknowns, self.above))

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.posterior, self._plates, self.block, self.transform)

    @cached_property
    def jacobian(self) -> Kernel:
        """That of the coordinates' maps."""
        return Kernel(self.coordinates.density([]))

    @cached_property
    def matrices(self) -> list[Matrix]:
        return [Matrix(self.posterior, normal, self.size) for normal in self.normals]

    @cached_property
    def left_out(self) -> list[Matrix]:
        """The prior of an integrated field, which must be positive definite by itself."""
        return [Matrix(self.posterior, self.integrated.prior, 0)] if self.integrated else []

    @cached_property
    def gaps(self) -> Kernel:
        stages = [Stage.storing(x.gaps + rows, gap) for x in self.matrices for rows, gap in x.parts]
        return Kernel(self.posterior.fuser.arrange(stages))

    @cached_property
    def density(self) -> tuple[Kernel, np.ndarray]:
        """The terms plus each gap times its weight, and where the gradient of that is left."""
        sums = [Stage.summing(len(rows), load(x.weights + rows) * gap) for x in self.matrices for rows, gap in x.parts]
        program = self.posterior.fuser.arrange([], [*(term.stage for term in self.terms), *sums])
        program, gradient = with_gradient(self.posterior.space, program, self.block)
        return Kernel(program), gradient

    @cached_property
    def curvature(self) -> tuple[Kernel, int]:
        """The gaps' Jacobians and the lower triangle of the terms' negative Hessian, and that one's address."""
        space, n = self.posterior.space, self.size
        cells, marked = space.allocate(n * n + 1), space.marks(self.block)
        place = np.full(space.size, -1)
        place[self.block] = np.arange(n)

        def slopes(value: Expr) -> dict[Expr, Expr]:
            return adjoints([(value, 1.0)], dependents([value], lambda x: reaches(x, marked)))

        stages = [Stage.storing(cells, 0.0)]
        for term in self.terms:
            outputs, first = [], slopes(term.value)
            for k, (a, slope) in enumerate(first.items()):
                for b, second in adjoints([(slope, -1.0)], dependents([slope], list(first)[k:].__contains__)).items():
                    i, j = np.sort([place[column(x, term.rows)] for x in (a, b)], axis=0)
                    twice = const(1.0 + ((i == j) & (a is not b)))
                    outputs.append(Output(load(np.where(i >= 0, cells[0] + j + n * i, DUMP)), twice * second, add=True))
            stages += [Stage(term.rows, tuple(outputs))] if outputs else []
        for x in self.matrices:
            stages.append(Stage.storing(x.jacobian + np.arange(x.length * n + 1), 0.0))
            for rows, gap in x.parts:
                for a, slope in slopes(gap).items():
                    j = place[column(a, len(rows))]
                    target = load(np.where(j >= 0, x.jacobian + rows + x.length * j, DUMP))
                    stages.append(Stage(len(rows), (Output(target, slope, add=True),)))
        return Kernel(self.posterior.fuser.arrange(stages)), int(cells[0])
