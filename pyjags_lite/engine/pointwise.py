"""Quantities of the model as written, worked out afterwards from draws of the unknowns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..draws import Saved
from ..errors import ModelError
from ..expr import Expr
from ..graph.nodes import Nodes
from ..native.cells import RowByRow
from ..plates.steps import Stage
from ..scoring.observations import Scored, by_node, by_variable, guarded, observations
from .compiled_model import CompiledModel
from .monitor import Monitor

_NONE = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Formula:
    """A monitor's columns, as a function of the cells at `inputs`: some unknowns, and then any `extra` cells."""

    compiled: CompiledModel
    monitor: Monitor
    extra: np.ndarray

    @property
    def unknowns(self) -> np.ndarray:
        unknowns = self.compiled.posterior.natural.unknowns
        return unknowns[self.monitor.reads[unknowns]]

    def __call__(self, given: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """For rows of the inputs' values, rows of the columns."""
        monitor, inputs = self.monitor, np.concatenate([self.unknowns, self.extra])
        assert given.shape[1] == len(inputs)
        with self.compiled.lock:
            state = self.compiled.space.state()
        return RowByRow([monitor.kernel.call] if monitor.kernel else [], inputs, monitor.addresses)(given, state, rng)[
            1
        ]


def observed_plates(compiled: CompiledModel) -> dict[str, list[Nodes]]:
    """By variable, in JAGS's order."""
    plates: dict[str, list[Nodes]] = {}
    with compiled.lock:
        for nodes in sorted(observations(compiled.graph), key=lambda nodes: nodes.variable.name):
            plates.setdefault(nodes.variable.name, []).append(nodes)
    return plates


def deviance(compiled: CompiledModel) -> Formula:
    with compiled.lock:  # a monitor takes any name that is not the model's for the deviance
        monitor = Monitor.of_variables(compiled.posterior.natural, (Saved("", (), np.array([0])),))
    return Formula(compiled, monitor, _NONE)


def expressions(compiled: CompiledModel, values: Sequence[tuple[Expr, int]], extra: np.ndarray = _NONE) -> Formula:
    """A column for each row of each expression in turn, which comes with its number of rows."""
    with compiled.lock:
        columns, stages = _stored(compiled, values)
        return Formula(compiled, Monitor.of_cells(compiled.posterior.natural, (), columns, stages), extra)


def _stored(compiled: CompiledModel, values: Sequence[tuple[Expr, int]]) -> tuple[np.ndarray, list[Stage]]:
    cells, fuser = [compiled.space.allocate(rows) for _, rows in values], compiled.posterior.natural.fuser
    stages = [x for at, (value, _) in zip(cells, values, strict=True) for x in fuser.inlined(Stage.storing(at, value))]
    return np.concatenate([_NONE, *cells]), stages


def log_likelihood(compiled: CompiledModel, plates: Sequence[Scored], extra: np.ndarray = _NONE) -> Formula:
    """A column for each of these observations."""
    variables, columns, stages = [], [_NONE], []
    with compiled.lock:
        for own in by_variable(plates):
            saved, order = by_node(own)
            cells, storing = _stored(compiled, [(x.log_probability, x.rows) for x in own])
            stages += storing
            variables.append(saved)
            columns.append(cells[order])
        monitor = Monitor.of_cells(compiled.posterior.natural, tuple(variables), np.concatenate(columns), stages)
    return Formula(compiled, monitor, extra)


def log_densities(compiled: CompiledModel) -> Formula:
    """Of the nodes in JAGS's deviance."""
    with compiled.lock:
        return log_likelihood(compiled, [Scored.of(nodes) for nodes in observations(compiled.graph)])


def log_densities_of_replicates(compiled: CompiledModel, names: Sequence[str]) -> Formula:
    """Of the observed nodes of these variables, at the columns of `replicates` given after the unknowns."""
    scored, extra, space, observed = [], [_NONE], compiled.space, observed_plates(compiled)
    with compiled.lock:
        for plates in (observed[name] for name in names):
            copies = [space.allocate(nodes.cells.size) for nodes in plates]
            for nodes, copy in zip(plates, copies, strict=True):
                value = nodes.shaped(space.load(copy))
                scored.append(
                    Scored(nodes.variable, nodes.cells, guarded(nodes.log_density(value), nodes.rules(value)))
                )
            extra.append(np.concatenate(copies)[_element_order(plates)])
        return log_likelihood(compiled, scored, np.concatenate(extra))


def _element_order(plates: list[Nodes]) -> np.ndarray:
    return np.argsort(np.concatenate([nodes.cells.ravel() for nodes in plates]))


def replicates(compiled: CompiledModel, names: Sequence[str]) -> Formula:
    """New draws of the observed nodes of these variables, each given its parents as they are."""
    variables, columns, stages, observed = [], [_NONE], [], observed_plates(compiled)
    with compiled.lock:
        for name in names:
            plates, variable = observed[name], compiled.graph.variables[name]
            cells = [compiled.space.allocate(nodes.cells.size) for nodes in plates]
            for nodes, target in zip(plates, cells, strict=True):
                if not nodes.drawable:
                    reason = f"{nodes.distribution.name} has no random draw{' within bounds' * nodes.bounded}"
                    raise ModelError(f"{name} cannot be replicated, because {reason}.", nodes.relation.span)
                stages.append(Stage.storing(target, nodes.draw()))
            elements = np.sort(np.concatenate([nodes.cells.ravel() for nodes in plates]))
            variables.append(Saved(name, () if variable.scalar else variable.shape, elements))
            columns.append(np.concatenate(cells)[_element_order(plates)])
        monitor = Monitor.of_cells(compiled.posterior.natural, tuple(variables), np.concatenate(columns), stages)
    return Formula(compiled, monitor, _NONE)
