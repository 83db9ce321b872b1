"""`pyjags-lite script`: carry out the commands of JAGS's terminal."""

from __future__ import annotations

import contextlib
import os
import secrets
import sys
from pathlib import Path

import click
import numpy as np

from ..api import Model
from ..api.arguments import MOST_CHAINS, whole
from ..api.arguments import inits as inits_by_chain
from ..engine.monitor import DEVIANCE, choose
from ..engine.process import building
from ..engine.recipe import stream
from ..errors import ModelError
from ..files import Dataset, commands, load_data, parse_script, read_text, write_dump
from ..files.disk import writing
from ..graph.build import Graph
from ..graph.dialect import load_graph
from ..syntax import ast, parse
from . import monitors
from .checking import describe
from .monitors import PENALTY, Monitor
from .terminal import finishing, note

MODULES = ("basemod", "bugs", "dic", "glm", "lecuyer", "mix", "msm")
_MOST_NESTED = 20


def run_script(file: Path, dialect: str) -> None:
    session = Session(dialect)
    with contextlib.chdir("."):
        try:
            session.run(*((sys.stdin.read(), "") if str(file) == "-" else (read_text(file), str(file))))
        except KeyboardInterrupt:
            if any(x.traces or x.count for x in session.monitors):
                with finishing():
                    monitors.write(session.monitors, stem := f"partial-{secrets.token_hex(3)}-CODA")
                note(f"The draws so far are in {stem}*.txt.")
            raise


def _text(target: ast.Target) -> str:
    return "".join(target.span.source.text.split())


def _over(old: Dataset, new: Dataset) -> Dataset:
    return Dataset((old.entries | new.entries).values())


