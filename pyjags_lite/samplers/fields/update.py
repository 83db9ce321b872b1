"""Move a field together with its scales, in coordinates where the two are nearly independent.

The field is written as a function of the scales and of coordinates z, which would be standard normal if the surrogate
were exact. Each iteration proposes new scales at the same z, which carries the field along, and then moves z by
Hamiltonian Monte Carlo. Both are accepted on the true density, so the surrogate decides only how fast the chain mixes
(Knorr-Held and Rue 2002; Christensen, Roberts and Skold 2006; Kleppe 2019).
"""

from __future__ import annotations

import math
from functools import cache, cached_property

import numpy as np

from ...expr import const, load, require
from ...graph.nodes import Nodes
from ...kernels.cost import cost
from ...kernels.emit import Kernel
from ...kernels.gradient import with_gradient
from ...kernels.terms import Term
from ...native import elementary
from ...native.builder import Value, Variable, cast, larger, loop, select, smaller, when
from ...native.cells import gather, scatter
from ...native.driver import Driver, Floats, Function, Integers, Number, Record
from ...native.external import libm, random, uniform
from ...native.jit import STATE
from ...plates.steps import GRADIENT, VALUE
from ...posterior.coordinates import Coordinates
from ...posterior.density import Posterior, fixed_bounds, unknowns_of
from .. import options
from ..collapsed.walker import Walker, step, take_up
from ..update import Mover, Update, accepts
from .scales import slice_along
from .whitening import Layout, Whitening, pull_back

_MOST_KICKS = 40  # in a trajectory
_FITTED_DRAWS = 60  # that give the predictors' centres and spreads
_FIRST_SPREAD = 0.01
_NEWTON_STEPS, _MOST_HALVINGS, _CLIMBS = 50, 30, 12


class FieldUpdate(Update):
    """It moves the field of a `layout`, and the plates of its `scales`."""

    method = "whitened field"
    reason = "these nodes are a latent normal field, and the few unknowns that move together with it"

    def __init__(self, posterior: Posterior, scales: list[Nodes], layout: Layout) -> None:
        self.posterior, self._scales, self.layout, self.above = posterior, scales, layout, unknowns_of(scales)
        self.addresses = np.concatenate([self.above, layout.addresses])
        self.alone = len(self.addresses) == len(posterior.unknowns)

    def method_of(self, address: int) -> str:
        return "Metropolis that carries a field along" if address in self.above else self.method

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.posterior, self._scales, self.layout.addresses)

    @cached_property
    def density(self) -> tuple[Kernel, float, np.ndarray]:
        """Of the scales' free coordinates and the field; the cost of its value; and its gradient's cells."""
        posterior, field = self.posterior, self.layout.addresses
        terms = posterior.conditional(posterior.downstream(self.addresses))
        # The terms take fixed bounds for granted, and the map ignores them.
        lower, upper = fixed_bounds(posterior.space, field)
        if len(rows := np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))):
            value = load(field[rows])
            terms.append(Term(len(rows), {require((value > const(lower[rows])) & (value < const(upper[rows]))): 1.0}))
        program = self.coordinates.density(terms)
        both, gradient = with_gradient(posterior.space, program, field)
        return Kernel(both), sum(map(cost, program)), gradient

    def mover(self) -> FieldMover:
        return FieldMover(self)


@cache
def _gauss_rules() -> np.ndarray:
    """For each number of nodes in (0, 1): each gap, and the weight of the node that ends it."""
    rules = np.zeros((_MOST_KICKS + 1, _MOST_KICKS + 1, 2))
    rules[0, 0, 0] = 2.0
    for count, rule in enumerate(rules[1:], 1):
        nodes, weights = np.polynomial.legendre.leggauss(count)
        rule[: count + 1, 0], rule[:count, 1] = np.diff([-1, *nodes, 1]), weights
    return rules / 2


class Standing(Record):
    factor: Number  # which of the whitening's two belongs to the chain's point
    jacobian: Number  # of that one
    proposed: Number  # the Jacobian of the other
    axis: Number  # of the next slice move
    slices: Number  # in an iteration, on average
    accepted: Number  # of the walker's proposals in this window
    seen: Number  # its points before this window
    log_step: Number
    adapted: Number  # iterations since the step size was last reset


