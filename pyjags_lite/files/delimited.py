"""CSV and its relatives."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..errors import ModelError
from .entries import Entry
from .table import SAMPLE_ROWS, Row, has_number, header_row, read_table

_SEPARATORS = "\t;,| "
_DECLARED = re.compile(r'"?sep=([^\n"])"?(?=\n)', re.IGNORECASE)
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


def read_delimited(text: str, origin: str) -> list[Entry]:
    if text.startswith("```"):
        text = _FENCE.sub("", text)
    # How pandas and Python write a missing value when there is only one column.
    text = re.sub(r'\n""(?=\n|\Z)', "\nNA", text)
    declared = _DECLARED.match(text)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else _separator(text[:2_000_000])
    rows: list[Row] = []
    try:
        rows.extend(map(tuple, _rows(text, separator, strict=True)))
    except csv.Error as error:
        raise ModelError(
            f"Row {len(rows) + 1} of {origin} cannot be split into cells: {error}.",
            hint='A quote may be unclosed. Inside quotes, write a quote as "".',
        ) from None
    return read_table(_with_row_names(rows, separator), origin, comma_is_decimal=separator == ";")


def _rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    if separator == " ":
        text = "\n".join(map(str.strip, text.replace("\t", " ").split("\n")))
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _with_row_names(rows: list[Row], separator: str) -> list[Row]:
    """R's write.table() has no heading over its row names."""
    if separator in "\t " and len(rows) > 1 and 1 < len(rows[0]) == len(rows[1]) - 1 and has_number(rows[1]):
        rows[0] = ("", *rows[0])
    return rows


def _separator(text: str) -> str:
    """The one that gives the most rows the header's width. csv.Sniffer is misled by titles and decimal commas."""
    scores: dict[str, int] = {}
    for separator in _SEPARATORS:
        try:
            sample: list[Row] = list(islice(_rows(text, separator, strict=False), SAMPLE_ROWS))
        except csv.Error:
            continue
        top = header_row(_with_row_names(sample, separator))
        if top is not None and len(sample[top]) > 1:
            agreeing = Counter(map(len, sample[top:]))[len(sample[top])]
            if separator != " " or (agreeing > 1 and max(scores.values(), default=0) <= 1):
                scores[separator] = agreeing
    # With one column, choose a separator that leaves decimal commas alone.
    return max(scores, key=scores.__getitem__, default="\t")
