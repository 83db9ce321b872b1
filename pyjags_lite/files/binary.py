"""Workbooks and NumPy archives, each through its library."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import ModelError
from .entries import Entry, entry
from .limits import check_size
from .table import SAMPLE_ROWS, has_number, read_table


@contextmanager
def reading(origin: str, kind: str, advice: str = "Save it again.") -> Iterator[None]:
    """These libraries raise all sorts of exceptions on a damaged file."""
    try:
        yield
    except (ModelError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(
            f"{origin} cannot be read as {kind}: {str(error)[:200] or type(error).__name__}.",
            hint=f"It may be empty, damaged or of another format. {advice}",
        ) from None


def read_workbook(content: bytes, origin: str) -> list[Entry]:
    """Every visible sheet that holds numbers, as if each were a file."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with reading(origin, "a workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            sheet.name: _grid(book.get_sheet_by_name(sheet.name, load_merged_cells=False))
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    tables = {name: rows for name, rows in sheets.items() if any(map(has_number, rows[:SAMPLE_ROWS]))}
    if len(tables) > 1:
        return [found for name, rows in tables.items() for found in read_table(rows, f"{origin}, sheet {name}")]
    return read_table(next(iter((tables or sheets).values()), []), origin)


def _grid(sheet: Any) -> list[tuple[str, ...]]:
    """With the empty rows above the table kept, so that messages give the sheet's own row numbers."""
    if sheet.end:
        check_size((sheet.end[0] + 1) * (sheet.end[1] + 1))
    return [tuple(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # A stored 1.234 must not be taken for text with a thousands mark.
    return text + "0" if text[-4:-3] == "." else text


def read_npz(content: bytes, origin: str) -> list[Entry]:
    with reading(origin, "a NumPy archive"), np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
        return [_npz_entry(archive, name, origin) for name in archive.files]


def _npz_entry(archive: Any, name: str, origin: str) -> Entry:
    try:
        return entry(name, archive[name], origin)
    except ValueError as error:
        hint = "Python objects are never unpickled. Save it as floats, with NaN for a missing value."
        return Entry(name, None, origin, fault=ModelError(f"{name} in {origin} cannot be read: {error}.", hint=hint))
