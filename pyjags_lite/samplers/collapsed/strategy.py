"""When a normal block is worth integrating out."""

from __future__ import annotations

from ...posterior.density import unknowns_of, without
from ...posterior.transforms import coordinates_in
from .. import options
from ..analysis import Analysis
from ..exact.gaussian import GaussianBlock
from ..plan import Candidate, Plan
from ..update import Declined
from .update import Collapsed


def collapsed_block(analysis: Analysis) -> Candidate | Declined:
    block = next((x for x in analysis.exact[0] if isinstance(x, GaussianBlock)), None)
    if block is None:
        return Declined("no unknowns are jointly normal given the rest")
    above = without(analysis.smooth, analysis.space.marks(block.addresses))
    if len(unknowns_of(above)) + len(block.addresses) < len(analysis.posterior.unknowns):
        return Declined("some unknowns outside the normal block are discrete or not smooth")
    if not 0 < sum(map(coordinates_in, above)) <= options.MOST_COLLAPSED:
        return Declined(f"it needs from 1 to {options.MOST_COLLAPSED} unknowns outside the normal block")
    update = Collapsed(analysis.posterior, above, block)
    return Candidate(lambda: Plan([update]), 1.3 * update.cost)
