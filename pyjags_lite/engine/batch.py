"""Run one chain for a short while, here or in a worker. The clock sizes the batches, and never affects the draws."""

from __future__ import annotations

import time
from collections import OrderedDict
from dataclasses import dataclass
from threading import Lock

import numpy as np

from ..native.forks import held_across_forks
from .chain import Chain
from .process import serial_blas
from .recipe import Recipe
from .record import Request, Tape, width
from .snapshot import Snapshot, restore, snapshot

_BATCH_SECONDS = 0.04
_CAUTION = 20  # batches are so much shorter while the chain may yet switch to a far slower plan
_MOST_SENT_CELLS, _RECIPES_KEPT = 16_000_000, 2

_recipes: OrderedDict[str, Recipe] = OrderedDict()
_recipes_lock = held_across_forks(Lock())


def run_batches(chain: Chain, goal: int, tape: Tape | None, pace: int, seconds: float) -> int:
    """Run towards iteration `goal`, starting with a batch of `pace`. Returns the pace for next time."""
    now = time.perf_counter()
    end = now + seconds
    with serial_blas(chain.compiled, chain.tuning):
        while True:
            count, before = min(pace, goal - chain.iteration), now
            if tape:
                tape.run(chain, count)
            else:
                count = min(count, max(_CAUTION, pace // _CAUTION)) if chain.tuning and not chain.settled else count
                chain.advance(count)
            now = time.perf_counter()
            pace = max(1, min(30 * pace, int(count * _BATCH_SECONDS / max(now - before, 1e-6))))
            if now >= end or chain.iteration >= goal:
                return pace


@dataclass(frozen=True, eq=False)
class WorkerTask:
    """A turn as it is sent to a worker. `origin` is the iteration of the chain's last kept draw."""

    recipe: Recipe
    chain: Snapshot
    goal: int
    seconds: float
    request: Request | None = None
    origin: int = 0
    moments: np.ndarray | None = None


def run_task(task: WorkerTask) -> tuple[Snapshot, np.ndarray, np.ndarray]:
    """The chain afterwards, its new draws and its running moments. The task is unchanged, so it can be run again."""
    with _recipes_lock:
        recipe = _recipes.setdefault(task.recipe.key, task.recipe)
        _recipes.move_to_end(recipe.key)
        if len(_recipes) > _RECIPES_KEPT:
            _recipes.popitem(last=False)
    compiled, request, moments = recipe.compiled, task.request, np.array(task.moments, dtype=float)
    chain = restore(compiled, task.chain)
    if request is None:
        run_batches(chain, task.goal, None, 1, task.seconds)
        return snapshot(chain), np.zeros((0, 0)), moments
    columns = width(request.variables(compiled)[0])
    goal = min(task.goal, task.origin + request.thin * (1 + _MOST_SENT_CELLS // max(columns, 1)))
    values = np.empty(((goal - task.origin) // request.thin, columns))
    run_batches(
        chain, goal, Tape(request.monitor(compiled, moments), values, request.thin, task.origin), 1, task.seconds
    )
    return snapshot(chain), values[: (chain.iteration - task.origin) // request.thin], moments
