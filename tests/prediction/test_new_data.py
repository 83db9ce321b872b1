"""Predictions on new data, against their formulas at each draw."""

import numpy as np
import pandas as pd
import pytest
from prediction.fitting import assert_bernoulli, assert_standard_normal, draws, fitted
from scipy.special import expit

from pyjags_lite import ModelError, ModelWarning, load

close = np.testing.assert_allclose
RNG = np.random.default_rng(1)
X, W, Y = RNG.normal(2, 1, 12), RNG.normal(size=12), RNG.normal(size=12)
GROUP, GRID = np.arange(12) % 4 + 1, np.linspace(-1, 1, 5)
PRIORS = "a ~ dnorm(0, 1); b ~ dnorm(0, 1)"


@pytest.fixture(scope="module")
def mixed():
    code = """for (i in 1:n) { line[i] <- a + b * (x[i] - mean(x[])) / sd(x[]) + w[i] + u[g[i]]
                               y[i] ~ dnorm(mu[i], 4); e[i] ~ dnorm(0, 1); mu[i] <- line[i] + e[i] }
              for (j in 1:G) { u[j] ~ dnorm(0, s^-2) }
              average <- mean(line[]); intercept <- a - b * mean(x) / sd(x); s ~ dunif(0.5, 2); """
    return fitted(code + PRIORS, {"x": X, "w": W, "y": Y, "g": GROUP, "n": 12, "G": 4})


def line(fit, x, w=0.0):
    a, b = draws(fit, "a", "b")
    return a + b * (x - X.mean()) / X.std(ddof=1) + w


def test_parameters_and_old_groups_keep_their_draws_and_centring_stays(mixed):
    new, groups = {"x": GRID, "w": GRID**2, "g": [4, 4, 1, 2, 1], "n": 5}, [3, 3, 0, 1, 0]
    expected = line(mixed, GRID, GRID**2) + draws(mixed, "u")[:, groups]
    close(mixed.predict("line", data=new), expected)
    close(mixed.predict("average", new), expected.mean(axis=1))
    close(mixed.predict("intercept", new), line(mixed, 0.0)[:, 0])
    close(mixed.predict("line[2:3]", new)[:, 1:3], expected[:, 1:3])
    assert np.array_equal(mixed.predict("a", new), mixed.sims.list["a"])


def test_sizes_follow_a_table_and_one_number_fills_an_array(mixed):
    table = pd.DataFrame({"x": np.full(30, 1.5), "note": "text", "a": 7.0})
    close(mixed.predict("line", [table, {"w": 0, "g": 2}]), line(mixed, np.full(30, 1.5)) + draws(mixed, "u")[:, [1]])
    close(mixed.predict("line", {"x": GRID, "w": 0, "g": 1, "u": 0}), line(mixed, GRID))


def test_a_new_group_draws_one_effect_for_all_its_rows(mixed):
    effects = mixed.predict("line", {"x": 0, "w": 0, "g": [1, 5, 5, 6], "G": 6}) - line(mixed, 0.0)
    close(effects[:, 0], draws(mixed, "u")[:, 0], atol=1e-12)
    close(effects[:, 1], effects[:, 2])
    assert_standard_normal(effects[:, 2:] / draws(mixed, "s"))
    assert_standard_normal(mixed.predict("u", new="u") / draws(mixed, "s"))


@pytest.mark.parametrize("rows", [5, 20])
def test_new_rows_have_new_states_and_their_own_outcomes_are_not_returned(mixed, rows):
    new = {"x": np.linspace(0, 1, rows), "w": np.ones(rows), "g": np.ones(rows), "n": rows}
    mean = line(mixed, new["x"], 1.0) + draws(mixed, "u")[:, :1]
    assert_standard_normal(mixed.predict("mu", new) - mean)
    with pytest.warns(ModelWarning, match="not in the light of the new y"):
        assert_standard_normal((mixed.predict("y", new | {"y": np.ones(rows)}) - mean) / np.sqrt(1.25))


def test_the_user_says_whether_revised_rows_are_the_old_ones(mixed):
    with pytest.raises(ModelError, match=r'(?s)whether e should keep.*new="e".*same="e"'):
        mixed.predict("mu", {"w": 1})
    mean = line(mixed, X, 1.0) + draws(mixed, "u")[:, GROUP - 1]
    close(mixed.predict("line", {"w": 1}), mean)
    close(mixed.predict("mu", {"w": 1}, same="e"), mean + draws(mixed, "e"))
    assert_standard_normal(mixed.predict("mu", {"w": 1}, new="e") - mean)


