"""The run behind a `Fit`: its draws, and its chains as they were before and after."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from ..draws import Draws, Saved
from ..engine import memory, pointwise
from ..engine.chain import Chain
from ..engine.machine import Machine
from ..engine.monitor import DEVIANCE
from ..engine.recipe import stream
from ..engine.record import Record, width
from ..engine.replay import unknowns_in_blocks
from ..engine.revival import revive
from ..engine.runner import Runner
from ..engine.snapshot import Snapshot, snapshot
from ..engine.tally import Tally
from ..errors import ModelError
from ..graph.build import names_used
from ..results import Fit
from ..results.selection import listed
from ..results.sims import shaped
from ..syntax import parse
from . import arguments
from .scoring import RunScoring

if TYPE_CHECKING:
    from .model import Model

_BLOCK_CELLS = 2_000_000
_REPLICATES, _PENALTY = 3, 4  # the purposes of random streams


@contextmanager
def attended(runner: Runner, so_far: Callable[[], Sampled | None]) -> Iterator[None]:
    """Whatever ends the run early gets the draws so far as its `fit`."""
    try:
        yield
    except BaseException as error:
        run = so_far()
        error.fit = Fit(run) if run and run.rows else None  # type: ignore[attr-defined]
        if run and run.rows:
            error.add_note(f"The {run.rows:,} draws a chain so far are in this exception's .fit.")
        raise
    finally:
        if runner.progress:
            runner.progress.close()


@dataclass(frozen=True, eq=False)
class Sampled:
    """`starts` can repeat the run, unless it was tuned again on the way. `counted` covers it as far as `marks`.

    An interrupted run's chains differ in length. `draws` goes as far as all of them do, and the record keeps the rest.
    """

    model: Model
    record: Record
    starts: list[Snapshot] | None
    marks: list[Snapshot]
    ends: list[Snapshot]
    counted: Tally = field(default_factory=Tally)
    caveats: dict[str, list[str]] | None = None  # of the DIC, as saved, so that printing builds nothing

    @staticmethod
    def begun(model: Model, record: Record, chains: Sequence[Chain]) -> Sampled:
        for chain in chains:
            chain.freeze()
        starts = [snapshot(chain) for chain in chains]
        return Sampled(model, record, starts, starts, starts)

    def reached(self, chains: Sequence[Chain]) -> Sampled:
        return replace(self, ends=[snapshot(chain) for chain in chains])

    def __reduce__(self) -> tuple[Any, ...]:
        return Sampled, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def _machine(self) -> Machine:
        return self.model._machine

    @property
    def filled(self) -> list[int]:
        """The draws that each chain has made."""
        return [self.record.rows(end.iteration) for end in self.ends]

    @property
    def rows(self) -> int:
        return min(self.filled)

    @cached_property
    def draws(self) -> Draws:
        return self._aligned(self.record.values[:, : self.rows], self.record.variables)

    def _aligned(self, values: np.ndarray, variables: tuple[Saved, ...]) -> Draws:
        thin = self.record.request.thin
        return Draws(values, variables, self.record.origin + thin, thin)

    @property
    def seed(self) -> int:
        return self.model.seed

    @property
    def n_burnin(self) -> int:
        return self.record.origin

    @cached_property
    def tally(self) -> Tally:
        return self.counted if self.marks is self.ends else self.counted.plus(self._machine, self.marks, self.ends)

    @property
    def divergences(self) -> int:
        return self.tally.divergences

    @property
    def invalid(self) -> dict[str, int]:
        return self.tally.invalid

    @property
    def dead_ends(self) -> list[str]:
        return self.tally.dead_ends

    def acceptance(self) -> dict[str, float]:
        return {name: self.tally.accepted[name] / count for name, count in self.tally.proposed.items() if count}

    @cached_property
    def running(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        moments = Draws(np.array([self.record.pooled()]), self.record.averaged)
        return {x.name: tuple(shaped(x, moments.values[0, :, part])) for x, part in moments.columns()}

    def extend(self, n_iter: int) -> Sampled:
        old, iterations = self.record, [end.iteration for end in self.ends]
        goal, filled = min(iterations) + arguments.whole("n_iter", n_iter, 1), max(self.filled)
        values = memory.allocate((len(iterations), max(old.rows(goal), filled), width(old.variables)), old.request.thin)
        values[:, :filled] = old.values[:, :filled]
        chains, exact = revive(self.model._recipe, self.ends)
        run = replace(self, record=replace(old, values=values, moments=old.moments.copy()))
        if not exact:
            run = replace(run, starts=None, marks=[snapshot(chain) for chain in chains], counted=self.tally)
        runner = self.model._runner(chains)
        with attended(runner, lambda: run.reached(chains)):
            runner.advance(goal, run.record)
        return run.reached(chains)

    def _unknowns(self, addresses: np.ndarray, columns: int) -> Iterator[np.ndarray]:
        """In blocks of draws, small enough to work out so many columns for each."""
        cells = len(self.ends) * (columns + len(addresses) + width(self.record.variables))
        block = max(1, _BLOCK_CELLS // max(cells, 1))
        return unknowns_in_blocks(self._machine, self.record, self.starts, self.rows, addresses, block)

    def _blocks(self, formula: pointwise.Formula, *purpose: int) -> Iterator[np.ndarray]:
        streams = [stream(self.seed, *purpose, chain, self.n_burnin) for chain in range(len(self.ends))]
        for block in self._unknowns(formula.unknowns, len(formula.monitor.addresses)):
            yield np.stack([formula(given, rng) for given, rng in zip(block, streams, strict=True)])

    def _gathered(self, blocks: Iterator[np.ndarray], columns: int) -> np.ndarray:
        shape, row = (len(self.ends), self.rows, columns), 0
        if not memory.fits(shape):
            raise ModelError(
                f"{shape[0]} x {shape[1]:,} draws of {shape[2]:,} observations would not fit in memory.",
                hint="Keep fewer draws. fit.waic(), fit.pd() and fit.dic work at any size.",
            )
        values = np.empty(shape)
        for block in blocks:
            values[:, row : row + block.shape[1]] = block
            row += block.shape[1]
        return values

    def _evaluated(self, formula: pointwise.Formula, *purpose: int) -> Draws:
        values = self._gathered(self._blocks(formula, *purpose), len(formula.monitor.addresses))
        return self._aligned(values, formula.monitor.variables)

    @cached_property
    def scoring(self) -> RunScoring:
        return RunScoring(self)

    @property
    def defines_deviance(self) -> bool:
        # From the text alone, since a fit must print even if its model can no longer be built.
        return DEVIANCE in self.model.code and DEVIANCE in names_used(parse(self.model.code))

    def deviance(self) -> np.ndarray:
        return self._evaluated(pointwise.deviance(self._machine)).values[:, :, 0]

    def log_likelihood(self) -> Draws:
        return self._evaluated(pointwise.log_densities(self._machine))

    def replicates(self, names: Sequence[str]) -> Draws:
        formula = pointwise.replicates(self._machine, names)
        return self._evaluated(formula, _REPLICATES, zlib.crc32(",".join(names).encode()))

    def observed(self) -> dict[str, np.ndarray]:
        variables = [plates[0].variable for plates in pointwise.observed_plates(self._machine).values()]
        return {
            x.name: np.where(x.given & x.related, x.data, np.nan).reshape(() if x.scalar else x.shape, order="F")  # type: ignore[arg-type]
            for x in variables
        }

    def penalty(self, names: Sequence[str] | None = None) -> np.ndarray:
        """The mean Kullback-Leibler divergence between each node's distributions in two chains (Plummer 2002).

        With L the log ratio of the two densities at a replicate, L tanh(L/2) has the mean of L over both orders of the
        pair, and far less noise.
        """
        machine, chains = self._machine, len(self.ends)
        if chains < 2:
            raise ModelError("pD compares chains, so it needs at least two.", hint="Raise n_chains, or use fit.pv.")
        names = list(pointwise.observed_plates(machine)) if names is None else names
        draw, score = pointwise.replicates(machine, names), pointwise.log_densities_of_replicates(machine, names)
        needed = np.union1d(draw.unknowns, score.unknowns)
        to_draw, to_score = (np.searchsorted(needed, formula.unknowns) for formula in (draw, score))
        total, rng = np.zeros(len(score.monitor.addresses)), stream(self.seed, _PENALTY, self.n_burnin)
        for block in self._unknowns(needed, len(score.extra)):
            for k in range(chains):
                replicated = draw(block[k][:, to_draw], rng)
                own, *others = (
                    score(np.hstack([block[j % chains][:, to_score], replicated])) for j in (k, k - 1, k + 1)
                )
                with np.errstate(invalid="ignore"):
                    total += sum(((own - x) * np.tanh((own - x) / 2)).sum(axis=0) for x in others)
        if len(bad := np.flatnonzero(~np.isfinite(total))):
            names = Draws(total, score.monitor.variables).names
            raise ModelError(
                f"pD is infinite, because the values that {listed([names[k] for k in bad], 5)} can take depend on "
                "the unknowns.",
                hint="Use fit.pv, fit.waic() or fit.loo().",
            )
        return total / (2 * chains * self.rows)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        from .saved import save  # which builds runs, and so imports this module

        save(self, path, overwrite)
