"""How an automatic run decides its length."""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from api.examples import LINE, LINE_DATA, RIDGE, same

from pyjags_lite import ConvergenceWarning, ModelError, OutOfTime, jags, load
from pyjags_lite.api import job, lengths
from pyjags_lite.diagnostics import Targets, verdict
from pyjags_lite.diagnostics.outlook import Outlook
from pyjags_lite.engine import progress, resume

WALK = {"data": {"y": 1}, "sampler": "metropolis", "seed": 1, "n_jobs": 1}
GENTLE, STEEP = RIDGE.replace("16", "4"), RIDGE.replace("16", "2000")


def test_draws_are_kept_and_thinned_and_can_still_be_repeated(tmp_path):
    fit = jags(GENTLE, parameters_to_save=["a", "yrep"], **WALK, target_ess=1000)
    thin, kept = fit.run.draws.thin, len(fit.sims.array)
    assert fit.converged and fit.run.n_burnin == 1000 and thin > 1 and 1000 < kept <= 2000
    assert abs(fit.mean["a"] - 4 / 9) < 4 * fit.summary["mcse"]["a"]
    whole = jags(GENTLE, **WALK, n_iter=1000 + kept * thin, n_burnin=1000, n_thin=thin, warn=False)
    assert np.array_equal(fit.sims.list["a"], whole.sims.list["a"])
    fit.save(tmp_path / "fit")  # b was not saved, so WAIC runs the chains again
    assert np.array_equal(load(tmp_path / "fit").log_likelihood().array, whole.log_likelihood().array)


def test_slow_and_steady_chains_get_there():
    first = jags(STEEP, **WALK, n_iter=2000, warn=False)
    fit = jags(STEEP, parameters_to_save=["a"], **WALK)
    assert first.diagnostics.min_ess < 10 and fit.converged and len(fit.sims.array) <= 2000
    assert abs(fit.mean["a"] - 2000 / 4001) < 4 * fit.summary["mcse"]["a"]


@pytest.mark.parametrize("caps", [{"MOST_ITERATIONS": 2000}, {"PATIENCE": 1, "MOST_CYCLES": 1}])
def test_a_cap_is_named_and_max_time_lifts_it(monkeypatch, tmp_path, caps):
    for name, value in caps.items():
        monkeypatch.setattr(job, name, value)
    with pytest.warns(ConvergenceWarning, match="slowest [ab].*hit its cap.*max_time") as caught:
        capped = jags(RIDGE, **WALK, checkpoint=tmp_path)
    assert caught[0].filename == __file__ and load(tmp_path).verdict == capped.verdict
    with pytest.warns(ConvergenceWarning):
        assert "cap" not in capped.update(10).verdict
    fit = jags(RIDGE, **WALK, checkpoint=tmp_path, max_time=60)
    assert fit.converged and same(fit, jags(RIDGE, **WALK, max_time=60))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("y ~ dnorm(abs(a) - 50, 100); a ~ dnorm(0, 0.001)", "place of its own"),
        ("y ~ dnorm(a + b, 1); a ~ dnorm(0, 1e-20); b ~ dnorm(0, 1e-20)", "have not made the ESS grow"),
    ],
)
def test_hopeless_chains_stop_early_even_with_time_to_spare(code, words):
    inits = [{"a": a} | ({"b": -a} if "b ~" in code else {}) for a in (-51, 51, 51)]
    with pytest.warns(ConvergenceWarning, match=f"stopped early.*{words}"):
        fit = jags(f"model {{ {code} }}", **WALK, inits=inits, max_time=60)
    assert fit.model.iteration < 2_000_000


def test_draws_from_before_the_chains_arrived_are_dropped():
    fit = jags(RIDGE.replace("16", "60"), **WALK, inits={"a": 1e4, "b": -1e4}, max_time=60)
    assert fit.converged and abs(fit.sims.list["a"]).max() < 5


def test_the_outlook_finds_the_slow_columns_among_many_and_sees_them_settle():
    values = np.random.default_rng(1).normal(size=(3, 1000, 200))
    assert not Outlook.of(values, Targets()).settling
    values[:, :200, 77] += 5
    outlook = Outlook.of(values, Targets())
    assert outlook.values.shape[2] <= 24 and outlook.found.min_ess == verdict(values).min_ess
    assert outlook.settling and not outlook.apart


def test_costly_iterations_are_not_run_to_make_up_a_thousand(monkeypatch):
    for module in (lengths, resume):
        monkeypatch.setattr(module, "NOTICEABLE", 1e4)
    monkeypatch.setattr(job, "FOR_TAILS", 1e4)
    fit = jags(LINE, LINE_DATA, ["a"], seed=1)
    assert fit.converged and fit.run.n_burnin < 1000 and len(fit.sims.array) < 1000


