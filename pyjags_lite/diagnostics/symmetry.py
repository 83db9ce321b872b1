"""Relabellings that leave a density as it is, such as those of a mixture's components or of sorted cut points.

Chains seldom visit all the copies of a mode that these make, so an integral must be taken over one and multiplied.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

_MOST_LABELS, _MOST_TRIED = 20, 500
_APART = 2.0  # a gap's mean over its standard deviation, which is 1.3 where two labels' values mingle freely


@dataclass(frozen=True, eq=False)
class Move:
    """What relabelling does to a variable: it reorders an `axis`, or else, of two labels, takes x to `total` - x.

    `columns` has the variable's shape, and -1 where an element is not among the values.
    """

    columns: np.ndarray
    axis: int | None = None
    total: float = 0.0

    @property
    def labels(self) -> int:
        return 2 if self.axis is None else self.columns.shape[self.axis]


def _relabelled(values: np.ndarray, moves: Sequence[Move], order: np.ndarray) -> np.ndarray:
    values = values.copy()
    for move in moves:
        own = move.columns[present := move.columns >= 0]
        if move.axis is not None:
            values[:, own] = values[:, move.columns.take(order, move.axis)[present]]
        elif order[0]:
            values[:, own] = move.total - values[:, own]
    return values


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Its copies differ in the order of some keys, one a label, which are `offsets + signs * values[columns]`."""

    moves: Sequence[Move]
    columns: np.ndarray
    signs: np.ndarray
    offsets: np.ndarray

    @property
    def log_copies(self) -> float:
        return math.lgamma(len(self.columns) + 1)

    def keys(self, values: np.ndarray) -> np.ndarray:
        return self.offsets + self.signs * values[:, self.columns]

    def in_order(self, values: np.ndarray) -> np.ndarray:
        return np.diff(self.keys(values)).min(axis=1) >= 0

    def ordered(self, values: np.ndarray) -> np.ndarray:
        """Each row moved into the copy whose keys rise."""
        orders, which = np.unique(np.argsort(self.keys(values)), axis=0, return_inverse=True)
        found = np.empty_like(values)
        for k, order in enumerate(orders):
            found[which.ravel() == k] = _relabelled(values[which.ravel() == k], self.moves, order)
        return found


def symmetries(
    values: np.ndarray, moves: Sequence[Move], log_density: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Symmetry]:
    """Those that some of the moves make together, on different variables, and whose copies the draws keep apart."""
    points = values[:: -(-len(values) // 4)]
    heights, taken = log_density(points), np.zeros(values.shape[1], dtype=bool)

    def same(moved: np.ndarray, height: np.ndarray) -> np.ndarray:
        return np.isclose(log_density(moved), height, rtol=1e-11, atol=1e-8)

    for labels in sorted({x.labels for x in moves if 2 <= x.labels <= _MOST_LABELS}, reverse=True):
        # These two make every other order.
        swap, turn = np.r_[1, 0, 2:labels], np.roll(np.arange(labels), 1)
        own = [
            x for x in moves if x.labels == labels and (x.axis is None or not np.diff(x.columns < 0, 1, x.axis).any())
        ]
        tried = list(islice((x for k in range(len(own)) for x in combinations(own, k + 1)), _MOST_TRIED))
        for more in ([x for x in own if x.axis is not None], own):
            tried += [tuple(more)] if more and tuple(more) not in tried else []
        if not tried:
            continue
        likely = same(np.vstack([_relabelled(points[:1], x, swap) for x in tried]), heights[0])
        for some in (tried[k] for k in np.flatnonzero(likely)):
            columns = np.concatenate([x.columns[x.columns >= 0] for x in some])
            if not taken[columns].any() and all(
                same(_relabelled(points, some, order), heights).all() for order in (swap, turn)
            ):
                gap, found = max(((_gap(x, values), x) for x in _keyed(some)), key=lambda x: x[0], default=(0, None))
                if found and gap > _APART:
                    taken[columns] = True
                    yield found


def _keyed(moves: Sequence[Move]) -> Iterator[Symmetry]:
    """The symmetry with each choice of keys, from the variables that it changes in one way only."""
    for move in (x for x in moves if sum(x.columns is other.columns for other in moves) == 1):
        if move.axis is None:
            for column in move.columns[move.columns >= 0][:_MOST_TRIED]:
                yield Symmetry(moves, np.array([column, column]), np.array([1, -1]), np.array([0, move.total]))
        else:
            lines = np.moveaxis(move.columns, move.axis, -1).reshape(-1, move.labels)
            for line in lines[lines[:, 0] >= 0][:_MOST_TRIED]:
                yield Symmetry(moves, line, np.ones(1), np.zeros(1))


def _gap(symmetry: Symmetry, values: np.ndarray) -> float:
    """How well the keys that are furthest apart stay so. Keys that can tie, as counts do, tell no copies apart."""
    gaps = np.diff(np.sort(symmetry.keys(values)))
    counts = (values[:, symmetry.columns] % 1 == 0).all()
    return 0.0 if counts or not gaps.std(axis=0).all() else float((gaps.mean(axis=0) / gaps.std(axis=0)).max())
