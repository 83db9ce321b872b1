"""A latent field is found however it is spelt, is moved exactly, and mixes with its scales."""

import numpy as np
import pytest
from generated.exact import Checker, methods
from generated.fields import check_field
from generated.simulation import Case, written_case
from samplers.geweke import LIMIT, in_succession, with_idle_children
from samplers.test_invariance import insist_on

from pyjags_lite import Model, calibrate, jags
from pyjags_lite.diagnostics import ess, mcse
from pyjags_lite.engine import resume
from pyjags_lite.graph.build import build_graph
from pyjags_lite.native.driver import Driver
from pyjags_lite.posterior import sparse
from pyjags_lite.posterior.density import Posterior
from pyjags_lite.samplers import options
from pyjags_lite.samplers.analysis import Analysis
from pyjags_lite.samplers.fields import update, whitening, zero_sums
from pyjags_lite.samplers.fields.strategy import whitened_field
from pyjags_lite.syntax import parse

FIELD = "whitened field"
EACH = "for (i in 1:10) {{ {} }}".format
SCALE = "s ~ dunif(0.2, 0.6); "
WALK = SCALE + "v[1] ~ dnorm(0, 1); for (t in 2:10) { v[t] ~ dnorm(v[t - 1], pow(s, -2)) }; "
EFFECTS = EACH("v[i] ~ dnorm(0, pow(s, -2))") + "; "
COUNTS = EACH("y[i] ~ dpois(exp(1 + v[i]))")
DIFFERENCES = np.diff(np.eye(10), 2, axis=0)
CONSTANTS = {"x": np.linspace(-1, 1, 10), "zero": np.zeros(10), "K": DIFFERENCES.T @ DIFFERENCES, "I": np.eye(10),
             "B": np.cos(np.outer(np.arange(10), np.arange(10))) / 3, "a": [1.0, 2.0, 1.0]}  # fmt: skip

CLAIMED = {
    "first order": WALK + COUNTS,
    "second order": SCALE + """for (t in 1:2) { v[t] ~ dnorm(0, 4) }
        for (t in 3:10) { v[t] ~ dnorm(2 * v[t - 1] - v[t - 2], 9 / s) }; """ + EACH("y[i] ~ dbin(ilogit(v[i]), 9)"),
    "spline": "for (k in 1:2) { l[k] ~ dgamma(4, 2) }; v[1:10] ~ dmnorm(zero, l[1] * K + l[2] * I); "
              + EACH("y[i] ~ dbern(ilogit(inprod(B[i,], v)))"),
    "mixed-model spline": SCALE + EFFECTS + EACH("y[i] ~ dpois(exp(inprod(B[i,], v)))"),
    "centred by hand": WALK + "b ~ dunif(-6, 6); " + EACH("y[i] ~ dbin(ilogit(b / 4 + v[i] - mean(v)), 9)"),
    "shared among outcomes": WALK + "d ~ dnorm(0, 9); "
              + EACH("y[i, 1] ~ dpois(exp(v[i] * exp(d))); y[i, 2] ~ dpois(exp(v[i] / exp(d)))"),
    "a likelihood with a shape": WALK + "r ~ dgamma(9, 2); " + EACH("y[i] ~ dgamma(r, r * exp(-v[i]))"),
    "an unknown offset": WALK + "r ~ dunif(0, 1); " + EACH("y[i] ~ dbin(ilogit(v[i] + r * x[i]), 9)"),
    "heavy tails": SCALE + "v[1] ~ dnorm(0, 1); for (t in 2:10) { v[t] ~ dt(v[t - 1], pow(s, -2), 5) }; " + COUNTS,
    "kinks": SCALE + "v[1] ~ dnorm(0, 1); for (t in 2:10) { v[t] ~ ddexp(v[t - 1], 1 / s) }; "
              + EACH("y[i] ~ ddexp(v[i], 2)"),
    "several predictors": WALK + EACH("y[i] ~ dpois(exp(v[i]) + exp(-v[11 - i]))"),
    "beside switches": WALK + EACH("z[i] ~ dbern(0.7); y[i] ~ dpois(0.1 + z[i] * exp(v[i]))"),
    "through a recursion": WALK + "r ~ dunif(0, 0.5); u[1] <- v[1]; "
              + "for (t in 2:10) { u[t] <- r * u[t - 1] + s * v[t] }; " + EACH("y[i] ~ dpois(exp(u[i]))"),
}  # fmt: skip
DECLINED = {
    "independent": SCALE + EFFECTS + COUNTS,
    "normal throughout": WALK + EACH("y[i] ~ dnorm(v[i], 2)"),
    "no scale": "v[1:10] ~ dmnorm(zero, K + I); " + COUNTS,
    "positive": WALK.replace("-2))", "-2)) T(0,)") + COUNTS,
    "multiplied together": WALK + EACH("y[i] ~ dpois(exp(v[i] * v[11 - i]))"),
    "chosen by a label": WALK + EACH("z[i] ~ dcat(a); y[i] ~ dpois(exp(v[z[i]]))"),
    "feeding a step": WALK + EACH("y[i] ~ dpois(1 + step(v[i]))"),
    "pairs that are tied only to each other": "s ~ dgamma(4, 4); for (t in 1:10) { u[t, 1] ~ dnorm(0, s); "
              "u[t, 2] ~ dnorm(u[t, 1], s) }; " + EACH("y[i] ~ dpois(exp(u[i, 2]))"),
    "a nonlinear recursion": WALK + "u[1] <- v[1]; for (t in 2:10) { u[t] <- sin(u[t - 1]) + v[t] }; "
              + EACH("y[i] ~ dpois(exp(u[i]))"),
}  # fmt: skip


