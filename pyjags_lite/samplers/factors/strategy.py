"""When a factor model's scores can be integrated out."""

from __future__ import annotations

from dataclasses import replace

from ...posterior.density import unknowns_of, without
from ..analysis import Analysis
from ..hmc.strategies import hmc_candidate
from ..hmc.update import HMCUpdate
from ..plan import Candidate, Plan
from ..update import Declined
from .moves import FLIP
from .signs import Signs


def integrated_scores(analysis: Analysis) -> Candidate | Declined:
    if not analysis.factor_moves:
        return Declined("no scores are multiplied by loadings")
    if not (scores := analysis.scores) or analysis.asked("nuts"):
        return Declined("the scores are not normal in small groups given the rest, or another method was asked for")
    posterior, moves = analysis.posterior, analysis.factor_moves
    above = without(analysis.smooth, analysis.space.marks(scores.addresses))

    def plan() -> Plan:
        update = HMCUpdate(posterior, target := analysis.target(above, scores), scores, alone=False)
        signed = any(move.kind == FLIP for move in moves.moves)
        return Plan([Signs(moves, scores, target), update] if signed else [update], scores)

    if len(unknowns_of(above)) + len(scores.addresses) < len(posterior.unknowns):
        return replace(hmc_candidate(analysis, above, scores), favourite=True)
    # If no effects are left, the rest is small and nearly normal.
    return Candidate(plan, favourite=True, sole=bool(posterior.shared[unknowns_of(above)].all()))
