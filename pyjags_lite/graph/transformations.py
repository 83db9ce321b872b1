"""WinBUGS's data transformations: `z[i] <- log(y[i])` beside `z[i] ~ ...` makes `z` observed."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..errors import ModelError
from ..syntax import ast
from . import relations
from .layout import Overlap
from .names import Names, OnlyInWinBUGS
from .variables import Statement


def observe(names: Names, overlaps: list[Overlap], defining: Mapping[str, list[Statement]]) -> set[Statement]:
    """Compute the `<-` side of elements that have both relations, and make them data. Returns the statements built."""
    built = {overlap.computing: None for overlap in overlaps}
    for statement in built:
        relations.build(names, statement)
        relations.check_constants(names, statement)
    for computing, drawing, cells, twice in overlaps:
        variable, dialect = names.variables[computing.name], names.dialect
        assert isinstance(drawing.relation, ast.Stochastic)
        addresses = variable.addresses[cells]
        if not names.space.known[addresses].all():
            raise ModelError(twice.message, twice.span, f"{twice.hint} Only a function of the data can also have a ~.")
        # A bare number is more often a botched constraint than a dummy observation.
        dummy = dialect.name == "winbugs" or drawing.relation.distribution.name == "dloglik"
        if not dummy and not _reads_data(names, computing, defining):
            raise OnlyInWinBUGS(
                twice.message,
                twice.span,
                f"{twice.hint} To make it an observation, as in the zeros trick, move the <- into a data block.",
            )
        if dialect.name == "jags":
            raise ModelError(twice.message, twice.span, 'Move the <- into a data block, or use the dialect "auto".')
        dialect.allow(computing.relation.span, "a data transformation")
        variable.data = np.full(variable.size, np.nan) if variable.data is None else variable.data.copy()
        variable.data[cells], variable.given[cells] = names.space.values[addresses], True
    return set(built)


def _reads_data(names: Names, statement: Statement, defining: Mapping[str, list[Statement]]) -> bool:
    pending, seen = [statement], {statement.name}
    while pending:
        if isinstance(relation := (statement := pending.pop()).relation, ast.Deterministic):
            read = {name.name for name in ast.names_in(relation.value)} - {loop.counter for loop in statement.loops}
            if any(name in names.offered for name in read):
                return True
            pending += [other for name in read - seen for other in defining.get(name, [])]
            seen |= read
    return False
