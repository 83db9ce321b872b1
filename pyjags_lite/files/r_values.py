"""R's values, whether they came as text or in a binary file, as entries."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .entries import Entry, entry


@dataclass(frozen=True)
class RList:
    """A list or a data frame. An item with no name has an empty one."""

    items: tuple[tuple[str, RValue], ...]
    is_table: bool = False


RValue = np.ndarray | RList | None


def entries(name: str, value: RValue, origin: str, is_column: bool = False) -> Iterator[Entry]:
    """The items of a named list stand under their own names, since a model has no `d$x`."""
    if isinstance(value, np.ndarray):
        # R has no scalars, only vectors of length 1.
        yield entry(name, value.reshape(()) if value.shape == (1,) and not is_column else value, origin, is_column)
    elif value is not None and all(key for key, _ in value.items):
        for key, item in value.items:
            yield from entries(key, item, origin, value.is_table)
    elif value is not None:
        yield entry(name, [item for _, item in value.items], origin, is_column)
