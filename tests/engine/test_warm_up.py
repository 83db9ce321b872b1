"""Warm-up is fitted to what the model's iterations cost."""

import numpy as np
import pytest
from api.examples import COUNTS, COUNTS_DATA, same
from scipy.special import expit

from pyjags_lite import Model, jags

LOGISTIC = """model {
  for (i in 1:length(y)) { y[i] ~ dbern(ilogit(a + b * x[i] + c * rare[i])) }
  a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); c ~ dnorm(0, 0.01)
}"""


def rows(rare_ones):
    rng = np.random.default_rng(3)
    x = rng.normal(1, 1, 6000)
    y, rare = rng.random(len(x)) < expit(x - 1), np.arange(len(x)) < rare_ones
    return {"x": x, "rare": rare, "y": y if rare_ones > 10 else y | rare}


def test_a_costly_posterior_that_is_near_normal_needs_no_tuning():
    model = Model(LOGISTIC, data := rows(2000), seed=1, n_jobs=1)
    model.update(20)
    assert all(chain.settled for chain in model.ensemble.chains)
    fit = model.sample(500)
    design, mode = np.column_stack([np.ones(6000), data["x"], data["rare"]]), np.zeros(3)
    for _ in range(8):
        p = expit(design @ mode)
        covariance = np.linalg.inv(design.T * (p * (1 - p)) @ design)
        mode += covariance @ design.T @ (data["y"] - p)
    summary, sd = fit.summary.loc[["a", "b", "c"]], np.sqrt(np.diag(covariance))
    assert (summary["ess"] > 750).all() and np.allclose(summary["sd"], sd, rtol=0.1)
    assert (abs(summary["mean"] - mode) < 0.15 * sd).all()


def test_one_skewed_coefficient_brings_the_whole_schedule_back():
    model = Model(LOGISTIC, rows(3), n_chains=12, seed=1, n_jobs=1)
    model.update(100)
    assert not any(chain.settled or chain.movers[0].efficiency for chain in model.ensemble.chains)


def test_no_rival_is_compiled_for_a_run_that_would_end_sooner():
    def plans_tried(fit):
        return max(sum(bool(x.windows) for x in chain.contest.standings) for chain in fit.model.ensemble.chains)

    no_funnel = COUNTS.replace("dunif(0, 2)", "dunif(0.3, 0.6)")
    automatic, open_ended = (
        jags(no_funnel, COUNTS_DATA, n_chains=16, seed=1, warn=False, n_iter=n) for n in (None, 4000)
    )
    assert automatic.converged and plans_tried(automatic) == 1 < plans_tried(open_ended)


def test_a_short_warm_up_resumes_bit_for_bit(tmp_path, stop_at):
    call = {"model": LOGISTIC, "data": rows(2000), "n_iter": 140, "seed": 1, "n_jobs": 1, "warn": False}
    with stop_at(1), pytest.raises(KeyboardInterrupt):
        jags(**call, checkpoint=tmp_path)
    assert same(jags(**call, checkpoint=tmp_path), jags(**call))