@pytest.mark.parametrize("name", CLAIMED)
def test_a_field_is_found_and_its_density_is_exact(name):
    checker = Checker(written_case(CLAIMED[name], CONSTANTS))
    check_field(checker, whitened_field(Analysis(checker.fast)).plan.updates[0])


@pytest.mark.parametrize("name", DECLINED)
def test_a_near_miss_is_declined(name):
    case = written_case(DECLINED[name], CONSTANTS)
    graph = build_graph(parse(case.text), case.data, np.random.default_rng(0))
    assert whitened_field(Analysis(Posterior(graph))).reason


def lattice(side, islands=0):
    """A square map's data, with further areas that have no neighbours."""
    row, column = np.divmod(np.arange(side * side), side)
    near = abs(row - row[:, None]) + abs(column - column[:, None]) == 1
    near = np.pad(near, (0, islands))
    return {"n": len(near), "adj": near.nonzero()[1] + 1, "num": near.sum(axis=1), "w": np.ones(near.sum())}


MAPS = """model { b ~ dflat(); s ~ dunif(0, 2); t ~ dgamma(3, 1)
    v[1:n] ~ car.normal(adj[], w[], num[], t); u[1:n] ~ car.normal(adj[], w[], num[], 1)
    for (i in 1:n) { y[i, 1] ~ dpois(exp(b + v[i])); y[i, 2] ~ dpois(exp(b + v[i] + s * u[i])) } }"""


def maps():
    data = lattice(4, islands=1)
    return data | {"y": np.random.default_rng(1).poisson([[3, 5]] * 9 + [[6, 2]] * 8)}


def checker_of_maps():
    rng, data = np.random.default_rng(2), {name: np.asarray(x, float) for name, x in maps().items()}
    u, v = (np.append(x - x.mean(), 0) for x in 0.3 * rng.normal(size=(2, 16)))
    truth = data | {"u": u, "v": v} | {name: np.array([x]) for name, x in {"b": 1.2, "s": 0.7, "t": 2.0}.items()}
    return Checker(Case(MAPS, data, truth))


def test_maps_with_zero_sums_and_an_island_are_exact():
    checker = checker_of_maps()
    check_field(checker, whitened_field(Analysis(checker.fast)).plan.updates[0])


def test_a_missing_volume_of_the_zero_sums_is_caught(monkeypatch):
    right = zero_sums.find
    monkeypatch.setattr(zero_sums, "find", lambda *arguments: 0.0 * right(*arguments))
    monkeypatch.setattr(whitening._factorise, "_compiled", {})
    with pytest.raises(AssertionError, match="density of the whitened field"):
        test_maps_with_zero_sums_and_an_island_are_exact()


