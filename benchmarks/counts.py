"""The wait for a converged default fit of linked counts, and how it grows with their number.

    python benchmarks/counts.py               # everything
    python benchmarks/counts.py sites years   # only these

A wait is the CPU time of a fresh process, from the start of Python. The exit status is 1 if a target is missed.
"""

from functools import partial

import numpy as np
from fields import tenfold, wait
from scaling import at_most, main

SURVEYS = """model {
  for (i in 1:sites) {
    N[i, 1] ~ dpois(first)
    for (t in 2:years) { N[i, t] ~ dpois(growth * N[i, t - 1] + arrivals) }
    for (t in 1:years) { for (v in 1:2) { y[i, t, v] ~ dbin(p, N[i, t]) } }
  }
  first ~ dunif(0, 500)
  growth ~ dunif(0, 2)
  arrivals ~ dunif(0, 100)
  p ~ dunif(0, 1)
}"""

EPIDEMIC = """model {
  S[1] <- people - 10
  I[1] <- 10
  for (t in 1:days) {
    infected[t] ~ dbin(1 - exp(-beta * I[t] / people), S[t])
    removed[t] ~ dbin(1 - exp(-gamma), I[t])
    S[t + 1] <- S[t] - infected[t]
    I[t + 1] <- I[t] + infected[t] - removed[t]
    cases[t] ~ dbin(reported, infected[t])
  }
  beta ~ dgamma(2, 4)
  gamma ~ dgamma(20, 100)
  reported ~ dbeta(2, 2)
  R0 <- beta / gamma
}"""


def surveys(sites, years, rng):
    sizes = [rng.poisson(40, sites)]
    for _ in range(years - 1):
        sizes.append(rng.poisson(0.8 * sizes[-1] + 8))
    seen = rng.binomial(np.transpose(sizes)[:, :, None], 0.5, (sites, years, 2))
    return SURVEYS, {"sites": sites, "years": years, "y": seen}, ["first", "growth", "arrivals", "p"]


def epidemic(people, rng, days=60):
    susceptible, ill, cases = people - 10, 10, []
    for _ in range(days):
        infected, removed = rng.binomial([susceptible, ill], -np.expm1([-0.4 * ill / people, -0.2]))
        susceptible, ill = susceptible - infected, ill + infected - removed
        cases.append(rng.binomial(infected, 0.4))
    return EPIDEMIC, {"people": people, "days": days, "cases": cases}, ["beta", "gamma", "reported", "R0"]


def outbreak():
    yield at_most("an epidemic among 5,000 people", wait(epidemic, 5000)[0], 30, " s")


BENCHMARKS = {
    "sites": partial(tenfold, "sites", lambda sites, rng: surveys(sites, 10, rng), 10, 20, 2),
    "years": partial(tenfold, "years", lambda years, rng: surveys(5, years, rng), 20, 20, 2),
    "epidemic": outbreak,
}

if __name__ == "__main__":
    main(BENCHMARKS, __doc__)
