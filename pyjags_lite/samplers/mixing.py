"""How well a window of warm-up mixed, by which the contest scores it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..diagnostics import ess
from ..posterior.density import Posterior
from .update import Update

_MOST_WATCHED = 24  # shared parameters, and half as many effects


class Watch:
    """The unknowns by which mixing is judged: shared parameters, some effects, and the total of each discrete plate."""

    def __init__(self, posterior: Posterior) -> None:
        space, unknowns = posterior.space, posterior.unknowns
        free, shared = space.lower[unknowns] < space.upper[unknowns], posterior.shared[unknowns]
        for nodes in posterior.plates:
            if nodes.distribution.support.structure == "simplex":  # one free element of a simplex is not free at all
                free &= ~np.isin(unknowns, nodes.addresses[nodes.free.sum(axis=1) == 1])
        whole, ends = space.whole[unknowns], np.cumsum([0, *(len(nodes.unknowns) for nodes in posterior.plates)])
        parts = [
            (np.flatnonzero(free & shared), _MOST_WATCHED),
            (np.flatnonzero(free & ~shared & ~whole), _MOST_WATCHED // 2),
        ]
        self._columns = np.concatenate([places[:: max(1, -(-len(places) // most))] for places, most in parts])
        self._plates = [slice(a, b) for a, b in pairwise(ends) if whole[a] and not shared[a]]
        self._addresses = np.append(unknowns[self._columns], [unknowns[part.start] for part in self._plates])
        self.discrete = np.append(whole[self._columns], np.ones(len(self._plates), dtype=bool))

    def effective_draws(self, history: np.ndarray, mobile: np.ndarray, left_out: Update | None) -> float:
        """Effective draws in the unknowns' history, for the slowest series, as the verdict counts them.

        A series that stands still gives none, unless it is discrete and has never been `mobile`, which this marks.
        """
        series = np.vstack([history[:, self._columns].T, *(history[:, part].sum(axis=1) for part in self._plates)])
        changes = (np.diff(series) != 0).mean(axis=1)
        mobile |= changes > 0.1
        judged = ~np.isin(self._addresses, left_out.addresses if left_out else [])
        if (judged & (changes == 0) & (mobile | ~self.discrete)).any() or len(history) < 8:
            return 0.0
        moving = series[judged & (changes > 0)].T[None]
        return float(np.nanmin(ess(moving), initial=len(history)))
