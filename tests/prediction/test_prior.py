"""Runs from the prior, and priors under posteriors, against the priors' own formulas."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from prediction.fitting import assert_standard_normal, draws, fitted
from scipy import stats

from pyjags_lite import ModelError, ModelWarning, load
from pyjags_lite.results import plots

LINE = "for (i in 1:n) { mu[i] <- a + b * x[i]; y[i] ~ dnorm(mu[i], 1) }; a ~ dnorm(3, 1); b ~ dnorm(0, 1)"
DATA = {"n": 4, "x": np.arange(4.0), "y": [50, 60, np.nan, 80]}


def test_the_observations_are_drawn_and_not_seen(tmp_path):
    fitted(LINE, DATA, ["a", "mu"], prior_only=True, dic=True).save(tmp_path / "prior.npz")
    prior = load(tmp_path / "prior.npz")
    a, b, mu = draws(prior.add("b"), "a", "b", "mu")
    np.testing.assert_allclose(mu, a + b * DATA["x"])
    assert_standard_normal(np.hstack([a - 3, b, prior.predict("y") - mu]))
    np.testing.assert_allclose(prior.predict("mu", {"x": [7, 8]}), a + b * [7, 8])
    assert prior.ppc("y", np.mean).at_least == 0 and "from the prior" in repr(prior)
    assert np.array_equal(prior.observed["y"], DATA["y"], equal_nan=True)
    assert abs(prior.update(100).mean["a"] - 3) < 0.2 and prior.model.refit({"y": [1, 2, 3, 4]}).prior_only


PRIOR = "; m ~ dnorm(0, 1)"
CASES = {
    "a data block": ("data { z <- log(y) } model { z ~ dnorm(m, 1)" + PRIOR + "}", {"y": 1e9}),
    "a transformation": ("z <- log(y); z ~ dnorm(m, 1)" + PRIOR, {"y": 1e9}),
    "dinterval": ("over ~ dinterval(z, 9); z ~ dnorm(m, 1)" + PRIOR, {"over": 1}),
    "C(,)": ("z ~ dnorm(m, 1) C(limit,)" + PRIOR, {"limit": 9}),
    "a total": ("y[1:2] ~ dmulti(c(ilogit(m), ilogit(-m)), sum(y[])); z ~ dnorm(m, 1)" + PRIOR, {"y": [90, 0]}),
}


@pytest.mark.slow
@pytest.mark.parametrize(("code", "data"), CASES.values(), ids=CASES)
def test_no_kind_of_observation_is_seen(code, data):
    m, z = draws(fitted(code, data, ["m", "z"], prior_only=True), "m", "z")
    assert_standard_normal(np.hstack([m, z - m]))


@pytest.mark.slow
def test_a_constraint_is_part_of_the_prior():
    code = "y ~ dnorm(m, 100); positive ~ dinterval(m, 0)" + PRIOR
    prior = fitted(code, {"y": 5, "positive": 1}, ["m"], prior_only=True, n_iter=4000)
    assert abs(prior.mean["m"] - np.sqrt(2 / np.pi)) < 4 * prior.summary["mcse"]["m"]


def test_what_cannot_be_drawn_is_refused_and_tricks_are_named(tmp_path):
    with pytest.raises(ModelError, match="m has an improper prior"):
        fitted("y ~ dnorm(m, 1); m ~ dflat()", {"y": 1}, prior_only=True)
    with pytest.warns(ModelWarning, match="zero is left out"):
        fitted("zero ~ dpois(m^2)" + PRIOR, {"zero": 0}, prior_only=True, checkpoint=tmp_path / "run")
    with pytest.raises(ModelError, match="only one of them is prior_only"):
        fitted("zero ~ dpois(m^2)" + PRIOR, {"zero": 0}, checkpoint=tmp_path / "run")


def test_priors_are_drawn_at_their_true_heights():
    code = "y ~ dnorm(m + flat, 4); w ~ dnorm(m, 4); m ~ dnorm(0, 1) T(-1,); twice <- 2 * m; flat ~ dflat()"
    fit = fitted(code, {"y": 1, "w": 0.5}, ["m", "twice", "flat"])
    axes = plots.prior_posterior(fit, "m", "twice", "flat", ax=Figure().subplots(3))
    for ax, scale, error in zip(axes, (1, 2), (1e-9, 0.04), strict=False):
        x, height = ax.collections[0].get_paths()[0].vertices.T
        chosen = (height > 0) & (x > -0.9 * scale)
        exact = stats.truncnorm(-1, np.inf, scale=scale).pdf(x[chosen])
        assert chosen.sum() > 100 and abs(height[chosen] - exact).max() * scale < error
    assert [ax.texts[0].get_text()[:7] for ax in axes] == ["overlap", "overlap", "imprope"]
    assert [ax.get_title() for ax in plots.prior_posterior(fit, ax=Figure().subplots(2))] == ["flat", "m"]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "saved"), [(30, ["m", "y"]), (1001, ["m"])])
def test_only_few_observations_are_saved_unasked_and_a_report_is_made(rows, saved):
    prior = fitted("for (i in 1:length(y)) { y[i] ~ dnorm(m, 1) }" + PRIOR, {"y": np.arange(rows)}, prior_only=True)
    assert list(prior.sims.list) == saved and "from the prior" in prior.report()
    assert_standard_normal(prior.predict("y")[:, :30] - draws(prior, "m"))
