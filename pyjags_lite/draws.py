"""Draws and the names of their columns: what the engine hands to the results."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np


def element_names(name: str, shape: tuple[int, ...], cells: np.ndarray) -> list[str]:
    """JAGS's names, such as `B[2,1]`, for 0-based column-major positions in a variable."""
    if np.prod(shape) == 1:
        return [name] * len(cells)
    subscripts = np.column_stack(np.unravel_index(cells, shape, order="F")) + 1
    return [f"{name}[{','.join(map(str, row))}]" for row in subscripts.tolist()]


@dataclass(frozen=True, eq=False)
class Saved:
    """The saved part of one variable: increasing 0-based column-major `cells` of `shape`, which is () for a scalar."""

    name: str
    shape: tuple[int, ...]
    cells: np.ndarray


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` is (chains, draws a chain, columns); the columns are the cells of each of `variables` in turn.

    Draw `k` was made at iteration `first_iteration + k * thin`, counted from 1 with warm-up included.
    """

    values: np.ndarray
    variables: tuple[Saved, ...]
    first_iteration: int = 1
    thin: int = 1

    @cached_property
    def names(self) -> list[str]:
        return [name for saved in self.variables for name in element_names(saved.name, saved.shape, saved.cells)]

    def columns(self) -> Iterator[tuple[Saved, slice]]:
        """Each variable with its range of columns."""
        start = 0
        for saved in self.variables:
            yield saved, slice(start, start + len(saved.cells))
            start += len(saved.cells)
