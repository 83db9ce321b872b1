"""Measure what long runs and simulation studies cost: checkpoints, Ctrl-C, refits, dropped models and `sample` calls.

Run `python benchmarks/long_runs.py [part ...]`. Times are CPU seconds of this process, unless they say wall.
"""

import argparse
import gc
import os
import signal
import tempfile
import threading
import time

import numpy as np
import psutil

from pyjags_lite import Model, jags
from pyjags_lite.api.job import Job
from pyjags_lite.resources import MODELS

FABRIC = MODELS / "fabric.bug", [MODELS / "fabric.csv", {"n": 32}]
GROUPS = """model {
  for (i in 1:n) { y[i] ~ dbern(ilogit(a + b * x[i] + u[g[i]])) }
  for (j in 1:m) { u[j] ~ dnorm(0, 1 / s^2) }
  a ~ dnorm(0, 0.25); b ~ dnorm(0, 0.25); s ~ dunif(0, 5)
}"""


def groups(rows, count):
    random = np.random.default_rng(1)
    x, g = random.normal(size=rows), random.integers(count, size=rows)
    y = random.logistic(size=rows) < x + random.normal(size=count)[g]
    return GROUPS, {"y": y, "x": x, "g": g + 1, "n": rows, "m": count}


def megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def checkpoints():
    """The saves are timed themselves, since a difference between two runs would be lost in their noise."""
    seconds, save = [], Job.save

    def timed(job):
        started = time.perf_counter()
        save(job)
        seconds.append(time.perf_counter() - started)

    Job.save = timed
    options = {"n_iter": 122_000, "n_burnin": 2000, "n_jobs": 1, "seed": 1, "warn": False}
    for thin in (None, 15):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            size = jags(*groups(5000, 1000), **options, n_thin=thin, checkpoint=folder).sims.array.nbytes
            wall = time.perf_counter() - started
        print(f"checkpoints: {sum(seconds) / wall:.2%} of {wall:.0f} s wall, with {size / 1e6:.0f} MB of draws")
        print("  each save, wall:", ", ".join(f"{each:.3f} s" for each in seconds))
        seconds.clear()
    Job.save = save


def ctrl_c():
    def press():
        pressed.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for label, arguments in ("fabric", FABRIC), ("20,000 rows", groups(20_000, 1000)):
        model, waits = Model(*arguments, seed=1), {}
        for phase, run in ("warm-up", model.update), ("sampling", lambda n, m=model: m.sample(n, "deviance", 10**6)):
            for delay in np.linspace(0.2, 0.6, 8):
                pressed = []
                threading.Timer(delay, press).start()
                try:
                    run(10**10)
                except KeyboardInterrupt:
                    waits[phase] = max(waits.get(phase, 0), time.perf_counter() - pressed[0])
        print(f"Ctrl-C, {label}: longest wait of 8, wall:", ", ".join(f"{x} {y:.2f} s" for x, y in waits.items()))


def refits(count=1000):
    model, random = Model(*FABRIC, n_chains=1, seed=1), np.random.default_rng(1)
    means, clocks = jags(*FABRIC, "lambda.i", seed=1).mean["lambda.i"], np.zeros((count, 4))
    for k in range(count):
        if k == count // 10:
            memory = megabytes()
        clocks[k, 0], again = time.process_time(), model.refit({"y.i": random.poisson(means)}, seed=k)
        clocks[k, 1], _ = time.process_time(), again.update(500)
        clocks[k, 2], _ = time.process_time(), again.sample(1000, ["alpha", "beta"])
        clocks[k, 3] = time.process_time()
    build, warm, sample = 1000 * np.diff(clocks).mean(axis=0)
    print(f"refits: {build + warm + sample:.1f} ms each (build {build:.1f}, warm-up {warm:.1f}, sampling {sample:.1f})")
    print(f"  memory {memory:.0f} MB after {count // 10}, {megabytes():.0f} MB after {count}")


def dropped(count=1000):
    """Each model has an expression of its own, and so new machine code."""
    memory = []
    for k in range(count):
        mean = "".join("sin(" if digit == "1" else "cos(" for digit in f"{k:010b}") + "a" + ")" * 10
        Model(f"model {{ y ~ dnorm({mean}, 1); a ~ dnorm(0, 1) }}", {"y": 1}, n_chains=1, seed=1).sample(10)
        memory += [megabytes()] if k + 1 in (count // 10, count // 2, count) else []
    print(f"dropped models: {', '.join(f'{x:.0f}' for x in memory)} MB after {count // 10}, {count // 2} and {count}")


def calls(count=2000):
    model = Model(*FABRIC, n_jobs=1, seed=1)
    model.sample(1, "alpha")
    started = time.process_time()
    for _ in range(count):
        model.sample(1, "alpha")
    print(f"sample(1) of three chains: {1000 * (time.process_time() - started) / count:.2f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, refits, dropped, ctrl_c, checkpoints)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        parts[name]()
