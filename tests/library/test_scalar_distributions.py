"""Every scalar distribution against SciPy, from one table."""

import numpy as np
import pytest
from library.bench import Bench, log_density
from numpy import exp, expm1, log
from numpy.testing import assert_allclose
from scipy import integrate, linalg, optimize, special, stats

from pyjags_lite.expr import const
from pyjags_lite.library import DISTRIBUTIONS, can_truncate, draw_between, find_function, log_mass, typical_between
from pyjags_lite.library.tails import log_above, log_below

DRAWS = 4000
SIGNIFICANCE = 1e-6  # of each test of draws; there are about 300


class FromLogSurvival:
    """A distribution that SciPy lacks, from its textbook survival function alone."""

    def __init__(self, logsf, largest):
        self.logsf, self.largest = logsf, largest

    def sf(self, x):
        return exp(self.logsf(x))

    def cdf(self, x):
        return -expm1(self.logsf(x))

    def logpdf(self, x):
        return self.logsf(x) + log(-np.imag(self.logsf(x + 1e-100j * x)) / (1e-100 * x))

    def _solve(self, targets):
        def root(target):
            return optimize.brentq(lambda s: self.logsf(exp(s)) - target, -60, log(self.largest), xtol=1e-14)

        return exp(np.vectorize(root)(targets))

    def ppf(self, p):
        return self._solve(np.log1p(-np.asarray(p)))

    def isf(self, q):
        return self._solve(log(q))


def _log1p(z):
    """NumPy's loses digits on complex numbers."""
    return np.log1p(z.real) + 1j * z.imag / (1 + z.real) if np.iscomplexobj(z) else np.log1p(z)


def listed(probabilities):
    return stats.rv_discrete(values=(np.arange(1, len(probabilities) + 1), probabilities))


class NormalMixture(stats.rv_continuous):
    mu, sd, w = np.array([-1, 2, 0.5]), np.array([0.7, 0.5, 2]), np.array([0.2, 0.5, 0.3])

    def _pdf(self, x):
        return stats.norm.pdf(x[..., None], self.mu, self.sd) @ self.w

    def _cdf(self, x):
        return stats.norm.cdf(np.asarray(x)[..., None], self.mu, self.sd) @ self.w

    def _sf(self, x):
        return stats.norm.sf(np.asarray(x)[..., None], self.mu, self.sd) @ self.w


