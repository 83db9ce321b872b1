"""What each threshold of the updates for hidden states is for: each test here fails if its threshold is lifted."""

import numpy as np
import pytest
from samplers.test_summing import _analysis

from pyjags_lite import Model
from pyjags_lite.diagnostics import ess
from pyjags_lite.expr import walk
from pyjags_lite.kernels.emit import steps_of
from pyjags_lite.plates.steps import Recursion
from pyjags_lite.samplers.discrete import marginalise
from pyjags_lite.samplers.discrete.derived import Derived
from pyjags_lite.samplers.discrete.joint_enumeration import joint_enumeration
from pyjags_lite.samplers.individuals.metric import BlockMetric
from pyjags_lite.samplers.update import Declined

CHAINS = """f ~ dunif(0, 1); for (i in 1:{animals}) {{ z[i, 1] ~ dbern(f); y[i, 1] ~ dnorm(z[i, 1], i)
    for (t in 2:{years}) {{ z[i, t] ~ dbern(0.1 + 0.8 * f * z[i, t - 1]); y[i, t] ~ dnorm(z[i, t], i) }} }}"""
LABELS = "f ~ dunif(0, 1); for (i in 1:{animals}) {{ z[i] ~ dcat(a); y[i] ~ dnorm(sin(f * z[i]), i) }}"
TIED = """for (k in 1:{rates}) {{ f[k] ~ dunif(0, 1) }}; for (i in 1:{animals}) {{ z[i, 1] ~ dbern(0.2)
    z[i, 2] ~ dbern(mean(f) * sum(z[, 1]) / {animals}); for (t in 1:2) {{ y[i, t] ~ dnorm(z[i, t], 1) }} }}"""
DISTANCES = """model { a ~ dnorm(0, 1); f ~ dunif(0, 1); for (i in 1:300) { z[i] ~ dbern(f); d[i] ~ dunif(0, 3)
    y[i] ~ dbern(z[i] * exp(-0.5 * (d[i] / exp(a))^2)) } }"""


def _chains(animals, years):
    return _analysis(CHAINS.format(animals=animals, years=years), {"y": np.zeros((animals, years))})


def _labels(animals, values):
    return _analysis(LABELS.format(animals=animals), {"y": np.zeros(animals), "a": np.ones(values)})


def _tied(animals, rates=2):
    return _analysis(TIED.format(animals=animals, rates=rates), {"y": np.zeros((animals, 2))})


def _program(analysis):
    summed, fuser = analysis.summed_out, analysis.posterior.fuser
    return fuser.arrange(summed.steps(fuser), summed.sums(fuser))


def _code(analysis):
    return sum(len(walk(out.value for out in step.outputs)) for step in steps_of(_program(analysis)))


def test_the_code_does_not_grow_with_a_labels_values():
    assert _code(many := _labels(9, 150)) < 1.5 * _code(_labels(9, 40))
    assert len(many.summed_out._sum_product._tables.filling()) < 10


def test_only_many_sites_get_a_loop_for_each_number_of_values():
    def loops(sites):
        body = f"f ~ dunif(0, 1); for (i in 1:{sites}) {{ z[i] ~ dbin(f, n[i]); y[i] ~ dnorm(z[i], i) }}"
        analysis = _analysis(body, {"y": np.zeros(sites), "n": 1.0 + np.arange(sites) % 3})
        return len(analysis.summed_out.sums(analysis.posterior.fuser))

    assert (loops(9), loops(900)) == (1, 3)


def test_a_long_chain_is_one_recursion_whose_code_does_not_grow():
    long = _chains(2, 40)
    assert any(isinstance(x, Recursion) for x in _program(long))
    assert _code(long) <= _code(_chains(2, 10))


@pytest.mark.parametrize(("animals", "values", "proposed"), [(20, 40, True), (20, 12, False), (3, 40, False)])
def test_only_many_labels_with_many_values_are_proposed(animals, values, proposed):
    assert isinstance(_labels(animals, values).sums.given_labels, Declined) != proposed


def test_tables_that_are_too_large_together_are_not_made(monkeypatch):
    monkeypatch.setattr(marginalise, "_MOST_CELLS", 1000)
    assert _labels(20, 40).summed_out and not _labels(30, 40).summed_out


