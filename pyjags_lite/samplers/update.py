"""What every update method provides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.emit import Kernel
from ..native.jit import Call, Driver, Fields


@dataclass(frozen=True)
class Declined:
    reason: str


class Mover:
    """An update as one chain runs it.

    `call(state, generator, tuning)` leaves the posterior invariant and returns the rough cycles that it took. All that
    it carries from one iteration to the next is in `saved`, so a copy of that resumes it exactly.
    """

    relocation: Sequence[Call] = ()  # what to run if the unknowns change behind its back

    def __init__(self, call: Call, **saved: np.ndarray) -> None:
        self.call, self.saved = call, saved

    @property
    def window(self) -> int | None:
        """The iterations that it wants before it next learns, or None once it has tried all that it means to."""
        return None

    @property
    def hopeless(self) -> bool:
        """Whether more tuning is likely to be a waste."""
        return False

    @property
    def sound(self) -> bool:
        """Whether its arithmetic has held wherever the chain has been. If not, warm-up drops the plan."""
        return True

    def describe(self) -> str:
        """What tuning has made of the method, if it has a choice."""
        return ""

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Take up a state that other code has set."""

    def resume(self, state: np.ndarray) -> None:
        """Carry on from restored `saved` arrays."""

    def learn(self, history: np.ndarray, score: float, state: np.ndarray, rng: np.random.Generator) -> None:
        """Tune from a window's draws of all the unknowns, which gave `score` effective draws a cycle."""

    def freeze(self) -> None:
        """Settle on the best setting so far, and count faults from here on."""
        for name in ("invalid", "divergences", "accepted", "proposed"):
            if name in self.saved:
                self.saved[name][...] = 0


class Update:
    """A method that has claimed the unknowns at `addresses`. It is compiled once and serves every chain."""

    method: str
    reason: str
    addresses: np.ndarray

    def method_of(self, address: int) -> str:
        return self.method

    def mover(self) -> Mover:
        raise NotImplementedError


@Driver
def _run_kernel(s: Fields) -> Any:
    s.kernel()
    return s.cost


def costed(kernel: Kernel) -> Call:
    """A kernel as a mover's call."""
    return _run_kernel(kernel=kernel.call, cost=float(kernel.cost))
