"""The rows of a pointwise log-likelihood: which observations each holds, and what it is called."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..draws import Saved
from .observations import Scored, by_node, by_variable


@dataclass(frozen=True, eq=False)
class Units:
    """`rows` has, in each observed variable's shape, the row that holds each element, or -1. `variables` name the rows.

    `states` are the latent variables that were summed out of them. `doubt` says why the scores cannot be relied on.
    """

    variables: tuple[Saved, ...]
    rows: dict[str, np.ndarray]
    states: tuple[str, ...] = ()
    doubt: str = ""

    @property
    def count(self) -> int:
        return sum(len(saved.cells) for saved in self.variables)


def _elements(plates: Sequence[Scored], rows: np.ndarray) -> np.ndarray:
    variable, found = plates[0].variable, np.full(plates[0].variable.size, -1)
    for plate, own in zip(plates, np.split(rows, np.cumsum([x.rows for x in plates])[:-1]), strict=True):
        found[plate.cells] = own[:, None]
    return found.reshape(variable.shape, order="F")


def of_nodes(plates: Sequence[Scored]) -> Units:
    """A row for each observed node."""
    variables, rows, start = [], {}, 0
    for own in by_variable(plates):
        saved, order = by_node(own)
        variables.append(saved)
        rows[saved.name] = _elements(own, start + np.argsort(order))
        start += len(order)
    return Units(tuple(variables), rows)


def of_labels(
    plates: Sequence[Scored], labels: Sequence[np.ndarray], states: Collection[str]
) -> tuple[Units, np.ndarray]:
    """A row for each label of the plates' rows, and the row that each label has become.

    A row is named after its first observation, without the indices that vary within rows: `y[3]` for `y[3,1:4]`. Given
    states name only the rows that have nothing else.
    """
    row_of = np.full(max(x.max() for x in labels) + 1, -1)
    elements, variables, start = {}, [], 0
    for own in sorted(by_variable(plates), key=lambda own: own[0].variable.name in states):
        variable = own[0].variable
        label = elements[variable.name] = _elements(own, np.concatenate([labels[plates.index(x)] for x in own]))
        flat = label.ravel(order="F")
        cells = np.flatnonzero((flat >= 0) & (row_of[flat] < 0))
        if not len(cells):
            continue
        new, first, place = np.unique(flat[cells], return_index=True, return_inverse=True)
        index = np.array(np.unravel_index(cells, variable.shape, order="F"))
        kept = (index == index[:, first[place]]).all(axis=1)
        shape = tuple(np.array(variable.shape)[kept].tolist())
        named = np.ravel_multi_index(tuple(index[kept][:, first]), shape, order="F") if shape else first * 0
        if len(np.unique(named)) < len(named):
            shape, named = variable.shape, cells[first]
        row_of[new[np.argsort(named)]] = start + np.arange(len(new))
        variables.append(Saved(variable.name, () if variable.scalar else shape, np.sort(named)))
        start += len(new)
    rows = {name: np.where(label >= 0, row_of[label], -1) for name, label in elements.items()}
    return Units(tuple(variables), rows, tuple(states)), row_of


def added(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sums of the columns of `values` that have each of the numbers from 0 in `rows`."""
    order = np.argsort(rows, kind="stable")
    return np.add.reduceat(values[..., order], np.flatnonzero(np.diff(rows[order], prepend=-1)), axis=-1)
