"""The wait for a converged default fit of latent fields, and how it grows with their size.

    python benchmarks/fields.py               # everything
    python benchmarks/fields.py maps groups   # only these

A wait is the CPU time of a fresh process, from the start of Python. The exit status is 1 if a target is missed.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scaling import at_most, hierarchical, main

import pyjags_lite

MAX_TIME = 1200

BYM = """model {
  for (i in 1:n) {
    y[i] ~ dpois(E[i] * exp(alpha + u[i] + v[i]))
    v[i] ~ dnorm(0, pow(sd.v, -2))
  }
  u[1:n] ~ car.normal(adj[], w[], num[], pow(sd.u, -2))
  alpha ~ dflat()
  sd.u ~ dunif(0, 10)
  sd.v ~ dunif(0, 10)
}"""

TWO_DISEASES = """model {
  for (i in 1:n) {
    for (d in 1:2) { y[i, d] ~ dpois(E[i] * exp(alpha[d] + weight[d] * common[i] + own[d, i])) }
  }
  common[1:n] ~ car.normal(adj[], w[], num[], tau[3])
  for (d in 1:2) {
    own[d, 1:n] ~ car.normal(adj[], w[], num[], tau[d])
    alpha[d] ~ dflat()
  }
  for (k in 1:3) { tau[k] ~ dgamma(0.5, 0.0005) }
  log.weight ~ dnorm(0, 5.9)
  weight[1] <- exp(log.weight)
  weight[2] <- exp(-log.weight)
}"""

SEASONAL = """model {
  for (t in 1:2) { trend[t] ~ dnorm(0, 0.01) }
  for (t in 3:n) { trend[t] ~ dnorm(2 * trend[t - 1] - trend[t - 2], pow(sd.trend, -2)) }
  for (t in 1:11) { season[t] ~ dnorm(0, 1) }
  for (t in 12:n) { season[t] ~ dnorm(-sum(season[(t - 11):(t - 1)]), pow(sd.season, -2)) }
  for (t in 1:n) { y[t] ~ dnegbin(size / (size + exp(trend[t] + season[t] + beta * x[t])), size) }
  beta ~ dnorm(0, 0.01)
  size ~ dgamma(2, 0.05)
  sd.trend ~ dunif(0, 1)
  sd.season ~ dunif(0, 1)
}"""

SPLINES = """model {
  for (i in 1:n) { y[i] ~ dbin(ilogit(alpha + inprod(B[i, , 1], b[, 1]) + inprod(B[i, , 2], b[, 2])), 10) }
  for (j in 1:2) {
    b[1, j] <- 0
    b[2, j] ~ dnorm(0, 0.01)
    for (k in 3:K) { b[k, j] ~ dnorm(2 * b[k - 1, j] - b[k - 2, j], tau[j]) }
    tau[j] ~ dgamma(1, 0.005)
  }
  alpha ~ dnorm(0, 0.01)
}"""

ADDITIVE = """model {
  for (i in 1:n) {
    for (s in 1:4) { f[i, s] <- inprod(B[s, i, ], b[s, ]) }
    y[i] ~ dbern(ilogit(alpha + sum(f[i, ])))
  }
  for (s in 1:4) {
    b[s, 1:K] ~ dmnorm(zero[], penalty[s, 1] * wiggle[, ] + penalty[s, 2] * line[, ])
    for (j in 1:2) {
      penalty[s, j] ~ dgamma(0.05, 0.005)
      log.penalty[s, j] <- log(penalty[s, j])
    }
  }
  alpha ~ dnorm(0, 0.01)
}"""

FRAILTY = """model {
  for (i in 1:rows) { died[i] ~ dpois(exposure[i] * exp(base[interval[i]] + beta * x[i] + frailty[area[i]])) }
  base[1] ~ dnorm(0, 0.01)
  for (k in 2:12) { base[k] ~ dnorm(base[k - 1], tau.base) }
  frailty[1:n] ~ car.normal(adj[], w[], num[], tau.frailty)
  beta ~ dnorm(0, 0.01)
  tau.base ~ dgamma(0.5, 0.005)
  tau.frailty ~ dgamma(0.5, 0.005)
}"""

VOLATILITY = """model {
  h[1] ~ dnorm(mu, tau * (1 - phi * phi))
  for (t in 2:n) { h[t] ~ dnorm(mu + phi * (h[t - 1] - mu), tau) }
  for (t in 1:n) { y[t] ~ dnorm(0, exp(-h[t])) }
  mu ~ dnorm(0, 0.1)
  p ~ dbeta(20, 1.5)
  phi <- 2 * p - 1
  tau ~ dgamma(2.5, 0.025)
}"""

ONE_MAP = """model {{
  for (i in 1:n) {{ y[i] ~ dpois(E[i] * exp(alpha + u[i])) }}
  {}
  alpha ~ dflat()
  tau ~ dgamma(0.5, 0.0005)
}}""".format


def irregular_map(areas, rng):
    """Areas around random points, with very unequal expected counts; and two smooth surfaces over them."""
    from scipy.spatial import Delaunay  # kept out of the processes that are timed

    points = rng.random((areas, 2))
    first, neighbours = Delaunay(points).vertex_neighbor_vertices
    data = {"n": areas, "adj": neighbours + 1, "num": np.diff(first), "w": np.ones(len(neighbours))}
    waves = np.cos(points @ rng.normal(0, areas**0.5 / 4, (2, 40)) + rng.uniform(0, 2 * np.pi, 40))
    return data | {"E": rng.lognormal(1.5, 1, areas)}, waves.reshape(areas, 2, 20).sum(axis=2).T / 10**0.5


def bym(areas, rng):
    data, (surface, _) = irregular_map(areas, rng)
    risk = np.exp(0.3 * surface + rng.normal(0, 0.15, areas))
    return BYM, data | {"y": rng.poisson(data["E"] * risk)}, ["alpha", "sd.u", "sd.v"]


def two_diseases(areas, rng):
    data, (common, own) = irregular_map(areas, rng)
    risks = np.exp(np.column_stack([0.4 * common, 0.25 * common + 0.15 * own]))
    return TWO_DISEASES, data | {"y": rng.poisson(data["E"][:, None] * risks)}, ["alpha", "tau", "log.weight"]


def seasonal(months, rng):
    t, x = np.arange(months), rng.normal(size=months)
    mean = np.exp(3 + 0.5 * np.sin(t / 40) + 0.4 * np.cos(t * np.pi / 6) + 0.1 * x)
    data = {"n": months, "x": x, "y": rng.negative_binomial(30, 30 / (30 + mean))}
    return SEASONAL, data, ["beta", "size", "sd.trend", "sd.season"]


def splines(rows, rng):
    from scipy.interpolate import BSpline

    x, knots = rng.random((2, rows)), np.arange(-3, 21) / 17
    basis = np.stack([BSpline.design_matrix(each, knots, 3).toarray() for each in x], axis=2)
    y = rng.binomial(10, 1 / (1 + np.exp(1 - np.sin(6 * x[0]) - x[1])))
    return SPLINES, {"n": rows, "K": basis.shape[1], "B": basis, "y": y}, ["alpha", "tau", "b"]


def additive(rows, rng):
    """Two curves, a line and nothing, each with a penalty on its wiggles and another on its slope (Wood 2016)."""
    from scipy.interpolate import BSpline
    from scipy.linalg import null_space

    x, knots, centred = rng.random((4, rows)), np.arange(-3, 14) / 10, null_space(np.ones((1, 13)))
    basis = np.stack([BSpline.design_matrix(each, knots, 3) @ centred for each in x])
    differences = np.diff(centred, 2, axis=0)
    line = null_space(differences)
    y = rng.logistic(size=rows) < np.sin(6 * x[0]) + 6 * (x[1] - 0.5) ** 2 + x[2] - 1
    data = {
        "n": rows,
        "K": 12,
        "B": basis - basis.mean(axis=1, keepdims=True),
        "y": y.astype(int),
        "zero": np.zeros(12),
    }
    return (
        ADDITIVE,
        data | {"wiggle": differences.T @ differences, "line": line @ line.T},
        ["alpha", "b", "log.penalty"],
    )


def frailty(areas, rng):
    data, (surface, _) = irregular_map(areas, rng)
    area, x = rng.integers(areas, size=8 * areas), rng.normal(size=8 * areas)
    hazard = np.exp(-2 + 0.4 * np.sin(np.arange(12) / 3) + (0.3 * x + 0.4 * surface[area])[:, None])
    waits = rng.exponential(size=hazard.shape) / hazard
    who, interval = np.nonzero(np.cumsum(waits < 1, axis=1) == (waits < 1))
    data |= {"rows": len(who), "interval": interval + 1, "x": x[who], "area": area[who] + 1}
    data |= {"died": (waits[who, interval] < 1).astype(int), "exposure": waits[who, interval].clip(max=1)}
    del data["E"]
    return FRAILTY, data, ["beta", "base", "tau.base", "tau.frailty"]


def volatility(days, rng):
    h = rng.normal(0, 0.17, days)
    for t in range(1, days):
        h[t] += 0.97 * h[t - 1]
    return VOLATILITY, {"n": days, "y": rng.normal(size=days) * np.exp(h / 2)}, ["mu", "phi", "tau"]


def robust_map(areas, rng):
    return ONE_MAP("u[1:n] ~ car.l1(adj[], w[], num[], tau)"), bym(areas, rng)[1], ["alpha", "tau"]


def proper_map(areas, rng):
    data = bym(areas, rng)[1]
    data |= {"zero": np.zeros(areas), "M": 1 / data["num"], "C": data.pop("w") / np.repeat(data["num"], data["num"])}
    prior = "u[1:n] ~ car.proper(zero[], C[], adj[], num[], M[], tau, g); g ~ dunif(0, 0.999)"
    return ONE_MAP(prior), data, ["alpha", "tau", "g"]


def groups(count, rng):
    return *hierarchical(count, rng), ["alpha", "beta", "sigma"]


def _fit(text, data, monitor):
    fit = pyjags_lite.jags(text, data, monitor, seed=1, n_jobs=1, progress=False, max_time=MAX_TIME)
    used = resource.getrusage(resource.RUSAGE_SELF)
    return (used.ru_utime + used.ru_stime if fit.converged else np.inf), used.ru_maxrss * 1024 / 1e9


def wait(simulate, size):
    """Seconds, which are infinite if the fit does not converge, and gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_fit, *simulate(size, np.random.default_rng(1))).result()


def tenfold(what, simulate, size, target, gigabytes):
    (small, _), (large, memory) = wait(simulate, size), wait(simulate, 10 * size)
    yield at_most(f"{size:,} to {10 * size:,} {what}: {small:.1f} to {large:.1f} s", large / small, target, "x")
    yield at_most(f"{10 * size:,} {what}: peak memory", memory, gigabytes, " GB")


def others():
    maps = {two_diseases: 400, frailty: 150, robust_map: 500, proper_map: 500}
    for simulate, size in (maps | {seasonal: 240, volatility: 1000, splines: 1000, additive: 800}).items():
        yield at_most(f"{simulate.__name__.replace('_', ' ')}, {size:,}", wait(simulate, size)[0], 20, " s")


BENCHMARKS = {
    "maps": partial(tenfold, "areas", bym, 1000, 20, 2),
    "groups": partial(tenfold, "groups", groups, 10_000, 15, 3),
    "others": others,
}

if __name__ == "__main__":
    main(BENCHMARKS, __doc__)
