"""Moves along what scores and loadings share: a factor's sign, scale and level, and two factors' shear and rotation.

Each is a linear map of many unknowns that leaves most products as they are, accepted on the whole density (Liu and
Sabatti 2000; Ghosh and Dunson 2009). So a wrong guess at the structure costs time, and nothing else.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ...graph.nodes import Nodes
from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, loop, select, smaller, when
from ...native.driver import Driver, Floats, Function, Integers, Number
from ...native.external import libm, random, uniform
from ...native.jit import STATE
from ...posterior.density import Posterior, unknowns_of
from ..update import Mover, Update, accepts
from .products import Product, factor_labels, products

KINDS = ("flip", "scale", "shift", "shear", "turn")
FLIP, SCALE, SHIFT, SHEAR, TURN = range(len(KINDS))
_MOST_FACTORS = 12  # the moves of pairs grow as the square
_MOVES_A_SWEEP = 8
_ACCEPTANCE = 0.4
_CLEAR_GAIN = 5.0  # in log density, by which a mode is too minor to be worth keeping a chain in
_MOST_FOLLOWERS = 100  # each costs a density for each factor in each window


@dataclass(frozen=True)
class Move:
    """`scores` and `loadings` each have two rows of addresses: cells that change, and cells that decide by how much.

    A turn changes both rows.
    """

    kind: int
    scores: np.ndarray
    loadings: np.ndarray


class FactorMoves(Update):
    """Each of the `followers` is a set of cells whose sign may have to change with a factor's, as a covariance does."""

    method = "moves of whole factors"
    reason = "scores and loadings can change together with their products unchanged"

    def __init__(self, posterior: Posterior, moves: list[Move], followers: list[np.ndarray]) -> None:
        self.posterior, self.moves, self.followers = posterior, moves, followers
        self.scores = np.concatenate([move.scores[0] for move in moves])
        self.addresses = np.unique(np.concatenate([x[0] for move in moves for x in (move.scores, move.loadings)]))

    def mover(self) -> Mover:
        return FactorMover(self)


class FactorMover(Mover):
    def __init__(self, update: FactorMoves) -> None:
        parts, kernel = [x for move in update.moves for x in (move.scores, move.loadings)], update.posterior.kernel
        self.kinds: Integers = np.array([move.kind for move in update.moves])
        self.ends: Integers = np.cumsum([0, *(x.shape[1] for x in parts)])
        self.first, self.second = np.ascontiguousarray(np.hstack(parts))
        self.lower, self.upper = update.posterior.space.lower.copy(), update.posterior.space.upper.copy()
        self.backup: Floats = np.zeros(2 * len(self.first))
        self.widths: Floats = np.full(len(self.kinds), 2.0 / math.sqrt(parts[0].shape[1]))
        self.tuned: Floats = np.zeros(len(self.kinds))
        self.amount: Floats = np.zeros(1)
        self.density: Function = kernel.call
        self.cost = kernel.cost + 12.0 * len(self.first) / len(self.kinds)
        self.apply: Function = _apply(self)
        self.undo: Function = _undo(self)
        self._update = update
        super().__init__(_sweep(self), widths=self.widths, tuned=self.tuned)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        """Leave a minor mode in which a factor has the wrong sign, where a flip needs other unknowns to follow it."""
        if self._update.followers:
            self.flip_to_better(state, _CLEAR_GAIN)

    def flip_to_better(self, state: np.ndarray, least_gain: float) -> bool:
        """Make each flip that gains so much in log density, with whichever followers help. Returns whether any did."""
        before = state[unknowns := self._update.posterior.unknowns]
        for move in np.flatnonzero(self.kinds == FLIP):
            self.apply(trial := state.copy(), None, int(move))
            height = self.density(trial)
            for cells in self._update.followers:
                trial[cells] *= -1.0
                if height < (other := self.density(trial)) < math.inf:
                    height = other
                else:
                    trial[cells] *= -1.0
            # The chain undoes this step if it has left a range.
            if self.density(state) + least_gain < height < math.inf:
                state[unknowns] = trial[unknowns]
        return bool((state[unknowns] != before).any())


@Driver
def _apply(s: FactorMover, move: Value) -> Value:
    """Make a move by the `amount`, which its negative undoes. Returns the log Jacobian, or minus infinity."""
    kind, c, inside = s.kinds[move], s.amount[0], Variable(True)
    cos, sin, grown = libm("cos", c), select(kind == TURN, libm("sin", c), 0.0), elementary.exp(c)
    start, middle, end = (s.ends[2 * move + k] for k in range(3))
    with loop(start, end) as k:
        i, j, score = s.first[k], s.second[k], k < middle
        s.backup[2 * k], s.backup[2 * k + 1] = x, y = STATE[i], STATE[j]
        sheared = x + select(score, c * select(kind == SHIFT, 1.0, y), -c * y)
        alone = select(kind == FLIP, -x, x * select(score, grown, 1.0 / grown))
        STATE[j] = select(kind == TURN, cos * y - sin * x, y)
        STATE[i] = select(kind == TURN, cos * x + sin * y, select(kind >= SHIFT, sheared, alone))
        for at in (i, j):
            inside.value &= (STATE[at] >= s.lower[at]) & (STATE[at] <= s.upper[at])
    return select(inside.value, select(kind == SCALE, c * (2 * middle - start - end), 0.0), -math.inf)


