"""What a model's chains share: its plans and their machine code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ..graph.build import Graph
from ..kernels.emit import Kernel
from ..native.jit import Call, Calls
from ..posterior.density import Posterior
from ..samplers.hop import hop
from ..samplers.planner import Plan, Planner
from ..samplers.update import Mover
from .monitor import Monitor, choose
from .start import Starter


class Machine:
    """Code is compiled when first needed, which adds cells to the space, so that happens under `lock`."""

    def __init__(self, graph: Graph, sampler: str | Mapping[str, str]) -> None:
        self.graph, self.space, self.lock = graph, graph.space, graph.space.lock
        self.posterior = Posterior(graph, optimise=sampler != "baseline")
        planner = Planner(self.posterior, sampler)
        self.starter, self.candidates = Starter(self.posterior, planner.equations), planner.candidates
        self._monitors: dict[tuple[str, ...], Monitor] = {}

    def monitor(self, names: Sequence[str]) -> Monitor:
        with self.lock:
            if tuple(names) not in self._monitors:
                self._monitors[tuple(names)] = Monitor.of_variables(self.posterior, choose(self.graph, names))
            return self._monitors[tuple(names)]

    def redraw(self, plan: Plan) -> Call:
        assert plan.postponed
        with self.lock:
            return plan.postponed.kernel.call

    @cached_property
    def _density(self) -> Kernel:
        with self.lock:
            return Kernel(self.posterior.fuser.arrange([], [term.stage for term in self.posterior.terms]))

    def hop(self, place: int, distance: float, plan: Plan, movers: Sequence[Mover]) -> Call:
        """A move of the unknown at `place` between two modes, to follow the plan's own updates."""
        address, density = int(self.posterior.unknowns[place]), self._density
        before = Calls([self.redraw(plan)] if plan.postponed else [])
        after = Calls(call for mover in movers for call in mover.relocation)
        return hop(
            address=address,
            distance=distance,
            lower=float(self.space.lower[address]),
            upper=float(self.space.upper[address]),
            density=density.call,
            cost=float(density.cost),
            before=before,
            before_count=len(before),
            after=after,
            after_count=len(after),
        )

    @cached_property
    def _by_plate_size(self) -> np.ndarray:
        """The continuous unknowns' places, those of small plates first; all the unknowns' if none is continuous."""
        plates = self.posterior.plates
        sizes = np.repeat([len(x.unknowns) for x in plates], [len(x.unknowns) for x in plates])
        free = self.space.lower[self.posterior.unknowns] < self.space.upper[self.posterior.unknowns]
        for nodes in plates:
            if nodes.distribution.support.structure == "simplex":  # one free element of a simplex is not free at all
                sole = nodes.addresses[(~self.space.known[nodes.addresses]).sum(axis=1) == 1]
                free &= ~np.isin(self.posterior.unknowns, sole)
        continuous = free & ~self.space.whole[self.posterior.unknowns]
        order = np.argsort(sizes, kind="stable")
        return order[continuous[order]]

    def scored(self, most: int) -> np.ndarray:
        """The unknowns by which mixing is judged: the shared parameters, and a few from across the rest."""
        order = self._by_plate_size
        rest = order[most // 2 :]
        return np.concatenate([order[: most // 2], rest[:: max(1, -(-len(rest) // (most // 4)))]])
