"""Chains from snapshots that any version may have made."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..samplers.options import FIRST_WINDOW, LEAST_WARM_UP, MOST_WARM_UP, NOTICEABLE, WARM_UP_STEP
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
    if not chain.settled:
        return chain.iteration >= MOST_WARM_UP
    return chain.iteration >= LEAST_WARM_UP or bool(chain.status.cycles >= NOTICEABLE)


def warm_up_step(chains: Sequence[Chain]) -> int:
    """The iterations until an automatic warm-up next asks whether it can end, which are few if they are costly."""
    done, cycles = chains[0].iteration, max(1.0, *(chain.cycles for chain in chains))
    step = max(LEAST_WARM_UP - done, WARM_UP_STEP - done % WARM_UP_STEP)
    counted = done and all(chain.cycles or chain.settled for chain in chains)  # which takes a whole window
    return min(step, max(FIRST_WINDOW // 2, int(NOTICEABLE / 4 / cycles))) if counted else FIRST_WINDOW


def _tuned_again(recipe: Recipe, saved: Snapshot, number: int) -> Chain:
    compiled, rng = recipe.compiled, stream(recipe.seed, Purpose.TUNING_AGAIN, number, saved.iteration)
    with compiled.lock:
        (state,) = compiled.starter.states([saved.values], rng)
    chain = Chain(compiled, state, np.random.SeedSequence(int(rng.integers(2**63))))
    while not warmed_up(chain):
        chain.advance(warm_up_step([chain]))
    chain.iteration = saved.iteration
    return chain
