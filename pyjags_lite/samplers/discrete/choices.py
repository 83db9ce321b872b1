"""The choices of what to sum out, where not every discrete unknown can be, or where that would be costly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...expr import load, require
from ...graph.nodes import Nodes
from ...plates.steps import Stage
from ...posterior.constraints import equations
from ...posterior.density import Posterior, unknowns_of
from ..single_site.sweep import SingleSite
from ..update import Declined, Update
from .batches import BatchProposals
from .labels import MANY_VALUES, LabelProposals
from .marginalise import MOST_VALUES, MOST_WINDOW, SummedOut, value_counts
from .totals import Untied, sorted_by_total

_LABEL_ROUNDS = 5  # of proposals in an iteration; each costs about one gradient
_MOVED_ALONE = 16  # tied nodes an iteration, on average, which costs about as much as the batches do
_FEWEST_WORTH_A_PLAN = 8  # discrete unknowns; fewer are as well moved one at a time


@dataclass(frozen=True)
class Sums:
    """What is `summed` out of the density without the terms `left_aside`, and the updates that must come `first`."""

    summed: SummedOut | None
    left_aside: Sequence[Stage] = ()
    first: Sequence[Update] = ()


class Choices:
    """Each is worked out once. `exact` is all that can be summed out of the whole density."""

    def __init__(
        self, posterior: Posterior, plates: list[Nodes], discrete: np.ndarray, exact: SummedOut | None
    ) -> None:
        self._posterior, self._plates, self.discrete, self.exact = posterior, plates, discrete, exact
        self._windowed: dict[int, Sums | Declined] = {}

    def over_windows(self, widening: int) -> Sums | Declined:
        """Leaves aside the far values of counts, and the terms that tie many nodes together."""
        if widening not in self._windowed:
            self._windowed[widening] = self._over_windows(widening)
        return self._windowed[widening]

    def _over_windows(self, widening: int) -> Sums | Declined:
        space, discrete = self._posterior.space, self.discrete
        if (exactly := len(self.exact.addresses) if self.exact else 0) == len(discrete):
            return Declined("no discrete unknown is left to sum out")
        open_ended = value_counts(space, discrete) > MOST_VALUES
        if widening > 1 and not open_ended.any():
            return Declined("no count is open-ended")
        # Counts seldom exceed a few times the least that the data allow, for them or for their like.
        least = np.abs(space.lower[discrete]).clip(max=MOST_WINDOW)
        window = widening * (14 + 1.5 * (least + (least[open_ended].mean() if open_ended.any() else 0.0)))
        continuous = unknowns_of(x for x in self._plates if not x.distribution.support.whole)
        untied = Untied(self._posterior, discrete, continuous)
        summed = SummedOut(untied.relaxed, discrete, np.minimum(MOST_WINDOW, window) // 1)
        if len(addresses := summed.addresses) < exactly + _FEWEST_WORTH_A_PLAN:
            return Declined("too few discrete unknowns could be summed out over a window")
        within = Stage.summing(len(addresses), require(load(addresses) <= summed.highest))
        return Sums(summed, [within, *untied.left_aside], [untied.prediction] if untied.prediction else [])

    @cached_property
    def in_batches(self) -> Sums | Declined:
        """Sums out nothing, and redraws the animals that totals tie together in batches."""
        if isinstance(untied := self.over_windows(1), Declined):
            return untied
        if not untied.summed or not untied.first:
            return Declined("no total is a parent of the hidden states")
        posterior, addresses = self._posterior, untied.summed.addresses
        reason, share = "some states may lie beyond the proposals", min(0.1, _MOVED_ALONE / len(addresses))
        alone = SingleSite(sorted_by_total(posterior, addresses), addresses, equations(posterior), reason, share=share)
        return Sums(None, first=[BatchProposals(posterior, untied.summed, untied.left_aside), *untied.first, alone])

    @cached_property
    def given_labels(self) -> Sums | Declined:
        """Sums out the nodes with few values, and proposes the labels with many."""
        posterior, space = self._posterior, self._posterior.space
        labels = unknowns_of(x for x in self._plates if x.distribution.support.lower == 1 and x.shape is None)
        labels = labels[space.whole[labels] & (value_counts(space, labels) > MANY_VALUES) & (space.upper[labels] < 1e9)]
        if len(labels) < _FEWEST_WORTH_A_PLAN:
            return Declined("few labels have many values")
        if len((proposals := LabelProposals(posterior, labels)).addresses) < len(labels):
            return Declined("the labels with many values are tied together")
        summed = SummedOut(posterior, np.setdiff1d(self.discrete, labels))
        return Sums(summed if len(summed.addresses) else None, first=[proposals] * _LABEL_ROUNDS)
