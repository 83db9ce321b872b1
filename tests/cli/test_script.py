"""JAGS terminal scripts. Where the `jags` program and R's coda are installed, they are the reference."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pyjags_lite import Model, read_data
from pyjags_lite.cli.script import Session
from pyjags_lite.cli.stand_in import main
from pyjags_lite.frontends import monitors

START = "load dic\nmodel in m.bug\ndata in d.R\ncompile, nchains(2)\n"
STAGGERED = f"""{START}initialize
update 20
monitor d, thin(4)
monitor a[2:2], thin(6)
update 3
monitor a
monitor deviance, thin(2)
monitor a, type(mean)
monitor d, type(variance)
monitor deviance, type(mean)
monitor pD, type(mean)
update 10
monitor clear a
update 7
coda *
coda d, stem(one)
exit
update 5
"""


def coda(stem="CODA", chain=1):
    """Each name's (iteration, value) rows."""
    lines = np.loadtxt(f"{stem}chain{chain}.txt", ndmin=2)
    index = map(str.split, Path(f"{stem}index.txt").read_text().splitlines())
    return {name: lines[int(first) - 1 : int(last)] for name, first, last in index}


def first_words(folder):
    files = [*Path(folder).glob("CODA*"), *Path(folder).glob("one*")]
    return {file.name: [line.split()[0] for line in file.read_text().splitlines()] for file in files}


def test_monitors_keep_their_own_iterations_of_one_run(command):
    command("script", input="set seed 3\n" + STAGGERED)
    model = Model("m.bug", "d.R", n_chains=2, seed=3)
    model.update(20)
    every = model.sample(20, ["a", "d", "deviance"]).sims.array[:, 1]
    found = coda(chain=2)
    assert list(found) == ["d", "a[2]", "deviance"]
    for name, column, iterations in (
        ("d", 2, range(21, 41, 4)),
        ("a[2]", 1, range(21, 41, 6)),
        ("deviance", 3, range(24, 41, 2)),
    ):
        np.testing.assert_allclose(found[name], [(k, every[k - 21, column]) for k in iterations], rtol=1e-5)
    table = np.loadtxt("CODAtable2.txt", usecols=1)
    np.testing.assert_allclose(table, [*every[3:, :2].mean(axis=0), every[3:, 2].var(ddof=1)], rtol=1e-5)


@pytest.mark.skipif(not shutil.which("jags"), reason="needs the jags program")
@pytest.mark.parametrize(
    "script",
    [STAGGERED, START + "initialize\nmonitor a, thin(3)\nupdate 4\nupdate 4\ncoda *\n"],
    ids=["staggered", "plain"],
)
def test_names_order_and_iterations_are_those_of_jags(command, script):
    Path("s.cmd").write_text(script)
    shutil.copytree(".", "real")
    subprocess.run(["jags", "s.cmd"], cwd="real", capture_output=True, check=True)
    command("script s.cmd")
    assert first_words(".") == first_words("real") != {}
    assert Path("CODAindex.txt").read_text() == Path("real/CODAindex.txt").read_text()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_the_coda_files(command):
    command("script", input=START + "initialize\nupdate 10\nmonitor a, thin(2)\nupdate 20\ncoda *")
    code = """if (!requireNamespace("coda", quietly = TRUE)) quit(status = 9)
    x <- coda::read.coda("CODAchain2.txt", "CODAindex.txt", quiet = TRUE); cat(colnames(x), coda::mcpar(x), mean(x))"""
    done = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True)
    if done.returncode == 9:
        pytest.skip("needs R's coda")
    *words, mean = done.stdout.split()
    assert words == ["a[1]", "a[2]", "11", "29", "2"]
    assert float(mean) == pytest.approx(np.mean([rows[:, 1] for rows in coda(chain=2).values()]), rel=1e-5)


