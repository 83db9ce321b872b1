"""Correlations with priors of their own are mapped onto the positive definite matrices, however they are spelt."""

import numpy as np
import pytest
from generated.exact import Checker
from generated.simulation import written_case

from pyjags_lite.plates.steps import VALUE
from pyjags_lite.posterior.target import Target
from pyjags_lite.posterior.vector_effects import standardising_vectors

MODEL = """for (k in 1:4) {{ sd[k] ~ dunif(0.5, 2); V[k, k] <- sd[k]^2 }}
    for (k in 1:3) {{ for (j in (k + 1):4) {{ {pair}; V[j, k] <- V[k, j] }} }}
    for (t in 1:2) {{ e[t, 1:4] ~ {effect}; y[t] ~ dnorm(sum(e[t, ]), 1) }}"""
COVARIANCE = "dmnorm.vcov(zero, V)"


def _mapped(pair, effect=COVARIANCE):
    """The posterior, and the target for its plates as they are standardised."""
    checker = Checker(written_case(MODEL.format(pair=pair, effect=effect), {"zero": np.zeros(4)}))
    return checker, Target(checker.fast, standardising_vectors(checker.fast, checker.fast.plates))


@pytest.mark.parametrize(
    ("pair", "effect"),
    [
        ("r[k, j] ~ dunif(-1, 1); V[k, j] <- r[k, j] * sd[k] * sd[j]", COVARIANCE),
        ("r[k, j] ~ dbeta(5, 5); V[k, j] <- (1 - 2 * r[k, j]) * sqrt(V[k, k] * V[j, j])", "dmnorm(zero, inverse(V))"),
    ],
)
def test_every_point_gives_a_definite_matrix_and_they_fill_the_whole_set(pair, effect):
    checker, target = _mapped(pair, effect)
    assert len(target.addresses) == len(checker.fast.unknowns)
    state, rng, least = checker.fresh(checker.truth), np.random.default_rng(0), []
    cells = next(x.unknowns for x in checker.fast.plates if x.variable.name == "r")
    for _ in range(200):
        state[target.free[: target.size]] = 2 * rng.standard_normal(target.size)
        assert np.isfinite(target.density(state, None, VALUE))
        target.constrain(state)
        matrix = np.eye(4)
        matrix[np.triu_indices(4, 1)] = 1 - 2 * state[cells] if "dbeta" in pair else state[cells]
        least.append(np.linalg.eigvalsh(matrix, "U")[0])
    assert 0 < min(least) < 1e-3


@pytest.mark.parametrize(
    "pair",
    [
        "r[k, j] ~ dunif(-0.1, 0.1); V[k, j] <- r[k, j]",
        "r[k, j] ~ dunif(-0.1, 0.5); V[k, j] <- r[k, j]^3 * sd[k] * sd[j]",
        "r[k, j] ~ dunif(-0.1, 0.1); V[k, j] <- (r[k, j] + r[1, 2]) * sd[k] * sd[j]",
    ],
)
def test_other_forms_are_left_out(pair):
    checker, target = _mapped(pair)
    assert len(target.addresses) == len(checker.fast.unknowns) - 6
