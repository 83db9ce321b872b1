"""Which unknowns each row of a model reads, looking through the deterministic nodes between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..plates.order import RowGraph, in_order, restrict, spread
from ..plates.space import Space
from ..plates.steps import Link

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Reader:
    """Rows that read cells and write none."""

    rows: int
    reads: Sequence[Link]
    writes: Sequence[Link] = ()


class Dependence:
    """The paths from the unknowns at the addresses `sources` to the rows of `readers`, numbered end to end."""

    def __init__(self, space: Space, readers: Sequence[Reader], sources: np.ndarray) -> None:
        from scipy.sparse import csr_array

        below = [restrict(*x) for x in spread(in_order(space.definitions, space.size), space.marks(sources))]
        read = space.marks(*(touched for reader in readers for touched in reader.reads))
        between = [restrict(*x) for x in spread(in_order(below, space.size), read, backwards=True)]
        # The last reader gives every source a vertex.
        steps: list[Any] = [*readers, *between, Reader(len(sources), [sources])]
        graph = RowGraph(steps)
        self._rows = sum(reader.rows for reader in readers)
        self._sources = graph.first_address + np.searchsorted(graph.addresses, sources)
        self._edges = csr_array((np.ones(len(graph.sources), dtype=np.int64), (graph.sources, graph.targets)),
                                (graph.size, graph.size))  # fmt: skip

    def fingerprints(self) -> np.ndarray:
        """A number for each row: equal for rows that read the same sources in the same ways, and 0 for none."""
        arriving = np.zeros(self._edges.shape[0], dtype=np.int64)
        arriving[self._sources] = np.random.default_rng(0).integers(1, 2**62, len(self._sources))
        total = np.zeros(self._rows, dtype=np.int64)
        while (arriving := arriving @ self._edges).any():
            total += arriving[: self._rows]
        return total

    def scopes(self, most: int) -> csr_array | None:
        """Marks, in a row for each reading row, on the sources that it reads. None if any reads more than `most`."""
        from scipy.sparse import csr_array

        count, edges = len(self._sources), self._edges.astype(bool)
        seen = csr_array((np.ones(count, dtype=bool), (np.arange(count), self._sources)), (count, edges.shape[0]))
        arriving = seen
        while arriving.nnz:
            arriving = (arriving @ edges) > seen
            seen = seen + arriving
            if np.bincount(seen.indices).max() > most:
                return None
        return seen[:, : self._rows].T.tocsr()
