"""Single-site moves of running totals in place of their steps, which suit counts too small to pass for real numbers.

In `size[t] <- kept[t] + added[t]`, one move trades a survivor for a recruit and leaves all that the data see alone. In
`left[t + 1] <- left[t] - caught[t]`, one moves a catch to the next day, and need not work through all the later ones.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...expr import equal, load, require
from ...graph.nodes import Nodes
from ...kernels.emit import Kernel
from ...kernels.fuse import Fuser
from ...native.builder import Value
from ...native.driver import Driver, Fields
from ...plates.steps import Stage, addresses_of
from ...posterior.density import Posterior, inside, unknowns_of
from ..single_site.sweep import GUIDED_WALK, MOST_ENUMERATED, SingleSite
from ..update import Declined, Mover, Update
from .abreast import AbreastWalk, abreast
from .structure import Sum, sums_of

SAFEGUARD_SHARE = 0.05  # of the iterations, in which counts also move one at a time as the model has them
SAFEGUARD_REASON = "some states lie beyond the other moves"


def moves_of_totals(posterior: Posterior, plates: list[Nodes]) -> list[Update]:
    """None unless the counts have sums, and too many values to enumerate.

    A step that can only be 0 ties two totals together, so the steps move too.
    """
    space, counts = posterior.space, unknowns_of(plates)
    if not (space.upper[counts] - space.lower[counts] >= MOST_ENUMERATED).any():
        return []
    if not (sums := sums_of(posterior, plates)) or any(x.totals is None for x in sums):
        return []
    return [
        MovingTotals(posterior, counts, sums),
        SingleSite(posterior, counts, [], SAFEGUARD_REASON, share=SAFEGUARD_SHARE),
    ]


class Totals(Posterior):
    """The same density over the `coordinates`: the sums' totals, and those of the `counts` that they do not replace."""

    def __init__(self, posterior: Posterior, counts: np.ndarray, sums: list[Sum]) -> None:
        vars(self).update(vars(posterior._copy()))
        space, self._steps, self.entry, guards = self.space, [], [], []
        for each in sums:
            assert each.totals is not None
            cells = space.allocate(len(each.totals))
            space.bound(cells, space.lower[each.totals], space.upper[each.totals], True)
            step = each.sign * (space.load(cells) - each.rest)
            # The terms take a count's range for granted, so a step outside it is held at the edge and ruled out.
            held = inside(space, each.counts, step)
            self._steps += [Stage.storing(each.totals, space.load(cells)), Stage.storing(each.counts, held)]
            self.entry.append(Stage.storing(cells, load(each.totals)))
            guards.append(Stage.summing(len(cells), require(equal(step, held))))
        self.replaced = np.concatenate([x.counts for x in sums])
        self.coordinates = np.concatenate(
            [*(addresses_of(x.writes[0]) for x in self.entry), np.setdiff1d(counts, self.replaced)]
        )
        self.fuser = self.fuser_with()
        self.terms = self.fuser.terms([*self.written, *guards])

    def fuser_with(self, stages: Sequence[Stage] = (), optimise: bool = True) -> Fuser:
        return super().fuser_with([*self._steps, *stages], optimise)


class MovingTotals(Update):
    method = "guided walk of running totals"
    reason = "data and later counts see these counts only through their sums"

    def __init__(self, posterior: Posterior, counts: np.ndarray, sums: list[Sum]) -> None:
        self.addresses, self.totals = counts, Totals(posterior, counts, sums)
        self.entry = Kernel(posterior.fuser.arrange(self.totals.entry))
        self.exit = Kernel(self.totals.fuser.computing([self.totals.replaced]))
        self.sweep = SingleSite(self.totals, self.totals.coordinates, [], self.reason)
        self.sweep.methods[:] = GUIDED_WALK
        self.abreast = abreast(self.totals, self.totals.coordinates)

    def mover(self) -> Mover:
        walk = self.sweep.mover() if isinstance(self.abreast, Declined) else AbreastWalk(self.abreast)
        cost = float(self.entry.cost + self.exit.cost)
        walk.call = _move(entry=self.entry.call, sweep=walk.call, exit=self.exit.call, cost=cost)
        return walk


@Driver
def _move(s: Fields, tuning: Value) -> Value:
    s.entry()
    cycles = s.sweep(tuning)
    s.exit()
    return cycles + s.cost
