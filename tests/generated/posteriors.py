"""Compare two samples of one posterior in Monte Carlo standard errors."""

import numpy as np
from scipy.stats import rankdata

from pyjags_lite import Model
from pyjags_lite.diagnostics import mcse, rhat

LIMIT = 5.0
_WORST_ERROR = 0.07  # of the posterior standard deviation, so about 200 effective draws


def sampled(case, sampler, iterations, seed=1):
    """Draws of every stochastic node, by element, each (chains, draws)."""
    model = Model(case.text, case.data, seed=seed, n_jobs=1, n_chains=2, sampler=sampler)
    model.update(1200)
    sims = model.sample(iterations, case.unknowns).sims
    return dict(zip(sims.names, sims.array.transpose(2, 1, 0), strict=True))


def discrepancy(first, second):
    """The worst gap, with its element, in mean rank and spread of ranks; or None if either sample mixes too badly."""
    names = [name for name in first if name in second and max(np.ptp(first[name]), np.ptp(second[name])) > 1e-5]
    if not names:
        return None
    # JAGS writes six digits, so ties are made the same on both sides.
    tables = [np.stack([draws[name] for name in names], axis=2).round(5) for draws in (first, second)]
    if any(np.isnan(table).any() for table in tables):
        return np.inf, "a draw is NaN"
    both = np.concatenate(tables, axis=1)
    ranks = rankdata(both.reshape(-1, len(names)), axis=0).reshape(both.shape) / both[..., 0].size - 0.5
    statistics = np.concatenate([ranks, ranks**2], axis=2)
    spread, parts = statistics.std(axis=(0, 1)), np.split(statistics, [tables[0].shape[1]], axis=1)
    errors = [np.nan_to_num(mcse(part)) for part in parts]
    if any((error > _WORST_ERROR * spread + 1e-12).any() for error in errors) or any(
        (rhat(x) > 1.05).any() for x in tables
    ):
        return None
    # A rare value comes in runs that one sample may not have at all, so no error counts as less than this.
    least = 0.01 * spread + 1e-3
    gaps = abs(parts[0].mean(axis=(0, 1)) - parts[1].mean(axis=(0, 1))) / np.maximum(np.hypot(*errors), least)
    return float(gaps.max()), names[np.argmax(gaps) % len(names)]
