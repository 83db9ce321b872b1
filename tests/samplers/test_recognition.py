"""Each fast path claims its pattern however it is spelt, declines what only looks like it, and is exact either way."""

import numpy as np
import pytest
from generated.exact import Checker, methods
from generated.simulation import written_case

from pyjags_lite import Model
from pyjags_lite.diagnostics import mcse

CONSTANTS = {"a": [1.0, 2.0, 1.5], "R": [[1.0, 0.4], [0.4, 2.0]], "zero": [0.0, 0.0], "x": [-1.0, 0.5, 2.0, 0.0],
             "P": [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.1, 0.3, 0.6]]}  # fmt: skip
GAMMA, BETA, NORMAL, BLOCK = "conjugate gamma", "conjugate beta", "conjugate normal", "normal block"
DIRICHLET, WISHART, CHAIN = "conjugate Dirichlet", "conjugate Wishart", "forward filtering, backward sampling"
COLLAPSED = "collapsed Metropolis"
EACH = "for (i in 1:4) {{ {} }}".format
SEEN = "s ~ dgamma(3, 3); " + EACH("y[i] ~ dnorm(v[i], s)")

# A method, and a model in which it does or does not suit the variable v.
CLAIMED = [
    (GAMMA, "v ~ dgamma(2, 1); " + EACH("y[i] ~ dpois(v * exp(x[i]))")),
    (GAMMA, "v ~ dunif(0, 5); " + EACH("y[i] ~ dnorm(0, 1 / (v * v))")),
    (GAMMA, "v ~ dunif(0, 5); " + EACH("y[i] ~ dnorm(0, pow(v, -2))")),
    (GAMMA, "v ~ dgamma(2, 1) T(0.5, 3); y ~ dexp(v)"),
    (GAMMA, "v ~ dgamma(2, 1); " + EACH("z[i] ~ dbern(0.5); y[i] ~ dnorm(0, v * (1 + z[i]))")),
    (GAMMA, "v ~ dgamma(2, 1); y[1] ~ dpois(v); y[2] ~ dnorm(sqrt(v / v), 2 + v / v); y[3] ~ dexp(v / (v / v))"),
    (BETA, "v ~ dunif(0, 1); y ~ dbin(1 - v, 5)"),
    (BETA, "v ~ dbeta(2, 2); " + EACH("z[i] ~ dbern(0.5); y[i] ~ dbern(z[i] * v)")),
    (NORMAL, "v ~ dnorm(0, 1) T(0,); " + EACH("y[i] ~ dnorm(v * x[i], 2)")),
    (NORMAL, "for (k in 1:3) { v[k] ~ dnorm(k, 1) }; " + EACH("z[i] ~ dcat(a); y[i] ~ dnorm(v[z[i]], 2)")),
    (BLOCK, "for (k in 1:2) { v[k] ~ dnorm(0, 1) }; " + EACH("y[i] ~ dlnorm(v[1] + v[2] * x[i], 2)")),
    (BLOCK, "v[1] ~ dnorm(0, 1); for (t in 2:4) { v[t] ~ dnorm(0.5 * v[t - 1], 2) }; " + SEEN),
    (BLOCK, "v[1:2] ~ dmnorm(zero, R); y[1:2] ~ dmnorm(R %*% v, R)"),
    (DIRICHLET, "v[1:3] ~ ddirch(a); " + EACH("y[i] ~ dcat(v)")),
    (WISHART, "v[1:2, 1:2] ~ dwish(R, 3); " + EACH("y[i, 1:2] ~ dmnorm(zero, v)")),
    (CHAIN, "v[1] ~ dcat(a); for (t in 2:4) { v[t] ~ dcat(P[v[t - 1],]) }; " + SEEN),
    (CHAIN, "v[1] ~ dcat(a); for (t in 2:4) { v[t] ~ dcat(P[v[1],]) }; " + SEEN),
    (CHAIN, "v[1] ~ dcat(a); for (t in 2:4) { v[t] ~ dcat(P[v[t - 1],]) }; s ~ dexp(1); y ~ dnorm(v[1] - v[4], s)"),
    (
        "NUTS",
        "v ~ dbeta(2, 2); s[1] ~ dnorm(0, 1); for (k in 2:11) { s[k] <- s[k - 1] - log(v) }; y ~ dt(sd(s), 1, 4)",
    ),
    ("joint enumeration", "v[1] ~ dcat(a); for (t in 2:4) { v[t] ~ dcat(P[v[t - 1],]) }; y ~ dnorm(v[1] - v[4], 1)"),
    ("NUTS", "v ~ dnorm(0, 1); " + EACH("y[i] ~ dbern(phi(v * x[i]))")),
    ("NUTS", "t ~ dgamma(3, 100); v ~ dnorm(0, t) T(-5, 5); y ~ dt(v, 0.01, 4)"),
    ("NUTS", "m ~ dnorm(0, 1); z ~ dbern(0.5); v ~ dunif(m * z - 2, m * z + 2); y ~ dt(v, 1, 4)"),
    ("NUTS", "g ~ dexp(1); z ~ dbern(0.5); v ~ dunif(-1, ifelse(z, g, 2)); " + EACH("y[i] ~ dlogis(v, 1)")),
    (COLLAPSED, "v ~ dt(0, 1, 1) T(0,); " + EACH("e[i] ~ dnorm(0, v^-2); y[i] ~ dnorm(e[i], 1 + x[i]^2)")),
    (
        COLLAPSED,
        "v ~ dunif(-1, 1); e[1] ~ dnorm(0, 1); " + EACH("e[i + 1] ~ dnorm(v * e[i], 2); y[i] ~ dnorm(e[i], 1)"),
    ),
    (COLLAPSED, "v[1:2, 1:2] ~ dwish(R, 3); " + EACH("e[i, 1:2] ~ dmnorm(zero, v); y[i] ~ dnorm(sum(e[i,]), 1)")),
    ("integrated out", "r ~ dgamma(2, 2); " + EACH("v[i] ~ dweib(2, r); y[i] ~ dinterval(v[i], 1)")),
    ("integrated out", "r ~ dgamma(4, 1); " + EACH("v[i] ~ dpois(r) T(1, 8); y[i] ~ dinterval(v[i], 2 * a[1:2])")),
]
DECLINED = [
    (GAMMA, "v ~ dgamma(2, 1); y ~ dpois(v + 0.1)"),
    (GAMMA, "v ~ dgamma(2, 1); y ~ dpois(v) T(1,)"),
    (GAMMA, "v ~ dgamma(2, 1); y ~ dnorm(v, v)"),
    (GAMMA, "v ~ dgamma(2, 1); y ~ dunif(0, v)"),
    (GAMMA, "v ~ dgamma(2, 1); t[1] ~ dweib(2, v); y ~ dinterval(t[1], a[1:2] - 0.99)"),
    (GAMMA, "for (k in 1:2) { v[k] ~ dgamma(2, 1) }; y ~ dpois(v[1] * v[2])"),
    (GAMMA, "v ~ dpar(4, 0.5); y ~ dexp(v)"),  # a gamma density in form, but with a negative shape
    (BETA, "v ~ dpar(2, 0.2) T(, 1); y ~ dbern(v)"),
    (BETA, "v ~ dbeta(2, 2); y ~ dbin(0.9 * v, 9)"),
    (BETA, "v ~ dbeta(2, 2); z ~ dbin(0.5, 2); y ~ dbin(z * v / 2, 9)"),
    (BLOCK, "v ~ dnorm(0, 1) T(0,); y ~ dnorm(v, 1)"),
    (BLOCK, "v ~ dnorm(0, 1); y ~ dnorm(v, 1) T(0,)"),
    (BLOCK, "v ~ dnorm(0, 1); y ~ dnorm(max(v, 0), 1)"),
    (BLOCK, "for (k in 1:2) { v[k] ~ dnorm(0, 1) }; y ~ dnorm(v[1] * v[2], 1)"),
    (NORMAL, "for (k in 1:2) { v[k] ~ dnorm(0, 1) T(0,) }; y ~ dnorm(v[1] + v[2], 1)"),
    (NORMAL, "v ~ dnorm(0, 1); m[1] <- v; m[2] <- exp(m[1]); z ~ dcat(a[1:2]); y ~ dnorm(m[z], 1)"),
    (DIRICHLET, "v[1:3] ~ ddirch(a); " + EACH("y[i] ~ dcat(v[1:2])")),
    (DIRICHLET, "v[1:3] ~ ddirch(a); " + EACH("y[i] ~ dcat(v * a)")),
    (WISHART, "v[1:2, 1:2] ~ dwish(R, 3); y[1:2] ~ dmnorm.vcov(zero, v)"),
    (WISHART, "v[1:2, 1:2] ~ dwish(R, 3); y[1:2] ~ dmt(zero, v, 4)"),
    (WISHART, "v[1:2, 1:2] ~ dwish(R, 3); y ~ dnorm(0, v[1, 1])"),
    (CHAIN, EACH("v[i] ~ dbern(0.5)") + "; s ~ dexp(1); y ~ dnorm(sum(v), s)"),
    (COLLAPSED, "v ~ dgamma(2, 2); " + EACH("e[i] ~ dnorm(0, v); y[i] ~ dt(e[i], 1, 4)")),
    (COLLAPSED, "v ~ dgamma(2, 2); " + EACH("e[i] ~ dnorm(0, v) T(0,); y[i] ~ dnorm(e[i], 1)")),
    (COLLAPSED, "v ~ dgamma(2, 2); z ~ dbern(0.5); " + EACH("e[i] ~ dnorm(z, v); y[i] ~ dnorm(e[i], 1)")),
    ("joint enumeration", "v ~ dpois(3); y ~ dbin(0.5, v)"),
    ("enumeration", "v ~ dpois(3); y ~ dbin(0.5, v)"),
    ("integrated out", "r ~ dgamma(2, 2); v ~ dexp(r); y[1] ~ dinterval(v, 1); y[2] ~ dnorm(v, 1)"),
    ("integrated out", "r ~ dgamma(2, 2); v ~ dexp(1); y ~ dinterval(v, r)"),
]


