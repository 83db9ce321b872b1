"""Machine code, shortened sums and gradients, at the row counts where vector loops have their edges."""

import numpy as np
import pytest

from pyjags_lite.expr import (
    const,
    evaluate,
    exp,
    expm1,
    ilogit,
    lgamma,
    load,
    log,
    log1p,
    maximum,
    phi,
    sqrt,
    times,
    walk,
)
from pyjags_lite.expr.node import rewrite
from pyjags_lite.expr.rewrites import stabilise
from pyjags_lite.kernels.cost import LANES, lanes_for
from pyjags_lite.kernels.emit import Kernel
from pyjags_lite.kernels.gradient import with_gradient
from pyjags_lite.kernels.lookup import tabulated
from pyjags_lite.kernels.terms import shorten
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.plates.space import Space
from pyjags_lite.plates.steps import GRADIENT, VALUE, Output, Stage

ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 95, 96, 97, 103]


def filled(count, seed=0):
    space, rng = Space(), np.random.default_rng(seed)
    cells = space.allocate(count)
    space.values[cells] = rng.normal(size=count)
    space.bound(cells, -50.0, 50.0, False)
    return space, cells, rng


@pytest.mark.parametrize("rows", ROWS)
def test_machine_code_writes_what_numpy_does_and_nothing_else(rows):
    space, cells, rng = filled(5 * rows)
    source, neighbours, scattered, added, choices = cells.reshape(5, rows)
    space.values[choices] = rng.choice([0, 1, rows - 1, rows, -1, 0.5, np.nan, 1e300], rows)
    value = exp(load(rng.choice(source, rows))) * const(rng.normal(size=rows)) + load(source[0])
    program = [
        Stage.storing(neighbours, value),
        Stage.storing(rng.permutation(scattered), space.pick(source, load(choices), 0, rows)),
        Stage(rows, (Output(load(rng.choice(added, rows)), load(neighbours), add=True),)),
        Stage.summing(rows, load(added) * value),
    ]
    expected, found = space.state(), space.state()
    assert Kernel(program).call(found) == pytest.approx(interpret(program, expected), rel=1e-12)
    np.testing.assert_allclose(found[2:], expected[2:], rtol=1e-12)


def test_a_short_stage_takes_vectors_only_for_its_arithmetic():
    _, cells, rng = filled(200)

    def lanes(rows, formula):
        return lanes_for(Stage.summing(rows, formula(*(load(rng.choice(cells, rows)) for _ in range(2)))), rows)

    assert lanes(2, lambda a, b: exp(a + b)) == lanes(8, lambda a, b: a + b) == 1
    assert lanes(8, lambda a, b: exp(a + b)) == lanes(40, lambda a, b: a + b) == LANES


# Addresses that are mostly neighbours or mostly repeated take other code, as does a stage long enough for threads.
PATTERNS = {
    "neighbours": lambda rows: np.arange(rows) % 61,
    "repeated": lambda rows: np.arange(rows) // 61,
    "falling": lambda rows: np.arange(rows)[::-1] // 3,
}


