"""A default run either gets the right answer or says that it has not converged."""

import numpy as np
import pytest
from verdict.hard import HARD, VAGUE, Hard, modes, roots

from pyjags_lite import ConvergenceWarning, Model, jags, load
from pyjags_lite.api import job

CAP = 4000


@pytest.fixture(autouse=True)
def low_cap(monkeypatch):
    """A hopeless run goes on to the cap, which takes too long at its real height."""
    monkeypatch.setattr(job, "MOST_ITERATIONS", CAP)


def starts(hard, **options):
    return np.array([chain["x"] for chain in Model(f"model {{ {hard.code} }}", hard.data, **options).state()]).ravel()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", HARD)
def test_the_answer_is_right_or_comes_with_a_warning(name, seed):
    fit, warned = HARD[name].fit(seed)
    assert warned == (not fit.converged)
    assert warned or HARD[name].error(fit) < 5
    assert fit.run.draws.thin * len(fit.sims.array) <= CAP


@pytest.mark.parametrize("name", ["unidentified sum", "Cauchy tail", "separation", "funnel"])
def test_a_proper_posterior_with_one_mode_is_solved(name):
    fit, warned = HARD[name].fit(3)
    assert not warned
    assert HARD[name].error(fit) < 5


def test_the_check_catches_chains_that_share_one_mode():
    fit, warned = roots(5, 40).fit(1, inits={"x": 5}, sampler="metropolis")
    assert not warned
    assert roots(5, 40).error(fit) > 5


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("precision", ["x[2]", "1 / x[2]", "pow(x[2], -2)", "exp(x[2])"])
@pytest.mark.parametrize("below", ["y ~ dnorm(effect, 1)", "y ~ dt(effect, 1, 4)"])
def test_a_node_that_runs_off_to_infinity_is_named(precision, below, seed, tmp_path):
    text = f"model {{ x[1] ~ dnorm(0, 1); x[2] ~ dflat() T(0,); effect ~ dnorm(0, {precision}); {below} }}"
    with pytest.warns(ConvergenceWarning, match=r"improper, and x\[2\] ran off"):
        fit = jags(text, {"y": 1}, ["deviance"], seed=seed)
    fit.save(tmp_path / "fit.npz")
    assert not fit.converged and not load(tmp_path / "fit.npz").converged


def test_initial_values_in_one_mode_do_not_hide_the_other():
    fit, warned = roots(5, 40).fit(1, inits={"x": 5})
    assert not warned and roots(5, 40).error(fit) < 5


def test_divergences_are_reported():
    cliff = Hard("x ~ dnorm(0, 1); zero ~ dpois(1 + exp(1.0E4 * (x - 0.5)))", None, {"zero": 0})
    fit, _ = cliff.fit(1, sampler="nuts", n_iter=4000)
    assert f"{fit.run.divergences:,} divergent transitions" in fit.verdict


@pytest.mark.parametrize("n_chains", [2, 3])
@pytest.mark.parametrize(("first", "second"), [(-3, 3), (-30, 30), (5, 40), (0, 10), (20, 40), (-45, -8)])
def test_chains_start_on_both_sides_of_a_valley(first, second, n_chains):
    for seed in range(3):
        x = starts(roots(first, second), n_chains=n_chains, seed=seed)
        assert x.min() < (first + second) / 2 < x.max()


@pytest.mark.parametrize("hard", [modes(0, 30, 1 - 1e-9), Hard(f"x ~ {VAGUE}; y ~ dnorm(x, 1)", None, {"y": 40})])
def test_no_chain_starts_far_away_without_a_mode_that_matters(hard):
    assert abs(starts(hard, seed=1)).max() < 10
