"""Choose the reader for a data file: by its suffix, or for plain text by how it starts."""

from __future__ import annotations

import re
from pathlib import Path

from ..errors import ModelError, Source
from . import binary, r_text, r_values, winbugs
from .delimited import read_delimited
from .disk import PathLike, read_bytes, read_text
from .entries import Entry
from .json_file import read_json, read_json_inits
from .r_binary import read_r_binary

_BINARY = {
    ".npz": binary.read_npz,
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), binary.read_workbook),
}
_ASSIGNMENT = re.compile(r"""\s*+(?!sep=\W\n)(?:[\w.]++|"[^"\n]*+"|'[^'\n]*+'|`[^`\n]*+`)\s*+(?:<-|=)""")


def read_entries(path: PathLike) -> list[Entry]:
    return [found for each in read_sets(path, False) for found in each]


def read_sets(path: PathLike, are_inits: bool) -> list[list[Entry]]:
    """Initial values may come as a set for each chain, where the same brackets in data would be rows or parts."""
    suffix, origin = Path(path).suffix.lower(), str(path)
    if suffix == ".odc":
        raise ModelError(f"{origin} is in WinBUGS's own binary format.", hint="Save it from WinBUGS as plain text.")
    try:
        if suffix in _BINARY:
            return [_BINARY[suffix](read_bytes(path), origin)]
        if suffix in (".rdata", ".rda", ".rds"):
            return _r_objects(read_r_binary(read_bytes(path), origin), origin, are_inits)
        return _read_text(Source(read_text(path), origin), suffix, are_inits)
    except MemoryError:
        raise ModelError(f"There is not enough memory to read {origin}.") from None


def _r_objects(objects: r_values.RList, origin: str, are_inits: bool) -> list[list[Entry]]:
    return r_values.as_inits(objects, origin) if are_inits else [r_values.as_data(objects, origin)]


def _read_text(source: Source, suffix: str, are_inits: bool) -> list[list[Entry]]:
    if not source.text.strip():
        raise ModelError(f"{source.name} is empty.")
    if "\0" in source.text[:4]:
        raise ModelError(f"{source.name} is not text.", hint="Give it the suffix of its format, or save it as UTF-8.")
    if suffix in (".csv", ".tsv"):
        return [read_delimited(source.text, source.name)]
    if suffix == ".json" or re.match(r"\s*+[{\[]", source.text):
        return read_json_inits(source) if are_inits else [read_json(source)]
    text = r_text.blank_comments(source.text)
    is_dump = _ASSIGNMENT.match(text) or not text.strip()
    if not is_dump and winbugs.next_block(text):
        return _lists(list(winbugs.blocks(source, text)), are_inits)
    if is_dump or suffix == ".r" or re.match(r"\s*+(?:list|structure)\s*+\(", text):
        return _r_objects(r_text.read_dump(source, text), source.name, are_inits)
    return [read_delimited(source.text, source.name)]


def _lists(blocks: list[winbugs.Block], are_inits: bool) -> list[list[Entry]]:
    lists = [block for block in blocks if block.is_list]
    if are_inits and len(lists) == len(blocks):
        return [block.entries for block in blocks]
    if len(lists) > 1:
        raise ModelError(
            "This file has a second list, which could be more data or initial values.",
            lists[1].span,
            "Put each list in a file of its own.",
        )
    return [[found for block in blocks for found in block.entries]]
