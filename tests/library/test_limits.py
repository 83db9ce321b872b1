"""Posteriors that reach a distribution's limit under a vague prior, against quadrature."""

import numpy as np
import pytest
from scipy import special as sp

from pyjags_lite import jags

GRID = np.linspace(-50, 50, 20_001)
SIZE = np.exp(GRID)
COUNTS = [2, 4, 3, 1, 5, 3, 2, 6, 3, 4]
REALS = [0.3, -1.1, 0.8, -0.2, 1.6, -0.7, 0.1, 0.5]


def rising(x, n):
    return sum(np.log(x + k) for k in range(n))


def negbin(y):
    return rising(SIZE, y) - SIZE * np.log1p(3 / SIZE) - y * np.log(SIZE + 3)


def student(y):
    return -sp.betaln(SIZE / 2, 0.5) - GRID / 2 - (SIZE + 1) / 2 * np.log1p(y * y / SIZE)


def at_an_end(end, values, log_odds, log_weight):
    """The log probability of one value among a few, whose weights go as a power of the odds."""
    return lambda _: -sp.logsumexp([log_weight(k) - log_weight(end) + (k - end) * log_odds for k in values], axis=0)


def choose(k):
    return np.log(sp.comb(8, k))


def factorial(k):
    return -sp.gammaln(k + 1)


def bounded_normal(y):
    return -GRID - 0.5 * (y / SIZE) ** 2 - np.log(sp.erf(2 / SIZE / np.sqrt(2)))


PROBIT, CLOGLOG = sp.log_ndtr(GRID) - sp.log_ndtr(-GRID), np.log(-np.expm1(-SIZE)) + SIZE
# The likelihood of y[i], in which s is exp(z), with the data and one observation's exact log likelihood.
MODELS = {
    "dnegbin(s / (s + 3), s)": (COUNTS, negbin),
    "dnegbin(1 / (1 + 3 / s), s) T(1, )": (
        COUNTS,
        lambda y: negbin(y) - np.log(-np.expm1(negbin(0))),
    ),
    "dt(0, 1, s)": (REALS, student),
    "dbetabin(0.3 * s, 0.7 * s, 10)": (
        COUNTS,
        lambda y: rising(0.3 * SIZE, y) + rising(0.7 * SIZE, 10 - y) - rising(SIZE, 10),
    ),
    "dbin(phi(z), 8) T(2, 5)": ([5] * 4, at_an_end(5, range(2, 6), PROBIT, choose)),
    "dbin(phi(z), 8) T(2, )": ([2] * 4, at_an_end(2, range(2, 9), PROBIT, choose)),
    "dbin(1 - exp(-exp(z)), 8) T(, 5)": ([5] * 4, at_an_end(5, range(6), CLOGLOG, choose)),
    "dpois(s) T(, 4)": ([4] * 4, at_an_end(4, range(5), GRID, factorial)),
    "dnorm(0, pow(s, -2)) T(-2, 2)": (REALS, bounded_normal),
}


def assert_exact(fit, log_posterior):
    shares = np.interp(fit.sims.list["z"], GRID, np.cumsum(sp.softmax(log_posterior)))
    levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    # Four standard errors at an effective size of 1,600.
    assert np.abs((shares[:, None] < levels).mean(axis=0) - levels).max() < 0.05


@pytest.mark.parametrize("sampler", ["auto", "baseline"])
@pytest.mark.parametrize("likelihood", MODELS)
def test_the_posterior_is_exact_out_to_the_limit(likelihood, sampler):
    y, exact = MODELS[likelihood]
    model = f"model {{ for (i in 1:{len(y)}) {{ y[i] ~ {likelihood} }}; s <- exp(z); z ~ dunif(-50, 50) }}"
    fit = jags(model, {"y": y}, ["z"], n_iter=3000, seed=1, sampler=sampler, progress=False, warn=False)
    assert_exact(fit, sum(map(exact, y)))


@pytest.mark.parametrize("size", ["exp(z)", "1 / exp(-z)"])
def test_a_likelihood_written_by_hand_is_exact_out_to_the_limit(size):
    model = f"""model {{
      for (i in 1:n) {{
        l[i] <- loggam(y[i] + s) - loggam(s) + s * log(s) + y[i] * log(mu[i]) - (s + y[i]) * log(s + mu[i])
        zeros[i] ~ dpois(1000 - l[i])
      }}
      s <- {size}; z ~ dunif(-50, 50)
    }}"""
    data = {"y": COUNTS, "n": len(COUNTS), "zeros": [0] * len(COUNTS), "mu": [3] * len(COUNTS)}
    assert_exact(jags(model, data, ["z"], n_iter=3000, seed=1, progress=False, warn=False), sum(map(negbin, COUNTS)))
