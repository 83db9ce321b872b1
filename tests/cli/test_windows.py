"""Open files, code pages and quotes as Windows has them. Elsewhere, its refusal to move an open file is imitated."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from pyjags_lite import ModelWarning, jags, load
from pyjags_lite.api.checkpoint import Checkpoint
from pyjags_lite.cli import fitting, terminal
from pyjags_lite.storage import sharing

RUN = "run m.bug d.R --n-iter 200 --out o"
COIN = {"model": "model { y ~ dbin(p, 20); p ~ dbeta(1, 1) }", "data": {"y": 7}, "n_iter": 4000, "seed": 1}


@pytest.fixture
def opened(monkeypatch):
    """Holds a file open, as another program would."""
    held, replace = {}, Path.replace

    def refusing(source, target):
        if any(not file.closed for path, file in held.items() if path in (source.resolve(), target.resolve())):
            error = PermissionError(13, "Access is denied")
            error.winerror = 5
            raise error
        return replace(source, target)

    if os.name != "nt":
        monkeypatch.setattr(Path, "replace", refusing)

    @contextmanager
    def hold(path):
        with open(path, "rb") as held[Path(path).resolve()]:
            yield held[Path(path).resolve()]

    return hold


def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, opened):
    (fit := jags(**COIN)).save(path := tmp_path / "fit.npz")
    with opened(path) as file:
        threading.Timer(0.2, file.close).start()
        fit.update(100).save(path, overwrite=True)
    assert len(load(path).sims.array) > len(fit.sims.array)


def test_a_run_goes_on_while_its_checkpoint_is_open(tmp_path, opened, monkeypatch):
    monkeypatch.setattr(sharing, "_PAUSES", ())
    save = Checkpoint.save

    def blocked(self, *arguments):
        if not (tmp_path / "state.npz").exists():
            return save(self, *arguments)
        with opened(tmp_path / "state.npz"):
            return save(self, *arguments)

    with monkeypatch.context() as patch, pytest.warns(ModelWarning, match="another program has its files open"):
        patch.setattr(Checkpoint, "save", blocked)
        fit = jags(**COIN, checkpoint=tmp_path)
    for other in (jags(**COIN), jags(**COIN, checkpoint=tmp_path)):
        np.testing.assert_array_equal(fit.sims.array, other.sims.array)


def test_a_result_that_is_open_is_refused_before_the_sampling(command, opened, monkeypatch):
    command(RUN)
    before = {file.name: file.read_bytes() for file in Path("o").iterdir()}
    monkeypatch.setattr(sharing, "_PAUSES", ())
    monkeypatch.setattr(fitting, "jags", lambda **_: pytest.fail("it sampled"))
    with opened("o/summary.csv"):
        assert "summary.csv cannot be replaced" in command(f"{RUN} --overwrite", 1).stderr
    assert before == {file.name: file.read_bytes() for file in Path("o").iterdir()}


def test_a_folder_that_cannot_be_written_in_is_named_at_once(command, monkeypatch):
    def denied(*_, **__):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "open", denied)
    assert "Cannot write in o: Access is denied" in command(RUN, 1).stderr


def test_a_name_outside_the_code_page_can_be_redirected(tmp_path):
    words = [sys.executable, "-m", "pyjags_lite", "examples", "fabric", "--out", "Łódź"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and b"fabric.bug" in done.stdout and (tmp_path / "Łódź" / "fabric.bug").exists()


def test_printed_commands_have_the_quotes_of_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    line = terminal.command_line(["run", r"out\m.bug", r"My Data\d.csv", "R&D.csv", "n=32"])
    assert line == r'run out\m.bug "My Data\d.csv" "R&D.csv" n=32'
