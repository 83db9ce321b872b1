"""Separate modes get their right weights, by jumps where the search finds them and by tempering where it cannot."""

import numpy as np
import pytest
from samplers.geweke import LIMIT, in_succession, with_idle_children
from samplers.test_hard_posteriors import assert_mean
from samplers.test_invariance import insist_on
from scipy import special

from pyjags_lite import Model, jags, load
from pyjags_lite.samplers import tempering
from pyjags_lite.samplers.modes import jump, search
from pyjags_lite.storage import archive

TWO_MODES = "x ~ dnormmix(c(0, 12), c(1, 0.2), c(0.7, 0.3)); t ~ dgamma(4, 4); for (j in 1:2) { e[j] ~ dnorm(0, t) }"
LEAVES = ["x", "e[1]", "e[2]"]


def test_jumps_keep_the_joint_distribution():
    assert "jumps between modes" in Model(*with_idle_children(TWO_MODES, {}, LEAVES)).samplers["x"]
    assert in_succession(TWO_MODES, {}, LEAVES, "auto") < LIMIT


def test_jumps_within_a_gibbs_sweep_keep_the_joint_distribution(monkeypatch):
    insist_on(monkeypatch, "gibbs_with_mode_jumps")
    labelled = f"{TWO_MODES}; for (j in 1:8) {{ k[j] ~ dbern(ilogit(x - 6)) }}"
    leaves = [*LEAVES, *(f"k[{j}]" for j in range(1, 9))]
    samplers = Model(*with_idle_children(labelled, {}, leaves)).samplers
    assert "jumps between modes" in samplers["x"] and "NUTS" not in samplers["x"]
    assert in_succession(labelled, {}, leaves, "auto") < LIMIT


def test_a_chain_that_jumps_also_moves_singly_so_that_no_narrow_mode_holds_it():
    plan = Model(*with_idle_children(TWO_MODES, {}, LEAVES)).ensemble.compiled.candidates[0].plan
    assert [update.method for update in plan.updates] == ["jumps between modes", "NUTS", "slice"]


def test_only_plans_that_jump_compete():
    declined = Model(*with_idle_children(TWO_MODES, {}, LEAVES)).samplers.declined
    assert "gibbs with mode jumps" not in declined
    assert declined["gibbs"] == declined["hmc"] == "it would stay in one of several modes, and so seem to mix better"


def test_a_jump_without_its_jacobian_is_caught(monkeypatch):
    right = jump.ModeJump.__init__

    def careless(self, modes):
        right(self, modes)
        self.log_volumes[:] = 0.0

    monkeypatch.setattr(jump.ModeJump, "__init__", careless)
    assert in_succession(TWO_MODES, {}, LEAVES, "auto") > LIMIT


@pytest.mark.parametrize("degrees", [0, 45, 120])
def test_two_modes_in_any_direction(degrees):
    text = """model { a ~ dnorm(0, 1.0E-4); b ~ dnorm(0, 1.0E-4); along <- c * a + s * b; far <- step(along - 22.5)
                      y[1] ~ dnorm((along - 5) * (along - 40), 0.01); y[2] ~ dnorm(c * b - s * a, 1) }"""
    data = {"c": np.cos(np.radians(degrees)), "s": np.sin(np.radians(degrees)), "y": [0, 0]}
    assert_mean(jags(text, data, ["far"], seed=1), "far", special.expit(-5e-5 * (40**2 - 5**2)))


def test_a_conjugate_model_is_searched_if_its_prior_conflicts_with_its_data():
    text = """model { for (i in 1:60) { y[i] ~ dnorm(m, t) }
                      m ~ dnorm(0, 1); t ~ dgamma(0.001, 0.001); far <- step(m - 12) }"""
    y, m = np.resize([-1, 1], 60), np.linspace(-6, 30, 7201)
    assert Model(text, {"y": y + 2}).ensemble.compiled.analysis.modes is None
    exact = special.softmax(-0.5 * m**2 - 30.001 * np.log(0.001 + 30 * (1 + (m - 18.5) ** 2)))[m > 12].sum()
    assert 0.1 < exact < 0.9
    assert_mean(jags(text, {"y": y + 18.5}, ["far"], seed=1), "far", exact)


