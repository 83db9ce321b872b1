"""JAGS's continuous scalar distributions."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from ..expr import (
    Expr,
    branch,
    exp,
    expm1,
    floor,
    lgamma,
    log,
    log1p,
    log_phi,
    log_rising,
    maximum,
    minimum,
    random_beta,
    random_exponential,
    random_gamma,
    random_normal,
    random_poisson,
    random_uniform,
    softplus,
    sqrt,
    times,
    where,
    xlogy,
)
from ..expr.gamma import divergence, lgamma_rest
from . import special
from .declare import NON_NEGATIVE, POSITIVE, PROBABILITY, Domain, Formula, distribution
from .incomplete import log_beta_below, log_gamma_above, log_gamma_below, noncentral_t_below
from .loops import log_series
from .nimble import precision, reciprocal, renamed
from .peaks import beta_peak, gamma_peak, is_spread_out
from .special import LOG_2, LOG_PI, LOG_SQRT_2PI, lbeta, log1mexp
from .tails import Tails

_SCIPY_REACH = math.log(1e-100)  # its inverses are not reliable much further out


def _gamma_quantile(p: Expr, q: Expr, a: Expr) -> Expr:
    return branch(p < q, special.gammaincinv(a, exp(p)), special.gammainccinv(a, exp(q)))


def _lower_odds(p: Expr, a: Any, b: Any) -> Expr:
    return special.betaincinv(a, b, exp(p)) / special.betainccinv(b, a, exp(p))


def _t_below(x: Expr, k: Expr) -> Expr:
    tail = log_beta_below(0.5 * k, 0.5, k / (x * x)) - LOG_2
    return where(x < 0.0, tail, log1mexp(tail))


NORMAL = Tails.symmetric(log_phi, special.ndtri_exp)
LOGISTIC = Tails.symmetric(lambda x: -softplus(-x), lambda p: p - log1mexp(p))
_LAPLACE = Tails.symmetric(lambda x: where(x < 0.0, x - LOG_2, log1p(-0.5 * exp(-abs(x)))), lambda p: p + LOG_2)
_T = replace(
    Tails.symmetric(_t_below, lambda p, k: -sqrt(k / _lower_odds(minimum(p + LOG_2, 0.0), 0.5 * k, 0.5))),
    reach=_SCIPY_REACH,
)
_GAMMA = Tails(lambda x, a: log_gamma_below(a, x), lambda x, a: log_gamma_above(a, x), _gamma_quantile, _SCIPY_REACH)
_BETA_ODDS = Tails(
    lambda odds, a, b: log_beta_below(a, b, odds),
    lambda odds, a, b: log_beta_below(b, a, 1.0 / odds),
    lambda p, q, a, b: branch(p < q, _lower_odds(p, a, b), 1.0 / _lower_odds(q, b, a)),
    _SCIPY_REACH,
)


def _located(standard: Tails, rate: Formula) -> Tails:
    """For parameters (mu, tau, *rest), where (x - mu) * rate(tau) is standard."""
    return standard.mapped(
        lambda x, mu, tau, *_: (x - mu) * rate(tau), lambda z, mu, tau, *_: mu + z / rate(tau), lambda *all_: all_[2:]
    )


def _first(first: Expr, *_: Expr) -> Expr:
    return first


def random_t_scale(k: Expr) -> Expr:
    """What turns a normal draw into one of Student's t."""
    return sqrt(0.5 * k / random_gamma(0.5 * k))


@distribution(
    "dnorm",
    tau=POSITIVE,
    typical=_first,
    draw=lambda mu, tau: mu + random_normal() / sqrt(tau),
    spread=lambda mu, tau: (mu, tau),
    tails=_located(NORMAL, sqrt),
    keywords=renamed(mean="mu") | precision("sd", "var"),
)
def normal(x: Expr, mu: Expr, tau: Expr) -> Expr:
    """Normal, with mean `mu` and variance `1 / tau`."""
    d = x - mu
    return 0.5 * log(tau) - 0.5 * tau * (d * d) - LOG_SQRT_2PI


@distribution(
    "dlnorm",
    support=POSITIVE,
    tau=POSITIVE,
    typical=lambda mu, _: exp(mu),
    draw=lambda mu, tau: exp(mu + random_normal() / sqrt(tau)),
    spread=lambda mu, tau: (mu, tau),
    tails=normal.tails.mapped(lambda x, *_: log(x), lambda z, *_: exp(z), lambda *both: both),
    keywords=renamed(meanlog="mu", taulog="tau") | precision("sdlog", "varlog"),
)
def log_normal(x: Expr, mu: Expr, tau: Expr) -> Expr:
    """Log-normal: `log(x)` is `dnorm(mu, tau)`."""
    return normal.log_density(log(x), mu, tau) - log(x)


