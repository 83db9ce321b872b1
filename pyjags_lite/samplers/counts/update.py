"""The update that moves counts with their rates: pass to real numbers, take a Hamiltonian move, and pass back.

The three steps read the same backwards, so they make one proposal. It is accepted on the weights of the two passages,
and on whatever the true density has that the relaxed one lacks, which keeps the posterior exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ...expr import const, load, require
from ...kernels.emit import Kernel
from ...native.builder import Value, Variable, loop, select, when
from ...native.cells import RowByRow, gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.jit import Call, Calls
from ...plates.steps import Stage
from ...posterior.density import Posterior
from ...posterior.target import Target
from .. import options
from ..hmc.adaptation import HMCMover
from ..hmc.approximation import Approximation
from ..hmc.workspace import Workspace
from ..update import Marginalised, Mover, Update, accepts
from .curvature import HessianApproximation
from .lattice import Passage, blankets_for
from .relaxed import Relaxed

_MOVING = 2  # times the cost of its passages that a proposal spends between them
_HOPELESS = 25  # rejections in a row, which show that too many counts are too small to pass for real numbers


class RelaxedCounts(Update):
    """`target` is that of the relaxed posterior, without the nodes that are `left_out`, which are drawn again."""

    method = "NUTS through real numbers"
    reason = "counts are tied to each other and to their rates"

    def __init__(self, posterior: Posterior, relaxed: Relaxed, target: Target, left_out: Marginalised | None) -> None:
        self.posterior, self.relaxed, self.target, self.left_out = posterior, relaxed, target, left_out
        space, counts = posterior.space, relaxed.counts
        continuous = np.setdiff1d(target.addresses, relaxed.coordinates)
        self.addresses = np.concatenate([counts, continuous, *(x.addresses for x in [left_out] if x)])
        self.blankets = blankets_for(relaxed)
        self.entry = Kernel(posterior.fuser.arrange([relaxed.entry]))
        self.exit = Kernel(relaxed.fuser.arrange([relaxed.exit]))
        # The terms take the counts' ranges for granted.
        inside = (load(counts) >= const(space.lower[counts])) & (load(counts) <= const(space.upper[counts]))
        terms = relaxed.fuser.terms([Stage.summing(len(counts), require(inside)), *relaxed.correction])
        self.correction = Kernel(relaxed.fuser.arrange([], [term.stage for term in terms]))

    def method_of(self, address: int) -> str:
        summed = self.left_out and address in self.left_out.addresses
        return "summed out for a joint proposal" if summed else self.method

    def mover(self) -> Mover:
        return RelaxedMover(self)


class Proposal:
    """One chain's `call`, around some `repeats` of a `move` that is reversible for the relaxed posterior."""

    def __init__(self, update: RelaxedCounts, passage: Passage, move: Call) -> None:
        self.passage = passage
        self.move: Function = move
        self.repeats: Integers = np.ones(1, dtype=np.int64)
        self.entry: Function = update.entry.call
        self.exit: Function = update.exit.call
        self.redraws: Function = Calls(x.kernel.call for x in [update.left_out] if x)
        self.correction: Function = update.correction.call
        self.addresses: Integers = update.addresses
        self.backup: Floats = np.zeros(len(update.addresses))
        self.rejected: Integers = np.zeros(1, dtype=np.int64)  # in a row
        self.lenient: Integers = np.ones(1, dtype=np.int64)  # 1 while tuning may pass over the test
        redraw = update.left_out.kernel.cost if update.left_out else 0.0
        self.cost: Number = 2.0 * update.correction.cost + redraw
        self.call = _propose(self)


@Driver
def _propose(s: Proposal, tuning: Value) -> Number:
    gather(s.backup, s.addresses)
    s.entry()
    log_ratio, cycles = Variable(-s.correction()), Variable(s.cost)
    log_ratio.value += s.passage.call(0)
    with when(abs(log_ratio.value) < math.inf):
        with loop(s.repeats[0]):
            cycles.value += s.move(tuning)
        with s.redraws.each() as redraw:
            redraw()
        log_ratio.value += s.passage.call(1)
    with when(abs(log_ratio.value) < math.inf):
        s.exit()
        log_ratio.value += s.correction()
    accepted = accepts(log_ratio.value)
    s.rejected[0] = select(accepted, 0, s.rejected[0] + 1)
    lenient = (tuning != 0) & (s.lenient[0] != 0) & (abs(log_ratio.value) < math.inf)
    with when(~accepted & ~lenient):
        scatter(s.backup, s.addresses)
    return cycles.value + 2.0 * s.passage.cost[0]


class RelaxedMover(HMCMover):
    """It tunes on the relaxed posterior, from real numbers near the counts that the chain has had."""

    def __init__(self, update: RelaxedCounts) -> None:
        self._update, self._passage = update, Passage(update.relaxed, update.blankets)
        super().__init__(update.target, False, self._wrap)
        self.saved |= {name: getattr(self._proposal, name) for name in ("rejected", "lenient", "repeats")}
        self.saved |= self._passage.arrays

    def _approximate(self, target: Target, space: Workspace) -> Approximation:
        return HessianApproximation(target, space)

    def _wrap(self, move: Call) -> Call:
        self._proposal = Proposal(self._update, self._passage, move)
        return self._proposal.call

    @property
    def kernels(self) -> Sequence[int]:
        return (0,)

    def use(self, kernel: int) -> None:
        """Once tuned, it takes several short trajectories between passages.

        A rate that thousands of counts follow moves only as far as their momenta let it, so it gains more from new
        momenta than from NUTS's long trajectories.
        """
        super().use(0 if self.window else 2)
        if not self.window:
            move, passages = self._space.settings.steps * self._target.gradient_cost, 2 * self._passage.cost[0]
            self._proposal.repeats[0] = math.ceil(_MOVING * passages / move)

    @property
    def sound(self) -> bool:
        return bool(self._proposal.rejected[0] < _HOPELESS)

    def describe(self) -> str:
        return f"{super().describe()}, through real numbers"

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        with self._relaxed(np.zeros((0, len(self._update.posterior.unknowns))), state, rng):
            super().enter(state, rng)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        with self._relaxed(history, state, rng) as real:
            super().learn(real, state, rng)
        self._passage.learn()
        # Repeated draws would shrink the metric. Its last window is exact, since the contest scores that.
        self._proposal.lenient[0] = self._schedule.stage < len(options.METRIC_WINDOWS) - 1

    @contextmanager
    def _relaxed(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Gives the history in real numbers, and puts the state into them. If tuning climbs, the counts follow it."""
        update, passage, unknowns = self._update, self._passage.call, self._update.posterior.unknowns
        before = state[unknowns]
        replay = RowByRow([update.entry.call, passage], unknowns, update.relaxed.unknowns)
        real = replay(np.vstack([history, before]), state, rng)[1]
        yield real[:-1]
        if (state[update.relaxed.unknowns] != real[-1]).any():
            passed = math.isfinite(passage(state, rng, 1))
            update.exit.call(state)
            if not (passed and math.isfinite(update.correction.call(state))):
                state[unknowns] = before
