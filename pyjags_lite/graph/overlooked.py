"""Warnings about observations that were probably meant for the model, and do not reach it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, repeat

import networkx as nx
import numpy as np

from ..errors import did_you_mean
from ..files import Dataset
from ..syntax import ast
from .build import Graph
from .dialect import Loaded
from .nodes import Role
from .usage import last, vectors
from .variables import Variable

_MOST_NAMED = 10


def overlooked(loaded: Loaded) -> list[str]:
    graph, spare = loaded.graph, spare_columns(loaded.dataset, loaded.used)
    return [*_trailing_rows(graph), *_trailing_inputs(graph, loaded.dataset), *_flags(graph), *_responses(graph, spare)]


def has_observations(graph: Graph) -> bool:
    """Bounds that censor a node at values from the data are observations too."""
    censored = [x.relation.bounds for x in graph.plates if x.censored and x.reads and x.relation.bounds]
    ends = {name.name for bounds in censored for name in ast.names_in(bounds.lower, bounds.upper)}
    return any(x.observed.any() for x in graph.variables.values()) or bool(ends & graph.names.offered.keys())


def spare_columns(dataset: Dataset, used: set[str]) -> dict[str, int]:
    """The length of each column of numbers that the model does not read."""
    unread = [x for name, x in dataset.entries.items() if x.is_column and name not in used and not x.fault]
    return {x.name: x.values.size for x in unread if x.values is not None}


def named(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def _cut_short(what: str, end: int) -> str:
    return (
        f"The data have {what}, but the model reads only the first {end:,}. "
        "Check the loop's bound, or leave the rest out of the data."
    )


def _trailing_rows(graph: Graph) -> Iterator[str]:
    for variable in (x for x in graph.variables.values() if x.observed.any()):
        touched = graph.names.usage.touched(variable).reshape(variable.shape, order="F")
        given = variable.given.reshape(variable.shape, order="F")
        for axis, unit in zip(range(given.ndim), chain(["rows", "columns"], repeat("slices")), strict=False):
            rest = tuple(k for k in range(given.ndim) if k != axis)
            reached, filled = np.asarray(touched.any(axis=rest)), last(np.asarray(given.any(axis=rest)))
            # One column of a matrix, or a covariate that a longer response lags behind, is read in part on purpose.
            if last(reached) < filled and not (reached.sum() == 1 if axis else _is_lagged(graph, variable)):
                yield _cut_short(f"{filled:,} {unit} of {variable.name}", last(reached))


def _trailing_inputs(graph: Graph, dataset: Dataset) -> Iterator[str]:
    """A transformed response, or that of the zeros trick, is plain data, and its stand-in is as long as the loop."""
    offered, indexed = graph.names.offered, graph.names.usage.indexed
    observed = [x for x in graph.variables.values() if x.observed.any()]
    stand_ins = {x.size for x in observed if x.name not in dataset.entries or not np.ptp(offered[x.name])}
    tables = defaultdict(list)
    for name in (name for name in indexed if name in dataset.entries and offered[name].ndim == 1):
        tables[len(indexed[name])].append(name)
    for length, names in tables.items():
        end = max(last(indexed[name]) for name in names)
        longer = [name for name in names if not np.isnan(offered[name][end:]).all()]
        if longer and end > 1 and end in stand_ins and not any(x.drawn for x in vectors(graph.variables, length)):
            yield _cut_short(f"{length:,} rows of {named(longer)}", end)


def _is_lagged(graph: Graph, variable: Variable) -> bool:
    below, end = nx.descendants(graph.dependence, variable.name), last(variable.related)
    return len(variable.shape) == 1 and any(
        x.name in below and last(x.observed) > end for x in vectors(graph.variables, variable.size)
    )


def _is_last(graph: Graph, variable: Variable) -> bool:
    """Whether it is drawn, has no data, and no other stochastic variable depends on it."""
    below = (graph.variables.get(name) for name in nx.descendants(graph.dependence, variable.name))
    return variable.drawn and not variable.given.any() and not any(x and x.drawn for x in below)


def _has_idle_parameter(graph: Graph, name: str) -> bool:
    """Whether a parameter at the top of the model, above this variable, is informed by nothing."""
    idle = {x.variable.name for x in graph.with_role(Role.FORWARD)}
    drawn = {x.variable.name for x in graph.plates}
    idle -= {x.variable.name for x in graph.plates if x.role is not Role.FORWARD}
    return any(not nx.ancestors(graph.dependence, x) & drawn for x in nx.ancestors(graph.dependence, name) & idle)


def _flags(graph: Graph) -> Iterator[str]:
    calls = {x.name: x.relation.distribution for x in graph.statements if isinstance(x.relation, ast.Stochastic)}
    for name, call in calls.items():
        if call.name in ("dinterval", "dround") and name in graph.variables and _is_last(graph, graph.variables[name]):
            watched = {x.name for x in ast.names_in(*call.arguments[:1])} & calls.keys()
            if watched & graph.names.offered.keys() or (has_observations(graph) and _has_idle_parameter(graph, name)):
                yield (
                    f"{name} is not in the data, so {call.span.text} on line {call.span.line} censors nothing, and "
                    f"{name} is only computed. Give {name} as data, with a value for every row."
                )


def _responses(graph: Graph, spare: dict[str, int]) -> Iterator[str]:
    """A response without data is a prediction, unless only it informs a parameter, or a column is named like it."""
    for name, variable in graph.variables.items():
        columns = [column for column, length in spare.items() if length == variable.shape[0]]
        if not (columns and variable.size > 1 and name in graph.dependence and _is_last(graph, variable)):
            continue
        alike = [x for x in columns if name.lower() in re.split(r"[\W_]+", x.lower()) or did_you_mean(name, [x])]
        if alike or not has_observations(graph) or _has_idle_parameter(graph, name):
            yield (
                f"{name} is not in the data, so it is simulated and informs nothing, while the model does not read the "
                f"column{'s' * (len(alike or columns) > 1)} {named(alike or columns)}. If the observations are there, "
                f"give their column the name {name}."
            )
            if not has_observations(graph):
                return
