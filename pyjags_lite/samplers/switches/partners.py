"""Which continuous unknowns a discrete one switches: those that it multiplies or picks, or whose prior it chooses."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...expr import Expr, references, walk
from ...expr.algebra import dependents
from ...graph.nodes import Nodes
from ...kernels.gradient import reaches
from ...plates.steps import Stage, addresses_of, link, touching
from ...posterior.density import Posterior, unknowns_of
from .. import options


def partners(posterior: Posterior, discrete: np.ndarray, smooth: list[Nodes]) -> dict[int, np.ndarray]:
    """For each indicator or index among these discrete unknowns, the coefficients whose fit depends on it.

    A mixture's labels have none, since each of its means answers to many of them.
    """
    space, plain = posterior.space, [nodes for nodes in smooth if not nodes.distribution.support.structure]
    if not len(discrete) or not plain:
        return {}
    own = [x.unknowns for x in plain if posterior.shared[x.unknowns[0]] or posterior.act_together(x.unknowns)]
    switches, coefficients = space.marks(discrete), space.marks(*own)
    stages = [*(x for x in posterior.stored if isinstance(x, Stage)), *(term.stage for term in posterior.terms)]
    found = [
        np.zeros((2, 0), dtype=np.int64),
        *(x for stage in stages for x in _in_products(stage, switches, coefficients)),
    ]
    below, left = posterior.descendants(discrete), unknowns_of(plain)
    for nodes in (x for x in plain if coefficients[x.unknowns[0]] and x.rows <= options.MOST_SWITCHES):
        for row in np.flatnonzero(touching(nodes.reads, below, nodes.rows)):
            one = nodes.take(np.array([row]))
            found.append(_all_pairs(discrete[posterior.ancestors(*one.reads)[discrete]], one.unknowns))
    # With few of each there is no need to choose, and an intercept is often tied to an index that never touches it.
    unbounded = left[coefficients[left] & (space.lower[left] < -1e300)]
    if max(len(unbounded), len(shared := discrete[posterior.shared[discrete]])) <= options.MOST_SWITCHED:
        found.append(_all_pairs(shared, unbounded))
    pairs = np.unique(np.hstack(found), axis=1)
    for side in (1, 0):
        pairs = pairs[:, np.bincount(pairs[side])[pairs[side]] <= options.MOST_SWITCHED]
    return {int(address): pairs[1, pairs[0] == address] for address in np.unique(pairs[0])[: options.MOST_SWITCHES]}


def _all_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array(np.meshgrid(first, second)).reshape(2, -1)


def _in_products(stage: Stage, switches: np.ndarray, coefficients: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs that meet where a function of switches alone first multiplies, divides or chooses among coefficients."""
    roots = [out.value for out in stage.outputs]
    if not (switched := dependents(roots, lambda x: reaches(x, switches))):
        return
    fitted = dependents(roots, lambda x: reaches(x, coefficients))
    for node in (x for x in walk(roots) if x in switched and x in fitted):
        pure = [arg for arg in node.args if arg in switched and arg not in fitted]
        if pure and node.op in ("mul", "times", "div", "where", "pick"):
            for a in (x for x in references(*pure) if x.op == "load"):
                for b in (x for x in references(node) if reaches(x, coefficients)):
                    pairs = _by_row(a, b, stage.rows)
                    yield pairs[:, switches[pairs[0]] & coefficients[pairs[1]]]


def _by_row(switch: Expr, other: Expr, rows: int) -> np.ndarray:
    if other.op == "load":
        return np.stack(np.broadcast_arrays(np.atleast_1d(switch.data), other.data))
    some = np.unique(switch.data)[: options.MOST_SWITCHED + 1]  # any more would be too many anyway
    return _all_pairs(some, np.unique(addresses_of(link(other, rows))))
