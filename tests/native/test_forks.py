"""A child that is forked while another thread of its parent fits."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# In a process of its own, whose other thread is stopped at a chosen place when the fork is asked for.
SCRIPT = """
import importlib.abc, importlib.util, os, signal, sys, threading, time
from functools import cached_property
from pyjags_lite import Model, ModelError
from pyjags_lite.native import jit

CODE = "model { y ~ dpois(exp(a)); a ~ dt(0, 1, %d) }"
there, parent = threading.Event(), os.getpid()

def pause(*_):
    if os.getpid() == parent and not there.is_set():
        there.set()
        time.sleep(0.3)

def fit():
    Model(CODE % 3, {"y": 2}).sample(20)

class Lazy(importlib.abc.Loader):
    value, exec_module = cached_property(pause), pause
    def find_spec(self, name, *_):
        return importlib.util.spec_from_loader(name, self) if name == "slow" else None

def refused():
    try:
        model.update(1)
    except ModelError as error:
        assert "forked" in str(error)
    else:
        raise AssertionError

def sampling():
    with model.ensemble.lock:
        pause()

def after(work, in_child):
    there.clear()
    (thread := threading.Thread(target=work)).start()
    assert there.wait(60)
    if not (child := os.fork()):
        signal.alarm(60)
        in_child()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, work
    thread.join()

promote = jit._promote_variables
jit._promote_variables = lambda *arguments: (pause(), promote(*arguments))
sys.meta_path.append(Lazy())
after(fit, fit)
after(lambda: Lazy().value, lambda: Lazy().value)
after(lambda: __import__("slow"), lambda: __import__("slow"))
model = Model(CODE % 4, {"y": 2})
after(sampling, refused)
after(pause, lambda: model.update(1))
"""


def test_the_child_never_waits_for_a_thread_that_it_lacks():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
