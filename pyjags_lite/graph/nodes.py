"""Plates of stochastic nodes: their densities, their rules and their draws."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..expr import Expr, check, const, floor, maximum, minimum, references, require, take, where
from ..library import truncation
from ..library.declare import Argument, Distribution
from ..plates.space import Space
from ..plates.steps import Link, Stage, link
from ..plates.tables import Cells
from ..plates.tensor import Tensor
from ..syntax import ast
from .variables import Statement, Variable


class Role(enum.Enum):
    OBSERVED = "observed"  # has a value that is data, or that something else decides
    SAMPLED = "unknown"
    FORWARD = "forward"  # has no observed descendant, so it is drawn from its prior


@dataclass(frozen=True)
class Rule:
    """What must hold. `subject` is a parameter's name, "" for several of them, or None for the node's value."""

    subject: str | None
    holds: Argument
    words: str


def _taken(value: Argument, rows: np.ndarray) -> Argument:
    return None if value is None else value.take(rows) if isinstance(value, Tensor) else take(value, rows)


def every(holds: Argument) -> Expr:
    """For each row, whether a rule holds in all its elements."""
    return holds.reduce("min") > 0.0 if isinstance(holds, Tensor) else const(holds)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Some passes of a `~` statement that have one role and one shape.

    `lower` and `upper` restrict the value. They renormalise the density unless the nodes are `censored`.
    """

    variable: Variable
    statement: Statement
    passes: np.ndarray
    distribution: Distribution
    parameters: tuple[Argument, ...]
    lower: Argument = None
    upper: Argument = None
    censored: bool = False
    shape: tuple[int, ...] | None = None  # of a multivariate node
    role: Role = Role.SAMPLED

    @property
    def space(self) -> Space:
        return self.variable.space

    @property
    def rows(self) -> int:
        return len(self.passes)

    @property
    def relation(self) -> ast.Stochastic:
        assert isinstance(self.statement.relation, ast.Stochastic)
        return self.statement.relation

    @property
    def bounded(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def is_condition(self) -> bool:
        """Whether the plate rules out values of its parents abruptly, which a gradient gives no warning of."""
        return self.distribution.observable or self._decided_elsewhere

    @cached_property
    def cells(self) -> np.ndarray:
        """Positions in the variable, a row a node."""
        return self.statement.cells.take(self.passes).flat()[1].reshape(self.rows, -1)

    @cached_property
    def addresses(self) -> np.ndarray:
        return self.variable.addresses[self.cells]

    @cached_property
    def unknowns(self) -> np.ndarray:
        return self.addresses[self.free]

    @property
    def free(self) -> np.ndarray:
        """Marks on the elements that are neither constant nor what is left of a total."""
        return ~self.space.known[self.addresses] & (self.space.owner[self.addresses] < 0)

    @property
    def _decided_elsewhere(self) -> bool:
        return self.role is Role.OBSERVED and not self.space.known[self.addresses].all()

    @cached_property
    def reads(self) -> list[Link]:
        arguments = (*self.parameters, self.lower, self.upper)
        scalars = references(*(x for x in arguments if isinstance(x, Expr)))
        arrays = [touched for x in arguments if isinstance(x, Tensor) for touched in x.reads()]
        own = self.writes if self._decided_elsewhere else []
        return [link(reference, self.rows) for reference in scalars] + arrays + own

    @property
    def writes(self) -> list[Link]:
        size = self.addresses.shape[1]
        if size == 1:
            return [self.addresses[:, 0]]
        return [Cells(self.addresses.ravel(), np.arange(self.rows) * size, np.full(self.rows, size))]

    def take(self, rows: np.ndarray) -> Nodes:
        parameters = tuple(_taken(x, rows) for x in self.parameters)
        lower, upper = _taken(self.lower, rows), _taken(self.upper, rows)
        return replace(self, passes=self.passes[rows], parameters=parameters, lower=lower, upper=upper)

    def name(self, row: int) -> str:
        """Such as `y[3]`, or `b[2,1:3]`."""
        if self.cells.shape[1] == 1:
            return self.variable.element(self.cells[row, 0])
        first, last = (np.unravel_index(self.cells[row, k], self.variable.shape, order="F") for k in (0, -1))
        ranges = [f"{a + 1}" if a == b else f"{a + 1}:{b + 1}" for a, b in zip(first, last, strict=True)]
        return f"{self.variable.name}[{','.join(ranges)}]"

    def shaped(self, elements: Expr) -> Argument:
        """An expression over the nodes' elements, in the form that their distribution works on."""
        if self.shape is None:
            return elements
        return Tensor(self.space, elements, np.tile(np.array(self.shape), (self.rows, 1)), np.arange(self.rows))

    @property
    def value(self) -> Argument:
        return self.shaped(self.space.load(self.addresses.ravel()))

    def rules(self, value: Argument = None) -> list[Rule]:
        """The rules for the parameters, and then for the value if one is given."""
        rules = [Rule(*rule) for rule in self.distribution.parameter_rules(*self.parameters)]
        if self.lower is not None and self.upper is not None and not (self.censored and self._decided_elsewhere):
            rules.append(Rule("", self.lower <= self.upper, "must not have a lower bound above its upper bound"))
        if value is not None:
            rules += [Rule(None, *rule) for rule in self.distribution.support.rules(value, *self.parameters)]
            if self.lower is not None:
                rules.append(Rule(None, value >= self.lower, "must not be below the lower bound"))
            if self.upper is not None:
                rules.append(Rule(None, value <= self.upper, "must not be above the upper bound"))
        return [rule for rule in rules if not const(getattr(rule.holds, "expr", rule.holds)).is_(1)]

    @property
    def normalised(self) -> bool:
        return self.bounded and not self.censored and truncation.can_truncate(self.distribution)

    def _parts(self, value: Argument) -> list[Argument]:
        parts = self.distribution.terms(value, *self.parameters)
        if self.normalised:
            parts.append(-truncation.log_mass(self.distribution, self.parameters, self.lower, self.upper))
        return parts

    def log_density(self, value: Argument = None) -> Expr:
        """Each node's, where the rules hold."""
        parts = self._parts(self.value if value is None else value)
        return sum((part.sum() if isinstance(part, Tensor) else part for part in parts), const(0.0))

    def guards(self, value: Argument = None) -> list[Stage]:
        """Terms that are 0 where the rules hold, minus infinity for a bad value, and NaN for bad parameters."""
        stages = []
        for rule in self.rules(value):
            holds, guard = rule.holds, require if rule.subject is None else check
            if isinstance(holds, Tensor) and holds.choice is None:
                holds = holds.take(np.arange(self.rows))
                stages.append(Stage.summing(int(holds.sizes.sum()), guard(holds.expr)))
            else:
                stages.append(Stage.summing(self.rows, guard(every(holds))))
        return stages

    @cached_property
    def terms(self) -> list[Stage]:
        """Stages whose results add up to the nodes' joint log density, with the rules enforced."""
        stages, scalar = self.guards(self.value), const(0.0)
        for part in self._parts(self.value):
            if isinstance(part, Tensor) and part.choice is None:
                part = part.take(np.arange(self.rows))
                copies = np.repeat(np.bincount(part.which), part.sizes)
                stages.append(Stage.summing(len(copies), const(copies) * part.expr))
            else:
                scalar += part.sum() if isinstance(part, Tensor) else part
        return [*stages, Stage.summing(self.rows, scalar)]

    def ends(self) -> tuple[Expr, Expr]:
        """The bounds of the support, with any restriction."""
        lower, upper = self.distribution.support.bounds(*self.parameters)
        lower = lower if self.lower is None else maximum(lower, self.lower)
        upper = upper if self.upper is None else minimum(upper, self.upper)
        return (-floor(-lower), floor(upper)) if self.distribution.support.whole else (lower, upper)

    @property
    def drawable(self) -> bool:
        return self.distribution.draw is not None and (not self.bounded or truncation.can_truncate(self.distribution))

    def elements(self, value: Argument) -> Expr:
        """The inverse of `shaped`."""
        return value.separate().expr if isinstance(value, Tensor) else const(value)

    def draw(self) -> Expr:
        """A new draw of every element, NaN where the parameters are invalid."""
        assert self.distribution.draw
        if self.bounded and not self.censored:
            value = truncation.draw_between(self.distribution, self.parameters, self.lower, self.upper)
        else:
            value = self.distribution.draw(*self.parameters)
        for rule in self.rules():
            value = where(every(rule.holds), value, math.nan)
        return self.elements(value)
