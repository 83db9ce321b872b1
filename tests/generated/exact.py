"""Exact checks of what each update draws from or scores, against the density as written.

This is the one place in the tests that reaches into the samplers.
"""

import copy
import math
from collections import Counter, defaultdict
from functools import partial
from itertools import product

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from pyjags_lite.graph.build import build_graph
from pyjags_lite.kernels.emit import Kernel
from pyjags_lite.native.driver import Driver
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.plates.steps import GRADIENT, VALUE, Stage
from pyjags_lite.posterior.passes import posterior_of
from pyjags_lite.samplers.analysis import Analysis
from pyjags_lite.samplers.collapsed.update import Collapsed
from pyjags_lite.samplers.counts.totals import MovingTotals
from pyjags_lite.samplers.counts.update import RelaxedCounts
from pyjags_lite.samplers.dense.precisions import Interweaving
from pyjags_lite.samplers.dense.update import DenseField
from pyjags_lite.samplers.discrete.batches import BatchProposals
from pyjags_lite.samplers.discrete.joint_enumeration import Table
from pyjags_lite.samplers.discrete.labels import LabelProposals
from pyjags_lite.samplers.discrete.marginalise import SummedOut
from pyjags_lite.samplers.discrete.totals import Prediction
from pyjags_lite.samplers.exact.conjugate import Conjugate
from pyjags_lite.samplers.exact.effects import ConjugateEffects
from pyjags_lite.samplers.exact.gaussian import GaussianBlock
from pyjags_lite.samplers.factors.moves import FactorMoves
from pyjags_lite.samplers.factors.scores import IntegratedScores
from pyjags_lite.samplers.factors.signs import Signs
from pyjags_lite.samplers.fields.update import FieldUpdate
from pyjags_lite.samplers.hmc.update import HMCUpdate
from pyjags_lite.samplers.individuals.update import IndividualUpdate
from pyjags_lite.samplers.single_site import directions as lines
from pyjags_lite.samplers.single_site.blankets import refresh
from pyjags_lite.samplers.single_site.sweep import SingleSite
from pyjags_lite.samplers.strategies import candidates
from pyjags_lite.samplers.switches.update import Switches
from pyjags_lite.syntax import parse

from .counts import check_relaxed_counts, check_totals
from .densities import DensityChecker, assert_close, possible, slopes
from .exact_dense import check_dense_field, check_factor_moves, check_interweaving, check_scores, normal_integral
from .exact_individuals import check_batches, check_individuals
from .fields import check_field
from .pointwise import check_pointwise

_MOST_COMBINATIONS = 2200  # of latent values, for brute force


@Driver
def _score_along(s, move):
    refresh(s.walker.blankets)
    lines.take_up(s.walker, move, False)
    return lines.score_at(s.walker, move, s.distance[0])


def _updates(posterior, sampler):
    """Those of every plan that warm-up might choose."""
    analysis = Analysis(posterior, sampler)
    analysis.modes = None  # or the jumps would be the only plan
    plans = [x.plan for x in candidates(analysis)[0].values()]
    return list(dict.fromkeys(x for plan in plans for x in (*plan.updates, plan.postponed) if x))


