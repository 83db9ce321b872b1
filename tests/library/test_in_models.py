"""The library through whole models: users' own declarations, and WinBUGS's additions against exact posteriors."""

import re
from pathlib import Path

import numpy as np
import pytest
from library.bench import call
from numpy.testing import assert_allclose
from scipy import integrate, linalg, stats

from pyjags_lite import Model, ModelError, library
from pyjags_lite.library import POSITIVE, VECTOR, distribution, function, standard_call
from pyjags_lite.library.reference import reference
from pyjags_lite.syntax import ast, parse

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"

# A square with a diagonal.
W = np.array([[0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 1], [1, 0, 1, 0]], dtype=float)
NUM, Y = W.sum(axis=1), np.array([1.2, -0.4, 0.3, 2.0])
LAPLACIAN = np.diag(NUM) - W
MAP = {"adj": W.nonzero()[1] + 1, "w": W[W > 0], "num": NUM, "y": Y}
OBSERVED = "for (i in 1:4) { y[i] ~ dnorm(s[i], 2) }"


@pytest.fixture
def own_declarations():
    registries = (library.FUNCTIONS, library.DISTRIBUTIONS)
    saved = [dict(registry) for registry in registries]
    yield
    for registry, before in zip(registries, saved, strict=True):
        registry.clear()
        registry.update(before)


def _draws(code, data, name):
    model = Model(f"model {{ {code} }}", data, n_chains=1, seed=1, progress=False)
    model.update(600)
    return model.sample(6000, [name]).sims.list[name].reshape(6000, -1)


def _assert_mean(draws, expected):
    """Within five standard errors, from the means of batches."""
    batches = draws.reshape(40, -1, draws.shape[1]).mean(axis=1)
    assert (abs(batches.mean(axis=0) - expected) <= 5 * batches.std(axis=0, ddof=1) / 40**0.5 + 1e-12).all()


def _assert_normal_posterior(draws, prior, y=Y):
    """Of effects with mean 0 and a prior covariance, each seen once with precision 2."""
    gain = prior @ linalg.inv(prior + np.eye(len(y)) / 2)
    _assert_mean(draws, gain @ y)
    _assert_mean((draws - gain @ y) ** 2, np.diag(prior - gain @ prior))


def _posterior_mean(density, grid):
    return integrate.simpson(grid * density, x=grid) / integrate.simpson(density, x=grid)


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), (
        "run: python -m pyjags_lite.library.reference > docs/reference.md"
    )


def test_the_example_of_own_declarations(own_declarations):
    (example,) = re.findall(r"```python\n(.*?)```", reference(), re.S)
    exec(example, {})
    y, grid = np.array([1.1, 2.4, 0.9, 3.2]), np.linspace(0.1, 5, 500)
    code = "s ~ dunif(0.1, 5); for (i in 1:4) { y[i] ~ drayleigh(s) T(0.5,) }"
    density = np.prod(stats.rayleigh.pdf(y[:, None], scale=grid) / stats.rayleigh.sf(0.5, scale=grid), axis=0)
    _assert_mean(_draws(code, {"y": y}, "s"), _posterior_mean(density, grid))
    assert_allclose(call("qrayleigh", 0.3, 2), stats.rayleigh.ppf(0.3, scale=2))
    assert_allclose(call("softsign", -3), -0.75)
    with pytest.raises(ModelError, match="must be positive"):
        Model("model { x ~ drayleigh(-1) }")


def test_a_density_alone_is_enough(own_declarations):
    distribution("dquartic")(lambda x, centre: -((x - centre) ** 4))
    _assert_mean(_draws("x ~ dquartic(3)", {}, "x"), 3)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: function(abs), "give the name"),
        (lambda: distribution("d", rate=POSITIVE)(lambda x, scale: x), r"no parameter or option rate.*\(scale\)"),
        (lambda: distribution("d", scale="positive")(lambda x, scale: x), "must be a Domain"),
        (lambda: distribution("d", support="positive"), "must be a Domain"),
        (lambda: distribution("d", support=VECTOR), "needs typical"),
        (lambda: distribution("d")(lambda: 0), "must take the value"),
    ],
)
def test_faults_in_declarations(declare, words, own_declarations):
    with pytest.raises(TypeError, match=words):
        declare()


def test_car_normal():
    draws = _draws(f"s[1:4] ~ car.normal(adj[], w[], num[], 1.5) {OBSERVED}", MAP, "s")
    assert_allclose(draws.sum(axis=1), 0, atol=1e-9)
    _assert_normal_posterior(draws, linalg.pinv(1.5 * LAPLACIAN))


def test_an_area_with_no_neighbours_stays_at_zero():
    prior = "car.normal(adj[], w[], num[], 1.5)"
    data = {"adj": [2, 1, 4, 2], "w": [1, 1, 1, 1], "num": [1, 2, 0, 1], "y": Y}
    steps = np.array([[1, -1, 0, 0], [0, 1, 0, -1]])
    _assert_normal_posterior(_draws(f"s[1:4] ~ {prior} {OBSERVED}", data, "s"), linalg.pinv(1.5 * steps.T @ steps))


def test_the_precision_of_car_normal():
    code, grid = (
        f"tau ~ dgamma(3, 2); s[1:4] ~ car.normal(adj[], w[], num[], tau) {OBSERVED}",
        np.linspace(0.01, 12, 300),
    )
    evidence = [stats.multivariate_normal(cov=linalg.pinv(t * LAPLACIAN) + np.eye(4) / 2).pdf(Y) for t in grid]
    _assert_mean(_draws(code, MAP, "tau"), _posterior_mean(evidence * stats.gamma(3, scale=0.5).pdf(grid), grid))


