"""Each observation's deviance on average and at the posterior mean, for WinBUGS's pD (Spiegelhalter et al. 2002)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..engine import pointwise
from ..errors import ModelError
from ..expr import Expr, const, where
from ..graph.nodes import Nodes
from ..library.declare import Argument
from ..plates.tensor import Tensor
from ..results.selection import listed
from ..scoring import expectations
from ..scoring.intervals import Censored
from ..scoring.observations import censoring, observations, scored
from ..scoring.scores import PlugIn

if TYPE_CHECKING:
    from .run import CompletedRun


def plug_in(run: CompletedRun, fitted: bool) -> PlugIn:
    compiled, graph = run.compiled, run.compiled.graph
    with compiled.lock:
        seen, censored, named = observations(graph), censoring(graph).censored, scored(graph)
        if not named or not run.rows:
            raise ModelError("The plug-in pD needs observed nodes and draws of their parents.")

        def by_node(values: Sequence[Expr | float | None]) -> pointwise.Formula:
            filled = [const(math.nan if x is None else x) for x in values]
            return pointwise.log_likelihood(
                compiled, [replace(x, log_probability=value) for x, value in zip(named, filled, strict=True)]
            )

        plates = [*seen, *(x.nodes for x in censored)]
        density = pointwise.log_likelihood(compiled, named)
        best = by_node([*map(expectations.saturated, seen), *map(expectations.saturated_interval, censored)])
        arguments = [[_settled(x) for x in nodes.parameters] for nodes in plates]
        varying = [x for nodes, own in zip(plates, arguments, strict=True) for x in _varying(nodes, own) if fitted]
        direct = pointwise.expressions(compiled, varying)
    if fitted:
        _refuse_whole_parameters(plates)
    else:
        _refuse_discrete_parents(run, density.unknowns)
    needed, centre, (mean, saturated, parameters) = _means(run, [density, best, direct])

    with compiled.lock:
        if fitted:
            means = iter(np.split(parameters, np.cumsum([rows for _, rows in varying])))
            plates = [
                replace(nodes, parameters=tuple(x if _fixed(x) else _holding(x, next(means)) for x in own))
                for nodes, own in zip(plates, arguments, strict=True)
            ]
            seen, rest = plates[: len(seen)], plates[len(seen) :]
            censored = [replace(x, nodes=nodes) for x, nodes in zip(censored, rest, strict=True)]
        formulas = [
            by_node([*(x.log_density() for x in seen), *(x.log_probability for x in censored)]) if fitted else density,
            by_node([*map(_side, seen), *map(_side_of_interval, censored)]),
            by_node([*map(_points, seen), *[1.0] * len(censored)]),
        ]
    if fitted:
        _refuse_discrete_parents(run, formulas[0].unknowns, fitted)
    values = np.zeros(compiled.space.size)
    values[needed] = centre
    estimate, signs, points = (formula(values[None, formula.unknowns])[0] for formula in formulas)
    return PlugIn(density.monitor.variables, -2 * mean, -2 * estimate, -2 * saturated, signs, points)


def _means(run: CompletedRun, formulas: list[pointwise.Formula]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The unknowns that some formulas read, their posterior means, and those of each formula's columns."""
    needed, count = np.unique(np.concatenate([x.unknowns for x in formulas])), len(run.ends) * run.rows
    means = [np.zeros(len(x.monitor.addresses)) if len(x.unknowns) else x(np.zeros((1, 0)))[0] for x in formulas]
    centre = np.zeros(len(needed))
    for block in run.unknowns(needed, max(map(len, means))):
        rows = block.reshape(block.shape[0] * block.shape[1], -1)
        centre += rows.sum(axis=0) / count
        for mean, formula in zip(means, formulas, strict=True):
            if len(formula.unknowns):
                mean += formula(rows[:, np.searchsorted(needed, formula.unknowns)]).sum(axis=0) / count
    return needed, centre, means


def _refuse_discrete_parents(run: CompletedRun, unknowns: np.ndarray, fitted: bool = False) -> None:
    discrete = unknowns[run.compiled.space.whole[unknowns]]
    plates = run.compiled.posterior.natural.plates
    if names := list(dict.fromkeys(x.variable.name for x in plates if np.isin(x.unknowns, discrete).any())):
        raise ModelError(
            f"The plug-in pD is undefined, because the data depend on {listed(names)}, whose values are discrete and"
            " so cannot be replaced by their means.",
            hint="Use Plummer's pD or LOO" + ("." if fitted else ', or plug in the fitted values with at="fitted".'),
        )


def _refuse_whole_parameters(plates: list[Nodes]) -> None:
    for nodes in plates:
        for (name, domain), value in zip(nodes.distribution.parameters.items(), nodes.parameters, strict=False):
            if domain.whole and not _fixed(_settled(value)):
                message = f"The plug-in pD is undefined, because {name} must be a whole number, and its mean is not."
                raise ModelError(message, nodes.relation.span, "Use Plummer's pD or LOO.")


def _settled(argument: Argument) -> Argument:
    return argument.settled() if isinstance(argument, Tensor) else argument


def _fixed(argument: Argument) -> bool:
    return (argument.expr if isinstance(argument, Tensor) else argument).constant


def _varying(nodes: Nodes, arguments: list[Argument]) -> list[tuple[Expr, int]]:
    return [
        (x.expr, int(x.sizes.sum())) if isinstance(x, Tensor) else (x, nodes.rows) for x in arguments if not _fixed(x)
    ]


def _holding(argument: Argument, values: np.ndarray) -> Argument:
    return replace(argument, expr=const(values)) if isinstance(argument, Tensor) else const(values)


def _centre(nodes: Nodes) -> Expr:
    found = expectations.moments(nodes)
    return found[0] if found else const(nodes.distribution.typical(*nodes.parameters))


def _side(nodes: Nodes) -> Expr | float:
    return 1.0 if nodes.shape is not None else where(nodes.value < _centre(nodes), -1.0, 1.0)


def _side_of_interval(censored: Censored) -> Expr:
    nodes, (lower, upper) = censored.uncensored, censored.ends
    return where((lower <= nodes.ends()[0]) | ((upper < nodes.ends()[1]) & (upper < _centre(nodes))), -1.0, 1.0)


def _points(nodes: Nodes) -> Expr:
    """A vector with a fixed total has one free number fewer."""
    tied = nodes.distribution.support.structure in ("fixed total", "simplex")
    return const(nodes.variable.given[nodes.cells].sum(axis=1) - float(tied))
