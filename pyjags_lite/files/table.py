"""Find the table in a grid of text cells, as people lay one out in a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from ..errors import ModelError
from .cells import read_columns
from .columns import join_columns
from .entries import Entry
from .numerals import TABLE_WORDS

Row = Sequence[str]

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,\s]*+(?:[eE][-+]?\d+)?")
_STAND_IN = re.compile(r"-?[Ii]nf|#[A-Z/0]+[!?]")
_SUMMARY = re.compile(r"(?:grand |sub)?(?:totals?|sum|mean|average|summe|gesamt)\W*", re.IGNORECASE)


def has_number(row: Row) -> bool:
    """Or something that stands in a number's place, such as NA or a spreadsheet's #DIV/0!."""
    return any(cell in TABLE_WORDS or _NUMBER.fullmatch(cell) or _STAND_IN.fullmatch(cell) for cell in _filled(row))


def read_table(rows: Sequence[Row], origin: str, comma_is_decimal: bool = False) -> list[Entry]:
    top = header_row(rows)
    if top is None:
        problem = "has no row of column names" if any(map(_filled, rows)) else "is empty"
        raise ModelError(f"{origin} {problem}.", hint="The first row should name each column as the model does.")
    header = [cell.strip() for cell in rows[top]]
    numbers = _data_rows(rows, top, origin)
    if not numbers:
        raise ModelError(f"{origin} has no rows of data below its column names.")
    body = [rows[number - 1] for number in numbers]
    _check_second_header(header, body, numbers[0], origin)
    _check_last_row(body[-1], numbers[-1], len(_filled(header)) > 1 and not _filled(rows[numbers[-1] - 2]), origin)
    _check_widths(header, body, numbers, origin)

    named = [(name, [row[k].strip() for row in body]) for k, name in enumerate(header) if name]
    return join_columns(read_columns(named, numbers, origin, comma_is_decimal))


def header_row(rows: Sequence[Row]) -> int | None:
    """The widest row of words, which passes over titles and export details. None if the data come first."""
    widths = {k: width for k, row in enumerate(rows[:SAMPLE_ROWS]) if (width := len(_filled(row)))}
    if not widths:
        return None
    wordy = [k for k in widths if not has_number(rows[k])]
    # A title with separators in it can be wider than the table.
    length = max((len(rows[k]) for k in widths if k not in wordy), default=0)
    fitting = next((k for k in wordy if len(rows[k]) == length), 0)
    widths = {k: width for k, width in widths.items() if k >= fitting or width <= length}
    wordy = [k for k in wordy if k in widths]
    widest = max(widths.values())
    # Of two equally wide rows, one with an empty row below it and more words after that is a title.
    tops = [k for k in wordy if not (k + 1 not in widths and _next_is_header(k, widths, wordy))]
    # A comment can be as wide as a table of one column. The last may be the header, as NumPy writes it.
    tops = [k for k in tops if not (widths[k] == 1 and rows[k][0].startswith("# ") and k + 1 in wordy)]
    best = max(tops, key=widths.__getitem__, default=None)
    if best is not None and 2 * widths[best] >= widest:
        above = [k for k in widths if k < best and k not in wordy and widths[k] >= widths[best]]
        if not above or (best - 1 not in widths and best + 1 in widths and above[-1] < 10):
            return best
    # Some names may be numbers, as in `site, 2001, 2002`.
    first = next(k for k in widths if 2 * widths[k] > widest)
    return None if all(has_number([cell]) for cell in _filled(rows[first])) else first


def _next_is_header(row: int, widths: dict[int, int], wordy: list[int]) -> bool:
    below = [k for k in widths if k > row][:2]
    return len(below) == 2 and below[0] in wordy and below[1] not in wordy and widths[below[0]] >= widths[row]


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def _data_rows(rows: Sequence[Row], top: int, origin: str) -> list[int]:
    """The 1-based numbers of the rows that hold data."""
    numbers = [k for k, text in enumerate(map("".join, rows[top + 1 :]), top + 2) if text.strip()]
    if len(_filled(rows[top])) > 1 or not numbers or numbers[-1] == top + 1 + len(numbers):
        return numbers
    gap = next(k + 1 for k, after in pairwise([top + 1, *numbers]) if after > k + 1)
    raise ModelError(
        f"Row {gap} of {origin} is empty. With only one column, that could be a missing value or nothing.",
        hint="Write NA there, or delete the row.",
    )


def _check_second_header(header: Row, body: list[Row], number: int, origin: str) -> None:
    if (
        len(body) > 1
        and not has_number(body[0])
        and any(map(_NUMBER.fullmatch, _filled(body[1])))
        and len(_filled(body[0])) >= len(_filled(header))
    ):
        raise ModelError(
            f"{origin} seems to have two rows of headings: row {number} has no numbers ({_shown(body[0])}).",
            hint="Keep only the row that names the columns, without units or group names. If it is data, correct it.",
        )


def _check_last_row(row: Row, number: int, stands_apart: bool, origin: str) -> None:
    cells = _filled(row)
    is_note = stands_apart and len(cells) == 1 and not has_number(cells)
    if is_note or _SUMMARY.fullmatch(cells[0]):
        raise ModelError(
            f"Row {number} of {origin} looks like {'a note' if is_note else 'a total'}, not data ({_shown(row)}).",
            hint="Delete the row. If it is data, move it up or label it otherwise.",
        )


def _check_widths(header: Row, body: list[Row], numbers: list[int], origin: str) -> None:
    if set(map(len, body)) == {len(header)}:
        return
    needed = max(k for k, name in enumerate(header, 1) if name)
    for number, row in zip(numbers, body, strict=True):
        if len(row) < needed or _filled(row[len(header) :]):
            raise ModelError(
                f"Row {number} of {origin} has {len(row)} cells ({_shown(row)}), but there are {needed} columns.",
                hint="Give every row a cell for each column, and put quotes around a cell that holds the separator.",
            )


def _shown(row: Row) -> str:
    return repr(", ".join(_filled(row))[:80])
