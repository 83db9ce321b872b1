"""Goodness of fit by a discrepancy between the data and what each draw expects (Gelman, Meng and Stern 1996)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..draws import Saved
from ..errors import ModelError
from ..scoring.scores import Observed
from .predictive import tail_shares
from .sims import shaped

Discrepancy = str | Callable[[np.ndarray, np.ndarray], Any]

NAMED = ("freeman-tukey", "chi-square", "deviance")


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit:
    """At each draw, the discrepancy of the `observed` data and of the `replicated` data. `name` says which it is."""

    name: str
    variable: str
    observed: np.ndarray
    replicated: np.ndarray

    @property
    def at_least(self) -> float:
        """The share of draws whose replicate is at least as discrepant as the data."""
        return tail_shares(self.replicated, self.observed)[0]

    @property
    def at_most(self) -> float:
        return tail_shares(self.replicated, self.observed)[1]

    @property
    def p_value(self) -> float:
        """The Bayesian p-value, which is `at_least`. Near 0, the data fit worse than the model says they should."""
        return self.at_least

    @property
    def c_hat(self) -> float:
        """The mean discrepancy of the data over that of the replicates: above 1 if the data are overdispersed.

        It is NaN for a discrepancy that can be negative, since a ratio then means nothing.
        """
        signed = min(self.observed.min(), self.replicated.min()) < -1e-9 * abs(self.replicated).max()
        return np.nan if signed or not self.replicated.any() else float(self.observed.mean() / self.replicated.mean())

    def __repr__(self) -> str:
        means = f"{self.observed.mean():.4g} for the data and {self.replicated.mean():.4g} for replicates"
        ratio = "" if np.isnan(self.c_hat) else f", c-hat {self.c_hat:.2f}"
        return f"Mean {self.name} of {self.variable}: {means}. Bayesian p-value {self.p_value:.3f}{ratio}."


def goodness_of_fit(variable: Observed, discrepancy: Discrepancy, thinned: bool = False) -> GoodnessOfFit:
    if not callable(discrepancy) and not (isinstance(discrepancy, str) and discrepancy in NAMED):
        choices = ", ".join(map(repr, NAMED))
        raise ModelError(f"The discrepancy must be {choices} or a function of (y, expected), not {discrepancy!r}.")
    if variable.censored:
        raise ModelError(
            f"{variable.name} cannot be compared with replicates, because the model does not say how its rows come to"
            " be censored.",
            hint="Its residuals allow for censoring.",
        )
    with np.errstate(all="ignore"):
        if callable(discrepancy):
            called = getattr(discrepancy, "__name__", "")
            name = called if called.isidentifier() else "discrepancy"
            values = variable.compared(_users(variable, discrepancy), False, thinned)
        elif discrepancy == "deviance":
            values, residual = variable.deviances(thinned)
            name = "residual deviance" if residual else "deviance"
        else:
            name, values = _summed(variable, discrepancy == "chi-square", thinned)
    if lost := np.count_nonzero(~np.isfinite(values).all(axis=1)):
        message = f"The {name} of {variable.name} is not finite in {lost:,} of {len(values):,} draws."
        hints = {"chi-square": "It needs a finite variance.", "freeman-tukey": "It needs values of 0 or more."}
        raise ModelError(message, hint=f"{hints.get(str(discrepancy), '')} Try another discrepancy.".strip())
    return GoodnessOfFit(name, variable.name, values[:, 0], values[:, 1])


def _summed(variable: Observed, pearson: bool, thinned: bool) -> tuple[str, np.ndarray]:
    """The sum of (y - mean)^2 / variance, or of (sqrt(y) - sqrt(mean))^2."""
    missing = np.isnan(variable.data)
    seen = np.flatnonzero(~missing) if missing.any() else slice(None)
    data = variable.data[seen]
    if not pearson and data.min() < 0:
        message = f"Freeman-Tukey takes square roots, and {variable.name} has negative values."
        raise ModelError(message, hint='Use "chi-square" or "deviance".')

    def measure(replicates: np.ndarray, mean: np.ndarray, variance: np.ndarray | None = None) -> np.ndarray:
        if variance is None:
            mean = np.sqrt(mean[:, seen])
            gaps = [np.sqrt(y) - mean for y in (data, replicates[:, seen])]
        else:
            # A value that is certain, such as no detection at an empty site, adds nothing.
            variance = variance[:, seen]
            scale = np.where(variance == 0, 0, np.sqrt(variance) / variance)  # NaN if it is infinite
            gaps = [(y - mean[:, seen]) * scale for y in (data, replicates[:, seen])]
        return np.column_stack([np.einsum("ij,ij->i", x, x) for x in gaps])

    return "chi-square" if pearson else "Freeman-Tukey discrepancy", variable.compared(measure, pearson, thinned)


def _users(variable: Observed, function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """The function gets arrays in the variable's shape, or vectors of the observed cells if it has gaps."""
    seen, saved = ~np.isnan(variable.data), Saved(variable.name, variable.shape, variable.cells)
    data = shaped(saved, variable.data)
    present = ~np.isnan(data)

    def arranged(values: np.ndarray) -> np.ndarray:
        return shaped(saved, values) if present.all() else shaped(saved, np.where(seen, values, np.nan))[:, present]

    def measure(replicates: np.ndarray, means: np.ndarray) -> np.ndarray:
        own = arranged(variable.data[None])[0]
        # Copies, since the function may change its arguments.
        pairs = zip(arranged(replicates), arranged(means), strict=True)
        return np.array([[np.sum(function(np.array(y), np.array(mean))) for y in (own, new)] for new, mean in pairs])

    return measure