CUTS, INTENSITIES = np.array([-1, 0.2, 1.5]), np.array([[-0.9, 0.6, 0.3], [0.2, -0.7, 0.5], [0.1, 0.3, -0.4]])
TABLE = {
    "dnorm": ((1.5, 0.3), stats.norm(1.5, 0.3**-0.5)),
    "dlnorm": ((0.4, 2.5), stats.lognorm(2.5**-0.5, scale=exp(0.4))),
    "dt": ((-2, 0.7, 4.5), stats.t(4.5, -2, 0.7**-0.5)),
    "dnt": ((0.6, 4, 6.5), stats.nct(6.5, 1.2, scale=0.5)),
    "dlogis": ((0.7, 2.5), stats.logistic(0.7, 0.4)),
    "ddexp": ((0.7, 2.5), stats.laplace(0.7, 0.4)),
    "dexp": ((2.5,), stats.expon(scale=0.4)),
    "dgamma": ((3.2, 2.5), stats.gamma(3.2, scale=0.4)),
    "dgen.gamma": ((2.2, 0.5, 1.7), stats.gengamma(2.2, 1.7, scale=2)),
    "dweib": ((1.7, 0.3), stats.weibull_min(1.7, scale=0.3 ** (-1 / 1.7))),
    "dchisqr": ((4.5,), stats.chi2(4.5)),
    "dnchisqr": ((3.5, 6.2), stats.ncx2(3.5, 6.2)),
    "df": ((5.5, 7.2), stats.f(5.5, 7.2)),
    "dscaled.gamma": ((2, 3.5), stats.f(3.5, 1, scale=0.25)),
    "dpar": ((2.7, 1.6), stats.pareto(2.7, scale=1.6)),
    "dbeta": ((2.3, 4.1), stats.beta(2.3, 4.1)),
    "dunif": ((-1.5, 2.5), stats.uniform(-1.5, 4)),
    "dnormmix": ((NormalMixture.mu, NormalMixture.sd**-2, [2, 5, 3]), NormalMixture()),
    "dbern": ((0.35,), stats.bernoulli(0.35)),
    "dbin": ((0.35, 60), stats.binom(60, 0.35)),
    "dpois": ((37.5,), stats.poisson(37.5)),
    "dnegbin": ((0.3, 4.5), stats.nbinom(4.5, 0.3)),
    "dbetabin": ((2.5, 3.5, 17), stats.betabinom(17, 2.5, 3.5)),
    "dhyper": ((12, 9, 10, 2.5), stats.nchypergeom_fisher(21, 12, 10, 2.5)),
    "dcat": (([2, 0, 5, 1.5, 1.5],), listed([0.2, 0, 0.5, 0.15, 0.15])),
    "dordered.logit": ((0.4, CUTS), listed(np.diff([0, *special.expit(CUTS - 0.4), 1]))),
    "dordered.probit": ((0.4, CUTS), listed(np.diff([0, *special.ndtr(CUTS - 0.4), 1]))),
    "dmstate": ((2, 1.5, INTENSITIES), listed(linalg.expm(1.5 * INTENSITIES)[1])),
    "dinvgamma": ((3.2, 2.5), stats.invgamma(3.2, scale=2.5)),
    "dgeom0": ((0.15,), stats.geom(0.15, loc=-1)),
    "dgeom1": ((0.15,), stats.geom(0.15)),
    "dtriang": ((-1, 0.5, 4), stats.triang(0.3, -1, 5)),
    "dtrap": ((-1, 0.5, 2, 4), stats.trapezoid(0.3, 0.6, -1, 5)),
    "dbs": ((0.6, 2.5), stats.fatiguelife(0.6, scale=2.5)),
    "dburrX": ((1.7, 0.4), stats.exponweib(1.7, 2, scale=2.5)),
    "dburrXII": ((1.7, 2.6), stats.burr12(2.6, 1.7)),
    "dexp.power": ((1.7, 0.4), stats.exponpow(1.7, scale=2.5)),
    "dexp.weib": ((1.7, 2.6), stats.exponweib(2.6, 1.7)),
    "dext.exp": ((1.7, 0.4), FromLogSurvival(lambda x: -_log1p(expm1(0.4 * x) / 1.7), 500)),
    "dext.weib": ((1.7, 0.4), FromLogSurvival(lambda x: -_log1p(expm1(x**1.7) / 0.4), 30)),
    "dflex.weib": ((1.7, 0.4), FromLogSurvival(lambda x: -exp(1.7 * x - 0.4 / x), 30)),
    "dgen.exp": ((1.7, 0.4), stats.exponweib(1.7, 1, scale=2.5)),
    "dgp.weib": ((1.7, 0.4), FromLogSurvival(lambda x: -expm1(0.4 * _log1p(x**1.7)), 1e4)),
    "dgpz": ((0.4, 1.7), stats.gompertz(1.7 / 0.4, scale=2.5)),
    "dgumbel": ((1.7, 0.4), stats.gumbel_r(1.7, 2.5)),
    "dinv.gauss": ((1.7, 2.6), stats.invgauss(1.7 / 2.6, scale=2.6)),
    "dinv.weib": ((1.7, 2.6), stats.invweibull(1.7, scale=2.6)),
    "dlin.fr": ((1.7, 0.4), FromLogSurvival(lambda x: -1.7 * x - 0.2 * x * x, 100)),
    "dlogistic.exp": ((1.7, 0.4), FromLogSurvival(lambda x: -_log1p(expm1(0.4 * x) ** 1.7), 500)),
    "dlog.logis": ((1.7, 2.6), stats.fisk(1.7, scale=2.6)),
    "dlog.weib": ((1.7, 2.6), stats.gumbel_l(1.7, 2.6)),
    "dweib.modified": ((1.7, 2.6, 0.4), FromLogSurvival(lambda x: -1.7 * x**2.6 * exp(0.4 * x), 30)),
    "dweib3": ((1.7, 0.3, -2), stats.weibull_min(1.7, -2, 0.3 ** (-1 / 1.7))),
    "dgev": ((1.7, 2.6, 0.3), stats.genextreme(-0.3, 1.7, 2.6)),
    "dgpar": ((1.7, 2.6, -0.3), stats.genpareto(-0.3, 1.7, 2.6)),
}
WITH_TAILS = [name for name in TABLE if can_truncate(DISTRIBUTIONS[name])]
AREAS = np.array([1e-7, 0.002, 0.31, 0.57])
both_ways = pytest.mark.parametrize("mode", ["numpy", "machine"])


def test_the_table_is_complete():
    scalars = {d.name for d in DISTRIBUTIONS.values() if not d.support.rank and not d.observable}
    assert scalars - TABLE.keys() == {"dflat", "dhalfflat", "dloglik", "dpick", "dzipf", "spatial.unipred"}


