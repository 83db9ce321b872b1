"""The run behind a `Fit`: its draws, and its chains as they were before and after."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from typing import Any, Protocol

import numpy as np

from ..diagnostics import USUAL_TARGETS, Targets
from ..draws import Draws, Saved
from ..engine import pointwise
from ..engine.chain import Chain
from ..engine.compiled_model import CompiledModel
from ..engine.ensemble import Ensemble
from ..engine.monitor import DEVIANCE
from ..engine.recipe import Purpose, stream
from ..engine.record import Record, width
from ..engine.replay import unknowns_in_blocks
from ..engine.runner import Runner
from ..engine.sampler_stats import Tally
from ..engine.snapshot import Snapshot, snapshot
from ..errors import ModelError
from ..graph.build import names_used
from ..results import Fit
from ..results.selection import listed
from ..results.sims import shaped
from ..storage import memory
from ..syntax import parse
from .scoring import RunScoring
from .writing import save

_BLOCK_CELLS = 2_000_000


class HasEnsemble(Protocol):
    """A `Model`."""

    ensemble: Ensemble


@contextmanager
def attaching_partial_fit(runner: Runner, so_far: Callable[[], CompletedRun | None]) -> Iterator[None]:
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
class CompletedRun:
    """The record of a run, with snapshots of its chains at its `starts` and its `ends`.

    The starts can repeat the run, and are None if it was tuned again on the way. `counted` holds the samplers' counts
    up to the snapshots `marks`, and the rest follow from the difference between those and the ends.

    An interrupted run's chains differ in length. `draws` goes as far as all of them do, and the record keeps the rest.
    """

    model: HasEnsemble
    record: Record
    starts: list[Snapshot] | None
    marks: list[Snapshot]
    ends: list[Snapshot]
    counted: Tally = field(default_factory=Tally)
    caveats: dict[str, list[str]] | None = None  # of the DIC, as saved, so that printing builds nothing
    targets: Targets = USUAL_TARGETS
    gave_up: str = ""  # why an automatic run ended short of its targets, in words

    @staticmethod
    def begun(model: HasEnsemble, record: Record, chains: Sequence[Chain]) -> CompletedRun:
        for chain in chains:
            chain.freeze()
        starts = [snapshot(chain) for chain in chains]
        return CompletedRun(model, record, starts, starts, starts)

    def reached(self, chains: Sequence[Chain]) -> CompletedRun:
        return replace(self, ends=[snapshot(chain) for chain in chains])

    def tuned_again(self, chains: Sequence[Chain]) -> CompletedRun:
        """The run as it goes on from chains that have warmed up afresh, after which it cannot be repeated."""
        marks = CompletedRun.begun(self.model, self.record, chains).ends
        return replace(self, starts=None, marks=marks, ends=marks, counted=self.tally)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompletedRun, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def compiled(self) -> CompiledModel:
        return self.model.ensemble.compiled

    @property
    def filled(self) -> list[int]:
        """The draws that each chain has made."""
        return [self.record.rows(end.iteration) for end in self.ends]

    @property
    def rows(self) -> int:
        return min(self.filled)

    @cached_property
    def draws(self) -> Draws:
        return self.aligned(self.record.values[:, : self.rows], self.record.variables)

    def aligned(self, values: np.ndarray, variables: tuple[Saved, ...]) -> Draws:
        thin = self.record.request.thin
        return Draws(values, variables, self.record.origin + thin, thin)

    @property
    def seed(self) -> int:
        return self.model.ensemble.recipe.seed

    @property
    def n_burnin(self) -> int:
        return self.record.origin

    @cached_property
    def tally(self) -> Tally:
        return (
            self.counted
            if self.marks is self.ends
            else self.counted.plus(self.compiled, self.marks, self.ends, self.draws)
        )

    @property
    def divergences(self) -> int:
        return self.tally.divergences

    @property
    def invalid(self) -> dict[str, int]:
        return self.tally.invalid

    @property
    def dead_ends(self) -> list[str]:
        return self.tally.dead_ends

    @property
    def cut_priors(self) -> list[str]:
        return self.tally.cut_priors

    @property
    def notes(self) -> list[str]:
        return self.tally.notes

    def acceptance(self) -> dict[str, float]:
        return {name: self.tally.accepted.get(name, 0) / count for name, count in self.tally.proposed.items() if count}

    @cached_property
    def running(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        moments = Draws(np.array([self.record.pooled()]), self.record.averaged)
        return {x.name: tuple(shaped(x, moments.values[0, :, part])) for x, part in moments.columns()}

    def extend(self, n_iter: int, **options: Any) -> CompletedRun:
        from .updating import extended  # it reads checkpoints, which hold runs

        return extended(self, n_iter, **options)

    def unknowns(self, addresses: np.ndarray, columns: int) -> Iterator[np.ndarray]:
        """In blocks of draws, small enough to work out so many columns for each."""
        cells = len(self.ends) * (columns + len(addresses) + width(self.record.variables))
        block = max(1, _BLOCK_CELLS // max(cells, 1))
        return unknowns_in_blocks(self.compiled, self.record, self.starts, self.rows, addresses, block)

    def blocks(self, formula: pointwise.Formula, *purpose: int) -> Iterator[np.ndarray]:
        streams = [stream(self.seed, *purpose, chain, self.n_burnin) for chain in range(len(self.ends))]
        for block in self.unknowns(formula.unknowns, len(formula.monitor.addresses)):
            yield np.stack([formula(given, rng) for given, rng in zip(block, streams, strict=True)])

    def gathered(self, blocks: Iterator[np.ndarray], columns: int) -> np.ndarray:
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
        values = self.gathered(self.blocks(formula, *purpose), len(formula.monitor.addresses))
        return self.aligned(values, formula.monitor.variables)

    @cached_property
    def scoring(self) -> RunScoring:
        return RunScoring(self)

    @property
    def defines_deviance(self) -> bool:
        # From the text alone, since a fit must print even if its model can no longer be built.
        return DEVIANCE in self.model.ensemble.recipe.text and DEVIANCE in names_used(
            parse(self.model.ensemble.recipe.text)
        )

    def deviance(self) -> np.ndarray:
        return self._evaluated(pointwise.deviance(self.compiled)).values[:, :, 0]

    def log_likelihood(self) -> Draws:
        return self._evaluated(pointwise.log_densities(self.compiled))

    def replicates(self, names: Sequence[str]) -> Draws:
        formula = pointwise.replicates(self.compiled, names)
        return self._evaluated(formula, Purpose.REPLICATES, zlib.crc32(",".join(names).encode()))

    def observed(self) -> dict[str, np.ndarray]:
        variables = [plates[0].variable for plates in pointwise.observed_plates(self.compiled).values()]
        return {
            x.name: np.where(x.given & x.related, x.data, np.nan).reshape(() if x.scalar else x.shape, order="F")  # type: ignore[arg-type]
            for x in variables
        }

    def separations(self, names: Sequence[str] | None = None) -> Iterator[np.ndarray]:
        """Estimates of the Kullback-Leibler divergence between each node's distributions in two chains (Plummer 2002).

        Blocks are shaped (chains, 2, draws, nodes): each chain against the one before it, and the one after. With L the
        log ratio of the two densities at a replicate, L tanh(L/2) has the mean of L over both orders of the pair, and
        far less noise.
        """
        compiled, chains = self.compiled, len(self.ends)
        if chains < 2:
            raise ModelError("pD compares chains, so it needs at least two.", hint="Raise n_chains, or use fit.pv.")
        names = list(pointwise.observed_plates(compiled)) if names is None else names
        draw, score = pointwise.replicates(compiled, names), pointwise.log_densities_of_replicates(compiled, names)
        needed = np.union1d(draw.unknowns, score.unknowns)
        to_draw, to_score = (np.searchsorted(needed, formula.unknowns) for formula in (draw, score))
        rng = stream(self.seed, Purpose.PENALTY, self.n_burnin)
        for block in self.unknowns(needed, len(score.extra)):
            found = np.empty((chains, 2, block.shape[1], len(score.monitor.addresses)))
            for k in range(chains):
                replicated = draw(block[k][:, to_draw], rng)
                own, *others = (
                    score(np.hstack([block[j % chains][:, to_score], replicated])) for j in (k, k - 1, k + 1)
                )
                with np.errstate(invalid="ignore"):
                    found[k] = [(own - x) * np.tanh((own - x) / 2) for x in others]
            yield found

    def penalty(self, names: Sequence[str] | None = None) -> np.ndarray:
        """The mean of `separations`, for each node."""
        total = np.asarray(sum(block.sum(axis=(0, 1, 2)) for block in self.separations(names)))
        if len(bad := np.flatnonzero(~np.isfinite(total))):
            names = list(pointwise.observed_plates(self.compiled)) if names is None else names
            nodes = Draws(total, pointwise.log_densities_of_replicates(self.compiled, names).monitor.variables).names
            raise ModelError(
                f"pD is infinite, because the values that {listed([nodes[k] for k in bad], 5)} can take depend on "
                "the unknowns.",
                hint="Use fit.pv, fit.waic() or fit.loo().",
            )
        return total / (2 * len(self.ends) * self.rows)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        save(self, path, overwrite)
