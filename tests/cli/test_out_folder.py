"""A results folder holds one whole run, whatever befalls the next."""

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from pyjags_lite import load
from pyjags_lite.cli import fitting
from pyjags_lite.files.folder import move_up, recover
from pyjags_lite.results import Fit, report

RUN = "run m.bug d.R --n-iter 20 --n-jobs 1"
RESULTS = {"fit.npz", "draws.csv", "summary.csv", "report.html"}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take most of the time."""
    for part in ("_convergence", "_intervals", "_graph"):
        monkeypatch.setattr(report, part, lambda _: "")


def files(folder):
    return {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.is_file()}


def failing(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("second", ["", "--overwrite"])
def test_a_second_run_is_refused_while_the_first_samples(command, monkeypatch, second):
    sample = fitting.jags

    def overlapped(**arguments):
        monkeypatch.setattr(fitting, "jags", None)
        assert "Another run" in command(f"{RUN} --seed 2 --out ./o/ {second}", 1).stderr
        return sample(**arguments)

    monkeypatch.setattr(fitting, "jags", overlapped)
    command(f"{RUN} --seed 1 --out o")
    assert set(os.listdir("o")) == RESULTS and load("o/fit.npz").model.seed == 1


def test_a_run_that_never_starts_leaves_no_folder(command):
    command("run m.bug --out a/b", 1)
    assert not Path("a").exists()


def test_overwrite_removes_the_earlier_run_and_nothing_else(command):
    command(f"{RUN} --out o --coda --recode g")
    Path("o/notes.txt").write_text("mine")
    command(f"{RUN} --out o --overwrite")
    assert set(os.listdir("o")) == RESULTS | {"notes.txt"}
    mine = {"codes.csv": b"site,name\n1,Ely\n", "CODAindex.txt": b"a 1 1\n", "CODAchain1.txt": b"11  0.5\n"}
    for name, content in mine.items():
        Path("o", name).write_bytes(content)
    command(f"{RUN} --out o --overwrite")
    assert mine.items() <= files("o").items()


@pytest.mark.parametrize("step", ["save", "report", "move out", "move in"])
def test_a_failed_write_keeps_both_runs(command, monkeypatch, tmp_path, step):
    command(f"{RUN} --seed 1 --out o --coda")
    before, replace = files("o"), os.replace
    blocked = {"save": "o/results-1/fit.npz", "move out": "leaving/summary.csv", "move in": "/o/summary.csv"}

    def guarded(source, target):
        if (
            Path(target).absolute().as_posix().endswith(blocked[step])
            and "leaving" not in str(source)
            and source != target
        ):
            failing()
        replace(source, target)

    monkeypatch.setattr(*((Fit, "report", failing) if step == "report" else (os, "replace", guarded)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    said = command(f"{RUN} --seed 2 --out o --overwrite", 1).stderr
    assert files("o") == before and "No space" in said
    assert load(said.partition("safe in ")[2].partition(", which")[0]).model.seed == 2


def test_a_write_killed_at_any_move_is_never_mixed_and_is_recovered(tmp_path, monkeypatch):
    old, new = dict.fromkeys("abc", b"old"), dict.fromkeys("bd", b"new")
    (tmp_path / "o/new").mkdir(parents=True)
    for name, content in [*old.items(), *((f"new/{name}", content) for name, content in new.items())]:
        (tmp_path / "o" / name).write_bytes(content)
    moments, replace = [], os.replace

    def watched(source, target):
        replace(source, target)
        moments.append(shutil.copytree(tmp_path / "o", tmp_path / str(len(moments))))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched)
        move_up(tmp_path / "o/new", [tmp_path / "o" / name for name in old])
    assert files(tmp_path / "o") == new and len(moments) == 6
    for folder in moments:
        assert len(set(files(folder).values())) <= 1
        recover(folder / "new")
        assert files(folder) == new or (files(folder), files(folder / "new")) == (old, new)


@pytest.mark.parametrize(("out", "checkpoint"), [("o", "o"), ("o", "o/kept"), ("kept/o", "kept")])
def test_results_and_a_checkpoint_share_a_folder(command, out, checkpoint):
    line = f"{RUN} --out {out} --checkpoint {checkpoint}"
    command(f"{line} --max-time 1e-9", 3)
    assert command(line).stdout == command(f"{line} --overwrite").stdout
    assert (load(checkpoint).sims.array == load(f"{out}/fit.npz").sims.array).all()


def test_a_script_with_fewer_chains_leaves_no_chain_of_the_earlier_one(command):
    script = "model in m.bug\ndata in d.R\ncompile, nchains({})\nmonitor a\nmonitor d, type(mean)\nupdate 5\ncoda *\n"
    for chains in (3, 1):
        command("script", input=script.format(chains))
    assert {x for x in os.listdir() if "CODA" in x} == {"CODAindex.txt", "CODAchain1.txt", "CODAtable1.txt"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are any bytes")
def test_names_that_are_not_utf8(command):
    model, data, out = (os.fsdecode(name) for name in (b"mod\xe8le.bug", b"donn\xe9es.R", b"r\xe9sultats"))
    os.rename("m.bug", model)
    os.rename("d.R", data)
    command(f"run {model} {data} --n-iter 20 --out {out}")
    assert "<h1>mod?le.bug" in Path(out, "report.html").read_text() and load(f"{out}/fit.npz").mean["a"].size == 2
    assert "compiles" in command(f"check {model} {data}").stdout
