import numpy as np
import pytest
from scipy import stats

from pyjags_lite import ModelError, ModelWarning, jags, read_data
from pyjags_lite.course import grid_approximation
from pyjags_lite.resources import MODELS

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
RIDGE = np.linalg.inv([[1, 0.9995], [0.9995, 1]])
NORMAL = "model { x ~ dnorm(0, 1) }"

EXACT = {
    "bounded": ("y ~ dbin(x, 10); x ~ dunif(0, 1)", {"y": 7}, "x", stats.beta(8, 4)),
    "peak at a bound": ("y ~ dbin(x, 10); x ~ dbeta(.5, .5)", {"y": 0}, "x", stats.beta(0.5, 10.5)),
    "spike at zero": ("y ~ dpois(x); x ~ dgamma(.1, .1)", {"y": 0}, "x", stats.gamma(0.1, scale=1 / 1.1)),
    "far from the prior": ("y ~ dnorm(x, 1e6); x ~ dnorm(0, 1e-12)", {"y": 5e4}, "x", stats.norm(5e4, 1e-3)),
    "long tails": ("x ~ dt(0, 1, 5)", None, "x", stats.t(5)),
    "truncated": ("x ~ dnorm(0, 1) T(1, )", None, "x", stats.truncnorm(1, np.inf)),
    "a count": ("y ~ dbin(.3, x); x ~ dpois(20)", {"y": 5}, "x", stats.poisson(14, loc=5)),
    "a count and a rate": ("x ~ dbin(p, 9); p ~ dbeta(2, 3)", None, "x", stats.betabinom(9, 2, 3)),
    "a bound that is unknown": ("x ~ dbeta(2, 1); b ~ dunif(0, x)", None, "b", stats.beta(1, 2)),
    "a thin ridge": ("x[1:2] ~ dmnorm(m, P)", {"m": [3, 3], "P": RIDGE}, "x[2]", stats.norm(3)),
    "a simplex": (
        "y ~ dmulti(x, 10); x ~ ddirch(a)",
        {"y": [2, 3, 5], "a": [1, 1, 1]},
        "x[1]",
        stats.beta(3, 10),
    ),
    "a symmetric matrix": ("W[1:2, 1:2] ~ dwish(R, 6)", {"R": np.eye(2)}, "W[2,2]", stats.chi2(6)),
    "an observed sum": ("a ~ dpois(2); b ~ dpois(6); y ~ dsum(a, b)", {"y": 8}, "a", stats.binom(8, 0.25)),
    "undefined below zero": ("y ~ dpois(x); x ~ dunif(-5, 60)", {"y": 2}, "x", stats.gamma(3)),
}


@pytest.mark.parametrize(("code", "data", "name", "exact"), EXACT.values(), ids=EXACT)
def test_exact_marginals(code, data, name, exact):
    found = grid_approximation(f"model {{ {code} }}", data).summary.loc[name]
    np.testing.assert_allclose(found, [exact.mean(), exact.std(), *exact.ppf(LEVELS)], atol=0.01 * exact.std(), rtol=0)


def test_tails_without_moments():
    found = grid_approximation("model { x ~ dt(0, 1, 1) }").summary.iloc[0, 2:]
    np.testing.assert_allclose(stats.cauchy.cdf(found), LEVELS, atol=1e-3)


@pytest.mark.parametrize(("mean", "y", "modes"), [("x * x", 25, (-5, 5)), ("abs(x - 30)", 20, (10, 50))])
def test_both_modes_are_found(mean, y, modes):
    table = grid_approximation(f"model {{ y ~ dnorm({mean}, 25); x ~ dnorm(0, 1e-4) }}", {"y": y}).marginal("x")
    weights = stats.norm.pdf(modes, scale=100)
    assert table.probability[table.x < np.mean(modes)].sum() == pytest.approx(weights[0] / weights.sum(), abs=1e-3)


def test_switched_labels_are_found():
    model = "model { for (i in 1:4) { y[i] ~ dnormmix(m, t, t) }; for (j in 1:2) { m[j] ~ dnorm(0, 1e-4) } }"
    grid = grid_approximation(model, {"y": [3, 3.5, 9, 9.5], "t": [4, 4]}, inits={"m": [3, 9]})
    np.testing.assert_allclose(grid.summary["mean"], 6.25, atol=0.01)


