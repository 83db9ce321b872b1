"""The priors that a check of sensitivity perturbs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import ModelError, did_you_mean
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..plates.order import restrict
from ..plates.steps import touching
from .observations import censoring, observations


def priors(graph: Graph, names: Sequence[str] | None) -> list[Nodes]:
    """The unknowns of these variables. By default, those with no unknown parent: the top of any hierarchy."""
    sampled = [x for x in graph.with_role(Role.SAMPLED) if not x.distribution.observable]
    data = {x.variable for x in (*observations(graph), *(each.nodes for each in censoring(graph).censored))}
    sampled = [x for x in sampled if x.variable not in data]
    if names is None:
        varying = ~graph.space.known[: graph.space.size]
        roots = [(x, np.flatnonzero(~touching(x.reads, varying, x.rows))) for x in sampled]
        return [restrict(x, rows) for x, rows in roots if len(rows)]
    known = sorted({x.variable.name for x in sampled})
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f"These have: {', '.join(known[:10]) or 'none'}."
            raise ModelError(f"{name} has no prior that the data bear on.", hint=hint)
    return [x for x in sampled if x.variable.name in names]
