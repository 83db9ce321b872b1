"""Score a run's draws against its observations, for the information criteria."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..draws import Draws
from ..engine import pointwise
from ..engine.monitor import JAGS_DEVIANCE
from ..graph.build import Graph
from ..graph.nodes import Role
from ..results.selection import listed
from ..scoring import units
from ..scoring.factors import FactorGraph
from ..scoring.observations import Scored, censoring, indirect_data, scored
from ..scoring.priors import priors
from ..scoring.scores import Evidence, PlugIn, Scores
from ..scoring.states import latent_states, unfolded
from ..scoring.summation import Summation
from .evidence import marginal_likelihood
from .observed import ObservedVariable
from .plug_in import plug_in

if TYPE_CHECKING:
    from .run import CompletedRun

# A model without these has only plain observations, and printing a loaded fit of it builds nothing.
_INDIRECT = re.compile(r"dinterval|dround|dsum|~\s*sum\b|\b[CI]\s*\(")


class RunScoring:
    """The `Scoring` of a run that the engine made."""

    def __init__(self, run: CompletedRun) -> None:
        self._run = run
        self._observed: dict[str, ObservedVariable] = {}

    @property
    def _graph(self) -> Graph:
        return self._run.compiled.graph

    @property
    def caveats(self) -> dict[str, list[str]] | None:
        """What the line on DIC says, for saving. A loaded fit is not built for it, since that may be refused."""
        known = self._run.caveats or self._run.model.ensemble.recipe.built
        return {"states": self.states, "left_out": self.left_out} if known else None

    @cached_property
    def states(self) -> list[str]:
        if self._run.caveats:
            return self._run.caveats["states"]
        arrays = [x[~np.isnan(x)] for x in self._run.ends[0].values.values() if x.size > 1]
        if not any((x == np.floor(x)).any() for x in arrays):  # so, again, nothing need be built
            return []
        return latent_states(self._graph)

    @property
    def _plain(self) -> bool:
        return not _INDIRECT.search(self._run.model.ensemble.recipe.text)

    @property
    def left_out(self) -> list[str]:
        if self._run.caveats:
            return self._run.caveats["left_out"]
        return [] if self._plain else sorted({x.variable.name for x in censoring(self._graph).left_out})

    @property
    def saves_deviance(self) -> bool:
        as_jags = JAGS_DEVIANCE in self._run.record.request.names
        return not (self._run.defines_deviance or (as_jags and not self._plain and censoring(self._graph).censored))

    def deviance(self) -> np.ndarray:
        return self._run.deviance()

    @cached_property
    def _scored(self) -> list[Scored]:
        with self._graph.space.lock:
            return scored(self._graph)

    def penalty(self) -> float:
        """A model does not say how rows come to be censored, so for such variables the data are the replicate."""
        compiled, censored = self._run.compiled, censoring(self._graph).censored
        names = {x.nodes.variable.name for x in censored}
        whole = [name for name in pointwise.observed_plates(compiled) if name not in names]
        total = float(self._run.penalty(whole).sum())
        if censored:
            formula = pointwise.log_likelihood(compiled, [x for x in self._scored if x.variable.name not in whole])
            for block in self._run.blocks(formula):
                ratio = block - np.roll(block, 1, axis=0)
                total += float((ratio * np.tanh(ratio / 2)).sum()) / (len(block) * self._run.rows)
        return total

    def plug_in(self, fitted: bool) -> PlugIn:
        return plug_in(self._run, fitted)

    def observed(self, name: str) -> ObservedVariable:
        if name not in self._observed:
            self._observed[name] = ObservedVariable(self._run, name)
        return self._observed[name]

    def log_prior(self, names: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
        with self._graph.space.lock:
            plates = priors(self._graph, names)
            formula = pointwise.expressions(self._run.compiled, [(x.log_density(), x.rows) for x in plates])
        totals = np.concatenate([block.sum(axis=2) for block in self._run.blocks(formula)], axis=1)
        return totals, sorted({x.variable.name for x in plates})

    def marginal_likelihood(self) -> Evidence:
        return marginal_likelihood(self._run)

    def scores(self, conditional: bool) -> Scores:
        return self._conditional if conditional or not self.states else self._summed

    @cached_property
    def _conditional(self) -> Scores:
        formula = pointwise.log_likelihood(self._run.compiled, self._scored)
        rows = replace(units.of_nodes(self._scored), doubt=_unscored(self.left_out))
        return Scores(rows, lambda: self._run.blocks(formula))

    def _rebuilt(self, data: Mapping[str, np.ndarray]) -> Graph:
        recipe = self._run.model.ensemble.recipe
        return recipe.load(recipe.data | dict(data)).graph

    @cached_property
    def _summed(self) -> Scores:
        graph = unfolded(self._graph, self.states, self._rebuilt)
        model = FactorGraph(graph, self.states)
        if not len(model.addresses):  # no observation reads a state, as in a mixture of random effects
            return self._conditional
        summation = Summation(model)
        rows, row_of = model.rows()
        rows = replace(rows, doubt=_unscored(model.left_out))
        inputs, columns = self.addresses(graph, summation.inputs), row_of[summation.units]

        def blocks() -> Iterator[np.ndarray]:
            for block in self._run.unknowns(inputs, len(columns)):
                values = summation(block.reshape(block.shape[0] * block.shape[1], -1))
                yield units.added(values, columns).reshape(*block.shape[:2], -1)

        return Scores(rows, blocks)

    def addresses(self, graph: Graph, unknowns: np.ndarray) -> np.ndarray:
        """Where the run's own graph has these unknowns of another."""
        own = np.zeros(graph.space.size, dtype=np.int64)
        for nodes in graph.with_role(Role.SAMPLED):
            own[nodes.addresses] = self._graph.variables[nodes.variable.name].addresses[nodes.cells]
        return own[unknowns]

    def gathered(self, blocks: Iterator[np.ndarray], columns: int) -> Draws:
        return self._run.aligned(self._run.gathered(blocks, columns), ())

    def indirect(self) -> dict[str, np.ndarray]:
        with self._graph.space.lock:
            return indirect_data(self._graph)

    def implied(self, name: str) -> bool:
        """They do if the likelihood at a draw is the same with them left latent."""
        if name not in self.states:
            return False
        totals = []
        blank = self._rebuilt({name: np.full(self._graph.variables[name].shape, np.nan)})
        for graph in (unfolded(self._graph, self.states, self._rebuilt), blank):
            summation = Summation(FactorGraph(graph, self.states))
            totals.append(summation(next(self._run.unknowns(self.addresses(graph, summation.inputs), 1))[:, 0]).sum())
        return bool(np.isclose(totals[0], totals[1], rtol=1e-7))


def _unscored(names: list[str]) -> str:
    return f"the probability of the data on {listed(names)} has no formula, so it is left out" if names else ""
