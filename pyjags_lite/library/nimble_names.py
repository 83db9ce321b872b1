"""The scalar distributions and the functions that NIMBLE has and JAGS does not."""

from __future__ import annotations

import math

import numpy as np

from ..expr import Expr, equal, floor, ilogit, lgamma, log, log1p, maximum, minimum, phi, random_gamma, require, where
from ..plates.tensor import Tensor, concatenate
from .arrays import standard_deviation
from .continuous import gamma
from .declare import FUNCTIONS, NON_NEGATIVE, POSITIVE, VECTOR, Domain, Formula, distribution, function
from .matrices import cholesky
from .nimble import reciprocal
from .scalars import unless_nan
from .shapes import fixed_count, scalar, square, vector
from .special import ceiling
from .tails import Tails


@distribution(
    "dinvgamma",
    support=POSITIVE,
    shape=POSITIVE,
    scale=POSITIVE,
    typical=lambda shape, scale: scale / shape,
    draw=lambda shape, scale: scale / random_gamma(shape),
    spread=lambda shape, scale: (log(scale) - log(shape), shape),
    tails=Tails(
        lambda x, *both: gamma.tails.above(1.0 / x, *both),
        lambda x, *both: gamma.tails.below(1.0 / x, *both),
        lambda p, q, *both: 1.0 / gamma.tails.quantile(q, p, *both),
        gamma.tails.reach,
    ),
    keywords=reciprocal(rate="scale"),
    nimble=True,
)
def inverse_gamma(x: Expr, shape: Expr, scale: Expr) -> Expr:
    """Inverse gamma: `1 / x` is `dgamma(shape, scale)`."""
    return shape * log(scale) - lgamma(shape) - (shape + 1.0) * log(x) - scale / x


@distribution("dhalfflat", support=NON_NEGATIVE, improper=True, nimble=True)
def half_flat(x: Expr) -> Expr:
    """The improper flat prior on the positive numbers."""
    return 0.0 * x


@function("dconstraint", elementwise=False, nimble=True)
def holds(cond: Tensor) -> Expr:
    """1 if `cond` is not 0, else 0."""
    return unless_nan(~~scalar(cond, "cond"), scalar(cond, "cond"))


@distribution(
    "dconstraint",
    support=Domain("0 or 1", 0.0, 1.0, whole=True),
    cond=VECTOR,
    typical=holds,
    draw=holds,
    observable=True,
    nimble=True,
)
def constraint(x: Expr, cond: Tensor) -> Expr:
    """A constraint: an observed 1 makes `cond` hold. As in NIMBLE, an observed 0 asks nothing."""
    return require(~x | equal(holds(cond), 1.0))


def _elementwise(names: str, words: str, formula: Formula) -> None:
    formula.__doc__ = words
    function(*names.split(), nimble=True)(formula)


_elementwise("iprobit", "`phi(x)`.", lambda x: phi(x))
_elementwise("expit", "`ilogit(x)`.", lambda x: ilogit(x))
_elementwise("lgamma", "`loggam(x)`.", lambda x: FUNCTIONS["loggam"].formula(x))
_elementwise("lfactorial", "`logfact(x)`.", lambda x: FUNCTIONS["logfact"].formula(x))
_elementwise("log1p", "`log(1 + x)`.", lambda x: log1p(x))
_elementwise("cube", "`x^3`.", lambda x: x**3.0)
_elementwise("floor", "Rounded down.", lambda x: floor(x))
_elementwise("ceiling", "Rounded up.", lambda x: ceiling(x))
_elementwise("pmin", "The smaller, element by element.", lambda x, y: minimum(x, y))
_elementwise("pmax", "The larger, element by element.", lambda x, y: maximum(x, y))


@function("var", elementwise=False, nimble=True)
def variance(x: Tensor) -> Expr:
    """`sd(x)^2`."""
    return standard_deviation(x) ** 2.0


@function("stick_breaking", elementwise=False, nimble=True)
def stick_breaking(z: Tensor) -> Tensor:
    """Weights that sum to 1: each `z[k]` takes its share of what is left, and a last weight takes the rest."""
    z = vector(z, "z")
    z, one = where((z >= 0.0) & (z <= 1.0), z, math.nan), z.literal(1.0)
    left, reach = concatenate([one, 1.0 - z]), 1
    while reach < left.shape[0] - 1:  # running products, in as many steps as there are doublings
        left = (left * left.rearranged(np.maximum(np.arange(left.shape[0]) - reach, 0))).stored()
        reach *= 2
    return left * concatenate([z, one])


@function("diag", elementwise=False, nimble=True)
def diagonal(x: Tensor) -> Tensor:
    """A matrix's diagonal, the diagonal matrix of a vector, or the identity matrix with `x` rows."""
    if len(x.shape) > 1:
        return x.rearranged(square(x).positions().diagonal())
    if x.shape == (1,):
        return x.literal(np.eye(fixed_count(x, "a single number")))
    return where(x.literal(np.eye(x.shape[0])), x[:, None], 0.0)


@function("asRow", elementwise=False, nimble=True)
def as_row(x: Tensor) -> Tensor:
    """A vector as a matrix of one row."""
    return vector(x, "x").reshaped(1, -1)


@function("asCol", elementwise=False, nimble=True)
def as_column(x: Tensor) -> Tensor:
    """A vector as a matrix of one column."""
    return vector(x, "x").reshaped(-1, 1)


@function("chol", elementwise=False, nimble=True)
def upper_factor(x: Tensor) -> Tensor:
    """The upper triangular `u` for which `t(u) %*% u` is `x`."""
    return cholesky(x).transposed().dropped()


@function("from_cholesky", elementwise=False, nimble=True)
def from_cholesky(u: Tensor) -> Tensor:
    """`t(u) %*% u`, reading only the upper triangle of `u`. It is what `cholesky = u` stands for."""
    u = square(u, "cholesky")
    u = where(u.literal(np.triu(np.ones(u.shape))), u, 0.0).stored()
    return u.transposed().matmul(u)
