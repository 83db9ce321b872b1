"""Find the animals, sites or species that have hidden states and effects of their own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...graph.nodes import Nodes
from ...plates.order import in_order
from ...plates.steps import touching
from ...plates.tables import number
from ...posterior.density import Posterior, unknowns_of
from ...posterior.transforms import coordinates_in
from .. import options
from ..discrete.choices import Choices, Sums
from ..discrete.marginalise import MOST_VALUES, value_counts
from ..update import Declined
from .pieces import Pieces


@dataclass(frozen=True)
class Individuals:
    """Their `effects`, which are independent given the rest even after the `sums`, and the `parents` of those alone."""

    effects: list[Nodes]
    parents: list[Nodes]
    sums: Sums


def individuals_in(posterior: Posterior, smooth: list[Nodes], choices: Choices) -> Individuals | Declined:
    local = [x for x in smooth if not posterior.shared[x.unknowns[0]] and not x.distribution.support.structure]
    if len(unknowns_of(local)) < options.FEWEST_PIECES or not len(choices.discrete):
        return Declined("few individuals have both hidden states and continuous effects")
    if isinstance(sums := choices.given_labels, Declined):
        if (value_counts(posterior.space, choices.discrete) > MOST_VALUES).any():
            return Declined("some hidden counts are open-ended, and move best with all the effects")
        sums = choices.in_batches
    if isinstance(sums, Declined):
        sums = Sums(choices.exact)
    effects = _separable(posterior, local, sums.summed.addresses if sums.summed else choices.discrete[:0])
    above = [x for x in smooth if x not in effects]
    # The map of a child of the effects would tie them together.
    if not effects or _are_children(posterior, above, effects):
        return Declined("the effects do not fall into small, independent groups")
    if not 0 < sum(map(coordinates_in, above)) <= options.MOST_ABOVE_PIECES:
        return Declined("the individuals share no parameters, or too many")
    others = [x for x in posterior.graph.informative if x not in effects]
    return Individuals(effects, [x for x in above if not _are_children(posterior, others, [x])], sums)


def _are_children(posterior: Posterior, plates: list[Nodes], parents: list[Nodes]) -> bool:
    """Whether any of the plates reads any of the parents."""
    below = posterior.descendants(unknowns_of(parents))
    return any(touching(x.reads, below, x.rows).any() for x in plates)


def _separable(posterior: Posterior, local: list[Nodes], latent: np.ndarray) -> list[Nodes]:
    """Those of the plates that fall into many small pieces, even with the `latent` nodes summed out.

    The longest are taken first, so that where effects of animals and of years cross, the years count as shared.
    """
    space, effects = posterior.space, list[Nodes]()
    sums = [(term.rows, atom) for term in posterior.terms for atom in term.pieces]
    steps = in_order(posterior.fuser.stored([x for term in posterior.terms for x in term.stage.reads]), space.size)

    def apart(chosen: list[Nodes]) -> bool:
        own = unknowns_of(chosen)
        sizes = np.bincount(number(Pieces(space.size, np.append(own, latent), steps, sums).piece[own])[0])
        return len(sizes) >= options.FEWEST_PIECES and sizes.max() <= options.LARGEST_PIECE

    if apart(local):
        return local
    for variable in sorted(dict.fromkeys(x.variable for x in local), key=lambda x: -x.size):
        if apart(wider := effects + [x for x in local if x.variable is variable]):
            effects = wider
    return effects
