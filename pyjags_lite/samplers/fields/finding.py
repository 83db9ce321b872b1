"""Find a latent field in a density: an array whose elements are tied together, and all that acts beside it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import networkx as nx
import numpy as np

from ...graph.nodes import Nodes
from ...kernels.gradient import reaches
from ...plates.steps import Stage, touching
from ...posterior.density import Posterior, unknowns_of
from .. import options
from ..update import Declined
from .predictors import Reading, read

# The arms of a trial in a network meta-analysis follow from each other as a series does, but trials seldom have more,
# and so short a chain is standardised well enough by the joint update.
_MOST_ARMS = 5


@dataclass(frozen=True)
class Field:
    """It is `coupled` if a prior ties its elements to each other, and `vast` if they are very many."""

    plates: list[Nodes]
    reading: Reading
    coupled: bool
    vast: bool

    @property
    def near_normal(self) -> bool:
        """A parabola in one predictor is a good fit. In several, as in nonlinear dynamics, it is a last resort."""
        return all(x.degree <= 2 or len(x.predictors) == 1 for x in self.reading.pieces)


def _spans_the_line(nodes: Nodes) -> bool:
    """Bounds beyond 5 on both sides seldom do more than make a flat prior proper."""
    space, addresses = nodes.space, nodes.unknowns
    wide = space.lower[addresses].max() < -4.9 and space.upper[addresses].min() > 4.9
    return bool(wide) and nodes.distribution.support.structure in ("", "zero sum")


def _is_coupled(posterior: Posterior, plates: list[Nodes]) -> bool:
    """Whether a variable's prior ties its elements to each other, as that of a map, a series or a spline does."""
    name, dependence = plates[0].variable.name, posterior.graph.dependence
    long = any(nodes.addresses.shape[1] >= options.SMALLEST_FIELD for nodes in plates)
    recursive = any(nx.has_path(dependence, child, name) for child in dependence.successors(name))
    return long or (recursive and any(_starts_a_series(posterior, plates, x) for x in unknowns_of(plates)[[0, -1]]))


def _starts_a_series(posterior: Posterior, plates: list[Nodes], element: int) -> bool:
    """Whether more elements follow from this one than a trial has arms, which are tied only among themselves."""
    found = np.array([element])
    for _ in range(_MOST_ARMS):
        below = posterior.descendants(found)
        found = np.unique(np.r_[found, *(x.addresses[touching(x.reads, below, x.rows)].ravel() for x in plates)])
    return len(found) > _MOST_ARMS


def _act_together(posterior: Posterior, plates: list[Nodes]) -> bool:
    """Whether they are effects of which one term reads many, as it does those of a spline written as a mixed model."""
    if posterior.shared[plates[0].unknowns[0]]:
        return False
    own = posterior.space.marks(unknowns_of(plates))
    stages = (x for x in (*(term.stage for term in posterior.terms), *posterior.stored) if isinstance(x, Stage))
    return any(
        sum(reaches(x, own) for x in stage.references) >= options.SMALLEST_FIELD for stage in stages if stage.rows > 1
    )


def _field_around(
    posterior: Posterior, seed: list[Nodes], others: list[list[Nodes]]
) -> tuple[list[Nodes], Reading] | Declined:
    """The seed and every other variable that acts beside it, as effects and coefficients do and its scales do not."""
    if isinstance(reading := read(posterior, unknowns_of(field := seed)), Declined):
        return reading
    for plates in (x for x in others if x is not seed):
        if isinstance(wider := read(posterior, unknowns_of([*field, *plates])), Reading):
            field, reading = [*field, *plates], wider
    return field, reading


def find_field(posterior: Posterior, smooth: list[Nodes]) -> Field | Declined:
    variables = defaultdict(list)
    for nodes in filter(_spans_the_line, smooth):
        variables[nodes.variable.name].append(nodes)
    ranked = sorted(variables.values(), key=lambda plates: -len(unknowns_of(plates)))
    large = [x for x in ranked if len(unknowns_of(x)) >= options.SMALLEST_FIELD]
    coupled = [x for x in large if _is_coupled(posterior, x)]
    vast = [x for x in large if len(unknowns_of(x)) >= options.MANY_GROUPS]
    if not (seeds := coupled or vast or [x for x in large if _act_together(posterior, x)]):
        return Declined("no array of continuous unknowns has its elements tied together")
    found = _field_around(posterior, seeds[0], ranked)
    return found if isinstance(found, Declined) else Field(*found, bool(coupled), bool(vast))
