"""How many rows a stage takes at a time, and roughly what it costs. Decisions rest on this, never on the clock."""

from __future__ import annotations

import numpy as np

from ..expr import PRIMITIVES, walk
from ..plates.steps import Invoke, Recursion, Stage, Step
from .patterns import contiguous, regular_share

LANES, WIDE_LANES, _ROWS_FOR_WIDE = 4, 8, 96
# A short loop spends as long again in starting and ending, and without vectors its code is a third as long.
_SHORT_RUN, _SLOWER_BY = 16, 2.0


def _vectorises(stage: Stage, run: float) -> bool:
    return run >= 2 and not any(out.value.random for out in stage.outputs)


def lanes_for(stage: Stage, run: float) -> int:
    if not _vectorises(stage, run):
        return 1
    if run >= _SHORT_RUN:
        return WIDE_LANES if run >= _ROWS_FOR_WIDE else LANES
    _, each, gathering = _prices(stage)
    alone = run * (each - gathering + gathering / LANES)
    return 1 if alone <= _SLOWER_BY * -(-run // LANES) * each else LANES


def cost(step: Step | Recursion[Step], run: float | None = None) -> float:
    """Processor cycles for all of a step's rows, taken `run` at a time."""
    if isinstance(step, Recursion):
        runs = np.bincount(step.runs[:, 0], minlength=len(step.steps))
        # Each run waits for the one before, so its instructions cannot overlap.
        waits = [2 * cost(each.take(np.arange(min(2, each.rows)))) for each in step.steps]
        return sum(max(cost(x, x.rows / n), n * wait) for x, n, wait in zip(step.steps, runs, waits, strict=True))
    if isinstance(step, Invoke):
        return step.rows * step.routine.cost(int(step.inputs[0].counts.mean()))
    once, each, _ = _prices(step)
    return once + each * (-(-step.rows // LANES) if _vectorises(step, run or step.rows) else step.rows)


def _prices(stage: Stage) -> tuple[float, float, float]:
    """The cycles spent once, those for each vector of rows, and the part of those that gathers scattered cells."""
    once, each, gathering = 8.0, 1.0, 0.0
    for node in walk([x for out in stage.outputs for x in (out.value, out.target) if x is not None]):
        price = PRIMITIVES[node.op].cost if node.op in PRIMITIVES else 0.5
        if node.op == "pick" or (node.op == "load" and node.varies and not contiguous(node.data)):
            price = 6.0 if node.op == "pick" else 6.0 - 4.0 * regular_share(node.data[:512], LANES)
            gathering += price * node.varies
        if node.op in PRIMITIVES and PRIMITIVES[node.op].random:
            price /= LANES
        once, each = (once, each + price) if node.varies else (once + price, each)
    return once, each, gathering
