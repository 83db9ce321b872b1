"""Every update method leaves the posterior unchanged, and the tests of that catch one that does not."""

from dataclasses import replace

import numpy as np
import pytest
from generated.exact import methods
from samplers.geweke import LIMIT, copies, in_succession, side_by_side, with_idle_children
from samplers.test_hard_posteriors import assert_mean
from scipy.special import softmax

from pyjags_lite import Model, jags
from pyjags_lite.posterior import coordinates, transforms
from pyjags_lite.samplers import strategies
from pyjags_lite.samplers.collapsed import mixture
from pyjags_lite.samplers.exact import conjugate
from pyjags_lite.samplers.hmc import adaptation
from pyjags_lite.samplers.update import Declined

CONSTANTS = {"a": [1.0, 2.0, 0.7], "R": [[1.0, 0.4], [0.4, 2.0]], "zero": [0.0, 0.0], "x": [-1.0, 0.5, 2.0],
             "P": [[0.8, 0.15, 0.05], [0.2, 0.5, 0.3], [0.0, 0.4, 0.6]], "up": [0, 1, 1, 3]}  # fmt: skip
SCALARS = """m[r] ~ dnorm(0, 1); s[r] ~ dgamma(2, 2); p[r] ~ dbeta(0.7, 2); u[r] ~ dnorm(0, 1) T(, 0.5)
             y[r] ~ dt(m[r] * p[r] + u[r], s[r], 4)"""
COUNTS = "n[r] ~ dpois(6); b[r] ~ dbin(0.3, 30); y[r] ~ dbin(0.5, n[r] + b[r])"
LABELS = "z[r] ~ dcat(a); w[r] ~ dbin(0.4, 3); y[r] ~ dnorm(x[z[r]] * w[r], 1)"
SIMPLEX = "q[r, 1:3] ~ ddirch(a); y[r, 1:3] ~ dmulti(q[r,], 4)"
WISHART = "O[r, 1:2, 1:2] ~ dwish(R, 3); for (j in 1:2) { y[r, j, 1:2] ~ dmnorm(zero, O[r,,]) }"
GAMMA = "g[r] ~ dgamma(1.5, 2); y[r, 1] ~ dpois(3 * g[r]); y[r, 2] ~ dnorm(1, g[r])"
FORWARD_FILTERING = "forward filtering, backward sampling"

