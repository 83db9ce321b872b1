"""Every primitive: machine code against NumPy, derivatives against differences, and ranges against values."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyjags_lite.library
import pyjags_lite.samplers.counts.families  # noqa: F401  (both declare further primitives)
from pyjags_lite.expr import HUGE, PRIMITIVES, TINY, apply, const, evaluate, load
from pyjags_lite.kernels.emit import compile_program, compile_rows
from pyjags_lite.plates.steps import Stage

EDGES = [0, np.inf, -np.inf, np.nan]
ORDINARY = [-30.3, -2.5, -1, -0.6, -0.02, -1e-9, 1e-9, 0.02, 0.45, 1, 1.7, 3, 9.2, 30.3]
EXTREME = [-1e100, -700, 1e-100, 700, 1e100]
SMOOTH = [-2.3, -0.6, 0.07, 0.45, 1.7, 9.2]
RANGES = [
    (-np.inf, np.inf),
    (-HUGE, HUGE),
    (0, np.inf),
    (TINY, HUGE),
    (0, 1),
    (-3, -0.5),
    (-2, 5),
    (1.5, 4),
    (-np.inf, 0),
]

TWO = "add sub mul div pow times lt le and or eq max min logaddexp log_rising lbeta digamma_gap refined"
TWO += " gammaincinv gammainccinv log_gamma_below log_gamma_above kve"
THREE = "where branch betaincinv betainccinv noncentral_t_below nctdtrit log_beta_below"
ARITY = dict.fromkeys(TWO.split(), 2) | dict.fromkeys(THREE.split(), 3)
PIECES = ("_series", "stirling", "stirling_slope", "log1p_unit")  # valid only inside the primitives that use them
SERIES = 20_000  # the cost from which a primitive is a series or a search, tested through its distribution
NAMES = [n for n, p in PRIMITIVES.items() if not p.random and not n.endswith(PIECES) and p.cost < SERIES]
ASSUMPTIONS = {"moderate"}  # its interval is what its caller takes for granted
CONSTANT = {"held"}  # its purpose is to have no slope
POSITIVE_ONLY = {"digamma", "digamma_gap"}  # the slopes of lgamma, which is undefined elsewhere


def _grid(name, values):
    values = [x for x in values if name not in POSITIVE_ONLY or not x <= 0]
    return np.array(list(itertools.product(values, repeat=ARITY.get(name, 1))), dtype=float).T


def _numpy(name, arguments):
    with np.errstate(all="ignore"):
        return np.asarray(PRIMITIVES[name].numpy(*arguments), dtype=float)


def _loaded(arguments):
    """A state that holds the arguments, their addresses, and room for a result."""
    addresses = 2 + np.arange((len(arguments) + 1) * arguments.shape[1]).reshape(len(arguments) + 1, -1)
    state = np.concatenate([[np.nan, 0], arguments.ravel(), np.zeros(arguments.shape[1] + 16)])
    return state, addresses[:-1], addresses[-1]


@pytest.mark.parametrize("lanes", ["scalar", "vector"])
@pytest.mark.parametrize("name", NAMES)
def test_machine_code_agrees_with_numpy(name, lanes):
    slow = PRIMITIVES[name].cost >= 1000 and name in ARITY
    arguments = _grid(name, EDGES + (SMOOTH if slow else ORDINARY + EXTREME))
    state, inputs, output = _loaded(arguments)
    stage = Stage.storing(output, apply(name, *map(load, inputs)))
    if lanes == "scalar":
        compile_rows(stage, 1)(state, None, 0, stage.rows)
    else:
        compile_program([stage])(state)
    assert_allclose(
        state[output],
        _numpy(name, arguments),
        rtol=1e-12,
        atol=1e-14 if "gamma" in name or name in ("log_rising", "lbeta") else 1e-300,
    )


@pytest.mark.parametrize("name", [name for name in NAMES if PRIMITIVES[name].partials and name not in CONSTANT])
def test_partials_agree_with_differences(name):
    arguments = _grid(name, SMOOTH)
    arguments *= 1 + 0.01 * np.arange(len(arguments))[:, None]  # off the ties of max and min
    state, inputs, _ = _loaded(arguments)
    loads = [load(addresses) for addresses in inputs]
    slopes = PRIMITIVES[name].partials(apply(name, *loads), *loads)
    for k, slope in enumerate(evaluate([const(x) for x in slopes], state, arguments.shape[1])):
        step = 1e-6 * (np.arange(len(arguments)) == k)[:, None]
        expected = (_numpy(name, arguments + step) - _numpy(name, arguments - step)) / 2e-6
        defined = np.isfinite(expected)
        assert defined.any()
        assert_allclose(slope[defined], expected[defined], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["log_gamma_below", "log_gamma_above", "log_beta_below"])
def test_a_tail_area_has_the_right_slope_at_every_scale(name):
    points = 10.0 ** np.arange(-40, 7)
    shapes = [np.full(len(points), shape) for shape in (0.01, 3.0)[: ARITY[name] - 1]]
    state, inputs, _ = _loaded(np.array([*shapes, points]))
    loads = [load(addresses) for addresses in inputs]
    (slope,) = evaluate([PRIMITIVES[name].partials(apply(name, *loads), *loads)[-1]], state, len(points))
    above, below = (_numpy(name, [*shapes, points * np.exp(step)]) for step in (1e-4, -1e-4))
    assert_allclose(slope * points, (above - below) / 2e-4, rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("name", [name for name in NAMES if PRIMITIVES[name].cost < 1000 and name not in ASSUMPTIONS])
def test_intervals_and_simplifications_hold(name):
    """A finite interval promises a number. Overflow and underflow are outside the promise, so values are modest."""
    values = np.array([*ORDINARY, *EDGES[:3], -3, -0.5, -2, 5, 1.5, 4])
    for whole in (False, True):
        for ranges in itertools.product(RANGES[:: 1 + (ARITY.get(name) == 3)], repeat=ARITY.get(name, 1)):
            allowed = (values == np.floor(values)) | (not whole)
            choices = [values[allowed & (values >= low) & (values <= high)] for low, high in ranges]
            arguments = np.array(list(itertools.product(*choices))).T
            state, inputs, _ = _loaded(arguments)
            result = apply(name, *(load(at, each, whole) for at, each in zip(inputs, ranges, strict=True)))
            exact = _numpy(name, arguments)
            defined = ~np.isnan(exact)
            found = evaluate([result], state, len(exact))[0]
            assert_allclose(found[defined], exact[defined], rtol=1e-14, err_msg=str(ranges))
            lowest, highest = (0 if abs(end) < 1e-300 else end for end in (result.lower, result.upper))
            assert ((exact[defined] >= lowest) & (exact[defined] <= highest)).all(), ranges
            assert defined.all() or not result.finite, ranges
            assert not result.whole or (exact == np.floor(exact))[defined].all(), ranges


@pytest.mark.parametrize("name", [n for n, p in PRIMITIVES.items() if p.random])
def test_draws_are_undefined_for_bad_parameters(name):
    arity = {"random_gamma": 1, "random_poisson": 1, "random_beta": 2, "random_binomial": 2}.get(name, 0)
    values = [*EDGES, -1, 0.3, 5]
    arguments = np.array(list(itertools.product(values, repeat=arity)) * 3, dtype=float).T.reshape(arity, 3 * 7**arity)
    state, inputs, output = _loaded(arguments)
    draw = apply(name, *map(load, inputs))
    expected = evaluate([draw], state, len(output), np.random.default_rng(0))[0]
    compile_program([Stage.storing(output, draw)])(state, np.random.default_rng(0))
    invalid = ~((arguments >= 0) & np.isfinite(arguments)).all(axis=0)
    assert np.isnan(expected[invalid]).all()
    assert_array_equal(np.isnan(state[output]), np.isnan(expected))
