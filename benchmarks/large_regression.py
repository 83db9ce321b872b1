"""How the wait for a default fit of a logistic regression grows from 100,000 rows to a million.

Each size runs in a fresh process, on one thread. The wait is its CPU time, from the start of Python to the verdict,
without the simulation of the data. The exit status is 1 if the wait grows over 15 times or is mostly warm-up.
"""

import json
import subprocess
import sys
import time

import numpy as np

SIZES, PREDICTORS = (100_000, 1_000_000), 10
MOST_GROWTH, MOST_WARM_UP_SHARE = 15, 0.5
MODEL = """model {
  for (i in 1:n) { y[i] ~ dbern(p[i]); logit(p[i]) <- a + inprod(x[i, ], b[]) }
  a ~ dnorm(0, 0.01)
  for (j in 1:k) { b[j] ~ dnorm(0, 0.01) }
}"""


def measure(rows: int) -> dict:
    from pyjags_lite import jags
    from pyjags_lite.engine.runner import Runner

    started, rng = time.process_time(), np.random.default_rng(1)
    x = rng.normal(size=(rows, PREDICTORS))
    y = rng.random(rows) < 1 / (1 + np.exp(0.5 - x @ np.linspace(-1, 1, PREDICTORS)))
    simulating, seconds, advance = time.process_time() - started, {"warm-up": 0.0, "sampling": 0.0}, Runner.advance

    def timed(runner, goal, record=None):
        before = time.process_time()
        advance(runner, goal, record)
        seconds["sampling" if record else "warm-up"] += time.process_time() - before

    Runner.advance = timed
    fit = jags(MODEL, {"x": x, "y": y, "n": rows, "k": PREDICTORS}, seed=1, n_jobs=1, progress=False, max_time=900)
    run = {"burn-in": fit.run.n_burnin, "draws": len(fit.sims.array), "converged": fit.converged}
    return {"wait": time.process_time() - simulating, **seconds, **run}


def main() -> int:
    if sys.argv[1:]:
        print(json.dumps(measure(int(sys.argv[1]))))
        return 0
    small, large = found = [json.loads(subprocess.check_output([sys.executable, __file__, str(n)])) for n in SIZES]
    for rows, figures in zip(SIZES, found, strict=True):
        print(f"{rows:>9,} rows:", ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))
    growth, share = large["wait"] / small["wait"], large["warm-up"] / large["wait"]
    print(f"The wait grows {growth:.1f} times, and {share:.0%} of the longer one is warm-up.")
    return int(growth > MOST_GROWTH or share >= MOST_WARM_UP_SHARE or not (small["converged"] and large["converged"]))


if __name__ == "__main__":
    sys.exit(main())
