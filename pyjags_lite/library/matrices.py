"""Factorising, inverting and exponentiating square matrices. Whatever cannot be done gives NaN throughout."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..expr import Expr
from ..native.builder import Array, Operand, Value, Variable, cast, intrinsic, larger, leave_if, loop, select, when
from ..native.elementary import log
from ..native.external import blas, lapack
from ..plates.routine import Buffer, Routine
from ..plates.tensor import Tensor, concatenate
from .shapes import square

ASYMMETRY = 1e-7  # the slip allowed between a[i, j] and a[j, i], relative to the diagonal
_LARGEST_BY_HAND = 16
_LARGEST_WRITTEN_OUT = 8  # a product of larger matrices takes long to compile, and runs slower than BLAS
_TAYLOR_TERMS = 14  # enough for a norm of 1/2


class Square:
    """A staged column-major matrix."""

    def __init__(self, cells: Array, n: Value) -> None:
        self.cells, self.n = cells, n

    @staticmethod
    def of(buffer: Buffer) -> Square:
        return Square(buffer, cast(intrinsic("sqrt", buffer.size) + 0.5, "i"))

    def __getitem__(self, at: tuple[Operand, Operand]) -> Value:
        return self.cells[self.n * at[1] + at[0]]

    def __setitem__(self, at: tuple[Operand, Operand], value: Operand) -> None:
        self.cells[self.n * at[1] + at[0]] = value

    def next(self) -> Square:
        """The matrix that follows this one in memory."""
        return Square(self.cells + self.n * self.n, self.n)

    @contextmanager
    def each(self) -> Iterator[tuple[Value, Value]]:
        with loop(self.n) as j, loop(self.n) as i:
            yield i, j

    def fill(self, element: Callable[[Value, Value], Operand]) -> None:
        with self.each() as (i, j):
            self[i, j] = element(i, j)

    def spoil_unless(self, ok: Value) -> None:
        with when(~ok):
            self.fill(lambda *_: math.nan)

    def set_product(self, a: Square, b: Square) -> None:
        n = self.n
        with when(n > _LARGEST_BY_HAND):
            blas("dgemm", "N", "N", n, n, n, 1.0, a.cells, n, b.cells, n, 0.0, self.cells, n)
        with when(n <= _LARGEST_BY_HAND):
            self.fill(lambda *_: 0.0)
            with self.each() as (k, j):
                factor = b[k, j]
                with loop(n) as i:
                    self[i, j] += a[i, k] * factor


def _symmetric(a: Square) -> Value:
    """False too if any element is not finite."""
    ok = Variable(True)
    with loop(a.n) as j, loop(j + 1) as i:
        gap = a[i, j] - a[j, i]
        ok.value &= gap * gap <= ASYMMETRY**2 * abs(a[i, i] * a[j, j])
    return ok.value


def factorise(a: Square) -> Value:
    """Put the Cholesky factor in the lower triangle, and say whether the matrix was symmetric positive definite."""
    ok = Variable(_symmetric(a))
    with when(ok.value & (a.n > _LARGEST_BY_HAND)):
        ok.value = lapack("dpotrf", "L", a.n, a.cells, a.n) == 0
    with when(a.n <= _LARGEST_BY_HAND), loop(a.n) as j:
        with loop(j) as k, loop(j, a.n) as i:
            a[i, j] -= a[i, k] * a[j, k]
        ok.value &= a[j, j] > 0.0
        scale = 1.0 / intrinsic("sqrt", a[j, j])
        with loop(j, a.n) as i:
            a[i, j] *= scale
    return ok.value


def _gauss_jordan(result: Square, a: Square) -> None:
    result.fill(lambda i, j: i == j)
    with loop(a.n) as k:
        best = Variable(k)
        with loop(k + 1, a.n) as i:
            best.value = select(abs(a[i, k]) > abs(a[best.value, k]), i, best.value)
        scale = 1.0 / a[best.value, k]
        with loop(a.n) as j:
            for m in (a, result):
                pivot = m[best.value, j]
                m[best.value, j] = m[k, j]
                m[k, j] = pivot * scale
        with loop(a.n) as i, when(i != k):
            factor = a[i, k]
            with loop(a.n) as j:
                for m in (a, result):
                    m[i, j] -= factor * m[k, j]


def _invert(result: Square, a: Square, work: Array) -> None:
    """Overwrites `a`, and n cells of `work`."""
    symmetric, ok = _symmetric(a), Variable(True)
    norm = _norm(a)
    with when(a.n <= _LARGEST_BY_HAND):
        _gauss_jordan(result, a)
    with when(a.n > _LARGEST_BY_HAND):
        result.fill(lambda i, j: i == j)
        ok.value = norm < math.inf
        with when(ok.value):
            ok.value = lapack("dgesv", a.n, a.n, a.cells, a.n, work, result.cells, a.n) == 0
    # Rounding must not cost a covariance matrix its symmetry.
    with when(symmetric), loop(a.n) as j, loop(j) as i:
        result[i, j] = result[j, i] = 0.5 * (result[i, j] + result[j, i])
    result.spoil_unless(ok.value & (norm + _norm(result) < math.inf))


def _norm(a: Square) -> Value:
    """The sum of the absolute values."""
    total = Variable(0.0)
    with loop(a.n * a.n) as k:
        total.value += abs(a.cells[k])
    return total.value


def _exponentiate(result: Square, a: Square, work: Square) -> None:
    """Taylor's series on a matrix halved until it is small, then squared as often. Overwrites `a`."""
    norm, halvings, scale = _norm(a), Variable(0), Variable(1.0)
    with loop(select(norm < math.inf, 1100, 0)):
        leave_if(norm * scale.value <= 0.5)
        halvings.value += 1
        scale.value *= 0.5
    # The identity is left out until the end, since it would swamp the small elements.
    result.fill(lambda *_: 0.0)
    with loop(_TAYLOR_TERMS, 0, -1) as k:
        work.set_product(a, result)
        result.fill(lambda i, j: (a[i, j] + work[i, j]) * scale.value / k)
    with loop(halvings.value):
        leave_if(_norm(result) > 0.25)
        work.set_product(result, result)
        result.fill(lambda i, j: work[i, j] + 2.0 * result[i, j])
        halvings.value -= 1
    with loop(a.n) as i:
        result[i, i] += 1.0
    with loop(larger(halvings.value, 0)):
        work.set_product(result, result)
        result.fill(lambda i, j: work[i, j])
    result.spoil_unless(norm < math.inf)


