"""Move a dense field together with its matrix's parameters, by holding its whitened value fixed.

Each iteration proposes new parameters, at the cost of one set of factorisations, and then moves the whitened field by
Hamiltonian steps that need none (Murray and Adams 2010; Kleppe 2019).
"""

from __future__ import annotations

import math

import numpy as np

from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, larger, loop, return_if, select, smaller, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.external import libm, random, uniform
from ...native.jit import STATE
from ...plates.steps import VALUE
from .. import options
from ..collapsed import mixture
from ..collapsed.walker import Walker
from ..update import Mover, Update, accepts
from . import surrogate
from .field import Field
from .laplace import Laplace
from .peak import peak

_KEPT_POINTS = 2000
_QUARTER_TURN = 0.5 * math.pi  # which takes a standard normal to an independent draw
_FINAL_FITS = 3  # of the surrogate as it will be used, so that its false peaks are found and mended
_MOST_STEPS, _NEWTON_STEPS = 50, 30


class Progress(Record):
    side: Number
    normalising: Number  # the part of the log density that z does not change
    log_density: Number  # the other part
    log_step: Number
    log_stride: Number  # of the random walk, relative to the mixture's own
    independent_share: Number = 0.2  # of proposals by the surrogate; the others are a random walk
    proposed: Number  # proposals by the surrogate since the mixture was fitted
    accepted: Number
    windows: Number
    points: Number


class DenseField(Update):
    """`alone` promises that no other update changes what it reads."""

    method = "whitened dense field"
    reason = "a few unknowns decide a large normal matrix, which one factorisation serves"

    def __init__(self, field: Field, alone: bool) -> None:
        self.field, self.alone = field, alone
        self.addresses = np.concatenate([field.above, field.block, *(x.addresses for x in [field.integrated] if x)])

    def method_of(self, address: int) -> str:
        if address in self.field.above:
            return "Metropolis above a dense normal"
        return self.method if address in self.field.block else "integrated field"

    def mover(self) -> FieldMover:
        return FieldMover(self)


