"""The contest, played by plans whose rates are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from pyjags_lite import Model
from pyjags_lite.samplers.contest import Contest
from pyjags_lite.samplers.plan import Candidate


def plan(*rates, cycles=1e3, window=0, sound=True, least_cycles=0.0, enough=0.0, efficiency=0.0):
    """Its effective draws a cycle under each kernel. With a `window` it never finishes tuning."""
    return SimpleNamespace(**locals(), kernels=range(len(rates)), spent=0.0)


def winner(*plans):
    contest = Contest([Candidate(None, x.least_cycles, enough=x.enough) for x in plans], 1e3)
    for _ in range(500):
        if contest.decided:
            return contest.plan, int(contest.turn.kernel)
        now = plans[contest.plan]
        length = contest.window([now])
        now.spent += length * now.cycles
        contest.record([now], now.rates[int(contest.turn.kernel)], length, length * now.cycles, bool(now.window))
    raise AssertionError("never decided")


def test_the_best_kernel_of_the_best_plan_wins():
    assert winner(plan(1e-5), plan(2e-5, 9e-5, 3e-5), plan(4e-5)) == (1, 1)


@pytest.mark.parametrize(("least_cycles", "tried"), [(1e3, True), (1e6, False)])
def test_a_plan_is_tried_only_if_it_could_win(least_cycles, tried):
    assert winner(plan(1e-5), rival := plan(1e-7, least_cycles=least_cycles)) == (0, 0)
    assert bool(rival.spent) == tried


@pytest.mark.parametrize(("rate", "enough", "share"), [(1e-9, 0, 0.1), (5e-8, 0, 0.5), (1e-9, 1.0, 1)])
def test_a_plan_that_cannot_finish_tuning_gets_less_of_its_rivals_run_the_further_it_trails(rate, enough, share):
    leader, slow = plan(1e-7, cycles=1e6), plan(rate, cycles=1e5, window=2000, enough=enough)
    assert winner(leader, slow) == (0, 0)
    assert slow.spent == pytest.approx(share * 400 / 1e-7, abs=2e8)


def test_a_plan_that_trails_must_also_afford_its_trial():
    assert winner(plan(1e-7, cycles=1e6), slow := plan(1e-9, cycles=2e6, window=20)) == (0, 0)
    assert slow.spent < 1.3e8


def test_a_plan_that_has_finished_learning_may_try_its_kernels_however_far_behind():
    assert winner(plan(1e-7, cycles=1e6), plan(1e-9, 1e-6, cycles=1e6)) == (1, 1)


def test_a_plan_that_gave_way_tunes_on_once_the_leader_is_seen_to_drift():
    contest, cheap = Contest([Candidate(None), Candidate(None)], 1e3), plan(0.0, cycles=1e5)
    for _ in range(4):
        contest.turn.plan = 0
        contest.record([plan(0.0, window=50)], 1e-8, 50, 1e8, tuning=True)
    lengths = []
    while contest.plan == 1:
        lengths.append(length := contest.window([cheap]))
        contest.record([cheap], 2 / (length * 1e5), length, length * 1e5, tuning=False)
    assert 200 < lengths[-1] <= 1600


@pytest.mark.parametrize(("enough", "tried"), [(2e5, False), (5e4, True)])
def test_a_plan_that_is_quick_enough_needs_no_rival(enough, tried):
    assert winner(plan(1e-5, cycles=1e5, enough=enough), rival := plan(1e-7)) == (0, 0)
    assert bool(rival.spent) == tried


@pytest.mark.parametrize(("enough", "next_plan"), [(1e8, 0), (0.0, 1)])
def test_a_costly_plan_that_expects_no_rival_finishes_tuning_and_is_scored_again(enough, next_plan):
    for window in (50, 0):  # with more tuning to come, and with none
        contest = Contest([Candidate(None, enough=enough), Candidate(None)], 1e3)
        for mover in (plan(0.0, window=50), plan(0.0, window=window)):
            contest.turn.plan = 0
            contest.record([mover], 1e-9, 50, 5e8, tuning=True)
        assert contest.plan == next_plan


def test_a_plan_that_expects_no_rival_gives_way_at_once_if_it_stands_still():
    assert winner(stuck := plan(0.0, cycles=1e7, window=50, enough=1e9), plan(1e-5)) == (1, 0)
    assert stuck.spent <= 2 * 50 * 1e7


def test_a_cheap_plan_that_only_drifts_does_not_beat_a_costly_one_that_mixes():
    contest = Contest([Candidate(None), Candidate(None)], 1e3)
    for number, draws, cycles in 2 * [(0, 13, 8e9)] + 2 * [(1, 3, 1.5e9)]:
        contest.turn.plan = number
        contest.record([plan(0.0)], draws / cycles, 200, cycles, tuning=False)
    assert contest.decided and contest.plan == 0


def test_no_rival_is_compiled_on_the_word_of_a_window_of_tuning():
    contest = Contest([Candidate(None), Candidate(None, least_cycles=1e4)], 1e3)
    for mover, rate, tuning in ((plan(0, window=50), 1e-6, True), (plan(0), 1e-6, True), (plan(0), 1e-2, False)):
        assert contest.plan == 0
        contest.record([mover], rate, 50, 2e7, tuning)
    assert contest.decided and contest.plan == 0


@pytest.mark.parametrize(("efficiency", "tried"), [(0.5, False), (0.0, True)])
def test_a_rate_that_is_known_is_not_marked_down_for_its_few_draws(efficiency, tried):
    winner(plan(1e-6, cycles=1e4, efficiency=efficiency), rival := plan(1e-9, least_cycles=1e6))
    assert bool(rival.spent) == tried


def test_an_unsound_plan_loses_however_quick():
    assert winner(plan(1.0, sound=False), plan(1e-9)) == (1, 0)


def test_every_strategy_that_declines_says_why():
    model = Model("model { m ~ dt(0, 1, 3); y ~ dnorm(m, 1) }", {"y": 1.0})
    assert {"joint enumeration", "collapsed block"} <= set(model.samplers.declined) and all(
        model.samplers.declined.values()
    )


def test_a_tail_that_is_found_late_does_not_cost_the_collapsed_plan_the_contest():
    text = """model { m ~ dnorm(0, 1.0E-10); between ~ dgamma(0.001, 0.001); within ~ dgamma(0.001, 0.001)
      for (j in 1:6) { u[j] ~ dnorm(m, between); for (i in 1:5) { y[j, i] ~ dnorm(u[j], within) } } }"""
    y = np.add.outer([-70, -30, -5, 10, 35, 60], [-65, -30, 0, 30, 65])
    model = Model(text, {"y": y}, n_chains=12, seed=1)
    model.update(2000)
    model.sample(1)
    assert all(chain.plan.updates[0].method == "collapsed Metropolis" for chain in model.ensemble.chains)
