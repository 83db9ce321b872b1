"""Routines that sort. Ties keep their order, and one NaN makes the whole result NaN."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..native.builder import Array, Value, Variable, leave_if, loop, repeat, select, smaller
from ..plates.routine import Buffer, Routine


def _order(x: Buffer, work: Array) -> Array:
    """The places of the elements in rising order, by merging ever longer runs. Takes 2n cells of `work`."""
    n, width = x.size, Variable(1)
    order = Array("i", work.ref)
    merged = order + n
    with loop(n) as i:
        order[i] = i
    with repeat():
        run = width.value
        leave_if(run >= n)
        with loop((n + 2 * run - 1) // (2 * run)) as pair:
            start = 2 * run * pair
            middle, end = smaller(start + run, n), smaller(start + 2 * run, n)
            left, right = Variable(start), Variable(middle)
            with loop(start, end) as k:
                a, b = order[smaller(left.value, n - 1)], order[smaller(right.value, n - 1)]
                from_right = (left.value >= middle) | ((right.value < end) & (x[b] < x[a]))
                merged[k] = select(from_right, b, a)
                left.value += select(from_right, 0, 1)
                right.value += select(from_right, 1, 0)
        with loop(n) as i:
            order[i] = merged[i]
        width.value = 2 * run
    return order


def _sorting(name: str, entry: Callable[..., tuple[Value, Value]], adjoint: Routine | None = None) -> Routine:
    """`entry(rank, place, *inputs)` gives a cell of the result and its value."""

    def body(result: Buffer, work: Array, x: Buffer, *others: Buffer) -> None:
        order, defined = _order(x, work), Variable(True)
        with loop(x.size) as i:
            defined.value &= x[i] == x[i]
        with loop(x.size) as rank:
            cell, value = entry(rank, order[rank], x, *others)
            result[cell] = select(defined.value, value, math.nan)

    return Routine(name, body, lambda n, *_: 2 * n, adjoint, cost=lambda n: 60 + 14 * n * math.log2(n + 2))


SORT = _sorting(
    "sort",
    lambda rank, place, x: (rank, x[place]),
    _sorting("sort adjoint", lambda rank, place, x, _, slope: (place, slope[rank])),
)
ORDER = _sorting("order", lambda rank, place, _: (rank, place + 1))
RANK = _sorting("rank", lambda rank, place, _: (place, rank + 1))