def test_rows_added_to_the_old_ones_leave_those_alone(mixed):
    states = mixed.predict("e", {"x": [*X, 0, 1], "w": [*W, 0, 1], "g": [*GROUP, 1, 1]})
    assert np.array_equal(states[:, :12], draws(mixed, "e"))
    assert_standard_normal(states[:, 12:])


def test_without_new_data_any_node_is_as_it_was(mixed, tmp_path):
    mixed.save(tmp_path / "fit.npz")
    mean = line(mixed, X, W) + draws(mixed, "u")[:, GROUP - 1] + draws(mixed, "e")
    close(mixed.predict("mu"), mean)
    assert_standard_normal(2 * (mixed.predict("y", mixed.model.data) - mean))
    new = {"x": GRID, "w": 0, "g": 5, "G": 5}
    assert np.array_equal(load(tmp_path / "fit.npz").predict("y", new), mixed.predict("y", new))


@pytest.mark.parametrize(
    ("node", "data", "options", "words"),
    [
        ("line", {"x": GRID, "g": 1, "n": 5}, {}, "depends on w, which the new data do not give"),
        ("line", {"x": GRID, "w": W, "g": 1, "n": 5}, {}, "depends on w"),
        ("line", {"x": np.ones(20), "w": np.ones(20), "g": np.ones(20), "n": 12}, {}, "grown from 12 to 20"),
        ("line", {"x": GRID, "w": 0, "g": 5}, {}, "On the new data.*u has 4"),
        ("mu", {"x": -X, "w": -W, "g": GROUP[::-1], "n": 12}, {}, "whether e should keep"),
        ("e", {"n": 20}, {}, "whether e should keep"),
        ("line", {"X": GRID, "n": 5}, {}, "(?s)does not use X.*Did you mean x"),
        ("line", {"height": GRID}, {}, "does not use height"),
        ("line", {"x": np.ones((2, 2))}, {}, "needs 1 dimension"),
        ("line", {"x": []}, {}, "empty"),
        ("line", {"x": 0, "n": 1e9}, {}, "the limit is"),
        ("lines", None, {}, "Did you mean line"),
        ("x", {"x": GRID}, {}, "it is data"),
        ("u", {"u": 0}, {}, "nothing to predict"),
        ("mu", {}, {"new": "v"}, "not one of the model's"),
        ("mu", {}, {"new": "e", "same": ["e"]}, "both"),
    ],
)
def test_refusals(mixed, node, data, options, words):
    with pytest.raises(ModelError, match=words):
        mixed.predict(node, data, **options)


def test_occupancy_states_are_never_borrowed():
    code = """for (i in 1:n) { logit(psi[i]) <- a + b * x[i]; z[i] ~ dbern(psi[i])
                               for (j in 1:J) { y[i,j] ~ dbern(z[i] * ilogit(v[j] + wind[i,j])) } }
              for (j in 1:J) { v[j] ~ dnorm(0, 1) }; share <- sum(z[]) / n; """
    y, wind = (RNG.random((12, 3)) < 0.3) * 1.0, RNG.normal(size=(12, 3))
    data = {"x": X, "y": y, "wind": wind, "n": 12, "J": 3, "z": np.where(y.any(axis=1), 1, np.nan)}
    fit = fitted(code + PRIORS, data, ["a", "b", "v"])
    a, b, v = draws(fit, "a", "b", "v")
    for x in (GRID, -X, np.linspace(-2, 2, 40)):
        close(fit.predict("psi", {"x": x, "n": len(x)}), expit(a + b * x))
        assert_bernoulli(fit.predict("z", {"x": x, "n": len(x)}), expit(a + b * x))
    assert np.isin(fit.predict("share", {"x": GRID}), np.arange(6) / 5).all()
    assert_bernoulli(fit.predict("y", {"x": GRID, "wind": 0}), expit(a + b * GRID)[:, :, None] * expit(v[:, None]))
    with pytest.raises(ModelError, match="whether v and z should"):
        fit.predict("y", {"wind": 30})
    assert np.array_equal(fit.predict("y", {"wind": 50}, same=["v", "z"])[:, :, 0], fit.add("z").sims.list["z"])


