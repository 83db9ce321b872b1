"""Run a program with NumPy: for what is computed once, and as the reference that machine code is tested against."""

from __future__ import annotations

import numpy as np

from ..expr import evaluate
from ..expr.node import picked_addresses
from .steps import Invoke, Program, Recursion, Step


def interpret(program: Program, state: np.ndarray, rng: np.random.Generator | None = None) -> float:
    """Change `state` as the program says, and return its result."""
    total = 0.0
    for item in program:
        if isinstance(item, Recursion):
            for k, first, end in item.runs.tolist():
                total += _run(item.steps[k].take(np.arange(first, end)), state, rng)
        else:
            total += _run(item, state, rng)
    return total


def _run(step: Step, state: np.ndarray, rng: np.random.Generator | None) -> float:
    if isinstance(step, Invoke):
        step.routine.bind(step.inputs, step.output, step.work)(state, rng, 0, step.rows)
        return 0.0
    total = 0.0
    values = evaluate([out.value for out in step.outputs], state, step.rows, rng)
    with np.errstate(all="ignore"):
        for out, value in zip(step.outputs, values, strict=True):
            if out.target is None:
                total += float(value.sum())
                continue
            addresses = out.target.data
            if out.target.op == "pick":
                addresses = picked_addresses(addresses, *evaluate(out.target.args, state, step.rows))
            if out.add:
                np.add.at(state, np.broadcast_to(addresses, value.shape), value)
            else:
                state[np.broadcast_to(addresses, value.shape)] = value
    return total
