"""Steps given in any order run as their elements depend on each other, by NumPy and by machine code."""

import numpy as np
import pytest

from pyjags_lite.expr import const, load
from pyjags_lite.kernels.emit import Kernel
from pyjags_lite.plates.interpret import interpret
from pyjags_lite.plates.order import CycleError, in_order, spread
from pyjags_lite.plates.space import Space
from pyjags_lite.plates.steps import Stage
from pyjags_lite.plates.tables import classify, groups


def tangle(seed):
    """A random graph in which node k is a sum over two earlier ones, at random addresses and in random stages."""
    rng, space = np.random.default_rng(seed), Space()
    size = rng.choice([4, 20, 150])
    cells, nodes = rng.permutation(space.allocate(size)), np.arange(2, size)
    parents = np.maximum(nodes - rng.integers(1, rng.choice([2, 4, size]) + 1, (2, size - 2)), 0)
    weights, space.values[cells[:2]] = rng.random(size - 2), (1.0, -2.0)
    stages = [
        Stage.storing(
            cells[rows + 2], load(cells[parents[0, rows]]) * const(weights[rows]) + load(cells[parents[1, rows]])
        )
        for rows in map(rng.permutation, groups(rng.integers(rng.integers(1, 5), size=size - 2)))
    ]
    return space, cells, parents, weights, stages


@pytest.mark.parametrize("seed", range(20))
def test_each_element_is_computed_after_its_parents(seed):
    space, cells, parents, weights, stages = tangle(seed)
    expected = [1.0, -2.0]
    for first, second, weight in zip(*parents, weights, strict=True):
        expected.append(expected[first] * weight + expected[second])
    program = in_order(stages, space.size)
    for run in (lambda state: interpret(program, state), Kernel(program).call):
        run(state := space.state())
        np.testing.assert_allclose(state[cells], expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_marks_spread_to_just_the_descendants_or_the_ancestors(seed):
    space, cells, parents, _, stages = tangle(seed)
    ancestors, start = [{0}, {1}], len(cells) // 2
    for k, (first, second) in enumerate(parents.T, 2):
        ancestors.append({k} | ancestors[first] | ancestors[second])
    for backwards, expected in ((True, ancestors[start]), (False, {k for k, x in enumerate(ancestors) if start in x})):
        spread(in_order(stages, space.size), marked := space.marks(int(cells[start])), backwards=backwards)
        assert set(np.flatnonzero(marked[cells])) == expected


def test_a_cycle_of_elements_is_refused():
    space = Space()
    cells = space.allocate(5)
    with pytest.raises(CycleError):
        in_order([Stage.storing(cells, load(np.roll(cells, 1)) + 1.0)], space.size)


@pytest.mark.parametrize("values", [[0, 1, 2], [0.5, -0.5, 1e300], [-(2**62), 0, 2**62]])
def test_rows_are_grouped_only_when_equal_in_every_column(values):
    table = np.random.default_rng(0).choice(values, (3, 60))
    which, first = classify(table, 60)
    np.testing.assert_array_equal(table[:, first[which]], table)
    assert len(first) == np.unique(table, axis=1).shape[1]
