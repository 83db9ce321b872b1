"""Decide whether whitening a latent field is worth a turn."""

from __future__ import annotations

from ...diagnostics import MIN_ESS
from ...graph.nodes import Nodes
from ...posterior.constraints import summed_groups
from ...posterior.density import unknowns_of, without
from ...posterior.transforms import coordinates_in
from .. import options
from ..analysis import Analysis
from ..collapsed.strategy import collapsed_block
from ..exact.claims import exact_draws
from ..plan import Candidate, Plan
from ..update import Declined, Update
from .assembly import TooDense
from .surrogate import Surrogate
from .update import FieldUpdate
from .whitening import Layout


def whitened_field(analysis: Analysis) -> Candidate | Declined:
    if isinstance(field := analysis.field, Declined):
        return field
    if analysis.asked("nuts") or not isinstance(collapsed_block(analysis), Declined):
        return Declined("another method was asked for, or the field can be integrated out exactly")
    posterior, addresses, scales = analysis.posterior, unknowns_of(field.plates), list[Nodes]()
    rest = sorted(without(analysis.smooth, analysis.space.marks(addresses)), key=coordinates_in)
    for nodes in rest:
        scales += [nodes] * (sum(map(coordinates_in, [*scales, nodes])) <= options.MOST_SCALES)
    if not scales:
        return Declined("the field has no unknown scale, or too many")
    sums = [x for nodes in field.plates if nodes.distribution.support.structure for x in summed_groups(nodes)]
    most_work = 1e6 + options.MOST_FACTORISING * posterior.cost
    try:
        layout = Layout(Surrogate(posterior, addresses, field.reading), addresses, sums, most_work)
    except TooDense:
        return Declined("the field's precision matrix is too large and dense to factorise every sweep")

    def plan() -> Plan:
        if (update := FieldUpdate(posterior, scales, layout)).alone:
            return Plan([update])
        updates: list[Update] = [update, *filter(None, [analysis.summed_out])]
        others = without(analysis.continuous, analysis.space.marks(update.addresses))
        return Plan(analysis.completed([*updates, *exact_draws(posterior, others)[0]]))

    plain = len(scales) == len(rest) and field.near_normal
    proposal = layout.cost + layout.solving_cost + 3 * posterior.cost
    least = max((10 if plain else 400) * proposal, options.NOTICEABLE / MIN_ESS / 4)
    favourite = plain and (field.coupled or field.vast)
    return Candidate(plan, least, favourite, enough=options.ENOUGH_PROPOSALS * proposal)
