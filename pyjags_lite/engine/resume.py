"""Chains from snapshots that any version may have made."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..samplers.options import LEAST_WARM_UP, MOST_WARM_UP, WARM_UP_STEP
from .chain import Chain
from .process import building, serial_blas
from .recipe import Purpose, Recipe, stream
from .snapshot import Snapshot, StaleTuning, restore


def resume(recipe: Recipe, snapshots: Sequence[Snapshot]) -> tuple[list[Chain], bool]:
    """The chains, and whether they are exactly as they were. If not, they have warmed up again from their values."""
    with building():
        try:
            return [restore(recipe.compiled, each) for each in snapshots], True
        except StaleTuning:
            with serial_blas(recipe.compiled):
                return [_tuned_again(recipe, each, k) for k, each in enumerate(snapshots)], False


def warmed_up(chain: Chain) -> bool:
    """Whether an automatic warm-up can end."""
    return chain.iteration >= (LEAST_WARM_UP if chain.settled else MOST_WARM_UP)


def _tuned_again(recipe: Recipe, saved: Snapshot, number: int) -> Chain:
    compiled, rng = recipe.compiled, stream(recipe.seed, Purpose.TUNING_AGAIN, number, saved.iteration)
    with compiled.lock:
        (state,) = compiled.starter.states([saved.values], rng)
    chain = Chain(compiled, state, np.random.SeedSequence(int(rng.integers(2**63))))
    while not warmed_up(chain):
        chain.advance(WARM_UP_STEP)
    chain.iteration = saved.iteration
    return chain
