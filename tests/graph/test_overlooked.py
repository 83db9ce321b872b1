"""Columns and rows of the data that would be misread or left out."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import Model, ModelError, jags, load
from pyjags_lite.files import load_data
from pyjags_lite.graph.dialect import load_graph
from pyjags_lite.graph.overlooked import overlooked

X = np.linspace(1, 2, 12)
TABLE = pd.DataFrame({"x": X, "y": X[::-1], "g": np.arange(12) % 3 + 1})
B = "b ~ dnorm(0, 1)\n"
EFFECTS = "for (k in 1:3) { u[k] ~ dnorm(0, 1) }\n"


def rows(body, last=12, first=1):
    return f"for (i in {first}:{last}) {{ {body} }}\n"


def said(body, *data, block=""):
    return overlooked(load_graph(f"{block} model {{ {body} }}", "", load_data(data), np.random.default_rng(0)))


@pytest.mark.parametrize(
    "body",
    [
        EFFECTS + rows("y[i] ~ dnorm(u[g[i]], 1)"),
        EFFECTS + rows("y[i] ~ dnorm(u[g[i]], 1)") + "spread <- sd(u[])",
        EFFECTS + rows("m[i] <- 2 * u[i]", 3) + rows("y[i] ~ dnorm(m[g[i]], 1)"),
        EFFECTS + rows("simulated[i] ~ dnorm(u[g[i]], 1)"),
        "u[1] ~ dnorm(0, 1)" + rows("u[i] ~ dnorm(u[i - 1], 1)", 3, 2) + rows("y[i] ~ dnorm(u[g[i]], 1)"),
        "u[1:2] ~ ddirch(c(1, 1))" + rows("y[i] ~ dnorm(u[1] + u[2] * x[i], 1)"),
        B + rows("y[i] ~ dnorm(b, 1)") + rows("u[i] ~ dnorm(b, 1)", 3),
        rows("u[i] ~ dbern(0.5)", 3) + rows("z[i] <- log(y[i]); z[i] ~ dnorm(u[g[i]], 1)"),
    ],
)
@pytest.mark.parametrize("form", [pd.DataFrame, dict])
def test_a_spare_column_is_not_taken_for_a_shorter_node(body, form):
    with pytest.raises(ModelError, match="column u with 12 values"):
        said(body, form(TABLE.assign(u=X)))


@pytest.mark.parametrize(
    ("body", "data"),
    [
        (EFFECTS + rows("y[i] ~ dnorm(u[g[i]], 1)"), TABLE.assign(u=[1, np.nan, 2] + [np.nan] * 9)),
        (B + rows("y[i] ~ dnorm(b * x[i - 1], 1)", first=2), TABLE),
        (B + rows("x[i] ~ dnorm(0, 1); y[i + 1] ~ dnorm(b * x[i], 1)", 11), TABLE),
        (B + "y[1] ~ dnorm(0, 1)" + rows("x[i - 1] ~ dnorm(0, 1); y[i] ~ dnorm(b * x[i - 1], 1)", first=2), TABLE),
        (B + rows("y[i] ~ dnorm(b, 1)", 8) + rows("error[i] <- y[i] - b", first=9), TABLE),
        (B + rows("y[i] ~ dnorm(b, 1); y.new[i] ~ dnorm(b, 1)"), TABLE),
        (B + rows("m[i, 1] ~ dnorm(b, 1)"), {"m": np.ones((12, 2))}),
        (B + rows("for (t in i:3) { m[i, t] ~ dnorm(b, 1) }", 3), {"m": np.ones((3, 3))}),
        (B + rows("y[i] ~ dnorm(b * x[i], 1)", 8), {"y": X[:8], "x": X}),
        (B + rows("y[i] ~ dnorm(b, 1); t[i] ~ dnorm(b, 1); high[i] ~ dinterval(t[i], 1)"), {"y": X}),
    ],
)
def test_data_that_are_read_in_part_on_purpose(body, data):
    assert said(body, data) == []


CENSORED = rows("over[i] ~ dinterval(t[i], 2); t[i] ~ dexp(exp(b))")


@pytest.mark.parametrize(
    ("body", "data", "words"),
    [
        (rows("y[i] ~ dnorm(b * (x[i] - mean(x)), 1)", 9), TABLE, "12 rows of y, but the model reads only the first 9"),
        (rows("y[i] ~ dnorm(b * x[i], 1)", 9) + rows("new[i] ~ dnorm(b * x[i], 1)"), TABLE, "12 rows of y"),
        (rows("m[i, ] ~ dmulti(c(1, exp(b)), 2)", 9), {"m": np.ones((12, 2))}, "12 rows of m"),
        (rows("for (t in 1:2) { m[i, t] ~ dnorm(b, 1) }"), {"m": np.ones((12, 4))}, "4 columns of m"),
        (rows("z[i] <- log(y[i]); z[i] ~ dnorm(b, 1)", 9), TABLE, "12 rows of y"),
        (rows("o[i] ~ dpois((y[i] - b)^2)", 9), [TABLE, {"o": np.zeros(9)}], "12 rows of y"),
        (rows("height[i] ~ dnorm(b * x[i], 1)"), TABLE, "columns y, g"),
        (rows("x[i] ~ dnorm(0, 1); height[i] ~ dnorm(b * x[i], 1)"), TABLE, "columns y, g"),
        (rows("y[i] ~ dnorm(b, 1); z[i] ~ dnorm(b, 1)"), TABLE.assign(z_obs=X), "column z_obs"),
        (CENSORED, {"t": np.where(X > 1.5, np.nan, X)}, "over is not in the data"),
        (CENSORED, {"t": X}, "over is not in the data"),
        (CENSORED + "a ~ dnorm(0, 1); w ~ dnorm(a, 1)", {"w": 1}, "over is not in the data"),
    ],
)
def test_observations_that_do_not_reach_the_model(body, data, words):
    (warning,) = said(B + body, *(data if isinstance(data, list) else [data]))
    assert words in warning


def test_rows_that_a_data_block_leaves_out():
    block = f"data {{ {rows('z[i] <- log(y[i])', 9)} }}"
    assert "12 rows of y" in said(B + rows("z[i] ~ dnorm(b, 1)", 9), TABLE, block=block)[0]


def test_a_refit_that_keeps_the_old_observations():
    model = Model(f"model {{ {B + rows('y[i] ~ dnorm(b * x[i], 1)')} }}", TABLE)
    with pytest.warns(match="uses none of y2"):
        model.refit(pd.DataFrame({"y2": X}))
    with pytest.warns(match="keeps the old y, and does not read the new y2"):
        model.refit(pd.DataFrame({"x": X, "y2": X}))
    with warnings.catch_warnings(action="error"):
        assert model.refit(TABLE.assign(y=X)).refit({"x": -X}).refit({}, seed=2).data["y"].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("bounds", "data", "prior"),
    [("", {}, True), ("", {"t": np.nan}, True), ("", {"t": 1}, False), ("C(c,)", {"c": 1}, False)],
)
def test_a_run_without_observations_says_so(bounds, data, prior, tmp_path):
    fit = jags(f"model {{ r ~ dexp(1); t ~ dexp(r) {bounds} }}", data, n_iter=20, seed=1, warn=False)
    fit.save(tmp_path / "fit")
    assert ("from the prior" in fit.verdict) == ("from the prior" in repr(load(tmp_path / "fit"))) == prior


def test_observations_that_the_model_also_computes():
    code = "model { p ~ dbeta(1, 1); y[1] <- 1; for (t in 2:3) { y[t] ~ dbern(p) } }"
    fits = [jags(code, {"y": [first, 0, 1]}, n_iter=20, seed=1, warn=False) for first in (1, np.nan)]
    assert np.array_equal(fits[0].sims.array, fits[1].sims.array) and np.isnan(fits[0].observed["y"][0])
    with pytest.raises(ModelError, match="Write NA in the cells of y"):
        Model(code, {"y": [0, 0, 1]})
