"""Animals with hidden states and effects of their own move side by side, each accepted on its own density."""

import numpy as np
import pytest
from generated.exact import Checker, methods
from generated.exact_individuals import check_batches, check_individuals
from generated.simulation import written_case
from samplers.geweke import LIMIT, in_succession, with_idle_children
from samplers.test_invariance import insist_on
from samplers.test_summing import _analysis, short_sums_are_totals  # noqa: F401

from pyjags_lite import Model, jags
from pyjags_lite.native.driver import Driver
from pyjags_lite.samplers import options, strategies
from pyjags_lite.samplers.analysis import Analysis
from pyjags_lite.samplers.discrete import batches, choices
from pyjags_lite.samplers.individuals import metric, moves
from pyjags_lite.samplers.individuals.update import IndividualUpdate
from pyjags_lite.samplers.single_site.sweep import SingleSite
from pyjags_lite.samplers.update import Declined
from pyjags_lite.starts.starter import Starter

CONSTANTS = {"x": [-1.0, 0.5, 2.0], "many": np.linspace(1, 3, 31)}
ABOVE = "f ~ dbeta(3, 2); m ~ dnorm(0, 2); s ~ dunif(0.3, 1.5); "
# With the number of coordinates that are shared, and in each piece.
MODELS = {
    "homes": (3, 2, """for (i in 1:4) { z[i] ~ dbern(f); for (d in 1:2) { e[i, d] ~ dunif(-2, 2) }
        for (j in 1:3) { y[i, j] ~ dbin(z[i] * ilogit(m) * exp(-((e[i, 1] - x[j])^2 + e[i, 2]^2) / s), 4) } }"""),
    "species above sites": (3, 2, """for (i in 1:3) { w[i] ~ dbern(f); for (d in 1:2) { e[i, d] ~ dnorm(m, s^-2) }
        for (j in 1:2) { z[i, j] ~ dbern(w[i] * ilogit(e[i, 1] * x[j]))
                         y[i, j] ~ dbin(z[i, j] * ilogit(e[i, 2]), 3) } }"""),
    "animals across years": (6, 1, """for (t in 1:3) { u[t] ~ dnorm(0, s^-2) }
        for (i in 1:4) { e[i] ~ dnorm(m, 1); z[i, 1] ~ dbern(f)
            for (t in 2:3) { z[i, t] ~ dbern(z[i, t - 1] * ilogit(e[i] + u[t])) }
            for (t in 1:3) { y[i, t] ~ dbern(z[i, t] * ilogit(u[t])) } }"""),
    "pairs that share a state": (3, 2, """for (i in 1:3) { z[i] ~ dbern(f)
        for (j in 1:2) { e[i, j] ~ dnorm(m, s^-2); y[i, j] ~ dpois(0.5 + z[i] * exp(e[i, j])) } }"""),
    "a site for each animal": (3, 1, """for (i in 1:8) { z[i] ~ dbern(f); w[i] ~ dcat(many); e[i] ~ dunif(0, 2)
        y[i] ~ dbern(z[i] * ilogit(m) * exp(-e[i] * s / many[w[i]])) }"""),
}  # fmt: skip
NEAR_MISSES = {
    "effects in a series": """e[1] ~ dnorm(m, 1); for (i in 2:5) { e[i] ~ dnorm(e[i - 1], s) }
        for (i in 1:5) { z[i] ~ dbern(f); y[i] ~ dpois(0.5 + z[i] * exp(e[i])) }""",
    "one switch above every animal": """z ~ dbern(f)
        for (i in 1:5) { e[i] ~ dnorm(m, s); y[i] ~ dpois(0.5 + z * exp(e[i])) }""",
    "a chain through the animals": """z[1] ~ dbern(f); for (i in 2:5) { z[i] ~ dbern(0.2 + f * z[i - 1] / 2) }
        for (i in 1:5) { e[i] ~ dnorm(m, s); y[i] ~ dpois(0.5 + z[i] * exp(e[i])) }""",
    "effects less their mean": """for (i in 1:5) { z[i] ~ dbern(f); e[i] ~ dnorm(0, s)
        y[i] ~ dpois(0.5 + z[i] * exp(m + e[i] - mean(e))) }""",
    "open-ended counts": "for (i in 1:5) { e[i] ~ dnorm(m, s); z[i] ~ dpois(exp(e[i])); y[i] ~ dbin(f, z[i]) }",
    "no hidden state": "for (i in 1:5) { e[i] ~ dnorm(m, s); y[i] ~ dpois(f * exp(e[i])) }",
}


@pytest.fixture
def few_animals(monkeypatch):
    """So that their states can be listed."""
    monkeypatch.setattr(options, "FEWEST_PIECES", 3)


