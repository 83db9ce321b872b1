"""The same model and data with the observations drawn and not seen, whose draws are from the prior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..graph.variables import Statement
from ..scoring.observations import censoring
from ..syntax import ast
from .draft import Draft, above, below, dependence_of, edited, in_shape, with_right_side

_SUMMARIES = {"sum", "mean", "sd", "var", "min", "max"}
_TRICKS = {"dpois": 0.0, "dbern": 1.0}


def responses(graph: Graph) -> set[str]:
    """The variables that hold observations, seen or censored. A bound on a parameter is part of the prior instead."""
    found, observed = censoring(graph), [x for x in graph.plates if x.variable.observed.any()]
    names = {x.variable.name for x in observed if not (x.distribution.observable or x.distribution.improper)}
    names |= {x.variable.name for x in (*(each.nodes for each in found.censored), *found.left_out)}
    flags = {x.variable.name for x in observed if x.distribution.observable}
    computing = [x for x in graph.statements if x.name in flags or isinstance(x.relation, ast.Deterministic)]
    return names | (flags & below(dependence_of(computing), names))


def tricks(graph: Graph) -> list[str]:
    """Warnings on the zeros and ones tricks, which may hold a likelihood or a prior."""

    def is_trick(nodes: Nodes) -> bool:
        seen = nodes.variable.data[nodes.variable.observed] if nodes.variable.data is not None else np.nan
        return nodes.distribution.name == "dloglik" or bool(np.all(seen == _TRICKS.get(nodes.distribution.name)))

    return [
        f"{name} is left out like any observation. If it is a trick that sets a prior or a constraint, so is that."
        for name in dict.fromkeys(x.variable.name for x in graph.with_role(Role.OBSERVED) if is_trick(x))
    ]


def unseen(program: ast.Program, graph: Graph) -> Graph:
    """`graph` without its observations. What the data block made from them, such as a prior's centre, stays."""
    draft, hidden = Draft.of(program, graph), responses(graph)
    bare = {x.statement for x in graph.plates if x.distribution.name == "dloglik"}  # densities with nothing to draw
    draft.prepared = []
    draft.keep(lambda statement: statement not in bare and not draft.transforms_data(statement))
    draft.uncensor(hidden)
    for variable in (graph.variables[name] for name in hidden):
        if variable.data is not None:
            draft.data[variable.name] = in_shape(variable, np.where(variable.related, np.nan, variable.data))
    try:
        prior = draft.build()
    except ModelError:
        prior = _with_design_as_fitted(draft, hidden)
    for nodes in prior.plates:
        if nodes.distribution.improper and nodes.role is Role.SAMPLED and (nodes.lower is None or nodes.upper is None):
            raise ModelError(
                f"{nodes.name(0)} has an improper prior, from which nothing can be drawn.",
                nodes.relation.span,
                "Give it a proper one, such as a wide dnorm.",
            )
    return prior


def _with_design_as_fitted(draft: Draft, hidden: set[str]) -> Graph:
    """Sizes, and totals such as `n[i] <- sum(y[i,])`, that come from the observations are part of the design."""
    graph = dependence_of(draft.model)
    sizes = {name.name for x in draft.model for loop in x.loops for name in ast.names_in(loop.values)}
    design = above(graph, hidden | sizes)

    def fixed(statement: Statement) -> Statement:
        def summary(node: ast.Expression) -> ast.Expression | None:
            if isinstance(node, ast.Call) and node.name in _SUMMARIES:
                return draft.as_fitted(node, statement) if any(x.name in hidden for x in ast.names_in(node)) else None
            return None

        loops = tuple(replace(loop, values=edited(loop.values, summary)) for loop in statement.loops)
        return Statement(
            (with_right_side(statement, summary) if statement.name in design else statement).relation, loops
        )

    draft.model = list(map(fixed, draft.model))
    try:
        return draft.build()
    except ModelError as error:
        hint = "Where the model needs observations as fixed numbers, give it a copy of them under another name."
        raise ModelError(f"The observations cannot be left unseen. {error.message}", error.span, hint) from None
