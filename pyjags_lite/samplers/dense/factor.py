"""One dense normal term in machine code: its matrix, that matrix's Cholesky factor, and what the factor gives."""

from __future__ import annotations

import math

import numpy as np

from ...kernels.emit import Kernel
from ...library.matrices import log_diagonal
from ...library.normals import FLOPS_A_CYCLE, whiten
from ...native.builder import Array, Value, Variable, loop, return_if, select
from ...native.driver import Driver, Floats, Function, Number
from ...native.external import blas, lapack
from ...native.jit import STATE
from ...plates.steps import Stage
from ...posterior.dense_normals import DenseNormal
from ...posterior.density import Posterior


class Matrix:
    """Where the programs leave a dense normal's triangle, its gaps, and their Jacobian by a block of `columns`."""

    def __init__(self, posterior: Posterior, normal: DenseNormal, columns: int) -> None:
        space, fuser, self.normal = posterior.space, posterior.fuser, normal
        self.size: Number = normal.size
        self.vectors: Number = normal.vectors
        self.covariance: Number = normal.covariance
        self.length = self.size * self.vectors
        counts = self.size * (self.size + 1) // 2, self.length, self.length, self.length * columns + 1
        cells = [space.allocate(count) for count in counts]
        self.triangle, self.gaps, self.weights, self.jacobian = (int(x[0]) for x in cells)
        stages = fuser.inlined(Stage.storing(cells[0], normal.triangle))
        kernel = Kernel(fuser.arrange(stages, normal.symmetry(fuser)))
        self.fill: Function = kernel.call
        self.fill_cost = kernel.cost
        self.parts = fuser.inline(normal.gaps, self.length)


class Factor:
    """The Cholesky factor of one dense normal's matrix, on each of two sides: the chain's and a proposal's."""

    def __init__(self, matrix: Matrix, columns: int) -> None:
        self.matrix, self.columns, n = matrix, columns, matrix.size
        self.cells: Floats = np.zeros(2 * n * n)
        self.cost = matrix.fill_cost + 3 * n * n + (n**3 / 3 + matrix.length * columns * (n + columns)) / FLOPS_A_CYCLE


def on_side(cells: Array, side: Value, size: Value) -> Array:
    return cells + side * size


@Driver
def factorise(s: Factor, side: Value) -> Value:
    """Returns the normalising term, which is NaN unless the matrix is symmetric and positive definite."""
    n, symmetric = s.matrix.size, s.matrix.fill()
    factor = on_side(s.cells, side, n * n)
    lapack("dtpttr", "L", n, STATE + s.matrix.triangle, factor, n)
    return_if(lapack("dpotrf", "L", n, factor, n) != 0, math.nan)
    return symmetric + select(s.matrix.covariance, -1.0, 1.0) * s.matrix.vectors * log_diagonal(factor, n)


def _whiten(s: Factor, side: Value, cells: Array, count: Value, back: bool = False) -> None:
    n = s.matrix.size
    whiten(on_side(s.cells, side, n * n), n, s.matrix.covariance, cells, count, back)


@Driver
def weigh(s: Factor, side: Value) -> Value:
    """Set the weights to the density's gradient by the gaps. Returns half the gaps' squared distance."""
    gaps, weights, total = STATE + s.matrix.gaps, STATE + s.matrix.weights, Variable(0.0)
    with loop(s.matrix.length) as i:
        weights[i] = -gaps[i]
    _whiten(s, side, weights, s.matrix.vectors)
    with loop(s.matrix.length) as i:
        total.value += weights[i] * weights[i]
    _whiten(s, side, weights, s.matrix.vectors, back=True)
    return 0.5 * total.value


@Driver
def add_precision(s: Factor, side: Value, hessian: Value) -> None:
    jacobian, length = STATE + s.matrix.jacobian, s.matrix.length
    _whiten(s, side, jacobian, s.matrix.vectors * s.columns)
    blas("dsyrk", "L", "T", s.columns, length, 1.0, jacobian, length, 1.0, STATE + hessian, s.columns)
