"""Tests are dropped from a density on the word of these intervals, so no value may ever leave its own."""

import numpy as np
import pytest

from pyjags_lite.expr import HUGE, PRIMITIVES, TINY, apply, evaluate, load

RANGES = [(-HUGE, HUGE), (TINY, HUGE), (0.0, HUGE), (-HUGE, -TINY), (TINY, 1.0), (0.0, 1.0), (-1.0, 0.0), (-2.0, 3.0),
          (0.5, 4.0), (-3.0, -0.5), (1.0, HUGE)]  # fmt: skip
ARITIES = dict.fromkeys(["add", "sub", "mul", "times", "div", "pow", "max", "min", "lt", "le", "eq"], 2)
ARITIES |= dict.fromkeys(
    ["neg", "abs", "floor", "sqrt", "exp", "log", "log1p", "expm1", "ilogit", "softplus", "phi"], 1
)
ARITIES |= {"log_phi": 1, "lgamma": 1}


@pytest.mark.parametrize("op", ARITIES)
def test_values_stay_inside_their_interval(op):
    rng, points = np.random.default_rng(0), np.array([-30, -3, -2, -1, -0.5, -1e-9, 0, 1e-9, 0.5, 1, 1.46, 3, 4, 30])
    for ranges in ([RANGES[k] for k in index] for index in np.ndindex(*[len(RANGES)] * ARITIES[op])):
        columns = [rng.choice(points[(points >= low) & (points <= high)], 200) for low, high in ranges]
        node = apply(op, *(load(200 * k + np.arange(200), ends) for k, ends in enumerate(ranges)))
        with np.errstate(all="ignore"):
            expected = np.asarray(PRIMITIVES[op].numpy(*columns), float)
        np.testing.assert_array_equal(
            evaluate([node], np.concatenate(columns), 200)[0], expected, f"simplified {ranges}"
        )
        # A positive number may underflow to 0.
        outside = (expected < (0.0 if node.lower == TINY else node.lower)) | (expected > node.upper)
        assert not outside.any(), f"{op} of {ranges} reaches {expected[outside][0]}"