def test_later_times_go_on_from_the_last_state():
    code = """level[1] ~ dnorm(0, 1); for (t in 2:T) { level[t] ~ dnorm(level[t - 1], s^-2) }
              for (t in 1:T) { y[t] ~ dnorm(level[t] + b * x[t], 1) }; s ~ dunif(0.5, 2); b ~ dnorm(0, 1)"""
    fit = fitted(code, {"y": Y, "x": X, "T": 12})
    for new in ({"T": 15}, {"T": 15, "x": [*X, 0, 0, 0], "y": [*Y, np.nan, np.nan, np.nan]}):
        level = fit.predict("level", new)
        assert np.array_equal(level[:, :12], draws(fit, "level"))
        assert_standard_normal(np.diff(level[:, 11:]) / draws(fit, "s"))
    with pytest.warns(ModelWarning, match="not in the light of the new y"):
        fit.predict("level", {"y": [*Y, 9]})
    for new, words in (({"T": 3, "x": [0, 0, 0]}, "whether level"), ({"T": 15}, "x has 12")):
        with pytest.raises(ModelError, match=words):
            fit.predict("y", new)


def test_a_series_goes_on_from_its_last_observation():
    fit = fitted("for (t in 2:T) { y[t] ~ dnorm(a + b * y[t - 1], 1) }; " + PRIORS, {"y": Y, "T": 12})
    a, b = draws(fit, "a", "b")
    for new in ({"T": 14}, {"y": [*Y, np.nan, np.nan]}):
        y = fit.predict("y", new)
        assert_standard_normal(y[:, 1:13] - a - b * Y)
        assert_standard_normal(y[:, 13:] - a - b * y[:, 12:13])


M = np.column_stack([np.ones(12), X])
NEW_M = np.column_stack([np.ones(5), GRID])
ROWS = "for (i in 1:n) { y[i] ~ dnorm(mu[i], 1) }; "
LINEAR = {"x": X, "y": Y, "n": 12}
# Ways to write a + b (x - centre) / scale.
SPELLINGS = {
    "a sum over n": (ROWS + "c <- sum(x[1:n]) / n; for (i in 1:n) { mu[i] <- a + b * (x[i] - c) }; ", X.mean(), 1),
    "vectors": (ROWS + "mu <- a + b * (x - min(x)) / (max(x) - min(x)); ", X.min(), np.ptp(X)),
    "lengths": ("m <- length(y); for (i in 1:m) { y[i] ~ dnorm(mu[i], n); mu[i] <- a + b * x[i] }; ", 0, 1),
    "a data block": (
        "data { c <- mean(x); for (i in 1:n) { s[i] <- (x[i] - c) / sd(x); ly[i] <- 2 * y[i] } }"
        "model { for (i in 1:n) { ly[i] ~ dnorm(mu[i], 1); mu[i] <- a + b * s[i] }; ",
        X.mean(),
        X.std(ddof=1),
    ),
    "a prior from the data": (ROWS + "for (i in 1:n) { mu[i] <- a + b * x[i] + 0 * c }; c ~ dnorm(mean(y), 1); ", 0, 1),
    "a standardised response": (
        "data { m <- length(y); for (i in 1:m) { s[i] <- (y[i] - mean(y)) / sd(y) } }"
        "model { for (i in 1:m) { s[i] ~ dnorm(a + b * x[i], n); mu[i] <- a + b * (x[i] - mean(y)) / sd(y) }; ",
        Y.mean(),
        Y.std(ddof=1),
    ),
    "declarations": ("var mu[n], y[n]; model {" + ROWS + "for (i in 1:n) { mu[i] <- a + b * x[i] }; ", 0, 1),
}


