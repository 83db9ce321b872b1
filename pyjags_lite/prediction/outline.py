"""What a fitted model's text says of its variables, which every prediction from it needs."""

from __future__ import annotations

import numpy as np

from ..graph.build import Graph
from ..graph.references import is_range
from ..syntax import ast
from .axes import SIZE_FUNCTIONS, Axes, walk
from .draft import Draft, above, below, counters, dependence_of, in_shape
from .unseen import responses


class Outline:
    """`data` is all that the model was given or made in its data block, and `given` the part that the user gave.

    `informed` variables are the `responses` and those above them. `leaves` are the responses that are not also states
    or covariates of others, and `recursive` variables are series. `structural` variables decide the length of a
    loop or a range.
    """

    def __init__(self, program: ast.Program, graph: Graph, given: dict[str, np.ndarray]) -> None:
        self.program, self.graph, self.given = program, graph, given
        self.statements = statements = self.draft().statements
        self.data = {name: np.asarray(values) for name, values in graph.names.offered.items()}
        self.data |= {x.name: in_shape(x, x.data) for x in graph.variables.values() if x.drawn and x.data is not None}
        self.shapes = {name: values.shape for name, values in self.data.items()}
        self.shapes |= {x.name: () if x.scalar else x.shape for x in graph.variables.values()}
        self.dependence = dependence_of(statements)
        self.drawn = {
            x.name for x in graph.statements if isinstance(x.relation, ast.Stochastic)
        } & graph.variables.keys()
        varying = {
            x.name for x in graph.variables.values() if x.statements and not graph.space.known[x.addresses].all()
        }
        self.constant = self.shapes.keys() - varying
        self.axes = Axes(statements, self.shapes, self.constant)
        values = dependence_of(statements, self.data)
        self.responses = responses(graph) or {x for x in self.drawn if below(values, [x]) & self.drawn == {x}}
        self.informed = above(values, self.responses)
        flags = {x.variable.name for x in graph.plates if x.distribution.observable}
        later = {x: below(values, [x]) - above(values, [x]) for x in self.responses}
        self.leaves = {x for x in self.responses if later[x].isdisjoint(self.responses - flags)}
        cyclic = {x for x in self.drawn if x in below(values, values.successors(x))}
        self.recursive = {x for x in cyclic if not self.axes.time.isdisjoint(self.axes.of(x))}
        ends = {x.name for r in self.axes.ranges for x in ast.names_in(r.values) if x.name not in counters(r.statement)}
        self.structural = above(dependence_of((x for x in statements if x.name not in self.drawn), self.data), ends)

    def draft(self) -> Draft:
        return Draft.of(self.program, self.graph)

    def sized(self) -> set[str]:
        """The variables whose size the model asks for."""
        roots = [x for s in self.statements for x in (*s.relation.right_side, *(loop.values for loop in s.loops))]
        calls = [x for root in roots for x in walk(root) if isinstance(x, ast.Call) and x.name in SIZE_FUNCTIONS]
        return {name.name for name in ast.names_in(*calls)}


def sizes_in(node: ast.Expression | None) -> list[ast.Expression]:
    """The terms, such as `n` or `max(group)`, that the ends of a range are worked out from."""
    if node is None or isinstance(node, ast.Number):
        return []
    if isinstance(node, ast.Chain) or is_range(node):
        return [size for part in ast.parts(node) for size in sizes_in(part)]
    return [node]
