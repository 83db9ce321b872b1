"""A fitted model's relations and data, in a form that can be edited and built again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

import networkx as nx
import numpy as np

from ..errors import Span
from ..graph.build import Graph, build_graph
from ..graph.layout import inputs
from ..graph.variables import Statement, Variable, statements_of
from ..syntax import ast

Arrays = dict[str, np.ndarray]
Edit = Callable[[ast.Expression], ast.Expression | None]


def edited(node: ast.Expression, edit: Edit) -> ast.Expression:
    """An expression in which `edit` has replaced the outermost parts that it returns something for."""
    if (found := edit(node)) is not None:
        return found
    match node:
        case ast.Index():
            subscripts = tuple(x and edited(x, edit) for x in node.subscripts)
            return replace(node, base=edited(node.base, edit), subscripts=subscripts)
        case ast.Call():
            keywords = tuple((key, edited(x, edit)) for key, x in node.keywords)
            return replace(node, arguments=tuple(edited(x, edit) for x in node.arguments), keywords=keywords)
        case ast.Chain():
            rest = tuple((operator, edited(x, edit)) for operator, x in node.rest)
            return replace(node, first=edited(node.first, edit), rest=rest)
    return node


def with_right_side(statement: Statement, edit: Edit) -> Statement:
    relation = statement.relation
    if isinstance(relation, ast.Deterministic):
        return Statement(replace(relation, value=edited(relation.value, edit)), statement.loops)
    call, ends = edited(relation.distribution, edit), relation.bounds
    assert isinstance(call, ast.Call)
    if ends:
        lower, upper = (x and edited(x, edit) for x in (ends.lower, ends.upper))
        ends = replace(ends, lower=lower, upper=upper)
    return Statement(replace(relation, distribution=call, bounds=ends), statement.loops)


def counters(statement: Statement) -> set[str]:
    return {loop.counter for loop in statement.loops}


def dependence_of(statements: Iterable[Statement], sized: Collection[str] = ()) -> nx.DiGraph:
    """An edge to each variable from those that it reads, other than for the size of those in `sized`."""
    graph = nx.DiGraph()
    for statement in statements:
        graph.add_node(statement.name)
        graph.add_edges_from((name, statement.name) for name in sorted(inputs(statement, sized)))
    return graph


def above(graph: nx.DiGraph, names: Iterable[str]) -> set[str]:
    """These variables and all that they depend on."""
    return below(graph.reverse(copy=False), names)


def below(graph: nx.DiGraph, names: Iterable[str]) -> set[str]:
    """These variables and all that depend on them."""
    found = set(names)
    return found.union(*nx.bfs_layers(graph, [name for name in found if name in graph]))


def in_shape(variable: Variable, values: np.ndarray) -> np.ndarray:
    return values.reshape(() if variable.scalar else variable.shape, order="F")


def _block(statements: Iterable[Statement]) -> tuple[ast.Statement, ...]:
    block = []
    for statement in statements:
        nested: ast.Statement = statement.relation
        for loop in reversed(statement.loops):
            nested = replace(loop, body=(nested,))
        block.append(nested)
    return tuple(block)


@dataclass
class Draft:
    """`original` is the graph of `program` and the fitted data. `prepared` are the relations of its data block.

    `borrowed` gives, for each variable that only stands in for one of the fitted model, that one's name.
    """

    program: ast.Program
    original: Graph
    prepared: list[Statement]
    model: list[Statement]
    data: Arrays
    borrowed: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(program: ast.Program, original: Graph) -> Draft:
        prepared = list(statements_of(program.data))
        return Draft(program, original, prepared, list(original.statements), dict(original.names.offered))

    @property
    def statements(self) -> list[Statement]:
        return [*self.prepared, *self.model]

    def keep(self, wanted: Callable[[Statement], bool]) -> None:
        self.prepared, self.model = list(filter(wanted, self.prepared)), list(filter(wanted, self.model))

    def transforms_data(self, statement: Statement) -> bool:
        """Whether it is the `<-` of elements that also have a `~`, and so computes observations."""
        variable = self.original.variables.get(statement.name)
        if not (variable and isinstance(statement.relation, ast.Deterministic) and hasattr(statement, "cells")):
            return False
        return bool(variable.observed[statement.cells.addresses].any())

    def uncensor(self, names: Collection[str]) -> None:
        """Remove the bounds that say where these variables' observations were censored, which are data too."""
        censored = {x.statement for x in self.original.plates if x.censored and x.variable.name in names}
        for k, statement in enumerate(self.model):
            if statement in censored and isinstance(statement.relation, ast.Stochastic):
                self.model[k] = Statement(replace(statement.relation, bounds=None), statement.loops)

    def as_fitted(self, node: ast.Expression, statement: Statement) -> ast.Expression:
        """An expression of a statement, made to read the fitted values whatever becomes of its variables."""

        def rename(part: ast.Expression) -> ast.Expression | None:
            if not isinstance(part, ast.Name) or part.name in counters(statement):
                return None
            self.borrowed[alias := f"the fitted {part.name}"] = part.name
            return replace(part, name=alias)

        return edited(node, rename)

    def _stand_in(self, alias: str, name: str, span: Span, data: Arrays) -> list[Statement]:
        """Data if the fitted variable is constant, and otherwise nodes that can take any of its values."""
        variable, space = self.original.variables.get(name), self.original.space
        if variable is None or not variable.statements:
            data[alias] = self.original.names.offered[name]
            return []
        cells = variable.addresses
        if space.known[cells].all():
            data[alias] = in_shape(variable, space.values[cells])
            return []
        data.pop(alias, None)
        one, counts = (
            ast.Number(1.0, span=span),
            space.whole[cells].all() and not (space.lower[cells][variable.related] < 0).any(),
        )
        law = ast.Call("dpois", (one,), span=span) if counts else ast.Call("dnorm", (one, one), span=span)
        ends = [ast.Call(":", (one, ast.Number(float(n), span=span)), span=span) for n in variable.shape]
        loops = () if variable.scalar else tuple(ast.Loop(f"#{k}", x, (), span=span) for k, x in enumerate(ends))
        target = ast.Target(alias, tuple(ast.Name(x.counter, span=span) for x in loops) or None, span=span)
        return [Statement(ast.Stochastic(target, law, span=span), loops)]

    def build(self, wanted: Iterable[str] | None = None) -> Graph:
        """The graph, of only what the `wanted` variables depend on if they are given."""
        data, span = dict(self.data), self.original.statements[0].relation.span
        draft = replace(self)
        draft.keep(lambda statement: statement.name not in self.borrowed)
        graph = dependence_of(draft.statements)
        declared = [x for x in self.program.declarations if x.name not in self.borrowed]
        graph.add_edges_from((size.name, x.name) for x in declared for size in ast.names_in(*(x.subscripts or ())))
        needed = set(graph) if wanted is None else above(graph, wanted)
        draft.keep(lambda statement: statement.name in needed)
        for alias in sorted(needed & self.borrowed.keys()):
            draft.model += self._stand_in(alias, self.borrowed[alias], span, data)
        program = ast.Program(
            tuple(x for x in declared if x.name in needed), _block(draft.prepared), _block(draft.model)
        )
        dialect = replace(self.original.names.dialect, intervals=[], shared=[], evidence=[], changes=[])
        return build_graph(program, data, np.random.default_rng(0), dialect)
