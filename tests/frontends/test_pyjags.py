"""pyjags's interface: its arguments, and the layout of its arrays."""

import numpy as np
import pytest

from pyjags_lite import ConvergenceWarning, pyjags

CODE = """model {
  for (i in 1:2) { for (j in 1:3) { B[i, j] ~ dnorm(10 * i + j, 1); y[i, j] ~ dnorm(B[i, j], 1) } }
  gap[1] <- s; gap[3] <- 2 * s
  s ~ dexp(1)
}"""
PRIOR = 10 * np.arange(1, 3)[:, None] + np.arange(1, 4)
Y = np.ma.masked_array(PRIOR + 2, [[0, 0, 0], [0, 1, 0]])


@pytest.fixture
def model():
    return pyjags.Model(code=CODE, data={"y": Y}, chains=3, adapt=200, seed=1)


def test_draws_have_the_variables_shape_then_iterations_then_chains(model):
    samples = model.sample(4000, thin=2)
    shapes = {name: x.shape[:-2] for name, x in samples.items()}
    assert shapes == {"B": (2, 3), "y": (2, 3), "gap": (3,), "s": (1,)} and samples["s"].shape[1:] == (2000, 3)
    np.testing.assert_allclose(samples["B"].mean(axis=(2, 3)), PRIOR + ~Y.mask, atol=5 / 6000**0.5)
    assert samples["gap"].mask[:, 0, 0].tolist() == [False, True, False]
    np.testing.assert_array_equal(samples["gap"][2], 2 * samples["s"][0])
    assert model.iteration == 4200


def test_parts_means_and_further_draws(model):
    part = model.sample(10, ["B[2,2:3]"])
    assert model.sample_more(5, part)["B[2,2:3]"].shape == (2, 15, 3)
    assert model.sample(10, ["B"], monitor_type="mean")["B"].shape == (2, 3, 3)
    states = list(model.iter_sample(500, 200, ["gap"]))
    assert [x.samples["gap"].shape[1] for x in states] == [x.iteration for x in states] == [200, 400, 500]
    assert states[-1].ess["gap"] > 1000 and states[-1].rhat["gap"] < 1.02
    with pytest.warns(ConvergenceWarning, match="for s"):
        model.sample(20, ["s"], warn_convergence=True)


def test_arviz_takes_the_draws(model):
    arviz = pytest.importorskip("arviz")
    if not hasattr(arviz, "from_pyjags"):
        pytest.skip("ArviZ 1 has no from_pyjags")
    samples = model.sample(50, ["B[2,]", "s"])  # it takes no matrix, from pyjags either
    posterior = arviz.from_pyjags(samples).posterior
    assert posterior["s"].shape == (3, 50)
    np.testing.assert_array_equal(posterior["B[2,]"].values[2, :, 1], samples["B[2,]"][1, :, 2])


def test_the_parameters_start_another_model(model):
    parameters = model.parameters
    assert list(parameters[0]) == [".RNG.name", ".RNG.state", "B", "s", "y"]
    assert (parameters[0]["y"].mask == ~Y.mask).all() and not np.ma.is_masked(model.state[0]["y"])
    again = pyjags.Model(CODE.encode(), model.data, parameters, chains=3, adapt=0)
    np.testing.assert_array_equal(again.parameters[1]["B"][0], parameters[1]["B"][0])


def test_dic_has_a_penalty_for_each_observed_node(model):
    dic = pyjags.dic_samples(model, 3000)
    np.testing.assert_allclose(dic.penalty, [0.5] * 5, atol=0.08)
    np.testing.assert_allclose(dic.deviance, np.log(2 * np.pi) + 1.5, atol=0.1)
    assert not (dic - dic).delta.any()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({}, ValueError, "code= or as file="),
        ({"code": CODE, "data": {"z": 1}}, ValueError, "Unused data for variables: z"),
        ({"code": CODE, "init": [{}]}, ValueError, "a sequence of 4"),
        ({"code": CODE, "init": {".RNG.seed": 1}, "seed": 2}, ValueError, "both"),
        ({"code": CODE, "data": {"gap": [1, 2, 3]}}, pyjags.JagsError, "gap"),
        ({"file": "absent.bug"}, pyjags.JagsError, "no file absent.bug"),
    ],
)
def test_a_fault_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        pyjags.Model(**arguments)
