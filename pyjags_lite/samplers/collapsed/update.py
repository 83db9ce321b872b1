"""Metropolis for the few unknowns above a normal block, with that block integrated out (Knorr-Held and Rue 2002).

Drawing a variance and its effects in turn is slow where the variance may be small. Here one factorisation gives the
marginal density of a proposal and, if that is accepted, the block's new draw.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...native import elementary
from ...native.builder import Value, Variable, larger, leave_if, loop, return_if, select, when
from ...native.external import random, uniform
from ...native.jit import FIRST, STATE, Driver, Fields
from ...posterior.coordinates import Coordinates
from ...posterior.density import Posterior, unknowns_of
from ..exact.gaussian import GaussianBlock, factorise, move_factorised
from ..update import Mover, Update
from . import mixture

MOST_COORDINATES = 6  # beyond this, independent proposals are seldom accepted
_WINDOWS = (40, 100, 240, 400)
_JUMP_SHARES = (0.3, 0.6, 0.85, 0.95)  # after so many fits; the other moves are a random walk
_KEPT_POINTS = 2000
# Factors by which elimination may shrink a pivot. A proposal beyond the second is rejected. So that this cuts off
# next to nothing, the plan is dropped if warm-up ever goes beyond the first.
_DOUBTFUL_CANCELLATION, _HOPELESS_CANCELLATION = 1e11, 1e13
_MOST_EXCESS, _MOST_RECENTRINGS = 1e7, 4

# The numbers in `now`, and those in `progress`.
HEIGHT, PROPOSAL_DENSITY, JUMP_SHARE, CANCELLATION, WORST_CANCELLATION = range(5)
WINDOWS, FITS, POINTS = range(3)


@Driver
def _marginal(s: Fields) -> Any:
    """The log density of the free coordinates. It leaves their unknowns in the state, and the block factorised.

    Two things can cost it its digits, and it is NaN rather than wrong. The density here and the integral's excess over
    it cancel if the block is very improbable, so the block then goes to its conditional mean first. And a pivot cancels
    if a huge precision swamps a small one, which nothing mends.
    """
    s.constrain()
    with loop(_MOST_RECENTRINGS):
        density = s.density()
        s.invalid[0] += (density != density) & (FIRST != 0)
        s.derivatives()
        factor, cancellation = STATE + s.factor, Variable(0.0)
        with loop(s.size) as j:
            s.diagonal[j] = factor[s.first[j]]
        excess = factorise(s)
        with loop(s.size) as j:
            cancellation.value = larger(cancellation.value, s.diagonal[j] * factor[s.first[j]] * factor[s.first[j]])
        s.now[CANCELLATION] = cancellation.value
        leave_if(~((cancellation.value < _HOPELESS_CANCELLATION) & (excess < math.inf)))
        return_if(excess < _MOST_EXCESS + 100.0 * s.size, density + excess)
        move_factorised(s, draw=False)
    return math.nan


def _back_up(s: Fields) -> None:
    with loop(s.count) as k:
        s.backup[k] = STATE[s.unknowns[k]]


def _restore(s: Fields) -> None:
    with loop(s.count) as k:
        STATE[s.unknowns[k]] = s.backup[k]


def _copy(target: Any, source: Any, count: Value) -> None:
    with loop(count) as k:
        target[k] = source[k]


@Driver
def _move(s: Fields) -> Any:
    point, now, jumping = STATE + s.free, s.now, uniform() < s.now[JUMP_SHARE]
    with when(jumping):
        mixture.draw(s, point)
    with when(~jumping):
        mixture.step(s, point, s.position, mixture.PARTS - 1, s.stride * elementary.exp(-2.0 * uniform()))
    _back_up(s)
    height, density = s.marginal(1), mixture.density(s, point)
    change = height - now[HEIGHT] + elementary.log(select(jumping, now[PROPOSAL_DENSITY] / density, 1.0))
    accepted = (change > -random("standard_exponential")) & (height < math.inf)
    with when(accepted):
        now[HEIGHT], now[PROPOSAL_DENSITY] = height, density
        now[WORST_CANCELLATION] = larger(now[WORST_CANCELLATION], now[CANCELLATION])
        _copy(s.position, point, s.dimensions)
        move_factorised(s)
    with when(~accepted):
        _restore(s)
    with when(FIRST != 0):
        _copy(s.points + s.progress[POINTS] % _KEPT_POINTS * s.dimensions, s.position, s.dimensions)
        s.progress[POINTS] += 1
    return s.work


@Driver
def _locate(s: Fields) -> Any:
    """Take up the unknowns as they stand."""
    _back_up(s)
    s.unconstrain()
    _copy(s.position, STATE + s.free, s.dimensions)
    height = s.marginal()
    s.now[HEIGHT] = select(height < math.inf, height, -math.inf)
    s.now[WORST_CANCELLATION] = select(height < math.inf, s.now[WORST_CANCELLATION], math.inf)
    s.now[PROPOSAL_DENSITY] = mixture.density(s, s.position)
    _restore(s)


class Collapsed(Update):
    """The `plates` and the `block` must be all the model's unknowns."""

    method = "collapsed Metropolis"
    reason = "a few unknowns lie above a normal block, which can be integrated out"

    def __init__(self, posterior: Posterior, plates: list[Nodes], block: GaussianBlock) -> None:
        self._posterior, self._plates, self.block, self.above = posterior, plates, block, unknowns_of(plates)
        self.addresses = np.concatenate([self.above, block.addresses])

    def method_of(self, address: int) -> str:
        return self.method if address in self.above else self.block.method

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self._posterior, self._plates, self.block.addresses)

    @property
    def cost(self) -> float:
        """Rough cycles for one move."""
        return (
            self.block.fields["cost"]
            + self._posterior.cost
            + 5.0 * len(self.addresses)
            + 300.0
            + 40.0 * len(self.above)
        )

    @cached_property
    def fields(self) -> dict[str, Any]:
        coordinates, transform = self.coordinates, self.coordinates.transform
        return self.block.fields | {
            "density": Kernel(coordinates.density(self._posterior.terms)).call,
            "constrain": coordinates.constrain.call,
            "unconstrain": coordinates.unconstrain.call,
            "free": int(transform.free[0]),
            "dimensions": transform.size,
            "unknowns": self.addresses,
            "count": len(self.addresses),
            "stride": 4.0 / mixture.WIDENING / math.sqrt(transform.size),
            "work": self.cost,
        }

    def mover(self) -> CollapsedMover:
        return CollapsedMover(self)


