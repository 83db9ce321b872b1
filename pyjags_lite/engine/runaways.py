"""Find nodes that an improper posterior has taken absurdly far.

Overflow stops a chain there, which cuts the posterior into something that can seem to converge.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..plates.interpret import interpret
from ..plates.steps import Stage
from .machine import Machine
from .snapshot import Snapshot, state_of

_ABSURD_VALUE, _ABSURD_PRECISION = 1e100, 1e40


def runaways(machine: Machine, snapshots: Sequence[Snapshot]) -> list[str]:
    """The variables with improper priors that are huge, or that give some effects a huge precision."""
    posterior = machine.posterior
    improper = [nodes for nodes in posterior.plates if nodes.distribution.improper]
    if not improper:
        return []
    tests = [
        Stage.summing(nodes.addresses.size, nodes.elements(spread(*nodes.parameters)[1]) > _ABSURD_PRECISION)
        for nodes in posterior.plates
        if (spread := nodes.distribution.spread)
    ]
    with machine.lock:
        count_absurd = posterior.fuser.arrange([], tests)
    found = []
    for state in (state_of(machine, saved) for saved in snapshots):
        absurd = interpret(count_absurd, state)
        for nodes in improper:
            values = state[nodes.unknowns]
            state[nodes.unknowns] = np.nan  # spoils just the precisions that depend on these
            if (abs(values) > _ABSURD_VALUE).any() or (absurd and interpret(count_absurd, state) < absurd):
                found.append(nodes.name(0) if nodes.rows == 1 else nodes.variable.name)
            state[nodes.unknowns] = values
    return list(dict.fromkeys(found))
