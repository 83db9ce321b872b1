"""A run made of NumPy draws: the exact posterior of a Poisson rate with exposures `x`."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from pyjags_lite.diagnostics import Targets
from pyjags_lite.draws import Draws, Saved
from pyjags_lite.results import Fit
from pyjags_lite.scoring.scores import Scores
from pyjags_lite.scoring.units import Units


def draws_of(**variables):
    """Draws of arrays shaped (chains, draws, *shape). Cells that are always NaN are not saved."""
    saved, columns = [], []
    for name, values in variables.items():
        flat = values.reshape(*values.shape[:2], np.prod(values.shape[2:], dtype=int), order="F")
        cells = np.flatnonzero(~np.isnan(flat).all(axis=(0, 1)))
        saved.append(Saved(name, values.shape[2:], cells))
        columns.append(flat[:, :, cells])
    return Draws(np.ascontiguousarray(np.concatenate(columns, axis=2), dtype=float), tuple(saved), 1001)


class FakeScoring:
    states, left_out, saves_deviance, indirect = [], [], True, dict

    def __init__(self, run):
        self.run = run

    def deviance(self):
        return self.run.deviance()

    def penalty(self):
        return 1.0

    def implied(self, name):
        return False

    def scores(self, conditional):
        whole, seen = self.run.log_likelihood(), ~np.isnan(self.run.y)
        units = Units(whole.variables, {"y": np.where(seen, np.cumsum(seen) - 1, -1)})
        return Scores(units, lambda: (part for part in np.array_split(whole.values, 3, axis=1) if part.shape[1]))

    def gathered(self, blocks, columns):
        return Draws(np.concatenate(list(blocks), axis=1), ())


@dataclass
class FakeRun:
    draws: Draws
    y: np.ndarray | None = None
    means: np.ndarray | None = None
    seed: int = 1
    model: object = None
    n_burnin: int = 1000
    divergences: int = 0
    invalid: dict = field(default_factory=dict)
    dead_ends: list = field(default_factory=list)
    cut_priors: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    running: dict = field(default_factory=dict)
    rates: dict = field(default_factory=dict)

    targets, gave_up = Targets(), ""

    def extend(self, n_iter, **_):
        values = self.draws.values
        return replace(self, draws=replace(self.draws, values=np.concatenate([values, values[:, :n_iter]], axis=1)))

    def deviance(self):
        return -2 * self.log_likelihood().values.sum(axis=2)

    def log_likelihood(self):
        return draws_of(y=self.y * np.log(self.means) - self.means - gammaln(self.y + 1))

    @cached_property
    def scoring(self):
        return FakeScoring(self)

    def replicates(self, names):
        return draws_of(y=np.random.default_rng(3).poisson(self.means) + 0 * self.y)

    def observed(self):
        return {} if self.y is None else {"y": self.y}

    def acceptance(self):
        return self.rates

    def save(self, path, overwrite=False):
        with open(path, "wb" if overwrite else "xb") as file:
            np.save(file, self.draws.values)


def fit_of(**variables):
    return Fit(FakeRun(draws_of(**variables)))


def exposures(count=32):
    return np.linspace(1, 9, count)


def counts(count=32):
    return np.random.default_rng(1).poisson(1.5 * exposures(count)).astype(float)


def poisson_fit(y=None, x=None, draws=1000, deviance=True):
    y = counts() if y is None else y
    x = exposures(len(y)) if x is None else x
    rate = np.random.default_rng(2).gamma(1 + np.nansum(y), 1 / (1 + x[~np.isnan(y)].sum()), (3, draws))
    means = rate[:, :, None] * x
    run = FakeRun(draws_of(mu=means, rate=rate), y, means)
    return Fit(replace(run, draws=draws_of(deviance=run.deviance(), mu=means, rate=rate)) if deviance else run)