@distribution(
    "dt",
    tau=POSITIVE,
    k=POSITIVE,
    typical=_first,
    draw=lambda mu, tau, k: mu + random_normal() * random_t_scale(k) / sqrt(tau),
    spread=lambda mu, tau, _: (mu, tau),
    tails=_located(_T, sqrt),
    keywords=renamed(df="k") | precision("sigma", "sigma2"),
)
def student(x: Expr, mu: Expr, tau: Expr, k: Expr) -> Expr:
    """Student's t with `k` degrees of freedom, centre `mu` and scale `1 / sqrt(tau)`."""
    d = x - mu
    constant = log_rising(0.5 * k, 0.5) - 0.5 * (log(k) + LOG_PI)
    return 0.5 * log(tau) - 0.5 * (k + 1.0) * log1p(tau / k * (d * d)) + constant


def _moment_term(j: Expr, k: Expr, m: Expr) -> Expr:
    """A node of the trapezium rule, in log(y), for the mean of exp(m y) where y^2 is chi-squared on k + 1 degrees."""
    half, root = 0.5 * (k + 1.0), sqrt(k + 1.0)
    peak = special.asinh(0.5 * m / root)  # as log(y / root)
    step = 0.2 / (root * sqrt(1.0 + exp(2.0 * peak)))
    s = peak + j * step
    return log(2.0 * step) + m * root * exp(s) - divergence(half, half * expm1(2.0 * s), 2.0 * s) - lgamma_rest(half)


_log_moment = log_series("log_normal_moment", _moment_term)
_NONCENTRAL_T = Tails(
    lambda t, k, delta: log(noncentral_t_below(k, delta, t)),
    lambda t, k, delta: log(noncentral_t_below(k, -delta, -t)),
    lambda p, q, k, delta: branch(p < q, special.nctdtrit(k, delta, exp(p)), -special.nctdtrit(k, -delta, exp(q))),
)


@distribution(
    "dnt",
    tau=POSITIVE,
    k=POSITIVE,
    typical=_first,
    draw=lambda mu, tau, k: (mu + random_normal() / sqrt(tau)) * random_t_scale(k),
    tails=_NONCENTRAL_T.mapped(
        lambda x, _, tau, k: x * sqrt(tau), lambda t, _, tau, k: t / sqrt(tau), lambda mu, tau, k: (k, mu * sqrt(tau))
    ),
)
def noncentral_t(x: Expr, mu: Expr, tau: Expr, k: Expr) -> Expr:
    """Noncentral t: a `dnorm(mu, tau)` divided by the square root of a `dchisqr(k)` over `k`."""
    moment = _log_moment(-250.0, 50.0, k, mu * tau * x / sqrt(tau * x * x + k))
    return student.log_density(x, 0.0, tau, k) - 0.5 * tau * mu * mu + moment


_SCALED_LOGISTIC, _SCALED_LAPLACE = _located(LOGISTIC, _first), _located(_LAPLACE, _first)
_LOCATION_AND_RATE = renamed(location="mu", rate="tau") | reciprocal(scale="tau")


@distribution(
    "dlogis",
    tau=POSITIVE,
    typical=_first,
    draw=_SCALED_LOGISTIC.draw,
    spread=lambda mu, tau: (mu, 3 / math.pi**2 * tau * tau),
    tails=_SCALED_LOGISTIC,
    keywords=_LOCATION_AND_RATE,
)
def logistic(x: Expr, mu: Expr, tau: Expr) -> Expr:
    """Logistic, with centre `mu` and scale `1 / tau`."""
    z = tau * (x - mu)
    return log(tau) - z - 2.0 * softplus(-z)


@distribution(
    "ddexp",
    "dlaplace",
    tau=POSITIVE,
    typical=_first,
    draw=_SCALED_LAPLACE.draw,
    spread=lambda mu, tau: (mu, 0.5 * tau * tau),
    tails=_SCALED_LAPLACE,
    keywords=_LOCATION_AND_RATE | {"var": ("tau", lambda variance: sqrt(2.0 / variance))},
)
def laplace(x: Expr, mu: Expr, tau: Expr) -> Expr:
    """Double exponential (Laplace), with centre `mu` and scale `1 / tau`."""
    return log(tau) - tau * abs(x - mu) - LOG_2


@distribution(
    "dexp",
    support=NON_NEGATIVE,
    rate=POSITIVE,
    typical=lambda rate: 1.0 / rate,
    draw=lambda rate: random_exponential() / rate,
    spread=lambda rate: (-log(rate), rate**0),
    tails=Tails.from_hazard(lambda x, rate: rate * x, lambda hazard, rate: hazard / rate),
    keywords=reciprocal(scale="rate"),
)
def exponential(x: Expr, rate: Expr) -> Expr:
    """Exponential, with mean `1 / rate`."""
    return log(rate) - rate * x


