"""Index arithmetic on ragged tables and on groups of equal rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


def starts_of(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of the given lengths laid end to end, each element's row and its place in that row."""
    row = np.repeat(np.arange(len(counts)), counts)
    return row, np.arange(len(row)) - starts_of(counts)[row]


def number(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Codes from 0 that are equal where the values are, and how many there are. Integers keep their order."""
    if values.dtype.kind != "f" and len(values) and (span := int(values.max()) - int(values.min())) < 8 * len(values):
        offsets = values.astype(np.int64) - int(values.min())
        present = np.zeros(span + 1, dtype=np.int64)
        present[offsets] = 1
        ranks = np.cumsum(present)
        return ranks[offsets] - 1, int(ranks[-1])
    if values.dtype.kind == "f" and len(values) > 100_000 and len(np.unique(values)) == len(values):
        return np.arange(len(values)), len(values)  # sorting the values alone is far quicker than ranking them
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, len(distinct)


def classify(columns: Iterable[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Group the rows that agree in every column. Returns each row's group, and each group's first row, ascending."""
    codes, count = np.zeros(rows, dtype=np.int64), min(rows, 1)
    for values in columns:
        if count < rows:
            new, size = number(values)
            codes, count = (new, size) if count == 1 else number(codes * size + new)
    if count == rows:
        return np.arange(rows), np.arange(rows)
    first = np.empty(count, dtype=np.int64)
    first[codes[::-1]] = np.arange(rows - 1, -1, -1)
    order = np.argsort(first)
    return np.argsort(order)[codes], first[order]


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


@dataclass(frozen=True, eq=False)
class Cells:
    """Several addresses for each row: `addresses[starts[r] : starts[r] + counts[r]]`. Rows may share them."""

    addresses: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    @staticmethod
    def single(addresses: np.ndarray) -> Cells:
        return Cells(addresses, np.arange(len(addresses)), np.ones(len(addresses), dtype=np.int64))

    def take(self, rows: np.ndarray) -> Cells:
        return Cells(self.addresses, self.starts[rows], self.counts[rows])

    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """Every (row, address) pair."""
        row, place = expand(self.counts)
        return row, self.addresses[self.starts[row] + place]

    def shared(self) -> tuple[np.ndarray, Cells]:
        """The distinct sets of addresses, and which of them each row has."""
        which, first = classify([self.starts, self.counts], len(self.starts))
        return which, self.take(first)

    def any(self, marked: np.ndarray) -> np.ndarray:
        """For each row, whether any of its addresses is marked."""
        running = np.concatenate([[0], np.cumsum(marked[self.addresses])])
        return running[self.starts + self.counts] > running[self.starts]


def least_joined(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    """For each of `size` nodes, the least one that the edges from `a` to `b` join it to."""
    label = np.arange(size)
    while (label[a] != label[b]).any():
        np.minimum.at(label, label[a], label[b])
        np.minimum.at(label, label[b], label[a])
        while (label != label[label]).any():
            label = label[label]
    return label
