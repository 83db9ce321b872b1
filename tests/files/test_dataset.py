"""What `data=` accepts from Python, and how sources merge."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_equal
from scipy import sparse

from pyjags_lite.errors import ModelError, ModelWarning
from pyjags_lite.files import load_data

MASKED = np.ma.masked_array([1, 2], [False, True])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3, 3),
        (np.True_, 1),
        (None, nan),
        ([], []),
        (range(2), [0, 1]),
        ((1, None, pd.NA, Decimal("2.5"), np.int8(4)), [1, nan, nan, 2.5, 4]),
        ([[1, None], [True, 4]], [[1, nan], [1, 4]]),
        (MASKED, [1, nan]),
        ([MASKED, [3, np.ma.masked]], [[1, nan], [3, nan]]),
        (pd.Series([1, None], dtype="Int64", index=[5, 3]), [1, nan]),
        (pd.Series([True, None], dtype="boolean"), [1, nan]),
        (pd.DataFrame({"a": [1, 2, 3], "b": pd.array([4, None, 6])}), [[1, 4], [2, nan], [3, 6]]),
        (sparse.csr_array([[0, 2]]), [[0, 2]]),
    ],
)
def test_python_values(value, expected):
    array = load_data({"y": value}).arrays()["y"]
    assert (type(array), array.dtype, array.shape) == (np.ndarray, np.float64, np.shape(expected))
    assert_equal(array, expected)


def test_arrays_are_copies():
    given = np.zeros(2)
    assert not np.shares_memory(load_data({"y": given}).arrays()["y"], given)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([[1, 2], [3]], "ragged"),
        ([[[1], [2]], [[3], [4, 5]]], r"\[2,2\] has 2 values"),
        ([1, "two"], r"y\[2\] is 'two'"),
        ("3", "text"),
        (pd.Series([10, 20], dtype="category"), "categorical"),
        (pd.Series(pd.to_datetime(["2020-01-01"])), "dates"),
        ([1j], "complex"),
        ({1, 2}, "set"),
        ({"a": 1}, "dict"),
        ([10**400], "too large"),
    ],
)
def test_unusable_values_matter_only_when_read(value, words):
    assert list(load_data({"x": 1, "y": value}).arrays(["x"])) == ["x"]
    with pytest.raises(ModelError, match=words):
        load_data({"x": 1, "y": value}).arrays(["y"])


@pytest.mark.parametrize(
    "kind", [dict, pd.DataFrame, lambda columns: pd.DataFrame(columns, [7, 8, 9], dtype="category")]
)
def test_the_suggested_line_recodes(kind):
    data = kind({"g": ["b", None, "a"]})
    with pytest.raises(ModelError) as caught:
        load_data(data).arrays(["g"])
    exec(caught.value.hint.splitlines()[-1].strip(), {"data": data, "pd": pd, "np": np})
    assert_equal(load_data(data).arrays(["g"])["g"], [2, nan, 1])


def test_sources_merge(tmp_path):
    (tmp_path / "d.csv").write_text("y,note\n1,a\nNA,b\n")
    assert_equal(
        load_data([None, tmp_path / "d.csv", {"y": [1, nan], "n": 2}, {"n": [2]}]).arrays(), {"y": [1, nan], "n": 2}
    )
    with pytest.raises(ModelError, match=r"d\.csv and the data: y\[2\] is nan and 5"):
        load_data([str(tmp_path / "d.csv"), {"y": [1, 5]}]).arrays(["y"])
    assert load_data(None).arrays() == {}


@pytest.mark.parametrize("data", [3, [1, 2], np.ones(2), {1: 2}, pd.Series([1, 2])])
def test_data_need_names(data):
    with pytest.raises(ModelError, match="names"):
        load_data(data).arrays()


def test_unused_names_and_rng_settings():
    table = pd.DataFrame({"x": [1], "Y": [2], "note": ["a"]})
    dataset = load_data([table, {"m": 1, ".RNG.name": "base::Mersenne-Twister", ".RNG.seed": 7}])
    assert dataset.unused(["x", "y"]) == ["Y", "m"]
    assert (list(dataset.arrays()), dataset.seed) == (["x", "Y", "m"], 7)


def test_renaming():
    dataset = load_data({"a": 1, "b": 2, "c": 3})
    assert_equal(dataset.renamed({"a": "b", "b": "a", "y.i": "c"}).arrays(), {"a": 2, "b": 1, "y.i": 3})
    with pytest.raises(ModelError, match="no column d"):
        dataset.renamed({"y": "d"})


@pytest.mark.parametrize(
    ("labels", "codes", "values"),
    [
        (["s", None, "caf\u00e9", "cafe\u0301 "], {"caf\u00e9": 1, "s": 2}, [2, nan, 1, 1]),
        (pd.Categorical(["high", "low"], ["low", "high"]), {"low": 1, "high": 2}, [2, 1]),
        ([41, 5, nan, 41], {"5": 1, "41": 2}, [2, 1, nan, 2]),
    ],
)
def test_recoding(labels, codes, values):
    dataset, given = load_data({"g": labels}).recoded("g")
    assert given == codes
    assert_equal(load_data(dataset).arrays(["g"])["g"], values)


def test_recoding_points_out_lookalikes():
    with pytest.warns(ModelWarning, match="'North' and 'north'"):
        load_data({"g": ["north", "North"]}).recoded("g")
