"""What the samplers counted during a run: faults, divergences, accepted proposals, and what the checks found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ..draws import Draws, element_names
from ..graph.nodes import Nodes
from .checks.collapses import collapses
from .checks.cut_priors import cut_priors
from .checks.evidence import Evidence
from .checks.labels import labels
from .checks.priors import conflicts, piles
from .checks.runaways import runaways
from .checks.stuck import stuck
from .compiled_model import CompiledModel
from .snapshot import Snapshot


@dataclass(frozen=True)
class Tally:
    """Counts over all chains, by the name of the node, and the checks' findings in words.

    `dead_ends` mean that the run has not converged, `cut_priors` deserve a warning, and `notes` only a mention.
    """

    divergences: int = 0
    invalid: dict[str, int] = field(default_factory=dict)
    accepted: dict[str, int] = field(default_factory=dict)
    proposed: dict[str, int] = field(default_factory=dict)
    dead_ends: list[str] = field(default_factory=list)
    cut_priors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def plus(
        self, compiled: CompiledModel, starts: Sequence[Snapshot], ends: Sequence[Snapshot], draws: Draws
    ) -> Tally:
        """With what happened to chains, whose tuning had ended, between two snapshots of each."""
        divergences, plates = self.divergences, compiled.posterior.plates
        totals = {name: Counter(getattr(self, name)) for name in ("invalid", "accepted", "proposed")}
        undefined, totals["invalid"] = totals["invalid"], Counter()
        for start, end in zip(starts, ends, strict=True):
            undefined += end.failures - start.failures
            for number, update in enumerate(compiled.candidates[end.plan].plan.updates):
                before, after = start.of_mover(number), end.of_mover(number)
                divergences += int(np.sum(after.get("divergences", 0) - before.get("divergences", 0)))
                for kind in totals.keys() & after.keys():
                    counts = after[kind] - before[kind]
                    if update.counted is not None:
                        totals[kind].update({x: int(counts[k]) for x, k in _named(plates, update.counted, counts > 0)})
                    elif counts.any():
                        totals[kind][", ".join(_variables_at(plates, update.addresses))] += int(counts.sum())
        with compiled.lock, np.errstate(all="ignore"):
            evidence = Evidence(compiled, starts, ends, draws)
            dead_ends = list(dict.fromkeys(x for check in (runaways, collapses, stuck) for x in check(evidence)))
            cut = self.cut_priors or cut_priors(evidence, rejected=any(totals["invalid"].values()))
            notes = [] if dead_ends else [x for check in (labels, piles, conflicts) for x in islice(check(evidence), 2)]
        # A valid model's proposals are undefined too, wherever they overflow or leave a prior's support.
        # But a solver's failure may hide a part of the posterior, so those always count.
        invalid = dict(undefined + totals["invalid"] if cut or compiled.posterior.graph.names.dummies else undefined)
        return Tally(divergences, invalid, dict(totals["accepted"]), dict(totals["proposed"]), dead_ends, cut, notes)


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
