"""Linked counts move with their rates through real numbers, or by their running totals, and the posterior is exact."""

from dataclasses import replace

import numpy as np
import pytest
from generated.exact import Checker, methods
from generated.posteriors import LIMIT as GAP_LIMIT
from generated.posteriors import discrepancy, sampled
from generated.simulation import Case, written_case
from samplers.geweke import LIMIT, copies, in_succession, side_by_side, with_idle_children
from scipy import stats

from pyjags_lite import Model
from pyjags_lite.diagnostics import ess, mcse
from pyjags_lite.expr import const, evaluate, load
from pyjags_lite.native.driver import Driver
from pyjags_lite.samplers import strategies
from pyjags_lite.samplers.counts import abreast, curvature, lattice, strategy, totals, update
from pyjags_lite.samplers.counts.families import FAMILIES
from pyjags_lite.samplers.options import TELLING_DRAWS
from pyjags_lite.samplers.single_site import sweep
from pyjags_lite.samplers.update import Declined

RELAXED, TOTALS = update.RelaxedCounts.method, totals.MovingTotals.method
slow = pytest.mark.slow
CONSTANTS = {"flat": [0.0, 1.0, 1.0, 2.0, 1.0, 1.0, 1.0, 1.0], "zero": [0.0, 0.0, 0.0]}
MODELS = {
    "survivors and recruits": """s ~ dbeta(4, 2); n[1] ~ dpois(4)
        for (t in 2:3) { kept[t - 1] ~ dbin(s, n[t - 1]); new[t - 1] ~ dpois(0.4 * n[t - 1] + 0.2)
                         n[t] <- kept[t - 1] + new[t - 1] }
        for (t in 1:3) { y[t] ~ dbin(0.6, n[t]) }""",
    "epidemic": """b ~ dgamma(6, 4); left[1] <- 12; ill[1] <- 2
        for (t in 1:3) { caught[t] ~ dbin(1 - exp(-b * (ill[t] + 0.1) / 14), left[t]); healed[t] ~ dbin(0.3, ill[t])
                         left[t + 1] <- left[t] - caught[t]; ill[t + 1] <- ill[t] + caught[t] - healed[t]
                         y[t] ~ dpois(0.5 * caught[t] + 0.1) }""",
    "stages": """p ~ dbeta(3, 3); first ~ dcat(flat); young ~ dnegbin(0.5, first + 0.5); old ~ dbin(p, first + young)
        y ~ dnorm(old + young, 0.2)""",
    "correlated rates": """for (k in 1:3) { sd[k] ~ dunif(0.2, 0.6); tie[k] ~ dunif(-0.4, 0.4); V[k, k] <- sd[k]^2 }
        for (k in 1:2) { for (j in (k + 1):3) { V[k, j] <- tie[k + j - 2] * sd[k] * sd[j]; V[j, k] <- V[k, j] } }
        for (t in 1:2) { e[t, 1:3] ~ dmnorm.vcov(zero, V); n[t] ~ dpois(9 * exp(e[t, 1]))
                         m[t] ~ dbin(ilogit(e[t, 2]), n[t]); y[t] ~ dpois(m[t] * exp(e[t, 3]) + 1) }""",
    "a count behind its own sum": "r ~ dgamma(9, 3); a ~ dpois(r); b <- 2 * a; c <- a + b; y ~ dpois(c + 1)",
}
SERIES = """model { g ~ dunif(0.7, 1.3); p ~ dbeta(6, 4); n[1] ~ dpois(start)
    for (t in 2:years) { n[t] ~ dpois(g * n[t - 1] + 1) }; for (t in 1:years) { y[t] ~ dbin(p, n[t]) } }"""


def series(start, years, seed=0):
    rng, n = np.random.default_rng(seed), [start]
    for _ in range(years - 1):
        n.append(rng.poisson(n[-1]))
    return {"start": start, "years": years, "y": rng.binomial(n, 0.6)}


@pytest.fixture
def only_relaxed(monkeypatch):
    """With no single-site moves beside it, which would hide a small fault."""

    def relaxed(analysis):
        found = strategies.relaxed_counts(analysis)
        return found if isinstance(found, Declined) else replace(found, sole=True)

    monkeypatch.setattr(strategies, "STRATEGIES", [relaxed, strategies.gibbs])
    monkeypatch.setattr(strategy, "SAFEGUARD_SHARE", 0.0)


@pytest.fixture
def only_totals(monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.gibbs])
    monkeypatch.setattr(totals, "SAFEGUARD_SHARE", 0.0)