@pytest.mark.parametrize("rows", [301, 200_003])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_regular_addresses_are_read_and_added_to_rightly(pattern, rows):
    space, cells, rng = filled(2 * rows)
    (source, added), at = cells.reshape(2, rows), PATTERNS[pattern](rows)
    value = load(source[at]) * const(rng.normal(size=rows))
    outputs = Output(load(added[at]), value, add=True), Output(load(added[-1]), value * value, add=True)
    program = [Stage(rows, outputs), Stage.summing(rows, value * load(added[at]))]
    expected, found = space.state(), space.state()
    assert Kernel(program).call(found) == pytest.approx(interpret(program, expected), rel=1e-10)
    np.testing.assert_allclose(found[2:], expected[2:], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("rows", ROWS)
def test_gradient_equals_differences(rows):
    space, cells, rng = filled(4)
    middle, shared = space.allocate(rows), exp(space.load(cells[0]))
    program = [
        Stage.storing(middle, space.load(rng.choice(cells, rows)) * const(rng.normal(size=rows)) + shared),
        Stage.summing(rows, ilogit(load(middle[::-1])) * shared + load(middle) * load(middle[0])),
    ]
    both, gradient = with_gradient(space, program, cells)
    state, steps = space.state(), np.zeros((4, len(space.state())))
    steps[np.arange(4), cells] = 1e-6
    expected = [(interpret(program, state + step) - interpret(program, state - step)) / 2e-6 for step in steps]
    assert Kernel(both).call(state, None, VALUE | GRADIENT) == pytest.approx(interpret(program, space.state()))
    np.testing.assert_allclose(state[gradient], expected, rtol=1e-6, atol=1e-6)


def test_a_long_stage_notes_its_slopes_and_computes_no_exponential_twice():
    space, cells, rng = filled(4)
    rows, shared = 4001, exp(space.load(cells[0]))
    (stored, added), x = space.allocate(2 * rows).reshape(2, rows), const(rng.normal(size=rows))
    one, other = (space.load(rng.choice(cells, rows)) for _ in range(2))
    outputs = Output(load(stored), exp(one * x) / shared), Output(load(added[0]), ilogit(one + x) * ilogit(other), True)
    program = [
        Stage.storing(added, 0.0),
        Stage(rows, (*outputs, Output(load(added[1:2].repeat(rows)), other * x, True))),
        Stage.summing(rows, load(stored) * x + load(added) * load(added) / rows),
    ]
    both, gradient = with_gradient(space, program, cells)
    nodes = [walk(out.value for out in stage.outputs) for stage in both]
    assert sum(any(node.varies and node.op in ("exp", "ilogit") for node in each) for each in nodes) == 1
    state, steps = space.state(), np.zeros((4, len(space.state())))
    steps[np.arange(4), cells] = 1e-6
    expected = [(interpret(program, state + step) - interpret(program, state - step)) / 2e-6 for step in steps]
    Kernel(both).call(state, None, GRADIENT)
    np.testing.assert_allclose(state[gradient], expected, rtol=1e-6)


def residual(b, x, y):
    return y - b[0] - b[1] * x


# Sums over 200 rows, of unknowns b and of data x and y; and the most rows that they should need.
SUMS = {
    "squares": (lambda b, x, y: -0.5 * exp(b[2]) * residual(b, x, y) * residual(b, x, y), 4),
    "weighted squares": (lambda b, x, y: abs(y) * residual(b, x, y) * residual(b, x, y), 4),
    "weights of both signs": (lambda b, x, y: y * residual(b, x, y) * residual(b, x, y), 200),
    "two different forms": (lambda b, x, y: residual(b, x, y) * residual(b[1:], y, x), 12),
    "equal columns": (lambda b, x, y: residual(b, x, x) * residual(b, x, x), 4),
    "far from zero": (lambda b, x, y: residual(b, x, y + 1e6) * residual(b, x, y + 1e6), 4),
    "repeated rows": (lambda b, x, y: y * log(ilogit(b[0] * (x > 0.0))), 4),
    "zero weights on minus infinity": (lambda b, x, y: times(x > 0.0, log(exp(b[0]) * (x > 0.0))), 2),
}


@pytest.mark.parametrize("name", SUMS)
def test_shortened_sum_keeps_its_value(name):
    space, cells, rng = filled(3)
    formula, most = SUMS[name]
    value = formula([space.load(int(k)) for k in cells], *map(const, rng.normal(size=(2, 200))))
    terms = shorten(200, value)
    assert sum(term.rows for term in terms) <= most
    expected = interpret([Stage.summing(200, value)], space.state())
    assert interpret([term.stage for term in terms], space.state()) == pytest.approx(expected, rel=1e-11)


# An expression, a point at which it is useless as written, and its true value there.
UNSTABLE = [
    (lambda x: exp(x) / (1.0 + exp(x)), 800.0, 1.0),
    (lambda x: log(1.0 / (1.0 + exp(-x))), -800.0, -800.0),
    (lambda x: log(1.0 - ilogit(x)), 50.0, -50.0),
    (lambda x: log1p(-phi(x)), 10.0, -53.23128515051247),
    (lambda x: log(1.0 - (1.0 - exp(-exp(x)))), 5.0, -np.exp(5.0)),
    (lambda x: log(1.0 + exp(x)), 800.0, 800.0),
    (lambda x: log(1.0 + expm1(x)), -50.0, -50.0),
    (lambda x: log(sqrt(exp(x)) * exp(x)), 600.0, 900.0),
    (lambda x: log(maximum(exp(x), 2.0)), 800.0, 800.0),
]


@pytest.mark.parametrize(("formula", "far", "expected"), UNSTABLE)
def test_stable_form_is_equal_nearby_and_right_far_out(formula, far, expected):
    space, (cell,), _ = filled(1)
    written = formula(load(int(cell), (-1e3, 1e3)))

    def at(value, x):
        space.values[cell] = x
        return interpret([Stage.summing(1, value)], space.state())

    stable = rewrite(written, stabilise)
    assert [at(stable, x) for x in (-1.5, 0.2, 1.0)] == pytest.approx([at(written, x) for x in (-1.5, 0.2, 1.0)])
    assert at(stable, far) == pytest.approx(expected)


def test_a_table_stands_in_for_a_function_of_few_values_and_for_no_other():
    space, reals, _ = filled(5)
    counts, data = space.allocate(5), space.allocate(4)
    space.values[counts] = [0, 1, 2, 3, 4]
    space.bound(counts, 0, 4, True)
    space.fix(data, np.array([0.0, 0.25, -1.0, 2.0]))
    count = space.load(counts)
    few = log(space.pick(data, count, 0, 4)) + lgamma(5.0 - count)
    assert not {"log", "lgamma"} & {node.op for node in walk([tabulated(space, few)])}
    found, expected = evaluate([tabulated(space, few), few], space.state(), 5)
    np.testing.assert_array_equal(found, expected)
    for many in (exp(space.load(reals)), exp(count * const(np.arange(5.0))), log(space.pick(reals, count, 0, 5))):
        assert tabulated(space, many) is many