def test_the_seeds_of_the_initial_values_decide_the_draws(command):
    def draws(seed):
        Path("i.R").write_text(f'".RNG.name" <- "base::Wichmann-Hill"\n".RNG.seed" <- {seed}')
        command("script", input=START + "parameters in i.R\ninitialize\nmonitor d\nupdate 5\ncoda *")
        return coda()["d"].tolist()

    assert draws(1) == draws(1) != draws(2)


def test_later_data_replace_earlier_and_the_state_can_be_read_back(command):
    Path("sub").mkdir()
    Path("more.R").write_text("y <- c(0, 0, NA, 9)")
    Path("i.R").write_text("a <- c(3, 4)")
    Path("rest.cmd").write_text("compile, nchains(2)\ninits in i.R, chain(2)\ninitialize\ncd sub\n")
    writes = "data to d.R\nparameters to p.R, chain(2)\nsamplers to s.txt"
    command("script", input=f"model in m.bug\ndata in d.R\ndata in more.R\nrun rest.cmd\n{writes}")
    np.testing.assert_array_equal(read_data("sub/d.R")["y"], [0, 0, np.nan, 9])
    assert read_data("sub/p.R")["a"].tolist() == [3, 4] and "\ta\n" in Path("sub/s.txt").read_text()


def test_a_scripts_deviance_leaves_censored_rows_out_as_jags_does(command):
    Path("m.bug").write_text("model { for (i in 1:2) { t[i] ~ dexp(2); k[i] ~ dinterval(t[i], 1) } }")
    Path("d.R").write_text("t <- c(0.25, NA)\nk <- c(0, 1)\n")
    Path("s.cmd").write_text(f"{START}initialize\nmonitor deviance\nupdate 3\ncoda *\n")
    command("script s.cmd")
    np.testing.assert_allclose(np.loadtxt("CODAchain1.txt")[:, 1], -2 * (np.log(2) - 0.5), rtol=1e-5)


def test_data_that_a_data_block_drew_are_those_that_are_fitted(command):
    Path("sim.bug").write_text("data { z ~ dnorm(0, 1) } model { z ~ dnorm(0, 1) }")
    command("script", input="model in sim.bug\ncompile\ndata to z.R\ninitialize\nmonitor z\nupdate 1\ncoda *")
    assert coda()["z"][0, 1] == pytest.approx(read_data("z.R")["z"], rel=1e-5)


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("update 5", 1, "No model has been compiled"),
        ("compile", 1, "model in FILE"),
        ("data in nothing.R", 1, "data in nothing.R"),
        ("cd nowhere", 1, "cd nowhere"),
        ("model in m.bug\ncompile", 1, "n is not in the data"),
        (START + "inits in d.R, chain(3)", 1, "no chain 3"),
        (START + "updte 3", 1, "Did you mean update?"),
        ("run s.cmd", 1, "20 deep"),
        (START + "monitor aa\nupdate 2\ncoda *", 0, "aa cannot be saved"),
        ("load wiener", 0, "no module wiener"),
    ],
)
def test_a_fault_is_named(command, script, status, words):
    Path("s.cmd").write_text(script)
    assert words in command("script s.cmd", status).stderr


def stand_in(script, **options):
    Path("s.cmd").write_text(script)
    return CliRunner().invoke(main, ["s.cmd"], catch_exceptions=False, **options)


def test_the_stand_in_says_what_runjags_listens_for(command):
    done = stand_in(START + "initialize\nautoadapt 300\nforceadapt 7, by(2)\nupdate 0\nmodel clear\nexit")
    lines = done.stdout.splitlines()
    assert lines[0].split()[:4] == ["Welcome", "to", "pyjags-lite-jags", "4.3.1"] and "not JAGS" in lines[0]
    assert lines[-3:] == ["Adapting 7", "Updating 0", "Deleting model"] and "error" not in done.output.lower()
    failed = stand_in("model in m.bug\ncompile\nupdate 0")
    assert failed.exit_code == 1 and "Deleting model" in failed.stdout and "Updating 0" not in failed.stdout


