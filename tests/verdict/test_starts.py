"""Where chains start when no initial values are given."""

import numpy as np
import pytest

from pyjags_lite import Model


def starts(body, data, seed=1):
    """Each chain's starting values, by variable."""
    model = Model(f"model {{ {body} }}", data, seed=seed, progress=False)
    return [chain.values for chain in model.ensemble.snapshots()]


@pytest.mark.parametrize("seed", [1, 2])
def test_counts_start_near_their_children_under_a_wild_growth_rate(seed):
    body = """rate ~ dunif(0, 8); p ~ dbeta(5, 5); n[1] ~ dpois(5)
        for (t in 2:10) { n[t] ~ dpois(rate * n[t - 1]) }
        for (t in 1:10) { y[t] ~ dbin(p, n[t]) }"""
    for chain in starts(body, {"y": [3, 2, 4, 3, 1, 2, 5, 3, 2, 4]}, seed):
        assert chain["n"].max() < 40 and chain["rate"] < 2


@pytest.mark.parametrize("seed", [1, 2])
def test_an_epidemic_tied_by_running_totals_starts(seed):
    body = """b ~ dunif(0, 6); g ~ dunif(0, 1); S[1] <- 300; I[1] <- 2
        for (t in 1:20) { new[t] ~ dbin(1 - exp(-b * I[t] / 300), S[t]); gone[t] ~ dbin(g, I[t])
          S[t + 1] <- S[t] - new[t]; I[t + 1] <- I[t] + new[t] - gone[t]; told[t] ~ dbin(0.6, new[t]) }"""
    told = [1, 0, 2, 3, 5, 8, 12, 15, 18, 17, 14, 11, 8, 6, 3, 3, 1, 0, 1, 1]
    for chain in starts(body, {"told": told}, seed):
        assert (chain["new"].ravel() >= told).all() and chain["new"].sum() <= 300


def test_a_late_total_raises_a_whole_line_of_ancestors():
    body = """s ~ dunif(0, 1); n[1] ~ dpois(5)
        for (t in 2:25) { n[t] ~ dbin(s, n[t - 1]) }
        a ~ dbin(0, n[1]); b ~ dbin(0.5, n[25]); total ~ dsum(a, b)"""
    for chain in starts(body, {"total": 60}):
        assert chain["n"].min() >= 60


@pytest.mark.parametrize(
    "latent",
    [
        "for (i in 1:2) { x[i] ~ dnorm(0, a) }",
        "for (i in 1:2) { x[i] ~ dgamma(a, 1) }",
        "x[1:2] ~ ddirch(a * one)",
        "x[1:2] ~ dmnorm(one, a * unit)",
        "W[1:2, 1:2] ~ dwish(unit, a); x[1:2] ~ dmnorm(one, W)",
    ],
)
def test_an_invalid_parameter_above_a_latent_node_is_mended(latent):
    body = f"a ~ dnorm(-3, 0.01); {latent}; for (i in 1:2) {{ y[i] ~ dnorm(x[i] * one[i] * unit[i, i], 1) }}"
    for chain in starts(body, {"y": [0.3, 0.6], "one": [1, 1], "unit": np.eye(2)}):
        assert chain["a"] > 0 and np.isfinite(chain["x"]).all()


def test_indicators_indices_and_tied_counts_differ_between_chains():
    body = """g ~ dbern(0.05); k ~ dcat(even); a ~ dpois(30); b ~ dpois(30); total ~ dsum(a, b)
        y ~ dnorm(g + k / 100, 1)"""
    chains = starts(body, {"even": np.ones(100), "total": 50, "y": 1})
    g, k, a = (np.ravel([chain[name] for chain in chains]) for name in "gka")
    assert set(g) == {0, 1} and np.ptp(k) > 40 and k.min() >= 10 and k.max() <= 91 and np.ptp(a) > 0


@pytest.mark.parametrize("seed", [1, 2])
def test_animals_that_are_seen_again_late_start_alive_in_between(seed):
    body = """s ~ dunif(0, 1); p ~ dunif(0, 1)
        for (i in 1:40) { z[i, 1] <- 1
          for (t in 2:25) { z[i, t] ~ dbern(s * z[i, t - 1]); y[i, t] ~ dbern(p * z[i, t]) } }"""
    last = np.arange(40) % 24 + 1
    for chain in starts(body, {"y": (np.arange(25) == last[:, None]).astype(int)}, seed):
        assert all(chain["z"][i, 1 : last[i] + 1].all() for i in range(40))
