"""Split a density into the pieces that are independent given the shared parameters, such as one for each animal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ...expr import Expr, const, load, references
from ...graph.nodes import Nodes
from ...native.driver import Integers
from ...plates.order import spread
from ...plates.steps import VALUE, Link, Output, Program, Stage, addresses_of, link, members
from ...plates.tables import Cells
from ...posterior.coordinates import Marginal
from ...posterior.density import Posterior, unknowns_of
from ...posterior.target import Target
from ...scoring.elimination import components


def _summands(value: Expr) -> list[Expr]:
    found, pending = [], [value]
    while pending:
        if (node := pending.pop()).op == "add":
            pending += node.args
        else:
            found.append(node)
    return found


def _links(value: Expr, rows: int) -> list[Link]:
    return [link(x, rows) for x in references(value)]


class Pieces:
    """`piece` is equal for cells that are joined by what `steps` compute from `sources`, or by one of the `sums`."""

    def __init__(self, size: int, sources: np.ndarray, steps: Sequence, sums: Iterable[tuple[int, Expr]]) -> None:
        self._active, self._joins = np.zeros(size, dtype=bool), [np.zeros((0, 2), dtype=np.int64)]
        self._active[sources] = True
        spread(steps, self._active)
        for step in (x for item in steps for x in members(item)):
            if not isinstance(step, Stage):
                self._join([*step.reads, *step.writes], step.rows)
                continue
            for out in step.outputs:
                assert out.target is not None
                self._join([*_links(out.value, step.rows), *_links(out.target, step.rows)], step.rows)
        self._read = {(rows, value): self._join(_links(value, rows), rows) for rows, value in sums}
        self.piece = components(np.vstack(self._joins), size)

    def _join(self, links: Sequence[Link], rows: int) -> np.ndarray:
        """Join the active cells that each row touches. Returns one of them for each row, or -1."""
        one = np.full(rows, -1)
        for touched in links:
            if isinstance(touched, Cells):
                which, sets = touched.shared()
                (owner, cells), chosen = sets.flat(), np.full(len(sets.starts), -1)
                owner, cells = owner[self._active[cells]], cells[self._active[cells]]
                chosen[owner] = cells
                self._joins.append(np.column_stack([chosen[owner], cells]))
                other = chosen[which]
            else:
                other = np.broadcast_to(np.where(self._active[touched], touched, -1), rows)
            pairs = np.column_stack([one, other])[(one >= 0) & (other >= 0) & (one != other)]
            self._joins.append(pairs[np.diff(pairs, axis=0, prepend=-1).any(axis=1)])
            one = np.where(one < 0, other, one)
        return one

    def of_rows(self, rows: int, value: Expr) -> np.ndarray:
        """The piece that each row of one of the sums belongs to, or -1."""
        return np.append(self.piece, -1)[self._read[rows, value]]


class PiecewiseTarget(Target):
    """A target that also leaves each piece's part of the density in the cells `heights`.

    `block` is each coordinate's piece, counted from 1, or 0 if it is not that of one of the `effects`.
    """

    def __init__(
        self, posterior: Posterior, plates: list[Nodes], marginal: Marginal | None, effects: list[Nodes]
    ) -> None:
        self._effects = unknowns_of(effects)
        super().__init__(posterior, plates, marginal)

    def _extended(self, program: Program, both: Program) -> Program:
        space, free = self.space, self.transform.free[: self.transform.size]
        moved = space.marks(self._effects)
        maps = [x for x in self.transform.constrain if moved[addresses_of(x.writes[0])].all()]
        own = space.marks(*(x for stage in maps for x in stage.reads))[free]
        sums = [x for x in program if isinstance(x, Stage) and x.outputs[0].target is None]
        parts = [(x.rows, part) for x in sums for part in _summands(x.outputs[0].value)]
        pieces = Pieces(space.size, free[own], program[: len(program) - len(sums)], parts)
        labels, block = np.unique(pieces.piece[free[own]], return_inverse=True)
        self.block = np.zeros(len(free), dtype=np.int64)
        self.block[own] = block + 1
        self.heights: Integers = space.allocate(len(labels) + 1)
        cell = np.full(pieces.piece.max() + 2, self.heights[0])
        cell[labels] = self.heights[1:]

        def with_heights(stage: Stage) -> Stage:
            found: dict[Expr, Expr] = {}
            for part in _summands(stage.outputs[0].value):
                if (piece := pieces.of_rows(stage.rows, part)).max() >= 0:
                    target = load(cell[piece])
                    found[target] = found[target] + part if target in found else part
            return Stage(stage.rows, (*stage.outputs, *(Output(*x, add=True, part=VALUE) for x in found.items())))

        clear = Stage(len(self.heights), (Output(load(self.heights), const(0.0), part=VALUE),))
        return [clear, *(with_heights(x) if isinstance(x, Stage) and x.outputs[0].target is None else x for x in both)]
