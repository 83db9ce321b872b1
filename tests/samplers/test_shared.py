"""Which unknowns count as shared parameters, and which as effects."""

import numpy as np

from pyjags_lite import Model

NETWORK = """model {
  for (s in 1:30) { base[s] ~ dnorm(0, 0.01); gain[s] ~ dnorm(d[drug[s]], t)
    y[s, 1] ~ dnorm(base[s], 1); y[s, 2] ~ dnorm(base[s] + gain[s], 1) }
  for (k in 1:10) { d[k] ~ dnorm(0, 0.01) }
  t ~ dgamma(1, 1)
}"""


def test_treatments_are_shared_and_the_trials_own_nodes_are_not():
    posterior = Model(NETWORK, {"drug": np.arange(30) % 10 + 1, "y": np.zeros((30, 2))}).ensemble.compiled.posterior
    assert {x.variable.name for x in posterior.plates if posterior.shared[x.unknowns].all()} == {"d", "t"}
