"""Which smooth unknowns an indicator, index or threshold multiplies or picks, or sets the prior of."""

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
from ..counts.structure import counts_among
from ..single_site.sweep import MOST_ENUMERATED


def partners(posterior: Posterior, rough: np.ndarray, smooth: list[Nodes]) -> dict[int, np.ndarray]:
    """For each switch among these unknowns, which have no gradient, the coefficients whose fit depends on it.

    A mixture's labels have none, since each of its means answers to many of them. A shared switch that has no
    coefficient takes the effects that it switches.
    """
    space, plain = posterior.space, [nodes for nodes in smooth if not nodes.distribution.support.structure]
    if not len(rough) or not plain:
        return {}
    own = [x for x in plain if posterior.shared[x.unknowns[0]] or posterior.act_together(x.unknowns)]
    shared, pairs = rough[posterior.shared[rough]], _switched(posterior, rough, own)
    if 0 < len(idle := np.setdiff1d(shared, pairs[0])) <= options.MOST_SWITCHED:
        pairs = np.hstack([pairs, _switched(posterior, idle, [x for x in plain if x not in own])])
    # With few of each there is no need to choose, and an intercept is often tied to an index that never touches it.
    unbounded = (coefficients := unknowns_of(own))[space.lower[coefficients] < -1e300]
    if max(len(unbounded), len(shared)) <= options.MOST_SWITCHED:
        room = np.bincount(pairs[0], minlength=space.size)[shared] + len(unbounded) <= options.MOST_CORRELATED
        pairs = np.unique(np.hstack([pairs, _all_pairs(shared[room], unbounded)]), axis=1)
    for side, most in ((1, options.MOST_SWITCHED), (0, options.MOST_SWITCHES)):
        pairs = pairs[:, np.bincount(pairs[side])[pairs[side]] <= most]
    pairs = pairs[:, ~np.isin(pairs[0], _amounts(posterior))] if pairs.size else pairs
    return {int(address): pairs[1, pairs[0] == address] for address in np.unique(pairs[0])[: options.MOST_SWITCHES]}


def _amounts(posterior: Posterior) -> np.ndarray:
    """The counts of single units or times that merely scale a rate, so that a step of one changes little."""
    space, plates = posterior.space, [x for x in posterior.plates if x.distribution.support.whole and x.shape is None]
    counts = unknowns_of(counts_among(posterior, plates))
    return counts[~posterior.shared[counts] & (space.upper[counts] >= space.lower[counts] + MOST_ENUMERATED)]


def _switched(posterior: Posterior, rough: np.ndarray, plates: list[Nodes]) -> np.ndarray:
    """Pairs of a switch and an unknown of these plates, as two rows."""
    space = posterior.space
    switches, coefficients = space.marks(rough), space.marks(unknowns_of(plates))
    stages = [*(x for x in posterior.stored if isinstance(x, Stage)), *(term.stage for term in posterior.terms)]
    found = [x for stage in stages if plates for x in _in_products(stage, switches, coefficients)]
    for nodes in (x for x in plates if x.rows <= options.MOST_SWITCHES):
        above = rough[posterior.ancestors(*nodes.reads)[rough]]
        for switch in above[:, None] if len(above) <= options.MOST_SWITCHES else ():
            rows = np.flatnonzero(touching(nodes.reads, posterior.descendants(switch), nodes.rows))
            found += [_all_pairs(switch, nodes.take(rows).unknowns)] if len(rows) else []
    pairs = np.unique(np.hstack([np.zeros((2, 0), dtype=np.int64), *found]), axis=1)
    # A node with few values tells little about the parameters of its own prior, so they do not hold it in place.
    for nodes in (x for x in posterior.plates if x.reads and x.distribution.support.whole):
        if (space.upper[nodes.unknowns] >= space.lower[nodes.unknowns] + MOST_ENUMERATED).any():
            continue
        pairs = pairs[:, ~(np.isin(pairs[0], nodes.unknowns) & posterior.ancestors(*nodes.reads)[pairs[1]])]
    return pairs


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
