"""Find chains that have met the limits of floating point.

Overflow cuts an improper posterior short, and rounding traps effects on their mean. Both can look like convergence.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..expr import Expr
from ..graph.nodes import Nodes
from ..kernels.emit import Once
from ..plates.steps import Stage
from .machine import Machine
from .snapshot import Snapshot, state_of

_ABSURD_VALUE, _ABSURD_PRECISION = 1e100, 1e40
_FINEST_SD = 1e-15  # as a share of the mean, which is a few steps between doubles


def dead_ends(machine: Machine, snapshots: Sequence[Snapshot]) -> list[str]:
    """What went wrong and what to do, in words. A runaway explains whatever else there is."""
    found = list(_runaways(machine, snapshots)) or list(_trapped_effects(machine, snapshots))
    return list(dict.fromkeys(found))


def _name(nodes: Nodes) -> str:
    return nodes.name(0) if nodes.rows == 1 else nodes.variable.name


def _counter(machine: Machine, nodes: Nodes, test: Callable[[Expr, Expr], Expr]) -> Callable[[np.ndarray], float]:
    """Counts the nodes in a state whose prior's centre and precision meet a test, unless that precision is fixed."""
    if spread := nodes.distribution.spread:
        centre, precision = map(nodes.elements, spread(*nodes.parameters))
        if not precision.constant:
            with machine.lock:
                count = Stage.summing(nodes.addresses.size, test(centre, precision))
                return Once(machine.posterior.fuser.arrange([], [count]))
    return lambda _: 0.0


def _runaways(machine: Machine, snapshots: Sequence[Snapshot]) -> Iterator[str]:
    """Nodes with improper priors that are huge, or that give some effects a huge precision."""
    plates = machine.posterior.plates
    if not (improper := [nodes for nodes in plates if nodes.distribution.improper]):
        return
    counters = [_counter(machine, nodes, lambda _, precision: precision > _ABSURD_PRECISION) for nodes in plates]
    for saved in snapshots:
        state = state_of(machine, saved)
        absurd = sum(count(state) for count in counters)
        for nodes in improper:
            values = state[nodes.unknowns]
            state[nodes.unknowns] = np.nan  # spoils just the precisions that depend on these
            if (abs(values) > _ABSURD_VALUE).any() or (absurd and sum(count(state) for count in counters) < absurd):
                yield f"the posterior is improper, and {_name(nodes)} ran off to infinity. Give it a proper prior."
            state[nodes.unknowns] = values


def _trapped_effects(machine: Machine, snapshots: Sequence[Snapshot]) -> Iterator[str]:
    """Effects that round to their mean, which then seems to be evidence for an ever smaller sd."""
    counters = {
        nodes: _counter(machine, nodes, lambda centre, precision: precision * centre * centre > _FINEST_SD**-2)
        for nodes in machine.posterior.plates
    }
    for saved in snapshots:
        state = state_of(machine, saved)
        for name in (_name(nodes) for nodes, count in counters.items() if count(state)):
            yield (
                f"the standard deviation of {name} fell below the rounding of its mean. Keep its prior further from 0,"
                " or give the effects a mean of 0 and add the mean where they are used."
            )
