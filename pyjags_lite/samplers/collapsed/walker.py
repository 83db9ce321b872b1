"""Metropolis moves in a few free coordinates, for a density that is costly and has no gradient."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...native import elementary
from ...native.builder import Value, cast, loop, select, when
from ...native.cells import gather
from ...native.driver import Floats, Function, Integers, Number, Record
from ...native.external import uniform
from ...native.jit import STATE
from ...posterior.coordinates import Coordinates
from .. import options
from ..update import accepts
from . import mixture

_KEPT_POINTS = 2000
Density = Callable[[np.ndarray], float]  # the log density of the free coordinates in a state


class Progress(Record):
    log_density: Number
    proposal_density: Number
    independent_share: Number = 0.3  # the other moves are a random walk
    windows: Number
    points: Number


class Walker:
    """One chain's `position`, and the proposals that it fits to its own `points`."""

    def __init__(self, coordinates: Coordinates) -> None:
        size, self.curved = coordinates.transform.size, coordinates.transform.curved
        self.constrain: Function = coordinates.constrain.call
        self.unconstrain: Function = coordinates.unconstrain.call
        self.free: Integers = coordinates.transform.free[:size]
        self.mixture, self.progress, self.cost = mixture.Mixture(size), Progress(), 300.0 + 40.0 * size
        self.position: Floats = np.zeros(size)
        self.points: Floats = np.zeros((_KEPT_POINTS, size))
        own = {"progress": self.progress.cells, "position": self.position, "points": self.points}
        self.arrays = self.mixture.arrays | own

    @property
    def window(self) -> int | None:
        return next(iter(options.MIXTURE_WINDOWS[int(self.progress.windows) :]), None)

    @property
    def fitted(self) -> bool:
        return bool(self.progress.independent_share != Progress().independent_share)

    @property
    def acceptance(self) -> float:
        """The share of the kept points that differ from the one before."""
        points = self.points[: int(self.progress.points), 0]
        return float((np.diff(points) != 0).mean()) if len(points) > 1 else 0.0

    def learn(self) -> None:
        """Fit the proposals at the end of a window. `take_up` must follow."""
        progress = self.progress
        progress.windows += 1
        if self.mixture.fit(self.points[: int(progress.points)]):
            progress.independent_share = min(0.95, progress.independent_share + 0.28)

    def centre(self, density: Density, state: np.ndarray) -> np.ndarray:
        """Propose around the position, and return how widely.

        Along each coordinate, that is the distance over which the density curves as much as a normal's does in one sd.
        """

        def fall(offset: np.ndarray) -> float:
            state[self.free] = self.position + offset
            return self.progress.log_density - density(state)

        widths = np.where(self.curved, 1.0, 2.0**20)
        for k, axis in enumerate(np.eye(len(widths))):
            while widths[k] > 1e-12 and not fall(widths[k] * axis) + fall(-widths[k] * axis) < 2.0:
                widths[k] /= 2
        self.mixture.centre_on(self.position, widths)
        return widths


def step(s: Walker, density: Callable[[], Value], tuning: Value) -> Value:
    """Staged: put a proposal into the free cells, and return whether it is accepted."""
    point, now, independent = STATE + s.free[0], s.progress, uniform() < s.progress.independent_share
    with when(independent):
        mixture.draw(s.mixture, point)
    with when(~independent):
        mixture.walk(s.mixture, point, s.position)
    log_density, proposal = density(), mixture.density(s.mixture, point)
    accepted = accepts(
        log_density - now.log_density + elementary.log(select(independent, now.proposal_density / proposal, 1.0))
    )
    with when(accepted):
        now.log_density, now.proposal_density = log_density, proposal
        gather(s.position, s.free)
    with when(tuning != 0):
        with loop(s.free.size) as k:
            s.points[cast(now.points, "i") % _KEPT_POINTS * s.free.size + k] = s.position[k]
        now.points += 1.0
    return accepted


def take_up(s: Walker, density: Callable[[], Value]) -> Value:
    """Staged: start from the unknowns as they stand. Returns whether the density could be computed there."""
    s.unconstrain()
    gather(s.position, s.free)
    log_density = density()
    s.progress.log_density = select(log_density < math.inf, log_density, -1e300)
    s.progress.proposal_density = mixture.density(s.mixture, s.position)
    return log_density < math.inf
