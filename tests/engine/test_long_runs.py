import io
import re
import signal
import sys
import types

import numpy as np
import pytest
from api.examples import LINE, LINE_DATA, RIDGE, same

from pyjags_lite import Model, ModelError, OutOfTime, jags, load
from pyjags_lite.engine import progress
from pyjags_lite.storage import memory

CALL = {"model": LINE, "data": LINE_DATA, "n_iter": 2000, "seed": 1, "warn": False}


def fail():
    raise MemoryError


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("action", "kind"), [((), KeyboardInterrupt), ((fail,), MemoryError)])
def test_whatever_ends_a_run_carries_the_draws_so_far(stop_at, n_jobs, action, kind, tmp_path):
    with stop_at(1300, *action), pytest.raises(kind, match="draws a chain so far") as caught:
        jags(**CALL, n_jobs=n_jobs)
    fit, unbroken = caught.value.fit, jags(**CALL)
    rows = len(fit.sims.array)
    assert 0 < rows < 1000 and np.array_equal(fit.sims.array, unbroken.sims.array[:rows])
    fit.save(tmp_path / "fit")
    assert same(load(tmp_path / "fit").update(1).update(999 - rows), unbroken) and "draws" in repr(fit)


def test_an_automatic_run_keeps_its_last_round_while_it_tunes_again(stop_at):
    with stop_at(2100), pytest.raises(KeyboardInterrupt) as caught:
        jags(RIDGE.replace("16", "2000"), {"y": 1}, sampler="metropolis", seed=1, n_jobs=1)
    assert len(caught.value.fit.sims.array) == 1000


def test_a_handled_sigterm_stops_between_turns(stop_at):
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with stop_at(1300, lambda: signal.raise_signal(signal.SIGTERM)), pytest.raises(SystemExit) as caught:
            jags(**CALL, n_jobs=1)
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert len(caught.value.fit.sims.array) == 250


def test_a_model_goes_on_after_ctrl_c(stop_at):
    model, unbroken = (Model(LINE, LINE_DATA, seed=1, n_jobs=1) for _ in range(2))
    with stop_at(100), pytest.raises(KeyboardInterrupt):
        model.update(500)
    unbroken.update(100)
    assert model.iteration == 50 and same(model.sample(20), unbroken.sample(20))


def test_max_time_ends_a_run_that_would_never_finish():
    model = Model(LINE, LINE_DATA, seed=1)
    with pytest.raises(OutOfTime, match="max_time ran out"):
        model.update(10**14, max_time=0.05)
    with pytest.raises(OutOfTime):
        model.sample(10**14, "a", thin=10**12, max_time=0.05)
    with pytest.raises(OutOfTime):
        jags(**CALL | {"n_iter": 10**14}, max_time=0.05)


def test_draws_that_cannot_fit_are_refused_at_once_with_a_thinning_that_does(monkeypatch, stop_at):
    monkeypatch.setattr(memory, "available", lambda: 10**9)
    with stop_at(1), pytest.raises(ModelError, match=r"need 288\.0 GB, and 1\.0 GB") as caught:
        jags(**CALL | {"n_iter": 10**9}, n_thin=1)
    thin = int(re.search(r"thin by (\d+)", caught.value.hint)[1])
    assert memory.fits((3, 5 * 10**8 // thin, 24)) and not memory.fits((3, 10**9 // thin, 24))


def test_a_jobs_memory_limit_counts(monkeypatch):
    assert memory.available() > 0
    monkeypatch.setattr(memory, "_job_limits", lambda: [1000])
    assert memory.available() == 0


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch, stop_at):
    for name in ("QUIET_START", "REDRAW", "FIRST_LOG_GAP"):
        monkeypatch.setattr(progress, name, 0)
    monkeypatch.setenv("TERM", "xterm")

    def run(stream, wanted):
        monkeypatch.setattr(sys, "stderr", stream)
        with stop_at(10**9):
            assert same(jags(**CALL, n_jobs=1, progress=wanted), jags(**CALL, progress=False))
        return stream.getvalue()

    return run


@pytest.mark.parametrize(("stream", "wanted"), [(io.StringIO, True), (Terminal, None)])
def test_progress_shows_each_chain_with_the_time_left_and_the_mixing(shown, stream, wanted):
    text = shown(stream(), wanted)
    assert re.search(r"warm-up.*chain 3.* 500/1,000, 0:00:\d\d left", text, re.S)
    assert re.search(r"sampling, worst R-hat \d\.\d{3}, least ESS \d+", text) and ("\x1b" in text) == (not wanted)


@pytest.mark.parametrize(("stream", "wanted"), [(io.StringIO, None), (Terminal, False)])
def test_progress_is_otherwise_silent(shown, stream, wanted):
    assert shown(stream(), wanted) == ""


def test_a_notebook_gets_one_display_that_is_updated(shown, monkeypatch):
    updates, handles = [], []

    def display(*_, display_id):
        handles.append(types.SimpleNamespace(update=updates.append))
        return handles[-1]

    monkeypatch.setattr(progress, "_in_notebook", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display, Pretty=str))
    assert shown(io.StringIO(), None) == "" and len(handles) == 1 and "chain 2" in updates[-2] and updates[-1] == ""
