"""Plans around Hamiltonian Monte Carlo, which differ in what they sum or integrate out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...graph.nodes import Nodes
from ...plates.steps import Stage
from ...posterior.density import unknowns_of, without
from ...posterior.transforms import coordinates_in
from .. import options
from ..analysis import Analysis
from ..discrete.batches import BatchProposals
from ..discrete.choices import Sums
from ..discrete.marginalise import SummedOut
from ..exact.claims import exact_draws
from ..individuals.structure import Individuals
from ..individuals.update import IndividualUpdate
from ..plan import Candidate, Plan
from ..single_site.sweep import SingleSite
from ..update import Declined, Marginalised, Update
from .update import HMCUpdate

_NOT_SMOOTH = Declined("no unknown is continuous with a smooth density")
_GRADIENT = 2.5  # times the density's cost


def hmc_candidate(
    analysis: Analysis,
    plates: list[Nodes],
    left_out: Marginalised | None,
    left_aside: Sequence[Stage] = (),
    first: Sequence[Update] = (),
    apart: Individuals | None = None,
) -> Candidate:
    """HMC for these plates, on the marginal without `left_out`, after any `first` updates. Gibbs takes the rest.

    Individuals that are `apart` each move on their own.
    """
    posterior, size = analysis.posterior, sum(map(coordinates_in, plates))

    def plan() -> Plan:
        taken = analysis.space.marks(unknowns_of(plates), *(x.addresses for x in [left_out] if x))
        alone = bool(taken[posterior.unknowns].all() and not (left_aside or analysis.switches or analysis.factor_moves))
        kind = IndividualUpdate if apart else HMCUpdate
        updates: list[Update] = [kind(posterior, analysis.target(plates, left_out), left_out, alone, left_aside)]
        if apart:  # given the effects, their means and scales cost next to nothing, and need no hidden state
            exact, others = exact_draws(posterior, apart.parents)
            updates += exact
            if sliced := [x for x in others if x.shape is None]:
                reason = "its only children are effects of individuals"
                updates.append(SingleSite(posterior, unknowns_of(sliced), analysis.equations, reason))
        if alone:
            return Plan(updates, left_out)
        if left_aside:
            reason = "some states lie beyond the joint proposals"
            updates.append(SingleSite(posterior, updates[0].addresses, analysis.equations, reason, share=0.1))
        elif left_out:  # it must be drawn again before any other update reads it
            updates.append(left_out)
        if analysis.summed_out and not first and not isinstance(left_out, SummedOut):
            updates.append(analysis.summed_out)
        return Plan(
            analysis.completed([*first, *updates, *exact_draws(posterior, without(analysis.continuous, taken))[0]])
        )

    # The best that has been seen of independent proposals, and of trajectories.
    evaluations = 2 if size <= options.MOST_PROPOSED / 2 else 25
    draws = [left_out, *(x.untied for x in first if isinstance(x, BatchProposals))]
    hidden = next((x for x in draws if isinstance(x, SummedOut)), None)
    return Candidate(plan, evaluations * analysis.density_cost(left_out) + 120 * size + 1000, hidden=hidden)


def hmc(analysis: Analysis) -> Candidate | Declined:
    if set(analysis.asked("nuts")) & set(analysis.differentiable):
        return replace(hmc_candidate(analysis, analysis.differentiable, analysis.summed_out), sole=True)
    return hmc_candidate(analysis, analysis.smooth, analysis.summed_out) if analysis.smooth else _NOT_SMOOTH


def hmc_across_jumps(analysis: Analysis) -> Candidate | Declined:
    """Where the jumps in the density are small, a gradient that misses them can still be the best guide."""
    if len(unknowns_of(analysis.smooth)) == len(unknowns_of(analysis.differentiable)):
        return Declined("no continuous unknown feeds a step or an index")
    candidate = hmc_candidate(analysis, analysis.differentiable, analysis.summed_out)
    return replace(candidate, least_cycles=10 * candidate.least_cycles)


def integrated_effects(analysis: Analysis) -> Candidate | Declined:
    if not (effects := analysis.effects):
        return Declined("no gamma, beta or Dirichlet effects have conjugate children")
    if analysis.asked("nuts") or not (above := without(analysis.smooth, analysis.space.marks(effects.addresses))):
        return Declined("no smooth unknown is left above the effects")
    return replace(hmc_candidate(analysis, above, effects), favourite=not analysis.summed_out)


def _summing(analysis: Analysis, sums: Sums, apart: Individuals | None = None) -> Candidate:
    return hmc_candidate(analysis, analysis.smooth, sums.summed, sums.left_aside, sums.first, apart)


def windowed_sums(analysis: Analysis, widening: int = 1) -> Candidate | Declined:
    """Sums out more nodes, by leaving aside their far values and the terms that tie many of them together."""
    if not analysis.smooth or analysis.asked("nuts"):
        return _NOT_SMOOTH
    if isinstance(sums := analysis.sums.over_windows(widening), Declined):
        return sums
    candidate = _summing(analysis, sums)
    # Its rivals have the cheaper gradient of the density as written, so that sets the pace which is good enough.
    enough = options.ENOUGH_GRADIENTS * _GRADIENT * analysis.posterior.cost
    return replace(candidate, least_cycles=widening**2 * 10 * candidate.least_cycles, enough=enough)


def wide_windowed_sums(analysis: Analysis) -> Candidate | Declined:
    return windowed_sums(analysis, widening=4)


def proposed_labels(analysis: Analysis) -> Candidate | Declined:
    """Sums out the nodes with few values, given the labels with many, such as each animal's site."""
    if not analysis.smooth or analysis.asked("nuts"):
        return _NOT_SMOOTH
    return sums if isinstance(sums := analysis.sums.given_labels, Declined) else _summing(analysis, sums)


def individuals(analysis: Analysis) -> Candidate | Declined:
    """Where animals, sites or species have hidden states and effects of their own, each moves on its own."""
    if analysis.asked("nuts"):
        return Declined("another method was asked for")
    if isinstance(found := analysis.individuals, Declined):
        return found
    gradient = _GRADIENT * analysis.density_cost(found.sums.summed)
    candidate = _summing(analysis, found.sums, found)
    return replace(candidate, least_cycles=4 * gradient, favourite=True, enough=options.ENOUGH_GRADIENTS * gradient)
