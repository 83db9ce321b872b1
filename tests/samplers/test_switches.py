"""Indicators and indices move with the coefficients that they switch, and reach their exact probabilities."""

import itertools

import numpy as np
import pytest
from generated.exact import methods
from samplers.geweke import LIMIT, in_succession, with_idle_children
from samplers.test_hard_posteriors import assert_mean
from scipy import special, stats

from pyjags_lite import Model, jags
from pyjags_lite.samplers import options, strategies
from pyjags_lite.samplers.switches import update

METHOD = update.Switches.method
CONSTANTS = {"x": [-1.0, 0.5, 2.0], "a": [1.0, 2.0, 1.0], "t": [9.0, 0.5]}
SWITCHED = {
    "indicators": "for (j in 1:2) { g[j] ~ dbern(0.4); b[j] ~ dnorm(1, 1) }; y ~ dnorm(g[1] * b[1] + g[2] * b[2], 1)",
    "spike and slab": "for (j in 1:2) { g[j] ~ dbern(0.4); b[j] ~ dnorm(0, t[g[j] + 1]) }; y ~ dt(b[1] - b[2], 1, 5)",
    "threshold": "g ~ dunif(-1, 2); for (j in 1:2) { b[j] ~ dnorm(j, 1) }; y ~ dnorm(ifelse(g > 0, b[1], -b[2]), 1)",
    "bounded": "g ~ dpois(1); r ~ dgamma(3, 2); p ~ dbeta(2, 3); y ~ dnorm(g * r * p, 1)",
}


@pytest.fixture
def only_gibbs(monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.gibbs])


@pytest.mark.parametrize("name", SWITCHED)
def test_the_move_keeps_the_joint_distribution(name, only_gibbs):
    assert METHOD in methods(*with_idle_children(SWITCHED[name], CONSTANTS, ["y"]))["g"]
    assert in_succession(SWITCHED[name], CONSTANTS, ["y"], "auto") < LIMIT


def test_a_diagonal_proposal_keeps_it_too(only_gibbs, monkeypatch):
    monkeypatch.setattr(options, "MOST_CORRELATED", 1)
    assert (
        in_succession("g ~ dbern(0.4); a ~ dnorm(1, 1); b ~ dt(1, 1, 9); y ~ dnorm(g * (a + b), 1)", {}, ["y"], "auto")
        < LIMIT
    )


def test_a_proposal_density_without_its_volume_is_caught(only_gibbs, monkeypatch):
    right = update._log_proposal
    monkeypatch.setattr(update, "_log_proposal", lambda s, move, peak: right(s, move, 0.5 * peak))
    monkeypatch.setattr(update, "_sweep", update.Driver(update._sweep._body))
    assert in_succession(SWITCHED["spike and slab"], CONSTANTS, ["y"], "auto") > LIMIT


@pytest.mark.parametrize(
    "each", ["z[i] ~ dcat(a); y[i] ~ dnorm(m[z[i]], 1)", "z[i] ~ dbern(0.5); y[i] ~ dnorm(z[i] * m[1], 1)"]
)
def test_the_labels_of_rows_are_no_switches(each):
    text = f"model {{ for (k in 1:3) {{ m[k] ~ dnorm(k, 1) }}; for (i in 1:40) {{ {each} }} }}"
    assert METHOD not in methods(text, {"a": CONSTANTS["a"], "y": np.linspace(0, 4, 40)})["z"]


@pytest.mark.parametrize(("count", "switch"), [("dpois(rate)", False), ("dbin(rate / 9, 1)", True)])
def test_counts_that_merely_multiply_a_rate_are_no_switches(count, switch):
    text = f"""model {{ rate ~ dunif(1, 8); for (j in 1:2) {{ b[j] ~ dnorm(0, 1) }}
        for (t in 1:3) {{ n[t] ~ {count}; y[t] ~ dpois(1 + n[t] * exp(b[1] + t * b[2])) }} }}"""
    assert (METHOD in methods(text, {"y": [9, 12, 10]})["n"]) == switch


def test_a_small_count_does_not_switch_its_own_prior():
    text = "model { q ~ dbeta(1, 1); g ~ dbin(q, 2); h ~ dbin(q, 2); y ~ dnorm(g * h, 1) }"
    assert METHOD not in methods(text, {"y": 1})["g"]


@pytest.mark.parametrize("spelling", ["b[j] ~ dnorm(0, 1.0E-4); used[j] <- ifelse(g[j], b[j], 0)",
                                      "used[j] ~ dnorm(0, g[j] * 1.0E-4 + (1 - g[j]) * 1.0E8)"])  # fmt: skip