@pytest.mark.slow
def test_maps_agree_with_the_baseline():
    found = []
    for sampler, draws in (("auto", 4000), ("baseline", 20_000)):
        model = Model(MAPS, maps(), n_chains=1, seed=1, sampler=sampler)
        model.update(1000)
        values = model.sample(draws, ["b", "s", "t", "u", "v"]).sims.array.transpose(1, 0, 2)
        assert abs(values[..., 3:20].sum(axis=2)).max() < 1e-8
        found.append(np.concatenate([values, values**2], axis=2))
        assert (FIELD in model.samplers["v"]) == (sampler == "auto")
    gaps = abs(found[0].mean(axis=(0, 1)) - found[1].mean(axis=(0, 1)))
    assert (gaps <= LIMIT * np.hypot(*map(mcse, found))).all()


# The data are drawn by other updates in the first, and are part of the field's own in the second.
JOINT = {
    "counts": (WALK + "y ~ dpois(exp(v[4] / 2)); w ~ dbin(ilogit(v[10]), 3)", ["y", "w"]),
    "alone": (WALK.replace("v[t] ~ dnorm(v[t - 1], pow(s, -2))", "v[t] ~ dt(v[t - 1], pow(s, -2), 4)")[:-2], ["v[10]"]),
}


@pytest.mark.parametrize("name", JOINT)
def test_the_update_keeps_the_joint_distribution(name, monkeypatch):
    body, leaves = JOINT[name]
    insist_on(monkeypatch, "whitened_field")
    assert FIELD in methods(*with_idle_children(body, {}, leaves))["v"]
    assert in_succession(body, {}, leaves, "auto", draws=6000, thin=2) < LIMIT


def test_a_trajectory_that_miscounts_its_energy_is_caught(monkeypatch):
    insist_on(monkeypatch, "whitened_field")
    right = update._squares
    monkeypatch.setattr(update, "_squares", lambda s: 0.85 * right(s))
    monkeypatch.setattr(update._move, "_compiled", {})
    assert in_succession(JOINT["alone"][0], {}, JOINT["alone"][1], "auto", draws=6000, thin=2) > LIMIT


@pytest.mark.slow
def test_a_trend_beside_effects_scaled_by_hand_is_calibrated():
    text = """model { for (k in 1:2) { s[k] ~ dunif(0, 0.1); v[k] ~ dnorm(1, 100) }
        for (t in 3:12) { v[t] ~ dnorm(2 * v[t - 1] - v[t - 2], pow(s[1] / 2, -2)) }
        for (t in 1:12) { e[t] ~ dnorm(0, 1); y[t] ~ dpois(5 * exp(v[t] + 4 * s[2] * e[t])) } }"""
    data = {"y": np.full(12, 9)}
    assert FIELD in Model(text, data, n_chains=1, seed=1).samplers["v"]
    assert calibrate(text, data, ["s", "v[12]", "e[1]"], simulations=100, n_burnin=300, seed=1).calibrated


BYM = """model { b ~ dflat(); for (k in 1:2) { s[k] ~ dunif(0, 10) }
    v[1:n] ~ car.normal(adj[], w[], num[], pow(s[1], -2))
    for (i in 1:n) { e[i] ~ dnorm(0, pow(s[2], -2)); y[i] ~ dpois(exp(b + v[i] + e[i])) } }"""


def weak_map():
    return lattice(12) | {"y": np.random.default_rng(1).poisson(2, 144)}


def test_scales_that_may_be_near_zero_mix_and_need_no_rival():
    model = Model(BYM, weak_map(), n_chains=1, seed=1)
    model.update(1000)
    assert len(model.ensemble.chains[0].movers_of) == 1
    assert ess(model.sample(2000, ["b", "s"]).run.draws.values).min() > 250


def test_a_start_from_which_newton_steps_overshoot_is_left():
    text = """model { s ~ dunif(0, 9); r ~ dunif(0.8, 1); v[1] ~ dnorm(0, 1); u[1] <- v[1]
        for (t in 2:200) { v[t] ~ dnorm(v[t - 1] / 2, 1); u[t] <- r * u[t - 1] + s * v[t] }
        for (t in 1:200) { y[t] ~ dpois(exp(u[t])) } }"""
    model = Model(text, {"y": np.random.default_rng(1).poisson(1, 200)}, {"s": 6.0}, n_chains=1, seed=1)
    model.update(20)
    assert FIELD in model.samplers["v"] and model.sample(10, ["s"]).mean["s"] < 0.5


