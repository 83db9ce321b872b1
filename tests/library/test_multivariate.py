"""Distributions of vectors and matrices, against SciPy or against dense formulas."""

import itertools

import numpy as np
import pytest
from library.bench import MODES, Bench, call, log_density
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special, stats

from pyjags_lite.library import DISTRIBUTIONS, ShapeError, find_function
from pyjags_lite.plates.tensor import Tensor

DRAWS = 4000
MU, POINT = np.array([1, -2, 0.5]), np.array([0.3, -1, 2])
A, B = (
    np.array([[2, 0.6, -0.3], [0.6, 1.5, 0.4], [-0.3, 0.4, 1]]),
    np.array([[1.2, 0.2, 0.1], [0.2, 2.5, -0.7], [0.1, -0.7, 3]]),
)
SUBSETS = np.array([x for x in itertools.product([0, 1], repeat=4) if sum(x) == 2])
CHANCES = np.prod(np.array([1, 2, 3, 4.5]) ** SUBSETS, axis=1)
CHANCES /= CHANCES.sum()

# A square with a diagonal, and a pair apart from it.
W = np.zeros((6, 6))
W[[0, 1, 2, 0, 0, 4], [1, 2, 3, 3, 2, 5]] = [1, 2, 0.5, 1.5, 1, 3]
W += W.T
ADJ, WEIGHTS, NUM = W.nonzero()[1] + 1, W[W > 0], (W > 0).sum(axis=1)
LAPLACIAN, M = np.diag(W.sum(axis=1)) - W, 1 / W.sum(axis=1)
C = (W * M[:, None])[W > 0]
FIELD, OTHER = np.array([0.4, -1, 0.3, 0.8, -0.7, 0.2]), np.array([1, 0.5, -2, 0.1, 0.6, -0.2])
EAST, NORTH = np.array([0, 1, 3.0]), np.array([0, 2, 1.0])
DISTANCE = np.hypot(EAST[:, None] - EAST, NORTH[:, None] - NORTH)
OVERLAP = np.minimum(DISTANCE / 3, 1)
EXPONENTIAL, DISC = (
    np.exp(-((0.4 * DISTANCE) ** 1.5)),
    2 / np.pi * (np.arccos(OVERLAP) - OVERLAP * np.sqrt(1 - OVERLAP**2)),
)
APART = 0.4 * DISTANCE + np.eye(3)
MATERN = np.where(DISTANCE > 0, 2 * (APART / 2) ** 1.2 * special.kv(1.2, APART) / special.gamma(1.2), 1)
STEPS = np.diff(np.eye(4), axis=0)


def normal(x, mean, covariance):
    return stats.multivariate_normal(mean, covariance).logpdf(x)


def scaled_wishart(x, s, df):
    """Integrate the gamma mixing variables out of the Wishart. Each affects its own diagonal element alone."""
    k, ones = df + len(s) - 1, np.ones(len(s))

    def conditional(a):
        return stats.wishart(k, np.diag(1 / (2 * df * a))).pdf(x)

    def ratio(i):
        grid = np.exp(np.linspace(-12, 4, 80))
        heights = [conditional(np.where(np.arange(len(s)) == i, a, 1)) for a in grid]
        return integrate.trapezoid(heights * grid * stats.gamma(0.5, scale=s[i] ** 2).pdf(grid), np.log(grid))

    return np.log(conditional(ones)) + sum(np.log(ratio(i) / conditional(ones)) for i in range(len(s)))


