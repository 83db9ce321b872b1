"""A quick look for a second mode by Gibbs sampling, which spares most conjugate models the compiling of a gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...posterior.density import Posterior
from .. import options
from ..update import Update

_SWEEPS = 12  # in a round; exact draws usually reach a mode in a few
_MOST_ROUNDS = 30  # a chain that starts in a funnel needs several, and a false alarm costs only a search


def sweeps_agree(posterior: Posterior, updates: Sequence[Update], start: Callable[[int], np.ndarray]) -> bool:
    """Whether two short chains, which `start` on opposite sides and sweep in opposite orders, come to the same place.

    If a prior conflicts with the data, a mean that is drawn before its spread follows the data, and one that is drawn
    after it follows the prior.
    """
    movers, rng = [update.mover() for update in updates], np.random.default_rng(0)  # so every build agrees
    shared = posterior.unknowns[posterior.shared[posterior.unknowns]]
    states, draws, spent = {side: start(side) for side in (1, -1)}, np.empty((2, _SWEEPS, len(shared))), 0.0
    for rounds in range(_MOST_ROUNDS):
        for rows, (side, state) in zip(draws, states.items(), strict=True):
            for row in rows:
                spent += sum(mover.call(state, rng, 1) for mover in movers[::side])
                row[:] = state[shared]
        lows, highs = draws.min(axis=1), draws.max(axis=1)
        if rounds and (lows.max(axis=0) - highs.min(axis=0) <= (highs - lows).max(axis=0)).all():
            return True
        if rounds and spent > options.SEARCH_CYCLES:
            break
    return False
