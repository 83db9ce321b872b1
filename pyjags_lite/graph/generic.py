"""Values at a generic point: where the unknowns have arbitrary values that no coincidence ties together.

A sum, product or quotient that is 0 there is 0 everywhere (Schwartz 1980; Zippel 1979), and so is a determinant. Any
other function of an unknown counts as one more unknown, so a step that happens to be 0 proves nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..expr import PRIMITIVES, Expr, column, walk
from ..plates.space import Space
from ..plates.steps import Stage, addresses_of

_ALGEBRA = {"add", "sub", "mul", "times", "div", "neg"}
_ODD = np.uint64(0x9E3779B97F4A7C15)
_DEEPEST = 100  # relations followed back from a value, which keeps within Python's stack


class Values(NamedTuple):
    """`fixed` marks those that are the same at every point."""

    numbers: np.ndarray
    fixed: np.ndarray


class GenericPoint:
    """The unknowns are spread over `decades` powers of ten around 1, and `seed` tells points apart."""

    def __init__(self, space: Space, seed: int = 0, decades: float = 1.0) -> None:
        self._space, self._seed, self._decades = space, seed, decades
        self._done, self._cells = np.zeros(space.size, bool), Values(np.zeros(space.size), np.zeros(space.size, bool))
        self._met, self._depth = set[int](), 0

    def __call__(self, root: Expr, rows: int) -> Values:
        found: dict[Expr, Values] = {}
        with np.errstate(all="ignore"):
            for node in walk([root]):
                found[node] = self._value(node, [found[arg] for arg in node.args])
        return Values(*(np.broadcast_to(x, rows) for x in found[root]))

    def _value(self, node: Expr, args: list[Values]) -> Values:
        if node.constant:
            return Values(np.atleast_1d(node.data), np.ones(1, bool))
        if node.op == "load":
            return self._load(column(node, 1))
        numbers = [arg.numbers for arg in args]
        if node.op == "pick":
            return Values(self._arbitrary(id(node), numbers), np.zeros(1, bool))
        primitive = PRIMITIVES[node.op]
        exact = np.asarray(primitive.numpy(*numbers), dtype=float)
        fixed = sure = np.logical_and.reduce(np.broadcast_arrays(*(arg.fixed for arg in args)))
        if node.op in _ALGEBRA:
            return Values(exact, fixed | (exact == 0))
        if node.op in ("where", "branch"):
            sure = args[0].fixed
            fixed = sure & np.where(numbers[0], args[1].fixed, args[2].fixed)
        return Values(np.where(sure, exact, self._arbitrary(list(PRIMITIVES).index(node.op), numbers)), fixed)

    def _load(self, addresses: np.ndarray) -> Values:
        space, (numbers, fixed) = self._space, self._cells
        for owner in np.flatnonzero(np.bincount(space.owner[addresses] + 1)[1:]).tolist():
            # A routine's results, and the earlier steps of a recursion, stay arbitrary.
            if (
                isinstance(step := space.definitions[owner], Stage)
                and owner not in self._met
                and self._depth < _DEEPEST
            ):
                self._met.add(owner)
                self._depth += 1
                cells = addresses_of(step.writes[0])
                numbers[cells], fixed[cells] = self(step.outputs[0].value, step.rows)
                self._done[cells] = ~space.known[cells]
                self._depth -= 1
        new = addresses[~self._done[addresses]]
        fixed[new], self._done[new] = space.known[new], True
        numbers[new] = np.where(fixed[new], space.values[new], self._arbitrary(-1, [new]))
        return Values(numbers[addresses], fixed[addresses])

    def _arbitrary(self, label: int, arguments: list[np.ndarray]) -> np.ndarray:
        """Positive numbers that look random, and are equal where the label and the arguments are."""
        bits = np.array([hash((self._seed, label))]).view(np.uint64)
        for argument in arguments:
            bits = bits ^ (argument + 0.0).view(np.uint64)
            for _ in range(2):
                bits = (bits ^ (bits >> np.uint64(32))) * _ODD
        return 10.0 ** (self._decades * (bits / 2.0**64 - 0.5))