def test_nimbles_car_normal_leaves_the_level_free():
    draws = _draws(f"s[1:4] ~ dcar_normal(adj[], w[], num[], 1.5) {OBSERVED}", MAP, "s")
    _assert_mean(draws, linalg.solve(1.5 * LAPLACIAN + 2 * np.eye(4), 2 * Y))


def test_car_l1_on_a_pair():
    data, grid = {"adj": [2, 1], "w": [2, 2], "num": [1, 1], "y": 1.5}, np.linspace(-5, 5, 2001)
    draws = _draws("s[1:2] ~ car.l1(adj[], w[], num[], 0.4); y ~ dnorm(s[1], 2)", data, "s")
    _assert_mean(draws[:, :1], _posterior_mean(np.exp(-1.6 * abs(grid) - (grid - 1.5) ** 2), grid))


def test_mv_car():
    omega, y = np.array([[2, 0.9], [0.9, 1]]), np.array([Y, Y[::-1] - 2])
    code = """s[1:2, 1:4] ~ mv.car(adj[], w[], num[], O[,])
              for (k in 1:2) { for (i in 1:4) { y[k, i] ~ dnorm(s[k, i], 2) } }"""
    prior = np.kron(linalg.inv(omega), linalg.pinv(LAPLACIAN))
    _assert_normal_posterior(_draws(code, MAP | {"O": omega, "y": y}, "s"), prior, y.ravel())


def test_car_proper_with_its_bounds():
    code = """lo <- min.bound(C[], adj[], num[], M[]); hi <- max.bound(C[], adj[], num[], M[]); gamma ~ dunif(lo, hi)
              y[1:4] ~ car.proper(mu[], C[], adj[], num[], M[], 0.7, gamma)"""
    data = {"adj": MAP["adj"], "num": NUM, "y": Y, "mu": np.zeros(4), "C": (W / NUM[:, None])[W > 0], "M": 1 / NUM}
    grid = np.linspace(1 / linalg.eigvalsh(W, np.diag(NUM))[0] + 1e-6, 1 - 1e-6, 400)
    density = np.array([stats.multivariate_normal(cov=linalg.inv(0.7 * (np.diag(NUM) - g * W))).pdf(Y) for g in grid])
    _assert_mean(_draws(code, data, "gamma"), _posterior_mean(density, grid))


def test_spatial_exp():
    east, north, grid = np.array([0, 1, 3, 0.5]), np.array([0, 2, 1, 0.2]), np.linspace(0.1, 3, 200)
    distance = np.hypot(east[:, None] - east, north[:, None] - north)
    code = f"phi ~ dunif(0.1, 3); s[1:4] ~ spatial.exp(mu[], e[], n[], 0.8, phi, 1) {OBSERVED}"
    density = np.array(
        [stats.multivariate_normal(cov=np.exp(-p * distance) / 0.8 + np.eye(4) / 2).pdf(Y) for p in grid]
    )
    draws = _draws(code, {"y": Y, "mu": np.zeros(4), "e": east, "n": north}, "phi")
    _assert_mean(draws, _posterior_mean(density, grid))


def test_dflat_dloglik_and_named_arguments():
    code = "m ~ dflat(); zero ~ dloglik(-0.5 * (m - 1)^2); y ~ dnorm(m, sd = 0.5); z ~ dnorm(var = 0.2, mean = m)"
    _assert_mean(_draws(code, {"zero": 0, "y": 2, "z": 4}, "m"), (1 + 4 * 2 + 5 * 4) / 10)


def _meaning(text):
    """A call's distribution and arguments, when its names are set to small examples."""

    def value(node):
        if isinstance(node, ast.Call):
            return call(node.name, *map(value, node.arguments), mode="constant").tolist()
        return node.value if isinstance(node, ast.Number) else {"a": [2, 1, 3, 2], "n": [1, 2, 1]}[node.name]

    found = standard_call(parse(f"model {{ x ~ {text} }}").model[0].distribution)
    return found.name, [value(x) for x in found.arguments], {key: value(x) for key, x in found.keywords}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dnorm(0, sd = 2)", ("dnorm", [0], {"sd": 2})),
        ("dgamma(mean = 3, sd = 2)", ("dgamma", [[2.25], [0.75]], {})),
        ("dbeta(mean = 0.25, sd = 0.25)", ("dbeta", [[0.5], [1.5]], {})),
        ("dweib(2, scale = 4)", ("dweib", [2], {"lambda": [0.0625]})),
        ("dweib(shape = 2, rate = 4)", ("dweib", [], {"shape": 2, "lambda": [16]})),
        ("dmnorm(mean = 1, cov = 2)", ("dmnorm.vcov", [], {"mu": 1, "Sigma": 2})),
        ("dcar_normal(1, 2, 3, 4, zero_mean = 1)", ("dcar_normal", [1, 2, 3, 4], {})),
        (
            "dcar_normal(a, num = 3, tau = 4, zero_mean = 0)",
            ("dcar_normal", [[2, 1, 3, 2]], {"num": 3, "tau": 4, "weights": [1] * 4}),
        ),
        ("dcar_proper(0, num = n)", ("dcar_proper", [0], {"num": [1, 2, 1], "M": [1, 0.5, 1], "C": [1, 0.5, 0.5, 1]})),
    ],
)
def test_nimbles_calls_that_are_written_anew(text, expected):
    assert _meaning(text) == expected
