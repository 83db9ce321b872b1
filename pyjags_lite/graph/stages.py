"""The second stage of a two-stage analysis, in which `draws[] ~ dlike.emp(theta)` stands for the first stage's data.

Under a flat prior the first stage's draws follow its likelihood. So `theta` takes one of them, each with a weight in
proportion to its prior density there, which is the target of OpenBUGS's sampler.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..expr import column, const, take
from ..library import DISTRIBUTIONS
from ..library.openbugs import first_stage
from ..plates.tensor import Tensor
from .bounds import record_support
from .hidden import hidden_nodes
from .names import Names
from .nodes import Nodes, Role


def among_draws(names: Names, plates: list[Nodes]) -> list[Nodes]:
    """Define each such `theta` as the draw that a hidden index picks. Its density is then evidence about that index."""
    stages = [nodes for nodes in plates if nodes.distribution is first_stage]
    if not stages:
        return plates
    draws, result, names.hidden = _draws(names, stages, plates), [], []
    for nodes in (nodes for nodes in plates if nodes.distribution is not first_stage):
        counts = np.vectorize(lambda address: len(draws.get(address, ())))(nodes.addresses)
        if len(uneven := np.flatnonzero(np.ptp(counts, axis=1))):
            raise ModelError(
                f"Every element of {nodes.name(uneven[0])} needs a dlike.emp, with the same number of draws.",
                nodes.relation.span,
            )
        for count in np.unique(counts):
            part = nodes.take(np.flatnonzero(counts[:, 0] == count)) if counts.any() else nodes
            result.append(_picked(names, part, stages[0], draws) if count else part)
    hidden, names.hidden = names.hidden, None
    return result + hidden


def _draws(names: Names, stages: list[Nodes], plates: list[Nodes]) -> dict[int, np.ndarray]:
    """For the address of each `theta`, the addresses of its draws."""
    unknown = names.space.marks(*(x.unknowns for x in plates if x.role is Role.SAMPLED))
    draws: dict[int, np.ndarray] = {}
    for nodes in stages:
        theta, span = nodes.parameters[0], nodes.relation.span
        if nodes.role is not Role.OBSERVED:
            raise ModelError(f"The draws {nodes.name(0)} must all be given in the data.", span)
        if theta.op != "load" or not unknown[addresses := column(theta, nodes.rows)].all():
            raise ModelError("The argument of dlike.emp must be an unknown that has its own ~.", span)
        for row, address in enumerate(addresses.tolist()):
            if address in draws:
                raise ModelError(f"{nodes.name(row)} is a second set of draws of one unknown.", span)
            draws[address] = nodes.addresses[row]
    return draws


def _picked(names: Names, nodes: Nodes, stage: Nodes, draws: dict[int, np.ndarray]) -> Nodes:
    """The elements of a multivariate node share their index, since they were drawn together."""
    space, addresses = names.space, nodes.addresses.ravel()
    table = np.array([draws[address] for address in addresses.tolist()])
    values, count = space.values[table], table.shape[1]
    inside = (values >= space.lower[addresses, None]) & (values <= space.upper[addresses, None])
    inside &= ~space.whole[addresses, None] | (values == np.round(values))
    possible = inside.reshape(nodes.rows, -1, count).all(axis=1)
    if len(lost := np.flatnonzero(~possible.any(axis=1))):
        raise ModelError(f"{nodes.name(lost[0])} cannot take the value of any of its draws.", nodes.relation.span)
    weights = Tensor(space, const(possible.ravel() * 1.0), np.full((nodes.rows, 1), count), np.arange(nodes.rows))
    rows = nodes.statement.rows.take(nodes.passes)
    index = hidden_nodes(names, rows, stage.relation.distribution, DISTRIBUTIONS["dcat"], weights.stored())
    record_support(index)
    # What reads theta relies on its range, so even a draw that has no weight must lie in it.
    first = values[np.arange(len(values)), inside.argmax(axis=1), None]
    options = const(np.where(inside, values, first).ravel())
    each = Tensor(space, options, np.full((len(table), 1), count), np.arange(len(table))).stored()
    space.define(
        addresses, each.element(take(index.value, np.arange(nodes.rows).repeat(nodes.addresses.shape[1])) - 1.0)
    )
    return replace(nodes, role=Role.OBSERVED)
