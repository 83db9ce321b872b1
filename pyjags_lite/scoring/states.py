"""Which of a model's discrete unknowns are latent states, each of its own site or animal, and which are parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..graph.variables import Variable
from ..plates.order import restrict
from ..plates.tables import groups
from .dependence import Dependence, Reader
from .observations import censoring, observations, once_a_graph

Rebuild = Callable[[Mapping[str, np.ndarray]], Graph]  # the same model, with some of its data replaced


@once_a_graph
def latent_states(graph: Graph) -> list[str]:
    """The variables whose unknowns are discrete and are not shared by all the rows that they reach."""
    censored = censoring(graph).censored
    scored_whole = graph.space.marks(*(x.nodes.addresses for x in censored if x.childless))
    discrete = [x for x in graph.with_role(Role.SAMPLED) if x.distribution.support.whole]
    flags = [x for x in graph.with_role(Role.OBSERVED) if x.distribution.observable]
    children = [*observations(graph), *(x.nodes for x in censored), *flags, *discrete]
    found = []
    for variable in dict.fromkeys(x.variable for x in discrete):
        unknowns = np.concatenate([x.unknowns for x in discrete if x.variable is variable])
        if len(unknowns := unknowns[~scored_whole[unknowns]]) and not _shared(variable, unknowns, children):
            found.append(variable.name)
    return sorted(found)


def _shared(variable: Variable, unknowns: np.ndarray, children: list[Nodes]) -> bool:
    """Whether a variable is like a change point or a set of inclusion indicators: the same to each row of a plate."""
    if variable.size == 1:
        return True
    others = [x for x in children if x.variable is not variable or x.role is Role.OBSERVED]
    prints = Dependence(variable.space, [Reader(x.rows, x.reads) for x in others], unknowns).fingerprints()
    plates = [own for own in np.split(prints, np.cumsum([x.rows for x in others])) if own.any()]
    if plates and np.count_nonzero(prints) <= len(unknowns):  # too few rows to judge plate by plate
        plates = [np.concatenate(plates)]
    # A row whose state was seen reads no unknown, and so differs from one whose state was not.
    return all(len(np.unique(own if variable.given.any() else own[own != 0])) == 1 for own in plates)


def unfolded(graph: Graph, names: list[str], rebuild: Rebuild) -> Graph:
    """A graph of its own, in which rows still read those of these states that the data give.

    Building turns data into constants, which would hide that a site's visits belong together once it is known to be
    occupied. So the model is built without the given states, and they are then put back as values.
    """
    bounded = {x.variable.name for x in graph.plates if x.censored}  # the bounds of a value that was seen are ignored
    hidden = [x for name in names if (x := graph.variables[name]).given.any() and name not in bounded]
    try:
        blank = rebuild({x.name: np.full(x.shape, np.nan) for x in hidden})
    except ModelError:  # the given states are needed as data, as the limit of a loop is
        return rebuild({})
    if not hidden:
        return blank
    if not _alike(graph, blank, {x.name for x in hidden}):
        return rebuild({})
    for variable in hidden:
        assert variable.data is not None
        twin = blank.variables[variable.name]
        twin.given, twin.data = variable.given, variable.data
        blank.space.values[twin.addresses[twin.given]] = variable.data[twin.given]
    sampled = blank.space.marks(
        *(blank.variables[x.variable.name].addresses[x.cells] for x in graph.with_role(Role.SAMPLED))
    )
    plates, roles = [], (Role.FORWARD, Role.SAMPLED, Role.OBSERVED)
    for nodes in blank.plates:
        seen = nodes.variable.given[nodes.cells].all(axis=1) | (nodes.role is Role.OBSERVED)
        role = np.where(seen, 2, sampled[nodes.addresses[:, 0]])
        plates += [replace(restrict(nodes, rows), role=roles[role[rows[0]]]) for rows in groups(role)]
    return replace(blank, plates=plates)


def _alike(graph: Graph, blank: Graph, hidden: set[str]) -> bool:
    """Whether hiding those variables' data has changed nothing else, as it might through a data block."""

    def same(one: Variable, other: Variable) -> bool:
        kept = one.name in hidden or one.data is None or other.data is None
        return np.array_equal(one.related, other.related) and (kept or np.array_equal(one.data, other.data, True))  # type: ignore[arg-type]

    return graph.variables.keys() == blank.variables.keys() and all(
        same(x, blank.variables[name]) for name, x in graph.variables.items()
    )
