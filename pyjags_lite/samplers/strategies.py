"""The ways to sample a posterior. Each looks at it, and offers a candidate for the contest or says why not."""

from __future__ import annotations

from collections.abc import Callable

from .analysis import Analysis
from .collapsed.strategy import collapsed_block
from .counts.strategy import relaxed_counts, running_totals
from .cut import inner_chain
from .dense.precisions import interwoven_precisions
from .dense.strategy import dense_field
from .discrete.joint_enumeration import joint_enumeration
from .factors.strategy import integrated_scores
from .fields.strategy import whitened_field
from .gibbs import gibbs
from .hmc.strategies import (
    hmc,
    hmc_across_jumps,
    individuals,
    integrated_effects,
    proposed_labels,
    wide_windowed_sums,
    windowed_sums,
)
from .modes.strategy import gibbs_with_mode_jumps, mode_jumps
from .plan import Candidate
from .tempering import tempering
from .update import Declined

# In the order in which warm-up tries them, after any that calls itself the favourite.
STRATEGIES: list[Callable[[Analysis], Candidate | Declined]] = [
    inner_chain,
    tempering,
    joint_enumeration,
    dense_field,
    integrated_scores,
    interwoven_precisions,
    mode_jumps,
    gibbs_with_mode_jumps,
    integrated_effects,
    individuals,
    windowed_sums,
    wide_windowed_sums,
    proposed_labels,
    collapsed_block,
    hmc,
    whitened_field,
    gibbs,
    relaxed_counts,
    running_totals,
    hmc_across_jumps,
]


def candidates(analysis: Analysis) -> tuple[dict[str, Candidate], dict[str, str]]:
    """The candidates in order, and the other strategies' reasons, each by its strategy's name."""
    offered, declined = dict[str, Candidate](), dict[str, str]()
    for strategy in STRATEGIES:
        name, found = strategy.__name__.replace("_", " "), strategy(analysis)
        if isinstance(found, Declined):
            declined[name] = found.reason
        elif any(x.crosses_modes for x in offered.values()) and not found.crosses_modes:
            declined[name] = "it would stay in one of several modes, and so seem to mix better"
        elif found.sole:
            return {name: found}, declined
        else:
            offered[name] = found
    return dict(sorted(offered.items(), key=lambda item: not item[1].favourite)), declined
