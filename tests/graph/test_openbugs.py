"""Cycles, fractional counts and the rest of OpenBUGS give their exact posteriors."""

import numpy as np
import pytest
from graph.exact import Case, check, grid, normal, weighted
from graph.programs import values
from scipy import linalg, stats

from pyjags_lite import Model, ModelError

Y = np.array([1.0, -0.5, 2.0, 0.3])
SEEN = " for (i in 1:4) { y[i] ~ dnorm(s[i], 1) }"
SMOOTHER = """s[1] ~ dnorm(s[2], tau); s[4] ~ dnorm(s[3], tau)
    for (k in 2:3) { m[k] <- (s[k-1] + s[k+1]) / 2; s[k] ~ dnorm(m[k], 2 * tau) }"""
OWN_CONDITIONAL = "tau ~ dgamma(3 + 3 / 2, 2 + sum((s[2:4] - s[1:3])^2) / 2)"


def smoothed(order, basis):
    """The moments of tau and s[1], if tau is dgamma(3, 2) and the field in this basis has tau^1.5."""
    steps, (tau,) = np.diff(basis, order, axis=0), grid((0, 15))
    precisions = tau[:, None, None] * (steps.T @ steps) + np.eye(basis.shape[1])
    covariances = basis @ np.linalg.inv(precisions) @ basis.T
    means = covariances @ Y
    mass = tau**3.5 * np.exp(-2 * tau + 0.5 * means @ Y) / np.sqrt(np.linalg.det(precisions))
    first = means[:, :1] + np.sqrt(covariances[:, :1, 0]) * [-1, 1]
    return weighted(mass, tau=tau) | weighted(mass[:, None], s_1=first)


def cases():
    a, b, c = grid((0, 1), (0, 1), (0, 1), points=120)
    dates = """a ~ dunif(0, least); least <- min(b, c); b ~ dunif(a, 1); c ~ dunif(a, 1); y ~ dunif(0, 1 + b)"""
    mass = (1 + np.sign(np.minimum(b, c) - a)) / (1 + b)
    yield "dates that bound each other", Case(dates, {"y": 0.5}, weighted(mass, a=a, b=b, c=c))
    yield "full conditionals", Case(SMOOTHER + OWN_CONDITIONAL + SEEN, {"y": Y}, smoothed(1, np.eye(4)), "winbugs")
    pair = "a ~ dnorm(1 + b / 2, 1); b ~ dnorm(a / 4, 2); y ~ dnorm(a, 1)"
    covariance = linalg.inv([[2, -0.5], [-0.5, 2]])
    mean = covariance @ [3, 0]
    exact = normal(a=(mean[0], covariance[0, 0]), b=(mean[1], covariance[1, 1]))
    yield "conditionals with a constant", Case(pair, {"y": 2}, exact, "winbugs")
    for order, name in enumerate(["rand.walk", "stoch.trend"], 1):
        text = f"s[1:4] ~ {name}(tau); tau ~ dgamma(3, 2)" + SEEN
        yield name, Case(text, {"y": Y}, smoothed(order, linalg.null_space(np.ones((1, 4)))))
    (p,) = grid((0, 1))
    events = "for (i in 1:2) { r[i] ~ dbin(p, n[i]) }; y ~ dpois(3 * p); p ~ dbeta(1, 1)"
    mass = p**6 * (1 - p) ** 7.7 * np.exp(-3 * p)
    yield "fractions", Case(events, {"r": [3.5, 2], "n": [8.2, 5], "y": 0.5}, weighted(mass, p=p), "winbugs")
    sources = "y ~ dpois.conv(c(p, 2)); p ~ dunif(0, 1)"
    yield "dpois.conv", Case(sources, {"y": 6}, weighted(stats.poisson.pmf(6, p + 2), p=p))
    draws, (m,) = np.array([[-1, 0.5, 0.7, 3], [2, 1, -2, 0]]), grid((-6, 6))
    stages = "for (i in 1:2) { d[i, ] ~ dlike.emp(s[i]); s[i] ~ dnorm(m, 1) }; m ~ dnorm(0, 1)"
    first, second = draws[0, :, None, None], draws[1, :, None]
    mass = stats.norm.pdf(m) * stats.norm.pdf(first, m) * stats.norm.pdf(second, m)
    yield "two stages", Case(stages, {"d": draws}, weighted(mass, m=m, s_1=first, s_2=second))
    together = "for (i in 1:2) { d[i, ] ~ dlike.emp(s[i]) }; s[1:2] ~ dmnorm(c(0, 0), diag(2) / 4)"
    mass = stats.norm.pdf(draws, 0, 2).prod(axis=0)
    yield "two stages of a vector", Case(together, {"d": draws}, weighted(mass, s_1=draws[0], s_2=draws[1]))
    partly = "d ~ dlike.emp(s); s ~ dunif(0, 2); y ~ dpois(s)"
    mass = stats.poisson.pmf(3, draws[0, 1:3])
    yield "draws outside the prior", Case(partly, {"d": draws[0], "y": 3}, weighted(mass, s=draws[0, 1:3]))
    again = "m ~ dnorm(0, 1); y ~ dnorm(m, 1); new <- replicate.post(y); low <- post.p.value(y)"
    share = stats.norm.cdf(2, 1, 1.5**0.5)
    yield "replicates", Case(again, {"y": 2}, normal(new=(1, 1.5)) | {"low": (share, share)})


