"""A change that makes tuning or mixing worse fails here. `benchmarks/efficiency.py --record` renews the record."""

import numpy as np
from samplers.efficiency import NAMES, efficiency, recorded

from pyjags_lite.samplers import options

SEED = 100  # not among those of the record
DEVIATIONS = 4.0
LEAST_SD = 0.15  # eight seeds can understate the noise


def change(name, seed=SEED):
    return efficiency(name, seed) - recorded()[name][0]


def noise(name):
    return max(recorded()[name][1], LEAST_SD)


def test_every_model_has_a_record():
    assert sorted(recorded()) == NAMES


def test_no_model_falls_beyond_seed_noise_and_nor_does_their_mean():
    changes = {name: change(name) for name in NAMES}
    # One run's efficiency has a long lower tail, so a fall is confirmed on four more, whose mean has half the noise.
    for name in (name for name, x in changes.items() if x < -DEVIATIONS * noise(name)):
        assert np.mean([change(name, SEED + k) for k in range(1, 5)]) > -DEVIATIONS * noise(name) / 2, name
    assert sum(changes.values()) > -DEVIATIONS * np.hypot.reduce([*map(noise, NAMES)])


def test_poor_tuning_is_caught(monkeypatch):
    monkeypatch.setattr(options, "TRAJECTORY_LENGTH", 0.01)
    monkeypatch.setattr(options, "METRIC_WINDOWS", (8, 800, 1600))
    assert change("negbin_glmm") < -DEVIATIONS * noise("negbin_glmm")
