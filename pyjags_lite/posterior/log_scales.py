"""Carry nodes as logs or logits where their mass may lie closer to a bound than floating point can tell.

Half of `dgamma(0.001, 1)` is below 1e-300, and a third of `dbeta(0.01, 0.01)` rounds to 1. A chain that held such
values at the bound would bias the shapes above them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..expr import TINY, Expr, const, exp, ilogit, load, log, softplus, take
from ..graph.nodes import Nodes
from ..kernels.fuse import Fuser
from ..kernels.terms import Term
from ..plates.steps import Stage
from ..plates.tables import expand
from ..plates.tensor import reduce_segments
from .density import Carried, Posterior, fixed_bounds, stand_in
from .forms import Basis, coefficient_range, separate
from .transforms import nearly

NEGLIGIBLE_MASS = 1e-7  # no run of practical length would put a draw there
_EDGES: dict[Basis, tuple[float, float]] = {"log": (0.0, TINY), "log1m": (1.0, 2.0**-53)}  # a bound, and its rounding


def log_scales(posterior: Posterior, plates: list[Nodes]) -> Iterator[Carried]:
    for nodes in plates:
        support = nodes.distribution.support
        low, high = support.bounds(*nodes.parameters)
        if support.structure == "simplex":
            whole = not nodes.bounded and not nodes.variable.given[nodes.cells].any()
            if whole and _piles_up(posterior, nodes, "log"):
                yield _as_log_weights(posterior, nodes)
        elif nodes.shape is None and low.is_(0) and len({*np.isinf(fixed_bounds(nodes.space, nodes.unknowns)[1])}) == 1:
            edges: list[Basis] = ["log", "log1m"] if high.is_(1) else ["log"]
            if any(_piles_up(posterior, nodes, edge) for edge in edges):
                yield _on_scale(posterior, nodes)


def _piles_up(posterior: Posterior, nodes: Nodes, basis: Basis) -> bool:
    """Whether the prior may put mass within rounding of a bound, and the children may leave it there.

    A density that goes as distance^(shape - 1) has a mass of about rounding^shape there.
    """
    space, addresses, (bound, rounding) = posterior.space, nodes.unknowns, _EDGES[basis]
    reached = fixed_bounds(space, addresses)[basis == "log1m"] == bound
    own, marked = posterior.fuser.terms(posterior.terms_of[nodes]), space.marks(addresses)

    def small_shape(terms: list[Term]) -> tuple[bool, bool]:
        """Also whether the terms are all of a standard form."""
        pieces = [
            (x.rows, const(w) * atom) for x in posterior.conditional(marked, terms) for atom, w in x.pieces.items()
        ]
        forms = [(rows, form) for rows, piece in pieces if (form := separate(piece, marked)) is not None]
        shapes = coefficient_range(forms, basis, space.size)[0][addresses] + 1.0
        return bool((shapes[reached] < math.log(NEGLIGIBLE_MASS, rounding)).any()), len(forms) == len(pieces)

    small, standard = small_shape(own)
    return small and (not standard or small_shape(posterior.terms)[0])


def _carried(posterior: Posterior, nodes: Nodes, plate: Nodes, scale: str, value: Expr, inverse: Expr,
             jacobians: list[Stage]) -> Carried:  # fmt: skip
    """The nodes' own terms are rewritten under every sampler, since their precision is the point."""
    values = Stage.storing(nodes.unknowns, value)
    fuser = Fuser(posterior.space, [values])
    terms = [part for stage in posterior.terms_of[nodes] for part in fuser.inlined(stage)]
    return Carried(nodes, plate, scale, terms + jacobians, values, Stage.storing(plate.unknowns, inverse))


def _on_scale(posterior: Posterior, nodes: Nodes) -> Carried:
    """The log, or the logit of the share of the way between the fixed bounds, measured from one that is 0 or 1."""
    low, high = map(const, fixed_bounds(posterior.space, nodes.unknowns))
    described = all(map(nearly, (low, high), nodes.distribution.support.bounds(*nodes.parameters)))
    plate = stand_in(nodes, nodes.distribution.spread if described else None)
    u, x = posterior.space.load(plate.unknowns), nodes.value
    if not high.finite:
        return _carried(posterior, nodes, plate, "log", low + exp(u), log(x - low), [Stage.summing(nodes.rows, u)])
    value = high * ilogit(u) if low.is_(0) else high - (high - low) * ilogit(-u)
    jacobian = Stage.summing(nodes.rows, -softplus(u) - softplus(-u))
    return _carried(posterior, nodes, plate, "logit", value, log(x - low) - log(high - x), [jacobian])


def _as_log_weights(posterior: Posterior, nodes: Nodes) -> Carried:
    """Probabilities in proportion to exp(u). The model does not mind the log of their total, so it is made normal."""
    space, plate, sizes = posterior.space, stand_in(nodes), nodes.free.sum(axis=1)
    u = space.load(plate.unknowns)
    total = space.load(space.store(reduce_segments(space, "logaddexp", u, sizes), nodes.rows, keep=True))
    logs = u - take(total, expand(sizes)[0])
    jacobians = [Stage.summing(int(np.sum(sizes)), logs), Stage.summing(nodes.rows, -0.5 * total * total)]
    return _carried(posterior, nodes, plate, "log weight", exp(logs), log(load(nodes.unknowns)), jacobians)