def _relaxed_density(name, x, *parameters):
    return np.exp(
        evaluate([FAMILIES[name].log_density(load(np.arange(len(x))), *map(const, parameters))], x, len(x))[0]
    )


@pytest.mark.parametrize(
    ("name", "parameters", "exact"),
    [("dpois", (m,), stats.poisson(m)) for m in (0.01, 0.3, 2.0, 30.0)]
    + [("dbin", (p, n), stats.binom(n, p)) for p, n in ((0.99, 3.0), (0.5, 1.0), (0.1, 20.0))]
    + [("dnegbin", (0.5, 3.0), stats.nbinom(3, 0.5))],
)
def test_a_relaxed_family_is_close_at_whole_numbers_and_has_the_same_total_between(name, parameters, exact):
    whole = np.arange(-4.0, 90.0)
    np.testing.assert_allclose(_relaxed_density(name, whole, *parameters), exact.pmf(whole), 4e-4, 1e-300)
    for shift in (0.1, 0.5, 0.8):
        assert _relaxed_density(name, whole + shift, *parameters).sum() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("mean", [0.01, 0.05, 0.15, 0.4, 1.0])
def test_a_rare_count_keeps_its_total(mean):
    x = np.arange(-3.995, 12, 0.01)
    for name, parameters in (("dpois", (mean,)), ("dbin", (mean / 20, 20.0))):
        assert 0.01 * _relaxed_density(name, x, *parameters).sum() == pytest.approx(1, abs=0.015)


def test_a_relaxed_density_has_no_corner_where_it_rises_from_zero():
    below, at, above = np.log(_relaxed_density("dpois", np.array([-1e-5, 0.0, 1e-5]), 4.0))
    assert at - below == pytest.approx(above - at, rel=1e-3)


@pytest.mark.parametrize("name", [x if k == 0 else pytest.param(x, marks=slow) for k, x in enumerate(MODELS)])
def test_every_form_of_the_density_agrees(name, monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.relaxed_counts, strategies.gibbs])
    checker = Checker(written_case(MODELS[name], CONSTANTS))
    checker.check_updates()
    assert checker.done["relaxed counts"] and checker.done["gradient"]
    assert bool(checker.done["running totals"]) == (name in ("survivors and recruits", "epidemic"))
    assert checker.done["counts abreast"] == checker.done["running totals"]


@pytest.mark.parametrize("name", ["survivors and recruits", pytest.param("stages", marks=slow)])
def test_the_passage_keeps_the_joint_distribution(name, only_relaxed):
    leaves = ["y"] if name == "stages" else ["sum(y)"]
    assert "through real numbers" in str(Model(*with_idle_children(MODELS[name], CONSTANTS, leaves)).samplers)
    assert in_succession(MODELS[name], CONSTANTS, leaves, "auto", 4000, 3) < LIMIT


SMALL = "r ~ dgamma(4, 4); a ~ dpois(r); b ~ dbin(0.9, a); c ~ dbin(0.9, b); y ~ dbin(0.9, c)"


@slow
def test_a_passage_with_its_weights_upside_down_is_caught(only_relaxed, monkeypatch):
    assert in_succession(SMALL, {}, ["y"], "auto", 40_000, 2) < LIMIT
    right = lattice._near
    monkeypatch.setattr(lattice, "_near", lambda *arguments: -right(*arguments))
    monkeypatch.setattr(lattice, "_pass", Driver(lattice._pass._body))
    assert in_succession(SMALL, {}, ["y"], "auto", 40_000, 2) > LIMIT


OPEN = """first[r] ~ dpois(5); n[r, 1] <- first[r]; for (t in 1:3) { y[r, t] ~ dbin(0.4, n[r, t]) }
    for (t in 1:2) { kept[r, t] ~ dbin(0.7, n[r, t]); new[r, t] ~ dpois(0.3 * n[r, t] + 0.5)
                     n[r, t + 1] <- kept[r, t] + new[r, t] }"""


@pytest.mark.parametrize("together", [True, pytest.param(False, marks=slow)])
def test_the_walk_of_totals_keeps_the_joint_distribution_unless_all_set_off_upwards(together, only_totals, monkeypatch):
    monkeypatch.setattr(abreast, "_MOST_COLOURS", 12 if together else 1)
    text, data, unknowns = copies(OPEN, {}, ["y"])
    assert TOTALS in str(Model(text, data, unknowns, n_chains=1).samplers)
    assert side_by_side(text, data, unknowns, "auto") < LIMIT
    monkeypatch.setattr(abreast.AbreastWalk if together else sweep.Sweep, "enter", lambda *_: None)
    assert side_by_side(text, data, unknowns, "auto", sweeps=2) > LIMIT


