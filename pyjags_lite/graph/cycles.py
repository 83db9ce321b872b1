"""The cycles of stochastic nodes that WinBUGS allows, in which each `~` gives a node's law given all the others.

Two kinds have a plain joint distribution, and are rewritten without the cycle: uniform nodes that bound each other, and
normal nodes whose means are linear in each other. Any other is refused.
"""

from __future__ import annotations

import math
from dataclasses import replace

import networkx as nx
import numpy as np

from ..expr import Expr, const, evaluate, take, where
from ..library import DISTRIBUTIONS
from ..library.declare import POSITIVE, REAL, Distribution
from ..plates.interpret import interpret
from ..plates.order import CycleError, RowGraph, in_order, restrict, spread
from ..plates.space import Space
from ..plates.steps import Stage, Step
from ..plates.tensor import reduce_segments
from .bounds import record_support
from .nodes import Nodes, Role

MOST_SMOOTHED = 2000  # normal nodes on cycles, whose weights are found and checked as a full matrix
_AGREEMENT = 1e-8  # between two ways to one number, relative to its size

# A normal node's own square and its products with the nodes before it. Over a field, these add up to the log density.
_SHARE = Distribution(
    "dnorm",
    lambda x, mu, tau: tau * mu * x - 0.5 * tau * (x * x),
    REAL,
    {"mu": REAL, "tau": POSITIVE},
    lambda mu, _: 0.0 * mu,
    improper=True,
)
# The flat law of an ordered node, which starts at its own place in the range, and not jammed against its neighbour.
_LEVEL = Distribution("dunif", lambda x, place: 0.0 * x, REAL, {"place": REAL}, lambda place: place, improper=True)


def on_cycles(definitions: list[Step], plates: list[Nodes]) -> tuple[list[Nodes], list[Nodes]]:
    """The plates split into the nodes that are their own ancestors, and the rest."""
    unknown = [nodes for nodes in plates if nodes.role is not Role.OBSERVED]
    rows = RowGraph([*unknown, *definitions])
    cyclic = np.zeros(rows.size, dtype=bool)
    for group in nx.strongly_connected_components(
        nx.DiGraph(zip(rows.sources.tolist(), rows.targets.tolist(), strict=True))
    ):
        cyclic[list(group)] = len(group) > 1
    parts: tuple[list[Nodes], list[Nodes]] = [], [nodes for nodes in plates if nodes.role is Role.OBSERVED]
    for nodes, first in zip(unknown, rows.offsets, strict=False):
        for part, chosen in zip(parts, (cyclic, ~cyclic), strict=True):
            if len(found := np.flatnonzero(chosen[first : first + nodes.rows])):
                part.append(restrict(nodes, found))
    return parts


def _limits(space: Space, end: Expr, op: str) -> tuple[set[int], list[float]] | None:
    """The nodes and the numbers of which one row's bound is the "max" or the "min", if it is nothing else."""
    nodes, numbers, pending, seen = set(), [], [end], {end}
    for part in pending:
        if part.constant or (part.op == "load" and space.known[part.data]):
            numbers.append(float(part.data if part.constant else space.values[part.data]))
        elif part.op == "load" and space.owner[part.data] < 0:
            nodes.add(part.data)
        elif part.op == "load" and isinstance(step := space.definitions[space.owner[part.data]], Stage):
            pending += {take(step.outputs[0].value, space.row[[part.data]])} - seen
        elif part.op == op:
            pending += set(part.args) - seen
        else:
            return None
        seen.update(pending)
    return nodes, numbers


def as_ordered(space: Space, plates: list[Nodes]) -> list[Nodes] | None:
    """Uniform nodes that each state their bounds on one another are uniform over the values that keep that order."""
    if any(nodes.distribution is not DISTRIBUTIONS["dunif"] or nodes.bounded for nodes in plates):
        return None
    order, stated_below, highest, lowest = nx.DiGraph(), set(), {}, {}
    for nodes in plates:
        for row, address in enumerate(nodes.addresses[:, 0].tolist()):
            low, high = (take(end, np.array([row])) for end in nodes.parameters)
            if not ((before := _limits(space, low, "max")) and (after := _limits(space, high, "min"))):
                return None
            order.add_node(address)
            order.add_edges_from((other, address) for other in before[0])
            stated_below |= {(address, other) for other in after[0]}
            lowest[address], highest[address] = max(before[1], default=-math.inf), min(after[1], default=math.inf)
    if set(order.edges) != stated_below or not nx.is_directed_acyclic_graph(order):
        return None
    tiers = list(nx.topological_generations(order))
    rising = [address for tier in tiers for address in tier]
    for address, mirrored in zip(rising, rising[::-1], strict=True):
        lowest[address] = max([lowest[address], *(lowest[x] for x in order.predecessors(address))])
        highest[mirrored] = min([highest[mirrored], *(highest[x] for x in order.successors(mirrored))])
    share = {address: k / (len(tiers) + 1) for k, tier in enumerate(tiers, 1) for address in tier}
    result = []
    for nodes in plates:
        addresses = nodes.addresses[:, 0].tolist()
        low, high, up = (const(np.array([each[x] for x in addresses])) for each in (lowest, highest, share))
        place = where(high - low < math.inf, low + up * (high - low), 0.0)
        fixed = replace(nodes, distribution=_LEVEL, parameters=(place,), lower=low, upper=high, censored=True)
        record_support(fixed)
        result.append(replace(fixed, lower=nodes.parameters[0]))
    return result


