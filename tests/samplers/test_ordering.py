import numpy as np

from pyjags_lite.posterior.sparse import pattern


def test_a_lattice_is_factorised_with_less_fill_than_its_band():
    cells = np.arange(400).reshape(20, 20)
    pairs = np.hstack([[cells[1:].ravel(), cells[:-1].ravel()], [cells[:, 1:].ravel(), cells[:, :-1].ravel()]])
    assert len(pattern(400, pairs, 1e9).row) < 0.6 * 400 * 20