@distribution(
    "dgamma",
    support=NON_NEGATIVE,
    shape=POSITIVE,
    rate=POSITIVE,
    typical=lambda shape, rate: shape / rate,
    draw=lambda shape, rate: random_gamma(shape) / rate,
    spread=lambda shape, rate: (log(shape) - log(rate), shape),
    tails=_GAMMA.mapped(lambda x, _, rate: x * rate, lambda z, _, rate: z / rate, lambda shape, _: (shape,)),
    keywords=reciprocal(scale="rate"),
)
def gamma(x: Expr, shape: Expr, rate: Expr) -> Expr:
    """Gamma, with mean `shape / rate`."""
    plain = xlogy(shape - 1.0, x) - rate * x + shape * log(rate) - lgamma(shape)
    return plain if is_spread_out(x) else gamma_peak(plain, shape, rate * x, -log(x))


def _from_gamma(z: Expr, _: Expr, lambda_: Expr, b: Expr) -> Expr:
    return z ** (1.0 / b) / lambda_


@distribution(
    "dgen.gamma",
    "dggamma",
    support=NON_NEGATIVE,
    r=POSITIVE,
    lambda_=POSITIVE,
    b=POSITIVE,
    typical=lambda r, *rest: _from_gamma(r, r, *rest),
    draw=lambda r, *rest: _from_gamma(random_gamma(r), r, *rest),
    tails=_GAMMA.mapped(lambda x, _, lambda_, b: (lambda_ * x) ** b, _from_gamma, lambda r, *_: (r,)),
)
def generalised_gamma(x: Expr, r: Expr, lambda_: Expr, b: Expr) -> Expr:
    """Generalised gamma: `(lambda * x)^b` is `dgamma(r, 1)`."""
    return log(b) + b * r * log(lambda_) + xlogy(b * r - 1.0, x) - exp(b * (log(lambda_) + log(x))) - lgamma(r)


def _weibull_hazard(x: Expr, v: Expr, lambda_: Expr) -> Expr:
    return lambda_ * (x**v if v.constant and not v.varies else exp(v * log(x)))


def _weibull_time(hazard: Any, v: Expr, lambda_: Expr) -> Expr:
    return (hazard / lambda_) ** (1.0 / v)


@distribution(
    "dweib",
    "dweibull",
    support=NON_NEGATIVE,
    v=POSITIVE,
    lambda_=POSITIVE,
    typical=lambda *both: _weibull_time(LOG_2, *both),
    draw=lambda *both: _weibull_time(random_exponential(), *both),
    tails=Tails.from_hazard(_weibull_hazard, _weibull_time),
    keywords=renamed(shape="v"),
)
def weibull(x: Expr, v: Expr, lambda_: Expr) -> Expr:
    """Weibull, with survival `exp(-lambda * x^v)`."""
    return log(v) + log(lambda_) + xlogy(v - 1.0, x) - _weibull_hazard(x, v, lambda_)


@distribution(
    "dchisqr",
    "dchisq",
    support=NON_NEGATIVE,
    k=POSITIVE,
    typical=_first,
    draw=lambda k: 2.0 * random_gamma(0.5 * k),
    tails=_GAMMA.mapped(lambda x, _: 0.5 * x, lambda z, _: 2.0 * z, lambda k: (0.5 * k,)),
    keywords=renamed(df="k"),
)
def chi_squared(x: Expr, k: Expr) -> Expr:
    """Chi-squared with `k` degrees of freedom."""
    return gamma.log_density(x, 0.5 * k, 0.5)


def _poisson_mixture(name: str, central: Formula, reach: Formula) -> Formula:
    """A noncentral chi-squared is a central one with a Poisson number of extra pairs of degrees of freedom.

    The terms of its density peak at one count and the Poisson weights at another; `reach` picks from the two.
    """

    def term(j: Expr, x: Expr, k: Expr, delta: Expr) -> Expr:
        return xlogy(j, 0.5 * delta) - 0.5 * delta - lgamma(j + 1.0) + central(x, k + 2.0 * j)

    series = log_series(name, term)

    def mixture(x: Expr, k: Expr, delta: Expr) -> Expr:
        peak = reach(0.25 * (sqrt(k * k + 4.0 * delta * x) - k), 0.5 * delta)
        width = 10.0 * sqrt(peak) + 25.0
        return series(floor(maximum(peak - width, 0.0)), floor(peak + width), x, k, delta)

    return mixture


_noncentral_density = _poisson_mixture("log_nchisqr", chi_squared.log_density, _first)


