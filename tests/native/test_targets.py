"""The generated code suits other processors and systems than this one."""

import json
import os
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from pyjags_lite.native import jit

DATA = {"x": np.linspace(-1, 1, 100), "y": np.arange(100) % 4, "a": [1, 2], "R": np.eye(2), "w": [0.5, -1.0]}
MODEL = """model {
    b ~ dnorm(0, 1); g ~ dgamma(2, 1); n ~ dpois(3); q[1:2] ~ ddirch(a); O[1:2, 1:2] ~ dwish(R, 3); m ~ dnorm(0, 1)
    z[1] ~ dcat(q); z[2] ~ dcat(q * a^z[1]); w[1:2] ~ dmnorm(m * z, O)
    for (i in 1:100) {
        y[i] ~ dnegbin(ilogit(b * x[i] + round(g * x[i]) / 9 + trunc(n * x[i]) %% 2 / 9), 1 + sqrt(g) * phi(b * x[i]))
        new[i] ~ dpois(g) T(1,)
    }
}"""
# Run in a process of its own, since code is kept for the life of one.
SCRIPT = """
import json, sys
import llvmlite.binding as llvm
from pyjags_lite import Model
from pyjags_lite.native import jit
from native.test_targets import DATA, MODEL

texts, host, compile_text = [], jit._host(), jit.Code.__init__
jit.Code.__init__ = lambda self, text: (texts.append(text), compile_text(self, text))[1]
if sys.argv[1] == "generic":
    jit._host = lambda: (host[0], "x86-64", "")
draws = {}
for sampler in ("auto", "nuts", "metropolis"):
    model = Model(MODEL, DATA, n_chains=1, seed=1, sampler=sampler)
    draws[sampler] = model.sample(3, ["b", "g", "n", "q", "O", "z", "new", "deviance"]).sims.array.tolist()
json.dump({"draws": draws, "texts": texts}, sys.stdout)
"""
TARGETS = {"arm64-apple-darwin": "apple-m1", "aarch64-unknown-linux-gnu": "generic", "x86_64-pc-windows-msvc": "x86-64"}


@cache
def run(processor):
    folders = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, processor], capture_output=True, env=os.environ | {"PYTHONPATH": folders}
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86-64 processor")
def test_a_processor_without_avx_gives_the_same_draws():
    for sampler, draws in run("generic")["draws"].items():
        np.testing.assert_allclose(draws, run("host")["draws"][sampler], rtol=1e-6)


@pytest.mark.parametrize("triple", TARGETS)
def test_code_compiles_for_other_systems_and_needs_only_bound_symbols(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this build of llvmlite has no back end for {triple}")
    machine, called = target.create_target_machine(cpu=TARGETS[triple], opt=2), set()
    for text in run("host")["texts"]:
        module = llvm.parse_assembly(text)
        module.triple = triple
        assembly = machine.emit_assembly(module)
        assert "ret" in assembly
        called |= set(re.findall(r"^\s+(?:bl|callq)\s+_*([a-z]\w*)", assembly, re.MULTILINE))
        called |= set(re.findall(r"^\s+movabsq\s+\$_*([a-z]\w*),", assembly, re.MULTILINE))
    assert called <= {name.lstrip("_") for name in jit.LIBRARY_CALLS}
