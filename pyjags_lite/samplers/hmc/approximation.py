"""Fit one chain's normal approximation, which is its metric and the maps that standardise its effects."""

from __future__ import annotations

import numpy as np

from ...native.cells import RowByRow
from ...plates.steps import GRADIENT
from ...posterior.target import Target
from .estimates import fit_effects
from .metric import Fitted

_FEWEST_DRAWS = 8


class Approximation:
    """`effects` are each effect's information and score, and `widest` is the sd of the widest whitened marginal."""

    def __init__(self, target: Target, metric: Fitted) -> None:
        self._target, self.metric, self._free = target, metric, target.free[: target.size]
        self.effects, self.widest = np.zeros(len(target.effect_maps)), np.ones(1)
        self.arrays = {"effects": self.effects, "widest": self.widest, **metric.arrays}

    def lend(self, state: np.ndarray) -> None:
        """Put the effects' maps into the state, where the density reads them."""
        state[self._target.effect_maps] = self.effects

    def reset(self, state: np.ndarray) -> None:
        self.effects[...] = 0.0
        self.lend(state)
        self._target.unconstrain(state)
        self.metric.reset(state[self._free])

    def _replay(self, history: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        """At each draw: the coordinates, the gradient, and the effects' values, gaps and precisions."""
        target, effects = self._target, self._target.transform.effects
        parts = [self._free, target.gradient[: target.size], effects.value, effects.gap, effects.precision]
        replay = RowByRow([target.unconstrain, target.density], target.unknowns, np.concatenate(parts))
        found = replay(history, state.copy(), argument=GRADIENT)[1]
        return np.split(found[np.isfinite(found).all(axis=1)], np.cumsum([len(part) for part in parts[:-1]]), axis=1)

    def fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Fit to points very close to the current one, which amounts to taking the Hessian."""
        target, nearby = self._target, []
        target.unconstrain(trial := state.copy())
        for point in trial[self._free] + self.metric.nearby(rng):
            trial[self._free] = point
            target.constrain(trial)
            nearby.append(trial[target.unknowns])
        self.fit(np.array(nearby), state, rng)

    def fit(self, history: np.ndarray, state: np.ndarray, local: np.random.Generator | None = None) -> None:
        """Fit to draws of all the unknowns, unless they are too few. With `local`, they lie very close together."""
        transform, before = self._target.transform, self.effects.copy()
        free, gradient, value, gap, precision = self._replay(history, state)
        if len(free) >= _FEWEST_DRAWS and len(before):
            coordinates, maps = transform.effects.coordinates, self.effects.reshape(2, -1)
            unit = np.where(transform.effects.relative, precision, 1.0)
            whole = gradient[:, coordinates] * np.sqrt(precision + unit * maps[0])
            slope = whole + precision * gap
            # Under a huge prior precision, what seems to be the children's slope is only rounding.
            slope[abs(slope) < 1e-13 * (abs(whole) + precision * abs(gap))] = 0.0
            fitted = np.array(
                fit_effects(value, slope / unit, np.delete(free, coordinates, axis=1)[:, : min(24, len(free) // 5)])
            )
            maps[...] = np.where(np.isfinite(fitted).all(axis=0), fitted, maps)
            self.lend(state)
            free, gradient = self._replay(history, state)[:2]
        if local and len(free):
            # A log or a logit can be flat here and steep close by, so none is given a scale much above 1.
            gradient = gradient + local.standard_normal(free.shape) * free.std(axis=0) * transform.curved
        if widest := len(free) >= _FEWEST_DRAWS and self.metric.fit(free, gradient, bool(local)):
            self.widest[0] = np.clip(widest, 1.0, 8.0)
        else:
            self.effects[...] = before
            self.lend(state)