class FieldMover(Mover):
    def __init__(self, update: FieldUpdate) -> None:
        (kernel, value_cost, gradient), layout = update.density, update.layout
        self._surrogate, self._unknowns, self.alone = layout.surrogate, update.posterior.unknowns, update.alone
        self.walker, self.whitening, self.now = Walker(update.coordinates), Whitening(layout), Standing()
        self.density: Function = kernel.call
        self.field: Integers = layout.addresses
        self.gradient: Number = int(gradient[0])
        self.values: Floats = np.zeros(len(self.field))  # of the field at the chain's point
        self.momentum: Floats = np.zeros(len(self.field))
        self.force: Floats = np.zeros(len(self.field))
        self.before: Floats = np.zeros(len(self.field))  # z, at the start of a trajectory
        self.rules: Floats = _gauss_rules()
        self.now.slices = options.SLICE_SHARE * len(self.walker.free)
        self.try_cost: Number = layout.cost + layout.solving_cost + value_cost
        self.try_cost += layout.surrogate.moving.kernel.cost + layout.moving_slope[0].cost
        self.step_cost: Number = kernel.cost + 2 * layout.solving_cost + 6.0 * len(self.field)
        self.marginal: Function = _marginal(self)
        self.locate: Function = _locate(self)
        self._cells = np.concatenate([self._surrogate.centres, self._surrogate.spreads])
        self._expansion = np.zeros(len(self._cells))
        self._centres, self._spreads = self._expansion.reshape(2, -1)
        own = {
            "now": self.now.cells,
            "z": self.whitening.z,
            "origin": self.whitening.origin,
            "expansion": self._expansion,
        }
        super().__init__(_move(self), **self.walker.arrays, **own)

    @property
    def window(self) -> int | None:
        if self.walker.fitted and self.now.seen >= options.DRAWS_A_SCALE * len(self.walker.free):
            return None
        return next(iter(options.SCALE_WINDOWS[int(self.walker.progress.windows) :]), None)

    def resume(self, state: np.ndarray) -> None:
        self._expand(state)
        trial = state.copy()
        trial[self.walker.free] = self.walker.position
        self.walker.constrain(trial)
        self.whitening.factorise(trial, None, int(self.now.factor))
        self.values[:] = state[self.field]

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        if not self.walker.progress.windows:
            self._climb(state, rng)
        self._expand(state)
        self.locate(state, rng)
        if not self.walker.fitted:
            self.walker.centre(self.marginal, state.copy())
            self.locate(state, rng)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        self._centre_on(history[len(history) // 4 :: 1 + len(history) // _FITTED_DRAWS], state.copy())
        self.now.adapted = min(self.now.adapted, 20)
        now, points = self.now, self.walker.progress.points
        missed = 1.0 - now.accepted / (points - now.seen) * self.walker.fitted
        now.slices, now.accepted, now.seen = options.SLICE_SHARE * len(self.walker.free) * max(missed, 0.2), 0.0, points
        self.walker.learn()
        if self.walker.fitted:
            self.walker.progress.independent_share = 1.0
        self.enter(state, rng)

    def _centre_on(self, draws: np.ndarray, state: np.ndarray) -> None:
        """One draw at a time, since the predictors can be as many as the observations."""
        origin, (centres, squares) = np.zeros(len(self.field)), np.zeros((2, len(self._centres)))
        for count, draw in enumerate(draws, 1):  # by Welford's recursion
            state[self._unknowns] = draw
            self._surrogate.centring.call(state)
            origin += state[self.field]
            gaps = state[self._surrogate.centres] - centres
            centres += gaps / count
            squares += gaps * gaps * (1 - 1 / count)
        self.whitening.origin[:], spreads = origin / len(draws), np.sqrt(squares / len(draws))
        moved = (spreads > 1e-9 * abs(centres)) & (spreads < math.inf)
        self._centres[moved], self._spreads[moved] = centres[moved], spreads[moved]

    def _expand(self, state: np.ndarray) -> None:
        """Put the centres into the state, and work out the part of the surrogate that depends only on them."""
        state[self._cells] = self._expansion
        self.whitening.expand(state)

    def _laplace(self, state: np.ndarray) -> float:
        """Laplace's log marginal density of the scales, after a Newton step from the origin, halved while that helps.

        It leaves the field there. A whole step can overshoot wildly, as where the surrogate cuts a recursion short.
        """
        best = self.marginal(state)
        origin, field = self.whitening.origin, state[self.field]
        for _ in range(_MOST_HALVINGS):
            state[self.field] = (origin + field) / 2
            if (height := self.now.proposed + self.density(state, None, VALUE)) <= best > -math.inf:
                break
            best, field = height, state[self.field]
        state[self.field] = field
        return float(best)

    def _find_mode(self, state: np.ndarray) -> None:
        """Move the field to its mode at the present scales, by Newton's method."""
        self.whitening.z[:], self._spreads[:] = 0.0, _FIRST_SPREAD
        self.walker.unconstrain(state)
        height = self.density(state, None, VALUE)
        for _ in range(_NEWTON_STEPS):
            self._surrogate.centring.call(state)
            self._centres[:], self.whitening.origin[:] = state[self._surrogate.centres], state[self.field]
            self._expand(state)
            gain = self._laplace(trial := state.copy()) - self.now.proposed - height
            if 0 < gain < math.inf:
                state[self.field], height = trial[self.field], height + gain
            if not 0.1 < gain < math.inf:
                return

    def _climb(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Bring the scales near their typical set, one at a time, and draw the field from its surrogate there."""
        walker, reach = self.walker, np.where(self.walker.curved, 1.0, math.inf)
        for _ in range(_CLIMBS):
            self._find_mode(state)
            walker.position[:] = state[walker.free]
            walker.progress.log_density = start = height = self._laplace(trial := state.copy())
            for move in np.diag(walker.centre(self._laplace, trial)):
                for sign in (1.0, -1.0):
                    for stretch in 2.0 ** np.arange(8):
                        trial[walker.free] = state[walker.free] + np.clip(sign * stretch * move, -reach, reach)
                        if not height + 0.3 < (there := self._laplace(trial)) < math.inf:
                            break
                        state[:], height = trial, there
            if not height > start + 2.0:
                break
        self.whitening.z[:] = rng.standard_normal(len(self.field))
        if abs(self.marginal(trial := state.copy()) - height) < 10.0 + len(self.field):
            state[:] = trial


@Driver
def _marginal(s: FieldMover) -> Value:
    """The log density of the free coordinates and z. It leaves the unknowns in the state, and uses the spare factor."""
    spare = 1 - cast(s.now.factor, "i")
    s.walker.constrain()
    s.now.proposed = s.whitening.factorise(spare)
    return s.now.proposed + s.whitening.place(spare) + s.density(VALUE)


def _adopt(s: FieldMover) -> None:
    s.now.factor, s.now.jacobian = 1.0 - s.now.factor, s.now.proposed
    gather(s.values, s.field)


@Driver
def _locate(s: FieldMover) -> None:
    """Take up the unknowns as they stand."""

    def density() -> Value:
        spare = 1 - cast(s.now.factor, "i")
        gather(s.values, s.field)
        s.now.proposed = s.whitening.factorise(spare)
        scatter(s.values, s.field)
        s.whitening.invert(spare)
        return s.now.proposed + s.whitening.place(spare) + s.density(VALUE)

    take_up(s.walker, density)
    scatter(s.values, s.field)
    _adopt(s)


def _squares(s: FieldMover) -> Value:
    total = Variable(0.0)
    with loop(s.field.size) as j:
        total.value += s.momentum[j] * s.momentum[j]
    return total.value


def _trajectory(s: FieldMover, tuning: Value) -> Value:
    """Staged: about a quarter of an orbit in z. Returns how many gradients it took.

    It follows the standard normal exactly, by rotation. The rest of the gradient is small, so it kicks at the nodes of
    a Gauss-Legendre rule, which integrates its first-order effect almost exactly (Laskar and Robutel 2001).
    """
    z, size, factor, now = s.whitening.z, s.field.size, cast(s.now.factor, "i"), s.walker.progress
    # Now and then the steps are much shorter, which gets out of tails where the usual ones are unstable.
    longest = elementary.exp(s.now.log_step - 0.3 * random("standard_exponential"))
    length = smaller(options.TRAJECTORY_LENGTH * (0.8 + 0.4 * uniform()), _MOST_KICKS * longest)
    steps, height = cast(smaller(length / longest + uniform(), float(_MOST_KICKS)), "i"), Variable(0.0)
    with loop(size) as j:
        s.before[j], s.momentum[j] = z[j], random("standard_normal")
    start = now.log_density - 0.5 * _squares(s)
    with loop(steps + 1) as n:
        rule = s.rules + 2 * (steps * (_MOST_KICKS + 1) + n)
        cos, sin = libm("cos", length * rule[0]), libm("sin", length * rule[0])
        with loop(size) as j:
            z[j], s.momentum[j] = cos * z[j] + sin * s.momentum[j], cos * s.momentum[j] - sin * z[j]
        height.value = s.now.jacobian + s.whitening.place(factor) + s.density(select(n == steps, VALUE, GRADIENT))
        with when(n < steps):
            pull_back(s.whitening, factor, STATE + s.gradient, s.force)
            kick = length * rule[1]
            with loop(size) as j:
                s.momentum[j] += kick * s.force[j]
    gain = height.value - 0.5 * _squares(s) - start
    accepted = accepts(gain)
    with when(accepted):
        now.log_density = height.value
        gather(s.values, s.field)
    with when(~accepted):
        scatter(s.values, s.field)
        with loop(size) as j:
            z[j] = s.before[j]
    with when(tuning != 0):  # by Robbins and Monro's recursion
        s.now.adapted += 1.0
        miss = elementary.exp(smaller(larger(gain, -50.0), 0.0)) - options.FIELD_ACCEPTANCE
        change = 2.5 * libm("pow", s.now.adapted + 1.0, -0.7) * miss
        s.now.log_step = larger(smaller(s.now.log_step + change, 2.0), -30.0)
    return steps


@Driver
def _move(s: FieldMover, tuning: Value) -> Number:
    with when(s.alone == 0):
        s.locate()
    now, tries, size = s.now, Variable(2.0 - s.alone), s.walker.free.size
    with loop(cast(now.slices + uniform(), "i")):
        moved, tried = slice_along(s.walker, cast(now.axis, "i"), s.marginal)
        now.axis, tries.value = select(now.axis + 1.0 < size, now.axis + 1.0, 0.0), tries.value + tried
        with when(moved):
            _adopt(s)
    with when(step(s.walker, s.marginal, tuning)):
        _adopt(s)
        now.accepted += 1.0
    scatter(s.walker.position, s.walker.free)
    s.walker.constrain()
    scatter(s.values, s.field)
    steps = _trajectory(s, tuning)
    return tries.value * (s.try_cost + s.walker.cost) + (steps + 0.6) * s.step_cost + 25.0 * s.field.size
