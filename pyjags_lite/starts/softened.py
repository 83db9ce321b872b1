"""A log density that is finite everywhere, so that a search can tell which of two impossible states is the better."""

from __future__ import annotations

import math

import numpy as np

from ..expr import Expr, const, evaluate, load, log1p, maximum, minimum, where
from ..graph.nodes import Nodes, Role
from ..kernels.fuse import Fuser
from ..plates.steps import Stage
from ..posterior.density import Posterior
from ..samplers.single_site.blankets import Blankets
from ..samplers.single_site.directions import Lines, Walker

_RULES = ("require", "check")
_PENALTY = 2.0**14  # of one impossible term: more than any possible one costs once it is flattened
_WIDEST_GAP = 1e9  # so that one gap cannot round away the others


def _gap(nodes: Nodes, term: Expr) -> Expr:
    """By how much a comparison fails, or how far a count is from the one value that a degenerate prior leaves it."""
    gap = const(0.0)
    match term:
        case Expr("require" | "check", [Expr("le" | "lt" | "eq", [left, right])]):
            gap = abs(left - right)
        case Expr(op) if op not in _RULES and nodes.role is Role.SAMPLED and nodes.distribution.support.whole:
            # An indicator is wrong or right, and a gap would make it dearer than the observation that needs it.
            if nodes.shape is None and nodes.distribution.support.lower == 0 and nodes.value.upper > 1:
                typical = const(nodes.distribution.typical(*nodes.parameters))
                gap = where(nodes.log_density(typical) > -1e-9, abs(nodes.value - typical), 0.0)
    return where(gap < math.inf, minimum(gap, _WIDEST_GAP), 0.0)


class Softened:
    """Moves along `lines`, scored with a penalty for each impossible term and, if `weighted`, by the possible ones.

    The penalty grows with the gap by which a rule fails, so a move that narrows it is a gain.
    """

    def __init__(self, posterior: Posterior, lines: Lines, weighted: bool) -> None:
        self.lines, self._settings = lines, posterior.space.allocate(3)
        data, prior, limit = map(load, self._settings.reshape(3, 1))
        sums: list[Stage] = []
        self._watched: list[tuple[Expr, np.ndarray]] = []  # terms, with the cells that multiply their penalties
        for nodes, stages in posterior.terms_of.items():
            for stage in (x for x in stages if not (x.outputs[0].value.constant and x.outputs[0].value.finite)):
                term, fit = stage.outputs[0].value, const(0.0)
                gap = _gap(nodes, term) if stage.rows == nodes.rows or term.op in _RULES else const(0.0)
                self._watched.append((term, cells := posterior.space.allocate(stage.rows)))
                penalty = _PENALTY * (1.0 + gap) * load(cells)
                if weighted and term.op not in _RULES:
                    # A multivariate density comes in pieces that cancel, so none of them may be flattened.
                    flattened = maximum(term, 0.0) - limit * log1p(maximum(-term, 0.0) / limit)
                    fit = (prior if nodes.role is Role.SAMPLED else data) * (term if nodes.shape else flattened)
                if not (value := where(abs(term) < math.inf, fit, -penalty)).constant:
                    sums.append(Stage.summing(stage.rows, value))
        blankets = Blankets(Fuser(posterior.space, optimise=False).arrange([], sums), lines.cells)
        self.walker, self.cycles = Walker(lines, blankets), float(blankets.cost.sum())

    def weigh(self, state: np.ndarray, data: float, prior: float, limit: float = 1e30) -> None:
        """Set the weights of the observed and the unknown nodes' terms. Below `-limit`, a term falls as a logarithm."""
        state[self._settings] = data, prior, limit
        for _, cells in self._watched:
            state[cells] = 1.0

    def insist(self, state: np.ndarray) -> None:
        """Raise the penalties of the terms that are still impossible: the breakout method (Morris 1993).

        A gap that has been passed on then does not come back, and so travels to wherever it can be closed.
        """
        for term, cells in self._watched:
            state[cells] += ~np.isfinite(evaluate([term], state, len(cells))[0])
