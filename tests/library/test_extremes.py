"""Densities, masses and slopes against mpmath, where the textbook formulas cancel, overflow or round to a bound."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from library.bench import Bench, log_density
from numpy.testing import assert_allclose

from pyjags_lite.expr import HUGE, const, exp, expm1, ilogit, lgamma, load, log, log1p, phi, times, where
from pyjags_lite.expr.algebra import adjoints, dependents
from pyjags_lite.expr.rewrites import stabilised
from pyjags_lite.library import DISTRIBUTIONS, log_mass
from pyjags_lite.library.incomplete import log_beta_below, log_gamma_above, log_gamma_below

WHOLE_RANGE = [-690, -120, -45, -9, 0.3, 9, 17, 30, 38, 45, 120, 690]  # logs
SLOPES_UP_TO = 200  # a slope by a parameter beyond exp(354) underflows, and slopes only steer
G = mp.loggamma


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(360):
        yield


def density(name, *arguments):
    return DISTRIBUTIONS[name].log_density(*map(const, arguments))


def mass(name, lower, upper, *parameters):
    bounds = (None if end is None else const(end) for end in (lower, upper))
    return log_mass(DISTRIBUTIONS[name], list(map(const, parameters)), *bounds)


def truncated(name, x, lower, upper, *parameters):
    return density(name, x, *parameters) - mass(name, lower, upper, *parameters)


def lbeta(a, b):
    return G(a) + G(b) - G(a + b)


def negbin(x, r, mu):
    return G(x + r) - G(r) - G(x + 1) - r * mp.log1p(mu / r) - x * mp.log1p(r / mu)


def betabin(x, a, b, n):
    return -mp.log(n + 1) - lbeta(x + 1, n - x + 1) + lbeta(x + a, n - x + b) - lbeta(a, b)


def student(x, k, n=1):
    return G((k + n) / 2) - G(k / 2) - n * mp.log(k * mp.pi) / 2 - (k + n) / 2 * mp.log1p(x * x / k)


def snedecor(x, n, m):
    return n / 2 * mp.log(n * x / m) - mp.log(x) - (n + m) / 2 * mp.log1p(n * x / m) - lbeta(n / 2, m / 2)


def share(x, values, log_weight):
    """The log probability of x among a few values."""
    gaps = [log_weight(k) - log_weight(x) for k in values]
    return -mp.log(sum(mp.exp(gap) for gap in gaps if gap > -1e4))


def binomial_share(x, values, log_odds):
    return share(x, values, lambda k: mp.log(mp.binomial(9, k)) + (k - x) * log_odds)


def log_icloglog(z):
    return mp.log(-mp.expm1(-mp.exp(z))) if z < 9 else mp.mpf(0)


def log_phi(z):
    return mp.log(mp.ncdf(z)) if z < 0 else mp.log1p(-mp.ncdf(-z))


def logistic(z):
    return 1 / (1 + mp.exp(-z))


def icloglog(z):
    return -expm1(-exp(z))


MU = exp(const(1.25))
SPELLINGS = {
    "r/(r+mu)": lambda r, mu: r / (r + mu),
    "r/(mu+r)": lambda r, mu: r / (mu + r),
    "1/(1+mu/r)": lambda r, mu: 1.0 / (1.0 + mu / r),
    "1-mu/(mu+r)": lambda r, mu: 1.0 - mu / (mu + r),
    "r*(r+mu)^-1": lambda r, mu: times(r, (r + mu) ** -1.0),
    "exp(log-log)": lambda r, mu: exp(log(r) - log(r + mu)),
}
LINKS = {
    "logit": (ilogit, lambda z: z),
    "probit": (phi, lambda z: log_phi(z) - log_phi(-z)),
    "cloglog": (icloglog, lambda z: log_icloglog(z) + mp.exp(z)),
}

# Each is a function of one unbounded unknown: as we compute it, and as mpmath does.
CASES = {
    **{
        f"dnegbin({x}), {words}": (
            lambda z, p=p, x=x: density("dnegbin", x, p(exp(z), MU), exp(z)),
            lambda z, x=x: negbin(x, mp.exp(z), mp.exp(1.25)),
        )
        for (words, p), x in itertools.product(SPELLINGS.items(), (0, 6))
    },
    "dnegbin, a mean that may be 0": (
        lambda z: density("dnegbin", 6, exp(z) / (exp(z) + where(z > -1e3, MU, 0.0)), exp(z)),
        lambda z: negbin(6, mp.exp(z), mp.exp(1.25)),
    ),
    "a negative binomial by hand": (
        lambda z: lgamma(6 + (r := exp(z))) - lgamma(7) - lgamma(r) + r * log(r / (r + MU)) + 6 * log(MU / (r + MU)),
        lambda z: negbin(6, mp.exp(z), mp.exp(1.25)),
    ),
    "a negative binomial by hand, with its logs multiplied out": (
        lambda z: lgamma(6 + (r := exp(z))) - lgamma(7) - lgamma(r) + r * log(r) + 6 * log(MU) - (r + 6) * log(r + MU),
        lambda z: negbin(6, mp.exp(z), mp.exp(1.25)),
    ),
    "the same, in another order and by its dispersion": (
        lambda z: (
            lgamma((r := 1 / exp(z)) + 6) - log(MU + r) * (6 + r) - lgamma(r) + 6 * log(MU) + log(r) * r - lgamma(7)
        ),
        lambda z: negbin(6, mp.exp(-z), mp.exp(1.25)),
    ),
    "dnegbin, a huge count": (
        lambda z: density("dnegbin", 1e15, 2.5 / (2.5 + exp(z)), 2.5),
        lambda z: negbin(mp.mpf(1e15), mp.mpf(2.5), mp.exp(z)),
    ),
    "dnegbin without zeros": (
        lambda z: truncated("dnegbin", 3, 1, None, exp(z) / (exp(z) + MU), exp(z)),
        lambda z: negbin(3, mp.exp(z), mp.exp(1.25)) - mp.log(-mp.expm1(negbin(0, mp.exp(z), mp.exp(1.25)))),
    ),
    "dnegbin between bounds": (
        lambda z: truncated("dnegbin", 5, 2, 5, exp(z) / (exp(z) + MU), exp(z)),
        lambda z: share(5, range(2, 6), lambda k: negbin(k, mp.exp(z), mp.exp(1.25))),
    ),
    "dnegbin at its top": (
        lambda z: truncated("dnegbin", 5, None, 5, 0.5, exp(z)),
        lambda z: share(5, range(6), lambda k: negbin(k, mp.exp(z), mp.exp(z))),
    ),
    "dbetabin": (
        lambda z: density("dbetabin", 4, exp(z), 2 * exp(z), 11),
        lambda z: betabin(4, mp.exp(z), 2 * mp.exp(z), 11),
    ),
    "dbetabin, one shape": (lambda z: density("dbetabin", 4, 2, exp(z), 11), lambda z: betabin(4, 2, mp.exp(z), 11)),
    "dbetabin between bounds": (
        lambda z: truncated("dbetabin", 2, 1, 4, exp(z), exp(z), 5),
        lambda z: share(2, range(1, 5), lambda k: betabin(k, mp.exp(z), mp.exp(z), 5)),
    ),
    "dbin, a huge size": (
        lambda z: density("dbin", 3, 3 / (4 + exp(z)), 4 + exp(z)),
        lambda z: (
            (n := 4 + mp.exp(z)) * 0 - mp.log(n + 1) - lbeta(4, n - 2) + 3 * mp.log(3 / n) + (n - 3) * mp.log1p(-3 / n)
        ),
    ),
    "dt": (lambda z: density("dt", 1.5, 0, 1, exp(z)), lambda z: student(1.5, mp.exp(z))),
    "df, first": (lambda z: density("df", 1.5, exp(z), 3), lambda z: snedecor(1.5, mp.exp(z), mp.mpf(3))),
    "df, second": (lambda z: density("df", 1.5, 3, exp(z)), lambda z: snedecor(1.5, mp.mpf(3), mp.exp(z))),
    "dgamma": (
        lambda z: density("dgamma", 1.5, exp(z), exp(z) / 2),
        lambda z: (s := mp.exp(z)) * mp.log(0.75 * s) - 0.75 * s - G(s) - mp.log(1.5),
    ),
    "dbeta": (
        lambda z: density("dbeta", 0.5, 0.25 * exp(z), 0.75 * exp(z)),
        lambda z: (2 - mp.exp(z)) * mp.log(2) - lbeta(mp.exp(z) / 4, 3 * mp.exp(z) / 4),
    ),
    "dbeta, near a gamma": (
        lambda z: density("dbeta", ilogit(-z), 3, exp(z)),
        lambda z: -2 * mp.log1p(mp.exp(z)) - (mp.exp(z) - 1) * mp.log1p(mp.exp(-z)) - lbeta(3, mp.exp(z)),
    ),
    **{
        f"dbin({x}) in {lower}:{upper}, {name}": (
            lambda z, link=link, x=x, lower=lower, upper=upper: truncated("dbin", x, lower, upper, link(z), 9),
            lambda z, odds=odds, x=x, lower=lower, upper=upper: binomial_share(x, range(lower, upper + 1), odds(z)),
        )
        for name, (link, odds) in LINKS.items()
        for x, lower, upper in [(5, 0, 5), (2, 2, 9), (6, 3, 6)]
    },
    **{
        f"dpois({x}) in 2:7": (
            lambda z, x=x: truncated("dpois", x, 2, 7, exp(z)),
            lambda z, x=x: share(x, range(2, 8), lambda k: k * z - G(k + 1)),
        )
        for x in (2, 7)
    },
    "dnorm, wider than its bounds": (
        lambda z: truncated("dnorm", 0.5, -1, 2, 0, exp(z)),
        lambda z: (
            (z - mp.log(2 * mp.pi) - mp.exp(z) / 4) / 2
            - mp.log(sum(mp.erf(min(end * mp.exp(z / 2) / mp.sqrt(2), 50)) for end in (1, 2)) / 2)
        ),
    ),
    "dlnorm, wider than its bounds": (
        lambda z: mass("dlnorm", 0.5, 900, 0, exp(z)),
        lambda z: mp.log(sum(mp.erf(min(mp.log(end) * mp.exp(z / 2) / mp.sqrt(2), 50)) for end in (2, 900)) / 2),
    ),
    "1 - (1 - p)^n": (
        lambda z: density("dbin", 2, 1.0 - (1.0 - ilogit(z)) ** 7.0, 3),
        lambda z: mp.log(3 * (1 - logistic(-z) ** 7) ** 2 * logistic(-z) ** 7),
    ),
    "1 - (1 - p)^2": (
        lambda z: density("dbin", 2, 1.0 - (1.0 - ilogit(z)) ** 2.0, 3),
        lambda z: mp.log(3 * (1 - logistic(-z) ** 2) ** 2 * logistic(-z) ** 2),
    ),
    "1 - exp(-x)": (
        lambda z: density("dbin", 2, 1.0 - exp(-exp(z)), 3),
        lambda z: mp.log(3) + 2 * log_icloglog(z) - mp.exp(z),
    ),
    "a switch times p": (lambda z: log1p(-times(z > -1e3, phi(z))), lambda z: log_phi(-z)),
    "a floor under p": (
        lambda z: log1p(-(ilogit(z) + times(1.0 - ilogit(z), phi(z)))),
        lambda z: mp.log(logistic(-z)) + log_phi(-z),
    ),
    "a difference of ilogits": (
        lambda z: log(ilogit(1.0 + z) - ilogit(z)),
        lambda z: mp.log(logistic(1 + z) - logistic(z)),
    ),
    "a difference of icloglogs": (
        lambda z: log(icloglog(1.0 + z) - icloglog(z)),
        lambda z: log_icloglog(z + mp.log(mp.e - 1)) - mp.exp(z),
    ),
}


def _run(formula, points, mode):
    """The value and the slope, after the rewrites that every model gets."""
    bench = Bench(mode, len(points))
    z = load(bench.column(points).data, (-HUGE, HUGE))
    value = stabilised(formula(z))
    return bench.run(value, adjoints([(value, 1.0)], dependents([value], lambda _: True))[z])


@pytest.mark.parametrize("name", CASES)
def test_over_the_whole_range(name):
    formula, exact = CASES[name]
    steered, step = np.abs(WHOLE_RANGE) < SLOPES_UP_TO, mp.mpf(1e-30)
    with mp.workdps(130):
        slopes = [
            float((exact(z + step) - exact(z - step)) / step / 2) for z in np.extract(steered, WHOLE_RANGE).tolist()
        ]
    values = [float(exact(mp.mpf(z))) for z in WHOLE_RANGE]
    for mode in ("numpy", "machine"):
        value, slope = _run(formula, WHOLE_RANGE, mode)
        assert_allclose(value, values, rtol=1e-9, atol=2e-7)
        assert_allclose(slope[steered], slopes, rtol=1e-4, atol=1e-4)


def test_a_difference_of_phis_keeps_its_digits_in_both_tails():
    points = [-30, -9, 0.3, 9, 30]
    exact = [float(mp.log(mp.ncdf(z + 1) - mp.ncdf(z))) for z in points]
    assert_allclose(_run(lambda z: log(phi(1.0 + z) - phi(z)), points, "machine")[0], exact, rtol=1e-10)


@pytest.mark.parametrize("k", [1e14, 1e22, 1e300])
def test_the_other_t_distributions_tend_to_the_normal(k):
    bench, normal = Bench("machine"), -0.5 * np.log(2 * np.pi)
    dmt, dnt = DISTRIBUTIONS["dmt"], DISTRIBUTIONS["dnt"]
    found = bench.run(
        log_density(dmt, bench.tensor([1, 2, 0]), bench.parameters(dmt, ([0, 0, 0], np.eye(3), k))),
        log_density(dnt, bench.column(2.5), bench.parameters(dnt, (0.5, 1, k))),
        mass("dt", 45, None, *map(bench.column, (0, 1, k))),
        mass("dt", -1, 2, *map(bench.column, (0, 1, k))),
        mass("dnt", -1, 2, *map(bench.column, (1, 1, k))),
    )
    middle = float(mp.log(mp.ncdf(2) - mp.ncdf(-1)))
    assert_allclose(np.ravel(found), [3 * normal - 2.5, normal - 2, float(log_phi(-45)), middle, middle], rtol=1e-9)


def _log_area(log_height, start, step):
    """From `start` to infinity in the direction of `step`, for a height that falls on about that scale."""
    ends = [0, *(step * 3**k for k in range(6))]
    area = mp.quad(
        lambda t: mp.exp(log_height(start + t) - log_height(start)), ends, method="gauss-legendre", maxdegree=3
    )
    return float(log_height(start) + mp.log(abs(area)))


@pytest.mark.parametrize("shape", [1e4, 1e8, 1e14])
@pytest.mark.parametrize("sds", [-50, -5, -3, 3, 5, 50])
def test_tail_areas_of_huge_shapes(shape, sds):
    x, step, a = shape + sds * shape**0.5, shape**0.5 / sds, mp.mpf(shape)
    with mp.workdps(40):
        gamma = _log_area(lambda t: (a - 1) * mp.log(t) - t - G(a) if t > 0 else -mp.inf, mp.mpf(x), step)
        beta = _log_area(
            lambda t: (a - 1) * mp.log(t / a) - 2 * a * mp.log1p(t / a) - lbeta(a, a) - mp.log(a) if t > 0 else -mp.inf,
            mp.mpf(x),
            2 * step,
        )
    found = [(log_gamma_below if sds < 0 else log_gamma_above)(shape, x)]
    found.append(log_beta_below(shape, shape, min(x / shape, shape / x)))
    assert_allclose([area.data for area in found], [gamma, beta], rtol=1e-7)


@pytest.mark.parametrize("mode", ["numpy", "machine"])
@pytest.mark.parametrize("size", [2.0**k for k in (10, 24, 40, 56, 72)])
def test_densities_at_the_peak_of_a_huge_shape(size, mode):
    bench, s, gap = Bench(mode), mp.mpf(size), size**-0.5
    low, high, weights = 0.25 + gap, 0.75 - gap, np.array([1, 0, 3]) * size
    dirichlet = DISTRIBUTIONS["ddirch"]
    found = bench.run(
        density("dgamma", *map(bench.column, (1 + gap, size, size))),
        density("dbeta", *map(bench.column, (low, size, 3 * size))),
        log_density(dirichlet, bench.tensor([low, 0, high]), [bench.tensor(weights)]),
        density("dpois", size, bench.column(size * (1 + gap))),
        density("dbin", size, bench.column(low), 4 * size),
    )
    gamma = s * mp.log(s * (1 + gap)) - s * (1 + gap) - G(s)
    beta = s * mp.log(low) + 3 * s * mp.log(high) - lbeta(s, 3 * s)
    exact = [gamma - mp.log(1 + gap), *[beta - mp.log(low * high)] * 2, gamma - mp.log(s), beta + mp.log(4 / (3 * s))]
    assert_allclose(np.ravel(found), np.array(exact, dtype=float), rtol=0, atol=1e-6)
