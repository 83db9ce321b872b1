"""Posteriors whose mass lies where floating point cannot hold the model's own nodes, against quadrature."""

import numpy as np
import pytest
from generated.exact import Checker
from generated.simulation import written_case
from scipy import special, stats

from pyjags_lite import Model, jags, load

pytestmark = pytest.mark.filterwarnings("error::pyjags_lite.ConvergenceWarning")
LOGS = np.linspace(-50, 50, 20_001)


def assert_quartiles(fit, name, grid, log_weights):
    shares = np.cumsum(special.softmax(log_weights))
    below = [(fit.sims.list[name] < np.interp(level, shares, grid)).mean() for level in (0.25, 0.5, 0.75)]
    np.testing.assert_allclose(below, [0.25, 0.5, 0.75], atol=0.08)  # 3.7 standard errors at an ESS of 400


def rising(x, count):
    return np.log(np.add.outer(x, np.arange(count))).sum(axis=-1)


@pytest.mark.parametrize("sampler", ["auto", "conjugate", "baseline"])
def test_beta_effects_that_round_to_both_bounds(sampler):
    y, s = np.array([0] * 6 + [9] * 5 + [4]), np.exp(log_s := np.linspace(-12, 4, 4001))
    text = "model { for (i in 1:12) { y[i] ~ dbin(p[i], 9); p[i] ~ dbeta(s, s) }; s ~ dlnorm(-4, 0.25) }"
    scores = stats.norm.logpdf(log_s, -4, 2) + stats.betabinom.logpmf(y[:, None], 9, s, s).sum(axis=0)
    fit = jags(text, {"y": y}, ["s", "p"], sampler={"p": sampler} if sampler == "conjugate" else sampler, seed=1)
    assert_quartiles(fit, "s", s, scores)
    assert fit.sims.list["p"].min() > 0 and fit.sims.list["p"].max() < 1


@pytest.mark.parametrize("sampler", ["auto", "conjugate", "baseline"])
def test_dirichlet_effects_that_round_to_zero(sampler):
    y, s = 5 * np.eye(3)[[0, 1, 2, 0, 0, 1]], np.exp(log_s := np.linspace(-16, 4, 4001))
    text = """model { for (i in 1:6) { y[i,] ~ dmulti(p[i,], 5); p[i, 1:3] ~ ddirch(s * one) }; s ~ dlnorm(-7, 1) }"""
    scores = stats.norm.logpdf(log_s, -7) + 6 * (rising(s, 5) - rising(3 * s, 5))
    fit = jags(
        text, {"y": y, "one": np.ones(3)}, ["s"], sampler={"p": sampler} if sampler == "conjugate" else sampler, seed=1
    )
    assert_quartiles(fit, "s", s, scores)


def test_gamma_effects_without_conjugate_children():
    s = np.exp(log_s := np.linspace(-14, 0, 2001))
    text = "model { for (i in 1:4) { y[i] ~ dpois(0.5 + r[i]); r[i] ~ dgamma(s, 1) }; s ~ dlnorm(-7, 1) }"
    assert_quartiles(
        jags(text, {"y": [0] * 4}, ["s"], seed=1), "s", s, stats.norm.logpdf(log_s, -7) - 4 * s * np.log(2)
    )


def test_the_log_of_a_node_that_underflows_is_saved_exactly():
    fit = jags("model { r ~ dgamma(0.001, 1); y ~ dpois(r); l <- log(r) }", {"y": 0}, ["l"], seed=1)
    assert_quartiles(fit, "l", grid := np.linspace(-20_000, 3, 40_001), 0.001 * grid - 2 * np.exp(grid))


def test_gamma_effects_whose_shape_may_be_huge():
    y, size = np.array([3, 5, 4, 6, 4, 2, 5, 4]), np.exp(LOGS)
    text = "model { for (i in 1:8) { y[i] ~ dpois(4 * h[i]); h[i] ~ dgamma(r, r) }; r <- exp(l); l ~ dunif(-50, 50) }"
    scores = sum(rising(size, k) - k * np.log(size + 4) - size * np.log1p(4 / size) for k in y)
    assert_quartiles(jags(text, {"y": y}, ["l"], seed=1), "l", LOGS, scores)


