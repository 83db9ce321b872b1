"""The coefficients of a conjugate conditional density, which are its sufficient statistics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...expr import DUMP, Expr, column, const, load
from ...expr.algebra import ONE, combination, linear
from ...kernels.gradient import reaches, redirected
from ...kernels.terms import Term
from ...plates.space import Space
from ...plates.steps import Output, Stage
from ...posterior.density import Posterior
from ...posterior.forms import Basis, Form, coefficient_range, separate
from ..update import Declined


class Coefficients:
    """A log density as simple functions of each node, such as x and log(x). `steps` add up their coefficients."""

    def __init__(self, space: Space, forms: list[tuple[int, Form]]) -> None:
        self._space, self.forms, self.steps = space, forms, list[Stage]()
        self.bases = {key[1] for _, form in forms for key in form if key}

    def of(self, basis: Basis, addresses: np.ndarray, plus: float = 0.0) -> Expr:
        """The coefficient of one function of each of these cells. Constants add first, so (a - 1) + 1 is just a."""
        cells = self._space.allocate(len(addresses))
        place = np.full(self._space.size, DUMP)
        place[addresses] = cells
        fixed, stages = np.full(self._space.size, plus), []
        for rows, form in self.forms:
            for key, value in form.items():
                if key and key[1] == basis and reaches(key[0], place > DUMP):
                    if key[0].op == "load" and ONE in (parts := linear(value)):
                        np.add.at(fixed, place[column(key[0], rows)], parts.pop(ONE))
                        value = combination(parts.items())
                    if not value.is_(0):
                        stages.append(Stage(rows, (Output(redirected(key[0], place), value, add=True),)))
        self.steps += [Stage.storing(cells, const(fixed[cells])), *stages] if stages else []
        return load(cells) if stages else const(fixed[cells])

    def always(self, basis: Basis, addresses: np.ndarray, holds: Callable[[Any], Any]) -> bool:
        """Whether a test holds for the least and the largest value that a coefficient can take."""
        return all(holds(end[addresses]).all() for end in coefficient_range(self.forms, basis, self._space.size))


def coefficients(
    posterior: Posterior, cells: np.ndarray, terms: Sequence[Term] | None = None
) -> Coefficients | Declined:
    """Those of some cells in the posterior's terms, or in others."""
    marked = posterior.space.marks(cells)
    if (posterior.downstream(cells) & ~marked).any():
        return Declined("it acts through a long sum, a recursion or a matrix function")
    forms = []
    for term in posterior.conditional(marked, terms):
        if (form := separate(term.value, marked)) is None:
            return Declined("its conditional density has no standard form")
        forms.append((term.rows, form))
    return Coefficients(posterior.space, forms)
