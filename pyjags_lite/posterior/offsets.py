"""Carry effects as offsets from their mean, where their standard deviation may be lost in rounding beside it.

Effects that round to their mean look like evidence for an ever smaller standard deviation, and trap the chain.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np

from ..expr import Expr, load, references, require, rewrite, take
from ..expr.algebra import collected
from ..graph.nodes import Nodes
from ..kernels.emit import Kernel
from ..plates.steps import Output, Stage
from .density import Carried, Posterior, fixed_bounds, stand_in

# A prior that ever reaches a standard deviation of 1e-8 is spread over many orders of magnitude, and may reach 1e-16.
HUGE_PRECISION = 1e16
_PRIOR_DRAWS, _PRIOR_CYCLES = 300, 1e8


def offsets(posterior: Posterior, plates: list[Nodes]) -> Iterator[Carried]:
    spreads: dict[Nodes, tuple[Expr, Expr]] = {}
    for nodes in plates:
        spread, support = nodes.distribution.spread, nodes.distribution.support
        if spread and nodes.free.all() and not support.structure and support.lower == -np.inf:
            centre, precision = map(nodes.elements, spread(*nodes.parameters))
            if not centre.is_(0) and not precision.constant and precision.upper > HUGE_PRECISION:
                spreads[nodes] = centre, precision
    for nodes in with_huge_precisions(posterior.natural, {nodes: x[1] for nodes, x in spreads.items()}):
        yield _as_offsets(posterior, nodes, *spreads[nodes])


def with_huge_precisions(posterior: Posterior, precisions: dict[Nodes, Expr]) -> list[Nodes]:
    """The plates whose precision is huge in some draw from the prior."""
    if not precisions:
        return []
    counts = posterior.space.allocate(len(precisions))
    draws = [Stage.storing(x.addresses.ravel(), x.draw()) for x in posterior.plates if x.drawable and x.free.all()]
    stages = [
        Stage(nodes.addresses.size, (Output(load(count), precision > HUGE_PRECISION, add=True),))
        for count, (nodes, precision) in zip(counts, precisions.items(), strict=True)
    ]
    kernel = Kernel(posterior.fuser_with(draws).arrange(stages))
    state, rng = posterior.space.state(), np.random.default_rng(0)  # part of the method, so every build agrees
    state[posterior.unknowns] = 1.0  # what an improper prior stands at
    for _ in range(int(min(_PRIOR_DRAWS, 1 + _PRIOR_CYCLES / kernel.cost))):
        kernel.call(state, rng)
    return [nodes for nodes, count in zip(precisions, state[counts], strict=True) if count]


def _as_offsets(posterior: Posterior, nodes: Nodes, centre: Expr, precision: Expr) -> Carried:
    space, addresses = posterior.space, nodes.unknowns
    plate = stand_in(nodes, lambda *both: both, (nodes.shaped(centre), nodes.shaped(precision)))
    value, place, parents = centre + space.load(plate.unknowns), np.full(space.size, -1), references(centre)
    place[addresses] = np.arange(len(addresses))

    def cancelled(node: Expr) -> Expr:
        if node.op == "load" and node not in parents and (place[node.data] >= 0).all():
            return take(value, np.atleast_1d(place[node.data]))
        return collected(node) if node.op == "sub" else node

    terms = [Stage.summing(x.rows, rewrite(x.outputs[0].value, cancelled)) for x in posterior.terms_of[nodes]]
    # The terms take fixed bounds for granted, and an offset has none.
    for end, holds in zip(fixed_bounds(space, addresses), (operator.gt, operator.lt), strict=True):
        if np.isfinite(end).any():
            terms.append(Stage.summing(len(addresses), require(holds(value, end))))
    inverse = Stage.storing(plate.unknowns, load(addresses) - centre)
    return Carried(nodes, plate, "offset", terms, Stage.storing(addresses, value), inverse)