CASES = dict(cases())


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_exact(name, sampler):
    check(CASES[name], sampler, iterations=3000)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        *((case.model, case.data) for case in CASES.values() if case.dialect == "winbugs"),
        ("r ~ dbin(p, 7.5); p ~ dunif(0, 1)", {"r": 2}),
        ("z <- 1; z ~ dbern(p); p ~ dunif(0, 1)", {}),
    ],
)
def test_a_model_that_only_winbugs_runs_is_told_so(text, data):
    with pytest.raises(ModelError, match='dialect="winbugs"'):
        values(text, data)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SMOOTHER + "tau ~ dgamma(1, 1)", "dflat"),
        (SMOOTHER + OWN_CONDITIONAL.replace(") / 2)", "))"), "dflat"),
        ("a ~ dnorm(b / 2, 1); b ~ dnorm(a / 4, 1)", "dflat"),
        ("a ~ dnorm(2 * b, 1); b ~ dnorm(2 * a, 1)", "dflat"),
        ("a ~ dnorm(sin(b), 1); b ~ dnorm(sin(a), 1)", "dflat"),
        ("a ~ dunif(b, 9); b ~ dunif(0, a / 2)", "dconstraint"),
        ("a ~ dunif(b, top); b ~ dunif(0, a); top ~ dunif(1, 2)", "dconstraint"),
        ("d <- c(1, 2); d ~ dlike.emp(2 * s); s ~ dnorm(0, 1)", "its own ~"),
        ("d[1:2] ~ dlike.emp(s); s ~ dnorm(0, 1)", "given in the data"),
        ("d <- c(1, 2); d ~ dlike.emp(s); s ~ dunif(3, 4)", "any of its draws"),
        ("d <- c(1, 2); d ~ dlike.emp(s[1]); s ~ ddirch(c(1, 1, 1))", "Every element"),
        ("for (i in 1:2) { d[i, 1:2] <- c(1, 2); d[i, 1:2] ~ dlike.emp(s) }; s ~ dnorm(0, 1)", "second set"),
        ("r <- -0.5; r ~ dpois(1)", "0 or more"),
    ],
)
def test_what_has_no_plain_meaning_is_refused(text, words):
    with pytest.raises(ModelError, match=words):
        Model(f"model {{ {text} }}", dialect="winbugs")


def test_dates_that_bound_each_other_start_spread_over_their_range():
    text = "model { a ~ dunif(0, b); b ~ dunif(a, c); c ~ dunif(b, 9000); y ~ dpois(a + b + c) }"
    for start in Model(text, {"y": 13000}, seed=1, sampler="baseline").state():
        assert np.diff([0, *(start[name].item() for name in "abc"), 9000]).min() > 100


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-np.inf, 0), (-np.inf, np.inf)])
def test_dates_that_bound_each_other_may_have_an_open_end(low, high):
    text = "model { a ~ dunif(low, b); b ~ dunif(a, high); y ~ dnorm(a, 1); z ~ dnorm(b, 1) }"
    for start in Model(text, {"y": 0, "z": 0, "low": low, "high": high}, seed=1).state():
        assert low < start["a"] < start["b"] < high


def test_effects_that_sum_to_zero_do_so_exactly():
    text = """s[1:3] ~ rand.walk(1); m[1:2, 1:3] ~ mv.car(c(2, 1, 3, 2), rep(1, 4), c(1, 2, 1), diag(2))
        for (k in 1:2) { row[k] <- mean(m[k, ]); part[k] <- sum(s[1:(k + 1)]) }
        zeros <- c(sum(s[]), sum(m), row); column <- sum(m[, 1])"""
    s = np.array([0.1, 0.2, -0.3])
    found = values(text, s=s, m=[s, 2 * s])
    assert s.sum() and not found["zeros"].any()
    assert [found["part"][0], found["column"].item()] == pytest.approx([0.3, 0.3])


def test_both_orders_of_car_proper():
    data = {"adj": [2, 1, 3, 2], "C": [1, 0.5, 0.5, 1], "num": [1, 2, 1], "M": [1, 0.5, 1], "mu": [1, 2, 1], "s": Y[:3]}
    exact = stats.multivariate_normal(data["mu"], linalg.inv([[2, -1, 0], [-1, 4, -1], [0, -1, 2]])).logpdf(Y[:3])
    for order in ("mu, C, adj, num", "adj, C, num, mu"):
        assert values(f"s ~ car.proper({order}, M, 2, 0.5)", data)["density"] == pytest.approx(exact)
