"""Small models that between them use every kind of update."""

import numpy as np

_rng = np.random.default_rng(5)
X = np.linspace(-1, 1, 20)
Y = 1 + 2 * X + _rng.normal(size=20)
GROUP = np.arange(20) % 4 + 1

LINE = """model {
  for (i in 1:n) { y[i] ~ dnorm(mu[i], tau); mu[i] <- a + b * x[i]; yrep[i] ~ dnorm(mu[i], tau) }
  a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); tau ~ dgamma(1, 1)
}"""
LINE_DATA = {"y": Y, "x": X, "n": 20}

COUNTS = """model {
  for (i in 1:20) { y[i] ~ dpois(exp(a + u[g[i]])); yrep[i] ~ dpois(exp(a + u[g[i]])) }
  for (j in 1:4) { u[j] ~ dnorm(0, 1 / s^2) }
  a ~ dnorm(0, 1); s ~ dunif(0, 2)
}"""
COUNTS_DATA = {"y": _rng.poisson(np.exp(1 + 0.4 * GROUP)), "g": GROUP}

MIXTURE = """model {
  for (i in 1:20) { z[i] ~ dbern(p); y[i] ~ dt(a + 3 * z[i], 1, 5) }
  p ~ dbeta(2, 2); a ~ dnorm(0, 1)
}"""

CENSORED = """model {
  for (i in 1:6) { over[i] ~ dinterval(t[i], 2); t[i] ~ dweib(1.5, a) }
  a ~ dgamma(1, 1)
}"""
CENSORED_DATA = {"t": [0.3, 1.1, None, 0.7, None, 1.9], "over": [0, 0, 1, 0, 1, 0]}

VECTORS = """model {
  for (i in 1:10) { y[i, 1:2] ~ dmnorm(a[], P[,]) }
  a[1:2] ~ dmnorm(zero[], I[,]); P[1:2, 1:2] ~ dwish(I[,], 3)
}"""
VECTORS_DATA = {"y": _rng.normal(size=(10, 2)), "zero": [0, 0], "I": np.eye(2)}

# Each has a variable `a`: (model, data, sampler).
EXAMPLES = {
    "conjugate": (LINE, LINE_DATA, "auto"),
    "random walk": (LINE, LINE_DATA, "metropolis"),
    "joint": (COUNTS, COUNTS_DATA, "auto"),
    "slice": (COUNTS, COUNTS_DATA, "baseline"),
    "summed out": (MIXTURE, {"y": Y}, "auto"),
    "censored": (CENSORED, CENSORED_DATA, "auto"),
    "multivariate": (VECTORS, VECTORS_DATA, "auto"),
}

# Only the sum is identified, which a random walk explores slowly: an automatic run takes several rounds.
RIDGE = "model { y ~ dnorm(a + b, 16); a ~ dnorm(0, 1); b ~ dnorm(0, 1); yrep ~ dnorm(a, 1) }"


def same(one, other):
    return one.sims.names == other.sims.names and np.array_equal(one.sims.array, other.sims.array, equal_nan=True)
