"""All that it takes to build a model's machine again, in another process or on another day."""

from __future__ import annotations

import enum
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import DataFault, ModelError, Span
from ..files import Dataset, load_data
from ..graph.build import Graph
from ..graph.dialect import Loaded, load_graph
from ..graph.overlooked import has_observations
from ..prediction.unseen import unseen
from ..syntax import ast, parse
from .compiled_model import CompiledModel
from .process import building

# Rises when a release gives some text or data another meaning. Version 0.1 had language 1.
LANGUAGE = 2


class Purpose(enum.IntEnum):
    """What a stream is for. The data block's has no number."""

    STARTS = 1
    TUNING_AGAIN = 2
    REPLICATES = 3
    PENALTY = 4
    STUDY_SEEDS = 5
    UNDRAWN = 11
    PREDICTIONS = 12


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Random numbers that no chain uses."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, *purpose)))


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(arrays):
        hashed.update(repr((name, arrays[name].shape)).encode())
        hashed.update(np.where(np.isnan(arrays[name]), np.nan, arrays[name] + 0.0).tobytes())
    return hashed.hexdigest()


def _outdated(reason: str, span: Span | None = None) -> ModelError:
    hint = "Its draws can still be read with load(). For anything more, fit the model again."
    return ModelError(f"An earlier version of pyjags_lite made this run, and {reason}", span, hint)


@dataclass(frozen=True, eq=False)
class Recipe:
    """`name` is the file name that errors show, and `data` holds only what the model reads.

    `generated` is what the model's data block made, which a later build must make again. `prior_only` says that
    no node is observed, and `language` is the one in which the model was first read. With `unseen`, the data have
    observations, and the model is built without them.
    """

    text: str
    name: str
    data: dict[str, np.ndarray]
    dialect: str
    sampler: str | dict[str, str]
    seed: int
    generated: dict[str, np.ndarray]
    prior_only: bool = False
    language: int = LANGUAGE
    unseen: bool = False

    @staticmethod
    def first_built(
        text: str,
        name: str,
        dataset: Dataset,
        dialect: str,
        sampler: str | dict[str, str],
        seed: int,
        hide: bool = False,
    ) -> tuple[Recipe, Loaded]:
        with building():
            loaded = load_graph(text, name, dataset, stream(seed), dialect)
            data = {key: values for key, values in loaded.dataset.arrays(loaded.used).items() if key in loaded.used}
            offered = loaded.graph.names.offered
            generated = {key: offered[key] for key in loaded.used & offered.keys() - data.keys()}
            prior_only = bool(loaded.graph.plates) and not has_observations(loaded.graph)
            hide = hide and not prior_only
            recipe = Recipe(text, name, data, dialect, sampler, seed, generated, prior_only or hide, unseen=hide)
            recipe._compile(loaded.graph)
        return recipe, loaded

    def _compile(self, graph: Graph) -> None:
        sampled = unseen(self.program(graph), graph) if self.unseen else graph
        vars(self).setdefault("_seen", graph)
        vars(self).setdefault("_compiled", CompiledModel(sampled, self.sampler))

    def program(self, graph: Graph) -> ast.Program:
        """The text, read as it was for this graph."""
        return parse(self.text, self.name, "winbugs" if graph.names.dialect.as_winbugs else "jags")

    @property
    def seen(self) -> Graph:
        """The graph with its observations, whether or not the chains see them."""
        sampled = self.compiled.graph
        return vars(self)["_seen"] if self.unseen else sampled

    def load(self, data: Mapping[str, np.ndarray]) -> Loaded:
        with building():
            return load_graph(self.text, self.name, load_data(data), stream(self.seed), self.dialect)

    def check_meaning(self, graph: Graph) -> None:
        """Refuse to go on from draws of another model than the text and data now give."""
        if self.language < LANGUAGE and (changes := graph.names.dialect.changes):
            raise _outdated(f"its model now means something else: {'; '.join(dict.fromkeys(changes))}.")

    @property
    def built(self) -> bool:
        return "_compiled" in vars(self)

    @property
    def compiled(self) -> CompiledModel:
        """Built when first needed. Of two threads that race to, both get the same one."""
        if not self.built:
            try:
                graph = self.load(self.data).graph
            except DataFault as fault:
                raise _outdated(f"what it accepted is now refused. {fault.message}", fault.span) from None
            self.check_meaning(graph)
            for name, then in self.generated.items():
                now = np.asarray(graph.names.offered.get(name, ()))
                if now.shape != then.shape or not np.allclose(now, then, rtol=1e-9, atol=1e-12, equal_nan=True):
                    hint = "Use the versions of pyjags_lite and NumPy that made the fit. Its draws can still be read."
                    raise ModelError(f"The data block no longer generates the {name} that was fitted.", hint=hint)
            with building():
                self._compile(graph)
        return vars(self)["_compiled"]

    @cached_property
    def key(self) -> str:
        return json.dumps(
            [self.text, digest(self.data), self.dialect, self.sampler, self.seed, self.language, self.unseen]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, tuple(getattr(self, each.name) for each in fields(self))
