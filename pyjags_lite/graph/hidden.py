"""Stochastic nodes that the model implies but does not name."""

from __future__ import annotations

import numpy as np

from ..library.declare import Argument, Distribution
from ..plates.tables import Cells
from ..syntax import ast
from .names import Names
from .nodes import Nodes
from .variables import Rows, Statement, Variable


def hidden_nodes(names: Names, rows: Rows, call: ast.Call, distribution: Distribution, *parameters: Argument) -> Nodes:
    """A scalar for each row, in a variable that is named after the call."""
    assert names.hidden is not None
    name = call.span.text
    while name in names.variables:
        name += "'"
    statement = Statement(ast.Stochastic(ast.Target(name, None, span=call.span), call, span=call.span), ())
    passes = np.arange(rows.count)
    statement.rows, statement.cells, statement.dims = (
        rows,
        Cells.single(passes),
        np.ones((rows.count, 1), dtype=np.int64),
    )
    variable = names.variables[name] = Variable(names.space, name, (rows.count,), statements=[statement])
    variable.related[:] = True
    names.hidden.append(Nodes(variable, statement, passes, distribution, parameters))
    return names.hidden[-1]
