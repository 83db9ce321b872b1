"""One exact draw for all the nodes of a normal linear block, by a sparse Cholesky factorisation (Rue 2001)."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...expr import DUMP, Expr, column, const, load, walk
from ...expr.algebra import adjoints, dependents
from ...kernels.emit import Kernel
from ...kernels.gradient import reaches
from ...native import elementary
from ...native.builder import Value, Variable, intrinsic, loop, when
from ...native.external import random
from ...native.jit import STATE, Driver, Fields
from ...plates.steps import Output, Stage
from ...plates.tables import expand, starts_of
from ...posterior.density import Posterior
from ..update import Declined, Mover, Update

_MOST_REFERENCES = 26  # in one term; the code for its second derivatives grows as the square


def _is_quadratic(value: Expr, active: set[Expr]) -> bool:
    degree: dict[Expr, float] = {}
    for node in walk([value], lambda node: node in active):
        of = [degree[arg] for arg in node.args] if node in active else []
        if node not in active or node.op == "load":
            degree[node] = node in active
        elif node.op in ("add", "sub", "neg") or (node.op in ("div", "where") and not of[node.op == "div"]):
            degree[node] = max(of)
        else:
            degree[node] = sum(of) if node.op in ("mul", "times") else math.inf
    return degree[value] <= 2


def _eliminate(size: int, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, list[list[int]]] | None:
    """Each node's place in an order that keeps the factor sparse, and each column's rows; None if that is too dense."""
    pairs = np.unique(np.minimum(first, second) * size + np.maximum(first, second))
    first, second = np.divmod(pairs[pairs // size != pairs % size], size)
    degree = np.bincount(first, minlength=size) + np.bincount(second, minlength=size)
    place = np.argsort(np.argsort(degree, kind="stable"))
    below: list[set[int]] = [set() for _ in range(size)]
    for a, b in zip(
        np.minimum(place[first], place[second]).tolist(), np.maximum(place[first], place[second]).tolist(), strict=True
    ):
        below[a].add(b)
    columns, work = [], 0
    for rows in map(sorted, below):
        columns.append(rows)
        if rows:
            below[rows[0]].update(rows[1:])
        if (work := work + len(rows) ** 2 // 2) > 1_000_000 + 100 * size:
            return None
    return place, columns


def factorise(s: Fields, integrate: bool = True) -> Value:
    """Staged, after `derivatives`: factorise the precision as L L', and turn the gradient g into inverse(L) g.

    The diagonal of L is stored as its reciprocals.

    Returns how far the log of the density's integral over the block is above its log here, up to a constant. Without
    `integrate`, only this is kept: the result is finite just when the precision is positive definite.
    """
    factor, move, update = STATE + s.factor, STATE + s.gradient, Variable(0)
    total, product = Variable(0.0), Variable(1.0)
    with loop(s.size) as j:
        diagonal, end = s.first[j], s.first[j + 1]
        factor[diagonal] = scale = 1.0 / intrinsic("sqrt", factor[diagonal])
        move[j] = solved = move[j] * scale
        total.value += 0.5 * solved * solved
        if integrate:
            product.value *= scale
            with when(~((product.value > 1e-100) & (product.value < 1e100))):
                total.value, product.value = total.value + elementary.log(product.value), 1.0
        with loop(diagonal + 1, end) as a:
            entry = factor[a] * scale
            factor[a] = entry
            move[s.row[a]] -= entry * solved
            with loop(diagonal + 1, a + 1) as b:
                factor[s.target[update.value]] -= entry * factor[b]
                update.value += 1
    return total.value + elementary.log(product.value) if integrate else total.value


def move_factorised(s: Fields, draw: bool = True) -> None:
    """Staged: after `factorise`, move the block by inverse(L') (inverse(L) g + z), or with no z to its mean."""
    factor, move = STATE + s.factor, STATE + s.gradient
    if draw:
        with loop(s.size) as j:
            move[j] += random("standard_normal")
    with loop(s.size - 1, -1, -1) as j:
        total = Variable(move[j])
        with loop(s.first[j] + 1, s.first[j + 1]) as a:
            total.value -= factor[a] * move[s.row[a]]
        move[j] = total.value * factor[s.first[j]]
        STATE[s.addresses[j]] += move[j]


@Driver
def _draw(s: Fields) -> Any:
    s.derivatives()
    definite = factorise(s, integrate=False) < math.inf
    s.invalid[0] += ~definite
    with when(definite):
        move_factorised(s)
    return s.cost


class GaussianBlock(Update):
    method = "normal block"
    reason = "these nodes are jointly normal given the rest"

    def __init__(self, posterior: Posterior, addresses: np.ndarray, values: list[tuple[int, Expr]]) -> None:
        self._posterior, self.addresses = posterior, addresses
        marked = posterior.space.marks(addresses)
        self._index = np.full(posterior.space.size, -1)
        self._index[addresses] = np.arange(len(addresses))
        self.slopes: list[tuple[int, dict[Expr, Expr], dict[tuple[Expr, Expr], Expr]]] = []
        for rows, value in values:
            slopes = adjoints([(value, 1.0)], dependents([value], lambda x: reaches(x, marked)))
            order = list(slopes)
            curvatures: dict[tuple[Expr, Expr], Expr] = {}
            for k, (a, slope) in enumerate(slopes.items()):
                second = adjoints([(slope, -1.0)], dependents([slope], set(order[k:]).__contains__))
                curvatures |= {(a, b): curvature for b, curvature in second.items()}
            self.slopes.append((rows, slopes, curvatures))
        pairs = np.hstack(
            [
                np.zeros((2, 0), dtype=np.int64),
                *(self._pair(rows, *pair) for rows, _, curvatures in self.slopes for pair in curvatures),
            ]
        )
        self.pattern = _eliminate(len(addresses), *pairs[:, (pairs >= 0).all(axis=0)])

    def _pair(self, rows: int, a: Expr, b: Expr) -> np.ndarray:
        rows = rows if a.varies or b.varies else 1
        return self._index[np.stack([column(a, rows), column(b, rows)])]

    @cached_property
    def fields(self) -> dict[str, Any]:
        assert self.pattern
        space, size, (place, columns) = self._posterior.space, len(self.addresses), self.pattern
        counts = np.array([1 + len(rows) for rows in columns])
        row, first = np.array([k for j, rows in enumerate(columns) for k in (j, *rows)]), starts_of(counts)
        owner, offset = expand(counts)
        keys = owner * size + row
        entry, partner = expand(offset)
        target = np.searchsorted(keys, row[first[owner[entry]] + 1 + partner] * size + row[entry])
        cells = space.allocate(size + len(row))
        stages = [Stage.storing(cells, 0.0)]
        for rows, slopes, curvatures in self.slopes:
            outputs = []
            for a, slope in slopes.items():
                index = self._index[a.data]
                outputs.append(Output(load(np.where(index >= 0, cells[place[index]], DUMP)), slope, add=True))
            for (a, b), curvature in curvatures.items():
                index = self._pair(rows, a, b)
                at = np.searchsorted(keys, place[index].min(axis=0) * size + place[index].max(axis=0))
                twice = const(1.0 + ((index[0] == index[1]) & (a is not b)))
                outputs.append(
                    Output(
                        load(np.where((index >= 0).all(axis=0), cells[0] + size + at, DUMP)),
                        twice * curvature,
                        add=True,
                    )
                )
            stages.append(Stage(rows, tuple(outputs)))
        kernel = Kernel(self._posterior.fuser.arrange(stages))
        return {
            "derivatives": kernel.call,
            "gradient": int(cells[0]),
            "factor": int(cells[size]),
            "size": size,
            "first": np.append(first, len(row)),
            "row": row,
            "target": np.append(target, 0).astype(np.int32),
            "addresses": self.addresses[np.argsort(place)],
            "cost": kernel.cost + 45.0 * size + 8 * len(row) + 3 * len(target),
        }

    def mover(self) -> Mover:
        invalid = np.zeros(1, dtype=np.int64)
        return Mover(_draw(invalid=invalid, **self.fields), invalid=invalid)


def quadratic_terms(posterior: Posterior, addresses: np.ndarray) -> list[tuple[int, Expr]] | Declined:
    space, marked = posterior.space, posterior.space.marks(addresses)
    if space.lower[addresses].max() > -1e300 or space.upper[addresses].min() < 1e300:
        return Declined("it is bounded")
    if (posterior.downstream(addresses) & ~marked).any():
        return Declined("it acts through a long sum, a recursion or a matrix function")
    values = [(term.rows, term.value) for term in posterior.conditional(marked)]
    for _, value in values:
        active = dependents([value], lambda x: reaches(x, marked))
        if not _is_quadratic(value, active) or sum(node.op == "load" for node in active) > _MOST_REFERENCES:
            return Declined("its log conditional density is not a short quadratic")
    return values


def gaussian_block(posterior: Posterior, addresses: np.ndarray) -> GaussianBlock | Declined:
    values = quadratic_terms(posterior, addresses)
    if isinstance(values, Declined):
        return values
    block = GaussianBlock(posterior, addresses, values)
    return block if block.pattern else Declined("its precision matrix is too large and dense to factorise every sweep")