def test_a_map_with_kinks_follows_its_scale():
    text = """model { b ~ dflat(); t ~ dgamma(0.5, 0.0005); v[1:n] ~ car.l1(adj[], w[], num[], t)
        for (i in 1:n) { y[i] ~ dpois(exp(b + v[i])) } }"""
    y = np.random.default_rng(1).poisson(5 * np.exp(np.sin(np.arange(144) / 20) / 2))
    model = Model(text, lattice(12) | {"y": y}, n_chains=1, seed=1)
    model.update(500)
    assert FIELD in model.samplers["v"]
    assert ess(model.sample(1000, ["b", "t"]).run.draws.values).min() > 100


def test_stochastic_volatility_is_not_searched_for_spikes():
    text = """model { h[1] ~ dnorm(m, tau * (1 - r * r)); for (t in 2:300) { h[t] ~ dnorm(m + r * (h[t - 1] - m), tau) }
        for (t in 1:300) { y[t] ~ dnorm(0, exp(-h[t])) }
        m ~ dnorm(0, 0.1); r ~ dbeta(20, 1.5); tau ~ dgamma(2.5, 0.025) }"""
    y = np.random.default_rng(1).normal(size=300) * np.exp(np.sin(np.arange(300) / 20) / 2)
    model = Model(text, {"y": y}, n_chains=1, seed=1)
    model.update(500)
    assert model.ensemble.compiled.analysis.modes is None
    assert ess(model.sample(1000, ["m", "r", "tau"]).run.draws.values).min() > 150


def test_very_many_groups_are_a_field_whose_costly_warm_up_is_short(monkeypatch):
    text = """model { for (g in 1:n) { v[g] ~ dnorm(b, pow(s, -2)); y[g] ~ dpois(exp(v[g])) }
        b ~ dnorm(0, 0.1); s ~ dunif(0, 5) }"""
    rng, size = np.random.default_rng(1), options.MANY_GROUPS
    data = {"n": size, "y": rng.poisson(np.exp(rng.normal(2, 0.5, size)))}
    monkeypatch.setattr(resume, "NOTICEABLE", 1e8)
    fit = jags(text, data, ["b", "s"], seed=1, n_jobs=1, progress=False)
    tuning = sum(options.SCALE_WINDOWS[:2]) + options.TRIAL  # two windows, and a second score if the first was poor
    assert fit.converged and fit.run.n_burnin <= tuning + options.FIRST_WINDOW
    assert FIELD in fit.run.model.samplers["v"]
    assert fit.mean["s"] == pytest.approx(0.5, abs=0.03)


def test_an_extended_run_equals_an_unbroken_one():
    def run(draws):
        model = Model(BYM, weak_map(), n_chains=1, seed=1)
        model.update(200)
        return model.sample(draws, ["s", "v"])

    np.testing.assert_array_equal(run(20).update(20).sims.array, run(40).sims.array)


def test_a_field_too_dense_to_factorise_is_declined(monkeypatch):
    graph = build_graph(parse(BYM), {k: np.asarray(x, float) for k, x in weak_map().items()}, np.random.default_rng(0))
    posterior = Posterior(graph)
    monkeypatch.setattr(options, "MOST_FACTORISING", -0.999e6 / posterior.cost)
    assert "too large and dense" in whitened_field(Analysis(posterior)).reason


@Driver
def _solve(s):
    height = sparse.factorise(s.cholesky, s.factor, s.vector)
    sparse.solve_transposed(s.cholesky, s.factor, s.vector)
    return height


@pytest.mark.parametrize("density", [0.02, 0.1, 1.0])
def test_factors_with_panels_of_any_width_agree_with_numpy(density):
    rng, size = np.random.default_rng(1), 70
    links = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < density))
    matrix, vector = links + links.T + 30 * np.eye(size), rng.normal(size=size)
    pairs = np.array(np.triu(matrix).nonzero())
    cholesky = sparse.pattern(size, pairs, 1e6)
    factor, solved = np.zeros(len(cholesky.row) + sparse.LANES), vector[np.argsort(cholesky.place)]
    factor[cholesky.position(pairs)] = matrix[tuple(pairs)]
    height = _solve(cholesky=cholesky, factor=factor, vector=solved)(np.zeros(1))
    np.testing.assert_allclose(solved[cholesky.place], np.linalg.solve(matrix, vector), 1e-10)
    assert 2 * height == pytest.approx(vector @ np.linalg.solve(matrix, vector) - np.linalg.slogdet(matrix)[1])
