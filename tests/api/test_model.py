import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from api.examples import COUNTS, COUNTS_DATA, EXAMPLES, LINE, LINE_DATA, X, Y, same

from pyjags_lite import Model, ModelError, jags
from pyjags_lite.graph import dag


def warmed(name, **options):
    code, data, sampler = EXAMPLES[name]
    model = Model(code, data, sampler=sampler, **{"seed": 3, "n_chains": 2} | options)
    model.update(400)
    return model


@pytest.mark.parametrize("name", EXAMPLES)
def test_update_continues_the_fits_own_chains(name):
    model, whole = warmed(name), warmed(name).sample(60, thin=4)
    fit = model.sample(30, thin=4)
    model.sample(7, "a")
    assert same(fit.update(30), whole) and same(fit.update(11).update(19), whole)
    assert fit.sims.array.shape[0] == 7 and model.iteration == 437
    assert fit.update(30).acceptance == whole.acceptance


def test_samples_follow_one_another():
    model, whole = warmed("joint"), warmed("joint").sample(30, "a").sims.array
    first, second = model.sample(10, "a"), model.sample(10, "a")
    model.update(5)
    parts = [first.sims.array, second.sims.array, model.sample(5, "a").sims.array]
    assert np.array_equal(np.concatenate(parts), np.delete(whole, range(20, 25), axis=0))
    assert second.run.n_burnin == 410 and np.isfinite(second.dic)


@pytest.mark.parametrize(
    ("name", "variable", "words"),
    [
        ("conjugate", "tau", "conjugate gamma, because"),
        ("conjugate", "yrep", "drawn forwards"),
        ("conjugate", "a", "warm-up may also try"),
        ("random walk", "b", "random walk, because it was asked for"),
        ("slice", "s", "slice"),
        ("summed out", "z", "summed out"),
        ("censored", "t", "integrated out"),
    ],
)
def test_samplers_say_what_and_why(name, variable, words):
    code, data, sampler = EXAMPLES[name]
    samplers = Model(code, data, sampler=sampler).samplers
    assert words in samplers[variable] and words in repr(samplers) and "y" not in samplers


def test_asking_for_the_samplers_changes_no_draw():
    model = Model(COUNTS, COUNTS_DATA, seed=3, n_chains=2)
    assert set(model.samplers) == {"a", "s", "u", "yrep"}
    model.update(400)
    assert same(model.sample(20), warmed("joint").sample(20)) and "warm-up" not in repr(model.samplers)


def test_acceptance_is_that_of_the_kept_iterations():
    model = warmed("random walk")
    model.sample(500)
    fit = model.sample(2001, "a")
    moved = (np.diff(fit.sims.array, axis=0) != 0).mean()
    assert set(fit.acceptance) == {"a", "b", "tau"} and abs(fit.acceptance["a"] - moved) <= 1 / 2000


@pytest.mark.parametrize(
    "relation",
    [
        "x ~ dpois(a)",
        "w[1] <- a; w[2] <- 1; x ~ dcat(w[])",
        "w[1] <- a; w[2] <- 1; x[1:2] ~ ddirch(w[])",
        "for (i in 1:2) { m[i] <- 0; for (j in 1:2) { P[i,j] <- a * (i == j) } }; x[1:2] ~ dmnorm(m[], P[,])",
    ],
)
def test_invalid_forward_draws_are_counted(relation):
    model = Model(f"model {{ a ~ dnorm(1, 1); {relation} }}", seed=1)
    model.sample(50)
    fit = model.sample(200)
    assert fit.run.invalid == {"x": (fit.sims.list["a"] < 0).sum()} and "Invalid parameters" in fit.verdict


@pytest.mark.parametrize("sampler", ["auto", "metropolis"])
def test_invalid_proposals_are_counted(sampler):
    fit = jags("model { a ~ dnorm(0, 1); y ~ dnorm(0, a) }", {"y": 3}, sampler=sampler, seed=1, n_iter=2000, warn=False)
    assert fit.run.invalid["a"] > 0


def test_running_means_equal_those_of_the_draws():
    full = warmed("conjugate").sample(300, ["a", "mu", "yrep"], 3)
    fit = warmed("conjugate").sample(200, ["a", "mu[2]"], 3, running=["yrep", "mu"]).update(100)
    assert fit.sims.names == ["a", "mu[2]"] and np.array_equal(fit.sims.list["mu"][:, 1], full.sims.list["mu"][:, 1])
    for name in ("mu", "yrep"):
        np.testing.assert_allclose([fit.mean[name], fit.sd[name]], [full.mean[name], full.sd[name]], rtol=1e-10)


