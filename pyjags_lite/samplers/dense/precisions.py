"""A plan for many vectors of effects that share a Wishart precision.

The exact draw of the precision is slow where the data say little about the effects, and its non-centred move is slow
where they say much. Interweaving the two is quick in both cases (Yu and Meng 2011).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...expr import Expr, const, references
from ...graph.nodes import Nodes
from ...kernels.gradient import reaches
from ...posterior.dense_normals import DenseNormal
from ...posterior.target import Target
from ...posterior.uncentred import Uncentred
from ..analysis import Analysis
from ..exact import conjugate
from ..hmc.strategies import hmc_candidate
from ..hmc.update import HMCUpdate
from ..plan import Candidate, Plan
from ..update import Declined

_ENOUGH_DENSITIES = 1500  # for an effective draw; other plans have not been seen to need so few


class Interweaving(HMCUpdate):
    """Hamiltonian moves of a precision, with its effects in their non-centred form."""

    def __init__(self, analysis: Analysis, precision: Nodes, effects: DenseNormal, means: Expr) -> None:
        posterior = analysis.for_gradients.rewritten({effects.nodes: []})
        transform = Uncentred(posterior, precision, effects, means)
        target = Target(posterior, [precision, effects.nodes], transform=transform)
        super().__init__(analysis.posterior, target, None, alone=False)
        self.addresses, self.reason = precision.unknowns, "this matrix can also move with its effects carried along"


def _means(analysis: Analysis, precision: Nodes, effects: DenseNormal) -> Expr | None:
    """The effects' means, if the effects can follow the precision with no other part of their prior changing."""
    posterior, nodes, space = analysis.posterior, effects.nodes, analysis.space
    if effects.covariance or effects.matrix is not space.load(precision.unknowns) or nodes not in analysis.smooth:
        return None
    if not nodes.free.all() or space.lower[nodes.unknowns].max() > -1e300 or space.upper[nodes.unknowns].min() < 1e300:
        return None
    if any(x.plate is nodes for x in posterior.carried):
        return const(0.0)  # they are offsets from their means
    assert nodes.distribution.normal
    means = nodes.elements(nodes.distribution.normal(*nodes.parameters)[0])
    moved = posterior.descendants(precision.unknowns, nodes.unknowns)
    return None if any(reaches(x, moved) for x in references(means)) else means


def interwoven_precisions(analysis: Analysis) -> Candidate | Declined:
    posterior, normals = analysis.posterior, analysis.dense_normals
    matrices = [x for x in analysis.smooth if x.distribution.support.structure == "positive definite" and x.rows == 1]
    pairs = [(x, each) for x in matrices for each in normals if each.vectors > 1]
    pairs = [(x, each) for x, each in pairs if np.isin(x.unknowns, _read_by(each)).all()]
    exact = [x for x in dict(pairs) if not isinstance(conjugate.wishart(posterior, x), Declined)]
    if not exact or analysis.asked("nuts") or not (rest := [x for x in analysis.smooth if x not in exact]):
        return Declined("no large precision matrix has an exact draw")
    centred = hmc_candidate(analysis, rest, analysis.summed_out)

    def plan() -> Plan:
        found = [(x, each, _means(analysis, x, each)) for x, each in pairs if x in exact]
        moves = [Interweaving(analysis, x, each, means) for x, each, means in found if means is not None]
        return Plan([*centred.plan.updates, *moves])

    favourite = not analysis.nearly_exact
    least, enough = 0.0 if favourite else centred.least_cycles, _ENOUGH_DENSITIES * posterior.cost
    return replace(centred, build=plan, least_cycles=least, favourite=favourite, enough=enough)


def _read_by(normal: DenseNormal) -> np.ndarray:
    return np.hstack([[], *(x.data for x in references(normal.matrix) if x.op == "load")])
