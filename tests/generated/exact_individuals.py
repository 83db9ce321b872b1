"""Exact checks of the update that moves individuals side by side."""

import numpy as np

from pyjags_lite.plates.steps import GRADIENT, VALUE


def check_individuals(checker, update):
    """With all the pieces moved at once, each has the gain and the gradient that it would have if it moved alone."""
    checker.check_joint(update)
    target, state = update.target, checker.fresh(checker.truth)
    free, slopes = target.free[: target.size], target.gradient[: target.size]
    target.unconstrain(state)
    start, step = state[free], 0.1 * checker.rng.normal(size=target.size)

    def moving(coordinates):
        state[free] = start + step * coordinates
        return target.density(state, None, VALUE | GRADIENT), state[target.heights], state[slopes]

    (total, before, _), (_, after, gradient) = moving(False), moving(target.block > 0)
    for piece in 1 + checker.rng.permutation(target.block.max())[:6]:
        alone, _, own_gradient = moving(own := target.block == piece)
        np.testing.assert_allclose(after[piece] - before[piece], alone - total, 1e-7, 1e-8, err_msg="a piece's gain")
        np.testing.assert_allclose(gradient[own], own_gradient[own], 1e-7, 1e-8, err_msg="a piece's gradient")
    checker.done[update.method] += 1


def check_batches(checker, update):
    """A batch's gain is its change in the density, less its change in the untied one, which no other batch affects."""
    untied, correction, propose = update.untied.posterior.kernel.call, update.correction.call, update.untied.kernel.call
    for batch in np.unique(update.batch):
        here, there = checker.fresh(checker.truth), checker.fresh(checker.truth)
        propose(there, checker.rng)
        own, changes = update.addresses[update.batch == batch], []
        for others in (here, there):
            ends = [others.copy(), others.copy()]
            ends[0][own], ends[1][own] = here[own], there[own]
            changes.append(untied(ends[1]) - untied(ends[0]))
            if np.isfinite(expected := checker.density(ends[1]) - checker.density(ends[0]) - changes[-1]):
                np.testing.assert_allclose(correction(ends[1]) - correction(ends[0]), expected, 1e-7, 1e-8)
                checker.done[update.method] += 1
        np.testing.assert_allclose(*changes, 1e-7, 1e-8, err_msg="batches that are not independent")
