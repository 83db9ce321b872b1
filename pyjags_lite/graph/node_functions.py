"""WinBUGS's functions of a node itself, and not only of its value, such as `cut`, `cumulative` and `replicate.post`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import ModelError
from ..expr import Expr, const, exp, minimum, where
from ..library import truncation
from ..library.declare import Distribution, Domain
from ..plates.tensor import Ragged
from ..syntax import ast
from .arguments import bounds_of, distribution_of, parameters_of
from .functionals import FUNCTIONALS
from .hidden import hidden_nodes
from .nodes import Nodes, every
from .references import Value, single_cells
from .variables import Rows

if TYPE_CHECKING:
    from .scope import Scope

CUT = "cut"


def _copy(whole: bool) -> Distribution:
    """A node that adds nothing to the density. It is drawn as its parent's value, and samplers/cut.py keeps it so."""
    support = Domain("a number", whole=whole)
    return Distribution(
        CUT, lambda *_: const(0.0), support, {}, lambda x: x, lambda x: x, lambda x: (x, const(math.inf))
    )


def _cut(scope: Scope, call: ast.Call) -> Value:
    value, space = scope.value(call.arguments[0]), scope.names.space
    if scope.names.hidden is None:
        return value
    tensor = scope.tensor(value).settled()
    addresses = tensor.addresses.copy()
    unknown = ~space.known[addresses]
    if not unknown.any():
        return value
    sources, which = np.unique(addresses[unknown], return_inverse=True)
    whole = bool(space.whole[sources].all())
    copies = hidden_nodes(scope.names, Rows(len(sources)), call, _copy(whole), space.load(sources)).addresses[:, 0]
    space.bound(copies, space.lower[sources], space.upper[sources], whole)
    addresses[unknown] = copies[which]
    return replace(tensor, expr=space.load(addresses))


def _law(scope: Scope, call: ast.Call) -> tuple[Nodes, Expr]:
    """For each row, the distribution of the node that is the first argument, and the second argument."""
    first = call.arguments[0]
    variable, cells = single_cells(scope, first) or (None, np.zeros(0, dtype=np.int64))
    for statement in variable.statements if variable else ():
        assert variable
        if not (isinstance(relation := statement.relation, ast.Stochastic) and hasattr(statement, "cells")):
            continue
        passes, defined = np.full(variable.size, -1), statement.cells.flat()
        passes[defined[1]] = defined[0]
        passes, distribution = passes[cells], distribution_of(scope.names, relation)
        if passes.max() < 0 or distribution.support.rank or distribution.observable:
            continue
        if passes.min() < 0:
            raise Ragged(passes < 0)
        # The node's own relation is where its divisors are checked.
        own = replace(scope, names=replace(scope.names, poles=[]), rows=statement.rows.take(passes))
        bounds = bounds_of(own, relation.bounds if relation.bounds and relation.bounds.kind == "T" else None)
        nodes = Nodes(variable, statement, passes, distribution, parameters_of(own, relation, distribution), *bounds)
        return nodes, scope.scalar(call.arguments[1], f"The second argument of {call.name}")
    raise ModelError(
        f"The first argument of {call.name} must be one scalar stochastic node, and {first.span.text} is not.",
        first.span,
        f"Write {call.name}(y[i], value), where y[i] is defined with ~.",
    )


def _log_density(scope: Scope, call: ast.Call) -> Expr:
    nodes, value = _law(scope, call)
    result = nodes.log_density(value)
    for rule in reversed(nodes.rules(value)):
        result = where(every(rule.holds), result, -math.inf if rule.subject is None else math.nan)
    return result


def _cumulative(scope: Scope, call: ast.Call) -> Expr:
    nodes, value = _law(scope, call)
    distribution, parameters = nodes.distribution, nodes.parameters
    if not truncation.can_truncate(distribution):
        raise ModelError(f"{distribution.name} has no cumulative distribution function.", call.span)
    below = truncation.log_mass(
        distribution, parameters, nodes.lower, value if nodes.upper is None else minimum(value, nodes.upper)
    )
    result = exp(
        below - (truncation.log_mass(distribution, parameters, nodes.lower, nodes.upper) if nodes.bounded else 0.0)
    )
    for rule in nodes.rules():
        result = where(every(rule.holds), result, math.nan)
    return result


def _replicate(scope: Scope, call: ast.Call) -> Expr:
    """A new node with the same distribution and parents."""
    nodes, value = _law(scope, replace(call, arguments=call.arguments * 2))
    if scope.names.hidden is None:
        return value
    twin = hidden_nodes(scope.names, scope.rows, call, nodes.distribution, *nodes.parameters)
    scope.names.hidden[-1] = replace(twin, lower=nodes.lower, upper=nodes.upper)
    return twin.value


# Each with the number of its arguments.
NODE_FUNCTIONS: dict[str, tuple[int, Callable[[Scope, ast.Call], Value]]] = {
    **FUNCTIONALS,
    CUT: (1, _cut),
    "replicate.post": (1, _replicate),
    "post.p.value": (1, lambda scope, call: _replicate(scope, call) < scope.value(call.arguments[0])),
    "cumulative": (2, _cumulative),
    "density": (2, lambda scope, call: exp(_log_density(scope, call))),
    "deviance": (2, lambda scope, call: -2.0 * _log_density(scope, call)),
}
