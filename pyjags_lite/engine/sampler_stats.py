"""What the samplers counted during a run: faults, divergences, accepted proposals, and dead ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..draws import element_names
from ..graph.nodes import Nodes
from .compiled_model import CompiledModel
from .runaways import dead_ends
from .snapshot import Snapshot


@dataclass(frozen=True)
class Tally:
    """Counts over all chains, by the name of the node."""

    divergences: int = 0
    invalid: dict[str, int] = field(default_factory=dict)
    accepted: dict[str, int] = field(default_factory=dict)
    proposed: dict[str, int] = field(default_factory=dict)
    dead_ends: list[str] = field(default_factory=list)

    def plus(self, compiled: CompiledModel, starts: Sequence[Snapshot], ends: Sequence[Snapshot]) -> Tally:
        """With what happened to chains, whose tuning had ended, between two snapshots of each."""
        divergences, plates = self.divergences, compiled.posterior.plates
        totals = {name: Counter(getattr(self, name)) for name in ("invalid", "accepted", "proposed")}
        for start, end in zip(starts, ends, strict=True):
            totals["invalid"] += end.failures - start.failures
            for number, update in enumerate(compiled.candidates[end.plan].plan.updates):
                before, after = start.of_mover(number), end.of_mover(number)
                divergences += int(np.sum(after.get("divergences", 0) - before.get("divergences", 0)))
                for kind in totals.keys() & after.keys():
                    counts = after[kind] - before[kind]
                    if update.counted is not None:
                        totals[kind].update({x: int(counts[k]) for x, k in _named(plates, update.counted, counts > 0)})
                    elif counts.any():
                        totals[kind][", ".join(_variables_at(plates, update.addresses))] += int(counts.sum())
        invalid, accepted, proposed = map(dict, totals.values())
        return Tally(divergences, invalid, accepted, proposed, dead_ends(compiled, [*starts, *ends]))


def _variables_at(plates: list[Nodes], addresses: np.ndarray) -> list[str]:
    return list(dict.fromkeys(x.variable.name for x in plates if np.isin(x.unknowns, addresses).any()))


def _named(plates: list[Nodes], addresses: np.ndarray, chosen: np.ndarray) -> list[tuple[str, int]]:
    """The chosen addresses' element names, each with its position."""
    found: list[tuple[str, int]] = []
    for variable in dict.fromkeys(nodes.variable for nodes in plates if chosen.any()):
        cells = addresses - variable.addresses[0]
        inside = np.flatnonzero(chosen & (cells >= 0) & (cells < variable.size))
        found += zip(element_names(variable.name, variable.shape, cells[inside]), inside.tolist(), strict=True)
    return found
