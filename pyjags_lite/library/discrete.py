"""JAGS's distributions of counts."""

from __future__ import annotations

import math

from ..expr import (
    Expr,
    const,
    floor,
    lgamma,
    log,
    log1p,
    maximum,
    minimum,
    random_beta,
    random_binomial,
    random_gamma,
    random_poisson,
    random_uniform,
    times,
    where,
    xlogy,
)
from .declare import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, Domain, Formula, distribution
from .loops import log_series
from .nimble import renamed
from .special import lbeta, lchoose, log_beta_below, log_gamma_above, log_gamma_below
from .tails import Tails
from .truncation import value_between

_UP_TO_N = Domain("a whole number from 0 to n", 0.0, lambda *parameters: parameters[-1], whole=True)


@distribution(
    "dbern",
    support=Domain("0 or 1", 0.0, 1.0, whole=True),
    p=PROBABILITY,
    typical=lambda p: p > 0.5,
    draw=lambda p: random_uniform() <= p,
    tails=Tails(lambda _, p: log1p(-p), lambda _, p: log(p), lambda _, above, p: above < log(p)),
    keywords=renamed(prob="p"),
)
def bernoulli(x: Expr, p: Expr) -> Expr:
    """Bernoulli: 1 with probability `p`."""
    return xlogy(x, p) + times(1.0 - x, log1p(-p))


@distribution(
    "dbin",
    "dbinom",
    support=_UP_TO_N,
    p=PROBABILITY,
    n=COUNT,
    typical=lambda p, n: floor(n * p + 0.5),
    draw=random_binomial,
    tails=Tails(
        lambda x, p, n: log_beta_below(n - x, x + 1.0, (1.0 - p) / p),
        lambda x, p, n: log_beta_below(x + 1.0, n - x, p / (1.0 - p)),
    ),
    keywords=renamed(prob="p", size="n"),
)
def binomial(x: Expr, p: Expr, n: Expr) -> Expr:
    """Binomial: successes in `n` trials. The probability comes first."""
    return xlogy(x, p) + times(n - x, log1p(-p)) + lchoose(n, x)


@distribution(
    "dpois",
    support=COUNT,
    lambda_=NON_NEGATIVE,
    typical=floor,
    draw=random_poisson,
    tails=Tails(lambda x, mean: log_gamma_above(x + 1.0, mean), lambda x, mean: log_gamma_below(x + 1.0, mean)),
)
def poisson(x: Expr, lambda_: Expr) -> Expr:
    """Poisson, with mean `lambda`."""
    return xlogy(x, lambda_) - lambda_ - lgamma(x + 1.0)


@distribution(
    "dnegbin",
    "dnbinom",
    support=COUNT,
    p=Domain("above 0 and at most 1", 0.0, 1.0, open_below=True),
    r=NON_NEGATIVE,
    typical=lambda p, r: floor(r * (1.0 - p) / p),
    draw=lambda p, r: random_poisson(random_gamma(r) * (1.0 - p) / p),
    tails=Tails(
        lambda x, p, r: where(r > 0.0, log_beta_below(r, x + 1.0, p / (1.0 - p)), 0.0),
        lambda x, p, r: where(r > 0.0, log_beta_below(x + 1.0, r, (1.0 - p) / p), -math.inf),
    ),
    keywords=renamed(prob="p", size="r"),
)
def negative_binomial(x: Expr, p: Expr, r: Expr) -> Expr:
    """Negative binomial: failures before success number `r`, with mean `r * (1 - p) / p`."""
    ways = where(r > 0.0, lgamma(x + r) - lgamma(r), where(x > 0.0, -math.inf, 0.0))
    return r * log(p) + times(x, log1p(-p)) + ways - lgamma(x + 1.0)


def _beta_binomial(x: Expr, a: Expr, b: Expr, n: Expr) -> Expr:
    return lchoose(n, x) + lbeta(x + a, n - x + b) - lbeta(a, b)


_beta_binomial_sum = log_series("log_betabin_sum", _beta_binomial)


@distribution(
    "dbetabin",
    "dbetabinom",
    support=_UP_TO_N,
    a=POSITIVE,
    b=POSITIVE,
    n=COUNT,
    typical=lambda a, b, n: floor(n * a / (a + b) + 0.5),
    draw=lambda a, b, n: random_binomial(random_beta(a, b), n),
    tails=Tails(
        lambda x, a, b, n: _beta_binomial_sum(0.0, minimum(x, n), a, b, n),
        lambda x, a, b, n: _beta_binomial_sum(maximum(x + 1.0, 0.0), n, a, b, n),
    ),
)
def beta_binomial(x: Expr, a: Expr, b: Expr, n: Expr) -> Expr:
    """Beta-binomial: successes in `n` trials whose common probability is `dbeta(a, b)`."""
    return _beta_binomial(x, a, b, n)


def _hyper_weight(x: Expr, n1: Expr, n2: Expr, m1: Expr, psi: Expr) -> Expr:
    return lchoose(n1, x) + lchoose(n2, m1 - x) + x * log(psi)


_hyper_sum = log_series("log_hyper_sum", _hyper_weight)
_DRAWN = Domain(
    "a whole number from max(0, m1 - n2) to min(n1, m1)",
    lambda n1, n2, m1, _: maximum(m1 - n2, 0.0),
    lambda n1, n2, m1, _: minimum(n1, m1),
    whole=True,
)


def _hyper_mass(first: Expr | float, last: Expr | float, *parameters: Expr) -> Expr:
    """The log of the total weight of the possible values from `first` to `last`."""
    least, most = _DRAWN.bounds(*parameters)
    return _hyper_sum(maximum(first, least), minimum(last, most), *parameters)


def _hyper_total(n1: Expr, n2: Expr, m1: Expr, psi: Expr) -> Expr:
    return lchoose(n1 + n2, m1) if psi.is_(1) else _hyper_mass(-math.inf, math.inf, n1, n2, m1, psi)


def _hyper_value(parameters: tuple[Expr, ...], uniform: Formula) -> Expr:
    return value_between(hypergeometric, parameters, None, None, uniform)


@distribution(
    "dhyper",
    support=_DRAWN,
    n1=COUNT,
    n2=COUNT,
    m1=COUNT,
    psi=POSITIVE,
    relations=lambda n1, n2, m1, _: [(m1 <= n1 + n2, "m1 must be at most n1 + n2")],
    typical=lambda *parameters: _hyper_value(parameters, lambda: const(0.5)),
    draw=lambda *parameters: _hyper_value(parameters, random_uniform),
    tails=Tails(
        lambda x, *rest: _hyper_mass(-math.inf, x, *rest) - _hyper_total(*rest),
        lambda x, *rest: _hyper_mass(x + 1.0, math.inf, *rest) - _hyper_total(*rest),
    ),
)
def hypergeometric(x: Expr, n1: Expr, n2: Expr, m1: Expr, psi: Expr) -> Expr:
    """Fisher's noncentral hypergeometric: how many of `m1` items drawn come from `n1` and not `n2`, at odds `psi`."""
    return _hyper_weight(x, n1, n2, m1, psi) - _hyper_total(n1, n2, m1, psi)
