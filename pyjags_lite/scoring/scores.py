"""A pointwise log-likelihood, as the information criteria get it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..draws import Draws
from .units import Units


@dataclass(frozen=True, eq=False)
class Scores:
    """`blocks()` gives arrays shaped (chains, a few draws, rows of `units`), which keeps memory small."""

    units: Units
    blocks: Callable[[], Iterator[np.ndarray]]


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

    def scores(self, conditional: bool) -> Scores:
        """Given the states, or with them summed out. The second, or its blocks, may raise `CannotSum`."""

    def gathered(self, blocks: Iterator[np.ndarray], columns: int) -> Draws:
        """All the blocks in one array, if that fits in memory."""

    def indirect(self) -> dict[str, np.ndarray]:
        """The data that no density reads: by variable, the least and greatest value that each element can have."""

    def implied(self, name: str) -> bool:
        """Whether the values given for these latent states follow from the other data."""
