"""Join columns that are headed `Y[,1]`, `Y[,2]` into one array."""

from __future__ import annotations

import math
import re
from collections import defaultdict

import numpy as np

from ..errors import ModelError
from . import limits
from .entries import Entry

# At least one subscript is blank, unlike in a table of results.
HEADING = r"[A-Za-z][\w.]*+[ \t]*+(?=\[(?:[0-9, \t]{0,200},)?[ \t]*+[,\]])\[[0-9, \t]{0,200}+\]"


def join_columns(columns: list[Entry]) -> list[Entry]:
    joined = []
    parts: dict[str, list[Entry]] = defaultdict(list)
    for column in columns:
        if re.fullmatch(HEADING, column.name):
            parts[column.name.partition("[")[0].strip()].append(column)
        else:
            joined.append(column)
    return joined + [_array(name, group) for name, group in parts.items()]


def _subscripts(heading: str) -> tuple[int, ...]:
    """0 for the blank subscript, along which the rows run, and -1 for one that cannot be."""
    cells = [cell.strip() for cell in heading.partition("[")[2][:-1].split(",")]
    return tuple(0 if not cell else (int(cell) or -1) if cell.isdecimal() else -1 for cell in cells)


def _array(name: str, columns: list[Entry]) -> Entry:
    origin = columns[0].origin
    if fault := next((column.fault for column in columns if column.fault), None):
        return Entry(name, None, origin, True, fault)
    places = {_subscripts(column.name): np.asarray(column.values) for column in columns}
    first, rows = next(iter(places.items()))
    pattern = [subscript == 0 for subscript in first]
    fits = all([s == 0 for s in place] == pattern and min(place) == 0 for place in places)
    if not fits or sum(pattern) != 1 or len(places) < len(columns) or len(first) > limits.MAX_DIMENSIONS:
        raise ModelError(
            f"The columns of {name} in {origin or 'the data'} do not make one array.",
            hint=f"Head them {name}[,1] {name}[,2] and so on: each once, with one subscript left blank.",
        )
    shape = [max(sizes) or len(rows) for sizes in zip(*places, strict=True)]
    limits.check_size(math.prod(max(size, 1) for size in shape))
    values = np.full(shape, np.nan)
    for place, column in places.items():
        values[tuple(subscript - 1 if subscript else slice(None) for subscript in place)] = column
    return Entry(name, values, origin, True)
