"""Chains from snapshots that any version may have made."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .chain import Chain
from .inits import given_values
from .recipe import Recipe, stream
from .settings import building, serial_blas
from .snapshot import Snapshot, StaleTuning, restore

# An automatic warm-up, in iterations. It grows in steps until every chain has tried the plans that are worth trying.
LEAST_WARM_UP, WARM_UP_STEP, MOST_WARM_UP = 1000, 250, 20_000


def revive(recipe: Recipe, snapshots: Sequence[Snapshot]) -> tuple[list[Chain], bool]:
    """The chains, and whether they are exactly as they were. If not, they have warmed up again from their values."""
    with building():
        try:
            return [restore(recipe.machine, each) for each in snapshots], True
        except StaleTuning:
            with serial_blas(recipe.machine):
                return [_tuned_again(recipe, each, k) for k, each in enumerate(snapshots)], False


def _tuned_again(recipe: Recipe, saved: Snapshot, number: int) -> Chain:
    machine, rng = recipe.machine, stream(recipe.seed, 2, number, saved.iteration)
    with machine.lock:
        given = given_values(machine.posterior, saved.values)
        state = machine.starter.find(given, rng.uniform(-1, 1, len(given)), rng)
    chain = Chain(machine, state, np.random.SeedSequence(int(rng.integers(2**63))))
    while chain.iteration < LEAST_WARM_UP or (not chain.settled and chain.iteration < MOST_WARM_UP):
        chain.advance(WARM_UP_STEP)
    chain.freeze()
    chain.iteration = saved.iteration
    return chain
