"""The normal approximation that one chain's joint update follows, with its warps and its standardised effects."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from . import whitening
from .metric import Metric, fit_effects, fit_metric, usual_rows
from .warp import IDENTITY, fit_warps
from .workspace import DENSE, WARPED

if TYPE_CHECKING:
    from .update import Joint

_FIRST_SCALE = 1e-5  # small enough for the coefficient of a squared year
_FEWEST_TO_WARP, _MOST_WARPED = 120, 32


class Approximation:
    """Machine code reads `arrays` and the `settings`, so each fit rewrites them in place."""

    def __init__(self, update: Joint, settings: np.ndarray) -> None:
        transform, padded = update.transform, len(update.transform.free)
        self._update, self._settings, self._size = update, settings, transform.size
        self._free = transform.free[: transform.size]
        self.arrays = {
            "centre": np.zeros(padded),
            "scale": (np.arange(padded) < self._size) * _FIRST_SCALE,
            "basis": np.zeros(max(update.most_dense, 1) * padded),
            "warps": np.repeat(IDENTITY, padded),
            "effects": np.zeros((2, len(transform.effects.value))),
            "widest": np.ones(1),
        }

    def lend(self, state: np.ndarray) -> None:
        """Put the effects' maps into the state, where the density reads them."""
        effects = self._update.transform.effects
        state[effects.information], state[effects.score] = self.arrays["effects"]

    def reset(self, state: np.ndarray) -> None:
        """Plain maps, centred on this state."""
        arrays = self.arrays
        arrays["warps"].reshape(len(IDENTITY), -1)[...] = IDENTITY[:, None]
        arrays["effects"][...], self._settings[[DENSE, WARPED]] = 0.0, 0
        self.lend(state)
        self._update.unconstrain.call(state)
        arrays["centre"][: self._size], arrays["scale"][: self._size] = state[self._free], 0.1

    def _replay(self, history: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        """At each draw: the coordinates, the gradient, and the effects' values, centres and precisions."""
        update, effects, unknowns = self._update, self._update.transform.effects, self._update.posterior.unknowns
        parts = [self._free, update.gradient[: self._size], effects.value, effects.centre, effects.precision]
        watched, now = np.concatenate(parts), state[unknowns]
        found = np.empty((len(history), len(watched)))
        whitening.replay(
            history=np.ascontiguousarray(history),
            unknowns=unknowns,
            unknown_count=len(unknowns),
            watched=watched,
            found=found,
            unconstrain=update.unconstrain.call,
            density=update.density.call,
        )(state, None, len(history), len(watched))
        state[unknowns] = now
        found = found[np.isfinite(found).all(axis=1)]
        found = found[usual_rows(found[:, self._size : 2 * self._size])]
        return np.split(found, np.cumsum([len(part) for part in parts[:-1]]), axis=1)

    def fit_curvature(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Fit to points very close to the current one, which amounts to taking the Hessian."""
        update = self._update
        now, nearby = state[update.posterior.unknowns], []
        update.unconstrain.call(state)
        here, dense = state[self._free], int(self._settings[DENSE])
        basis = self.arrays["basis"].reshape(-1, len(self.arrays["scale"]))[:dense, : self._size]
        noise = 1e-3 * rng.standard_normal((12 + 3 * self._dense(60), self._size))
        for step in noise * self.arrays["scale"][: self._size] + noise[:, :dense] @ basis:
            state[self._free] = here + step
            update.constrain.call(state)
            nearby.append(state[update.posterior.unknowns])
        state[update.posterior.unknowns] = now
        self.fit(np.array(nearby), state, rng)

    def _dense(self, draws: int) -> int:
        most = self._update.most_dense
        return most if most == self._size and draws >= 2 * most + 2 else min(most, draws // 3, self._update.leading)

    def fit(self, history: np.ndarray, state: np.ndarray, local: np.random.Generator | None = None) -> None:
        """Fit to draws of all the unknowns, unless they are too few. With `local`, they lie very close together."""
        effects, arrays = self._update.transform.effects, self.arrays
        free, gradient, value, centre, precision = self._replay(history, state)
        before = arrays["effects"].copy()
        if len(effects.value) and len(free) >= 8:
            with np.errstate(all="ignore"):
                whole = gradient[:, effects.coordinates] * np.sqrt(precision + before[0])
                slope = whole + precision * (value - centre)
                # Under a huge prior precision, what seems to be the children's slope is only rounding.
                slope[abs(slope) < 1e-13 * (abs(whole) + precision * (abs(value) + abs(centre)))] = 0.0
            others = np.delete(free, effects.coordinates, axis=1)[:, : min(24, len(free) // 5)]
            fitted = np.array(fit_effects(value, slope, others))
            arrays["effects"][...] = np.where(np.isfinite(fitted).all(axis=0), fitted, before)
            self.lend(state)
            free, gradient = self._replay(history, state)[:2]
        if local and len(free):
            # A log or a logit can be flat here and steep close by, so none is given a scale much above 1.
            gradient = gradient + local.standard_normal(free.shape) * free.std(axis=0) * self._update.transform.curved
        metric = fit_metric(free, gradient, self._dense(len(free))) if len(free) >= 8 else None
        if metric is None:
            arrays["effects"][...] = before
            self.lend(state)
        else:
            self._install(replace(metric, centre=free.mean(axis=0)) if local else metric, free, gradient)

    def _install(self, metric: Metric, free: np.ndarray, gradient: np.ndarray) -> None:
        arrays, dense, size = self.arrays, len(metric.basis), self._size
        arrays["centre"][:size], arrays["scale"][:size], self._settings[DENSE] = metric.centre, metric.scale, dense
        arrays["basis"].reshape(-1, len(arrays["scale"]))[:dense, :size] = metric.basis
        warps, whitened = arrays["warps"].reshape(len(IDENTITY), -1), metric.whiten(free)
        warps[...] = IDENTITY[:, None]
        # Beside other updates, the marginals say little about the conditional that this one samples.
        if self._update.alone and len(free) >= _FEWEST_TO_WARP:
            some = min(dense, _MOST_WARPED)
            warps[:, :some] = fit_warps(whitened[:, :some], gradient @ metric.basis[:some].T)
        bent = np.flatnonzero((warps.T != IDENTITY).any(axis=1))
        self._settings[WARPED] = bent.max(initial=-1) + 1
        widths = whitened.std(axis=0)
        widths[bent] = 1 / warps[0, bent]
        # Among many coordinates the very widest is mostly noise.
        arrays["widest"][0] = np.clip(max(widths[:dense].max(initial=0), np.sort(widths)[int(0.9 * size)]), 1.0, 8.0)
