"""Default runs on posteriors that are easy to start badly in, or to get stuck in, against quadrature."""

import numpy as np
import pytest
from scipy import stats

from pyjags_lite import Model, jags
from pyjags_lite.diagnostics import mcse
from pyjags_lite.resources import MODELS

pytestmark = pytest.mark.filterwarnings("error::pyjags_lite.ConvergenceWarning")


def assert_mean(fit, name, exact):
    draws = np.asarray(fit.sims.array)[:, :, [fit.sims.names.index(name)]].transpose(1, 0, 2)
    assert mcse(draws)[0] < draws.std() / 15, "a chain that mixes so slowly would pass whatever it samples"
    assert abs(draws.mean() - exact) < 5 * mcse(draws)[0]


def mean_of(values, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    return float((values * weights).sum() / weights.sum())


@pytest.mark.parametrize("shape", [1, 2])
def test_a_shape_whose_vague_prior_has_its_mean_in_the_thousands(shape):
    times = np.random.default_rng(1).weibull(1.4, 40) * 200
    text = "model { for (i in 1:40) { t[i] ~ dweib(r, exp(a)) }; r ~ dgamma(shape, 0.001); a ~ dnorm(0, 1e-4) }"
    r, a = np.meshgrid(np.linspace(0.5, 3, 400), np.linspace(-18, -2, 900))
    scores = 40 * (np.log(r) + a) + (r - 1) * np.log(times).sum() - np.exp(a) * (times[:, None, None] ** r).sum(axis=0)
    scores += (shape - 1) * np.log(r) - 0.001 * r - 5e-5 * a**2
    assert_mean(jags(text, {"t": times, "shape": shape}, seed=1), "r", mean_of(r, scores))


def test_an_informative_process_precision_keeps_most_chains_from_a_collapsed_stock():
    """JAGS's mean is 0.43. About one chain in 30 falls to a minor mode at 0.001, and half do from a precision of 1."""
    model = Model(MODELS / "surplus_production.bug", MODELS / "surplus_production.json", n_chains=24, seed=1)
    model.update(1000)
    means = np.asarray(model.sample(500, ["depletion"]).sims.array).mean(axis=0)
    assert (abs(means - 0.43) < 0.05).sum() >= 20


def test_a_squared_calendar_year_gives_the_centred_models_curvature():
    year = np.arange(1990.0, 2020.0)
    counts = np.random.default_rng(1).poisson(np.exp(3 - 0.002 * (year - 2005) ** 2))
    text = """model { for (i in 1:30) { y[i] ~ dpois(exp(a + b * x[i] + c * x[i]^2)) }
                      a ~ dnorm(0, 1e-14); b ~ dnorm(0, 1e-8); c ~ dnorm(0, 1e-4) }"""
    centred = Model(text, {"x": year - 2005, "y": counts}, seed=2)
    centred.update(1000)
    assert_mean(jags(text, {"x": year, "y": counts}, seed=1), "c", centred.sample(100_000, ["c"]).mean["c"])


@pytest.mark.parametrize("each", ["b[i, k] <- mu[k]", "b[i, k] ~ dnorm(mu[k], between)"])
def test_every_chain_finds_a_growth_curve_that_is_flat_where_it_starts(each):
    rng, day = np.random.default_rng(1), np.linspace(100, 1500, 8)
    size = rng.normal(rng.normal(200, 20, (5, 1)) / (1 + 9 * np.exp(-0.003 * day)), 5)
    text = """model {
      for (i in 1:5) { for (k in 1:3) { EACH }
        for (j in 1:8) { y[i, j] ~ dnorm(exp(b[i, 1]) / (1 + exp(b[i, 2] - exp(b[i, 3]) * day[j])), tau) } }
      for (k in 1:3) { mu[k] ~ dnorm(0, 1.0E-6) }
      tau ~ dgamma(0.001, 0.001); between ~ dgamma(0.001, 0.001) }""".replace("EACH", each)
    model = Model(text, {"y": size, "day": day}, n_chains=8, seed=1)
    model.update(1000)
    rates = np.asarray(model.sample(200, ["mu[3]"]).sims.array).mean(axis=0)
    np.testing.assert_allclose(rates, np.log(0.003), atol=0.3)


def test_a_limit_that_must_lie_between_a_known_and_an_unknown_count():
    text = """model { limit ~ dnorm(0, 1) T(0,)
                      for (i in 1:2) { y[i] ~ dbin(0.3, 4); over[i] ~ dinterval(y[i], limit) } }"""
    limit = np.linspace(1.0001, 4, 30_000)
    exact = mean_of(limit, stats.norm.logpdf(limit) + stats.binom.logsf(np.floor(limit), 4, 0.3))
    assert_mean(jags(text, {"y": [1, None], "over": [0, 1]}, ["limit"], seed=1), "limit", exact)


def test_two_factors_of_which_only_the_product_is_known():
    model = Model(
        "model { a ~ dnorm(1, 0.25); b ~ dnorm(1, 0.25); y ~ dnorm(a * b, 4) }", {"y": 0.3}, seed=1, sampler="nuts"
    )
    model.update(3000)
    fit = model.sample(30_000, ["a"])
    a = np.linspace(-12, 14, 20_001)
    assert_mean(fit, "a", mean_of(a, stats.norm.logpdf(a, 1, 2) + stats.norm.logpdf(0.3, a, np.hypot(2 * a, 0.5))))


@pytest.mark.parametrize("log_precision", [-30.0, 5.0, 25.0, 40.0, 60.0, 200.0])
def test_a_collapsed_density_keeps_its_digits_far_from_the_effects_present_values(log_precision):
    y = np.array([0.3, -1.9, 2.4])
    text = "model { x ~ dnorm(0, 1.0E-4); for (g in 1:3) { effect[g] ~ dnorm(0, exp(x)); y[g] ~ dnorm(effect[g], 1) } }"
    model = Model(text, {"y": y}, {"x": 0, "effect": y / 3}, n_chains=1)
    compiled = model.ensemble.compiled
    (update,) = compiled.candidates[compiled.strategies.index("collapsed block")].plan.updates
    mover, heights = update.mover(), []
    for x in (0.0, log_precision):
        state = model.ensemble.compiled.space.state(model.ensemble.chains[0].state).copy()
        state[update.coordinates.transform.free[0]] = x
        exact = stats.norm.logpdf(x, 0, 100) + stats.norm.logpdf(y, 0, np.sqrt(1 + np.exp(-x))).sum()
        heights.append(mover.marginal(state) - exact)
    assert heights[1] == pytest.approx(heights[0], abs=1e-6) or (log_precision > 100 and np.isnan(heights[1]))


@pytest.mark.parametrize("seed", range(4))
def test_a_standard_deviation_that_ranges_over_many_orders_of_magnitude(seed):
    """A proposal near 1e-9 leaves nothing of the data in the precision of the mean, which must not trap a chain."""
    y = 50 + np.array([0.3, -0.9, 1.4, 0.8, -0.5, 0.6])
    text = """model { for (g in 1:6) { effect[g] ~ dnorm(mu, sd^-2); y[g] ~ dnorm(effect[g], 1) }
                      mu ~ dflat(); sd ~ dlnorm(-3, 0.2); small <- step(0.01 - sd) }"""
    sd = np.exp(log_sd := np.linspace(-20, 8, 28_001))
    scores = -0.1 * (log_sd + 3) ** 2 - 2.5 * np.log1p(sd**2) - 3 * y.var() / (1 + sd**2)
    fit = jags(text, {"y": y}, ["small"], n_iter=100_000, n_burnin=1000, n_thin=1, seed=seed)
    assert fit.converged
    assert_mean(fit, "small", mean_of(sd < 0.01, scores))


@pytest.mark.parametrize("seed", range(4))
def test_effects_are_standardised_under_precisions_that_dwarf_their_data(seed):
    text = "model { x ~ dnorm(0, 1.0E-4); effect ~ dnorm(0, exp(-x)); y ~ dnorm(effect, 1) }"
    x = np.linspace(-600, 600, 12_001)
    scores = -5e-5 * x**2 - np.logaddexp(0, x) / 2 - 0.5 / (1 + np.exp(x))
    fit = jags(text, {"y": 1}, ["x"], n_iter=40_000, n_thin=1, sampler={"x": "nuts", "effect": "nuts"}, seed=seed)
    assert fit.converged
    assert_mean(fit, "x", mean_of(x, scores))


ONE_WAY = """model { for (g in 1:6) { effect[g] ~ dnorm(0, tau); y[g] ~ dnorm(a + b + effect[g], 1) }
                     a ~ dnorm(0, vague); b ~ dnorm(0, vague); tau ~ dgamma(0.001, 0.001); small <- step(tau - 10) }"""


@pytest.mark.parametrize(("vague", "collapsed"), [(1e-4, True), (1e-13, False)])
def test_a_variance_near_zero_is_collapsed_unless_rounding_would_spoil_the_integral(vague, collapsed):
    y = np.array([0.3, -1.9, 2.4, 0.8, -0.5, 1.6])
    model = Model(ONE_WAY, {"y": y, "vague": vague}, seed=1)
    model.update(3000)
    fit = model.sample(40_000, ["small"])
    assert ("collapsed" in model.samplers["tau"]) == collapsed
    tau = np.exp(np.linspace(-12, 12, 24_001))
    variance = 1 + 1 / tau
    scores = 0.001 * (np.log(tau) - tau) - 2.5 * np.log(variance) - 3 * y.var() / variance
    assert_mean(fit, "small", mean_of(tau > 10, scores))


@pytest.mark.parametrize("detection", [0.6, 0.08])
def test_abundances_inside_and_beyond_the_summed_window(detection):
    counts = np.random.default_rng(1).poisson(4, 10)
    text = "model { rate ~ dgamma(2, 0.05); for (i in 1:10) { N[i] ~ dpois(rate); y[i] ~ dbin(p, N[i]) } }"
    fit = jags(text, {"y": counts, "p": detection}, seed=1)
    rate = (2 + counts.sum()) / (0.05 + 10 * detection)
    assert_mean(fit, "rate", rate)
    assert_mean(fit, "N[1]", counts[0] + (1 - detection) * rate)


def test_a_long_linear_predictor_gives_the_exact_coefficients():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(600, 250)), rng.normal(size=600)
    text = """model { for (i in 1:600) { mu[i] <- inprod(x[i,], b); y[i] ~ dnorm(mu[i], 1) }
                      for (k in 1:250) { b[k] ~ dnorm(0, 1) } }"""
    exact = np.linalg.solve(x.T @ x + np.eye(250), x.T @ y)
    assert_mean(jags(text, {"x": x, "y": y}, ["b[250]"], n_chains=1, seed=1), "b[250]", exact[-1])


