"""Rank normalisation: each draw is replaced by the normal quantile of its rank within its column."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from ..expr.special import ndtri


class Ranking:
    """One sort of a block shaped (columns, chains, draws), with no NaN, and all that follows from it."""

    def __init__(self, block: np.ndarray) -> None:
        self._shape = block.shape
        self._order, self.ordered = _sort(block.reshape(len(block), -1), "quicksort")

    @cached_property
    def scores(self) -> np.ndarray:
        return self._scores(self._order, self.ordered)

    @cached_property
    def folded_scores(self) -> np.ndarray:
        """The scores of the distances from the median."""
        size = self.ordered.shape[1]
        median = self.ordered[:, [(size - 1) // 2]] / 2 + self.ordered[:, [size // 2]] / 2
        distance = np.abs(self.ordered - median)
        if not np.isfinite(median).all():
            distance[np.isnan(distance)] = 0
        # The distances fall and then rise, and a stable sort merges two such runs in one pass.
        order, ordered = _sort(distance, "stable")
        return self._scores(self._order.take(order), ordered)

    def _scores(self, order: np.ndarray, ordered: np.ndarray) -> np.ndarray:
        columns, size = ordered.shape
        table = _score_table(size)
        sorted_scores = np.tile(table[::2], columns)
        repeats = np.zeros(columns * size + 1, dtype=bool)
        np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:-1].reshape(columns, size)[:, 1:])
        first, last = np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2).T
        sorted_scores[repeats[1:] | repeats[:-1]] = np.repeat(table[first % size + last % size], last - first + 1)
        scores = np.empty(columns * size)
        scores[order.ravel()] = sorted_scores
        return scores.reshape(self._shape)


def _sort(rows: np.ndarray, kind: Literal["quicksort", "stable"]) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions that sort each row, and the sorted rows."""
    order = rows.argsort(axis=1, kind=kind)
    order += np.arange(len(rows))[:, None] * rows.shape[1]
    return order, rows.take(order)


@lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """Blom's scores for the ranks 1, 1.5, 2, ... up to `size`; tied draws share their mean rank."""
    return ndtri((np.arange(2 * size - 1) / 2 + 1 - 3 / 8) / (size + 1 / 4))
