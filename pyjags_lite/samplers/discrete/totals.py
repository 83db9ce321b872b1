"""Untie animals from the totals that they share, by a density in which each total is a prediction from the parameters.

Where recruitment depends on `sum(alive[, t])`, no animal can be summed out alone. With the total predicted they all
can, and a move on that density is a proposal, which is accepted on what the true totals change.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...expr import Expr, const, load, maximum, minimum, substitute
from ...kernels.emit import Kernel, OccasionalProgram
from ...kernels.terms import Term, only
from ...native.cells import RowByRow, scatter
from ...native.driver import Driver, Fields, Number
from ...plates.order import spread
from ...plates.steps import Stage
from ...posterior.density import Posterior
from ..update import Mover, Update

_MOST_PREDICTORS = 16  # each has code of its own
_RIDGE = 6.0  # in draws; it keeps the slopes near 0 until there are enough draws for them
_MARGIN = 0.01  # by which a prediction stays inside its total's range, where no logarithm of it is infinite


def _totals(posterior: Posterior, discrete: np.ndarray) -> np.ndarray:
    """Marks on the long sums of discrete nodes, and on what is computed from them."""
    space = posterior.space
    totals = posterior.downstream(discrete) & np.isin(space.owner[: space.size], list(space.kept))
    spread(posterior.ordered, totals)
    return totals


def sorted_by_total(posterior: Posterior, discrete: np.ndarray) -> Posterior:
    """The same density with the rows that read one total side by side, so that a node's blanket is a few stretches."""
    totals, other = _totals(posterior, discrete), posterior.without(lambda _: False)
    for k, term in enumerate(other.terms):
        if keys := [x.data for x in term.stage.references if x.op == "load" and x.varies and totals[x.data].any()]:
            other.terms[k] = term.take(np.lexsort(keys))
    return other


class Untied:
    """`relaxed` is a posterior without the ties between `discrete` nodes, and `left_aside` is what it lacks.

    A piece of the density that reads totals and nothing else is simply left aside.
    """

    def __init__(self, posterior: Posterior, discrete: np.ndarray, continuous: np.ndarray) -> None:
        space = posterior.space
        moving = posterior.downstream(continuous) | space.marks(discrete)
        totals = _totals(posterior, discrete)

        def ties(atom: Expr) -> bool:
            return posterior.reads(atom, totals)

        tied = only(posterior.terms, ties)
        self.relaxed, self.left_aside = posterior.without(ties), [term.stage for term in tied]
        self.prediction: Prediction | None = None
        wanted = only(tied, lambda atom: posterior.reads(atom, moving))
        if not wanted or any(x.op == "pick" for term in wanted for x in term.stage.references if totals[x.data].any()):
            return
        read = np.flatnonzero(totals & space.marks(*(x for term in wanted for x in term.stage.reads)))
        shared = continuous[posterior.shared[continuous]]
        self.prediction = Prediction(posterior, read, shared[:_MOST_PREDICTORS])
        self.prediction.begin_at_least(discrete)
        instead = np.arange(len(totals))
        instead[read] = self.prediction.cells
        for term in wanted:
            leaves = {x: space.load(instead[x.data]) for x in term.stage.references if totals[x.data].any()}
            untied = Term(term.rows, {})
            for atom, weight in term.pieces.items():
                untied.pieces[substitute(atom, leaves)] = weight
            self.relaxed.terms.append(untied)
            self.left_aside.append(Stage.summing(term.rows, -untied.value))


@Driver
def _lend(s: Fields) -> Number:
    scatter(s.values, s.cells)
    return 10.0 + s.cells.size


class Prediction(Update):
    """The `cells` that predict some `totals` by linear regression on `predictors`. It moves no unknown."""

    method, reason = "prediction of totals", "they tie discrete nodes together"

    def __init__(self, posterior: Posterior, totals: np.ndarray, predictors: np.ndarray) -> None:
        self.posterior, self.totals, self.predictors, space = posterior, totals, predictors, posterior.space
        self.addresses, self.cells = totals[:0], space.allocate(len(totals))
        self.coefficients = space.allocate((1 + len(predictors)) * len(totals))
        intercept, *slopes = map(load, self.coefficients.reshape(-1, len(totals)))
        value = sum((slope * space.load(int(x)) for slope, x in zip(slopes, predictors, strict=True)), intercept)
        lower, upper = space.lower[totals], space.upper[totals]
        room = np.minimum(_MARGIN, upper / 2 - lower / 2)
        space.define(self.cells, minimum(maximum(value, const(lower + room)), const(upper - room)), keep=True)

    def begin_at_least(self, discrete: np.ndarray) -> None:
        """Until it is fitted, predict the totals of a population with no animal that the data do not demand."""
        space, program = self.posterior.space, self.posterior.fuser.computing([self.totals])
        state = space.state()
        state[discrete] = space.lower[discrete]
        OccasionalProgram(program)(state)
        space.values[self.coefficients[: len(self.totals)]] = np.nan_to_num(state[self.totals])

    @cached_property
    def kernel(self) -> Kernel:
        """Computes the true totals."""
        return Kernel(self.posterior.fuser.computing([self.totals]))

    def mover(self) -> Mover:
        return _Regression(self)


class _Regression(Mover):
    def __init__(self, update: Prediction) -> None:
        self._update, self._coefficients = update, np.zeros((1 + len(update.predictors), len(update.totals)))
        self._columns = np.concatenate([update.predictors, update.totals])
        self._replay = RowByRow([update.kernel.call], update.posterior.unknowns, self._columns)
        call = _lend(values=self._coefficients.ravel(), cells=update.coefficients)
        super().__init__(call, coefficients=self._coefficients, pool=np.zeros((0, len(self._columns))))

    def resume(self, state: np.ndarray) -> None:
        self.call(state)

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        if not len(self.saved["pool"]):
            self._fit(state[self._update.posterior.unknowns][None], state)
        self.resume(state)

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        self._fit(history, state)
        self.resume(state)

    def _fit(self, history: np.ndarray, state: np.ndarray) -> None:
        # Early draws are still on their way to the typical set, so half of them are forgotten at each window.
        earlier, found = self.saved["pool"], self._replay(history, state.copy())[1]
        pool = np.vstack([earlier[len(earlier) // 2 :], found[np.isfinite(found).all(axis=1)]])
        if not len(pool):
            return
        self.saved["pool"], count = pool, len(self._update.predictors)
        mean, scale = pool.mean(axis=0), pool[:, :count].std(axis=0)
        scale = np.where(scale > 1e-9 * abs(mean[:count]), scale, np.inf)
        x = (pool[:, :count] - mean[:count]) / scale
        slopes = np.linalg.solve(x.T @ x + _RIDGE * np.eye(count), x.T @ (pool - mean)[:, count:])
        self._coefficients[1:] = slopes = np.nan_to_num(slopes / scale[:, None])
        self._coefficients[0] = mean[count:] - mean[:count] @ slopes