@pytest.mark.parametrize("name", MODELS)
def test_each_piece_has_its_own_exact_density(name, few_animals):
    shared, own, body = MODELS[name]
    checker = Checker(written_case(ABOVE + body, CONSTANTS))
    updates = strategies.individuals(Analysis(checker.fast)).plan.updates
    update = next(x for x in updates if isinstance(x, IndividualUpdate))
    sizes = np.bincount(update.target.block)
    assert sizes[0] == shared and set(sizes[1:]) == {own}
    check_individuals(checker, update)
    assert checker.done["summed-out marginal"]


@pytest.mark.parametrize(("name", "sliced"), [("species above sites", 1), ("animals across years", 0), ("homes", 0)])
def test_a_scale_is_sliced_too_if_its_only_children_are_effects(name, sliced, few_animals):
    checker = Checker(written_case(ABOVE + MODELS[name][2], CONSTANTS))
    updates = [x for x in strategies.individuals(Analysis(checker.fast)).plan.updates if isinstance(x, SingleSite)]
    assert sum(len(x.addresses) for x in updates) == sliced
    for update in updates:
        checker.check_baseline(update, checker.fast)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_declined(name, few_animals):
    checker = Checker(written_case(ABOVE + NEAR_MISSES[name], CONSTANTS))
    assert isinstance(strategies.individuals(Analysis(checker.fast)), Declined)


def test_a_few_animals_are_left_to_the_joint_update():
    checker = Checker(written_case(ABOVE + MODELS["homes"][2], CONSTANTS))
    assert isinstance(strategies.individuals(Analysis(checker.fast)), Declined)


@pytest.mark.parametrize("size", [1.0, 1e-7])
def test_a_normal_block_is_fitted_exactly_from_a_few_draws(size):
    rng, covariance = np.random.default_rng(1), np.array([[4.0, 0.19], [0.19, 0.01]])
    draws, fitted = size * rng.normal(size=(10, 2)), metric.BlockMetric(np.zeros(2, dtype=int))
    fitted.fit(draws, -draws @ np.linalg.inv(covariance))
    root = fitted.roots.reshape(2, 2)
    np.testing.assert_allclose(root @ root.T, covariance, 1e-3)


JOINT = """m ~ dnorm(0, 2); s ~ dunif(0.3, 1.5); f ~ dbeta(3, 2); for (i in 1:3) { z[i] ~ dbern(f)
    a[i] ~ dnorm(m, s^-2); e[i] ~ dunif(0, 2); y[i] ~ dnorm(z[i] * a[i] * e[i] + f, 1) }"""


def _geweke(monkeypatch):
    insist_on(monkeypatch, "individuals")
    leaves, sampler = [f"y[{i + 1}]" for i in range(3)], {"y": "baseline"}
    assert methods(*with_idle_children(JOINT, {}, leaves), sampler)["e"] == {IndividualUpdate.method}
    return in_succession(JOINT, {}, leaves, sampler, draws=60_000)


@pytest.mark.slow
def test_the_moves_keep_the_joint_distribution(few_animals, monkeypatch):
    assert _geweke(monkeypatch) < LIMIT


@pytest.mark.slow
def test_moves_that_are_accepted_too_readily_are_caught(few_animals, monkeypatch):
    right = moves.accepts
    monkeypatch.setattr(moves, "accepts", lambda gain: right(0.3 * gain))
    monkeypatch.setattr(moves, "_glide", Driver(moves._glide._body))
    assert _geweke(monkeypatch) > LIMIT


@pytest.mark.slow
def test_a_momentum_that_is_not_turned_back_is_caught(few_animals, monkeypatch):
    monkeypatch.setattr(moves, "_turned_back", lambda momentum: momentum)
    monkeypatch.setattr(moves, "_glide", Driver(moves._glide._body))
    assert _geweke(monkeypatch) > LIMIT


RECRUITS = """f ~ dbeta(2, 2); g ~ dunif(0, 1); for (i in 1:4) { z[i, 1] ~ dbern(f)
    z[i, 2] ~ dbern(0.7 * z[i, 1] + (1 - z[i, 1]) * g * (0.1 + sum(z[, 1])) / 4.1) }
    for (i in 1:4) { zeal[i] ~ dunif(0, 1); zoo[i] ~ dnorm(z[i, 2] * zeal[i], 1) }"""


@pytest.mark.usefixtures("short_sums_are_totals", "few_animals")
def test_batches_are_accepted_on_all_that_their_proposal_lacks():
    checker = Checker(written_case(RECRUITS.replace("zoo", "y"), {}))
    update, *_ = updates = strategies.individuals(Analysis(checker.fast)).plan.updates
    assert np.bincount(update.batch).tolist() == [2] * 4
    check_batches(checker, update)
    checker.check_baseline(updates[2], checker.fast)
    assert checker.done[update.method] == 8


