"""Which continuous unknowns a gradient can guide."""

from __future__ import annotations

from ..expr import PRIMITIVES, Expr, references, walk
from ..graph.nodes import Nodes
from ..plates.order import spread
from ..plates.steps import Invoke, Recursion, addresses_of, link, members
from .density import Posterior, without
from .transforms import coordinates_in


def differentiable(posterior: Posterior, continuous: list[Nodes]) -> list[Nodes]:
    """Continuous nodes that have a map to free coordinates, and a gradient."""
    opaque = posterior.space.marks()
    ordered = posterior.ordered
    for item in ordered:
        for step in members(item):
            if isinstance(step, Invoke) and (isinstance(item, Recursion) or not step.routine.adjoint):
                for touched in step.reads:
                    opaque[addresses_of(touched)] = True
    spread(ordered, opaque, backwards=True)
    plates = without(continuous, opaque)
    return [
        x
        for x in plates
        if coordinates_in(x) and not (x.distribution.support.structure and x.variable.given[x.cells].any())
    ]


def smooth(posterior: Posterior, plates: list[Nodes]) -> list[Nodes]:
    """The nodes that feed no step function or index, where a gradient would miss the jumps."""
    walls = [x for nodes in posterior.graph.informative if nodes.is_condition for x in nodes.reads]
    rough = posterior.ancestors(*walls) if walls else posterior.space.marks()
    for stage in [
        *(x for x in posterior.stored if not isinstance(x, Invoke)),
        *(term.stage for term in posterior.terms),
    ]:
        for reference in references(*steps_in([out.value for out in stage.outputs])):
            rough[addresses_of(link(reference, stage.rows))] = True
    if rough.any():
        spread(posterior.ordered, rough, backwards=True)
    return without(plates, rough)


def _is_sign(quotient: Expr) -> bool:
    """Whether a number is divided by its own size, or the other way about, with any further factors."""
    above, below = (set(walk([x], lambda node: node.op in ("mul", "neg"))) for x in quotient.args)
    return any(x.op == "abs" and x.args[0] in other for side, other in [(above, below), (below, above)] for x in side)


def steps_in(values: list[Expr]) -> list[Expr]:
    """The step functions and the stochastic indices whose results are used as numbers, and the model's own choices.

    The library chooses only between two forms of one smooth function, so the conditions of its `where` do not count.
    """
    found = [node for node in walk(values, lambda node: node.op not in ("require", "check")) if node.op == "decides"]

    def enter(node: Expr) -> bool:
        if node.op == "pick" or (node.op in PRIMITIVES and PRIMITIVES[node.op].partials is None):
            found.append(node.args[0] if node.op == "pick" else node)
            return False
        if node.op == "div" and _is_sign(node):
            found.append(node)
        return node.op not in ("require", "check", "where")

    pending, seen = values, set()
    while pending:
        choices = [node for node in walk(pending, enter) if node.op == "where" and node not in seen]
        seen.update(choices)
        pending = [side for node in choices for side in node.args[1:]]
    return found
