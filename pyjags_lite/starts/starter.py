"""Where each chain starts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..samplers.analysis import Analysis
from .inits import given_values
from .repair import Repairer


class Starter:
    """Initial values where they are given, and elsewhere typical values with offsets that differ evenly by chain."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._posterior, self._typical = analysis, analysis.posterior, analysis.typical
        self._repairer = Repairer(self._posterior.natural, analysis.equations, self._typical.density)

    def states(self, inits: Sequence[Mapping[str, np.ndarray]], rng: np.random.Generator) -> list[np.ndarray]:
        """A state with a finite density for each chain."""
        natural, states = self._posterior.natural, []
        given = {id(each): each for each in inits}
        checked = {key: given_values(natural, each) for key, each in given.items()}
        phase = rng.random(len(natural.unknowns))
        for k, values in enumerate(checked[id(each)] for each in inits):
            pinned = ~np.isnan(values)
            state, log_density = self._typical.state(2 * ((phase + k / len(inits)) % 1) - 1, values)
            if math.isnan(log_density):
                raise self._repairer.explain(state, pinned)
            if log_density == -math.inf:
                state = self._repairer.repair(state, pinned, rng)
            state = self._posterior.carry(state)
            if (modes := self._analysis.modes) and not (pinned & ~natural.space.whole[natural.unknowns]).any():
                with np.errstate(all="ignore"):
                    modes.place(state := natural.space.state(state), k, rng)
            states.append(state)
        return states