def test_inclusion_probabilities_of_eight_predictors(spelling):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(120, 8))
    y = x @ [1, 0.33, 0.28, 0, 0, 0, 0, -0.6] + rng.normal(size=120)
    text = f"""model {{ for (i in 1:120) {{ y[i] ~ dnorm(inprod(x[i,], used), 1) }}
                        for (j in 1:8) {{ g[j] ~ dbern(share); {spelling} }}; share ~ dbeta(1, 1) }}"""
    models = np.array(list(itertools.product([0, 1], repeat=8)))
    evidence = [stats.multivariate_normal(cov=np.eye(120) + 1e4 * (x * g) @ x.T).logpdf(y) for g in models]
    exact = special.softmax(evidence + special.betaln(1 + models.sum(axis=1), 9 - models.sum(axis=1))) @ models
    fit = jags(text, {"x": x, "y": y}, ["g"], seed=1)
    assert fit.converged and ((exact > 0.1) & (exact < 0.9)).any()
    np.testing.assert_allclose(fit.mean["g"], exact, atol=0.08)


@pytest.mark.parametrize("groups", [12, 40])
@pytest.mark.parametrize("spelling", ["e[j] ~ dnorm(0, 0.01); used[j] <- w * e[j]",
                                      "used[j] ~ dnorm(0, ifelse(w, 0.01, 1.0E8))"])  # fmt: skip
def test_one_indicator_switches_a_whole_set_of_effects(spelling, groups):
    # Each group's mean is as likely with its effect as without, so the indicator keeps its prior.
    mean = np.sqrt(np.log(801) / (8 - 1 / 100.125))
    y = np.tile([mean - 1, mean + 1], (groups, 4)) * np.resize([1, -1], groups)[:, None]
    text = (
        f"model {{ w ~ dbern(0.4); for (j in 1:J) {{ {spelling}; for (i in 1:8) {{ y[j, i] ~ dnorm(used[j], 1) }} }} }}"
    )
    fit = jags(text, {"y": y, "J": groups}, ["w"], seed=1)
    assert fit.converged
    assert_mean(fit, "w", 0.4)


def test_a_continuous_change_point_visits_both_of_its_places():
    y = np.random.default_rng(1).normal(np.repeat([0, 2, 0, 2], 30))
    text = """model { for (i in 1:120) { y[i] ~ dnorm(ifelse(i <= c, early, late), 1) }
                      c ~ dunif(1, 120); early ~ dnorm(0, 0.01); late ~ dnorm(0, 0.01) }"""
    k = np.arange(1, 120)
    sides = [(k, np.cumsum(y)[:-1]), (120 - k, y.sum() - np.cumsum(y)[:-1])]
    evidence = sum(0.5 * total**2 / (n + 0.01) - 0.5 * np.log(n + 0.01) for n, total in sides)
    fit = jags(text, {"y": y}, ["c"], seed=1)
    assert fit.converged
    assert_mean(fit, "c", special.softmax(evidence) @ (k + 0.5))


def test_a_logistic_coefficient_with_a_vague_prior_comes_and_goes():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2, 150))
    y = rng.random(150) < special.expit(0.75 * x[0])
    text = """model { for (i in 1:150) { y[i] ~ dbern(ilogit(g[1] * b[1] * x[1, i] + g[2] * b[2] * x[2, i])) }
                      for (j in 1:2) { g[j] ~ dbern(0.5); b[j] ~ dnorm(0, 1.0E-5) } }"""
    b = np.linspace(-2, 2, 201)
    like = special.log_expit(np.where(y, 1, -1) * (b[:, None, None] * x[0] + b[:, None] * x[1])).sum(axis=2)
    weights = np.exp(like - like.max())
    cell = stats.norm.pdf(0, 0, 1e5**0.5) * (b[1] - b[0])
    masses = np.array(
        [weights[100, 100], cell * weights[100].sum(), cell * weights[:, 100].sum(), cell**2 * weights.sum()]
    )
    fit = jags(text, {"x": x, "y": y}, ["g"], seed=1)
    assert fit.converged and fit.mean["g"][0] == pytest.approx(masses[2:].sum() / masses.sum(), abs=0.06)


def test_a_change_in_a_poisson_rate_near_the_end_beats_a_lesser_one_in_the_middle():
    rng = np.random.default_rng(1)
    y = rng.poisson(np.repeat([3.0, 5.0, 25.0], [250, 235, 15]))
    text = """model { for (i in 1:500) { y[i] ~ dpois(ifelse(i <= k, early, late)) }
                      k ~ dcat(even); early ~ dgamma(1, 0.1); late ~ dgamma(1, 0.1) }"""
    fit = jags(text, {"y": y, "even": np.ones(500)}, ["k", "late"], inits={"k": 250}, seed=1)
    assert fit.converged and fit.mean["k"] == pytest.approx(485, abs=0.5)


@pytest.mark.parametrize(
    "spelling",
    [
        "ifelse(x[i] > limit, 0.9, 0.1)",
        "ifelse(over[i], 0.9, 0.1)",
        "0.1 + 0.8 * over[i]",
        "0.5 + 0.4 * abs(x[i] - limit) / (x[i] - limit)",
    ],
)
def test_no_spelling_of_a_threshold_passes_for_smooth(spelling):
    each = f"over[i] <- step(x[i] - limit); y[i] ~ dbern({spelling})"
    text = f"model {{ limit ~ dnorm(0, 1); for (i in 1:3) {{ {each} }} }}"
    assert "smooth" in Model(text, {"x": CONSTANTS["x"], "y": [0, 1, 1]}).samplers.declined["hmc"]
