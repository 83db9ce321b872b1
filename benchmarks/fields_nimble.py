"""Compare the posterior of the gallery's disease map with NIMBLE's: python benchmarks/fields_nimble.py [RSCRIPT]

The exit status is 1 if any mean or mean square differs by more than its Monte Carlo error allows.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from pyjags_lite import jags, read_data
from pyjags_lite.diagnostics import ess, mcse
from pyjags_lite.resources import MODELS

LIMIT = 4.5  # standard errors, among about 300 comparisons

# A field with a free level is the same model as one that sums to zero beside a flat intercept.
SCRIPT = """
suppressMessages(library(nimble)); files <- commandArgs(TRUE); source(files[1]); set.seed(1)
code <- nimbleCode({
  for (i in 1:n) {
    log(risk[i]) <- smooth[i] + rough[i]
    deaths[i] ~ dpois(expected[i] * risk[i])
    rough[i] ~ dnorm(0, sd = sd.rough)
  }
  smooth[1:n] ~ dcar_normal(adj[1:links], weight[1:links], num[1:n], 1 / sd.smooth^2)
  level <- mean(smooth[1:n])
  sd.smooth ~ dunif(0, 5)
  sd.rough ~ dunif(0, 5)
})
constants <- list(n = n, links = length(adj), adj = adj, weight = adj * 0 + 1, num = num, expected = expected)
inits <- list(smooth = rep(0, n), rough = rep(0, n), sd.smooth = 0.5, sd.rough = 0.2)
nodes <- c("level", "sd.smooth", "sd.rough")
draws <- nimbleMCMC(code, constants, list(deaths = deaths), inits, monitors = c(nodes, "risk"),
                    niter = 210000, nburnin = 10000, thin = 20, progressBar = FALSE)
writeBin(as.vector(t(draws[, c(nodes, paste0("risk[", 1:n, "]"))])), files[2])
"""


def nimble_draws(rscript, columns):
    # A conda environment's compilers are beside its Rscript.
    path = {"PATH": f"{Path(rscript).parent}{os.pathsep}{os.environ['PATH']}"} if Path(rscript).is_file() else {}
    with tempfile.TemporaryDirectory() as folder:
        script, out = Path(folder, "map.R"), Path(folder, "draws")
        script.write_text(SCRIPT)
        subprocess.run([rscript, script, MODELS / "disease_map.R", out], check=True, env=os.environ | path)
        return np.fromfile(out).reshape(1, -1, columns)


def main(rscript="Rscript"):
    nodes = ["level", "sd.smooth", "sd.rough", "risk"]
    fit = jags(MODELS / "disease_map.bug", read_data(MODELS / "disease_map.R"), nodes, n_iter=8000, n_thin=1, seed=1)
    draws = fit.run.draws
    names = [*nodes[:3], *(name for name in draws.names if name.startswith("risk"))]
    ours = draws.values[:, :, [draws.names.index(name) for name in names]]
    both = [np.concatenate([x, x * x], axis=2) for x in (ours, nimble_draws(rscript, len(names)))]
    means = [x.mean(axis=(0, 1)) for x in both]
    gaps = (means[0] - means[1]) / np.hypot(*map(mcse, both))
    for k, name in enumerate(nodes[:3]):
        print(f"{name:10} ours {means[0][k]:.4f}, NIMBLE {means[1][k]:.4f}, z {gaps[k]:.1f}")
    print(f"largest |z| of {len(gaps)}: {abs(gaps).max():.1f}; NIMBLE's least ESS: {ess(both[1]).min():.0f}")
    return int(abs(gaps).max() > LIMIT)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
