"""The baseline's moves. Each goes along a line: one unknown alone, or a few together so as to keep a constraint."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...native import elementary
from ...native.builder import Value, Variable, intrinsic, larger, loop, return_if, select, smaller, when
from ...native.jit import FIRST, STATE, Call, Driver, Fields
from ...plates.steps import Program
from ...plates.tables import Cells, starts_of
from ...posterior.constraints import Direction, Equation, directions, systems
from ...posterior.density import DISTANT, Posterior
from .blankets import Cones, run

# The fields of `line`, which describes the move in hand.
POSITION, START, LOW, HIGH, FORM = range(5)
PLAIN, LOG, LOGIT = 0.0, 1.0, 2.0
_UNBOUNDED = 1e150


@dataclass(frozen=True, eq=False)
class Lines:
    """Move m adds a multiple of `steps` to the unknowns in `cells`; a whole multiple if `whole[m]`."""

    cells: Cells
    steps: np.ndarray
    whole: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @cached_property
    def count(self) -> int:
        return len(self.whole)

    def fields(self) -> dict[str, Any]:
        first = np.append(self.cells.starts, len(self.steps))
        return {
            "moves": self.count,
            "first": first,
            "addresses": self.cells.addresses,
            "steps": self.steps,
            "whole": self.whole.astype(np.int64),
            "lower": self.lower,
            "upper": self.upper,
            "line": np.zeros(8),
            "origin": np.zeros(3 * self.cells.counts.max(initial=1)),
        }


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
    moved = Cells(cells, starts_of(counts), counts)
    return Lines(moved, steps, moved.any(space.whole), space.lower[cells], space.upper[cells])


def take_up(s: Fields, move: Value, transform: Value | bool) -> None:
    """Staged: find how far the move can go each way, and where on the line the state now is.

    With `transform`, a bounded line is travelled on the log or logit scale of the distance from its ends, unless
    it starts so far away that values near 0 would lose their digits.
    """
    low, high, first = Variable(-math.inf), Variable(math.inf), s.first[move]
    near = Variable(True)
    with loop(first, s.first[move + 1]) as k:
        now, step = STATE[s.addresses[k]], s.steps[k]
        down, up = (s.lower[k] - now) / step, (s.upper[k] - now) / step
        low.value = larger(smaller(down, up), low.value)
        high.value = smaller(larger(down, up), high.value)
        s.origin[k - first] = now
        back = select(step > 0.0, -s.lower[k], s.upper[k])
        near.value &= (back < DISTANT) | (back > _UNBOUNDED)
    transform = near.value & transform
    s.line[LOW], s.line[HIGH], s.line[START], s.line[FORM] = low.value, high.value, 0.0, PLAIN
    with when((low.value > -_UNBOUNDED) & (low.value < 0.0) & (high.value > 0.0) & (s.whole[move] == 0) & transform):
        both = high.value < _UNBOUNDED
        s.line[FORM] = select(both, LOGIT, LOG)
        s.line[START] = elementary.log(-low.value / select(both, high.value, 1.0))


def put_back(s: Fields, move: Value) -> None:
    """Staged: undo the move, and recompute its deterministic descendants."""
    with loop(s.first[move], s.first[move + 1]) as k:
        STATE[s.addresses[k]] = s.origin[k - s.first[move]]
    run(s, s.runs, s.first_run[move], s.first_term[move])


@Driver
def _score(s: Fields) -> Any:
    """Go to `line[POSITION]` on move `FIRST`, and give the log density there, up to a constant."""
    move, position, low, high = FIRST, s.line[POSITION], s.line[LOW], s.line[HIGH]
    end, distance, jacobian = (
        Variable(0.0),
        Variable(select(s.whole[move] != 0, intrinsic("floor", position), position)),
        Variable(0.0),
    )
    with when(s.line[FORM] == PLAIN):
        return_if(~((distance.value >= low) & (distance.value <= high)), -math.inf)
    with when(s.line[FORM] == LOG):
        end.value, distance.value, jacobian.value = low, elementary.exp(position), position
    with when(s.line[FORM] == LOGIT):
        # Measured from the nearer end, a value close to its bound keeps its precision.
        odds = elementary.exp(-abs(position))
        share = odds / (1.0 + odds)
        end.value, distance.value = (
            select(position < 0.0, low, high),
            select(position < 0.0, share, -share) * (high - low),
        )
        jacobian.value = elementary.log(share / (1.0 + odds))
    return_if(~(abs(distance.value) < math.inf), -math.inf)
    with loop(s.first[move], s.first[move + 1]) as k:
        value = (s.origin[k - s.first[move]] + end.value * s.steps[k]) + distance.value * s.steps[k]
        STATE[s.addresses[k]] = smaller(larger(value, s.lower[k]), s.upper[k])
    total = run(s, s.runs, s.first_run[move], s.first_run[move + 1])
    s.work[0] += s.cost[move]
    with when(~(total < math.inf)):
        s.invalid[move] += 1
        return_if(True, -math.inf)
    return total + jacobian.value


class Walker:
    """What the drivers that move along lines share."""

    def __init__(self, program: Program, lines: Lines) -> None:
        self.lines, self._cones = lines, Cones(program, lines.cells)
        self.cost = float(self._cones.cost.sum())

    def bind(self, driver: Driver, invalid: np.ndarray, **more: Any) -> Call:
        fields = self.lines.fields() | self._cones.fields() | {"work": np.zeros(1), "invalid": invalid}
        return driver(score=_score(**fields), **fields, **more)


def score_at(s: Fields, move: Value, position: Value | float) -> Value:
    s.line[POSITION] = position
    return s.score(move)
