"""The messages that sum discrete nodes out of their tables, and the draws from those tables.

On a chain, this is forward filtering and backward sampling.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from ...expr import HUGE, Expr, const, exp, is_nan, load, log, logaddexp, take, where
from ...expr.primitives import primitive
from ...kernels.emit import Kernel
from ...kernels.fuse import Fuser
from ...kernels.rows import join_alike
from ...native.builder import Variable, cast, loop, select
from ...native.driver import Driver, Fields
from ...native.external import uniform
from ...native.jit import STATE
from ...plates.order import restrict
from ...plates.steps import Stage, touching
from ...plates.tables import expand, groups, starts_of
from .buckets import digits
from .gathering import gathered
from .tables import WRITTEN_OUT, Tables, adding

_AT_ONCE = 8  # values that one row of code sums
_MOST_LEVELS = 200  # of a tree, through which what is constant or impossible is followed
_FEW_LEVELS = 3  # each get their own code, where more make a recursion
_ROWS_WORTH_OWN_CODE = 400  # for entries; a recursion's messages are split if each level has a tenth as many

_held = primitive("held", lambda a: a, lambda a: a, partials=lambda *_: (0.0,), cost=0)
"""The same value, with no derivative, for a shift that cancels."""


def _possible(weight: Expr) -> Expr:
    """A value under which some parameter is invalid is just impossible."""
    return where(is_nan(weight), -math.inf, weight)


def _largest(weights: list[Expr]) -> Expr:
    return reduce(lambda a, b: where(b > a, b, a), weights, const(-HUGE))


def _log_sum(weights: list[Expr]) -> Expr:
    if len(weights) < 3:
        return reduce(logaddexp, weights)
    top = _held(_largest(weights))
    return top + log(sum(exp(x - top) for x in weights))


@Driver
def _draw(s: Fields) -> None:
    """Each node in turn, from the line of its table that its neighbours' values choose."""
    s.weigh()
    with loop(s.addresses.size) as node:
        first, total = Variable(s.first[node]), Variable(0.0)
        with loop(node * s.width, (node + 1) * s.width) as k:
            first.value += cast(STATE[s.neighbours[k]] - s.least[k], "i") * s.strides[k]
        line = s.weights + first.value
        with loop(s.counts[node]) as k:
            total.value += STATE[line[k]]
        left, chosen = Variable(uniform() * total.value), Variable(0)
        with loop(s.counts[node]) as k:
            chosen.value = select((left.value >= 0.0) & (STATE[line[k]] > 0.0), k, chosen.value)
            left.value -= STATE[line[k]]
        STATE[s.addresses[node]] = s.lowest[node] + chosen.value


