import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from api.examples import LINE, LINE_DATA, Y, same
from filelock import FileLock

from pyjags_lite import ModelError, jags, load
from pyjags_lite.storage import drawfile, memory

CALL = {"model": LINE, "data": LINE_DATA, "n_iter": 600, "seed": 1, "warn": False, "n_jobs": 1}


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != "lock"}


@pytest.fixture
def halfway(tmp_path, stop_at):
    with stop_at(400), pytest.raises(KeyboardInterrupt, match="the same call carries it on"):
        jags(**CALL, checkpoint=tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_run_killed_at_any_moment_resumes_bit_for_bit(tmp_path):
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": str(here.parent), "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, here / "killed_runs.py", tmp_path], env=environment)
    statuses, in_save, equal = zip(*json.loads(output), strict=True)
    assert statuses == (-signal.SIGKILL,) * 20 and all(equal) and 0 < sum(in_save) < 20


def test_a_checkpoint_can_be_read_resumed_and_called_for_again(halfway):
    unbroken, so_far = jags(**CALL), load(halfway)
    assert 0 < (rows := len(so_far.sims.array)) < 300 and same(so_far.update(300 - rows), unbroken)
    for _ in range(2):
        assert same(jags(**CALL | {"seed": None, "n_jobs": 2}, checkpoint=halfway), unbroken)
    assert same(load(halfway), unbroken) and np.array_equal(
        np.load(halfway / "draws-300.npy"), unbroken.run.draws.values
    )


def test_warm_up_is_saved_too(tmp_path, stop_at):
    with stop_at(100), pytest.raises(KeyboardInterrupt) as caught:
        jags(**CALL, checkpoint=tmp_path)
    with pytest.raises(ModelError, match="no draws yet"):
        load(tmp_path)
    assert caught.value.fit is None and same(jags(**CALL, checkpoint=tmp_path), jags(**CALL))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": LINE.replace("0.01", "0.02")}, "the model's text differs"),
        ({"data": LINE_DATA | {"y": -Y}}, "y differs in the data"),
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"n_iter": 800}, "n_iter was 600 and is now 800"),
        ({"n_chains": 2}, "n_chains was 3"),
        ({"sampler": "metropolis"}, "sampler was 'auto'"),
        ({"parameters_to_save": ["a"]}, "parameters_to_save was"),
        ({"inits": {"a": 1}}, "the initial values differ"),
    ],
)
def test_another_runs_checkpoint_is_refused_untouched(halfway, change, words):
    before = files(halfway)
    with pytest.raises(ModelError, match=words):
        jags(**CALL | change, checkpoint=halfway)
    assert files(halfway) == before


@pytest.mark.parametrize("name", ["model.npz", "state.npz", "draws-300.npy"])
@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: b"", lambda x: x[:200] + b"wrong" + x[205:]])
def test_a_damaged_checkpoint_is_refused_untouched(halfway, name, damage):
    (halfway / name).write_bytes(damage((halfway / name).read_bytes()))
    before = files(halfway)
    with pytest.raises(ModelError, match="is damaged"):
        jags(**CALL, checkpoint=halfway)
    assert files(halfway) == before


@pytest.mark.parametrize("name", ["notes.txt", "model.npz"])
def test_other_files_are_not_taken_for_a_checkpoint(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for place in (tmp_path, tmp_path / name):
        with pytest.raises(ModelError, match="is not a checkpoint"):
            jags(**CALL, checkpoint=place)
    assert files(tmp_path) == {name: b"mine"}


def test_two_runs_cannot_share_a_checkpoint(halfway):
    with FileLock(halfway / "lock"), pytest.raises(ModelError, match="Another run"):
        jags(**CALL, checkpoint=halfway)


@pytest.mark.parametrize("successes", range(5 if os.name == "posix" else 4))  # Windows cannot sync a folder
def test_a_disk_that_fills_loses_nothing(halfway, monkeypatch, successes):
    calls = iter(range(successes))

    def fsync(_):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ModelError, match="No space left") as caught:
        patch.setattr(os, "fsync", fsync)
        jags(**CALL, checkpoint=halfway)
    assert len(caught.value.fit.sims.array) >= len(load(halfway).sims.array) > 0
    assert same(jags(**CALL, checkpoint=halfway), jags(**CALL))


def test_a_disk_too_small_is_refused_before_warm_up(tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(10, 0, 10))
    with stop_at(1), pytest.raises(ModelError, match="The draws need"):
        jags(**CALL, checkpoint=tmp_path)


def test_each_draw_is_written_once(tmp_path, monkeypatch, stop_at):
    sizes, crc32 = [], drawfile.zlib.crc32
    monkeypatch.setattr(
        drawfile, "zlib", type("Counting", (), {"crc32": lambda x, y: sizes.append(len(x)) or crc32(x, y)})
    )
    with stop_at(10**9):
        fit = jags(**CALL, checkpoint=tmp_path, checkpoint_every=1e-9)
    assert sum(sizes) == fit.sims.array.nbytes and max(sizes) < sum(sizes) / 6


def test_draws_too_large_for_memory_stay_on_disk(tmp_path, monkeypatch, stop_at):
    unbroken = jags(**CALL)
    monkeypatch.setattr(memory, "fits", lambda _: False)
    with stop_at(400), pytest.raises(KeyboardInterrupt):
        jags(**CALL, checkpoint=tmp_path)
    for fit in (jags(**CALL, checkpoint=tmp_path), load(tmp_path)):
        assert isinstance(fit.run.record.values, np.memmap) and same(fit, unbroken) and repr(fit) == repr(unbroken)
