"""A censored row is scored by the probability of its interval, however it is written."""

import json

import numpy as np
import pytest
from scipy import stats
from scoring.fitting import columns, fitted, summed

from pyjags_lite import Model, ModelError, ModelWarning, load
from pyjags_lite.engine.monitor import JAGS_DEVIANCE
from pyjags_lite.results import Fit, compare
from pyjags_lite.storage import archive

pytestmark = pytest.mark.filterwarnings("ignore:The model does not use")

NAN, INF = np.nan, np.inf
T = np.array([0.4, NAN, 1.3, NAN, NAN, 2.2])
LOW, HIGH = np.array([0, 0, 0, 1, 3, 0]), np.array([9e9, 1, 9e9, 3, 9e9, 9e9])
DATA = {"t": T, "k": [0, 0, 1, 1, 2, 1], "low": LOW, "high": HIGH}
PRIOR = "; m ~ dnorm(0, 1)"
FLAGGED = "for (i in 1:6) { t[i] ~ dlnorm(m, 1); k[i] ~ dinterval(t[i], c(1, 3)) }" + PRIOR


def log_mass(distribution, low, high):
    return np.log(distribution.cdf(high) - distribution.cdf(low))


def assert_scores(fit, expected):
    np.testing.assert_allclose(fit.log_likelihood().matrix, expected, rtol=1e-8)
    np.testing.assert_allclose(summed(fit), expected, rtol=1e-8)
    np.testing.assert_allclose(fit.deviance.ravel(), -2 * expected.sum(axis=1))


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize(
    "rows",
    [
        "t[i] ~ dlnorm(m, 1); k[i] ~ dinterval(t[i], c(1, 3))",
        "t[i] ~ dlnorm(m, 1) C(low[i], high[i])",
        "t[i] ~ dlnorm(m, 1) I(low[i], high[i])",
        "t[i] ~ dlnorm(m, 1); one[i] ~ dinterval(t[i], low[i]); zero[i] ~ dinterval(t[i], high[i])",
        "t[i] ~ dlnorm(m, 1); u[i] <- 1 - 2 * log(t[i]); j[i] ~ dinterval(u[i], 1 - 2 * log(c(3, 1)))",
    ],
)
def test_left_right_and_interval_censoring(rows, sampler):
    data = DATA | {"one": np.ones(6), "zero": np.zeros(6), "j": 2 - np.array(DATA["k"])}
    fit = fitted(f"for (i in 1:6) {{ {rows} }}" + PRIOR, data, ["m"], sampler=sampler)
    law = stats.lognorm(1, scale=np.exp(*columns(fit, "m")))
    assert_scores(fit, np.where(np.isnan(T), log_mass(law, LOW, HIGH), law.logpdf(T)))
    assert fit.log_likelihood().names == [f"t[{i}]" for i in range(1, 7)]


def test_a_truncated_parent_is_renormalised():
    fit = fitted(FLAGGED.replace("dlnorm(m, 1)", "dnorm(m, 1) T(0.2, 4)"), DATA)
    law = stats.norm(*columns(fit, "m"))
    each = np.where(np.isnan(T), log_mass(law, np.maximum(LOW, 0.2), np.minimum(HIGH, 4)), law.logpdf(T))
    assert_scores(fit, each - log_mass(law, 0.2, 4))


@pytest.mark.parametrize(
    ("rows", "y", "least", "most"),
    [
        ("n[i] ~ dpois(r); y[i] ~ dinterval(n[i], c(12, 20))", [0, 1, 2], [0, 13, 21], [12, 20, INF]),
        ("n[i] ~ dpois(r) C(y[i], y[i] + 4)", [10, 15, 20], [10, 15, 20], [14, 19, 24]),
        ("n[i] ~ dpois(r); y[i] ~ dround(n[i], -1)", [10, 20, 30], [6, 15, 26], [14, 25, 34]),
    ],
)
def test_counts_have_inclusive_limits(rows, y, least, most):
    fit = fitted(f"for (i in 1:3) {{ {rows} }}; r ~ dunif(15, 22)", {"y": y})
    assert_scores(fit, log_mass(stats.poisson(*columns(fit, "r")), np.array(least) - 1, most))


def test_two_sets_of_flags():
    fit = fitted(FLAGGED + "; x ~ dnorm(m, 1); y ~ dround(x, 0)", DATA | {"y": 1})
    expected = log_mass(stats.norm(fit.sims.list["m"]), 0.5, 1.5)
    np.testing.assert_allclose(fit.log_likelihood().list["y"], expected)


def test_rounded_data():
    y = np.array([0.1, -0.7, 1.2])
    fit = fitted("for (i in 1:3) { x[i] ~ dnorm(m, 1); y[i] ~ dround(x[i], 1) }" + PRIOR, {"y": y})
    assert_scores(fit, log_mass(stats.norm(*columns(fit, "m")), y - 0.05, y + 0.05))


def test_ordered_categories_with_an_unknown_cut_compare_with_their_direct_form():
    rest, data = "; cut[1] <- 0; cut[2] ~ dunif(0.5, 2)" + PRIOR, {"y": [0, 2, 1, 1]}
    fit = fitted("for (i in 1:4) { x[i] ~ dnorm(m, 1); y[i] ~ dinterval(x[i], cut) }" + rest, data)
    ends = np.pad(fit.sims.list["cut"], [(0, 0), (1, 1)], constant_values=(-INF, INF))
    ends[:, 1] = 0
    assert_scores(fit, log_mass(stats.norm(*columns(fit, "m")), ends[:, [0, 2, 1, 1]], ends[:, [1, 3, 2, 2]]))
    assert len(compare([fit, fitted("for (i in 1:4) { y[i] ~ dbin(p, 2) }; p ~ dunif(0, 1)", data)], "dic")) == 2


