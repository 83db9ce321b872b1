"""Drivers: Python functions that run once, to write machine code which works on an object's attributes.

    class Scaling:
        def __init__(self, cells: Integers, factor: Number) -> None: ...

    @Driver
    def scale(s: Scaling) -> None:
        with loop(s.cells.size) as k:
            STATE[s.cells[k]] *= s.factor

    scale(Scaling(cells, 2.0))(state)

While the function runs, `s` stands in for the object, and each attribute that it reads becomes a slot. So a type
checker sees every name, and the code is compiled once a process for all objects of that class.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from .builder import Array, Operand, loop
from .jit import FIRST, SECOND, Call, Callee, Calls, Code, compile_function, kind_of, read_slot

# An attribute is a NumPy array, a number or a `Call` to Python, and the staged form of that to a driver.
Floats: TypeAlias = Any
Integers: TypeAlias = Any
Number: TypeAlias = Any
Function: TypeAlias = Any
Fields: TypeAlias = Any  # what a driver gets that is bound to keywords instead of an object


class Record:
    """Named numbers that Python and machine code both read and write. A subclass annotates them, with any defaults."""

    _defaults: list[float]

    def __init_subclass__(cls) -> None:
        names = list(inspect.get_annotations(cls))
        cls._defaults = [getattr(cls, name, 0.0) for name in names]
        for k, name in enumerate(names):
            setattr(cls, name, property(lambda x, k=k: x.cells[k], lambda x, new, k=k: x.cells.__setitem__(k, new)))  # type: ignore[misc]

    def __init__(self, cells: Floats = None) -> None:
        self.cells = np.array(self._defaults, dtype=float) if cells is None else cells


class _Sized(Array):
    """A staged array whose `size` takes a slot only if it is read."""

    def __init__(self, array: Array, size: Callable[[], Any]) -> None:
        super().__init__(array.kind, array.ref)
        self._size = size

    @property
    def size(self) -> Any:
        return self._size()


class _Callees(_Sized):
    def __getitem__(self, index: Operand) -> Any:
        return Callee(self + 2 * index)

    @contextmanager
    def each(self) -> Iterator[Callee]:
        with loop(self.size) as k:
            yield self[k]


class _StandIn:
    """An object as a driver sees it. `_kinds` collects the dotted names that are read, in the order of their slots."""

    def __init__(self, source: Any, prefix: str, kinds: dict[str, str]) -> None:
        self._source, self._prefix, self._kinds = source, prefix, kinds

    def __getattr__(self, name: str) -> Any:
        item, path = getattr(self._source, name), self._prefix + name
        inner = _StandIn(item, path + ".", self._kinds)
        if isinstance(item, Record):
            return type(item)(inner.cells)
        if not isinstance(item, np.ndarray | np.generic | int | float | Call | Calls):
            return inner
        kind = self._kinds.setdefault(path, kind_of(item))
        slot = read_slot(list(self._kinds).index(path), kind)
        if isinstance(item, np.ndarray | Calls):
            return (_Callees if isinstance(item, Calls) else _Sized)(slot, lambda: inner.size)
        return slot


class Driver:
    """`body(s, a, b)` writes the code. `a` and `b` are optional, and are the whole numbers that a call passes."""

    def __init__(self, body: Callable[..., Operand | None]) -> None:
        self._body, self._arguments = body, (FIRST, SECOND)[: len(inspect.signature(body).parameters) - 1]
        self._compiled: dict[tuple[Any, ...], list[tuple[dict[str, str], Code]]] = {}

    def __call__(self, source: Any = None, /, **fields: Any) -> Call:
        """The code, bound to an object's attributes as they now are, or else to keywords."""
        source = SimpleNamespace(**fields) if source is None else source
        versions = self._compiled.setdefault((type(source), *fields), [])
        fitting = (x for x in versions if all(kind_of(attrgetter(path)(source)) == kind for path, kind in x[0].items()))
        if (version := next(fitting, None)) is None:
            stand_in = _StandIn(source, "", {})
            versions.append(
                version := (stand_in._kinds, compile_function(lambda: self._body(stand_in, *self._arguments)))
            )
        return Call(version[1], [attrgetter(path)(source) for path in version[0]])
