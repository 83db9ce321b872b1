"""Share the rows of a very long stage among threads.

The pieces are the same however many threads there are, and so are the results. Each takes so long that handing them
out from Python costs next to nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from ..expr import DUMP
from ..native.jit import Call, from_python
from ..plates.steps import Stage

COUNT = 32
_FEWEST_ROWS = 200_000
_current = threading.local()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let machine code that this thread runs use `count` threads in all."""
    with ThreadPoolExecutor(max(1, count - 1)) as pool:
        _current.helpers = (pool, min(count, COUNT // 2))
        try:
            yield
        finally:
            del _current.helpers


def size(stage: Stage) -> int:
    return -(-stage.rows // (8 * COUNT)) * 8


def divisible(stage: Stage) -> bool:
    """Whether pieces can run side by side, so long as no two neighbours do."""
    if stage.rows < _FEWEST_ROWS or any(out.value.random for out in stage.outputs):
        return False
    targets = [out.target for out in stage.outputs if out.target is not None and out.add]
    if any(target.op == "pick" for target in targets):
        return False
    columns = [target.data for target in targets if target.varies]
    last = np.full(max([column.max() + 1 for column in columns], default=0), -1, dtype=np.int8)
    first = last.copy()
    for chunk in range(COUNT):
        for column in columns:
            cells = column[chunk * size(stage) : (chunk + 1) * size(stage)]
            last[cells], first[cells] = chunk, np.where(first[cells] < 0, chunk, first[cells])
    return not (last - first > 1)[DUMP + 1 :].any()


def shared_out(piece: Call) -> Call:
    """A call that runs `piece` with each chunk's number as its second argument: the even ones, then the odd."""

    def run(state: int, _: int, partial: int, parts: int, __: int) -> float:
        pool, count = getattr(_current, "helpers", (None, 1))

        def work(chunks: Iterator[int]) -> None:
            for chunk in chunks:
                piece.at(state, partial, parts, chunk)

        for parity in (0, 1):
            chunks = iter(range(parity, COUNT, 2))
            helping = [pool.submit(work, chunks) for _ in range(count - 1)]  # type: ignore[union-attr]
            work(chunks)
            for helper in helping:
                helper.result()
        return 0.0

    return from_python(run)
