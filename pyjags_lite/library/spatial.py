"""GeoBUGS's conditional autoregressive (CAR) priors, which have a term for each pair of neighbours."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..expr import Expr, const, log, log1p, sqrt
from ..plates.tensor import Tensor
from .declare import POSITIVE, VECTOR, Rule, distribution, function
from .maps import Map, read_map
from .matrices import logdet
from .multivariate import POSITIVE_DEFINITE, ZERO_SUM, Terms
from .shapes import same_length, square
from .special import LOG_2, LOG_SQRT_2PI

_MAP: dict[str, Any] = {"adj": VECTOR, "weights": VECTOR, "num": VECTOR, "winbugs": True}


def islands(adj: Tensor, weights: Tensor, num: Tensor, last: Expr | Tensor) -> Tensor:
    """Marks on the areas with no neighbours, in the shape of the value. That of `mv.car` has a row a variable."""
    alone = read_map(adj, weights, num).islands
    rows = square(last, "Omega").shape[0] if isinstance(last, Tensor) else 1
    return adj.literal(np.tile(alone, (rows, 1))).dropped()


def _level(*parameters: Any) -> Tensor:
    return 0.0 * islands(*parameters)


def _check_map(adj: Tensor, weights: Tensor, num: Tensor, _: Any) -> list[Rule]:
    read_map(adj, weights, num)
    return []


_CENTRED = replace(
    ZERO_SUM,
    zeros=islands,
    ties=lambda x, *parameters: [(~islands(*parameters) | ~x, "must be 0 in an area with no neighbours")],
)
_INTRINSIC = _MAP | {"typical": _level, "relations": _check_map}


def _steps(x: Tensor, map_: Map) -> tuple[Tensor, Tensor]:
    """The difference across each pair of neighbours, along the last axis, and the pair's weight."""
    first, second, weights = map_.edges
    return x[..., first] - x[..., second], x.literal(weights)


@distribution("car.normal", support=_CENTRED, tau=POSITIVE, **_INTRINSIC)
def car_normal(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> Terms:
    """Intrinsic CAR: normal about the neighbours' weighted mean, with precision `tau` times their total weight."""
    map_ = read_map(adj, weights, num)
    d, w = _steps(x, map_)
    return map_.rank * (0.5 * log(tau) - LOG_SQRT_2PI), -0.5 * tau * w * (d * d)


@distribution("dcar_normal", support=VECTOR, tau=POSITIVE, **_INTRINSIC)
def car_normal_uncentred(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> Terms:
    """NIMBLE's `car.normal`, whose islands are free, and whose level is too unless `zero_mean = 1` is given."""
    return car_normal.log_density(x, adj, weights, num, tau)


CAR_NORMAL_CENTRED = replace(car_normal_uncentred, support=ZERO_SUM)


@distribution("car.l1", support=_CENTRED, tau=POSITIVE, **_INTRINSIC)
def car_l1(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> Terms:
    """Robust intrinsic CAR, which penalises each pair of neighbours by `tau * weight * abs(x[i] - x[j])`."""
    map_ = read_map(adj, weights, num)
    d, w = _steps(x, map_)
    return map_.rank * (log(tau) - LOG_2), -tau * w * abs(d)


@distribution("mv.car", support=replace(_CENTRED, rank=2), Omega=POSITIVE_DEFINITE, **_INTRINSIC)
def multivariate_car(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, Omega: Tensor) -> Terms:
    """Multivariate intrinsic CAR, with precision matrix `Omega`: a row for each variable and a column for each area."""
    map_, precision = read_map(adj, weights, num), square(Omega)
    variables = precision.shape[0]
    d, w = _steps(x.reshaped(variables, map_.areas), map_)
    squares = w[None, None, :] * (d[:, None, :] * d[None, :, :])
    return map_.rank * (0.5 * logdet(precision) - variables * LOG_SQRT_2PI), -0.5 * precision[:, :, None] * squares


@function("min.bound", "carMinBound", elementwise=False, winbugs=True)
def least_gamma(C: Tensor, adj: Tensor, num: Tensor, M: Tensor) -> Expr:
    """The lower limit of `gamma` in `car.proper`."""
    return const(1.0 / read_map(adj, C, num, M).eigenvalues[0])


@function("max.bound", "carMaxBound", elementwise=False, winbugs=True)
def greatest_gamma(C: Tensor, adj: Tensor, num: Tensor, M: Tensor) -> Expr:
    """The upper limit of `gamma` in `car.proper`."""
    return const(1.0 / read_map(adj, C, num, M).eigenvalues[-1])


def _proper_rules(mu: Tensor, C: Tensor, adj: Tensor, num: Tensor, M: Tensor, _: Expr, gamma: Expr) -> list[Rule]:
    same_length(mu=mu, num=num)
    least, most = least_gamma(C, adj, num, M), greatest_gamma(C, adj, num, M)
    return [((gamma > least) & (gamma < most), f"gamma must be between {least.data:.6g} and {most.data:.6g}")]


@distribution(
    "car.proper",
    "dcar_proper",
    support=VECTOR,
    **dict.fromkeys(("mu", "C", "adj", "num", "M"), VECTOR),
    tau=POSITIVE,
    relations=_proper_rules,
    typical=lambda mu, *_: mu.flattened(),
    winbugs=True,
)
def car_proper(x: Tensor, mu: Tensor, C: Tensor, adj: Tensor, num: Tensor, M: Tensor, tau: Expr, gamma: Expr) -> Terms:
    """Proper CAR: normal with mean `mu` and covariance `inverse(I - gamma * C) %*% diag(M) / tau`."""
    map_ = read_map(adj, C, num, M)
    (first, second, weights), z = map_.edges, (x - mu.flattened()) / sqrt(M.flattened())
    return (
        map_.areas * (0.5 * log(tau) - LOG_SQRT_2PI) - 0.5 * log(M).sum(),
        0.5 * log1p(-gamma * x.literal(map_.eigenvalues)),
        -0.5 * tau * (z * z),
        tau * gamma * x.literal(weights) * (z[first] * z[second]),
    )
