"""Exact checks of the whitened field against the density as written."""

import numpy as np

from pyjags_lite.native.driver import Driver
from pyjags_lite.native.jit import STATE
from pyjags_lite.plates.steps import GRADIENT
from pyjags_lite.samplers.fields.whitening import pull_back

from .densities import slopes


@Driver
def _force(s):
    s.density(GRADIENT)
    pull_back(s.whitening, 1, STATE + s.gradient, s.force)


def check_field(checker, update):
    """The density of the scales' coordinates and z is the model's, times the numerical Jacobian of the map.

    The parts of z that the field ignores span the Jacobian's null space, and must be standard normal.
    """
    mover, rng, moved = update.mover(), checker.rng, update.addresses
    checker.density(checker.truth)
    state, count = checker.fresh(checker.truth), len(mover.walker.free)
    size = len(moved) - int(update.layout.sums.count) - len(update.above) + count
    # Any centres must give a valid map, so they are taken at random.
    update.layout.surrogate.centring.call(state)
    centres = state[update.layout.surrogate.centres]
    mover.saved["expansion"][:] = np.append(centres + 0.1 * rng.normal(size=len(centres)), np.full(len(centres), 0.1))
    mover.saved["origin"][:] = state[mover.field]
    mover.resume(state)
    mover.now.factor = 1  # locating flips it, which leaves factor 1 as the spare
    mover.locate(state, rng)
    start = np.append(mover.walker.position, mover.whitening.z)

    def claimed(point):
        state[mover.walker.free], mover.whitening.z[:] = point[:count], point[count:]
        return mover.marginal(state)

    def mapped(point):
        claimed(point)
        return state[moved]

    def written(point):
        jacobian = slopes(mapped, point)
        ignored = np.linalg.svd(jacobian[count:])[0][:, size - count :].T @ point[count:]
        # The map is triangular: the scales do not depend on z.
        blocks = (jacobian[:count, : len(update.above)], count), (jacobian[count:], size - count)
        volume = sum(np.log(np.linalg.svd(block, compute_uv=False)[:rank]).sum() for block, rank in blocks)
        mapped(point)
        return checker.density(state) + volume - ignored @ ignored / 2

    np.testing.assert_allclose(mapped(start), checker.truth[moved], 1e-6, 1e-7, err_msg="inverse map")
    point = start + 0.2 * rng.normal(size=len(start))
    found, expected = claimed(point) - claimed(start), written(point) - written(start)
    if found > -20 or expected > -20:
        assert abs(found - expected) < 2e-4 * (1 + abs(expected)), f"density of the whitened field: {found}, {expected}"
    with np.errstate(invalid="ignore"):
        coarse, fine = (slopes(claimed, point, step)[count:] for step in (1e-4, 1e-5))
    if np.isfinite(fine).all() and np.allclose(coarse, fine, 1e-5, 1e-5):
        claimed(point)
        _force(mover)(state)
        np.testing.assert_allclose(mover.force - point[count:], fine, 1e-3, 1e-3, err_msg="gradient by z")
    checker.done["whitened field"] += 1
