import numpy as np
import pytest
from api.examples import EXAMPLES

from pyjags_lite import Model
from pyjags_lite.engine.snapshot import restore, snapshot


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_restored_chain_carries_on_exactly_from_any_point_of_warm_up(name):
    code, data, sampler = EXAMPLES[name]
    one, other = (Model(code, data, sampler=sampler, seed=1, n_chains=1) for _ in range(2))
    other._machine.monitor(["deviance"])  # so that the two have different scratch addresses
    one.update(1500)
    for count in (0, 1, 7, 33, 100, 159, 300, 400, 500):
        other.update(count)
        other._live = [restore(other._machine, snapshot(other._chains[0]))]
    assert np.array_equal(one.sample(30).sims.array, other.sample(30).sims.array)


def test_a_chain_carries_nothing_that_a_snapshot_leaves_out():
    chain = Model(*EXAMPLES["joint"][:2], n_chains=1)._chains[0]
    saved = {key.removeprefix("chain/") for key in snapshot(chain).tuning}
    assert set(vars(chain)) - saved == {"machine", "state", "movers", "failures"}