@slow
def test_neighbours_that_step_together_are_caught(only_totals, monkeypatch):
    monkeypatch.setattr(abreast, "_colours", lambda reads: np.zeros(reads.shape[0], dtype=int))
    assert side_by_side(*copies(OPEN, {}, ["y"]), "auto") > LIMIT


def _analysis(text, data):
    return strategy.Analysis(Checker(Case(text, {k: np.asarray(x, float) for k, x in data.items()}, {})).fast)


def test_counts_with_few_values_are_enumerated():
    text = "model { q ~ dbeta(1, 1); a ~ dbin(q, 2); b ~ dbin(q, 2); s <- a + 1; y ~ dcat(P[s, b + 1,]) }"
    assert "running totals" in Model(text, {"y": 1, "P": np.arange(1.0, 19).reshape(3, 3, 2)}).samplers.declined


def test_counts_that_all_meet_in_one_sum_step_singly():
    terms = " + ".join(f"n[{k}]" for k in range(1, 16))
    text = f"model {{ for (k in 1:15) {{ n[k] ~ dpois(2) }}; all <- {terms}; y ~ dbin(0.5, all) }}"
    analysis = _analysis(text, {"y": 14})
    assert isinstance(analysis.moves_of_totals(analysis.left_by())[0].abreast, Declined)


@pytest.mark.parametrize(("rates", "first"), [(3, True), (4, False)])
def test_running_totals_go_first_only_beside_few_slices(rates, first):
    text = f"""model {{ for (k in 1:{rates}) {{ b[k] ~ dt(0, 1, 4) }}
                        u ~ dpois(exp(sum(b))); v ~ dpois(u + 1); n <- u + v; y ~ dbin(0.5, n) }}"""
    assert isinstance(strategy.running_totals(_analysis(text, {"y": 2})), Declined) != first


@slow
@pytest.mark.parametrize("second", ["dpois(4)", "dbin(0.6, a)"])
@pytest.mark.parametrize("order", ["a, b", "b, a"])
def test_an_observed_sum_against_enumeration(order, second, only_relaxed):
    text = f"model {{ r ~ dgamma(6, 1); a ~ dpois(r); b ~ {second}; y ~ dsum({order}) }}"
    a = np.arange(13)
    weights = stats.nbinom(6, 0.5).pmf(a) * (stats.poisson(4) if "pois" in second else stats.binom(a, 0.6)).pmf(12 - a)
    model = Model(text, {"y": 12}, n_chains=1, seed=1)
    model.update(600)
    draws = model.sample(8000, ["a", "b"]).sims.array.transpose(1, 0, 2)
    assert (draws.sum(axis=2) == 12).all() and ess(draws).min() > 1000
    assert abs(draws[..., 0].mean() - weights @ a / weights.sum()) < LIMIT * mcse(draws)[0]


@pytest.mark.parametrize(
    "use",
    [
        "y ~ dnorm(flat[min(n, 7) + 1], 1)",
        "y ~ dnorm(step(n - 3), 1)",
        "y ~ dnorm(ifelse(n > 2, 1, 0), 1)",
        "y ~ dnorm(equals(n, 0), 1)",
        "y ~ dinterval(n, 0.5)",
        "y ~ dhyper(n, 5, 3, 1)",
        "y ~ dbin(0.5, n) T(1, )",
    ],
)
def test_a_count_that_must_be_whole_is_declined(use):
    model = Model(
        f"model {{ r ~ dgamma(3, 1); n ~ dpois(r); {use} }}",
        {"y": 1} | ({"flat": CONSTANTS["flat"]} if "flat" in use else {}),
        n_chains=1,
    )
    assert "only as an amount" in model.samplers.declined["relaxed counts"]


def test_a_truncated_count_and_a_weighted_sum_are_declined(monkeypatch):
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.relaxed_counts, strategies.gibbs])
    assert RELAXED not in methods("model { r ~ dexp(1); n ~ dpois(r) T(2, ); y ~ dpois(n) }", {"y": 3})["n"]
    monkeypatch.setattr(strategies, "STRATEGIES", [strategies.gibbs])
    text = "model { a ~ dpois(2); b ~ dpois(a + 1); c <- 2 * a + 0.5 * b; y ~ dpois(c) }"
    assert TOTALS not in methods(text, {"y": 3})["a"]


@pytest.mark.parametrize(("start", "years", "favourite"), [(40, 12, True), (40, 4, False), (3, 12, False)])
def test_it_goes_first_only_for_many_linked_counts_that_are_not_small(start, years, favourite):
    assert strategy.relaxed_counts(_analysis(SERIES, series(start, years))).favourite == favourite


