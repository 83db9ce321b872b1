"""Match a table's headings to the model's names where only letter case keeps them apart, and no doubt is left."""

from __future__ import annotations

import networkx as nx

from ..syntax import ast
from .layout import inputs
from .variables import statements_of


def column_names(program: ast.Program) -> set[str]:
    """The names that a column could only be meant for: indexed ones that need data, and the responses.

    A latent `z[i]` or an effect `b[j]` is left out, since a column Z or B may be something else.
    """
    statements = [*statements_of(program.data), *statements_of(program.model)]
    parents = nx.DiGraph((name, x.name) for x in statements for name in inputs(x) if name != x.name)
    drawn = {x.name for x in statements if isinstance(x.relation, ast.Stochastic)}
    stack = [part for x in statements for part in (*x.relation.right_side, *(x.relation.target.subscripts or ()))]
    stack += [loop.values for x in statements for loop in x.loops]
    indexed = set()
    for node in stack:
        stack += ast.parts(node)
        if isinstance(node, ast.Index) and isinstance(node.base, ast.Name):
            indexed.add(node.base.name)
    vectors = {x.name for x in statements if x.relation.target.subscripts} & drawn
    responses = {name for name in vectors if name not in parents or not nx.descendants(parents, name) & drawn}
    return (indexed - {x.name for x in statements}) | responses