def test_reading_a_model_and_its_data_does_not_load_the_compiler(command):
    words = [sys.executable, "-X", "importtime", "-m", "pyjags_lite.cli.stand_in"]
    script = 'load glm\nmodel in <"m.bug">\ndata in <"d.R">\nexit\n'
    done = subprocess.run(words, input=script, capture_output=True, text=True, check=True)
    assert "pyjags_lite.syntax" in done.stderr and "llvmlite" not in done.stderr


def test_typed_commands_go_on_after_a_fault(command, monkeypatch, capsys):
    lines = iter(["model in m.bug", "updte 3", "model clear", "exit"])
    monkeypatch.setattr("builtins.input", lambda _: next(lines))
    Session("auto").converse()
    said = capsys.readouterr()
    assert "Did you mean update?" in said.err and "Deleting model" in said.out


def test_a_chain_carries_on_from_its_written_state_with_new_numbers(command):
    Path("m.bug").write_text("model { x ~ dnorm(0, 1) }")

    def run(inits):
        Path("i.R").write_text(inits)
        stand_in("model in m.bug\ncompile\ninits in i.R\nmonitor x\nupdate 5\nparameters to o.R\ncoda *")
        return set(coda()["x"][:, 1]), Path("o.R").read_text()

    first, state = run('".RNG.name" <- "base::Super-Duper"\n".RNG.seed" <- 1')
    other_generator, _ = run('".RNG.name" <- "base::Wichmann-Hill"\n".RNG.seed" <- 1')
    second, later = run(state)
    assert '"x" <-' in state and run(state) == (second, later)
    assert len(first | other_generator | second | run(later)[0]) == 20


@pytest.mark.parametrize("batch", [10**6, 3000])
def test_the_penalties_of_a_normal_mean_are_exact(command, monkeypatch, batch):
    """A node's pD is the mean's posterior variance. Its popt is twice that variance with the node left out."""
    monkeypatch.setattr(monitors, "_BATCH_CELLS", batch)
    Path("m.bug").write_text("model { for (i in 1:8) { y[i] ~ dnorm(m, 1) }; m ~ dnorm(0, 2) }")
    Path("d.R").write_text("y <- c(0, 0.5, -0.5, 1, -1, 0, 0, 0)")
    watch = "monitor pD, type(mean)\nmonitor popt, type(mean)\nmonitor pD\n"
    count = min(batch, 20_000)
    stand_in(f"set seed 1\n{START}update 200\n{watch}update {count}\ncoda pD, stem(a)\ncoda popt, stem(b)")
    penalty, optimism = (np.loadtxt(f"{stem}table0.txt", usecols=1) for stem in "ab")
    np.testing.assert_allclose(penalty, 1 / 10, rtol=12 / count**0.5)
    np.testing.assert_allclose(optimism, 2 / 9, rtol=18 / count**0.5)
    assert np.loadtxt("achain0.txt")[:, 1].mean() == pytest.approx(penalty.sum(), rel=1e-4)


@pytest.mark.skipif(not (shutil.which("jags") and shutil.which("Rscript")), reason="needs the jags program and R")
def test_dumped_monitors_have_the_shapes_of_those_of_jags(command):
    watch = "monitor a\nmonitor d\nmonitor pD\nmonitor a, type(mean)\nmonitor popt, type(mean)\nupdate 3\n"
    script = f"{START}initialize\n{watch}monitors to t.R, type(trace)\nmonitors to m.R, type(mean)\nexit\n"
    code = 'source("t.R"); source("m.R"); dput(lapply(c(trace, mean), dim))'
    stand_in(script)
    ours = subprocess.check_output(["Rscript", "-e", code], text=True)
    subprocess.run(["jags", "s.cmd"], capture_output=True, check=True)
    assert ours == subprocess.check_output(["Rscript", "-e", code], text=True)
