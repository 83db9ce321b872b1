"""Single-site moves. Each goes along a line: one unknown alone, or a few together so as to keep a constraint."""

from __future__ import annotations

import math

import numpy as np

from ...native import elementary
from ...native.builder import Value, Variable, intrinsic, larger, loop, return_if, select, smaller, when
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.jit import STATE
from ...plates.space import Space
from ...plates.tables import Cells, starts_of
from ...posterior.constraints import Direction, Equation, directions, systems
from ...posterior.density import DISTANT, Posterior
from .blankets import Blankets, run

PLAIN, LOG, LOGIT = 0.0, 1.0, 2.0  # the scales on which a line is travelled
_UNBOUNDED = 1e150


class Line(Record):
    """The move in hand. `low` and `high` are how far it can go each way, and `start` is where on its scale it is."""

    position: Number
    start: Number
    low: Number
    high: Number
    scale: Number
    cycles: Number


class Lines:
    """Move m adds a multiple of `steps` to the unknowns in `cells`; a whole multiple if `whole[m]`."""

    def __init__(self, space: Space, cells: Cells, steps: Floats) -> None:
        self.cells, self.steps, self.count = cells, steps, len(cells.starts)
        self.addresses: Integers = cells.addresses
        self.first: Integers = np.append(cells.starts, len(steps))
        self.whole: Integers = cells.any(space.whole).astype(np.int64)
        self.lower: Floats = space.lower[cells.addresses]
        self.upper: Floats = space.upper[cells.addresses]


class Walker:
    """What one chain needs to move along lines, and to score each point on the move's blanket."""

    def __init__(self, lines: Lines, blankets: Blankets) -> None:
        self.lines, self.blankets, self.line = lines, blankets, Line()
        self.origin: Floats = np.zeros(lines.cells.counts.max(initial=1))
        self.invalid: Integers = np.zeros(lines.count, dtype=np.int64)
        self.score: Function = _score(self)


def lines_for(posterior: Posterior, addresses: np.ndarray, equations: list[Equation]) -> Lines:
    space, chosen = posterior.space, posterior.space.marks(addresses)
    together: list[Direction] = []
    for system in systems([equation for equation in equations if chosen[next(iter(equation.coefficients))]]):
        together += [x for x in directions(system, space.whole) if all(chosen[address] for address in x)]
    for equation in equations:
        chosen[list(equation.coefficients)] = False
    for nodes in posterior.plates:
        if nodes.distribution.support.structure == "positive definite":
            size = math.isqrt(nodes.addresses.shape[1])
            matrices, (i, j) = nodes.addresses.reshape(-1, size, size), np.triu_indices(size, 1)
            pairs = np.column_stack([matrices[:, i, j].ravel(), matrices[:, j, i].ravel()])
            together += [dict.fromkeys(pair, 1.0) for pair in pairs[chosen[pairs].all(axis=1)].tolist()]
            chosen[pairs] = False
    alone = addresses[chosen[addresses]]
    cells = np.concatenate([alone, np.array([address for x in together for address in x], dtype=np.int64)])
    counts = np.concatenate([np.ones(len(alone), dtype=np.int64), np.array(list(map(len, together)), dtype=np.int64)])
    steps = np.concatenate([np.ones(len(alone)), [step for x in together for step in x.values()]])
    return Lines(space, Cells(cells, starts_of(counts), counts), steps)


def take_up(s: Walker, move: Value, transform: Value | bool) -> None:
    """Staged: find how far the move can go each way, and where on the line the state now is.

    With `transform`, a bounded line is travelled on the log or logit scale of the distance from its ends, unless
    it starts so far away that values near 0 would lose their digits.
    """
    low, high, first = Variable(-math.inf), Variable(math.inf), s.lines.first[move]
    near = Variable(True)
    with loop(first, s.lines.first[move + 1]) as k:
        now, step = STATE[s.lines.addresses[k]], s.lines.steps[k]
        down, up = (s.lines.lower[k] - now) / step, (s.lines.upper[k] - now) / step
        low.value = larger(smaller(down, up), low.value)
        high.value = smaller(larger(down, up), high.value)
        s.origin[k - first] = now
        back = select(step > 0.0, -s.lines.lower[k], s.lines.upper[k])
        near.value &= (back < DISTANT) | (back > _UNBOUNDED)
    transform = near.value & transform
    s.line.low, s.line.high, s.line.start, s.line.scale = low.value, high.value, 0.0, PLAIN
    with when(
        (low.value > -_UNBOUNDED) & (low.value < 0.0) & (high.value > 0.0) & (s.lines.whole[move] == 0) & transform
    ):
        both = high.value < _UNBOUNDED
        s.line.scale = select(both, LOGIT, LOG)
        s.line.start = elementary.log(-low.value / select(both, high.value, 1.0))


def put_back(s: Walker, move: Value) -> None:
    """Staged: undo the move, and recompute its deterministic descendants."""
    with loop(s.lines.first[move], s.lines.first[move + 1]) as k:
        STATE[s.lines.addresses[k]] = s.origin[k - s.lines.first[move]]
    run(s.blankets, s.blankets.runs, s.blankets.first[move], s.blankets.terms[move])


@Driver
def _score(s: Walker, move: Value) -> Value:
    """Go to the position on a move's line, and give the log density there, up to a constant."""
    position, low, high = s.line.position, s.line.low, s.line.high
    end, jacobian = Variable(0.0), Variable(0.0)
    distance = Variable(select(s.lines.whole[move] != 0, intrinsic("floor", position), position))
    with when(s.line.scale == PLAIN):
        return_if(~((distance.value >= low) & (distance.value <= high)), -math.inf)
    with when(s.line.scale == LOG):
        end.value, distance.value, jacobian.value = low, elementary.exp(position), position
    with when(s.line.scale == LOGIT):
        # Measured from the nearer end, a value close to its bound keeps its precision.
        odds = elementary.exp(-abs(position))
        share = odds / (1.0 + odds)
        end.value = select(position < 0.0, low, high)
        distance.value = select(position < 0.0, share, -share) * (high - low)
        jacobian.value = elementary.log(share / (1.0 + odds))
    return_if(~(abs(distance.value) < math.inf), -math.inf)
    with loop(s.lines.first[move], s.lines.first[move + 1]) as k:
        value = (s.origin[k - s.lines.first[move]] + end.value * s.lines.steps[k]) + distance.value * s.lines.steps[k]
        STATE[s.lines.addresses[k]] = smaller(larger(value, s.lines.lower[k]), s.lines.upper[k])
    total = run(s.blankets, s.blankets.runs, s.blankets.first[move], s.blankets.first[move + 1])
    s.line.cycles += s.blankets.cost[move]
    with when(~(total < math.inf)):
        s.invalid[move] += 1
        return_if(True, -math.inf)
    return total + jacobian.value


def score_at(s: Walker, move: Value, position: Value | float) -> Value:
    s.line.position = position
    return s.score(move)
