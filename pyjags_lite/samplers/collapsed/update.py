"""Metropolis for the few unknowns above a normal block, with that block integrated out (Knorr-Held and Rue 2002).

Drawing a variance and its effects in turn is slow where the variance may be small. Here one factorisation gives the
marginal density of a proposal and, if that is accepted, the block's new draw.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...native.builder import Value, Variable, larger, leave_if, loop, return_if, select, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.jit import STATE
from ...posterior.coordinates import Coordinates
from ...posterior.density import Posterior, unknowns_of
from ..exact.gaussian import GaussianBlock, factorise, move_factorised
from ..update import Mover, Update
from .walker import Walker, step, take_up

# A proposal is rejected if elimination shrinks a pivot by more than this. So that this cuts off next to nothing, the
# plan is dropped if warm-up ever comes within two digits of it.
_MOST_CANCELLATION = 1e13


class Cancellation(Record):
    latest: Number
    worst: Number


class Collapsed(Update):
    """The `plates` and the `block` must be all the model's unknowns."""

    method = "collapsed Metropolis"
    reason = "a few unknowns lie above a normal block, which can be integrated out"

    def __init__(self, posterior: Posterior, plates: list[Nodes], block: GaussianBlock) -> None:
        self._posterior, self._plates, self.block, self.above = posterior, plates, block, unknowns_of(plates)
        self.addresses = np.concatenate([self.above, block.addresses])
        assert block.cholesky
        self.cost = block.cholesky.cost + 3 * posterior.cost + 5.0 * len(self.addresses) + 400.0

    def method_of(self, address: int) -> str:
        return self.method if address in self.above else self.block.method

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self._posterior, self._plates, self.block.addresses)

    @cached_property
    def density(self) -> Kernel:
        return Kernel(self.coordinates.density(self._posterior.terms))

    def mover(self) -> CollapsedMover:
        return CollapsedMover(self)


class CollapsedMover(Mover):
    def __init__(self, update: Collapsed) -> None:
        self.walker, self.block = Walker(update.coordinates), update.block.conditional
        self.density: Function = update.density.call
        self.unknowns: Integers = update.addresses
        self.cost = self.block.cost + update.density.cost + 5.0 * len(self.unknowns) + self.walker.cost
        self.cancellation = Cancellation()
        self.backup: Floats = np.zeros(len(self.unknowns))
        self.diagonal: Floats = np.zeros(len(self.block.addresses))
        self.invalid: Integers = np.zeros(1, dtype=np.int64)
        self.marginal: Function = _marginal(self)
        self._locate = _locate(self)
        super().__init__(_move(self), **self.walker.arrays, cancellation=self.cancellation.cells, invalid=self.invalid)

    @property
    def window(self) -> int | None:
        return self.walker.window

    @property
    def efficiency(self) -> float:
        """Half of what independent proposals give at this acceptance, once the mixture is fitted.

        A window that first finds a tail sticks there and scores badly, although the next fit covers that tail.
        """
        accepted = self.walker.acceptance * (self.walker.fitted and not self.window)
        return 0.5 * accepted / (2 - accepted)

    @property
    def sound(self) -> bool:
        return bool(self.cancellation.worst < _MOST_CANCELLATION / 100)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self._locate(state)
        if not self.walker.fitted:
            self.walker.centre(self.marginal, state.copy())
            self._locate(state)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        self.walker.learn()
        self.enter(state, rng)


@Driver
def _marginal(s: CollapsedMover, counting: Value) -> float:
    """The log density of the free coordinates. It leaves their unknowns in the state, and the block factorised.

    Two things can cost it its digits, and it is NaN rather than wrong. The density here and the integral's excess over
    it cancel if the block is very improbable, so the block then goes to its conditional mean first. And a pivot cancels
    if a huge precision swamps a small one, which nothing mends.
    """
    s.walker.constrain()
    factor, first, size = STATE + s.block.factor, s.block.cholesky.first, s.diagonal.size
    with loop(4):
        density, cancellation = s.density(), Variable(0.0)
        s.invalid[0] += (density != density) & (counting != 0)
        s.block.derivatives()
        with loop(size) as j:
            s.diagonal[j] = factor[first[j]]
        excess = factorise(s.block)
        with loop(size) as j:
            cancellation.value = larger(cancellation.value, s.diagonal[j] * factor[first[j]] * factor[first[j]])
        s.cancellation.latest = cancellation.value
        leave_if(~((cancellation.value < _MOST_CANCELLATION) & (excess < math.inf)))
        return_if(excess < 1e7 + 100.0 * size, density + excess)
        move_factorised(s.block, draw=False)
    return math.nan


@Driver
def _move(s: CollapsedMover, tuning: Value) -> Number:
    gather(s.backup, s.unknowns)
    accepted = step(s.walker, lambda: s.marginal(1), tuning)
    with when(accepted):
        s.cancellation.worst = larger(s.cancellation.worst, s.cancellation.latest)
        move_factorised(s.block)
    with when(~accepted):
        scatter(s.backup, s.unknowns)
    return s.cost


@Driver
def _locate(s: CollapsedMover) -> None:
    """Take up the unknowns as they stand."""
    gather(s.backup, s.unknowns)
    finite = take_up(s.walker, s.marginal)
    s.cancellation.worst = select(finite, s.cancellation.worst, math.inf)
    scatter(s.backup, s.unknowns)
