"""Sample the cut distribution: what lies above a `cut()` ignores what lies below it.

One sweep below the cut for each draw above it does not converge to that distribution (Plummer 2015). So each iteration
runs an inner chain below the cut, for long enough to forget where it started. Warm-up measures how long that is.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..diagnostics.mixing import effective_size
from ..errors import ModelError
from ..graph.node_functions import CUT
from ..graph.nodes import Nodes
from ..kernels.emit import Kernel
from ..native.builder import Value, Variable, intrinsic, leave_if, loop, select, when
from ..native.cells import gather
from ..native.driver import Driver, Fields, Floats, Function, Integers, Number
from ..native.jit import STATE, Calls
from ..plates.order import RowGraph, in_order, restrict, spread
from ..plates.steps import addresses_of, touching
from ..posterior.density import Posterior
from . import options
from .analysis import Analysis
from .gibbs import gibbs_sweep
from .plan import Candidate, Plan
from .update import Declined, Mover, Update

_UNTUNED_SWEEPS, _MOST_SWEEPS = 100, 20_000
_RESTARTS, _WATCHED = 3, 200
_MOST_APPROACHES, _MOST_HALVINGS = 500, 30


def inner_chain(analysis: Analysis) -> Candidate | Declined:
    if not any(nodes.distribution.name == CUT for nodes in analysis.posterior.plates):
        return Declined("the model has no cut()")
    return Candidate(lambda: Plan(_updates(analysis)), sole=True)


def _updates(analysis: Analysis) -> list[Update]:
    """The updates above every cut, and then a `Cut` for each level below."""
    posterior = analysis.posterior
    cuts = [nodes for nodes in posterior.plates if nodes.distribution.name == CUT]
    copies = np.concatenate([nodes.addresses[:, 0] for nodes in cuts])
    sources = np.concatenate([np.broadcast_to(nodes.parameters[0].data, nodes.rows) for nodes in cuts])
    updates: list[Update] = []
    for ready, marked in _levels(posterior, copies, sources):
        part = posterior.without(lambda _: False)
        rows = [(nodes, np.flatnonzero(marked[nodes.addresses].any(axis=1))) for nodes in posterior.plates]
        part.plates = [restrict(nodes, some) for nodes, some in rows if len(some)]
        part.unknowns = posterior.unknowns[marked[posterior.unknowns]]
        sweep = gibbs_sweep(Analysis(part, analysis.sampler)) if part.plates else []
        updates += [Cut(posterior, copies[ready], sources[ready], sweep)] if ready.any() else sweep
    return updates


def _modules(posterior: Posterior, plates: list[Nodes], free: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Labels for the addresses, and for the rows of each plate, equal where some density ties them together."""
    from scipy.sparse import coo_array, csgraph

    space = posterior.space
    needed = space.marks(*(touched for nodes in plates for touched in nodes.reads))
    used = spread(in_order(space.definitions, space.size), needed, backwards=True)
    graph = RowGraph([*plates, *(restrict(step, rows) for step, rows in used)])
    live = graph.reach(free, backwards=False)
    live[: sum(nodes.rows for nodes in plates)] = True
    live[graph.first_address :] &= ~space.known[graph.addresses]
    kept = live[graph.sources] & live[graph.targets]
    links = coo_array((np.ones(kept.sum()), (graph.sources[kept], graph.targets[kept])), (graph.size, graph.size))
    labels, by_address = csgraph.connected_components(links, directed=False)[1], np.full(space.size, -1)
    by_address[graph.addresses] = labels[graph.first_address :]
    return by_address, [labels[first : first + x.rows] for first, x in zip(graph.offsets, plates, strict=False)]


