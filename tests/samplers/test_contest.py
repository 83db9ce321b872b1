"""The contest, played by plans whose rates are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from pyjags_lite import Model
from pyjags_lite.samplers.contest import Contest
from pyjags_lite.samplers.plan import Candidate


def plan(*rates, cycles=1e3, window=0, sound=True, least_cycles=0.0, enough=0.0):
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


def test_a_plan_that_cannot_finish_tuning_gives_way_after_a_whole_run_of_its_rival():
    assert winner(plan(1e-6), slow := plan(1e-9, cycles=1e6, window=50)) == (0, 0)
    assert 400 / 1e-6 <= slow.spent < 2 * 400 / 1e-6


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
    contest = Contest([Candidate(None, enough=1.0), Candidate(None)], 1e3)
    for number, draws, cycles in 2 * [(0, 13, 8e9)] + 2 * [(1, 3, 1.5e9)]:
        contest.turn.plan = number
        contest.record([plan(0.0)], draws / cycles, 200, cycles, tuning=False)
    assert contest.decided and contest.plan == 0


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
