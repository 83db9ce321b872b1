"""The course of a run: warm up, sample, and if it is automatic, go on until it has converged."""

from __future__ import annotations

import math
from dataclasses import asdict, replace

import numpy as np

from ..diagnostics import Targets
from ..diagnostics.outlook import Outlook, has_heavy_tails
from ..engine.record import Record, Request, width
from ..engine.resume import resume, warm_up_step, warmed_up
from ..engine.runner import Runner
from ..engine.snapshot import Snapshot, snapshot, thawed
from ..errors import ModelError
from ..results import Fit
from ..samplers.options import LEAST_WARM_UP, NOTICEABLE
from ..storage import archive, memory
from ..storage.drawfile import check_room
from .checkpoint import Checkpoint
from .lengths import KEPT, Lengths
from .run import CompletedRun, HasEnsemble, attaching_partial_fit
from .writing import chain_entries, run_entries

# The caps on a chain's sampling, which max_time lifts. Beyond PATIENCE cycles, its ESS must also be growing.
MOST_ITERATIONS, MOST_CYCLES, PATIENCE = 16_384_000, 3e12, 6e10
FOR_TAILS = 4e8  # cycles a chain, about a tenth of a second
_LOOKING = 200  # cycles to save a value and judge it
# Slow chains look hopeless at first. A run must have grown so many times before they are said to be apart, or stalled.
_APART_AFTER, _STALLED_AFTER = 16, 256
# Tuning again drops the draws, so they must be under an eighth of those needed, or spoilt and under a quarter.
_NEGLIGIBLE, _SPOILT = 8, 4
_DISAPPOINTMENT = 3  # warm-up's scores are noisy, but seldom this many times too high
_RHAT_MARGIN = 2  # R-hat seldom passes until the ESS is this many times its target
_LOOK = "look in the traces for several modes or unidentified nodes."


