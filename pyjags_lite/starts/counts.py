"""Bring latent counts near what their observed children suggest, and then the parameters near those counts.

A prior's middle is no guide: a growth rate of 2.5 takes a population of four into the thousands within a few years.
"""

from __future__ import annotations

import numpy as np

from ..graph.nodes import Role
from ..native.builder import Value, Variable, intrinsic, larger, loop, select, when
from ..native.driver import Driver, Fields
from ..native.elementary import exp, log
from ..native.external import random, uniform
from ..posterior.density import Posterior, unknowns_of
from ..samplers.single_site.blankets import refresh
from ..samplers.single_site.directions import put_back, score_at, take_up
from ..samplers.single_site.sweep import MOST_ENUMERATED
from .softened import Softened

_PRIOR_WEIGHT, _FLAT_BELOW = 0.1, 10.0  # the parameters are still guesses, so the counts' priors only break ties
_TRIES, _MOST_SWEEPS, _PARAMETER_SWEEPS, _MOST_CYCLES = 4, 150, 25, 2e8


def has_counts(posterior: Posterior) -> bool:
    """Whether some unknown is a whole number with many values, and not a category."""
    space = posterior.space
    counts = unknowns_of(
        x for x in posterior.plates if x.distribution.support.whole and x.distribution.support.lower != 1
    )
    return bool((space.upper[counts] >= space.lower[counts] + MOST_ENUMERATED).any())


def largest_count(posterior: Posterior) -> float:
    """The largest whole number that is observed."""
    space, observed = posterior.space, posterior.graph.with_role(Role.OBSERVED)
    values = [space.values[x.addresses[space.known[x.addresses]]] for x in observed]
    return max((float(x[x % 1 == 0].max(initial=0.0)) for x in values), default=0.0)


@Driver
def _sweep(s: Fields, counts: Value) -> Value:
    """Uphill steps of every size for the counts, or else Metropolis steps for the rest. Returns the gain."""
    walker, line, gain, whole = s.walker, s.walker.line, Variable(0.0), counts != 0
    refresh(walker.blankets)
    with loop(walker.lines.whole.size) as move, when(walker.lines.whole[move] == counts):
        take_up(walker, move, True)
        now = Variable(score_at(walker, move, line.start))
        with loop(_TRIES):
            take_up(walker, move, True)
            size = intrinsic("floor", exp(uniform() * log(8.0 + 2.0 * abs(walker.origin[0]))))
            count = larger(select(uniform() < 0.5, size, -size), line.low)
            count = select(count > line.high, line.high, count)
            step = exp(-3.0 * uniform()) * random("standard_normal")
            after = score_at(walker, move, select(whole, count, line.start + step))
            better = after > now.value - select(whole, 0.0, random("standard_exponential"))
            with when(~better):
                put_back(walker, move)
            gain.value += select(better, after - now.value, 0.0)
            now.value = select(better, after, now.value)
    return gain.value


def _affordable(softened: Softened, sweeps: int) -> range:
    return range(int(min(sweeps, 3 + _MOST_CYCLES / (_TRIES * softened.cycles))))


def fit_counts(softened: Softened, state: np.ndarray, rng: np.random.Generator) -> None:
    """Move the counts alone, until three sweeps in a row gain next to nothing."""
    sweep, gains = _sweep(walker=softened.walker), []
    softened.weigh(state, 1.0, _PRIOR_WEIGHT, _FLAT_BELOW)
    for _ in _affordable(softened, _MOST_SWEEPS):
        gains.append(sweep(state, rng, 1))
        if len(gains) >= 3 and sum(gains[-3:]) < 1e-3 * softened.lines.count:
            break


def fit_parameters(softened: Softened, state: np.ndarray, rng: np.random.Generator) -> None:
    """Move the continuous unknowns alone, or a chain's first update would send the counts back."""
    sweep = _sweep(walker=softened.walker)
    softened.weigh(state, 1.0, 1.0)
    for _ in _affordable(softened, _PARAMETER_SWEEPS):
        sweep(state, rng, 0)
