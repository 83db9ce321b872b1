"""OpenBUGS's further scalar distributions, in its parameterisations: lifetimes, extreme values and `dloglik`."""

from __future__ import annotations

import inspect
import math
from functools import wraps
from typing import Any

from ..expr import Expr, const, exp, expm1, log, log1p, log_phi, logaddexp, random_uniform, softplus, sqrt, where, xlogy
from .continuous import LOGISTIC, NORMAL, weibull
from .declare import NON_NEGATIVE, POSITIVE, REAL, Distribution, Domain, Formula, distribution
from .special import LOG_SQRT_2PI, asinh, log1mexp, sinh
from .tails import Tails
from .truncation import value_between


def _family(name: str, words: str, log_density: Formula, tails: Tails, support: Domain = POSITIVE, **own: Any) -> None:
    """Parameters are positive unless stated. Draws and typical values come from the quantiles."""
    log_density.__doc__ = words
    declared: Distribution = distribution(
        name,
        support=support,
        typical=lambda *parameters: value_between(declared, parameters, None, None, lambda: const(0.5)),
        draw=lambda *parameters: value_between(declared, parameters, None, None, random_uniform),
        tails=tails,
        winbugs=True,
        **dict.fromkeys(list(inspect.signature(log_density).parameters)[1:], POSITIVE) | own,
    )(log_density)


def _by_hazard(name: str, words: str, hazard: Formula, log_rate: Formula, inverse: Any = None, **own: Any) -> None:
    """From the cumulative hazard, the log of its slope, and its inverse."""
    log_density = wraps(hazard)(lambda *x: log_rate(*x) - hazard(*x))
    _family(name, words, log_density, Tails.from_hazard(hazard, inverse), **own)


def _by_log_cdf(name: str, words: str, below: Formula, log_slope: Formula, inverse: Formula, **own: Any) -> None:
    """From the log of the distribution function, the log of that log's slope, and its inverse."""
    log_density = wraps(below)(lambda *x: log_slope(*x) + below(*x))
    _family(name, words, log_density, Tails.from_log_cdf(below, inverse), **own)


def _by_log_odds(name: str, words: str, odds: Formula, log_slope: Formula, inverse: Formula) -> None:
    """From the logit of the distribution function, the log of its slope, and its inverse."""
    log_density = wraps(odds)(lambda *x: log_slope(*x) - softplus(odds(*x)) - softplus(-odds(*x)))
    _family(name, words, log_density, LOGISTIC.mapped(odds, inverse))


def _log_expm1(x: Expr) -> Expr:
    return x + log1mexp(-x)


def _log_power_slope(x: Expr, power: Expr) -> Expr:
    return log(power) + xlogy(power - 1.0, x)


