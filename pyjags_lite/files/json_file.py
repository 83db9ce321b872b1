"""JSON: an object of names, an array of rows, or an object for each chain."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from ..errors import ModelError, Source, Span
from .entries import Entry, entry
from .limits import check_size
from .numerals import TABLE_WORDS, to_numbers


def read_json(source: Source) -> list[Entry]:
    return _entries(_parsed(source), source.name)


def read_json_inits(source: Source) -> list[list[Entry]]:
    """A set of initial values for each chain, or one for all."""
    content = _parsed(source)
    if isinstance(content, dict) and len(content) == 1 and _are_objects(inner := next(iter(content.values()))):
        content = inner
    if isinstance(content, dict) and _are_objects(list(content.values())):
        content = list(content.values())
    return [_entries(each, source.name) for each in (content if _are_objects(content) else [content])]


def _are_objects(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and all(isinstance(row, dict) for row in content)


def _parsed(source: Source) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = dict(pairs)
        if len(kept) < len(pairs) and (twice := [key for key, value in pairs if kept[key] != value]):
            raise ModelError(f"{source.name} gives {twice[0]} twice, with different values.", hint="Remove one.")
        return kept

    try:
        return json.loads(source.text, object_pairs_hook=unique, parse_int=float)
    except json.JSONDecodeError as error:
        raise ModelError(
            f"This is not valid JSON: {error.msg}.",
            Span(source, error.pos, error.pos + 1),
            "JSON has double quotes and null for a missing value. It has no comments, code fences or final commas.",
        ) from None
    except RecursionError:
        raise ModelError(f"The brackets in {source.name} are nested too deeply to be data.") from None


def _entries(content: Any, origin: str) -> list[Entry]:
    if is_table := _are_objects(content):
        names = dict.fromkeys(name for row in content for name in row)
        check_size(len(names) * len(content))
        content = {name: [row.get(name) for row in content] for name in names}
    if not isinstance(content, dict):
        raise ModelError(f"{origin} does not name its values.", hint='Write {"n": 2, "y": [1, null]}.')
    return [_unquoted(entry(name, value, origin, is_table)) for name, value in content.items()]


def _unquoted(given: Entry) -> Entry:
    """R's jsonlite writes "NA" and "Inf" in quotes, and some exports quote every number."""
    if given.values is None or given.fault is None:
        return given
    numbers = to_numbers([label or "" for label in given.values.flat], TABLE_WORDS)
    return given if numbers is None else replace(given, values=numbers.reshape(given.values.shape), fault=None)
