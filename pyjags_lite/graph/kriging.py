"""GeoBUGS's predictions at new places, which take their law from the relation that defines the field they name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..library import DISTRIBUTIONS, kriging
from ..library.declare import Argument, Distribution
from ..plates.tensor import Ragged, Tensor
from ..syntax import ast
from .arguments import distribution_of, parameters_of
from .scope import Scope


def as_normal(
    scope: Scope, call: ast.Call, declared: Distribution, parameters: tuple[Argument, ...]
) -> tuple[Distribution, tuple[Argument, ...]]:
    """The normal distribution of a prediction given its field, and that one's parameters."""
    *new, field = parameters
    joint = bool(declared.support.rank)
    if scope.rows.count > 1 and (joint or (field.which != field.which[0]).any()):
        raise Ragged(np.arange(scope.rows.count) if joint else field.which)
    field = field.take(np.arange(1))
    source, own = _source(scope, call, field)
    mean, spread = kriging.conditional(source, field, own, new, scope.rows.count, joint)
    return replace(DISTRIBUTIONS["dmnorm.vcov" if joint else "dnorm"], name=declared.name), (mean, spread)


def _source(scope: Scope, call: ast.Call, field: Tensor) -> tuple[str, tuple[Argument, ...]]:
    """The name and the parameters of the spatial distribution that the whole of the last argument has."""
    node = call.arguments[-1]
    name = node.base if isinstance(node, ast.Index) else node
    variable = scope.variable(name) if isinstance(name, ast.Name) else None
    for statement in variable.statements if variable and field.choice is None else ():
        assert variable
        if not isinstance(relation := statement.relation, ast.Stochastic):
            continue
        distribution = distribution_of(scope.names, relation)
        for row in np.arange(statement.rows.count)[:, None] if distribution.name in kriging.CORRELATIONS else ():
            if scope.names.space.load(variable.addresses[statement.cells.take(row).flat()[1]]) is field.expr:
                own = replace(scope, names=replace(scope.names, poles=[]), rows=statement.rows.take(row))
                return distribution.name, parameters_of(own, relation, distribution)
    raise ModelError(
        f"The last argument of {call.name} must be the whole of one node that has a spatial distribution, and "
        f"{node.span.text} is not.",
        node.span,
        f"Define it with {' or '.join(kriging.CORRELATIONS)}.",
    )
