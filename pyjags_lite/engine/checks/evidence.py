"""What the checks look at: the chains' first and last states, and the saved draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...draws import Draws
from ...graph.nodes import Nodes
from ...plates.steps import Link
from ..compiled_model import CompiledModel
from ..snapshot import Snapshot, state_of

_MOST_DRAWS, _NAMED = 500, 4  # draws of each chain, and nodes in a sentence


class Evidence:
    """`firsts` and `lasts` are each chain's states, in terms of the model's own unknowns. `draws` may have no rows."""

    def __init__(
        self, compiled: CompiledModel, starts: Sequence[Snapshot], ends: Sequence[Snapshot], draws: Draws
    ) -> None:
        self.compiled, self.posterior, self.space = compiled, compiled.posterior.natural, compiled.space
        self.firsts, self.lasts = ([state_of(compiled, x) for x in saved] for saved in (starts, ends))
        self.plans = [compiled.candidates[plan].plan for plan in {end.plan for end in ends}]
        self.draws, self._column = draws, np.full(self.space.size, -1)
        self.thinned = draws.values[:, :: 1 + draws.values.shape[1] // _MOST_DRAWS]
        for saved, part in draws.columns() if draws.values.shape[1] else ():
            if (variable := compiled.graph.variables.get(saved.name)) and variable.placed:
                self._column[variable.addresses[saved.cells]] = np.arange(part.start, part.stop)

    def saved(self, addresses: np.ndarray) -> np.ndarray:
        return self._column[addresses] >= 0

    def values(self, addresses: np.ndarray) -> np.ndarray:
        """Shaped (chains, draws, addresses): the draws if all of these were saved, and else the two states."""
        if self.saved(addresses).all():
            return self.thinned[:, :, self._column[addresses]]
        return np.array([[x[addresses] for x in pair] for pair in zip(self.firsts, self.lasts, strict=True)])

    def density(self, state: np.ndarray, addresses: np.ndarray | int = 0, values: np.ndarray | None = None) -> float:
        """The log density of a state, with any `values` put at the addresses."""
        state = state.copy()
        if values is not None:
            state[addresses] = values
        return self.compiled.analysis.typical.density(state)

    def name(self, address: int) -> str:
        variable, cell = self.compiled.graph.locate(address)  # type: ignore[misc]
        return variable.element(cell)

    def parents(self, *links: Link) -> np.ndarray:
        """The unknowns from which these cells are computed."""
        return self.posterior.unknowns[self.posterior.ancestors(*links)[self.posterior.unknowns]]

    def names(self, addresses: np.ndarray) -> str:
        return some([self.name(x) for x in addresses[: _NAMED + 1]])

    def roots(self) -> list[Nodes]:
        """The plates of continuous shared parameters whose priors are fixed."""
        scalars = (x for x in self.posterior.plates if x.shape is None and not x.distribution.support.whole)
        return [x for x in scalars if not x.reads and (x.rows == 1 or self.posterior.shared[x.unknowns].all())]


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + " and others" * (len(names) > _NAMED)
