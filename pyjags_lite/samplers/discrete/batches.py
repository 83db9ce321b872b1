"""Redraw the hidden states of animals that totals tie together, a batch of animals at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...kernels.emit import Kernel
from ...native.builder import Value, Variable, loop, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Fields
from ...native.jit import STATE, Call
from ...plates.steps import Stage
from ...plates.tables import number
from ...posterior.density import Posterior
from ..update import Mover, Update, accepts
from .marginalise import SummedOut

_BATCHES = 16  # so a proposal moves a total by about a quarter of its spread, however many animals there are


@Driver
def _redraw(s: Fields) -> Value:
    gather(s.before, s.addresses)
    s.propose()
    gather(s.proposed, s.addresses)
    scatter(s.before, s.addresses)
    now = Variable(s.left_aside())
    with loop(s.bounds.size - 1) as batch:
        with loop(s.bounds[batch], s.bounds[batch + 1]) as k:
            STATE[s.addresses[k]] = s.proposed[k]
        there = s.left_aside()
        with when(moved := accepts(there - now.value)):
            now.value = there
        with when(~moved), loop(s.bounds[batch], s.bounds[batch + 1]) as k:
            STATE[s.addresses[k]] = s.before[k]
    return s.cost


class BatchProposals(Update):
    """One draw of the untied animals proposes a whole history for each. A batch is accepted on the terms `left_aside`.

    A move of one node would work through every animal that reads the total, so its sweep would take quadratic time.
    """

    method, reason = "forward filtering in batches", "totals tie these small groups together"

    def __init__(self, posterior: Posterior, untied: SummedOut, left_aside: Sequence[Stage]) -> None:
        self._posterior, self.untied, self.left_aside = posterior, untied, left_aside
        self.batch = number(number(untied.pieces)[0] % _BATCHES)[0]
        self.addresses = untied.addresses

    @cached_property
    def correction(self) -> Kernel:
        return Kernel(self._posterior.fuser.arrange([], self.left_aside))

    def mover(self) -> Mover:
        bounds, size = np.append(0, np.cumsum(np.bincount(self.batch))), len(self.addresses)
        call = _redraw(
            propose=self.untied.kernel.call, left_aside=self.correction.call, bounds=bounds,
            addresses=self.addresses[np.argsort(self.batch, kind="stable")], before=np.zeros(size),
            proposed=np.zeros(size), cost=self.untied.kernel.cost + len(bounds) * self.correction.cost + 6.0 * size,
        )  # fmt: skip
        return _Batches(call, self)


class _Batches(Mover):
    def __init__(self, call: Call, update: BatchProposals) -> None:
        self._update, self._entered = update, np.zeros(1, dtype=bool)
        super().__init__(call, entered=self._entered)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """At first, draw every animal as if none were there but those seen, which is how the totals are predicted.

        Starting values may use up an augmented pool, and that is a trap, in which nobody can fail to be recruited.
        """
        update, first, self._entered[0] = self._update, not self._entered[0], True
        if first:
            before = state[update.addresses]
            update.untied.kernel.call(state, rng)
            if not np.isfinite(update.correction.call(state)):
                state[update.addresses] = before
