"""A rough search uphill, for a chain that starts far from the posterior.

From far out, a Hamiltonian trajectory would turn its huge fall into a flight to somewhere worse.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ...plates.steps import VALUE

if TYPE_CHECKING:
    from .update import Joint

_MOST_COORDINATES = 64
_FLAT, _WORTH_A_LEAP = 0.02, 5.0  # in log density
_LEAPS, _LEAP_SIZES = 400, (0.0, 3.0, 10.0, 20.0)


def climb(update: Joint, state: np.ndarray) -> bool:
    """Search along the shared coordinates for as long as that gains much. Returns whether it could start."""
    cells = _shared(update).tolist()
    update.unconstrain.call(state)
    best = update.density.call(state, None, VALUE)
    steps, start = [0.5] * len(cells), state[cells]
    if not np.isfinite(start).all():
        return False
    # A scale that is let run may fall into a spike, where the effects happen to fit the data exactly.
    reach = np.where(update.transform.curved, 3.0, math.inf)
    for sweep in range(40):
        before = best
        for k, cell in enumerate(cells):
            gained = False
            for _ in range(2):
                while abs((here := state[cell]) + steps[k] - start[k]) <= reach[k]:
                    state[cell] = here + steps[k]
                    if not best + 2 < (density := update.density.call(state, None, VALUE)) < math.inf:
                        break
                    best, gained, steps[k] = density, True, 2 * steps[k]
                state[cell], steps[k] = here, -steps[k]
                if gained:
                    break
            steps[k] /= 4
        if sweep >= 4 and best - before < 10:
            break
    update.constrain.call(state)
    return True


def leave_plateau(update: Joint, state: np.ndarray, rng: np.random.Generator) -> bool:
    """Try random leaps along the coordinates in which the density is flat. Returns whether one gained.

    A curve such as exp(-exp(b) * x) has no slope to follow at b = 0 if x is in the hundreds, and a vague prior would
    let b drift ever further from the values that fit.
    """
    cells = _shared(update)
    cells = cells[~update.transform.curved[: len(cells)]]
    update.unconstrain.call(state)
    start = state[cells]

    def height(offsets: np.ndarray) -> float:
        state[cells] = start + offsets
        return density if (density := update.density.call(state, None, VALUE)) < math.inf else -math.inf

    level = height(0 * start)
    flat = np.array([min(abs(height(x) - level), abs(height(-x) - level)) < _FLAT for x in np.eye(len(cells))], bool)
    if not flat.any():
        return False
    leaps = rng.uniform(-1, 1, (_LEAPS, len(cells))) * rng.choice(_LEAP_SIZES, (_LEAPS, len(cells))) * flat
    best = max(leaps, key=height)
    if gained := height(best) > level + _WORTH_A_LEAP:
        update.constrain.call(state)
    return gained


def _shared(update: Joint) -> np.ndarray:
    return update.transform.free[: min(update.transform.size, update.leading, _MOST_COORDINATES)]
