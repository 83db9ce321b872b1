"""One named value, as some source gave it, and how Python's values become one."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from ..errors import ModelError
from .limits import MAX_DIMENSIONS
from .numerals import TABLE_WORDS, is_number

_SCALARS = {float, int, bool, str, type(None)}


@dataclass(frozen=True, eq=False)
class Entry:
    """`values` is float64, or labels (`str`, or None where missing), or None if they make no array.

    `fault` says why a model cannot read it. It is raised only if one tries, since unread columns may hold anything.
    `is_spare` marks one of a workspace's other objects, which `read_data` leaves out as it does such a column.
    """

    name: str
    values: np.ndarray | None
    origin: str = ""
    is_column: bool = False
    fault: ModelError | None = None
    levels: tuple[str, ...] = ()
    is_spare: bool = False


class _NoArray(Exception):
    """The rest of a sentence that starts with the name."""


def entry(name: str, value: Any, origin: str = "", is_column: bool = False) -> Entry:
    """Any value that `data` may hold. The entry has its own copy."""
    described = f"{name} in {origin}" if origin else name
    try:
        values = _array(value, ())
    except _NoArray as reason:
        return Entry(name, None, origin, is_column, ModelError(f"{described} {reason.args[0]}", hint=reason.args[1]))
    if values.dtype != object:
        return Entry(name, values, origin, is_column)
    categories = getattr(getattr(value, "dtype", None), "categories", None)
    if categories is not None:
        fault = ModelError(f"{described} is categorical, and the model needs numbers.", hint=recoding(name, origin))
        return Entry(name, values, origin, is_column, fault, tuple(map(str, categories)))
    first = next((k for k, label in enumerate(values.flat) if label and not is_number(label, TABLE_WORDS)), 0)
    place = f"[{','.join(str(k + 1) for k in np.unravel_index(first, values.shape))}]" if values.ndim else ""
    message = f"{described} holds text, and the model needs numbers: {name}{place} is {values.flat[first]!r:.60}."
    return Entry(name, values, origin, is_column, ModelError(message, hint=recoding(name, origin)))


def recoding(name: str, origin: str) -> str:
    """The hint for labels. pandas counts from 0, and gives -1 for a missing label, so the line does more than that."""
    line = f'data[{name!r}] = pd.Series(data[{name!r}], dtype="category").cat.codes.replace(-1, np.nan) + 1'
    if origin:
        return f"To number its labels from 1, use --recode {name}, or after data = read_data(path):\n  {line}"
    return f"To number its labels from 1:\n  {line}"


def _array(value: Any, place: tuple[int, ...]) -> np.ndarray:
    if isinstance(value, list | tuple):
        return _nested(value, place)
    if hasattr(value, "toarray"):
        value = value.toarray()
    dtypes = list(value.dtypes) if hasattr(value, "columns") else [getattr(value, "dtype", None)]
    if any(hasattr(dtype, "categories") for dtype in dtypes):
        return _labels(np.asarray(value, dtype=object))
    array = np.asarray(value)
    if array.dtype.kind in "mM":
        raise _NoArray("holds dates or times, and the model needs numbers.", "Convert them, to days for example.")
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and array.dtype.kind != "V":
        array = np.where(value.mask, np.nan if array.dtype.kind in "biuf" else np.array(None), array)
    # Column-major, as the graph reads it, so that a large matrix is not copied twice.
    return array.astype(np.float64, order="F") if array.dtype.kind in "biuf" else _objects(array.astype(object))


def _nested(items: list[Any] | tuple[Any, ...], place: tuple[int, ...]) -> np.ndarray:
    kinds = set(map(type, items))
    if all(kind in _SCALARS or issubclass(kind, np.floating | np.bool_) for kind in kinds):
        return _objects(np.array(items, dtype=object)) if str in kinds else _floats(items)
    if len(place) == MAX_DIMENSIONS:
        raise _NoArray(f"has more than {MAX_DIMENSIONS} dimensions, which is the limit.", "")
    rows = [_array(item, (*place, k + 1)) for k, item in enumerate(items)]
    for k, row in enumerate(rows):
        if row.shape != rows[0].shape:
            first, other = (f"[{','.join(map(str, (*place, n)))}] has {describe(rows[n - 1])}" for n in (1, k + 1))
            raise _NoArray(
                f"is ragged: its part {first}, but {other}.",
                "Pad the short parts with missing values, or use one long vector and a vector of group numbers.",
            )
    stacked = np.array(rows)
    return _objects(np.stack(rows)) if stacked.dtype == object else stacked


def describe(values: np.ndarray) -> str:
    return f"{' x '.join(map(str, values.shape))} values" if values.size != 1 else "one value"


def _floats(items: Any) -> np.ndarray:
    try:
        return np.array(items, dtype=np.float64)
    except OverflowError:
        raise _NoArray("holds a number too large for double precision.", "") from None


def _is_missing(cell: object) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell)


def _objects(cells: np.ndarray) -> np.ndarray:
    present = [None if _is_missing(cell) else cell for cell in cells.flat]
    kinds = {type(cell) for cell in present} - {type(None)}
    others = {kind for kind in kinds if not issubclass(kind, numbers.Real | Decimal | np.bool_)}
    if not others:
        return _floats(present).reshape(cells.shape)
    if strange := sorted(kind.__name__ for kind in others if not issubclass(kind, str)):
        raise _NoArray(f"holds a {strange[0]}, and the model needs numbers.", "Give a number, a list or an array.")
    return _labels(cells)


def _labels(cells: np.ndarray) -> np.ndarray:
    labels = [None if _is_missing(cell) else str(cell) for cell in cells.flat]
    return np.array(labels, dtype=object).reshape(cells.shape)
