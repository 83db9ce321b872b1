"""`fit.add`: a run with more nodes among its draws than it saved."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from ..draws import Draws, Saved
from ..engine.monitor import choose
from ..engine.process import building
from ..engine.recall import Evaluation, recall
from ..engine.recipe import Purpose, stream
from ..engine.record import width
from ..engine.replay import columns_of
from ..engine.sampler_stats import Tally
from ..errors import ModelError
from ..storage import memory
from .run import CompletedRun
from .writing import Entries, save

_NONE = np.zeros(0, dtype=np.int64)


def room(run: CompletedRun, columns: int) -> np.ndarray:
    if not memory.fits(shape := (len(run.ends), run.rows, columns)):
        hint = 'Ask for part of it, as in "z[1:100]", or keep fewer draws.'
        raise ModelError(f"{shape[0]} x {shape[1]:,} draws of {columns:,} elements would not fit in memory.", hint=hint)
    return np.empty(shape)


def recalled(
    run: CompletedRun, addresses: np.ndarray, columns: int, then: Evaluation | None = None, purpose: int = 0
) -> np.ndarray:
    """The values of any cells at the run's draws, or so many `columns` that `then` works out from them."""
    with building():
        inputs, evaluate = recall(run.compiled, run.record, addresses)
    values, row, chains = room(run, columns), 0, range(len(run.ends))
    undrawn = [stream(run.seed, Purpose.UNDRAWN, chain, run.n_burnin) for chain in chains]
    fresh = [stream(run.seed, Purpose.PREDICTIONS, purpose, chain, run.n_burnin) for chain in chains]
    for block in run.unknowns(inputs, max(columns, len(addresses))):
        for chain, given in enumerate(block):
            found = evaluate(given, undrawn[chain])
            values[chain, row : row + len(given)] = then(found, fresh[chain]) if then else found
        row += block.shape[1]
    return values


def chosen(run: CompletedRun, names: Sequence[str]) -> tuple[Saved, ...]:
    with run.compiled.lock:
        return choose(run.compiled.graph, names)


def draws_of(run: CompletedRun, variables: tuple[Saved, ...]) -> Draws:
    """Of any cells of the model's variables, and of the deviance."""
    known = run.compiled.graph.variables
    own = tuple(saved for saved in variables if saved.name in known)
    with run.compiled.lock:
        addresses = np.concatenate([_NONE, *(known[saved.name].addresses[saved.cells] for saved in own)])
    draws = run.aligned(recalled(run, addresses, len(addresses)), own)
    rest = tuple(saved for saved in variables if saved.name not in known)
    return _merged(run, draws, run.aligned(run.deviance()[:, :, None], rest)) if rest else draws


def _merged(run: CompletedRun, *parts: Draws) -> Draws:
    """In JAGS's order. The parts have no cell in common."""
    pieces = [(saved, draws.values[:, :, columns]) for draws in parts for saved, columns in draws.columns()]
    values, variables = room(run, sum(len(saved.cells) for saved, _ in pieces)), list[Saved]()
    for name in sorted({saved.name for saved, _ in pieces}):
        own, first = [piece for piece in pieces if piece[0].name == name], width(variables)
        cells = np.sort(np.concatenate([saved.cells for saved, _ in own]))
        for saved, some in own:
            places = first + np.searchsorted(cells, saved.cells)
            values[:, :, places if len(own) > 1 else slice(first, first + len(cells))] = some
        variables.append(Saved(name, own[0][0].shape, cells))
    return run.aligned(values, tuple(variables))


def _beyond(variables: Sequence[Saved], held: Sequence[Saved]) -> tuple[Saved, ...]:
    cells = {saved.name: saved.cells for saved in held}
    rest = (Saved(x.name, x.shape, np.setdiff1d(x.cells, cells.get(x.name, _NONE))) for x in variables)
    return tuple(saved for saved in rest if len(saved.cells))


def _only(draws: Draws, variables: Sequence[Saved]) -> np.ndarray:
    places = {saved.name: (columns.start, saved.cells) for saved, columns in draws.columns()}
    columns = [places[x.name][0] + np.searchsorted(places[x.name][1], x.cells) for x in variables]
    return draws.values.take(np.concatenate(columns), axis=2)


def widened(run: CompletedRun, names: Sequence[str]) -> CompletedRun:
    lacking = _beyond(chosen(run, names), run.draws.variables)
    return WiderRun.of(run, tuple(names), draws_of(run, lacking)) if lacking else run


@dataclass(frozen=True, eq=False, kw_only=True)
class WiderRun(CompletedRun):
    """Its record stays as the run made it, since only the same monitors repeat the same forward draws."""

    as_run: CompletedRun
    names: tuple[str, ...]
    whole: Draws

    @staticmethod
    def of(run: CompletedRun, names: tuple[str, ...], added: Draws) -> WiderRun:
        first, earlier = (run.as_run, run.names) if isinstance(run, WiderRun) else (run, ())
        parts = {each.name: getattr(run, each.name) for each in fields(CompletedRun)}
        return WiderRun(**parts, as_run=first, names=earlier + names, whole=_merged(run, run.draws, added))

    @cached_property
    def tally(self) -> Tally:
        return self.as_run.tally

    @cached_property
    def draws(self) -> Draws:
        return self.whole

    @property
    def added(self) -> Draws:
        variables = _beyond(self.whole.variables, self.record.variables)
        return self.aligned(_only(self.whole, variables), variables)

    def __reduce__(self) -> tuple[Any, ...]:
        return WiderRun.of, (self.as_run, self.names, self.added)

    def unknowns(self, addresses: np.ndarray, columns: int) -> Iterator[np.ndarray]:
        """With no replay if they are among those added."""
        if (columns_of(self.compiled, self.whole.variables)[addresses] < 0).any():
            return self.as_run.unknowns(addresses, columns)
        record = replace(self.record, variables=self.whole.variables, values=self.whole.values)
        return replace(self.as_run, record=record).unknowns(addresses, columns)

    def extend(self, n_iter: int, **options: Any) -> CompletedRun:
        return widened(self.as_run.extend(n_iter, **options), self.names)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        added = self.added
        about = {"names": self.names, "variables": [{"name": x.name, "shape": x.shape} for x in added.variables]}
        entries: Entries = {"added.json": json.dumps(about), "added_draws": added.values}
        save(self.as_run, path, overwrite, entries | {f"added/{x.name}": x.cells for x in added.variables})
