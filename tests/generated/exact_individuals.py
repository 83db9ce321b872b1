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