@pytest.mark.parametrize("targets", [{"target_ess": 9000}, {"target_rhat": 1.0003}])
def test_stricter_targets_are_met(targets):
    found = jags(GENTLE, **WALK, **targets).diagnostics
    assert found.min_ess >= targets.get("target_ess", 400) and found.max_rhat <= targets.get("target_rhat", 1.01)


def test_looser_targets_stay_with_the_fit(tmp_path):
    fit = jags(RIDGE, **WALK, target_ess=10, target_rhat=1.3, checkpoint=tmp_path / "run")
    fit.save(tmp_path / "fit")
    for each in (fit, fit.update(5), load(tmp_path / "fit"), load(tmp_path / "run")):
        assert each.converged and each.diagnostics.min_ess < 400
    with pytest.raises(ModelError, match=r"target_ess was 10\.0 and is now 400"):
        jags(RIDGE, **WALK, target_rhat=1.3, checkpoint=tmp_path / "run")
    short = jags(RIDGE, **WALK, n_iter=100, target_ess=5e3, target_rhat=1.2, warn=False)
    assert "R-hat <= 1.2 and ESS >= 5000" in short.verdict


@pytest.mark.parametrize("bad", [{"target_ess": 0}, {"target_ess": "400"}, {"target_rhat": 1}, {"target_rhat": np.nan}])
def test_impossible_targets_are_refused(bad):
    with pytest.raises(ModelError, match=f"{next(iter(bad))} must be a finite number above"):
        jags(RIDGE, **WALK, **bad)


def test_progress_shows_the_time_left_to_converge(monkeypatch, stop_at):
    for name in ("QUIET_START", "FIRST_LOG_GAP"):
        monkeypatch.setattr(progress, name, 0)
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    with stop_at(2300), pytest.raises(KeyboardInterrupt):
        jags(STEEP, **WALK, progress=True)
    assert "left to converge" in stream.getvalue()


def test_an_update_is_checkpointed(tmp_path, stop_at):
    fit = jags(LINE, LINE_DATA, n_iter=600, seed=1, warn=False, n_jobs=1, running=["mu"])
    with stop_at(800), pytest.raises(KeyboardInterrupt, match="the same call carries it on"):
        fit.update(500, checkpoint=tmp_path)
    assert 300 < len(load(tmp_path).sims.array) < 800
    for other in (lambda: fit.update(600, checkpoint=tmp_path), lambda: fit.update(1).update(500, checkpoint=tmp_path)):
        with pytest.raises(ModelError, match="from another run"):
            other()
    resumed, unbroken = fit.update(500, checkpoint=tmp_path), fit.update(500)
    assert same(resumed, unbroken) and np.array_equal(resumed.sd["mu"], unbroken.sd["mu"])
    with pytest.raises(OutOfTime) as caught:
        fit.update(10**5, max_time=1e-9)
    assert same(caught.value.fit, fit)


@pytest.mark.parametrize("moment", ["warm-up", "first-round", "tuning-again", "later-round"])
def test_a_checkpoint_of_version_0_1_carries_on(tmp_path, moment):
    folder = shutil.copytree(Path(__file__).with_name("released") / moment, tmp_path / "run")
    before = load(folder) if moment.endswith("round") else None
    call = WALK | {"parameters_to_save": ["a"], "n_chains": 2, "dic": False, "checkpoint": folder}
    if before:  # targets that are met at once would be another call, so the first look is the last
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(job, "MOST_ITERATIONS", 1)
            kept = jags(RIDGE, **call, warn=False).sims.array
        assert np.array_equal(kept[: len(before.sims.array)], before.sims.array) and len(kept) == 1000
    fit = jags(RIDGE, **call)
    assert fit.converged and abs(fit.mean["a"] - 16 / 33) < 4 * fit.summary["mcse"]["a"]
    assert same(load(folder), fit)


def test_a_cheap_run_goes_on_into_a_heavy_tail():
    """The product of two normals has a kurtosis of 9, and its square one of over 100."""
    text = "model { a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dt(a + b, 1e-6, 3); c <- (a * b)^2; rare <- step(a - 2.2) }"

    def length(*saved):
        fit = jags(text, {"y": 0}, saved, seed=1, n_jobs=1)
        assert fit.converged and max(x.cycles for x in fit.run.ends) < 2 * job.FOR_TAILS
        return len(fit.sims.array) * fit.run.draws.thin

    assert length("a", "c") > 3 * length("a", "rare")


def test_the_cost_of_judging_many_nodes_counts_against_going_into_a_tail():
    fit = jags("model { for (i in 1:1500) { x[i] ~ dlnorm(0, 0.3) } }", {}, ["x"], seed=1, n_jobs=1)
    assert fit.converged and len(fit.sims.array) * fit.run.draws.thin == 1000
