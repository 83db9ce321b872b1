"""Exact checks of every optimised form of a model's density against the density as written."""

import math
from collections import Counter
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from pyjags_lite.engine.monitor import JAGS_DEVIANCE, Monitor, choose
from pyjags_lite.graph.build import build_graph
from pyjags_lite.kernels.emit import Kernel
from pyjags_lite.kernels.fuse import Fuser
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.posterior.density import Posterior
from pyjags_lite.posterior.passes import posterior_of
from pyjags_lite.syntax import parse

from .reference import Reference


def possible(density):
    """The samplers reject NaN just as they do minus infinity."""
    return density if density < math.inf else -math.inf


def assert_close(found, expected, what, tolerance=1e-8, size=0.0):
    found, expected = possible(found), possible(expected)
    agree = found == expected or abs(found - expected) <= tolerance * (1 + size + min(abs(found), abs(expected)))
    assert agree, f"{what}: {found} for {expected}"


def slopes(function, point, step=1e-5):
    return np.array([function(point + x) - function(point - x) for x in step * np.eye(len(point))]) / (2 * step)


class DensityChecker:
    """`done` counts the checks made, by kind."""

    def __init__(self, case, seed=0):
        self.case, self.rng, self.done = case, np.random.default_rng(seed), Counter()
        self.graph = build_graph(parse(case.text), case.data, self.rng)
        self.space, self.reference = self.graph.space, Reference(case.text)
        self.plain = Posterior(self.graph, optimise=False)
        self._ranges = self.space.lower[self.plain.unknowns], self.space.upper[self.plain.unknowns]
        self.fast = Posterior(self.graph)
        self._as_written = {
            x: Fuser(self.space, optimise=False).arrange([], x.written) for x in (self.plain, self.fast)
        }

    def density(self, state, posterior=None):
        """By NumPy, with nothing rewritten except that `fast` has integrated censored values out."""
        return possible(interpret(self._as_written[posterior or self.fast], self.fresh(state)))

    @cached_property
    def _compiled_density(self):
        return Kernel(self._as_written[self.fast]).call

    def fresh(self, state):
        """A full-length copy in which all that is computed is spoilt, so that nothing can rely on a stale value."""
        state = self.space.state(state).copy()
        state[: self.space.size][self.space.owner[: self.space.size] >= 0] = np.nan
        return state

    def state_of(self, values):
        state = self.space.state()
        for nodes in self.graph.plates:
            state[nodes.addresses] = values[nodes.variable.name].ravel("F")[nodes.cells]
        return state

    def values_of(self, state):
        values = dict(self.case.data)
        for name in {nodes.variable.name for nodes in self.graph.plates}:
            variable = self.graph.variables[name]
            values[name] = state[variable.addresses].reshape(variable.shape, order="F")
        return values

    @cached_property
    def truth(self):
        return self.state_of(self.case.truth)

    @cached_property
    def states(self):
        """The truth, and then with more and more nodes drawn anew. Some of those are impossible."""
        states, space = [self.truth], self.space
        for share in () if self.case.extreme else (0.3, 1.0):
            try:
                other = self.state_of(self.reference(self.case.data, self.rng).values)
            except (ValueError, IndexError):
                continue
            state = self.truth.copy()
            for nodes in self.plain.plates:
                at = nodes.addresses
                inside = (other[at] >= space.lower[at]) & (other[at] <= space.upper[at])
                moderate = (abs(other[at]) < 30) & ((other[at] == 0) | (abs(other[at]) > 1e-3))
                chosen = at[(inside & moderate).all(axis=1) & (self.rng.random(nodes.rows) < share)]
                state[chosen] = other[chosen]
            states.append(state)
        return states

    def _keys(self, plates):
        """The reference's names for these nodes."""
        for nodes in plates:
            for cells in nodes.cells:
                index = np.unravel_index(cells, nodes.variable.shape, order="F")
                yield nodes.variable.name, tuple(tuple(np.unique(axis)) for axis in index)

    def check_densities(self):
        integrated = set(self._keys(self.fast.integrated))
        programs = {x: x.fuser.arrange([], [term.stage for term in x.terms]) for x in (self.plain, self.fast)}
        compiled = {self.plain: Kernel(programs[self.plain]).call, self.fast: Kernel(programs[self.fast]).call}
        for state in self.states:
            expected = self.reference(self.values_of(state))
            with np.errstate(all="ignore"):
                each = {key: expected.log_density(key) for key in self._keys(self.graph.informative)}
                masses = {key: expected.log_density(key, integrated=True) for key in integrated}
            for posterior, parts in ((self.plain, each), (self.fast, each | masses)):
                written, name = self.density(state, posterior), "fused" if posterior.optimise else "plain"
                # Far out, SciPy's probabilities round to 0 or 1, and so do those of the model as written.
                if state is self.truth or not -math.inf < written < -25 or min(parts.values(), default=0) > -15:
                    assert_close(written, sum(parts.values()), f"{name} density against SciPy", 1e-7)
                if state is self.truth or min(parts.values(), default=0) > -15 or not self._rounds(expected):
                    assert_close(interpret(programs[posterior], self.fresh(state)), written, f"{name} terms", 1e-7)
                    assert_close(compiled[posterior](self.fresh(state)), written, f"{name} machine code", 1e-7)
        self.done.update(["density"] + ["integrated censoring"] * bool(integrated))

    @staticmethod
    def _rounds(expected):
        """Whether some node is a probability that is nearly 0 or 1."""
        values = np.concatenate([x.ravel() for name, x in expected.values.items() if name[0] in "ms"] + [[0.5]])
        return bool((abs(values * (1 - values)) < 1e-7).any())

    def check_ranges(self):
        """What the optimiser has cut off an unknown's range is impossible."""
        unknowns, space = self.plain.unknowns, self.space
        for ends, before, sign in zip(
            (space.lower[unknowns], space.upper[unknowns]), self._ranges, (-1, 1), strict=True
        ):
            for k in np.flatnonzero(ends != before)[:4]:
                state = self.truth.copy()
                state[unknowns[k]] = ends[k] + sign * (1 if space.whole[unknowns[k]] else 1e-6)
                assert self.density(state, self.plain) == -math.inf, "a possible value was ruled out"
            assert (sign * (ends - self.truth[unknowns]) >= 0).all(), "the true value was ruled out"

    def check_monitors(self):
        names = [name for name, variable in self.graph.variables.items() if variable.statements]
        counted = [x for x in self.graph.plates if not x.distribution.observable]
        counted = [x.take(rows) for x in counted if len(rows := np.flatnonzero(x.variable.given[x.cells].any(axis=1)))]
        saved = choose(self.graph, names + [JAGS_DEVIANCE] * any(x.role.value == "observed" for x in counted))
        monitor = Monitor.of_variables(self.fast, saved)
        state = self.fresh(self.truth)
        if monitor.kernel:
            monitor.kernel.call(state, self.rng)
        expected, found = self.reference(self.values_of(state)), iter(state[monitor.addresses])
        with np.errstate(all="ignore"):
            assert all(expected.log_density(key) > -math.inf for key in expected.nodes), "a saved draw is impossible"
        expected.values["deviance"] = np.array([-2 * sum(map(expected.log_density, self._keys(counted)))])
        for each in saved:
            for value in expected.values[each.name].ravel("F")[each.cells]:
                assert_close(next(found), value, f"saved {each.name}", 1e-7)
        self.done["monitors"] += 1

    def check_carried(self):
        """Over the unknowns that chains carry, the density is the natural one times the numerical Jacobian."""
        posterior = posterior_of(self.graph)
        if not posterior.carried:
            return
        natural, unknowns = posterior.natural.unknowns, posterior.unknowns
        density, values, _ = posterior.kernel.call, Kernel(posterior.natural_values).call, self._compiled_density
        state = self.fresh(posterior.carry(self.fresh(self.truth)))
        cells = np.setdiff1d(unknowns, natural)
        own = np.setdiff1d(natural, unknowns)
        # Log weights have one more coordinate than their probabilities: the log of their total, which is normal.
        groups = [
            x[free]
            for c in posterior.carried
            if c.scale == "log weight"
            for x, free in zip(c.plate.addresses, c.plate.free, strict=True)
        ]

        def mapped(point):
            state[cells] = point
            values(state)
            return np.append(state[own], [logsumexp(state[x]) for x in groups])

        def gap(point):
            jacobian = np.log(abs(np.diag(np.linalg.qr(slopes(mapped, point, 1e-5).T, mode="r")))).sum()
            totals = mapped(point)[len(own) :]
            return possible(density(state.copy())), self.density(state) + jacobian - totals @ totals / 2

        start = state[cells]
        np.testing.assert_allclose(mapped(start)[: len(own)], self.truth[own], 1e-9, 1e-12, err_msg="inverse map")
        if not self.case.extreme:
            (found, expected), (found_there, expected_there) = (
                gap(start),
                gap(start + 0.1 * self.rng.normal(size=len(start))),
            )
            assert_close(found_there - found, expected_there - expected, "density of the carried unknowns", 2e-4)
        self.done.update({f"carried as {x.scale}" for x in posterior.carried})
