"""A model's density, values and gradient at a chosen point."""

import numpy as np

from pyjags_lite.files import load_data
from pyjags_lite.graph.dialect import load_graph
from pyjags_lite.kernels.gradient import with_gradient
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.plates.order import in_order
from pyjags_lite.plates.steps import addresses_of


def _prepared(text, data, dialect="auto"):
    graph = load_graph(f"model {{ {text} }}", "", load_data(data), np.random.default_rng(0), dialect).graph
    terms, space = graph.terms, graph.space
    steps = [step for step in space.definitions if not space.known[addresses_of(step.writes[0])].all()]
    return graph, [*in_order(steps, space.size), *terms]


def _run(graph, program, point):
    state = graph.space.state()
    for name, value in point.items():
        state[graph.variables[name].addresses] = np.ravel(value, order="F")
    return interpret(program, state), state


def values(text, data=None, **point):
    """Every variable, and the log posterior as "density"."""
    graph, program = _prepared(text, data)
    density, state = _run(graph, program, point)
    placed = {name: x for name, x in graph.variables.items() if x.placed}
    return {name: state[x.addresses].reshape(x.shape, order="F") for name, x in placed.items()} | {"density": density}


def gradient_error(text, data=None, **point):
    """How far the gradient by the given variables is from central differences, relative to its size."""
    graph, program = _prepared(text, data)
    addresses = np.concatenate([graph.variables[name].addresses for name in point])
    both, at = with_gradient(graph.space, program, addresses)
    state = _run(graph, both, point)[1]
    found, steps = state[at], 1e-5 * (np.arange(len(state)) == addresses[:, None])
    wanted = np.array([interpret(program, state + step) - interpret(program, state - step) for step in steps]) / 2e-5
    return np.max(abs(found - wanted) / (1 + abs(wanted)))
