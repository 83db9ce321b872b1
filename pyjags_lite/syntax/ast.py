"""The abstract syntax tree. Every node carries its place in the source."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from ..errors import Span


@dataclass(frozen=True)
class Node:
    span: Span = field(compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Index(Node):
    """`base[i, , a:b]`. A blank subscript is None, so `x[]` has one."""

    base: Expression
    subscripts: tuple[Expression | None, ...]


@dataclass(frozen=True)
class Call(Node):
    """A function, a distribution or an operator.

    Operators go by their symbols: `^` (also for `**`), `:`, `!`, `&&`, `||`, the comparisons, and `-` with one
    argument. `keywords` holds NIMBLE's named arguments, as in `dnorm(0, sd = 2)`.
    """

    name: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()


@dataclass(frozen=True)
class Chain(Node):
    """Operators of one precedence that group from the left: `+ -`, or `* /`, or `%*% %% %/%`.

    Flat, so that a sum of a thousand terms is not a thousand levels deep.
    """

    first: Expression
    rest: tuple[tuple[str, Expression], ...]


Expression = Number | Name | Index | Call | Chain


def parts(node: Expression | None) -> tuple[Expression | None, ...]:
    """The expressions directly inside one."""
    match node:
        case Index():
            return node.base, *node.subscripts
        case Call():
            return *node.arguments, *(value for _, value in node.keywords)
        case Chain():
            return node.first, *(operand for _, operand in node.rest)
    return ()


def names_in(*roots: Expression | None, sized: Container[str] = ()) -> Iterator[Name]:
    """Those in `sized` are left out where only their size is asked for."""
    stack = list(roots)
    while stack:
        match node := stack.pop():
            case Name():
                yield node
            case Call("length" | "dim", (Name(name),)) if name in sized:
                pass
            case Call("length" | "dim", (Index(Name(name), subscripts),)) if name in sized:
                stack += subscripts
            case _:
                stack += parts(node)


@dataclass(frozen=True)
class Target(Node):
    """The left side of a relation, or a `var` declaration. `subscripts` is None for a bare name."""

    name: str
    subscripts: tuple[Expression | None, ...] | None

    def as_value(self) -> Expression:
        """The same elements, on the right of a relation."""
        name = Name(self.name, span=self.span)
        return name if self.subscripts is None else Index(name, self.subscripts, span=self.span)


@dataclass(frozen=True)
class Bounds(Node):
    """`T(lower, upper)`, `I(lower, upper)` or `C(lower, upper)`; `kind` is the letter."""

    kind: str
    lower: Expression | None
    upper: Expression | None


@dataclass(frozen=True)
class Deterministic(Node):
    """`target <- value`, or `link(target) <- value`. The link is any name; the graph checks it.

    `D(C[1], t) <- value` has the target `D(C)[1]`, and `F(x) <- value` has `F(x)`. Their `dummies` are the names in the
    brackets, which stand for whatever values a solver tries.
    """

    target: Target
    value: Expression
    link: str | None = None
    dummies: tuple[Target, ...] = ()

    @property
    def right_side(self) -> tuple[Expression | None, ...]:
        return (self.value,)


@dataclass(frozen=True)
class Stochastic(Node):
    """`target ~ distribution`, with optional bounds."""

    target: Target
    distribution: Call
    bounds: Bounds | None = None

    @property
    def right_side(self) -> tuple[Expression | None, ...]:
        return (self.distribution, self.bounds.lower, self.bounds.upper) if self.bounds else (self.distribution,)


@dataclass(frozen=True)
class Loop(Node):
    """A branch of NIMBLE's `if` is a loop with no counter, which has one pass where `values` is not 0."""

    counter: str
    values: Expression
    body: tuple[Statement, ...]


Relation = Deterministic | Stochastic
Statement = Deterministic | Stochastic | Loop


@dataclass(frozen=True)
class Program:
    """A model file.

    `ambiguous_ranges` are the places, such as `1:k-1`, that JAGS and WinBUGS read differently. `trailer` is the
    text after the model, where a WinBUGS document keeps its `list(...)` data and initial values.
    `from_nimble` are the places whose syntax only NIMBLE has, each with its description. `spaced_arrows` are the
    relations' arrows that are written `< -`, which WinBUGS allows.
    """

    declarations: tuple[Target, ...]
    data: tuple[Statement, ...]
    model: tuple[Statement, ...]
    ambiguous_ranges: tuple[Span, ...] = field(default=(), compare=False)
    trailer: Span | None = field(default=None, compare=False)
    from_nimble: tuple[tuple[Span, str], ...] = field(default=(), compare=False)
    spaced_arrows: tuple[Span, ...] = field(default=(), compare=False)
