"""Check the initial values that a user gives, and move them where the model needs it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..errors import ModelError, did_you_mean, warn_user
from ..graph.words import number_words, others, shape_words
from ..posterior.constraints import summed_groups
from ..posterior.density import Posterior, fixed_bounds
from ..syntax import ast


def given_values(posterior: Posterior, inits: Mapping[str, np.ndarray]) -> np.ndarray:
    """A user's initial values, checked, as a value or NaN for each unknown."""
    graph, space = posterior.graph, posterior.space
    values = np.full(space.size, np.nan)
    statements = [x for variable in graph.variables.values() for x in variable.statements if x.rows.count]
    drawn = [x for x in statements if isinstance(x.relation, ast.Stochastic)]
    stochastic = space.marks(*(graph.variables[x.name].addresses[x.cells.addresses] for x in drawn))
    for name, array in inits.items():
        if (variable := graph.variables.get(name)) is None:
            hint = did_you_mean(name, graph.variables)
            warn_user(f"The initial values name {name}, which the model does not have. {hint}".strip())
            continue
        span = variable.statements[0].relation.target.span if variable.statements else None
        if [n for n in array.shape if n != 1] != [n for n in variable.shape if n != 1]:
            raise ModelError(
                f"The initial values of {name} have {shape_words(array.shape)}, "
                f"but {name} has {shape_words(variable.shape)}.",
                span,
                "Give one value for each element, with NA or NaN where there is none.",
            )
        flat, addresses = array.ravel(order="F"), variable.addresses
        cells = np.flatnonzero(~np.isnan(flat) & (variable.related | variable.given))
        agrees = space.known[addresses] & (space.values[addresses] == flat)
        if len(bad := cells[~agrees[cells] & (variable.given[cells] | ~stochastic[addresses[cells]])]):
            kind = "data" if variable.given[bad[0]] else "computed with <-"
            raise ModelError(
                f"{variable.element(bad[0])} is {kind}, so it cannot have an initial value.{others(len(bad))}",
                span,
                "Give initial values only to unknowns defined with ~, and NA or NaN to the other elements.",
            )
        values[addresses[cells]] = flat[cells]
    _centre_maps(posterior, values)
    given = values[posterior.unknowns]
    lower, upper = fixed_bounds(space, posterior.unknowns)
    whole = space.whole[posterior.unknowns]
    if len(bad := np.flatnonzero((given < lower) | (given > upper) | np.isinf(given) | (whole & (given % 1 > 0)))):
        variable, cell = graph.locate(posterior.unknowns[bad[0]])  # type: ignore[misc]
        raise ModelError(
            f"The initial value of {variable.element(cell)} is {number_words(given[bad[0]])}, but it must be a "
            f"{'whole ' * int(whole[bad[0]])}number between {number_words(lower[bad[0]])} "
            f"and {number_words(upper[bad[0]])}.{others(len(bad))}",
            variable.definer(cell)[0].relation.span,  # type: ignore[index]
            "Leave it out, and a valid one will be found.",
        )
    with np.errstate(invalid="ignore", over="ignore"):
        margin = np.where(whole, 0.0, 1e-6 * np.minimum(upper - lower, 1 + abs(given)))
    return np.where(given == lower, given + margin, np.where(given == upper, given - margin, given))


def _centre_maps(posterior: Posterior, values: np.ndarray) -> None:
    """Shift effects that must sum to zero, if all are given. If some are not, those will make up the sum."""
    space = posterior.space
    for nodes in posterior.plates:
        if nodes.distribution.support.structure != "zero sum":
            continue
        for group in summed_groups(nodes):
            free = group[~space.known[group]]
            total = np.where(space.known[group], space.values[group], values[group]).sum()
            if len(free) and np.isfinite(total):
                values[free] -= total / len(free)
