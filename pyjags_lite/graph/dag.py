"""A model's graph for networkx: a vertex for each node, or for each variable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from ..draws import element_names
from ..errors import ModelError
from ..plates.steps import Link, addresses_of
from ..syntax import ast
from .build import Graph
from .variables import Statement, Variable

MOST_NODES, MOST_EDGES = 100_000, 2_000_000
_HINT = "Use graph(plates=True), which has one vertex for each variable."


def variable_graph(graph: Graph) -> nx.DiGraph:
    """Vertices have a `kind`, a `label` and their loops as `plates`. Data that only size the loops are left out."""
    found, roles = nx.DiGraph(), {(nodes.variable.name, nodes.role.value) for nodes in graph.plates}
    statements = [x for x in graph.statements if x.rows.count or all(loop.counter for loop in x.loops)]
    for statement in sorted(statements, key=lambda statement: -len(statement.loops)):
        if statement.name not in found:
            kinds = (kind for kind in ("observed", "unknown", "forward") if (statement.name, kind) in roles)
            label = statement.relation.target.span.text
            found.add_node(statement.name, kind=next(kinds, "deterministic"), label=label, plates=_plates(statement))
    for statement in statements:
        for name, label, counters in _parents(statement):
            if name not in found:
                loops = zip((x for x in statement.loops if x.counter), _plates(statement), strict=True)
                plates = tuple(plate for loop, plate in loops if loop.counter in counters)
                found.add_node(name, kind="data", label=label, plates=plates)
            found.add_edge(name, statement.name)
    return found


def _plates(statement: Statement) -> tuple[str, ...]:
    return tuple(f"{loop.counter} in {loop.values.span.text}" for loop in statement.loops if loop.counter)


def _parents(statement: Statement) -> Iterator[tuple[str, str, set[str]]]:
    """Each variable on the right side, as it is written there, with the names in its subscripts."""
    stack, counters = list(statement.relation.right_side), {loop.counter for loop in statement.loops}
    for node in stack:
        match node:
            case ast.Name(name=name) if name not in counters:
                yield name, name, set()
            case ast.Index(base=ast.Name(name=name)):
                yield name, node.span.text, {x.name for x in ast.names_in(*node.subscripts)}
                stack += node.subscripts
            case _:
                stack += ast.parts(node)


def check_size(graph: Graph) -> None:
    count = sum(int(variable.related.sum()) for variable in graph.variables.values())
    if count > MOST_NODES:
        raise ModelError(f"The graph would have {count:,} elements, and the limit is {MOST_NODES:,}.", hint=_HINT)


def _deterministic(graph: Graph) -> Iterator[tuple[Variable, np.ndarray, list[str]]]:
    for statement in graph.statements:
        if isinstance(statement.relation, ast.Deterministic) and statement.rows.count:
            variable, cells = graph.variables[statement.name], statement.cells.flat()[1]
            yield variable, cells, element_names(variable.name, variable.shape, cells)


def node_graph(graph: Graph, unfolded: Graph) -> nx.DiGraph:
    """A vertex for each stochastic node and each deterministic element, with its `kind` and its `variable`.

    Building turns observed parents into constants, so the edges come from `unfolded`: the same model without its
    observations.
    """
    found = nx.DiGraph()
    for nodes in graph.plates:
        found.add_nodes_from(map(nodes.name, range(nodes.rows)), kind=nodes.role.value, variable=nodes.variable.name)
    for variable, _, names in _deterministic(graph):
        found.add_nodes_from(names, kind="deterministic", variable=variable.name)
    space, named, edges = unfolded.space, {}, 0
    for nodes in unfolded.plates:
        for row in range(nodes.rows):
            named.update(dict.fromkeys(nodes.addresses[row].tolist(), nodes.name(row)))
    computed: dict[int, str] = {}
    for variable, cells, names in _deterministic(unfolded):
        computed.update(zip(variable.addresses[cells].tolist(), names, strict=True))
    named.update(computed)

    def read_by(links: Sequence[Link], row: int) -> list[int]:
        return [address for touched in links for address in addresses_of(touched, np.array([row])).tolist()]

    def sources(address: int) -> list[int]:
        owner = space.owner[address]
        return read_by(space.definitions[owner].reads, space.row[address]) if owner >= 0 else []

    def connect(child: str, reads: list[int]) -> None:
        """Look through the hidden cells that hold sums and the results of array functions."""
        nonlocal edges
        seen = set(reads)
        for address in reads:
            if address not in named:
                more = [source for source in dict.fromkeys(sources(address)) if source not in seen]
                seen.update(more)
                reads += more
            elif named[address] in found and child in found:
                found.add_edge(named[address], child)
        if (edges := edges + len(reads)) > MOST_EDGES:
            raise ModelError(f"The graph would have more than {MOST_EDGES:,} edges, which is the limit.", hint=_HINT)

    for nodes in unfolded.plates:
        for row in range(nodes.rows):
            connect(nodes.name(row), read_by(nodes.reads, row))
    for address, name in computed.items():
        connect(name, sources(address))
    return found
