"""Effective draws per counted cycle of a default fit, warm-up included. No clock is read, so it is repeatable."""

import json
import warnings
from pathlib import Path

import numpy as np

from pyjags_lite import jags, read_data
from pyjags_lite.diagnostics import ess

MODELS = Path(__file__).parents[2] / "models"
RECORD = Path(__file__).with_name("efficiency.json")
NAMES = sorted(path.stem for path in MODELS.glob("*.bug") if path.with_suffix(".json").exists())


def efficiency(name, seed):
    """The natural log of the slowest saved node's effective draws in 1e9 cycles."""
    with warnings.catch_warnings(action="ignore"):
        fit = jags(MODELS / f"{name}.bug", read_data(MODELS / f"{name}.json"), seed=seed, progress=False, dic=False)
    return float(np.log(1e9 * np.nanmin(ess(fit.run.draws.values)) / sum(end.cycles for end in fit.run.ends)))


def recorded():
    """Each model's mean and standard deviation over seeds."""
    return json.loads(RECORD.read_text())
