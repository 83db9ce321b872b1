"""The wait for a converged default fit of a Gaussian process, in SciPy's Cholesky factorisations of its matrix.

    python benchmarks/dense.py          # 1,000 points
    python benchmarks/dense.py 300

The wait is CPU time from the start of Python. The exit status is 1 if the fit does not converge, or if on 1,000 points
it costs more than 10,000 factorisations.
"""

import sys
import time

import numpy as np
from scipy import linalg

from pyjags_lite import jags

POINTS, MOST_FACTORISATIONS = 1000, 10_000

MODEL = """model {
  for (i in 1:n) {
    y[i] ~ dnorm(level + slope * x[i] + field[i], pow(noise, -2))
    zero[i] <- 0
    for (j in 1:n) { K[i, j] <- spread^2 * exp(-distance[i, j] / reach) }
  }
  field[1:n] ~ dmnorm(zero[], inverse(K[, ]))
  level ~ dnorm(0, 0.01)
  slope ~ dnorm(0, 0.01)
  noise ~ dunif(0, 5)
  spread ~ dunif(0, 5)
  reach ~ dunif(0.1, 8)
}"""


def factorising(matrix: np.ndarray) -> float:
    """The CPU seconds of one factorisation, at the median of several."""
    times = []
    for _ in range(21):
        start = time.process_time()
        linalg.cholesky(matrix, lower=True)
        times.append(time.process_time() - start)
    return float(np.median(times))


def main(n: int) -> int:
    rng = np.random.default_rng(1)
    places, x = rng.uniform(0, 10, (n, 2)), rng.normal(size=n)
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    covariance = np.exp(-distance / 1.5)
    y = 1 + 0.5 * x + np.linalg.cholesky(covariance) @ rng.normal(size=n) + 0.4 * rng.normal(size=n)
    saved = ["level", "slope", "noise", "spread", "reach"]
    fit = jags(MODEL, {"n": n, "x": x, "y": y, "distance": distance}, saved, seed=1, n_jobs=1, progress=False)
    wait, each = time.process_time(), factorising(covariance)
    print(fit)
    print(f"{n:,} points: {wait:.1f} s, or {wait / each:,.0f} factorisations of {1000 * each:.1f} ms")
    return int(not fit.converged or (n == POINTS and wait > MOST_FACTORISATIONS * each))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else POINTS))
