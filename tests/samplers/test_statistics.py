"""Single-site moves read sufficient statistics in place of many rows, and stay exact."""

import numpy as np
import pytest
from samplers.geweke import LIMIT, in_succession

from pyjags_lite import Model
from pyjags_lite.samplers import strategies
from pyjags_lite.samplers.single_site import statistics
from pyjags_lite.samplers.single_site.sweep import SingleSite

MIXTURE = """for (k in 1:K) { s[k] ~ dgamma(3, 3); m[k] ~ dnorm(1.0E9, 1) }; left[1] <- 1; w[K] <- left[K]
    for (k in 1:(K - 1)) { v[k] ~ dbeta(2, 3); w[k] <- v[k] * left[k]; left[k + 1] <- left[k] * (1 - v[k]) }
    for (i in 1:n) { z[i] ~ dcat(w); y[i] ~ dnorm(m[z[i]], pow(s[z[i]], -2)) }"""


def sweeps(names, rows=2000):
    """The counted cycles of moves of these variables, and where five sweeps take them. The last label is unused."""
    rng = np.random.default_rng(1)
    inits = {"z": rng.integers(1, 10, rows), "m": np.full(10, 1e9), "s": np.ones(10), "v": np.full(9, 0.2)}
    data = {"K": 10, "n": rows, "y": rng.normal(1e9, 2, rows)}
    model = Model(f"model {{ {MIXTURE} }}", data, inits, n_chains=1, seed=1)
    chain, posterior = model.ensemble.chains[0], model.ensemble.compiled.posterior
    moved = np.concatenate([x.unknowns for x in posterior.plates if x.variable.name in names])
    mover = SingleSite(posterior, moved, [], "").mover()
    state = chain.full_state()
    return sum(mover.call(state, rng, 0) for _ in range(5)), state[moved]


def test_the_same_moves_cost_a_fraction(monkeypatch):
    cycles, values = sweeps("sv")
    monkeypatch.setattr(statistics, "_LEAST_CYCLES", np.inf)
    plain_cycles, plain_values = sweeps("sv")
    np.testing.assert_allclose(values, plain_values, rtol=1e-9)
    assert cycles < plain_cycles / 10


@pytest.mark.parametrize(("names", "rows"), [("m", 2000), ("s", 70)])
def test_an_expanded_square_and_a_few_rows_are_left_alone(names, rows, monkeypatch):
    cycles = sweeps(names, rows)[0]
    monkeypatch.setattr(statistics, "_LEAST_CYCLES", np.inf)
    assert cycles == sweeps(names, rows)[0]


@pytest.mark.slow
def test_statistics_follow_what_other_updates_move(monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.gibbs])
    monkeypatch.setattr(statistics, "_LEAST_CYCLES", 0)
    monkeypatch.setattr(statistics, "_LEAST_ROWS", 0.1)
    body = MIXTURE.replace("1.0E9", "k / 4")
    assert in_succession(body, {"K": 10, "n": 3}, ["y[1]", "y[2]", "y[3]"], "auto") < LIMIT
