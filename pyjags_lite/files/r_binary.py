"""R's binary files. rdata parses them, and the objects are converted here.

rdata's own converter gives up on a workspace that holds a function, and drops a factor's codes. Its expansion of R's
compact forms (ALTREP) shortens `10:1`, turns NA into text, and gives up on a form that it does not know.
"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError
from .binary import reading
from .limits import check_size
from .r_values import Foreign, RList, RValue, classed

_NUMBERS = {"LGL": 4, "INT": 4, "REAL": 8}  # and the bytes that each takes
_FOREIGN = {"CPLX": "complex", "S4": "an S4 object", "ENV": "an environment"}
_LATIN_FLAG, _UTF8_FLAG = 4, 8
_ADVICE = "If R loads it, save just the model's data again: saveRDS(list(y = y, n = n), file)."


def read_r_binary(content: bytes, origin: str) -> RList:
    """The objects of a workspace, or one object under the file's name."""
    from rdata.parser import parse_data

    with reading(origin, "an R data file", _ADVICE), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parsed = parse_data(content, expand_altrep=False, extension=Path(origin).suffix)
        top, converter = parsed.object, _Converter(parsed.extra.encoding)
        _check_complete(content, top)
        objects = converter.pairs(top) if _kind(top) == "LIST" else {Path(origin).stem: top}
        values = tuple((name, converter.value(node)) for name, node in objects.items() if name != ".Random.seed")
    if all(value is None for _, value in values):
        raise ModelError(f"{origin} holds no values.", hint="A function in it is never run. Save what it returns.")
    return RList(values)


def _kind(node: Any) -> str:
    return node.info.type.name


def _check_complete(content: bytes, top: Any) -> None:
    """If an uncompressed file ends in the middle of a bare vector, rdata returns the start of it."""
    if content.startswith(b"X\n") and _kind(top) in _NUMBERS and top.attributes is None:
        start = len(content) - _NUMBERS[_kind(top)] * len(top.value)
        if int.from_bytes(content[start - 4 : start]) != len(top.value):
            raise EOFError("its end is missing")


class _Converter:
    """`native` is the encoding of the session that wrote the file, which version 2 does not record."""

    def __init__(self, native: str | None) -> None:
        self._native = "cp1252" if native in ("CP1252", "ISO-8859-1", "latin1") else "utf-8"
        self._cells = 0

    def pairs(self, node: Any) -> dict[str, Any]:
        pairs = {}
        while node is not None and _kind(node) == "LIST":
            pairs[self._symbol(node.tag)], node = node.value
        return pairs

    def value(self, node: Any) -> RValue:
        """None for NULL and for code, such as a function."""
        node = node.referenced_object or node
        value = self._bare(node)
        if not isinstance(value, np.ndarray | RList):
            return value
        attributes = self.pairs(node.value[2] if _kind(node) == "ALTREP" else node.attributes)
        if isinstance(value, RList) and "dim" in attributes and len(self._vector(attributes["dim"])) > 1:
            return Foreign("a matrix of lists")
        if isinstance(value, RList) and "names" in attributes:
            names = self._vector(attributes["names"])
            value = RList(tuple((name or "", item) for name, (_, item) in zip(names, value.items, strict=True)))
        if isinstance(value, np.ndarray) and "dim" in attributes:
            value = value.reshape(self._vector(attributes["dim"]).astype(int), order="F")
        value = classed(value, self._vector(attributes["class"]).tolist() if "class" in attributes else ())
        if isinstance(value, np.ndarray) and value.dtype != object:
            # R's NA is a signalling NaN, which would make NumPy warn in later arithmetic.
            return np.where(np.isnan(value), np.nan, value)
        return value

    def _bare(self, node: Any) -> RValue:
        """Without its attributes."""
        kind = _kind(node)
        if kind == "ALTREP":
            return self._expanded(self._symbol(node.value[0].value[0]), node.value[1])
        if kind == "VEC":
            return RList(tuple(("", self.value(item)) for item in node.value))
        if kind == "STR":
            return np.array([self._string(item) for item in node.value], dtype=object)
        if kind in _NUMBERS:
            return np.ma.masked_array(node.value, dtype=np.float64).filled(np.nan)
        return Foreign(_FOREIGN[kind]) if kind in _FOREIGN else None

    def _expanded(self, form: str, state: Any) -> RValue:
        if form in ("compact_intseq", "compact_realseq"):
            length, first, step = state.value
            self._cells += int(length)
            check_size(self._cells)
            return first + step * np.arange(length, dtype=np.float64)
        if form.startswith("wrap_"):
            return self._bare(state.value[0])
        if form == "deferred_string":
            numbers = self._vector(state.value[0]).tolist()
            return np.array([f"{x:.15g}".replace("inf", "Inf") if x == x else None for x in numbers], dtype=object)
        return Foreign(f"stored in a package's own form, {form}")

    def _vector(self, node: Any) -> np.ndarray:
        if not isinstance(values := self._bare(node), np.ndarray):
            raise ValueError("an object's names, class or dimensions are not a vector")
        return values

    def _symbol(self, node: Any) -> str:
        return self._string((node.referenced_object or node).value) or ""

    def _string(self, node: Any) -> str | None:
        encoding = "cp1252" if node.info.gp & _LATIN_FLAG else "utf-8" if node.info.gp & _UTF8_FLAG else self._native
        # Escaping keeps labels apart that differ only in bytes of an unknown encoding.
        return None if node.value is None else node.value.decode(encoding, "backslashreplace")
