"""Plans around Hamiltonian Monte Carlo, which differ in what they sum or integrate out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...expr import load, require
from ...graph.nodes import Nodes
from ...plates.steps import Stage
from ...posterior.density import unknowns_of, without
from ...posterior.transforms import coordinates_in
from .. import options
from ..analysis import Analysis
from ..discrete.labels import MANY_VALUES, LabelProposals
from ..discrete.marginalise import MOST_VALUES, MOST_WINDOW, SummedOut, value_counts
from ..discrete.totals import Untied
from ..exact.claims import exact_draws
from ..plan import Candidate, Plan
from ..single_site.sweep import SingleSite
from ..update import Declined, Marginalised, Update
from .update import HMCUpdate

_NOT_SMOOTH = Declined("no unknown is continuous with a smooth density")
_CYCLES_A_CELL = 10  # of a table that is summed, with its gradient
_LABEL_ROUNDS = 5  # of proposals in an iteration; each costs about one gradient
_FEWEST_WORTH_A_PLAN = 8  # discrete unknowns; fewer are as well moved one at a time


def _candidate(
    analysis: Analysis,
    plates: list[Nodes],
    left_out: Marginalised | None,
    left_aside: Sequence[Stage] = (),
    first: Sequence[Update] = (),
) -> Candidate:
    """HMC for these plates, on the marginal without `left_out`, after any `first` updates. Gibbs takes the rest."""
    posterior, size = analysis.posterior, sum(map(coordinates_in, plates))

    def plan() -> Plan:
        taken = analysis.space.marks(unknowns_of(plates), *(x.addresses for x in [left_out] if x))
        alone = bool(taken[posterior.unknowns].all() and not (left_aside or analysis.switches or analysis.factor_moves))
        updates: list[Update] = [HMCUpdate(posterior, analysis.target(plates, left_out), left_out, alone, left_aside)]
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
    density = max(posterior.cost, _CYCLES_A_CELL * left_out.cells if isinstance(left_out, SummedOut) else 0)
    return Candidate(plan, evaluations * density + 120 * size + 1000)


def hmc(analysis: Analysis) -> Candidate | Declined:
    if set(analysis.asked("nuts")) & set(analysis.differentiable):
        return replace(_candidate(analysis, analysis.differentiable, analysis.summed_out), sole=True)
    return _candidate(analysis, analysis.smooth, analysis.summed_out) if analysis.smooth else _NOT_SMOOTH


def hmc_across_jumps(analysis: Analysis) -> Candidate | Declined:
    """Where the jumps in the density are small, a gradient that misses them can still be the best guide."""
    if len(unknowns_of(analysis.smooth)) == len(unknowns_of(analysis.differentiable)):
        return Declined("no continuous unknown feeds a step or an index")
    candidate = _candidate(analysis, analysis.differentiable, analysis.summed_out)
    return replace(candidate, least_cycles=10 * candidate.least_cycles)


def integrated_effects(analysis: Analysis) -> Candidate | Declined:
    if not (effects := analysis.effects):
        return Declined("no gamma, beta or Dirichlet effects have conjugate children")
    if analysis.asked("nuts") or not (above := without(analysis.smooth, analysis.space.marks(effects.addresses))):
        return Declined("no smooth unknown is left above the effects")
    return replace(_candidate(analysis, above, effects), favourite=not analysis.summed_out)


def windowed_sums(analysis: Analysis, widening: int = 1) -> Candidate | Declined:
    """Sums out more nodes, by leaving aside their far values and the terms that tie many of them together."""
    posterior, space, discrete = analysis.posterior, analysis.space, analysis.discrete
    exactly = len(analysis.summed_out.addresses) if analysis.summed_out else 0
    if exactly == len(discrete) or not analysis.smooth or analysis.asked("nuts"):
        return Declined("no discrete unknown is left to sum out") if analysis.smooth else _NOT_SMOOTH
    open_ended = value_counts(space, discrete) > MOST_VALUES
    if widening > 1 and not open_ended.any():
        return Declined("no count is open-ended")
    # Counts seldom exceed a few times the least that the data allow, for them or for their like.
    least = np.abs(space.lower[discrete]).clip(max=MOST_WINDOW)
    window = widening * (14 + 1.5 * (least + (least[open_ended].mean() if open_ended.any() else 0.0)))
    untied = Untied(posterior, discrete, unknowns_of(analysis.continuous))
    summed = SummedOut(untied.relaxed, discrete, np.minimum(MOST_WINDOW, window) // 1)
    if len(addresses := summed.addresses) < exactly + _FEWEST_WORTH_A_PLAN:
        return Declined("too few discrete unknowns could be summed out over a window")
    within = Stage.summing(len(addresses), require(load(addresses) <= summed.highest))
    first = [untied.prediction] if untied.prediction else []
    candidate = _candidate(analysis, analysis.smooth, summed, [within, *untied.left_aside], first)
    return replace(candidate, least_cycles=widening**2 * 10 * candidate.least_cycles)


def wide_windowed_sums(analysis: Analysis) -> Candidate | Declined:
    return windowed_sums(analysis, widening=4)


def proposed_labels(analysis: Analysis) -> Candidate | Declined:
    """Sums out the nodes with few values, given the labels with many, such as each animal's site."""
    posterior, space, discrete = analysis.posterior, analysis.space, analysis.discrete
    labels = unknowns_of(x for x in analysis.open if x.distribution.support.lower == 1 and x.shape is None)
    labels = labels[space.whole[labels] & (value_counts(space, labels) > MANY_VALUES) & (space.upper[labels] < 1e9)]
    if len(labels) < _FEWEST_WORTH_A_PLAN or not analysis.smooth or analysis.asked("nuts"):
        return Declined("few labels have many values") if analysis.smooth else _NOT_SMOOTH
    if len((proposals := LabelProposals(posterior, labels)).addresses) < len(labels):
        return Declined("the labels with many values are tied together")
    summed = SummedOut(posterior, np.setdiff1d(discrete, labels))
    return _candidate(
        analysis, analysis.smooth, summed if len(summed.addresses) else None, first=[proposals] * _LABEL_ROUNDS
    )
