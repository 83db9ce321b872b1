"""When a model has a dense field, and which of its unknowns move with the field and which above it."""

from __future__ import annotations

import numpy as np

from ...expr import Expr, references, walk
from ...graph.nodes import Nodes
from ...kernels.gradient import reaches
from ...plates.order import in_order, spread
from ...plates.steps import Stage, link
from ...posterior.dense_normals import DenseNormal
from ...posterior.density import Posterior, unknowns_of, without
from ...posterior.transforms import coordinates_in
from .. import options
from ..analysis import Analysis
from ..exact.claims import exact_draws
from ..plan import Candidate, Plan
from ..update import Declined
from .field import Field
from .integrated import IntegratedField, integrated_field
from .update import DenseField

_MOST_REFERENCES = 40  # in one term; the code for its second derivatives grows as the square


def dense_field(analysis: Analysis) -> Candidate | Declined:
    posterior = analysis.posterior
    if not (normals := analysis.dense_normals):
        return Declined("no multivariate normal is large")
    if analysis.asked("nuts", "conjugate") or len(unknowns_of(analysis.open)) < len(posterior.unknowns):
        return Declined("another method was asked for, or some unknowns are tied together")
    if analysis.modes and len(analysis.modes.found) > 1:
        return Declined("it would stay in one of several modes")
    alone = len(unknowns_of(analysis.smooth)) == len(posterior.unknowns) and not analysis.factor_moves
    largest = max(normals, key=lambda x: x.size)
    integrated = integrated_field(posterior, largest) if alone else None
    if isinstance(field := _field(analysis, normals, integrated), Declined):
        return field

    def plan() -> Plan:
        update = DenseField(field, alone)
        if alone:
            return Plan([update])
        others = exact_draws(posterior, without(analysis.continuous, analysis.space.marks(update.addresses)))[0]
        return Plan(analysis.completed([update, *others, *filter(None, [analysis.summed_out])]))

    return Candidate(plan, favourite=True, sole=largest.size >= options.UNRIVALLED_FIELD)


def _field(analysis: Analysis, normals: list[DenseNormal], integrated: IntegratedField | None) -> Field | Declined:
    posterior, space = analysis.posterior, analysis.space
    replaced, plates = [x.nodes for x in normals], analysis.smooth
    if integrated:
        replaced += integrated.children
        normals = [integrated.observations, *(x for x in normals if x is not integrated.prior)]
        plates = without(plates, space.marks(integrated.addresses))
    decisive = posterior.ancestors(*(link(x, n.size**2) for n in normals for x in references(n.matrix)))
    above = [x for x in plates if decisive[x.unknowns].any() or not _open_both_ways(x)]
    too_many = Declined(f"it needs from 1 to {options.MOST_ABOVE_FIELD} scales and parameters of the matrices")
    if sum(map(coordinates_in, above)) > options.MOST_ABOVE_FIELD:
        return too_many
    if (decisive & analysis.left_by() & ~space.marks(unknowns_of(plates)))[posterior.unknowns].sum() > 3:
        return Declined("a matrix depends on many unknowns that are not smooth")
    written = [stage for nodes, stages in posterior.terms_of.items() if nodes not in replaced for stage in stages]
    terms = posterior.fuser.terms([*written, *(stage for x in normals for stage in x.guards)])
    gaps = [(len(rows), gap) for x in normals for rows, gap in posterior.fuser.inline(x.gaps, x.size * x.vectors)]
    values = [*((term.rows, term.value) for term in terms), *gaps]
    above += _scales(posterior, [x for x in plates if x not in above], [value for _, value in values])
    block = unknowns_of(x for x in plates if x not in above)
    if not 0 < sum(map(coordinates_in, above)) <= options.MOST_ABOVE_FIELD:
        return too_many
    if not np.isin(unknowns_of(x.nodes for x in normals[bool(integrated) :]), block).all():
        return Declined("a field is bounded, or feeds a step or an index")
    if len(block) > 3 * max(x.size for x in normals) + 60:
        return Declined("the fields and effects together are far larger than any one matrix")
    marked = space.marks(block)
    stored = posterior.fuser.stored([x for rows, value in values for x in Stage.summing(rows, value).reads])
    marked, below = space.marks(block), space.marks(block)
    spread(in_order(stored, space.size), below)
    for _, value in values:
        found = [x for x in references(value) if reaches(x, below)]
        if len(found) > _MOST_REFERENCES or any(x.op == "pick" or reaches(x, below & ~marked) for x in found):
            return Declined("the field acts through a long sum, a recursion, an index or a matrix function")
    return Field(posterior, normals, terms, block, above, integrated)


def _open_both_ways(nodes: Nodes) -> bool:
    """Whether the nodes can be either side of 0, as coefficients and effects can and scales and shares cannot."""
    space, own = nodes.space, nodes.unknowns
    return not nodes.distribution.support.structure and space.lower[own].max() < -1 and space.upper[own].min() > 1


def _scales(posterior: Posterior, plates: list[Nodes], values: list[Expr]) -> list[Nodes]:
    """The shared parameters that multiply or divide effects, and so decide the curvature as a matrix's own do."""
    owner, found = np.full(posterior.space.size, -1), set[int]()
    for k, nodes in enumerate(plates):
        owner[nodes.unknowns] = k
    effects = {k for k, nodes in enumerate(plates) if not posterior.shared[nodes.unknowns[0]] or nodes.shape}
    reads: dict[Expr, set[int]] = {}
    for node in walk(values):
        reads[node] = set().union(*(reads[arg] for arg in node.args))
        if node.op == "load":
            reads[node] = set(np.unique(owner[node.data]).tolist()) - {-1}
        elif node.op in ("mul", "times", "div"):
            for a, b in (node.args, node.args[::-1]):
                if reads[b] and not reads[a] & effects and (reads[b] & effects or len(reads[a]) == 1):
                    found |= reads[a] - reads[b]
    return [plates[k] for k in sorted(found)]
