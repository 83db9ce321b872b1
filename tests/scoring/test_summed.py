"""Latent discrete states are summed out of each unit, as sums written by hand do it."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from scoring.fitting import columns, fitted, summed

from pyjags_lite import ModelError, ModelWarning, load
from pyjags_lite.results import compare
from pyjags_lite.scoring import summation
from pyjags_lite.scoring.elimination import Elimination

pytestmark = pytest.mark.filterwarnings("ignore:.*may be unreliable", "ignore:The model does not use")

NAN = np.nan
SHARES = "; a ~ dbeta(4, 4); p ~ dbeta(4, 4)"
Y = np.array([[0, 0, 0], [1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1]])
OCCUPANCY = "for (i in 1:6) { z[i] ~ dbern(a); for (j in 1:3) { y[i, j] ~ dbern(z[i] * p) } }" + SHARES
SEEN = np.where(Y.any(axis=1), 1, NAN)


def occupancy(fit):
    (a, p), hits = columns(fit, "a", "p"), Y.sum(axis=1)
    return np.log(a * p**hits * (1 - p) ** (3 - hits) + (1 - a) * (hits == 0))


@pytest.fixture(scope="module")
def sites():
    return fitted(OCCUPANCY, {"y": Y})


@pytest.mark.parametrize("given", [{}, {"z": SEEN}, {"z": np.where(np.arange(6) == 1, 1, NAN)}])
def test_occupancy_with_states_given_or_not(given, sites, tmp_path):
    fitted(OCCUPANCY, {"y": Y} | given, ["a", "p"], sampler="auto").save(tmp_path / "fit.npz")
    fit = load(tmp_path / "fit.npz")
    np.testing.assert_allclose(summed(fit), occupancy(fit))
    assert fit.loo().nodes == [f"y[{i}]" for i in range(1, 7)]
    assert "6 independent units" in str(fit.waic()) and "z summed out" in str(fit.waic())
    assert "conditional on the latent states z" in str(fit)
    assert len(compare([fit, sites])) == 2


def test_states_that_add_to_the_data_are_not_compared_with_none(sites):
    with pytest.raises(ModelError, match="do not observe the same z"):
        compare([sites, fitted(OCCUPANCY, {"y": Y, "z": np.where(np.arange(6) == 0, 0, NAN)})])


def test_conditional_rows_are_the_nodes(sites):
    p, z = sites.sims.list["p"][:, None, None], sites.sims.list["z"][:, :, None]
    expected = stats.bernoulli.logpmf(Y, z * p).reshape(-1, 18, order="F")
    np.testing.assert_allclose(sites.waic(conditional=True).p_i, expected.var(axis=0, ddof=1), atol=1e-12)


@pytest.mark.parametrize("given", [False, True])
def test_survival_chains_with_staggered_entry(given):
    y = np.array([[1, 0, 1, 0, 0], [1, 0, 0, 0, 0], [0, 1, 1, 0, 1], [0, 0, 1, 0, 0], [1, 1, 0, 1, 0]])
    first, last, times = y.argmax(axis=1), 4 - y[:, ::-1].argmax(axis=1), np.arange(5)
    known = np.where((times > first[:, None]) & (times <= last[:, None]), 1, NAN)
    steps = "alive[i, t] <- a * z[i, t - 1]; z[i, t] ~ dbern(alive[i, t]); y[i, t] ~ dbern(p * z[i, t])"
    body = f"for (i in 1:5) {{ z[i, f[i]] <- 1; for (t in (f[i] + 1):5) {{ {steps} }} }}" + SHARES
    fit = fitted(body, {"y": y, "f": first + 1} | ({"z": known} if given else {}), ["a", "p"])
    (a, p), recaptures = columns(fit, "a", "p"), y.sum(axis=1) - 1
    unseen = [np.ones_like(a)]
    for _ in range(4):
        unseen.append(1 - a + a * (1 - p) * unseen[-1])
    seen = a ** (last - first) * p**recaptures * (1 - p) ** (last - first - recaptures)
    np.testing.assert_allclose(summed(fit), np.log(seen * np.hstack(unseen)[:, 4 - last]))


def test_entry_that_reads_the_whole_past_under_a_switch():
    steps = """z[i, t] ~ dbern(a * z[i, t - 1] + 0.3 * prod(1 - z[i, 1:(t - 1)]))"""
    rows = f"w[i] ~ dbern(0.7); z[i, 1] ~ dbern(0.3); for (t in 2:3) {{ {steps} }}"
    fit = fitted(f"for (i in 1:6) {{ {rows}; for (t in 1:3) {{ y[i, t] ~ dbern(p * z[i, t] * w[i]) }} }}" + SHARES,
                 {"y": Y}, ["a", "p"])  # fmt: skip
    (a, p), total, pmf = columns(fit, "a", "p"), 0, stats.bernoulli.pmf
    for w, *z in product((0, 1), repeat=4):
        prior = pmf(w, 0.7) * pmf(z[0], 0.3)
        for t in (1, 2):
            prior = prior * pmf(z[t], a * z[t - 1] + 0.3 * (not any(z[:t])))
        total = total + prior * np.prod([pmf(Y[:, t], p * z[t] * w) for t in range(3)], axis=0)
    np.testing.assert_allclose(summed(fit), np.log(total))


def test_a_multistate_chain():
    y = np.array([[1, 3, 2], [2, 2, 3], [3, 3, 3]])
    steps = "z[i, t] ~ dcat(G[z[i, t - 1],])"
    rows = f"z[i, 1] ~ dcat(one); for (t in 2:3) {{ {steps} }}; for (t in 1:3) {{ y[i, t] ~ dcat(O[z[i, t],]) }}"
    emission = np.array([[0.6, 0, 0.4], [0, 0.5, 0.5], [0, 0, 1]])
    fit = fitted(f"for (i in 1:3) {{ {rows}; G[i, 1:3] ~ ddirch(one) }}", {"y": y, "O": emission, "one": np.ones(3)})
    forward = emission.T[y[:, 0] - 1] / 3
    for t in (1, 2):
        forward = forward @ fit.sims.list["G"] * emission.T[y[:, t] - 1]
    np.testing.assert_allclose(summed(fit), np.log(forward.sum(axis=2)))


@pytest.mark.parametrize(
    ("count", "law"),
    [
        ("dpois(r * w[i])", lambda n, r: stats.poisson.pmf(n, r)),
        ("dpois(150 * r * w[i])", lambda n, r: stats.poisson.pmf(n, 150 * r)),
        ("dnegbin(1 / (1 + 5 * r), 2 * w[i])", lambda n, r: stats.nbinom.pmf(n, 2, 1 / (1 + 5 * r))),
        ("dbin(r / 1000, 5000 * w[i])", lambda n, r: stats.binom.pmf(n, 5000, r / 1000)),
    ],
)
def test_counts_without_a_limit_under_a_switch(count, law):
    y = np.array([[0, 0], [3, 5], [1, 0]])
    rows = f"w[i] ~ dbern(0.6); N[i] ~ {count}; for (j in 1:2) {{ y[i, j] ~ dbin(p, N[i]) }}"
    fit = fitted(f"for (i in 1:3) {{ {rows} }}; r ~ dunif(2, 3); p ~ dunif(0, 1)", {"y": y}, ["r", "p"], n_iter=110)
    (r, p), n = columns(fit, "r", "p"), np.arange(1500)[:, None, None]
    present = (law(n, r) * stats.binom.pmf(y[:, 0], n, p) * stats.binom.pmf(y[:, 1], n, p)).sum(axis=0)
    np.testing.assert_allclose(summed(fit), np.log(0.6 * present + 0.4 * ~y.any(axis=1)), atol=2e-9)


def test_a_count_far_beyond_its_priors_bulk():
    body = "for (i in 1:2) { N[i] ~ dpois(r); y[i] ~ dnorm(N[i], 4) }; r ~ dunif(1, 2)"
    fit, n = fitted(body, {"y": [1.2, 90]}, inits={"N": [1, 90]}), np.arange(200)[:, None, None]
    terms = stats.poisson.logpmf(n, *columns(fit, "r")) + stats.norm.logpdf([1.2, 90], n, 0.5)
    np.testing.assert_allclose(summed(fit), logsumexp(terms, axis=0))


def test_an_observed_sum_of_counts():
    body = "for (i in 1:2) { u[i] ~ dpois(r); v[i] ~ dpois(2); y[i] ~ dsum(u[i], v[i]) }; r ~ dunif(1, 2)"
    fit = fitted(body, {"y": [3, 7]})
    np.testing.assert_allclose(summed(fit), stats.poisson.logpmf([3, 7], columns(fit, "r")[0] + 2))


def test_censored_times_of_a_mixture():
    t = np.array([0.3, NAN, 1.1])
    rows = "z[i] ~ dbern(a); t[i] ~ dexp(p + z[i]); k[i] ~ dinterval(t[i], 2)"
    fit = fitted(f"for (i in 1:3) {{ {rows} }}" + SHARES, {"t": t, "k": [0, 1, 0]})
    a, p = columns(fit, "a", "p")
    each = [np.where(np.isnan(t), np.exp(-2 * rate), rate * np.exp(-rate * t)) for rate in (p, p + 1)]
    np.testing.assert_allclose(summed(fit), np.log((1 - a) * each[0] + a * each[1]))


def test_a_label_is_weighted_by_its_continuous_child():
    y = np.array([0.3, 2.0])
    rows = "z[i] ~ dbern(a); u[i] ~ dnorm(z[i], 1); y[i] ~ dnorm(u[i] + z[i], 1)"
    fit = fitted(f"for (i in 1:2) {{ {rows} }}" + SHARES, {"y": y})
    (a,), u, pdf = columns(fit, "a"), fit.sims.list["u"], stats.norm.pdf
    off, on = (1 - a) * pdf(u), a * pdf(u, 1)
    np.testing.assert_allclose(summed(fit), np.log((off * pdf(y, u) + on * pdf(y, u + 1)) / (off + on)))


@pytest.mark.parametrize(
    "body",
    [
        "k ~ dcat(x[, 1] + 1); for (i in 1:6) { y[i] ~ dnorm(step(i - k), 1) }",
        "for (j in 1:3) { g[j] ~ dbern(0.5) }; for (i in 1:6) { y[i] ~ dnorm(inprod(x[i,], g), 1) }",
        "N ~ dpois(2); for (i in 1:6) { y[i] ~ dnorm(N, 1) }",
        "for (i in 1:6) { z[i] ~ dbern(0.5); u[i] ~ dnorm(z[i], 1); y[i] ~ dnorm(u[i], 1) }",
    ],
)
def test_discrete_parameters_are_not_summed(body):
    fit = fitted(body, {"x": Y, "y": np.linspace(0, 1, 6)})
    np.testing.assert_array_equal(summed(fit), fit.log_likelihood().matrix)
    assert "conditional" not in str(fit) + str(fit.waic())


def test_indicators_stay_parameters_above_states():
    body = OCCUPANCY.replace("dbern(a)", "dbern(a * (1 + g[1] * g[2]) / 2)") + "; for (k in 1:2) { g[k] ~ dbern(0.5) }"
    assert fitted(body, {"y": Y}).waic().unit.endswith("with z summed out")


def test_gaps_in_one_series_of_counts_are_summed_where_they_are():
    y = np.array([2, 1, NAN, 3, 0, 2, 4, 1])
    fit = fitted("for (t in 2:8) { y[t] ~ dpois(1 + a * y[t - 1]) }" + SHARES, {"y": y}, ["a"])
    (a,), n = columns(fit, "a"), np.arange(60)
    gap = (stats.poisson.pmf(n, 1 + a) * stats.poisson.pmf(3, 1 + a * n)).sum(axis=1)
    np.testing.assert_allclose(fit.log_likelihood(conditional=False).matrix["y[4]"], np.log(gap))
    assert len(fit.waic().nodes) == 6


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        ("z[i + 1] ~ dbern(0.2 + 0.6 * z[i]); y[i] ~ dnorm(z[i + 1], 1)", "single unit"),
        ("z[i + 1] ~ dbern(0.5); y[i] ~ dnorm(z[i + 1] + sum(z) / 9, 1)", "single unit"),
        ("n[i, 1:2] ~ dmulti(c(1, 1), 3); y[i] ~ dnorm(n[i, 1], 1)", "vector of counts"),
        ("n[i] ~ dnegbin(0.001, 1); y[i] ~ dnorm(n[i] / 1000, 1)", "too many combinations"),
    ],
)
def test_states_that_cannot_be_summed_are_not_called_reliable(rows, why, monkeypatch):
    monkeypatch.setattr(summation, "MOST_CELLS", 1000)
    data = {"y": np.linspace(0, 1, 6)}
    fit = fitted(f"z[1] <- 0; for (i in 1:6) {{ {rows} }}", data)
    with pytest.warns(ModelWarning, match=f"cannot be summed out, because .*{why}"):
        assert fit.waic().elpd == fit.waic(conditional=True).elpd
        table = compare({"latent": fit, "plain": fitted("for (i in 1:6) { y[i] ~ dnorm(0, 1) }", data)}, "waic")
    assert table["reliable"].to_dict() == {"latent": False, "plain": True}


def test_groups(sites):
    region = np.array(["north", "south", "north", "east", "south", "north"])
    expected = np.column_stack([occupancy(sites)[:, region == name].sum(axis=1) for name in ("north", "south", "east")])
    for labels in (region, np.tile(region[:, None], 3).tolist()):
        found = sites.waic(by={"y": labels})
        assert found.nodes == ["north", "south", "east"]
        np.testing.assert_allclose(found.p_i, expected.var(axis=0, ddof=1))
    assert len(sites.loo(by={"y": np.tile([1, 2, 3], (6, 1))}, conditional=True).nodes) == 3


@pytest.mark.parametrize(
    ("by", "words"),
    [
        ({"y": np.tile([1, 2, 3], (6, 1))}, "in different groups"),
        ({"y": [1, 2]}, r"need shape \(6, 3\) or \(6,\)"),
        ({"y": [1, 2, 3, 4, 5, NAN]}, "missing label"),
        ({"Y": range(6)}, "not an observed variable"),
        ([1, 2], "must map"),
    ],
)
def test_bad_groups(sites, by, words):
    with pytest.raises(ModelError, match=words):
        sites.loo(by=by)


def test_fits_with_different_units_are_compared_on_the_larger(sites):
    visits = fitted("for (i in 1:6) { for (j in 1:3) { y[i, j] ~ dbern(p) } }" + SHARES, {"y": Y})
    table, by_site = compare({"sites": sites, "visits": visits}), visits.loo(by={"y": np.arange(6)})
    assert table.loc["visits", "elpd"] == pytest.approx(by_site.elpd)
    assert table["se_diff"].max() == pytest.approx(np.sqrt(6) * (by_site.elpd_i - sites.loo().elpd_i).std(ddof=1))
    days = fitted("for (j in 1:3) { z[j] ~ dbern(a); for (i in 1:6) { y[i, j] ~ dbern(z[j] * p) } }" + SHARES, {"y": Y})
    with pytest.raises(ModelError, match="no independent rows in common"):
        compare([sites, days])
    with pytest.warns(ModelWarning, match="DIC is conditional on the latent states of model 1"):
        compare([sites, visits], "dic")


def test_elimination_of_a_graph_with_cycles():
    scopes, sizes, rng = [(0, 1), (1, 2), (2, 3), (0, 3), (1, 3, 4), (4,)], [2, 3, 2, 4, 3], np.random.default_rng(0)
    tables = [rng.normal(size=[*(sizes[x] for x in scope), 5]) for scope in scopes]
    operands = [x for table, scope in zip(tables, scopes, strict=True) for x in (np.exp(table), [*scope, 9])]
    np.testing.assert_allclose(Elimination.plan(scopes, sizes).log_sum(tables), np.log(np.einsum(*operands, [9])))
    assert Elimination.plan(scopes, sizes, largest=10) is None


def test_a_hub_with_thousands_of_states_goes_last():
    plan = Elimination.plan([(0, k) for k in range(1, 3000)], [2] * 3000)
    assert max(len(scope) for _, scope, _ in plan.steps) == 2
