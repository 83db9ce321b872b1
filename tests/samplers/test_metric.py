"""The normal approximation is exact for a normal posterior, and the metric's three maps agree with each other."""

from types import SimpleNamespace

import numpy as np
import pytest

from pyjags_lite.samplers.hmc.estimates import fit_arrowhead, fit_effects
from pyjags_lite.samplers.hmc.metric import ArrowheadMetric
from pyjags_lite.samplers.hmc.workspace import Workspace


def normal(size, dense, count):
    """Draws and gradients of a normal whose later coordinates regress on the first, with scales from 1e-3 to 1e3."""
    rng = np.random.default_rng(size)
    factor = np.eye(size)
    factor[:dense] += np.triu(rng.normal(size=(dense, size)), 1)
    factor *= 10 ** rng.uniform(-3, 3, size)
    mean, noise = rng.normal(size=size), rng.normal(size=(count, size))
    return mean, factor, mean + noise @ factor, -np.linalg.solve(factor, noise.T).T


@pytest.mark.parametrize(("size", "dense"), [(1, 1), (5, 5), (40, 0), (40, 3)])
def test_a_normal_is_recovered_from_a_few_draws(size, dense):
    mean, factor, draws, gradients = normal(size, dense, 14 if dense in (0, size) else 400)
    fitted = fit_arrowhead(draws, gradients, dense)
    axes = fitted.whiten(mean + factor) - fitted.whiten(mean[None])
    tolerance = 1e-5 if dense in (0, size) else 0.2  # the slopes between the two parts are estimates
    np.testing.assert_allclose(np.linalg.svd(axes, compute_uv=False), 1, atol=tolerance)
    np.testing.assert_allclose(fitted.whiten(mean[None]), 0, atol=tolerance)


@pytest.mark.parametrize("dense", [0, 1])
def test_points_that_lie_very_close_together_give_each_scale(dense):
    draws, scale = 1e-8 * np.random.default_rng(0).normal(size=(30, 3)), np.array([1.0, 0.2, 5.0])
    np.testing.assert_allclose(fit_arrowhead(draws, -draws / scale**2, dense).scale[1:], scale[1:], 1e-6)


@pytest.mark.parametrize("draws", [np.ones((9, 3)), np.full((9, 3), np.inf)])
def test_draws_that_have_not_moved_or_overflow_give_no_fit(draws):
    assert fit_arrowhead(draws, np.ones((9, 3)), 3) is None


def test_an_effects_information_and_score_are_those_of_its_normal_likelihood():
    values, others = np.random.default_rng(1).normal(size=(2, 30, 3))
    information, score = np.array([0.5, 4.0, 90.0]), np.array([1.0, -2.0, 0.0])
    np.testing.assert_allclose(
        fit_effects(values, score - information * values, others), [information, score], atol=1e-8
    )


@pytest.mark.parametrize(("size", "shared"), [(3, 3), (11, 11), (300, 0), (300, 10)])
def test_the_maps_are_a_linear_map_its_transpose_and_its_inverse(size, shared):
    padded, rng = -(-size // 8) * 8, np.random.default_rng(0)
    free, gradient, state = np.arange(padded), padded + np.arange(padded), np.zeros(2 * padded)
    target = SimpleNamespace(size=size, shared=shared, gradient_cost=1e4, free=free, gradient=gradient)
    metric = ArrowheadMetric(target, space := Workspace(size, padded))
    assert metric.fit(*normal(size, shared, 200)[2:]) == pytest.approx(1, abs=0.4) and metric.dense[0] == shared

    def applied(position):
        space.position[:size] = position
        metric.apply(state)
        return state[:size].copy()

    matrix = np.array([applied(x) for x in np.eye(size)]) - applied(0.0)
    state[gradient[:size]] = rng.normal(size=size)
    metric.pull_back(state)
    np.testing.assert_allclose(space.gradient[:size], matrix @ state[gradient[:size]], 1e-7, 1e-9)
    applied(point := rng.normal(size=size))
    metric.invert(state)
    np.testing.assert_allclose(space.current[:size], point, atol=1e-8)