CAR = 2 * np.log(2.5 / (2 * np.pi)) - 1.25 * FIELD @ LAPLACIAN @ FIELD
BOTH = np.array([FIELD, OTHER])
DENSITIES = {
    "dmulti": ([2, 0, 4, 3], ([1, 0, 3, 4], 9), stats.multinomial(9, [1 / 8, 0, 3 / 8, 4 / 8]).logpmf([2, 0, 4, 3])),
    "ddirch": ([0.2, 0, 0.1, 0.7], ([2, 0, 0.5, 4],), stats.dirichlet([2, 0.5, 4]).logpdf([0.2, 0.1, 0.7])),
    "dmnorm": (POINT, (MU, A), normal(POINT, MU, linalg.inv(A))),
    "dmnorm.vcov": (POINT, (MU, A), normal(POINT, MU, A)),
    "dmt": (POINT, (MU, A, 6.5), stats.multivariate_t(MU, linalg.inv(A), 6.5).logpdf(POINT)),
    "dwish": (B, (A, 5.5), stats.wishart(5.5, linalg.inv(A)).logpdf(B)),
    "dscaled.wishart": (B[:2, :2], ([2, 0.5], 3), scaled_wishart(B[:2, :2], [2, 0.5], 3)),
    "dinvwish": (B, (A, 5.5), stats.invwishart(5.5, A).logpdf(B)),
    "drw1": (FIELD[:4], (2.5, [1, 2, 3, 4]), stats.norm(0, 2.5**-0.5).logpdf(np.diff(FIELD[:4])).sum()),
    "dsample": (SUBSETS[1], ([1, 2, 3, 4.5], 2), np.log(CHANCES[1])),
    "car.normal": (FIELD, (ADJ, WEIGHTS, NUM, 2.5), CAR),
    "dcar_normal": (FIELD, (ADJ, WEIGHTS, NUM, 2.5), CAR),
    "car.l1": (FIELD, (ADJ, WEIGHTS, NUM, 2.5), 4 * np.log(1.25) - 1.25 * (W * abs(FIELD[:, None] - FIELD)).sum()),
    "mv.car": (
        BOTH,
        (ADJ, WEIGHTS, NUM, A[:2, :2]),
        2 * np.log(linalg.det(A[:2, :2] / (2 * np.pi)))
        - 0.5 * BOTH.ravel() @ np.kron(A[:2, :2], LAPLACIAN) @ BOTH.ravel(),
    ),
    "car.proper": (
        FIELD,
        (OTHER, C, ADJ, NUM, M, 2.5, 0.7),
        normal(FIELD, OTHER, linalg.inv(np.diag(1 / M) - 0.7 * W) / 2.5),
    ),
    "spatial.exp": (POINT, (MU, EAST, NORTH, 2.5, 0.4, 1.5), normal(POINT, MU, EXPONENTIAL / 2.5)),
    "spatial.disc": (POINT, (MU, EAST, NORTH, 2.5, 3), normal(POINT, MU, DISC / 2.5)),
    "spatial.matern": (POINT, (MU, EAST, NORTH, 2.5, 0.4, 1.2), normal(POINT, MU, MATERN / 2.5)),
}
SHARES, MIX, SCALE = np.array([1, 0, 3, 4]) / 8, np.array([2, 0, 0.5, 4]) / 6.5, linalg.inv(A)
MOMENTS = {
    "dmulti": (9 * SHARES, 9 * (np.diag(SHARES) - np.outer(SHARES, SHARES))),
    "ddirch": (MIX, (np.diag(MIX) - np.outer(MIX, MIX)) / 7.5),
    "dmnorm": (MU, SCALE),
    "dmnorm.vcov": (MU, A),
    "dmt": (MU, SCALE * 6.5 / 4.5),
    "dwish": (
        5.5 * SCALE.ravel(),
        5.5 * (np.einsum("ik,jl->ijkl", SCALE, SCALE) + np.einsum("il,jk->ijkl", SCALE, SCALE)),
    ),
    "drw1": (np.zeros(4), linalg.pinv(2.5 * STEPS.T @ STEPS)),
    "dsample": (CHANCES @ SUBSETS, np.cov(SUBSETS.T, aweights=CHANCES, ddof=0)),
    "spatial.exp": (MU, EXPONENTIAL / 2.5),
    "spatial.disc": (MU, DISC / 2.5),
    "spatial.matern": (MU, MATERN / 2.5),
}


