import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from api.examples import EXAMPLES, LINE, LINE_DATA, X, Y, same

import pyjags_lite
from pyjags_lite import Model, ModelError, ModelWarning, jags
from pyjags_lite.engine import recipe

COIN = "model { y ~ dbin(p, 20); p ~ dbeta(1, 1) }"


def test_an_automatic_run_gives_the_exact_posterior():
    fit = jags(COIN, {"y": 7}, seed=1)
    assert fit.converged and fit.sims.names == ["deviance", "p"] and fit.sims.array.shape == (1000, 3, 2)
    assert fit.run.n_burnin >= 1000
    assert abs(fit.mean["p"] - 8 / 22) < 4 * fit.summary["mcse"]["p"]


@pytest.mark.parametrize(
    ("options", "burnin", "thin", "kept"),
    [
        ({"n_iter": 100}, 50, 1, 50),
        ({"n_iter": 1e4}, 5000, 5, 1000),
        ({"n_iter": 5000, "n_burnin": 0}, 0, 5, 1000),
        ({"n_iter": 110, "n_burnin": 10, "n_thin": 7}, 10, 7, 14),
        ({"n_burnin": 3000, "n_thin": 3}, 3000, 3, 1000),
    ],
)
def test_lengths(options, burnin, thin, kept):
    run = jags(COIN, {"y": 7}, seed=1, warn=False, **options).run
    assert (run.n_burnin, run.draws.thin, run.draws.values.shape[1]) == (burnin, thin, kept)
    assert run.draws.first_iteration == burnin + thin


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (None, {}, ["a", "b", "deviance", "tau", *(f"yrep[{i}]" for i in range(1, 21))]),
        ("a", {"dic": False}, ["a"]),
        ([], {}, ["deviance"]),
        (("mu[2:3]", "mu[3]", "deviance"), {}, ["deviance", "mu[2]", "mu[3]"]),
        (None, {"running": ["yrep"]}, ["a", "b", "deviance", "tau"]),
    ],
)
def test_what_is_saved(names, options, expected):
    assert jags(LINE, LINE_DATA, names, n_iter=20, warn=False, **options).sims.names == expected


