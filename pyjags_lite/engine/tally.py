"""What the samplers counted during a run: faults, divergences, accepted proposals, and dead ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..draws import element_names
from ..graph.build import Graph
from ..samplers.single_site.sweep import RANDOM_WALK, Baseline
from .dead_ends import dead_ends
from .machine import Machine
from .snapshot import Snapshot


@dataclass(frozen=True)
class Tally:
    """Counts over all chains, by the name of the node."""

    divergences: int = 0
    invalid: dict[str, int] = field(default_factory=dict)
    accepted: dict[str, int] = field(default_factory=dict)
    proposed: dict[str, int] = field(default_factory=dict)
    dead_ends: list[str] = field(default_factory=list)

    def plus(self, machine: Machine, starts: Sequence[Snapshot], ends: Sequence[Snapshot]) -> Tally:
        """With what happened to chains, whose tuning had ended, between two snapshots of each."""
        graph, divergences = machine.graph, self.divergences
        invalid, accepted, proposed = Counter(self.invalid), Counter(self.accepted), Counter(self.proposed)
        for start, end in zip(starts, ends, strict=True):
            invalid += end.failures - start.failures
            for number, update in enumerate(machine.candidates[end.choice].plan.updates):
                before, after = start.of_mover(number), end.of_mover(number)
                counts = {
                    name: after[name] - before[name] if name in after else np.zeros(1, dtype=np.int64)
                    for name in ("invalid", "divergences", "accepted", "proposed")
                }
                divergences += int(counts["divergences"].sum())
                if not isinstance(update, Baseline):
                    if counts["invalid"].any():
                        invalid[", ".join(_variables_at(graph, update.addresses))] += int(counts["invalid"].sum())
                    continue
                moved = update.lines.cells.addresses[update.lines.cells.starts]
                for name, move in _named(graph, moved, counts["invalid"] > 0):
                    invalid[name] += int(counts["invalid"][move])
                for name, move in _named(graph, moved, update.methods == RANDOM_WALK):
                    accepted[name] += int(counts["accepted"][move])
                    proposed[name] += int(counts["proposed"][0])
        return Tally(divergences, dict(invalid), dict(accepted), dict(proposed), dead_ends(machine, [*starts, *ends]))


def _variables_at(graph: Graph, addresses: np.ndarray) -> list[str]:
    return list(dict.fromkeys(x.variable.name for x in graph.plates if np.isin(x.unknowns, addresses).any()))


def _named(graph: Graph, addresses: np.ndarray, chosen: np.ndarray) -> list[tuple[str, int]]:
    """The chosen addresses' element names, each with its position."""
    found: list[tuple[str, int]] = []
    for variable in dict.fromkeys(nodes.variable for nodes in graph.plates if chosen.any()):
        cells = addresses - variable.addresses[0]
        inside = np.flatnonzero(chosen & (cells >= 0) & (cells < variable.size))
        found += zip(element_names(variable.name, variable.shape, cells[inside]), inside.tolist(), strict=True)
    return found