def test_a_likelihood_shared_among_threads_gives_the_same_draws():
    rng = np.random.default_rng(1)
    group, x = np.repeat(np.arange(1, 101), 2100), rng.normal(size=210_000)
    data = {"group": group, "x": x, "y": rng.poisson(np.exp(0.3 * x))}
    text = """model { for (i in 1:length(x)) { y[i] ~ dpois(exp(u[group[i]] + b * x[i])) }
                      for (j in 1:100) { u[j] ~ dnorm(0, 100) }; b ~ dnorm(0, 1) }"""
    one, two = (jags(text, data, ["b"], n_chains=1, n_iter=80, seed=1, n_jobs=n, warn=False) for n in (1, 2))
    assert np.array_equal(one.sims.array, two.sims.array)
    assert one.mean["b"] == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(("centres", "weight"), [((0, 8), 0.05), ((5, 40), 0.5), ((-30, 30), 0.1)])
def test_separated_modes_get_their_right_weights(centres, weight):
    text = "model { x ~ dnormmix(m, c(1, 0.25), c(1 - w, w)); y ~ dnorm(x, 1e-10); far <- step(x - mean(m)) }"
    exact = (1 - weight) * stats.norm.sf(np.mean(centres), centres[0]) + weight * stats.norm.sf(
        np.mean(centres), centres[1], 2
    )
    assert_mean(jags(text, {"m": centres, "w": weight, "y": 0}, ["far"], n_iter=60_000, n_thin=1, seed=1), "far", exact)


def test_the_neck_of_a_beta_binomial_funnel_gets_its_share_of_draws():
    cured = np.array([12, 12, 11, 10, 10, 9, 12, 8, 4, 12, 7, 3])
    text = """model { for (i in 1:12) { cured[i] ~ dbin(p[i], 12); p[i] ~ dbeta(0.75 * size, 0.25 * size) }
                      size ~ dlnorm(2, 1); narrow <- step(size - 15) }"""
    size = np.exp(log_size := np.linspace(-4, 8, 24_001))
    scores = stats.norm.logpdf(log_size, 2) + stats.betabinom.logpmf(cured[:, None], 12, 0.75 * size, 0.25 * size).sum(
        0
    )
    assert_mean(jags(text, {"cured": cured}, ["narrow"], n_iter=40_000, seed=1), "narrow", mean_of(size > 15, scores))
