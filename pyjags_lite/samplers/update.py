"""What every update method provides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.emit import Kernel
from ..native.builder import Value
from ..native.driver import Driver, Fields
from ..native.external import random
from ..native.jit import Call
from ..posterior.coordinates import Marginal


@dataclass(frozen=True)
class Declined:
    """Why a method does not suit a model, in words that follow "because"."""

    reason: str


class Mover:
    """An update as one chain runs it, with that chain's tuning.

    `call(state, generator, tuning)` leaves the posterior invariant and returns the rough cycles that it took. All that
    it carries from one iteration to the next is in `saved`, so a copy of that resumes it exactly.
    """

    def __init__(self, call: Call, **saved: np.ndarray) -> None:
        self.call, self.saved = call, saved

    @property
    def window(self) -> int | None:
        """The iterations that it wants before it next learns, or None once it is tuned."""
        return None

    @property
    def kernels(self) -> Sequence[int]:
        """The numbers of its ways of moving that the contest should try, once it is tuned. It tunes with 0."""
        return (0,)

    def use(self, kernel: int) -> None:
        """Move in one of those ways from now on."""

    @property
    def efficiency(self) -> float:
        """Effective draws an iteration that it is known to give of all the unknowns, without a trial to show it."""
        return 0.0

    @property
    def sound(self) -> bool:
        """Whether its arithmetic has held wherever the chain has been. If not, the contest drops the plan."""
        return True

    def describe(self) -> str:
        """What tuning has made of the method, if it has a choice."""
        return ""

    def enter(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Take up a state that other code has set."""

    def resume(self, state: np.ndarray) -> None:
        """Carry on from restored `saved` arrays."""

    def learn(self, history: np.ndarray, state: np.ndarray, rng: np.random.Generator) -> None:
        """Tune from a window's draws of all the unknowns."""

    def freeze(self) -> None:
        """End tuning."""


class Update:
    """A method that moves the unknowns at `addresses`. It is compiled once and serves every chain."""

    method: str
    reason: str
    addresses: np.ndarray
    counted: np.ndarray | None = None  # the unknown behind each entry of its movers' counts, if they have several

    def method_of(self, address: int) -> str:
        return self.method

    @property
    def kernel(self) -> Kernel:
        """The whole move, for a method that carries nothing from one iteration to the next."""
        raise NotImplementedError

    def mover(self) -> Mover:
        return Mover(_run_kernel(kernel=self.kernel.call, cost=float(self.kernel.cost)))


class Marginalised(Update, Marginal):
    """An exact draw of unknowns that another update can leave out, by moving on their marginal."""


@Driver
def _run_kernel(s: Fields) -> Value:
    s.kernel()
    return s.cost


def accepts(log_ratio: Value) -> Value:
    """Staged: the Metropolis test. A density that is NaN or infinite is a fault, and is rejected."""
    return (log_ratio > -random("standard_exponential")) & (log_ratio < math.inf)
