"""Race pyjags_lite against real JAGS on the models in models/, one core each.

    python benchmarks/race.py                                  # every model, both sides
    python benchmarks/race.py lasso tobit --jags-file j.json   # reuse JAGS's side from the file; add what it lacks

ESS/s is the lowest bulk or tail effective sample size among the monitored nodes, per CPU second of sampling. JAGS keeps
the better of its runs with and without the glm module. "to 1,000" is the CPU time from model text to an ESS of 1,000:
compilation, warm-up, and sampling at that rate. z is the largest difference between the two posteriors, in the mean or
the spread of any node, in Monte Carlo standard errors. The exit status is 1 if a model fails or z is above 5.
"""

import argparse
import hashlib
import json
import re
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from real_jags import Run, run_jags
from simulate_gallery import MODELS, rain_stand_in

import pyjags_lite

CHAINS = 3
WARMUP = 2000
MAX_ITERATIONS = 30_000  # bounds the time spent on writing draws and estimating ESS
MAX_Z = 5
TRUSTED_RHAT = 1.05


@dataclass(frozen=True)
class Example:
    text: str
    data: dict
    monitor: list[str]
    inits: dict | None = None

    def fingerprint(self):
        """Changes whenever figures saved for this example would be stale."""
        parts = json.dumps([self.text, self.data, self.monitor, self.inits], default=np.ndarray.tolist)
        return hashlib.sha256(parts.encode()).hexdigest()


def read_json(path):
    return {name: np.array(value, float) for name, value in json.loads(path.read_text()).items()}


def load_example(name):
    text = (MODELS / f"{name}.bug").read_text()
    if name == "rain":
        return Example(text, rain_stand_in(), ["alpha", "beta"])
    if name == "fabric":
        rolls = pd.read_csv(MODELS / "fabric.csv")
        return Example(text, rolls.to_dict("list") | {"n": len(rolls)}, ["alpha", "beta"])
    monitor = re.search("#monitor#(.*)", text)[1].replace(",", " ").split()
    inits = MODELS / f"{name}.inits.json"
    return Example(text, read_json(MODELS / f"{name}.json"), monitor, read_json(inits) if inits.exists() else None)


def run_ours(example, seconds, seed, sampler="auto"):
    """The counterpart of run_jags. The process's clock counts every thread, so helpers give no advantage."""
    start = time.process_time()
    model = pyjags_lite.Model(
        example.text,
        example.data,
        inits=example.inits,
        n_chains=CHAINS,
        seed=seed,
        n_jobs=1,
        sampler=sampler,
        progress=False,
    )
    compiled = time.process_time()
    model.update(WARMUP)
    model.sample(10, example.monitor)  # any code for the monitors is compiled here, as part of warm-up
    warm = time.process_time()
    iterations = int(np.clip(WARMUP * seconds / (warm - compiled), 1000, MAX_ITERATIONS))
    fit = model.sample(iterations, example.monitor)
    sampling = time.process_time() - warm
    return Run(dict(zip(fit.sims.names, fit.sims.array.T, strict=True)), compiled - start, warm - compiled, sampling)


def run_theirs(example, seconds, seed, glm):
    settings = {"chains": CHAINS, "warmup": WARMUP, "iterations": MAX_ITERATIONS, "seconds": seconds, "seed": seed}
    return run_jags(example.text, example.data, example.monitor, inits=example.inits, glm=glm, **settings)


def effective_size(draws):
    # The tail ESS is undefined for a discrete node that nearly always takes one value.
    return float(np.fmin(array_stats.ess(draws), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))))


def moments(draws):
    """The mean and the mean absolute deviation, each with its Monte Carlo standard error."""
    # A deviation is taken from the median, where an error in the centre has no first-order effect.
    return [[float(x.mean()), float(array_stats.mcse(x))] for x in (draws, abs(draws - np.median(draws)))]


def summarise(run):
    varying = {name: draws for name, draws in run.draws.items() if np.ptp(draws) > 0}
    ess, slowest = min((effective_size(draws), name) for name, draws in varying.items())
    rate = ess / run.sampling_seconds
    return {
        "ess": ess,
        "slowest": slowest,
        "rhat": max(float(array_stats.rhat(draws)) for draws in varying.values()),
        "rate": rate,
        "to_1000": run.compile_seconds + run.warmup_seconds + 1000 / rate,
        "moments": {name: moments(draws) for name, draws in varying.items()},
    }


