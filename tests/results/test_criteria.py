import warnings

import numpy as np
import pytest
from results.fake_run import counts, draws_of, exposures, fit_of, poisson_fit
from scipy import special, stats

from pyjags_lite import ModelError, ModelWarning
from pyjags_lite.results import compare, criteria

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz

FIT = poisson_fit()
OLD_ARVIZ = arviz.__version__.startswith("0.")


@pytest.mark.parametrize("saved", [True, False])
def test_dic_and_its_two_penalties(saved):
    fit = poisson_fit(deviance=saved)
    deviance = fit.run.deviance()
    if saved:
        fit.run.deviance = None
    assert fit.pv == pytest.approx(deviance.var(axis=1, ddof=1).mean() / 2)
    assert fit.dic == pytest.approx(deviance.mean() + fit.pv)
    assert fit.penalised_deviance() == pytest.approx(deviance.mean() + 1)
    assert ("DIC" in str(fit)) is saved


def test_waic_equals_its_definition():
    rows = FIT.log_likelihood().list["y"]
    penalty = rows.var(axis=0, ddof=1)
    np.testing.assert_allclose(FIT.waic().p_i, penalty)
    assert FIT.waic().ic == pytest.approx(-2 * np.sum(special.logsumexp(rows, axis=0, b=1 / len(rows)) - penalty))


@pytest.mark.skipif(not OLD_ARVIZ, reason="ArviZ 1 has no WAIC")
def test_waic_agrees_with_arviz():
    theirs, ours = arviz.waic(FIT.to_arviz()), FIT.waic()
    # ArviZ divides the variance by the number of draws, and not by one less.
    assert theirs.elpd_waic == pytest.approx(ours.elpd + ours.p / 3000, abs=1e-9)


def test_loo_agrees_with_arviz_and_with_exact_refits():
    theirs, ours = arviz.loo(FIT.to_arviz(), pointwise=True), FIT.loo()
    np.testing.assert_allclose(ours.elpd_i, theirs.loo_i if OLD_ARVIZ else theirs.elpd_i, atol=1e-3)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=0.1)
    y, x = counts(), exposures()
    shape, rate = 1 + y.sum() - y, 1 + x.sum() - x
    error = np.sqrt(np.expm1(ours.p_i) / 3000)
    assert (np.abs(ours.elpd_i - stats.nbinom.logpmf(y, shape, rate / (rate + x))) < 5 * error).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("share", [0, 0.003, 0.02, 0.045, 0.5, 0.99])
def test_loo_of_a_likelihood_with_two_values(share):
    values = np.where(np.random.default_rng(0).random((3, 1000, 1)) < share, -3.0, -1.0)
    found = criteria.loo(draws_of(y=values))
    assert found.elpd == pytest.approx(-np.log(np.exp(-values).mean()))
    assert not found.warning


@pytest.mark.parametrize("spread", [0, 1e4])
def test_loo_doubts_a_weight_that_one_draw_holds(spread):
    values = -spread * np.random.default_rng(0).exponential(size=(3, 1000, 1))
    values[0, 0] -= 50
    found = criteria.loo(draws_of(y=values))
    assert np.isfinite(found.elpd)
    assert "Pareto k" in found.warning


@pytest.mark.parametrize(("criterion", "words"), [("waic", "p_waic is above 0.4"), ("loo", "Pareto k is above 0.7")])
def test_an_outlier_is_named(criterion, words):
    y = counts()
    y[-1] = 200
    with pytest.warns(ModelWarning, match=rf"{words} for y\[32\]"):
        getattr(poisson_fit(y), criterion)()


@pytest.mark.parametrize("criterion", [lambda draws: criteria.waic([draws]), criteria.loo])
def test_undefined_criteria(criterion):
    values = np.zeros((3, 100, 2))
    with pytest.raises(ModelError, match="has none"):
        criterion(draws_of(y=values[:, :, :0]))
    with pytest.raises(ModelError, match="at least"):
        criterion(draws_of(y=values[:1, :1]))
    values[1, 5, 1] = -np.inf
    with pytest.raises(ModelError, match=r"y\[2\] is not finite"):
        criterion(draws_of(y=values))


@pytest.mark.filterwarnings("ignore::pyjags_lite.ModelWarning")
def test_compare():
    flat = poisson_fit(x=np.ones(32))
    for criterion in ("dic", "waic", "loo"):
        table = compare({"flat": flat, "slope": FIT}, criterion)
        assert table.index.tolist() == ["slope", "flat"]
    difference = flat.loo().elpd_i - FIT.loo().elpd_i
    expected = [[0, 0], [difference.sum(), np.sqrt(32) * difference.std(ddof=1)]]
    np.testing.assert_allclose(table[["elpd_diff", "se_diff"]], expected)
    with pytest.raises(ModelError, match="do not observe the same y"):
        compare([FIT, poisson_fit(counts() + 1)])


def test_arviz_groups_with_a_missing_observation():
    y = counts()
    y[3] = np.nan
    fit = poisson_fit(y)
    data = fit.to_arviz()
    np.testing.assert_array_equal(data.posterior["mu"].sel(mu_dim_0=2).values.ravel(), fit.sims.matrix["mu[2]"])
    np.testing.assert_array_equal(data.posterior_predictive["y"].values.reshape(-1, 32), fit.predict("y"))
    np.testing.assert_array_equal(data.observed_data["y"], y)
    assert data.log_likelihood["y"].shape == (3, 1000, 31)
    assert float(arviz.rhat(data)["rate"]) == pytest.approx(fit.summary.loc["rate", "rhat"])


def test_arviz_without_data_and_with_its_own_names():
    values = np.random.default_rng(0).normal(size=(2, 10))
    assert set(fit_of(draw=values, a=values).to_arviz().posterior.data_vars) == {"draw_", "a"}


@pytest.mark.parametrize("draws", [101, 1000])
def test_smoothing_many_rows_at_once_is_arvizs(draws):
    from arviz_stats.base import array_stats

    from pyjags_lite.diagnostics import ess_mean

    rng = np.random.default_rng(1)
    noise = rng.normal(size=(2, draws, 24))
    for k in range(1, draws):  # each row has its own autocorrelation, and so its own length of tail
        noise[:, k] += np.linspace(0, 0.9, 24) * noise[:, k - 1]
    values = np.concatenate([-((1 + 0.4 * noise) ** 2) / 2, -np.exp(0.3 * noise), np.tanh(noise)], axis=2)
    found = criteria.loo(draws_of(y=values))
    for k, share in enumerate(np.minimum(ess_mean(np.exp(values)) / (2 * draws), 1)):
        weights, shape = array_stats.psislw(values[:, :, k].ravel(), r_eff=share)
        expected = special.logsumexp(weights + values[:, :, k].ravel()), float(shape)
        assert (found.elpd_i[k], found.pareto_k[k]) == pytest.approx(expected, abs=1e-7)
