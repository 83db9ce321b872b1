"""Effects that share a Wishart precision: exact checks, Geweke's test with a broken control, and near misses."""

import numpy as np
import pytest
from samplers.geweke import LIMIT, in_succession
from samplers.test_dense import CONSTANTS, checker_of
from threadpoolctl import threadpool_info, threadpool_limits

from pyjags_lite import Model
from pyjags_lite.engine.process import serial_blas
from pyjags_lite.graph import normals
from pyjags_lite.plates.steps import Stage
from pyjags_lite.posterior.uncentred import Uncentred
from pyjags_lite.samplers import strategies
from pyjags_lite.samplers.contest import Contest

EFFECTS = """W[1:3, 1:3] ~ dwish(Q[1:3, 1:3], 6); for (j in 1:3) { c[j] ~ dnorm(0, 4) }
             for (i in 1:2) { e[i, 1:3] ~ dmnorm(c, W); y[i] ~ dt(e[i, 1] + e[i, 2] * e[i, 3], 1, 5) }"""


@pytest.fixture(autouse=True)
def small_vectors(monkeypatch):
    monkeypatch.setattr(normals, "LEAST_DENSE", 3)
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.interwoven_precisions, strategies.gibbs])


@pytest.mark.parametrize(
    "more", ["", "; f[1:3] ~ dmnorm(c, W); y[3] ~ dpois(exp(f[1]))"], ids=["alone", "another child"]
)
def test_interweaving_has_the_written_density(more):
    checker = checker_of(EFFECTS + more)
    checker.check_updates()
    assert checker.done["interweaving"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["dmnorm(c * W[1, 1], W)", "dmnorm(c, 2 * W)", "dmnorm.vcov(c, W)", "dmt(c, W, 4)"])
def test_other_effects_do_not_follow_the_precision(prior):
    checker = checker_of(EFFECTS.replace("dmnorm(c, W)", prior))
    checker.check_updates()
    assert not checker.done["interweaving"]


@pytest.fixture
def no_rivals(monkeypatch):
    monkeypatch.setattr(Contest, "_worth_compiling", lambda self, plan: False)
    monkeypatch.setattr(Contest, "_worth_tuning", lambda self, plan: plan == 0 and not self.standings[0].tuned)


@pytest.mark.slow
def test_interweaving_keeps_the_joint_distribution(no_rivals):
    assert in_succession(EFFECTS, CONSTANTS, ["y[1]", "y[2]"], "auto", draws=6000, thin=2) < LIMIT


@pytest.mark.slow
def test_a_jacobian_with_the_wrong_power_is_caught(no_rivals, monkeypatch):
    right = Uncentred._covariance

    def wrong(self, nodes):
        right(self, nodes)
        self.jacobians[-1] = Stage.summing(3, self.jacobians[-1].outputs[0].value * 1.1)

    monkeypatch.setattr(Uncentred, "_covariance", wrong)
    assert in_succession(EFFECTS, CONSTANTS, ["y[1]", "y[2]"], "auto", draws=6000, thin=2) > LIMIT


def test_many_short_vectors_are_sampled_with_one_blas_thread():
    text = """model { W[1:5, 1:5] ~ dwish(R, 6)
      for (i in 1:60) { e[i, 1:5] ~ dmnorm(zero, W); for (j in 1:5) { y[i, j] ~ dpois(exp(e[i, j])) } } }"""
    compiled = Model(text, {"R": np.eye(5), "zero": np.zeros(5), "y": np.ones((60, 5))}).ensemble.compiled
    with threadpool_limits(2, "blas"), serial_blas(compiled, tuning=False):
        assert {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"} == {1}
