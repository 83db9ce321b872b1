"""A transform's maps in machine code, and the density in its free coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..graph.nodes import Nodes
from ..kernels.emit import Kernel
from ..kernels.fuse import Fuser
from ..kernels.terms import Term
from ..plates.steps import Program, Stage, addresses_of
from .density import Posterior, inside, unknowns_of
from .transforms import Transform


class Marginal:
    """The density with the unknowns at `addresses` summed or integrated out: `rest` plus `sums`, after `steps`."""

    addresses: np.ndarray

    @property
    def rest(self) -> list[Term]:
        raise NotImplementedError

    def steps(self, fuser: Fuser) -> list[Stage]:
        raise NotImplementedError

    def sums(self, fuser: Fuser) -> list[Stage]:
        raise NotImplementedError


class Coordinates:
    """The free coordinates of some plates, whose maps do not depend on the unknowns that are `summed_out`."""

    def __init__(
        self, posterior: Posterior, plates: list[Nodes], summed_out: np.ndarray, transform: Transform | None = None
    ) -> None:
        self._posterior, self._unknowns = posterior, unknowns_of(plates)
        self.transform = transform or Transform(posterior, plates, summed_out)

    def density(self, terms: Sequence[Term], marginal: Marginal | None = None) -> Program:
        """The sum of the terms, the maps' Jacobians and any marginal, as a function of the free coordinates."""
        fuser = self._posterior.fuser_with(self.transform.constrain)
        sums = [term.stage for term in fuser.terms([*(term.stage for term in terms), *self.transform.jacobians])]
        if marginal is None:
            return fuser.arrange([], sums)
        sums += marginal.sums(fuser)
        return fuser.arrange(marginal.steps(fuser), sums)

    @cached_property
    def constrain(self) -> Kernel:
        """From the free coordinates to the unknowns."""
        space, kept = self._posterior.space, []
        for stage in self.transform.constrain:
            addresses = addresses_of(stage.writes[0])
            kept.append(Stage.storing(addresses, inside(space, addresses, stage.outputs[0].value)))
        return Kernel(self._posterior.fuser_with(kept).computing([self._unknowns]))

    @cached_property
    def unconstrain(self) -> Kernel:
        fuser = self._posterior.fuser
        return Kernel(fuser.arrange([part for stage in self.transform.unconstrain for part in fuser.inlined(stage)]))
