"""Plain Metropolis-within-Gibbs (Gelfand and Smith 1990), which suits every model."""

from __future__ import annotations

from .analysis import Analysis
from .plan import Candidate, Plan
from .update import Update

_SLICE_EVALUATIONS = 6  # of a node's conditional density, in a typical move


def gibbs_sweep(analysis: Analysis) -> list[Update]:
    """Exact draws where there are any, and single-site moves. Other code may change the state between them."""
    return analysis.completed([*analysis.exact[0], *filter(None, [analysis.summed_out])])


def gibbs(analysis: Analysis) -> Candidate:
    passes = 1 + _SLICE_EVALUATIONS * len(analysis.exact[1])
    return Candidate(lambda: Plan(gibbs_sweep(analysis)), passes * analysis.posterior.cost, analysis.nearly_exact)
