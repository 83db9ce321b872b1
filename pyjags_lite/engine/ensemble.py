"""A model's chains, with the recipe that builds them and the settings by which they run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..files import Dataset
from ..native.forks import ModelLock
from .chain import Chain
from .compiled_model import CompiledModel
from .process import building, cores, serial_blas
from .progress import progress_for
from .recipe import Purpose, Recipe, stream
from .resume import resume
from .runner import Runner
from .snapshot import Snapshot, snapshot


@dataclass(eq=False)
class Ensemble:
    """Loaded chains are `resting` as snapshots, with nothing built, until used. Whoever moves them holds `lock`."""

    recipe: Recipe
    resting: list[Snapshot] = field(default_factory=list)
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        self.lock, self.inits, self._live = ModelLock(), list[Dataset](), list[Chain]()
        self._paces: dict[Any, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self.recipe, self.snapshots(), self.n_jobs, self.progress)

    def __len__(self) -> int:
        return len(self.resting or self._live)

    @property
    def compiled(self) -> CompiledModel:
        return self.recipe.compiled

    @property
    def iteration(self) -> int:
        return min(chain.iteration for chain in self.resting or self._live)

    @property
    def chains(self) -> list[Chain]:
        with self.lock:
            if self.resting:
                self._live, self.resting = resume(self.recipe, self.resting)[0], []
            return self._live

    def snapshots(self) -> list[Snapshot]:
        with self.lock:
            return self.resting or [snapshot(chain) for chain in self._live]

    def start(self, inits: Sequence[Dataset]) -> None:
        """Begin a chain for each set of initial values."""
        seed, self.inits, arrays = self.recipe.seed, list(inits), {each: each.arrays() for each in inits}
        with building(), serial_blas(self.compiled):
            states = self.compiled.starter.states([arrays[each] for each in inits], stream(seed, Purpose.STARTS))
            for k, (each, state) in enumerate(zip(inits, states, strict=True), 1):
                entropy = seed if each.seed is None else [seed, 1, each.seed % 2**64]
                self._live.append(Chain(self.compiled, state, np.random.SeedSequence(entropy, spawn_key=(k,))))

    def runner(self, chains: list[Chain], deadline: float = math.inf, executor: Executor | None = None) -> Runner:
        threads = self.n_jobs or min(len(self), cores())
        return Runner(self.recipe, chains, threads, progress_for(self.progress), executor, deadline, paces=self._paces)
