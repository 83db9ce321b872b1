"""`run`, `check` and `examples`, as a user types them."""

import inspect
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import jags, load, read_data
from pyjags_lite.cli import main
from pyjags_lite.resources import MODELS

RUN = "run m.bug d.R --seed 1 --n-jobs 1"


def rows(result):
    return [line.split()[0] for line in result.stdout.split("\n\n")[1].splitlines()[1:]]


def test_every_argument_of_jags_has_an_option():
    options = {option.name for option in main.commands["run"].params}
    assert set(inspect.signature(jags).parameters) - options == {"parameters_to_save", "warn"}


def test_help_loads_nothing_heavy():
    code = "import sys, pyjags_lite.cli; print(*{'numpy', 'rich', 'lark', 'llvmlite'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_files_hold_the_draws_that_python_gives(command):
    result = command(f"{RUN} --n-iter 600 --n-burnin 200 --n-thin 2 --n-chains 2 -m a,d --out out --coda")
    fit = jags("m.bug", "d.R", ["a", "d"], n_iter=600, n_burnin=200, n_thin=2, n_chains=2, seed=1, warn=False)
    draws = pd.read_csv("out/draws.csv")
    np.testing.assert_allclose(draws[fit.sims.names], fit.sims.matrix, rtol=1e-12)
    np.testing.assert_array_equal(load("out/fit.npz").sims.array, fit.sims.array)
    assert draws[".iteration"].tolist() == 2 * list(range(202, 601, 2))
    np.testing.assert_allclose(pd.read_csv("out/summary.csv", index_col="node"), fit.summary)
    assert Path("out/CODAindex.txt").read_text().splitlines()[0] == "a[1] 1 200"
    assert "a[g[i]]" in Path("out/report.html").read_text()
    assert rows(result) == fit.sims.names and "report.html" in result.stderr


def test_earlier_results_are_replaced_only_when_asked(command):
    Path("out").mkdir()
    for name in ("draws.csv", "CODAchain7.txt", "notes.txt"):
        Path("out", name).write_text("earlier")
    # The model is never read, so the refusal comes before any sampling.
    assert "--overwrite" in command("run m.bug --out out", 1).stderr
    assert "a result would replace it" in command("run m.bug out/draws.csv --out out --overwrite", 1).stderr
    assert Path("out/draws.csv").read_text() == "earlier"
    command(f"{RUN} --n-iter 6 --out out --coda --overwrite")
    assert Path("out/draws.csv").read_text().startswith(".chain")
    assert Path("out/notes.txt").exists() and not Path("out/CODAchain7.txt").exists()


def test_columns_are_mapped_and_recoded(command):
    Path("t.csv").write_text("Yield;Plot type;note\n1;dry;a\n2;dry;b\n7;wet;c\n8;wet;d\n")
    result = command("run m.bug t.csv --column y=Yield --column 'g=Plot type' --recode g --set n=4 --seed 1")
    assert "1 = 'dry', 2 = 'wet'" in result.stderr
    assert result.stdout == command(RUN).stdout


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Y,G,a", "--recode g --ignore A"),
        ("Yield,Plot type,a", "--column y=yield --column 'g=plot type' --recode 'PLOT TYPE' --ignore a"),
        ("y,Site,a", "--column g=site --recode G --ignore a,site"),
        ("y,g,n", "--recode g --ignore n"),
    ],
)
def test_options_name_columns_in_any_case(command, header, options):
    Path("t.csv").write_text(f"{header}\n1,dry,5\n2,dry,5\n7,wet,6\n8,wet,6\n")
    Path("n.R").write_text("n <- 4")
    assert command(f"run m.bug t.csv n.R {options} --seed 1").stdout == command(RUN).stdout


def test_a_column_must_be_named_beyond_doubt(command):
    Path("t.csv").write_text("y,Site,SITE\n1,a,b\n")
    assert "Site or SITE" in command("check m.bug t.csv --recode site", 1).stderr
    assert "no column sight" in command("check m.bug t.csv --ignore y,sight", 1).stderr


def test_one_file_of_initial_values_sets_the_chains(command):
    Path("i.json").write_text('[{"a": [1, 2]}, {"a": [3, 4]}]')
    assert "2 chains" in command(f"{RUN} --n-iter 10 --inits i.json").stdout
    script = "model in m.bug\ndata in d.R\ncompile, nchains(2)\nparameters in i.json\nparameters to o.R, chain(2)\n"
    command("script", input=script)
    assert read_data("o.R")["a"].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("comment", "options", "saved"),
    [
        ("", "", ["a[1]", "a[2]", "deviance"]),
        ("#monitor# d, dic\n# monitor # a[2] #data# y", "", ["a[2]", "d", "deviance"]),
        ("#monitor# d", "--no-dic -m 'a[1:1], g[3]' -m n", ["a[1]", "g[3]", "n"]),
    ],
)
def test_what_is_saved(command, comment, options, saved):
    Path("m.bug").write_text(Path("m.bug").read_text() + comment)
    assert rows(command(f"{RUN} --n-iter 20 {options}")) == saved


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("--sampler metropolis", "accept"),
        ("--sampler a=metropolis", "accept"),
        ("--running a -m d", "a[2]"),
        ("--inits i.R --inits i.R", "2 chains"),
        ("--set y=1,NA,7,8 -m y", "y[2]"),
        ("", "a larger --n-iter"),
    ],
)
def test_options_reach_the_run(command, options, shown):
    Path("i.R").write_text("a <- c(0, 1)")
    assert shown in command(f"{RUN} --n-iter 100 {options}").stdout


