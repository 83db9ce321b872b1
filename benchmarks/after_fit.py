"""Time what can be asked of a finished fit, from Python and from the command line, on a logistic mixed model.

Run `python benchmarks/after_fit.py`. Times are processor seconds. Each call from Python gets a fit that has been asked
nothing yet. It fails if, at 10,000 rows, a call takes over three times what the fit did by the same route, or if
predicting new rows takes over twice what predicting the old ones does.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.special import expit

from pyjags_lite import Fit, compare, jags
from pyjags_lite.api.run import CompletedRun
from pyjags_lite.results import plots

MODEL = """model {
  for (i in 1:n) {
    logit(p[i]) <- a + b[1] * x[i] + b[2] * w[i] + u[group[i]]
    y[i] ~ dbern(p[i])
  }
  for (j in 1:G) { u[j] ~ dnorm(0, sigma^-2) }
  a ~ dnorm(0, 0.25)
  for (k in 1:2) { b[k] ~ dnorm(0, 0.25) }
  sigma ~ dnorm(0, 1) T(0,)
}"""
BOUNDED_ROWS, OF_FIT, OF_OLD_ROWS = 10_000, 3, 2
FIT, OLD_ROWS, NEW_ROWS = "the fit", "predict, old rows", "predict, new rows"


def simulated(rows, seed):
    random, groups = np.random.default_rng(seed), round(rows**0.5)
    table = pd.DataFrame({"x": random.normal(size=rows), "w": random.normal(size=rows)})
    table["group"] = random.integers(groups, size=rows) + 1
    effects = np.random.default_rng(0).normal(0, 0.8, groups)
    table["y"] = (random.random(rows) < expit(table.x - 0.5 * table.w + effects[table.group - 1])).astype(int)
    return table, {"n": rows, "G": groups}


def rendered(axes):
    figure = np.ravel(axes)[0].figure
    figure.savefig(BytesIO(), format="png")
    pyplot.close(figure)


def calls(data, new):
    """For each, a function of a fit, and the words of the command."""
    grid, run = np.linspace(-2, 2, 9), f"run model.bug old.csv --set n={data[1]['n']} --set G={data[1]['G']} --seed 1"
    curve = f"--set x={','.join(map(str, grid))} --set w=0 --set group=1 --along x --plot curve.png"
    return {
        FIT: (lambda _: jags(MODEL, data, seed=1), f"{run} --out timed"),
        "prior_only": (lambda _: jags(MODEL, data, seed=1, prior_only=True), f"{run} --prior-only --out prior"),
        "add": (lambda fit: fit.add("p"), "add fit.npz p"),
        OLD_ROWS: (lambda fit: fit.predict("y"), "predict fit.npz y"),
        NEW_ROWS: (lambda fit: fit.predict("y", new), "predict fit.npz y new.csv"),
        "effect curve": (
            lambda fit: rendered(plots.ribbon(fit, fit.predict("p", {"x": grid, "w": 0, "group": 1}), grid)),
            f"predict fit.npz p {curve}",
        ),
        "prior_posterior": (lambda fit: rendered(plots.prior_posterior(fit)), "priors fit.npz --plot priors.png"),
        **{
            f"ppc, {name}": (
                lambda fit, name=name: fit.ppc("y", discrepancy=name),
                f"ppc fit.npz y --discrepancy {name} --plot {name}.png",
            )
            for name in ("freeman-tukey", "chi-square", "deviance")
        },
        "ppc, a function": (lambda fit: fit.ppc("y", discrepancy=lambda y, mean: abs(y - mean).sum()), None),
        "residuals": (lambda fit: fit.residuals("y"), "residuals fit.npz y --plot residuals.png"),
        "plug-in pD": (lambda fit: fit.pd(method="plug-in"), "dic fit.npz"),
        "leverage": (lambda fit: fit.leverage(), "dic fit.npz --out leverage.csv --plot leverage.png"),
        "prior_sensitivity": (lambda fit: fit.prior_sensitivity(), "sensitivity fit.npz"),
        "marginal_likelihood": (lambda fit: fit.marginal_likelihood(), "evidence fit.npz"),
        "Bayes factor": (
            lambda fit: compare({"one": fit, "two": unasked(fit)}, criterion="evidence"),
            "compare fit.npz copy.npz --criterion evidence",
        ),
        "ranks": (lambda fit: fit.ranks("u"), "ranks fit.npz u --plot ranks.png"),
        "differences": (lambda fit: fit.differences("u"), "differences fit.npz u"),
        "report": (lambda fit: fit.report(), None),
    }


def unasked(fit):
    """The same fit, without what earlier calls have worked out and kept."""
    rebuild, parts = fit.run.__reduce__()
    assert rebuild is CompletedRun
    return Fit(rebuild(*parts))


def in_python(call, fit):
    start = time.process_time()
    call(fit)
    return time.process_time() - start


def as_command(words):
    """The children's time is not counted on Windows, so there it is the wall's."""
    before, start = os.times(), time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "pyjags_lite", *words.split()], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pyjags-lite {words} failed:\n{done.stderr}")
    return sum(os.times()[2:4]) - sum(before[2:4]) or time.perf_counter() - start


def timings(rows, only, commands):
    data, new = simulated(rows, 1), simulated(rows, 2)[0].drop(columns="y")
    fit, seconds = jags(MODEL, data, seed=1), {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("model.bug").write_text(MODEL)
        data[0].to_csv("old.csv", index=False)
        new.to_csv("new.csv", index=False)
        fit.save("fit.npz")
        fit.save("copy.npz")
        for name, (call, words) in calls(data, new).items():
            if not only or name == FIT or any(part in name for part in only):
                seconds[name] = in_python(call, unasked(fit)), as_command(words) if words and commands else np.nan
    return pd.DataFrame(seconds, [f"Python, {rows:,}", f"command, {rows:,}"]).T


def misses(table):
    for route, seconds in table.items():
        for name, taken in seconds[seconds > OF_FIT * seconds[FIT]].items():
            yield f"{name} ({route} rows) takes {taken / seconds[FIT]:.1f} times the fit."
        if (ratio := seconds.get(NEW_ROWS, np.nan) / seconds.get(OLD_ROWS, np.nan)) > OF_OLD_ROWS:
            yield f"{NEW_ROWS} ({route} rows) takes {ratio:.1f} times {OLD_ROWS}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, BOUNDED_ROWS])
    parser.add_argument("--only", nargs="+", help="Time only the calls whose names have these words.")
    parser.add_argument("--no-commands", action="store_true", help="Time only the calls from Python.")
    options = parser.parse_args()
    matplotlib.use("agg")
    warnings.simplefilter("ignore")
    tables = {rows: timings(rows, options.only, not options.no_commands) for rows in options.rows}
    print(pd.concat(tables.values(), axis=1).to_string(float_format="{:.2f}".format, na_rep=""))
    if missed := list(misses(tables[BOUNDED_ROWS])) if BOUNDED_ROWS in tables else []:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
