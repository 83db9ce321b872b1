"""What a `Fit` needs from the run behind it."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any, Protocol

import numpy as np

from ..diagnostics import Targets
from ..draws import Draws
from ..scoring.scores import Scoring


class Run(Protocol):
    """Finished sampling. Whatever its methods return is aligned with `draws`, chain by chain and draw by draw."""

    @property
    def draws(self) -> Draws: ...

    @property
    def seed(self) -> int: ...

    @property
    def model(self) -> Any: ...

    @property
    def n_burnin(self) -> int: ...

    @property
    def targets(self) -> Targets: ...

    @property
    def gave_up(self) -> str:
        """Why an automatic run ended short of its targets, in words, if it chose to."""

    @property
    def divergences(self) -> int: ...

    @property
    def invalid(self) -> dict[str, int]:
        """For each node, the proposals rejected, or forward draws left NaN, because of invalid parameters."""

    @property
    def dead_ends(self) -> list[str]:
        """Why the chains cannot converge however long they run, in words."""

    @property
    def cut_priors(self) -> list[str]:
        """Which priors an invalid argument cuts off, in words."""

    @property
    def notes(self) -> list[str]:
        """What else the modeller should know, each with its fix."""

    @property
    def running(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Running mean and variance, in the variable's shape, of variables whose draws were not kept."""

    @property
    def scoring(self) -> Scoring: ...

    def extend(self, n_iter: int, **options: Any) -> Run:
        """The old draws, followed by those of `n_iter` more iterations a chain."""

    def log_likelihood(self) -> Draws:
        """A column for each node in JAGS's deviance."""

    def replicates(self, names: Sequence[str]) -> Draws:
        """Posterior predictive draws of observed variables."""

    def observed(self) -> dict[str, np.ndarray]:
        """Each observed variable in its own shape, with NaN where it is missing."""

    def penalty(self) -> np.ndarray:
        """JAGS's pD for each node in its deviance."""

    def acceptance(self) -> dict[str, float]:
        """The acceptance rate of each element that random-walk Metropolis updated."""

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None: ...
