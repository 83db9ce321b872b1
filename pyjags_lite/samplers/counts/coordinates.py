"""The real coordinates that stand in for counts, and the moments by which they are standardised.

A standardised count follows its parents when they move, as a non-centred random effect does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...expr import Expr, column, const, maximum, take
from ...graph.build import Graph
from ...graph.nodes import Nodes, Role
from ...plates.order import restrict
from ...plates.steps import Stage, touching
from ...plates.tables import expand
from ...plates.tensor import reduce_segments
from ...posterior.density import stand_in, without
from .families import FAMILIES
from .structure import Sum

_LEAST_VARIANCE = 0.15  # that of a relaxed count which can only be 0
_LEAST_MISSED = 1e-3  # share of a count, so that a perfect census has finite odds


@dataclass(frozen=True, eq=False)
class Coordinate:
    """The `plate` stands in for the `cells`, which hold `rest + sign * nodes`."""

    nodes: Nodes
    plate: Nodes
    cells: np.ndarray
    sign: Expr
    rest: Expr

    def plain(self) -> Nodes:
        """The plate with nothing to standardise it."""
        return replace(self.plate, parameters=(const(0.0), const(1.0)))

    def standardised(self, graph: Graph, nodes: Nodes, rest: Expr, twinned: np.ndarray) -> Nodes:
        """The plate with its centre and precision, given `nodes` and `rest` as they follow from real numbers."""
        if not (family := FAMILIES.get(nodes.distribution.name)):
            return self.plate
        mean, variance = family.moments(*nodes.parameters)
        centre = rest + self.sign * mean
        if thinned := _thinning(graph, self.cells, twinned):
            # A step of Kalman's filter. It is exact for a Poisson count, whose unseen part is Poisson too.
            odds, scaled = thinned
            gain = variance / (maximum(centre, 0.0) + variance * odds + _LEAST_VARIANCE)
            centre, variance = centre + gain * (scaled - odds * centre), variance * (1.0 - gain * odds)
        return replace(self.plate, parameters=(centre, 1.0 / (variance + _LEAST_VARIANCE)))


def coordinates_for(plates: list[Nodes], sums: list[Sum]) -> list[Coordinate]:
    """One for each count or for the total that replaces it, and none for a count that makes up an observed sum."""
    plain = without(plates, plates[0].space.marks(*(x.counts for x in sums)))
    found = [Coordinate(x, _stand_in(x), x.unknowns, const(1.0), const(0.0)) for x in plain]
    for each, nodes in ((x, nodes) for x in sums for nodes in plates):
        _, rows, places = np.intersect1d(nodes.unknowns, each.counts, return_indices=True)
        if len(rows) and each.totals is not None:
            some, places = restrict(nodes, np.sort(rows)), places[np.argsort(rows)]
            found.append(
                Coordinate(some, _stand_in(some), each.totals[places], take(each.sign, places), take(each.rest, places))
            )
    return found


def _stand_in(nodes: Nodes) -> Nodes:
    if nodes.distribution.name in FAMILIES:
        return stand_in(nodes, lambda *both: both)
    # Categories are taken to be equally likely, from the first to the last that has any weight.
    plate, space, weights = stand_in(nodes), nodes.space, nodes.parameters[0].separate()
    owner, place = expand(weights.sizes)
    possible = column(weights.expr, len(owner)) > 0
    first, last = np.full(nodes.rows, np.inf), np.zeros(nodes.rows)
    np.minimum.at(first, owner[possible], place[possible] + 1.0)
    np.maximum.at(last, owner[possible], place[possible] + 1.0)
    space.bound(plate.unknowns, first - 0.5, last + 0.5, False)
    return plate


def _thinning(graph: Graph, cells: np.ndarray, twinned: np.ndarray) -> tuple[Expr, Expr] | None:
    """Over each cell's observed children `y ~ dbin(p, cell)`, the sums of p / (1 - p) and of y / (1 - p)."""
    space, place, sums = graph.space, np.full(len(twinned), -1), []
    place[cells] = np.arange(len(cells))
    for nodes in graph.with_role(Role.OBSERVED):
        if nodes.distribution.name != "dbin" or nodes.parameters[1].op != "load" or not nodes.value.constant:
            continue
        p, owner = nodes.parameters[0], place[column(nodes.parameters[1], nodes.rows)]
        moving = touching(Stage.summing(nodes.rows, p).reads, twinned, nodes.rows)
        if len(rows := np.flatnonzero((owner >= 0) & ~moving)):
            rows, sizes = rows[np.argsort(owner[rows], kind="stable")], np.bincount(owner[rows], minlength=len(cells))
            over = 1.0 / maximum(1.0 - p, _LEAST_MISSED)
            sums.append([reduce_segments(space, "add", take(x * over, rows), sizes) for x in (p, nodes.value)])
    return (const(sum(x[0] for x in sums)), const(sum(x[1] for x in sums))) if sums else None