class Checker(DensityChecker):
    """A check for each kind of update. `check_all` makes those of the densities too."""

    def check_baseline(self, update, posterior):
        """Each move's cone gives the change in the whole density."""
        moves, distance = update.lines, np.zeros(1)
        score = _score_along(walker=lines.Walker(moves, update.blankets), distance=distance)
        before = self.density(self.truth, posterior)
        for move in self.rng.permutation(moves.count)[:8].tolist():
            state, distance[0] = self.fresh(self.truth), 0.0
            here = score(state, None, move)
            distance[0] = self.rng.choice([-1, 1]) * (1 if moves.whole[move] else 0.3 * self.rng.random())
            there = score(state := self.fresh(self.truth), None, move)
            if (state[posterior.unknowns] != self.truth[posterior.unknowns]).any():
                change = self.density(state, posterior) - before
                if change > -15 or change == -math.inf == there or not posterior.optimise:
                    assert_close(there - here, change, f"cone of move {move}", 1e-7, abs(before))
        self.done["baseline cones"] += 1

    def _drawn(self, update, rng):
        """The state after an exact draw, which must move all that it claims and nothing else."""
        mover = update.mover()
        mover.call(state := self.fresh(self.truth), rng)
        moved = self.fast.unknowns[state[self.fast.unknowns] != self.truth[self.fast.unknowns]]
        assert set(moved) == set(update.addresses), f"{update.method} did not move just its own nodes"
        return state

    def check_conjugate(self, update):
        """The functions of the nodes, with the coefficients that the draw uses, give the change in the density."""
        after, cells = self._drawn(update, self.rng), np.flatnonzero(self.fast.downstream(update.addresses))
        probe = copy.copy(update.coefficients)
        probe.steps, bases = [], probe.bases
        sums = {basis: self.space.allocate(len(cells)) for basis in bases}
        last = [Stage.storing(sums[basis], probe.of(basis, cells)) for basis in bases]
        program = self.fast.fuser.arrange([*probe.steps, *last], [], [cells])
        for state in (ends := [self.fresh(x) for x in (self.truth, after)]):
            interpret(program, state)
        claimed, functions = 0.0, {"log": np.log, "log1m": lambda x: np.log1p(-x)}
        for basis in bases:
            weights = ends[0][sums[basis]]
            old, new = (functions.get(basis, lambda x, power=basis: x**power)(x[cells][weights != 0]) for x in ends)
            claimed += weights[weights != 0] @ (new - old)
        before = self.density(self.truth)
        assert_close(claimed, self.density(after) - before, update.method, 1e-7, abs(before))
        self.done[update.method] += 1

    def check_normal_block(self, update):
        """A draw is an affine map of its generator's normals z, so its log density is a constant less z'z / 2."""
        constants = []
        for seed in self.rng.integers(2**32, size=3):
            normals = np.random.default_rng(seed).standard_normal(len(update.addresses))
            constants.append(self.density(self._drawn(update, np.random.default_rng(seed))) + normals @ normals / 2)
        assert_close(min(constants), max(constants), update.method, 1e-7)
        self.done[update.method] += 1

    def _combinations(self, latent):
        ends = [(int(self.space.lower[k]), int(self.space.upper[k]) + 1) for k in latent]
        if math.prod(high - low for low, high in ends) > _MOST_COMBINATIONS:
            return None
        return np.array(list(product(*(range(*each) for each in ends))), float)

    def _over(self, state, latent, combinations, left_aside=lambda _: 0.0):
        """The density at each combination of latent values."""
        density, found = self._compiled_density, []
        state = self.fresh(state)
        for state[latent] in combinations:
            found.append(possible(density(state) - left_aside(state)))
        return np.array(found)

    def check_redraw(self, update, count=400):
        if (combinations := self._combinations(update.addresses)) is None:
            return
        densities, mover = self._over(self.truth, update.addresses, combinations), update.mover()
        shares, state, draws = np.exp(densities - logsumexp(densities)), self.fresh(self.truth), []
        for _ in range(count):
            mover.call(state, self.rng)
            draws.append(state[update.addresses])
        place = {tuple(row): k for k, row in enumerate(combinations.tolist())}
        drawn = np.array([place[tuple(row)] for row in np.array(draws).tolist()])
        assert (shares[drawn] > 1e-12).all(), f"{update.method} drew an impossible combination"
        events = np.column_stack([combinations == combinations[np.argmax(shares)], shares >= np.median(shares[drawn])])
        events = np.column_stack([events, events[:, 1:] == events[:, :-1]])
        expected = np.minimum(shares @ events, 1.0)
        # Bernstein's inequality, at a chance of about 1e-10.
        allowed = np.sqrt(48 * expected * (1 - expected) / count) + 16 / count
        assert (abs(events[drawn].mean(axis=0) - expected) <= allowed).all(), f"{update.method} has wrong frequencies"
        self.done[update.method] += 1

    def check_label_proposals(self, update):
        """Each label's gain is the change in the whole density, whatever the other labels have become."""
        update.mover().call(after := self.fresh(self.truth), self.rng)
        state = self.fresh(self.truth)
        for address, proposed, gain in zip(update.addresses, after[update.proposed], after[update.gain], strict=True):
            before, kept, state[address] = self.density(state), state[address], proposed
            assert_close(gain, self.density(state) - before, update.method, 1e-7, abs(before))
            assert after[address] in (kept, proposed)
            state[address] = after[address]
        self.done[update.method] += 1

    def check_prediction(self, update):
        """It moves nothing. The density that reads it is checked with the joint update."""
        self._drawn(update, self.rng)
        self.done[update.method] += 1

    def _check_free_density(self, coordinates, continuous, density, marginal):
        """The `density` of the free coordinates is the `marginal` as written times the map's numerical Jacobian.

        Returns the state in use, the density as a function of the coordinates, and the truth and two points near it.
        """
        transform, _ = coordinates.transform, self._compiled_density
        free, effects, state = transform.free[: transform.size], transform.effects, self.fresh(self.truth)
        state[effects.information] = self.rng.exponential(size=len(effects.score)) * self.rng.choice([0, 1])
        state[effects.score] = state[effects.information] * self.rng.normal(size=len(effects.score))
        coordinates.unconstrain.call(state)
        start = state[free]

        def constrained(point):
            state[free] = point
            coordinates.constrain.call(state)
            return state[continuous]

        def claimed(point):
            state[free] = point
            return possible(density(state))

        def written(point):
            # A map onto a linear subspace, such as a simplex, has the Jacobian of its Gram matrix up to a constant.
            with np.errstate(divide="ignore"):
                jacobian = np.log(abs(np.diag(np.linalg.qr(slopes(constrained, point, 1e-6).T, mode="r")))).sum()
            constrained(point)
            return marginal(state) + jacobian

        np.testing.assert_allclose(constrained(start), self.truth[continuous], 1e-7, 1e-9, err_msg="inverse map")
        points = [start + size * self.rng.normal(size=len(free)) for size in (0.05, 0.5)]
        # Far along one coordinate, a map that ignores a bound gives itself away.
        points += [start + size * (np.arange(len(free)) == self.rng.integers(len(free))) for size in (-3, 3)]
        if marginal:
            here, expected_here = claimed(start), written(start)
            for point in points:
                # As written, exp(x) / (1 + exp(x)) overflows to NaN beyond 709, which leaves nothing to compare with.
                while written(point) == -math.inf and abs(constrained(point)).max() > 700:
                    point = (start + point) / 2
                found, expected = claimed(point) - here, written(point) - expected_here
                if max(found, expected) > -20:
                    assert_close(found, expected, "density of the free coordinates", 2e-4)
        return state, claimed, [start, *points[:2]]

    def check_collapsed(self, update):
        """The block's integral follows from the differences of the density, which are exact for a quadratic."""
        block, steps = update.block.addresses, np.eye(len(update.block.addresses))
        mover = update.mover()

        def integral(state):
            here = state[block]
            ahead, behind = (self._over(state, block, here + sign * steps) for sign in (1, -1))
            pairs = self._over(state, block, (here + steps[:, None] + steps).reshape(-1, len(block)))
            if (height := self._over(state, block, [here])[0]) == -math.inf:
                return height
            precision, slope = ahead[:, None] + ahead - height - pairs.reshape(steps.shape), (ahead - behind) / 2
            return height + slope @ np.linalg.solve(precision, slope) / 2 - np.linalg.slogdet(precision)[1] / 2

        self._check_free_density(update.coordinates, update.above, mover.marginal, integral)
        self.done["integrated normal block"] += 1

    def _integral(self, effects, state):
        """By Chib's identity: the joint density over the conditional, whose parameters come from differences."""
        cells, state = effects.addresses, self.fresh(state)
        here, sizes = state[cells], effects.nodes.free.sum(axis=1)
        height, family = self._over(state, cells, [here])[0], effects.method.split()[-1]
        if height == -math.inf:
            return height
        second = {"gamma": lambda x: -x, "beta": lambda x: np.log1p(-x), "Dirichlet": None}[family]
        found = []
        for k, value in enumerate(here):
            moved = value * np.array([0.5, 0.25])
            changes = self._over(state, cells, [np.where(np.arange(len(here)) == k, x, here) for x in moved]) - height
            design = [np.log(moved / value), *([second(moved) - second(value)] if second else [])]
            found.append(np.linalg.lstsq(np.transpose(design), changes)[0])
        a, *b = np.transpose(found)
        if family == "Dirichlet":
            parts = zip(np.split(here, np.cumsum(sizes)[:-1]), np.split(a + 1, np.cumsum(sizes)[:-1]), strict=True)
            return height - sum(stats.dirichlet.logpdf(x / x.sum(), shapes) for x, shapes in parts)
        conditional = stats.gamma(a + 1, scale=1 / b[0]) if family == "gamma" else stats.beta(a + 1, b[0] + 1)
        return height - conditional.logpdf(here).sum()

    def check_joint(self, update):
        update.mover()
        target, continuous = update.target, update.target.addresses
        vetoes = [Kernel(self.fast.fuser.arrange([], update.left_aside)).call] if update.left_aside else []
        latent = update.left_out.addresses if update.left_out else np.zeros(0, dtype=np.int64)
        integrated = isinstance(update.left_out, ConjugateEffects | IntegratedScores)
        combinations, free = None if integrated else self._combinations(latent), target.free[: target.size]

        def summed(state):
            return logsumexp(self._over(state, latent, combinations, *vetoes))

        def density(state):
            return target.density(state, None, VALUE)

        marginal = partial(self._integral, update.left_out) if integrated else None if combinations is None else summed
        if isinstance(update.left_out, IntegratedScores):
            marginal = partial(normal_integral, self, latent)
        state, claimed, (start, *points) = self._check_free_density(target.coordinates, continuous, density, marginal)
        if marginal:
            kind = (
                "integrated effects" if integrated else "summed-out marginal" if len(latent) else "transformed density"
            )
            self.done[kind] += 1
        for point in points:
            with np.errstate(invalid="ignore"):
                coarse, fine = (slopes(claimed, point, step) for step in (1e-5, 1e-6))
            # Where the two differ, there is a kink or a jump nearby.
            if (
                np.isfinite(fine).all()
                and np.allclose(coarse, fine, 1e-5, 1e-5)
                and claimed(point) > claimed(start) - 50
            ):
                state[free] = point
                value = target.density(state, None, VALUE | GRADIENT)
                np.testing.assert_allclose(state[target.gradient[: len(free)]], fine, 1e-3, 1e-3, err_msg="gradient")
                assert_close(value, claimed(point), "density beside its gradient")
        self.done["gradient"] += 1

    def check_all(self):
        self.check_densities()
        self.check_monitors()
        self.done += check_pointwise(self.case)
        self.check_carried()
        if self.case.extreme:  # the other checks take differences, in steps that suit values of ordinary size
            return self.done + Counter(["extreme"])
        self.check_ranges()
        for update in _updates(self.plain, "baseline"):
            self.check_baseline(update, self.plain)
        self.check_updates()
        return self.done

    def check_updates(self, sampler="auto"):
        checks = {DenseField: partial(check_dense_field, self), FactorMoves: partial(check_factor_moves, self),
                  Interweaving: partial(check_interweaving, self),
                  IntegratedScores: partial(check_scores, self), Signs: lambda x: check_factor_moves(self, x.flips),
                  Conjugate: self.check_conjugate, GaussianBlock: self.check_normal_block, SummedOut: self.check_redraw,
                  RelaxedCounts: partial(check_relaxed_counts, self), MovingTotals: partial(check_totals, self),
                  Table: self.check_redraw, Collapsed: self.check_collapsed,
                  FieldUpdate: lambda update: check_field(self, update),
                  IndividualUpdate: partial(check_individuals, self), BatchProposals: partial(check_batches, self),
                  LabelProposals: self.check_label_proposals, Prediction: self.check_prediction,
                  HMCUpdate: self.check_joint, ConjugateEffects: lambda update: self._drawn(update, self.rng),
                  SingleSite: lambda update: self.check_baseline(update, self.fast)}  # fmt: skip
        for update in _updates(self.fast, sampler):
            if not isinstance(update, Switches):  # which has no density to compare, and Geweke's test instead
                checks[type(update)](update)


def methods(text, data, sampler="auto"):
    """For each variable, the methods that some plan has for its first elements."""
    graph = build_graph(parse(text), {k: np.asarray(x, float) for k, x in data.items()}, np.random.default_rng(0))
    posterior, found = posterior_of(graph, optimise=sampler != "baseline"), defaultdict(set)
    for nodes in posterior.integrated:
        found[nodes.variable.name].add("integrated out")
    for update, nodes in product(_updates(posterior, sampler), posterior.plates):
        found[nodes.variable.name] |= {update.method_of(k) for k in nodes.unknowns[:2] if k in update.addresses}
    return found