def _open_population(sites, size):
    """Survivors and recruits over five years, with so many seen at each visit."""
    text = f"""model {{ s ~ dbeta(1, 1); g ~ dgamma(1, 0.1); p ~ dbeta(6, 4)
        for (i in 1:{sites}) {{ n[i, 1] ~ dpois({size / 0.6})
            for (t in 1:5) {{ for (v in 1:3) {{ y[i, t, v] ~ dbin(p, n[i, t]) }} }}
            for (t in 1:4) {{ kept[i, t] ~ dbin(s, n[i, t]); new[i, t] ~ dpois(g)
                              n[i, t + 1] <- kept[i, t] + new[i, t] }} }} }}"""
    rng = np.random.default_rng(0)
    sizes = [rng.poisson(size / 0.6, sites)]
    for _ in range(4):
        sizes.append(rng.binomial(sizes[-1], 0.7) + rng.poisson(size / 2, sites))
    return text, {"y": rng.binomial(np.transpose(sizes)[:, :, None], 0.6, (sites, 5, 3))}


@pytest.mark.parametrize(("sites", "size", "favourite"), [(70, 8, False), (10, 8, True), (70, 25, True)])
def test_hundreds_of_small_parts_of_totals_are_left_to_the_walk(sites, size, favourite):
    assert strategy.relaxed_counts(_analysis(*_open_population(sites, size))).favourite == favourite


@slow
def test_the_walks_trial_is_long_enough_to_tell_it_from_drifting():
    chains = Model(*_open_population(50, 3), n_chains=5, seed=1, n_jobs=1).ensemble.chains
    for chain in chains:
        while chain.contest.standings[0].windows < 2:
            chain.advance(10)
    assert np.median([chain.contest.draws[0, 0] for chain in chains]) > TELLING_DRAWS


@slow
@pytest.mark.parametrize("most_dense", [curvature.MOST_DENSE, 0])
def test_large_counts_move_with_their_rates(most_dense, monkeypatch):
    """One at a time, counts of a thousand give about one effective draw in a thousand iterations."""
    monkeypatch.setattr(curvature, "MOST_DENSE", most_dense)
    model = Model(SERIES, series(1000, 30), n_chains=1, seed=1)
    model.update(600)
    assert ess(model.sample(1000, ["g", "p", "n"]).sims.array.transpose(1, 0, 2)).min() > 150


@slow
@pytest.mark.parametrize("name", ["epidemic", "correlated rates"])
def test_the_posterior_is_the_baselines(name, only_relaxed):
    case = written_case(MODELS[name], CONSTANTS)
    assert discrepancy(sampled(case, "auto", 5000), sampled(case, "baseline", 20_000))[0] < GAP_LIMIT


@slow
def test_free_correlations_follow_their_prior(only_relaxed):
    """It is uniform over the positive definite matrices, so each of the three has a variance of a quarter."""
    text = MODELS["correlated rates"].replace("dunif(-0.4, 0.4)", "dunif(-1, 1)")
    text = text.split("y[t] ~")[0] + "y[t] ~ dnorm(m[t] + e[t, 3], 1e-12) }"
    model = Model(f"model {{ {text} }}", {"zero": np.zeros(3), "y": [0, 0]}, n_chains=1, seed=1)
    model.update(600)
    squares = model.sample(6000, ["tie"]).sims.array.transpose(1, 0, 2) ** 2
    assert ess(squares).min() > 500
    assert (abs(squares.mean(axis=(0, 1)) - 1 / 4) < LIMIT * mcse(squares)).all()


def test_a_proposal_spends_more_on_its_trajectories_than_on_its_passages(only_relaxed):
    model = Model(SERIES, series(40, 12), n_chains=1, seed=1)
    model.update(600)
    chain = model.ensemble.chains[0]
    before = float(chain.status.cycles)
    model.sample(200)
    assert (chain.status.cycles - before) / 200 > 2 * 2 * chain.movers[0]._passage.cost[0]


def test_first_sizes_range_over_the_categories_that_have_weight(only_relaxed):
    text = "model { for (k in 1:4) { n[k] ~ dcat(w); m[k] ~ dbin(0.5, n[k]); y[k] ~ dpois(m[k] + 1) } }"
    model = Model(text, {"w": np.arange(3000) >= 9, "y": [8] * 4}, n_chains=1)
    passage = model.ensemble.chains[0].movers[0]._passage
    assert set(passage.lower[:4]) == {9.5} and set(passage.upper[:4]) == {3000.5}
