"""Find a latent field in a density, and decide whether whitening it is worth a turn."""

from __future__ import annotations

from collections import defaultdict

import networkx as nx

from ...diagnostics import MIN_ESS
from ...graph.nodes import Nodes
from ...kernels.gradient import reaches
from ...plates.steps import Stage
from ...posterior.constraints import summed_groups
from ...posterior.density import Posterior, unknowns_of, without
from ...posterior.transforms import coordinates_in
from .. import options
from ..analysis import Analysis
from ..collapsed.strategy import collapsed_block
from ..exact.claims import exact_draws
from ..plan import Candidate, Plan
from ..update import Declined, Update
from .assembly import TooDense
from .predictors import Reading, read
from .surrogate import Surrogate
from .update import FieldUpdate
from .whitening import Layout


def _spans_the_line(nodes: Nodes) -> bool:
    """Bounds beyond 5 on both sides seldom do more than make a flat prior proper."""
    space, addresses = nodes.space, nodes.unknowns
    wide = space.lower[addresses].max() < -4.9 and space.upper[addresses].min() > 4.9
    return bool(wide) and nodes.distribution.support.structure in ("", "zero sum")


def _is_coupled(posterior: Posterior, plates: list[Nodes]) -> bool:
    """Whether a variable's prior ties its elements to each other, as that of a map, a series or a spline does."""
    name, dependence = plates[0].variable.name, posterior.graph.dependence
    long = any(nodes.addresses.shape[1] >= options.SMALLEST_FIELD for nodes in plates)
    return long or any(nx.has_path(dependence, child, name) for child in dependence.successors(name))


def _act_together(posterior: Posterior, plates: list[Nodes]) -> bool:
    """Whether they are effects of which one term reads many, as it does those of a spline written as a mixed model."""
    if posterior.shared[plates[0].unknowns[0]]:
        return False
    own = posterior.space.marks(unknowns_of(plates))
    stages = (x for x in (*(term.stage for term in posterior.terms), *posterior.stored) if isinstance(x, Stage))
    return any(
        sum(reaches(x, own) for x in stage.references) >= options.SMALLEST_FIELD for stage in stages if stage.rows > 1
    )


def _field_around(
    posterior: Posterior, seed: list[Nodes], others: list[list[Nodes]]
) -> tuple[list[Nodes], Reading] | Declined:
    """The seed and every other variable that acts beside it, as effects and coefficients do and its scales do not."""
    if isinstance(reading := read(posterior, unknowns_of(field := seed)), Declined):
        return reading
    for plates in (x for x in others if x is not seed):
        if isinstance(wider := read(posterior, unknowns_of([*field, *plates])), Reading):
            field, reading = [*field, *plates], wider
    return field, reading


def whitened_field(analysis: Analysis) -> Candidate | Declined:
    posterior, variables = analysis.posterior, defaultdict(list)
    for nodes in filter(_spans_the_line, analysis.smooth):
        variables[nodes.variable.name].append(nodes)
    ranked = sorted(variables.values(), key=lambda plates: -len(unknowns_of(plates)))
    large = [x for x in ranked if len(unknowns_of(x)) >= options.SMALLEST_FIELD]
    coupled = [x for x in large if _is_coupled(posterior, x)]
    effects = [x for x in large if x not in coupled and _act_together(posterior, x)]
    if not coupled and not effects:
        return Declined("no array of continuous unknowns has its elements tied together")
    if analysis.asked("nuts") or not isinstance(collapsed_block(analysis), Declined):
        return Declined("another method was asked for, or the field can be integrated out exactly")
    if isinstance(found := _field_around(posterior, (coupled or effects)[0], ranked), Declined):
        return found
    (field, reading), scales = found, list[Nodes]()
    addresses = unknowns_of(field)
    rest = sorted(without(analysis.smooth, analysis.space.marks(addresses)), key=coordinates_in)
    for nodes in rest:
        scales += [nodes] * (sum(map(coordinates_in, [*scales, nodes])) <= options.MOST_SCALES)
    if not scales:
        return Declined("the field has no unknown scale, or too many")
    sums = [x for nodes in field if nodes.distribution.support.structure for x in summed_groups(nodes)]
    most_work = 1e6 + options.MOST_FACTORISING * posterior.cost
    try:
        layout = Layout(Surrogate(posterior, addresses, reading), addresses, sums, most_work)
    except TooDense:
        return Declined("the field's precision matrix is too large and dense to factorise every sweep")

    def plan() -> Plan:
        updates: list[Update] = [FieldUpdate(posterior, scales, layout), *filter(None, [analysis.summed_out])]
        others = without(analysis.continuous, analysis.space.marks(updates[0].addresses))
        return Plan(analysis.completed([*updates, *exact_draws(posterior, others)[0]]))

    # A parabola in one predictor is a good fit. With several, as in nonlinear dynamics, this plan is a last resort.
    plain = len(scales) == len(rest) and all(x.degree <= 2 or len(x.predictors) == 1 for x in reading.pieces)
    proposal = layout.cost + layout.solving_cost + 3 * posterior.cost
    least = max((10 if plain else 400) * proposal, options.NOTICEABLE / MIN_ESS / 4)
    return Candidate(plan, least, favourite=plain and bool(coupled), enough=options.ENOUGH_PROPOSALS * proposal)
