"""The update that moves each animal's effects on their own, in turn with the parameters that all the animals share."""

from __future__ import annotations

import math

import numpy as np

from .. import options
from ..hmc.approximation import Approximation
from ..hmc.update import HMCUpdate
from ..modes.ascent import climb
from ..update import Mover
from .metric import BlockMetric
from .moves import Moves
from .pieces import PiecewiseTarget

_CURVATURE_WINDOWS = 2  # whose draws are too few, or too far out, to fit
_SPREADING = 8  # moves of the effects alone, before the shared parameters first move


class IndividualUpdate(HMCUpdate):
    """Hamiltonian Monte Carlo within Gibbs (Neal 2011), with a metric and a step for each individual.

    One awkward animal then shortens nobody else's steps, and no step shrinks as the animals grow in number. The shared
    parameters move with the standardised effects held still. Most of each momentum is kept from one move to the next
    (Horowitz 1991), so that parameters and effects that hold each other back travel together, and do not diffuse.
    """

    method = "Hamiltonian steps for each individual"
    target: PiecewiseTarget

    def mover(self) -> Mover:
        return _IndividualMover(self.target)


class _IndividualMover(Mover):
    def __init__(self, target: PiecewiseTarget) -> None:
        self._target, self._moves = target, Moves(target, BlockMetric(target.block))
        moves, self._windows = self._moves, np.zeros(1, dtype=np.int64)
        self._approximation = Approximation(target, moves.metric)
        own = {"settings": moves.settings.cells, "log_step": moves.log_step, "invalid": moves.invalid}
        super().__init__(
            moves.call, **own, momentum=moves.momentum, **self._approximation.arrays, windows=self._windows
        )

    @property
    def window(self) -> int | None:
        return next(iter(options.PIECE_WINDOWS[self._windows[0] :]), None)

    def resume(self, state: np.ndarray) -> None:
        self._approximation.lend(state)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self.resume(state)
        if not self._windows[0]:
            self._spread_effects(state, rng)
            climb(self._target, state)
            self._fit_curvature(state, rng)

    def _spread_effects(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Effects start near their typical values, and the parameters that best suit those may hide every animal."""
        self._fit_curvature(state, rng)
        self._moves.settings.held = 1
        for _ in range(_SPREADING):
            self.call(state, rng, 1)
        self._moves.settings.held = 0

    def _fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self._approximation.fit_curvature(state, rng)
        self._moves.log_step[:], self._moves.settings.adapted = math.log(0.3), 0

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        self._windows += 1
        # On the way in from a distant start, a chain must shed the speed that it gains.
        self._moves.settings.persistence = options.PERSISTENCE * (self._windows[0] > _CURVATURE_WINDOWS)
        if self._windows[0] <= _CURVATURE_WINDOWS:
            self._fit_curvature(state, rng)
        elif self.window:  # the last only tunes the steps
            self._approximation.fit(history, state)
            self._moves.settings.adapted = min(self._moves.settings.adapted, 10)
