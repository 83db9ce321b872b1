"""The shortcuts past SciPy's special functions give what those do."""

import numpy as np
import pytest
import scipy.special

from pyjags_lite.expr import special

SIZES = np.concatenate([np.geomspace(1e-300, 1e306, 150), np.linspace(0, 40, 401), [700, 720, 1 - 1e-12, np.inf]])
POINTS = np.concatenate([SIZES, -SIZES, [np.nan]])


@pytest.mark.parametrize("name", special.SHORTCUTS)
def test_a_shortcut_agrees_with_scipy(name):
    ours, expected = special.function(name), getattr(scipy.special, name)(POINTS)
    slack = 1e-14 if name == "gammaln" else 1e-300  # it has zeros away from 0
    np.testing.assert_allclose([ours(x) for x in POINTS], expected, rtol=3e-13, atol=slack)
    assert ours(np.full((2, 3), 0.25)).shape == (2, 3)


def test_many_numbers_go_to_scipy(monkeypatch):
    monkeypatch.setitem(special.SHORTCUTS, "gammaln", (lambda _: -1.0, 0.0))
    assert (special.gammaln(np.ones(special.FEW)) == -1).all()
    assert (special.gammaln(np.ones(special.FEW + 1)) == 0).all()


def test_the_formulas_agree_with_scipy():
    np.testing.assert_allclose(special.expit(POINTS), scipy.special.expit(POINTS), rtol=1e-15, atol=1e-300)
    for x in (0.0, 2.0):
        np.testing.assert_allclose(special.xlogy(x, SIZES), scipy.special.xlogy(x, SIZES), rtol=1e-15)
