"""NIMBLE's priors for covariance and correlation matrices."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..expr import Expr, lgamma, log, random_beta, sqrt, where
from ..plates.tensor import Tensor
from .declare import MATRIX, POSITIVE, Rule, distribution
from .matrices import inverse, logdet
from .multivariate import POSITIVE_DEFINITE, Terms, wishart
from .shapes import LENGTH, fixed_count, square
from .special import LOG_2, LOG_PI, lbeta

UNIT_TOLERANCE = 1e-6  # of a column's squared length, so that a factor printed to seven digits passes


@distribution(
    "dinvwish",
    "dinvwishart",
    support=POSITIVE_DEFINITE,
    S=POSITIVE_DEFINITE,
    df=POSITIVE,
    relations=lambda s, df: [(df >= square(s, "S").shape[0], "df must be at least the number of rows of S")],
    typical=lambda s, df: square(s) / df,
    draw=lambda s, df: inverse(wishart.draw(s, df)),  # type: ignore[misc]
    keywords={"R": ("S", inverse)},
    nimble=True,
)
def inverse_wishart(x: Tensor, S: Tensor, df: Expr) -> Terms:
    """Inverse Wishart: `inverse(x)` is `dwish(S, df)`."""
    n = square(S).shape[0]
    constant = 0.5 * df * (logdet(S) - n * LOG_2) - 0.25 * n * (n - 1) * LOG_PI
    constant -= sum(lgamma(0.5 * (df - j)) for j in range(n))
    return constant - 0.5 * (df + n + 1.0) * logdet(x), -0.5 * square(S) * inverse(x)


def partial_shapes(eta: Expr, p: Tensor) -> Tensor:
    """Under LKJ the canonical partial correlations are independent, each a symmetric beta on (-1, 1) of this shape.

    They go along the rows of the upper triangle (Lewandowski, Kurowicka and Joe 2009).
    """
    size = fixed_count(p, "p", least=2)
    return p.literal(0.5 * (size - 2 - np.triu_indices(size, 1)[0])) + eta


def factor_of(shares: Tensor) -> Tensor:
    """The upper triangular factor whose canonical partial correlations are `2 * shares - 1`."""
    size = (1 + math.isqrt(1 + 8 * shares.shape[0])) // 2
    places = np.zeros((size, size), dtype=np.int64)
    places[np.triu_indices(size, 1)] = np.arange(shares.shape[0])
    factor, left, columns = shares.literal(np.zeros((size, size))), shares.literal(np.ones(size)), np.arange(size)
    for i in range(size):
        share, later = shares.rearranged(places[i]), shares.literal(columns > i)
        row = where(later, 2.0 * share - 1.0, shares.literal(columns == i)) * left
        factor = where(shares.literal(np.outer(columns == i, columns >= i)), row[None, :], factor).stored()
        left = (left * 2.0 * sqrt(share * (1.0 - share))).stored()
    return factor


def _factor_rules(x: Tensor) -> list[Rule]:
    row, column = (x.literal(places) for places in np.indices(square(x, "it").shape))
    lengths = x.literal(np.ones((1, x.shape[0]))).matmul(x * x)
    return [
        (where(row > column, ~x, (row < column) | (x > 0.0)), "must be upper triangular with a positive diagonal"),
        (abs(lengths - 1.0) <= UNIT_TOLERANCE, "must have columns of length 1"),
    ]


def _random_factor(eta: Expr, p: Tensor) -> Tensor:
    shapes = partial_shapes(eta, p)
    return factor_of(shapes.draw(lambda shape: random_beta(shape, shape), shapes))


@distribution(
    "dlkj_corr_cholesky",
    support=replace(MATRIX, structure="correlation factor", also=_factor_rules),
    eta=POSITIVE,
    p=LENGTH,
    typical=lambda _, p: p.literal(np.eye(fixed_count(p, "p", least=2))),
    draw=_random_factor,
    nimble=True,
)
def lkj_factor(x: Tensor, eta: Expr, p: Tensor) -> Terms:
    """The upper Cholesky factor of an LKJ correlation matrix of `p` rows, which is uniform if `eta` is 1."""
    size, shapes = fixed_count(p, "p", least=2), partial_shapes(eta, p)
    diagonal = x.rearranged(x.positions().diagonal()[1:])
    powers = x.literal(size - 4.0 - np.arange(size - 1)) + 2.0 * eta
    return powers * log(diagonal), -shapes.map(lambda b: lbeta(b, b) + (2.0 * b - 1.0) * LOG_2, shapes)
