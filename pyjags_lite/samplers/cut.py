"""Sample the cut distribution: what lies above a `cut()` ignores what lies below it.

One sweep below the cut for each draw above it does not converge to that distribution (Plummer 2015). So each iteration
runs an inner chain below the cut, for long enough to forget where it started. Warm-up measures how long that is.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..diagnostics.mixing import effective_size
from ..errors import ModelError
from ..graph.node_functions import CUT
from ..graph.nodes import Nodes
from ..kernels.emit import Kernel
from ..native.builder import Variable, intrinsic, leave_if, loop, select, when
from ..native.jit import FIRST, STATE, Calls, Driver, Fields
from ..plates.order import RowGraph, in_order, restrict, spread
from ..plates.steps import addresses_of, touching
from ..posterior.density import Posterior
from .update import Mover, Update

_UNTUNED_SWEEPS, _MOST_SWEEPS = 100, 20_000
_WINDOWS, _WINDOW, _RESTARTS, _WATCHED = 2, 40, 3, 200
_MOST_APPROACHES, _MOST_HALVINGS = 500, 30


def has_cuts(posterior: Posterior) -> bool:
    return any(nodes.distribution.name == CUT for nodes in posterior.plates)


def cut_updates(posterior: Posterior, sweep_of: Callable[[Posterior], list[Update]]) -> list[Update]:
    """The updates above every cut, and then a `Cut` for each level below. `sweep_of` plans for part of the model."""
    cuts = [nodes for nodes in posterior.plates if nodes.distribution.name == CUT]
    copies = np.concatenate([nodes.addresses[:, 0] for nodes in cuts])
    sources = np.concatenate([np.broadcast_to(nodes.parameters[0].data, nodes.rows) for nodes in cuts])
    updates: list[Update] = []
    for ready, marked in _levels(posterior, copies, sources):
        part = copy.copy(posterior)
        rows = [(nodes, np.flatnonzero(marked[nodes.addresses].any(axis=1))) for nodes in posterior.plates]
        part.plates = [restrict(nodes, some) for nodes, some in rows if len(some)]
        part.unknowns = posterior.unknowns[marked[posterior.unknowns]]
        sweep = sweep_of(part) if part.plates else []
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
    ordered, left = in_order(space.definitions, space.size), space.marks(graph.unknowns)
    left[copies] = False
    module, of_rows = _modules(posterior, plates, left)
    waiting, ready, levels = np.ones(len(copies), dtype=bool), np.zeros(len(copies), dtype=bool), []
    while True:
        below = space.marks(copies[waiting])
        spread(ordered, below)
        blocked = [labels[touching(x.reads, below, x.rows)] for x, labels in zip(plates, of_rows, strict=True)]
        now = left & ~np.isin(module, np.concatenate(blocked))
        levels.append((ready, now))
        left &= ~now
        if not waiting.any():
            return levels
        unsettled = left | below
        spread(ordered, unsettled)
        ready = waiting & ~unsettled[sources]
        if not ready.any():
            raise _on_both_sides(posterior, plates, below, left & np.isin(module, module[sources[waiting]]), left)
        waiting &= ~ready


def _on_both_sides(
    posterior: Posterior, plates: list[Nodes], below: np.ndarray, above: np.ndarray, left: np.ndarray
) -> ModelError:
    space, above = posterior.space, above if above.any() else left
    readers = [(nodes, np.flatnonzero(touching(nodes.reads, below, nodes.rows))) for nodes in plates]
    parents = space.marks(
        *(addresses_of(touched, rows) for nodes, rows in readers for touched in (*nodes.reads, *nodes.writes))
    )
    spread(in_order(space.definitions, space.size), parents, backwards=True)
    shared = dict.fromkeys(x.variable.name for x in posterior.plates if (parents & above)[x.unknowns].any())
    cut = next(x for x in posterior.plates if x.distribution.name == CUT and below[x.unknowns].any())
    return ModelError(
        f"{cut.relation.span.text} does not separate the model, because its two sides are still tied through "
        f"{', '.join(shared)}. The cut distribution is then not defined.",
        cut.relation.span,
        "Below the cut, use cut() on every unknown that is shared with the part above it.",
    )


@Driver
def _carry(s: Fields) -> Any:
    """Copy the values across the cut, and run the inner chain."""
    work = Variable(s.cost)
    s.compute()
    with loop(s.count) as k:
        s.target[k] = STATE[s.sources[k]]

    def sweep() -> None:
        with loop(s.update_count) as k:
            work.value += s.updates[k](FIRST)

    # If the new values rule out the inner state, they are approached in steps, which let it follow.
    share = Variable(1.0)
    with loop(_MOST_APPROACHES):
        with loop(s.count) as k:
            s.origin[k] = STATE[s.copies[k]]
        share.value = 1.0
        with loop(_MOST_HALVINGS + 1) as halvings:
            share.value = select(halvings == _MOST_HALVINGS, 0.0, share.value)
            with loop(s.count) as k:
                step = share.value * (s.target[k] - s.origin[k])
                step = select(s.whole[k] != 0, intrinsic("floor", step + 0.5), step)
                moved = select(share.value == 1.0, s.target[k], s.origin[k] + step)
                STATE[s.copies[k]] = select(share.value == 0.0, s.origin[k], moved)
            leave_if(abs(s.density()) < math.inf)
            share.value *= 0.5
        leave_if((share.value == 1.0) | (s.update_count == 0))
        sweep()
    with when(share.value != 1.0):
        s.invalid[0] += 1
    with loop(s.sweeps[0]):
        sweep()
    return work.value


@Driver
def _pilot(s: Fields) -> Any:
    with loop(FIRST) as row:
        with loop(s.update_count) as k:
            s.updates[k](1)
        with loop(s.count) as k:
            s.out[row * s.count + k] = STATE[s.watched[k]]
    return 0.0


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
        self._updates: dict[str, Any] = {
            "updates": Calls(x.call for x in self._movers),
            "update_count": len(self._movers),
        }
        own = {"sweeps": np.array([_UNTUNED_SWEEPS]), "invalid": np.zeros(1, dtype=np.int64)}
        compute, density = cut.kernels
        call = _carry(
            compute=compute.call,
            density=density.call,
            cost=float(compute.cost + density.cost),
            count=count,
            sources=np.ascontiguousarray(cut.sources),
            copies=cut.copies,
            target=np.zeros(count),
            origin=np.zeros(count),
            whole=cut.posterior.space.whole[cut.copies].astype(np.int64),
            **self._updates,
            **own,
        )
        inner = {f"{k}.{name}": array for k, mover in enumerate(self._movers) for name, array in mover.saved.items()}
        super().__init__(call, windows=np.zeros(1, dtype=np.int64), **own, **inner)

    @property
    def window(self) -> int | None:
        return _WINDOW if self._movers and self.saved["windows"][0] < _WINDOWS else None

    def describe(self) -> str:
        return f"an inner chain of {self.saved['sweeps'][0]} sweeps" if self._movers else ""

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        for mover in self._movers:
            mover.enter(state, rng)

    def resume(self, state: np.ndarray) -> None:
        for mover in self._movers:
            mover.resume(state)

    def freeze(self) -> None:
        self.saved["invalid"][0] = 0
        for mover in self._movers:
            mover.freeze()

    def learn(self, history: np.ndarray, score: float, state: np.ndarray, rng: np.random.Generator) -> None:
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
            _pilot(out=out, watched=watched, count=len(watched), **self._updates)(state, rng, len(out))
            trace = np.vstack([trace, out])
            settled = trace[len(trace) // 2 :]
            halves = settled.T.reshape(len(watched), 2, -1)
            with np.errstate(invalid="ignore"):  # an unknown may be fixed by the values above the cut
                time = len(settled) / effective_size(halves).min()
            if len(settled) > 30 * time or len(trace) > 10 * _MOST_SWEEPS:
                low, high = np.quantile(settled, [0.05, 0.95], axis=0)
                arrival = np.argmax((trace >= low) & (trace <= high), axis=0).max()
                return math.ceil(2 * arrival + 3 * time)
