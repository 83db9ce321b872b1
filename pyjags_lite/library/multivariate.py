"""JAGS's distributions of vectors and matrices."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..expr import (
    TINY,
    Expr,
    const,
    equal,
    exp,
    is_nan,
    lgamma,
    log,
    log1p,
    log_rising,
    maximum,
    random_exponential,
    random_gamma,
    random_normal,
    require,
    sqrt,
    times,
    where,
    xlogy,
)
from ..expr.gamma import MODEST, divergence, lgamma_rest
from ..expr.primitives import refined
from ..native.builder import Array, Variable, loop
from ..plates.routine import Buffer, Routine
from ..plates.tensor import Tensor
from .categorical import CELLS, POSITIVE_VECTOR, WEIGHTS
from .continuous import random_t_scale
from .declare import COUNT, MATRIX, POSITIVE, VECTOR, Domain, Rule, distribution
from .matrices import ASYMMETRY, cholesky, gram, inverse, logdet
from .nimble import renamed
from .peaks import is_spread_out
from .shapes import beside, insist, places, square, vector
from .special import LOG_2, LOG_PI, LOG_SQRT_2PI
from .weights import APPORTION, LOG_SUBSETS, MULTINOMIAL, SUBSET

Terms = tuple[Any, ...]


def _diagonal(x: Tensor) -> Tensor:
    return x.rearranged(square(x).positions().diagonal())


def outer(x: Tensor) -> Tensor:
    return x[:, None] * x[None, :]


def _definite_rules(x: Tensor) -> list[Rule]:
    """Only constants are checked. At run time the log determinant, which every density has, is NaN."""
    x = square(x, "it")
    if not x.expr.constant:
        return []
    symmetric = abs(x - x.transposed()) <= ASYMMETRY * outer(sqrt(abs(_diagonal(x))))
    definite = ~is_nan(logdet(0.5 * (x + x.transposed())))
    return [(symmetric, "must be symmetric"), (definite, "must be positive definite")]


POSITIVE_DEFINITE = replace(MATRIX, structure="positive definite", also=_definite_rules)
ZERO_SUM = replace(VECTOR, structure="zero sum")


def _total_is(words: str) -> Any:
    return lambda x, _, total: [(equal(x.sum(), total), f"must sum to {words}")]


@distribution(
    "dmulti",
    "dmultinom",
    support=replace(
        COUNT,
        upper=lambda _, n: n,
        words="a whole number from 0 to n",
        rank=1,
        structure="fixed total",
        ties=_total_is("n"),
    ),
    w=CELLS,
    n=COUNT,
    typical=lambda w, n: w.invoke(APPORTION, beside(w, n), whole=True),
    draw=lambda w, n: w.invoke(MULTINOMIAL, beside(w, n), whole=True),
    keywords=renamed(prob="w", size="n"),
)
def multinomial(x: Tensor, w: Tensor, n: Expr) -> Terms:
    """Multinomial: counts of `n` draws from `dcat(w)`."""
    return lgamma(n + 1.0) - times(n, log(w.sum())), xlogy(x, w), -lgamma(x + 1.0)


def _random_dirichlet(alpha: Tensor) -> Tensor:
    # On the log scale, since gamma draws of a small shape underflow.
    logs = alpha.draw(lambda a: log(random_gamma(a + 1.0)) - random_exponential() / a, alpha)
    return where(alpha > 0.0, maximum(exp(logs - beside(logs, logs.reduce("logaddexp")).stored()), TINY), 0.0)


def _dirichlet_element(x: Expr, alpha: Expr, total: Expr) -> Expr:
    present = where(alpha > 0.0, alpha, 1.0)
    scale = log(total) - log(present)
    plain = xlogy(present - 1.0, x) + alpha * scale
    precise = -divergence(alpha, total * x - alpha, scale + log(x)) - log(x)
    return refined(plain, where((total > MODEST) & (alpha > 0.0) & (x > 0.0), precise, plain))


def _dirichlet_shape(alpha: Tensor) -> list[Rule]:
    vector(alpha, "alpha", least=2)
    return []


@distribution(
    "ddirch",
    "ddirich",
    support=Domain(
        "between 0 and 1",
        0.0,
        1.0,
        rank=1,
        structure="simplex",
        ties=lambda x, alpha: [((alpha > 0.0) | ~x, "must be 0 where alpha is 0")],
        zeros=lambda alpha: ~alpha,
    ),
    alpha=WEIGHTS,
    relations=_dirichlet_shape,
    typical=lambda alpha: alpha / alpha.sum(),
    draw=_random_dirichlet,
)
def dirichlet(x: Tensor, alpha: Tensor) -> Terms:
    """Dirichlet, with mean `alpha / sum(alpha)`. Where `alpha` is 0, so is `x`."""
    present = where(alpha > 0.0, alpha, 1.0)
    total = alpha.sum()
    if total.upper <= MODEST or (is_spread_out(x.expr) and x.rows > 1):
        return lgamma(total), xlogy(present - 1.0, x), -lgamma(present)
    # These add up to the same, with no terms that cancel.
    rests = where(alpha > 0.0, -lgamma_rest(present), 0.0)
    return lgamma_rest(total), rests, x.map(_dirichlet_element, x, alpha, total)


def _fits_mean(name: str) -> Any:
    def relations(mu: Tensor, matrix: Tensor, *_: Expr) -> list[Rule]:
        n = vector(mu, "mu").shape[0]
        insist(
            square(matrix, name).shape == (n, n), f"{name} needs a row for each element of mu", mu=mu, **{name: matrix}
        )
        return []

    return relations


def _gaps(x: Tensor, mu: Tensor) -> Tensor:
    return x.flattened() - mu.flattened()


def normal_terms(d: Tensor, precision: Tensor, log_determinant: Expr) -> Terms:
    """A multivariate normal's log density at a distance `d` from its mean."""
    return 0.5 * log_determinant - LOG_SQRT_2PI * d.length, -0.5 * square(precision) * outer(d)


