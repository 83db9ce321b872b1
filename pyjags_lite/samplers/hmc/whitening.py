"""Machine code between the model's free coordinates and whitened ones, where the posterior is near normal."""

from __future__ import annotations

import math
from typing import Any

from ...native import elementary
from ...native.builder import Value, Variable, cast, intrinsic, loop, return_if, select, smaller, when
from ...native.jit import FIRST, SECOND, STATE, Driver, Fields
from ...plates.steps import GRADIENT, VALUE
from .warp import IDENTITY, warp
from .workspace import (
    CURVE,
    DENSE,
    FORCE,
    LANES,
    LOG_DENSITY,
    POSITION,
    SLOPE,
    STALE,
    WARP,
    WARPED,
    block,
    blocks,
    buffer,
    copy,
    dot,
    zero,
)


@Driver
def evaluate(s: Fields) -> Any:
    """Put POSITION into the state, and compute the parts `FIRST` of the density there, the gradient into FORCE.

    With y = warp(w), the free coordinates are centre + scale * y + basis @ y[:dense], for a lower triangular basis.
    """
    position, force, warped, slopes, curves = (buffer(s, k) for k in (POSITION, FORCE, WARP, SLOPE, CURVE))
    free, dense, bent = STATE + s.free, cast(s.settings[DENSE], "i"), cast(s.settings[WARPED], "i")
    stretch = Variable(cast(1.0, "f", LANES))
    with blocks(s) as i:
        y = Variable(block(position, i))
        with when(i < bent):
            y.value, slope, curves[i] = warp(y.value, _warps(s, i), _sqrt)
            slopes[i] = slope
            stretch.value *= slope
        warped[i] = y.value
        total = Variable(block(s.centre, i) + block(s.scale, i) * y.value)
        with loop(smaller(dense, i + LANES)) as j:
            total.value += block(s.basis + j * s.padded, i) * warped[j]
        free[i] = total.value
    return_if(FIRST == 0)
    density = Variable(s.density(FIRST))
    with when((bent > 0) & ((FIRST & VALUE) != 0)):
        density.value += elementary.log(math.prod(stretch.value.lane(k) for k in range(LANES)))
    s.work[0] += (
        select((FIRST & GRADIENT) != 0, s.gradient_cost, s.value_cost) + (dense + 2) * s.padded * 0.2 + 12.0 * bent
    )
    with when((FIRST & GRADIENT) != 0):
        gradient = STATE + s.gradient
        with blocks(s) as i:
            force[i] = block(s.scale, i) * block(gradient, i)
        with loop(dense) as j:
            force[j] = dot(s, s.basis + j * s.padded, gradient, j & -LANES)
        with loop(0, bent, LANES) as i:
            force[i] = block(force, i) * block(slopes, i) + block(curves, i)
        s.work[0] += 60.0 + (dense + 8) * s.padded * 0.2 + 4.0 * dense
    return density.value


@Driver
def locate(s: Fields) -> Any:
    """Find the current point from the unknowns' values."""
    s.unconstrain()
    rest = buffer(s, WARP)
    with loop(s.size) as i:
        rest[i] = STATE[s.free + i] - s.centre[i]
    with loop(s.size) as j:
        dense = j < cast(s.settings[DENSE], "i")
        with when(~dense):
            s.current[j] = rest[j] / s.scale[j]
        with when(dense):
            s.current[j] = w = rest[j] / s.basis[j * s.padded + j]
            with blocks(s, j & -LANES) as i:
                rest[i] = block(rest, i) - w * block(s.basis + j * s.padded, i)
    with loop(0, cast(s.settings[WARPED], "i"), LANES) as i:
        s.current[i] = _unwarp(block(s.current, i), _warps(s, i))
        s.work[0] += 1500.0
    s.work[0] += s.placing_cost


def _warps(s: Fields, i: Value) -> list[Value]:
    return [block(s.warps + k * s.padded, i) for k in range(len(IDENTITY))]


def _unwarp(y: Value, parameters: list[Value]) -> Value:
    """Bisect on a scale that reaches far into the tails, then finish with Newton's method."""
    share, stride = zero(), Variable(0.5)
    with loop(14):
        below = warp(share.value / (1.0 - abs(share.value)), parameters, _sqrt)[0] < y
        share.value += select(below, stride.value, -stride.value)
        stride.value *= 0.5
    w = Variable(share.value / (1.0 - abs(share.value)))
    with loop(4):
        value, slope, _ = warp(w.value, parameters, _sqrt)
        w.value -= (value - y) / slope
    return select(parameters[0] == 1.0, y, w.value)


def _sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


@Driver
def refresh(s: Fields) -> Any:
    """Compute the density and the gradient at the current point."""
    copy(s, buffer(s, POSITION), s.current)
    s.settings[LOG_DENSITY], s.settings[STALE] = s.evaluate(VALUE | GRADIENT), 0.0
    copy(s, s.current, buffer(s, POSITION), 2)


@Driver
def replay(s: Fields) -> Any:
    """For `FIRST` rows of `history`, record the cells `watched` once the coordinates and the gradient are computed."""
    with loop(FIRST) as row:
        with loop(s.unknown_count) as k:
            STATE[s.unknowns[k]] = s.history[row * s.unknown_count + k]
        s.unconstrain()
        s.density(GRADIENT)
        with loop(SECOND) as k:
            s.found[row * SECOND + k] = STATE[s.watched[k]]
