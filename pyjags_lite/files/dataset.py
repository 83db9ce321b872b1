"""Merge everything that `data` may be into named arrays."""

from __future__ import annotations

import os
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import ModelError, ModelWarning, Span, did_you_mean
from . import r_text, winbugs
from .disk import PathLike
from .entries import Entry, describe, entry
from .formats import read_entries, read_sets

_RNG = ".RNG."


class Dataset:
    """Named values from any number of sources. Faults in a value wait until a model reads it."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: dict[str, Entry] = {}
        for given in entries:
            earlier = self.entries.get(given.name)
            self.entries[given.name] = _merged(earlier, given) if earlier else given

    def arrays(self, used: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """Every numeric value, as float64. One that is not is an error if it is in `used`, and otherwise left out.

        Without `used`, only a table's text columns are left out. JAGS's `.RNG` settings always are.
        """
        if used is not None:
            self._check_case(used)
        arrays = {}
        for name, given in self._data().items():
            if given.fault is None and given.values is not None:
                arrays[name] = given.values
            elif given.fault and (name in used if used is not None else given.values is None or not given.is_column):
                raise given.fault
        return arrays

    def unused(self, used: Collection[str]) -> list[str]:
        """The unread names that deserve a warning. A spare column does only if letter case keeps it from being read."""
        lacking = {name.lower() for name in used if name not in self.entries}
        unread = [given for name, given in self._data().items() if name not in used]
        return [given.name for given in unread if not given.is_column or given.name.lower() in lacking]

    @property
    def seed(self) -> int | None:
        """The `.RNG.seed` of JAGS's initial values."""
        given = self.entries.get(_RNG + "seed")
        if given is None:
            return None
        if given.fault or given.values is None or given.values.size != 1 or not given.values.item().is_integer():
            raise ModelError(".RNG.seed must be one whole number.")
        return int(given.values.item())

    def heading(self, name: str) -> str:
        """The name in the data that a user means by `name`: itself, or the only one that differs in letter case."""
        alike = [name] if name in self.entries else [x for x in self.entries if x.casefold() == name.casefold()]
        if len(alike) > 1:
            raise ModelError(f"{name} could be the column {' or '.join(alike)}.", hint="Write it as it is headed.")
        if not alike:
            hint = did_you_mean(name, self.entries) or f"They have {', '.join(list(self.entries)[:30]) or 'nothing'}."
            raise ModelError(f"The data have no column {name}.", hint=hint)
        return alike[0]

    def renamed(self, columns: dict[str, str]) -> Dataset:
        """With each column under a name of the model's: `{"y.i": "faults"}`. It replaces what had that name."""
        moved = [
            replace(self.entries[self.heading(column)], name=name, is_column=False) for name, column in columns.items()
        ]
        gone = {*columns, *map(self.heading, columns.values())}
        return Dataset([*(given for name, given in self.entries.items() if name not in gone), *moved])

    def misspelt(self, used: Collection[str]) -> dict[str, str]:
        """For `renamed`: each name with no data, if just one column and no other name differs from it only in case."""
        columns, names = defaultdict(list), Counter(name.lower() for name in used)
        for name, given in self.entries.items():
            if given.is_column:
                columns[name.lower()].append(name)
        lacking = [name for name in sorted(used) if name not in self.entries and names[name.lower()] == 1]
        return {name: columns[name.lower()][0] for name in lacking if len(columns[name.lower()]) == 1}

    def recoded(self, name: str) -> tuple[Dataset, dict[str, int]]:
        """With the labels of `name` numbered from 1, and the number that each label got.

        The order is that of a categorical column's categories, or else sorted. Missing values stay missing.
        """
        given = self.entries[self.heading(name)]
        if given.values is None:
            raise given.fault or ModelError(f"{name} cannot be recoded.")
        if given.fault:
            labels = [_tidy(label or "") for label in given.values.flat]
            levels = list(map(_tidy, given.levels)) or sorted(set(labels) - {""})
        else:
            labels = [repr(number + 0.0).removesuffix(".0") for number in given.values.ravel().tolist()]
            levels = sorted(set(labels) - {"nan"}, key=float)
        codes = {level: code for code, level in enumerate(dict.fromkeys(levels), 1)}
        _warn_of_lookalikes(name, codes)
        values = np.array([codes.get(label, np.nan) for label in labels], dtype=float).reshape(given.values.shape)
        coded = Entry(given.name, values, given.origin, given.is_column)
        return Dataset((self.entries | {given.name: coded}).values()), codes

    def _check_case(self, used: Collection[str]) -> None:
        """Refuse a table that would be of use only in another letter case.

        Matching it unasked could turn a parameter `n` into data from a column `N`.
        """
        lacking = {name.lower(): name for name in used if name not in self.entries}
        read = {given.origin for name, given in self.entries.items() if name in used}
        for name, given in self.entries.items():
            if given.is_column and given.origin not in read and name.lower() in lacking:
                raise ModelError(
                    f"The model reads no column of {given.origin or 'the table'}, because letter case matters: "
                    f"it has {lacking[name.lower()]}, and the column is {name}.",
                    hint="Give the columns the model's names.",
                )

    def _data(self) -> dict[str, Entry]:
        return {name: given for name, given in self.entries.items() if not name.startswith(_RNG)}


