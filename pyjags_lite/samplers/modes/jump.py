"""A Metropolis move between known modes, which maps a point to its counterpart (Pompe, Holmes and Latuszynski 2020)."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...native.builder import Array, Value, Variable, cast, loop, return_if, select, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Integers, Number
from ...native.external import uniform
from ...native.jit import STATE
from ...plates.steps import VALUE
from .. import options
from ..update import Mover, Update, accepts
from .search import Modes


class ModeJump(Update):
    method = "jumps between modes"

    def __init__(self, modes: Modes) -> None:
        self.target, self.addresses, self.count = modes.target, modes.target.addresses, len(modes.found)
        self.reason = f"a search found {self.count} separate places that hold mass"
        self.centres: Floats = np.array([x.centre for x in modes.found])
        # Triangular factors pair the modes' coordinates in the same way, where eigenvectors might not.
        self.factors: Floats = np.array([np.linalg.qr(x.factor.T).R.T for x in modes.found])
        self.factors = np.ascontiguousarray(self.factors * np.sign(self.factors.diagonal(axis1=1, axis2=2))[:, None])
        self.inverses: Floats = np.ascontiguousarray(np.linalg.inv(self.factors))
        self.log_volumes: Floats = np.linalg.slogdet(self.factors)[1]

    def mover(self) -> Mover:
        return _Jumper(self)


class _Jumper(Mover):
    def __init__(self, update: ModeJump) -> None:
        self.modes, self.target, size = update, update.target, update.centres.shape[1]
        self.cells: Integers = self.target.free[:size]
        self.standard: Floats = np.zeros(size)
        self.maps: Floats = np.zeros(len(self.target.effect_maps))
        self.cost: Number = 2 * (self.target.value_cost + self.target.placing_cost) + 3.0 * update.factors.size
        super().__init__(_jump(self))


def _times(matrix: Array, row: Value, size: Value, element: Callable[[Value], Value]) -> Value:
    total = Variable(0.0)
    with loop(row + 1) as j:
        total.value += matrix[row * size + j] * element(j)
    return total.value


def _standardise(s: _Jumper, mode: Value) -> Value:
    """Fill `standard` for the point in the state. Returns its log density under that mode's approximation."""
    size, log_density = s.cells.size, Variable(-s.modes.log_volumes[mode])
    with loop(size) as i:
        inverse, centre = s.modes.inverses + mode * size * size, s.modes.centres + mode * size
        s.standard[i] = z = _times(inverse, i, size, lambda j: STATE[s.cells[j]] - centre[j])
        log_density.value -= 0.5 * z * z
    return log_density.value


def _nearest(s: _Jumper) -> Value:
    best, top = Variable(0), Variable(-math.inf)
    with loop(s.modes.count) as mode, when((log_density := _standardise(s, mode)) > top.value):
        best.value, top.value = mode, log_density
    return best.value


@Driver
def _jump(s: _Jumper) -> Number:
    return_if(uniform() > options.JUMP_SHARE, 10.0)
    # The modes were found with the effects wholly non-centred, so that is how the effects follow a jump.
    gather(s.maps, s.target.effect_maps)
    with loop(s.maps.size) as k:
        STATE[s.target.effect_maps[k]] = 0.0
    s.target.unconstrain()
    size, count, before, here = s.cells.size, s.modes.count, s.target.density(VALUE), _nearest(s)
    there = (here + 1 + cast(uniform() * (count - 1), "i")) % count
    _standardise(s, here)
    with loop(size) as i:
        offset = _times(s.modes.factors + there * size * size, i, size, lambda j: s.standard[j])
        STATE[s.cells[i]] = s.modes.centres[there * size + i] + offset
    change = s.target.density(VALUE) - before + s.modes.log_volumes[there] - s.modes.log_volumes[here]
    with when(accepts(select(_nearest(s) == there, change, -math.inf))):
        s.target.constrain()
    scatter(s.maps, s.target.effect_maps)
    return s.cost
