"""A normal approximation of a field given everything else, which follows the field's scales.

What is quadratic in the field is kept as it is. Any other piece is replaced by a parabola in its predictors, around
`centres` that warm-up chooses. The parabola matches the piece's slopes one `spread` to either side, so it averages over
the posterior and is not misled by a kink. Centres belong to predictors and not to elements of the field, so they stay
good when a field that is scaled by hand trades size with its scale.
"""

from __future__ import annotations

import math
from functools import cached_property
from itertools import product

import numpy as np

from ...expr import Expr, column, const, load, maximum, substitute, where
from ...expr.algebra import adjoints, dependents, linear
from ...kernels.emit import Kernel
from ...kernels.gradient import with_gradient
from ...plates.steps import Output, Stage
from ...posterior.density import Posterior
from .assembly import Design, Products, Scaled
from .predictors import Piece, Reading

Table = list[list[Expr]]
_NEAREST_TO_A_KINK = 0.6  # in a double exponential's scales; a residual near 0 would claim an infinite precision


def _derivatives(value: Expr, by: list[Expr]) -> list[Expr]:
    found = adjoints([(value, 1.0)], dependents([value], by.__contains__))
    return [found.get(x, const(0.0)) for x in by]


def _expanded(piece: Piece, centres: list[Expr]) -> tuple[list[Expr], Table]:
    """A piece's slopes where its predictors are at the centres, and minus its second derivatives."""
    slopes = _derivatives(substitute(piece.value, dict(zip(piece.predictors, centres, strict=True))), centres)
    return slopes, [_derivatives(-slope, centres) for slope in slopes]


def _finite(value: Expr) -> Expr:
    """Any parabola gives a valid move, but an overflow would give none."""
    return where(abs(value) < math.inf, value, 0.0)


def _parabola(piece: Piece, centres: list[Expr], spread: Expr) -> tuple[list[Expr], Table]:
    """As `_expanded`, but always concave, and averaged over the spread if there is one predictor."""
    slopes, curvatures = _expanded(piece, centres)
    if list(linear(piece.value)) == [abs(piece.predictors[0])]:
        # The slopes beside a kink are a poor guide, so the parabola peaks at the kink, as in reweighted least squares.
        rate, distance = abs(substitute(slopes[0], {centres[0]: const(1.0)})), abs(centres[0]) + spread
        curvature = rate / maximum(distance, _NEAREST_TO_A_KINK / rate)
        slopes, curvatures = [-centres[0] * curvature], [[curvature]]
    elif len(centres) == 1:
        low, high = (substitute(slopes[0], {centres[0]: centres[0] + sign * spread}) for sign in (-1.0, 1.0))
        slope, curvature = 0.5 * (low + high), 0.5 * (low - high) / spread
        # Beside a kink there is no curvature, and the precision is that of a double exponential with this slope.
        slopes, curvatures = [slope], [[where(abs(curvature) > 0.0, curvature, 0.5 * slope * slope)]]
    curvatures = [[_finite(x) for x in row] for row in curvatures]
    # In a heavy tail the curvature has the wrong sign, but the right size. Taken as 0, it would tie nothing down.
    for a, row in enumerate(curvatures):
        row[a] = maximum(abs(row[a]), sum((abs(x) for b, x in enumerate(row) if b != a), const(0.0)))
    return [_finite(x) for x in slopes], curvatures


