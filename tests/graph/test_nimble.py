"""What NIMBLE adds gives its exact posterior, and a name that is missing never gets advice that changes the model."""

import re
from pathlib import Path

import numpy as np
import pytest
from graph.exact import Case, check, grid, normal, weighted
from graph.programs import values
from numpy.testing import assert_allclose
from scipy import linalg, stats

from pyjags_lite import Model, ModelError
from pyjags_lite.graph import absent
from pyjags_lite.library import FUNCTIONS, Function

A = np.array([[2, 0.6], [0.6, 1.5]])


def cases():
    a, b = grid((0, 1), (0, 1))
    both = "a ~ dunif(0, 1); b ~ dunif(0, 1); one ~ dconstraint(cond = a < 0.5 & b > 0.25 | a > 0.75)"
    yield "constraint", Case(both, {"one": 1}, weighted((a < 0.5) & (b > 0.25) | (a > 0.75), a=a, b=b))
    (p,) = grid((0, 1))
    linked = "for (i in 1L:2L) { logit(p[i]) ~ dlogis(0, 1) }; y ~ dbin(p[2], 5)"
    yield "link", Case(linked, {"y": 1}, weighted(p * (1 - p) ** 4, p_2=p))
    (v,) = grid((0, 60), points=20000)
    variance = weighted(stats.invgamma.pdf(v, 8, scale=4) * stats.norm.pdf(2, 0, v**0.5), v=v)
    yield "inverse gamma", Case("v ~ dinvgamma(8, rate = 0.25); y ~ dnorm(0, var = v)", {"y": 2}, variance)
    yield "half flat", Case("v ~ dhalfflat(); y ~ dpois(v)", {"y": 3}, weighted(stats.gamma.pdf(v, 4), v=v))
    branches = """for (i in 1:3) { if (i == k) x[i] ~ dnorm(5, 1) else if (i < k) { x[i] ~ dnorm(-5, 1) } else
        x[i] ~ dnorm(x[1], 1) }; if (k > 2) { z <- absent }"""
    yield "if", Case(branches, {"k": 2}, normal(x_1=(-5, 1), x_2=(5, 1), x_3=(-5, 2)))
    wishart = "S[1:2, 1:2] ~ dinvwish(A[,], 14); y[1:2] ~ dmnorm(c(0, 0), cov = S[,])"
    yield (
        "inverse Wishart",
        Case(wishart, {"A": A, "y": [1, 0]}, weighted(stats.invgamma.pdf(v, 7, scale=1.5), S_1_1=v)),
    )
    (r,) = grid((-1, 1))
    mass = (1 - r * r) ** 1.5 * [stats.multivariate_normal.pdf([1, 1.4], cov=[[1, x], [x, 1]]) for x in r]
    lkj = """U[1:3, 1:3] ~ dlkj_corr_cholesky(2, 3); R <- t(U) %*% U
        y[1:2] ~ dmnorm(c(0, 0), cholesky = chol(R[2:3, 2:3]), prec_param = 0)"""
    yield "LKJ", Case(lkj, {"y": [1, 1.4]}, weighted(mass, R_2_3=r) | weighted([1], R_3_3=1.0))


CASES = dict(cases())


@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_exact(name):
    check(CASES[name], "auto", iterations=3000)
    with pytest.raises(ModelError, match="NIMBLE"):
        Model(f"model {{ {CASES[name].model} }}", CASES[name].data, dialect="jags")


@pytest.mark.parametrize(
    ("call", "x", "exact"),
    [
        ("dmnorm(c(0, 0), cholesky = U, prec_param = 1)", [1, 2], stats.multivariate_normal(cov=linalg.inv(A))),
        ("dmvt(c(0, 0), cholesky = U, df = 4, prec_param = FALSE)", [1, 2], stats.multivariate_t(shape=A, df=4)),
        ("dwish(cholesky = U, df = 4, scale_param = 1)", np.eye(2), stats.wishart(4, A)),
        ("dinvwish(cholesky = U, df = 4, scale_param = 0)", np.eye(2), stats.invwishart(4, linalg.inv(A))),
        ("dunif(mean = 1, sd = 2)", 0, stats.uniform(1 - 12**0.5, 48**0.5)),
        ("dlaplace(1, var = 8)", 0, stats.laplace(1, 2)),
    ],
)
def test_other_parameterisations(call, x, exact):
    assert_allclose(values(f"x ~ {call}", {"U": linalg.cholesky(A), "x": x})["density"], exact.logpdf(x))


@pytest.mark.parametrize(
    ("call", "exact"),
    [
        ("plogis(0.3)", stats.logistic.cdf(0.3)),
        ("qlogis(0.3, scale = 2)", stats.logistic.ppf(0.3, 0, 2)),
        ("qnorm(0.3)", stats.norm.ppf(0.3)),
        ("pnorm(0.3, sd = 2, 1)", stats.norm.cdf(0.3, 1, 2)),
        ("dnorm(0.3, 1, 2, log = TRUE)", stats.norm.logpdf(0.3, 1, 2)),
        ("dlnorm(0.3, 0, 2, log = 0)", stats.lognorm.pdf(0.3, 2)),
        ("dbinom(2, 7, prob = 0.3)", stats.binom.pmf(2, 7, 0.3)),
        ("pnbinom(2, size = 7, prob = 0.3)", stats.nbinom.cdf(2, 7, 0.3)),
        ("dpois(2, 3, log = 1)", stats.poisson.logpmf(2, 3)),
        ("pgamma(0.3, 2, scale = 3)", stats.gamma.cdf(0.3, 2, scale=3)),
        ("pinvgamma(0.3, 2, rate = 3)", stats.invgamma.cdf(0.3, 2, scale=1 / 3)),
        ("pweibull(q = 0.3, 2, 3)", stats.weibull_min.cdf(0.3, 2, scale=3)),
        ("pt(0.3, 4)", stats.t.cdf(0.3, 4)),
        ("punif(0.3, max = 2) + pexp(0.3)", 0.15 + stats.expon.cdf(0.3)),
        ("pbeta(0.3, shape2 = 2, 3) + pchisq(1, df = 3)", stats.beta.cdf(0.3, 3, 2) + stats.chi2.cdf(1, 3)),
    ],
)
def test_functions_that_are_called_as_in_r(call, exact):
    assert_allclose(values(f"x <- {call}")["x"], exact)
    with pytest.raises(ModelError, match="NIMBLE"):
        Model(f"model {{ x <- {call} }}", dialect="jags")


