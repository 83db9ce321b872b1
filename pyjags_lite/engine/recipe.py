"""All that it takes to build a model's machine again, in another process or a later session."""

from __future__ import annotations

import hashlib
import json
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import ModelError
from ..files import Dataset, load_data
from ..graph.dialect import Loaded, load_graph
from ..syntax import MAX_NESTING
from .machine import Machine

_FRAMES = 20 * MAX_NESTING  # the graph's passes take several for each level of an expression
_limit_lock = threading.Lock()
_builders = 0


@contextmanager
def building() -> Iterator[None]:
    """Room to recurse through the deepest expression that parses, and a plain error if memory runs out."""
    global _builders
    with _limit_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES * (not _builders))
        _builders += 1
    try:
        yield
    except MemoryError:
        hint = "Check the loop bounds and the sizes of the arrays, or use a machine with more memory."
        raise ModelError("There is not enough memory to build this model.", hint=hint) from None
    except RecursionError:
        hint = "Give some of its parts names of their own."
        raise ModelError("An expression of this model is nested too deeply to compile.", hint=hint) from None
    finally:
        with _limit_lock:
            _builders -= 1
            sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES * (not _builders))


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Random numbers that no chain uses."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, *purpose)))


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(arrays):
        hashed.update(repr((name, arrays[name].shape)).encode())
        hashed.update(np.where(np.isnan(arrays[name]), np.nan, arrays[name] + 0.0).tobytes())
    return hashed.hexdigest()


@dataclass(frozen=True, eq=False)
class Recipe:
    """`name` is the file name that errors show, and `data` holds only what the model reads."""

    text: str
    name: str
    data: dict[str, np.ndarray]
    dialect: str
    sampler: str | dict[str, str]
    seed: int

    @staticmethod
    def first_built(
        text: str, name: str, dataset: Dataset, dialect: str, sampler: str | dict[str, str], seed: int
    ) -> tuple[Recipe, Loaded]:
        with building():
            loaded = load_graph(text, name, dataset, stream(seed), dialect)
            data = {key: values for key, values in dataset.arrays(loaded.used).items() if key in loaded.used}
            recipe = Recipe(text, name, data, dialect, sampler, seed)
            vars(recipe)["_machine"] = Machine(loaded.graph, sampler)
        return recipe, loaded

    def load(self, data: Mapping[str, np.ndarray]) -> Loaded:
        with building():
            return load_graph(self.text, self.name, load_data(data), stream(self.seed), self.dialect)

    @property
    def machine(self) -> Machine:
        """Built when first needed. Of two threads that race to, both get the same one."""
        if "_machine" not in vars(self):
            with building():
                vars(self).setdefault("_machine", Machine(self.load(self.data).graph, self.sampler))
        return vars(self)["_machine"]

    @cached_property
    def key(self) -> str:
        return json.dumps([self.text, digest(self.data), self.dialect, self.sampler, self.seed])

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, tuple(getattr(self, each.name) for each in fields(self))
