"""What a run tells its user beyond R-hat and ESS, and when it must stay silent."""

import pickle
import warnings

import numpy as np
import pytest

from pyjags_lite import ModelWarning, jags, load
from pyjags_lite.engine import recipe

NOISE = np.random.default_rng(0).normal(size=30)


def fit(body, data, save=None, **options):
    options = {"seed": 1, "n_iter": 2000, "progress": False, "warn": False, "max_time": 60} | options
    return jags(f"model {{ {body} }}", data, save, **options)


def sample_of(prior, y, spread="s^-2", **options):
    return fit(f"for (i in 1:30) {{ y[i] ~ dnorm(m, {spread}) }}; {prior}", {"y": y}, **options)


@pytest.mark.parametrize(
    ("family", "y"),
    [("dnorm(m, s^-2)", 7.0), ("dnorm(m, s^-2)", 0.0), ("dt(m, s^-2, 4)", 2.5), ("dlnorm(m, s^-2)", 3.0)],
)
def test_a_spread_that_collapses_has_not_converged(family, y):
    body = f"for (i in 1:5) {{ y[i] ~ {family} }}; m ~ dnorm(0, 0.01); s ~ dunif(0, 5)"
    result = fit(body, {"y": [y] * 5}, ["m"], dic=False)
    assert not result.converged and "set by" in result.verdict and "s, collapsed" in result.verdict


def test_tied_data_under_a_prior_that_keeps_the_spread_from_0_are_fine():
    assert sample_of("m ~ dnorm(0, 0.01); s ~ dgamma(0.001, 0.001)", np.full(30, 7.0), "s").converged


def test_a_saved_node_that_is_nan_is_named():
    result = fit("m ~ dnorm(0, 1); y ~ dnorm(m, 1); lost <- log(m)", {"y": 0.0}, ["m", "lost"])
    assert "NaN, of lost (" in result.verdict


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize(
    "body",
    [
        "k ~ dpois(2); y ~ dnorm(log(k - 1.5), 1)",
        "k ~ dnorm(1, 1); y ~ dpois(k)",
        "k ~ dunif(0, 2); y ~ dbin(k, 4)",
        "k ~ dpois(2); c[1] <- 0; c[2] <- 1; y ~ dnorm(c[k + 1], 1)",
        "k ~ dnorm(0, 1); x ~ dnorm(0, k); y ~ dnorm(x, 1)",
        "k ~ dunif(-2, 2); V[1, 1] <- 1; V[2, 2] <- 1; V[1, 2] <- k; V[2, 1] <- k"
        "; x[1:2] ~ dmnorm(c(0, 0), V); y ~ dnorm(x[1], 1)",
    ],
)
def test_a_prior_that_is_cut_off_warns(body, sampler):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(body, {"y": 1}, sampler=sampler, warn=True, n_iter=600)
    assert any(x.category is ModelWarning and "depends on k" in str(x.message) for x in caught)


@pytest.mark.parametrize(
    "body",
    [
        "k ~ dnorm(0, 1); y ~ dnorm(ifelse(k > 0, sqrt(k), 0), 1)",
        "k ~ dnorm(0, 1.0E-6); y ~ dbin(exp(k) / (1 + exp(k)), 3)",
        "p[1] ~ dbeta(2, 30); p[2] ~ dbeta(2, 30); p[3] <- 1 - sum(p[1:2]); y ~ dcat(p)",
        "W[1:2, 1:2] ~ dwish(R, 2); R[1, 1] <- 1; R[2, 2] <- 1; R[1, 2] <- 0; R[2, 1] <- 0"
        "; x[1:2] ~ dmnorm(c(0, 0), W); y ~ dnorm(x[1], 1)",
        "p ~ dunif(0, 1); a ~ dbin(p, 6); y ~ dbin(p, 6 - a); b ~ dbin(p, 6 - a - y); one ~ dbern(0.5 + b / 20)",
    ],
)
def test_a_valid_model_is_not_called_invalid(body):
    data = {"y": 1} | ({"one": 1} if "one" in body else {})
    assert "Invalid" not in fit(body, data, sampler="baseline", n_iter=600).verdict


