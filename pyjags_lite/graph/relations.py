"""Turn each relation into definitions or into a plate of stochastic nodes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ModelError, did_you_mean
from ..expr import Expr, column, const, take
from ..library import LINKS, standard_call
from ..library.kriging import PREDICTIONS
from ..library.winbugs import FRACTIONAL
from ..plates.tables import expand
from ..plates.tensor import Tensor, by_shape
from ..syntax import ast
from .arguments import distribution_of, parameters_of
from .bounds import record_support, restricted
from .causes import causes
from .constructions import CONSTRUCTIONS
from .kriging import as_normal
from .meanings import for_observed
from .names import Names
from .nodes import Nodes, Role
from .scope import Scope
from .subscripts import differing, without_ones
from .variables import Statement, Variable
from .words import at, others, shape_words


def measure(names: Names, statement: Statement) -> np.ndarray:
    """The dimensions of a statement's right side, with no extents of 1."""
    scope, relation = Scope(names.on_trial(), statement.rows), statement.relation

    def dimensions(passes: np.ndarray) -> np.ndarray:
        some = scope.take(passes)
        if isinstance(relation, ast.Deterministic):
            value = some.value(relation.value)
        elif (distribution := distribution_of(names, relation)).observable:
            value = some.value(standard_call(relation.distribution))
        elif distribution.support.rank:
            with at(relation.distribution.span, distribution.name):
                value = distribution.typical(*parameters_of(some, relation, distribution))
        else:
            value = const(0.0)
        tensor = some.tensor(value)
        return without_ones(tensor.dims[tensor.which]).max(axis=0)

    return max(by_shape(np.arange(statement.rows.count), dimensions), key=np.prod)


def build(names: Names, statement: Statement) -> list[Nodes]:
    if not statement.rows.count:
        return []
    variable, scope, relation = names.variables[statement.name], Scope(names, statement.rows), statement.relation
    passes = np.flatnonzero(statement.cells.counts)
    if isinstance(relation, ast.Deterministic):
        _define(scope, statement, passes, relation.value, relation.link)
        return []
    distribution = distribution_of(names, relation)
    observed = ~statement.cells.any(~variable.given)
    if distribution.observable:
        _define(scope, statement, passes[~observed[passes]], standard_call(relation.distribution))
        passes = passes[observed[passes]]

    def nodes_of(rows: np.ndarray) -> Nodes:
        return _nodes(scope.take(rows), statement, rows, Role.OBSERVED if observed[rows[0]] else Role.SAMPLED)

    plates: list[Nodes] = []
    with at(relation.distribution.span, relation.distribution.name):
        for rows in (passes[observed[passes]], passes[~observed[passes]]):
            plates += by_shape(rows, nodes_of) if len(rows) else []
    if construct := CONSTRUCTIONS.get(distribution.support.structure):
        for nodes in (x for x in plates if x.role is Role.SAMPLED):
            construct(names, nodes)
        return [x for x in plates if x.role is Role.OBSERVED]
    return plates


def _check_fit(scope: Scope, statement: Statement, passes: np.ndarray, value: Tensor, right: str) -> None:
    left, dims = statement.dims[passes], value.dims[value.which]
    if len(bad := np.flatnonzero(differing(left, dims))):
        sizes = [shape_words(without_ones(x[bad[:1]])[0]) for x in (left, dims)]
        target = statement.relation.target.span
        raise ModelError(f"{target.text} has {sizes[0]}, but {right} has {sizes[1]}{scope.rows.where(bad[0])}.", target)


def _define(
    scope: Scope, statement: Statement, passes: np.ndarray, node: ast.Expression, link: str | None = None
) -> None:
    variable = scope.names.variables[statement.name]
    if link is not None and link not in LINKS:
        hint = did_you_mean(link, LINKS) or f"The link functions are {', '.join(LINKS)}."
        raise ModelError(
            f"{link} is not a link function, so it cannot stand on the left.", statement.relation.span, hint
        )

    def define(rows: np.ndarray) -> None:
        value = scope.take(rows).value(node)
        owner, cells = statement.cells.take(rows).flat()
        if isinstance(value, Tensor):
            _check_fit(scope.take(rows), statement, rows, value, node.span.text)
            value = value.separate().expr
        elif len(cells) > len(rows):
            value = take(value, owner)
        value = LINKS[link](value) if link else value
        if variable.given[cells].any():
            _give_way(variable, statement, cells, value)
        variable.space.define(variable.addresses[cells], value)

    if len(passes):
        list(by_shape(passes, define))


