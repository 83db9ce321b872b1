"""A Metropolis move between two known modes: one unknown goes up or down by the distance between their peaks."""

from __future__ import annotations

import math
from typing import Any

from ..native.builder import loop, return_if, select, when
from ..native.external import random, uniform
from ..native.jit import STATE, Driver, Fields


@Driver
def hop(s: Fields) -> Any:
    """`before` are calls that make the whole state current, and `after` those that take up a changed one."""
    with loop(s.before_count) as k:
        s.before[k]()
    here, density = STATE[s.address], s.density()
    there = here + select(uniform() < 0.5, s.distance, -s.distance)
    return_if(~((there >= s.lower) & (there <= s.upper)), s.cost)
    STATE[s.address] = there
    change = s.density() - density
    accepted = (change > -random("standard_exponential")) & (change < math.inf)
    STATE[s.address] = select(accepted, there, here)
    with when(accepted), loop(s.after_count) as k:
        s.after[k]()
    return 2.0 * s.cost
