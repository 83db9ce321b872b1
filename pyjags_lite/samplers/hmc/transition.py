"""One iteration of the joint update: a choice among its moves, with any relief and any veto."""

from __future__ import annotations

import math
from typing import Any

from ...native import elementary
from ...native.builder import Value, Variable, intrinsic, larger, loop, return_if, select, smaller, when
from ...native.external import random, uniform
from ...native.jit import FIRST, STATE, Driver, Fields
from ...plates.steps import VALUE
from .workspace import (
    HALVED,
    JUMPS,
    LANDINGS,
    LEAPS,
    LENGTH,
    LOG_DENSITY,
    NUTS_SHARE,
    OWN_COST,
    POSITION,
    RELIEF_COST,
    RELIEF_SHARE,
    STALE,
    block,
    blocks,
    buffer,
    copy,
    dot,
    fill_normal,
)

# Relief's time, beside the update's own, grows with the share of NUTS's steps that need halving.
LEAST_RELIEF, MOST_RELIEF, _RELIEF_PER_HALVING = 0.15, 0.5, 80.0


def _jump(s: Fields) -> Value:
    """Propose from a t distribution, whose tails outlast most posteriors'. Returns whether it moved."""
    position, freedom = buffer(s, POSITION), 8.0 + 2.0 * s.size
    squares, chi = fill_normal(s, position), 2.0 * random("standard_gamma", 0.5 * freedom)
    stretch = intrinsic("sqrt", freedom / chi)
    with blocks(s) as i:
        position[i] = block(position, i) * stretch
    density = s.evaluate(VALUE)
    reverse = (
        0.5
        * (freedom + s.size)
        * elementary.log((1.0 + squares / chi) / (1.0 + dot(s, s.current, s.current) / freedom))
    )
    change = density - s.settings[LOG_DENSITY] + reverse
    s.invalid[0] += density != density
    moved = (change > -random("standard_exponential")) & (change < math.inf)
    with when(moved):
        copy(s, s.current, position)
        s.settings[LOG_DENSITY], s.settings[STALE] = density, 1.0
    s.settings[JUMPS] += 1.0
    s.settings[LANDINGS] += moved
    s.work[0] += 220.0 + 18.0 * s.size
    return moved


@Driver
def move(s: Fields) -> Any:
    """One reversible move. A share of them are always NUTS, which gets out of tails where the quicker two stick."""
    placed, tree = Variable(False), uniform() < s.settings[NUTS_SHARE]
    with when(tree):
        s.no_u_turn(FIRST)
    with when(~tree & (s.settings[LENGTH] > 0.0)):
        placed.value = s.trajectory() != 0.0
    with when(~tree & (s.settings[LENGTH] == 0.0)):
        placed.value = _jump(s)
    with when(~placed.value):
        copy(s, buffer(s, POSITION), s.current)
        s.evaluate(0)
    s.constrain()
    s.work[0] += s.placing_cost
    return 1.0


@Driver
def vetoed_move(s: Fields) -> Any:
    """A move and a redraw, undone unless the terms that they leave aside agree. Returns whether it could start."""
    before, density = s.veto(), s.settings[LOG_DENSITY]
    return_if(~(before > -math.inf), 0.0)
    with loop(s.count) as k:
        s.backup[s.padded + k] = STATE[s.addresses[k]]
    copy(s, s.backup, s.current)
    s.move(FIRST)
    s.redraw()
    with when(~(s.veto() - before > -random("standard_exponential"))):
        with loop(s.count) as k:
            STATE[s.addresses[k]] = s.backup[s.padded + k]
        copy(s, s.current, s.backup)
        s.settings[LOG_DENSITY], s.settings[STALE] = density, 1.0
    s.work[0] += s.veto_cost
    return 1.0


@Driver
def transition(s: Fields) -> Any:
    """One update. A share of them begin with `relief`: single-site moves in the model's own terms.

    Interweaving the two parameterisations mixes well where either does (Yu and Meng 2011).
    """
    settings, relieved = s.settings, Variable(False)
    s.work[0] = 0.0
    with when(s.relief_count > 0):
        relieved.value = (uniform() < settings[RELIEF_SHARE]) | ~(abs(settings[LOG_DENSITY]) < math.inf)
    with when(relieved.value), loop(s.relief_count) as k:
        s.work[0] += s.relief[k](FIRST)
    with when((s.alone == 0) | relieved.value):
        s.locate()
        s.refresh()
    spent = s.work[0]
    # Where rounding has put the values on the edge of their support, there is no point to start from.
    return_if(~(abs(settings[LOG_DENSITY]) < math.inf), spent)
    with when((s.move(FIRST) != 0.0) & (FIRST != 0) & (s.relief_count > 0)):
        settings[OWN_COST] += 0.05 * (s.work[0] - spent - settings[OWN_COST])
        settings[RELIEF_COST] += select(relieved.value, 0.3 * (spent - settings[RELIEF_COST]), 0.0)
        wanted = _RELIEF_PER_HALVING * settings[HALVED] / (settings[LEAPS] + 1.0)
        time = larger(smaller(wanted, MOST_RELIEF), s.least_relief)
        settings[RELIEF_SHARE] = larger(time * settings[OWN_COST] / (settings[RELIEF_COST] + 1.0), 0.01)
    return s.work[0]