_by_hazard(
    "dburrXII",
    "Burr XII, with survival `(1 + x^beta)^-alpha`.",
    lambda x, alpha, beta: alpha * softplus(beta * log(x)),
    lambda x, alpha, beta: log(alpha) + _log_power_slope(x, beta) - softplus(beta * log(x)),
    lambda h, alpha, beta: exp(_log_expm1(h / alpha) / beta),
)
_by_hazard(
    "dexp.power",
    "Exponential power, with survival `exp(1 - exp((lambda * x)^alpha))`.",
    lambda x, alpha, lambda_: expm1((lambda_ * x) ** alpha),
    lambda x, alpha, rate: log(rate) + _log_power_slope(rate * x, alpha) + (rate * x) ** alpha,
    lambda h, alpha, rate: log1p(h) ** (1.0 / alpha) / rate,
)
_by_hazard(
    "dflex.weib",
    "Flexible Weibull, with survival `exp(-exp(alpha * x - beta / x))`.",
    lambda x, alpha, beta: exp(alpha * x - beta / x),
    lambda x, alpha, beta: log(alpha + beta / (x * x)) + alpha * x - beta / x,
    lambda h, alpha, beta: sqrt(beta / alpha) * exp(asinh(0.5 * log(h) / sqrt(alpha * beta))),
)
_by_hazard(
    "dgp.weib",
    "Generalised power Weibull, with survival `exp(1 - (1 + x^alpha)^theta)`.",
    lambda x, alpha, theta: expm1(theta * log1p(x**alpha)),
    lambda x, alpha, theta: log(theta) + _log_power_slope(x, alpha) + (theta - 1.0) * log1p(x**alpha),
    lambda h, alpha, theta: expm1(log1p(h) / theta) ** (1.0 / alpha),
)
_by_hazard(
    "dgpz",
    "Gompertz, with hazard `theta * exp(alpha * x)`.",
    lambda x, alpha, theta: theta / alpha * expm1(alpha * x),
    lambda x, alpha, theta: log(theta) + alpha * x,
    lambda h, alpha, theta: log1p(h * alpha / theta) / alpha,
    support=NON_NEGATIVE,
)
_by_hazard(
    "dlin.fr",
    "Linear failure rate, with hazard `alpha + beta * x`.",
    lambda x, alpha, beta: x * (alpha + 0.5 * beta * x),
    lambda x, alpha, beta: log(alpha + beta * x),
    lambda h, alpha, beta: 2.0 * h / (alpha + sqrt(alpha * alpha + 2.0 * beta * h)),
    support=NON_NEGATIVE,
    beta=NON_NEGATIVE,
)
_by_hazard(
    "dlog.weib",
    "Log-Weibull, with survival `exp(-exp((x - mu) / sigma))`.",
    lambda x, mu, sigma: exp((x - mu) / sigma),
    lambda x, mu, sigma: (x - mu) / sigma - log(sigma),
    lambda h, mu, sigma: mu + sigma * log(h),
    support=REAL,
    mu=REAL,
)
_by_hazard(
    "dweib.modified",
    "Modified Weibull, with survival `exp(-alpha * x^beta * exp(lambda * x))`.",
    lambda x, alpha, beta, lambda_: alpha * exp(beta * log(x) + lambda_ * x),
    lambda x, alpha, beta, rate: log(alpha) + log(beta + rate * x) + xlogy(beta - 1.0, x) + rate * x,
    lambda_=NON_NEGATIVE,
)
_by_log_cdf(
    "dburrX",
    "Burr X, with distribution function `(1 - exp(-(lambda * x)^2))^alpha`.",
    lambda x, alpha, lambda_: alpha * log1mexp(-((lambda_ * x) ** 2)),
    lambda x, alpha, rate: log(2.0 * alpha * rate * rate * x) - _log_expm1((rate * x) ** 2),
    lambda p, alpha, rate: sqrt(-log1mexp(p / alpha)) / rate,
)
_by_log_cdf(
    "dexp.weib",
    "Exponentiated Weibull, with distribution function `(1 - exp(-x^alpha))^theta`.",
    lambda x, alpha, theta: theta * log1mexp(-(x**alpha)),
    lambda x, alpha, theta: log(theta) + _log_power_slope(x, alpha) - _log_expm1(x**alpha),
    lambda p, alpha, theta: (-log1mexp(p / theta)) ** (1.0 / alpha),
)
_by_log_cdf(
    "dgen.exp",
    "Generalised exponential, with distribution function `(1 - exp(-lambda * x))^alpha`.",
    lambda x, alpha, lambda_: alpha * log1mexp(-lambda_ * x),
    lambda x, alpha, rate: log(alpha * rate) - _log_expm1(rate * x),
    lambda p, alpha, rate: -log1mexp(p / alpha) / rate,
)
_by_log_cdf(
    "dgumbel",
    "Gumbel, with mode `alpha` and scale `1 / tau`.",
    lambda x, alpha, tau: -exp(-tau * (x - alpha)),
    lambda x, alpha, tau: log(tau) - tau * (x - alpha),
    lambda p, alpha, tau: alpha - log(-p) / tau,
    support=REAL,
    alpha=REAL,
)
_by_log_cdf(
    "dinv.weib",
    "Inverse Weibull, with distribution function `exp(-(lambda / x)^beta)`.",
    lambda x, beta, lambda_: -((lambda_ / x) ** beta),
    lambda x, beta, scale: log(beta / x) + beta * log(scale / x),
    lambda p, beta, scale: scale * (-p) ** (-1.0 / beta),
)
_by_log_odds(
    "dext.exp",
    "Extended exponential, whose distribution function has odds `(exp(lambda * x) - 1) / alpha`.",
    lambda x, alpha, lambda_: _log_expm1(lambda_ * x) - log(alpha),
    lambda x, _, rate: log(rate) - log1mexp(-rate * x),
    lambda z, alpha, rate: softplus(z + log(alpha)) / rate,
)
_by_log_odds(
    "dext.weib",
    "Extended Weibull, whose distribution function has odds `(exp(x^alpha) - 1) / lambda`.",
    lambda x, alpha, lambda_: _log_expm1(x**alpha) - log(lambda_),
    lambda x, alpha, _: _log_power_slope(x, alpha) - log1mexp(-(x**alpha)),
    lambda z, alpha, tilt: softplus(z + log(tilt)) ** (1.0 / alpha),
)
_by_log_odds(
    "dlogistic.exp",
    "Logistic exponential, whose distribution function has odds `(exp(lambda * x) - 1)^alpha`.",
    lambda x, alpha, lambda_: alpha * _log_expm1(lambda_ * x),
    lambda x, alpha, rate: log(alpha * rate) - log1mexp(-rate * x),
    lambda z, alpha, rate: softplus(z / alpha) / rate,
)
_by_log_odds(
    "dlog.logis",
    "Log-logistic, whose distribution function has odds `(x / theta)^beta`.",
    lambda x, beta, theta: beta * log(x / theta),
    lambda x, beta, _: log(beta / x),
    lambda z, beta, theta: theta * exp(z / beta),
)


