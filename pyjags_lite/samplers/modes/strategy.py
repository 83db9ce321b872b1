"""Plans that jump between modes, where a search has found several."""

from __future__ import annotations

from dataclasses import replace

from ..analysis import Analysis
from ..gibbs import gibbs, gibbs_sweep
from ..hmc.update import HMCUpdate
from ..plan import Candidate, Plan
from ..single_site.sweep import SingleSite
from ..update import Declined
from .jump import ModeJump

_SINGLE_SHARE = 0.25  # of the iterations, in which slice moves free a chain from a mode that is narrower than its steps


def mode_jumps(analysis: Analysis) -> Candidate | Declined:
    if not (modes := analysis.modes):
        return Declined("no search for modes was made")
    if len(modes.found) < 2:
        return Declined("the search found one mode")
    left_out = analysis.left_out

    def plan() -> Plan:
        posterior, target = analysis.posterior, modes.target
        updates = [ModeJump(modes), HMCUpdate(posterior, target, left_out, alone=False)]
        if not left_out:
            reason = "one metric cannot suit every mode"
            updates.append(SingleSite(posterior, target.addresses, analysis.equations, reason, share=_SINGLE_SHARE))
        return Plan(updates, left_out)

    return Candidate(plan, crosses_modes=True)


def gibbs_with_mode_jumps(analysis: Analysis) -> Candidate | Declined:
    if not (modes := analysis.modes) or len(modes.found) < 2:
        return Declined("no search found several modes")
    left_out = analysis.left_out

    def plan() -> Plan:
        # A jump is made on the marginal, so what it leaves out is drawn again before anything reads it.
        sweep = [x for x in gibbs_sweep(analysis) if x is not left_out]
        return Plan([ModeJump(modes), *filter(None, [left_out]), *sweep])

    return replace(gibbs(analysis), build=plan, crosses_modes=True)