@pytest.fixture(scope="module")
def sparrows():
    return grid_approximation(MODELS / "sparrows.bug", MODELS / "sparrows.json")


def test_sparrows_against_importance_sampling(sparrows):
    data = read_data(MODELS / "sparrows.json")
    design = np.vander(data["age"], 3, increasing=True)
    proposal = stats.multivariate_t([0.2, 0.7, -0.14], np.linalg.inv(design.T @ design * 2.4), df=6, seed=0)
    beta = proposal.rvs(100_000)
    eta = beta @ design.T
    logs = (data["fledged"] * eta - np.exp(eta)).sum(axis=1) - (beta**2).sum(axis=1) / 200 - proposal.logpdf(beta)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    mean = weights @ beta
    error = np.sqrt(weights**2 @ (beta - mean) ** 2)
    assert (abs(sparrows.summary["mean"] - mean) < 5 * error).all()


def test_marginals_follow_the_order_of_the_names(sparrows):
    table = sparrows.marginal("beta[3]", "beta[1]")
    assert list(table) == ["beta[3]", "beta[1]", "probability", "density"]
    for name in table.columns[:2]:
        assert table[name] @ table.probability == pytest.approx(sparrows.summary.loc[name, "mean"])
    assert sparrows.mass(2, 0, 1).shape == tuple(sparrows.shape[k] for k in (2, 0, 1))


def test_given_ranges_and_points():
    grid = grid_approximation("model { for (j in 1:2) { x[j] ~ dnorm(j, 1) } }", ranges={"x": (-6, 9)}, points=15)
    along = np.arange(-5.5, 9)
    np.testing.assert_allclose(grid.points["x[2]"], along)
    exact = stats.norm.logpdf(along, 1)[:, None] + stats.norm.logpdf(along, 2)
    np.testing.assert_allclose(grid.log_posterior, exact, atol=1e-6)
    assert grid.probability.sum() == pytest.approx(1)


def test_a_range_that_cuts_the_posterior_warns():
    with pytest.warns(ModelWarning, match="range of x, 0 to 5, cuts off"):
        grid_approximation(NORMAL, ranges={"x": (0, 5)})


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("for (j in 1:8) { x[j] ~ dnorm(0, 1) }", {"points": 100}, "10,000,000,000,000,000 points"),
        ("for (j in 1:5000) { x[j] ~ dnorm(0, 1) }", {}, r"5,000 unknowns .* 4\.4e\+5730 points"),
        ("for (j in 1:30) { x[j] ~ dbern(.5) }", {}, "1,073,741,824 points"),
        ("y ~ dbern(ilogit(x)); x ~ dflat()", {"data": {"y": 1}}, "does not die away"),
        ("x <- 1", {}, "no unknowns"),
        ("mu ~ dnorm(0, 1)", {"ranges": {"Mu": (0, 1)}}, "Did you mean mu"),
        ("x ~ dnorm(0, 1)", {"ranges": {"x": (1, 0)}}, "low then high"),
        ("x ~ dnorm(0, 1)", {"ranges": {"x": 3}}, "two finite numbers"),
        ("x ~ dnorm(0, 1)", {"ranges": [(0, 1)]}, "must map names"),
        ("x ~ dexp(1)", {"ranges": {"x": (-2, -1)}}, "no value that it can take"),
        ("x ~ dnorm(0, 1)", {"points": 2.5}, "whole number"),
        ("x ~ dunif(0, 9); b ~ dunif(0, x)", {"ranges": {"x": (0, 1), "b": (2, 3)}, "points": 9}, "zero at every"),
    ],
)
def test_refusals(code, options, message):
    with pytest.raises(ModelError, match=message):
        grid_approximation(f"model {{ {code} }}", **options)


def test_plots_show_the_grid_and_the_draws():
    model = "model { y ~ dbin(p, N); N ~ dpois(20); p ~ dbeta(2, 2) }"
    grid, fit = grid_approximation(model, {"y": 5}), jags(model, {"y": 5}, seed=1)
    x, density = grid.plot("p").lines[0].get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-3)
    axes = grid.pairs(fit=fit)
    assert [ax.get_xlabel() for ax in axes[1]] == grid.names
    assert axes[1, 0].lines[0].get_xydata()[0].tolist() == [fit.sims.list[name][0] for name in grid.names]
    axes[0, 0].figure.canvas.draw()
