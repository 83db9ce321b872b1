"""Dense normal fields: exact checks, Geweke's test with broken controls, and near misses."""

import numpy as np
import pytest
from generated.exact import Checker, methods
from generated.reference import Reference
from generated.simulation import Case, mentioned
from samplers.geweke import LIMIT, in_succession, with_idle_children
from scipy import stats

from pyjags_lite import Model, jags, load
from pyjags_lite.graph import normals
from pyjags_lite.samplers import options
from pyjags_lite.samplers.dense import surrogate
from pyjags_lite.samplers.dense.peak import peak

N = normals.LEAST_DENSE
PLACES = np.random.default_rng(0).uniform(0, 5, N)
DISTANCES = abs(PLACES[:, None] - PLACES)
CONSTANTS = {"N": N, "D": DISTANCES, "x": PLACES / 2 - 1, "Q": np.eye(N) + 0.1 * np.exp(-DISTANCES),
             "zero": np.zeros(N), "site": [1, 3, 3, 7, 12, 2, 9, 9], "I": np.eye(N)}  # fmt: skip
KERNEL = """s ~ dunif(0.5, 2); r ~ dgamma(4, 4); b ~ dnorm(0, 4)
            for (i in 1:N) { m[i] <- b * x[i]; for (j in 1:N) { K[i, j] <- s * exp(-D[i, j] / r) } }"""
FIELD = KERNEL + "; f[1:N] ~ dmnorm(m, inverse(K))"
COUNTS = "; a ~ dnorm(0, 4); for (i in 1:N) { y[i] ~ dpois(exp(a + 0.5 * f[i])) }"
NORMAL = "; t ~ dgamma(4, 2); for (i in 1:8) { y[i] ~ dnorm(b + s * f[site[i]], t * i) }"
FIELDS = {
    "counts": (FIELD + COUNTS, "whitened dense field"),
    "normal data": (FIELD + NORMAL, "integrated field"),
    "a scaled precision": ("t ~ dgamma(4, 2); f[1:N] ~ dmnorm(zero, t * Q)" + COUNTS, "whitened dense field"),
    "a scaled inverse, by another name": (
        KERNEL + "; P[1:N, 1:N] <- 2 * r * inverse(K); f[1:N] ~ dmnorm(m, P)" + NORMAL,
        "integrated field",
    ),
    "heavy tails and two fields": (
        KERNEL
        + """; for (k in 1:2) { f[k, 1:N] ~ dmnorm.vcov(m, K) }
        for (i in 1:N) { y[i] ~ dt(f[1, i] + x[i] * f[2, i], 4, 3) }""",
        "whitened dense field",
    ),
    "observed": (KERNEL + "; for (k in 1:2) { y[k, 1:N] ~ dmnorm.vcov(m, K) }", "whitened dense field"),
    "beside switches": (
        FIELD + "; for (i in 1:N) { z[i] ~ dbern(ilogit(f[i])); y[i] ~ dbin(0.1 + 0.6 * z[i], 3) }",
        "whitened dense field",
    ),
}


def checker_of(body, seed=0):
    text, constants = f"model {{ {body} }}", {k: np.array(x, float) for k, x in mentioned(CONSTANTS, body).items()}
    truth = Reference(text)(constants, np.random.default_rng(seed)).values
    return Checker(Case(text, constants | {"y": truth["y"]}, truth))


@pytest.fixture
def unrivalled(monkeypatch):
    monkeypatch.setattr(options, "UNRIVALLED_FIELD", 0)


def slow_after(count, cases):
    return [pytest.param(x, marks=[pytest.mark.slow] * (k >= count)) for k, x in enumerate(cases)]


@pytest.mark.parametrize("name", slow_after(2, FIELDS))
def test_a_field_has_the_written_density(name, unrivalled):
    checker = checker_of(FIELDS[name][0])
    checker.check_monitors()
    checker.check_updates()
    assert checker.done[FIELDS[name][1]]


WISHART = """W[1:N, 1:N] ~ dwish(I, 20); for (j in 1:N) { c[j] ~ dnorm(0, 4) }
             for (i in 1:2) { e[i, 1:N] ~ dmnorm(c, W); for (j in 1:N) { y[i, j] ~ dpois(exp(e[i, j])) } }"""


@pytest.mark.parametrize(
    "body", slow_after(1, ["f[1:N] ~ dmnorm(x, Q)" + COUNTS, WISHART, FIELDS["heavy tails and two fields"][0]])
)
def test_gradients_by_blas_are_those_of_the_written_density(body):
    checker = checker_of(body)
    checker.check_updates("nuts")
    assert checker.done["gradient"]


NEAR_MISSES = {
    "the noise depends on the field": "; for (i in 1:N) { y[i] ~ dnorm(f[i], exp(f[1])) }",
    "a curved mean": "; for (i in 1:N) { y[i] ~ dnorm(f[i] + 0.1 * f[i]^2, 1) }",
    "two elements in a mean": "; for (i in 2:N) { y[i - 1] ~ dnorm(f[i] - f[i - 1], 1) }",
    "truncated data": "; for (i in 1:N) { y[i] ~ dnorm(f[i], 1) T(-1, ) }",
    "another child": "; for (i in 1:3) { y[i] ~ dnorm(f[i], 1) }; y[4] ~ dpois(exp(f[1]))",
}


