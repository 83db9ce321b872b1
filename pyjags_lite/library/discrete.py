"""JAGS's distributions of counts."""

from __future__ import annotations

import math

from ..expr import (
    Expr,
    const,
    exp,
    floor,
    ilogit,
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
from ..expr.rewrites import stabilised
from .declare import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, Distribution, Domain, Formula, distribution
from .incomplete import log_beta_below, log_gamma_above, log_gamma_below
from .loops import log_series
from .nimble import renamed
from .peaks import beta_peak, gamma_peak, is_huge_count
from .special import lchoose, log_multichoose
from .tails import Tails
from .truncation import from_areas, value_between

_FARTHEST = 700.0  # a log of odds or of a mean, whose exponential is still a number
_OVERWHELMING = 1e4  # a ratio of a mean to an upper bound, beyond which only the top two counts matter
_UP_TO_N = Domain("a whole number from 0 to n", 0.0, lambda *parameters: parameters[-1], whole=True)


def _logs(successes: Expr | float, failures: Expr | float, p: Expr) -> Expr:
    """The log probability of one sequence of trials."""
    return stabilised(xlogy(successes, p) + times(failures, log1p(-p)))


def _log_odds(p: Expr) -> Expr:
    return stabilised(log(p) - log1p(-p))


def _tame_probability(p: Expr, least: Expr | float = -_FARTHEST, most: Expr | float = _FARTHEST) -> Expr:
    """The probability with its log odds kept within limits."""
    return ilogit(minimum(maximum(_log_odds(p), least), most))


def _mass_with_limits(
    dist: Distribution, low: Expr, high: Expr, parameters: tuple[Expr, ...], leading: Formula, tame: Formula
) -> Expr:
    """The log probability of (low, high], even where the first parameter is so extreme that one end has it all.

    `leading(rest, first, last, *parameters)` adds to `rest` the part that then grows without limit. It ends as the
    density does, so that the two cancel exactly. The rest has reached its limit at `tame(last, *parameters)`, and is
    computed there.
    """
    first, last = maximum(low + 1.0, 0.0), minimum(high, dist.support.bounds(*parameters)[1])
    tamed = (tame(last, *parameters), *parameters[1:])
    rest = from_areas(dist, tamed, low, high) - leading(0.0, first, last, *tamed)
    return leading(where(last < first, -math.inf, rest), first, last, *parameters)


def _if_bounded(last: Expr, value: Expr) -> Expr:
    """Linear in the value, so that it can cancel."""
    return times(last < math.inf, value)


def _piling_up(first: Expr, last: Expr, mean: Expr) -> Expr:
    """How much more likely a large mean makes the top two counts than the first, but for a constant."""
    return times(_if_bounded(last, last - first), stabilised(log1p(mean))) + _if_bounded(last, first / (1.0 + mean))


def _binomial_mass(low: Expr, high: Expr, *parameters: Expr) -> Expr:
    def leading(rest: Expr, first: Expr, last: Expr, p: Expr, n: Expr) -> Expr:
        return rest + _logs(first, n - last, p)

    return _mass_with_limits(binomial, low, high, parameters, leading, lambda _, p, n: _tame_probability(p))


def _poisson_mass(low: Expr, high: Expr, *parameters: Expr) -> Expr:
    def leading(rest: Expr, first: Expr, last: Expr, mean: Expr) -> Expr:
        return rest + xlogy(first, mean) + _piling_up(first, last, mean) - _if_bounded(last, mean)

    def tame(last: Expr, mean: Expr) -> Expr:
        return minimum(maximum(mean, math.exp(-_FARTHEST)), _OVERWHELMING * (last + 1.0))

    return _mass_with_limits(poisson, low, high, parameters, leading, tame)


def _negative_binomial_mass(low: Expr, high: Expr, *parameters: Expr) -> Expr:
    def leading(rest: Expr, first: Expr, last: Expr, p: Expr, r: Expr) -> Expr:
        rest += _piling_up(first, last, r * stabilised(1.0 - p))
        return rest + _logs(0.0, first, p) + _logs(_if_bounded(last, r), 0.0, p)

    def tame(last: Expr, p: Expr, r: Expr) -> Expr:
        excess = log(r) - log(_OVERWHELMING * (last + 1.0))
        return _tame_probability(p, where(excess > 0.0, excess, -_FARTHEST), maximum(log(r) + 40.0, _FARTHEST))

    return _mass_with_limits(negative_binomial, low, high, parameters, leading, tame)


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
    return _logs(x, 1.0 - x, p)


@distribution(
    "dbin",
    "dbinom",
    support=_UP_TO_N,
    p=PROBABILITY,
    n=COUNT,
    typical=lambda p, n: floor(n * p + 0.5),
    draw=random_binomial,
    tails=Tails(
        lambda x, p, n: log_beta_below(n - x, x + 1.0, exp(-_log_odds(p))),
        lambda x, p, n: log_beta_below(x + 1.0, n - x, exp(_log_odds(p))),
        mass=_binomial_mass,
    ),
    keywords=renamed(prob="p", size="n"),
)
def binomial(x: Expr, p: Expr, n: Expr) -> Expr:
    """Binomial: successes in `n` trials. The probability comes first."""
    plain = _logs(x, n - x, p) + lchoose(n, x)
    return beta_peak(plain, x, n - x, p, log(1.0 / x + 1.0 / (n - x))) if is_huge_count(x) else plain


@distribution(
    "dpois",
    support=COUNT,
    lambda_=NON_NEGATIVE,
    typical=floor,
    draw=random_poisson,
    tails=Tails(
        lambda x, mean: log_gamma_above(x + 1.0, mean),
        lambda x, mean: log_gamma_below(x + 1.0, mean),
        mass=_poisson_mass,
    ),
)
def poisson(x: Expr, lambda_: Expr) -> Expr:
    """Poisson, with mean `lambda`."""
    plain = xlogy(x, lambda_) - lgamma(x + 1.0) - lambda_
    return gamma_peak(plain, x, lambda_, -log(x)) if is_huge_count(x) else plain


@distribution(
    "dnegbin",
    "dnbinom",
    support=COUNT,
    p=Domain("above 0 and at most 1", 0.0, 1.0, open_below=True),
    r=NON_NEGATIVE,
    typical=lambda p, r: floor(r * stabilised(1.0 - p) / p),
    draw=lambda p, r: random_poisson(random_gamma(r) * stabilised(1.0 - p) / p),
    tails=Tails(
        lambda x, p, r: where(r > 0.0, log_beta_below(r, x + 1.0, exp(_log_odds(p))), 0.0),
        lambda x, p, r: where(r > 0.0, log_beta_below(x + 1.0, r, exp(-_log_odds(p))), -math.inf),
        mass=_negative_binomial_mass,
    ),
    keywords=renamed(prob="p", size="r"),
)
def negative_binomial(x: Expr, p: Expr, r: Expr) -> Expr:
    """Negative binomial: failures before success number `r`, with mean `r * (1 - p) / p`."""
    return log_multichoose(r, x) + _logs(0.0, x, p) + _logs(r, 0.0, p)


def _beta_binomial(x: Expr, a: Expr, b: Expr, n: Expr) -> Expr:
    return log_multichoose(a, x) + log_multichoose(b, n - x) - log_multichoose(a + b, n)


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
        mass=lambda low, high, a, b, n: _beta_binomial_sum(maximum(low + 1.0, 0.0), minimum(high, n), a, b, n),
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
