"""Read a table's columns as numbers, whichever decimal mark it uses, or keep them as text."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ..errors import ModelError
from .entries import Entry, recoding
from .numerals import TABLE_WORDS, is_number, to_numbers

_SPACES = " \u00a0\u202f'\u2019"
_WORDS = "|".join(map(re.escape, sorted([*TABLE_WORDS, "Inf", "-Inf", "inf", "-inf"], key=len, reverse=True)))


def _convention(decimal: str, thousands: str) -> re.Pattern[str]:
    """Matches any number of cells, each with a newline after it."""
    whole = rf"(?:[0-9]++(?![{thousands}])|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})++|(?=[{decimal}][0-9]))"
    return re.compile(rf"(?:(?:[-+\u2212]?{whole}(?:[{decimal}][0-9]*+)?(?:[eE][-+]?[0-9]++)?|{_WORDS})\n)*+")


_THOUSANDS = {".": "," + _SPACES, ",": "." + _SPACES}
_CONVENTIONS = {decimal: _convention(decimal, thousands) for decimal, thousands in _THOUSANDS.items()}


def read_columns(
    columns: list[tuple[str, list[str]]], rows: Sequence[int], origin: str, comma_is_decimal: bool
) -> list[Entry]:
    """`rows` numbers the cells for messages. A column such as `1,234` takes its decimal mark from the others."""
    readings = [_readings(cells) for _, cells in columns]
    marks = {mark for reading in readings if len(reading) == 1 for mark in reading} - {""}
    entries = []
    for (name, cells), reading in zip(columns, readings, strict=True):
        values = (
            _choose(reading, marks, comma_is_decimal, cells)
            if len(reading) == 2
            else next(iter(reading.values()), None)
        )
        if values is not None:
            entries.append(Entry(name, values, origin, True))
            continue
        labels = np.array([None if TABLE_WORDS.get(cell) == "nan" else cell for cell in cells], dtype=object)
        fault = (_ambiguous if reading else _not_numbers)(name, cells, rows, origin)
        entries.append(Entry(name, labels, origin, True, fault))
    return entries


def _readings(cells: list[str]) -> dict[str, np.ndarray]:
    """The column under each decimal mark that fits it; under "" if the mark makes no difference."""
    text = "\n".join(cells) + "\n"
    plain = to_numbers(cells, TABLE_WORDS)
    if plain is not None and "." not in text:
        return {"": plain}
    readings = {} if plain is None else {".": plain}
    for mark, convention in _CONVENTIONS.items():
        if mark not in readings and text.count("\n") == len(cells) and convention.fullmatch(text):
            rewritten = text.replace("\u2212", "-")
            for separator in _THOUSANDS[mark]:
                rewritten = rewritten.replace(separator, "")
            values = to_numbers(rewritten.replace(",", ".").split("\n")[:-1], TABLE_WORDS)
            readings |= {} if values is None else {mark: values}
    if len(readings) == 2 and np.array_equal(readings["."], readings[","], equal_nan=True):
        return {"": readings["."]}
    return readings


def _choose(
    readings: dict[str, np.ndarray], marks: set[str], comma_is_decimal: bool, cells: list[str]
) -> np.ndarray | None:
    """Read a lone mark as thousands only if the other columns and the file's separator both say so."""
    usual = "," if comma_is_decimal else "."
    written = "," if any("," in cell for cell in cells) else "."
    if marks == {written} or (written == usual and (written in marks or not marks)):
        return readings[written]
    return readings[usual] if marks == {usual} else None


def _ambiguous(name: str, cells: list[str], rows: Sequence[int], origin: str) -> ModelError:
    k = next(k for k, cell in enumerate(cells) if re.search("[0-9][.,]", cell))
    return ModelError(
        f"Row {rows[k]} of {origin} has {cells[k]} for {name}, which could have a decimal mark or a thousands mark.",
        hint="Save the file without thousands separators, and with another number of decimals than three.",
    )


def _not_numbers(name: str, cells: list[str], rows: Sequence[int], origin: str) -> ModelError:
    def fits(cell: str) -> bool:
        return is_number(cell, TABLE_WORDS) or bool(_CONVENTIONS[","].fullmatch(cell + "\n"))

    k = next((k for k, cell in enumerate(cells) if not fits(cell)), None)
    if k is None:
        k = next(k for k, cell in enumerate(cells) if not is_number(cell, TABLE_WORDS))
        hint = "Use one decimal mark in the whole column."
    elif any(fits(cell) for cell in cells[:1000] if TABLE_WORDS.get(cell) != "nan"):
        hint = "Correct that cell, or write NA if the value is missing."
    else:
        hint = recoding(name, origin)
    message = f"Column {name} holds text, and the model needs numbers: row {rows[k]} of {origin} has {cells[k]!r:.60}."
    return ModelError(message, hint=hint)
