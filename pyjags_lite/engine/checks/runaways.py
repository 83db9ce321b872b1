"""Find nodes that an improper posterior has taken to the limits of floating point, where it can look converged."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ...graph.nodes import Nodes
from ...kernels.emit import OccasionalProgram
from ...plates.steps import Stage
from ..compiled_model import CompiledModel
from .evidence import Evidence

_ABSURD_VALUE, _ABSURD_PRECISION = 1e100, 1e40


def _name(nodes: Nodes) -> str:
    return nodes.name(0) if nodes.rows == 1 else nodes.variable.name


def _counter(compiled: CompiledModel, nodes: Nodes) -> Callable[[np.ndarray], float]:
    """Counts the nodes in a state whose prior has an absurd precision, unless that precision is fixed."""
    if spread := nodes.distribution.spread:
        precision = nodes.elements(spread(*nodes.parameters)[1])
        if not precision.constant:
            with compiled.lock:
                count = Stage.summing(nodes.addresses.size, precision > _ABSURD_PRECISION)
                return OccasionalProgram(compiled.posterior.natural.fuser.arrange([], [count]))
    return lambda _: 0.0


def runaways(evidence: Evidence) -> Iterator[str]:
    """Nodes with improper priors that are huge, or that give some effects a huge precision."""
    compiled, plates = evidence.compiled, evidence.posterior.plates
    if not (improper := [nodes for nodes in plates if nodes.distribution.improper]):
        return
    counters = [_counter(compiled, nodes) for nodes in plates]
    for each in (*evidence.firsts, *evidence.lasts):
        state = compiled.space.state(each.copy())
        absurd = sum(count(state) for count in counters)
        for nodes in improper:
            values = state[nodes.unknowns]
            state[nodes.unknowns] = np.nan  # spoils just the precisions that depend on these
            if (abs(values) > _ABSURD_VALUE).any() or (absurd and sum(count(state) for count in counters) < absurd):
                yield f"the posterior is improper, and {_name(nodes)} ran off to infinity. Give it a proper prior."
            state[nodes.unknowns] = values
