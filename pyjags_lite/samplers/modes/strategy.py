"""When chains must jump between modes."""

from __future__ import annotations

from ..analysis import Analysis
from ..hmc.update import HMCUpdate
from ..plan import Candidate, Plan
from ..update import Declined
from .jump import ModeJump


def mode_jumps(analysis: Analysis) -> Candidate | Declined:
    """It has no rival, since a plan that stayed in one mode would seem to mix better."""
    if not (modes := analysis.modes):
        return Declined("the search for modes needs a gradient of the whole posterior")
    if len(modes.found) < 2:
        return Declined("the search found one mode")
    left_out = analysis.summed_out or analysis.effects
    updates = [ModeJump(modes), HMCUpdate(analysis.posterior, modes.target, left_out, alone=False)]
    return Candidate(lambda: Plan(updates, left_out), sole=True)