# The sampler asked for, the method that must result, and a model in which y is observed.
UPDATES = {
    "slice": ("baseline", "slice", SCALARS),
    "slice, fused": ({"m": "baseline", "s": "baseline", "p": "baseline", "u": "baseline"}, "slice", SCALARS),
    "slice of counts": ("baseline", "slice", COUNTS),
    "enumeration, one at a time": ("baseline", "enumeration", LABELS),
    "random walk": ("metropolis", "random walk", SCALARS),
    "random walk of counts": ("metropolis", "random walk", COUNTS),
    "simplex": ("baseline", "slice along its constraints", SIMPLEX),
    "precision matrix": ("baseline", "slice along its constraints", WISHART),
    "fixed total": ("auto", "slice along its constraints", "n[r, 1:3] ~ dmulti(a, 7); y[r] ~ dpois(1 + n[r, 1])"),
    "sum of counts": ("auto", "slice along its constraints",
                      "n[r] ~ dpois(3); b[r] ~ dbin(0.4, 6); y[r] ~ dsum(n[r], b[r])"),
    "sum of reals": ("auto", "slice along its constraints",
                     "g[r] ~ dexp(1); m[r] ~ dnorm(0, 1); y[r] ~ dsum(g[r], m[r])"),
    "bounded normal": ("conjugate", "conjugate normal", "m[r] ~ dnorm(1, 2) T(0.5, 2); y[r] ~ dnorm(2 * m[r] - 1, 3)"),
    "normal, by a label": ("conjugate", "conjugate normal",
                           "for (k in 1:3) { m[r, k] ~ dnorm(k, 1) }; z[r] ~ dcat(a); y[r] ~ dnorm(m[r, z[r]], 2)"),
    "gamma": ("conjugate", "conjugate gamma", GAMMA),
    "gamma of a power": ("conjugate", "conjugate gamma",
                         "s[r] ~ dunif(0.2, 3); for (j in 1:3) { y[r, j] ~ dnorm(0, pow(s[r], -2)) }"),
    "beta": ("conjugate", "conjugate beta",
             "p[r] ~ dbeta(0.5, 2); y[r, 1] ~ dbin(p[r], 4); y[r, 2] ~ dnegbin(p[r], 1)"),
    "beta, switched": ("conjugate", "conjugate beta",
                       "p[r] ~ dunif(0.1, 0.8); z[r] ~ dbern(0.6); y[r] ~ dbin(z[r] * p[r], 3)"),
    "Dirichlet": ("conjugate", "conjugate Dirichlet", SIMPLEX),
    "gamma, on the log scale": ("conjugate", "conjugate gamma", "g[r] ~ dgamma(0.02, 0.1); y[r] ~ dpois(3 * g[r])"),
    "beta, on the logit scale": ("conjugate", "conjugate beta", "p[r] ~ dbeta(0.4, 0.3); y[r] ~ dbin(p[r], 4)"),
    "slice of a logit": ("baseline", "slice", "p[r] ~ dbeta(0.4, 0.3); y[r] ~ dbin(0.9 * p[r], 4)"),
    "Wishart": ("conjugate", "conjugate Wishart", WISHART),
    "normal block": ("conjugate", "normal block", """b[r, 1:2] ~ dmnorm(zero, R); t[r] ~ dgamma(3, 1)
                     for (j in 1:3) { e[r, j] ~ dnorm(0, t[r])
                                      y[r, j] ~ dnorm(b[r, 1] + b[r, 2] * x[j] + e[r, j], 2) }"""),
    "enumeration, all at once": ("auto", "enumeration", "z[r] ~ dcat(a); y[r] ~ dnorm(x[z[r]], 1)"),
    "pairs": ("auto", FORWARD_FILTERING, LABELS),
    "hidden chain": ("auto", FORWARD_FILTERING, """z[r, 1] ~ dcat(a); for (t in 2:4) { z[r, t] ~ dcat(P[z[r, t - 1],]) }
                     for (t in 1:4) { y[r, t] ~ dbern(z[r, t] / 4) }"""),
    "hidden tree": ("auto", FORWARD_FILTERING, """z[r, 1] ~ dcat(a); for (t in 2:4) { z[r, t] ~ dcat(P[z[r, up[t]],]) }
                    for (t in 1:4) { y[r, t] ~ dnorm(z[r, t], 1) }"""),
    "censored": ({"g": "baseline"}, "slice",
                 "g[r] ~ dgamma(2, 2); t[r] ~ dweib(1.5, g[r]); y[r] ~ dinterval(t[r], x[2:3])"),
}  # fmt: skip


@pytest.mark.parametrize("name", UPDATES)
def test_update_keeps_the_joint_distribution(name):
    sampler, method, body = UPDATES[name]
    text, data, unknowns = copies(body, CONSTANTS, ["y"])
    assert any(method in used for used in methods(text, data, sampler).values())
    assert side_by_side(text, data, unknowns, sampler) < LIMIT


def test_a_draw_with_a_slightly_wrong_shape_is_caught(monkeypatch):
    right = conjugate._bounded_draw
    monkeypatch.setattr(conjugate, "_bounded_draw", lambda name, of, *ends: right(name, (of[0] + 0.25, of[1]), *ends))
    assert side_by_side(*copies(GAMMA, CONSTANTS, ["y"]), "conjugate") > LIMIT


def test_a_slightly_wrong_density_is_caught():
    text, data, unknowns = copies(SCALARS, CONSTANTS, ["y"])
    assert side_by_side(text.replace("dnorm(0, 1);", "dnorm(0, 1.3);"), data, unknowns, "baseline") > LIMIT


HIERARCHY = "t ~ dgamma(3, 2); p ~ dbeta(2, 1); for (j in 1:2) { e[j] ~ dnorm(p, t) }; y ~ dnorm(e[1] + e[2], 0.3)"
MIXTURE = "g ~ dgamma(2, 1); q[1:3] ~ ddirch(a); z ~ dcat(q); y ~ dnorm(x[z], 0.3 + g / (1 + g))"
JOINTLY = {
    "beside another update": (HIERARCHY, ["y"], {"t": "nuts", "p": "nuts", "e": "nuts", "y": "baseline"}),
    "alone, with a label summed out": (MIXTURE, ["y"], "nuts"),
}


