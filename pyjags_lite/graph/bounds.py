"""The bounds on stochastic nodes: those that `T`, `I` and `C` give, and the fixed ranges that samplers keep to."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..expr import TINY, column
from ..library import DISTRIBUTIONS, truncation
from ..library.declare import Argument
from ..plates.tensor import Tensor
from ..syntax import ast
from .arguments import bounds_of
from .nodes import Nodes, Role
from .scope import Scope
from .words import shape_words


def _is_fixed(end: Argument) -> bool:
    return end is None or (end.expr if isinstance(end, Tensor) else end).constant


def restricted(scope: Scope, nodes: Nodes, bounds: ast.Bounds) -> Nodes:
    dialect, censored = scope.names.dialect, bounds.kind == "C" or (bounds.kind == "I" and bool(nodes.reads))
    ignored = censored and nodes.role is Role.OBSERVED  # a value that was seen was not censored
    ends = bounds_of(scope, None if ignored else bounds, nodes.shape is not None)
    for k, end in enumerate(ends):
        if isinstance(end, Tensor):
            assert nodes.shape
            if math.prod(end.shape) != math.prod(nodes.shape):
                raise ModelError(
                    f"A bound has {shape_words(end.shape)}, but {nodes.name(0)} has {shape_words(nodes.shape)}.",
                    bounds.span,
                )
            ends[k] = end.settled().reshaped(*nodes.shape).stored()
    if bounds.kind == "I" and not censored and not all(map(_is_fixed, ends)):
        dialect.intervals.append(bounds.span)
        censored = dialect.as_winbugs or not truncation.can_truncate(nodes.distribution)
    if censored:
        dialect.allow(bounds.span, f"censoring with {bounds.kind}(,)", "In JAGS, T(,) truncates and dinterval censors.")
    # An improper distribution has no normaliser to lose.
    censored = censored or nodes.distribution.improper
    nodes = replace(nodes, lower=ends[0], upper=ends[1], censored=censored)
    if nodes.bounded and nodes.reads and not censored and not truncation.can_truncate(nodes.distribution):
        raise ModelError(
            f"{nodes.distribution.name} can be truncated only when its parameters and bounds are fixed, because the "
            "probability inside the bounds has no formula.",
            bounds.span,
            "C(,) restricts the value without dividing by that probability.",
        )
    return nodes


def loosened(nodes: Nodes) -> list[Nodes]:
    """The nodes without their unknown bounds, and a plate that only enforces those.

    WinBUGS orders nodes by bounding each with its neighbours, which would otherwise be a cycle.
    """
    bounds, ends = nodes.relation.bounds, (nodes.lower, nodes.upper)
    if (
        not bounds
        or nodes.role is Role.OBSERVED
        or all(map(_is_fixed, ends))
        or not (nodes.censored or bounds.kind == "I")
    ):
        return [nodes]
    lower, upper = (end if _is_fixed(end) else None for end in ends)
    flat = replace(DISTRIBUTIONS["dflat"], name=nodes.distribution.name)
    guard = replace(nodes, distribution=flat, parameters=(), censored=True, role=Role.OBSERVED)
    return [replace(nodes, lower=lower, upper=upper, censored=True), guard]


def restrict_support(nodes: Nodes, addresses: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> None:
    """Narrow the fixed range of unknowns. Continuous ones stay strictly inside it."""
    space, whole = nodes.space, nodes.distribution.support.whole
    if whole:
        lower, upper = np.ceil(lower), np.floor(upper)
    else:
        lower = np.where(lower == 0, TINY, np.nextafter(lower, math.inf))
        upper = np.where(upper == 0, -TINY, np.nextafter(upper, -math.inf))
    biggest = np.finfo(float).max
    lower = np.fmax(np.fmax(lower, -biggest), space.lower[addresses])
    upper = np.fmin(np.fmin(upper, biggest), space.upper[addresses])
    space.bound(addresses, lower, upper, whole)


def record_support(nodes: Nodes) -> None:
    """Samplers keep unknowns inside these fixed bounds, so expressions may be simplified by them."""
    space, addresses, support = nodes.space, nodes.addresses, nodes.distribution.support
    if support.zeros:
        if support.structure == "simplex":  # some weights may be unknown, and the rest still 0
            weights = nodes.parameters[0].separate().addresses
            empty = space.known[weights] & (space.values[weights] == 0)
        else:
            empty = column(nodes.elements(support.zeros(*nodes.parameters)), addresses.size) != 0
        space.fix(addresses.ravel()[empty & ~space.known[addresses.ravel()]], 0.0)
    if support.structure == "simplex":
        space.probability_vectors |= {int(vector[0]): vector for vector in addresses}
    if support.structure == "positive definite":
        size = math.isqrt(addresses.shape[1])
        mirrors = addresses.reshape(-1, size, size).transpose(0, 2, 1).reshape(addresses.shape)
        implied = space.known[mirrors] & ~space.known[addresses]
        space.fix(addresses[implied], space.values[mirrors[implied]])
    free = ~space.known[addresses]

    def fixed(end: Argument, side: str) -> np.ndarray:
        by_element = isinstance(end, Tensor)
        end = nodes.elements(end)
        limit = getattr(end, side)
        count = addresses.size if by_element else nodes.rows
        values = column(end, count) if end.constant else np.full(count, 0.0 if abs(limit) == TINY else limit)
        return np.broadcast_to(values.reshape(nodes.rows, -1), addresses.shape)[free]

    # The maps that keep a structure know nothing of bounds, so those stay rules that the density enforces.
    lower, upper = support.bounds(*nodes.parameters) if support.structure and nodes.bounded else nodes.ends()
    restrict_support(nodes, addresses[free], fixed(lower, "lower"), fixed(upper, "upper"))
