"""The arrays that one chain's Hamiltonian moves share, and staged operations on their vectors."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager

import numpy as np

from ...native.builder import Array, Value, Variable, cast, loop
from ...native.driver import Floats, Integers, Number, Record
from ...native.external import random

LANES = 8
MOST_DEPTH = 10  # of a NUTS tree


class Settings(Record):
    """What tuning decides."""

    log_step: Number = math.log(0.5)
    adapted: Number  # iterations since the step size was last reset
    depth: Number = 4
    nuts_share: Number = 1.0
    steps: Number  # of the other moves, which are independent proposals if this is 0


class Current(Record):
    """What is known of the chain's point."""

    log_density: Number
    stale: Number  # 1 if its gradient has not been computed


class Trajectory(Record):
    """The trajectory in hand."""

    step: Number
    cos: Number
    sin: Number
    log_density: Number
    energy: Number
    cycles: Number


class Workspace:
    """Vectors of `padded` numbers. A point is a position and its gradient, and a phase point has a momentum too."""

    def __init__(self, size: int, padded: int) -> None:
        def vectors(count: int) -> Floats:
            return np.zeros(count * padded)

        self.size: Number = size
        self.padded: Number = padded
        self.settings, self.now, self.trajectory = Settings(), Current(), Trajectory()
        self.current, self.proposal = vectors(2), vectors(2)
        self.moving, self.before, self.after = vectors(3), vectors(3), vectors(3)
        self.position, self.gradient, self.momentum = (self.moving[k * padded : (k + 1) * padded] for k in range(3))
        self.ends = vectors(6)  # of the tree: the left, then the right
        self.subtrees = vectors(3 * (MOST_DEPTH + 2))  # a stack: each one's first momentum, its last, and their sum
        self.invalid: Integers = np.zeros(1, dtype=np.int64)
        self.divergences: Integers = np.zeros(1, dtype=np.int64)
        self.arrays = {"settings": self.settings.cells, "now": self.now.cells, "current": self.current}
        self.arrays |= {"invalid": self.invalid, "divergences": self.divergences}


def block(array: Array, i: Value) -> Value:
    return array.read(i, LANES)


def blocks(s: Workspace, count: int = 1) -> AbstractContextManager[Value]:
    return loop(0, s.padded * count, LANES)


def copy(s: Workspace, target: Array, source: Array, count: int = 1) -> None:
    with blocks(s, count) as i:
        target[i] = block(source, i)


def zero() -> Variable:
    return Variable(cast(0.0, "f", LANES))


def dot(s: Workspace, a: Array, b: Array, first: Value | int = 0) -> Value:
    total = zero()
    with loop(first, s.padded, LANES) as i:
        total.value += block(a, i) * block(b, i)
    return total.value.total()


def fill_normal(s: Workspace, target: Array) -> Value:
    """Standard normal draws, and the sum of their squares."""
    with loop(s.size) as i:
        target[i] = random("standard_normal")
    s.trajectory.cycles += 240.0 + 18.0 * s.size
    return dot(s, target, target)
