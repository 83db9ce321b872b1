"""Sufficient statistics, which a sweep adds up once so that its moves need not go through the data again and again."""

from __future__ import annotations

import numpy as np

from ...expr import Expr, const, equal, log, log1p, where
from ...kernels.cost import cost
from ...kernels.terms import Term
from ...plates.steps import Stage, addresses_of, link
from ...posterior.density import Posterior
from ...posterior.forms import Basis, Form, separate
from ..exact.coefficients import Coefficients

_LEAST_ROWS = 8  # for each cell that they read; with fewer, a move's own overhead is most of its cost
_LEAST_CYCLES = 300  # of a piece of the density; a cheaper one would not repay the compiling


def summarised(posterior: Posterior, terms: list[Term], moving: np.ndarray) -> tuple[list[Stage], list[Term]]:
    """Steps that add up statistics, and shorter terms that read them and change with the `moving` cells as these do.

    A mixture's sd, say, needs only the count and the sum of squares of its members, whatever its prior.
    """
    space, steps, shorter = posterior.space, list[Stage](), list[Term]()
    for term in terms:
        kept = dict(term.pieces)
        for atom, weight in term.pieces.items():
            form = _form(atom, moving) if cost(Stage.summing(term.rows, atom)) >= _LEAST_CYCLES else {}
            cells = _cells_read(form, term.rows, moving)
            if not 0 < _LEAST_ROWS * max(map(len, cells.values()), default=0) <= term.rows:
                continue
            found = Coefficients(space, [(term.rows, {key: const(weight) * x for key, x in form.items()})])
            for basis, addresses in cells.items():
                statistic, function = found.of(basis, addresses), _function(basis, space.load(addresses))
                shorter.append(Term(len(addresses), {where(equal(statistic, 0.0), 0.0, statistic * function): 1.0}))
            steps += found.steps
            del kept[atom]
        shorter += [Term(term.rows, kept)] if kept else []
    return steps, shorter


def _form(atom: Expr, moving: np.ndarray) -> Form:
    """A sum of simple functions of single moving cells, or nothing."""
    if atom.op == "log" and atom.args[0].op == "pick" and separate(atom.args[0], moving):
        return {(atom.args[0], "log"): const(1.0)}  # a category's weight, even if it is not known to be positive
    form = separate(atom, moving) or {}
    powers = {basis for _, basis in filter(None, form) if not isinstance(basis, str)}
    return form if len(powers) < 2 else {}  # the powers in an expanded square cancel, and so lose their digits


def _cells_read(form: Form, rows: int, moving: np.ndarray) -> dict[Basis, np.ndarray]:
    """The moving cells to which each function is applied."""
    cells: dict[Basis, np.ndarray] = {}
    for reference, basis in filter(None, form):
        read = addresses_of(link(reference, rows))
        cells[basis] = np.union1d(cells.get(basis, read[:0]), read[moving[read]])
    return cells


def _function(basis: Basis, x: Expr) -> Expr:
    return log(x) if basis == "log" else log1p(-x) if isinstance(basis, str) else x**basis
