"""The decorators that declare functions and distributions, for the library and for users alike."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..expr import Expr, const, is_whole
from ..plates.tensor import Tensor

Argument = Any  # an Expr for a scalar, and a Tensor for an array
Formula = Callable[..., Any]
Rule = tuple[Argument, str]  # what must hold in every element, and that in words: "must be positive"


@dataclass(frozen=True)
class Domain:
    """The values that a node or a parameter may take.

    A node's `lower` and `upper` may be functions of the parameters. `rank` is 0 for a scalar, 1 for a vector and 2 for a
    matrix. `structure` names a tie between the elements, from which the samplers know how to move them: "simplex",
    "positive definite", "fixed total" or "zero sum". `also` gives further rules for a value.
    """

    words: str
    lower: float | Formula = -math.inf
    upper: float | Formula = math.inf
    open_below: bool = False
    open_above: bool = False
    whole: bool = False
    rank: int = 0
    structure: str = ""
    also: Callable[[Argument], Sequence[Rule]] | None = None

    def bounds(self, *parameters: Argument) -> tuple[Expr, Expr]:
        lower, upper = (const(end(*parameters) if callable(end) else end) for end in (self.lower, self.upper))
        return lower, upper

    def rules(self, value: Argument, *parameters: Argument) -> list[Rule]:
        lower, upper = self.bounds(*parameters)
        # Only constants are checked for being finite: at run time an infinite value makes the density NaN anyway.
        fixed = (value.expr if isinstance(value, Tensor) else value).constant
        tests = [is_whole(value)] if self.whole else []
        if fixed or not lower.is_(-math.inf):
            tests.append(value > lower if self.open_below or lower.is_(-math.inf) else value >= lower)
        if fixed or not upper.is_(math.inf):
            tests.append(value < upper if self.open_above or upper.is_(math.inf) else value <= upper)
        return [(test, f"must be {self.words}") for test in tests] + list(self.also(value) if self.also else ())


REAL = Domain("a finite number")
POSITIVE = Domain("positive", 0.0, open_below=True)
NON_NEGATIVE = Domain("0 or more", 0.0)
PROBABILITY = Domain("between 0 and 1", 0.0, 1.0)
COUNT = Domain("a whole number, 0 or more", 0.0, whole=True)


@dataclass(frozen=True)
class Function:
    """An elementwise function's formula gets scalar expressions. Any other gets every argument as a tensor."""

    name: str
    formula: Formula
    elementwise: bool = True
    winbugs: bool = False  # not in JAGS

    @property
    def arity(self) -> tuple[int, float]:
        """The fewest and the most arguments."""
        parameters = inspect.signature(self.formula).parameters.values()
        fewest = sum(p.default is p.empty and p.kind is not p.VAR_POSITIONAL for p in parameters)
        return fewest, math.inf if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(parameters)


@dataclass(frozen=True)
class Distribution:
    """Every formula takes the parameters in order, after the value where it has one.

    `log_density` may return several terms in a tuple, and tensors whose elements all add. `typical` is a value well
    inside the support, where chains start. `spread` gives a rough centre and precision of the value on its unbounded
    scale (itself, its log or its logit), by which random effects are standardised. `relations` are rules that tie
    parameters together, and it raises `ShapeError` if their shapes do not fit. Without a `draw`, nodes are always
    sampled by MCMC. An `observable` is a function, such as `dinterval`, that can carry data; it is also declared as one.
    """

    name: str
    log_density: Formula
    support: Domain
    parameters: Mapping[str, Domain]
    typical: Formula
    draw: Formula | None = None
    spread: Formula | None = None
    relations: Callable[..., Sequence[Rule]] | None = None
    tails: Any = None
    observable: bool = False
    winbugs: bool = False  # not in JAGS
    keywords: Mapping[str, tuple[str, Formula]] = field(default_factory=dict)  # NIMBLE's sd = : (parameter, conversion)

    def terms(self, value: Argument, *parameters: Argument) -> list[Argument]:
        result = self.log_density(value, *parameters)
        return list(result) if isinstance(result, tuple) else [result]

    def parameter_rules(self, *parameters: Argument) -> list[tuple[str, Argument, str]]:
        """Each rule, after the name of its parameter, or "" if it ties several."""
        ties = [("", *rule) for rule in (self.relations(*parameters) if self.relations else ())]
        pairs = zip(self.parameters.items(), parameters, strict=False)
        return [(name, *rule) for (name, domain), value in pairs for rule in domain.rules(value)] + ties


FUNCTIONS: dict[str, Function] = {}
DISTRIBUTIONS: dict[str, Distribution] = {}


def function(*names: str, **options: Any) -> Callable[[Formula], Formula]:
    """Declare a function of the model language under a name and any aliases."""

    def declare(formula: Formula) -> Formula:
        FUNCTIONS.update(dict.fromkeys(names, Function(names[0], formula, **options)))
        return formula

    return declare


def distribution(*names: str, **options: Any) -> Callable[[Formula], Distribution]:
    """Declare a distribution, from its log density, under a name and any aliases."""

    def declare(log_density: Formula) -> Distribution:
        declared = Distribution(names[0], log_density, **options)
        DISTRIBUTIONS.update(dict.fromkeys(names, declared))
        return declared

    return declare
