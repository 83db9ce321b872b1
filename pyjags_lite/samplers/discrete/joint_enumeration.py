"""Independent draws from a small, wholly discrete model, such as a Bayesian network, by listing every joint state."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...native.builder import Value, Variable, leave_if, repeat, select
from ...native.cells import RowByRow, scatter
from ...native.driver import Driver, Fields
from ...native.external import uniform
from ...native.jit import Call
from ...posterior.density import Posterior, unknowns_of
from .. import options
from ..analysis import Analysis
from ..plan import Candidate, Plan
from ..update import Declined, Mover, Update
from .marginalise import value_counts

_MOST_STATES = 100_000


@Driver
def _draw(s: Fields) -> Value:
    threshold, first, count = uniform(), Variable(0), Variable(s.cumulative.size)
    with repeat():
        leave_if(count.value == 1)
        half = count.value >> 1
        first.value += select(s.cumulative[first.value + half - 1] <= threshold, half, 0)
        count.value -= half
    scatter(s.states + first.value * s.addresses.size, s.addresses)
    return 60.0 + s.addresses.size


class Table(Update):
    method = "joint enumeration"
    reason = "the unknowns are all discrete, and have few joint states"

    def __init__(self, posterior: Posterior, counts: np.ndarray) -> None:
        self._posterior, self.addresses, self._counts = posterior, posterior.unknowns, counts

    @cached_property
    def _call(self) -> Call:
        posterior, count = self._posterior, int(self._counts.prod())
        places = np.arange(count)[:, None] // (np.cumprod(self._counts) // self._counts) % self._counts
        states, density = posterior.space.lower[self.addresses] + places, posterior.kernel.call
        scores = RowByRow([density], self.addresses, self.addresses[:0])(states, posterior.space.state())[0]
        possible = np.flatnonzero(np.isfinite(scores))
        weights = np.cumsum(np.exp(scores[possible] - scores[possible].max()))
        return _draw(addresses=self.addresses, states=states[possible], cumulative=weights / weights[-1])

    def mover(self) -> Mover:
        return Mover(self._call)


def joint_enumeration(analysis: Analysis) -> Candidate | Declined:
    posterior = analysis.posterior
    if not len(posterior.unknowns) or len(unknowns_of(analysis.open)) < len(posterior.unknowns) or analysis.continuous:
        return Declined("some unknowns are continuous, or tied by a total")
    counts = value_counts(posterior.space, posterior.unknowns)
    if np.log(counts).sum() > np.log(min(_MOST_STATES, options.LEAST_ALLOWANCE / (posterior.cost + 10 * len(counts)))):
        return Declined("there are too many joint states")
    return Candidate(lambda: Plan([Table(posterior, counts.astype(np.int64))]), sole=True)
