"""Bounds that keep a matrix positive definite, where each of its correlations has a prior of its own.

Given those before it, a correlation must lie in an interval, and its place there is a canonical partial correlation
(Joe 2006). Mapped into those intervals in turn, a trajectory never meets the wall where the matrix is singular.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..expr import Expr, const, sqrt
from ..graph.nodes import Nodes
from ..kernels.emit import OccasionalProgram
from ..kernels.fuse import Fuser
from ..plates.order import restrict
from .density import Posterior, unknowns_of, without

_ROUNDING = 1e-9  # in a correlation that is worked out from a matrix


def kept_definite(posterior: Posterior, plates: list[Nodes], covariance: np.ndarray) -> list[Nodes]:
    """The plates, with such bounds on the unknowns behind the matrix in these cells, if it is of that form."""
    space, scalars = posterior.space, [x for x in plates if x.shape is None]
    if not (found := _correlations(posterior, unknowns_of(scalars), covariance)):
        return plates
    factor, bounded = {(0, 0): const(1.0)}, []

    def stored(value: Expr) -> Expr:
        return space.load(space.store(value, 1, keep=True)) if value.args else value

    for (i, j), (address, intercept, slope) in sorted(found.items()):
        left = factor.get((i, i), const(1.0))  # the length of the row that its earlier elements leave
        centre, reach = stored(const(sum(factor[i, k] * factor[j, k] for k in range(j)))), left * factor[j, j]
        ends = [(centre + side * reach - intercept) / slope for side in (-np.sign(slope), np.sign(slope))]
        nodes = next(x for x in scalars if address in x.unknowns)
        nodes = restrict(nodes, np.flatnonzero(nodes.unknowns == address))
        bounded.append(replace(nodes, lower=ends[0], upper=ends[1]))
        factor[i, j] = stored((intercept + slope * space.load(address) - centre) / factor[j, j])
        factor[i, i] = stored(sqrt(left * left - factor[i, j] * factor[i, j]))
    return [*without(plates, space.marks(unknowns_of(bounded))), *bounded]


def _correlations(
    posterior: Posterior, unknowns: np.ndarray, covariance: np.ndarray
) -> dict[tuple[int, int], tuple[int, float, float]]:
    """For each correlation below the diagonal, its unknown and the intercept and slope by which it follows from that.

    They are found by trial, so that no spelling escapes. None is given unless every one has an unknown to itself.
    """
    space, lower = posterior.space, np.tril_indices(len(covariance), -1)
    program = OccasionalProgram(Fuser(space, optimise=False).computing([covariance.ravel()]))
    behind = unknowns[posterior.ancestors(covariance.ravel())[unknowns]]
    low, high = np.clip([-1.0, 1.0], space.lower[behind, None], space.upper[behind, None]).T
    high = np.where(high > low, high, np.minimum(low + 1.0, space.upper[behind]))
    step, found = (high - low) / 100, {}
    middle = low + 52 * step  # near enough to 0 to be definite, but 0 itself would hide what it is multiplied by

    def correlations(values: np.ndarray) -> np.ndarray:
        state = space.state()
        state[behind] = values
        with np.errstate(all="ignore"):
            program(state)
            scale = np.sqrt(state[covariance].diagonal())
            return (state[covariance] / scale / scale[:, None])[lower]

    base = correlations(middle)
    for k, shift in enumerate(np.diag(step)):
        up, down = correlations(middle + shift) - base, correlations(middle - shift) - base
        if len(moved := np.flatnonzero(~(abs(up) < _ROUNDING))) == 0:
            continue
        place, slope = (int(lower[0][moved[0]]), int(lower[1][moved[0]])), up[moved[0]] / step[k]
        if len(moved) > 1 or place in found or not abs(up + down).max() < _ROUNDING:
            return {}
        found[place] = int(behind[k]), float(base[moved[0]] - slope * middle[k]), float(slope)
    return found if len(found) == len(base) else {}
