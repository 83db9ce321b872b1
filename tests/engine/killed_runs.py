"""Run as a script: kill checkpointed runs with SIGKILL, resume them, and print how each compares with an unbroken run.

The runs are forks of this process, which has one thread and has compiled everything already.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
from api.examples import COUNTS, COUNTS_DATA, RIDGE, same

from pyjags_lite import jags
from pyjags_lite.engine import batch as run_batches
from pyjags_lite.engine import runner

CALLS = [
    {"model": COUNTS, "data": COUNTS_DATA, "n_iter": 1500, "n_thin": 3, "running": ["yrep"]},
    {"model": RIDGE, "data": {"y": 1}, "sampler": "metropolis", "running": ["yrep"]},
]
# Turns of a set length make the moments the same on every machine.
runner.run_batches = lambda chain, goal, tape, *_: run_batches.run_batches(
    chain, min(goal, chain.iteration * 3 // 2 + 97), tape, 50, 9
)


def run(call, folder=None):
    return jags(**call, seed=1, n_chains=2, n_jobs=1, warn=False, checkpoint=folder, checkpoint_every=1e-9)


def watched(call, folder, fatal):
    """Count the steps of turns and saves, and die at the `fatal` one."""
    steps = []

    def step(function):
        def counted(*arguments, **options):
            steps.append(function.__name__)
            if len(steps) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return counted

    os.fsync, Path.replace, Path.unlink = step(lambda _: None), step(Path.replace), step(Path.unlink)
    run_batches.Tape.run, np.lib.format.open_memmap = step(run_batches.Tape.run), step(np.lib.format.open_memmap)
    run(call, folder)
    (folder / "steps").write_text(str(len(steps)))


def forked(*arguments):
    if not (child := os.fork()):
        try:
            watched(*arguments)
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(root):
    rng, outcomes = np.random.default_rng(1), []
    for number, call in enumerate(CALLS):
        unbroken = run(call)
        forked(call, root / f"count{number}", 0)
        for fatal in rng.choice(int((root / f"count{number}" / "steps").read_text()), 10, replace=False) + 1:
            status = forked(call, folder := root / f"{number}-{fatal}", fatal)
            in_save = any(folder.glob(".*.partial"))
            resumed = jags(**call, n_chains=2, warn=False, checkpoint=folder, seed=1)
            equal = same(resumed, unbroken) and np.array_equal(resumed.sd["yrep"], unbroken.sd["yrep"])
            outcomes.append([status, in_save, bool(equal and repr(resumed) == repr(unbroken))])
    print(json.dumps(outcomes))


main(Path(sys.argv[1]))
