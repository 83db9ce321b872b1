"""Turn each relation into definitions or into a plate of stochastic nodes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..errors import ModelError, did_you_mean
from ..expr import TINY, Expr, column, const, take
from ..library import DISTRIBUTIONS, LINKS, truncation
from ..library.declare import Argument, Distribution
from ..plates.tables import expand
from ..plates.tensor import Tensor, by_shape
from ..syntax import ast
from .nodes import Nodes, Role
from .scope import Names, Scope, Value, at, differing, others, without_ones
from .variables import Statement, Variable, shape_words


def measure(names: Names, statement: Statement) -> np.ndarray:
    """The dimensions of a statement's right side, with no extents of 1."""
    scope, relation = Scope(replace(names, indices=[]), statement.rows), statement.relation
    if isinstance(relation, ast.Deterministic):
        value = scope.value(relation.value)
    elif (distribution := _distribution(names, relation)).observable:
        value = scope.value(relation.distribution)
    elif distribution.support.rank:
        with at(relation.distribution.span, distribution.name):
            value = distribution.typical(*_parameters(scope, relation, distribution))
    else:
        value = const(0.0)
    tensor = scope.tensor(value)
    return without_ones(tensor.dims[tensor.which])


def build(names: Names, statement: Statement) -> list[Nodes]:
    if not statement.rows.count:
        return []
    variable, scope, relation = names.variables[statement.name], Scope(names, statement.rows), statement.relation
    passes = np.flatnonzero(statement.cells.counts)
    if isinstance(relation, ast.Deterministic):
        _define(scope, variable, statement, passes, relation.value, relation.link)
        return []
    distribution = _distribution(names, relation)
    observed = ~statement.cells.any(~variable.given)
    if distribution.observable:
        _define(scope, variable, statement, passes[~observed[passes]], relation.distribution)
        passes = passes[observed[passes]]
    plates: list[Nodes] = []
    for role, rows in ((Role.OBSERVED, passes[observed[passes]]), (Role.SAMPLED, passes[~observed[passes]])):
        if len(rows):
            with at(relation.distribution.span, relation.distribution.name):
                plates += by_shape(rows, lambda some: _nodes(scope.take(some), variable, statement, some, role))  # noqa: B023
    return plates


def _check_fit(scope: Scope, statement: Statement, passes: np.ndarray, value: Tensor, right: str) -> None:
    left, dims = statement.dims[passes], value.dims[value.which]
    if len(bad := np.flatnonzero(differing(left, dims))):
        sizes = [shape_words(without_ones(x[bad[:1]])[0]) for x in (left, dims)]
        target = statement.relation.target.span
        raise ModelError(f"{target.text} has {sizes[0]}, but {right} has {sizes[1]}{scope.rows.where(bad[0])}.", target)


def _define(scope: Scope, variable: Variable, statement: Statement, passes: np.ndarray, node: ast.Expression,
            link: str | None = None) -> None:  # fmt: skip
    span = statement.relation.target.span
    if link is not None and link not in LINKS:
        hint = did_you_mean(link, LINKS) or f"The link functions are {', '.join(LINKS)}."
        raise ModelError(
            f"{link} is not a link function, so it cannot stand on the left.", statement.relation.span, hint
        )

    def define(rows: np.ndarray) -> None:
        value = scope.take(rows).value(node)
        owner, cells = statement.cells.take(rows).flat()
        if len(bad := np.flatnonzero(variable.given[cells])):
            raise ModelError(f"{variable.element(cells[bad[0]])} is given in the data, but the model computes it with <-."
                             f"{others(len(bad))}", span, f"Remove {variable.name} from the data, or remove this relation.")  # fmt: skip
        if isinstance(value, Tensor):
            _check_fit(scope.take(rows), statement, rows, value, node.span.text)
            value = value.separate().expr
        elif len(cells) > len(rows):
            value = take(value, owner)
        variable.space.define(variable.addresses[cells], LINKS[link](value) if link else value)

    if len(passes):
        list(by_shape(passes, define))


def check_constants(names: Names, statement: Statement) -> None:
    """A deterministic node that the data alone make undefined is a fault now, whoever reads it."""
    if not statement.rows.count or not isinstance(relation := statement.relation, ast.Deterministic):
        return
    variable = names.variables[statement.name]
    addresses = variable.addresses[statement.cells.addresses]
    if len(bad := np.flatnonzero(names.space.known[addresses] & np.isnan(names.space.values[addresses]))):
        row = expand(statement.cells.counts)[0][bad[0]]
        causes = Scope(names, statement.rows).causes(relation.value, row)
        raise ModelError(f"{variable.element(statement.cells.addresses[bad[0]])} is undefined: {relation.value.span.text} divides "
                         f"by 0, or gives a function an argument outside its domain.{causes}{others(len(bad))}",
                         relation.value.span)  # fmt: skip


def _distribution(names: Names, relation: ast.Stochastic) -> Distribution:
    call = relation.distribution
    if call.name not in DISTRIBUTIONS:
        raise ModelError(
            f"There is no distribution called {call.name}.", call.span, did_you_mean(call.name, DISTRIBUTIONS)
        )
    if DISTRIBUTIONS[call.name].winbugs:
        names.dialect.allow(call.span, f"the distribution {call.name}")
    return DISTRIBUTIONS[call.name]


