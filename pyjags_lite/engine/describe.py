"""Which update each variable has, and why, in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.nodes import Role
from ..samplers.update import Update
from .chain import Chain

_PROBED = 6  # elements of a variable whose method is looked up, within one update


class Samplers(dict[str, str]):
    """A line for each stochastic variable that is not wholly observed. It prints as a table.

    `declined` says why each of the other strategies does not suit the model.
    """

    declined: dict[str, str] = {}

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        lines = [f"{name:{width}}  {words}" for name, words in self.items()] or ["Nothing is unknown."]
        return "\n".join(lines + [f"Not {name}, because {reason}." for name, reason in self.declined.items()])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))


def _methods(update: Update, addresses: np.ndarray) -> list[str]:
    probed = addresses[np.unique(np.linspace(0, len(addresses) - 1, _PROBED).astype(int))]
    return list(dict.fromkeys(update.method_of(int(address)) for address in probed))


def _of_plan(chain: Chain, choice: int) -> dict[str, dict[str, str]]:
    """For each variable, its methods with their reasons."""
    compiled, plan = chain.compiled, chain.compiled.candidates[choice].plan
    movers = chain.movers if choice == chain.contest.plan else []
    found: dict[str, dict[str, str]] = {}
    for number, update in enumerate([*plan.updates, *([plan.postponed] if plan.postponed else [])]):
        claimed, tuned = (
            compiled.space.marks(update.addresses),
            movers[number].describe() if number < len(movers) else "",
        )
        for nodes in compiled.posterior.plates:
            if len(addresses := nodes.unknowns[claimed[nodes.unknowns]]):
                kind = "summed" if nodes.distribution.support.whole else "integrated"
                for method in [tuned] if tuned else _methods(update, addresses):
                    method = f"{kind} out, and drawn by {method} when saved" if update is plan.postponed else method
                    found.setdefault(nodes.variable.name, {})[method] = update.reason
    return found


def samplers_of(chains: Sequence[Chain]) -> Samplers:
    compiled = chains[0].compiled
    lines: dict[str, dict[str, list[int]]] = {}
    others: dict[str, dict[str, None]] = {}
    with compiled.lock:
        for number, chain in enumerate(chains, 1):
            for name, methods in _of_plan(chain, chain.contest.plan).items():
                for method, reason in methods.items():
                    lines.setdefault(name, {}).setdefault(f"{method}, because {reason}", []).append(number)
        for choice in range(len(compiled.candidates)) if chains[0].tuning else ():
            own = _of_plan(chains[0], chains[0].contest.plan)
            for name, methods in _of_plan(chains[0], choice).items():
                others.setdefault(name, {}).update(dict.fromkeys(x for x in methods if x not in own.get(name, ())))
    everywhere = list(range(1, len(chains) + 1))
    for plates, words in (
        (
            compiled.posterior.integrated,
            "integrated out, and drawn when saved, because it is censored and has no child",
        ),
        (compiled.graph.with_role(Role.FORWARD), "drawn forwards, because nothing observed depends on it"),
    ):
        for nodes in plates:
            lines.setdefault(nodes.variable.name, {})[words] = everywhere
    table = Samplers()
    table.declined = compiled.declined if compiled.analysis.open else {}
    for name in sorted(lines):
        parts = [
            words if numbers == everywhere else f"{words} (chain {', '.join(map(str, numbers))})"
            for words, numbers in lines[name].items()
        ]
        table[name] = "; ".join(parts + [f"warm-up may also try {' or '.join(x)}" for x in [others.get(name)] if x])
    return table
