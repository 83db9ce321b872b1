import numpy as np
import pytest
from scipy import stats
from scoring.fitting import fitted

from pyjags_lite import ModelError

Y = np.array([4.1, 5.2, 4.7, 5.9, 5.1, 4.4])


def test_it_is_arvizs_on_densities_written_into_the_model():
    from arviz_stats.base import array_stats

    body = """for (i in 1:6) { y[i] ~ dnorm(u[i], 4); u[i] ~ dnorm(m, tau); ll[i] <- logdensity.norm(y[i], u[i], 4) }
              m ~ dnorm(0, 1); tau ~ dgamma(2, 1); fixed <- 1
              lp <- logdensity.norm(m, 0, 1) + logdensity.gamma(tau, 2, 1); l <- sum(ll)"""
    fit = fitted(body, {"y": Y}, ["m", "lp", "l", "fixed"], n_iter=600)
    m, lp, ll = (fit.sims.list[x].reshape(2, -1) for x in ("m", "lp", "l"))

    def sense(density):
        weights = [np.exp(array_stats.power_scale_lw(density, power, axis=(0, 1))) for power in (0.99, 1.01)]
        return float(array_stats.power_scale_sense(m, *weights, 0.99, 1.01))

    table = fit.prior_sensitivity()
    assert table.attrs["priors"] == ["m", "tau"]
    assert table.loc["m"].tolist()[:2] == pytest.approx([sense(lp), sense(ll)], rel=1e-5)
    assert table.loc["fixed"].tolist() == [0, 0, ""]
    alone = fit.prior_sensitivity("m", priors=["m"])
    assert alone["prior"].tolist() == pytest.approx([sense(stats.norm.logpdf(m))], rel=1e-5)
    with pytest.raises(ModelError, match="y has no prior"):
        fit.prior_sensitivity(priors=["y"])


@pytest.mark.parametrize(
    ("prior", "precision", "diagnosis"),
    [
        ("dnorm(0, 1)", 1, "prior-data conflict"),
        ("dnorm(5, 1)", 1e-4, "strong prior, weak likelihood"),
        ("dunif(-100, 100)", 1, ""),
        ("dcat(c(1, 1, 1, 1, 1, 1))", 0.3, ""),
    ],
)
def test_diagnoses(prior, precision, diagnosis):
    fit = fitted(f"for (i in 1:6) {{ y[i] ~ dnorm(m, {precision}) }}; m ~ {prior}", {"y": Y}, n_iter=1100)
    assert fit.prior_sensitivity()["diagnosis"].tolist() == [diagnosis]


def test_it_needs_data():
    with pytest.raises(ModelError, match="no observed node"):
        fitted("m ~ dnorm(0, 1)", {}).prior_sensitivity()