def random_gaps(covariance: Tensor) -> Tensor:
    """A multivariate normal draw with mean 0."""
    factor = cholesky(covariance)
    return factor.matmul(factor[:, :1].draw(random_normal)).flattened()


@distribution(
    "dmnorm",
    support=VECTOR,
    mu=VECTOR,
    Omega=POSITIVE_DEFINITE,
    relations=_fits_mean("Omega"),
    typical=lambda mu, _: mu.flattened(),
    draw=lambda mu, omega: mu.flattened() + random_gaps(inverse(omega)),
    spread=lambda mu, omega: (mu.flattened(), _diagonal(omega)),
    normal=lambda mu, omega: (mu, omega, False),
    keywords=renamed(mean="mu", prec="Omega") | {"cov": ("Omega", inverse)},
)
def multivariate_normal(x: Tensor, mu: Tensor, Omega: Tensor) -> Terms:
    """Multivariate normal, with mean `mu` and precision matrix `Omega`."""
    return normal_terms(_gaps(x, mu), Omega, logdet(Omega))


@distribution(
    "dmnorm.vcov",
    support=VECTOR,
    mu=VECTOR,
    Sigma=POSITIVE_DEFINITE,
    relations=_fits_mean("Sigma"),
    typical=lambda mu, _: mu.flattened(),
    draw=lambda mu, sigma: mu.flattened() + random_gaps(sigma),
    normal=lambda mu, sigma: (mu, sigma, True),
)
def multivariate_normal_covariance(x: Tensor, mu: Tensor, Sigma: Tensor) -> Terms:
    """Multivariate normal, with mean `mu` and covariance matrix `Sigma`."""
    return normal_terms(_gaps(x, mu), inverse(Sigma), -logdet(Sigma))


@distribution(
    "dmt",
    "dmvt",
    support=VECTOR,
    mu=VECTOR,
    Omega=POSITIVE_DEFINITE,
    k=POSITIVE,
    relations=_fits_mean("Omega"),
    typical=lambda mu, *_: mu.flattened(),
    draw=lambda mu, omega, k: mu.flattened() + random_gaps(inverse(omega)) * beside(mu, random_t_scale(k)),
    keywords=renamed(prec="Omega", df="k") | {"scale": ("Omega", inverse)},
)
def multivariate_t(x: Tensor, mu: Tensor, Omega: Tensor, k: Expr) -> Terms:
    """Multivariate t with `k` degrees of freedom, centre `mu` and scale matrix `inverse(Omega)`."""
    n, distance = mu.length, (square(Omega) * outer(_gaps(x, mu))).sum()
    constant = log_rising(0.5 * k, 0.5 * n) - 0.5 * n * (log(k) + LOG_PI)
    return 0.5 * logdet(Omega) + constant, -0.5 * (k + n) * log1p(distance / k)


def _determinant_power(x: Tensor, power: Expr) -> Expr:
    """power * logdet(x), which keeps x positive definite even where the power is 0."""
    determinant = logdet(x)
    if not power.constant or np.all(power.data):
        return power * determinant
    return refined(power * determinant, times(power, determinant) + require(~is_nan(determinant)))


def _log_multivariate_gamma(a: Expr, n: int) -> Expr:
    return sum((lgamma(a - 0.5 * j) for j in range(n)), const(0.25 * n * (n - 1) * LOG_PI))