Y = np.array([5.2, 4.1, 5.9, 4.6, 5.5])
LOST = {
    "normal": "for (i in 1:5) { e[i] ~ dnorm(5, exp(-2 * l)); y[i] ~ dnorm(e[i], 1) }",
    "lognormal": "for (i in 1:5) { e[i] ~ dlnorm(5, 1 / exp(l)^2); y[i] ~ dnorm(log(e[i]), 1) }",
    "vector": "e[1:5] ~ dmnorm(rep(5, 5), exp(-2 * l) * I); for (i in 1:5) { y[i] ~ dnorm(e[i], 1) }",
    "series": "e[1] ~ dnorm(5, exp(-2 * l)); y[1] ~ dnorm(e[1], 1)\n"
    "for (i in 2:5) { e[i] ~ dnorm(e[i - 1], exp(-2 * l)); y[i] ~ dnorm(e[i], 1) }",
}


@pytest.mark.parametrize("name", LOST)
def test_effects_whose_sd_is_lost_beside_their_mean(name):
    data = {"y": Y} | ({"I": np.eye(5)} if name == "vector" else {})
    sizes, axes = np.linalg.eigh(np.minimum.outer(*[np.arange(1.0, 6)] * 2) if name == "series" else np.eye(5))
    scores = stats.norm.logpdf((Y - 5) @ axes, 0, np.sqrt(1 + np.outer(np.exp(2 * LOGS), sizes))).sum(axis=1)
    assert_quartiles(jags(f"model {{ l ~ dunif(-50, 50); {LOST[name]} }}", data, ["l"], seed=1), "l", LOGS, scores)


@pytest.mark.parametrize(
    "prior", ["tau ~ dgamma(0.001, 0.001)", "s ~ dunif(0, 9); tau <- s^-2", "l ~ dunif(-9, 9); tau <- exp(l)"]
)
def test_ordinary_priors_keep_their_own_nodes(prior):
    text = f"model {{ {prior}; p ~ dbeta(0.5, 0.5); for (i in 1:5) {{ e[i] ~ dnorm(p, tau); y[i] ~ dnorm(e[i], 1) }} }}"
    assert not Model(text, {"y": Y}).ensemble.compiled.posterior.carried


@pytest.mark.parametrize(("scale", "body"), [
    ("log", "s ~ dunif(0.5, 2); for (i in 1:3) { v[i] ~ dgamma(s - 0.5, 1); y[i] ~ dnorm(v[i], 1) }"),
    ("logit", "for (i in 1:3) { v[i] ~ dbeta(0.4, 0.4) T(0.1,); y[i] ~ dnorm(v[i], 1) }"),
    ("logit", "s ~ dexp(0.2); for (i in 1:3) { v[i] ~ dgamma(s, 1) T(, 9); y[i] ~ dnorm(v[i], 1) }"),
    ("log weight", "s ~ dgamma(9, 3); v[1:3] ~ ddirch(s * w); y ~ dnorm(v[1], 1)"),
    ("offset", "s ~ dt(0, 400, 1); for (i in 1:3) { v[i] ~ dlogis(2, exp(30 * s)) T(-9,); y[i] ~ dnorm(v[i], 1) }"),
])  # fmt: skip
def test_each_change_of_variable_keeps_the_density(scale, body):
    done = Checker(written_case(body, {"w": np.array([1.0, 2, 1])} if "* w" in body else {})).check_all()
    assert done[f"carried as {scale}"]


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize("prior", ["dwish(R, 3)", "dscaled.wishart(c(1, 1), 2)"])
def test_a_matrix_stays_positive_definite_where_its_determinant_drops_out(prior, sampler):
    data = {"y": 0.3} | ({"R": np.eye(2)} if "R" in prior else {})
    model = Model(f"model {{ P[1:2, 1:2] ~ {prior}; y ~ dnorm(P[1, 1], 1) }}", data, sampler=sampler, seed=1)
    assert np.linalg.eigvalsh(model.sample(500, ["P"]).sims.list["P"]).min() > 0


def test_carried_nodes_resume_exactly_and_are_replayed(tmp_path):
    text = "model { for (i in 1:3) { y[i] ~ dpois(0.1 + r[i]); r[i] ~ dgamma(s, 1) }; s ~ dlnorm(-5, 1) }"
    options = {"data": {"y": [0, 0, 4]}, "n_iter": 600, "seed": 1, "warn": False}
    fit = jags(text, parameters_to_save=["s"], **options)
    fit.save(tmp_path / "fit.npz")
    assert np.array_equal(load(tmp_path / "fit.npz").update(50).sims.array, fit.update(50).sims.array)
    assert fit.waic().elpd == pytest.approx(jags(text, parameters_to_save=["r"], **options).waic().elpd)
