"""`pyjags-lite run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click

from ..api import jags
from ..errors import ModelError, OutOfTime
from ..results import Fit
from ..results.wording import SHOWN_ROWS
from .inputs import Inputs
from .outputs import Results, running_rows
from .terminal import as_options, finishing, note, table


def fit_model(
    *,
    monitor: Sequence[list[str]],
    running: Sequence[list[str]],
    n_chains: int | None,
    executor: str | None,
    out: Path | None,
    coda: bool,
    overwrite: bool,
    all_rows: bool,
    **options: Any,
) -> None:
    """The other options are those of `Inputs`, and those that `jags()` has under the same name."""
    inputs = Inputs.taken_from(options)
    results, averaged = Results(out, coda, overwrite, inputs), [name for names in running for name in names]
    saved = [name for names in monitor for name in names] or [x for x in inputs.monitors if x not in averaged]
    with results.reserving(options["checkpoint"]):
        arguments = inputs.arguments(n_chains) | options | {"parameters_to_save": saved or None, "running": averaged}
        _fit(results, arguments, executor, all_rows)


def _fit(results: Results, arguments: dict[str, Any], executor: str | None, all_rows: bool) -> None:
    inputs, out = results.inputs, results.out
    try:
        with inputs.hinting(), _workers(executor, arguments["n_jobs"]) as workers:
            fit = jags(**arguments, executor=workers, warn=False)
    except BaseException as stop:
        checkpoint = arguments["checkpoint"]
        if (so_far := getattr(stop, "fit", None)) is not None:
            try:
                if out or not checkpoint:
                    with finishing():
                        note(f"The draws so far are in {results.write_partial(so_far, apart=bool(checkpoint))}.")
            finally:
                _show(so_far, all_rows)
        elif isinstance(stop, KeyboardInterrupt | OutOfTime):
            note("No draws had been kept yet.")
        if checkpoint and isinstance(stop, KeyboardInterrupt | OutOfTime):
            note(f"The same command carries on from {checkpoint}.")
        raise
    try:
        with finishing():
            folder = results.write(fit) if out else None
    finally:
        _show(fit, all_rows)
    if inputs.data and not fit.observed:
        hint = "If that is not meant, give the observations the model's name, with --column NAME=COLUMN."
        note(f"No ~ variable is in the data, so these are draws from the prior. {hint}", "Warning")
    if folder:
        note(f"The results are in {folder}. Open {folder / 'report.html'} first.")


def _show(fit: Fit, all_rows: bool) -> None:
    text = fit.text(None if all_rows else SHOWN_ROWS)
    head, _, verdict = text.rpartition("\n")
    click.echo(f"{head.replace(': see fit.mean and fit.sd', '')}\n{as_options(verdict)}")
    if averaged := running_rows(fit)[: None if all_rows else SHOWN_ROWS]:
        click.echo()
        table(["", "mean", "sd"], [(name, f"{mean:.4g}", f"{sd:.4g}") for name, mean, sd in averaged])
    if not fit.converged and not sys.stdout.isatty():
        note(as_options(verdict), "Warning")


def _workers(where: str | None, n_jobs: int | None) -> AbstractContextManager[Any]:
    if where is None:
        return nullcontext()
    if where == "processes":
        import multiprocessing
        import signal
        from concurrent.futures import ProcessPoolExecutor

        # Ctrl-C reaches every process of the job, and only this one should act on it.
        return ProcessPoolExecutor(
            n_jobs, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
    if ":" not in where:
        raise click.UsageError("--executor takes `processes`, or a Dask scheduler's address such as tcp://node1:8786.")
    try:
        from distributed import Client
    except ImportError:
        raise ModelError("Dask is not installed.", hint='Install "pyjags-lite[dask]".') from None
    try:
        return Client(where)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot reach a Dask scheduler at {where}: {error}") from None
