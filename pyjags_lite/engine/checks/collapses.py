"""Find a standard deviation that has collapsed, because data that are fitted exactly give it unbounded density at 0."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...expr import evaluate, exp
from ...graph.nodes import Role
from ...kernels.emit import OccasionalProgram
from ...kernels.fuse import Fuser
from ...plates.steps import Stage
from .evidence import Evidence

_NARROWEST = 1e-13  # of an observed value's size: a distribution so narrow is made of its rounding errors


def collapses(evidence: Evidence) -> Iterator[str]:
    space = evidence.space
    for nodes in evidence.posterior.graph.with_role(Role.OBSERVED):
        distribution = nodes.distribution
        if distribution.support.whole or distribution.observable or distribution.support.structure:
            continue
        if not nodes.reads or not space.known[nodes.addresses].all():
            continue
        size = abs(space.values[nodes.addresses.ravel()])
        if distribution.spread and distribution.support.lower == -np.inf:
            sharpness = nodes.elements(distribution.spread(*nodes.parameters)[1]) ** 0.5
        elif nodes.shape is None:
            sharpness, size = exp(nodes.log_density()), np.where(size > 0, size, np.nan)  # 0 may be a pole
        else:
            continue
        if sharpness.constant:
            continue
        size = np.where(size == 0, size.max() or 1.0, size)
        update = OccasionalProgram(Fuser(space, optimise=False).computing(Stage.summing(len(size), sharpness).reads))
        for state in evidence.lasts:
            update(state := space.state(state))
            if len(rows := np.flatnonzero(evaluate([sharpness], state, len(size))[0] * size > 1 / _NARROWEST)):
                parents = evidence.parents(*Stage.summing(len(size), sharpness).take(rows[:1]).reads)
                yield (
                    f"the posterior is improper: {nodes.name(rows[0] // nodes.addresses.shape[1])} is fitted exactly,"
                    f" so its spread, set by {evidence.names(parents)}, collapsed to 0. Keep the spread's prior away"
                    " from 0, or treat rounded data as censored."
                )
                break
