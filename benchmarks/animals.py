"""The wait for a converged default fit of models with hidden states, and how it grows with the animals or the sites.

    python benchmarks/animals.py             # everything
    python benchmarks/animals.py captures    # only this

A wait is the CPU time of a fresh process, from the start of Python. The exit status is 1 if a target is missed.
"""

from functools import partial

import numpy as np
from fields import tenfold
from scaling import main
from scipy.special import expit

SPATIAL_CAPTURES = """model {
  psi ~ dunif(0, 1)
  p0 ~ dunif(0, 1)
  sigma ~ dunif(0, 3)
  for (i in 1:M) {
    z[i] ~ dbern(psi)
    for (d in 1:2) { s[i, d] ~ dunif(0, 9) }
    for (j in 1:J) {
      y[i, j] ~ dbin(z[i] * p0 * exp(-(pow(s[i, 1] - X[j, 1], 2) + pow(s[i, 2] - X[j, 2], 2)) / (2 * sigma^2)), 5)
    }
  }
  N <- sum(z)
}"""

RECRUITS = """model {
  psi ~ dunif(0, 1)
  phi ~ dunif(0, 1)
  f ~ dunif(0, 2)
  mu ~ dnorm(0, 0.4)
  sigma ~ dunif(0, 3)
  for (t in 1:T) {
    N[t] <- sum(z[, t])
    gamma[t] <- min(0.99, f * N[t] / (1 + sum(waiting[, t])))
  }
  for (i in 1:M) {
    e[i] ~ dnorm(mu, pow(sigma, -2))
    z[i, 1] ~ dbern(psi)
    for (t in 2:T) { z[i, t] ~ dbern(phi * z[i, t - 1] + gamma[t - 1] * waiting[i, t - 1]) }
    for (t in 1:T) {
      waiting[i, t] <- prod(1 - z[i, 1:t])
      y[i, t] ~ dbin(z[i, t] * ilogit(e[i]), 4)
    }
  }
}"""

THREE_SCALES = """model {
  for (k in 1:2) { a[k] ~ dnorm(0, 0.3); b[k] ~ dnorm(0, 0.3) }
  p ~ dunif(0, 1)
  sigma ~ dunif(0, 3)
  for (i in 1:n) {
    z[i] ~ dbern(ilogit(a[1] + a[2] * depth[i]))
    pond[i] ~ dnorm(0, pow(sigma, -2))
    for (j in 1:6) {
      held[i, j] ~ dbern(z[i] * ilogit(b[1] + b[2] * volume[i, j] + pond[i]))
      for (k in 1:4) { y[i, j, k] ~ dbern(held[i, j] * p) }
    }
  }
  occupied <- sum(z)
}"""


def recruits(rows, rng, years=5):
    alive, entered = np.zeros((rows, years), int), np.zeros(rows, int)
    for t in range(years):
        entry = 0.3 * alive[:, t - 1].sum() / (1 + rows - entered.sum()) if t else 0.25
        alive[:, t] = rng.binomial(1, 0.7 * alive[:, t - 1] + entry * (1 - entered))
        entered |= alive[:, t]
    y = rng.binomial(4, alive * expit(rng.normal(-0.5, 0.6, (rows, 1))))
    return RECRUITS, {"M": rows, "T": years, "y": y}, ["phi", "f", "mu", "sigma", "N"]


def spatial_captures(rows, rng):
    traps, homes = np.indices((6, 6)).reshape(2, -1).T + 2.0, rng.uniform(0, 9, (rows, 1, 2))
    chance = 0.2 * np.exp(-np.square(homes - traps).sum(axis=2) / (2 * 0.6**2)) * (np.arange(rows) < rows / 2)[:, None]
    data = {"M": rows, "J": len(traps), "X": traps, "y": rng.binomial(5, chance)}
    return SPATIAL_CAPTURES, data, ["psi", "p0", "sigma", "N"]


def three_scales(ponds, rng):
    """Environmental DNA: ponds, samples of their water, and assays of each sample."""
    depth, volume = rng.normal(size=ponds), rng.normal(size=(ponds, 6))
    present = rng.binomial(1, expit(0.4 - 0.8 * depth))[:, None]
    held = rng.binomial(1, present * expit(0.3 + 0.6 * volume + rng.normal(0, 0.8, (ponds, 1))))
    data = {"n": ponds, "depth": depth, "volume": volume, "y": rng.binomial(1, 0.5 * held[..., None], (ponds, 6, 4))}
    return THREE_SCALES, data, ["a", "b", "p", "sigma", "occupied"]


BENCHMARKS = {
    "recruits": partial(tenfold, "animals with recruitment", recruits, 200, 20, 2),
    "captures": partial(tenfold, "animals with a home", spatial_captures, 150, 20, 2),
    "ponds": partial(tenfold, "ponds", three_scales, 200, 20, 2),
}

if __name__ == "__main__":
    main(BENCHMARKS, __doc__)
