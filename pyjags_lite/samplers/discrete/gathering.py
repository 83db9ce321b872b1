"""Write a table's few terms into the stage that sums it, so that one loop serves a site and all its visits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...expr import Expr, column, const, substitute, take
from ...plates.steps import Stage, addresses_of
from ...plates.tables import classify, groups

_FEWEST_ROWS = 1000  # that repay compiling a loop of their own
_MOST_TERMS = 12  # in a row; the code grows with them, and the gain does not


def gathered(size: int, filling: Sequence[Stage], readers: Sequence[Stage]) -> list[Stage]:
    """The `readers` of cells that start at 0, with what the `filling` adds to those cells in their place.

    A row still reads its cells if one of them is read twice, or is also written by one of the readers.
    """
    if not filling or all(stage.rows < _FEWEST_ROWS for stage in readers):
        return list(readers)
    read, written = np.zeros((2, size), dtype=np.int64)
    for stage in readers:
        for times, links in ((read, stage.reads), (written, stage.writes)):
            for touched in links:
                np.add.at(times, np.broadcast_to(addresses_of(touched), stage.rows), 1)
    return [part for stage in readers for part in _gathered(stage, filling, read > 1, written > 0)]


def _gathered(stage: Stage, filling: Sequence[Stage], shared: np.ndarray, written: np.ndarray) -> list[Stage]:
    if stage.rows < _FEWEST_ROWS or not (leaves := stage.references):
        return [stage]
    cells = np.stack([column(leaf, stage.rows) for leaf in leaves])
    # For each stage that fills, each leaf and each row: the stretch of that stage's sorted rows which add to the cell.
    targets = [np.broadcast_to(addresses_of(x.writes[0]), x.rows) for x in filling]
    orders = [np.argsort(x, kind="stable") for x in targets]
    first, end = (
        np.stack([np.searchsorted(x[order], cells, side) for x, order in zip(targets, orders, strict=True)])
        for side in ("left", "right")
    )
    counts, parts = end - first, []
    stays = (written[cells] | (shared[cells] & counts.any(axis=0))).any(axis=0)
    stays |= counts.sum(axis=(0, 1)) > _MOST_TERMS
    for rows in groups(classify([stays, *counts.reshape(-1, stage.rows)], stage.rows)[0]):
        if stays[rows[0]] or len(rows) < _FEWEST_ROWS:
            stays[rows] = True
            continue
        (out,), sums = stage.take(rows).outputs, dict[Expr, Expr]()
        for k, j in np.argwhere(counts[:, :, rows[0]]):
            leaf, value = take(leaves[j], rows), filling[k].outputs[0].value
            terms = (take(value, orders[k][first[k, j, rows] + n]) for n in range(counts[k, j, rows[0]]))
            sums[leaf] = sum(terms, sums.get(leaf, const(0.0)))
        parts.append(Stage(len(rows), (replace(out, value=substitute(out.value, sums)),)))
    return [*parts, stage.take(np.flatnonzero(stays))] if stays.any() else parts
