"""Whether BLAS is held to one thread depends on the model, and not on what has been imported."""

import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from threadpoolctl import threadpool_info
from pyjags_lite import Model
from pyjags_lite.engine.process import serial_blas

def threads():
    return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

def threads_for(order):
    text = "model { s ~ dgamma(2, 1); y ~ dnorm(logdet(s * A), 1) }"
    with serial_blas(Model(text, {"A": np.eye(order), "y": 1}, n_chains=1).ensemble.compiled, tuning=False):
        return threads()

usual = threads()
Model("model { for (i in 1:30) { x[i] ~ dnorm(0, 1); y[i] ~ dnorm(x[i], 1) } }", {"y": np.ones(30)}, n_chains=1)
assert threads_for(30) == {1}  # with SciPy's library, which is loaded only now
assert threads_for(2) == threads() == usual
"""


def test_only_a_model_with_large_matrices_is_held_to_one_thread():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
