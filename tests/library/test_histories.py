"""nimbleEcology's distributions, against sums over every hidden state."""

import itertools

import numpy as np
import pytest
from graph.programs import gradient_error, values
from numpy.testing import assert_allclose
from scipy import stats

from pyjags_lite import Model, ModelError

RNG = np.random.default_rng(3)
INIT, P, Q = np.array([0.5, 0.2, 0.3]), np.array([0.7, 0.4, 0.55, 0.2]), np.array([0.8, 0.6, 0.9, 0.3])
SEEN, MOVES = (RNG.dirichlet(np.ones(k), (3, 4)).transpose(0, 2, 1) for k in (2, 3))
VISITS = np.array([[0.3, 0.6], [0.5, 0.2], [0.7, 0.4]])
DATA = {"init": INIT, "p": P, "q": Q, "O": SEEN, "M": MOVES, "V": VISITS, "from": [1, 2, 1], "to": [2, 2, 2]}


def over_paths(init, moves, evidence):
    """`moves(t)[from, to]`, and `evidence[t][state]`."""
    return sum(
        init[z[0]]
        * np.prod([moves(t)[z[t], z[t + 1]] for t in range(len(z) - 1)])
        * np.prod([evidence[t][s] for t, s in enumerate(z)])
        for z in itertools.product(range(len(init)), repeat=len(evidence))
    )


def captures(x, survive, capture):
    evidence = [[1, 0]] + [[stats.bernoulli.pmf(y, p), 1 - y] for y, p in zip(x[1:], capture[1:], strict=True)]
    return over_paths([1, 0], lambda t: np.array([[survive[t], 1 - survive[t]], [0, 1]]), evidence)


def seasons(x, persist, colonise, p):
    made = np.array([[1, 1], [0, 1], [1, 1]], dtype=bool)
    evidence = np.column_stack([np.where(made, stats.bernoulli.pmf(x, p), 1).prod(axis=1), ~(x * made).any(axis=1)])
    return over_paths(
        [0.6, 0.4], lambda t: np.array([[persist[t], 1 - persist[t]], [colonise[t], 1 - colonise[t]]]), evidence
    )


def counts(x, abundance, counted, first=0, last=3000):
    n = np.arange(first, last + 1)
    return abundance.pmf(n) @ np.nan_to_num(counted(n[:, None]).pmf(x)).prod(axis=1)


def markov(x, seen, moves):
    return over_paths(INIT, lambda t: MOVES[..., t * moves], [SEEN[:, y - 1, t * seen] for t, y in enumerate(x)])


def binomial(n):
    return stats.binom(n, P)


def beta_binomial(n):
    return stats.betabinom(n, 3 * P, 3 - 3 * P)


SPREAD, SURVEYS = stats.nbinom(2, 1 / 4), np.array([[0, 1], [0, 0], [0, 0]])
# In each call, u is 1.
CASES = {
    "dOcc_v(0.6 * u, p * u, 4)": (
        [0, 0, 0, 0],
        lambda x: 0.6 * stats.bernoulli.pmf(x, P).prod() + 0.4 * (not any(x)),
    ),
    "dOcc_s(probOcc = 0.6, probDetect = 0.3 * u)": (
        [0, 1, 1, 0],
        lambda x: 0.6 * stats.bernoulli.pmf(x, 0.3).prod() + 0.4 * (not any(x)),
    ),
    "dCJS_vv(q[1:3] * u, p * u, len = 4)": ([1, 0, 1, 0], lambda x: captures(x, Q, P)),
    "dCJS_ss(0.8 * u, 0.3, 0)": ([1, 1, 0, 0], lambda x: captures(x, [0.8] * 3, [0.3] * 4)),
    "dDynOcc_vvm(0.6 * u, q[1:2] * u, p[1:2] * u, V * u, from, to)": (SURVEYS, lambda x: seasons(x, Q, P, VISITS)),
    "dDynOcc_ssv(0.6, 0.7 * u, 0.2, p[1:3], from, to)": (
        SURVEYS,
        lambda x: seasons(x, [0.7] * 2, [0.2] * 2, P[:3, None]),
    ),
    "dHMM(init, O[,,1], M[,,1] * u, 4, 0)": ([1, 2, 2, 1], lambda x: markov(x, 0, 0)),
    "dDHMMo(init, O * u, M[,,1:3] * u, len = 4, checkRowSums = 0)": ([2, 2, 1, 1], lambda x: markov(x, 1, 1)),
    "dDHMM(init, O[,,1] * u / u, M)": ([2, 2, 1, 1], lambda x: markov(x, 0, 1)),
    "dNmixture_v(6 * u, p * u, -1, -1, 4)": ([4, 2, 3, 1], lambda x: counts(x, stats.poisson(6), binomial)),
    "dNmixture_v(900 * u, p, -1, -1, 4)": ([600, 380, 500, 170], lambda x: counts(x, stats.poisson(900), binomial)),
    "dNmixture_v(6 * u, p, 5, 8, 4)": ([4, 2, 3, 1], lambda x: counts(x, stats.poisson(6), binomial, 5, 8)),
    "dNmixture_BNB_v(6 * u, 0.5 * u, p * u, 0, 300)": ([4, 2, 3, 1], lambda x: counts(x, SPREAD, binomial)),
    "dNmixture_BBP_v(6 * u, p * u, 3 * u, 0, 300)": (
        [4, 2, 3, 1],
        lambda x: counts(x, stats.poisson(6), beta_binomial),
    ),
    "dNmixture_BBNB_v(6, 0.5 * u, p * u, 3, 0, 300)": ([4, 2, 3, 0], lambda x: counts(x, SPREAD, beta_binomial)),
    "dBetaBinom_v(3, 3 * p * u, 3 - 3 * p, 4)": ([3, 1, 2, 0], lambda x: beta_binomial(3).pmf(x).prod()),
}


