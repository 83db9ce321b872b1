"""Observed `dinterval` and `dround` nodes with fixed limits are bounds on the node that they watch."""

from __future__ import annotations

import math

import numpy as np

from ..expr import Expr, column, where
from ..plates.order import restrict
from .bounds import restrict_support
from .nodes import Nodes


def limits_of(nodes: Nodes) -> tuple[Expr, Expr] | None:
    if nodes.distribution.name not in ("dinterval", "dround") or nodes.shape is not None:
        return None
    seen, second = nodes.value, nodes.parameters[1]
    if nodes.distribution.name == "dround":
        half = 0.5 * 10.0 ** -second.element(0)
        return seen - half, seen + half
    lower = where(seen >= 1.0, second.element(seen - 1.0), -math.inf)
    return lower, where(seen < second.length, second.element(seen), math.inf)


def absorb(observed: Nodes, sampled: list[Nodes], censored: list[np.ndarray]) -> Nodes | None:
    """Turn what rows can be into bounds, list the addresses bounded in `censored`, and return the other rows."""
    limits, watched = (
        limits_of(observed),
        observed.parameters[0].element(0) if observed.distribution.observable else None,
    )
    if limits is None or watched is None or watched.op != "load" or not (limits[0].constant and limits[1].constant):
        return observed
    addresses, (lower, upper) = column(watched, observed.rows), (column(end, observed.rows) for end in limits)
    left = np.ones(observed.rows, dtype=bool)
    once = np.bincount(addresses)[addresses] == 1
    for nodes in sampled:
        whole = nodes.distribution.support.whole
        if nodes.shape is None and not (whole and observed.distribution.name == "dround"):
            rows = np.flatnonzero(np.isin(addresses, nodes.addresses) & once & (lower < upper))
            restrict_support(nodes, addresses[rows], np.floor(lower[rows]) + 1 if whole else lower[rows], upper[rows])
            left[rows] = False
            censored.append(addresses[rows])
    return restrict(observed, np.flatnonzero(left)) if left.any() else None
