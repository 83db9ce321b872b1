"""Where a run's draws and running means go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..draws import Saved
from ..errors import ModelError
from ..native.builder import loop
from ..native.driver import Driver, Fields
from ..native.jit import STATE, Call, Calls
from .chain import Chain
from .compiled_model import CompiledModel
from .monitor import DEVIANCE, Monitor, choose
from .process import building

Thinnings = tuple[tuple[int, int], ...]  # each is an iteration, and the thinning with which chains ran up to it


@Driver
def _average(s: Fields) -> None:
    """Welford's update. `moments` is the count, then the means, then the summed squares about them."""
    with s.kernels.each() as kernel:
        kernel()
    s.moments[0] += 1.0
    means, squares = s.moments + 1, s.moments + 1 + s.addresses.size
    with loop(s.addresses.size) as k:
        value = STATE[s.addresses[k]]
        step = value - means[k]
        means[k] += step / s.moments[0]
        squares[k] += step * (value - means[k])


@dataclass(frozen=True)
class _Averaging:
    call: Call


@dataclass(frozen=True)
class Request:
    """Keep every `thin`-th draw of the monitors `names`, and only the mean and variance of those in `running`."""

    names: tuple[str, ...]
    running: tuple[str, ...]
    thin: int

    def variables(self, compiled: CompiledModel) -> tuple[tuple[Saved, ...], tuple[Saved, ...]]:
        """What is kept, and what is averaged."""
        if not self.running:
            return compiled.monitor(self.names).variables, ()
        with compiled.lock:
            kept, averaged = choose(compiled.graph, self.names), choose(compiled.graph, self.running)
        if any(saved.name not in compiled.graph.variables for saved in averaged):
            raise ModelError(f"The {DEVIANCE} has no running mean.", hint="Save its draws, which take little room.")
        return kept, averaged

    def shape(self, compiled: CompiledModel, chains: int, iterations: int) -> tuple[int, int, int]:
        """Of the draws that it would keep."""
        if not self.names and not self.running:
            raise ModelError("There is nothing to save.", hint='Name the nodes to save, as in ["mu", "sigma"].')
        if iterations < self.thin:
            raise ModelError(f"{iterations:,} iterations thinned by {self.thin:,} keep no draw.")
        with building():
            return chains, iterations // self.thin, width(self.variables(compiled)[0])

    def monitor(self, compiled: CompiledModel, moments: np.ndarray) -> Monitor:
        """The monitor of one chain, which adds to that chain's `moments`."""
        both = compiled.monitor(self.names + self.running)
        if not self.running:
            return both
        names = np.repeat([x.name for x in both.variables], [len(x.cells) for x in both.variables])

        def addresses(variables: Sequence[Saved]) -> np.ndarray:
            cells = {x.name: x.cells for x in both.variables}
            parts = [both.addresses[names == x.name][np.searchsorted(cells[x.name], x.cells)] for x in variables]
            return np.concatenate([both.addresses[:0], *parts])

        kept, averaged = self.variables(compiled)
        kernels, cells = Calls([both.kernel.call] if both.kernel else []), addresses(averaged)
        call = _average(kernels=kernels, addresses=cells, moments=moments)
        return replace(both, variables=kept, addresses=addresses(kept), kernel=_Averaging(call))


def width(variables: Sequence[Saved]) -> int:
    return sum(len(saved.cells) for saved in variables)


@dataclass(frozen=True, eq=False)
class Tape:
    """One chain's part of a record."""

    monitor: Monitor
    values: np.ndarray
    thin: int
    origin: int
    finer: Thinnings = ()

    def run(self, chain: Chain, count: int) -> None:
        for until, thin in self.finer:  # forward draws repeat only if those that were thinned out are made again too
            if (now := min(count, until - chain.iteration)) > 0:
                first, waited = divmod(chain.iteration - self.origin, thin)
                drawn, step = np.empty(((waited + now) // thin, self.values.shape[1])), self.thin // thin
                chain.sample(now, self.monitor, drawn, thin, waited)
                kept, count = drawn[(-first - 1) % step :: step], count - now
                self.values[first // step :][: len(kept)] = kept
        rows, waited = divmod(chain.iteration - self.origin, self.thin)
        chain.sample(count, self.monitor, self.values[rows:], self.thin, waited)


@dataclass(frozen=True, eq=False)
class Record:
    """`values[chain, k]` is the draw of iteration `origin + (k + 1) * thin`, once the chain has got that far.

    `finer` tells of stretches that were thinned further after they were drawn.
    """

    request: Request
    variables: tuple[Saved, ...]
    averaged: tuple[Saved, ...]
    origin: int
    values: np.ndarray
    moments: np.ndarray
    finer: Thinnings = ()

    @staticmethod
    def blank(compiled: CompiledModel, request: Request, origin: int, values: np.ndarray) -> Record:
        variables, averaged = request.variables(compiled)
        return Record(request, variables, averaged, origin, values, np.zeros((len(values), 1 + 2 * width(averaged))))

    def rows(self, iteration: int) -> int:
        """The draws that a chain has made by then."""
        return max(0, (iteration - self.origin) // self.request.thin)

    def moved_to(self, values: np.ndarray, thin: int, iteration: int) -> Record:
        """A copy in `values` of the draws up to `iteration`, thinned by `thin`, a multiple of the present thinning."""
        step = thin // self.request.thin
        kept = self.values[:, step - 1 : self.rows(iteration) : step]
        values[:, : kept.shape[1]] = kept
        finer = (*self.finer, (iteration, self.request.thin)) if step > 1 else self.finer
        request = replace(self.request, thin=thin)
        return replace(self, request=request, values=values, moments=self.moments.copy(), finer=finer)

    def tape(self, compiled: CompiledModel, chain: int) -> Tape:
        monitor = self.request.monitor(compiled, self.moments[chain])
        if len(monitor.addresses) != self.values.shape[2] or len(self.moments[chain]) != 1 + 2 * width(self.averaged):
            raise ModelError("The saved draws do not have the columns that the model gives.")
        return Tape(monitor, self.values[chain], self.request.thin, self.origin)

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The running means and variances over all chains."""
        counts, (means, squares) = self.moments[:, :1], np.split(self.moments[:, 1:], 2, axis=1)
        with np.errstate(all="ignore"):
            mean = (counts * means).sum(axis=0) / counts.sum()
            return mean, (squares + counts * (means - mean) ** 2).sum(axis=0) / (counts.sum() - 1)