@pytest.mark.parametrize("name", slow_after(2, NEAR_MISSES))
def test_a_field_is_integrated_out_only_under_plain_normal_data(name, unrivalled):
    checker = checker_of(FIELD + NEAR_MISSES[name])
    checker.check_updates()
    assert checker.done["whitened dense field"] and not checker.done["integrated field"]


@pytest.mark.slow
@pytest.mark.parametrize("child", ["step(f[i]) + f[i]", "f[i] + max(sort(f))"])
def test_a_field_with_no_second_derivatives_is_declined(child):
    case = checker_of(FIELD + f"; for (i in 1:N) {{ y[i] ~ dnorm({child}, 1) }}").case
    assert "whitened dense field" not in methods(case.text, case.data)["f"]


def test_a_covariance_must_be_definite_without_the_noise(unrivalled):
    text = """model { r ~ dunif(-1, 1); for (i in 1:N) { y[i] ~ dnorm(f[i], 0.1)
              for (j in 1:N) { K[i, j] <- ifelse(i == j, 1, r) } }; f[1:N] ~ dmnorm.vcov(zero, K) }"""
    y = np.resize([1.0, -1.0], N)
    draws = Model(text, {"N": N, "y": y, "zero": 0 * y}, n_chains=1, seed=1).sample(2000, ["r"]).sims.list["r"]
    assert -1 / (N - 1) < draws.min() < 0


def test_an_asymmetric_matrix_is_ruled_out(unrivalled):
    body = FIELD.replace("/ r)", "/ r) + (i < j) * max(b - 0.2, 0)") + COUNTS
    model = Model(f"model {{ {body} }}", mentioned(CONSTANTS, body) | {"y": np.ones(N)}, {"b": 0}, n_chains=1, seed=1)
    assert 0.1 < model.sample(1000, ["b"]).sims.list["b"].max() < 0.2001


SMALL = """s ~ dunif(0.5, 2); r ~ dgamma(4, 4); b ~ dnorm(0, 4)
           for (i in 1:3) { m[i] <- b; for (j in 1:3) { K[i, j] <- s * exp(-D[i, j] / r) } }
           f[1:3] ~ dmnorm(m, inverse(K)); y ~ """


@pytest.fixture
def small_fields(monkeypatch, unrivalled):
    monkeypatch.setattr(normals, "LEAST_DENSE", 3)


HEAVY, BINARY = "dt(f[1] + f[2] * f[3], 1, 5)", "dbern(ilogit(f[1] + f[2] * f[3]))"


@pytest.mark.parametrize("law", [HEAVY, pytest.param(BINARY, marks=pytest.mark.slow)], ids=["alone", "beside another"])
def test_a_field_keeps_the_joint_distribution(law, small_fields):
    assert "whitened dense field" in methods(*with_idle_children(SMALL + law, CONSTANTS, ["y"]))["f"]
    assert in_succession(SMALL + law, CONSTANTS, ["y"], "auto") < LIMIT


@pytest.mark.slow
def test_a_surrogate_that_is_not_corrected_for_is_caught(small_fields, monkeypatch):
    right = surrogate.explore
    monkeypatch.setattr(surrogate, "explore", lambda *arguments: 0.7 * right(*arguments))
    monkeypatch.setattr("pyjags_lite.samplers.dense.update._move._compiled", {})
    assert in_succession(SMALL + HEAVY, CONSTANTS, ["y"], "auto") > LIMIT


def test_a_gaussian_process_matches_quadrature_and_carries_on_exactly(tmp_path):
    rng, n = np.random.default_rng(1), options.UNRIVALLED_FIELD
    distances = abs((places := rng.uniform(0, 10, n))[:, None] - places)
    y, grid = np.sin(places) + 0.5 * rng.normal(size=n), np.linspace(0.2, 6, 200)
    text = """model { r ~ dunif(0.2, 6); f[1:n] ~ dmnorm(zero, inverse(exp(-D / r)))
              for (i in 1:n) { y[i] ~ dnorm(f[i], 4) } }"""
    fit = jags(text, {"n": n, "D": distances, "y": y, "zero": 0 * y}, ["r", "f"], seed=1, progress=False, max_time=60)
    weights = np.array([stats.multivariate_normal(0 * y, np.exp(-distances / r) + np.eye(n) / 4).pdf(y) for r in grid])
    draws = fit.sims.list["r"]
    assert fit.converged and abs(draws.mean() - weights @ grid / weights.sum()) < 4 * draws.std() / 20
    fit.save(tmp_path / "fit")
    np.testing.assert_array_equal(load(tmp_path / "fit").update(20).sims.array, fit.update(20).sims.array)


def test_a_peak_is_found_inside_its_ceiling():
    precision, top = np.array([[400.0, 396], [396, 400]]), np.array([1.0, -2.0])

    def height(x):
        return -0.5 * (x - top) @ precision @ (x - top)

    arguments = np.ones(2, dtype=bool), lambda _: None
    point, covariance = peak(height, np.array([-4.0, 3.0]), np.ones(2), np.full(2, np.inf), *arguments)
    assert height(point) > -0.2
    np.testing.assert_allclose(covariance, np.linalg.inv(precision + 0.25 * np.eye(2)), rtol=1e-4)
    point, _ = peak(height, np.array([-4.0, 3.0]), np.ones(2), np.array([0.5, np.inf]), *arguments)
    assert 0 < point[0] < 0.5 and abs(point.sum() - top.sum()) < 0.1
