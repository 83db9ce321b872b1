"""Posterior predictive checks: the data beside their replicates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ModelError, did_you_mean
from .selection import listed, not_saved

if TYPE_CHECKING:
    from .fit import Fit

Statistic = Callable[[np.ndarray], Any]


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """A statistic of the data and of each replicate, and the share of replicates `at_least` and `at_most` as large.

    Both shares count ties, and leave out replicates whose statistic is NaN.
    """

    observed: float
    replicated: np.ndarray = field(repr=False)
    at_least: float
    at_most: float


def observations(fit: Fit, name: str) -> np.ndarray:
    if name not in fit.observed:
        hint = did_you_mean(name, fit.observed) or f"This model observes: {listed(fit.observed) or 'nothing'}."
        raise ModelError(f"{name} is not an observed variable.", hint=hint)
    return np.asarray(fit.observed[name])


def paired(fit: Fit, name: str, yrep: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The data and their replicates: in the variable's shape, or as the vector of observed cells if it has gaps."""
    data = observations(fit, name)
    if yrep is not None and yrep not in fit.sims.list:
        raise not_saved(yrep, fit.sims.list)
    replicates = fit.predict(name) if yrep is None else fit.sims.list[yrep]
    if replicates.shape[1:] != data.shape:
        raise ModelError(f"{yrep} has shape {replicates.shape[1:]}, so cannot replicate {name} of shape {data.shape}.")
    present = ~np.isnan(data)
    return (data, replicates) if present.all() else (data[present], replicates[:, present])


def predictive_check(fit: Fit, name: str, stat: Statistic, yrep: str | None) -> PredictiveCheck:
    data, replicates = paired(fit, name, yrep)
    # Copies, since a statistic may sort or centre its argument in place.
    observed = stat(np.array(data))
    if np.ndim(observed) or np.isnan(observed):
        raise ModelError(f"The statistic of {name} must be one number, not {np.array2string(np.asarray(observed))}.")
    replicated = np.array([stat(np.array(replicate)) for replicate in replicates], dtype=float)
    defined = replicated[~np.isnan(replicated)]
    if not len(defined):
        raise ModelError(f"The statistic is NaN for every replicate of {name}.")
    return PredictiveCheck(float(observed), replicated, *tail_shares(defined, observed))


def tail_shares(replicated: np.ndarray, observed: Any) -> list[float]:
    """The shares of replicates at least and at most as large as what was observed."""
    # The order of a sum must not decide a tie.
    tied = np.isclose(replicated, observed, rtol=1e-12, atol=0)
    return [float(np.mean(tied | beyond)) for beyond in (replicated > observed, replicated < observed)]
