"""The code that brings saved nodes up to date is short, and keeps the stable forms."""

import numpy as np

from pyjags_lite import Model
from pyjags_lite.expr import walk
from pyjags_lite.kernels.emit import steps_of


def test_the_terms_of_a_saved_sum_are_written_once():
    text = "model { b ~ dnorm(0, 1); for (i in 1:5) { term[i] <- sqrt(1 + pow(b - x[i], 2)) }; total <- sum(term) }"
    model = Model(text, {"x": np.arange(1.0, 6)}, n_chains=1, seed=1)
    steps = steps_of(model.ensemble.compiled.monitor(["total"]).kernel.program)
    assert [node.op for node in walk(out.value for step in steps for out in step.outputs)].count("sqrt") == 1
    b, total = model.sample(20, ["b", "total"]).sims.array.T
    np.testing.assert_allclose(total, np.hypot(1, b[..., None] - np.arange(1, 6)).sum(-1))


def test_a_saved_share_of_two_exponentials_does_not_overflow():
    text = """model { b ~ dunif(900, 901); for (i in 1:2) { e[i] <- exp(b + x[i] * sqrt(b)) }
      total <- sum(e); p <- e[1] / total }"""
    b, p = Model(text, {"x": [0.01, 0.02]}, seed=1).sample(20, ["b", "p"]).sims.array.T
    np.testing.assert_allclose(p, 1 / (1 + np.exp(0.01 * np.sqrt(b))))
