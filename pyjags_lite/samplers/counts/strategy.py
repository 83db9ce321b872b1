"""The plan in which counts and continuous unknowns move together."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...graph.nodes import Nodes, Role
from ...plates.steps import touching
from ...posterior.density import Posterior, unknowns_of, without
from ...posterior.vector_effects import standardising_vectors
from ..analysis import Analysis
from ..exact.claims import exact_draws
from ..gibbs import gibbs
from ..plan import Candidate, Plan
from ..single_site.sweep import SingleSite
from ..update import Declined
from .families import FAMILIES
from .relaxed import Relaxed
from .structure import counts_among
from .totals import SAFEGUARD_REASON, SAFEGUARD_SHARE
from .update import RelaxedCounts

# In evaluations of the density for an effective draw.
_BEST, _BEST_IF_SMALL = 600, 6000
_ENOUGH = 1e6  # a short trial cannot rank slow chains, so rivals are tried only if this plan stalls or is unsound
_ENOUGH_OF_TOTALS = 5000  # its rivals move most counts in the same way, so a faster score of theirs is mostly noise
_MOST_SLICED = 3  # continuous unknowns; the counts pin so few more tightly than they pin each other
_LEAST_LINKS = 8  # counts that follow from others; fewer are as well moved one at a time
_LEAST_SIZE = 5  # of a typical observation; below it most counts lie at an end of their range, and few passages hold
_LEAST_TOTAL = 15  # the same where totals are observed, since the deaths and recruits in each are only a part of it
_MOST_SMALL = 500  # counts; the errors in the passages of more such parts add up to a rejection
_TRIAL_OF_TOTALS = 1500  # iterations, since each is cheap and an effective draw takes up to a hundred


def relaxed_counts(analysis: Analysis) -> Candidate | Declined:
    """The favourite where counts follow from each other and are not small."""
    posterior, space = analysis.posterior, analysis.space
    plates = [x for x in analysis.asked("auto") if x.distribution.support.whole and x.shape is None]
    if plates and analysis.summed_out:
        # A variable is not split, since a count that is summed out could not guide the later ones.
        left = {x.variable for x in without(plates, space.marks(analysis.summed_out.addresses))}
        plates = [x for x in plates if x.variable in left]
    if not (plates := counts_among(posterior, plates)):
        return Declined("no Poisson, binomial or negative binomial unknown is left that is used only as an amount")

    def plan() -> Plan:
        relaxed = Relaxed(posterior, plates)
        inner = Analysis(relaxed, analysis.sampler)
        target = inner.target(standardising_vectors(relaxed, inner.smooth), inner.summed_out)
        joint = RelaxedCounts(posterior, relaxed, target, inner.summed_out)
        singly = SingleSite(posterior, relaxed.counts, analysis.equations, SAFEGUARD_REASON, share=SAFEGUARD_SHARE)
        rest = without(analysis.continuous, space.marks(joint.addresses))
        return Plan(analysis.completed([joint, singly, *exact_draws(posterior, rest)[0]]))

    below = posterior.descendants(unknowns_of(plates))
    size, many = _typical_observation(posterior, below), len(unknowns_of(plates)) > _MOST_SMALL
    if size < _LEAST_SIZE or (size < _LEAST_TOTAL and many and isinstance(running_totals(analysis), Candidate)):
        return Candidate(plan, _BEST_IF_SMALL * posterior.cost)
    linked = _links(plates, below) >= _LEAST_LINKS
    return Candidate(plan, _BEST * posterior.cost, favourite=linked, enough=linked * _ENOUGH * posterior.cost)


def running_totals(analysis: Analysis) -> Candidate | Declined:
    """Gibbs sampling goes first where it moves running totals and leaves little that a gradient could help."""
    if not any(x.distribution.name in FAMILIES for x in analysis.open):
        return Declined("no unknown is a count")
    if len(unknowns_of(analysis.exact[1])) > _MOST_SLICED or analysis.asked("nuts"):
        return Declined("many continuous unknowns have no exact draw")
    if not analysis.moves_of_totals(analysis.left_by(*analysis.exact[0], analysis.summed_out)):
        return Declined("no counts are seen through their sums")
    enough = _ENOUGH_OF_TOTALS * analysis.posterior.cost
    return replace(gibbs(analysis), favourite=True, enough=enough, trial=_TRIAL_OF_TOTALS)


def _links(plates: list[Nodes], below: np.ndarray) -> int:
    return sum(int(touching(x.reads, below, x.rows).sum()) for x in plates)


def _typical_observation(posterior: Posterior, below: np.ndarray) -> float:
    """The median of the observed counts that depend on the marked nodes, or infinity if only measurements do."""
    seen = [
        posterior.space.values[x.addresses[touching(x.reads, below, x.rows)]].ravel()
        for x in posterior.graph.with_role(Role.OBSERVED)
    ]
    values = np.concatenate([np.zeros(0), *(x for x in seen if (x % 1 == 0).all())])
    return float(np.median(values)) if len(values) else np.inf