def test_a_declared_function_is_not_taken_for_rs(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "plogis", Function("plogis", lambda x: 2.0 * x))
    assert values("x <- plogis(3)")["x"] == 6


def test_the_arguments_of_dinterval_may_be_named():
    assert values("k ~ dinterval(c = c(1, 2, 3), 2.5)")["k"] == 2


def test_a_product_is_indexed_as_a_matrix():
    b, rows = np.array([1.0, -3.0]), np.array([[1.0, 2.0], [0.5, 4.0], [7.0, 0.0]])
    column = (rows @ b)[:, None]
    for text, exact in {
        "(X %*% b)[, 1]": column,
        "(X %*% b)[2, ]": column[1],
        "(b %*% t(X))[1, 2:3]": column[1:],
        "(b %*% t(X))[, 1]": column[0],
        "(b %*% A %*% b)[1, 1]": b @ A @ b,
        "exp(1 + X %*% asCol(b))[1:3, 1]": np.exp(1 + column),
        "asCol(b) %*% asRow(X[, 1])": np.outer(b, rows[:, 0]),
        "asRow(b)[1, 2] + asCol(b)[1, 1]": -2,
    }.items():
        found = values(f"for (k in 1:2) {{ b[k] ~ dnorm(0, 1) }}; x <- {text}", {"A": A, "X": rows}, b=b)["x"]
        assert_allclose(found.squeeze(), np.squeeze(exact), err_msg=text)


def test_what_is_unsupported_is_refused_and_listed():
    listed = (Path(__file__).parents[2] / "docs/dialects.md").read_text(encoding="utf-8").split("## Not supported")[1]
    patterns = [x.replace(".", "[.]").replace("*", ".*") for x in re.findall(r"`([\w.]+\*?)`", listed.split("## ")[0])]
    for table, arrow in ((absent._DISTRIBUTIONS, "~"), (absent._FUNCTIONS, "<-")):
        for name in (name for hints in table.values() for names in hints for name in names.split()):
            assert re.fullmatch("|".join(patterns), name), name
            with pytest.raises(ModelError, match="is not supported"):
                values(f"z {arrow} {name}(1)")


def test_the_density_of_a_correlation_factor():
    """With two rows, the correlation is a stretched beta."""
    found = values("U ~ dlkj_corr_cholesky(2.5, 2)", {"U": [[1, 0.6], [0, 0.8]]})["density"]
    assert_allclose(found, stats.beta(2.5, 2.5, -1, 2).logpdf(0.6))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a ~ dnorm(0, 1); if (a > 0) { b <- 1 }", "depends on an unknown"),
        ("log(y) ~ dnorm(0, 1)", r"define z <- log\(y\)"),
        ("x[1:2] ~ dmnorm(c(0, 0), cholesky = diag(2))", "needs prec_param"),
        ("z[1:3] ~ dCRP(1, size = 3)", "NIMBLE's dCRP is not supported"),
        ("z ~ dstable(1, 1, 1, 1)", "OpenBUGS's dstable is not supported"),
        ("z <- cdf.polygene(1, 1, 1)", "OpenBUGS's cdf.polygene is not supported"),
        ("z <- pdf.founder(1, 1)", "OpenBUGS's pdf.founder is not supported"),
        ("z[1:2] ~ dcar_normal(c(2, 1), c(1, 1), c(1, 1), 1, 2, 0)", "argument c of dcar_normal is not supported"),
        ("z <- pnorm(1, lower.tail = FALSE)", "lower.tail of pnorm is not supported"),
        ("z <- pnorm(1, 0, 1, sd = 2)", "pnorm takes q, mean, sd"),
        ("z <- pnorm(1, sd = -2)", "undefined"),
        ("z <- dnorm(0, sd = 1)", "node ~ dnorm"),
        ("z <- dexp(1)", "node ~ dexp"),
        ("z <- matrix(0, nrow = 2)", "NIMBLE's matrix is not supported"),
        ("v <- c(1, 2); z <- (2 * v)[1, 1]", "takes 1 index"),
        ("z ~ dinvgama(1, 1)", "Did you mean dinvgamma?"),
        ("z ~ dbinomial(1, 1)", "Did you mean dbinom?"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(ModelError, match=words):
        values(text, {"y": 2})


@pytest.mark.parametrize(
    "name",
    ["dinvchisq", "dhalfnorm", "dtruncnorm", "dsqrtinvgamma", "dzipois", "dloggamma", "dskewnorm", "dgeom", "dHalfT"],
)
def test_no_other_distribution_is_suggested(name):
    with pytest.raises(ModelError) as caught:
        values(f"z ~ {name}(1, 1)")
    assert "Did you mean" not in str(caught.value)
