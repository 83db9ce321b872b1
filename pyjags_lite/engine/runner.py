"""Take chains to an iteration in turns, so that they keep level and can be watched, saved and stopped between turns."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..errors import OutOfTime
from ..kernels import chunks
from .batch import WorkerTask, run_batches, run_task
from .chain import Chain
from .progress import Progress
from .recipe import Recipe
from .record import Record
from .snapshot import restore, snapshot

_TURN_SECONDS, TASK_SECONDS = 0.08, 5.0


class Keeper(Protocol):
    """Saves the chains, which are at rest when it does."""

    @property
    def due(self) -> bool: ...

    def save(self) -> None: ...


@contextmanager
def _held_signals() -> Iterator[Callable[[], None]]:
    """Keep Ctrl-C and a handled SIGTERM from breaking into a chain's bookkeeping, until the yielded call."""
    handlers: dict[int, Any] = {}
    received: list[tuple[int, Any]] = []

    def deliver() -> None:
        while received:
            number, frame = received.pop(0)
            handlers[number](number, frame)

    for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
        if callable(signal.getsignal(number)):
            handlers[number] = signal.signal(number, lambda *arguments: received.append(arguments))
    try:
        yield deliver
    finally:
        for held, handler in handlers.items():
            signal.signal(held, handler)
    deliver()


@dataclass(eq=False)
class Runner:
    """Chains run on `threads` threads, or else on `executor`. `deadline` is on the clock of `time.monotonic`.

    `paces` remembers good batch sizes from one run to the next.
    """

    recipe: Recipe
    chains: list[Chain]
    threads: int
    progress: Progress | None = None
    executor: Executor | None = None
    deadline: float = math.inf
    keeper: Keeper | None = None
    paces: dict[Any, int] = field(default_factory=dict)
    sound: bool = True  # false once a chain has failed in the middle of a turn

    @property
    def iterations(self) -> list[int]:
        return [chain.iteration for chain in self.chains]

    def advance(self, goal: int, record: Record | None = None) -> None:
        """Whatever this raises, the chains are at rest afterwards, and the record holds what they drew."""
        busy: dict[Future[Any], int] = {}
        slots = len(self.chains) if self.executor else min(self.threads, len(self.chains))
        pool = ThreadPoolExecutor(slots, "chain") if slots > 1 and not self.executor else None
        tapes = [record.tape(self.recipe.compiled, k) if record else None for k in range(len(self.chains))]
        key = record and record.request

        def turn(k: int) -> None:
            try:
                with chunks.threads(self.threads // len(self.chains)):
                    self.paces[key] = run_batches(self.chains[k], goal, tapes[k], self.paces.get(key, 1), _TURN_SECONDS)
            except BaseException:
                self.sound = False
                raise

        if self.progress:
            self.progress.begin(self.iterations, goal, record)
        with _held_signals() as deliver:
            try:
                while (behind := self._behind(goal, busy)) or busy:
                    deliver()
                    if time.monotonic() >= self.deadline:
                        raise OutOfTime(f"max_time ran out at iteration {min(self.iterations):,} of {goal:,}.")
                    if self.keeper and self.keeper.due:
                        if busy and pool:
                            behind = []
                        else:
                            self.keeper.save()
                    for k in behind[: slots - len(busy)]:
                        if self.executor:
                            busy[self.executor.submit(run_task, self._task(k, goal, record))] = k
                        elif pool:
                            busy[pool.submit(turn, k)] = k
                        else:
                            turn(k)
                    for future in wait(busy, _TURN_SECONDS, FIRST_COMPLETED).done if busy else ():
                        self._take_back(busy.pop(future), future.result(), record)
                    if self.progress:
                        self.progress.show(self.iterations)
            finally:
                for future in busy:
                    future.cancel()
                if pool:
                    pool.shutdown()

    def _behind(self, goal: int, busy: dict[Future[Any], int]) -> list[int]:
        """The chains that wait for a turn, the least advanced first."""
        waiting = [(chain.iteration, k) for k, chain in enumerate(self.chains) if k not in busy.values()]
        return [k for iteration, k in sorted(waiting) if iteration < goal]

    def _task(self, k: int, goal: int, record: Record | None) -> WorkerTask:
        chain, seconds = snapshot(self.chains[k]), min(TASK_SECONDS, 0.5 * (self.deadline - time.monotonic()))
        if not record:
            return WorkerTask(self.recipe, chain, goal, seconds)
        origin = record.origin + record.rows(chain.iteration) * record.request.thin
        return WorkerTask(self.recipe, chain, goal, seconds, record.request, origin, record.moments[k].copy())

    def _take_back(self, k: int, result: Any, record: Record | None) -> None:
        """A worker's result. A turn taken here has already changed the chain itself."""
        if not self.executor:
            return
        after, draws, moments = result
        chain = restore(self.recipe.compiled, after)
        if record:
            first = record.rows(self.chains[k].iteration)
            record.values[k, first : first + len(draws)], record.moments[k] = draws, moments
        self.chains[k] = chain
