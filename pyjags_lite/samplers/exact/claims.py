"""Share continuous unknowns out among the exact draws."""

from __future__ import annotations

import numpy as np

from ...graph.nodes import Nodes
from ...posterior.density import Posterior, unknowns_of
from ..update import Declined, Update
from . import conjugate
from .effects import conjugate_effects
from .gaussian import gaussian_block, quadratic_terms

_MOST_PLATES = 60  # beyond this, compiling each conditional takes longer than it saves


def exact_draws(posterior: Posterior, plates: list[Nodes]) -> tuple[list[Update], dict[Nodes, str]]:
    """Updates for the nodes that have an exact draw, and why each of the others has none."""
    if len(plates) > _MOST_PLATES:
        return [], dict.fromkeys(plates, "the model has too many statements")
    normal: list[Nodes] = []
    for nodes in (x for x in plates if not x.distribution.support.structure):
        if not isinstance(quadratic_terms(posterior, unknowns_of([*normal, nodes])), Declined):
            normal.append(nodes)
    block = gaussian_block(posterior, unknowns_of(normal)) if normal else Declined("none is normal")
    updates: list[Update] = [] if isinstance(block, Declined) else [block]
    declined: dict[Nodes, str] = {}
    for nodes in [x for x in plates if x not in normal] if updates else plates:
        update = _claim(posterior, nodes)
        if isinstance(update, Declined):
            declined[nodes] = update.reason
        elif nodes.distribution.support.structure or not _joins(posterior, update, updates):
            updates.append(update)
    return updates, declined


def _claim(posterior: Posterior, nodes: Nodes) -> Update | Declined:
    if any(x.plate is nodes and x.scale != "offset" for x in posterior.carried):
        return conjugate_effects(posterior, nodes)
    match nodes.distribution.support.structure:
        case "simplex":
            return conjugate.dirichlet(posterior, nodes)
        case "positive definite":
            return conjugate.wishart(posterior, nodes)
        case "":
            update = conjugate.scalar(posterior, nodes.unknowns)
            block = gaussian_block(posterior, nodes.unknowns) if isinstance(update, Declined) else update
            return update if isinstance(block, Declined) else block
    return Declined("its elements are tied together")


def _joins(posterior: Posterior, update: Update, updates: list[Update]) -> bool:
    """Merge a scalar update into the last of its family, if their nodes are independent."""
    for k in [k for k, earlier in enumerate(updates) if earlier.method == update.method][-1:]:
        both = conjugate.scalar(posterior, np.concatenate([updates[k].addresses, update.addresses]))
        if not isinstance(both, Declined):
            updates[k] = both
            return True
    return False
