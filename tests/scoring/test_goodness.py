"""Discrepancies, residuals and the plug-in pD, against SciPy and against the same quantities written into the model."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special, stats
from scoring.fitting import columns, fitted

from pyjags_lite import ModelError, ModelWarning, load
from pyjags_lite.api import observed
from pyjags_lite.results import plots, report

slow = pytest.mark.slow
COUNTS, AMOUNTS = np.array([2.0, 1, 4, 3, 1]), np.array([0.3, 0.9, 0.5, 0.7, 0.2])


def one(law, y, **data):
    """A model with the single unknown a, between 1 and 2."""
    return fitted(f"for (i in 1:{len(y)}) {{ y[i] ~ {law} }}; a ~ dunif(1, 2)", {"y": y, **data}, ["a"], n_iter=110)


def finite(values, weights):
    return stats.rv_discrete(values=(values, weights / np.sum(weights)))


def ordered(a):
    return finite([1, 2, 3, 4], np.diff([0, *special.expit(np.array([0, 1, 2.5]) - a), 1]))


LAWS = [
    ("dbin(a / 3, 6)", COUNTS, lambda a: stats.binom(6, a / 3)),
    ("dpois(a) T(1, )", COUNTS, lambda a: finite(np.arange(1, 40), stats.poisson.pmf(np.arange(1, 40), a))),
    ("dnorm(a, 4) T(0, 1)", AMOUNTS, lambda a: stats.truncnorm(-2 * a, 2 - 2 * a, a, 0.5)),
    *(
        pytest.param(*case, marks=slow)
        for case in [
            ("dnorm(a, 4)", AMOUNTS, lambda a: stats.norm(a, 0.5)),
            ("dlnorm(a, 4)", AMOUNTS, lambda a: stats.lognorm(0.5, scale=np.exp(a))),
            ("dt(a, 4, 5)", AMOUNTS, lambda a: stats.t(5, a, 0.5)),
            ("dlogis(a, 4)", AMOUNTS, lambda a: stats.logistic(a, 0.25)),
            ("ddexp(a, 4)", AMOUNTS, lambda a: stats.laplace(a, 0.25)),
            ("dexp(a)", AMOUNTS, lambda a: stats.expon(scale=1 / a)),
            ("dgamma(3, a)", AMOUNTS, lambda a: stats.gamma(3, scale=1 / a)),
            ("dweib(a, 3)", AMOUNTS, lambda a: stats.weibull_min(a, scale=3 ** (-1 / a))),
            ("dbeta(a, 3)", AMOUNTS, lambda a: stats.beta(a, 3)),
            ("dchisqr(3 * a)", AMOUNTS, lambda a: stats.chi2(3 * a)),
            ("dbern(a / 3)", COUNTS % 2, lambda a: stats.bernoulli(a / 3)),
            ("dnegbin(a / 3, 4)", COUNTS, lambda a: stats.nbinom(4, a / 3)),
            ("dbetabin(a, 3, 6)", COUNTS, lambda a: stats.betabinom(6, a, 3)),
            ("dcat(c(a, 1, 2, 3))", COUNTS, lambda a: finite([1, 2, 3, 4], np.array([a, 1, 2, 3]))),
            ("dordered.logit(a, c(0, 1, 2.5))", COUNTS, ordered),
        ]
    ),
]


@pytest.mark.parametrize(("law", "y", "exact"), LAWS)
def test_moments_and_tails_are_scipys(law, y, exact):
    fit = one(law, y)
    laws = [exact(a) for a in fit.sims.list["a"]]
    mean, variance = (np.array(x)[:, None] for x in zip(*((x.mean(), x.var()) for x in laws), strict=True))
    check = fit.ppc("y", discrepancy="chi-square")
    np.testing.assert_allclose(check.observed, ((y - mean) ** 2 / variance).sum(axis=1), rtol=1e-4)
    np.testing.assert_allclose(check.replicated, ((fit.predict("y") - mean) ** 2 / variance).sum(axis=1), rtol=1e-3)
    if "ordered" not in law:
        lower, upper = (np.mean([x.cdf(end) for x in laws], axis=0) for end in (y - 1e-9, y))
        tails, places = fit._tails("y"), special.ndtr(fit.residuals("y"))
        np.testing.assert_allclose(tails[:3], [lower, upper - lower, 1 - upper], atol=1e-7)
        assert ((lower - 1e-7 <= places) & (places <= upper + 1e-7)).all()


@pytest.fixture(scope="module")
def counts():
    y = np.random.default_rng(1).negative_binomial(2, 0.3, (8, 3)).astype(float)
    y[2, 1], y[0, 0] = np.nan, 0
    body = """for (i in 1:8) { for (j in 1:3) { y[i,j] ~ dpois(mu[i,j]); log(mu[i,j]) <- a + b * j
                               dev[i,j] <- 2 * (y[i,j] * log(max(y[i,j], 0.5) / mu[i,j]) - y[i,j] + mu[i,j]) } }
              a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01)"""
    return fitted(body, {"y": y}, ["mu", "dev", "a"], sampler="auto", n_iter=400), y, ~np.isnan(y)


def test_discrepancies_are_those_written_into_the_model(counts, tmp_path):
    fit, y, seen = counts
    fit.save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")  # b was not saved
    mu, new = fit.sims.list["mu"][:, seen], fit.predict("y")[:, seen]
    formulas = {
        "freeman-tukey": lambda y, e: (np.sqrt(y) - np.sqrt(e)) ** 2,
        "chi-square": lambda y, e: (y - e) ** 2 / e,
        "deviance": lambda y, e: 2 * (special.xlogy(y, y / e) - y + e),
    }
    for name, formula in formulas.items():
        data, replicated = formula(y[seen], mu).sum(axis=1), formula(new, mu).sum(axis=1)
        for check in (fit.ppc("y", discrepancy=name), fit.ppc("y", discrepancy=formula)):
            np.testing.assert_allclose([check.observed, check.replicated], [data, replicated])
            assert check.p_value == np.mean(replicated >= data) < 0.05
            assert check.c_hat == pytest.approx(data.mean() / replicated.mean())
    np.testing.assert_allclose(data, fit.sims.list["dev"][:, seen].sum(axis=1))
    assert np.isnan(fit.ppc("y", discrepancy=lambda y, e: y - e).c_hat)
    assert fit.ppc("y").observed == pytest.approx(np.nanmean(y))
    assert (np.isnan(fit.residuals("y")) == ~seen).all()


def test_leverages_are_those_worked_out_from_the_models_own_nodes(counts):
    fit, y, seen = counts
    flat = seen.ravel(order="F")
    mu, dev = (fit.sims.list[x].reshape(-1, 24, order="F")[:, flat] for x in ("mu", "dev"))
    y = y.ravel(order="F")[flat]
    for at, estimate in {"parents": np.exp(np.log(mu).mean(axis=0)), "fitted": mu.mean(axis=0)}.items():
        table = fit.leverage(at)
        np.testing.assert_allclose(table["Dhat"], -2 * stats.poisson.logpmf(y, estimate))
        np.testing.assert_allclose(table["residual"], np.sign(y - estimate) * np.sqrt(dev.mean(axis=0)))
        total = fit.dic_table(at).loc["total"]
        penalty, mean = table["leverage"].sum(), fit.deviance.mean()
        np.testing.assert_allclose(total, [mean, mean - penalty, penalty, mean + penalty, dev.mean(axis=0).sum(), 23])
    assert fit.pd(method="plug-in") == pytest.approx(fit.leverage()["leverage"].sum())
    assert fit.penalised_deviance("plug-in") == pytest.approx(fit.dic_table().loc["total", "DIC"])


def test_the_plug_in_pd_of_a_regression_is_exact():
    """Under vague priors tau is gamma(s, r), and pD = 2 + n (log s - digamma(s))."""
    x = np.linspace(-1, 1, 7)
    body = """for (i in 1:7) { y[i] ~ dnorm(a + b * x[i], tau) }
              a ~ dnorm(0, 1e-8); b ~ dnorm(0, 1e-8); tau ~ dgamma(1e-3, 1e-3)"""
    fit = fitted(body, {"x": x, "y": [1, 3, 2, 5, 4, 4, 7]}, sampler="auto", n_iter=20100, n_thin=1)
    shape = 1e-3 + 2.5
    assert fit.pd("plug-in") == pytest.approx(2 + 7 * (np.log(shape) - special.digamma(shape)), abs=0.1)


@pytest.mark.parametrize(
    ("law", "y", "density", "best"),
    [
        ("dbin(a / 3, 4)", [0, 4, 1], lambda y, m, a: stats.binom.logpmf(y, 4, m / 4), lambda a: 4 * a / 3),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ("dnegbin(0.5, a)", [0, 4], lambda y, m, a: stats.nbinom.logpmf(y, a, a / (a + m)), lambda a: a),
                ("dgamma(a, 2)", [0.4, 2], lambda y, m, a: stats.gamma.logpdf(y, a, scale=m / a), lambda a: a / 2),
                ("dexp(a)", [0.4, 2], lambda y, m, a: stats.expon.logpdf(y, scale=m), lambda a: 1 / a),
                ("dweib(a, 1)", [0.4, 2], lambda y, m, a: stats.weibull_min.logpdf(y, a, scale=m), lambda a: 1),
                ("dlnorm(0, a)", [0.4, 2], lambda y, m, a: stats.lognorm.logpdf(y, a**-0.5, scale=m), lambda a: 1),
                ("dt(0, a, 3)", [0.4, 2], lambda y, m, a: stats.t.logpdf(y, 3, m, a**-0.5), lambda a: 0),
            ]
        ),
    ],
)
def test_the_saturated_model_fits_each_value_best(law, y, density, best):
    fit, y = one(law, y), np.array(y)
    (a,) = columns(fit, "a")
    exact = 2 * (density(y, y, a) - density(y, best(a), a))
    np.testing.assert_allclose(fit.leverage()["residual_deviance"], exact.mean(axis=0))
    np.testing.assert_allclose(fit.ppc("y", discrepancy="deviance").observed, exact.sum(axis=1))


def test_vectors():
    m, v = np.array([[3, 0, 4], [1, 5, 2]]), np.array([[0.5, 1], [2, np.nan]])
    body = """for (i in 1:2) { m[i,] ~ dmulti(w, n[i]); v[i,] ~ dmnorm(mu, P) }
              w <- c(a, 1, 2); mu <- c(a, 0); a ~ dunif(1, 2)"""
    precision = np.array([[2, 1], [1, 3]])
    fit = fitted(body, {"m": m, "v": v, "n": m.sum(axis=1), "P": precision}, ["a", "w", "mu"], n_iter=400)
    w, mu = fit.sims.list["w"], fit.sims.list["mu"]
    expected = (w / w.sum(axis=1, keepdims=True))[:, None] * m.sum(axis=1)[:, None]
    pearson, deviance = (m - expected) ** 2 / expected, 2 * special.xlogy(m, m / expected)
    np.testing.assert_allclose(fit.ppc("m", discrepancy="chi-square").observed, pearson.sum(axis=(1, 2)))
    largest = fit.ppc("m", discrepancy=lambda y, e: abs(y - e)[1].max())
    np.testing.assert_allclose(largest.observed, abs(m - expected)[:, 1].max(axis=1))
    squares = (v - mu[:, None]) ** 2 / np.diag(np.linalg.inv(precision))
    np.testing.assert_allclose(fit.ppc("v", discrepancy="chi-square").observed, np.nansum(squares, axis=(1, 2)))
    table = fit.dic_table("fitted")
    assert table.loc["m", "residual_deviance"] == pytest.approx(deviance.mean(axis=0).sum())
    assert table["points"].tolist() == [4, 3, 7]
    # With no distribution function, a residual is the rank among replicates.
    new, places = fit.predict("m"), special.ndtr(fit.residuals("m")) * (len(w) + 1)
    assert ((new < m).sum(axis=0) <= places).all() and (places <= (new <= m).sum(axis=0) + 1).all()
    assert (np.isnan(fit.residuals("v")) == np.isnan(v)).all()


@pytest.mark.parametrize("censoring", ["; c[i] ~ dinterval(t[i], limit[i])", pytest.param("C(limit[i], )", marks=slow)])
def test_censored_rows(censoring):
    t, limit = np.array([0.4, np.nan, 1.1, np.nan]), np.array([2, 1.5, 2, 0.7])
    data = {"t": t, "limit": limit} | ({"c": np.isnan(t) * 1} if "c[i]" in censoring else {})
    fit = fitted(f"for (i in 1:4) {{ t[i] ~ dexp(a) {censoring} }}; a ~ dgamma(2, 2)", data, ["a"])
    (a,), time = columns(fit, "a"), np.where(np.isnan(t), limit, t)
    survival, places = np.exp(-a * time).mean(axis=0), special.ndtr(-fit.residuals("t"))
    np.testing.assert_allclose(places[[0, 2]], survival[[0, 2]])
    np.testing.assert_allclose(fit._tails("t").at[[1, 3]], survival[[1, 3]])
    assert (places[[1, 3]] < survival[[1, 3]]).all()
    for at in ("parents", "fitted"):
        table = fit.leverage(at)
        np.testing.assert_allclose(table["Dhat"], 2 * (a.mean() * time - ~np.isnan(t) * np.log(a.mean())))
        np.testing.assert_allclose(table["residual"].iloc[[1, 3]], np.sqrt(2 * a.mean() * limit[[1, 3]]))
    with pytest.raises(ModelError, match="come to be censored"):
        fit.ppc("t", discrepancy="deviance")
    assert "come to be censored" in report._checked(fit, "t", 2)


def test_residuals_of_large_data_are_standard_normal_from_some_of_the_draws(monkeypatch):
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    body = "for (i in 1:2000) { y[i] ~ dpois(exp(a * x[i])) }; a ~ dnorm(0, 1)"
    fit = fitted(body, {"x": x, "y": rng.poisson(np.exp(0.5 * x))}, n_iter=450)
    whole = fit.run.scoring.observed("y").tails()
    monkeypatch.setattr(observed, "_THINNED_CELLS", 1)
    assert 0 < abs(fit._tails("y").below - whole.below).max() < 0.01
    assert stats.kstest(fit.residuals("y"), "norm").pvalue > 0.001


def test_discrete_parents_have_no_plug_in_but_their_fitted_values_do():
    body = """for (i in 1:5) { z[i] ~ dbern(0.5); p[i] <- z[i] * a; y[i] ~ dbin(p[i], 3) }; a ~ dunif(0, 1)"""
    y = np.array([0, 2, 0, 1, 0])
    fit = fitted(body, {"y": y}, ["p"])
    with pytest.raises(ModelError, match="depend on z, whose values are discrete"):
        fit.pd("plug-in")
    p = fit.sims.list["p"]
    np.testing.assert_allclose(fit.leverage("fitted")["Dhat"], -2 * stats.binom.logpmf(y, 3, p.mean(axis=0)))
    exact = np.divide((y - 3 * p) ** 2, 3 * p * (1 - p), out=np.zeros_like(p), where=p > 0)
    np.testing.assert_allclose(fit.ppc("y", discrepancy="chi-square").observed, exact.sum(axis=1))
    with pytest.raises(ModelError, match="n must be a whole number"):
        fitted("y ~ dbin(0.5, n); n ~ dpois(5)", {"y": 2}).leverage("fitted")


def test_a_negative_pd_warns():
    fit = fitted("y ~ dt(a, 1, 1); a ~ dnorm(0, 1); w ~ dnorm(a * a, 4)", {"y": 0, "w": 1.5}, n_iter=2000)
    with pytest.warns(ModelWarning, match="negative"):
        assert fit.pd("plug-in") < 0


def test_refusals(counts):
    fit, heavy = counts[0], one("dt(a, 1, 2)", [-1.0, 2.0])
    for call, words in [
        (lambda: fit.ppc("y", discrepancy="chisq"), "'chi-square'"),
        (lambda: fit.ppc("y", "deviance"), "discrepancy='deviance'"),
        (lambda: fit.ppc("y", np.max, discrepancy="deviance"), "takes the place of stat"),
        (lambda: fit.residuals("mu"), "not an observed variable"),
        (lambda: fit.pd("winbugs"), "'plug-in'"),
        (lambda: fit.leverage("mean"), "'fitted'"),
        (lambda: plots.residuals(fit, "y", [1, 2]), "x has shape"),
        (lambda: heavy.ppc("y", discrepancy="freeman-tukey"), "negative values"),
        (lambda: heavy.ppc("y", discrepancy="chi-square"), "finite variance"),
    ]:
        with pytest.raises(ModelError, match=words):
            call()


def test_plots_and_the_report(counts, monkeypatch):
    fit, y, seen = counts
    assert "p = 0.0" in plots.ppc_scatter(fit, "y", ax=Figure().subplots()).get_title()
    axes = plots.residuals(fit, "y", np.arange(8), ax=Figure().subplots(1, 2))
    np.testing.assert_allclose(axes[1].lines[1].get_xydata().T, [np.nonzero(seen)[0], fit.residuals("y")[seen]])
    worst = (fit.leverage().eval("leverage + residual_deviance")).idxmax()
    assert worst in [x.get_text() for x in plots.leverage(fit, ax=Figure().subplots()).texts]
    page = report._goodness(fit)
    assert repr(fit.ppc("y", discrepancy="freeman-tukey")) in page and "<img" in page
    monkeypatch.setattr(observed, "_CHEAP_RUN", 0)
    assert "nodes that were not saved" in report._goodness(fit)
    monkeypatch.setattr(report, "MOST_CHECKED", y.size - 2)
    assert "too many values" in report._goodness(fit)


def test_a_run_from_the_prior_is_refused_and_still_has_a_report():
    fit = fitted("for (i in 1:5) { y[i] ~ dpois(a) }; a ~ dunif(1, 2)", {"y": COUNTS}, prior_only=True)
    for call in (lambda: fit.residuals("y"), lambda: fit.ppc("y", discrepancy="deviance"), fit.marginal_likelihood):
        with pytest.raises(ModelError, match="from the prior alone"):
            call()
    assert report._goodness(fit) == ""
