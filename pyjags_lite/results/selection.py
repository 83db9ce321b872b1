"""Find the columns meant by `b`, `b[2,1:3]` or `pi.i[day]`."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..draws import Draws, Saved
from ..errors import ModelError, did_you_mean

_REQUEST = re.compile(r"\s*([^\[\]\s]+)\s*(?:\[([^\[\]]*)\]\s*)?")
_RANGE = re.compile(r"([0-9]{1,18})(?:\s*:\s*([0-9]{1,18}))?")
_INDEX_NAME = re.compile(r"[^\W\d][\w.]*")


@dataclass(frozen=True, eq=False)
class Selection:
    """Columns of one variable, their 1-based (columns, dimensions) subscripts, and the name given to each index."""

    saved: Saved
    columns: np.ndarray
    subscripts: np.ndarray
    index_names: tuple[str | None, ...]


def listed(names: Collection[str], limit: int = 10) -> str:
    """The first few names, and a count of the rest."""
    return ", ".join(list(names)[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def not_saved(name: str, known: Collection[str]) -> ModelError:
    hint = did_you_mean(name, known) or f"Add it to parameters_to_save. This fit has: {listed(known) or 'nothing'}."
    return ModelError(f"No draws of {name} were saved.", hint=hint)


def select(draws: Draws, request: str) -> Selection:
    match = _REQUEST.fullmatch(request) if isinstance(request, str) else None
    if not match:
        raise ModelError(f"Cannot read {request!r} as a node.", hint="Write it like 'b', 'b[2,1:3]' or 'b[day]'.")
    name, inside = match.groups()
    places = {saved.name: (saved, columns) for saved, columns in draws.columns()}
    if name not in places:
        raise not_saved(name, places)
    saved, columns = places[name]
    shape = saved.shape or (1,)
    indices = [index.strip() for index in inside.split(",")] if inside and inside.strip() else [""] * len(shape)
    if len(indices) != len(shape):
        raise ModelError(f"{request} has the wrong number of indices: {name} has {len(shape)}.")
    subscripts = np.column_stack(np.unravel_index(saved.cells, shape, order="F")) + 1
    wanted = np.ones(len(subscripts), dtype=bool)
    for index, extent, subscript in zip(indices, shape, subscripts.T, strict=True):
        if bounds := _RANGE.fullmatch(index):
            low, high = int(bounds[1]), int(bounds[2] or bounds[1])
            if not 1 <= low <= high <= extent:
                raise ModelError(f"The index {index} in {request} is outside 1:{extent}.")
            wanted &= (low <= subscript) & (subscript <= high)
        elif index and not _INDEX_NAME.fullmatch(index):
            raise ModelError(f"The index {index} in {request} is not a number, a range or a name.")
    if not wanted.any():
        raise ModelError(f"No draws of {request} were saved.", hint=f"Only other elements of {name} were.")
    names = tuple(index if _INDEX_NAME.fullmatch(index) else None for index in indices)
    return Selection(saved, columns.start + np.flatnonzero(wanted), subscripts[wanted], names)


def select_columns(draws: Draws, requests: Sequence[str]) -> np.ndarray:
    """The columns of each request in turn."""
    return np.concatenate([select(draws, request).columns for request in requests])
