"""WinBUGS's data: `list(...)` and rectangular blocks, alone or among prose."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import ModelError, Source, Span
from . import r_text
from .columns import HEADING, join_columns
from .entries import Entry
from .numerals import r_numbers
from .r_values import by_chain

_LIST = r"(?<![\w.])list\s*+\((?=\s*+(?:[\w.\"'`]++\s*+(?:=|<-)|\)|(?:list|structure)\b|c\s*+\())"
_OPENING = re.compile(rf"{_LIST}|^[ \t]*+(?P<header>{HEADING}(?:\s*+{HEADING})*+)", re.MULTILINE)
_HEADER_END = re.compile(r"[ \t]*+\n")
_END = re.compile(r"END\b")
_BRACKET = re.compile(r"[()]")
# Prose is skipped, but not what a stray bracket or END has cut off from its block.
_CUT_OFF = re.compile(
    r"\A\s*+([,)])|((?:=|<-)\s*+(?:c|structure)\s*+\()|\A\s*+([\w.]++\s*+(?:=|<-)|[-+.\d][\d\s.]*+\Z)"
)


@dataclass(frozen=True)
class Block:
    entries: list[Entry]
    is_list: bool
    span: Span


def next_block(text: str, start: int = 0) -> re.Match[str] | None:
    """The next `list(`, or the next line of column headings."""
    if text.find("[", start) < 0 and text.find("(", start) < 0:  # far quicker on a million bare numbers
        return None
    found = _OPENING.finditer(text, start)
    return next((one for one in found if not one["header"] or _HEADER_END.match(text, one.end())), None)


def blocks(source: Source, text: str, start: int = 0) -> Iterator[Block]:
    """The blocks of `text` from `start` on. `text` is the source with its comments blanked.

    A list of lists, one for each chain, counts as those lists.
    """
    while True:
        found = next_block(text, start)
        if stray := _CUT_OFF.search(text[start : found.start() if found else None]):
            first, last = stray.span(stray.lastindex or 0)
            raise ModelError(
                "This looks like data, but it stands outside any list(...) or table.",
                Span(source, start + first, start + last),
                "There may be a ) too many before it. If it is a remark, start its line with #.",
            )
        if found is None:
            return
        if found["header"]:
            read, start = _rectangle(source, text, found)
            yield Block(read, False, Span(source, *found.span()))
        else:
            start = _list_end(source, text, found)
            for read in by_chain(r_text.read_list(source, text[found.start() : start], found.start()), source.name):
                yield Block(read, True, Span(source, *found.span()))


def _list_end(source: Source, text: str, opening: re.Match[str]) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(text, opening.start()):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.end()
    raise ModelError("This list( is never closed.", Span(source, *opening.span()), "Add the missing ).")


def _rectangle(source: Source, text: str, header: re.Match[str]) -> tuple[list[Entry], int]:
    """The entries, and where the block ends: at END, or else at the next block."""
    start = header.end()
    following = next_block(text, start)
    stop = following.start() if following else len(text)
    if end := _END.search(text, start, stop):
        stop = end.start()
    headings = [heading[0] for heading in re.finditer(HEADING, header["header"])]
    rows = text[start:stop]
    try:
        values = r_numbers(rows, source, start, None)
    except ModelError as error:
        raise ModelError(error.message, error.span, "A missing value is NA. Put END after the last row.") from None
    _check_rows(Span(source, start, stop), rows, len(headings))
    columns = values.reshape(-1, len(headings)).T
    read = [Entry(name, column.copy(), source.name, True) for name, column in zip(headings, columns, strict=True)]
    return join_columns(read), end.end() if end else stop


def _check_rows(place: Span, rows: str, width: int) -> None:
    """A long row may go on over several lines, but it must end where a line does."""
    lines = rows.split("\n")
    counts = np.fromiter(map(len, map(str.split, lines)), int, len(lines))
    totals = counts.cumsum()
    ends = np.unique(totals[(totals % width == 0) & (totals > 0)])
    whole = np.count_nonzero(ends == width * np.arange(1, len(ends) + 1))
    if whole * width != totals[-1]:
        bad = int(np.argmax(totals > whole * width))
        start = place.start + sum(map(len, lines[:bad])) + bad
        raise ModelError(
            f"This row has {counts[bad]} values, but there are {width} columns.",
            Span(place.source, start, start + len(lines[bad])),
            "Write NA for a missing value.",
        )