def relation(name, call):
    return f"{name}[{','.join(f'1:{n}' for n in np.shape(CASES[call][0]))}] ~ {call} "


@pytest.mark.parametrize("call", CASES)
def test_the_density_and_its_gradient(call):
    (x, chance), text = CASES[call], relation("x", call) + "u ~ dunif(0, 1.1)"
    assert_allclose(values(text, DATA | {"x": x}, u=1.0)["density"] + np.log(1.1), np.log(chance(x)), rtol=1e-9)
    assert gradient_error(text, DATA | {"x": x}, u=0.9) < 1e-5


@pytest.mark.filterwarnings("ignore:The model does not use")
@pytest.mark.parametrize("call", [call for call in CASES if "900" not in call and "5, 8" not in call])
def test_draws_follow_the_density(call):
    fit = Model(f"model {{ {relation('x', call)} u <- 1 }}", DATA, n_chains=1, seed=1).sample(6000, ["x"])
    found, times = np.unique(fit.sims.list["x"].astype(int), axis=0, return_counts=True)
    for k in np.argsort(-times)[:4]:
        assert stats.binomtest(times[k], 6000, CASES[call][1](found[k])).pvalue > 1e-6


def test_histories_of_different_lengths_with_a_missed_occasion():
    x = np.array([[1, 0, np.nan, 1], [np.nan, 1, 0, 0], [np.nan, np.nan, 1, 1]])
    text = "model { for (i in 1:3) { x[i, i:4] ~ dCJS_ss(s, 0.4, len = 5 - i) } s ~ dunif(0, 1) }"
    model, s = Model(text, {"x": x}, seed=1), (np.arange(50) + 0.5) / 50
    weights = s**4 * np.array([captures([1, 0, 0], [each] * 2, [0.4] * 3) for each in s])
    model.update(500)
    assert model.sample(3000, ["s"]).mean["s"] == pytest.approx(np.average(s, weights=weights), abs=0.015)


@pytest.mark.filterwarnings("ignore:The model does not use")
@pytest.mark.parametrize(
    ("call", "x", "words"),
    [
        ("dCJS_ss(0.5, 0.5, 4)", [0, 1, 0, 1], "first capture"),
        ("dOcc_v(0.5, p[1:3], 4)", [0, 1, 0, 1], "have 4 elements"),
        ("dOcc_s(0.5, 0.5, 3)", [0, 1, 0, 1], "has 4 elements"),
        ("dHMM(init, O[,,1], 0.5 * M[,,1], 4, 1)", [1, 1, 2, 1], "row of probTrans must sum to 1"),
        ("dHMM(init, O[,,1], M[,,1], 4, 1)", [0, 1, 2, 1], "from 1 to"),
    ],
)
def test_mistakes_are_named(call, x, words):
    with pytest.raises(ModelError, match=words):
        Model(f"model {{ x[1:4] ~ {call} }}", DATA | {"x": x})
