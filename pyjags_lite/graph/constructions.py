"""Unknowns that are built from simpler hidden nodes, so that no sampler needs to know their structure."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from ..errors import ModelError
from ..expr import Expr, where
from ..library import DISTRIBUTIONS
from ..library.correlations import factor_of, partial_shapes
from .bounds import record_support
from .hidden import hidden_nodes
from .names import Names
from .nodes import Nodes


def _parts(names: Names, nodes: Nodes, each: int, distribution: str, *parameters: Expr) -> Expr:
    """So many hidden scalars for each of the nodes."""
    if nodes.bounded:
        raise ModelError(f"{nodes.distribution.name} cannot have bounds.", nodes.relation.span)
    rows = nodes.statement.rows.take(nodes.passes.repeat(each))
    parts = hidden_nodes(names, rows, nodes.relation.distribution, DISTRIBUTIONS[distribution], *parameters)
    record_support(parts)
    return parts.value


def _choose_an_end(names: Names, nodes: Nodes) -> None:
    """An unknown `dpick` becomes a coin and a choice, so that it follows its two values when they move."""
    chance, first, second = nodes.parameters
    names.space.define(nodes.addresses[:, 0], where(_parts(names, nodes, 1, "dbern", chance) > 0.0, first, second))


def _from_partial_correlations(names: Names, nodes: Nodes) -> None:
    if nodes.variable.given[nodes.cells].any():
        raise ModelError(f"{nodes.name(0)} must be wholly observed or wholly unknown.", nodes.relation.span)
    shapes = partial_shapes(*nodes.parameters).separate()
    shares = _parts(names, nodes, math.prod(shapes.shape), "dbeta", shapes.expr, shapes.expr)
    factor = factor_of(replace(shapes, expr=shares))
    names.space.define(nodes.addresses.ravel(), nodes.elements(factor))


CONSTRUCTIONS: dict[str, Callable[[Names, Nodes], None]] = {
    "either end": _choose_an_end,
    "correlation factor": _from_partial_correlations,
}
