import errno
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from api.examples import EXAMPLES, LINE, LINE_DATA, same

from pyjags_lite import ModelError, jags, load
from pyjags_lite.storage import archive, memory

SHORT = {"seed": 1, "n_iter": 600, "warn": False}


@pytest.fixture
def file(tmp_path):
    jags(LINE, LINE_DATA, ["a"], **SHORT).save(tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


def rewrite(file, change):
    texts, arrays = archive.read(file)
    archive.write(file, change(texts | arrays))


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_loaded_fit_is_the_fit(name, tmp_path):
    code, data, sampler = EXAMPLES[name]
    fit = jags(code, data, [], sampler=sampler, running=["a"], **SHORT)
    fit.save(tmp_path / "one")
    load(tmp_path / "one").save(tmp_path / "two")
    loaded = load(tmp_path / "two")
    assert repr(loaded) == repr(fit) and "_compiled" not in vars(loaded.model.ensemble.recipe)
    assert np.array_equal(loaded.log_likelihood().array, fit.log_likelihood().array)
    longer, expected = loaded.update(40), fit.update(40)
    assert same(longer, expected) and np.array_equal(longer.mean["a"], expected.mean["a"])
    assert longer.acceptance == expected.acceptance and same(loaded.model.sample(5), fit.model.sample(5))


def test_numpy_alone_opens_the_file(file):
    with np.load(file) as saved:
        assert saved["draws"].shape == (3, 300, 2) and saved["columns.txt"] == b"a\ndeviance"
        assert saved["model.bug"].decode() == LINE and np.array_equal(saved["data/y"], LINE_DATA["y"])
        assert json.loads(saved["model.json"])["format"] == 1


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("formats/*")), ids=lambda path: path.name)
def test_every_format_opens_and_carries_on(path):
    fit = load(path)
    assert fit.sims.names == ["deviance", "p"] and fit.sims.array.shape == (20, 2, 2) and fit.seed == 1
    assert fit.model.data == {"y": 7} and fit.mean["odds"] > 0
    np.testing.assert_allclose(fit.run.deviance(), fit.deviance)
    longer = fit.update(4000)
    assert np.array_equal(longer.sims.array[:20], fit.sims.array)
    assert abs(longer.mean["p"] - 8 / 22) < 4 * longer.summary["mcse"]["p"]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: (
            x | {name: x[name].replace('"version": "', '"version": "old ') for name in ("end.json", "start.json")}
        ),
        lambda x: {name: entry for name, entry in x.items() if "/tuning/mover" not in name},
        lambda x: {name: entry for name, entry in x.items() if "/tuning/" not in name},
        lambda x: {name: np.zeros(1) if name.endswith("standings") else entry for name, entry in x.items()},
    ],
)
def test_other_samplers_tuning_is_done_again(file, change):
    fit = load(file)
    rewrite(file, change)
    longer = load(file).update(2000)
    assert np.array_equal(longer.sims.array[:300], fit.sims.array) and longer.sims.array.shape[0] == 2300
    assert abs(longer.mean["a"] - LINE_DATA["y"].mean()) < 0.002 + 4 * longer.summary["mcse"]["a"]
    with pytest.raises(ModelError, match="cannot be repeated here"):
        longer.waic()


def test_generated_data_must_come_out_the_same(tmp_path):
    fit = jags("data { y ~ dnorm(0, 1) } model { y ~ dnorm(a, 1); a ~ dnorm(0, 1) }", **SHORT)
    fit.save(file := tmp_path / "fit")
    assert same(load(file).update(5), fit.update(5))
    rewrite(file, lambda x: x | {"generated/y": x["generated/y"] + 1})
    with pytest.raises(ModelError, match="no longer generates the y"):
        load(file).update(5)


def test_a_file_too_large_for_memory_stays_on_disk(file, monkeypatch):
    fit = load(file)
    monkeypatch.setattr(memory, "fits", lambda _: False)
    assert isinstance(load(file).run.record.values, np.memmap) and same(load(file), fit)
    flip_a_draw(file)
    with pytest.raises(ModelError, match="CRC"):
        load(file)


def test_nothing_is_overwritten_unasked(file):
    before, fit = file.read_bytes(), load(file).update(1)
    with pytest.raises(ModelError, match="overwrite=True"):
        fit.save(file)
    with pytest.raises(ModelError, match="folder"):
        fit.save(file.parent, overwrite=True)
    assert file.read_bytes() == before
    fit.save(file, overwrite=True)
    assert same(load(file), fit)


def test_a_full_disk_leaves_the_old_file(file, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelError, match="No space left"):
        load(file).save(file, overwrite=True)
    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]


def flip_a_draw(file):
    with zipfile.ZipFile(file) as opened, open(file, "r+b") as raw:
        raw.seek(opened.getinfo("draws.npy").header_offset + 1000)
        raw.write(b"wrong")


def add_a_pickle(file):
    with zipfile.ZipFile(file, "a") as opened, opened.open("data/z.npy", "w") as member:
        np.save(member, np.array([{}]))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: file.unlink(), "no saved fit"),
        (lambda file: file.write_text("a,b\n1,2\n"), "not a saved fit"),
        (lambda file: file.write_bytes(file.read_bytes()[:9000]), "damaged"),
        (flip_a_draw, "CRC"),
        (add_a_pickle, "Object arrays"),
        (lambda file: rewrite(file, lambda x: {"draws": x["draws"]}), "lacks 'model.json'"),
        (lambda file: rewrite(file, lambda x: x | {"draws": x["draws"][:, :5]}), "not of the size"),
        (lambda file: rewrite(file, lambda x: x | {"model.json": '{"format": 99}'}), "format 99"),
    ],
)
def test_a_bad_file_is_refused(file, damage, words):
    damage(file)
    with pytest.raises(ModelError, match=words):
        load(file)