def load_data(data: Any) -> Dataset:
    """None, a mapping, a DataFrame, a path or a Dataset, or a list of those."""
    sources = data if isinstance(data, list | tuple) else [data]
    return Dataset(given for source in sources for given in _entries(source))


def load_inits(source: Any) -> list[Dataset]:
    """One set of initial values, or one for each chain if `source` is a file that lists them so."""
    if isinstance(source, str | os.PathLike):
        return [Dataset(each) for each in read_sets(source, are_inits=True)]
    return [load_data(source)]


def read_data(path: PathLike) -> dict[str, np.ndarray]:
    """The values in a data file: float64 with NaN for missing, or for text an object array with None for missing."""
    return _readable(read_entries(path))


def document_blocks(trailer: Span) -> list[tuple[Span, bool, Dataset]]:
    """Each `list(...)` and rectangular block that follows a model: where it opens, whether it is a list, its values."""
    text = " " * trailer.start + r_text.blank_comments(trailer.source.text[trailer.start : trailer.end])
    return [(x.span, x.is_list, Dataset(x.entries)) for x in winbugs.blocks(trailer.source, text, trailer.start)]


def _readable(entries: list[Entry]) -> dict[str, np.ndarray]:
    arrays = {}
    for name, given in Dataset(entries).entries.items():
        if given.values is not None:
            arrays[name] = given.values
        elif given.fault and not (given.is_column or given.is_spare):
            raise given.fault
        elif given.fault:
            warnings.warn(f"{given.fault.message} It is left out.", ModelWarning, stacklevel=3)
    return arrays


def _entries(source: Any) -> Iterator[Entry]:
    if isinstance(source, Dataset):
        yield from source.entries.values()
    elif isinstance(source, str | os.PathLike):
        yield from read_entries(source)
    elif hasattr(source, "items"):
        is_table = hasattr(source, "columns")
        for name, value in source.items():
            if not isinstance(name, str) and not is_table:
                raise ModelError(f"The names in the data must be strings, and {name!r:.60} is not.")
            yield entry(str(name), value, is_column=is_table)
    elif source is not None:
        raise ModelError(
            f"Data must have names, and this is a bare {type(source).__name__}.",
            hint='Give a mapping such as {"y": y, "n": len(y)}, a DataFrame, a path, or a list of those.',
        )


def _merged(first: Entry, second: Entry) -> Entry:
    is_column = first.is_column and second.is_column
    if first.values is None or second.values is None:
        return replace(first if first.values is None else second, is_column=is_column)
    a, b = np.atleast_1d(first.values, second.values)
    if a.shape != b.shape:
        difference = f"{describe(a)} and {describe(b)}"
    elif (differs := (a != b) & ((a == a) | (b == b))).any():
        at = tuple(np.argwhere(differs)[0].tolist())
        element = f"{first.name}[{','.join(str(k + 1) for k in at)}] is " if a.size > 1 else ""
        difference = f"{element}{a[at]} and {b[at]}"
    else:
        return replace(first, is_column=is_column)
    origins = " and ".join(dict.fromkeys(given.origin or "the data" for given in (first, second)))
    fault = ModelError(f"{first.name} is given twice, differently, in {origins}: {difference}.", hint="Remove one.")
    return Entry(first.name, None, first.origin, is_column, fault)


def _tidy(label: str) -> str:
    return unicodedata.normalize("NFKC", label).strip()


def _warn_of_lookalikes(name: str, labels: Iterable[str]) -> None:
    """They may be slips, or as different as the genotypes Aa and aa, so they keep their own codes."""
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(label.casefold().rstrip("."), label)) != label:
            warnings.warn(f"{name} has both {other!r} and {label!r}, with different codes.", ModelWarning, stacklevel=3)
            return
