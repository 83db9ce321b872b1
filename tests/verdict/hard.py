"""Posteriors that defeat samplers, each with the exact distribution of one node."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

from pyjags_lite import ConvergenceWarning, Fit, jags
from pyjags_lite.diagnostics import ess_mean

Cdf = Callable[[np.ndarray], np.ndarray]
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
VAGUE, BOUNDED = "dnorm(0, 1.0E-4)", "dunif(-50, 50)"
LOG_PRIORS = {VAGUE: stats.norm(0, 100).logpdf, BOUNDED: np.zeros_like}


@dataclass(frozen=True)
class Hard:
    """`cdf` is that of the node `x`, or None if the posterior is improper, so that no answer is right."""

    code: str
    cdf: Cdf | None
    data: dict = field(default_factory=dict)

    def fit(self, seed: int, **options) -> tuple[Fit, bool]:
        """The fit, and whether it warned that it had not converged. Any other warning is raised."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", ConvergenceWarning)
            return jags(f"model {{ {self.code} }}", self.data, seed=seed, **options), bool(caught)

    def error(self, fit: Fit) -> float:
        """The worst error of the mass below five exact quantiles, in Monte Carlo standard errors."""
        if self.cdf is None:
            return np.inf
        below = (self.cdf(fit.sims.list["x"]).reshape(fit.model.n_chains, -1, 1) < LEVELS).astype(float)
        size = np.nan_to_num(ess_mean(below), nan=below[..., 0].size)
        return np.max(abs(below.mean(axis=(0, 1)) - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) / size))


def by_quadrature(log_density: Cdf, low: float, high: float) -> Cdf:
    grid = np.linspace(low, high, 200_001)
    weights = special.softmax(log_density(grid))
    return lambda x: np.interp(x, grid, np.cumsum(weights) - weights / 2)


def funnel(size: int, sd: float) -> Hard:
    """Neal's funnel. The observations say almost nothing, but keep the nodes from being drawn forwards."""
    code = f"""x ~ dnorm(0, {sd**-2})
        for (i in 1:{size}) {{ effect[i] ~ dnorm(0, exp(-x)); y[i] ~ dnorm(effect[i], 0.01) }}"""

    def log_density(x):
        return stats.norm.logpdf(x, 0, sd) - size / 2 * np.log(np.exp(x) + 100)

    return Hard(code, by_quadrature(log_density, -8 * sd, 8 * sd), {"y": np.zeros(size)})


def two_normals(first: float, second: float, weight: float) -> Cdf:
    def log_density(x):
        sides = np.log(weight) - (x - first) ** 2 / 2, np.log1p(-weight) - (x - second) ** 2 / 2
        return LOG_PRIORS[VAGUE](x) + np.logaddexp(*sides)

    return by_quadrature(log_density, -50, 50)


def modes(first: float, second: float, weight: float) -> Hard:
    """By the zeros trick, so that no sampler can see a mixture."""
    sides = f"{weight} * exp(-(x - {first})^2 / 2) + {1 - weight} * exp(-(x - {second})^2 / 2)"
    return Hard(f"x ~ {VAGUE}; zero ~ dpois(1 - log({sides}))", two_normals(first, second, weight), {"zero": 0})


def labelled(first: float, second: float, weight: float) -> Hard:
    code = f"x ~ {VAGUE}; k ~ dcat(w); y ~ dnorm(x - centre[k], 1)"
    return Hard(
        code, two_normals(first, second, weight), {"y": 0, "w": [weight, 1 - weight], "centre": [first, second]}
    )


def roots(first: float, second: float, prior: str = VAGUE) -> Hard:
    """A measurement of a quadratic, which leaves a mode at each root."""
    sd = abs(second - first) / 4
    cdf = by_quadrature(lambda x: LOG_PRIORS[prior](x) + stats.norm.logpdf((x - first) * (x - second), 0, sd), -50, 50)
    return Hard(f"x ~ {prior}; y ~ dnorm((x - {first}) * (x - {second}), {sd**-2})", cdf, {"y": 0})


def among_effects(hard: Hard) -> Hard:
    """The same posterior of `x`, in a model with many more unknowns."""
    effects = "s ~ dunif(0, 3); for (g in 1:30) { u[g] ~ dnorm(0, s^-2); count[g] ~ dpois(exp(1 + u[g])) }"
    return Hard(f"{hard.code}; {effects}", hard.cdf, hard.data | {"count": np.arange(30) % 7})


def unidentified_sum(precision: float) -> Hard:
    code = f"x ~ dnorm(0, {precision}); b ~ dnorm(0, {precision}); for (i in 1:20) {{ y[i] ~ dnorm(x + b, 1) }}"
    gain = 1 / (2 + precision / 20)
    return Hard(code, stats.norm(3 * gain, np.sqrt((1 - gain) / precision)).cdf, {"y": np.linspace(2, 4, 20)})


def separated(prior: str, log_prior: Cdf | None, reach: float = 0) -> Hard:
    """Logistic data in which the covariate's sign gives every outcome."""
    z = np.linspace(-1, 1, 10)
    code = f"x ~ {prior}; for (i in 1:10) {{ y[i] ~ dbern(ilogit(x * z[i])) }}"

    def log_density(x):
        return log_prior(x) + special.log_expit(np.outer(x, abs(z))).sum(axis=1)

    return Hard(code, log_prior and by_quadrature(log_density, -reach, reach), {"z": z, "y": z > 0})


HARD = {
    "funnel": funnel(9, 3),
    "modes at -3 and 3": roots(-3, 3),
    "modes at -30 and 30": roots(-30, 30),
    "modes at 5 and 40": roots(5, 40),
    "modes at 5 and 40 within bounds": roots(5, 40, BOUNDED),
    "unequal modes": modes(-3, 3, 0.2),
    "unequal modes far apart": modes(5, 40, 0.2),
    "labelled modes": labelled(5, 40, 0.3),
    "modes among effects": among_effects(roots(5, 40)),
    "unequal modes among effects": among_effects(modes(5, 40, 0.2)),
    "labelled modes among effects": among_effects(labelled(5, 40, 0.3)),
    "modes in the prior": Hard(
        "k ~ dcat(w); x ~ dnorm(centre[k], 1); y ~ dnorm(x, 1.0E-8)",
        lambda x: 0.3 * stats.norm.cdf(x, 5) + 0.7 * stats.norm.cdf(x, 40),
        {"y": 0, "w": [0.3, 0.7], "centre": [5, 40]},
    ),
    "improper sum": Hard("x ~ dflat(); b ~ dflat(); y ~ dnorm(x + b, 1)", None, {"y": 1}),
    "improper variance": Hard("x ~ dflat(); effect ~ dnorm(0, exp(-x)); y ~ dnorm(effect, 1)", None, {"y": 1}),
    "unidentified sum": unidentified_sum(1e-6),
    "Cauchy tail": Hard("x ~ dflat(); y ~ dt(x, 1, 1)", stats.cauchy(2).cdf, {"y": 2}),
    "separation": separated("dnorm(0, 1.0E-6)", stats.norm(0, 1000).logpdf, 6000),
    "separation with a flat prior": separated("dflat()", None),
}
