"""Exact checks of the updates for dense fields and for factors, against the density as written."""

import math

import numpy as np

from pyjags_lite.plates.steps import GRADIENT, VALUE
from pyjags_lite.samplers.factors import moves

from .densities import slopes


def _quadratic(checker, state, cells):
    """The height, gradient and precision of a density that is quadratic in some cells, from its differences."""
    here, steps = state[cells], np.eye(len(cells))
    ahead, behind = (checker._over(state, cells, here + sign * steps) for sign in (1, -1))
    pairs = checker._over(state, cells, (here + steps[:, None] + steps).reshape(-1, len(cells))).reshape(steps.shape)
    height = checker._over(state, cells, [here])[0]
    return height, (ahead - behind) / 2, ahead[:, None] + ahead - height - pairs


def normal_integral(checker, cells, state):
    """Up to a constant, the log of the written density's integral over some jointly normal cells."""
    height, slope, precision = _quadratic(checker, state, cells)
    return height + slope @ np.linalg.solve(precision, slope) / 2 - np.linalg.slogdet(precision)[1] / 2


def _check_normal_draws(checker, state, cells, redraw):
    _, slope, precision = _quadratic(checker, state, cells)
    centre, draws = state[cells] + np.linalg.solve(precision, slope), []
    for _ in range(4000):
        redraw(state, checker.rng, 0)
        draws.append(state[cells])
    white = (draws - centre) @ np.linalg.cholesky(precision)
    moments = np.vstack([white.mean(axis=0), white.T @ white / len(white) - np.eye(len(cells))])
    assert abs(moments).max() < 6 * np.sqrt(2 / len(white)), "the redraw has wrong moments"


def check_scores(checker, update):
    redraw, _ = update.kernel.call, checker._compiled_density
    _check_normal_draws(checker, checker.fresh(checker.truth), update.addresses, redraw)
    checker.done["normal scores"] += 1


def check_dense_field(checker, update):
    """The density of the coordinates and z is the written one, with any field integrated out, times the Jacobian."""
    field, mover, _ = update.field, update.mover(), checker._compiled_density
    laplace, moved, count = mover.laplace, np.concatenate([field.above, field.block]), len(mover.free)
    state = checker.fresh(checker.truth)
    laplace.reference[:] = state[field.block] + 0.1 * checker.rng.normal(size=field.size)
    mover.locate(state)
    start = np.concatenate([mover.position, laplace.z])

    def claimed(point):
        state[mover.free], laplace.z[:] = point[:count], point[count:]
        return mover.refactorise(state, None, 0) + laplace.evaluate(state, None, 0)

    def values(point):
        claimed(point)
        return state[moved]

    def written(point):
        jacobian = np.linalg.slogdet(slopes(values, point, 1e-6))[1]
        claimed(point)
        if not field.integrated:
            return checker.density(state) + jacobian
        return normal_integral(checker, field.integrated.addresses, state) + jacobian

    np.testing.assert_allclose(values(start), checker.truth[moved], 1e-7, 1e-9, err_msg="inverse map")
    for size in (0.05, 0.4):
        point = start + size * checker.rng.normal(size=len(start))
        point[:count] = np.minimum(point[:count], field.transform.ceiling - 0.01)
        np.testing.assert_allclose(claimed(point) - claimed(start), written(point) - written(start), 1e-5, 1e-5)
    for k in np.flatnonzero(np.isfinite(field.transform.ceiling)):
        assert not claimed(np.where(np.arange(len(point)) == k, field.transform.ceiling[k] + 0.01, point)) > -np.inf
    expected = slopes(claimed, point, 1e-5)[count:]
    claimed(point)
    np.testing.assert_allclose(laplace.slope, expected, 1e-4, 1e-4, err_msg="gradient")
    checker.done["whitened dense field"] += 1
    if field.integrated:
        _check_normal_draws(checker, state, field.integrated.addresses, laplace.redraws._calls[0])
        checker.done["integrated field"] += 1


def check_factor_moves(checker, update):
    """Each move is undone by the opposite amount, and has the Jacobian that it claims."""
    mover, cells = update.mover(), checker.fast.unknowns
    state, here = checker.fresh(checker.truth), checker.truth[cells]
    for k, move in enumerate(update.moves):

        def moved(point, amount=0.01, k=k):
            state[cells], mover.amount[0] = point, amount
            return mover.apply(state, None, k), state[cells]

        claimed, there = moved(here)
        assert (there != here).any()
        mover.undo(state, None, k)
        assert (state[cells] == here).all()
        np.testing.assert_allclose(moved(there, -0.01)[1], here, 1e-12, 1e-12)
        matrix = slopes(lambda point, moved=moved: moved(point)[1], here, 1e-4)
        if claimed > -np.inf:
            np.testing.assert_allclose(claimed, np.linalg.slogdet(matrix)[1], atol=1e-7)
        checker.done["factor " + moves.KINDS[move.kind]] += 1


def check_interweaving(checker, update):
    """The density of the coordinates is the written one, times the Jacobian of the map from them and the held z."""
    target, _ = update.target, checker._compiled_density
    free, state = target.free[: target.size], checker.fresh(checker.truth)
    cells, size = np.concatenate([free, target.transform.held]), math.isqrt(len(update.addresses))
    distinct = np.setdiff1d(target.addresses, update.addresses.reshape(size, size)[np.triu_indices(size, 1)])
    target.unconstrain(state)
    start = state[cells]

    def values(point):
        state[cells] = point
        target.constrain(state)
        return state[distinct]

    def written(point):
        jacobian = np.linalg.slogdet(slopes(values, point, 1e-6))[1]
        values(point)
        return checker.density(state) + jacobian

    def claimed(point):
        state[cells[: len(point)]] = point
        return target.density(state, None, VALUE | GRADIENT)

    np.testing.assert_allclose(values(start), checker.truth[distinct], 1e-7, 1e-9, err_msg="inverse map")
    point = start + np.pad(0.1 * checker.rng.normal(size=len(free)), (0, len(cells) - len(free)))
    np.testing.assert_allclose(claimed(point) - claimed(start), written(point) - written(start), 1e-5, 1e-5)
    expected = slopes(claimed, point[: len(free)], 1e-6)
    claimed(point)
    np.testing.assert_allclose(state[target.gradient[: len(free)]], expected, 1e-4, 1e-4, err_msg="gradient")
    checker.done["interweaving"] += 1