class Job:
    """Every decision rests on the chains' draws and counts at set iterations, so a resumed job equals an unbroken one.

    `_run` is None in warm-up. `_tuned` are the chains just before tuning ended, from which a later round tunes on.
    """

    def __init__(
        self,
        model: HasEnsemble,
        runner: Runner,
        request: Request,
        lengths: Lengths,
        checkpoint: Checkpoint | None,
        targets: Targets,
        begun: CompletedRun | None = None,
    ) -> None:
        self._model, self._runner, self._request, self._lengths = model, runner, request, lengths
        self._checkpoint, self._targets, self._tuned = checkpoint, targets, list[Snapshot]()
        self._run: CompletedRun | None = None
        self._earlier: CompletedRun | None = None
        if checkpoint and checkpoint.found:
            self._resume(checkpoint)
        elif begun:
            self._run = begun
            self._take_up(begun.ends)
            self._lengthen(lengths)
        else:
            shape = request.shape(model.ensemble.compiled, len(runner.chains), lengths.sampling)
            if checkpoint:
                check_room(checkpoint.folder, shape)
            else:
                memory.check(shape, lengths.thin)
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
        self._run = self._run and replace(self._run, gave_up="")
        self._take_up(ends)

    def _take_up(self, ends: list[Snapshot]) -> None:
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
        chains = self._runner.chains
        run = self._run and self._run.reached(chains)
        entries = run_entries(run) if run else chain_entries("end", [snapshot(chain) for chain in chains])
        stage = asdict(self._lengths)
        self._checkpoint.save(stage, entries | chain_entries("tuned", self._tuned), run.filled if run else None)

    def _so_far(self) -> CompletedRun | None:
        """The round that got furthest."""
        runs = filter(None, [self._earlier, self._run and self._run.reached(self._runner.chains)])
        return max(runs, key=lambda run: run.rows * run.record.request.thin, default=None)

    def complete(self) -> CompletedRun:
        """The run, with no look at whether it has converged."""
        with attaching_partial_fit(self._runner, self._so_far):
            run = self._stretch()
            self.save()
        return run

    def finish(self) -> Fit:
        if not self._lengths.automatic:
            return Fit(self.complete())
        with attaching_partial_fit(self._runner, self._so_far):
            while not (fit := self._look(self._stretch())):
                pass
            self.save()
        return fit

    def _stretch(self) -> CompletedRun:
        run = self._run = self._run or self._warm_up()
        self._advance(run.record.origin + self._lengths.sampling, run.record)
        return run.reached(self._runner.chains)

    def _advance(self, goal: int, record: Record | None = None) -> None:
        try:
            self._runner.advance(goal, record)
        except BaseException as error:
            if self._checkpoint and self._runner.sound and not isinstance(error, ModelError):
                self.save()
                error.add_note(f"The run is saved in {self._checkpoint.folder}, and the same call carries it on.")
            raise

    def _warm_up(self) -> CompletedRun:
        chains, compiled = self._runner.chains, self._model.ensemble.compiled
        for chain in chains if self._lengths.automatic else ():
            chain.contest.turn.wanted = _RHAT_MARGIN * self._targets.ess
        while True:
            self._advance(origin := self._lengths.warm_up)
            cycles = max(1.0, *(chain.cycles for chain in chains))
            if not self._lengths.automatic or all(map(warmed_up, chains)):
                break
            if origin >= max(LEAST_WARM_UP, PATIENCE / cycles):
                break
            self._lengths = replace(self._lengths, warm_up=origin + warm_up_step(chains))
        if self._lengths.automatic:
            self._tuned = [snapshot(chain) for chain in chains]
            self._lengths = self._lengths if self._lengths.looks else self._lengths.first_stretch(cycles)
        request = replace(self._request, thin=self._lengths.thin)
        if not memory.fits(shape := request.shape(compiled, len(chains), self._lengths.sampling)):
            self._earlier = None
        values = self._checkpoint.new_draws(origin, shape) if self._checkpoint else memory.allocate(shape, request.thin)
        run = CompletedRun.begun(self._model, Record.blank(compiled, request, origin, values), chains)
        return replace(run, targets=self._targets)

    def _look(self, run: CompletedRun) -> Fit | None:
        """The fit, if the run ends here. If not, the next stretch is made ready."""
        values, fit = run.draws.values, Fit(run)
        outlook = Outlook.of(values, self._targets)
        if outlook.values is values:
            fit.diagnostics = outlook.found
        if run.dead_ends:
            return fit
        old, chains = self._lengths, self._runner.chains
        spent = np.array([now.cycles - then.cycles for now, then in zip(run.ends, self._tuned, strict=True)])
        if outlook.found.converged and fit.diagnostics.converged:
            return None if self._goes_into_tails(fit, spent.max()) else fit
        if outlook.found.converged:
            outlook = Outlook.of_verdict(values, fit.diagnostics)
        ess = outlook.found.min_ess
        settling = outlook.growth > _SPOILT and outlook.settling
        longer = old.grown(1.0 if settling else outlook.growth, ess, self._targets, len(chains))
        if reason := self._hopeless(outlook, spent.max()) or self._capped(outlook, spent.max(), longer):
            self._run = replace(run, gave_up=reason)
            return Fit(self._run)
        if not self._checkpoint and not memory.fits((len(chains), longer.rows, values.shape[2])):
            longer = longer.thinned_to(KEPT)
        promised = np.dot(spent, [chain.rate for chain in chains])
        if settling or (outlook.growth > _NEGLIGIBLE and not promised < _DISAPPOINTMENT * ess):
            self._tune_again(longer)
        else:
            self._lengthen(longer)
        if self._runner.progress:
            self._runner.progress.expected = self._lengths.warm_up + int(outlook.growth * old.sampling)
        return None

    def _goes_into_tails(self, fit: Fit, spent: float) -> bool:
        """A heavy tail is entered seldom, and has a share in the sd, so it gets whatever time nobody will notice."""
        values, looks = fit.run.draws.values, len(self._lengths.looks) + 1
        spent += _LOOKING * looks * values[0].size
        growth = min(FOR_TAILS / spent, MOST_ITERATIONS / self._lengths.sampling)
        if growth < 2 or not has_heavy_tails(values, fit.diagnostics):
            return False
        self._lengthen(self._lengths.grown(growth, fit.diagnostics.min_ess, self._targets, len(self._runner.chains)))
        return True

    def _hopeless(self, outlook: Outlook, spent: float) -> str:
        """Why no longer run would do, if that is plain. Until a run is noticeable, it may as well go on."""
        lengths = self._lengths
        if spent < NOTICEABLE and lengths.sampling < _STALLED_AFTER * KEPT:
            return ""
        if lengths.least_ess_when(_APART_AFTER) >= 0 and outlook.apart:
            return f"The run stopped early, because the chains disagree, each keeping to a place of its own: {_LOOK}"
        if lengths.least_ess_when(_STALLED_AFTER) >= 0 and outlook.found.min_ess < 2 * min(x for _, x in lengths.looks):
            return f"The run stopped early, as {lengths.sampling:,} iterations have not made the ESS grow: {_LOOK}"
        return ""

    def _capped(self, outlook: Outlook, spent: float, longer: Lengths) -> str:
        """The cap's words, if it is met. It never shortens a stretch, so lifting it changes none of the draws."""
        flat = outlook.found.min_ess <= self._lengths.least_ess_when(4)
        too_costly = spent > PATIENCE and (flat or spent * outlook.growth > MOST_CYCLES)
        if self._runner.deadline < math.inf or not (too_costly or longer.sampling > MOST_ITERATIONS):
            return ""
        return f"The run hit its cap on work after {self._lengths.sampling:,} iterations: give max_time to go on."

    def _lengthen(self, longer: Lengths) -> None:
        """Keep the draws, in a record with room for more."""
        assert self._run
        old, reached = self._run.record, max(self._runner.iterations)
        end = max(reached, old.origin + longer.sampling)
        shape = len(old.values), (end - old.origin) // longer.thin, width(old.variables)
        kept = self._checkpoint
        values = kept.new_draws(old.origin, shape, end) if kept else memory.allocate(shape, longer.thin)
        record = old.moved_to(values, longer.thin, reached)
        self._run, self._lengths, self._earlier = replace(self._run, record=record), longer, None

    def _tune_again(self, longer: Lengths) -> None:
        """The draws so far become burn-in, and tuning carries on for half as long as they took."""
        chains = self._runner.chains
        earlier, warm_up = self._so_far(), chains[0].iteration + self._lengths.sampling // 2
        self._earlier, self._run = earlier, None
        chains[:] = [thawed(chain, tuned) for chain, tuned in zip(chains, self._tuned, strict=True)]
        self._lengths, self._tuned = replace(longer, warm_up=warm_up), []
