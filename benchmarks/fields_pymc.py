"""Time a BYM map and an additive model beside careful non-centred PyMC versions under nutpie.

    python -m venv peer && peer/bin/pip install pymc nutpie
    python benchmarks/fields_pymc.py peer/bin/python

Both sides are charged the CPU time of a fresh process with three chains, compiling included. PyMC's first fit fills its
caches and is not timed. Its draws are doubled until it meets our verdict's R-hat and ESS, and only the last run counts.
The exit status is 1 unless we take at most half its time.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def bym(pm, data):
    """Morris et al. (2019): pairwise differences of a unit field, here with an exact zero sum."""
    areas, own, other = int(data["n"]), np.repeat(np.arange(data["n"]), data["num"]), data["adj"] - 1
    scale = 10.0  # the wide normal's density is taken out again, which leaves its zero-sum coordinates
    u = pm.ZeroSumNormal("u", sigma=scale, shape=areas)
    steps = u[own[own < other]] - u[other[own < other]]
    pm.Potential("map", 0.5 * (u**2).sum() / scale**2 - 0.5 * (steps**2).sum())
    risk = pm.Flat("alpha") + pm.Uniform("sd.u", 0, 10) * u + pm.Uniform("sd.v", 0, 10) * pm.Normal("v", shape=areas)
    pm.Poisson("y", data["E"] * pm.math.exp(risk), observed=data["y"])
    return ["alpha", "sd.u", "sd.v"]


def additive(pm, data):
    """The two penalties share their eigenvectors, so the prior is diagonal in that basis."""
    smooths, size = len(data["B"]), len(data["wiggle"])
    values, vectors = np.linalg.eigh(data["wiggle"])
    straight = values < 1e-9
    penalty = pm.Gamma("penalty", 0.05, 0.005, shape=(smooths, 2))
    pm.Deterministic("log.penalty", pm.math.log(penalty))
    precision = penalty[:, :1] * np.where(straight, 0, values) + penalty[:, 1:] * straight
    b = pm.Deterministic("b", (pm.Normal("z", shape=(smooths, size)) / pm.math.sqrt(precision)) @ vectors.T)
    pm.Bernoulli("y", logit_p=pm.Normal("alpha", 0, 10) + np.hstack(data["B"]) @ b.flatten(), observed=data["y"])
    return ["alpha", "b", "log.penalty"]


def fit_in_pymc(name, file, draws):
    """Runs in the peer's Python. Returns 0 if the fit has converged, and 3 if not."""
    import arviz
    import nutpie
    import pymc

    with pymc.Model() as model:
        nodes = {"bym": bym, "additive": additive}[name](pymc, dict(np.load(file)))
    trace = nutpie.sample(
        nutpie.compile_pymc_model(model), draws=int(draws), chains=3, cores=1, seed=1, progress_bar=False
    )
    found = arviz.summary(trace, nodes, kind="diagnostics", round_to="none")
    least, divergences = found[["ess_bulk", "ess_tail"]].min().min(), int(trace.sample_stats.diverging.sum())
    print(f"  PyMC, {draws} draws: R-hat {found.r_hat.max():.3f}, ESS {least:.0f}, {divergences} divergences")
    return 0 if found.r_hat.max() <= 1.01 and least >= 400 else 3


def peer_wait(python, name, data):
    """Seconds, and whether it converged. If not, they are a lower bound."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "data.npz"), **data)
        for draws in (10, 500, 1000, 2000, 4000):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            done = subprocess.run([python, __file__, "--peer", name, file, str(draws)])
            if done.returncode != 3:
                done.check_returncode()
                break
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.returncode == 0


def main(python):
    import fields

    missed = False
    for simulate, size in ((fields.bym, 540), (fields.additive, 800)):
        ours, name = fields.wait(simulate, size)[0], simulate.__name__
        theirs, converged = peer_wait(python, name, simulate(size, np.random.default_rng(1))[1])
        print(f"{name}: ours {ours:.1f} s, PyMC {theirs:.1f} s{'' if converged else ' and not converged'}", flush=True)
        missed |= ours > theirs / 2
    return int(missed)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(fit_in_pymc(*sys.argv[2:]) if sys.argv[1] == "--peer" else main(sys.argv[1]))