@pytest.mark.parametrize("setting", JOINTLY)
@pytest.mark.parametrize("kernel", adaptation.KERNELS)
def test_each_hamiltonian_kernel_keeps_the_joint_distribution(kernel, setting, monkeypatch):
    use = adaptation.HMCMover.use
    monkeypatch.setattr(adaptation.HMCMover, "use", lambda self, _: use(self, adaptation.KERNELS.index(kernel)))
    body, leaves, sampler = JOINTLY[setting]
    assert in_succession(body, CONSTANTS, leaves, sampler) < LIMIT


ABOVE_A_BLOCK = {
    "variances": "t ~ dgamma(2, 1); s ~ dunif(0.5, 2); for (j in 1:3) { e[j] ~ dnorm(0, t) }; y ~ dnorm(sum(e), s^-2)",
    "a slope": "p ~ dbeta(2, 1); e[1] ~ dnorm(0, 1); e[2] ~ dnorm(3 * p * e[1], 1); y ~ dnorm(e[2] + p, 2)",
    "a precision matrix": "O[1:2, 1:2] ~ dwish(R, 4); e[1:2] ~ dmnorm(zero, O); y ~ dnorm(e[1] - e[2], 1)",
}


def insist_on(monkeypatch, name):
    """The strategy has no rival wherever it suits a model."""
    strategy = getattr(strategies, name)

    def sole(analysis):
        found = strategy(analysis)
        return found if isinstance(found, Declined) else replace(found, sole=True)

    monkeypatch.setattr(strategies, "STRATEGIES", [sole, strategies.gibbs])


@pytest.fixture
def only_collapsed(monkeypatch):
    insist_on(monkeypatch, "collapsed_block")


@pytest.mark.parametrize("name", ABOVE_A_BLOCK)
def test_integrating_a_normal_block_out_keeps_the_joint_distribution(name, only_collapsed):
    assert {"collapsed Metropolis"} in methods(*with_idle_children(ABOVE_A_BLOCK[name], CONSTANTS, ["y"])).values()
    assert in_succession(ABOVE_A_BLOCK[name], CONSTANTS, ["y"], "auto") < LIMIT


def test_a_proposal_density_with_the_wrong_shape_is_caught(only_collapsed, monkeypatch):
    right = mixture.Mixture.place

    def place(self, *parts):
        right(self, *parts)
        self.arrays["inverses"] *= 1.1

    monkeypatch.setattr(mixture.Mixture, "place", place)
    assert in_succession(ABOVE_A_BLOCK["variances"], CONSTANTS, ["y"], "auto") > LIMIT


# A model, and the nodes in it that have no child.
MAPS = {
    "precision matrix": ("O[1:2, 1:2] ~ dwish(R, 4); y[1:2] ~ dmnorm(zero, O)", ["y[1]", "y[2]"]),
    "bounds that move": ("b ~ dgamma(4, 1); l ~ dunif(0, b); y ~ dnorm(0, 1) T(l - 2, b)", ["y"]),
    "wide bounds that bind": ("t ~ dgamma(3, 100); y ~ dnorm(0, t) T(-5, 5)", ["y"]),
    "series": ("t ~ dgamma(4, 2); s[1] ~ dnorm(0, 1); for (j in 2:4) { s[j] ~ dt(sin(s[j - 1]), t, 6) }", ["s[4]"]),
}


@pytest.mark.parametrize("name", MAPS)
def test_each_map_to_free_coordinates_keeps_the_joint_distribution(name):
    body, leaves = MAPS[name]
    assert in_succession(body, CONSTANTS, leaves, "nuts") < LIMIT


def test_a_missing_jacobian_is_caught(monkeypatch):
    class Careless(transforms.Transform):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.jacobians.pop(0)

    monkeypatch.setattr(coordinates, "Transform", Careless)
    assert in_succession(HIERARCHY, CONSTANTS, ["y"], "nuts") > LIMIT


