"""The Hamiltonian update, which moves many continuous unknowns together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...kernels.emit import Kernel
from ...native.jit import Call
from ...plates.steps import Stage
from ...posterior.density import Posterior
from ...posterior.target import Target
from ..update import Marginalised, Mover, Update
from .adaptation import HMCMover
from .transition import DelayedAcceptance


class HMCUpdate(Update):
    """It moves on the marginal without `left_out`. `alone` promises that no other update changes what it reads.

    If that marginal leaves terms aside, each move and its redraw are only a proposal, accepted on those terms.
    """

    method = "NUTS"

    def __init__(
        self,
        posterior: Posterior,
        target: Target,
        left_out: Marginalised | None,
        alone: bool,
        left_aside: Sequence[Stage] = (),
    ) -> None:
        self._posterior, self.target, self.left_out, self._alone, self.left_aside = (
            posterior,
            target,
            left_out,
            alone,
            left_aside,
        )
        self.addresses = np.concatenate([target.addresses, *([left_out.addresses] if left_out and left_aside else [])])
        self.reason = "these nodes are continuous, and their density is smooth"
        self.reason += " with others summed or integrated out" if left_out else ""

    def method_of(self, address: int) -> str:
        return "summed out for a joint proposal" if self._posterior.space.whole[address] else self.method

    @cached_property
    def _left_aside(self) -> Kernel:
        return Kernel(self._posterior.fuser.arrange([], self.left_aside))

    def mover(self) -> Mover:
        def wrap(move: Call) -> Call:
            if not (self.left_out and self.left_aside):
                return move
            return DelayedAcceptance(move, self.left_out.kernel, self._left_aside, self.addresses).call

        return HMCMover(self.target, self._alone, wrap)