def test_the_graph_has_a_vertex_for_each_node():
    code = """model {
      for (t in 2:3) { y[t] ~ dnorm(m[t], 1); m[t] <- y[t - 1] + max(b[]) }
      y[1] ~ dnorm(c[z], 1); z ~ dcat(w[]); for (k in 1:2) { c[k] ~ dnorm(0, 1) }
      b[1:2] ~ ddirch(w[]); next ~ dnorm(y[3], 1)
    }"""
    graph = Model(code, {"y": [1, 2, 3], "w": [1, 1]}).graph()
    parents = {"y[1]": {"c[1]", "c[2]", "z"}, "y[2]": {"m[2]"}, "y[3]": {"m[3]"}, "next": {"y[3]"}}
    parents |= {"m[2]": {"y[1]", "b[1:2]"}, "m[3]": {"y[2]", "b[1:2]"}}
    assert {node: set(graph.pred[node]) for node in graph if graph.pred[node]} == parents
    kinds = nx.get_node_attributes(graph, "kind")
    assert [kinds[x] for x in ("y[1]", "z", "m[2]", "next")] == ["observed", "unknown", "deterministic", "forward"]


def test_the_graph_of_plates():
    graph = Model(COUNTS, COUNTS_DATA).graph(plates=True)
    assert set(graph.pred["y"]) == {"a", "u", "g"} and set(graph.pred["u"]) == {"s"}
    assert graph.nodes["g"] == {"kind": "data", "label": "g[i]", "plates": ("i in 1:20",)}
    assert graph.nodes["u"] == {"kind": "unknown", "label": "u[j]", "plates": ("j in 1:4",)}


@pytest.mark.parametrize("limit", ["MOST_NODES", "MOST_EDGES"])
def test_too_large_a_graph_is_refused(monkeypatch, limit):
    monkeypatch.setattr(dag, limit, 10)
    with pytest.raises(ModelError, match="plates=True"):
        Model(LINE, LINE_DATA).graph()


@pytest.mark.parametrize(
    "new",
    [
        {"y": -Y},
        {"y": np.where(X > 0.5, np.nan, Y)},
        {"x": np.round(X)},
        {"n": 12},
        {"y": Y[:9], "x": X[:9], "n": 9},
    ],
)
@pytest.mark.filterwarnings("ignore:The data have 20 rows")
def test_refit_equals_a_new_model(new):
    first = Model(LINE, LINE_DATA, seed=4)
    assert same(first.refit(new).sample(20), Model(LINE, LINE_DATA | new, seed=4).sample(20))
    assert same(first.sample(20), Model(LINE, LINE_DATA, seed=4).sample(20))


def test_refit_keeps_no_old_size_with_longer_data():
    with pytest.raises(ModelError, match=r"\bn\b"):
        Model(LINE, LINE_DATA).refit({"y": np.tile(Y, 2), "x": np.tile(X, 2)})


def test_refit_compiles_nothing_for_the_same_structure(monkeypatch):
    model = Model(LINE, LINE_DATA, seed=4)
    model.sample(5)
    monkeypatch.setattr("pyjags_lite.native.jit.Code", None)
    assert model.refit({"y": Y + 1}).sample(5).sims.array.shape[0] == 5


def test_a_dropped_model_is_freed():
    fit = warmed("joint").sample(10, "a")
    assert fit.waic and fit.pd()
    compiled = weakref.ref(fit.model.ensemble.compiled)
    del fit
    gc.collect()
    assert compiled() is None


def test_models_and_fits_pickle_in_mid_warm_up_and_after():
    model = warmed("joint")
    copy = pickle.loads(pickle.dumps(model))
    for each in (model, copy):
        each.update(300)
    fit = model.sample(20, "a")
    sent = pickle.loads(pickle.dumps(fit))
    assert same(fit, copy.sample(20, "a")) and same(fit.update(9), sent.update(9)) and sent.dic == fit.dic


def test_threads_may_share_models_and_fits():
    def work(name):
        return warmed(name).sample(50)

    model, fit = warmed("joint"), warmed("joint").sample(200, "a")
    with ThreadPoolExecutor(4) as pool:
        assert all(map(same, pool.map(work, EXAMPLES), map(work, EXAMPLES)))
        parts = sorted(pool.map(lambda _: model.sample(50, "a"), range(4)), key=lambda part: part.run.n_burnin)
        tasks = [lambda: fit.update(10).sims.array, fit.run.penalty, fit.run.deviance] * 2
        results = list(pool.map(lambda task: task(), tasks))
    assert np.array_equal(np.concatenate([part.sims.array for part in parts]), fit.sims.array)
    assert all(map(np.array_equal, results[:3], results[3:]))
