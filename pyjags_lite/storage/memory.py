"""Whether draws will fit in memory, asked before they are made."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import ModelError

_ALWAYS_FITS = 50_000_000
_HEADROOM = 1.3  # for the summaries
_CGROUPS = Path("/sys/fs/cgroup")


def size_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def _job_limits() -> Iterator[int]:
    """The limits of this process's control groups, which is how containers and SLURM ration memory."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents) if controllers in ("", "memory") else ():
                file = _CGROUPS / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
                with suppress(OSError, ValueError):
                    yield int(file.read_text())


def available() -> int:
    """Bytes."""
    import psutil

    used = psutil.Process().memory_info().rss
    return max(0, min([psutil.virtual_memory().available, *(limit - used for limit in _job_limits())]))


def fits(shape: tuple[int, ...]) -> bool:
    size = 8 * math.prod(shape)
    return size <= _ALWAYS_FITS or _HEADROOM * size <= available()


def _refusal(shape: tuple[int, int, int], thin: int) -> ModelError:
    size, free = 8 * math.prod(shape), available()
    factor = max(2, math.ceil(1.1 * _HEADROOM * size / max(free, 1)))
    thinning = f"thin by {thin * factor:,} or more, " if factor <= shape[1] else ""
    return ModelError(
        f"{shape[0]} x {shape[1]:,} draws of {shape[2]:,} elements need {size_words(size)}, "
        f"and {size_words(free)} of memory is free.",
        hint=f"To make them fit, {thinning}save fewer nodes, keep only the means of large arrays with running=[...], "
        "or give jags() a checkpoint=, which keeps the draws on disk.",
    )


def check(shape: tuple[int, int, int], thin: int) -> None:
    if not fits(shape):
        raise _refusal(shape, thin)


def allocate(shape: tuple[int, int, int], thin: int) -> np.ndarray:
    """Room for draws shaped (chains, draws, columns), or a refusal with the thinning that would fit."""
    check(shape, thin)
    try:
        return np.zeros(shape)
    except MemoryError:
        raise _refusal(shape, thin) from None
