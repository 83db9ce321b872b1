"""What a model's chains share: its posterior, its candidate plans and their machine code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from ..graph.build import Graph
from ..kernels.emit import Kernel
from ..posterior.passes import posterior_of
from ..samplers.analysis import Analysis
from ..samplers.mixing import Watch
from ..samplers.strategies import candidates
from ..starts.starter import Starter
from .monitor import Monitor, choose
from .process import serial_blas


class CompiledModel:
    """Code is compiled when first needed, which adds cells to the space, so that happens under `lock`.

    `declined` has the reason of each strategy that offered no candidate.
    """

    def __init__(self, graph: Graph, sampler: str | Mapping[str, str]) -> None:
        self.graph, self.space, self.lock = graph, graph.space, graph.space.lock
        self.posterior = posterior_of(graph, optimise=sampler != "baseline")
        self.analysis = Analysis(self.posterior, sampler)
        with serial_blas(self):
            offered, self.declined = candidates(self.analysis)
        self.strategies, self.candidates = list(offered), list(offered.values())
        self.starter, self.watch = Starter(self.analysis, self.candidates[0].hidden), Watch(self.posterior)
        self._monitors: dict[tuple[str, ...], Monitor] = {}

    def monitor(self, names: Sequence[str]) -> Monitor:
        with self.lock:
            if tuple(names) not in self._monitors:
                self._monitors[tuple(names)] = Monitor.of_variables(self.posterior, choose(self.graph, names))
            return self._monitors[tuple(names)]

    @cached_property
    def natural_values(self) -> Kernel:
        """Computes the model's own nodes from the unknowns that chains carry in their place."""
        with self.lock:
            return Kernel(self.posterior.natural_values)
