"""Moves of a field's scales, each of whose densities costs a factorisation.

Independent proposals are the cheapest where they are accepted. But the logs of scales that may be near 0 have long
tails, and two that explain the same variation make a corner. So slice moves make up for what those proposals miss.
"""

from __future__ import annotations

from collections.abc import Callable

from ...native import elementary
from ...native.builder import Value, Variable, intrinsic, leave_if, loop, select, when
from ...native.cells import gather
from ...native.external import random, uniform
from ...native.jit import STATE
from ..collapsed import mixture
from ..collapsed.walker import Walker

_MOST_SHRINKS = 40
_WIDE_SHARE, _WIDENING = 0.3, 6.0  # some slices are wider, to reach a tail that warm-up has not seen


def slice_along(s: Walker, axis: Value, density: Callable[[], Value]) -> tuple[Value, Value]:
    """Staged: a quantile slice move (Heiner, Johnson, Christensen and Dahl 2024) of one whitened coordinate.

    The slice is shrunk among the quantiles of a t distribution with two degrees of freedom, so it needs no width, and
    can come back from any distance. Returns whether it moved, to the last point tried, and how many it tried.
    """
    size, whole, point = s.free.size, mixture.PARTS - 1, STATE + s.free[0]
    factor, inverse = (x + whole * size * size for x in (s.mixture.factors, s.mixture.inverses))
    total, tried, moved = Variable(0.0), Variable(0.0), Variable(False)
    with loop(axis + 1) as j:
        total.value += inverse[axis * size + j] * (s.position[j] - s.mixture.centres[whole * size + j])
    width = select(uniform() < _WIDE_SHARE, _WIDENING, 1.0) / mixture.WIDENING
    start = total.value / width

    def excess(t: Value) -> Value:
        return 1.5 * elementary.log(2.0 + t * t)

    level = s.progress.log_density + excess(start) - random("standard_exponential")
    here, low, high = start / intrinsic("sqrt", 2.0 + start * start), Variable(-1.0), Variable(1.0)
    with loop(_MOST_SHRINKS):
        quantile = low.value + (high.value - low.value) * uniform()
        t = quantile * intrinsic("sqrt", 2.0 / (1.0 - quantile * quantile))
        with loop(size) as j:
            point[j] = s.position[j] + (t - start) * width * factor[j * size + axis]
        log_density = density()
        tried.value, moved.value = tried.value + 1.0, (log_density + excess(t) > level) & (log_density < 1e308)
        with when(moved.value):
            s.progress.log_density, s.progress.proposal_density = log_density, mixture.density(s.mixture, point)
            gather(s.position, s.free)
        leave_if(moved.value)
        below = quantile < here
        low.value, high.value = select(below, quantile, low.value), select(below, high.value, quantile)
    return moved.value, tried.value
