"""Initial values as people give them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyjags_lite import Model, ModelError

MODEL = "model { m ~ dnorm(0, 1); y ~ dnorm(m, 1) }"


@pytest.mark.parametrize(
    "text",
    [
        '[{"m": -2}, {"m": 3}]',
        '{"inits": [{"m": [-2]}, {"m": [3]}]}',
        '{"chain1": {"m": -2}, "chain2": {"m": 3}}',
        "list(list(m = -2), list(m = 3))",
        "list(one = list(m = -2), two = list(m = 3))",
        "Chain 1\nlist(m = -2)\nChain 2\nlist(m = 3)",
        'start <- list(list(m = -2, .RNG.name = "base::Super-Duper"),\n  list(m = 3)) # two chains',
        "a <- list(m = -2)\nb <- list(m = 3)",
    ],
)
def test_one_file_lists_the_chains(tmp_path, text):
    (path := tmp_path / "start.txt").write_text(text)
    assert [state["m"] for state in Model(MODEL, {"y": 1}, path, 2).state()] == [-2, 3]
    with pytest.raises(ModelError, match=r"start\.txt has 2 sets of initial values, and n_chains is 4"):
        Model(MODEL, {"y": 1}, path, 4)


def test_a_document_lists_the_chains():
    with pytest.warns(Warning, match="initial values from"):
        model = Model(f"{MODEL}\nlist(y = 1)\nlist(list(m = -2), list(m = 3))", n_chains=2)
    assert [state["m"] for state in model.state()] == [-2, 3]


@pytest.mark.parametrize(
    ("prior", "num", "given", "start"),
    [
        ("car.normal(adj[], w[], num[], 1)", [1, 2, 1], [1, 2, 6], [-2, -1, 3]),
        ("car.l1(adj[], w[], num[], 1)", [1, 2, 1], [1, 1, 1], [0, 0, 0]),
        ("car.normal(adj[], w[], num[], 1)", [1, 2, 1], [1, 2, np.nan], [1, 2, -3]),
        ("car.normal(adj[], w[], num[], 1)", [1, 2, 1, 0], [1, 2, 6, 5], [-2, -1, 3]),
        ("dcar_normal(adj[], w[], num[], 1, zero_mean = 1)", [1, 2, 1], [1, 2, 6], [-2, -1, 3]),
        ("dcar_normal(adj[], w[], num[], 1)", [1, 2, 1], [1, 2, 6], [1, 2, 6]),
    ],
)
def test_a_map_that_must_sum_to_zero_is_centred(prior, num, given, start):
    code = f"model {{ s[1:n] ~ {prior}\n for (i in 1:n) {{ y[i] ~ dnorm(s[i], 1) }} }}"
    data = {"adj": [2, 1, 3, 2], "w": [1] * 4, "num": num, "n": len(num), "y": [0] * len(num)}
    assert_allclose(Model(code, data, {"s": given}, 1).state()[0]["s"][:3], start, atol=1e-9)


def test_each_variable_of_a_multivariate_map_is_centred():
    code = """model { s[1:2, 1:3] ~ mv.car(adj[], w[], num[], P[, ])
        for (k in 1:2) { for (i in 1:3) { y[k, i] ~ dnorm(s[k, i], 1) } } }"""
    data = {"adj": [2, 1, 3, 2], "w": [1] * 4, "num": [1, 2, 1], "P": np.eye(2), "y": np.zeros((2, 3))}
    assert_allclose(Model(code, data, {"s": [[1, 2, 6], [0, 0, 3]]}, 1).state()[0]["s"], [[-2, -1, 3], [-1, -1, 2]])
