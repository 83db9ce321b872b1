"""R's values, whether they came as text or in a binary file, as entries."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import ModelError, warn_user
from .entries import Entry, entry

# The words by which R's users name initial values: inits, init2, jags.inits, myInits, initsList.
_INITS = re.compile(r"(?:(?<![A-Za-z])init|(?<![A-Z])Init)s?(?![a-z])")
_INTEGER64_NA, _LARGEST_EXACT = -(2**63), 2**53


@dataclass(frozen=True)
class RList:
    """A list, a data frame or a whole workspace. An item with no name has an empty one."""

    items: tuple[tuple[str, RValue], ...]
    classes: Collection[str] = ()

    @property
    def is_table(self) -> bool:
        return "data.frame" in self.classes

    @property
    def is_plain(self) -> bool:
        return set(self.classes) <= {"list", "AsIs"}


@dataclass(frozen=True)
class Foreign:
    """An object that a model cannot read. `kind` completes "x is ..."."""

    kind: str


RValue = np.ndarray | RList | Foreign | None


def classed(value: RValue, classes: Collection[str]) -> RValue:
    """The value under its class, for those classes whose stored numbers are not what R shows."""
    if "POSIXlt" in classes:
        return Foreign("a list of the parts of dates")
    if isinstance(value, RList):
        return RList(value.items, classes)
    if "integer64" not in classes or not isinstance(value, np.ndarray) or value.dtype == object:
        return value
    whole = value.view(np.int64)
    # This also catches negative ones in a text file, where R has written their bits as NaN.
    if (abs(whole) > _LARGEST_EXACT).any():
        return Foreign("an integer64 vector whose values cannot be read exactly")
    return np.where(whole == _INTEGER64_NA, np.nan, whole)


def entries(name: str, value: RValue, origin: str, is_column: bool = False) -> Iterator[Entry]:
    """The named items of a list stand under their own names, since a model has no `d$x`."""
    if isinstance(value, np.ndarray):
        # R has no scalars, only vectors of length 1.
        yield entry(name, value.reshape(()) if value.shape == (1,) and not is_column else value, origin, is_column)
    elif isinstance(value, Foreign):
        hint = "In R, convert it with as.numeric(), as.matrix() or unclass(), and save it again."
        fault = ModelError(f"{name} in {origin} is {value.kind}, which a model cannot read.", hint=hint)
        yield Entry(name, None, origin, is_column, fault, is_spare=True)
    elif value is None:
        return
    elif value.items and not any(key for key, _ in value.items):
        if all(isinstance(item, np.ndarray) for _, item in value.items):
            yield entry(name, [item for _, item in value.items], origin, is_column)
        else:
            yield from entries(name, Foreign("a list that holds more than vectors and arrays"), origin, is_column)
    else:
        for number, (key, item) in enumerate(value.items, 1):
            # In list(y = y, n), the second item has no name. Under this one, it is reported as unused.
            yield from entries(key or f"{name}[[{number}]]", item, origin, value.is_table)


def as_data(objects: RList, origin: str) -> list[Entry]:
    """A workspace often holds initial values and earlier fits too, whose items must not pass for observations."""
    found: list[Entry] = []
    for name, value in objects.items:
        if len(objects.items) > 1 and isinstance(value, RList):
            if _is_inits(name, value):
                warn_user(f"{name} in {origin} is taken for initial values, and is left out of the data.")
                continue
            if not (value.is_table or value.is_plain):
                value = Foreign(f"an object of class {', '.join(value.classes)}")
        found += entries(name, value, origin)
    return found


def as_inits(objects: RList, origin: str) -> list[list[Entry]]:
    """A set of initial values for each chain, or one for all."""
    lists = [(name, value) for name, value in objects.items if _lists_chains(value)]
    if len(lists) > 1:
        raise ModelError(
            f"Both {lists[0][0]} and {lists[1][0]} in {origin} list initial values by chain.", hint="Remove one."
        )
    chosen = lists or [x for x in objects.items if _is_inits(*x)]
    if others := [name for name, value in objects.items if chosen and value is not None and name not in dict(chosen)]:
        taken = ", ".join(dict(chosen))
        warn_user(f"Took the initial values in {origin} from {taken}, and left out {', '.join(others[:20])}.")
    return by_chain(lists[0][1] if lists else RList(tuple(chosen)) if chosen else objects, origin)


def by_chain(value: RValue, origin: str) -> list[list[Entry]]:
    sets = value.items if isinstance(value, RList) and _lists_chains(value) else [("", value)]
    return [list(entries(name, each, origin)) for name, each in sets]


def _is_inits(name: str, value: RValue) -> bool:
    return isinstance(value, RList) and value.is_plain and bool(_INITS.search(name))


def _lists_chains(value: RValue) -> bool:
    """Whether it is a list of named lists that have no names of their own, or that give some variable twice."""
    if not isinstance(value, RList) or not value.items:
        return False
    sets = [item for _, item in value.items if isinstance(item, RList) and item.is_plain]
    names = [name for each in sets for name, _ in each.items]
    are_sets = len(sets) == len(value.items) and all(names)
    return are_sets and (not any(name for name, _ in value.items) or len(set(names)) < len(names))