def _parameters(scope: Scope, relation: ast.Stochastic, distribution: Distribution) -> tuple[Argument, ...]:
    call = relation.distribution
    if distribution.observable:
        scope.value(call)  # checks the arguments
        return tuple(scope.tensor(scope.value(argument)) for argument in call.arguments)
    named = {}
    for keyword, node in call.keywords:
        if keyword not in distribution.keywords and keyword not in distribution.parameters:
            known = ", ".join(dict.fromkeys([*distribution.parameters, *distribution.keywords]))
            raise ModelError(f"{call.name} has no argument called {keyword}.", node.span, f"It has {known}.")
        name, convert = distribution.keywords.get(keyword, (keyword, None))
        named[name] = (node, convert)
    unnamed = [name for name in distribution.parameters if name not in named]
    if len(unnamed) != len(call.arguments) or len(named) < len(call.keywords):
        raise ModelError(f"{call.name} takes {len(distribution.parameters)} argument(s), ({', '.join(distribution.parameters)}), "
                         f"but is given {len(call.arguments) + len(call.keywords)}.", call.span)  # fmt: skip
    named |= {name: (node, None) for name, node in zip(unnamed, call.arguments, strict=True)}
    values = []
    for name, domain in distribution.parameters.items():
        node, convert = named[name]
        value: Value
        if domain.rank:
            weights = distribution.support.whole and not distribution.support.rank and domain.lower == 0
            value = scope.tensor(scope.value(node, 0.0 if weights else None))
        else:
            value = scope.scalar(node, f"The {name} of {call.name}")
        values.append(convert(value) if convert else value)
    return tuple(values)


def _nodes(scope: Scope, variable: Variable, statement: Statement, passes: np.ndarray, role: Role) -> Nodes:
    relation = statement.relation
    assert isinstance(relation, ast.Stochastic)
    distribution = _distribution(scope.names, relation)
    parameters = tuple(x.stored() if isinstance(x, Tensor) else x for x in _parameters(scope, relation, distribution))
    nodes = Nodes(variable, statement, passes, distribution, parameters, role=role)
    distribution.parameter_rules(*parameters)  # checks their shapes
    if distribution.observable or distribution.support.rank:
        like = scope.tensor(
            scope.value(relation.distribution) if distribution.observable else distribution.typical(*parameters)
        )
        _check_fit(scope, statement, passes, like, f"a value of {relation.distribution.span.text}")
        if distribution.support.rank or (like.sizes > 1).any():
            nodes = replace(nodes, shape=like.shape)
    elif (statement.cells.counts[passes] > 1).any():
        raise ModelError(f"{distribution.name} gives one number, but {relation.target.span.text} has "
                         f"{shape_words([statement.cells.counts[passes].max()])}.", relation.target.span,
                         f"Write a loop: for (i in ...) {{ {variable.name}[i] ~ {distribution.name}(...) }}")  # fmt: skip
    if relation.bounds:
        nodes = _restricted(scope, nodes, relation.bounds)
    if nodes.shape is not None:
        nodes.log_density()  # finds ragged rows now, while they can still be split
    if role is Role.SAMPLED:
        _record_support(nodes)
    return nodes


def _restricted(scope: Scope, nodes: Nodes, bounds: ast.Bounds) -> Nodes:
    lower, upper = (None if end is None else scope.scalar(end, "A bound") for end in (bounds.lower, bounds.upper))
    fixed = not nodes.reads
    censored = bounds.kind == "C" or (bounds.kind == "I" and not fixed)
    if censored:
        hint = "In JAGS, T(,) truncates and dinterval censors."
        scope.names.dialect.allow(bounds.span, f"censoring with {bounds.kind}(,)", hint)
    nodes = replace(nodes, lower=lower, upper=upper, censored=censored)
    if nodes.bounded and nodes.reads and not censored and not truncation.can_truncate(nodes.distribution):
        raise ModelError(f"{nodes.distribution.name} can be truncated only when its parameters and bounds are fixed, "
                         "because the probability inside the bounds has no formula.", bounds.span)  # fmt: skip
    return nodes


def restrict_support(nodes: Nodes, addresses: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> None:
    """Narrow the fixed range of unknowns. Continuous ones stay strictly inside it."""
    space, whole = nodes.space, nodes.distribution.support.whole
    if whole:
        lower, upper = np.ceil(lower), np.floor(upper)
    else:
        lower = np.where(lower == 0, TINY, np.nextafter(lower, math.inf))
        upper = np.where(upper == 0, -TINY, np.nextafter(upper, -math.inf))
    biggest = np.finfo(float).max
    lower, upper = (
        np.fmax(np.fmax(lower, -biggest), space.lower[addresses]),
        np.fmin(np.fmin(upper, biggest), space.upper[addresses]),
    )
    space.bound(addresses, lower, upper, whole)


def _record_support(nodes: Nodes) -> None:
    """Samplers keep unknowns inside these fixed bounds, so expressions may be simplified by them."""
    space, addresses = nodes.space, nodes.addresses
    if nodes.distribution.support.structure == "simplex" and (weights := nodes.parameters[0].separate()).expr.op in (
        "const",
        "load",
    ):
        cells = weights.addresses
        space.fix(
            addresses.ravel()[
                space.known[cells] & (space.values[cells] == 0) & ~nodes.variable.given[nodes.cells.ravel()]
            ],
            0.0,
        )
    if nodes.distribution.support.structure == "simplex":
        space.probability_vectors |= {int(vector[0]): vector for vector in addresses}
    free = ~space.known[addresses]

    def fixed(end: Expr, otherwise: float) -> np.ndarray:
        values = (
            column(end, nodes.rows)
            if end.constant
            else np.full(nodes.rows, 0.0 if abs(otherwise) == TINY else otherwise)
        )
        return np.broadcast_to(values[:, None], addresses.shape)[free]

    lower, upper = nodes.ends()
    restrict_support(nodes, addresses[free], fixed(lower, lower.lower), fixed(upper, upper.upper))
