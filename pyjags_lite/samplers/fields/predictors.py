"""Read a log density as functions of linear predictors, each of which is a row of a sparse matrix times the field."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...expr import Expr, const, references, substitute, walk
from ...expr.algebra import adjoints, combination, dependents
from ...kernels.gradient import reaches
from ...plates.steps import Stage, touching
from ...posterior.density import Posterior
from ..exact.gaussian import degrees
from ..update import Declined

_MOST_PREDICTORS = 8  # in one piece; the code for its second derivatives grows as the square
_PRODUCTS = ("mul", "times", "div", "neg")


@dataclass(frozen=True)
class Piece:
    """Rows of a log density that read the field only through some `predictors`, and their `degree` in it."""

    rows: int
    value: Expr
    predictors: tuple[Expr, ...]
    degree: float


@dataclass(frozen=True)
class Reading:
    """All that depends on a field.

    Stored nodes that are linear in it are `sums` if their weights are fixed, and `recursions` if those are unknown too.
    `marked` marks their cells and the field's.
    """

    pieces: list[Piece]
    sums: list[Stage]
    recursions: list[Stage]
    marked: np.ndarray

    def coefficients(self, predictor: Expr) -> dict[Expr, Expr]:
        """By the loads that they multiply."""
        return adjoints([(predictor, 1.0)], _active(predictor, self.marked))


def _active(value: Expr, marked: np.ndarray) -> set[Expr]:
    return dependents([value], lambda x: reaches(x, marked))


def _predictors(atom: Expr, active: set[Expr], degree: dict[Expr, float]) -> tuple[Expr, ...]:
    """The largest linear parts. In a quadratic they leave out their factors, which then need no row of their own."""

    def opens(node: Expr) -> bool:
        return node in active and (degree[node] > 1 or (degree[atom] == 2 and node.op in _PRODUCTS))

    return tuple(node for node in walk([atom], opens) if node in active and not opens(node))


def _scale_inside(atom: Expr, marked: np.ndarray) -> Expr:
    """`rate * abs(x)` as `abs(rate * x)`, whose parabola then narrows as the double exponential itself does."""
    active = _active(atom, marked)
    found = [x for x in walk([atom], lambda x: x.op in _PRODUCTS) if x in active and x.op not in _PRODUCTS]
    if len(found) != 1 or found[0].op != "abs" or (rate := substitute(atom, {found[0]: const(1.0)})).lower < 0:
        return atom
    return abs(rate * found[0].args[0])


def _has_a_scale(atom: Expr, predictors: tuple[Expr, ...]) -> bool:
    """Whether it multiplies functions of different predictors, so that one of them is the other's scale."""
    behind: dict[Expr, frozenset[Expr]] = {}
    for node in walk([atom], lambda x: x not in predictors):
        parts = [frozenset([node])] if node in predictors else [behind[x] for x in node.args if behind[x]]
        behind[node] = frozenset().union(*parts)
        if node.op in (*_PRODUCTS, "pow", "xlogy") and len(parts) == 2 and not parts[0] & parts[1]:
            return True
    return False


def read(posterior: Posterior, addresses: np.ndarray) -> Reading | Declined:
    """How the density depends on these unknowns, if it treats them as one field."""
    marked = posterior.downstream(addresses)
    reading = Reading([], [], [], marked)
    for step in posterior.stored:
        if not len(rows := np.flatnonzero(touching(step.writes, marked, step.rows))):
            continue
        if not isinstance(step, Stage):
            return Declined("the field acts through a matrix function")
        value = (step := step.take(rows)).outputs[0].value
        if degrees(value, _active(value, marked))[value] > 1:
            return Declined("the field acts through a recursion or a long sum that is not linear")
        fixed = all(x.constant for x in reading.coefficients(value).values())
        (reading.sums if fixed else reading.recursions).append(step)
    for term in posterior.conditional(marked):
        straight, curved = [], defaultdict(list)
        for written, weight in term.pieces.items():
            if any(x.op == "pick" and reaches(x, marked) for x in references(written)):
                return Declined("an unknown index chooses among the field's elements")
            degree = degrees(atom := _scale_inside(written, marked), active := _active(atom, marked))
            if degree[atom] == 1:
                straight.append((atom, weight))
                continue
            predictors = _predictors(atom, active, degree)
            if degree[atom] == 2 and len(predictors) <= _MOST_PREDICTORS:
                reading.pieces.append(Piece(term.rows, const(weight) * atom, predictors, 2))
            elif len(predictors) > _MOST_PREDICTORS or _has_a_scale(atom, predictors):
                return Declined("the field's elements multiply each other")
            else:
                curved[predictors].append((atom, weight))
        reading.pieces.extend(Piece(term.rows, combination(x), key, math.inf) for key, x in curved.items())
        if straight:
            reading.pieces.append(Piece(term.rows, combination(straight), (), 1))
    return reading