class _Field:
    """Normal nodes on cycles, and the others there, such as a precision, as functions of their values."""

    def __init__(self, space: Space, definitions: list[Step], normal: list[Nodes], others: list[Nodes]) -> None:
        self.normal, self.others, self._space = normal, others, space
        self.addresses = np.concatenate([nodes.addresses[:, 0] for nodes in normal])
        self._program, self.state = in_order(definitions, space.size), space.state()
        self._rng = np.random.default_rng(0)  # the points that are tried are part of the check, not of the run

    def at(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and the precisions."""
        self.state[self.addresses] = values
        interpret(self._program, self.state)
        means, precisions = np.hstack([self.numbers(nodes, *nodes.parameters) for nodes in self.normal])
        return means, precisions

    def numbers(self, nodes: Nodes, *values: Expr) -> list[np.ndarray]:
        return evaluate(values, self.state, nodes.rows)

    def move_others(self, plates: list[Nodes]) -> None:
        for address in (address for nodes in plates for address in nodes.addresses[:, 0]):
            low, high = self._space.lower[address], self._space.upper[address]
            low = low if low > -1e10 else min(high, 1.0) - 1.0
            self.state[address] = low + self._rng.uniform(0.1, 0.9) * min(high - low, 1.0)

    def anywhere(self) -> np.ndarray:
        return self._rng.normal(size=len(self.addresses))


def _agree(a: np.ndarray | float, b: np.ndarray | float) -> bool:
    return bool(np.all(abs(a - b) <= _AGREEMENT * (1.0 + np.max(np.abs(b), initial=0.0))))


def _compatible(field: _Field, base: np.ndarray, weights: np.ndarray, priors: list[Nodes]) -> bool:
    """Whether the joint density has every stated law as its full conditional, at an arbitrary point."""
    x = field.anywhere()
    field.move_others(field.others)
    (means, precisions), again = field.at(x), field.at(field.anywhere())[1]
    matrix = precisions[:, None] * (np.eye(len(x)) - weights) / np.max(precisions)
    if not (_agree(means, base + weights @ x) and _agree(again / precisions, 1.0) and _agree(matrix, matrix.T)):
        return False
    if weights.diagonal().any() or np.linalg.eigvalsh(matrix)[0] < -_AGREEMENT:
        return False

    def surplus(stated: Nodes, prior: Nodes) -> float:
        means, precisions = field.at(x)
        joint = field.numbers(prior, prior.log_density())[0].sum() - 0.5 * precisions @ (x * (x - means - base))
        return joint - field.numbers(stated, stated.log_density())[0].sum()

    for stated, prior in zip(field.others, priors, strict=True):
        for row in np.arange(stated.rows)[:, None]:
            before = surplus(stated.take(row), prior.take(row))
            field.move_others([stated.take(row)])
            if not _agree(surplus(stated.take(row), prior.take(row)), before):
                return False
    return True


def as_smoother(space: Space, plates: list[Nodes]) -> list[Nodes] | None:
    """The joint density of a Gaussian field that is written through its full conditionals (Besag 1974).

    By Brook's lemma, another node on the cycle has as its prior the law that it is given, with the field at 0.
    """
    normal = [nodes for nodes in plates if nodes.distribution is DISTRIBUTIONS["dnorm"]]
    others = [nodes for nodes in plates if nodes.distribution is not DISTRIBUTIONS["dnorm"]]
    plain = all(
        not (x.bounded or x.shape or x.distribution.support.whole) and all(isinstance(y, Expr) for y in x.parameters)
        for x in plates
    )
    if not (plain and 0 < sum(nodes.rows for nodes in normal) <= MOST_SMOOTHED):
        return None
    read = space.marks(*(touched for nodes in plates for touched in nodes.reads))
    try:
        steps = [restrict(*found) for found in spread(in_order(space.definitions, space.size), read, backwards=True)]
    except CycleError:
        return None
    read[np.concatenate([nodes.addresses[:, 0] for nodes in plates])] = False
    # With an unknown parent outside, WinBUGS would use the product of the conditionals, which is no likelihood.
    if (read & ~space.known[: space.size] & (space.owner[: space.size] < 0)).any():
        return None
    field = _Field(space, steps, normal, others)
    field.move_others(others)
    count = len(field.addresses)
    with np.errstate(all="ignore"):
        base = field.at(np.zeros(count))[0]
        priors = [replace(x, parameters=tuple(map(const, field.numbers(x, *x.parameters)))) for x in others]
        weights = np.column_stack([field.at(unit)[0] - base for unit in np.eye(count)])
        if not _compatible(field, base, weights, priors):
            return None
    later, earlier = np.tril(weights).nonzero()
    terms = const(weights[later, earlier]) * space.load(field.addresses[earlier])
    result, first = [], 0
    for nodes in normal:
        rows = np.arange(first, first := first + nodes.rows)
        own = np.flatnonzero(np.isin(later, rows))
        sizes = np.bincount(later[own] - rows[0], minlength=nodes.rows)
        mean = const(base[rows]) + reduce_segments(space, "add", take(terms, own) if len(own) else const(0.0), sizes)
        result.append(replace(nodes, distribution=_SHARE, parameters=(mean, nodes.parameters[1])))
    return [*priors, *result]


def rewrite_hint(plates: list[Nodes]) -> str:
    """How to write the nodes of a cycle whose meaning is not plain."""
    if any(nodes.distribution is DISTRIBUTIONS["dunif"] for nodes in plates):
        return (
            "To put nodes in order, give each its fixed range, as in a ~ dunif(0, 10) and b ~ dunif(0, 10), and add "
            "one ~ dconstraint(a < b), with one = 1 in the data."
        )
    return (
        "If these are the full conditionals of a smoother, write each node given the earlier ones: x[1] ~ dflat() and "
        "x[k] ~ dnorm(x[k-1], tau), or for a smoother of the second order, dnorm(2 * x[k-1] - x[k-2], tau) from k = 3. "
        "For neighbours on a map, use car.normal."
    )