def log_diagonal(factor: Array, n: Value) -> Value:
    """Staged: the log determinant of a triangular matrix."""
    total = Variable(0.0)
    with loop(n) as i:
        total.value += log(factor[i * (n + 1)])
    return total.value


def _logdet(result: Buffer, _: Array, matrix: Buffer) -> None:
    a = Square.of(matrix)
    ok = factorise(a)
    result[0] = select(ok, 2.0 * log_diagonal(a.cells, a.n), math.nan)


def _logdet_adjoint(result: Buffer, work: Array, matrix: Buffer, _: Buffer, slope: Buffer) -> None:
    gradient = Square.of(result)
    _invert(gradient, Square.of(matrix), work)
    gradient.fill(lambda i, j: gradient[i, j] * slope[0])


def _inverse_adjoint(result: Buffer, _: Array, matrix: Buffer, output: Buffer, slope: Buffer) -> None:
    turned, partial, gradient = Square.of(matrix), Square.of(output), Square.of(result)
    turned.fill(lambda i, j: partial[j, i])
    partial.set_product(turned, Square.of(slope))
    gradient.set_product(partial, turned)
    gradient.fill(lambda i, j: -gradient[i, j])


def _cholesky(result: Buffer, _: Array, matrix: Buffer) -> None:
    a = Square.of(matrix)
    ok = factorise(a)
    Square.of(result).fill(lambda i, j: select(ok, select(i >= j, a[i, j], 0.0), math.nan))


def _gram(result: Buffer, _: Array, matrix: Buffer) -> None:
    a, product = Square.of(matrix), Square.of(result)
    blas("dsyrk", "L", "N", a.n, a.n, 1.0, a.cells, a.n, 0.0, product.cells, a.n)
    with loop(a.n) as j, loop(j) as i:
        product[i, j] = product[j, i]


def _gram_adjoint(result: Buffer, _: Array, matrix: Buffer, output: Buffer, slope: Buffer) -> None:
    both, g = Square.of(output), Square.of(slope)
    both.fill(lambda i, j: g[i, j] + g[j, i])
    Square.of(result).set_product(both, Square.of(matrix))