def _give_way(variable: Variable, statement: Statement, cells: np.ndarray, value: Expr) -> None:
    """Computed cells cannot be data, except among observations, where data that agree with them say nothing more."""
    assert variable.data is not None
    clash, span = variable.given[cells], statement.relation.target.span
    if isinstance(statement.relation, ast.Stochastic):
        raise ModelError(
            f"{variable.element(cells[clash][0])} is observed, but the rest of {span.text} is missing (NA).",
            span,
            "Write a relation for each element, in a loop.",
        )
    if statement.relation.value.span == span:
        link = f"{statement.relation.link}({span.text})"
        raise ModelError(
            f"{link} cannot stand on the left of ~, since {variable.element(cells[clash][0])} is given in the data.",
            span,
            f"Transform the data first: define z <- {link}, with the same indices, and write z ~ ...",
        )
    if variable.drawn and value.constant:
        clash &= column(value, len(cells)) != variable.data[cells]
    if clash.any():
        raise ModelError(
            f"{variable.element(cells[clash][0])} is given in the data, but the model computes it with <-."
            f"{others(clash.sum())}",
            span,
            f"Write NA in the cells of {variable.name} that this relation computes, and keep the rest."
            if variable.drawn
            else f"Remove {variable.name} from the data, or remove this relation.",
        )
    variable.data = variable.data.copy()
    variable.data[cells], variable.given[cells] = np.nan, False


def check_constants(names: Names, statement: Statement) -> None:
    """A deterministic node that the data alone make undefined is a fault now, whoever reads it."""
    if not statement.rows.count or not isinstance(relation := statement.relation, ast.Deterministic):
        return
    variable = names.variables[statement.name]
    addresses = variable.addresses[statement.cells.addresses]
    if len(bad := np.flatnonzero(names.space.known[addresses] & np.isnan(names.space.values[addresses]))):
        data = causes(Scope(names, statement.rows), relation.value, expand(statement.cells.counts)[0][bad[0]])
        raise ModelError(
            f"{variable.element(statement.cells.addresses[bad[0]])} is undefined: {relation.value.span.text} divides "
            f"by 0, or gives a function an argument outside its domain.{data}{others(len(bad))}",
            relation.value.span,
        )


def _nodes(scope: Scope, statement: Statement, passes: np.ndarray, role: Role) -> Nodes:
    variable, relation = scope.names.variables[statement.name], statement.relation
    assert isinstance(relation, ast.Stochastic)
    distribution = distribution_of(scope.names, relation)
    parameters = tuple(x.stored() if isinstance(x, Tensor) else x for x in parameters_of(scope, relation, distribution))
    if distribution.name in PREDICTIONS:
        distribution.parameter_rules(*parameters)
        distribution, parameters = as_normal(scope, relation.distribution, distribution, parameters)
    nodes = Nodes(variable, statement, passes, distribution, parameters, role=role)
    if role is Role.OBSERVED and distribution.name in FRACTIONAL:
        counts = (nodes.value, *parameters[1:])
        nodes = replace(nodes, distribution=for_observed(scope.names.dialect, distribution, *counts))
    distribution.parameter_rules(*parameters)  # checks their shapes
    if distribution.observable or distribution.support.rank:
        like = scope.tensor(
            scope.value(standard_call(relation.distribution))
            if distribution.observable
            else distribution.typical(*parameters)
        )
        _check_fit(scope, statement, passes, like, f"a value of {relation.distribution.span.text}")
        if distribution.support.rank or (like.sizes > 1).any():
            nodes = replace(nodes, shape=like.shape)
    elif (most := statement.cells.counts[passes].max()) > 1:
        raise ModelError(
            f"{distribution.name} gives one number, but {relation.target.span.text} has {shape_words([most])}.",
            relation.target.span,
            f"Write a loop: for (i in ...) {{ {variable.name}[i] ~ {distribution.name}(...) }}"
            + f"\nOr, if {variable.name} is to be estimated, leave it out of the data." * (variable.data is not None),
        )
    if relation.bounds:
        nodes = restricted(scope, nodes, relation.bounds)
    if nodes.shape is not None:
        nodes.log_density()  # finds ragged rows now, while they can still be split
    if role is Role.SAMPLED:
        record_support(nodes)
        if nodes.shape and distribution.support.structure == "zero sum":
            by_variable = nodes.addresses.reshape(nodes.rows, nodes.shape[-1], -1).transpose(0, 2, 1)
            scope.names.zero_sums |= {x.tobytes() for x in (*nodes.addresses, *np.concatenate(by_variable))}
    return nodes
