"""Work through the columns of a large array of draws a few at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

# Small enough for the temporaries to stay in the processor's cache.
_BLOCK_CELLS = 1 << 16


def by_blocks(
    statistics: Callable[[np.ndarray], Sequence[np.ndarray] | np.ndarray],
    values: np.ndarray,
    columns: np.ndarray | None = None,
) -> np.ndarray:
    """The (statistics, columns) results for some or all columns of `values`, which is (chains, draws, columns).

    `statistics` gets a float64 copy shaped (a few columns, chains, draws), which it may overwrite. Floating-point
    warnings are off, since NaN and Inf are lawful draws.
    """
    values = np.asarray(values)
    if values.ndim != 3:
        raise ValueError(f"Draws must be shaped (chains, draws, columns), not {values.shape}.")
    chains, draws, count = values.shape
    count = count if columns is None else len(columns)
    step = max(1, _BLOCK_CELLS // max(1, chains * draws))
    parts = []
    with np.errstate(all="ignore"):
        for start in range(0, max(1, count), step):
            part = slice(start, start + step)
            # Rows are gathered before they are transposed, or every read of a wide array would miss the cache.
            block = np.ascontiguousarray(values[:, :, part if columns is None else columns[part]])
            parts.append(np.array(statistics(np.array(block.transpose(2, 0, 1), dtype=float, order="C"))))
    return np.concatenate(parts, axis=-1)
