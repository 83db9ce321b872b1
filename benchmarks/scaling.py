"""Measure raw sweeps, threads, very large models and growth with size, each against its target.

    python benchmarks/scaling.py                  # everything
    python benchmarks/scaling.py threads groups   # only these

Each large model is built in a fresh process, with one chain. Peak memory is that whole process's, data included.
The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import pyjags_lite

LOGISTIC = """model {
  for (i in 1:n) {
    logit(p[i]) <- alpha + inprod(x[i,], beta[])
    y[i] ~ dbern(p[i])
  }
  alpha ~ dnorm(0, 0.1)
  for (k in 1:10) { beta[k] ~ dnorm(0, 0.1) }
}"""

HIERARCHICAL = """model {
  for (i in 1:n) {
    log(rate[i]) <- u[group[i]] + beta * x[i]
    y[i] ~ dpois(rate[i])
  }
  for (g in 1:groups) { u[g] ~ dnorm(alpha, pow(sigma, -2)) }
  alpha ~ dnorm(0, 0.1)
  beta ~ dnorm(0, 0.1)
  sigma ~ dunif(0, 5)
}"""

SERIES = """model {
  state[1] ~ dnorm(alpha, 1)
  for (t in 2:n) { state[t] ~ dnorm(alpha + rho * (state[t-1] - alpha), tau) }
  for (t in 1:n) { y[t] ~ dpois(exp(state[t])) }
  alpha ~ dnorm(0, 0.1)
  rho ~ dunif(-1, 1)
  tau ~ dgamma(1, 0.1)
}"""


def logistic(rows, rng):
    x = rng.normal(size=(rows, 10))
    return LOGISTIC, {"n": rows, "x": x, "y": (rng.logistic(size=rows) < x @ np.linspace(-1, 1, 10)).astype(int)}


def hierarchical(groups, rng):
    """Ten rows a group on average, in no order."""
    rows = 10 * groups
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    y = rng.poisson(np.exp(rng.normal(0.5, 0.5, groups)[group] + 0.3 * x))
    return HIERARCHICAL, {"n": rows, "groups": groups, "group": group + 1, "x": x, "y": y}


def series(steps, rng):
    state = rng.normal(0, 0.3, steps)
    for t in range(1, steps):
        state[t] += 0.8 * state[t - 1]
    return SERIES, {"n": steps, "y": rng.poisson(np.exp(1 + state))}


def timed(action, clock=time.perf_counter):
    start = clock()
    action()
    return clock() - start


def seconds_a_sweep(model, monitor, clock=time.perf_counter):
    """Time ever longer runs until one lasts a second, so that the cost of the call is negligible."""
    model.sample(1, monitor)
    sweeps = 10
    while (seconds := timed(partial(model.sample, sweeps, monitor), clock)) < 1:
        sweeps *= 3
    return seconds / sweeps


def profile(simulate, size, warmup):
    text, data = simulate(size, np.random.default_rng(1))
    start = time.perf_counter()
    model = pyjags_lite.Model(text, data, n_chains=1, seed=1, progress=False)
    figures = {"compile": time.perf_counter() - start}
    model.update(warmup or 1)  # working memory counts only once it has been touched
    if warmup:
        figures["sweep"] = seconds_a_sweep(model, ["alpha"])
    return figures | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}


def profile_afresh(simulate, size, warmup=0):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(profile, simulate, size, warmup).result()


def at_least(what, value, target, unit):
    return what, f"{value:.2f}{unit}", f">= {target}{unit}", value >= target


def at_most(what, value, target, unit):
    return what, f"{value:.2f}{unit}", f"<= {target}{unit}", value <= target


def metropolis():
    # Imported here to keep pandas and ArviZ out of the processes whose memory is measured.
    from race import CHAINS, load_example, run_theirs

    for name in ("fabric", "rain", "sparrows"):
        example = load_example(name)
        runs = [run_theirs(example, seconds=2, seed=1, glm=glm) for glm in (False, True)]
        theirs = max(next(iter(run.draws.values())).size / run.sampling_seconds for run in runs)
        model = pyjags_lite.Model(
            example.text, example.data, n_chains=CHAINS, seed=1, n_jobs=1, sampler="metropolis", progress=False
        )
        model.update(2000)
        ours = CHAINS / seconds_a_sweep(model, example.monitor, time.process_time)
        yield at_least(f"{name}: {ours:,.0f} sweeps a second, JAGS {theirs:,.0f}", ours / theirs, 5, "x")


def threads(what, simulate, size, chains, warmup, target):
    text, data = simulate(size, np.random.default_rng(1))

    def tuned(n_jobs):
        model = pyjags_lite.Model(text, data, n_chains=chains, seed=1, n_jobs=n_jobs, progress=False)
        model.update(warmup)
        return model

    # The best of three, since other work on the machine can only slow a run.
    one, two = (min(seconds_a_sweep(model, ["alpha"]) for _ in range(3)) for model in map(tuned, (1, 2)))
    yield at_least(f"{what}, two threads against one", one / two, target, "x")


def large(what, simulate, size, seconds, gigabytes):
    figures = profile_afresh(simulate, size)
    yield at_most(f"{what}: Model(...)", figures["compile"], seconds, " s")
    yield at_most(f"{what}: peak memory", figures["memory"], gigabytes, " GB")


def tenfold(what, simulate):
    small, big = (profile_afresh(simulate, size, warmup=300) for size in (10_000, 100_000))
    for figure, unit in (("sweep", "s"), ("compile", "s"), ("memory", "GB")):
        change = f"10,000 to 100,000 {what}: {figure} {small[figure]:.3g} to {big[figure]:.3g} {unit}"
        yield at_most(change, big[figure] / small[figure], 13, "x")


BENCHMARKS = {
    "metropolis": metropolis,
    "threads": partial(threads, "two chains", hierarchical, 200, 2, 1000, 1.8),
    "one-chain": partial(threads, "one chain on 1,000,000 rows", logistic, 1_000_000, 1, 100, 1.6),
    "logistic": partial(large, "logistic, 1,000,000 rows by 10", logistic, 1_000_000, 5, 1),
    "hierarchical": partial(large, "Poisson, 1,000,000 rows in 100,000 groups", hierarchical, 100_000, 10, 1.5),
    "rows": partial(tenfold, "rows", logistic),
    "groups": partial(tenfold, "groups", hierarchical),
    "steps": partial(tenfold, "time steps", series),
}


def main(benchmarks, description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(benchmarks), help=f"any of {', '.join(benchmarks)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(benchmarks):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(benchmarks)}")
    missed = False
    for name in names:
        for what, value, target, met in benchmarks[name]():
            print(f"{what:<66}{value:>10}  {target:<10}{'' if met else 'MISSED'}", flush=True)
            missed |= not met
    sys.exit(int(missed))


if __name__ == "__main__":
    main(BENCHMARKS, __doc__)
