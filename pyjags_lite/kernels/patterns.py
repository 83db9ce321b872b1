"""Where a vector's worth of addresses are neighbours, or all one, it takes one memory access instead of one a lane."""

from __future__ import annotations

import numpy as np

from ..plates.steps import Stage

SCATTERED, NEIGHBOURS, REPEATED = range(3)
_FEWEST_TO_SORT, _MOST_KEYS = 96, 3


def contiguous(addresses: np.ndarray) -> bool:
    return addresses[-1] - addresses[0] == len(addresses) - 1 and bool((np.diff(addresses) == 1).all())


def vector_patterns(addresses: np.ndarray, lanes: int) -> np.ndarray:
    """For each vector of rows in turn. A last, partial one counts as scattered."""
    steps = np.diff(addresses[: len(addresses) // lanes * lanes].reshape(-1, lanes), axis=1)
    patterns = np.select([(steps == 1).all(axis=1), (steps == 0).all(axis=1)], [NEIGHBOURS, REPEATED], SCATTERED)
    return np.append(patterns, SCATTERED).astype(np.int32)


def regular_share(addresses: np.ndarray, lanes: int) -> float:
    return float(np.mean(vector_patterns(addresses, lanes) != SCATTERED))


def regularised(stage: Stage) -> Stage:
    """A sum with its rows in the order that makes its addresses most regular."""
    columns = [x.data for x in stage.references if x.op == "load" and x.varies]
    if stage.rows < _FEWEST_TO_SORT or all(map(contiguous, columns)):
        return stage

    def regularity(order: np.ndarray | slice) -> float:
        return sum(regular_share(addresses[order], 8) for addresses in columns)

    # Columns that differ by a constant, such as the slope and the intercept of one group, are one key.
    keys = list({(x[:256] - x[0]).tobytes(): x for x in columns}.values())[:_MOST_KEYS]
    orders = [np.lexsort([*keys[:k], *keys[k + 1 :], key]) for k, key in enumerate(keys)]
    best = max(orders, key=regularity)
    return stage.take(best) if regularity(best) > regularity(slice(None)) + 0.3 else stage