class Part:
    """Pieces that are worked out together: `stages` fill the cells that the `products` multiply.

    `terms` add up to its share of the log density, once the stages of both parts have run.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self.products = posterior, Products()
        self.stages: list[Stage] = []
        self.terms: list[Stage] = []

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self._posterior.fuser.arrange(self.stages))

    def slope(self, field: np.ndarray) -> tuple[Kernel, np.ndarray]:
        """The gradient of its terms, and the cells in which that is left."""
        both, gradient = with_gradient(self._posterior.space, self._posterior.fuser.arrange([], self.terms), field)
        return Kernel(both), gradient


class Surrogate:
    """Its precision is the sum of a `steady` part, which reads only the centres, and a `moving` one."""

    def __init__(self, posterior: Posterior, addresses: np.ndarray, reading: Reading) -> None:
        self._posterior, self._space, self._reading = posterior, posterior.space, reading
        self.design = Design(self._space, addresses, reading)
        self.steady, self.moving = Part(posterior), Part(posterior)
        count = sum(x.rows * len(x.predictors) for x in reading.pieces if x.degree > 2)
        self.centres, self.spreads = self._space.allocate(2 * count).reshape(2, count)
        self._moves = posterior.downstream(np.setdiff1d(posterior.unknowns, addresses))
        self._centring: list[Stage] = []
        for piece in reading.pieces:
            self._add(piece)
        for stage in reading.recursions:
            coefficients = reading.coefficients(stage.outputs[0].value)
            stored = self._store(self.moving, stage.rows, list(coefficients.values()))
            self.design.define(stage, {x: self._scaled(stored[v], stage.rows) for x, v in coefficients.items()})

    @cached_property
    def centring(self) -> Kernel:
        """Sets the centres to the predictors' present values."""
        return Kernel(self._posterior.fuser.arrange(self._centring))

    def _store(self, part: Part, rows: int, values: list[Expr]) -> dict[Expr, Expr]:
        """Each value as a constant, or as a load of cells that the part fills."""
        cells = {x: self._space.allocate(rows if x.varies else 1) for x in dict.fromkeys(values) if not x.constant}
        for size in sorted({len(x) for x in cells.values()}):
            part.stages.append(Stage(size, tuple(Output(load(x), v) for v, x in cells.items() if len(x) == size)))
        return {x: load(cells[x]) if x in cells else x for x in values}

    def _scaled(self, stored: Expr, rows: int) -> Scaled:
        own = column(stored, rows)
        return (np.full(rows, self.design.one), own) if stored.constant else (own, np.ones(rows))

    def _add(self, piece: Piece) -> None:
        rows, count, slopes = piece.rows, len(piece.predictors), list[Expr]()
        if piece.degree <= 2:  # the curvatures read no centre, so any cells can stand in
            centres = [load(x) for x in self._space.allocate(count).tolist()]
            curvatures = _expanded(piece, centres)[1]
        else:
            cells = sum(x.rows for x in self._centring) + np.arange(count * rows).reshape(count, rows)
            centres = [load(x) for x in self.centres[cells]]
            self._centring += map(Stage.storing, self.centres[cells], piece.predictors)
            slopes, curvatures = _parabola(piece, centres, load(self.spreads[cells[0]]))
        coefficients = [self._reading.coefficients(x) for x in piece.predictors]
        values = [*slopes, *(x for row in curvatures for x in row), *(x for row in coefficients for x in row.values())]
        recursive = self._reading.recursions and any(self.design.is_stored(x) for row in coefficients for x in row)
        part = self.moving if recursive or any(self._posterior.reads(x, self._moves) for x in values) else self.steady
        stored, pairs = self._store(part, rows, values), list(product(range(count), repeat=2))
        numbers = [
            self.design.add(rows, {x: self._scaled(stored[v], rows) for x, v in row.items()}) for row in coefficients
        ]
        for a, b in pairs:
            part.products.add(numbers[a], numbers[b], self._scaled(stored[curvatures[a][b]], rows))
        value = piece.value
        if slopes:
            gaps = [x - centre for x, centre in zip(piece.predictors, centres, strict=True)]
            value = sum((stored[slope] * gap for slope, gap in zip(slopes, gaps, strict=True)), const(0.0))
            value -= 0.5 * sum(stored[curvatures[a][b]] * (gaps[a] * gaps[b]) for a, b in pairs)
        # An unknown offset moves the slope, though it leaves the curvature as it is.
        (self.moving if self._posterior.reads(piece.value, self._moves) else part).terms.append(
            Stage.summing(rows, value)
        )
