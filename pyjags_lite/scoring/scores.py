"""A pointwise log-likelihood, as the information criteria get it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..draws import Draws, Saved
from .units import Units


@dataclass(frozen=True, eq=False)
class Scores:
    """`blocks()` gives arrays shaped (chains, a few draws, rows of `units`), which keeps memory small."""

    units: Units
    blocks: Callable[[], Iterator[np.ndarray]]


class Tails(NamedTuple):
    """In a variable's shape: the predictive probability of a value `below`, `at` and `above` what was seen."""

    below: np.ndarray
    at: np.ndarray
    above: np.ndarray
    expected: np.ndarray


class Observed(Protocol):
    """One observed variable. `data` are the values at its `cells`, and `counts` says whether they must be whole."""

    name: str
    shape: tuple[int, ...]
    cells: np.ndarray
    data: np.ndarray
    counts: bool
    censored: bool

    @property
    def at_hand(self) -> bool:
        """Whether the draws of its parents were saved, or the run is quick to repeat."""

    def compared(self, measure: Callable[..., np.ndarray], variance: bool, thinned: bool) -> np.ndarray:
        """A row for each draw, from `measure(replicates, means)` on blocks of draws, and the variances too if asked.

        If `thinned`, large data get only a few hundred of the draws.
        """

    def deviances(self, thinned: bool) -> tuple[np.ndarray, bool]:
        """For each draw, that of the data and of a replicate; and whether they are from the saturated model."""

    def tails(self) -> Tails: ...


@dataclass(frozen=True, eq=False)
class PlugIn:
    """For each observed node, its deviance: the `mean`, that at the `estimate`, and the mean in the `saturated` model.

    `signs` say on which side of its fitted value each lies, and `points` how many free numbers it holds.
    """

    variables: tuple[Saved, ...]
    mean: np.ndarray
    estimate: np.ndarray
    saturated: np.ndarray
    signs: np.ndarray
    points: np.ndarray


@dataclass(frozen=True, repr=False)
class Evidence:
    """The `log` of a marginal likelihood, with its Monte Carlo standard error `se`.

    `log_constraint` is the log of the prior probability of the model's constraints, which has been divided out.
    """

    log: float
    se: float
    log_constraint: float = 0.0
    warning: str = ""

    def __repr__(self) -> str:
        return f"Log marginal likelihood {self.log:.3f}, with standard error {self.se:.3f}.\n{self.warning}".strip()


class Scoring(Protocol):
    """How well each draw of a run fits the observations. A censored one counts by the probability of its interval."""

    @property
    def states(self) -> list[str]:
        """The variables that hold latent discrete states."""

    @property
    def left_out(self) -> list[str]:
        """The variables with data whose probability, given the states, has no formula."""

    @property
    def saves_deviance(self) -> bool:
        """Whether a column of draws called deviance is this deviance."""

    def deviance(self) -> np.ndarray:
        """Given the states, shaped (chains, draws)."""

    def penalty(self) -> float:
        """Plummer's pD."""

    def plug_in(self, fitted: bool) -> PlugIn:
        """At the means of the stochastic parents, or if `fitted`, of the parameters of the data's distributions."""

    def observed(self, name: str) -> Observed: ...

    def log_prior(self, names: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
        """Of these variables or else of those with fixed priors, shaped (chains, draws); and their names."""

    def marginal_likelihood(self) -> Evidence: ...

    def scores(self, conditional: bool) -> Scores:
        """Given the states, or with them summed out. The second, or its blocks, may raise `CannotSum`."""

    def gathered(self, blocks: Iterator[np.ndarray], columns: int) -> Draws:
        """All the blocks in one array, if that fits in memory."""

    def indirect(self) -> dict[str, np.ndarray]:
        """The data that no density reads: by variable, the least and greatest value that each element can have."""

    def implied(self, name: str) -> bool:
        """Whether the values given for these latent states follow from the other data."""
