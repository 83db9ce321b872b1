"""Tables of log factors: compiled code that evaluates rows of a model at every combination of their latent states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..expr import Expr
from ..kernels.emit import Kernel, steps_of
from ..kernels.fuse import Fuser
from ..native.builder import Value, loop
from ..native.cells import scatter
from ..native.driver import Driver, Fields
from ..native.jit import STATE
from ..plates.steps import Stage, addresses_of


@Driver
def _tabulate(s: Fields, draws: Value) -> None:
    with loop(draws) as draw:
        scatter(s.given + draw * s.inputs.size, s.inputs)
        with loop(s.combinations) as combination:
            scatter(s.values + combination * s.states.size, s.states)
            s.kernel()
            found = s.found + (combination * draws + draw) * s.width
            with loop(s.row_count) as k:
                found[s.columns[k]] += STATE[s.cells[k]]


@dataclass(frozen=True, eq=False)
class Rows:
    """An expression whose rows add to these `columns` of a table."""

    value: Expr
    columns: np.ndarray


class Table:
    """`states` has a row for each column of the table, with the address of its state on each axis.

    No state is on two axes, so setting all the states of an axis together gives every column all its combinations.
    `reads` marks the cells that the rows depend on.
    """

    def __init__(self, fuser: Fuser, rows: Sequence[Rows], states: np.ndarray) -> None:
        space, self.states, self.rows = fuser.space, states, sum(len(x.columns) for x in rows)
        cells = [space.allocate(len(x.columns)) for x in rows]
        stages = [y for x, at in zip(rows, cells, strict=True) for y in fuser.inlined(Stage.storing(at, x.value))]
        self._cells, self._columns = np.concatenate(cells), np.concatenate([x.columns for x in rows])
        program = fuser.arrange(stages, [], [self._cells])
        self.reads = np.concatenate([self._cells, *(addresses_of(x) for step in steps_of(program) for x in step.reads)])
        self._kernel, self._space = Kernel(program), space

    def __call__(self, inputs: np.ndarray, given: np.ndarray, steps: Sequence[np.ndarray]) -> np.ndarray:
        """The table, shaped (*axes, draws, columns), for rows of the values `given` to the cells `inputs`.

        Along each axis, states go by that axis's `steps` above their least value. What is impossible is -Inf.
        """
        space, shape = self._space, tuple(map(len, steps))
        grid = np.array(np.meshgrid(*steps, indexing="ij")).reshape(len(shape), int(np.prod(shape))).T
        states, first, place = np.unique(self.states, return_index=True, return_inverse=True)
        values = space.lower[states] + grid[:, first % max(len(shape), 1)]
        beyond = (values > space.upper[states])[:, place.reshape(self.states.shape)].any(axis=2)
        found = np.repeat(np.where(beyond, -np.inf, 0.0)[:, None], len(given), axis=1)
        values = np.ascontiguousarray(np.minimum(values, space.upper[states]))
        _tabulate(
            inputs=inputs, given=np.ascontiguousarray(given), combinations=len(grid),
            states=states, values=values, kernel=self._kernel.call,
            found=found, width=len(self.states), cells=self._cells, columns=self._columns, row_count=self.rows,
        )(space.state(), None, len(given))  # fmt: skip
        found[~(found < np.inf)] = -np.inf  # as the samplers reject NaN and +Inf
        return found.reshape(*shape, *found.shape[1:])
