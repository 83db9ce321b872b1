"""Find discrete nodes that never moved, although a probable state lies where only a move of several at once leads."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from ...plates.steps import addresses_of, touching
from ...posterior.constraints import tied_by
from .evidence import Evidence, some

_PROBABLE, _BARRIER = 4.0, 12.0  # falls in log density: to a state that matters, and to one that no chain passes
_MOST_NODES, _MOST_PARTNERS, _SEARCHES = 3, 4, 12


def _still(evidence: Evidence) -> np.ndarray:
    """Discrete unknowns that are updated one at a time and that no chain changed.

    A unit's state that is still while others of its variable move is left out: the data often fix such states.
    """
    posterior, space = evidence.posterior, evidence.space
    joint = [x for plan in evidence.plans for x in plan.updates if x.method == "joint enumeration"]
    together = space.marks(*(x.addresses for x in [*joint, *(plan.postponed for plan in evidence.plans)] if x))
    together |= tied_by(space, evidence.compiled.analysis.equations)
    found = [np.zeros(0, dtype=np.int64)]
    for nodes in (x for x in posterior.plates if x.distribution.support.whole):
        own = nodes.unknowns[(space.lower[nodes.unknowns] < space.upper[nodes.unknowns]) & ~together[nodes.unknowns]]
        still = np.all([a[own] == b[own] for a, b in zip(evidence.firsts, evidence.lasts, strict=True)], axis=0)
        if len(own := own[still if still.all() else still & posterior.shared[own]]):
            found.append(own[~np.ptp(evidence.values(own), axis=1).any(axis=0)])
    return np.concatenate(found)


def _partners(evidence: Evidence, address: int, still: np.ndarray) -> np.ndarray:
    """The other still nodes that have a child in common with this one."""
    below, links = evidence.posterior.descendants(address), []
    for nodes in evidence.posterior.graph.informative:
        rows = np.flatnonzero(touching([*nodes.reads, *nodes.writes], below, nodes.rows))
        links += [addresses_of(x, rows) for x in (*nodes.reads, *nodes.writes)]
    return still[evidence.posterior.ancestors(*links)[still] & (still != address)]


def _others(evidence: Evidence, still: np.ndarray, floor: float) -> Iterator[np.ndarray]:
    """States in which one node has taken a step that is barred to it alone, and others have made up for it."""
    state, space, rng = evidence.lasts[0], evidence.space, np.random.default_rng(0)

    def stepped(origin: np.ndarray, address: int, step: float) -> list[np.ndarray]:
        (moved := origin.copy())[address] += step
        return [moved] if space.lower[address] <= moved[address] <= space.upper[address] else []

    for address in rng.permutation(still)[:_MOST_NODES]:
        partners = rng.permutation(_partners(evidence, address, still))[:_MOST_PARTNERS]
        for moved in (x for step in (1, -1) for x in stepped(state, address, step) if len(partners)):
            if (density := evidence.density(moved)) > floor:
                continue
            yield from (x for partner, step in product(partners, (1, -1)) for x in stepped(moved, partner, step))
            for _ in range(0 if density > -np.inf else _SEARCHES):
                yield evidence.compiled.starter.mended(moved.copy(), still, rng)


def stuck(evidence: Evidence) -> Iterator[str]:
    if len(still := _still(evidence)) < 2:
        return
    state = evidence.lasts[0]
    level = evidence.density(state)
    for other in _others(evidence, still, level - _BARRIER):
        changed = still[other[still] != state[still]]
        if len(changed) < 2 or not evidence.density(other) > level - _PROBABLE:
            continue
        steps = state[changed] + np.sign(other[changed] - state[changed])
        if not any(evidence.density(state, *x) > level - _BARRIER for x in zip(changed, steps, strict=True)):
            values = some([f"{evidence.name(x)} = {other[x]:g}" for x in changed])
            yield (
                f"{evidence.names(changed)} never moved, since they can only change together, yet {values} is probable"
                " too. Write a total with dsum, or compute one of the nodes from the others."
            )
            return
