"""The decorators that declare functions and distributions, for the library and for users alike."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..expr import HUGE, TINY, Expr, const, floor, is_whole, maximum, minimum, where
from ..plates.tensor import Tensor

Argument = Any  # an Expr for a scalar, and a Tensor for an array
Formula = Callable[..., Any]
Rule = tuple[Argument, str]  # what must hold in every element, and that in words: "must be positive"


@dataclass(frozen=True)
class Domain:
    """The values that a node or a parameter may take.

    A node's `lower` and `upper` may be functions of the parameters. `rank` is 0 for a scalar, 1 for a vector and 2 for
    a matrix. `structure` names a tie between the elements, from which the samplers know how to move them: "simplex",
    "positive definite", "fixed total", "zero sum", "correlation factor", or "either end" for a scalar that is one of
    its two bounds. `also` gives further rules for a value, and `ties` those that involve the parameters too. `zeros`, a
    function of the parameters, marks the elements that are fixed at 0.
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
    ties: Callable[..., Sequence[Rule]] | None = None
    zeros: Formula | None = None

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
        further = [*(self.also(value) if self.also else ()), *(self.ties(value, *parameters) if self.ties else ())]
        return [(test, f"must be {self.words}") for test in tests] + further

    def middle(self, *parameters: Argument) -> Expr:
        """A scalar well inside the bounds."""
        lower, upper = self.bounds(*parameters)
        from_below = where(upper < math.inf, 0.5 * lower + 0.5 * upper, lower + 1.0)
        middle = where(lower > -math.inf, from_below, where(upper < math.inf, upper - 1.0, 0.0))
        return floor(middle) if self.whole else middle


def nudged(value: Expr, lower: Expr, upper: Expr) -> Expr:
    """A continuous value, moved just inside bounds that rounding may have put it on."""

    def above(end: Expr) -> Expr:
        return where(end > -math.inf, end + maximum(abs(end) * 2.0**-52, TINY), -HUGE)

    return minimum(maximum(value, above(lower)), -above(-upper))


REAL = Domain("a finite number")
POSITIVE = Domain("positive", 0.0, open_below=True)
NON_NEGATIVE = Domain("0 or more", 0.0)
PROBABILITY = Domain("between 0 and 1", 0.0, 1.0)
COUNT = Domain("a whole number, 0 or more", 0.0, whole=True)
VECTOR = Domain("a finite number", rank=1)
MATRIX = Domain("a finite number", rank=2)


@dataclass(frozen=True)
class Function:
    """An elementwise function's formula gets scalar expressions. Any other gets every argument as a tensor."""

    name: str
    formula: Formula
    elementwise: bool = True
    winbugs: bool = False  # not in JAGS
    nimble: bool = False  # in neither JAGS nor WinBUGS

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
    sampled by MCMC. An `observable` is a function, such as `dinterval`, that can carry data, and is declared as both.
    A parameter called `len` may be left out, and is then the number of elements on the left of the `~`.
    """

    name: str
    log_density: Formula
    support: Domain
    parameters: Mapping[str, Domain]
    typical: Formula
    draw: Formula | None = None
    spread: Formula | None = None
    normal: Formula | None = None  # if multivariate normal: its mean, a matrix, and whether that is the covariance
    relations: Callable[..., Sequence[Rule]] | None = None
    tails: Any = None
    observable: bool = False
    improper: bool = False
    winbugs: bool = False  # not in JAGS
    nimble: bool = False  # in neither JAGS nor WinBUGS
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


def _check_names(names: tuple[Any, ...], decorator: str) -> None:
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f'give the name that models will use, as in @{decorator}("name")')


def function(*names: str, **options: Any) -> Callable[[Formula], Formula]:
    """Declare a function of the model language under a name and any aliases.

    @function("softsign")
    def softsign(x):
        return x / (1 + abs(x))
    """
    _check_names(names, "function")

    def declare(formula: Formula) -> Formula:
        FUNCTIONS.update(dict.fromkeys(names, Function(names[0], formula, **options)))
        return formula

    return declare


def _parameters(name: str, log_density: Formula, domains: Mapping[str, Any]) -> dict[str, Domain]:
    """In the order of the density's arguments. A final underscore lets one be called `lambda_`."""
    arguments = list(inspect.signature(log_density).parameters)
    if not arguments:
        raise TypeError(f"the log density of {name} must take the value, and then the parameters")
    for key, domain in domains.items():
        if key not in arguments[1:]:
            raise TypeError(f"{name} has no parameter or option {key}; its parameters are ({', '.join(arguments[1:])})")
        if not isinstance(domain, Domain):
            raise TypeError(f"{key} of {name} must be a Domain such as POSITIVE, not {domain!r}")
    return {key.rstrip("_"): domains.get(key, REAL) for key in arguments[1:]}


def distribution(*names: str, support: Domain = REAL, **options: Any) -> Callable[[Formula], Distribution]:
    """Declare a distribution, from its log density, under a name and any aliases.

    Options are the fields of `Distribution`, and the domain of any parameter that is not just a finite number.

    @distribution("drayleigh", support=POSITIVE, sigma=POSITIVE)
    def rayleigh(x, sigma):
        return log(x) - 2 * log(sigma) - 0.5 * (x / sigma) ** 2
    """
    _check_names(names, "distribution")
    if not isinstance(support, Domain):
        raise TypeError(f"the support of {names[0]} must be a Domain such as POSITIVE, not {support!r}")
    known = {each.name for each in fields(Distribution)}
    parts = {key: value for key, value in options.items() if key in known and not isinstance(value, Domain)}
    domains = {**parts.pop("parameters", {}), **{key: value for key, value in options.items() if key not in parts}}
    domains.pop("parameters", None)
    if support.rank and "typical" not in parts:
        raise TypeError(f"{names[0]} is multivariate, so it needs typical=, a function that gives a value of its shape")
    parts.setdefault("typical", support.middle)
    draw = parts.get("draw")
    if draw and not (support.whole or support.rank or support.structure or parts.get("observable")):
        parts["draw"] = lambda *parameters: nudged(const(draw(*parameters)), *support.bounds(*parameters))

    def declare(log_density: Formula) -> Distribution:
        declared = Distribution(names[0], log_density, support, _parameters(names[0], log_density, domains), **parts)
        DISTRIBUTIONS.update(dict.fromkeys(names, declared))
        return declared

    return declare