def test_a_model_without_data_has_no_deviance():
    assert jags("model { a ~ dnorm(0, 1) }", seed=1).sims.names == ["a"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": 3}, "its text or the path"),
        ({"model": "absent.bug"}, "no file absent.bug"),
        ({"model": "model { a <- 1 }", "data": None}, "nothing to save"),
        ({"data": [1, 2]}, "must have names"),
        ({"n_chains": 0}, "n_chains must be a whole number, from 1 to 1,000, not 0"),
        ({"n_chains": True}, "n_chains"),
        ({"n_iter": 10.5}, "n_iter must be a whole number"),
        ({"n_iter": "100"}, "n_iter must be a whole number"),
        ({"n_iter": float("nan")}, "n_iter must be a whole number"),
        ({"n_iter": 10**400}, "n_iter must be a whole number"),
        ({"n_iter": 100, "n_burnin": 100}, "leaves none"),
        ({"n_iter": 100, "n_thin": 51}, "keep no draw"),
        ({"n_burnin": -1}, "n_burnin"),
        ({"n_thin": 0}, "n_thin"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
        ({"seed": float("inf")}, "seed"),
        ({"dic": "no"}, "True or False"),
        ({"progress": "bar"}, "True or False"),
        ({"sampler": "gibbs"}, "no sampler called 'gibbs'"),
        ({"sampler": ["nuts"]}, "sampler must be"),
        ({"sampler": {"q": "nuts"}}, "names q"),
        ({"dialect": "stan"}, "stan"),
        ({"parameters_to_save": ["P"]}, "Did you mean p"),
        ({"parameters_to_save": [1]}, "must be names"),
        ({"running": ["deviance"]}, "no running mean"),
        ({"inits": [{"p": 0.5}]}, "1 set of initial values, and n_chains is 3"),
        ({"inits": 0.5}, "must be a mapping"),
        ({"inits": lambda: 0.5}, "must be a mapping"),
        ({"inits": {"p": 2}}, "initial value of p is 2"),
        ({"max_time": 0}, "positive number of seconds"),
        ({"executor": "dask"}, "executor must be"),
        ({"checkpoint": 1}, "must be a path"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ModelError, match=words):
        jags(**{"model": COIN, "data": {"y": 7}} | options)


def test_inits_in_every_form(tmp_path):
    (file := tmp_path / "inits.json").write_text(json.dumps({"p": 0.25}))
    for inits, expected in [
        ({"p": 0.5}, [0.5, 0.5]),
        (file, [0.25, 0.25]),
        ([{"p": 0.5}, str(file)], [0.5, 0.25]),
        (lambda: {"p": 0.75}, [0.75, 0.75]),
        (lambda p=0.75: {"p": p}, [0.75, 0.75]),
        (lambda chain=1: {"p": chain / 4}, [0.25, 0.5]),
        (lambda chain: {"p": chain / 4}, [0.25, 0.5]),
    ]:
        assert [x["p"].item() for x in Model(COIN, {"y": 7}, inits, n_chains=2).state()] == expected


def test_a_winbugs_document_brings_its_data_and_inits():
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        model = Model(COIN + "\nData\nlist(y = 7)\nInits\nlist(p = 0.125)", n_chains=2)
    assert model.state()[0]["p"] == 0.125 and model.sample(5).observed == {"y": 7}


def test_rng_seeds_reproduce_a_run_and_keep_chains_apart():
    def draws(*seeds):
        inits = [{".RNG.name": "base::Super-Duper", ".RNG.seed": seed, "p": 0.5} for seed in seeds]
        return Model(COIN, {"y": 7}, inits, n_chains=2).sample(5).sims.array

    assert np.array_equal(draws(1, 2), draws(1, 2)) and not np.array_equal(draws(1, 2), draws(1, 3))
    assert not np.array_equal(*draws(1, 1).transpose(1, 0, 2))


def test_a_drawn_seed_is_recorded():
    fit = jags(COIN, {"y": 7})
    assert same(fit, jags(COIN, {"y": 7}, seed=fit.seed)) and not same(fit, jags(COIN, {"y": 7}, seed=fit.seed + 1))


@pytest.mark.parametrize("name", EXAMPLES)
def test_draws_depend_on_neither_threads_nor_what_else_is_saved(name):
    code, data, sampler = EXAMPLES[name]
    options = {"sampler": sampler, "seed": 2, "n_iter": 900, "n_chains": 2, "warn": False}
    everything, little = jags(code, data, n_jobs=2, **options), jags(code, data, "a", n_jobs=1, dic=False, **options)
    assert np.array_equal(everything.sims.list["a"], little.sims.list["a"])


def test_unused_data_are_named_but_not_a_tables_spare_columns():
    with pytest.warns(ModelWarning, match="does not use Y from the data. Did you mean y") as caught:
        Model(COIN, {"Y": 7})
    with pytest.warns(ModelWarning, match="name P") as of_inits:
        Model(COIN, {"y": 7}, {"P": 0.5})
    assert caught[0].filename == of_inits[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        Model(LINE, [pd.DataFrame({"y": Y, "x": X, "site": "here"}), {"n": 20}])


@pytest.mark.parametrize(("opening", "closing"), [("abs(", ")"), ("(1 + ", ")"), ("-", ""), ("k[", "]")])
def test_the_deepest_expressions_compile(opening, closing):
    limit, inner = sys.getrecursionlimit(), "1" if "k" in opening else "a"
    code = f"model {{ a ~ dnorm(0, 1); y ~ dnorm(a + {opening * 490}{inner}{closing * 490}, k[1]) }}"
    model = Model(code, {"y": 1, "k": [1, 1]}, n_chains=1, seed=1)
    assert np.isfinite(model.sample(3).log_likelihood().array).all() and sys.getrecursionlimit() == limit
    assert set(model.graph().edges) == {("a", "y")} and model.graph(plates=True).has_edge("a", "y")


def test_running_out_of_memory_while_building_is_a_model_error(monkeypatch):
    monkeypatch.setattr(recipe, "load_graph", lambda *_: np.zeros(2**55))
    with pytest.raises(ModelError, match="not enough memory to build"):
        Model(COIN, {"y": 7})


def test_every_exported_name_exists():
    assert sorted(name for names in pyjags_lite._HOMES.values() for name in names) == sorted(pyjags_lite.__all__)
    assert all(callable(getattr(pyjags_lite, name)) for name in pyjags_lite.__all__)


def test_a_small_fit_loads_no_part_of_scipy_that_it_does_not_use():
    model = """model { m[1] ~ dnorm(s, 1); s ~ dnorm(0, 1) T(0,)
      for (t in 2:3) { m[t] ~ dnorm(m[t-1], 1) }; y ~ dpois(exp(m[3])) }"""
    script = (
        f"import gc, sys; from pyjags_lite import jags; jags({model!r}, dict(y=3), n_iter=200, warn=False);"
        "assert gc.isenabled() and not gc.get_freeze_count();"
        "print(*{'pandas', 'scipy.linalg', 'scipy.sparse', 'scipy.special', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
