"""Fits that version 0.1.0 saved, of models that now mean something else. Each has ten draws of `m` in one chain."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pyjags_lite import ModelError, jags, load

EARLIER = Path(__file__).with_name("earlier")
REASONS = {
    "spare-column.npz": "column u with 4 values",
    "zero-divisor.npz": "divides by 0",
    "range.npz": r"1:a\+b is now read as in WinBUGS",
    "trunc.npz": r"trunc\(m\) now has WinBUGS's meaning",
    "dhyper.npz": "dhyper.* now has WinBUGS's meaning",
    "island.npz": "no longer held at 0",
    "checkpoint": r"trunc\(m\)",
}


@pytest.mark.parametrize("name", REASONS)
def test_the_draws_open_and_nothing_is_built_on_them(name, tmp_path):
    load(EARLIER / name).save(tmp_path / "again")
    for fit in (load(EARLIER / name), load(tmp_path / "again")):
        assert fit.sims.list["m"].shape == (10,) and "DIC" in repr(fit) and np.isfinite(fit.summary["mean"]).all()
        assert fit.model.state()[0]["m"] == fit.sims.list["m"][-1] and "y" in fit.model.data
        for action in (
            lambda x: x.update(5),
            lambda x: x.model.sample(5),
            lambda x: x.waic(),
            lambda x: x.predict("y"),
        ):
            with pytest.raises(ModelError, match=f"earlier version.*{REASONS[name]}"):
                action(fit)


def test_a_checkpoint_is_not_carried_on(tmp_path):
    old = load(folder := shutil.copytree(EARLIER / "checkpoint", tmp_path / "run"))
    with pytest.raises(ModelError, match=REASONS["checkpoint"]):
        jags(old.model.code, old.model.data, ["m"], n_iter=20, n_chains=1, dialect="winbugs", checkpoint=folder)
    assert np.array_equal(load(folder).sims.array, old.sims.array)


def test_a_fit_that_means_the_same_carries_on():
    assert load(EARLIER / "same-meaning.npz").update(5).sims.list["m"].shape == (15,)


def test_a_refit_has_todays_meaning_and_keeps_it(tmp_path):
    load(EARLIER / "trunc.npz").model.refit({}).sample(10, ["m"]).save(tmp_path / "new")
    assert load(tmp_path / "new").update(5).sims.list["m"].shape == (15,)
