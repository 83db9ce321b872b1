"""R2jags's three views of one array of draws."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ..draws import Draws, Saved
from .selection import not_saved

if TYPE_CHECKING:
    import pandas as pd


def shaped(saved: Saved, values: np.ndarray) -> np.ndarray:
    """`values`, whose last axis is the saved cells, in the variable's shape, with NaN in the other cells."""
    lead = values.shape[:-1]
    if len(saved.cells) < prod(saved.shape):
        whole = np.full((*lead, prod(saved.shape)), np.nan)
        whole[..., saved.cells] = values
        values = whole
    axes = range(len(lead) + len(saved.shape))
    return values.reshape(lead + saved.shape[::-1]).transpose(*axes[: len(lead)], *axes[len(lead) :][::-1])


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


class Sims:
    """Views of the draws. They share memory, and so are read-only; rows go chain after chain."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws

    @property
    def names(self) -> builtins.list[str]:
        """The column names, in JAGS's spelling and order."""
        return self.draws.names

    @cached_property
    def array(self) -> np.ndarray:
        """Shaped (draws a chain, chains, columns)."""
        return _read_only(self.draws.values.transpose(1, 0, 2))

    @cached_property
    def matrix(self) -> pd.DataFrame:
        """A row a draw, and a column an element."""
        import pandas as pd

        return pd.DataFrame(_stacked(self.draws.values), columns=self.names, copy=False)

    @cached_property
    def list(self) -> Mapping[str, np.ndarray]:
        """Each variable shaped (draws, *shape), with NaN in cells that are undefined or not saved."""
        return _Variables(self.draws)

    def __repr__(self) -> str:
        chains, draws, columns = self.draws.values.shape
        return f"<{chains} x {draws} draws of {columns} elements: see .matrix, .list, .array and .names>"


def _stacked(values: np.ndarray) -> np.ndarray:
    chains, draws, columns = values.shape
    return _read_only(values.reshape(chains * draws, columns))


class _Variables(Mapping[str, np.ndarray]):
    def __init__(self, draws: Draws) -> None:
        self._values = draws.values
        self._places = {saved.name: (saved, columns) for saved, columns in draws.columns()}
        self._made: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._places:
            error = not_saved(str(name), self._places)
            raise KeyError(f"{error.message} {error.hint}")
        if name not in self._made:
            saved, columns = self._places[name]
            self._made[name] = _read_only(shaped(saved, _stacked(self._values[:, :, columns])))
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        rows = prod(self._values.shape[:2])
        return "{" + ", ".join(f"{name!r}: array{(rows, *at[0].shape)}" for name, at in self._places.items()) + "}"
