"""What calling from R adds to a fit. Run: python benchmarks/from_r.py, with jagslite installed for Rscript.

The targets: a fresh R process takes at most 1.5 times as long on the fabric model as the command line does, and 100,000
rows of data cross from R in a tenth of their fit's time.
"""

import os
import statistics
import subprocess
import sys
import time

from pyjags_lite.resources import MODELS

REPEATS = 7
FABRIC = """library(jagslite)
data <- c(as.list(read.csv("fabric.csv")), n = 32)
print(jags(data, parameters.to.save = c("alpha", "beta"), model.file = "fabric.bug", seed = 1))"""
# Crossing is timed by a call that takes the same data, and refuses the model's text before reading them.
ROWS = """library(jagslite)
n <- 100000; set.seed(1); X <- matrix(rnorm(5 * n), n)
data <- list(n = n, X = X, y = rbinom(n, 1, plogis(X %*% 1:5 / 5)))
model <- "model { for (i in 1:n) { y[i] ~ dbern(ilogit(inprod(X[i, ], b))) }; for (k in 1:5) { b[k] ~ dnorm(0, 1) } }"
invisible(jags.version())
crossing <- system.time(try(jags(data, model.file = "model {"), silent = TRUE))[["elapsed"]]
cat(crossing, system.time(jags(data, model.file = model, seed = 1))[["elapsed"]])"""


def run(*words: str) -> tuple[float, str]:
    began, environment = time.perf_counter(), os.environ | {"RETICULATE_PYTHON": sys.executable}
    done = subprocess.run(words, cwd=MODELS, env=environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - began, done.stdout


def main() -> int:
    command = [sys.executable, "-m", "pyjags_lite", "run", "fabric.bug", "fabric.csv", "--set", "n=32"]
    command += ["--monitor", "alpha,beta", "--seed", "1"]
    pairs = [(run("Rscript", "-e", FABRIC)[0], run(*command)[0]) for _ in range(REPEATS)]
    in_r, alone = map(statistics.median, zip(*pairs, strict=True))
    print(f"fabric: {in_r:.2f} s from R, {alone:.2f} s from the command line: {in_r / alone:.2f} times (target 1.5)")
    loading = statistics.median(run("Rscript", "-e", 'loadNamespace("reticulate")')[0] for _ in range(REPEATS))
    print(f"  of which {loading:.2f} s is R starting and loading reticulate, which loads Matrix")
    crossing, fit = map(float, run("Rscript", "-e", ROWS)[1].split())
    print(f"100,000 rows: {crossing:.3f} s to cross, {fit:.2f} s to fit: {crossing / fit:.3f} of it (target 0.1)")
    return int(in_r > 1.5 * alone or crossing > 0.1 * fit)


if __name__ == "__main__":
    sys.exit(main())
