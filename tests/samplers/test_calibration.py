import matplotlib.pyplot as plt
import numpy as np
import pytest

from pyjags_lite import ModelError, calibrate
from pyjags_lite.calibration import FALSE_ALARM, Calibration

MODEL = "model { m ~ dnorm(0, 1); z ~ dbern(0.3); for (i in 1:n) { y[i] ~ dnorm(m + z * x[i], 1) } }"
DATA = {"n": 4, "x": [1, 2, 3, 4], "y": [0, None, 0, 0]}
QUICK = {"simulations": 40, "n_burnin": 20, "seed": 1, "sampler": "conjugate"}


def of_ranks(ranks):
    return Calibration([f"b[{k + 1}]" for k in range(ranks.shape[1])], ranks, [], 0, 0)


def test_a_right_fit_passes():
    result = calibrate(MODEL, DATA, **QUICK)
    assert result.calibrated and result.names == ["deviance", "m", "z"] and result.ranks.shape == (40, 3)
    assert len(np.unique(result.ranks[:, 2])) > 20, "ties are broken at random"
    assert str(result) == "No sign of miscalibration in 40 simulations of deviance, m, z."


def test_a_fit_that_trusts_the_data_too_much_is_caught():
    fitted = "model { m ~ dnorm(0, 1); for (i in 1:n) { y[i] ~ dnorm(m, 1) } }"
    result = calibrate(fitted, {"n": 4, "y": DATA["y"]}, simulator=fitted.replace("(m, 1)", "(m, 0.05)"), **QUICK)
    assert "m" in result.suspects and "m (too narrow)" in str(result)


def test_censoring_and_deterministic_nodes():
    model = "model { r ~ dgamma(4, 4); life <- 1 / r; for (i in 1:2) { t[i] ~ dexp(r); c[i] ~ dinterval(t[i], 1) } }"
    result = calibrate(model, {"t": [0.5, None], "c": [0, 1]}, ["life"], **QUICK | {"sampler": "baseline"})
    assert result.calibrated and result.names == ["deviance", "life"] and not result.errors


def test_an_observed_total_is_simulated_afresh_where_it_is_a_parent():
    model = "model { for (i in 1:2) { a[i] ~ dpois(5) }; s ~ dsum(a[1], a[2]); p ~ dbeta(8, 1); y ~ dbin(p, s) }"
    result = calibrate(model, {"s": 3, "y": 2}, **QUICK | {"sampler": "baseline"})
    assert result.calibrated and not result.errors


@pytest.mark.parametrize(
    ("shape", "fault"), [((2, 1), "too low"), ((1, 2), "too high"), ((0.5, 0.5), "too narrow"), ((3, 3), "too wide")]
)
def test_the_verdict_names_the_fault(shape, fault):
    shares = np.random.default_rng(0).beta([1, shape[0]], [1, shape[1]], (400, 2))
    result = of_ranks((100 * shares).astype(int))
    assert result.suspects == ["b[2]"] and f"b[2] ({fault})" in str(result)
    axes = result.plot()
    assert [ax.get_title() for ax in axes] == ["b[2]", "b[1]"]
    plt.close(axes[0].figure)


def test_false_alarms_are_as_rare_as_promised():
    ranks = np.random.default_rng(0).integers(100, size=(2000, 100, 3))
    assert np.mean([not of_ranks(each).calibrated for each in ranks]) <= FALSE_ALARM


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("model { m ~ dflat(); y ~ dnorm(m, 1) }", {"y": 0}, "m cannot be simulated"),
        ("data { y <- 1 } model { m ~ dnorm(0, 1); y ~ dnorm(m, 1) }", {}, "own text gives it a value"),
        ("model { m ~ dnorm(0, 1) }", {}, "observe no stochastic node"),
        ("model { m ~ dnorm(0, 1); y ~ dnorm(0, m) }", {"y": 0}, "could be fitted"),
    ],
)
def test_what_cannot_be_simulated_is_refused(model, data, message):
    with pytest.raises(ModelError, match=message):
        calibrate(model, data, simulations=20, n_burnin=0, seed=1, sampler="baseline")
