"""What the names of a model stand for, and which dialect it may use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ModelError, Span
from ..expr import Expr
from ..library.declare import Distribution, Function
from ..plates.space import Space
from ..syntax import ast
from .usage import Usage
from .variables import Variable

if TYPE_CHECKING:
    from .nodes import Nodes
    from .poles import Pole
    from .scope import Scope

DIALECTS = ("auto", "jags", "winbugs")


class Unsized(Exception):
    """A variable is needed before its size is known."""


class Undefined(ModelError):
    """The name at `span` is neither data nor defined."""


class OnlyInWinBUGS(ModelError):
    """What is usually a mistake, and runs only if the dialect "winbugs" is asked for."""


@dataclass(frozen=True)
class Dialect:
    """`evidence` collects what the model uses that only WinBUGS has.

    `intervals` collects each `I(,)` with fixed parameters and unknown bounds: truncation in JAGS, unless `as_winbugs`.
    `shared` collects the calls that have two meanings, and `changes` says what version 0.1 took to mean something else.
    """

    name: str = "auto"
    as_winbugs: bool = False
    nimble: bool = False  # the text is in NIMBLE's style, and no dialect was asked for
    intervals: list[Span] = field(default_factory=list)
    shared: list[Span] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.name not in DIALECTS:
            raise ModelError(
                f"There is no dialect called {self.name!r}.", hint=f"The choices are {', '.join(DIALECTS)}."
            )

    def allow(self, span: Span, what: str, hint: str = "") -> None:
        if self.name == "jags":
            raise ModelError(
                f'The model uses {what}, which WinBUGS has and JAGS does not, but the dialect is "jags".',
                span,
                f'{hint} To run it as it is, use the dialect "auto".'.strip(),
            )
        self.evidence.append(what)

    def allow_nimble(self, span: Span, what: str) -> None:
        if self.name == "jags":
            raise ModelError(
                f'The model uses {what}, which NIMBLE has and JAGS does not, but the dialect is "jags".',
                span,
                'To run it as it is, use the dialect "auto".',
            )

    def admit(self, declared: Function | Distribution, span: Span, what: str) -> None:
        if declared.nimble:
            self.allow_nimble(span, what)
        elif declared.winbugs:
            self.allow(span, what)

    def shares(self, call: Span) -> bool:
        """Whether a call that JAGS and WinBUGS read differently gets WinBUGS's meaning. NIMBLE sides with JAGS."""
        if self.nimble:
            return False
        self.shared.append(call)
        if self.as_winbugs:
            self.changes.append(f"{call.text} now has WinBUGS's meaning")
        return self.as_winbugs


@dataclass
class Names:
    """`pending` names have relations that are not laid out yet."""

    space: Space
    variables: dict[str, Variable] = field(default_factory=dict)
    pending: set[str] = field(default_factory=set)
    offered: Mapping[str, Any] = field(default_factory=dict)  # every name in the data, for spelling hints
    counters: set[str] = field(default_factory=set)  # of every loop, for hints too
    indices: list[tuple[Scope, ast.Index, int, Expr, Variable]] = field(default_factory=list)  # stochastic ones
    dialect: Dialect = field(default_factory=Dialect)
    hidden: list[Nodes] | None = field(default_factory=list)  # made since the builder last collected them
    poles: list[Pole] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    dummies: dict[str, np.ndarray] = field(default_factory=dict)  # the cells of the variables inside D(,) and F()
    zero_sums: set[bytes] = field(default_factory=set)  # each the addresses of unknowns that add up to 0

    def on_trial(self) -> Names:
        """For working out a value that will not become part of the graph."""
        return replace(self, indices=[], hidden=None, poles=[], usage=Usage())