def _points(oracle):
    return np.concatenate([oracle.ppf(AREAS), oracle.isf(AREAS)])


def _fits(draws, cdf, whole):
    """Kolmogorov and Smirnov's test, which counts pass by being spread at random over their steps."""
    areas = cdf(draws)
    if whole:
        areas -= np.random.default_rng(1).random(len(draws)) * (areas - cdf(draws - 1))
    return stats.kstest(areas, "uniform").pvalue > SIGNIFICANCE


def _cdf(oracle):
    def cdf(x):
        distinct, places = np.unique(x, return_inverse=True)
        return oracle.cdf(distinct)[places]

    return cdf


@both_ways
@pytest.mark.parametrize("name", TABLE)
def test_density_and_tails(name, mode):
    dist, (values, oracle) = DISTRIBUTIONS[name], TABLE[name]
    points, bench = _points(oracle), Bench(mode, 2 * len(AREAS))
    x, parameters = bench.column(points), bench.parameters(dist, values)
    tails = [side(dist, x, *parameters) for side in (log_below, log_above)] if dist.tails else []
    typical, density, *areas = bench.run(dist.typical(*parameters), log_density(dist, x, parameters), *tails)
    exact = oracle.logpmf if dist.support.whole else oracle.logpdf
    assert_allclose(density, exact(points), rtol=1e-9, atol=1e-9)
    assert np.isfinite(exact(typical)).all()
    for area, expected in zip(areas, (oracle.cdf, oracle.sf), strict=False):
        assert_allclose(exp(area), expected(points), rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("name", [name for name in WITH_TAILS if name != "dnormmix"])
def test_quantiles(name):
    dist, (values, oracle) = DISTRIBUTIONS[name], TABLE[name]
    shares, bench = np.concatenate([AREAS, 1 - AREAS]), Bench(rows=2 * len(AREAS))
    function, arguments = find_function("q" + name[1:]), [bench.column(shares), *bench.parameters(dist, values)]
    if not function.elementwise:
        arguments[0] = type(arguments[1]).of(bench.space, arguments[0], bench.rows)
    assert_allclose(bench.run(function.formula(*arguments)), oracle.ppf(shares), rtol=1e-7)


@both_ways
@pytest.mark.parametrize("name", TABLE)
def test_draws(name, mode):
    dist, (values, oracle), bench = DISTRIBUTIONS[name], TABLE[name], Bench(mode, DRAWS)
    assert _fits(bench.run(dist.draw(*bench.parameters(dist, values))), _cdf(oracle), dist.support.whole)


@pytest.mark.parametrize("name", WITH_TAILS)
@pytest.mark.parametrize(("mode", "shares"), [("machine", (0.25, 0.9)), ("numpy", (None, 0.6)), ("numpy", (0.7, None))])
def test_truncation(name, mode, shares):
    dist, (values, oracle), bench = DISTRIBUTIONS[name], TABLE[name], Bench(mode, DRAWS // 8)
    lower, upper = (None if share is None else float(oracle.ppf(share)) for share in shares)
    before = 0 if lower is None else oracle.cdf(lower - dist.support.whole)
    mass = (1 if upper is None else oracle.cdf(upper)) - before
    arguments = dist, bench.parameters(dist, values), *(None if x is None else bench.column(x) for x in (lower, upper))
    found, draws, typical = bench.run(*(f(*arguments) for f in (log_mass, draw_between, typical_between)))
    assert_allclose(found, log(mass), atol=1e-9)
    assert _fits(draws, lambda x: (_cdf(oracle)(x) - before) / mass, dist.support.whole)
    assert (lower is None or typical[0] >= lower) and (upper is None or typical[0] <= upper)


FAR_OUT = [
    ("dnorm", 80, 81),
    ("dnorm", -500, -499.9),
    ("dlnorm", 1e14, 1.1e14),
    ("dt", 1e80, 3e80),
    ("dlogis", -900, -899),
    ("ddexp", 900, 901),
    ("dexp", 900, 901),
    ("dgamma", 1000, 1001),
    ("dgamma", 1e-120, 2e-120),
    ("dweib", 200, 200.05),
    ("dbeta", 1e-150, 2e-150),
    ("df", 1e100, 2e100),
    ("dnchisqr", 2000, 2004),
    ("dnormmix", 150, 150.1),
    ("dpois", 900, 905),
    ("dnegbin", 3000, 3010),
    ("dbin", 58, 60),
]


@pytest.mark.parametrize(("name", "lower", "upper"), FAR_OUT)
def test_truncation_where_the_tail_areas_underflow(name, lower, upper):
    dist, values = DISTRIBUTIONS[name], TABLE[name][0]
    grid = np.arange(lower, upper + 1.0) if dist.support.whole else np.linspace(lower, upper, 2001)
    bench = Bench("machine", len(grid))
    densities = bench.run(log_density(dist, bench.column(grid), bench.parameters(dist, values)))
    heights = exp(densities - densities.max())
    areas = (
        np.cumsum(heights)
        if dist.support.whole
        else integrate.cumulative_simpson(heights, dx=1, initial=0) * (upper - lower) / 2000
    )
    bench = Bench("machine", 500)
    arguments = dist, bench.parameters(dist, values), const(lower), const(upper)
    mass, draws = bench.run(log_mass(*arguments), draw_between(*arguments))
    assert_allclose(mass, log(areas[-1]) + densities.max(), rtol=0, atol=1e-6)
    assert _fits(draws, lambda x: np.interp(x, grid, areas / areas[-1], left=0), dist.support.whole)


def test_the_test_of_draws_catches_a_wrong_distribution():
    assert not _fits(stats.norm(0.15).rvs(DRAWS, random_state=0), stats.norm.cdf, False)


def test_fractional_bounds_of_counts_and_empty_ranges():
    dist, bench = DISTRIBUTIONS["dpois"], Bench()
    mean = [bench.column(2)]
    some, none = ((dist, mean, const(0.5), const(upper)) for upper in (3.5, 0.7))
    mass, nothing, draw = bench.run(log_mass(*some), log_mass(*none), draw_between(*none))
    assert_allclose(mass, log(stats.poisson(2).pmf([1, 2, 3]).sum()))
    assert nothing == -np.inf and np.isnan(draw)


@pytest.mark.parametrize(
    ("name", "values"), [("dgamma", (0.001, 0.001)), ("dbeta", (0.01, 0.01)), ("dlnorm", (0, 1e-6))]
)
def test_vague_draws_stay_inside_the_support(name, values):
    dist, bench = DISTRIBUTIONS[name], Bench("machine", DRAWS)
    draws = bench.run(dist.draw(*bench.parameters(dist, values)))
    assert ((draws > 0) & (draws < dist.support.upper)).all()


@pytest.mark.parametrize(
    ("name", "values", "lower", "upper", "least", "most"),
    [
        ("dnorm", (0, 1e-6), 0, None, 0.1, 2),
        ("dgamma", (0.001, 0.001), None, 0.5, 0.01, 0.49),
        ("dflat", (), 5, None, 5.1, 7),
    ],
)
def test_truncated_vague_priors_start_at_modest_values(name, values, lower, upper, least, most):
    bounds = (None if x is None else const(x) for x in (lower, upper))
    assert least < typical_between(DISTRIBUTIONS[name], list(map(const, values)), *bounds).data < most


@pytest.mark.parametrize("name", [name for name in TABLE if DISTRIBUTIONS[name].spread])
def test_spread_is_near_the_moments_on_the_unbounded_scale(name):
    dist, (values, oracle) = DISTRIBUTIONS[name], TABLE[name]
    unbounded = special.logit if dist.support.upper == 1 else log if dist.support.lower == 0 else np.asarray
    z = unbounded(oracle.ppf(np.linspace(0, 1, 2001)[1:-1]))
    centre, precision = (const(x).data for x in dist.spread(*map(const, values)))
    assert abs(centre - z.mean()) < 0.5 * z.std() and 0.5 < precision * z.var() < 2


def test_pick():
    dist, bench = DISTRIBUTIONS["dpick"], Bench("machine", DRAWS)
    parameters = bench.parameters(dist, (0.3, 2, 5.5))
    draws, *densities = bench.run(
        dist.draw(*parameters), *(log_density(dist, const(x), parameters) for x in (2, 5.5, 3))
    )
    assert_allclose(exp(densities)[:, 0], [0.3, 0.7, 0])
    assert set(draws) == {2, 5.5} and stats.binomtest((draws == 2).sum(), DRAWS, 0.3).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("name", TABLE)
def test_undefined_parameters_give_no_draw_and_never_hang(name):
    dist, bench = DISTRIBUTIONS[name], Bench()
    parameters = bench.parameters(dist, [np.nan * np.asarray(x) for x in TABLE[name][0]])
    results = [log_density(dist, bench.column(1), parameters)]
    results += [draw_between(dist, parameters, const(1), const(2))] if dist.tails and name != "dbern" else []
    assert np.isnan(bench.run(*results)).all()
