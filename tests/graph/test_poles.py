"""Data that are divided by when zero, or inverted when singular."""

import numpy as np
import pytest
from scipy.linalg import hilbert

from pyjags_lite import ModelError
from pyjags_lite.files import load_data
from pyjags_lite.graph.dialect import load_graph

PRIORS = "a ~ dnorm(0, 1); v ~ dexp(1); w ~ dexp(1); k ~ dcat(c(1, 1)); for (j in 1:3) { s[j] ~ dexp(1) }\n"
THIN = np.random.default_rng(3).normal(size=(3, 2)) * [[1e6], [1], [1e-5]]
DATA = {
    "n": [3, 2, 0],
    "part": [np.nan, 1, 0],
    "zero": [0, 0, 0],
    "y": [1, 2, 3],
    "S": THIN @ THIN.T,
    "Q": [[1, -1, 0], [-1, 2, -1], [0, -1, 1]],
    "Id": np.eye(3),
    "d": [[0, 0, 2], [0, 0, 2], [2, 2, 0]],
    "stack": np.stack([np.eye(3), np.ones((3, 3))]),
}
EACH, CELLS = "for (i in 1:3) {{ {} }}".format, "for (i in 1:3) {{ for (j in 1:3) {{ M[i, j] <- {} }} }}\n".format


def build(body, **more):
    return load_graph(f"model {{ {PRIORS} {body} }}", "", load_data(DATA | more), np.random.default_rng(0)).graph


@pytest.mark.parametrize(
    "value",
    [
        "a / n[i]",
        "1 / (1 + v / n[i])",
        "step(a * (1 / n[i]))",
        "v / (n[i] * w)",
        "pow(sqrt(n[i] * w), -2)",
        "exp(-a * n[i]^-1)",
        "a %% n[i]",
        "a %/% n[i]",
        "ifelse(i > 1, a / n[i], 0)",
        "ifelse(n[i] > 0, 0, a / n[i])",
        "ifelse(a / n[i] > 1, 1, 0)",
        "k * (a / n[i])",
        "n[i] * a / n[i]",
        "sum(ifelse(y > 1, a / n, 0))",
        "inprod(y, a / n)",
    ],
)
def test_a_zero_divisor_is_refused(value):
    with pytest.raises(ModelError, match=r"divides by 0.*n\[3\] = 0"):
        build(EACH(f"r[i] <- {value}"))


@pytest.mark.parametrize(
    ("body", "cell"),
    [
        (EACH("m[i] <- n[i] * v; u[i] <- m[i] + 2 * m[i]; y[i] ~ dnorm(ilogit(a / u[i]), 1)"), "n"),
        (EACH("part[i] ~ dpois(v); r[i] <- a / part[i]"), "part"),
        ("r[1] <- a; for (i in 2:3) { r[i] <- exp(-r[i - 1] / n[i]) }", "n"),
    ],
)
def test_a_zero_is_followed_through_other_nodes(body, cell):
    with pytest.raises(ModelError, match=rf"divides by 0 when i = 3.*{cell}\[3\] = 0"):
        build(body)


@pytest.mark.parametrize(
    "value",
    [
        "ifelse(n[i] > 0, a / n[i], 0)",
        "ifelse(n[i] == 0, 0, ifelse(i > 0, a / n[i], 1))",
        "ifelse(i <= k, a / n[i], 0)",
        "step(n[i] - 1) * (a / n[i])",
        "a / n[i] * step(n[i] - 1)",
        "n[i] * v * exp(a / n[i])",
        "sum(ifelse(n > 0, a / n, 0))",
        "inprod(n, a / n)",
        "sum(a / n[1:k])",
        "a / n[k]",
        "ifelse(n[k + 1] > 0, a / n[k + 1], 0)",
        "a / (n[k + 1] + v)",
        "a / (n[i] + v)",
        "a / (v - w)",
        "a / step(v - 100)",
        "pow(n[i], a)",
        "pow(n[i], i - 2)",
    ],
)
def test_a_division_that_need_not_happen_is_accepted(value):
    assert build(EACH(f"r[i] <- {value}")).warnings == []


@pytest.mark.parametrize("value", ["ifelse(a > 0, v / n[i], 0)", "a / (v * n[k + 1])", "sum(a / rows[k, ])"])
def test_a_division_that_the_unknowns_decide_on_gets_a_warning(value):
    (warning,) = build(EACH(f"r[i] <- {value}"), rows=[[1, 1], [1, 0]]).warnings
    assert "divides by 0" in warning


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("P <- inverse(S)", "S"),
        ("P <- inverse(S / v)", "S"),
        ("r <- exp(a + logdet(v * S))", "S"),
        ("y ~ dmnorm(zero, v * Q)", "Q"),
        ("y ~ dmnorm(zero, cov = v * Q + w * Q %*% Q)", "Q"),
        ("y ~ dmt(zero, scale = exp(a) * S, df = 4)", "S"),
        ("P[1:3, 1:3] ~ dwish(v * S, 4)", "S"),
        ("r <- logdensity.mnorm(y, zero, v * Q)", "Q"),
        (CELLS("s[i] * S[i, j] * s[j]") + "y ~ dmnorm(zero, inverse(M))", "S"),
        (CELLS("v * exp(-w * d[i, j])") + "y ~ dmnorm.vcov(zero, M)", "d"),
        ("for (g in 1:2) { r[g] <- logdet(v * stack[g, , ]) }", "stack"),
        ("y ~ dmnorm(zero, stack[k, , ])", "stack"),
        ("y ~ dmnorm(zero, inverse(v * stack[k, , ]))", "stack"),
    ],
)
def test_a_singular_matrix_is_refused(body, name):
    with pytest.raises(ModelError, match=f"singular.*comes from {name} in the data"):
        build(body)


@pytest.mark.parametrize(
    ("body", "matrix"),
    [
        ("P <- inverse(v * A + w * Id)", 1e18 * np.ones((3, 3))),
        ("P <- inverse(v * A)", np.diag([1e20, 1, 1e-20]) @ hilbert(3) @ np.diag([1e20, 1, 1e-20])),
        ("P <- inverse(v * A)", [[0, 1e-20], [1e20, 0]]),
        ("P <- inverse(v * A)", hilbert(10)),
        ("P <- inverse(exp(-w * A^2))", np.subtract.outer(np.arange(40), np.arange(40)) / 1e3),
        ("for (g in 1:2) { P[g] <- ifelse(g == 1, logdet(v * A[g, , ]), 0) }", DATA["stack"]),
    ],
)
def test_a_matrix_that_can_be_inverted_is_accepted(body, matrix):
    assert build(body, A=matrix).warnings == []