def test_a_run_with_nothing_observed_says_so(command):
    Path("t.csv").write_text("Yield,g\n1,1\n2,2\n")
    assert "draws from the prior" in command("run m.bug t.csv --set n=2").stderr


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("run m.bug d.csv", 1, "--set n=VALUE"),
        ("run m.bug d.csv --set n=9", 1, "line 2"),
        ("run m.bgu d.csv", 1, "Did you mean m.bug?"),
        ("run m.bug d.R --column y=Yield", 1, "no column Yield"),
        ("run m.bug d.R -m aa", 1, "aa cannot be saved"),
        ("run m.bug d.R --n-iter 10 --n-burnin 10", 1, "--n-burnin is 10"),
        ("run m.bug d.R --out m.bug/results", 1, "Cannot write"),
        ("run m.bug d.R --sampler gibs", 1, "no sampler"),
        ("run m.bug --set n", 2, "n=32"),
        ("run m.bug --n-iter 0.5", 2, "whole number"),
        ("run m.bug --max-time soon", 2, "30m"),
        ("run m.bug --coda", 2, "--out"),
        ("run m.bug d.R --inits d.R --inits d.R --n-chains 3", 2, "2 --inits"),
        ("check d.csv", 1, "no model block"),
        ("check m.bug d.R --graph g.dot", 2, ".svg"),
        ("examples fabrik", 1, "Did you mean fabric?"),
    ],
)
def test_a_fault_is_a_message_and_a_status(command, line, status, words):
    result = command(line, status)
    assert words in result.stderr and not result.stdout


ENDLESS = "--n-burnin 100 --n-iter 1e10 --n-thin 1e4"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("number", "options", "folder"), [(signal.SIGINT, "", "m-partial-1"), (signal.SIGTERM, "--out out", "out")]
)
def test_a_signal_keeps_the_draws_so_far(command, number, options, folder):
    # The process signals itself once its chain has kept some draws, so that nothing depends on the clock.
    code = f"""
import os
from pyjags_lite.cli import main
from pyjags_lite.engine.record import Tape
run = Tape.run
def watched(tape, chain, count):
    run(tape, chain, count)
    if chain.iteration > 100_000:
        Tape.run = run
        os.kill(os.getpid(), {int(number)})
Tape.run = watched
main()
"""
    line = f"{RUN} {ENDLESS} --n-chains 1 {options}".split()
    done = subprocess.run([sys.executable, "-c", code, *line], capture_output=True, text=True, timeout=120)
    assert done.returncode == 128 + number and "Traceback" not in done.stderr, done.stderr
    assert len(pd.read_csv(f"{folder}/draws.csv")) >= 9 and "a[2]" in done.stdout


def test_a_checkpointed_run_carries_on_after_its_time_ran_out(command):
    line = f"{RUN} --n-iter 400 --checkpoint kept"
    assert "carries on" in command(f"{line} --max-time 1e-9", 3).stderr
    assert command(line).stdout == command(f"{RUN} --n-iter 400").stdout


def test_targets_decide_where_a_run_stops_and_its_verdict(command):
    assert "R-hat <= 1.5 and ESS >= 9000" in command(f"{RUN} --n-iter 200 --target-ess 9000 --target-rhat 1.5").stdout
    assert "--target-rhat must be a finite number above 1" in command(f"{RUN} --target-rhat 0.9", 1).stderr


def test_chains_in_other_processes_give_the_same_draws(command):
    line = f"{RUN} --n-iter 200"
    words = [sys.executable, "-m", "pyjags_lite", *line.split(), "--executor", "processes"]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == command(line).stdout


def test_check_goes_as_far_as_the_data_allow(command):
    assert "must have g, n" in command("check m.bug").stdout
    result = command("check m.bug d.csv --set n=4 --graph g.svg")
    assert "4 observed, 2 unknown" in result.stdout and "normal" in result.stdout
    assert "<svg" in Path("g.svg").read_text()
    assert "--overwrite" in command("check m.bug d.R --graph g.svg", 1).stderr


def test_a_winbugs_document_runs_as_it_is(command):
    lists = "Data\nlist(n = 4, y = c(1, 2, 7, 8), g = c(1, 1, 2, 2))"
    Path("doc.txt").write_bytes(f"Étude\n{Path('m.bug').read_text()}{lists}".encode("latin-1"))
    assert command("run doc.txt --seed 1").stdout == command(RUN).stdout
    assert "4 observed" in command("check doc.txt").stdout


def test_an_example_runs_by_the_command_that_is_printed(command):
    listed = command("examples").stdout
    assert [model.stem for model in MODELS.glob("*.bug") if f"\n{model.stem} " not in listed] == []
    line = command("examples fabric --out 'my models'").stdout.splitlines()[-1]
    assert "Converged" in command(line.replace("pyjags-lite", "") + " --seed 1").stdout
    Path("my models/fabric.bug").write_text("mine")
    command("examples fabric --out 'my models'", 1)
    assert Path("my models/fabric.bug").read_text() == "mine"
