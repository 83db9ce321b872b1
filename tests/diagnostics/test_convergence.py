import tracemalloc
import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

from pyjags_lite import diagnostics as d

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz


def autoregression(rho, shape, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=shape), axis=1)


def chain_numbers(shape):
    return np.arange(shape[0])[:, None, None] + np.zeros(shape)


KINDS = {
    "independent": lambda shape: autoregression(0, shape),
    "slow": lambda shape: autoregression(0.95, shape),
    "antithetic": lambda shape: autoregression(-0.7, shape),
    "heavy tails": lambda shape: autoregression(0.5, shape) / autoregression(0.5, shape, 1),
    "shifted chains": lambda shape: autoregression(0.3, shape) + chain_numbers(shape),
    "scaled chains": lambda shape: autoregression(0.3, shape) * (1 + 3 * chain_numbers(shape)),
    "counts": lambda shape: np.round(autoregression(0.6, shape)),
    "binary": lambda shape: (autoregression(0.8, shape) > 0.3).astype(float),
}
SHAPES = [(3, 1000, 4), (4, 251, 4), (2, 20, 4), (3, 9, 4)]
REFERENCES = {
    d.rhat: lambda x: arviz.rhat(x, method="rank"),
    d.ess_bulk: lambda x: arviz.ess(x, method="bulk"),
    d.ess_tail: lambda x: arviz.ess(x, method="tail", prob=(0.05, 0.95)),
    d.ess_mean: lambda x: arviz.ess(x, method="mean"),
    d.mcse: lambda x: arviz.mcse(x, method="mean"),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_arviz(kind, shape):
    values = KINDS[kind](shape)
    for ours, theirs in REFERENCES.items():
        expected = [float(theirs(values[:, :, k])) for k in range(shape[2])]
        np.testing.assert_allclose(ours(values), expected, rtol=1e-8, err_msg=ours.__name__)


def test_verdict_equals_the_separate_figures_across_blocks():
    values = np.concatenate([make((3, 400, 20)) for make in KINDS.values()], axis=2)
    values[:, :, ::7] = 2.5
    before = values.copy()
    found = d.verdict(values)
    singly = [values[:, :, [k]] for k in range(values.shape[2])]
    np.testing.assert_allclose(found.rhat, [d.rhat(one)[0] for one in singly])
    np.testing.assert_allclose(found.ess, [np.minimum(d.ess_bulk(one), d.ess_tail(one))[0] for one in singly])
    np.testing.assert_allclose(found.ess, d.ess(values))
    np.testing.assert_array_equal(values, before)


GOOD = autoregression(0, (3, 1000, 1))
DRAW = np.arange(1000)[None, :, None]
FIRST_CHAIN = chain_numbers(GOOD.shape) == 0
CASES = {
    "independent": (GOOD, True),
    "one chain": (autoregression(0, (1, 2000, 1)), True),
    "one drifting chain": (GOOD[:1] + DRAW / 500, False),
    "constant": (np.full(GOOD.shape, 0.1), True),
    "stuck apart": (chain_numbers(GOOD.shape) / 10, False),
    "two stuck apart": (chain_numbers((2, 1000, 1)), False),
    "one of three stuck": (np.where(FIRST_CHAIN, 0, GOOD), False),
    "one rare event": (FIRST_CHAIN & (DRAW == 7), True),
    "one event in the dropped middle draw": ((FIRST_CHAIN & (DRAW == 499))[:, :999], True),
    "rare events": (GOOD > 2.5, True),
    "one long excursion": (FIRST_CHAIN & (DRAW < 80), False),
    "exactly half ones": (np.median(GOOD) < GOOD, True),
    "all NaN": (np.full(GOOD.shape, np.nan), True),
    "scattered NaN": (np.where(GOOD > 2, np.nan, GOOD), True),
    "one chain NaN": (np.where(FIRST_CHAIN, np.nan, GOOD), False),
    "mostly Inf": (np.where(GOOD > -0.5, np.inf, GOOD), True),
    "both infinities": (np.where(np.median(GOOD) < GOOD, np.inf, -np.inf), True),
    "no columns": (GOOD[:, :, :0], True),
    "no draws": (GOOD[:, :0], False),
    "one draw": (GOOD[:1, :1], False),
    "three draws": (GOOD[:, :3], False),
    "four draws": (GOOD[:, :4], False),
    "too few effective draws": (GOOD[:, :100], False),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", CASES)
def test_verdict_on_awkward_columns(case):
    values, converged = CASES[case]
    assert d.verdict(values).converged is converged
    assert all(statistic(values).shape == (values.shape[2],) for statistic in REFERENCES)


def test_constant_and_stuck_figures():
    constant, stuck = CASES["constant"][0], CASES["stuck apart"][0]
    assert np.isnan([d.rhat(constant), d.ess(constant), d.ess_mean(constant)]).all()
    assert d.mcse(constant) == 0
    assert d.rhat(stuck) == np.inf
    assert d.ess(stuck) < 10


@pytest.mark.parametrize("case", ["scattered NaN", "mostly Inf", "all NaN"])
def test_a_mean_that_is_not_finite_has_no_error(case):
    assert np.isnan([d.mcse(CASES[case][0]), d.ess_mean(CASES[case][0])]).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_does_not_matter(scale):
    np.testing.assert_allclose(d.mcse(GOOD * scale) / scale, d.mcse(GOOD))
    np.testing.assert_allclose(d.ess(GOOD * scale), d.ess(GOOD))


def test_worst_orders_the_judged_columns():
    slow = autoregression(0.97, GOOD.shape)
    found = d.verdict(np.concatenate([GOOD, slow, CASES["constant"][0], CASES["stuck apart"][0]], axis=2))
    assert found.worst().tolist() == [3, 1, 0]
    assert found.failing.tolist() == [False, True, False, True]
    assert (found.max_rhat, found.min_ess) == (np.inf, found.ess[3])


def test_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="chains, draws, columns"):
        d.rhat(GOOD[:, :, 0])


def test_memory_does_not_follow_the_columns():
    values = np.random.default_rng(0).random((3, 1000, 2000))
    tracemalloc.start()
    d.verdict(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * values.nbytes


def test_long_chains_have_the_effective_size_of_theory():
    assert d.ess_mean(autoregression(0.5, (2, 100_000, 1)))[0] == pytest.approx(200_000 / 3, rel=0.1)