def _broken(bench, dist, parameters, value=None):
    """The words of the rules that fail."""
    rules = [rule[1:] for rule in dist.parameter_rules(*parameters)]
    rules += [] if value is None else dist.support.rules(value, *parameters)
    results = bench.run(0.0, 0.0, *(holds for holds, _ in rules))[2:]
    return [words for (_, words), holds in zip(rules, results, strict=True) if not holds.all()]


def _draws(name, values, mode="machine"):
    dist, bench = DISTRIBUTIONS[name], Bench(mode, DRAWS)
    return bench.run(dist.draw(*bench.parameters(dist, values)))


def test_the_tables_are_complete():
    assert {d.name for d in DISTRIBUTIONS.values() if d.support.rank and "len" not in d.parameters} - {
        "dlkj_corr_cholesky",
        "spatial.pred",
    } == DENSITIES.keys()  # the rest are in test_histories.py and tests/graph
    assert {name for name in DENSITIES if DISTRIBUTIONS[name].draw} - MOMENTS.keys() == {"dscaled.wishart", "dinvwish"}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", DENSITIES)
def test_density(name, mode):
    dist, (value, values, expected), bench = DISTRIBUTIONS[name], DENSITIES[name], Bench(mode, 2)
    found = bench.run(log_density(dist, bench.tensor(value), bench.parameters(dist, values)))
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("name", DENSITIES)
def test_typical_values_are_possible(name):
    dist, (value, values, _), bench = DISTRIBUTIONS[name], DENSITIES[name], Bench("constant")
    parameters = bench.parameters(dist, values)
    typical = dist.typical(*parameters)
    assert typical.shape == np.shape(value)
    assert np.isfinite(bench.run(log_density(dist, typical, parameters)))
    assert not _broken(bench, dist, parameters, typical)


@pytest.mark.parametrize("mode", ["numpy", "machine"])
@pytest.mark.parametrize("name", MOMENTS)
def test_draws_have_the_right_means_and_covariances(name, mode):
    mean, covariance = MOMENTS[name]
    gaps = _draws(name, DENSITIES[name][1], mode).reshape(DRAWS, -1) - mean
    products = (gaps[:, :, None] * gaps[:, None, :]).reshape(DRAWS, -1) - covariance.ravel()
    for errors in (gaps, products):
        assert (abs(errors.mean(axis=0)) <= 5 * errors.std(axis=0) / DRAWS**0.5 + 1e-12).all()


def test_scaled_wishart_gives_half_t_deviations_and_uniform_correlations():
    covariances = np.linalg.inv(_draws("dscaled.wishart", ([2, 0.5], 2)))
    sd = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    for areas in (*(2 * stats.t(2).cdf(sd / [2, 0.5]) - 1).T, (covariances[:, 0, 1] / sd.prod(axis=1) + 1) / 2):
        assert stats.kstest(areas, "uniform").pvalue > 1e-6


def test_sparse_dirichlet_draws_stay_inside_the_simplex():
    draws = _draws("ddirch", ([0.001, 0.001, 0.001],))
    assert (draws > 0).all() and np.allclose(draws.sum(axis=1), 1)


@pytest.mark.parametrize("k", [0, 3])
def test_samples_of_none_or_all(k):
    assert (_draws("dsample", ([1, 20, 300], k)) == k / 3).all()


def test_parameters_chosen_by_a_stochastic_index():
    bench, dist = Bench("machine", 3), DISTRIBUTIONS["dmnorm"]
    choice, which = bench.column([1, 0, 1]), np.zeros(3, dtype=np.int64)
    precision = Tensor(bench.space, bench.column(np.dstack([A, B])), np.array([[3, 3], [3, 3]]), which, choice, 2)
    weights = Tensor(bench.space, bench.column([1, 0, 0, 0, 0, 2]), np.array([[3], [3]]), which, choice, 2)
    density, drawn, counts = bench.run(
        log_density(dist, bench.tensor(POINT), (bench.tensor(MU), precision)),
        DISTRIBUTIONS["dcat"].draw(weights),
        DISTRIBUTIONS["dmulti"].draw(weights, bench.column(5)),
    )
    assert_allclose(density, [normal(POINT, MU, linalg.inv(x)) for x in (B, A, B)])
    assert drawn.tolist() == [3, 1, 3] and counts.tolist() == [[0, 0, 5], [5, 0, 0], [0, 0, 5]]


