"""Where each chain starts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from ..posterior.typical import comparable
from ..samplers.analysis import Analysis
from ..samplers.single_site.directions import lines_for
from ..samplers.update import Marginalised
from .counts import fit_counts, fit_parameters, has_counts, largest_count
from .inits import given_values
from .repair import Faults, mend
from .softened import Softened

# A start whose log density is above this for each node is close enough to the data that its counts need no search.
_CLOSE = -4.0


class Starter:
    """Initial values where they are given, and elsewhere typical values with offsets that differ evenly by chain."""

    def __init__(self, analysis: Analysis, hidden: Marginalised | None) -> None:
        self._hidden = hidden
        self._analysis, self._posterior, self._typical = analysis, analysis.posterior, analysis.typical
        self._natural, self._softened = self._posterior.natural, dict[tuple[bytes, bool], Softened | None]()
        self._faults, self._has_counts = Faults(self._natural), has_counts(self._natural)

    def states(self, inits: Sequence[Mapping[str, np.ndarray]], rng: np.random.Generator) -> list[np.ndarray]:
        """A state with a finite density for each chain."""
        natural, states = self._posterior.natural, []
        given = {id(each): each for each in inits}
        checked = {key: given_values(natural, each) for key, each in given.items()}
        phase = rng.random(len(natural.unknowns))
        for k, values in enumerate(checked[id(each)] for each in inits):
            pinned = ~np.isnan(values)
            state = self._posterior.carry(self._start(2 * ((phase + k / len(inits)) % 1) - 1, values, rng))
            if (modes := self._analysis.modes) and not (pinned & ~natural.space.whole[natural.unknowns]).any():
                with np.errstate(all="ignore"):
                    modes.place(state := natural.space.state(state), k, rng)
            states.append(state)
        return states

    def _start(self, jitter: np.ndarray, given: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        natural, pinned = self._natural, ~np.isnan(given)
        plain, density = self._typical.state(jitter, given)
        if math.isnan(density):
            raise self._faults.explain(plain, pinned)
        discrete = natural.space.whole[natural.unknowns] & ~pinned
        counts = self._has_counts and bool(discrete.any())
        least = _CLOSE * sum(nodes.addresses.size for nodes in natural.graph.informative) if counts else -math.inf
        origins = [plain]
        if discrete.any():
            # The states of single units are often tied to each other, and then only the shared ones are spread.
            for everything in (True,) if counts else (True, False):
                chosen = discrete if everything else natural.shared[natural.unknowns]
                state, varied = self._typical.varied(plain, jitter * chosen)
                if varied > least and comparable(varied, density):
                    return state
            origins = origins if counts or math.isnan(varied) else [state, plain]
        if density > -math.inf and not counts:
            return plain
        if (drawn := self._drawn(plain, natural.unknowns[discrete], rng)) is not None:
            return drawn
        for origin in chain(self._for_counts(plain, jitter) if counts else (), origins):
            if origin is plain and density > -math.inf:
                return plain
            if self._possible(state := self._searched(origin.copy(), jitter, pinned, counts, rng, origin is not plain)):
                return state
        raise self._faults.explain(plain, pinned, state)

    def _drawn(self, plain: np.ndarray, discrete: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """A possible state, if one draw given the data can set all the discrete unknowns. It saves a long search."""
        if not self._hidden or not np.array_equal(np.sort(discrete), self._hidden.addresses):
            return None
        draw = self._hidden.kernel.call
        draw(state := self._natural.space.state(self._posterior.carry(plain.copy())), rng)
        return state if self._possible(state) else None

    def _for_counts(self, plain: np.ndarray, jitter: np.ndarray) -> Iterator[np.ndarray]:
        """Small counts first, since one too large drags later ones with it. Then large ones, which leave room."""
        for limits in ({"most": 3.0}, {"fewest": 2.0 * largest_count(self._natural)}):
            state, density = self._typical.varied(plain, jitter, **limits)
            if not math.isnan(density):
                yield state

    def _possible(self, state: np.ndarray) -> bool:
        return abs(self._typical.density(state)) < math.inf

    def _softened_for(self, pinned: np.ndarray, counts: bool) -> Softened | None:
        if (key := (pinned.tobytes(), counts)) not in self._softened:
            lines = lines_for(self._natural, self._natural.unknowns[~pinned], self._analysis.equations)
            self._softened[key] = Softened(self._natural, lines, counts) if lines.count else None
        return self._softened[key]

    def mended(self, state: np.ndarray, movable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The state after a brief search for a possible one, by moves of the unknowns at some addresses."""
        if softened := self._softened_for(~np.isin(self._natural.unknowns, movable), False):
            mend(softened, state := self._natural.space.state(state), rng, briefly=True)
        return state

    def _searched(
        self,
        state: np.ndarray,
        jitter: np.ndarray,
        pinned: np.ndarray,
        counts: bool,
        rng: np.random.Generator,
        briefly: bool,
    ) -> np.ndarray:
        """The best state that moves of the unknowns that are not pinned lead to. It may still be impossible."""
        natural, space = self._natural, self._natural.space
        if not (softened := self._softened_for(pinned, counts)):
            return state
        state = space.state(state)
        if counts:
            fit_counts(softened, state, rng)
        mend(softened, state, rng, briefly=True)
        if not self._possible(state):
            # Nodes that were placed under invalid parameters are placed again, now that those are mended.
            if (again := self._faults.impossible(state) & ~pinned & ~space.whole[natural.unknowns]).any():
                placed, density = self._typical.state(jitter, np.where(again, np.nan, state[natural.unknowns]))
                state = state if math.isnan(density) else space.state(placed)
            mend(softened, state, rng, briefly)
        if counts and self._possible(fitted := state.copy()):
            fit_counts(softened, fitted, rng)
            fit_parameters(softened, fitted, rng)
            return fitted if self._possible(fitted) else state
        return state