def _fatigue(x: Expr, alpha: Expr, beta: Expr) -> Expr:
    return 2.0 * sinh(0.5 * log(x / beta)) / alpha


_family(
    "dbs",
    "Birnbaum-Saunders: `(sqrt(x / beta) - sqrt(beta / x)) / alpha` is standard normal.",
    lambda x, alpha, beta: (
        log((x + beta) / (2.0 * alpha * x * sqrt(x * beta))) - 0.5 * _fatigue(x, alpha, beta) ** 2 - LOG_SQRT_2PI
    ),
    NORMAL.mapped(_fatigue, lambda z, alpha, beta: beta * exp(2.0 * asinh(0.5 * alpha * z))),
)


def _first_passage(x: Expr, mu: Expr, shape: Expr) -> tuple[Expr, Expr]:
    """A standardised distance, and the log probability of the reflected paths."""
    root = sqrt(shape / x)
    return root * (x / mu - 1.0), 2.0 * shape / mu + log_phi(-root * (x / mu + 1.0))


def _wald_below(*arguments: Expr) -> Expr:
    z, reflected = _first_passage(*arguments)
    return logaddexp(log_phi(z), reflected)


def _wald_above(*arguments: Expr) -> Expr:
    z, reflected = _first_passage(*arguments)
    return log_phi(-z) + log1mexp(reflected - log_phi(-z))


_family(
    "dinv.gauss",
    "Inverse Gaussian, with mean `mu` and variance `mu^3 / lambda`.",
    lambda x, mu, lambda_: 0.5 * (log(lambda_) - 3.0 * log(x) - lambda_ * (x / mu - 1.0) ** 2 / x) - LOG_SQRT_2PI,
    Tails(_wald_below, _wald_above),
)
_family(
    "dweib3",
    "Shifted Weibull: `x - x0` is `dweib(v, lambda)`.",
    lambda x, v, lambda_, x0: weibull.log_density(x - x0, v, lambda_),
    weibull.tails.mapped(lambda x, *rest: x - rest[2], lambda t, *rest: t + rest[2], lambda *rest: rest[:2]),
    Domain("x0 or more", lambda *rest: rest[2]),
    x0=REAL,
)


def _unbent(x: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    """log(1 + eta z) / eta, which is z when eta is 0."""
    z = (x - mu) / sigma
    return where(~eta, z, log1p(eta * z) / eta)


def _bent(t: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    return mu + sigma * where(~eta, t, expm1(eta * t) / eta)


def _highest(mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    return where(eta < 0.0, mu - sigma / eta, math.inf)


_by_log_cdf(
    "dgev",
    "Generalised extreme value, with distribution function `exp(-(1 + eta * (x - mu) / sigma)^(-1 / eta))`.",
    lambda x, mu, sigma, eta: -exp(-_unbent(x, mu, sigma, eta)),
    lambda x, mu, sigma, eta: -log(sigma) - (1.0 + eta) * _unbent(x, mu, sigma, eta),
    lambda p, *rest: _bent(-log(-p), *rest),
    support=Domain(
        "such that 1 + eta * (x - mu) / sigma is positive",
        lambda mu, sigma, eta: -_highest(-mu, sigma, -eta),
        _highest,
        open_below=True,
        open_above=True,
    ),
    mu=REAL,
    eta=REAL,
)
_by_hazard(
    "dgpar",
    "Generalised Pareto, with survival `(1 + eta * (x - mu) / sigma)^(-1 / eta)`.",
    _unbent,
    lambda x, mu, sigma, eta: -log(sigma) - eta * _unbent(x, mu, sigma, eta),
    _bent,
    support=Domain(
        "mu or more, with 1 + eta * (x - mu) / sigma positive", lambda mu, *_: mu, _highest, open_above=True
    ),
    mu=REAL,
    eta=REAL,
)


@distribution("dloglik", winbugs=True)
def log_likelihood(x: Expr, term: Expr) -> Expr:
    """Adds `term` to the log likelihood, whatever the dummy value `x` is."""
    return term
