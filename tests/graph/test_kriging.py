"""Predictions of a Gaussian process at new points, against the formulae of simple kriging."""

import numpy as np
import pytest
from scipy import special

from pyjags_lite import Model, ModelError

RNG = np.random.default_rng(0)
EAST, NORTH, MEANS = RNG.uniform(0, 3, (3, 8))
SEEN = RNG.normal(size=5)
DATA = {"e": EAST, "n": NORTH, "mu": MEANS, "s": SEEN}
DISTANCES = np.hypot(EAST[:, None] - EAST, NORTH[:, None] - NORTH)
JOINT = "p[1:3] ~ spatial.pred(mu[6:8], e[6:8], n[6:8], s[])"
SINGLE = "for (k in 1:3) { p[k] ~ spatial.unipred(mu[k + 5], e[k + 5], n[k + 5], s[]) }"
DRAWS = 20_000


def matern(r, nu):
    safe = r + (r == 0)
    return np.where(r > 0, 2 * (safe / 2) ** nu * special.kv(nu, safe) / special.gamma(nu), 1)


def kriged(correlation, tau):
    weights = np.linalg.solve(correlation[:5, :5], correlation[:5, 5:]).T
    return MEANS[5:] + weights @ (SEEN - MEANS[:5]), (correlation[5:, 5:] - weights @ correlation[:5, 5:]) / tau


def model(field, prediction, rest="", data=DATA):
    name, parameters = field.split(maxsplit=1)
    text = f"model {{ s[1:5] ~ spatial.{name}(mu[1:5], e[1:5], n[1:5], {parameters}); {prediction}; {rest} }}"
    return Model(text, data, n_chains=1, seed=1)


@pytest.mark.parametrize(
    ("field", "prediction", "correlation"),
    [
        ("exp 2, 0.7, 1.3", JOINT, np.exp(-((0.7 * DISTANCES) ** 1.3))),
        ("exp 2, 0.7, 1.3", SINGLE, np.exp(-((0.7 * DISTANCES) ** 1.3))),
        *((f"matern 2, 1.4, {nu}", JOINT, matern(1.4 * DISTANCES, nu)) for nu in (0.5, 1.5, 2.5, 0.8)),
    ],
)
def test_a_prediction_has_the_conditional_law(field, prediction, correlation):
    mean, covariance = kriged(correlation, 2)
    covariance = covariance if prediction is JOINT else np.diag(np.diag(covariance))
    draws = model(field, prediction).sample(DRAWS, ["p"]).sims.list["p"]
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert abs(np.append(white.mean(axis=1), np.cov(white) - np.eye(3))).max() < 4.5 * np.sqrt(2 / DRAWS)


def test_an_observed_prediction_informs_the_range_as_one_larger_field_would():
    later, grid = np.array([0.3, 2.5, 1.0]), np.linspace(0.2, 3, 400)
    gaps, matrices = np.append(SEEN, later) - MEANS, np.exp(-grid[:, None, None] * DISTANCES) / 2
    weights = np.exp(-0.5 * (np.linalg.inv(matrices) @ gaps @ gaps + np.linalg.slogdet(matrices)[1]))
    fitted = model("exp 2, phi, 1", JOINT, "phi ~ dunif(0.2, 3)", DATA | {"p": later})
    fitted.update(500)
    summary = fitted.sample(4000, ["phi"]).summary.loc["phi"]
    assert abs(summary["mean"] - weights @ grid / weights.sum()) < 4.5 * summary["sd"] / np.sqrt(1000)


def test_a_prediction_at_one_of_the_points_is_the_value_there():
    draws = model("exp 2, 0.7, 1", "p ~ spatial.unipred(mu[2], e[2], n[2], s[])").sample(20, ["p"]).sims.list["p"]
    np.testing.assert_allclose(draws, SEEN[1], atol=1e-4)


@pytest.mark.parametrize("field", ["s[1:4]", "mu[1:5]", "2 * s[]"])
def test_a_prediction_needs_a_whole_spatial_field(field):
    with pytest.raises(ModelError, match="whole of one node"):
        model("exp 2, 0.7, 1", JOINT.replace("s[]", field))
