"""Run chains on threads, in batches short enough to report progress and to stop on request."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np

from ..draws import Draws
from .chain import Chain
from .monitor import Monitor

_BATCH_SECONDS = 0.1


def _batches(total: int, step: Callable[[int, int], None], stop: Event) -> None:
    """Call `step(done, count)` until `total` are done. The clock sizes the batches, which never affects the draws."""
    done, size = 0, 8
    while done < total and not stop.is_set():
        count, started = min(size, total - done), time.perf_counter()
        step(done, count)
        done += count
        size = max(1, int(count * min(30.0, _BATCH_SECONDS / max(time.perf_counter() - started, 1e-6))))


def _on_threads(chains: Sequence[Chain], threads: int, work: Callable[[int, Event], None]) -> None:
    stop = Event()
    if threads == 1:
        for k in range(len(chains)):
            work(k, stop)
        return
    with ThreadPoolExecutor(threads) as pool:
        try:
            list(pool.map(work, range(len(chains)), [stop] * len(chains)))
        finally:
            stop.set()


def advance(chains: Sequence[Chain], count: int, threads: int) -> None:
    _on_threads(chains, threads, lambda k, stop: _batches(count, lambda _, n: chains[k].advance(n), stop))


def sample(chains: Sequence[Chain], count: int, monitor: Monitor, thin: int, threads: int) -> Draws:
    values, first = np.empty((len(chains), count // thin, len(monitor.addresses))), chains[0].iteration + thin

    def work(k: int, stop: Event) -> None:
        _batches(
            count, lambda done, n: chains[k].sample(n, monitor, values[k, done // thin :], thin, done % thin), stop
        )

    _on_threads(chains, threads, work)
    return Draws(values, monitor.variables, first, thin)
