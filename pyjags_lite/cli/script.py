"""`pyjags-lite script`: carry out the commands of JAGS's terminal. The compiler loads only at `compile`."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import ModelError
from ..files import Dataset, commands, load_data, parse_script, read_text
from ..files.commands import MODULES
from ..syntax import parse
from .terminal import note

if TYPE_CHECKING:
    from .script_model import ScriptModel

_MOST_NESTED = 20


def run_script(file: Path, dialect: str) -> None:
    session = Session(dialect)
    with contextlib.chdir("."):
        try:
            if str(file) != "-":
                session.run(read_text(file), str(file))
            elif sys.stdin.isatty():
                session.converse()
            else:
                session.run(sys.stdin.read(), "")
        except KeyboardInterrupt:
            if session.model:
                session.model.rescue()
            raise


class Session:
    """What a script has read so far, and its `model` once that is compiled."""

    def __init__(self, dialect: str) -> None:
        self._dialect, self._data, self._depth, self._ended = dialect, Dataset(), 0, False
        self._seed: int | None = None
        self._source: tuple[str, Path] | None = None
        self.model: ScriptModel | None = None

    def run(self, text: str, name: str) -> None:
        for command in parse_script(text, name):
            if self._ended:
                return
            try:
                self._obey(command)
            except (ModelError, OSError) as error:
                fault = error if isinstance(error, ModelError) else ModelError(f"{error.strerror}.")
                raise ModelError(fault.message, fault.span or command.span, fault.hint) from None

    def converse(self) -> None:
        """Take commands as they are typed. A fault ends only its own line."""
        with contextlib.suppress(EOFError):
            while not self._ended:
                try:
                    self.run(input(". "), "")
                except ModelError as error:
                    self._depth = 0
                    note(str(error), "Error", "red")

    def _obey(self, command: commands.Command) -> None:
        match command:
            case commands.ModelIn(path):
                self._source = self.model = None
                parse(text := read_text(path), path)
                self._source = text, Path(path).absolute()
            case commands.ModelClear():
                self._source = self.model = None
                click.echo("Deleting model")
            case commands.DataIn(path):
                self._data = Dataset((self._data.entries | load_data(path).entries).values())
            case commands.DataClear():
                self._data = Dataset()
            case commands.Compile(chains):
                if not self._source:
                    raise ModelError("There is no model to compile.", hint="Put `model in FILE` before this.")
                from .script_model import ScriptModel

                self.model = ScriptModel(*self._source, self._data, chains, self._dialect, self._seed)
            case commands.SetSeed(seed):
                self._seed = seed
                if self.model:
                    self.model.seed = seed
            case commands.Run(path):
                if self._depth == _MOST_NESTED:
                    raise ModelError(f"Scripts run each other more than {_MOST_NESTED} deep, which is the limit.")
                self._depth += 1
                self.run(read_text(path), path)
                self._depth -= 1
            case commands.ChangeFolder(path):
                os.chdir(os.path.expanduser(path))
            case commands.Exit():
                self._ended = True
            case commands.Load(module) | commands.Unload(module):
                try:
                    commands.require_module(module)
                except ModelError as lack:
                    note(f"{lack.message} {lack.hint}", "Warning")
            case commands.ListModules():
                click.echo("\n  ".join(["Modules:", *MODULES]))
            case commands.ListFactories() | commands.SetFactory():
                note("There are no factories: each sampler is chosen from the model's structure.")
            case commands.ShowFolder():
                click.echo(Path.cwd())
            case commands.ListFolder():
                click.echo("\n".join(sorted(os.listdir())))
            case _ if self.model:
                self.model.obey(command)
            case _:
                hint = "Put `model in FILE` and `compile` before this."
                raise ModelError("No model has been compiled yet.", hint=hint)
