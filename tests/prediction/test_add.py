"""Nodes that are added after a run, against the same run with them saved, and against their exact distributions."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from prediction.fitting import assert_bernoulli, assert_standard_normal, draws, fitted
from scipy.special import expit

from pyjags_lite import ModelError, load

OCCUPANCY = """for (i in 1:n) { logit(psi[i]) <- a + x[i]; z[i] ~ dbern(psi[i]); y[i] ~ dbin(z[i] * p, 2) }
               a ~ dnorm(0, 1); p ~ dbeta(2, 2); total <- sum(z[])
               first ~ dnorm(a, 1); second ~ dnorm(first, 1); third ~ dnorm(a, 1); fourth ~ dnorm(third, 1)"""
DATA = {"n": 8, "x": np.linspace(-1, 1, 8), "y": np.array([0, 1, 0, 0, 2, 0, 1, 2])}


@pytest.fixture(scope="module")
def fit():
    return fitted(OCCUPANCY, DATA, ["a", "p", "second", "psi[2]"], sampler="auto")


def test_summed_out_states_have_their_distribution_given_each_draw(fit):
    wider = fit.add("z", "psi[1:3]", "total")
    assert list(wider.sims.list) == ["a", "p", "psi", "second", "total", "z"] and "z" not in fit.sims.list
    assert wider.sims.matrix[fit.sims.names].equals(fit.sims.matrix)
    a, p, z, total = draws(wider, "a", "p", "z", "total")
    psi, seen = expit(a + DATA["x"]), DATA["y"] > 0
    np.testing.assert_allclose(draws(wider, "psi"), np.where(np.arange(8) < 3, psi, np.nan))
    assert z[:, seen].all() and np.array_equal(total[:, 0], z.sum(axis=1))
    assert_bernoulli(z[:, ~seen], (psi * (1 - p) ** 2 / (psi * (1 - p) ** 2 + 1 - psi))[:, ~seen])
    assert np.array_equal(fit.add("total").add("z").sims.list["z"], z)
    saved = fit.model.refit({}).sample(5, ["z"])
    assert saved.add("z").sims.names == saved.sims.names


def test_forward_nodes_agree_with_those_saved_and_with_each_other(fit, tmp_path):
    fit.add("fourth").save(tmp_path / "fit.npz")
    a, first, second, third, fourth = draws(
        load(tmp_path / "fit.npz").add("first", "third"), "a", "first", "second", "third", "fourth"
    )
    assert_standard_normal(np.hstack([first - a, second - first, third - a, fourth - third]))


def test_a_wider_fit_is_saved_pickled_and_updated(fit, tmp_path):
    wider = fit.add(["z", "deviance", "fourth"])
    wider.save(tmp_path / "fit.npz")
    for copy in (load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(wider))):
        assert copy.sims.matrix.equals(wider.sims.matrix)
    np.testing.assert_allclose(wider.deviance, fit.deviance)
    longer = load(tmp_path / "fit.npz").update(50)
    assert np.array_equal(longer.sims.array[:400], wider.sims.array) and len(longer.sims.array) == 450
    assert "z[8]" in wider.summary.index and "deviance" in repr(wider)


@pytest.mark.parametrize(("nodes", "words"), [((), "nothing to add"), (("ps",), "Did you mean psi"), ((3,), "names")])
def test_refusals(fit, nodes, words):
    with pytest.raises(ModelError, match=words):
        fit.add(*nodes)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["auto", "baseline"])
def test_unsaved_parameters_are_those_of_the_run(sampler):
    options = {"sampler": sampler, "n_thin": 3}
    full, bare = (fitted(OCCUPANCY, DATA, saved, **options) for saved in (["a", "p", "z", "psi"], ["p"]))
    np.testing.assert_allclose(bare.add("a", "z", "psi").sims.array, full.sims.array, rtol=1e-12)


@pytest.mark.slow
def test_censored_values_are_in_their_intervals():
    code = "for (i in 1:3) { t[i] ~ dexp(r); over[i] ~ dinterval(t[i], 2) }; r ~ dgamma(3, 3)"
    fit = fitted(code, {"t": [1, np.nan, np.nan], "over": [0, 1, 1]}, ["r"], sampler="auto")
    r, t = draws(fit.add("t"), "r", "t")
    assert (t[:, 0] == 1).all() and (t[:, 1:] > 2).all()
    assert_bernoulli((r * (t[:, 1:] - 2) > 1) * 1.0, np.exp(-1))


def test_a_fit_of_the_first_release_gives_what_its_draws_allow():
    old = load(Path(__file__).parents[1] / "api" / "earlier" / "same-meaning.npz")
    assert old.add("y").sims.list["y"].shape[0] == 10 and np.array_equal(old.predict("m", {}), old.sims.list["m"])