def _product(result: Buffer, _: Array, given: Buffer) -> None:
    """The input is a size, a square matrix of that size, and the matrix that it multiplies."""
    n = cast(given[0], "i")
    blas("dgemm", "N", "N", n, result.size // n, n, 1.0, given + 1, n, given + (n * n + 1), n, 0.0, result, n)


def _product_adjoint(result: Buffer, _: Array, given: Buffer, __: Buffer, slope: Buffer) -> None:
    n, result[0] = cast(given[0], "i"), 0.0
    blas("dgemm", "N", "T", n, n, slope.size // n, 1.0, slope, n, given + (n * n + 1), n, 0.0, result + 1, n)
    blas("dgemm", "T", "N", n, slope.size // n, n, 1.0, given + 1, n, slope, n, 0.0, result + (n * n + 1), n)


def _mexp(result: Buffer, work: Array, matrix: Buffer) -> None:
    a = Square.of(matrix)
    _exponentiate(Square.of(result), a, Square(work, a.n))


def _mexp_adjoint(result: Buffer, work: Array, matrix: Buffer, _: Buffer, slope: Buffer) -> None:
    """The gradient is the top right block of the exponential of [[A', G], [0, A']]."""
    a, g = Square.of(matrix), Square.of(slope)
    blocks, size = Square(work, 2 * a.n), larger(_norm(g), 1e-300)
    blocks.fill(lambda *_: 0.0)
    with a.each() as (i, j):
        blocks[i, j] = blocks[i + a.n, j + a.n] = a[j, i]
        blocks[i, j + a.n] = g[i, j] / size
    _exponentiate(blocks.next(), blocks, blocks.next().next())
    Square.of(result).fill(lambda i, j: blocks.next()[i, j + a.n] * size)


def _cubic(cycles: float) -> Callable[[int], float]:
    """LAPACK does about ten times as much a cycle as the loops here."""
    return lambda size: 80 + 25 * size + cycles * min(size**1.5, _LARGEST_BY_HAND**3 + 0.1 * size**1.5)


def _products(count: float) -> Callable[[int], float]:
    return lambda size: 80 + count * (10 * size + 2 * size**1.5)


LOGDET = Routine(
    "logdet",
    _logdet,
    adjoint=Routine("logdet adjoint", _logdet_adjoint, lambda size, *_: size, cost=_cubic(4)),
    cost=_cubic(0.5),
    blas=True,
)
INVERSE = Routine(
    "inverse",
    lambda result, work, matrix: _invert(Square.of(result), Square.of(matrix), work),
    lambda size: size,
    Routine("inverse adjoint", _inverse_adjoint, cost=_products(2)),
    cost=_cubic(4),
    blas=True,
)
CHOLESKY = Routine("cholesky", _cholesky, cost=_cubic(0.5), blas=True)
GRAM = Routine(
    "gram", _gram, adjoint=Routine("gram adjoint", _gram_adjoint, cost=_cubic(0.5)), cost=_cubic(0.2), blas=True
)
PRODUCT = Routine(
    "product",
    _product,
    adjoint=Routine("product adjoint", _product_adjoint, cost=lambda size: 600 + 12 * size),
    cost=lambda size: 300 + 6 * size,
    blas=True,
)
MEXP = Routine(
    "mexp",
    _mexp,
    lambda size: size,
    Routine("mexp adjoint", _mexp_adjoint, lambda size, *_: 12 * size, cost=_products(160)),
    cost=_products(20),
    blas=True,
)


def logdet(x: Tensor) -> Expr:
    """NaN unless the matrix is symmetric and positive definite."""
    return square(x).invoke(LOGDET, shape=(1,)).element(0)


def inverse(x: Tensor) -> Tensor:
    return square(x).invoke(INVERSE)


def cholesky(x: Tensor) -> Tensor:
    """The lower triangular L for which x = L L'."""
    return square(x).invoke(CHOLESKY)


def gram(x: Tensor) -> Tensor:
    """x %*% t(x), for a square x."""
    return x.invoke(GRAM) if x.shape[0] > _LARGEST_WRITTEN_OUT else x.matmul(x.transposed())


def product(a: Tensor, b: Tensor) -> Tensor:
    """a %*% b by BLAS, for a square a."""
    return concatenate([a.literal([a.shape[0]]), a, b]).invoke(PRODUCT, shape=b.shape)


def mexp(x: Tensor) -> Tensor:
    return square(x).invoke(MEXP)
