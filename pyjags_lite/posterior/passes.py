"""Passes from a posterior to the same posterior over other unknowns, which floating point holds better."""

from __future__ import annotations

from ..graph.build import Graph
from ..graph.node_functions import CUT
from .constraints import equations, tied_by
from .density import Posterior, without
from .log_scales import log_scales
from .offsets import offsets

# Each takes the posterior so far and the plates that it may change, and returns its changes of variable.
PASSES = (log_scales, offsets)


def posterior_of(graph: Graph, optimise: bool = True) -> Posterior:
    """The posterior that chains sample."""
    posterior = Posterior(graph, optimise)
    if any(nodes.distribution.name == CUT for nodes in posterior.plates):
        return posterior  # an inner chain copies values between the model's own nodes
    tied = equations(posterior, own=False)
    for each in PASSES:
        free = without(posterior.plates, tied_by(posterior.space, tied))
        plates = [x for x in posterior.plates if x in free and not x.distribution.support.whole]
        posterior = posterior.carrying([*posterior.carried, *each(posterior, plates)])
    return posterior
