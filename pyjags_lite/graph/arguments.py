"""Find the distribution that a `~` relation names, and the values of its parameters and bounds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import ModelError
from ..library import DISTRIBUTIONS, standard_call
from ..library.categorical import CELLS
from ..library.declare import Argument, Distribution
from ..syntax import ast
from .absent import no_distribution
from .meanings import distribution_meant, in_declared_order
from .names import Names
from .poles import Pole
from .ranges import stretch
from .words import arguments_words

if TYPE_CHECKING:
    from .scope import Scope


def distribution_of(names: Names, relation: ast.Stochastic) -> Distribution:
    call = standard_call(relation.distribution)
    if call.name not in DISTRIBUTIONS:
        raise no_distribution(call)
    distribution = distribution_meant(names.dialect, relation.distribution)
    names.dialect.admit(distribution, call.span, f"the distribution {relation.distribution.name}")
    if relation.distribution.keywords and names.dialect.name == "jags":
        raise ModelError(
            'Named arguments are NIMBLE\'s, but the dialect is "jags".', call.span, 'Use the dialect "auto".'
        )
    return distribution


def parameters_of(scope: Scope, relation: ast.Stochastic, distribution: Distribution) -> tuple[Argument, ...]:
    call = standard_call(relation.distribution)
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
    for name, default in _defaults(relation.target).items():
        if name in distribution.parameters and len(named) + len(call.arguments) < len(distribution.parameters):
            named.setdefault(name, (default, None))
    unnamed = [name for name in distribution.parameters if name not in named]
    if len(unnamed) != len(call.arguments) or len(named) < len(call.keywords):
        raise ModelError(
            f"{call.name} takes {arguments_words(len(distribution.parameters))}, but is given "
            f"{len(call.arguments) + len(call.keywords)}.",
            call.span,
            f"Write {call.name}({', '.join(distribution.parameters)}).",
        )
    named |= {name: (node, None) for name, node in zip(unnamed, call.arguments, strict=True)}
    values = []
    for name, domain in distribution.parameters.items():
        node, convert = named[name]
        value: Argument
        if name == "len" and node == ast.Number(0.0, span=node.span):
            node = _defaults(relation.target)[name]
        if domain.rank:
            weights = distribution.support.whole and not distribution.support.rank and domain.lower in (0, CELLS.lower)
            part = stretch(scope, node) if weights else None
            # Padding would shift the categories of a range that starts later.
            value = part.padded(0.0) if part and part.first.is_(1) else scope.tensor(scope.value(node))
            if domain.structure == "positive definite":
                scope.names.poles.append(Pole(scope, call.span, node, value, is_matrix=True))
        else:
            value = scope.scalar(node, f"The {name} of {call.name}")
        values.append(convert(value) if convert else value)
    return in_declared_order(distribution, tuple(values))


def _defaults(target: ast.Target) -> dict[str, ast.Expression]:
    """The arguments that may be left out, last first."""
    length = ast.Call("length", (target.as_value(),), span=target.span)
    return {"checkRowSums": ast.Number(1.0, span=target.span), "len": length}


def bounds_of(scope: Scope, bounds: ast.Bounds | None, multivariate: bool = False) -> list[Argument]:
    """The lower and the upper, each None if it is blank. A multivariate node may have one for each element."""
    ends = (bounds.lower, bounds.upper) if bounds else (None, None)
    return [None if end is None else scope.value(end) if multivariate else scope.scalar(end, "A bound") for end in ends]