def test_a_conjugate_model_that_is_only_slow_to_leave_its_start_is_not_searched():
    text = """model { m ~ dnorm(0, 1.0E-6); between ~ dgamma(0.001, 0.001); within ~ dgamma(0.001, 0.001)
      for (j in 1:30) { u[j] ~ dnorm(m, between); for (i in 1:5) { y[j, i] ~ dnorm(u[j], within) } } }"""
    y = np.random.default_rng(1).normal(np.linspace(220, 260, 30)[:, None], 6, (30, 5))
    assert Model(text, {"y": y}).ensemble.compiled.analysis.modes is None


@pytest.mark.filterwarnings("ignore:.*is read as in WinBUGS")
def test_a_model_with_a_cut_is_not_searched():
    text = "model { a ~ dt(0, 1, 4); x ~ dt(a, 1, 4); c <- cut(a); b ~ dt(c, 1, 4); y ~ dt(b, 1, 4) }"
    assert Model(text, {"x": 1, "y": 2}).ensemble.compiled.analysis.modes is None


def test_three_modes():
    text = "model { x ~ dnormmix(c(-20, 3, 60), c(1, 9, 0.1), c(2, 5, 3)); y ~ dnorm(x, 1.0E-10) }"
    assert_mean(jags(text, {"y": 0}, seed=1), "x", -4 + 1.5 + 18)


def test_a_fit_that_is_tuned_again_still_jumps(tmp_path):
    text = "model { x ~ dnormmix(c(0, 30), c(1, 1), c(0.8, 0.2)); y ~ dnorm(x, 1.0E-10) }"
    jags(text, {"y": 0}, seed=1).save(file := tmp_path / "fit.npz")
    texts, arrays = archive.read(file)
    archive.write(file, texts | {name: array for name, array in arrays.items() if "/tuning/" not in name})
    shares = (np.asarray(load(file).update(8000).sims.list["x"]).reshape(3, -1)[:, -8000:] > 15).mean(axis=1)
    np.testing.assert_allclose(shares, 0.2, atol=0.07)


def test_exchanged_labels_are_one_mode():
    y = np.random.default_rng(1).normal(np.repeat([0, 6], 30))
    text = (
        "model { for (i in 1:60) { y[i] ~ dnormmix(m, c(1, 1), c(1, 1)) }; for (k in 1:2) { m[k] ~ dnorm(3, 0.01) } }"
    )
    model = Model(text, {"y": y})
    assert model.samplers.declined["mode jumps"] == "the search found one mode"
    assert model.ensemble.compiled.analysis.modes.exchanged.all()


@pytest.mark.slow
def test_the_parameters_of_a_large_observed_normal_are_searched():
    text = """model { a ~ dnorm(0, 0.01); t ~ dgamma(2, 2); for (i in 1:40) { m[i] <- (a - 1) * (a + 5) * (a * a + 1) }
                      y ~ dmnorm(m, t * P); far <- step(-2 - a) }"""
    fit = jags(text, {"P": np.eye(40) + 0.01, "y": np.resize([-1, 1], 40)}, ["far"], seed=1)
    assert_mean(fit, "far", special.expit(np.log(2 / 26) - 0.005 * 24))


@pytest.mark.parametrize(("searched", "sampled", "made"), [(1e4, 1e2, True), (1e8, 1e8, True), (1e6, 1e4, False)])
def test_a_search_is_skipped_only_if_it_would_be_noticed_and_cost_more_than_warm_up(searched, sampled, made):
    assert search.affordable(4, searched, sampled) == made


TEMPERED = "m ~ dnorm(0, 1); k ~ dbin(0.4, 3); y ~ dnorm(m * m + k, 2)"


def test_tempering_keeps_the_joint_distribution():
    assert in_succession(TEMPERED, {}, ["y"], "tempering", draws=4000) < LIMIT


def test_tempering_reaches_modes_that_have_no_gradient():
    text = """model { x ~ dunif(0, 100); y ~ dnorm(min(abs(round(x) - 10), abs(round(x) - 80) + 0.1), 100)
                      far <- step(x - 50) }"""
    assert_mean(jags(text, {"y": 0}, ["far"], sampler="tempering", seed=1), "far", special.expit(-0.5))


def test_exchanges_that_are_always_accepted_are_caught(monkeypatch):
    monkeypatch.setattr(tempering, "accepts", lambda change: change == change)
    monkeypatch.setattr(tempering, "_iterate", tempering.Driver(tempering._iterate._body))
    fit = jags(
        "model { m ~ dnorm(0, 0.01); y ~ dnorm(m, 100) }",
        {"y": 1},
        sampler="tempering",
        n_iter=2000,
        seed=1,
        warn=False,
    )
    assert fit.sd["m"] > 0.12
