"""Independent draws from a small, wholly discrete model, such as a Bayesian network, by listing every joint state."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.emit import compile_program
from ...native.builder import Variable, leave_if, loop, repeat, select
from ...native.external import uniform
from ...native.jit import STATE, Driver, Fields
from ...posterior.density import Posterior
from ..update import Declined, Mover, Update
from .marginalise import value_counts

_MOST_STATES, _MOST_CYCLES = 100_000, 2e8


def _put(s: Fields, row: Any) -> None:
    with loop(s.size) as k:
        STATE[s.addresses[k]] = s.states[row * s.size + k]


@Driver
def _score_all(s: Fields) -> None:
    with loop(s.count) as row:
        _put(s, row)
        s.scores[row] = s.density()


@Driver
def _draw(s: Fields) -> Any:
    threshold, first, count = uniform(), Variable(0), Variable(s.count)
    with repeat():
        leave_if(count.value == 1)
        half = count.value >> 1
        first.value += select(s.cumulative[first.value + half - 1] <= threshold, half, 0)
        count.value -= half
    _put(s, first.value)
    return 60.0 + s.size


class Table(Update):
    method = "joint enumeration"
    reason = "the unknowns are all discrete, and have few joint states"

    def __init__(self, posterior: Posterior, counts: np.ndarray) -> None:
        self._posterior, self.addresses, self._counts = posterior, posterior.unknowns, counts

    @cached_property
    def _fields(self) -> dict[str, Any]:
        posterior, count = self._posterior, int(self._counts.prod())
        places = np.arange(count)[:, None] // (np.cumprod(self._counts) // self._counts) % self._counts
        states, scores = posterior.space.lower[self.addresses] + places, np.empty(count)
        density = compile_program(posterior.fuser.arrange([], [term.stage for term in posterior.terms]))
        fields = {"addresses": self.addresses, "size": len(self.addresses)}
        _score_all(**fields, states=states.ravel(), count=count, scores=scores, density=density)(
            posterior.space.state()
        )
        possible = np.flatnonzero(np.isfinite(scores))
        weights = np.cumsum(np.exp(scores[possible] - scores[possible].max()))
        return fields | {
            "states": states[possible].ravel(),
            "count": len(possible),
            "cumulative": weights / weights[-1],
        }

    def mover(self) -> Mover:
        return Mover(_draw(**self._fields))


def tabulate(posterior: Posterior) -> Table | Declined:
    if not len(posterior.unknowns) or not posterior.space.whole[posterior.unknowns].all():
        return Declined("some unknowns are continuous")
    counts = value_counts(posterior.space, posterior.unknowns)
    if np.log(counts).sum() > np.log(min(_MOST_STATES, _MOST_CYCLES / (posterior.cost + 10 * len(counts)))):
        return Declined("there are too many joint states")
    return Table(posterior, counts.astype(np.int64))
