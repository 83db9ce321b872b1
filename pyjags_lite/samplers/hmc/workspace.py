"""The arrays that the joint update's machine code shares, and staged operations on its vectors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

from ...native.builder import Array, Value, Variable, cast, loop
from ...native.external import random
from ...native.jit import Fields

LANES = 8
MOST_DEPTH = 10
# The numbers in `settings`.
LOG_STEP, ADAPTED, DEPTH, NUTS_SHARE, LENGTH, DENSE, WARPED, LOG_DENSITY, STALE, JUMPS, LANDINGS = range(11)
LEAPS, HALVED, RELIEF_SHARE, OWN_COST, RELIEF_COST, SETTINGS = range(11, 17)
# The vectors in `vectors`. A point is a position followed by its gradient; the ends of a tree also have a momentum.
# A subtree on the stack is its first momentum, its last, and the sum of them all.
POSITION, FORCE, MOMENTUM, WARP, SLOPE, CURVE = range(6)
LEFT, RIGHT, PROPOSAL, BEFORE, AFTER, STACK = accumulate([6, 3, 3, 2, 3, 3])
VECTORS = STACK + 3 * (MOST_DEPTH + 2)


def buffer(s: Fields, number: Value | int) -> Array:
    return s.vectors + s.padded * number


def block(array: Array, i: Value) -> Value:
    return array.read(i, LANES)


@contextmanager
def blocks(s: Fields, first: Value | int = 0, count: int = 1) -> Iterator[Value]:
    with loop(first, s.padded * count, LANES) as i:
        yield i


def copy(s: Fields, target: Array, source: Array, count: int = 1) -> None:
    with blocks(s, count=count) as i:
        target[i] = block(source, i)


def zero() -> Variable:
    return Variable(cast(0.0, "f", LANES))


def dot(s: Fields, a: Array, b: Array, first: Value | int = 0) -> Value:
    total = zero()
    with blocks(s, first) as i:
        total.value += block(a, i) * block(b, i)
    return total.value.total()


def fill_normal(s: Fields, target: Array) -> Value:
    """Standard normal draws, and the sum of their squares."""
    total = Variable(0.0)
    with loop(s.size) as i:
        target[i] = z = random("standard_normal")
        total.value += z * z
    return total.value