def _random_wishart(factor: Tensor, k: Expr) -> Tensor:
    """Bartlett's decomposition, for the scale matrix factor %*% t(factor)."""
    row, column = (factor.literal(x) for x in np.indices(factor.shape))
    column_draws = factor[:, 0].draw(lambda shape: sqrt(2.0 * random_gamma(shape)), 0.5 * (k - row[:, 0]))
    bartlett = where(row > column, factor.draw(random_normal), where(row < column, 0.0, column_draws[:, None]))
    return gram(factor.matmul(bartlett).stored())


@distribution(
    "dwish",
    "dwishart",
    support=POSITIVE_DEFINITE,
    R=POSITIVE_DEFINITE,
    k=POSITIVE,
    relations=lambda r, k: [(k >= square(r, "R").shape[0], "k must be at least the number of rows of R")],
    typical=lambda r, k: inverse(r) * k,
    draw=lambda r, k: _random_wishart(cholesky(inverse(r)), k),
    keywords=renamed(df="k") | {"S": ("R", inverse)},
)
def wishart(x: Tensor, R: Tensor, k: Expr) -> Terms:
    """Wishart, with mean `k * inverse(R)`."""
    n = square(R).shape[0]
    constant = 0.5 * k * (logdet(R) - n * LOG_2) - _log_multivariate_gamma(0.5 * k, n)
    return _determinant_power(x, 0.5 * (k - n - 1.0)), -0.5 * square(R) * square(x), constant


def _diagonal_matrix(x: Tensor) -> Tensor:
    x = vector(x, "s")
    return times(x.literal(np.eye(x.shape[0])), x[:, None])


def _random_scaled_wishart(s: Tensor, df: Expr) -> Tensor:
    rates = s.draw(lambda s, df: 2.0 * df * s * s * random_gamma(0.5), s, df)
    return _random_wishart(_diagonal_matrix(1.0 / sqrt(rates)), df + s.length - 1.0)


@distribution(
    "dscaled.wishart",
    support=POSITIVE_DEFINITE,
    s=POSITIVE_VECTOR,
    df=Domain("1 or more", 1.0),
    typical=lambda s, _: _diagonal_matrix(1.0 / (s * s)),
    draw=_random_scaled_wishart,
)
def scaled_wishart(x: Tensor, s: Tensor, df: Expr) -> Terms:
    """Huang and Wand's precision matrix: half-t sds with scales `s`, and uniform correlations if `df` is 2."""
    s = s.flattened()
    n = s.shape[0]
    k = df + n - 1.0
    constant = n * (0.5 * k * log(df) + lgamma(0.5 * (k + 1.0)) - 0.5 * LOG_PI) - _log_multivariate_gamma(0.5 * k, n)
    return _determinant_power(x, 0.5 * (df - 2.0)) + constant, -0.5 * (k + 1.0) * log(
        df * _diagonal(x) + 1.0 / (s * s)
    ) - log(s)


def _running_total(result: Buffer, _: Array, x: Buffer) -> None:
    total = Variable(0.0)
    with loop(x.size) as i:
        total.value += x[i]
        result[i] = total.value


_RUNNING_TOTAL = Routine("running total", _running_total)


def _random_walk(tau: Expr, at: Tensor) -> Tensor:
    walk = at.draw(lambda tau: random_normal() / sqrt(tau), tau).invoke(_RUNNING_TOTAL)
    return walk - beside(walk, walk.sum() / walk.length).stored()


def _evenly_spaced(at: Tensor) -> list[Rule]:
    at = vector(at, "the coordinates", least=2)
    return [(abs(at[1:] - at[:-1] - 1.0) < 1e-9, "must rise in steps of 1")]


@distribution(
    "drw1",
    support=ZERO_SUM,
    tau=POSITIVE,
    at=replace(VECTOR, also=_evenly_spaced),
    typical=lambda _, at: 0.0 * at,
    draw=_random_walk,
)
def random_walk(x: Tensor, tau: Expr, at: Tensor) -> Terms:
    """A random walk at the coordinates `at`, whose steps are `dnorm(0, tau)` and whose values sum to 0."""
    d = x[1:] - x[:-1]
    return (at.length - 1.0) * (0.5 * log(tau) - LOG_SQRT_2PI), -0.5 * tau * (d * d)


@distribution(
    "dsample",
    support=Domain("0 or 1", 0.0, 1.0, whole=True, rank=1, structure="fixed total", ties=_total_is("k")),
    w=POSITIVE_VECTOR,
    k=COUNT,
    relations=lambda w, k: [(k <= w.length, "k must be at most the number of weights")],
    typical=lambda w, k: places(w) <= k,
    draw=lambda w, k: w.invoke(SUBSET, beside(w, k), whole=True),
)
def sample(x: Tensor, w: Tensor, k: Expr) -> Terms:
    """Ones for `k` items chosen without replacement, with probability in proportion to the product of their weights."""
    return xlogy(x, w), -w.invoke(LOG_SUBSETS, beside(w, k), shape=(1,)).element(0)
