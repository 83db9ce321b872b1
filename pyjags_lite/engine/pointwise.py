"""Quantities of the model as written, worked out afterwards from draws of the unknowns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..draws import Saved
from ..errors import ModelError
from ..expr import where
from ..graph.nodes import Nodes, every
from ..native.builder import loop
from ..native.jit import FIRST, STATE, Calls, Driver, Fields
from ..plates.steps import Stage
from .machine import Machine
from .monitor import DEVIANCE, Monitor, observations

_NONE = np.zeros(0, dtype=np.int64)


@Driver
def _each_row(s: Fields) -> Any:
    with loop(FIRST) as row:
        with loop(s.width) as k:
            STATE[s.inputs[k]] = s.given[row * s.width + k]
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
        _each_row(inputs=inputs, width=len(inputs), given=np.ascontiguousarray(given), kernels=kernels,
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


def _by_node(plates: list[Nodes]) -> tuple[Saved, np.ndarray]:
    """A column for each node, and the order that puts the plates' rows in it. `Y[i,1:3]` is called `Y[i]`."""
    variable = plates[0].variable
    first, last = (
        np.array(np.unravel_index(np.concatenate([x.cells[:, end] for x in plates]), variable.shape, order="F"))
        for end in (0, -1)
    )
    kept = (first == last).all(axis=1) | (first != first[:, :1]).any(axis=1)
    shape = tuple(extent for extent, keep in zip(variable.shape, kept, strict=True) if keep)
    cells = np.ravel_multi_index(tuple(first[kept]), shape, order="F") if shape else np.zeros(1, dtype=np.int64)
    order = np.argsort(cells)
    return Saved(variable.name, () if variable.scalar else shape, cells[order]), order


def log_likelihood(machine: Machine, of_replicates: bool = False) -> Formula:
    """Each observed node's log density: at its data, or at the columns of `replicates` given after the unknowns."""
    variables, columns, stages, extra, space = [], [_NONE], [], [_NONE], machine.space
    with machine.lock:
        for plates in observed_plates(machine).values():
            saved, order = _by_node(plates)
            cells = [space.allocate(nodes.rows) for nodes in plates]
            copies = [space.allocate(nodes.cells.size * of_replicates) for nodes in plates]
            for nodes, target, copy in zip(plates, cells, copies, strict=True):
                value = nodes.shaped(space.load(copy)) if of_replicates else None
                density = nodes.log_density(value)
                for rule in nodes.rules(value) if of_replicates else ():
                    density = where(every(rule.holds), density, -math.inf)
                stages += machine.posterior.fuser.inlined(Stage.storing(target, density))
            variables.append(saved)
            columns.append(np.concatenate(cells)[order])
            extra += [np.concatenate(copies)[_element_order(plates)]] if of_replicates else []
        monitor = Monitor.of_cells(machine.posterior, tuple(variables), np.concatenate(columns), stages)
    return Formula(machine, monitor, np.concatenate(extra))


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
