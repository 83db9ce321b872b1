"""The contest by which warm-up chooses a plan and its kernel: the most effective draws a counted cycle win."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..diagnostics import MIN_ESS
from ..native.driver import Number, Record
from . import options
from .plan import Candidate
from .update import Mover

_MOST_KERNELS = 3


class Standing(Record):
    """What is known of one plan."""

    windows: Number
    spent: Number  # cycles
    cycles: Number  # an iteration, in its last window
    learning: Number  # 1 while its movers ask for more windows
    tuned: Number  # 1 once they do not, and all their kernels have been scored


class Turn(Record):
    """The plan in use."""

    plan: Number
    kernel: Number
    encores: Number  # windows since the contest was decided
    wanted: Number  # the effective draws at which the run will stop, or 0 if that is not known


class Contest:
    """Plans take turns in order, each tuning itself and then trying its kernels. `arrays` hold all that it knows.

    For each plan and kernel, `scores` are effective draws a cycle, and `draws` are those behind the last score:
    infinity if it is known without a trial.
    """

    def __init__(self, candidates: Sequence[Candidate], density_cost: float) -> None:
        self._candidates, self._first_allowance = candidates, options.HEALTHY_WARM_UP * density_cost
        table = np.tile(Standing().cells, (len(candidates), 1))
        self.standings, self.turn = [Standing(row) for row in table], Turn()
        self.scores, self.draws = np.full((2, len(candidates), _MOST_KERNELS), np.nan)
        self.arrays = {"standings": table, "turn": self.turn.cells, "scores": self.scores, "draws": self.draws}

    @property
    def plan(self) -> int:
        return int(self.turn.plan)

    @property
    def decided(self) -> bool:
        return self.turn.encores > 0

    def window(self, movers: Sequence[Mover]) -> int:
        """The iterations for which the plan in use should run before it is next scored."""
        standing = self.standings[self.plan]
        if asked := [mover.window for mover in movers if mover.window]:
            return max(asked)
        if self.decided:
            return options.TRIAL * 2 ** min(int(self.turn.encores), 6)
        trial = self._candidates[self.plan].trial
        if not standing.windows:
            return options.FIRST_WINDOW * trial // options.TRIAL
        affordable = max(options.LEAST_ALLOWANCE, self._rival_run(self.plan)) / standing.cycles
        if (best := self._rates.max()) > 0:  # a trial must not cost more than it can gain
            worthwhile = max(options.LEAST_ALLOWANCE, options.TRIAL_SHARE * MIN_ESS / best) / standing.cycles
            affordable = min(affordable, max(worthwhile, options.SHORT_TRIAL))
        return int(np.clip(affordable, options.FIRST_WINDOW, trial))

    def record(self, movers: Sequence[Mover], rate: float, iterations: float, cycles: float, tuning: bool) -> None:
        """Score a window, in which the movers may still have been `tuning`, and decide what runs next."""
        standing, scores, kernel = self.standings[self.plan], self.scores[self.plan], int(self.turn.kernel)
        if tuning:
            scores[1:] = np.nan
        if standing.windows:
            scores[kernel] = rate if tuning or not scores[kernel] > 0 else math.sqrt(rate * scores[kernel])
            self.draws[self.plan, kernel] = math.inf if any(mover.efficiency for mover in movers) else rate * cycles
        standing.windows, standing.spent, standing.cycles = (
            standing.windows + 1,
            standing.spent + cycles,
            cycles / iterations,
        )
        untried = [k for mover in movers for k in mover.kernels if np.isnan(scores[k])]
        standing.learning, plans = any(mover.window for mover in movers), range(len(self.scores))
        # A window of tuning is too noisy a score for a plan to lose its place by.
        doubted = tuning and (self.plan != self._leader or any(map(self._worth_compiling, plans)))
        standing.tuned = not standing.learning and not untried and not doubted
        if not all(mover.sound for mover in movers):
            scores[:], standing.tuned = -1.0, True
        waiting = [plan for plan in plans if self._worth_compiling(plan) or self._worth_tuning(plan)]
        plan = self.plan if self.plan in waiting else waiting[0] if waiting else self._leader
        if plan == self.plan and not standing.tuned:
            self.turn.kernel = 0 if standing.learning or not untried else untried[0]
        else:
            self.turn.plan, self.turn.kernel = plan, self._best_kernel(plan)
        self.turn.encores = self.turn.encores + 1 if not waiting and self.standings[plan].tuned else 0

    def end(self) -> None:
        """Settle on the best so far."""
        if any(standing.tuned for standing in self.standings):
            self.turn.plan = self._leader
        self.turn.kernel = self._best_kernel(self.plan)

    @property
    def _believed(self) -> np.ndarray:
        """The scores, marked down where they rest on so few draws that a cheap plan could get them by drifting."""
        return self.scores * np.where(self.scores > 0, np.fmin(1.0, self.draws / options.TELLING_DRAWS), 1.0)

    @property
    def _rates(self) -> np.ndarray:
        return np.fmax.reduce(self._believed, axis=1, initial=-math.inf)

    @property
    def _leader(self) -> int:
        return int(np.argmax(self._rates))

    def _best_kernel(self, plan: int) -> int:
        return int(np.argmax(np.nan_to_num(self._believed[plan]))) if self.standings[plan].tuned else 0

    def _presumed(self, plan: int) -> float:
        """The cycles that its rivals are presumed to need for an effective draw, unless it stands still."""
        return self._candidates[plan].enough if self._rates[plan] else 0.0

    def _rival_run(self, plan: int) -> float:
        """The cycles of a whole run by its best rival."""
        if (rival := np.delete(self._rates, plan).max(initial=-math.inf)) == -math.inf:
            return max(self._first_allowance, MIN_ESS * self._presumed(plan))
        return MIN_ESS / rival if rival > 0 else math.inf

    def _worth_compiling(self, plan: int) -> bool:
        """Whether a plan is untried, and could beat the leader."""
        best, leader = max(self._rates.max(), 0.0), self._leader
        nearly_done = 0 < self.turn.wanted < best * options.COMPILING  # sooner than a rival could be compiled
        nearly_done &= best * self.standings[leader].cycles > options.WELL_MIXED
        least = max(self._candidates[plan].least_cycles * options.MARGIN, self._presumed(leader))
        return bool(not self.standings[plan].windows and not nearly_done and least * best < 1)

    def _worth_tuning(self, plan: int) -> bool:
        """Whether a plan's turn is unfinished, and has cost less than a whole run of its best rival.

        One that trails while it learns, with no presumption in its favour, gets only a share of the run that the
        leader seems to need. If the leader only drifts, longer windows show that, and the share grows.
        """
        standing, own, best = self.standings[plan], self._rates[plan], self._rates.max()
        if not standing.windows or standing.tuned:
            return False
        allowance = self._rival_run(plan)
        if standing.learning and 0 <= own < best and not self._candidates[plan].enough:
            seeming_run, trial = MIN_ESS / np.nanmax(self.scores[self._leader]), options.TRIAL * standing.cycles
            allowance = max(own / best, options.TRAILING_SHARE) * seeming_run - trial
        return bool(standing.spent < max(allowance, options.LEAST_ALLOWANCE))