class CollapsedMover(Mover):
    def __init__(self, update: Collapsed) -> None:
        self._update, size = update, update.fields["dimensions"]
        self._mixture = mixture.Mixture(size)
        saved = self._mixture.arrays | {
            "now": np.zeros(5),
            "position": np.zeros(size),
            "points": np.zeros((_KEPT_POINTS, size)),
            "progress": np.zeros(3, dtype=np.int64),
            "invalid": np.zeros(1, dtype=np.int64),
        }
        scratch = {"backup": np.zeros(len(update.addresses)), "diagonal": np.zeros(len(update.block.addresses))}
        fields = update.fields | saved | scratch
        self.marginal = _marginal(**fields)
        self._locate = _locate(marginal=self.marginal, **fields)
        self.relocation = (self._locate,)
        super().__init__(_move(marginal=self.marginal, **fields), **saved)

    @property
    def window(self) -> int | None:
        done = self.saved["progress"][WINDOWS]
        return _WINDOWS[done] if done < len(_WINDOWS) else None

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self._locate(state)
        if not self.saved["progress"][FITS]:
            self._mixture.centre_on(self.saved["position"], self._widths(state.copy()))
            self.saved["now"][JUMP_SHARE] = _JUMP_SHARES[0]
            self._locate(state)

    def learn(self, history: np.ndarray, score: float, state: np.ndarray, rng: np.random.Generator) -> None:
        progress = self.saved["progress"]
        progress[WINDOWS] += 1
        progress[FITS] += self._mixture.fit(self.saved["points"][: progress[POINTS]])
        self.saved["now"][JUMP_SHARE] = _JUMP_SHARES[min(progress[FITS], len(_JUMP_SHARES) - 1)]
        self.enter(state, rng)

    def _widths(self, state: np.ndarray) -> np.ndarray:
        """Along each coordinate, the distance over which the density curves as much as a normal's does in one sd."""
        position, height = self.saved["position"], self.saved["now"][HEIGHT]
        transform = self._update.coordinates.transform
        free, widths = transform.free[: transform.size], np.where(transform.curved, 1.0, 2.0**20)

        def bend(offset: np.ndarray) -> float:
            total = 2 * height
            for state[free] in (position + offset, position - offset):
                total -= self.marginal(state)
            return total

        for k, axis in enumerate(np.eye(len(position))):
            while widths[k] > 1e-12 and not bend(widths[k] * axis) < 2.0:
                widths[k] /= 2
        return widths

    @property
    def sound(self) -> bool:
        return bool(self.saved["now"][WORST_CANCELLATION] < _DOUBTFUL_CANCELLATION)