@pytest.mark.slow
@pytest.mark.parametrize(("code", "centre", "scale"), SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_a_line(code, centre, scale):
    fit = fitted(code + PRIORS + "}" * ("model" in code), LINEAR)
    a, b = draws(fit, "a", "b")
    for x in (GRID, np.zeros(12), np.arange(20.0)):
        close(fit.predict("mu", {"x": x}), a + b * (x - centre) / scale)
        (response,) = fit.observed
        assert fit.predict(response, {"x": x}).shape == (800, len(x))
    assert fit.predict(response, {}).std(axis=0).min() > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("mean", ["mu <- M %*% b", "for (i in 1:n) { mu[i] <- inprod(M[i,], b[]) }"])
def test_coefficients_are_shared_whatever_their_prior_reads(mean):
    prior = "; b[1:dim(M)[2]] ~ dmnorm(zero[], t(M) %*% M * s); s ~ dgamma(2, 2); one <- inprod(row[], b[])"
    fit = fitted(ROWS + mean + prior, {"M": M, "y": Y, "n": 12, "zero": [0, 0], "row": [1, 0]})
    for matrix in (NEW_M, M[::-1] * 2):
        close(fit.predict("mu", {"M": matrix}), draws(fit, "b") @ matrix.T)
    close(fit.predict("one", {"row": [1, 3]}), draws(fit, "b") @ [1, 3])


@pytest.mark.slow
def test_a_size_in_a_formula_needs_the_users_word():
    fit = fitted(ROWS + "for (i in 1:n) { mu[i] <- a + b * i / n }; " + PRIORS, {"y": Y, "n": 12})
    with pytest.raises(ModelError, match=r'(?s)The fit used n,.*same="n"'):
        fit.predict("mu", {"n": 15})
    a, b = draws(fit, "a", "b")
    close(fit.predict("mu", {"n": 15}, same="n"), a + b * np.arange(1, 16) / 12)
    close(fit.predict("mu", {"n": 15}, new="n"), a + b * np.arange(1, 16) / 15)


@pytest.mark.slow
def test_centred_and_nested_effects_stay_as_groups_are_added():
    code = """for (i in 1:length(y)) { y[i] ~ dnorm(mu[i], 1); mu[i] <- v[g[i]] - mean(v[]) }
              for (j in 1:max(g)) { v[j] ~ dnorm(u[h[j]] + b * c[j], 1) }
              for (k in 1:H) { u[k] ~ dnorm(0, 1) }; b ~ dnorm(0, 1)"""
    fit = fitted(code, {"y": Y, "g": GROUP, "h": [1, 1, 2, 2], "c": [0, 1, 2, 3], "H": 2})
    u, v, b = draws(fit, "u", "v", "b")
    mu = fit.predict("mu", {"g": [2, 5, 6], "h": [1, 1, 2, 2, 1, 3], "c": [0, 1, 2, 3, 1, 0], "H": 3})
    mu = mu + v.mean(axis=1, keepdims=True)
    close(mu[:, 0], v[:, 1])
    assert_standard_normal(np.column_stack([mu[:, 1] - u[:, 0] - b[:, 0], mu[:, 2] / np.sqrt(2)]))
    close(fit.predict("mu", {"g": [2, 1]}), (v - v.mean(axis=1, keepdims=True))[:, [1, 0]])
    with pytest.raises(ModelError, match="whether v should"):
        fit.predict("mu", {"c": [5, 5, 5, 5]})


@pytest.mark.slow
def test_animals_keep_their_effects_at_new_times():
    code = """for (i in 1:N) { u[i] ~ dnorm(0, 1)
                               for (j in 1:T) { y[i,j] ~ dnorm(mu[i,j], 1); mu[i,j] <- u[i] + b * x[j] } }"""
    fit = fitted(code + "; b ~ dnorm(0, 1)", {"y": Y.reshape(4, 3), "x": [1, 2, 3], "N": 4, "T": 3})
    u, b = draws(fit, "u", "b")
    close(fit.predict("mu", {"x": GRID}), u[:, :, None] + (b * GRID)[:, None])
    with pytest.raises(ModelError, match="whether u should"):
        fit.predict("mu", {"N": 6})
    padded = np.vstack([Y.reshape(4, 3), np.full((2, 3), np.nan)])
    for more in (fit.predict("u", {"N": 6}, same="u"), fit.predict("u", {"y": padded})):
        assert np.array_equal(more[:, :4], u)
        assert_standard_normal(more[:, 4:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "field", ["f[1:n] ~ dmnorm.vcov(0 * x, K[,])", "f <- t(chol(K)) %*% e; for (i in 1:n) { e[i] ~ dnorm(0, 1) }"]
)
def test_a_gaussian_process_is_not_drawn_from_its_prior_unasked(field):
    code = "for (i in 1:n) { y[i] ~ dnorm(f[i], 1); for (j in 1:n) { K[i,j] <- exp(-abs(x[i] - x[j])) } }; "
    fit = fitted(code + field, LINEAR)
    for x in (GRID, [*X, 0.0]):
        with pytest.raises(ModelError, match="cannot be told"):
            fit.predict("f", {"x": x})


@pytest.mark.slow
@pytest.mark.parametrize("law", ["C(limit[i],)", "; over[i] ~ dinterval(t[i], limit[i])"])
def test_new_rows_are_not_censored(law):
    data = {"t": np.where(Y > 0.5, np.nan, Y), "limit": np.full(12, 0.5), "x": X, "n": 12}
    code = f"for (i in 1:n) {{ t[i] ~ dnorm(a + b * x[i], 1) {law} }}; "
    fit = fitted(code + PRIORS, data | ({"over": Y > 0.5} if "over" in law else {}))
    a, b = draws(fit, "a", "b")
    assert_standard_normal(fit.predict("t", {"x": GRID}) - a - b * GRID)


@pytest.mark.slow
def test_labels_of_a_mixture_are_drawn_for_new_rows():
    code = """for (i in 1:n) { k[i] ~ dcat(p[]); mu[i] <- m[k[i]] + x[i]; y[i] ~ dnorm(mu[i], 1) }
              p[1:2] ~ ddirch(c(2, 2)); m[1] ~ dnorm(-1, 4); m[2] ~ dnorm(1, 4)"""
    fit = fitted(code, LINEAR, ["p", "m"], sampler="auto")
    p, m = draws(fit, "p", "m")
    assert_bernoulli(np.isclose(fit.predict("mu", {"x": GRID}) - GRID, m[:, 1:]) * 1.0, p[:, 1:])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The data have 12 rows")
def test_rows_that_the_fit_left_unread_are_predicted_by_a_larger_size():
    fit = fitted(ROWS + "for (i in 1:n) { mu[i] <- a + b * x[i] }; " + PRIORS, LINEAR | {"n": 8})
    a, b = draws(fit, "a", "b")
    assert_standard_normal(fit.predict("y", {"n": 12}) - a - b * X)


@pytest.mark.slow
def test_a_walk_that_rows_look_up_keeps_its_years_and_simulated_data_are_not_redrawn():
    code = """data { for (i in 1:length(year)) { x[i] ~ dnorm(0, 1) } }
              model { for (i in 1:length(year)) { mu[i] <- r[year[i]] + x[i]; y[i] ~ dnorm(mu[i], 1) }
                      r[1] <- 0; for (t in 2:max(year)) { r[t] ~ dnorm(r[t - 1], 1) } }"""
    fit = fitted(code, {"y": Y, "year": GROUP}, ["r"])
    close(fit.predict("mu", {"year": [3, 1], "x": 0}), draws(fit, "r")[:, [2, 0]])
    assert_standard_normal(np.diff(fit.predict("mu", {"year": [4, 5, 6], "x": 0})))
    with pytest.raises(ModelError, match="would simulate x again"):
        fit.predict("mu", {"year": [3, 1]})


@pytest.mark.slow
def test_years_of_a_trend_keep_their_effects_and_an_origin_needs_the_users_word():
    code = "for (t in 1:n) { e[t] ~ dnorm(0, 1); y[t] ~ dnorm(a * t + d[t] + e[t], 1); d[t] <- b * (x[t] - x[1]) }; "
    fit = fitted(code + PRIORS, LINEAR)
    later = fit.predict("e", {"n": 14})
    assert np.array_equal(later[:, :12], draws(fit, "e"))
    assert_standard_normal(later[:, 12:])
    with pytest.raises(ModelError, match=r"The fit used x\[1\]"):
        fit.predict("d", {"x": GRID})
    close(fit.predict("d", {"x": GRID}, same="x"), draws(fit, "b") * (GRID - X[0]))


@pytest.mark.slow
def test_a_covariate_with_gaps_is_centred_as_it_was_at_each_draw():
    code = ROWS + "for (i in 1:n) { x[i] ~ dnorm(2, 1); mu[i] <- a + cut(b) * (x[i] - mean(x[])) }; w ~ dnorm(b, 1); "
    fit = fitted(code + PRIORS, LINEAR | {"x": [np.nan, *X[1:]], "w": 1}, ["a", "b", "x"], sampler="auto")
    a, b, x = draws(fit, "a", "b", "x")
    close(fit.predict("mu", {"x": GRID}), a + b * (GRID - x.mean(axis=1, keepdims=True)))


@pytest.mark.slow
def test_correlated_effects_of_old_and_new_groups():
    code = """for (i in 1:n) { y[i] ~ dnorm(mu[i], 1); mu[i] <- u[g[i], 1] + u[g[i], 2] * x[i] }
              for (j in 1:G) { u[j, 1:2] ~ dmnorm(m[], P[,]); v[j] ~ dnorm(0, P[1,1]) I(0,); w[j] ~ dnorm(v[j], 1) }
              m[1:2] ~ dmnorm(c(0, 0), R[,]); P[1:2, 1:2] ~ dwish(R[,], 4)"""
    fit = fitted(code, LINEAR | {"g": GROUP, "G": 4, "R": np.eye(2), "w": np.ones(4)})
    u, m, precision = draws(fit, "u", "m", "P")
    more = fit.predict("u", {"G": 5})
    assert np.array_equal(more[:, :4], u) and (fit.predict("v", {"G": 6}, same="v") > 0).all()
    assert_standard_normal(np.einsum("dij,di->dj", np.linalg.cholesky(precision), more[:, 4] - m))
