"""A run's marginal likelihood: the integral of its joint density, over a prior that is made to integrate to 1."""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from ..diagnostics.bridge import Bridged, Proposal, bridge
from ..diagnostics.symmetry import Move, symmetries
from ..engine.joint import Chart, Joint
from ..errors import ModelError
from ..graph.build import Graph
from ..graph.nodes import Role
from ..posterior.density import fixed_bounds
from ..scoring.factors import CannotSum
from ..scoring.normalising import constraint_share, refuse_improper, undefined
from ..scoring.scores import Evidence

if TYPE_CHECKING:
    from .run import CompletedRun

_FEWEST_DRAWS, _FEWEST_A_CHAIN = 200, 20
# Draws that the posterior and the proposal have in common. With fewer, the standard error is itself unreliable.
LEAST_OVERLAP, AMPLE_OVERLAP = 10, 50
_MOST_PAIRED = 6  # scalars with one prior, whose pairs would crowd other relabellings out of the search
_MORE_DRAWS = "Keep more draws, or compare by LOO."


def marginal_likelihood(run: CompletedRun) -> Evidence:
    own, recipe = run.compiled.graph, run.model.ensemble.recipe
    if recipe.prior_only:
        raise undefined("the run is from the prior alone, with no observed node")
    refuse_improper(own)
    for reason in (*run.cut_priors, *run.dead_ends):
        raise ModelError(f"There is no marginal likelihood here. {reason[0].upper()}{reason[1:]}")
    if (count := len(run.ends) * run.rows) < _FEWEST_DRAWS or run.rows < _FEWEST_A_CHAIN:
        raise ModelError(
            f"Bridge sampling needs at least {_FEWEST_DRAWS} draws and {_FEWEST_A_CHAIN} a chain, and has {count}."
        )
    # A graph of its own, whose ranges the data have not narrowed, and to which no chain's state need grow.
    graph, rng = recipe.load(recipe.data).graph, np.random.default_rng([run.seed, zlib.crc32(b"bridge")])
    share, error = constraint_share(graph, rng)
    try:
        found, copies = _integral(run, graph, run.scoring.states, rng)
    except CannotSum:
        found, copies = _integral(run, graph, [], rng)
    if not found.overlap >= LEAST_OVERLAP:
        message = "The marginal likelihood cannot be estimated: the posterior is too far from normal for so few draws."
        raise ModelError(message, hint=_MORE_DRAWS)
    doubt = f"it rests on only {found.overlap:.0f} of the draws. {_MORE_DRAWS}" if found.overlap < AMPLE_OVERLAP else ""
    warning = doubt and f"The marginal likelihood may be unreliable: {doubt}"
    return Evidence(found.log + copies - share, math.hypot(found.se, error), share, warning)


def _integral(
    run: CompletedRun, graph: Graph, states: Sequence[str], rng: np.random.Generator
) -> tuple[Bridged, float]:
    """Over one copy of the posterior, and the log of how many copies relabelling makes.

    The first half of each chain shapes the proposal, and the second gives the estimate.
    """
    joint = Joint(graph, states)
    if not (size := len(joint.unknowns)):
        return Bridged(float(joint(np.zeros((1, 0)))[0]), 0.0, math.inf), 0.0
    values = run.gathered(run.unknowns(run.scoring.addresses(graph, joint.unknowns), size), size).reshape(-1, size)
    _refuse_edges(graph, joint, values)
    copies = list(symmetries(values, list(_moves(graph, joint)), joint))
    for symmetry in copies:
        values = symmetry.ordered(values)
    chains, half = values.reshape(len(run.ends), run.rows, size), run.rows // 2
    chart = Chart(joint, chains[:, :half].reshape(-1, size), values.min(axis=0), values.max(axis=0))
    points = np.array([chart.coordinates(chain, rng) for chain in chains])
    if not (np.isfinite(points).all() and points[:, :half].std(axis=(0, 1)).all()):
        raise ModelError("The marginal likelihood cannot be estimated: some unknowns are stuck.", hint=_MORE_DRAWS)

    def log_density(coordinates: np.ndarray) -> np.ndarray:
        natural, jacobian = chart.values(coordinates)
        kept = np.all([jacobian > -np.inf, *(x.in_order(natural) for x in copies)], axis=0)
        jacobian[kept] += joint(natural[kept])
        return np.where(kept, jacobian, -np.inf)

    found = bridge(Proposal(points[:, :half], chart.shared), points[:, half:], log_density, rng)
    return found, sum(x.log_copies for x in copies)


def _refuse_edges(graph: Graph, joint: Joint, values: np.ndarray) -> None:
    """A draw that has been rounded to the end of its range no longer says where the posterior's mass is."""
    space, unknowns = graph.space, joint.unknowns
    low, high = values.min(axis=0), values.max(axis=0)
    ends = (low <= space.lower[unknowns]) | (high >= space.upper[unknowns])
    at_edge = space.marks(unknowns[ends & (low < high)])  # a probability that is alone in its vector is always 1
    for nodes in (x for x in joint.continuous if at_edge[x.unknowns].any()):
        raise ModelError(
            f"The marginal likelihood cannot be estimated: draws of {nodes.variable.name} are closer to a bound than"
            " floating point can tell.",
            nodes.relation.span,
            "Give it a prior that is less piled up there.",
        )


def _moves(graph: Graph, joint: Joint) -> Iterator[Move]:
    """Each way in which a variable might take part in a relabelling: along an axis, by its sign, or as 1 - p.

    Scalars that have one prior, such as `mu1` and `mu2`, count as a vector too.
    """
    space, column = graph.space, np.full(graph.space.size, -1)
    column[joint.unknowns] = np.arange(len(joint.unknowns))
    alike = defaultdict(list)
    for nodes in (x for x in graph.with_role(Role.SAMPLED) if x.variable.size == 1 and column[x.unknowns[0]] >= 0):
        alike[nodes.distribution.name, *nodes.parameters].append(column[nodes.unknowns[0]])
    for group in alike.values():
        yield from (Move(np.array(x), 0) for x in dict.fromkeys([tuple(group), *combinations(group[:_MOST_PAIRED], 2)]))
    for variable in dict.fromkeys(x.variable for x in graph.with_role(Role.SAMPLED)):
        columns = column[variable.addresses].reshape(variable.shape, order="F")
        if len(own := joint.unknowns[columns[columns >= 0]]):
            yield from (Move(columns, axis) for axis in range(columns.ndim))
            lower, upper = fixed_bounds(space, own)
            if np.isinf(lower).all() and np.isinf(upper).all():
                yield Move(columns)
            elif np.isfinite([lower, upper]).all() and not np.ptp(lower + upper):
                yield Move(columns, total=float(lower[0] + upper[0]))
