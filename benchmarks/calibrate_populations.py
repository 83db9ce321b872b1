"""Simulation-based calibration of the updates for hidden states and linked counts, at a middling size.

    python benchmarks/calibrate_populations.py             # everything
    python benchmarks/calibrate_populations.py community   # only this

The priors are narrow enough to simulate plausible surveys. The exit status is 1 if a model is not calibrated.
"""

import sys

import numpy as np

from pyjags_lite import Model, calibrate

COMMUNITY = """model {
  omega ~ dbeta(6, 3)
  for (k in 1:2) { mu[k] ~ dnorm(-1, 2); sd[k] ~ dunif(0.5, 2) }
  for (s in 1:50) {
    w[s] ~ dbern(omega)
    for (k in 1:2) { e[s, k] ~ dnorm(mu[k], sd[k]^-2) }
    for (i in 1:30) {
      z[i, s] ~ dbern(w[s] * ilogit(e[s, 1] + x[i]))
      for (j in 1:2) { y[i, j, s] ~ dbern(z[i, s] * ilogit(e[s, 2] + x[i + j])) }
    }
  }
  N <- sum(w)
}"""

RECRUITS = """model {
  psi ~ dbeta(6, 12); phi ~ dbeta(7, 3); f ~ dunif(0.1, 0.5); mu ~ dnorm(0, 4); sigma ~ dunif(0.3, 1)
  for (t in 1:3) { N[t] <- sum(z[, t]); gamma[t] <- min(0.99, f * N[t] / (1 + sum(waiting[, t]))) }
  for (i in 1:60) {
    e[i] ~ dnorm(mu, sigma^-2)
    z[i, 1] ~ dbern(psi)
    for (t in 2:3) { z[i, t] ~ dbern(phi * z[i, t - 1] + gamma[t - 1] * waiting[i, t - 1]) }
    for (t in 1:3) { waiting[i, t] <- prod(1 - z[i, 1:t]); y[i, t] ~ dbin(z[i, t] * ilogit(e[i]), 3) }
  }
}"""

DISTANCES = """model {
  psi ~ dbeta(4, 4); a ~ dnorm(0, 9); b ~ dnorm(0, 4)
  for (l in 1:32) { share[l] <- exp(b * x[l]) }
  for (i in 1:80) {
    w[i] ~ dbern(psi); line[i] ~ dcat(share); d[i] ~ dunif(0, 2)
    y[i] ~ dbin(w[i] * exp(-0.5 * (d[i] / exp(a + 0.5 * x[line[i]]))^2), 3)
  }
  N <- sum(w)
}"""

COUNTS = """model {
  psi ~ dbeta(6, 2); b ~ dnorm(1.5, 9); sigma ~ dunif(0.2, 0.7); a ~ dnorm(0.3, 6)
  for (i in 1:32) {
    w[i] ~ dbern(psi); e[i] ~ dnorm(0, sigma^-2); n[i] ~ dpois(w[i] * exp(b + e[i]))
    for (j in 1:3) { y[i, j] ~ dbin(ilogit(a + x[i] / j), n[i]) }
  }
  N <- sum(n)
}"""

TURNOVER = """model {
  first ~ dunif(2, 5); phi ~ dbeta(12, 6); f ~ dunif(0.2, 0.5); p ~ dbeta(8, 6)
  for (i in 1:30) {
    n[i, 1] ~ dpois(first)
    for (t in 2:4) {
      old[i, t] ~ dbin(phi, n[i, t - 1]); new[i, t] ~ dpois(f * n[i, t - 1] + 0.2); n[i, t] <- old[i, t] + new[i, t]
    }
    for (t in 1:4) { for (j in 1:2) { y[i, t, j] ~ dbin(p, n[i, t]) } }
  }
  N <- sum(n[, 4])
}"""

BIRTHS = """model {
  phi ~ dbeta(60, 20); f ~ dbeta(20, 30); p ~ dbeta(12, 8); sigma ~ dunif(0.1, 0.4)
  for (k in 1:2) { n[1, k] ~ dpois(40 * k) }
  for (t in 1:12) {
    for (k in 1:2) { born[t, k] ~ dbin(f * k / 2, n[t, k]); y[t, k] ~ dbin(p, n[t, k]) }
    young[t] ~ dsum(born[t, 1], born[t, 2])
    e[t] ~ dnorm(0.7, sigma^-2)
    n[t + 1, 1] ~ dbin(ilogit(e[t]), young[t]); n[t + 1, 2] ~ dbin(phi, n[t, 1] + n[t, 2])
  }
  N <- sum(n[12, ])
}"""

# With the shape of y, what is checked, and a method that must be in use.
MODELS = {
    "community": (COMMUNITY, (30, 2, 50), ["omega", "mu", "sd", "N", "e[1,1]"], "for each individual"),
    "recruits": (RECRUITS, (60, 3), ["psi", "phi", "f", "mu", "sigma", "N", "e[1]"], "in batches"),
    "distances": (DISTANCES, (80,), ["psi", "a", "b", "N", "d[1]"], "uniform proposals"),
    "counts": (COUNTS, (32, 3), ["psi", "b", "sigma", "a", "N", "e[1]"], "summed out for a joint proposal"),
    "turnover": (TURNOVER, (30, 4, 2), ["first", "phi", "f", "p", "N"], "running totals"),
    "births": (BIRTHS, (12, 2), ["phi", "f", "p", "sigma", "N", "born[6,1]"], "through real numbers"),
}


def calibrated(name):
    text, shape, checked, method = MODELS[name]
    rng = np.random.default_rng(1)
    data = {"y": rng.binomial(1, 0.1, shape)} | ({"x": rng.normal(0, 0.6, 32)} if "x[" in text else {})
    if "young" in text:
        data = {"y": rng.poisson([15, 50], shape), "young": rng.poisson(35, 12)}
    assert method in repr(Model(text, data, n_chains=1, seed=1).samplers)
    result = calibrate(text, data, checked, simulations=100, n_burnin=600, seed=1)
    print(f"{name}: {result} The least p-value is {min(result.p_values.values()):.3f}.", flush=True)
    return result.calibrated


if __name__ == "__main__":
    sys.exit(not all([*map(calibrated, sys.argv[1:] or MODELS)]))
