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
from ...native import elementary
from ...native.builder import Value, Variable, cast, larger, leave_if, loop, return_if, select, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.external import uniform
from ...native.jit import STATE
from ...posterior.coordinates import Coordinates
from ...posterior.density import Posterior, unknowns_of
from .. import options
from ..exact.gaussian import GaussianBlock, factorise, move_factorised
from ..update import Mover, Update, accepts
from . import mixture

_KEPT_POINTS = 2000
# A proposal is rejected if elimination shrinks a pivot by more than this. So that this cuts off next to nothing, the
# plan is dropped if warm-up ever comes within two digits of it.
_MOST_CANCELLATION = 1e13


class Progress(Record):
    log_density: Number
    proposal_density: Number
    independent_share: Number = 0.3  # the other moves are a random walk
    cancellation: Number
    worst_cancellation: Number
    windows: Number
    points: Number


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
        self._transform, self.block = update.coordinates.transform, update.block.conditional
        self.density: Function = update.density.call
        self.constrain: Function = update.coordinates.constrain.call
        self.unconstrain: Function = update.coordinates.unconstrain.call
        self.free: Integers = self._transform.free[: self._transform.size]
        self.unknowns: Integers = update.addresses
        self.cost = self.block.cost + update.density.cost + 5.0 * len(self.unknowns) + 300.0 + 40.0 * len(self.free)
        self.mixture, self.progress = mixture.Mixture(len(self.free)), Progress()
        self.position: Floats = np.zeros(len(self.free))
        self.points: Floats = np.zeros((_KEPT_POINTS, len(self.free)))
        self.backup: Floats = np.zeros(len(self.unknowns))
        self.diagonal: Floats = np.zeros(len(self.block.addresses))
        self.invalid: Integers = np.zeros(1, dtype=np.int64)
        self.marginal: Function = _marginal(self)
        self._locate = _locate(self)
        own = {
            "progress": self.progress.cells,
            "position": self.position,
            "points": self.points,
            "invalid": self.invalid,
        }
        super().__init__(_move(self), **self.mixture.arrays, **own)

    @property
    def window(self) -> int | None:
        return next(iter(options.MIXTURE_WINDOWS[int(self.progress.windows) :]), None)

    @property
    def sound(self) -> bool:
        return bool(self.progress.worst_cancellation < _MOST_CANCELLATION / 100)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self._locate(state)
        if self.progress.independent_share == Progress().independent_share:
            self.mixture.centre_on(self.position, self._widths(state.copy()))
            self._locate(state)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        progress = self.progress
        progress.windows += 1
        if self.mixture.fit(self.points[: int(progress.points)]):
            progress.independent_share = min(0.95, progress.independent_share + 0.28)
        self.enter(state, rng)

    def _widths(self, state: np.ndarray) -> np.ndarray:
        """Along each coordinate, the distance over which the density curves as much as a normal's does in one sd."""

        def fall(offset: np.ndarray) -> float:
            state[self.free] = self.position + offset
            return self.progress.log_density - self.marginal(state)

        widths = np.where(self._transform.curved, 1.0, 2.0**20)
        for k, axis in enumerate(np.eye(len(widths))):
            while widths[k] > 1e-12 and not fall(widths[k] * axis) + fall(-widths[k] * axis) < 2.0:
                widths[k] /= 2
        return widths


@Driver
def _marginal(s: CollapsedMover, counting: Value) -> float:
    """The log density of the free coordinates. It leaves their unknowns in the state, and the block factorised.

    Two things can cost it its digits, and it is NaN rather than wrong. The density here and the integral's excess over
    it cancel if the block is very improbable, so the block then goes to its conditional mean first. And a pivot cancels
    if a huge precision swamps a small one, which nothing mends.
    """
    s.constrain()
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
        s.progress.cancellation = cancellation.value
        leave_if(~((cancellation.value < _MOST_CANCELLATION) & (excess < math.inf)))
        return_if(excess < 1e7 + 100.0 * size, density + excess)
        move_factorised(s.block, draw=False)
    return math.nan


@Driver
def _move(s: CollapsedMover, tuning: Value) -> Number:
    point, now, independent = STATE + s.free[0], s.progress, uniform() < s.progress.independent_share
    with when(independent):
        mixture.draw(s.mixture, point)
    with when(~independent):
        mixture.walk(s.mixture, point, s.position)
    gather(s.backup, s.unknowns)
    log_density, density = s.marginal(1), mixture.density(s.mixture, point)
    accepted = accepts(
        log_density - now.log_density + elementary.log(select(independent, now.proposal_density / density, 1.0))
    )
    with when(accepted):
        now.log_density, now.proposal_density = log_density, density
        now.worst_cancellation = larger(now.worst_cancellation, now.cancellation)
        gather(s.position, s.free)
        move_factorised(s.block)
    with when(~accepted):
        scatter(s.backup, s.unknowns)
    with when(tuning != 0):
        with loop(s.free.size) as k:
            s.points[cast(now.points, "i") % _KEPT_POINTS * s.free.size + k] = s.position[k]
        now.points += 1.0
    return s.cost


@Driver
def _locate(s: CollapsedMover) -> None:
    """Take up the unknowns as they stand."""
    gather(s.backup, s.unknowns)
    s.unconstrain()
    gather(s.position, s.free)
    log_density, now = s.marginal(), s.progress
    now.log_density = select(log_density < math.inf, log_density, -1e300)
    now.worst_cancellation = select(log_density < math.inf, now.worst_cancellation, math.inf)
    now.proposal_density = mixture.density(s.mixture, s.position)
    scatter(s.backup, s.unknowns)
