"""Metropolis moves of many independent labels at once, where each has too many values to be worth listing."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...expr import column, const, floor, load, random_exponential, random_uniform, substitute, where
from ...kernels.emit import Kernel
from ...plates.steps import Stage
from ...posterior.density import Posterior
from ..update import Update
from .factors import factors_of, hidden_by
from .tables import adding

MANY_VALUES = 30  # beyond which a few proposals cost a small share of a label's enumeration


class LabelProposals(Update):
    """Those of some labels that share no factor. Each proposes any of its values alike.

    A move leaves its proposals in the cells `proposed`, and their changes to the log density in `gain`.
    """

    method, reason = "uniform proposals", "these labels are independent, and each has many values"

    def __init__(self, posterior: Posterior, candidates: np.ndarray) -> None:
        self._posterior, space = posterior, posterior.space
        chosen = space.marks(candidates) & ~hidden_by(posterior, posterior.terms)
        for factor in factors_of(space, posterior.terms, chosen)[0]:
            chosen[factor.addresses] &= len(factor.leaves) == 1
        self.addresses = np.flatnonzero(chosen)
        self.proposed, self.gain = space.allocate(len(self.addresses)), space.allocate(len(self.addresses))

    @cached_property
    def kernel(self) -> Kernel:
        posterior, space, own = self._posterior, self._posterior.space, self.addresses
        factors = factors_of(space, posterior.terms, space.marks(own))[0]
        proposed, gain, slack = self.proposed, self.gain, space.allocate(len(own))
        lowest, counts = space.lower[own], space.upper[own] - space.lower[own] + 1
        steps = [
            Stage.storing(proposed, const(lowest) + floor(const(counts) * random_uniform())),
            Stage.storing(slack, random_exponential()),
            Stage.storing(gain, 0.0),
        ]
        for factor in factors:
            (leaf,) = factor.leaves
            which = np.searchsorted(own, column(leaf, factor.rows))
            there = substitute(factor.value, {leaf: load(proposed[which], (leaf.lower, leaf.upper), True)})
            steps.append(adding(gain[which], there - factor.value))
        accepted = (load(gain) > -load(slack)) & (load(gain) < np.inf)
        return Kernel([*posterior.fuser.arrange(steps), Stage.storing(own, where(accepted, load(proposed), load(own)))])
