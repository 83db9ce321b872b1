"""The commands of a JAGS script that need a compiled model."""

from __future__ import annotations

import secrets
from pathlib import Path

import click
import numpy as np

from ..api import Model
from ..api.arguments import MOST_CHAINS, whole
from ..api.arguments import inits as inits_by_chain
from ..draws import Draws, Saved
from ..engine.process import building
from ..engine.recipe import stream
from ..errors import ModelError
from ..files import Dataset, commands, write_coda, write_coda_table, write_dump
from ..files.disk import writing
from ..files.writers import write_list_dump
from ..frontends import chains
from ..frontends.monitors import Monitor, advance
from ..graph.dialect import load_graph
from ..syntax import ast
from .checking import describe
from .terminal import finishing, note


def _text(target: ast.Target) -> str:
    return "".join(target.span.source.text.split())


class ScriptModel:
    """`compile` checks the model against its data, and `initialize` builds it with its initial values."""

    def __init__(self, text: str, path: Path, data: Dataset, n_chains: int, dialect: str, seed: int | None) -> None:
        self.seed, self._path, self._data, self._dialect = seed, path, data, dialect
        self._data_seed, self._data_written = secrets.randbits(31) if seed is None else seed, False
        with building():
            self._graph = load_graph(text, path.name, data, stream(self._data_seed), dialect).graph
        self._inits = [Dataset()] * whole("nchains", n_chains, 1, MOST_CHAINS)
        self._monitors: list[Monitor] = []
        self._model: Model | None = None
        click.echo(f"Compiled {path.name}. {describe(self._graph)}")

    @property
    def model(self) -> Model:
        if self._model is None:
            # Data that a data block has drawn, and that have been written, must stay the same.
            seed = self._data_seed if self._data_written else self.seed
            inits = [*map(chains.seeded, self._inits)] if any(x.entries for x in self._inits) else None
            self._model = Model(self._path, self._data, inits, len(self._inits), seed, dialect=self._dialect)
            self._graph = self._model.ensemble.compiled.graph
            click.echo(f"Initialized, with seed {self._model.seed}")
        return self._model

    def obey(self, command: commands.Command) -> None:
        match command:
            case commands.ParametersIn(path, chain):
                self._read_inits(path, chain)
            case commands.Initialize():
                assert self.model
            case commands.AutoAdapt(count) if not self._monitors:
                chains.adapt_at_most(self.model, count)
                click.echo(f"Adapted up to iteration {self.model.iteration}")
            case commands.Adapt(count) | commands.Update(count):
                model = self.model
                click.echo(f"{'Adapting' if isinstance(command, commands.Adapt) else 'Updating'} {count}")
                advance(model, self._monitors, count)
            case commands.Monitor():
                self._monitor(command)
            case commands.MonitorClear(target, kind):
                self._monitors = [x for x in self._monitors if (x.text, x.type) != (_text(target), kind)]
            case _:
                with finishing():
                    self._write(command)

    def rescue(self) -> None:
        """Write the draws so far, after an interruption."""
        if any(x.count for x in self._monitors):
            with finishing():
                _write_coda(self._monitors, stem := f"partial-{secrets.token_hex(3)}-CODA")
            note(f"The draws so far are in {stem}*.txt.")

    def _read_inits(self, path: str, chain: int | None) -> None:
        if self._model:
            raise ModelError("The model is already initialized.", hint="Put this before `initialize`.")
        numbers, sets = self._chains(chain), inits_by_chain(path, len(self._inits))
        for k in numbers:
            self._inits[k] = Dataset((self._inits[k].entries | sets[k].entries).values())

    def _chains(self, chain: int | None) -> range:
        if chain and chain > len(self._inits):
            raise ModelError(f"There is no chain {chain}: the model was compiled with nchains({len(self._inits)}).")
        return range(chain - 1, chain) if chain else range(len(self._inits))

    def _monitor(self, command: commands.Monitor) -> None:
        """As in JAGS, one that cannot be set does not end the script."""
        text, model = _text(command.target), self.model
        try:
            if any((x.text, x.type) == (text, command.type) for x in self._monitors):
                raise ModelError(f"{text} is already monitored.")
            self._monitors.append(Monitor.of(model, text, command.type, model.iteration + 1, command.thin))
        except ModelError as error:
            note(str(ModelError(f"This monitor was not set. {error.message}", command.span, error.hint)), "Warning")

    def _write(self, command: commands.Command) -> None:
        match command:
            case commands.Coda(target, stem):
                named = [x for x in self._monitors if target is None or x.text == _text(target)]
                chosen = [x for x in named if target is None or x.type == "trace" or x is named[0]]
                if not any(x.count for x in chosen):
                    # runjags looks for the first four words.
                    note(str(ModelError("There are no monitors with draws to write.", command.span)), "Warning")
                _write_coda(chosen, stem)
            case commands.MonitorsTo(path, kind):
                arrays = {x.text: (x.array, x.axes) for x in self._monitors if x.type == kind and x.count}
                write_list_dump(kind, dict(sorted(arrays.items())), path)
            case commands.DataTo(path):
                given = [(x, x.data) for x in self._graph.variables.values() if x.data is not None and x.given.any()]
                write_dump({x.name: np.reshape(y, () if x.scalar else x.shape, order="F") for x, y in given}, path)
                self._data_written = True
            case commands.ParametersTo(path, chain):
                write_dump(chains.parameters(self.model)[self._chains(chain)[0]], path)
            case commands.SamplersTo(path):
                with writing(path) as file:
                    lines = enumerate(chains.samplers(self.model), 1)
                    file.writelines(f"{number}\t{method}\t{name}\n" for number, (method, name) in lines)


def _write_coda(monitors: list[Monitor], stem: str) -> None:
    for pooled in (False, True):
        own = [x for x in monitors if x.count and (x.saved is None) == pooled]
        if traces := [x for x in own if x.type == "trace"]:
            draws = [Draws(x.figures, (x.saved or Saved(x.text, (), np.array([0])),), x.first, x.thin) for x in traces]
            write_coda(draws, stem, pooled)
        if tables := [x for x in own if x.type != "trace"]:
            names = [name for x in tables for name in x.names]
            write_coda_table(names, np.hstack([x.figures for x in tables]), stem, pooled)
