"""Parallel tempering, for modes that no search finds (Geyer 1991), in the non-reversible form of Syed et al. (2022).

Each chain keeps replicas whose likelihood is raised to powers from 1 down to nearly 0. The hotter ones cross valleys
freely, and exchanges between neighbours pass their states down.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..expr import TINY, load
from ..graph.nodes import Role
from ..kernels.emit import Kernel
from ..kernels.terms import Term
from ..native import elementary
from ..native.builder import Value, Variable, loop, select, smaller, when
from ..native.cells import gather, scatter
from ..native.driver import Driver, Floats, Function, Integers, Number
from ..native.jit import STATE, Calls
from . import options
from .analysis import Analysis
from .plan import Candidate, Plan
from .single_site.sweep import SingleSite
from .update import Declined, Mover, Update, accepts


def tempering(analysis: Analysis) -> Candidate | Declined:
    if not analysis.asked("tempering"):
        return Declined('sampler="tempering" was not asked for')
    return Candidate(lambda: Plan([Tempering(analysis)]), sole=True)


class Tempering(Update):
    method, reason = "parallel tempering", "it was asked for"

    def __init__(self, analysis: Analysis) -> None:
        self._posterior = posterior = analysis.posterior
        self.addresses, self.power = posterior.unknowns, int(posterior.space.allocate(1)[0])
        posterior.space.bound(np.array([self.power]), TINY, 1.0, False)
        seen = [x for x in posterior.terms_of if x.role is Role.OBSERVED or x in posterior.integrated]
        self._likelihood = posterior.fuser.terms(stage for x in seen for stage in posterior.terms_of[x])
        prior = posterior.fuser.terms(stage for x in posterior.plates for stage in posterior.terms_of[x])
        power, tempered = load(self.power, (TINY, 1.0)), posterior.without(lambda _: False)
        tempered.terms = prior + [Term(x.rows, {power * a: w for a, w in x.pieces.items()}) for x in self._likelihood]
        self.sweep = SingleSite(tempered, self.addresses, analysis.equations, "")

    @cached_property
    def likelihood(self) -> Kernel:
        return Kernel(self._posterior.fuser.arrange([], [term.stage for term in self._likelihood]))

    def mover(self) -> Mover:
        return _Replicas(self)


class _Replicas(Mover):
    """The last replica is the chain itself. `refusals` add up each neighbouring pair's chances of not exchanging."""

    def __init__(self, update: Tempering) -> None:
        sweeps = [update.sweep.mover() for _ in range(options.REPLICAS)]
        self.sweeps: Function = Calls(sweep.call for sweep in sweeps)
        self.likelihood: Function = update.likelihood.call
        self.addresses: Integers = update.addresses
        self.power, self.cost = update.power, update.likelihood.cost + 4.0 * len(update.addresses)
        self.powers: Floats = np.geomspace(1e-9, 1.0, options.REPLICAS)
        self.values: Floats = np.full((options.REPLICAS, len(update.addresses)), np.nan)
        self.fits: Floats = np.zeros(options.REPLICAS)
        self.refusals: Floats = np.zeros(options.REPLICAS - 1)
        self.counts: Integers = np.zeros(2, dtype=np.int64)  # of iterations, and of windows
        own = {"powers": self.powers, "values": self.values, "refusals": self.refusals, "counts": self.counts}
        inner = {f"{k}.{name}": array for k, sweep in enumerate(sweeps) for name, array in sweep.saved.items()}
        super().__init__(_iterate(self), **own, **inner)

    @property
    def window(self) -> int | None:
        return next(iter(options.MIXTURE_WINDOWS[self.counts[1] :]), None)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        self.values[np.isnan(self.values[:, 0])] = state[self.addresses]

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        """Space the powers so that every pair refuses equally often."""
        barrier = np.append(0.0, np.cumsum(self.refusals + 0.01 * len(history)))
        self.powers[:] = np.exp(np.interp(np.linspace(0, barrier[-1], len(barrier)), barrier, np.log(self.powers)))
        self.powers[-1], self.refusals[:], self.counts[1] = 1.0, 0.0, self.counts[1] + 1


@Driver
def _iterate(s: _Replicas, tuning: Value) -> Number:
    size, last, cycles = s.addresses.size, s.powers.size - 1, Variable(0.0)
    gather(s.values + last * size, s.addresses)
    with loop(last + 1) as k:
        scatter(s.values + k * size, s.addresses)
        STATE[s.power] = s.powers[k]
        cycles.value += s.sweeps[k](tuning) + s.cost
        s.fits[k] = s.likelihood()
        gather(s.values + k * size, s.addresses)
    s.counts[0] += 1
    with loop(s.counts[0] % 2, last, 2) as k:  # even and odd pairs in turn, so a state keeps travelling one way
        change = (s.powers[k + 1] - s.powers[k]) * (s.fits[k] - s.fits[k + 1])
        s.refusals[k] += select(abs(change) < math.inf, 1.0 - elementary.exp(smaller(change, 0.0)), 1.0)
        with when(accepts(change)), loop(k * size, (k + 1) * size) as i:
            s.values[i], s.values[i + size] = s.values[i + size], s.values[i]
    scatter(s.values + last * size, s.addresses)
    return cycles.value