@pytest.mark.parametrize(("nodes", "values", "summed"), [(3, 2, True), (6, 2, False), (3, 12, False)])
def test_one_term_may_read_only_a_few_nodes_with_few_values(nodes, values, summed):
    body = f"""f ~ dunif(0, 1); for (i in 1:9) {{ for (k in 1:{nodes}) {{ z[i, k] ~ dcat(a) }}
        y[i] ~ dnorm(sin(f * inprod(z[i, ], w)), 1) }}"""
    data = {"y": np.zeros(9), "a": np.ones(values), "w": np.sqrt(np.arange(2, 2 + nodes))}
    assert bool(_analysis(body, data).summed_out) == summed


@pytest.mark.parametrize(("nodes", "listed"), [(16, True), (17, False)])
def test_only_so_many_joint_states_are_listed(nodes, listed):
    analysis = _analysis(f"for (i in 1:{nodes}) {{ z[i] ~ dbern(0.5); y[i] ~ dnorm(z[i], 1) }}", {"y": np.zeros(nodes)})
    assert isinstance(joint_enumeration(analysis), Declined) != listed


def test_the_work_of_an_iteration_on_tied_animals_is_linear():
    batches, _, alone = _tied(400).sums.in_batches.first
    assert batches.batch.max() < 50, "each batch costs a pass over all the animals"
    assert alone.share * len(alone.addresses) < 50, "and so does each node that moves alone"


def test_a_prediction_starts_small_stays_inside_its_range_and_is_not_led_by_a_few_draws():
    analysis, rng = _tied(40, rates=30), np.random.default_rng(0)
    space, posterior, prediction = analysis.space, analysis.posterior, analysis.sums.in_batches.first[1]
    assert len(prediction.predictors) < 30
    untied = analysis.sums.over_windows(1).summed.posterior.kernel.call
    state = space.state()
    state[posterior.unknowns] = np.where(space.whole[posterior.unknowns], 1.0, 0.5)
    assert np.isfinite(untied(state)), "recruits must be possible, though no animal is known to be there"
    history = np.where(space.whole[posterior.unknowns], rng.integers(2, size=(8, 110)), rng.uniform(size=(8, 110)))
    (mover := prediction.mover()).learn(history, space.state(), rng)
    assert np.isfinite(slopes := mover.saved["coefficients"][1:]).all() and abs(slopes).max() < 5


def test_the_first_prediction_counts_only_the_animals_that_were_seen():
    body = """f ~ dunif(0, 1); for (i in 1:40) { z[i, 1] ~ dbern(f); waiting[i] <- 1 - z[i, 1]
        z[i, 2] ~ dbern(f * waiting[i] / (1 + sum(waiting))); for (t in 1:2) { y[i, t] ~ dbern(z[i, t] / 2) } }"""
    analysis = _analysis(body, {"y": np.outer(np.arange(40) < 7, [1.0, 0.0])})
    prediction = analysis.sums.in_batches.first[1]
    assert analysis.space.state()[prediction.coefficients[: len(prediction.totals)]].sum() == 33


def test_a_block_is_diagonal_until_it_has_enough_draws_and_survives_draws_on_a_line():
    rng, fitted = np.random.default_rng(0), BlockMetric(np.zeros(4, dtype=int))
    fitted.fit(draws := rng.normal(size=(6, 4)), rng.normal(size=(6, 4)) - draws)
    np.testing.assert_allclose(fitted.roots.reshape(4, 4)[~np.eye(4, dtype=bool)], 0, atol=1e-9)
    fitted.fit(draws := rng.normal(size=(30, 1)) * np.ones(4), -draws)
    assert np.linalg.cond(fitted.roots.reshape(4, 4)) < 10


def _transect(seed):
    """A model in which 50 of 300 animals were seen, with the chain's mover of individuals."""
    distances = np.append(abs(np.random.default_rng(0).normal(size=50)).clip(max=2.9), np.full(250, np.nan))
    model = Model(DISTANCES, {"y": 1.0 * (distances > 0), "d": distances}, n_chains=1, seed=seed, progress=False)
    (chain,) = model.ensemble.chains
    return model, chain, chain.movers[0]


@pytest.fixture
def transect():
    return _transect(1)


def test_effects_spread_out_before_the_parameters_climb(transect):
    _, chain, _ = transect
    chain.enter()
    assert chain.state[chain.compiled.graph.variables["f"].addresses] < 0.8, "or every unseen animal is taken to hide"


