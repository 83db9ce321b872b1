from dataclasses import replace

import numpy as np
import pytest
from api.examples import EXAMPLES

from pyjags_lite import Model
from pyjags_lite.engine.snapshot import StaleTuning, restore, snapshot


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_restored_chain_carries_on_exactly_from_any_point_of_warm_up(name):
    code, data, sampler = EXAMPLES[name]
    one, other = (Model(code, data, sampler=sampler, seed=1, n_chains=1) for _ in range(2))
    other.ensemble.compiled.monitor(["deviance"])  # so that the two have different scratch addresses
    one.update(1500)
    for count in (0, 1, 7, 33, 100, 159, 300, 400, 500):
        other.update(count)
        other.ensemble.chains[:] = [restore(other.ensemble.compiled, snapshot(other.ensemble.chains[0]))]
    assert np.array_equal(one.sample(30).sims.array, other.sample(30).sims.array)


def test_tuning_of_another_layout_is_never_taken():
    ensemble = Model(*EXAMPLES["joint"][:2], n_chains=1).ensemble
    (saved,) = ensemble.snapshots()
    for key in (key for key in saved.tuning if key.startswith(("chain/", "mover/"))):
        renamed = {name + "_" * (name == key): array for name, array in saved.tuning.items()}
        with pytest.raises(StaleTuning):
            restore(ensemble.compiled, replace(saved, tuning=renamed))
