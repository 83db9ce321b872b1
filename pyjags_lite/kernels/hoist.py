"""Compute a costly part of a stage beforehand, where many rows share it or a recursion need not wait for it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..expr import PRIMITIVES, Expr, load, substitute, take, walk
from ..expr.algebra import dependents
from ..expr.node import rebuild
from ..plates.space import Space
from ..plates.steps import Stage, link, touching
from .rows import equal_rows

_WORTH_A_GATHER = 12.0  # cycles


class Hoister:
    """With `scalars`, even what all rows share is stored, for programs that are run a few rows at a time."""

    def __init__(self, space: Space, scalars: bool = False) -> None:
        self._space, self._scalars = space, scalars
        self._stored: dict[Expr, np.ndarray] = {}
        self.stages: list[Stage] = []

    def __call__(self, stage: Stage, recursive: np.ndarray | None = None) -> Stage:
        """The stage, reading from `stages` what was moved there. `recursive` marks what its recursion writes."""
        roots = [out.value for out in stage.outputs]
        if self._scalars and all(root.varies for root in roots):
            shared = [node for node in walk(roots, lambda node: node.varies) if not node.varies and node.args]
            costly = [x for x in shared if any(y.op in PRIMITIVES and PRIMITIVES[y.op].cost >= 5 for y in walk([x]))]
            stage = _reading(stage, {x: load(self._store(x, 1), (x.lower, x.upper), x.whole) for x in costly})
            roots = [out.value for out in stage.outputs]
        if stage.rows < 8:
            return stage
        if recursive is None and (draws := _plain_draws(roots)):
            return self(_reading(stage, {draw: self._drawn(draw, stage.rows) for draw in draws}))
        price: dict[Expr, float] = {}
        for node in walk(roots, lambda node: node.varies):
            own = PRIMITIVES[node.op].cost if node.varies and node.op in PRIMITIVES else 0.0
            price[node] = own + max([price.get(arg, 0.0) for arg in node.args if node.varies], default=0.0)
        waiting = set(price)
        if recursive is not None:
            recursive = np.pad(recursive, (0, self._space.size - len(recursive)))  # for the cells just stored
            waiting = dependents(roots, lambda x: bool(touching([link(x, stage.rows)], recursive, stage.rows).any()))
        moved: dict[Expr, Expr] = {}

        def enter(node: Expr) -> bool:
            if price[node] < _WORTH_A_GATHER:
                return False
            if not node.random:
                which, first = equal_rows([node], stage.rows)
                if 2 * len(first) <= stage.rows or node not in waiting:
                    moved[node] = load(
                        self._store(take(node, first), len(first))[which], (node.lower, node.upper), node.whole
                    )
            return node not in moved

        walk(roots, enter)
        return _reading(stage, moved)

    def _drawn(self, draw: Expr, rows: int) -> Expr:
        """Draws come one at a time, so they get a loop of their own, and all around them can use vectors."""
        args = [
            load(self._store(x, rows), (x.lower, x.upper), x.whole) if x.varies and x.args else x for x in draw.args
        ]
        cells = self._space.allocate(rows)
        self.stages.append(Stage.storing(cells, rebuild(draw, args)))
        return load(cells, (draw.lower, draw.upper), draw.whole)

    def _store(self, value: Expr, rows: int) -> np.ndarray:
        if value not in self._stored:
            self._stored[value] = self._space.allocate(rows)
            self.stages.append(self(Stage.storing(self._stored[value], value)))
        return self._stored[value]


def _reading(stage: Stage, moved: dict[Expr, Expr]) -> Stage:
    outputs = tuple(replace(out, value=substitute(out.value, moved)) for out in stage.outputs)
    return Stage(stage.rows, outputs) if moved else stage


def _plain_draws(roots: list[Expr]) -> list[Expr]:
    """The draws whose parameters are not themselves drawn, if every row makes them all and has more to do."""
    nodes = [node for node in walk(roots, lambda node: node.random) if node.random]
    draws = [node for node in nodes if PRIMITIVES.get(node.op) and not any(arg.random for arg in node.args)]
    bare = all(root in draws and not any(arg.args and arg.varies for arg in root.args) for root in roots)
    return [] if bare or any(node.op == "branch" for node in nodes) else draws
