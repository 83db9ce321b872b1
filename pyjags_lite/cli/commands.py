"""The commands, their options and their help."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import __version__
from . import terminal
from .check_commands import CHECKS
from .predict_commands import PREDICTIONS
from .values import COUNT, NAMES, NUMBERS, PAIR, POSITIVE, SECONDS

_FILE, _FOLDER = click.Path(dir_okay=False, readable=False, path_type=Path), click.Path(file_okay=False, path_type=Path)
_DIALECT = click.option(
    "--dialect",
    type=click.Choice(["auto", "jags", "winbugs"]),
    default="auto",
    help="Whose reading to take where the two differ. auto, the default, accepts both and says what it chose.",
)
_INPUTS = [
    click.argument("model", type=_FILE),
    click.argument("data", type=_FILE, nargs=-1),
    click.option("--set", "numbers", type=NUMBERS, multiple=True, help="Give or replace data: n=32, or cut=0,1.5,3."),
    click.option(
        "--column",
        "columns",
        type=PAIR,
        metavar="NAME=COLUMN",
        multiple=True,
        help="Use a column under the model's name: y=faults.",
    ),
    click.option(
        "--recode", metavar="COLUMNS", multiple=True, help="Number these columns' labels from 1, and print the codes."
    ),
    click.option("--ignore", metavar="COLUMNS", multiple=True, help="Leave these out of the data: level,notes."),
    click.option(
        "--inits",
        type=_FILE,
        multiple=True,
        help="Initial values, which are optional: one set for all chains, a file that lists them by chain, "
        "or a file for each.",
    ),
    click.option(
        "--sampler",
        metavar="[NAME=]METHOD",
        multiple=True,
        help="auto, tempering, or metropolis for the textbook random walk. Repeat as b=nuts to choose by variable.",
    ),
    _DIALECT,
]


def _inputs(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_INPUTS):
        command = option(command)
    return command


@click.group(
    commands=[*PREDICTIONS, *CHECKS], context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="pyjags-lite")
def main() -> None:
    """Fit Bayesian models written for JAGS, WinBUGS or OpenBUGS, as they are.

    \b
    To try it, copy an example and fit it:
      pyjags-lite examples fabric
      pyjags-lite run fabric.bug fabric.csv --set n=32

    `pyjags-lite run --help` explains data files, run lengths and results.
    """


@main.command(short_help="Fit a model, and print its posterior summary.")
@_inputs
@click.option(
    "-m",
    "--monitor",
    type=NAMES,
    multiple=True,
    help="What to save: alpha,b[2,1:3]. Default: the model's #monitor# comments, or else every unobserved ~ variable.",
)
@click.option("--running", type=NAMES, multiple=True, help="Keep only the mean and sd of these, to save memory.")
@click.option("--n-chains", type=POSITIVE, help="Default: 3, or one for each of several sets of --inits.")
@click.option("--n-iter", type=POSITIVE, help="Iterations a chain, burn-in included. Default: until converged.")
@click.option("--n-burnin", type=COUNT, help="Iterations to tune on and discard. Default: half of --n-iter.")
@click.option("--n-thin", type=POSITIVE, help="Keep one draw in so many. Default: about 1,000 draws a chain.")
@click.option("--target-ess", type=float, default=400, help="The ESS that every saved node needs. Default: 400.")
@click.option("--target-rhat", type=float, default=1.01, help="The R-hat that none may exceed. Default: 1.01.")
@click.option("--prior-only", is_flag=True, help="Draw the observations instead of seeing them, to check the priors.")
@click.option("--seed", type=COUNT, help="The same seed gives the same draws. Without one, the seed drawn is printed.")
@click.option("--n-jobs", type=POSITIVE, help="Threads. Default: one a chain, up to the number of cores.")
@click.option("--executor", metavar="WHERE", help="Run chains in other `processes`, or at a Dask scheduler's address.")
@click.option("--dic/--no-dic", default=True, help="Save the deviance and print DIC. Default: yes.")
@click.option("--progress/--no-progress", default=None, help="Show progress on standard error. Default: in a terminal.")
@click.option("--max-time", type=SECONDS, help="Stop cleanly after this long: 90, 30m or 11.5h.")
@click.option("--checkpoint", type=_FOLDER, help="Save here as the run goes. The same command again carries on.")
@click.option("--checkpoint-every", type=SECONDS, default=30.0, help="Time between those saves. Default: 30 seconds.")
@click.option("-o", "--out", type=_FOLDER, help="Write summary.csv, draws.csv, report.html and fit.npz here.")
@click.option("--coda", is_flag=True, help="Also write CODA files in --out, for R's coda package.")
@click.option("--overwrite", is_flag=True, help="Replace earlier results in --out.")
@click.option("--all", "all_rows", is_flag=True, help="Print every saved node, however many.")
def run(**options: Any) -> None:
    """Fit MODEL to the DATA files, and print the posterior summary.

    \b
      pyjags-lite run fabric.bug fabric.csv --set n=32 --monitor alpha,beta
      pyjags-lite run model.bug trial.xlsx --column y=Deaths --recode site --out results
      pyjags-lite run winbugs-document.txt

    DATA may be CSV, Excel, JSON, NPZ, R dumps, .RData, .rds or WinBUGS lists and tables, and several files merge.
    A column's heading is its name in the model. An empty cell or NA is missing.

    With no --n-iter, the run goes on until every saved node meets --target-rhat and --target-ess, or plainly never
    will, or it meets a cap that --max-time lifts. The last line says which. Ctrl-C, SIGTERM and --max-time keep the
    draws so far.

    Exit status: 0 finished, 1 a fault in the input, 2 wrong usage, 3 out of time, 130 or 143 interrupted.
    """
    if not options["out"] and (options["coda"] or options["overwrite"]):
        raise click.UsageError("--coda and --overwrite need --out, the folder to write in.")
    with terminal.attending():
        from .fitting import fit_model

        fit_model(**options)


@main.command(short_help="Check a model and its data, without sampling.")
@_inputs
@click.option("--graph", type=_FILE, help="Draw the model's graph in this .png, .svg or .pdf file.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def check(**options: Any) -> None:
    """Check MODEL's syntax. With DATA, also build its graph, find starting values and show the samplers chosen.

    \b
      pyjags-lite check fabric.bug
      pyjags-lite check fabric.bug fabric.csv --set n=32 --graph fabric.svg
    """
    with terminal.attending():
        from .checking import check_model

        check_model(**options)


@main.command(short_help="Run a script written for the jags program.")
@click.argument("file", type=_FILE, default="-")
@_DIALECT
def script(file: Path, dialect: str) -> None:
    """Run a JAGS terminal script from FILE or standard input, and write the same CODA files.

    \b
      model in "model.bug"
      data in "data.R"
      compile, nchains(3)
      initialize
      update 1000
      monitor alpha, thin(2)
      update 10000
      coda *

    As in JAGS, file names are relative to the working folder, and commands that write replace existing files.
    """
    with terminal.attending():
        from .script import run_script

        run_script(file, dialect)


@main.command(short_help="List the bundled models, or copy some.")
@click.argument("names", nargs=-1)
@click.option("-o", "--out", type=_FOLDER, default=".", help="Where to copy them. Default: the working folder.")
def examples(names: tuple[str, ...], out: Path) -> None:
    """List the bundled models. With NAMES, or `all`, copy them with their data, and show how to run them."""
    with terminal.attending():
        from .examples import copy_examples, list_examples

        copy_examples(names, out) if names else list_examples()


@main.command(short_help="Reproduce two lectures on Bayesian GLMs and Metropolis.")
@click.option("-o", "--out", type=_FOLDER, default="slides", help="The folder to write in. Default: slides.")
@click.option("--perth", type=_FILE, help="The table weather_perth as CSV. Without it, a copy is downloaded once.")
@click.option("--offline", is_flag=True, help="Download nothing, and simulate Perth's weather unless --perth is given.")
def slides(out: Path, perth: Path | None, offline: bool) -> None:
    """Write both lectures as one HTML page, with each result's code, and each figure and table as a file."""
    with terminal.attending():
        from ..course.slides import write_slides

        click.echo("\n".join(write_slides(out, perth, offline)))
