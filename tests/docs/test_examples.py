"""The examples in the README and the manual run, and say what is true."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyjags_lite import jags, library
from pyjags_lite.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HOOK = runpy.run_path(str(ROOT / "docs" / "run_examples.py"))
COMMAND = re.compile(r"(?:^|\.venv/bin/)pyjags-lite ((?:run|check|examples) .*)$", re.MULTILINE)
# These need a cluster, or the reader's own files.
NOT_RUN = re.compile(r"SLURMCluster|\"model\.bug\"")


def pages_with(pattern):
    found = [page for page in PAGES if pattern.search(page.read_text("utf-8"))]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(autouse=True)
def forget_declarations():
    before = [(table, dict(table)) for table in (library.DISTRIBUTIONS, library.FUNCTIONS)]
    yield
    for table, entries in before:
        table.clear()
        table.update(entries)


def assumed_by_long_runs():
    code = """model { for (i in 1:3) { z[i] ~ dbern(0.5); y[i] ~ dnorm(alpha + beta * z[i], sigma^-2) }
                      alpha ~ dnorm(0, 1); beta ~ dnorm(0, 1); sigma ~ dunif(1, 2) }"""
    simulated = [[0, 1, 2], [1, 0, 1]]
    datasets = [{"y": y} for y in simulated]
    given = {"code": code, "data": datasets[0], "datasets": datasets, "simulated": simulated}
    return given | {"jags": jags, "fit": jags(code, datasets[0], seed=1)}


ASSUMED = {"long-runs.md": assumed_by_long_runs}


@pages_with(HOOK["EXAMPLE"])
@pytest.mark.filterwarnings("error::pyjags_lite.ConvergenceWarning")
def test_python_examples_run(page):
    text = HOOK["EXAMPLE"].sub(lambda block: "" if NOT_RUN.search(block[0]) else block[0], page.read_text("utf-8"))
    shown = HOOK["with_output"](text, ASSUMED.get(page.name, dict)())
    assert shown.count("<img") >= len(re.findall(r"^(?:plots\.\w+|draw_graph)\(", text, re.MULTILINE))


@pages_with(COMMAND)
def test_commands_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    for line in COMMAND.findall(page.read_text("utf-8")):
        result = CliRunner().invoke(main, shlex.split(line, comments=True), catch_exceptions=False)
        assert result.exit_code == 0, result.output


def test_ci_runs_the_readme_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*\]\(docs/(.*?)\)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE))
    assert listed >= {page.name for page in ROOT.glob("docs/*.md")} - {"index.md"}
