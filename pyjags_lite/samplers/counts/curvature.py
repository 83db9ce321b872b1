"""A metric from the Hessian, averaged over some of the draws.

Each survey ties together all the counts and rates before it. Draws alone would need thousands of iterations to show
those ties, and a few Hessians show them all. Up to some hundreds of coordinates the metric is dense. Beyond that it
holds only how each effect and count follows the shared parameters, which conjugate gradients find (Hestenes and
Stiefel 1952).
"""

from __future__ import annotations

import numpy as np
import scipy

from ...native.cells import RowByRow
from ...plates.steps import GRADIENT
from ...posterior.target import Target
from ..hmc.approximation import Approximation
from ..hmc.estimates import Arrowhead
from ..hmc.metric import ArrowheadMetric
from ..hmc.workspace import Workspace

MOST_DENSE, _MOST_SHARED = 800, 40  # coordinates; more would cost more than the iterations that they save
_FULL_HESSIANS, _ROWS_OF_HESSIANS = 6, 24  # draws averaged, the fewer the more each costs
_SOLVER_STEPS = 15
_DIFFERENCE = 1e-5
_FLATTEST, _FLATTEST_PLAIN = 0.25, 0.0025  # curvatures, since a log or a logit that is flat here is steep close by
_MOST_WIDENING = 6.0  # of the Hessian's standard deviation, since a chain that is still drifting seems wider yet
_RIDGE = 0.01  # which keeps the solver from flat directions


class _Hessians:
    """Minus the Hessians at some draws, as differences of gradients."""

    def __init__(self, target: Target, history: np.ndarray, state: np.ndarray) -> None:
        self._target, self._history, self._state = target, history, state.copy()
        self._free = target.free[: target.size]
        self._gradients = RowByRow([target.density], self._free, target.gradient[: target.size])
        self.floor = np.where(target.transform.curved, _FLATTEST, _FLATTEST_PLAIN)

    def times(self, vectors: np.ndarray, draws: int) -> np.ndarray:
        """Each row times the mean over so many draws, evenly spaced. Draws at the edge of the support are left out."""
        target, state, found = self._target, self._state, []
        steps = _DIFFERENCE / (abs(vectors).max(axis=1, keepdims=True) + 1e-300)
        for draw in self._history[np.linspace(len(self._history) - 1, 0, draws).astype(int)]:
            state[target.unknowns] = draw
            target.unconstrain(state)
            points = state[self._free] + np.vstack([steps * vectors, np.zeros(target.size)])
            if np.isfinite(slopes := self._gradients(points, state, argument=GRADIENT)[1]).all():
                found.append((slopes[-1] - slopes[:-1]) / steps)
        return np.mean(found, axis=0) if found else np.full(vectors.shape, np.nan)

    def factor(self, matrix: np.ndarray) -> np.ndarray:
        """The upper triangular U for which U'U is the inverse, once the curvatures are positive and above the floor."""
        unit = self.floor[: len(matrix)] ** -0.5
        values, vectors = np.linalg.eigh(0.5 * (matrix + matrix.T) * unit * unit[:, None])
        return np.linalg.cholesky((vectors / (abs(values) + 1.0)) @ vectors.T).T * unit


class HessianApproximation(Approximation):
    """The draws still give the maps of the effects, the centre, and any scales that are not dense."""

    metric: ArrowheadMetric

    def __init__(self, target: Target, space: Workspace) -> None:
        self._dense = target.size if target.size <= MOST_DENSE else target.shared * (target.shared <= _MOST_SHARED)
        super().__init__(target, ArrowheadMetric(target, space, room=self._dense))

    def fit(self, history: np.ndarray, state: np.ndarray, local: np.random.Generator | None = None) -> None:
        super().fit(history, state, local)
        if not self._dense or not len(points := self._replay(history, state)[0]):
            return
        target, dense, hessians = self._target, self._dense, _Hessians(self._target, history, state)
        scale, directions = self.metric.scale[: target.size].copy(), np.eye(dense, target.size)
        if dense < target.size:
            draws = 1 if local else min(len(history) // 8 + 1, _ROWS_OF_HESSIANS)
            directions[:, dense:] = _following(hessians, hessians.times(directions, draws), scale, draws)
            curvature = hessians.times(directions, draws) @ directions.T
        else:
            curvature = hessians.times(directions, 1 if local else _FULL_HESSIANS)
        if np.isfinite(curvature).all():
            basis, scale[:dense] = hessians.factor(curvature) @ directions, 0.0
            basis[: target.shared] = _widening(points[:, : target.shared], basis) @ basis[: target.shared]
            widest = self.metric.adopt(Arrowhead(points.mean(axis=0), scale, basis), points)
            self.widest[0] = np.clip(widest, 1.0, 8.0)


def _following(hessians: _Hessians, rows: np.ndarray, scale: np.ndarray, draws: int) -> np.ndarray:
    """For each of the Hessian's first `rows`, the slopes of the other coordinates' conditional means."""
    dense = len(rows)
    scale = scale[dense:]

    def product(stacked: np.ndarray) -> np.ndarray:
        vectors = np.pad(stacked.reshape(dense, -1) * scale, ((0, 0), (dense, 0)))
        return (hessians.times(vectors, draws)[:, dense:] * scale).ravel() + _RIDGE * stacked.ravel()

    wanted = -rows[:, dense:] * scale
    sizes = np.linalg.norm(wanted, axis=1, keepdims=True) + 1e-300
    operator = scipy.sparse.linalg.LinearOperator((wanted.size, wanted.size), product, dtype=float)
    return (
        scipy.sparse.linalg.cg(operator, (wanted / sizes).ravel(), rtol=0.02, maxiter=_SOLVER_STEPS)[0].reshape(
            dense, -1
        )
        * sizes
        * scale
    )


def _widening(shared: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """An upper triangular map that stretches the shared parameters along the directions where their draws go further.

    A ridge that bends, as a rate's does with the variance of its counts, is much longer than any Hessian says.
    """
    size = shared.shape[1]
    white = np.linalg.solve(basis[:size, :size].T, (shared - shared.mean(axis=0)).T)
    values, vectors = np.linalg.eigh(white @ white.T / (len(shared) + 2 * size))
    return np.linalg.cholesky((vectors * np.clip(values, 1.0, _MOST_WIDENING**2)) @ vectors.T).T
