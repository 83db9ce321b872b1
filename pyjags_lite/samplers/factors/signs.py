"""Find and change the factors' signs, in a plan that leaves the scores out."""

from __future__ import annotations

import numpy as np

from ...native.builder import Value, return_if
from ...native.driver import Driver, Function, Number
from ...native.external import uniform
from ...posterior.target import Target
from ..modes.ascent import climb
from ..update import Marginalised, Mover, Update
from .moves import FLIP, FactorMover, FactorMoves

_SHARE = 0.1  # of the sweeps, since the scores must be drawn for the purpose
_MOST_CLIMBS = 4


class Signs(Update):
    """The `target` is the density without the `scores`, and `moves` has the flips among its moves."""

    method = "flips of whole factors"
    reason = "a factor's loadings can change sign together"

    def __init__(self, moves: FactorMoves, scores: Marginalised, target: Target) -> None:
        self.flips = FactorMoves(moves.posterior, [x for x in moves.moves if x.kind == FLIP], moves.followers)
        self.scores, self.target = scores, target
        self.addresses = np.setdiff1d(self.flips.addresses, scores.addresses)

    def mover(self) -> Mover:
        return SignMover(self)


class SignMover(Mover):
    def __init__(self, update: Signs) -> None:
        self._target, self._flips = update.target, FactorMover(update.flips)
        self.redraw: Function = update.scores.kernel.call
        self.flip: Function = self._flips.call
        self.cost = update.scores.kernel.cost
        super().__init__(_sometimes(self), climbed=np.zeros(1), **self._flips.saved)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Climb the curved ridge along which factors turn. A loading that ends against its bound wants a flip."""
        for _ in range(0 if self.saved["climbed"][0] else _MOST_CLIMBS):
            climb(self._target, state)
            self.redraw(state, rng)
            if not self._flips.flip_to_better(state, 1e-6):
                break
        self.saved["climbed"][0] = 1.0

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        self.redraw(state, rng)
        self._flips.learn(history, state, rng)


@Driver
def _sometimes(s: SignMover, tuning: Value) -> Number:
    return_if(uniform() >= _SHARE, 0.0)
    s.redraw()
    return s.cost + s.flip(tuning)
