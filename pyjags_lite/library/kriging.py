"""GeoBUGS's Gaussian processes over points in a plane, and their predictions at new points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import wraps
from typing import Any

import numpy as np

from ..expr import Expr, const, exp, lgamma, log, maximum, minimum, sqrt, where
from ..expr.primitives import from_scipy
from ..native.builder import Array, Variable, cast, loop, when
from ..native.external import blas
from ..plates.routine import Buffer, Routine
from ..plates.tensor import Tensor
from .declare import POSITIVE, VECTOR, Argument, Domain, Formula, Rule, distribution
from .matrices import Square, factorise, inverse, logdet
from .multivariate import Terms, normal_terms, random_gaps
from .normals import FLOPS_A_CYCLE, whiten
from .shapes import same_length
from .special import LOG_2, acos

CORRELATIONS: dict[str, Formula] = {}
_LEAST_VARIANCE = 1e-10  # of the field's own. A prediction at one of the field's points would have none

_scaled_bessel = from_scipy("kve")


def _distances(x: Tensor, y: Tensor, other_x: Tensor, other_y: Tensor) -> Tensor:
    east, north = (a.flattened()[:, None] - b.flattened()[None, :] for a, b in ((x, other_x), (y, other_y)))
    return sqrt(east * east + north * north)


def _kriging(name: str, **domains: Domain) -> Formula:
    """Declare a Gaussian process from its correlation, a function of the distances and then the parameters."""

    def declare(correlation: Formula) -> Any:
        def matrix(mu: Tensor, x: Tensor, y: Tensor, *rest: Expr) -> Tensor:
            return correlation(_distances(x, y, x, y), mu, x, y, *rest).stored()

        @wraps(correlation)
        def log_density(value: Tensor, mu: Tensor, x: Tensor, y: Tensor, tau: Expr, *rest: Expr) -> Terms:
            r = matrix(mu, x, y, tau, *rest)
            return normal_terms(value - mu.flattened(), inverse(r) * tau, mu.length * log(tau) - logdet(r))

        def relations(mu: Tensor, x: Tensor, y: Tensor, *_: Expr) -> list[Rule]:
            same_length(mu=mu, x=x, y=y)
            if not (x.expr.constant and y.expr.constant):
                return []
            points = np.column_stack([x.numbers().ravel(), y.numbers().ravel()])
            return [(const(len(np.unique(points, axis=0)) == len(points)), "no two points may be at the same place")]

        CORRELATIONS[name] = correlation
        return distribution(
            name,
            support=VECTOR,
            **dict.fromkeys(("mu", "x", "y"), VECTOR) | domains,
            tau=POSITIVE,
            relations=relations,
            typical=lambda mu, *_: mu.flattened(),
            draw=lambda mu, x, y, tau, *rest: mu.flattened() + random_gaps(matrix(mu, x, y, tau, *rest)) / sqrt(tau),
            normal=lambda mu, x, y, tau, *rest: (mu, matrix(mu, x, y, tau, *rest) / tau, True),
            winbugs=True,
        )(log_density)

    return declare


@_kriging("spatial.exp", phi=POSITIVE, kappa=Domain("above 0 and at most 2", 0.0, 2.0, open_below=True))
def powered_exponential(d: Tensor, mu: Tensor, x: Tensor, y: Tensor, tau: Expr, phi: Expr, kappa: Expr) -> Tensor:
    """Normal at the points (`x`, `y`), with variance `1 / tau` and correlation `exp(-(phi * distance)^kappa)`."""
    scaled = phi * where(d > 0.0, d, 1.0)
    return where(d > 0.0, exp(-(scaled**kappa if kappa.constant else exp(kappa * log(scaled)))), 1.0)


@_kriging("spatial.disc", alpha=POSITIVE)
def disc(d: Tensor, mu: Tensor, x: Tensor, y: Tensor, tau: Expr, alpha: Expr) -> Tensor:
    """As `spatial.exp`, but the correlation is the overlap of two discs of diameter `alpha`."""
    near = d < alpha
    r = where(near, minimum(d / alpha, 1.0), 0.0)
    return where(near, 2.0 / math.pi * (acos(r) - r * sqrt(1.0 - r * r)), 0.0)


@_kriging("spatial.matern", phi=POSITIVE, nu=POSITIVE)
def matern(d: Tensor, mu: Tensor, x: Tensor, y: Tensor, tau: Expr, phi: Expr, nu: Expr) -> Tensor:
    """As `spatial.exp`, but with Matern's correlation `2 (r / 2)^nu K_nu(r) / gamma(nu)`, for `r = phi * distance`."""
    r = phi * where(d > 0.0, d, 1.0)
    for smoothness, polynomial in ((0.5, 1.0), (1.5, 1.0 + r), (2.5, 1.0 + r + r * r / 3.0)):
        if nu.is_(smoothness):
            return where(d > 0.0, polynomial * exp(-r), 1.0)
    logs = log(_scaled_bessel(nu, r)) - r + nu * (log(r) - LOG_2) + (LOG_2 - lgamma(nu))
    return where(d > 0.0, exp(minimum(logs, 0.0)), 1.0)


