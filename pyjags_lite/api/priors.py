"""The prior of any element of a fit: its exact density if its parameters are fixed, and otherwise draws."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..draws import element_names
from ..engine.recipe import Recipe
from ..errors import ModelError, ModelWarning
from ..expr import const, evaluate
from ..graph.build import Graph
from ..graph.nodes import Nodes, Role
from ..prediction.draft import above, dependence_of
from ..prediction.unseen import responses
from ..results.afterwards import Prior
from ..scoring.observations import guarded
from .run import CompletedRun

_DRAWS, _WARM_UP = 8000, 1000  # only a prior with constraints needs the warm-up


def parameters(recipe: Recipe) -> list[str]:
    graph = recipe.seen
    dependent = {nodes.variable.name for nodes in graph.plates if nodes.reads}
    return sorted({nodes.variable.name for nodes in graph.plates} - dependent - responses(graph))


def priors(run: CompletedRun, elements: Sequence[tuple[str, int]]) -> list[Prior]:
    recipe = run.model.ensemble.recipe
    graph = recipe.seen
    with graph.space.lock:
        hidden, dependence = responses(graph), dependence_of(graph.statements)
        bounded = above(dependence, {x.variable.name for x in graph.with_role(Role.OBSERVED)} - hidden)
        improper = {x.variable.name for x in graph.plates if x.distribution.improper and not _has_ends(x)}
        found: dict[tuple[str, int], Prior] = {}
        for name, cell in elements:
            if name not in graph.variables:
                found[name, cell] = Prior(none="no prior")
            elif culprits := sorted(improper & above(dependence, [name])):
                found[name, cell] = Prior(none=f"improper prior{f' on {culprits[0]}' * (name not in culprits)}")
            elif name not in bounded and (node := _root(graph, name, cell)):
                found[name, cell] = Prior(density=partial(_density, node))
    if rest := [each for each in dict.fromkeys(elements) if each not in found]:
        held = {name: values for name, values in run.ends[0].values.items() if name in improper}
        found |= dict(zip(rest, _drawn(recipe, held, rest), strict=True))
    return [found[each] for each in elements]


def _has_ends(nodes: Nodes) -> bool:
    return nodes.lower is not None and nodes.upper is not None


def _root(graph: Graph, name: str, cell: int) -> Nodes | None:
    for nodes in (x for x in graph.plates if x.variable.name == name and x.shape is None):
        if len(rows := np.flatnonzero(nodes.cells[:, 0] == cell)) and not (node := nodes.take(rows)).reads:
            return node if node.normalised or not (node.bounded or node.distribution.improper) else None
    return None


def _density(node: Nodes, grid: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        log_density = guarded(node.log_density(const(grid)), node.rules(const(grid)))
        return np.exp(evaluate([log_density], node.space.values, len(grid))[0])


def _drawn(recipe: Recipe, held: dict[str, np.ndarray], elements: Sequence[tuple[str, int]]) -> list[Prior]:
    """`held` fixes the improper variables, on which none of these depend."""
    from .model import Model  # which makes the fits that ask for this

    variables = recipe.seen.variables
    names = [element_names(name, variables[name].shape, np.array([cell]))[0] for name, cell in elements]
    data = recipe.data | {
        name: values.reshape(()) if variables[name].scalar else values for name, values in held.items()
    }
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ModelWarning)  # the fit has given them
            model = Model(
                recipe.text, data, None, 1, recipe.seed, progress=False, dialect=recipe.dialect, prior_only=True
            )
        model.update(_WARM_UP)
        draws = model.sample(_DRAWS, names).sims.matrix
    except ModelError as error:
        raise ModelError(
            f"The prior of {names[0]} cannot be drawn from. {error.message}", error.span, error.hint
        ) from None
    return [Prior(draws=draws[name].to_numpy()) for name in names]
