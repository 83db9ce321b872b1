"""Wide proposals, which take a chain of few coordinates between a peak and a broad skirt."""

import numpy as np
import pytest
from scipy.stats import chi2

from pyjags_lite import jags
from pyjags_lite.samplers import options
from pyjags_lite.samplers.analysis import Analysis

SKIRT = """model {
  for (k in 1:4) { x[k] ~ dnorm(0, 0.04) }
  one ~ dbern(0.0001 + 0.99 * exp(-0.5 * inprod(x, x)))
  far <- step(inprod(x, x) - 25)
}"""

# d is 0, until x passes 37 and rounding makes it -1.
TRAP = """model {
  x ~ dnorm(0, 4); r <- exp(x); d <- sqrt(r^2 + 2 * r + 1) - r - 1
  for (i in 1:80) { y[i] ~ dnorm(0, exp(300 * d^2)) }
}"""
RUN = {"n_iter": 41_000, "n_burnin": 1000, "n_thin": 1, "n_jobs": 1, "seed": 1, "warn": False, "sampler": "nuts"}


def test_a_skirt_gets_its_mass_and_is_crossed_often(monkeypatch):
    fit = jags(SKIRT, {"one": 1}, ["far"], **RUN)
    skirt, peak = 0.0001, 0.99 / 26**2
    exact = (skirt * chi2.sf(1, 4) + peak * chi2.sf(26, 4)) / (skirt + peak)
    assert abs(fit.mean["far"] - exact) < 4 * fit.summary["mcse"]["far"]
    monkeypatch.setattr(options, "WIDE_SHARE", 0.0)
    without = jags(SKIRT, {"one": 1}, ["far"], **RUN)
    assert fit.diagnostics.min_ess > 2 * without.diagnostics.min_ess


def test_no_proposal_reaches_where_a_formula_is_mere_rounding(monkeypatch):
    monkeypatch.setattr(Analysis, "modes", None)  # its search goes further
    fit = jags(TRAP, {"y": np.zeros(80)}, ["x"], **RUN)
    assert abs(fit.sims.list["x"]).max() < 3 and fit.sims.list["x"].std() == pytest.approx(0.5, rel=0.02)
