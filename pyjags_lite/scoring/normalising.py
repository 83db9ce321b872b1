"""Whether a model's prior integrates to 1, and how much of it the model's constraints leave."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..expr import Expr, const, load, where
from ..graph.build import Graph
from ..graph.node_functions import CUT
from ..graph.nodes import Nodes, Role, every
from ..graph.totals import SUMS
from ..kernels.emit import Kernel, steps_of
from ..kernels.fuse import Fuser
from ..native.cells import RowByRow
from ..plates.order import restrict
from ..plates.steps import Stage, addresses_of, touching
from .observations import censoring

_CONDITIONS = ("dinterval", "dconstraint")
_BATCH, _MOST_CYCLES = 20_000, 3e9
_ENOUGH_HITS, _FEWEST_HITS = 40_000, 50  # for standard errors of 0.005 and 0.14 in the log


def undefined(reason: str, nodes: Nodes | None = None, hint: str = "") -> ModelError:
    span = nodes.relation.span if nodes else None
    return ModelError(f"There is no marginal likelihood here, because {reason}.", span, hint)


def refuse_improper(graph: Graph) -> None:
    """Also whatever else has no density with known constants."""
    for nodes in graph.plates:
        law, name = nodes.distribution, nodes.variable.name
        if law.name in SUMS and not all(x.expr.whole for x in nodes.parameters) and nodes.role is Role.OBSERVED:
            raise undefined(f"{name} is an exact total of continuous values, which has no probability", nodes)
        if nodes.role is not Role.SAMPLED:
            continue
        if law.name == CUT:
            raise undefined("cut() makes the draws those of no joint distribution", nodes)
        if law.improper or law.support.structure == "zero sum" or law.name in ("dcar_normal", "dloglik"):
            kind = "improper" if law.improper else "known only up to a constant"
            raise undefined(f"the prior of {name} is {kind}", nodes, "Give it a proper prior, or compare by LOO.")
        if law.support.structure in ("simplex", "positive definite") and nodes.variable.given[nodes.cells].any():
            raise undefined(f"{name} is partly observed, and its elements are tied together", nodes)


def _constraints(graph: Graph) -> Iterator[tuple[Nodes, int, Expr]]:
    """Plates that constrain the prior, each with a number of rows and whether each of those holds."""
    space, found = graph.space, censoring(graph)
    data = space.marks(*(x.addresses for x in (*found.left_out, *(each.nodes for each in found.censored))))
    varying, absorbed = ~space.known[: space.size], space.marks(graph.censored)
    for nodes in (x for x in found.other if x.distribution.name in _CONDITIONS):
        if len(rows := np.flatnonzero(~data[nodes.addresses[:, 0]] & touching(nodes.reads, varying, nodes.rows))):
            yield nodes, len(rows), restrict(nodes, rows).log_density() > -math.inf
    for nodes in graph.plates:
        rows = np.flatnonzero(~data[nodes.addresses[:, 0]])
        # These loads carry no range, since the draws may fall outside it.
        if len(cells := nodes.addresses[rows][absorbed[nodes.addresses[rows]]]):
            yield (
                nodes,
                len(cells),
                (load(cells) >= const(space.lower[cells])) & (load(cells) <= const(space.upper[cells])),
            )
        if nodes.bounded and not nodes.normalised and len(rows):
            some = restrict(nodes, rows)
            if not some.free.all():
                raise undefined(f"the probability of the bounds on {nodes.variable.name} has no formula", nodes)
            value = some.shaped(load(some.addresses.ravel()))
            yield from [(nodes, some.rows, every(value >= some.lower))] if some.lower is not None else []
            yield from [(nodes, some.rows, every(value <= some.upper))] if some.upper is not None else []


def constraint_share(graph: Graph, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the prior probability that the constraints hold, and its standard error, by drawing from the prior.

    They are bounds that no formula normalises, and `dinterval` or `dconstraint` on parameters. The graph's ranges must
    not yet have been narrowed by the data.
    """
    if not (constraints := list(_constraints(graph))):
        return 0.0, 0.0
    space, sampled = graph.space, graph.with_role(Role.SAMPLED)
    plates = [x if x.normalised else replace(x, lower=None, upper=None, censored=False) for x in sampled]
    drawn = [x for x in plates if x.drawable and not x.variable.given[x.cells].any()]
    fuser = Fuser(space, [Stage.storing(x.addresses.ravel(), x.draw()) for x in drawn], optimise=False)
    program = fuser.arrange([], [Stage.summing(rows, where(holds, 0.0, 1.0)) for _, rows, holds in constraints])
    read = space.marks(*(addresses_of(touched) for step in steps_of(program) for touched in step.reads))
    for nodes in plates:
        if nodes not in drawn and read[nodes.unknowns].any():
            raise undefined(f"a constraint depends on {nodes.variable.name}, whose prior cannot be drawn from", nodes)
    kernel, none = Kernel(program), np.zeros(0, dtype=np.int64)
    run, state, hits, count = RowByRow([kernel.call], none, none), space.state(), 0, 0
    batch = max(1, min(_BATCH, int(_MOST_CYCLES / (kernel.cost + 100))))
    while hits < _ENOUGH_HITS and count * (kernel.cost + 100) < _MOST_CYCLES:
        hits, count = hits + int(np.count_nonzero(run(np.zeros((batch, 0)), state, rng)[0] == 0)), count + batch
    if hits < _FEWEST_HITS:
        reason = f"only {hits} of {count:,} draws from the prior meet its constraints, too few to normalise it"
        raise undefined(reason, constraints[0][0], "Build the constraint into the prior, with T(,) or sort().")
    return math.log(hits / count), math.sqrt((1 - hits / count) / hits)