def module_choices(example):
    """With and without glm, unless equal draws from one seed show that glm takes over no node."""
    trial = {"inits": example.inits, "chains": 1, "warmup": 10, "iterations": 10}
    base, glm = (run_jags(example.text, example.data, example.monitor, glm=glm, **trial).draws for glm in (False, True))
    return [False] if all(np.array_equal(base[name], glm[name]) for name in base) else [False, True]


def jags_side(example, seconds, seed):
    choices = module_choices(example)
    sides = [summarise(run_theirs(example, seconds / len(choices), seed, glm)) | {"glm": glm} for glm in choices]
    best = max(sides, key=lambda side: side["rate"])
    soonest = min(side["to_1000"] for side in sides)
    return best | {"to_1000": soonest, "seconds": seconds, "fingerprint": example.fingerprint()}


def disagreement(ours, theirs):
    """The largest z-score and its node. A node that varies on one side only scores infinity."""
    if unmatched := ours.keys() ^ theirs.keys():
        return np.inf, min(unmatched)
    return max(
        (float(np.nan_to_num(abs(a - b) / np.hypot(error_a, error_b), nan=np.inf, posinf=np.inf)), name)
        for name in theirs
        for (a, error_a), (b, error_b) in zip(ours[name], theirs[name], strict=True)
    )


def parse_arguments():
    known = sorted(path.stem for path in MODELS.glob("*.bug") if "car.normal" not in path.read_text())  # JAGS lacks it
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=known, help="names from models/ (default: all)")
    parser.add_argument("--jags-file", type=Path, help="JSON file that keeps JAGS's side between runs")
    parser.add_argument("--jags-only", action="store_true", help="measure JAGS alone")
    parser.add_argument("--seconds", type=float, default=8, help="CPU seconds of sampling a side (default: 8)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.models) - set(known):
        parser.error(f"no model named {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    return options


def columns(side):
    return f"{side['rate']:>11,.0f}{side['to_1000']:>9.2f}s"


def main():
    options = parse_arguments()
    saved = json.loads(options.jags_file.read_text()) if options.jags_file and options.jags_file.exists() else {}
    ours_header = f"{'our ESS/s':>11}{'to 1,000':>10}{'ratio':>9}{'z':>6}" * (not options.jags_only)
    print(f"{'model':<20}{'JAGS ESS/s':>11}{'to 1,000':>10}{ours_header}")
    ratios, faulty = {}, []
    for name in options.models:
        example = load_example(name)
        if saved.get(name, {}).get("fingerprint") != example.fingerprint() or saved[name]["seconds"] < options.seconds:
            saved[name] = jags_side(example, options.seconds, options.seed)
            if options.jags_file:
                options.jags_file.write_text(json.dumps(saved))
        theirs = saved[name]
        row = f"{name:<20}{columns(theirs)}"
        doubt = f"  (JAGS's R-hat is {theirs['rhat']:.2f}: raise --seconds)" * (theirs["rhat"] > TRUSTED_RHAT)
        if options.jags_only:
            print(f"{row}  slowest {theirs['slowest']}, ESS {theirs['ess']:.0f}{doubt}", flush=True)
            continue
        try:
            ours = summarise(run_ours(example, options.seconds, options.seed))
        except pyjags_lite.ModelError as error:
            faulty.append(name)
            print(f"{row}  FAILED: {error}", flush=True)
            continue
        ratios[name] = ours["rate"] / theirs["rate"]
        z, node = disagreement(ours["moments"], theirs["moments"])
        if z > MAX_Z:
            faulty.append(name)
        note = f"DISAGREES on {node}" if z > MAX_Z else f"slowest {ours['slowest']}"
        print(f"{row}{columns(ours)}{ratios[name]:>8.1f}x{z:>6.1f}  {note}{doubt}", flush=True)
    if ratios:
        mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
        print(f"\nGeometric mean of {len(ratios)} ratios: {mean:.1f}x. Lowest: {ratios[worst]:.1f}x ({worst}).")
    if faulty:
        sys.exit(f"Failed or disagreed: {', '.join(faulty)}")


if __name__ == "__main__":
    main()
