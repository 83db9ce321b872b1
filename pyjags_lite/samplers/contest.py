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
    tuned: Number  # 1 once its movers are, and all their kernels have been scored


class Turn(Record):
    """The plan in use."""

    plan: Number
    kernel: Number
    encores: Number  # windows since the contest was decided
    wanted: Number  # the effective draws at which the run will stop, or 0 if that is not known


class Contest:
    """Plans take turns in order, each tuning itself and then trying its kernels. `arrays` hold all that it knows.

    A turn ends early once the plan has cost more than a whole run of its best rival would.
    """

    def __init__(self, candidates: Sequence[Candidate], density_cost: float) -> None:
        self._candidates, self._first_allowance = candidates, options.HEALTHY_WARM_UP * density_cost
        table = np.tile(Standing().cells, (len(candidates), 1))
        self.standings, self.turn = [Standing(row) for row in table], Turn()
        self.scores = np.full((len(candidates), _MOST_KERNELS), np.nan)
        self.arrays = {"standings": table, "turn": self.turn.cells, "scores": self.scores}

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
        affordable = self._allowance(self.plan) / standing.cycles if standing.windows else 0
        if standing.windows and (best := self._rates.max()) > 0:  # a trial must not cost more than it can gain
            worthwhile = max(options.LEAST_ALLOWANCE, options.TRIAL_SHARE * MIN_ESS / best) / standing.cycles
            affordable = min(affordable, max(worthwhile, options.SHORT_TRIAL))
        return int(np.clip(affordable, options.FIRST_WINDOW, options.TRIAL))

    def record(self, movers: Sequence[Mover], rate: float, iterations: float, cycles: float, tuning: bool) -> None:
        """Score a window, in which the movers may still have been `tuning`, and decide what runs next."""
        standing, scores, kernel = self.standings[self.plan], self.scores[self.plan], int(self.turn.kernel)
        if self._candidates[0].enough:  # beside such a costly plan, a cheap one must not win by merely drifting
            rate *= min(1.0, rate * cycles / options.TELLING_DRAWS)
        if tuning:
            scores[1:] = np.nan
        if standing.windows:
            scores[kernel] = rate if tuning or not scores[kernel] > 0 else math.sqrt(rate * scores[kernel])
        standing.windows, standing.spent, standing.cycles = (
            standing.windows + 1,
            standing.spent + cycles,
            cycles / iterations,
        )
        untried = [k for mover in movers for k in mover.kernels if np.isnan(scores[k])]
        learning = any(mover.window for mover in movers)
        # A short window of tuning is too noisy to be the only score of a plan that usually needs no rival.
        doubted = tuning and (enough := self._candidates[self.plan].enough) and rate * enough < 1
        standing.tuned = not learning and not untried and not doubted
        if not all(mover.sound for mover in movers):
            scores[:], standing.tuned = -1.0, True
        waiting = [plan for plan in range(len(self.scores)) if self._deserves_a_turn(plan)]
        plan = self.plan if self.plan in waiting else waiting[0] if waiting else self._leader
        if plan == self.plan and not standing.tuned:
            self.turn.kernel = 0 if learning or not untried else untried[0]
        else:
            self.turn.plan, self.turn.kernel = plan, self._best_kernel(plan)
        self.turn.encores = self.turn.encores + 1 if not waiting and self.standings[plan].tuned else 0

    def end(self) -> None:
        """Settle on the best so far."""
        if any(standing.tuned for standing in self.standings):
            self.turn.plan = self._leader
        self.turn.kernel = self._best_kernel(self.plan)

    @property
    def _rates(self) -> np.ndarray:
        return np.fmax.reduce(self.scores, axis=1, initial=-math.inf)

    @property
    def _leader(self) -> int:
        return int(np.argmax(self._rates))

    def _best_kernel(self, plan: int) -> int:
        return int(np.argmax(np.nan_to_num(self.scores[plan]))) if self.standings[plan].tuned else 0

    def _allowance(self, plan: int) -> float:
        rival = np.delete(self._rates, plan).max(initial=-math.inf)
        stuck = self._rates[plan] == 0
        first = max(self._first_allowance, 0.0 if stuck else MIN_ESS * self._candidates[plan].enough)
        whole_run = first if rival == -math.inf else MIN_ESS / rival if rival > 0 else math.inf
        return max(options.LEAST_ALLOWANCE, whole_run)

    def _deserves_a_turn(self, plan: int) -> bool:
        standing = self.standings[plan]
        if not standing.windows:
            best = max(self._rates.max(), 0.0)
            nearly_done = 0 < self.turn.wanted < best * options.COMPILING  # sooner than a rival could be compiled
            nearly_done &= best * self.standings[self._leader].cycles > options.WELL_MIXED
            nearly_done |= best * self._candidates[self._leader].enough > 1
            return bool(not nearly_done and self._candidates[plan].least_cycles * options.MARGIN * best < 1)
        return not standing.tuned and bool(standing.spent < self._allowance(plan))