@distribution(
    "dnchisqr",
    "dnchisq",
    support=NON_NEGATIVE,
    k=POSITIVE,
    delta=NON_NEGATIVE,
    typical=lambda k, delta: k + delta,
    draw=lambda k, delta: 2.0 * random_gamma(0.5 * k + random_poisson(0.5 * delta)),
    tails=Tails(
        _poisson_mixture("log_nchisqr_below", chi_squared.tails.below, minimum),
        _poisson_mixture("log_nchisqr_above", chi_squared.tails.above, maximum),
    ),
)
def noncentral_chi_squared(x: Expr, k: Expr, delta: Expr) -> Expr:
    """Noncentral chi-squared, with mean `k + delta`."""
    return _noncentral_density(x, k, delta)


def _random_f(n: Any, m: Any) -> Expr:
    return random_gamma(0.5 * n) / random_gamma(0.5 * m) * (m / n)


@distribution(
    "df",
    support=NON_NEGATIVE,
    n=POSITIVE,
    m=POSITIVE,
    draw=_random_f,
    tails=_BETA_ODDS.mapped(
        lambda x, n, m: x * n / m, lambda odds, n, m: odds * m / n, lambda n, m: (0.5 * n, 0.5 * m)
    ),
)
def snedecor(x: Expr, n: Expr, m: Expr) -> Expr:
    """F, with `n` and `m` degrees of freedom."""
    ratio = log(n) - log(m)
    odds = ratio + log(x)
    return ratio - times(0.5 * n - 1.0, softplus(-odds)) - (0.5 * m + 1.0) * softplus(odds) - lbeta(0.5 * n, 0.5 * m)


@distribution(
    "dscaled.gamma",
    support=POSITIVE,
    s=POSITIVE,
    df=POSITIVE,
    typical=lambda s, _: 1.0 / (s * s),
    draw=lambda s, df: _random_f(df, 1.0) / (s * s),
    tails=snedecor.tails.mapped(lambda x, s, _: x * s * s, lambda f, s, _: f / (s * s), lambda _, df: (df, 1.0)),
)
def scaled_gamma(x: Expr, s: Expr, df: Expr) -> Expr:
    """A precision whose standard deviation `1 / sqrt(x)` is half-t, with scale `s` and `df` degrees of freedom."""
    return snedecor.log_density(x * s * s, df, 1.0) + 2.0 * log(s)


_PARETO = Tails.from_hazard(lambda x, alpha, c: alpha * log(x / c), lambda hazard, alpha, c: c * exp(hazard / alpha))


@distribution(
    "dpar",
    support=Domain("c or more", lambda _, c: c),
    alpha=POSITIVE,
    c=POSITIVE,
    typical=lambda alpha, c: c * exp(LOG_2 / maximum(alpha, 1.0)),
    draw=_PARETO.draw,
    tails=_PARETO,
)
def pareto(x: Expr, alpha: Expr, c: Expr) -> Expr:
    """Pareto, with survival `(c / x)^alpha`."""
    return log(alpha) + alpha * log(c) - (alpha + 1.0) * log(x)


@distribution(
    "dbeta",
    support=PROBABILITY,
    a=POSITIVE,
    b=POSITIVE,
    typical=lambda a, b: a / (a + b),
    draw=random_beta,
    spread=lambda a, b: (log(a) - log(b), a * b / (a + b)),
    tails=_BETA_ODDS.mapped(lambda x, *_: x / (1.0 - x), lambda odds, *_: 1.0 / (1.0 + 1.0 / odds), lambda *ab: ab),
    keywords=renamed(shape1="a", shape2="b"),
)
def beta(x: Expr, a: Expr, b: Expr) -> Expr:
    """Beta, with mean `a / (a + b)`."""
    plain = xlogy(a - 1.0, x) + times(b - 1.0, log1p(-x)) - lbeta(a, b)
    return plain if is_spread_out(x) else beta_peak(plain, a, b, x, -log(x) - log1p(-x))


@distribution(
    "dunif",
    support=Domain("between a and b", lambda a, _: a, lambda _, b: b),
    relations=lambda a, b: [(a < b, "the lower limit must be less than the upper limit")],
    draw=lambda a, b: a + random_uniform() * (b - a),
    tails=Tails(
        lambda x, a, b: log((x - a) / (b - a)),
        lambda x, a, b: log((b - x) / (b - a)),
        lambda p, q, a, b: where(p < q, a + exp(p) * (b - a), b - exp(q) * (b - a)),
    ),
    keywords=renamed(min="a", max="b"),
)
def uniform(x: Expr, a: Expr, b: Expr) -> Expr:
    """Uniform."""
    return -log(b - a)


@distribution("dflat", improper=True, winbugs=True)
def flat(x: Expr) -> Expr:
    """The improper flat prior on the whole line."""
    return 0.0 * x
