"""The course of one `jags()` call: warm up, sample, and in an automatic run go round again until converged."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..engine.record import Record, Request
from ..engine.resume import resume, warmed_up
from ..engine.runner import Runner
from ..engine.snapshot import Snapshot, snapshot, thawed
from ..errors import ModelError
from ..results import Fit
from ..samplers.options import LEAST_WARM_UP, WARM_UP_STEP
from ..storage import archive, memory
from ..storage.drawfile import check_room
from . import arguments
from .checkpoint import Checkpoint
from .model import Model
from .run import CompletedRun, attaching_partial_fit
from .writing import chain_entries, run_entries

KEPT = 1000
# No part of an automatic run grows beyond this, in iterations or in counted cycles a chain.
MOST_ITERATIONS, MOST_CYCLES = 1_024_000, 6e10


@dataclass(frozen=True)
class Lengths:
    """In iterations a chain. An automatic run starts from these."""

    warm_up: int
    sampling: int
    thin: int
    automatic: bool

    @staticmethod
    def of(n_iter: int | None, n_burnin: int | None, n_thin: int | None) -> Lengths:
        n_burnin = None if n_burnin is None else arguments.whole("n_burnin", n_burnin, 0)
        n_thin = None if n_thin is None else arguments.whole("n_thin", n_thin, 1)
        if n_iter is None:
            return Lengths(max(n_burnin or 0, LEAST_WARM_UP), KEPT * (n_thin or 1), n_thin or 1, True)
        n_iter = arguments.whole("n_iter", n_iter, 1)
        n_burnin = n_iter // 2 if n_burnin is None else n_burnin
        if n_burnin >= n_iter:
            hint = "n_iter counts the burn-in too, as in R2jags."
            raise ModelError(f"n_burnin is {n_burnin:,}, which leaves none of the {n_iter:,} iterations.", hint=hint)
        return Lengths(n_burnin, n_iter - n_burnin, n_thin or max(1, (n_iter - n_burnin) // KEPT), False)


class Job:
    """Every decision rests on the chains' draws and counts at set iterations, so a resumed job equals an unbroken one.

    `_run` is None in warm-up. `_tuned` are the chains just before tuning ended, from which a later round tunes on.
    """

    def __init__(
        self, model: Model, runner: Runner, request: Request, lengths: Lengths, checkpoint: Checkpoint | None
    ) -> None:
        self._model, self._runner, self._request, self._lengths = model, runner, request, lengths
        self._checkpoint, self._tuned = checkpoint, list[Snapshot]()
        self._run: CompletedRun | None = None
        self._earlier: CompletedRun | None = None
        self._shape = request.shape(model.ensemble.compiled, model.n_chains, lengths.sampling)
        if not checkpoint:
            memory.check(self._shape, lengths.thin)
        elif checkpoint.found:
            self._resume(checkpoint)
        else:
            check_room(checkpoint.folder, self._shape)
        runner.keeper = self

    def _resume(self, checkpoint: Checkpoint) -> None:
        found = checkpoint.found
        assert found
        with archive.reading_from(checkpoint.folder):
            self._lengths = replace(self._lengths, **found.about("checkpoint")["stage"])
            self._tuned, ends = found.chains("tuned"), found.chains("end")
            if found.has("run"):
                checkpoint.draws = found.draw_file(writable=True)
                self._run = found.run(self._model, checkpoint.draws.values)
        chains, exact = resume(self._model.ensemble.recipe, ends)
        self._runner.chains[:] = chains
        if not exact:
            self._tuned = [snapshot(chain) for chain in chains if self._tuned]
            self._run = self._run and self._run.tuned_again(chains)

    @property
    def due(self) -> bool:
        return bool(self._checkpoint and self._checkpoint.due)

    def save(self) -> None:
        if not self._checkpoint:
            return
        chains, lengths = self._runner.chains, self._lengths
        run = self._run and self._run.reached(chains)
        entries = run_entries(run) if run else chain_entries("end", [snapshot(chain) for chain in chains])
        stage = {"warm_up": lengths.warm_up, "sampling": lengths.sampling, "thin": lengths.thin}
        self._checkpoint.save(stage, entries | chain_entries("tuned", self._tuned), run.filled if run else None)

    def _so_far(self) -> CompletedRun | None:
        """The round that got furthest."""
        runs = filter(None, [self._earlier, self._run and self._run.reached(self._runner.chains)])
        return max(runs, key=lambda run: run.rows * run.record.request.thin, default=None)

    def finish(self) -> Fit:
        with attaching_partial_fit(self._runner, self._so_far):
            while not (fit := self._round()):
                pass
            self.save()
        return fit

    def _round(self) -> Fit | None:
        """The fit, if this round is the last."""
        run = self._run = self._run or self._warm_up()
        self._advance(run.record.origin + self._lengths.sampling, run.record)
        fit = Fit(run.reached(self._runner.chains))
        if not self._lengths.automatic or fit.converged or (growth := self._growth(fit)) == 1:
            return fit
        self._next_round(growth)
        return None

    def _advance(self, goal: int, record: Record | None = None) -> None:
        try:
            self._runner.advance(goal, record)
        except BaseException as error:
            if self._checkpoint and self._runner.sound and not isinstance(error, ModelError):
                self.save()
                error.add_note(f"The run is saved in {self._checkpoint.folder}, and the same call carries it on.")
            raise

    def _warm_up(self) -> CompletedRun:
        chains = self._runner.chains
        while True:
            self._advance(origin := self._lengths.warm_up)
            if not self._lengths.automatic or origin >= self._affordable or all(map(warmed_up, chains)):
                break
            self._lengths = replace(self._lengths, warm_up=origin + WARM_UP_STEP)
        self._tuned = [snapshot(chain) for chain in chains if self._lengths.automatic]
        request = replace(self._request, thin=self._lengths.thin)
        if not memory.fits(self._shape):
            self._earlier = None
        if self._checkpoint:
            values = self._checkpoint.new_draws(origin, self._shape)
        else:
            values = memory.allocate(self._shape, request.thin)
        return CompletedRun.begun(
            self._model, Record.blank(self._model.ensemble.compiled, request, origin, values), chains
        )

    @property
    def _affordable(self) -> float:
        """The iterations that the cap on counted work allows."""
        return MOST_CYCLES / max(1.0, *(chain.cycles for chain in self._runner.chains))

    def _growth(self, fit: Fit) -> int:
        """How many times longer the next round is: doubled, twice if once would clearly not do, within the caps."""
        room = 0 if fit.run.dead_ends else min(MOST_ITERATIONS, self._affordable) / self._lengths.sampling
        return 4 if room >= 4 and np.max(fit.diagnostics.shortfall) > 2 else 2 if room >= 2 else 1

    def _next_round(self, growth: int) -> None:
        """The draws so far become burn-in, and tuning carries on for an eighth of the new length."""
        chains, old = self._runner.chains, self._lengths
        earlier, warm_up = self._so_far(), chains[0].iteration + growth * old.sampling // 8
        self._earlier, self._run = earlier, None
        chains[:] = [thawed(chain, tuned) for chain, tuned in zip(chains, self._tuned, strict=True)]
        self._lengths, self._tuned = Lengths(warm_up, growth * old.sampling, growth * old.thin, True), []
