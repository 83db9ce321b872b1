"""Turn written numbers into arrays, a whole column at a time."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import ModelError, Source, Span

MISSING = ("", ".", "NA", "N/A", "#N/A", "NaN", "NULL")
_TRUTH = {"TRUE": "1", "FALSE": "0"}
TABLE_WORDS = {
    spelling: number
    for word, number in (dict.fromkeys(MISSING, "nan") | _TRUTH).items()
    for spelling in (word, word.lower(), word.title())
}
R_WORDS = dict.fromkeys(("NA", "NA_real_", "NA_integer_", "NA_character_"), "nan") | _TRUTH | {"T": "1", "F": "0"}
_INTEGER_MARK = re.compile(r"L(?<=[0-9]L)\b")


def is_number(cell: str, words: Mapping[str, str]) -> bool:
    try:
        float(words.get(cell, cell).replace("_", "?"))
    except ValueError:
        return False
    return True


def to_numbers(cells: Sequence[str], words: Mapping[str, str]) -> np.ndarray | None:
    """The cells as floats, or None unless every one is a number or one of `words`."""
    spelled = list(map(words.get, cells, cells))
    # Python would read the label 2020_01 as a number.
    if "_" in "".join(spelled):
        return None
    try:
        return np.fromiter(map(float, spelled), np.float64, len(spelled))
    except ValueError:
        return None


def r_numbers(text: str, source: Source, start: int, separator: str | None) -> np.ndarray:
    """The numbers in `text`, which stands at `start` in `source`, as R and WinBUGS write them."""
    plain = _INTEGER_MARK.sub(" ", text) if "L" in text else text
    cells = list(map(str.strip, plain.split(separator))) if text.strip() else []
    values = to_numbers(cells, R_WORDS)
    if values is not None:
        return values
    found = re.finditer(r"(?:^|(?<=,))\s*+([^,]*)" if separator else r"(\S+)", plain)
    bad = next(cell for cell in found if not is_number(cell[1].strip(), R_WORDS))
    span = Span(source, start + bad.start(1), start + bad.end(1))
    raise ModelError(f"{span.text or 'An empty place'} is not a number.", span, _hint(bad[1]))


def _hint(word: str) -> str:
    if len(word.split()) > 1:
        return "A comma may be missing."
    if not word:
        return "Remove the extra comma, or write NA for a missing value."
    return "A missing value is NA. A data file is never run, so it cannot use variables or arithmetic."