@pytest.mark.usefixtures("short_sums_are_totals", "few_animals")
def test_a_total_that_is_only_observed_gets_no_batches():
    body = "f ~ dbeta(2, 2); for (i in 1:4) { z[i] ~ dbern(f); e[i] ~ dnorm(0, 1); y[i] ~ dpois(exp(z[i] * e[i])) }"
    analysis = Analysis(Checker(written_case(body + "; y[5] ~ dnorm(sum(z), 1)", {})).fast)
    assert isinstance(analysis.sums.in_batches, Declined)


def test_the_blanket_of_a_tied_node_is_a_few_stretches_of_rows():
    body = """f ~ dbeta(2, 2); for (t in 1:4) { total[t] <- sum(z[, t]) }; for (i in 1:200) { z[i, 1] ~ dbern(f)
        for (t in 2:4) { z[i, t] ~ dbern(0.1 + f * z[i, t - 1] * total[t - 1] / 300)
                         y[i, t] ~ dbern(z[i, t] / 2) } }"""
    alone = _analysis(body, {"y": np.zeros((200, 4))}).sums.in_batches.first[-1]
    assert np.diff(alone.blankets.first).max() < 30


def test_animals_that_are_seen_again_late_start_from_one_draw_and_need_no_search(monkeypatch):
    text = """model { f ~ dunif(0, 0.4); g ~ dunif(0, 1); for (i in 1:40) { e[i] ~ dnorm(0, 1); z[i, 1] ~ dbern(f)
        for (t in 2:4) { z[i, t] ~ dbern(f * z[i, t - 1] + g * sum(z[, t - 1]) / 40 * prod(1 - z[i, 1:(t - 1)])) }
        for (t in 1:4) { y[i, t] ~ dbern(z[i, t] * ilogit(e[i])) } } }"""
    searches, search = [], Starter._searched
    monkeypatch.setattr(Starter, "_searched", lambda *arguments: searches.append(1) or search(*arguments))
    seen = np.outer(np.arange(40) < 9, [1, 0, 0, 1])
    starter, rng = Model(text, {"y": seen}, n_chains=1, seed=1).ensemble.compiled.starter, np.random.default_rng(0)
    assert not searches
    (state,) = starter.states([{"z": np.where(np.arange(160).reshape(40, 4) == 159, 1, np.nan)}], rng)
    assert searches and state[starter._natural.graph.variables["z"].addresses[-1]] == 1, "a given value is kept"


def _geweke_in_batches(monkeypatch):
    insist_on(monkeypatch, "individuals")
    monkeypatch.setattr(choices, "_MOVED_ALONE", 0)
    leaves, sampler = [f"zoo[{i + 1}]" for i in range(4)], {"zoo": "baseline"}
    assert batches.BatchProposals.method in methods(*with_idle_children(RECRUITS, {}, leaves), sampler)["z"]
    return in_succession(RECRUITS, {}, leaves, sampler, draws=8000)


@pytest.mark.slow
@pytest.mark.usefixtures("short_sums_are_totals", "few_animals")
def test_batches_keep_the_joint_distribution(monkeypatch):
    assert _geweke_in_batches(monkeypatch) < LIMIT


@pytest.mark.slow
@pytest.mark.usefixtures("short_sums_are_totals", "few_animals")
def test_batches_that_are_always_accepted_are_caught(monkeypatch):
    right = batches.accepts
    monkeypatch.setattr(batches, "accepts", lambda gain: right(0.0 * gain))
    monkeypatch.setattr(batches, "_redraw", Driver(batches._redraw._body))
    assert _geweke_in_batches(monkeypatch) > LIMIT


REMOVALS = """model { p ~ dunif(0.7, 1); for (j in 1:40) { cell[j] <- p * (1 - p)^(j - 1) }
    cell[41] <- 1 - sum(cell[1:40]); y ~ dmulti(cell, 50); again ~ dmulti(cell, 50); first ~ dcat(cell) }"""


def test_a_last_cell_that_rounds_below_zero_counts_as_zero():
    fit = jags(REMOVALS, {"y": [40, 8, 2] + [0] * 38}, ["p", "cell", "again", "first"], seed=1, progress=False)
    draws = fit.sims.list
    assert fit.converged and (draws["cell"][:, -1] < 0).any()
    assert (draws["again"].sum(axis=1) == 50).all() and (draws["first"] >= 1).all()
    grid = np.linspace(0.7, 1, 3001)
    assert draws["p"].mean() == pytest.approx(np.average(grid, weights=grid**50 * (1 - grid) ** 12), abs=0.008)


def test_a_last_cell_that_is_truly_negative_is_still_impossible():
    text = "model { a ~ dunif(0, 1); c[1] <- a; c[2] <- 0.5; c[3] <- 1 - sum(c[1:2]); y ~ dmulti(c, 9) }"
    draws = Model(text, {"y": [8, 1, 0]}, n_chains=1, seed=1, progress=False).sample(500, "a").sims.list["a"]
    assert 0.49 < draws.max() <= 0.5