@pytest.mark.parametrize(("method", "body"), CLAIMED + DECLINED)
def test_fast_path_is_exact_and_claims_only_its_own(method, body):
    case = written_case(body, CONSTANTS)
    assert (method in methods(case.text, case.data)["v"]) == ((method, body) in CLAIMED)
    Checker(case).check_all()


# A model, its data, and the posterior mean of v in closed form.
BOUNDED = {
    "censored below a bound that moves": (
        "b ~ dunif(2, 3); v ~ dunif(0, b); c ~ dinterval(v, 1); y ~ dnorm(v, 1.0E-12)", {"c": 0, "y": 0}, 0.5),
    "bounds too far away to measure from": ("v ~ dunif(-1.0E17, 1.0E17); y ~ dlogis(v, 1)", {"y": 0.3}, 0.3),
    "one bound far away": ("v ~ dunif(-1.0E17, 0); y ~ dlogis(v, 1)", {"y": 0}, -2 * np.log(2)),
}  # fmt: skip


@pytest.mark.parametrize("sampler", ["auto", "nuts", "baseline"])
@pytest.mark.parametrize("name", BOUNDED)
def test_bounds_hold_and_cost_no_precision(name, sampler):
    body, data, mean = BOUNDED[name]
    model = Model(f"model {{ {body} }}", data, {"v": -1.0 if mean < 0 else 0.5}, n_chains=1, seed=1, sampler=sampler)
    model.update(1000)
    draws = model.sample(8000, ["v"]).sims.list["v"]
    assert abs(draws.mean() - mean) < 4.5 * mcse(draws[None, :, None])[0] < 0.25