class Session:
    """`compile` checks the model against its data, and `initialize` builds it with its initial values."""

    def __init__(self, dialect: str) -> None:
        self._dialect, self._data, self._depth, self._ended = dialect, Dataset(), 0, False
        self._seed: int | None = None
        self._clear()

    def _clear(self) -> None:
        self.monitors: list[Monitor] = []
        self._source: tuple[str, Path] | None = None
        self._compiled: tuple[Graph, Dataset, int] | None = None
        self._inits: list[Dataset] = []
        self._model: Model | None = None
        self._data_written = False

    def run(self, text: str, name: str) -> None:
        for command in parse_script(text, name):
            if self._ended:
                return
            try:
                self._obey(command)
            except (ModelError, OSError) as error:
                fault = error if isinstance(error, ModelError) else ModelError(f"{error.strerror}.")
                raise ModelError(fault.message, fault.span or command.span, fault.hint) from None

    @property
    def graph(self) -> Graph:
        if not self._compiled:
            raise ModelError("No model has been compiled yet.", hint="Put `model in FILE` and `compile` before this.")
        return self._model.ensemble.compiled.graph if self._model else self._compiled[0]

    @property
    def model(self) -> Model:
        if self._model is None:
            assert self.graph and self._source and self._compiled
            _, data, drawn = self._compiled
            # Data that a data block has drawn, and that have been written, must stay the same.
            seed = drawn if self._data_written else self._seed
            inits = self._inits if any(x.entries for x in self._inits) else None
            self._model = Model(self._source[1], data, inits, len(self._inits), seed, dialect=self._dialect)
            click.echo(f"Initialized, with seed {self._model.seed}")
        return self._model

    def _obey(self, command: commands.Command) -> None:
        match command:
            case commands.ModelIn(path):
                self._clear()
                parse(text := read_text(path), path)
                self._source = text, Path(path).absolute()
            case commands.ModelClear():
                self._clear()
            case commands.DataIn(path):
                self._data = _over(self._data, load_data(path))
            case commands.DataClear():
                self._data = Dataset()
            case commands.Compile(chains):
                self._compile(chains)
            case commands.ParametersIn(path, chain):
                self._read_inits(path, chain)
            case commands.Initialize():
                assert self.model
            case commands.Adapt(count) | commands.Update(count):
                model = self.model
                click.echo(f"{'Adapting' if isinstance(command, commands.Adapt) else 'Updating'} {count}")
                monitors.advance(model, self.monitors, count)
            case commands.Monitor():
                self._monitor(command)
            case commands.MonitorClear(target, kind):
                self.monitors = [x for x in self.monitors if (x.text, x.type) != (_text(target), kind)]
            case commands.SetSeed(seed):
                self._seed = seed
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
            case commands.Coda() | commands.DataTo() | commands.ParametersTo() | commands.SamplersTo():
                with finishing():
                    self._write(command)
            case _:
                _answer(command)

    def _compile(self, chains: int) -> None:
        if not self._source:
            raise ModelError("There is no model to compile.", hint="Put `model in FILE` before this.")
        source, seed = self._source, secrets.randbits(31) if self._seed is None else self._seed
        self._clear()
        with building():
            graph = load_graph(source[0], source[1].name, self._data, stream(seed), self._dialect).graph
        self._source, self._compiled = source, (graph, self._data, seed)
        self._inits = [Dataset()] * whole("nchains", chains, 1, MOST_CHAINS)
        click.echo(f"Compiled {source[1].name}. {describe(graph)}")

    def _read_inits(self, path: str, chain: int | None) -> None:
        if self._model:
            raise ModelError("The model is already initialized.", hint="Put this before `initialize`.")
        chains, sets = self._chains(chain), inits_by_chain(path, len(self._inits))
        for k in chains:
            self._inits[k] = _over(self._inits[k], sets[k])

    def _chains(self, chain: int | None) -> range:
        assert self.graph
        if chain and chain > len(self._inits):
            raise ModelError(f"There is no chain {chain}: the model was compiled with nchains({len(self._inits)}).")
        return range(chain - 1, chain) if chain else range(len(self._inits))

    def _monitor(self, command: commands.Monitor) -> None:
        """As in JAGS, one that cannot be set does not end the script."""
        text, model = _text(command.target), self.model
        special = text not in self.graph.variables
        try:
            if any((x.text, x.type) == (text, command.type) for x in self.monitors):
                raise ModelError(f"{text} is already monitored.")
            by_node = special and text in (DEVIANCE, PENALTY) and command.type == "mean"
            if special and text in (PENALTY, "popt", "WAIC") and not by_node:
                raise ModelError("Of the dic module's monitors, there are `deviance` and `pD, type(mean)`.")
            if by_node and text == PENALTY and model.n_chains < 2:
                raise ModelError("pD needs two chains or more.")
            (saved,) = choose(self.graph, [DEVIANCE if by_node else text])
        except ModelError as error:
            note(str(ModelError(f"This monitor was not set. {error.message}", command.span, error.hint)), "Warning")
        else:
            self.monitors.append(
                Monitor(text, command.type, None if by_node else saved, model.iteration + 1, command.thin)
            )

    def _write(self, command: commands.Command) -> None:
        match command:
            case commands.Coda(target, stem):
                chosen = [x for x in self.monitors if target is None or (x.text, x.type) == (_text(target), "trace")]
                if not any(x.traces or x.count for x in chosen):
                    note(str(ModelError("There are no monitored draws to write.", command.span)), "Warning")
                monitors.write(chosen, stem)
            case commands.DataTo(path):
                given = [x for x in self.graph.variables.values() if x.data is not None and x.given.any()]
                write_dump(
                    {
                        x.name: np.reshape(x.data, () if x.scalar else x.shape, order="F")
                        for x in given
                        if x.data is not None
                    },
                    path,
                )
                self._data_written = True
            case commands.ParametersTo(path, chain):
                state, named = self.model.state()[self._chains(chain)[0]], {x.name for x in self.graph.statements}
                write_dump({name: values for name, values in state.items() if name in named}, path)
            case commands.SamplersTo(path):
                with writing(path) as file:
                    lines = enumerate(self.model.samplers.items(), 1)
                    file.writelines(f"{number}\t{method}\t{name}\n" for number, (name, method) in lines)


def _answer(command: commands.Command) -> None:
    """The commands that change nothing here."""
    match command:
        case commands.Load(module) if module not in MODULES:
            note(f"There is no module {module}. These are always loaded: {', '.join(MODULES)}.", "Warning")
        case commands.ListModules():
            click.echo("\n  ".join(["Modules:", *MODULES]))
        case commands.ListFactories() | commands.SetFactory():
            note("There are no factories: each sampler is chosen from the model's structure.")
        case commands.ShowFolder():
            click.echo(Path.cwd())
        case commands.ListFolder():
            click.echo("\n".join(sorted(os.listdir())))