def _levels(posterior: Posterior, copies: np.ndarray, sources: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """In order: which copies can be made, and marks on the unknowns that can be drawn once they are."""
    space, graph = posterior.space, posterior.graph
    plates = [nodes for nodes in graph.informative if nodes.distribution.name != CUT]
    left = space.marks(graph.unknowns)
    left[copies] = False
    module, of_rows = _modules(posterior, plates, left)
    waiting, ready, levels = np.ones(len(copies), dtype=bool), np.zeros(len(copies), dtype=bool), []
    while True:
        below = posterior.descendants(copies[waiting])
        blocked = [labels[touching(x.reads, below, x.rows)] for x, labels in zip(plates, of_rows, strict=True)]
        now = left & ~np.isin(module, np.concatenate(blocked))
        levels.append((ready, now))
        left &= ~now
        if not waiting.any():
            return levels
        ready = waiting & ~posterior.descendants(np.flatnonzero(left | below))[sources]
        if not ready.any():
            raise _on_both_sides(posterior, plates, below, left & np.isin(module, module[sources[waiting]]), left)
        waiting &= ~ready


def _on_both_sides(
    posterior: Posterior, plates: list[Nodes], below: np.ndarray, above: np.ndarray, left: np.ndarray
) -> ModelError:
    above = above if above.any() else left
    readers = [(nodes, np.flatnonzero(touching(nodes.reads, below, nodes.rows))) for nodes in plates]
    parents = posterior.ancestors(
        *(addresses_of(touched, rows) for nodes, rows in readers for touched in (*nodes.reads, *nodes.writes))
    )
    shared = dict.fromkeys(x.variable.name for x in posterior.plates if (parents & above)[x.unknowns].any())
    cut = next(x for x in posterior.plates if x.distribution.name == CUT and below[x.unknowns].any())
    return ModelError(
        f"{cut.relation.span.text} does not separate the model, because its two sides are still tied through "
        f"{', '.join(shared)}. The cut distribution is then not defined.",
        cut.relation.span,
        "Below the cut, use cut() on every unknown that is shared with the part above it.",
    )


@Driver
def _carry(s: _Inner, tuning: Value) -> Value:
    """Copy the values across the cut, and run the inner chain."""
    work = Variable(s.cost)
    s.compute()
    gather(s.target, s.sources)

    def sweep() -> None:
        with s.updates.each() as update:
            work.value += update(tuning)

    # If the new values rule out the inner state, they are approached in steps, which let it follow.
    share = Variable(1.0)
    with loop(_MOST_APPROACHES):
        gather(s.origin, s.copies)
        share.value = 1.0
        with loop(_MOST_HALVINGS + 1) as halvings:
            share.value = select(halvings == _MOST_HALVINGS, 0.0, share.value)
            with loop(s.copies.size) as k:
                step = share.value * (s.target[k] - s.origin[k])
                step = select(s.whole[k] != 0, intrinsic("floor", step + 0.5), step)
                moved = select(share.value == 1.0, s.target[k], s.origin[k] + step)
                STATE[s.copies[k]] = select(share.value == 0.0, s.origin[k], moved)
            leave_if(abs(s.density()) < math.inf)
            share.value *= 0.5
        leave_if((share.value == 1.0) | (s.updates.size == 0))
        sweep()
    with when(share.value != 1.0):
        s.invalid[0] += 1
    with loop(s.sweeps[0]):
        sweep()
    return work.value


@Driver
def _pilot(s: Fields, rows: Value) -> None:
    with loop(rows) as row:
        with s.updates.each() as update:
            update(1)
        gather(s.out + row * s.watched.size, s.watched)


class Cut(Update):
    method = "inner chain"
    reason = "it lies below a cut"

    def __init__(self, posterior: Posterior, copies: np.ndarray, sources: np.ndarray, inner: list[Update]) -> None:
        self.posterior, self.copies, self.sources, self.inner = posterior, copies, sources, inner
        self.addresses = np.concatenate([copies, *(update.addresses for update in inner)])

    def method_of(self, address: int) -> str:
        update = next((update for update in self.inner if address in update.addresses), None)
        return f"{update.method_of(address)} in an inner chain" if update else "copied across the cut"

    @cached_property
    def kernels(self) -> tuple[Kernel, Kernel]:
        """One computes the values above the cut, and the other the density that their copies enter."""
        posterior = self.posterior
        terms = posterior.conditional(posterior.downstream(self.copies)) if self.inner else []
        density = posterior.fuser.arrange([], [term.stage for term in terms])
        return Kernel(posterior.fuser.computing([self.sources])), Kernel(density)

    def mover(self) -> Mover:
        return _Inner(self)


class _Inner(Mover):
    def __init__(self, cut: Cut) -> None:
        self._cut, self._movers, count = cut, [update.mover() for update in cut.inner], len(cut.copies)
        compute, density = cut.kernels
        self.updates: Function = Calls(mover.call for mover in self._movers)
        self.compute: Function = compute.call
        self.density: Function = density.call
        self.cost: Number = compute.cost + density.cost
        self.copies: Integers = cut.copies
        self.sources: Integers = np.ascontiguousarray(cut.sources)
        self.target: Floats = np.zeros(count)
        self.origin: Floats = np.zeros(count)
        self.whole: Integers = cut.posterior.space.whole[cut.copies].astype(np.int64)
        self.sweeps: Integers = np.array([_UNTUNED_SWEEPS])
        self.invalid: Integers = np.zeros(1, dtype=np.int64)
        inner = {f"{k}.{name}": array for k, mover in enumerate(self._movers) for name, array in mover.saved.items()}
        super().__init__(_carry(self), windows=np.zeros(1), sweeps=self.sweeps, invalid=self.invalid, **inner)

    @property
    def window(self) -> int | None:
        return 2 * options.FIRST_WINDOW if self._movers and self.saved["windows"][0] < 2 else None

    def describe(self) -> str:
        return f"an inner chain of {self.saved['sweeps'][0]} sweeps" if self._movers else ""

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        """Restart the inner chain from where it stood under other values above the cut, and see how soon it forgets."""
        self.saved["windows"] += 1
        if not self._movers or not len(history):
            return
        unknowns = self._cut.posterior.unknowns
        inner = np.flatnonzero(np.isin(unknowns, self._cut.addresses[len(self._cut.copies) :]))
        needed = []
        for row in rng.integers(len(history), size=_RESTARTS):
            trial = state.copy()
            trial[unknowns[inner]] = history[row, inner]
            if not abs(self._cut.kernels[1].call(trial)) < math.inf:
                trial = state.copy()
            needed.append(self._sweeps_to_forget(trial, rng.permutation(unknowns[inner])[:_WATCHED], rng))
        self.saved["sweeps"][0] = min(max(needed), _MOST_SWEEPS)

    def _sweeps_to_forget(self, state: np.ndarray, watched: np.ndarray, rng: np.random.Generator) -> int:
        """Twice the sweeps that it takes to arrive, and three autocorrelation times, which leave under 1% of a gap."""
        trace = np.zeros((0, len(watched)))
        while True:
            out = np.empty((max(400, len(trace)), len(watched)))
            _pilot(out=out, watched=watched, updates=self.updates)(state, rng, len(out))
            trace = np.vstack([trace, out])
            settled = trace[len(trace) // 2 :]
            halves = settled.T.reshape(len(watched), 2, -1)
            with np.errstate(invalid="ignore"):  # an unknown may be fixed by the values above the cut
                time = len(settled) / effective_size(halves).min()
            if len(settled) > 30 * time or len(trace) > 10 * _MOST_SWEEPS:
                low, high = np.quantile(settled, [0.05, 0.95], axis=0)
                arrival = np.argmax((trace >= low) & (trace <= high), axis=0).max()
                return math.ceil(2 * arrival + 3 * time)