@Driver
def _undo(s: FactorMover, move: Value) -> None:
    with loop(s.ends[2 * move], s.ends[2 * move + 2]) as k:
        STATE[s.second[k]], STATE[s.first[k]] = s.backup[2 * k + 1], s.backup[2 * k]


@Driver
def _sweep(s: FactorMover, tuning: Value) -> Number:
    count, density = smaller(s.kinds.size, _MOVES_A_SWEEP), Variable(s.density())
    start = cast(uniform() * s.kinds.size, "i")
    with loop(count) as k:
        move = (start + k) % s.kinds.size
        s.amount[0] = s.widths[move] * random("standard_normal")
        jacobian = s.apply(move)
        proposed = s.density()
        gain = proposed - density.value
        # Where the signs are arbitrary, flipping them would only spoil the tuning of other updates.
        arbitrary = (s.kinds[move] == FLIP) & (abs(gain) <= 1e-11 * (abs(proposed) + abs(density.value)))
        accepted = accepts(gain + jacobian) & ~arbitrary
        density.value = select(accepted, proposed, density.value)
        with when(~accepted):
            s.undo(move)
        with when(tuning != 0):
            s.tuned[move] += 1.0
            change = (select(accepted, 1.0, 0.0) - _ACCEPTANCE) / intrinsic("sqrt", s.tuned[move])
            s.widths[move] = smaller(s.widths[move] * elementary.exp(change), 1.0)
    return (count + 1) * s.cost


def _matching(parts: list[tuple[np.ndarray, np.ndarray]], changed: np.ndarray, read: np.ndarray) -> np.ndarray:
    """The distinct pairs of a cell that may be `changed` and one that may be `read`, in which no cell comes twice."""
    pairs = np.hstack([np.zeros((2, 0), dtype=np.int64), *map(np.stack, parts)])
    pairs = pairs[:, changed[pairs[0]] & read[pairs[1]]]
    pairs = np.stack(np.divmod(np.unique(pairs[0] * len(changed) + pairs[1]), len(changed)))
    return pairs[:, (np.bincount(pairs.ravel())[pairs] == 1).all(axis=0)]


def factor_moves(posterior: Posterior, plates: list[Nodes]) -> FactorMoves | None:
    """The moves of whatever factors these continuous plates make up."""
    space = posterior.space
    free = unknowns_of(x for x in plates if not x.distribution.support.structure)
    if not (found := products(posterior, space.marks(free))):
        return None
    movable = space.marks(free)  # the search may have added cells
    label, is_score = factor_labels(found, movable), space.marks(*(x.scores for x in found))
    members = [label == k for k in np.unique(label[label >= 0])[: _MOST_FACTORS + 1]]
    if not 0 < len(members) <= _MOST_FACTORS:
        return None
    signed = (space.lower[: len(label)] < 0) & (space.upper[: len(label)] > 0)
    of: list[list[Product]] = [[x for x in found if own[x.scores].any()] for own in members]
    moves = []

    def twice(marked: np.ndarray) -> np.ndarray:
        return np.tile(np.flatnonzero(marked), (2, 1))

    for own, each in zip(members, of, strict=True):
        scores, loadings = own & is_score, own & ~is_score
        moves += [
            Move(SCALE, twice(scores), twice(loadings)),
            Move(FLIP, twice(scores & signed), twice(loadings & signed)),
        ]
        levels = [(x.intercepts, x.loadings) for x in each if x.intercepts is not None]
        moves.append(Move(SHIFT, twice(scores), _matching(levels, movable & (label < 0), loadings)))
    for f, g in permutations(range(len(members)), 2):
        together = [(a, b) for a in of[f] for b in of[g] if a.stage is b.stage]
        scores = _matching([(a.scores, b.scores) for a, b in together], members[f] & is_score, members[g] & is_score)
        sides = members[g] & ~is_score, members[f] & ~is_score
        loadings = _matching([(b.loadings, a.loadings) for a, b in together], *sides)
        if loadings.shape[1] == sides[1].sum():  # or else some product would change
            moves.append(Move(SHEAR, scores, loadings))
        if f < g:
            moves.append(Move(TURN, scores, loadings[::-1]))
    moves = [x for x in moves if x.scores.size and x.loadings.size]
    settled = space.marks(*(x.loadings[0] for x in moves if x.kind == SHIFT))[: len(label)] | (label >= 0)
    return FactorMoves(posterior, moves, _followers(posterior, plates, signed & ~settled)) if moves else None


def _followers(posterior: Posterior, plates: list[Nodes], signed: np.ndarray) -> list[np.ndarray]:
    """Each shared coefficient that is marked, and each row of a matrix with its column, apart from the diagonal."""
    found = []
    for nodes in (x for x in plates if posterior.shared[x.unknowns[0]] or x.rows == 1):
        if nodes.distribution.support.structure == "positive definite" and nodes.free.all():
            own = np.eye(size := math.isqrt(nodes.addresses.shape[1]), dtype=bool)
            found += [cells.reshape(size, size)[x[:, None] != x] for cells in nodes.addresses for x in own]
        elif not nodes.distribution.support.structure:
            found += list(nodes.unknowns[signed[nodes.unknowns], None])
    return found[:_MOST_FOLLOWERS]
