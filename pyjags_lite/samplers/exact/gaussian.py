"""One exact draw for all the nodes of a normal linear block, by a sparse Cholesky factorisation (Rue 2001)."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ...expr import DUMP, Expr, column, const, load, walk
from ...expr.algebra import adjoints, dependents
from ...kernels.emit import Kernel
from ...kernels.gradient import reaches
from ...native.builder import Value, loop, when
from ...native.driver import Driver, Fields, Function, Integers, Number
from ...native.external import random
from ...native.jit import STATE
from ...plates.steps import Output, Stage
from ...posterior import sparse
from ...posterior.density import Posterior
from ..update import Declined, Mover, Update

_MOST_REFERENCES = 26  # in one term; the code for its second derivatives grows as the square


def degrees(value: Expr, active: set[Expr]) -> dict[Expr, float]:
    """The degree of each part of an expression as a polynomial in the active loads, or infinity if it is not one."""
    degree: dict[Expr, float] = {}
    for node in walk([value], lambda node: node in active):
        of = [degree[arg] for arg in node.args] if node in active else []
        if node not in active or node.op == "load":
            degree[node] = node in active
        elif node.op in ("add", "sub", "neg") or (node.op in ("div", "where") and not of[node.op == "div"]):
            degree[node] = max(of)
        else:
            degree[node] = sum(of) if node.op in ("mul", "times") else math.inf
    return degree


class Conditional:
    """The block's normal conditional in machine code: `derivatives` leaves its gradient and precision in the state."""

    def __init__(
        self, derivatives: Kernel, cholesky: sparse.Cholesky, cells: np.ndarray, addresses: np.ndarray
    ) -> None:
        self.derivatives: Function = derivatives.call
        self.cholesky, self.gradient, self.factor = cholesky, int(cells[0]), int(cells[cholesky.size])
        self.addresses: Integers = addresses[np.argsort(cholesky.place)]
        self.cost: Number = derivatives.cost + cholesky.cost


def factorise(s: Conditional, with_determinant: bool = True) -> Value:
    """Staged, after `derivatives`: how far the log of the density's integral over the block is above its log here."""
    return sparse.factorise(s.cholesky, STATE + s.factor, STATE + s.gradient, with_determinant)


def move_factorised(s: Conditional, draw: bool = True) -> None:
    """Staged, after `factorise`: draw the block, or else move it to its mean."""
    move = STATE + s.gradient
    if draw:
        with loop(s.addresses.size) as j:
            move[j] += random("standard_normal")
    sparse.solve_transposed(s.cholesky, STATE + s.factor, move)
    with loop(s.addresses.size) as j:
        STATE[s.addresses[j]] += move[j]


@Driver
def _draw(s: Fields) -> Value:
    s.block.derivatives()
    definite = factorise(s.block, with_determinant=False) < math.inf
    s.invalid[0] += ~definite
    with when(definite):
        move_factorised(s.block)
    return s.block.cost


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
        each = [self._pair(rows, *pair) for rows, _, curvatures in self.slopes for pair in curvatures]
        pairs = np.hstack([np.zeros((2, 0), dtype=np.int64), *each])
        self.cholesky = sparse.pattern(len(addresses), pairs[:, (pairs >= 0).all(axis=0)], 1e6 + 100 * len(addresses))

    def _pair(self, rows: int, a: Expr, b: Expr) -> np.ndarray:
        rows = rows if a.varies or b.varies else 1
        return self._index[np.stack([column(a, rows), column(b, rows)])]

    @cached_property
    def conditional(self) -> Conditional:
        assert self.cholesky
        cholesky = self.cholesky
        cells = self._posterior.space.allocate(cholesky.size + len(cholesky.row))
        stages = [Stage.storing(cells, 0.0)]
        for rows, slopes, curvatures in self.slopes:
            outputs = []
            for a, slope in slopes.items():
                index = self._index[a.data]
                outputs.append(Output(load(np.where(index >= 0, cells[cholesky.place[index]], DUMP)), slope, add=True))
            for (a, b), curvature in curvatures.items():
                index = self._pair(rows, a, b)
                target = np.where((index >= 0).all(axis=0), cells[cholesky.size] + cholesky.position(index), DUMP)
                twice = const(1.0 + ((index[0] == index[1]) & (a is not b)))
                outputs.append(Output(load(target), twice * curvature, add=True))
            stages.append(Stage(rows, tuple(outputs)))
        return Conditional(Kernel(self._posterior.fuser.arrange(stages)), cholesky, cells, self.addresses)

    def mover(self) -> Mover:
        invalid = np.zeros(1, dtype=np.int64)
        return Mover(_draw(block=self.conditional, invalid=invalid), invalid=invalid)


def quadratic_terms(posterior: Posterior, addresses: np.ndarray) -> list[tuple[int, Expr]] | Declined:
    space, marked = posterior.space, posterior.space.marks(addresses)
    if space.lower[addresses].max() > -1e300 or space.upper[addresses].min() < 1e300:
        return Declined("it is bounded")
    if (posterior.downstream(addresses) & ~marked).any():
        return Declined("it acts through a long sum, a recursion or a matrix function")
    values = [(term.rows, term.value) for term in posterior.conditional(marked)]
    for _, value in values:
        active = dependents([value], lambda x: reaches(x, marked))
        if degrees(value, active)[value] > 2 or sum(node.op == "load" for node in active) > _MOST_REFERENCES:
            return Declined("its log conditional density is not a short quadratic")
    return values


def gaussian_block(posterior: Posterior, addresses: np.ndarray) -> GaussianBlock | Declined:
    values = quadratic_terms(posterior, addresses)
    if isinstance(values, Declined):
        return values
    block = GaussianBlock(posterior, addresses, values)
    return block if block.cholesky else Declined("its precision matrix is too large and dense to factorise every sweep")
