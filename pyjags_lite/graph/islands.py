"""The areas with no neighbours under NIMBLE's `dcar_normal`, each of which has a flat prior."""

from __future__ import annotations

import numpy as np

from ..expr import column
from ..library import spatial
from .names import Dialect
from .nodes import Nodes


def free(nodes: Nodes) -> np.ndarray:
    """Marks on the nodes' elements that are such areas."""
    if nodes.distribution.name != spatial.car_normal_uncentred.name:
        return np.zeros(nodes.addresses.shape, dtype=bool)
    marks = column(nodes.elements(spatial.islands(*nodes.parameters)), nodes.addresses.size)
    return marks.reshape(nodes.addresses.shape) != 0


def hold_idle(dialect: Dialect, nodes: Nodes, needed: np.ndarray) -> None:
    """One with no observation below it has no posterior. NIMBLE leaves it where it starts, and here that is 0."""
    alone = free(nodes) & nodes.free
    idle = alone & ~needed[nodes.addresses]
    nodes.space.fix(nodes.addresses[idle], 0.0)
    if nodes.distribution.support.structure and (alone & ~idle).any():
        dialect.changes.append(f"the areas of {nodes.variable.name} that have no neighbours are no longer held at 0")
    elif not nodes.distribution.support.structure and idle.any():
        dialect.changes.append(f"the areas of {nodes.variable.name} with no neighbours and no data are now held at 0")
