"""What a `Fit` can ask of its model once the run is over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..draws import Draws
from .run import Run

Names = str | Iterable[str]


@dataclass(frozen=True, eq=False)
class Prior:
    """One element's prior: its exact `density`, or `draws` from it, or else why there is `none` to show."""

    density: Callable[[np.ndarray], np.ndarray] | None = None
    draws: np.ndarray | None = None
    none: str = ""


class Afterwards(Protocol):
    """Draws that it returns are aligned with the run's."""

    def added(self, nodes: Sequence[str]) -> Run:
        """The run with these nodes among its draws."""

    def predicted(self, node: str, data: Any, new: Names, same: Names) -> Draws:
        """As `Fit.predict`."""

    def unseen(self) -> dict[str, np.ndarray]:
        """The observations that a run from the prior was not shown."""

    def drawn(self, name: str) -> Draws:
        """What such a run drew in their place."""

    def parameters(self) -> list[str]:
        """The unknown variables whose priors are fixed."""

    def priors(self, elements: Sequence[tuple[str, int]]) -> list[Prior]:
        """Of these cells of variables."""
