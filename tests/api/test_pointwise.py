import numpy as np
import pytest
from api.examples import EXAMPLES, LINE, LINE_DATA, VECTORS, VECTORS_DATA, X, Y
from scipy import stats

from pyjags_lite import ModelError, jags
from pyjags_lite.api import run

SHORT = {"seed": 1, "n_iter": 1000, "warn": False}


def test_log_likelihood_is_scipys():
    y = np.where(np.arange(20) == 3, np.nan, Y)
    fit = jags(LINE, LINE_DATA | {"y": y}, ["a", "b", "tau"], **SHORT)
    a, b, tau = (fit.sims.list[name][:, None] for name in ("a", "b", "tau"))
    np.testing.assert_allclose(fit.log_likelihood().list["y"], stats.norm.logpdf(y, a + b * X, tau**-0.5))
    assert "y[4]" not in fit.log_likelihood().names


def test_a_multivariate_node_has_one_log_likelihood():
    y = VECTORS_DATA["y"]
    fit = jags(VECTORS, VECTORS_DATA, **SHORT)
    expected = stats.multivariate_normal.logpdf(y, fit.sims.list["a"][-1], np.linalg.inv(fit.sims.list["P"][-1]))
    np.testing.assert_allclose(fit.log_likelihood().list["y"][-1], expected)
    assert fit.predict("y").shape == (1500, 10, 2)


@pytest.mark.filterwarnings("ignore::pyjags_lite.ModelWarning")
@pytest.mark.parametrize("name", EXAMPLES)
def test_nothing_depends_on_what_was_saved(name, monkeypatch):
    monkeypatch.setattr(run, "_BLOCK_CELLS", 20_000)
    code, data, sampler = EXAMPLES[name]
    options = SHORT | {"sampler": sampler, "n_thin": 3}
    full, bare = jags(code, data, **options).update(50), jags(code, data, [], **options).update(50)
    observed = next(iter(full.observed))
    np.testing.assert_allclose(bare.log_likelihood().array, full.log_likelihood().array, rtol=1e-12)
    np.testing.assert_allclose(-2 * bare.log_likelihood().array.sum(axis=2).T, full.deviance)
    np.testing.assert_allclose(bare.run.deviance(), full.deviance)
    np.testing.assert_allclose(bare.predict(observed), full.predict(observed), rtol=1e-12)
    pointwise, waic = full.log_likelihood().matrix, bare.waic(conditional=True)
    np.testing.assert_allclose(waic.p_i, pointwise.var())
    np.testing.assert_allclose(waic.elpd_i, np.log(np.exp(pointwise).mean()) - pointwise.var())


def test_a_models_own_deviance_variable_is_not_the_deviance():
    fit = jags("model { y ~ dnorm(a, 1); a ~ dnorm(0, 1); deviance <- a }", {"y": 1}, "deviance", **SHORT)
    np.testing.assert_allclose(fit.deviance.ravel(), -2 * stats.norm.logpdf(1, fit.sims.list["deviance"]))


def test_a_replay_that_gives_other_draws_is_refused():
    fit = jags(LINE, LINE_DATA, ["a"], **SHORT)
    fit.run.record.values[1, 300, 0] += 1e-9
    with pytest.raises(ModelError, match="needs the draws of b, tau, which were not saved"):
        fit.log_likelihood()


def test_replicates_follow_each_draws_parameters():
    fit = jags(LINE, LINE_DATA, ["mu", "tau"], **SHORT)
    scores = (fit.predict("y") - fit.sims.list["mu"]) * np.sqrt(fit.sims.list["tau"])[:, None]
    assert stats.kstest(scores.ravel(), "norm").pvalue > 1e-4


@pytest.mark.parametrize(
    ("likelihood", "divergence"),
    [
        ("dnorm(a, 2)", lambda a, b: (a - b) ** 2),
        ("dpois(a)", lambda a, b: a * np.log(a / b) + b - a),
        ("dexp(a)", lambda a, b: np.log(a / b) + b / a - 1),
    ],
)
def test_pd_is_the_mean_divergence_between_chains(likelihood, divergence):
    fit = jags(
        f"model {{ for (i in 1:5) {{ y[i] ~ {likelihood} }}; a ~ dgamma(2, 1) }}", {"y": [1, 2, 4, 1, 3]}, seed=1
    )
    a, shares = fit.sims.list["a"].reshape(3, -1), fit.run.penalty()
    exact = np.mean([divergence(a[j], a[k]) for j in range(3) for k in range(3) if j != k])
    # A share's noise is that of a mean of 3,000 terms whose sd is at most about three times their mean.
    assert abs(shares.mean() / exact - 1) < 4 * 3 / np.sqrt(3000 * 5) and fit.pd() == shares.sum()


@pytest.mark.parametrize(
    ("code", "chains", "words"),
    [
        ("model { y ~ dnorm(a, 1); a ~ dnorm(0, 1) }", 1, "at least two"),
        ("model { y ~ dunif(0, a); a ~ dexp(1) }", 2, "pD is infinite, because the values that y can take"),
    ],
)
def test_pd_says_when_it_is_undefined(code, chains, words):
    with pytest.raises(ModelError, match=words):
        jags(code, {"y": 1}, n_chains=chains, **SHORT).pd()