def test_a_tiny_step_does_not_make_a_long_trajectory(transect):
    _, chain, mover = transect
    chain.enter()
    mover.saved["log_step"][:] = -9.0
    assert mover.call(chain.full_state(), chain.generators[0], 0) < 100 * mover._moves.cost


def test_a_chain_whose_usual_steps_are_far_too_long_still_moves(transect):
    model, chain, mover = transect
    model.update(20)
    chain.freeze()
    mover.saved["roots"][:4] *= 300
    assert len(np.unique(model.sample(300, "f").sims.list["f"])) > 4


def test_momentum_is_kept_once_the_chain_has_arrived_and_then_speeds_it():
    gains = []
    for model, _, mover in map(_transect, range(1, 9)):  # the gain varies with a chain's tuning
        model.update(20)
        assert not mover._moves.settings.persistence
        model.update(500)
        kept = ess(model.sample(12000, "f").sims.array.transpose(1, 0, 2))
        mover._moves.settings.persistence = 0
        gains.append(kept / ess(model.sample(12000, "f").sims.array.transpose(1, 0, 2)))
    assert np.mean(gains) > 1.2


@pytest.mark.parametrize(("own", "shared", "apart"), [(2, 2, True), (25, 2, False), (2, 61, False)])
def test_individuals_have_only_small_dense_metrics(own, shared, apart):
    body = f"""for (i in 1:30) {{ z[i] ~ dbern(0.5); for (k in 1:{own}) {{ e[i, k] ~ dnorm(0, 1) }}
        y[i] ~ dnorm(z[i] * sum(e[i, ]), exp(inprod(b, x[i, ]))) }}; for (k in 1:{shared}) {{ b[k] ~ dnorm(0, 1) }}"""
    data = {"y": np.zeros(30), "x": np.random.default_rng(0).normal(size=(30, shared))}
    assert isinstance(_analysis(body, data).individuals, Declined) != apart


@pytest.mark.parametrize(("years", "summed"), [(12, True), (20, False)])
def test_only_a_running_count_with_few_values_becomes_a_node(years, summed):
    body = f"""f ~ dunif(0, 1); for (i in 1:2) {{ n[i, 1] <- 0; for (t in 1:{years}) {{ z[i, t] ~ dbern(f)
        n[i, t + 1] <- n[i, t] + z[i, t]; y[i, t] ~ dpois(1 + n[i, t + 1]) }} }}"""
    found = _analysis(body, {"y": np.zeros((2, years))}).summed_out
    assert (bool(found) and len(found.addresses) == 2 * years) == summed


def test_a_very_long_recursion_is_not_worked_through_step_by_step():
    body = """f ~ dunif(0, 1); w[1] <- 1; for (t in 1:300) { z[t] ~ dbern(f * w[t]); w[t + 1] <- w[t] * (1 - z[t])
        y[t] ~ dnorm(z[t], 1) }"""
    analysis = _analysis(body, {"y": np.zeros(300)})
    assert not len(Derived(analysis.posterior, analysis.discrete).nodes)


def test_a_function_of_two_nodes_needs_no_node_of_its_own():
    body = "for (i in 1:9) { z[i] ~ dbern(0.5); w[i] ~ dbern(0.5); y[i] ~ dpois(1 + max(z[i], w[i])) }"
    analysis = _analysis(body, {"y": np.ones(9)})
    assert not len(Derived(analysis.posterior, analysis.discrete).nodes)


def test_a_very_long_chain_is_planned_in_a_few_passes():
    assert _chains(1, 1000).summed_out._sum_product._level.max() < 500


def test_an_iteration_moves_most_labels_although_few_proposals_suit_them():
    analysis = _analysis(
        "for (i in 1:200) { z[i] ~ dcat(a); y[i] ~ dnorm(0, z[i]) }",
        {"y": np.zeros(200), "a": np.repeat([1, 1e-9], [10, 30])},
    )
    draws = [update.kernel.call for update in analysis.sums.given_labels.first]
    state, rng, labels = analysis.space.state(), np.random.default_rng(0), analysis.discrete
    state[labels] = 1
    for draw in draws:
        draw(state, rng)
    assert (state[labels] != 1).mean() > 0.5
