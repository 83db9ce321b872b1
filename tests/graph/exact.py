"""Exact posterior moments by brute force, and the comparison of a run with them."""

import itertools
from typing import NamedTuple

import numpy as np

from pyjags_lite import Model, diagnostics


class Case(NamedTuple):
    """`moments` maps a saved element to its exact mean and mean square."""

    model: str
    data: dict
    moments: dict
    dialect: str = "auto"


def weighted(weights, **values):
    """From values on a grid. In a name, `x_1_2` stands for `x[1,2]`."""
    weights, moments = np.asarray(weights, dtype=float), {}
    for key, value in values.items():
        name, *indices = key.split("_")
        value, share = np.broadcast_arrays(value, weights)
        element = f"{name}[{','.join(indices)}]" if indices else name
        moments[element] = tuple(np.average(value**power, weights=share) for power in (1, 2))
    return moments


def normal(**mean_and_variance):
    return {
        k: v
        for name, (m, var) in mean_and_variance.items()
        for k, v in weighted([1, 1], **{name: m + np.sqrt(var) * np.array([-1, 1])}).items()
    }


def grid(*ranges, points=400):
    """Midpoints, an axis for each (low, high)."""
    return np.meshgrid(
        *(low + (high - low) * (np.arange(points) + 0.5) / points for low, high in ranges), indexing="ij"
    )


def counts(*sizes):
    """Every combination of whole numbers from 0 below each size, an array for each."""
    return np.array(list(itertools.product(*map(range, sizes)))).T


def check(case, sampler, iterations=6000):
    """Both moments within 5 Monte Carlo standard errors, from a run long enough for that to mean something."""
    model = Model(
        f"model {{ {case.model} }}", case.data, n_chains=2, seed=1, n_jobs=1, sampler=sampler, dialect=case.dialect
    )
    model.update(600)
    fit = model.sample(iterations, list(case.moments))
    for name, (mean, square) in case.moments.items():
        draws = fit.run.draws.values[:, :, [fit.sims.names.index(name)]]
        variance = square - mean**2
        if variance < 1e-12:
            np.testing.assert_allclose(draws, mean, atol=1e-9, err_msg=name)
            continue
        assert diagnostics.mcse(draws)[0] < 0.07 * np.sqrt(variance), f"{name} mixes too slowly"
        for found, wanted in ((draws, mean), ((draws - mean) ** 2, variance)):
            error = np.nan_to_num(diagnostics.mcse(found)[0])
            assert abs(found.mean() - wanted) <= 5 * error + 1e-9, f"{name}: {found.mean()} is not {wanted}"
