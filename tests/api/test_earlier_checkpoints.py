"""Checkpoints that version 0.1.0 left in warm-up, in an automatic run's warm-up, and after 20 draws."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from pyjags_lite import jags, load

MODEL, FOLDER = "model { m ~ dnorm(0, 1); y ~ dpois(exp(m)) }", Path(__file__).with_name("checkpoints")
GRID = np.linspace(-6, 6, 2001)


@pytest.mark.parametrize(("name", "n_iter"), [("warm-up", 2400), ("automatic", None), ("sampling", 2400)])
def test_the_same_call_carries_on(name, n_iter, tmp_path):
    folder, call = shutil.copytree(FOLDER / name, tmp_path / name), {"n_iter": n_iter, "seed": 1, "n_chains": 2}
    fit = jags(MODEL, {"y": 4}, **call, checkpoint=folder)
    exact = GRID @ softmax(4 * GRID - np.exp(GRID) - GRID**2 / 2)
    assert fit.converged and abs(fit.mean["m"] - exact) < 4 * fit.summary["mcse"]["m"]
    assert fit.mean["m"] != jags(MODEL, {"y": 4}, **call).mean["m"], "it started again"
    if name == "sampling":
        kept = load(shutil.copytree(FOLDER / name, tmp_path / "copy")).sims.array
        assert len(kept) == 20 and np.array_equal(fit.sims.array[:20], kept)
