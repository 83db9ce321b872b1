"""Plans, which give every unknown an update, and the candidates that the contest compares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from . import options
from .update import Marginalised, Update


@dataclass(frozen=True, eq=False)
class Plan:
    """`updates` make one sweep. `postponed` draws unknowns that they leave out, only when those are to be saved."""

    updates: list[Update]
    postponed: Marginalised | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """A plan that is built when first wanted.

    `least_cycles` is what an effective draw would cost at best. A `favourite` goes first. A `sole` one has no rival.
    Its rivals are presumed to need `enough` cycles for an effective draw, so none is tried while it is quicker than
    that, and it may tune for as long as their run would take. One that `crosses_modes` has only rivals that do.
    `hidden` is its draw of many discrete unknowns together, which can also give them their starting values.
    """

    build: Callable[[], Plan]
    least_cycles: float = 0.0
    favourite: bool = False
    sole: bool = False
    crosses_modes: bool = False
    enough: float = 0.0
    trial: int = options.TRIAL  # the most iterations on which it is scored
    hidden: Marginalised | None = None

    @cached_property
    def plan(self) -> Plan:
        return self.build()
