"""Time disease mapping with GeoBUGS's priors on a square grid of areas: python benchmarks/car_map.py [SIDE]."""

import sys
import time

import numpy as np

from pyjags_lite import jags

COUNTS = (
    "for (i in 1:N) { O[i] ~ dpois(m[i]); log(m[i]) <- log(E[i]) + a + s[i] }; a ~ dflat(); tau ~ dgamma(0.5, 0.0005)"
)
PRIORS = {
    "car.normal": "s[1:N] ~ car.normal(adj[], w[], num[], tau)",
    "car.l1": "s[1:N] ~ car.l1(adj[], w[], num[], tau)",
    "car.proper": "s[1:N] ~ car.proper(zero[], C[], adj[], num[], M[], tau, g); g ~ dunif(0, 0.999)",
}


def simulated(side: int) -> dict:
    row, column = np.divmod(np.arange(side * side), side)
    steps = [(row + i, column + j) for i, j in ((-1, 0), (0, -1), (0, 1), (1, 0))]
    neighbours = np.column_stack([np.where((r % side == r) & (c % side == c), r * side + c + 1, 0) for r, c in steps])
    num, rng = (neighbours > 0).sum(axis=1), np.random.default_rng(1)
    risk = 0.4 * np.sin(row / 7) * np.cos(column / 5) + 0.15 * rng.standard_normal(side * side)
    expected = rng.gamma(4, 5, side * side)
    data = {"N": side * side, "adj": neighbours[neighbours > 0], "num": num, "E": expected}
    return data | {"O": rng.poisson(expected * np.exp(risk))}


if __name__ == "__main__":
    data = simulated(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
    num = data["num"]
    for name, prior in PRIORS.items():
        proper = {"zero": 0 * num, "C": np.repeat(1 / num, num), "M": 1 / num}
        more = proper if name == "car.proper" else {"w": np.ones(num.sum())}
        start = time.process_time()
        fit = jags(
            f"model {{ {COUNTS}; {prior} }}",
            data | more,
            ["a", "tau", "s[1:5]"],
            n_iter=2000,
            seed=1,
            n_jobs=1,
            warn=False,
        )
        found = fit.diagnostics
        seconds = time.process_time() - start
        print(
            f"{name}: {seconds:.0f} CPU seconds, R-hat {found.max_rhat:.3f}, ESS {found.min_ess:.0f}",
            flush=True,
        )