@pytest.mark.parametrize(
    ("name", "values", "value", "words"),
    [
        ("dmnorm", (MU, -A), None, "positive definite"),
        ("dmnorm", (MU, np.triu(A)), None, "symmetric"),
        ("dwish", (A, 2), None, "at least"),
        ("dcat", ([0, 0],), None, "all be 0"),
        ("dordered.logit", (0, [1, 1]), None, "increasing"),
        ("dmstate", (1, 1, [[-1, 2], [0, 0]]), None, "sum to 0"),
        ("drw1", (1, [1, 3, 4]), None, "steps of 1"),
        ("dmulti", ([1, 2], 5), [1, 3], "sum to n"),
        ("ddirch", ([1, 0, 2],), [0.2, 0.3, 0.5], "where alpha is 0"),
        ("car.proper", (OTHER, C, ADJ, NUM, M, 2.5, 1.2), None, "between -1 and 1"),
        ("car.normal", ([2, 1], [1, 1], [1, 1, 0], 1), [1, 0, -1], "no neighbours"),
        ("spatial.exp", ([0, 0], [1, 1], [2, 2], 1, 1, 1), None, "same place"),
    ],
)
def test_rules_say_what_is_wrong(name, values, value, words):
    dist, bench = DISTRIBUTIONS[name], Bench("constant")
    (broken,) = _broken(bench, dist, bench.parameters(dist, values), value and bench.tensor(value))
    assert words in broken


@pytest.mark.parametrize(
    ("adj", "weights", "num", "words"),
    [
        ([2, 1], [1, 1], [1, 2], "3 neighbours in all, but adj lists 2"),
        ([1, 0], [1, 1], [1, 1], r"adj\[2\] is 0"),
        ([1, 2], [1, 1], [1, 1], "another area"),
        ([2, 1, 1], [1, 1, 1], [1, 1, 1], "area 3 has area 1 as a neighbour, but area 1 does not"),
        ([2, 1], [1, 2], [1, 1], "same both ways"),
        ([2, 1], [1, 1, 1], [1, 1], "length 2.*length 3"),
    ],
)
def test_faults_in_a_map_are_named(adj, weights, num, words):
    dist = DISTRIBUTIONS["car.normal"]
    with pytest.raises(ShapeError, match=words):
        dist.parameter_rules(*Bench("constant").parameters(dist, (adj, weights, num, 1)))


def test_bounds_of_gamma_on_a_banded_map():
    n = 60
    order = np.random.default_rng(0).permutation(n)
    path = (np.eye(n, k=1) + np.eye(n, k=-1))[order][:, order]
    arguments = path[path > 0], path.nonzero()[1] + 1, path.sum(axis=1), np.ones(n)
    found = [call(name, *arguments, mode="constant") for name in ("min.bound", "max.bound")]
    assert_allclose(found, np.array([-0.5, 0.5]) / np.cos(np.pi / (n + 1)))
    assert find_function("max.bound").winbugs


@pytest.mark.parametrize(
    ("name", "arguments", "right", "wrong"),
    [
        ("dinterval", (1, [0, 1, 2]), 1, 2),
        ("dround", (0.31, 1), 0.3, 0.4),
        ("dsum", (0.1, 0.2), 0.3, 0.3001),
        ("sum", ([1, 2], 4), 7, 6),
    ],
)
def test_observables(name, arguments, right, wrong):
    dist, bench = DISTRIBUTIONS[name], Bench("machine", 2)
    found = log_density(dist, bench.column([right, wrong]), [bench.tensor(x) for x in arguments])
    assert bench.run(found).tolist() == [0, -np.inf]
