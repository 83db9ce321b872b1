"""Messages, tables, signals and exit statuses."""

from __future__ import annotations

import io
import re
import shlex
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

import click

from ..errors import ModelError, OutOfTime

FAULT, OUT_OF_TIME = 1, 3
_ARGUMENT = re.compile(r"\b(?:n_(?:iter|burnin|thin|chains|jobs)|max_time|target_(?:ess|rhat))\b")
_PYTHON_ONLY = re.compile(r"fit\.update\(\d+\) or |, or after data = read_data\(path\):\n.*")


class Terminated(KeyboardInterrupt):
    """SIGTERM, which a scheduler sends before it kills a job."""


def as_options(text: str) -> str:
    """A message written for Python's arguments, in terms of the command line's options."""
    return _ARGUMENT.sub(lambda name: "--" + name[0].replace("_", "-"), _PYTHON_ONLY.sub("", text))


def command_line(words: Sequence[str]) -> str:
    """With this system's quotes. Both of Windows's shells take double ones, which no file's name there can hold."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w.:=/\\-]+", word) else f'"{word}"' for word in words)


def note(text: str, label: str = "", colour: str = "yellow") -> None:
    """A line for standard error, which leaves standard output to the results."""
    click.echo(click.style(f"{label}: ", fg=colour, bold=True) * bool(label) + text, err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The last column wraps to fit a terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(*header, box=None, pad_edge=False)
    for row in rows:
        shown.add_row(*map(Text, row))
    for column in shown.columns:
        column.overflow = "fold"
    Console(width=None if sys.stdout.isatty() else 200).print(shown)


def _terminate(*_: Any) -> None:
    raise Terminated


@contextmanager
def _handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)


@contextmanager
def finishing() -> Iterator[None]:
    """While results are being saved, a signal would only lose them."""

    def wait(*_: Any) -> None:
        note("Saving the results first.")

    with _handling(signal.SIGINT, wait), _handling(signal.SIGTERM, wait):
        yield


@contextmanager
def attending() -> Iterator[None]:
    """Show warnings and faults as plain messages, and give each way of stopping its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may be one that the output's encoding cannot hold
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), _handling(signal.SIGTERM, _terminate):
        warnings.showwarning = lambda message, *_, **__: note(str(message), "Warning")
        try:
            yield
        except ModelError as error:
            note(str(error) if error.span else as_options(str(error)), "Error", "red")
            sys.exit(FAULT)
        except BrokenPipeError:
            raise  # Click ends quietly
        except (OSError, MemoryError, BrokenExecutor) as error:
            note(str(error) or "There is not enough memory.", "Error", "red")
            sys.exit(FAULT)
        except OutOfTime as error:
            note(as_options(str(error)), "Stopped")
            sys.exit(OUT_OF_TIME)
        except KeyboardInterrupt as error:
            note("the run was interrupted.", "Stopped")
            sys.exit(128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT))