class SumProduct:
    """Each line of a node's table is summed into a message, which goes to its first neighbour or else to the total.

    Impossible cells are left out, and a message that is the same in every state is worked out beforehand.
    """

    def __init__(self, fuser: Fuser, tables: Tables) -> None:
        self._space, self._tables, buckets = fuser.space, tables, tables.buckets
        lines = buckets.sizes // buckets.counts[:-1]
        which, line = expand(lines[tables.distinct])
        node, level = tables.distinct[which], np.minimum(buckets.height[tables.distinct[which]], _MOST_LEVELS)
        order = np.lexsort([line * (level < _MOST_LEVELS), level])
        self._node, line, self._level = node[order], line[order], level[order]
        node, counts = self._node, buckets.counts[self._node]
        self._root, wide = lines[node] == 1, counts > WRITTEN_OUT
        self._intercept, self._slope = (np.where(wide, x[node] + line, -1) for x in (tables.intercept, tables.slope))
        # From here on, an entry for each cell of each line.
        self._line, step = expand(counts)
        self._own = tables.own[node][self._line] + step
        self._cell = (tables.joint[node] + line * counts)[self._line] + step
        self._value = self._space.lower[buckets.addresses[node]][self._line] + step
        self._sender = self._receiver = sent = np.flatnonzero(~self._root)
        if len(sent):
            above = buckets.members[node[sent], 1:].T
            column, self._receiver = tables.cells(above, digits(line[sent], buckets.counts[above]))
            self._sender = sent[column]
        self._varies = self._settle(starts_of(counts))
        possible = np.flatnonzero(self._fixed(slice(None)) > -math.inf)
        self._line, self._own, self._cell, self._value = (
            x[possible] for x in (self._line, self._own, self._cell, self._value)
        )
        self._sizes = np.bincount(self._line, minlength=len(node))
        self._first = starts_of(self._sizes)
        self._filling = join_alike(tables.filling(), _ROWS_WORTH_OWN_CODE)
        self._messages: list[Stage] = []
        for some in self._alike(np.flatnonzero(self._varies & ~self._root), by_level=True):
            self._send(some)

    def _joint(self, entries: np.ndarray | slice) -> np.ndarray:
        return np.where(self._cell[entries] == self._own[entries], -1, self._cell[entries])

    def _fixed(self, entries: np.ndarray | slice) -> np.ndarray:
        fixed, line = self._tables.fixed, self._line[entries]
        linear = fixed[self._intercept[line]] + fixed[self._slope[line]] * self._value[entries]
        return fixed[self._own[entries]] + fixed[self._joint(entries)] + linear

    def _settle(self, first: np.ndarray) -> np.ndarray:
        """Add the constant messages to their cells, from the leaves up. Returns marks on the other lines."""
        tables, varies = self._tables, np.zeros(len(first), dtype=bool)
        bounds = np.append(first, len(self._line))
        for lines in groups(self._level):
            start, end = lines[0], lines[-1] + 1
            entries, local = slice(bounds[start], bounds[end]), first[lines] - first[start]
            sent = slice(*np.searchsorted(self._sender, [start, end]))
            sender, receiver, fixed = self._sender[sent], self._receiver[sent], self._fixed(entries)
            moves = tables.varying[self._own[entries]] | tables.varying[self._joint(entries)]
            moves |= (tables.varying[self._intercept] | tables.varying[self._slope])[self._line[entries]]
            moves |= self._level[start] == _MOST_LEVELS
            varies[lines] = np.logical_or.reduceat(moves & (fixed > -math.inf), local)
            if self._level[start] == _MOST_LEVELS:  # its lines feed each other, so none is settled but the impossible
                np.add.at(tables.fixed, receiver[~varies[sender]], -math.inf)
            elif not varies[sender].all():
                settled = ~varies[sender]
                with np.errstate(invalid="ignore"):
                    sums = np.logaddexp.reduceat(fixed, local)
                np.add.at(tables.fixed, receiver[settled], sums[sender[settled] - start])
            tables.varying[receiver[varies[sender]]] = True
        return varies

    def _state(self, cells: np.ndarray) -> Expr:
        return load(self._tables.addresses[cells]) if self._tables.varying[cells].any() else const(0.0)

    def _weight(self, entries: np.ndarray, counted: np.ndarray | bool = True) -> Expr:
        """The log weight of some entries, but for what varies in their lines' intercepts."""
        varying = self._state(self._own[entries]) + self._state(self._joint(entries))
        varying += const(self._value[entries]) * self._state(self._slope[self._line[entries]])
        return _possible(varying + const(np.where(counted, self._fixed(entries), -math.inf)))

    def _alike(self, lines: np.ndarray, by_level: bool = False) -> list[np.ndarray]:
        """Lines that one stage can sum with little waste."""
        if not len(lines := lines[self._sizes[lines] > 0]):
            return []
        kinds = np.searchsorted([1, 2, 3, 4, _AT_ONCE], self._sizes[lines])
        levels = self._tables.buckets.height[self._node[lines]].max() + 1 if by_level else 1
        if 10 * len(lines) < _ROWS_WORTH_OWN_CODE * levels:
            kinds[:] = 0
        if by_level and levels <= _FEW_LEVELS:
            kinds += 10 * self._level[lines]
        return [lines[some] for some in groups(kinds)]

    def _reduced(self, lines: np.ndarray, combine: Callable[[list[Expr]], Expr], steps: list[Stage]) -> Expr:
        """Each line's weights combined. A long line is taken a stretch at a time, by stages that join `steps`."""

        def over(weight: Callable[..., Expr], first: np.ndarray, sizes: np.ndarray) -> Expr:
            if sizes.max() <= _AT_ONCE:
                return combine([weight(first + np.minimum(k, sizes - 1), k < sizes) for k in range(sizes.max())])
            stretches = -(-sizes // _AT_ONCE)
            line, place = expand(stretches)
            order, cells = np.argsort(place, kind="stable"), self._space.allocate(len(line))
            line, skipped, at = line[order], _AT_ONCE * place[order], cells[np.argsort(order)]
            steps.append(
                Stage.storing(cells, over(weight, first[line] + skipped, (sizes[line] - skipped).clip(0, _AT_ONCE)))
            )
            return over(lambda k, real: load(at[k]) + np.where(real, 0.0, -math.inf), starts_of(stretches), stretches)

        return over(self._weight, self._first[lines], self._sizes[lines])

    def _message(self, lines: np.ndarray, steps: list[Stage]) -> Expr:
        return _possible(self._state(self._intercept[lines])) + self._reduced(lines, _log_sum, steps)

    def _send(self, lines: np.ndarray) -> None:
        place = np.full(len(self._node), -1)
        place[lines] = np.arange(len(lines))
        sent = np.flatnonzero(place[self._sender] >= 0)
        message = take(self._message(lines, self._messages), place[self._sender[sent]])
        self._messages.append(adding(self._tables.addresses[self._receiver[sent]], message))

    def _cleared_and_filled(self, readers: list[Stage] | None = None) -> list[Stage]:
        """Clear and fill the tables, or only the cells that some `readers` want."""
        cells, stages = np.sort(self._tables.addresses[self._tables.varying]), self._filling
        if readers is not None:
            wanted = self._space.marks(*(x for stage in readers for x in stage.reads))
            cells, rows = cells[wanted[cells]], [np.flatnonzero(touching(x.writes, wanted, x.rows)) for x in stages]
            stages = [restrict(x, some) for x, some in zip(stages, rows, strict=True) if len(some)]
        return [Stage.storing(cells, 0.0), *stages] if len(cells) else []

    def total(self) -> list[Stage]:
        """Some steps, and the sums that give the log of the marginal."""
        steps = list(self._messages)
        copies, roots = np.bincount(self._tables.twin)[self._node], np.flatnonzero(self._root)
        sums = [Stage.summing(len(x), const(copies[x]) * self._message(x, steps)) for x in self._alike(roots)]
        sums += [Stage.summing(1, const(-math.inf))] * (not self._sizes[roots].all())
        readers = gathered(self._space.size, self._filling, [*steps, *sums])
        return [*self._cleared_and_filled(readers), *readers]

    def draw(self, fuser: Fuser) -> Kernel:
        """Draws all the nodes together: roots first, and then each given its neighbours."""
        tables, buckets, space = self._tables, self._tables.buckets, self._space
        steps = [*(part for stage in self._cleared_and_filled() for part in fuser.inlined(stage)), *self._messages]
        tops = space.allocate(len(self._node))
        weights = space.allocate(len(tables.addresses))[tables.addresses - tables.addresses.min()]
        for lines in self._alike(np.arange(len(tops))):
            steps.append(Stage.storing(tops[lines], self._reduced(lines, _largest, steps)))
        if len(entries := np.argsort(weights[self._cell])):
            shifted = self._weight(entries) - load(tops[self._line[entries]])
            steps.append(Stage.storing(weights[self._cell[entries]], exp(shifted)))
        kernel, nodes = Kernel(fuser.arrange(steps)), np.argsort(-buckets.height, kind="stable")
        members = buckets.members[nodes]
        addresses, counts = buckets.addresses[np.where(members < 0, nodes[:, None], members)], buckets.counts[members]
        kernel.call = _draw(
            weigh=kernel.call, weights=weights, first=tables.joint[nodes], counts=counts[:, 0].copy(),
            addresses=addresses[:, 0].copy(), lowest=space.lower[addresses[:, 0]], width=members.shape[1] - 1,
            neighbours=np.append(addresses[:, 1:], 0), least=np.append(space.lower[addresses[:, 1:]], 0.0),
            strides=np.append(np.cumprod(counts, axis=1)[:, :-1] * (members[:, 1:] >= 0), 0),
        )  # fmt: skip
        kernel.cost += 8.0 * len(nodes) + 2.0 * counts[:, 0].sum()
        return kernel