# Forward nodes whose parents have different forms are split over several stages, which must not share their draws.
@pytest.mark.parametrize("rows", [1, 2, 60])
def test_forward_draws_are_independent(rows):

    text = """model { b ~ dnorm(0, 1); y ~ dnorm(b, 1)
        for (i in 1:n) { m[i] <- b * i; m[n + i] <- sin(b * i) }
        for (i in 1:(2 * n)) { new[i] ~ dnorm(m[i], 1); noise[i] <- new[i] - m[i] } }"""
    noise = Model(text, {"y": 0.5, "n": rows}, n_chains=1, seed=1).sample(4000, ["noise"]).sims.list["noise"]
    assert abs(np.corrcoef(noise.T) - np.eye(2 * rows)).max() < 5.5 / 4000**0.5


# Sums that leave something aside, and correct for it by rejecting. A model, and the nodes in it that have no child.
PROPOSED = {
    "far counts": (
        "g ~ dgamma(10, 1); for (j in 1:8) { n[j] ~ dpois(g) }; y ~ dnorm(g, 0.1)",
        [f"n[{j + 1}]" for j in range(8)] + ["y"],
    ),
    "a total": ("p ~ dbeta(2, 2); for (j in 1:40) { z[j] ~ dbern(p) }; y ~ dnorm(sum(z), 0.01)", ["y"]),
}


@pytest.mark.parametrize("name", PROPOSED)
def test_a_sum_that_only_proposes_keeps_the_joint_distribution(name, monkeypatch):
    body, leaves = PROPOSED[name]
    insist_on(monkeypatch, "windowed_sums")
    used = methods(*with_idle_children(body, {}, leaves), {"y": "baseline"})
    assert any("summed out for a joint proposal" in each for each in used.values())
    assert in_succession(body, {}, leaves, {"y": "baseline"}) < LIMIT


def test_listing_every_joint_state_keeps_the_joint_distribution():
    body = "z ~ dcat(a); w ~ dbin(z / 4, 2); u ~ dbern((z + w) / 6); y ~ dbin((u + w + z) / 7, 2)"
    assert methods(*with_idle_children(body, CONSTANTS, ["y"]))["z"] == {"joint enumeration"}
    assert in_succession(body, CONSTANTS, ["y"], "auto") < LIMIT


EFFECTS = {
    "gamma": ("s ~ dgamma(4, 2); for (j in 1:2) { e[j] ~ dgamma(s, s) }; y ~ dpois(e[1]); w ~ dpois(s * e[2])",
              ["y", "w"]),
    "beta": ("s ~ dunif(0.4, 3); for (j in 1:2) { e[j] ~ dbeta(s, 2 * s) }; y ~ dbin(e[1], 3); w ~ dbern(e[2])",
             ["y", "w"]),
    "Dirichlet": ("s ~ dgamma(6, 4); e[1:3] ~ ddirch(s * a); y ~ dcat(e)", ["y"]),
}  # fmt: skip


@pytest.mark.parametrize("index", ["i", "k[i]"])
def test_a_node_in_one_array_with_integrated_effects_keeps_its_children(index):
    text = f"""model {{ s ~ dgamma(6, 4); e[1] ~ dlnorm(0, 1); for (j in 2:9) {{ e[j] ~ dgamma(s, 1) }}
                        for (i in 1:9) {{ k[i] ~ dcat(p[i,]); y[i] ~ dpois(e[{index}]) }} }}"""
    fit = jags(text, {"y": [40, *range(8)], "p": np.eye(9) + 1e-30}, ["e"], seed=1)
    logs = np.linspace(0, 6, 2001)
    assert_mean(fit, "e[1]", np.exp(logs) @ softmax(40 * logs - np.exp(logs) - logs**2 / 2))


@pytest.mark.parametrize("name", EFFECTS)
def test_integrating_conjugate_effects_out_keeps_the_joint_distribution(name, monkeypatch):
    body, leaves = EFFECTS[name]
    insist_on(monkeypatch, "integrated_effects")
    assert "integrated out" in Model(*with_idle_children(body, CONSTANTS, leaves)).samplers["s"]
    assert in_succession(body, CONSTANTS, leaves, "auto") < LIMIT
