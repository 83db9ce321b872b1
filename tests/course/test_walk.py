import numpy as np
import pytest
from scipy import stats

from pyjags_lite import ModelError
from pyjags_lite.course import metropolis, step_size_study
from pyjags_lite.diagnostics import mcse

NORMAL = "model { for (j in 1:d) { x[j] ~ dnorm(0, 1) } }"


def standard(point):
    return -point @ point / 2


def test_the_record_is_the_algorithm():
    walk = metropolis("model { y ~ dpois(x); x ~ dgamma(2, 1) }", {"y": 6}, sd=4, start=2, n_iter=500, seed=1)
    steps, density = walk.steps, stats.gamma(8, scale=0.5).pdf
    np.testing.assert_allclose(steps.ratio, density(steps["proposed x"]) / density(steps["current x"]), rtol=1e-9)
    assert (steps["proposed x"] < 0).any()
    assert (steps.accepted == (steps.uniform < steps.ratio)).all()
    np.testing.assert_array_equal(walk.path[1:, 0], np.where(steps.accepted, steps["proposed x"], steps["current x"]))


def test_a_model_and_its_density_take_the_same_walk():
    options = {"sd": [1, 2], "start": [1, -1], "seed": 3}
    compiled, plain = metropolis(NORMAL, {"d": 2}, **options), metropolis(standard, **options)
    np.testing.assert_array_equal(compiled.path, plain.path)
    np.testing.assert_allclose(compiled.ratios, plain.ratios)


@pytest.mark.parametrize(
    ("code", "data", "means"),
    [
        ("y ~ dbin(p, 10); p ~ dbeta(1, 1)", {"y": 7}, {"p": 2 / 3}),
        ("N ~ dbin(p, 9); p ~ dbeta(2, 3)", None, {"N": 3.6, "p": 0.4}),
        ("z ~ dbern(.02)", None, {"z": 0.02}),
        ("y ~ dmulti(p, 10); p ~ ddirch(a)", {"y": [2, 3, 5], "a": [1, 1, 1]}, {"p[1]": 3 / 13, "p[2]": 4 / 13}),
    ],
)
def test_default_walks_reach_the_posterior(code, data, means):
    walk = metropolis(f"model {{ {code} }}", data, n_iter=100_000, seed=1)
    assert (abs(walk.path.mean(axis=0) - [means[name] for name in walk.names]) < 5 * mcse(walk.path[None])).all()


def test_nan_is_impossible():
    walk = metropolis(lambda x: np.log(x[0]) - x[0], start={"rate": 1}, sd=3, seed=1)
    assert walk.path.min() > 0 > walk.proposals.min()
    assert (walk.steps.ratio[walk.steps["proposed rate"] < 0] == 0).all()


def test_settings_by_name():
    walk = metropolis(NORMAL, {"d": 3}, sd={"x": 2, "x[2]": 5}, start={"x": [1, 2, 3]}, n_iter=1)
    assert (walk.sd.tolist(), walk.path[0].tolist()) == ([2, 5, 2], [1, 2, 3])


def test_acceptance_matches_theory_and_efficiency_peaks_between():
    study = step_size_study(NORMAL, {"d": 1}, sds=[0.3, 2.4, 20], n_iter=100_000, seed=1)
    np.testing.assert_allclose(study.acceptance, 2 / np.pi * np.arctan(2 / study.sd), atol=0.01)
    assert study.efficiency.idxmax() == study.autocorrelation.idxmin() == 1


def test_a_walk_that_never_moves_is_worth_one_draw():
    walk = metropolis(standard, sd=1e9, n_iter=50, seed=1)
    assert (walk.acceptance, walk.ess[0], walk.autocorrelation[0]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (standard, {"sd": 0}, "sd must be positive"),
        (standard, {"sd": [1, 2, 3]}, "one for each of x, y"),
        (standard, {"sd": {"z": 1}}, "z is not one of the unknowns"),
        (standard, {"n_iter": 0}, "n_iter must be"),
        (standard, {"n_iter": 10**9}, "2,000,000,000 values"),
        (standard, {"data": 2}, "data go with a model"),
        (lambda x: -(x**2), {}, "must be one number"),
        ("model { x ~ dexp(1) }", {"start": -1}, "zero or undefined at the start, x = -1"),
        ("model { x ~ dpois(1) }", {"start": 0.5}, "zero or undefined at the start"),
    ],
)
def test_refusals(target, options, message):
    with pytest.raises(ModelError, match=message):
        metropolis(target, **options)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_plots_show_each_decision(count):
    walk = metropolis(NORMAL, {"d": count}, sd=1.5, n_iter=60, seed=1)
    ax = walk.plot()
    points = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(points["rejected"], walk.proposals[~walk.accepted, min(count - 1, 1)])
    assert len(points["accepted"]) == walk.accepted.sum() + 1
    for accepted, word in (True, "accept"), (False, "reject"):
        step = walk.steps.index[walk.accepted == accepted][0]
        assert walk.plot_step(step).get_title().startswith(f"Step {step}: {word}")
    assert walk.plot_autocorrelation().lines[-1].get_ydata()[1] == pytest.approx(walk.autocorrelation[0])
    with pytest.raises(ModelError, match="no step 61"):
        walk.plot_step(61)