def _given_its_field(*_: Any) -> Expr:
    raise TypeError("a prediction has a density only in a model, which gives the law of its field")


def _one_mean_a_point(mu: Tensor, x: Tensor, y: Tensor, _: Tensor) -> list[Rule]:
    same_length(mu=mu, x=x, y=y)
    return []


@distribution(
    "spatial.pred",
    support=VECTOR,
    **dict.fromkeys(("mu", "x", "y", "field"), VECTOR),
    relations=_one_mean_a_point,
    typical=lambda mu, *_: mu.flattened(),
    winbugs=True,
)
def joint_prediction(value: Tensor, mu: Tensor, x: Tensor, y: Tensor, field: Tensor) -> Expr:
    """A spatial `field`'s values at the new points (`x`, `y`), jointly, where its means are `mu`."""
    return _given_its_field()


@distribution("spatial.unipred", field=VECTOR, winbugs=True)
def single_prediction(value: Expr, mu: Expr, x: Expr, y: Expr, field: Tensor) -> Expr:
    """The same at one point. Predictions at different points are independent given the field."""
    return _given_its_field()


PREDICTIONS = (joint_prediction.name, single_prediction.name)


def _regress(result: Buffer, _: Array, matrix: Buffer, cross: Buffer, gaps: Buffer) -> None:
    """Each new point's shift in mean, and then the correlation explained: of each point or, given room, each pair."""
    factor, n = Square.of(matrix), gaps.size
    definite, count = factorise(factor), cross.size // n
    whiten(factor.cells, n, cast(1, "i"), cross, count + 1)  # the gaps follow in memory
    blas("dgemv", "T", n, count, 1.0, cross, n, gaps, 1, 0.0, result, 1)
    with when(result.size > 2 * count):
        blas("dgemm", "T", "N", count, count, n, 1.0, cross, n, cross, n, 0.0, result + count, count)
    with when(result.size == 2 * count), loop(count) as j:
        total = Variable(0.0)
        with loop(j * n, (j + 1) * n) as k:
            total.value += cross[k] * cross[k]
        result[count + j] = total.value
    with when(~definite), loop(result.size) as k:
        result[k] = math.nan


_REGRESSION = Routine("kriging", _regress, cost=lambda size: 1000 + 10 * size + size**1.5 / FLOPS_A_CYCLE, blas=True)


def conditional(
    name: str, field: Tensor, own: Sequence[Argument], new: Sequence[Argument], rows: int, joint: bool
) -> tuple[Argument, Argument]:
    """Given a field and its `own` parameters, the law at `new` means and points, by one factorisation for them all.

    That is a `joint` mean and covariance, or else a mean and a precision for each of so many rows.
    """
    (mu, x, y, tau, *_), one = own, np.zeros(1, dtype=np.int64)
    level, *points = new if joint else (Tensor(field.space, z, np.array([[rows]]), one) for z in new)
    count = level.flattened().shape[0]

    def between(*coordinates: Tensor) -> Tensor:
        return CORRELATIONS[name](_distances(*coordinates), *own)

    others, size = (between(x, y, *points), field.flattened() - mu.flattened()), count + count ** (1 + joint)
    found = between(x, y, x, y).invoke(_REGRESSION, *others, shape=(size,))
    mean, explained = level.flattened() + found[:count], found[count:]
    if not joint:
        return mean.expr, tau / maximum(1.0 - explained.expr, _LEAST_VARIANCE)
    left = between(*points, *points) - explained.reshaped(count, count) + field.literal(_LEAST_VARIANCE * np.eye(count))
    return mean.stored(), ((left + left.transposed()) * (0.5 / tau)).stored()
