"""Quantities of the model as written, worked out afterwards from draws of the unknowns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..draws import Saved
from ..errors import ModelError
from ..graph.nodes import Nodes
from ..native.builder import loop
from ..native.jit import FIRST, STATE, Calls, Driver, Fields
from ..plates.steps import Stage
from ..scoring.observations import Scored, by_node, by_variable, guarded, observations
from ..scoring.tables import set_inputs
from .machine import Machine
from .monitor import DEVIANCE, Monitor

_NONE = np.zeros(0, dtype=np.int64)


@Driver
def _each_row(s: Fields) -> Any:
    with loop(FIRST) as row:
        set_inputs(s, row)
        with loop(s.kernel_count) as k:
            s.kernels[k]()
        with loop(s.columns) as k:
            s.found[row * s.columns + k] = STATE[s.addresses[k]]


@dataclass(frozen=True, eq=False)
class Formula:
    """A monitor's columns, as a function of the cells at `inputs`: some unknowns, and then any `extra` cells."""

    machine: Machine
    monitor: Monitor
    extra: np.ndarray

    @property
    def unknowns(self) -> np.ndarray:
        unknowns = self.machine.posterior.unknowns
        return unknowns[self.monitor.reads[unknowns]]

    def __call__(self, given: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """For rows of the inputs' values, rows of the columns."""
        monitor, inputs = self.monitor, np.concatenate([self.unknowns, self.extra])
        assert given.shape[1] == len(inputs)
        found = np.empty((len(given), len(monitor.addresses)))
        kernels = Calls([monitor.kernel.call] if monitor.kernel else [])
        with self.machine.lock:
            state = self.machine.space.state()
        _each_row(inputs=inputs, input_count=len(inputs), given=np.ascontiguousarray(given), kernels=kernels,
                  kernel_count=len(kernels), addresses=monitor.addresses, columns=len(monitor.addresses),
                  found=found)(state, rng, len(given))  # fmt: skip
        return found


def observed_plates(machine: Machine) -> dict[str, list[Nodes]]:
    """By variable, in JAGS's order."""
    plates: dict[str, list[Nodes]] = {}
    with machine.lock:
        for nodes in sorted(observations(machine.graph), key=lambda nodes: nodes.variable.name):
            plates.setdefault(nodes.variable.name, []).append(nodes)
    return plates


def deviance(machine: Machine) -> Formula:
    if DEVIANCE in machine.graph.variables:  # a monitor takes any name that is not the model's for the deviance
        with machine.lock:
            monitor = Monitor.of_variables(machine.posterior, (Saved("", (), np.array([0])),))
        return Formula(machine, monitor, _NONE)
    return Formula(machine, machine.monitor([DEVIANCE]), _NONE)


def log_likelihood(machine: Machine, plates: Sequence[Scored], extra: np.ndarray = _NONE) -> Formula:
    """A column for each of these observations."""
    variables, columns, stages = [], [_NONE], []
    with machine.lock:
        for own in by_variable(plates):
            saved, order = by_node(own)
            cells = [machine.space.allocate(x.rows) for x in own]
            for plate, target in zip(own, cells, strict=True):
                stages += machine.posterior.fuser.inlined(Stage.storing(target, plate.log_probability))
            variables.append(saved)
            columns.append(np.concatenate(cells)[order])
        monitor = Monitor.of_cells(machine.posterior, tuple(variables), np.concatenate(columns), stages)
    return Formula(machine, monitor, extra)


def log_densities(machine: Machine) -> Formula:
    """Of the nodes in JAGS's deviance."""
    with machine.lock:
        return log_likelihood(machine, [Scored.of(nodes) for nodes in observations(machine.graph)])


def log_densities_of_replicates(machine: Machine, names: Sequence[str]) -> Formula:
    """Of the observed nodes of these variables, at the columns of `replicates` given after the unknowns."""
    scored, extra, space, observed = [], [_NONE], machine.space, observed_plates(machine)
    with machine.lock:
        for plates in (observed[name] for name in names):
            copies = [space.allocate(nodes.cells.size) for nodes in plates]
            for nodes, copy in zip(plates, copies, strict=True):
                value = nodes.shaped(space.load(copy))
                scored.append(
                    Scored(nodes.variable, nodes.cells, guarded(nodes.log_density(value), nodes.rules(value)))
                )
            extra.append(np.concatenate(copies)[_element_order(plates)])
        return log_likelihood(machine, scored, np.concatenate(extra))


def _element_order(plates: list[Nodes]) -> np.ndarray:
    return np.argsort(np.concatenate([nodes.cells.ravel() for nodes in plates]))


def replicates(machine: Machine, names: Sequence[str]) -> Formula:
    """New draws of the observed nodes of these variables, each given its parents as they are."""
    variables, columns, stages, observed = [], [_NONE], [], observed_plates(machine)
    with machine.lock:
        for name in names:
            plates, variable = observed[name], machine.graph.variables[name]
            cells = [machine.space.allocate(nodes.cells.size) for nodes in plates]
            for nodes, target in zip(plates, cells, strict=True):
                if not nodes.drawable:
                    reason = f"{nodes.distribution.name} has no random draw{' within bounds' * nodes.bounded}"
                    raise ModelError(f"{name} cannot be replicated, because {reason}.", nodes.relation.span)
                stages.append(Stage.storing(target, nodes.draw()))
            elements = np.sort(np.concatenate([nodes.cells.ravel() for nodes in plates]))
            variables.append(Saved(name, () if variable.scalar else variable.shape, elements))
            columns.append(np.concatenate(cells)[_element_order(plates)])
        monitor = Monitor.of_cells(machine.posterior, tuple(variables), np.concatenate(columns), stages)
    return Formula(machine, monitor, _NONE)