@pytest.mark.parametrize(
    ("prior", "y", "words"),
    [
        ("m ~ dnorm(0, 1.0E-6); s ~ dunif(0, 20)", 60 * NOISE, "s is piled against the upper bound of its prior, 20"),
        ("m ~ dnorm(0, 1.0E-6); s ~ dunif(0, 1)", 9 * NOISE, "s is piled against the upper bound of its prior, 1"),
        ("m ~ dunif(-5, 5); s ~ dunif(0, 100)", NOISE - 7, "m is piled against the lower bound of its prior, -5"),
        ("m ~ dnorm(0, 1000); s ~ dunif(0, 1000)", NOISE + 40, "The prior of m, dnorm(0, 1000), is far"),
        ("m ~ dnorm(0, 1); s <- 1", NOISE + 8, "The prior of m, dnorm(0, 1), is far"),
        ("m ~ dnorm(0, 1); s ~ dunif(0, 10)", NOISE + 1.5, ""),
        ("m ~ dunif(0, 100); s ~ dunif(0.001, 100)", 0.01 * NOISE + 98, ""),
    ],
)
@pytest.mark.parametrize("save", [["m", "s"], ["deviance"]])
def test_notes_on_priors(prior, y, words, save):
    notes = sample_of(prior, y, save=save).run.notes
    assert any(words in note for note in notes) if words else not notes


def test_a_probability_may_pile_up_at_1():
    assert not fit("p ~ dunif(0, 1); y ~ dbin(p, 200)", {"y": 200}).run.notes


def test_switched_labels_are_found_in_the_draws():
    body = """for (i in 1:30) { z[i] ~ dcat(c(1, 1)); y[i] ~ dnorm(m[z[i]], 1) }
        for (k in 1:2) { m[k] ~ dnorm(0, 0.01) }"""
    inits = [{"m": [-4, 4], "z": np.repeat([1, 2], 15)}, {"m": [4, -4], "z": np.repeat([2, 1], 15)}]
    result = fit(body, {"y": NOISE + np.repeat([-4, 4], 15)}, ["m"], inits=inits, n_chains=2, sampler="baseline")
    assert "labels of m[1], m[2] are switched" in result.verdict


TIES = "a ~ dpois(10); b ~ dpois(10); m ~ dnorm(0, 1); x ~ dnorm(m, 1); "


@pytest.mark.parametrize("tie", ["equals(a + b, 20)", "equals(a + 2 * b, 30)", "exp(-50 * abs(a - b))"])
def test_counts_that_can_only_move_together_have_not_converged(tie):
    result = fit(TIES + f"one ~ dbern({tie})", {"one": 1, "x": 0}, ["m"], inits={"a": 10, "b": 10}, sampler="baseline")
    assert not result.converged and "a, b never moved" in result.verdict


@pytest.mark.parametrize("tie", ["equals(a + b, 20) * equals(a, b)", "equals(a + b, 20) * exp(-30 * abs(a - 10))"])
def test_counts_that_the_data_fix_raise_no_alarm(tie):
    assert fit(TIES + f"one ~ dbern({tie})", {"one": 1, "x": 0}, inits={"a": 10, "b": 10}).converged


def test_notes_are_saved_and_print_with_nothing_built(tmp_path, monkeypatch):
    result = sample_of("m ~ dnorm(0, 1.0E-6); s ~ dunif(-2, 2)", 9 * NOISE, "1 / s")
    result.save(tmp_path / "fit.npz")
    assert pickle.loads(pickle.dumps(result)).verdict == result.verdict
    monkeypatch.setattr(recipe, "CompiledModel", None)
    assert str(load(tmp_path / "fit.npz")) == str(result) and "piled" in result.verdict and "cut off" in result.verdict