def test_a_censored_covariate_keeps_its_child():
    y = np.arange(6.0)
    fit = fitted(FLAGGED.replace("}", "; y[i] ~ dnorm(t[i], 1) }"), DATA | {"y": y}, ["m", "t"])
    law = stats.lognorm(1, scale=np.exp(*columns(fit, "m")))
    first = np.where(np.isnan(T), log_mass(law, LOW, HIGH), law.logpdf(T))
    assert_scores(fit, np.hstack([first, stats.norm.logpdf(y, fit.sims.list["t"])]))


@pytest.mark.parametrize("prior", ["m ~ dnorm(0, 1); one ~ dinterval(m, 0)", "m ~ dnorm(a, 1) I(0,); a ~ dnorm(0, 1)"])
def test_a_bound_on_a_parameter_is_not_data(prior):
    fit = fitted(f"y ~ dnorm(m, 1); {prior}", {"y": 1, "one": 1})
    assert_scores(fit, stats.norm.logpdf(1, *columns(fit, "m")))


def test_an_interval_with_no_formula_is_not_passed_over():
    rows = "a[i] ~ dexp(r); b[i] ~ dexp(1); k[i] ~ dinterval(a[i] + b[i], 1); y[i] ~ dpois(r)"
    fit = fitted(f"for (i in 1:2) {{ {rows} }}; r ~ dgamma(9, 9)", {"k": [0, 1], "y": [1, 1]})
    assert "leaving out the data on k" in str(fit)
    with pytest.warns(ModelWarning, match="DIC leaves out the data on k"):
        assert fit.dic > 0
    with pytest.warns(ModelWarning, match="not reliable: the probability of the data on k"):
        fit.waic()


@pytest.mark.parametrize("rows", ["t[i] ~ dexp(r); k[i] ~ dinterval(t[i], 1)", "t[i] ~ dexp(r) C(k[i],)"])
def test_pd_of_one_rate_is_one(rows):
    t = stats.expon.ppf((np.arange(300) + 0.5) / 300, scale=3)
    data = {"t": np.where(t > 1, NAN, t), "k": t > 1}
    fit = fitted(f"for (i in 1:300) {{ {rows} }}; r ~ dgamma(1, 1)", data, ["r"], n_iter=2100, sampler="auto")
    assert fit.pd() == pytest.approx(1, abs=0.15)  # its Monte Carlo error is about 0.04


def test_fits_are_compared_only_on_the_same_intervals():
    flagged, bounded = fitted(FLAGGED, DATA), "for (i in 1:6) { t[i] ~ dlnorm(m, 1) C(low[i], high[i]) }" + PRIOR
    assert len(compare([flagged, fitted(bounded, DATA)], "dic")) == 2
    for other in (
        fitted(bounded, DATA | {"low": LOW / 2}),
        fitted("for (i in 1:6) { t[i] ~ dlnorm(m, 1) }" + PRIOR, DATA),
    ):
        with pytest.raises(ModelError, match="do not observe the same t"):
            compare([flagged, other], "dic")


def saved_without_censored_rows(path, names):
    """As the first release saved it."""
    model = Model(f"model {{ {FLAGGED} }}", DATA, seed=1, n_chains=2)
    fit = model.sample(60, [*names, JAGS_DEVIANCE])
    fit.save(path)
    texts, arrays = archive.read(path)
    about = json.loads(texts["run.json"]) | {"names": [*names, "deviance"]}
    del about["deviance_has_censored"], about["caveats"]
    archive.write(path, texts | arrays | {"run.json": json.dumps(about)})
    return fit


def test_an_older_fit_keeps_its_draws_and_gains_the_right_dic(tmp_path):
    before = saved_without_censored_rows(tmp_path / "old.npz", ["m"])
    load(tmp_path / "old.npz").update(20).save(tmp_path / "longer.npz")
    fit = load(tmp_path / "longer.npz")
    np.testing.assert_array_equal(fit.sims.array[:60], before.sims.array)
    law = stats.lognorm(1, scale=np.exp(*columns(fit, "m")))
    np.testing.assert_allclose(fit.sims.list["deviance"], -2 * np.nansum(law.logpdf(T), axis=1))
    assert_scores(fit, np.where(np.isnan(T), log_mass(law, LOW, HIGH), law.logpdf(T)))


def test_a_checkpoint_of_wholly_censored_data_without_a_deviance_carries_on(tmp_path):
    body = "x ~ dnorm(m, 1); y ~ dround(x, 0)" + PRIOR
    before = fitted(body, {"y": 1}, checkpoint=tmp_path / "run", dic=False)
    assert fitted(body, {"y": 1}, checkpoint=tmp_path / "run").dic == before.dic


def test_an_older_fit_that_cannot_be_scored_prints_and_refuses_a_dic(tmp_path):
    run = saved_without_censored_rows(tmp_path / "old.npz", []).run
    fit = Fit(type(run)(run.model, run.record, None, run.ends, run.ends))
    assert "DIC is not available" in str(fit)
    with pytest.raises(ModelError, match="needs the draws of m"):
        _ = fit.dic