class FieldMover(Mover):
    def __init__(self, update: DenseField) -> None:
        field, self.alone = update.field, update.alone
        self.walker, self.laplace, self.progress = Walker(field.coordinates), Laplace(field), Progress()
        self.free, self.position, self.mixture = self.walker.free, self.walker.position, self.walker.mixture
        self.unknowns: Integers = update.addresses
        self.surrogate = surrogate.Surrogate(self.mixture, field.transform.ceiling, self.laplace.preparation_cost)
        self.points: Floats = np.zeros((_KEPT_POINTS, 2 * len(self.free) + 1))  # a draw, a proposal, and its height
        self.backup: Floats = np.zeros(len(self.unknowns))
        self.start: Floats = np.zeros(field.size)
        self.momentum: Floats = np.zeros(field.size)
        self.invalid: Integers = np.zeros(1, dtype=np.int64)
        self.refactorise: Function = _refactorise(self)
        self.locate: Function = _locate(self)
        own = {"progress": self.progress.cells, "position": self.position, "points": self.points}
        own |= {"invalid": self.invalid, "reference": self.laplace.reference, "z": self.laplace.z}
        super().__init__(_move(self), **self.mixture.arrays, **self.surrogate.arrays, **own)

    @property
    def window(self) -> int | None:
        return next(iter(options.FIELD_WINDOWS[int(self.progress.windows) :]), None)

    def resume(self, state: np.ndarray) -> None:
        scratch = state.copy()
        scratch[self.free] = self.position
        self.refactorise(scratch, None, int(self.progress.side))

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        if not self.progress.windows:
            self.walker.unconstrain(state)
            self._expand(state, state[self.free], rng)
            self._climb(state, rng)
        self.locate(state)

    def _climb(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Go to the peak of Laplace's marginal, and propose from its curvature. A walk would take hundreds of steps."""
        laplace, trial, widths = self.laplace, state.copy(), self._centre(state.copy())

        def marginal(point: np.ndarray) -> float:
            trial[self.free] = point
            normalising = laplace.prepare(trial, None, 0)
            trial[laplace.block] = laplace.centres[: laplace.size]
            return normalising + laplace.at_values(trial, None, 0, VALUE)

        def arrive(point: np.ndarray) -> None:
            marginal(point)
            self._expand(trial, point, rng)

        if found := peak(marginal, self.position.copy(), widths, self.surrogate.ceiling, self.walker.curved, arrive):
            arrive(found[0])
            if math.isfinite(self.progress.normalising + self.progress.log_density):
                state[self.unknowns] = trial[self.unknowns]
                self.surrogate.start_from(rng.multivariate_normal(*found, surrogate.SEEDS, check_valid="ignore"))
                self.progress.independent_share = 0.7

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        now, tuning = self.progress, self.window
        now.windows += 1
        # The first draws are still on their way to the typical set.
        tried, size = self.points[: int(now.points)], len(self.free)
        points = tried[len(tried) // 4 * (len(tried) < _KEPT_POINTS) :, :size]
        final = int(now.windows) > len(options.FIELD_WINDOWS) - _FINAL_FITS
        if self.surrogate.fit(points, tried[:, size:-1], tried[:, -1], final):
            rate = (now.accepted + 1) / (now.proposed + 4)
            now.independent_share, now.proposed, now.accepted = np.clip(3 * rate, 0.3, 0.9), 0, 0
        elif tuning:
            self._centre(state.copy())
        if tuning:
            self._expand(state, np.median(points, axis=0) if now.windows > 2 else self.position, rng)
        self.locate(state)

    def _expand(self, state: np.ndarray, point: np.ndarray, rng: np.random.Generator) -> None:
        """Put the reference at the block's mode given these coordinates, and bring a stray block near to it."""
        laplace, trial, side = self.laplace, state.copy(), int(self.progress.side)
        trial[self.free], laplace.reference[:] = point, state[laplace.block]

        def height(values: np.ndarray) -> float:
            trial[laplace.block] = values
            return laplace.at_values(trial, None, side, VALUE)

        for _ in range(_NEWTON_STEPS):
            if not math.isfinite(laplace.prepare(trial, None, side)):
                break
            here, step = height(laplace.reference), laplace.centres.reshape(2, -1)[side] - laplace.reference
            trials = (laplace.reference + step * 0.5**k for k in range(30))
            laplace.reference[:] = next((x for x in trials if height(x) >= here), laplace.reference)
            if not height(laplace.reference) > here + 0.01:
                break
        self.locate(state)
        if laplace.z @ laplace.z > 3 * laplace.size + 50:
            laplace.z[:] = rng.standard_normal(laplace.size)
            if laplace.evaluate(trial := state.copy(), None, side) > self.progress.log_density:
                state[laplace.block] = trial[laplace.block]

    def _centre(self, state: np.ndarray) -> np.ndarray:
        """Propose around the position, as widely as suits the density with z held fixed."""
        self.locate(state)
        laplace, now = self.laplace, self.progress
        self.walker.progress.log_density, spare = now.normalising + now.log_density, 1 - int(now.side)
        return self.walker.centre(lambda x: laplace.prepare(x, None, spare) + laplace.evaluate(x, None, spare), state)


@Driver
def _refactorise(s: FieldMover, side: Value) -> Value:
    normalising = Variable(s.laplace.prepare(side))
    with s.laplace.checks.each() as check:
        normalising.value += 0.0 * check(side)
    return normalising.value


@Driver
def _locate(s: FieldMover) -> None:
    """Take up the unknowns as they stand."""
    now, side = s.progress, cast(s.progress.side, "i")
    gather(s.backup, s.unknowns)
    s.walker.unconstrain()
    gather(s.position, s.free)
    now.normalising = s.refactorise(side)
    scatter(s.backup, s.unknowns)
    s.laplace.whiten(side)
    now.log_density = s.laplace.at_values(side, VALUE)


def _propose(s: FieldMover, tuning: Value) -> Value:
    """Staged: a Metropolis move of the coordinates above the field. Returns its cycles."""
    point, now, independent = STATE + s.free[0], s.progress, uniform() < s.progress.independent_share
    odds = Variable(0.0)
    with when(independent):
        scatter(s.position, s.free)
        odds.value = surrogate.explore(s.surrogate, point)
    with when(~independent):
        mixture.walk(s.mixture, point, s.position)
        with loop(s.free.size) as k:
            point[k] = s.position[k] + elementary.exp(now.log_stride) * (point[k] - s.position[k])
    gather(s.backup, s.unknowns)
    spare = 1 - cast(now.side, "i")
    normalising = s.laplace.prepare(spare)
    row = s.points + cast(now.points, "i") % _KEPT_POINTS * (2 * s.free.size + 1)
    with when(tuning != 0):
        gather(row + s.free.size, s.free)
        with loop(s.laplace.size) as k:
            STATE[s.laplace.block[k]] = s.laplace.centres[spare * s.laplace.size + k]
        row[2 * s.free.size] = normalising + s.laplace.at_values(spare, VALUE)  # Laplace's marginal
    log_density = s.laplace.evaluate(spare)
    s.invalid[0] += normalising != normalising
    passed = accepts(normalising + log_density - now.normalising - now.log_density + odds.value)
    accepted = Variable(passed)
    with when(passed), s.laplace.checks.each() as check:
        accepted.value &= abs(check(spare)) < math.inf
    with when(accepted.value):
        now.side, now.normalising, now.log_density = spare, normalising, log_density
        gather(s.position, s.free)
    with when(~accepted.value):
        scatter(s.backup, s.unknowns)
    with when(tuning != 0):
        now.proposed += select(independent, 1.0, 0.0)
        now.accepted += select(independent & accepted.value, 1.0, 0.0)
        change = select(independent, 0.0, select(accepted.value, 0.65, -0.35)) / intrinsic("sqrt", 4.0 + now.points)
        now.log_stride = smaller(now.log_stride + change, 1.0)
        with loop(s.free.size) as k:
            row[k] = s.position[k]
        now.points += 1.0
    cycles = s.laplace.preparation_cost + s.laplace.evaluation_cost + select(independent, s.surrogate.cost, 0.0)
    return cycles + select(passed, s.laplace.check_cost, 0.0)


def _turn(s: FieldMover, tuning: Value) -> Value:
    """Staged: Hamiltonian steps in z, which follow a standard normal exactly and kick with the rest of the gradient."""
    now, z, slope, momentum = s.progress, s.laplace.z, s.laplace.slope, s.momentum
    side, size = cast(now.side, "i"), s.laplace.size
    # Now and then the steps are far shorter, to get out of a steep tail.
    step = elementary.exp(now.log_step) * (0.8 + 0.3 * uniform()) * select(uniform() < 0.05, 0.2, 1.0)
    steps = cast(smaller(_QUARTER_TURN / step + uniform(), float(_MOST_STEPS)), "i")
    cos, sin, log_density = libm("cos", step), libm("sin", step), Variable(s.laplace.evaluate(side))
    gain = Variable(-log_density.value)
    with loop(size) as k:
        s.start[k], momentum[k] = z[k], random("standard_normal")
        gain.value += 0.5 * momentum[k] * momentum[k]
    with loop(steps):
        with loop(size) as k:
            w, p = z[k], momentum[k] + 0.5 * step * (slope[k] + z[k])
            z[k], momentum[k] = cos * w + sin * p, cos * p - sin * w
        log_density.value = s.laplace.evaluate(side)
        with loop(size) as k:
            momentum[k] += 0.5 * step * (slope[k] + z[k])
    with loop(size) as k:
        gain.value -= 0.5 * momentum[k] * momentum[k]
    accepted = accepts(gain.value + log_density.value)
    with when(accepted):
        now.log_density = log_density.value
    with when(~accepted):
        with loop(size) as k:
            z[k] = s.start[k]
        s.laplace.place(side)
    with when(tuning != 0):
        change = (select(accepted, 1.0, 0.0) - options.TARGET_ACCEPTANCE) * 2.0 / intrinsic("sqrt", 4.0 + now.points)
        now.log_step = larger(smaller(now.log_step + change, math.log(_QUARTER_TURN)), -10.0)
    return (steps + 1) * s.laplace.evaluation_cost + 30.0 * size


@Driver
def _move(s: FieldMover, tuning: Value) -> Number:
    cycles = Variable(0.0)
    with when(s.alone == 0):
        s.locate()
        cycles.value = s.laplace.preparation_cost + s.laplace.evaluation_cost
    # The start may be where rounding spoils this form of the density, and any sound proposal is then taken.
    with when(~(abs(s.progress.normalising + s.progress.log_density) < math.inf)):
        s.progress.normalising, s.progress.log_density = -1e300, 0.0
    cycles.value += _propose(s, tuning)
    return_if(s.progress.normalising == -1e300, cycles.value)
    with when(s.laplace.size > 0):
        cycles.value += _turn(s, tuning)
    with s.laplace.redraws.each() as redraw:
        cycles.value += redraw(cast(s.progress.side, "i"))
    return cycles.value
