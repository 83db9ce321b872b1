"""The multivariate normal density of vectors that share a matrix, by one factorisation and one BLAS product.

Both routines read: the size, whether the matrix is a covariance, whether it is constant, the matrix, and the vectors'
gaps from their means. The factor is kept in the scratch room, and serves for as long as the matrix stands still.
"""

from __future__ import annotations

import math

from ..expr import Expr
from ..native.builder import Array, Value, Variable, cast, leave_if, loop, select, when
from ..native.external import blas, lapack
from ..plates.routine import Buffer, Routine
from ..plates.tensor import Tensor, concatenate
from .matrices import Square, factorise, log_diagonal
from .special import LOG_SQRT_2PI

FLOPS_A_CYCLE = 9.0  # of LAPACK, on matrices of a few hundred rows
_HEADER = 3


def whiten(factor: Array, n: Value, covariance: Value, vectors: Array, count: Value, back: bool = False) -> None:
    """Staged: multiply vectors by a root of the precision, or `back` by its transpose, given a Cholesky factor."""
    for kind, one, many in ((1, "dtrsv", "dtrsm"), (0, "dtrmv", "dtrmm")):
        turned = "T" if kind == back else "N"
        with when((covariance == kind) & (count == 1)):
            blas(one, "L", turned, "N", n, factor, n, vectors, 1)
        with when((covariance == kind) & (count > 1)):
            blas(many, "L", "L", turned, "N", n, count, 1.0, factor, n, vectors, n)


class _Factorised:
    """Staged: the routines' input, with its gaps whitened."""

    def __init__(self, work: Array, given: Buffer) -> None:
        self.n = n = cast(given[0], "i")
        self.covariance, self.constant = given[1], given[2] != 0.0
        matrix, self.gaps, self.length = given + _HEADER, given + (n * n + _HEADER), given.size - n * n - _HEADER
        self.factor, last, changed = Square(work + 1, n), work + (n * n + 1), Variable(work[0] == 0.0)
        with loop(n * n) as k:
            leave_if(changed.value)
            changed.value = matrix[k] != last[k]
        with when(changed.value):
            for copy in (last, self.factor.cells):
                blas("dcopy", n * n, matrix, 1, copy, 1)
            work[0] = select(factorise(self.factor), 1.0, -1.0)
        self.definite = work[0] > 0.0
        whiten(self.factor.cells, n, self.covariance, self.gaps, self.length // n)


def _log_density(result: Buffer, work: Array, given: Buffer) -> None:
    x, squares = _Factorised(work, given), Variable(0.0)
    with loop(x.length) as k:
        squares.value += x.gaps[k] * x.gaps[k]
    volume = (1.0 - 2.0 * x.covariance) * (x.length // x.n) * log_diagonal(x.factor.cells, x.n)
    result[0] = select(x.definite, volume - 0.5 * squares.value - LOG_SQRT_2PI * x.length, math.nan)


def _adjoint(result: Buffer, work: Array, given: Buffer, _: Buffer, slope: Buffer) -> None:
    """By a precision the gradient is (count * inverse - gaps gaps') / 2, and by a covariance much the reverse."""
    n = cast(given[0], "i")
    by_matrix, by_gaps = Square(result + _HEADER, n), result + (n * n + _HEADER)
    blas("dcopy", given.size, given, 1, result, 1)
    x = _Factorised(work, given)
    whiten(x.factor.cells, n, x.covariance, x.gaps, count := x.length // n, back=True)
    with when(~x.constant):
        blas("dcopy", n * n, x.factor.cells, 1, by_matrix.cells, 1)
        lapack("dpotri", "L", n, by_matrix.cells, n)
        with loop(x.length) as k:
            by_gaps[k] = select(x.covariance != 0.0, x.gaps[k], by_gaps[k])
        half, scale = (0.5 - x.covariance) * slope[0], work + (2 * n * n + 1)
        scale[0], scale[1] = -half, half * count
        blas("dsyrk", "L", "N", n, count, scale, by_gaps, n, scale + 1, by_matrix.cells, n)
        with loop(n) as j, loop(j) as i:
            by_matrix[i, j] = by_matrix[j, i]
    with loop(x.length) as k:
        by_gaps[k] = select(x.definite, -slope[0] * x.gaps[k], math.nan)


def normal_log_density(gaps: Tensor, matrix: Tensor, covariance: bool) -> Expr:
    """The total over the vectors that lie end to end in `gaps`. Both tensors have one row."""
    n, length, moving = math.isqrt(int(matrix.sizes[0])), int(gaps.sizes[0]), not matrix.expr.constant

    def cost(passes: int) -> float:
        return 600 * passes + 5 * n * n + 3 * length + passes * n * (moving * n * n / 3 + length) / FLOPS_A_CYCLE

    given = concatenate([gaps.literal([n, covariance, not moving]), matrix, gaps])
    return given.invoke(_routine(n, cost(1), cost(3)), shape=(1,)).element(0)


def _routine(n: int, cost: float, adjoint_cost: float) -> Routine:
    adjoint = Routine("normal density adjoint", _adjoint, lambda *_: 2 * n * n + 3, cost=lambda _: adjoint_cost)
    return Routine("normal density", _log_density, lambda _: 2 * n * n + 1, adjoint, cost=lambda _: cost, blas=True)
