import multiprocessing
import operator
import os
import signal
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from api.examples import COUNTS, COUNTS_DATA, EXAMPLES, RIDGE, same

from pyjags_lite import ConvergenceWarning, ModelError, jags, jags_many
from pyjags_lite.engine import runner

CALL = {
    "model": COUNTS,
    "data": COUNTS_DATA,
    "n_iter": 1500,
    "n_thin": 7,
    "running": ["yrep"],
    "seed": 1,
    "warn": False,
}
COIN = "model { y ~ dbin(p, 20); p ~ dbeta(1, 1) }"


class Killing:
    """An executor that kills one of its workers when it is given its fifth task, which is in the sampling."""

    def __init__(self, executor, victim):
        self.executor, self.victim, self.tasks = executor, victim, 0

    def submit(self, *task):
        self.tasks += 1
        if self.tasks == 5:
            os.kill(self.victim, signal.SIGKILL)
        return self.executor.submit(*task)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_executor_gives_the_same_draws(name, monkeypatch):
    monkeypatch.setattr(runner, "TASK_SECONDS", 0.002)
    code, data, sampler = EXAMPLES[name]
    call = CALL | {"model": code, "data": data, "sampler": sampler, "running": ["a"], "n_chains": 2}
    with ThreadPoolExecutor(1) as pool:
        there, here = jags(**call, executor=pool), jags(**call)
    assert same(there, here) and np.array_equal(there.sd["a"], here.sd["a"]) and repr(there) == repr(here)


def test_a_broken_process_pool_leaves_a_checkpoint_that_resumes(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        automatic = {"model": RIDGE, "data": {"y": 1}, "sampler": "metropolis", "seed": 1}
        assert same(jags(**automatic, executor=pool), jags(**automatic))
        with pytest.raises(BrokenExecutor, match="the same call carries it on"):
            jags(**CALL, executor=Killing(pool, pool.submit(os.getpid).result()), checkpoint=tmp_path)
    assert same(jags(**CALL, checkpoint=tmp_path), jags(**CALL))


def test_dask_gives_the_same_draws_although_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        datasets, mean = [{"y": 3}, {"y": 15}], operator.attrgetter("mean")
        fits = jags_many(COIN, datasets, executor=client, seed=1)
        assert list(map(mean, fits)) == jags_many(COIN, datasets, seed=1, summarise=mean)
        killing = Killing(client.get_executor(pure=False), min(client.run(os.getpid).values()))
        assert same(jags(**CALL, executor=killing), jags(**CALL)) and killing.tasks >= 6


def test_many_data_sets_get_seeds_of_their_own():
    fits = jags_many(COIN, ({"y": y} for y in (3, 3, 15)), "p", seed=1, dic=False)
    assert len({fit.seed for fit in fits}) == 3 and same(fits[2], jags(COIN, {"y": 15}, seed=fits[2].seed, dic=False))


@pytest.mark.parametrize("threads", [0, 2])
def test_one_bad_data_set_loses_no_other(threads):
    with ThreadPoolExecutor(2) as pool, pytest.raises(ModelError, match=r"data set 2\. 2 of 4 failed") as caught:
        jags_many(COIN, [{"y": 3}, {"y": 21}, "absent.csv", {"y": 5}], executor=pool if threads else None)
    assert [type(result).__name__ for result in caught.value.results] == ["Fit", "ModelError", "ModelError", "Fit"]


def test_many_fits_warn_once_and_resume_from_their_checkpoints(tmp_path):
    with pytest.warns(ConvergenceWarning, match="2 of 2 fits") as caught:
        fits = jags_many(COIN, [{"y": 3}, {"y": 4}], n_iter=20, checkpoint=tmp_path)
    again = jags_many(COIN, [{"y": 3}, {"y": 4}], n_iter=20, checkpoint=tmp_path, warn=False)
    assert len(caught) == 1 and all(map(same, fits, again))
