"""A density as factors that each read a few discrete nodes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...expr import Expr, column, const, references, substitute, take
from ...expr.algebra import Linear
from ...kernels.gradient import reaches
from ...kernels.terms import Term, shorten
from ...plates.order import spread
from ...plates.space import Space
from ...plates.steps import addresses_of, link
from ...plates.tables import classify, groups
from ...posterior.density import Posterior


@dataclass(frozen=True, eq=False)
class Factor:
    """Rows of the density that read latent nodes at `leaves` alone. In some rows, a leaf may have just one value."""

    rows: int
    value: Expr
    leaves: tuple[Expr, ...]

    def take(self, rows: np.ndarray) -> Factor:
        return Factor(len(rows), take(self.value, rows), tuple(take(leaf, rows) for leaf in self.leaves))

    @cached_property
    def addresses(self) -> np.ndarray:
        return np.stack([column(leaf, self.rows) for leaf in self.leaves])


def factors_of(space: Space, terms: list[Term], latent: np.ndarray) -> tuple[list[Factor], list[Term]]:
    """The pieces that read a marked node with several values, and the rest, which read no marked node."""
    settled = space.lower[: len(latent)] == space.upper[: len(latent)]
    factors, rest, pending, free = [], [], list(terms), latent & ~settled
    for term in pending:
        by_leaves: dict[frozenset[Expr], tuple[list[Expr], Linear]] = defaultdict(lambda: ([], {}))
        for atom, weight in term.pieces.items():
            read = [x for x in references(atom) if x.op == "load" and reaches(x, latent)]
            leaves, pieces = by_leaves[frozenset(read)]
            leaves[:], pieces[atom] = read, weight
        for leaves, pieces in by_leaves.values():
            part = Term(term.rows, pieces)
            if not leaves:
                rest.append(part)
                continue
            addresses = np.stack([column(leaf, term.rows) for leaf in leaves])
            others, linked = ~(latent | settled)[addresses], free[addresses].any(axis=0)
            kinds, first = classify([*others, linked], term.rows)
            if len(first) > 1:
                pending += [part.take(rows) for rows in groups(kinds)]
            elif linked[0]:
                factors.append(Factor(term.rows, part.value, tuple(leaves)))
            else:
                values = {leaf: const(space.lower[x]) for leaf, x in zip(leaves, addresses, strict=True)}
                rest += shorten(term.rows, substitute(part.value, values))
    return factors, rest


def hidden_by(posterior: Posterior, terms: list[Term]) -> np.ndarray:
    """Marks on the cells that terms read only by way of a stored node or an unknown index."""
    space = posterior.space
    hidden = space.marks(*(x for term in terms for x in term.stage.reads))
    hidden &= space.marks(*(x for step in posterior.stored for x in step.writes))
    for term in terms:
        for reference in term.stage.references:
            if reference.op == "pick":
                hidden[addresses_of(link(reference, term.rows))] = True
    spread(posterior.ordered, hidden, backwards=True)
    return hidden
