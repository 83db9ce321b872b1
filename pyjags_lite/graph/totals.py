"""Observed sums. A linear one is an equation between unknowns; any other is solved for one of its terms."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..errors import ModelError
from ..expr import Expr, column, const, floor, take, where
from ..expr.algebra import ONE, combination, linear
from ..library import find_function
from ..plates.order import in_order, spread
from ..plates.space import Space
from ..plates.steps import Linked, Stage
from ..plates.tables import groups
from ..plates.tensor import reduce_segments
from .nodes import Nodes, Role

SUMS = ("dsum", "sum")


@dataclass(frozen=True)
class Equation:
    coefficients: dict[int, float]
    total: float


def as_equations(space: Space, value: Expr, rows: int) -> list[Equation] | None:
    """Each row of `value = 0` in terms of stochastic nodes, or None unless that is linear."""
    coefficients: list[dict[int, float]] = [{} for _ in range(rows)]
    constant, pending = np.zeros(rows), [(value, np.arange(rows), np.ones(rows))]
    while pending:
        value, owners, scale = pending.pop()
        for atom, weight in linear(value).items():
            weights = scale * weight
            if atom is ONE:
                np.add.at(constant, owners, weights)
                continue
            if atom.op != "load":
                return None
            addresses = column(atom, len(owners))
            for some in groups(np.where(space.known[addresses], -2, space.owner[addresses])):
                cells, owner = addresses[some], space.owner[addresses[some[0]]]
                if space.known[cells[0]]:
                    pending.append((const(space.values[cells]), owners[some], weights[some]))
                elif owner < 0:
                    for row, address, number in zip(
                        owners[some].tolist(), cells.tolist(), weights[some].tolist(), strict=True
                    ):
                        coefficients[row][address] = coefficients[row].get(address, 0.0) + number
                elif isinstance(step := space.definitions[owner], Stage):
                    pending.append((take(step.outputs[0].value, space.row[cells]), owners[some], weights[some]))
                else:
                    return None
    return [
        Equation({a: c for a, c in row.items() if c}, -total)
        for row, total in zip(coefficients, constant.tolist(), strict=True)
    ]


def shortfall(nodes: Nodes) -> Expr:
    """For each element of observed sums, the sum of its parts less its value."""
    function = find_function(nodes.distribution.name)
    assert function
    return nodes.elements(function.formula(*nodes.parameters)) - nodes.elements(nodes.value)


def _no_move(nodes: Nodes) -> ModelError:
    return ModelError(
        f"No move can keep the total of {nodes.name(0)}, because none of its terms is free to make up the rest.",
        nodes.relation.span,
        "Give one term of the sum a distribution of its own, and use it in no other term.",
    )


def solve_nonlinear(space: Space, plates: list[Nodes]) -> list[Nodes]:
    """In `s ~ dsum(a, exp(b))`, `a` becomes `s - exp(b)`, and its density is evidence about `b`."""
    waiting = [nodes for nodes in plates if nodes.distribution.name in SUMS]
    while nodes := next((x for x in waiting if as_equations(space, shortfall(x), x.addresses.size) is None), None):
        waiting.remove(nodes)
        addresses = _solve(nodes, [x for x in plates if x.role is Role.SAMPLED])
        solved, rest = space.marks(addresses), []
        for other in plates:
            rows = solved[other.addresses[:, 0]] & (other.role is Role.SAMPLED)
            rest += [other] if not rows.any() else [replace(other.take(np.flatnonzero(rows)), role=Role.OBSERVED)]
            rest += [other.take(np.flatnonzero(~rows))] if rows.any() and not rows.all() else []
        plates = rest
    return plates


def _solve(nodes: Nodes, unknown: list[Nodes]) -> np.ndarray:
    """Define one term of each sum by the others, and return their addresses. Continuous terms are preferred."""
    space, rows, form = nodes.space, nodes.addresses.size, linear(shortfall(nodes))
    scalars = space.marks(*(x.unknowns for x in unknown if x.shape is None))
    steps: list[Linked] = [*space.definitions, *unknown]
    ordered = in_order(steps, space.size)
    for term in sorted((atom for atom in form if atom.op == "load"), key=lambda atom: atom.whole):
        addresses = column(term, rows)
        if not scalars[addresses].all() or len(np.unique(addresses)) < rows or not np.all(form[term]):
            continue
        rest = combination([(atom, weight) for atom, weight in form.items() if atom is not term])
        value, parents = -rest / const(form[term]), space.marks(*Stage.summing(rows, rest).reads)
        spread(in_order(space.definitions, space.size), parents, backwards=True)
        # A count cannot make up a sum whose other terms vary continuously.
        continuous = any(parents[x.unknowns].any() and not x.distribution.support.whole for x in unknown)
        spread(ordered, parents, backwards=True)
        if parents[addresses].any() or (term.whole and continuous and not rest.whole):
            continue
        _define_within_range(space, addresses, value)
        return addresses
    raise _no_move(nodes)


def _define_within_range(space: Space, addresses: np.ndarray, value: Expr) -> None:
    """Other code relies on the cells' ranges. Where keeping to one breaks the total, the density rejects the move."""
    lower, upper, whole = space.lower[addresses], space.upper[addresses], bool(space.whole[addresses].all())
    value = where(value >= const(lower), where(value <= const(upper), value, const(upper)), const(lower))
    space.define(addresses, floor(value + 0.5) if whole else value)
    space.bound(addresses, lower, upper, whole)


def count_equations(nodes: Nodes) -> list[Equation] | None:
    """Those that make vectors of counts add up to their last parameter, if that is linear in the unknowns."""
    return as_equations(nodes.space, nodes.value.sum() - nodes.parameters[-1], nodes.rows)


def solve_last_counts(nodes: Nodes) -> Nodes:
    """With a total such as `round(u)`, the last missing count of each vector becomes whatever the others leave."""
    if (
        nodes.role is not Role.SAMPLED
        or nodes.distribution.support.structure != "fixed total"
        or count_equations(nodes) is not None
    ):
        return nodes
    space, (rows, size), free = nodes.space, nodes.addresses.shape, nodes.free
    weights = nodes.parameters[0].separate().addresses.reshape(rows, size)
    # A count that can only be 0 could absorb nothing, and the likeliest absorbs most.
    rank = np.where(space.known[weights], space.values[weights], np.inf)
    last = np.arange(size) == np.where(free, rank, -1).argmax(axis=1)[:, None]
    others = reduce_segments(space, "add", space.load(nodes.addresses[~last]), np.full(rows, size - 1))
    _define_within_range(space, nodes.addresses[last], nodes.parameters[-1] - others)
    return replace(nodes)
