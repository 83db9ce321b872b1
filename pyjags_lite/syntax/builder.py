"""Build the tree as the parser reduces: one method for each named alternative of grammar/model.lark."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from lark import Token

from ..errors import ModelError, Source, Span
from . import ast
from .limits import MAX_NESTING, too_deep
from .tokens import extent

_SOLVERS = ("integral", "solution", "ode", "ode.solution", "ode.block")


class Part(NamedTuple):
    """An expression or a target. `start` and `end` take in any round brackets, which the node's span leaves out."""

    node: Any
    start: int
    end: int
    depth: int

    @property
    def bracketed(self) -> bool:
        return self.start != self.node.span.start


class Block(NamedTuple):
    statements: tuple[ast.Statement, ...]
    depth: int


def _nodes(parts: list[Part | None]) -> tuple[Any, ...]:
    return tuple(part and part.node for part in parts)


def _is_bare_range(part: Part) -> bool:
    return isinstance(part.node, ast.Call) and part.node.name == ":" and not part.bracketed


def _with_formula(argument: ast.Expression) -> ast.Expression:
    """A solver's `D(C[1:2], t)` or `F(x)`, with the variable that its `<-` defines as a first argument."""
    match argument:
        case ast.Call("D" | "F" as letter, (ast.Name(name) | ast.Index(ast.Name(name)) as dummy, *_)):
            subscripts = dummy.subscripts if isinstance(dummy, ast.Index) else None
            formula = ast.Target(f"{letter}({name})", subscripts, span=argument.span).as_value()
            return replace(argument, arguments=(formula, *argument.arguments))
    return argument


class Builder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._ambiguous: list[Span] = []
        self._from_nimble: list[tuple[Span, str]] = []

    def program(self, declarations: tuple[ast.Target, ...] | None, data: Block | None, model: Block) -> ast.Program:
        ambiguous = tuple(sorted(self._ambiguous, key=lambda span: span.start))
        return ast.Program(
            declarations or (),
            data.statements if data else (),
            model.statements,
            ambiguous,
            from_nimble=tuple(self._from_nimble),
        )

    def declarations(self, *targets: Part) -> tuple[ast.Target, ...]:
        return tuple(target.node for target in targets)

    def block(self, *blocks: Block) -> Block:
        statements = tuple(statement for block in blocks for statement in block.statements)
        return Block(statements, max((block.depth for block in blocks), default=0))

    def loop(self, word: Token, _: Token, counter: Token, __: Token, values: Part, close: Token, body: Block) -> Block:
        # The span is the header only, which is what a message about a loop should show.
        start, end = extent(word)[0], extent(close)[1]
        return self._statement(ast.Loop, start, end, [values, body], counter.value, values.node, body.statements)

    def condition(self, word: Token, _: Token, test: Part, close: Token, yes: Block, no: Block | None) -> Block:
        self._only_nimble(word, "an if statement")
        start, end = extent(word)[0], extent(close)[1]
        branches = [(test.node, yes)] + ([(ast.Call("!", (test.node,), span=test.node.span), no)] if no else [])
        return self.block(
            *(
                self._statement(ast.Loop, start, end, [test, body], "", holds, body.statements)
                for holds, body in branches
            )
        )

    def deterministic(self, target: Part, value: Part) -> Block:
        return self._statement(ast.Deterministic, target.start, value.end, [target, value], target.node, value.node)

    def linked(self, link: Token, _: Token, target: Part, __: Token, value: Part) -> Block:
        if link == "F":
            return self._formula(link, [target], value)
        fields = target.node, value.node, link.value
        return self._statement(ast.Deterministic, extent(link)[0], value.end, [target, value], *fields)

    def derivative(self, letter: Token, _: Token, state: Part, time: Part, __: Token, value: Part) -> Block:
        if letter != "D":
            raise ModelError(
                f"{letter}(,) cannot stand on the left of <-.",
                Span(self._source, *extent(letter)),
                "An element is written x[i, j], and a differential equation D(x[i], t).",
            )
        return self._formula(letter, [state, time], value)

    def _formula(self, letter: Token, dummies: list[Part], value: Part) -> Block:
        target = replace(dummies[0].node, name=f"{letter}({dummies[0].node.name})")
        fields = target, value.node, None, _nodes([*dummies])
        return self._statement(ast.Deterministic, extent(letter)[0], value.end, [*dummies, value], *fields)

    def stochastic(self, target: Part, law: tuple[Part, Part | None]) -> Block:
        parts = [target, *law]
        return self._statement(ast.Stochastic, target.start, (law[1] or law[0]).end, parts, *_nodes(parts))

    def linked_stochastic(self, link: Token, _: Token, target: Part, __: Token, law: tuple[Part, Part | None]) -> Block:
        """As in NIMBLE, `logit(p) ~ ...` is `logit_p ~ ...` and `logit(p) <- logit_p`."""
        self._only_nimble(link, "a link function on the left of ~")
        drawn = target._replace(node=replace(target.node, name=f"{link}_{target.node.name}"))
        value = drawn._replace(node=drawn.node.as_value())
        return self.block(self.stochastic(drawn, law), self.linked(link, _, target, __, value))

    def law(self, distribution: Part, bounds: Part | None) -> tuple[Part, Part | None]:
        return distribution, bounds

    def wrapped_law(
        self, kind: Token, bracket: Token, distribution: Part, limits: list[Part | None], close: Token
    ) -> tuple[Part, Part]:
        return distribution, self.bounds(kind, bracket, limits, close)

    def target(self, name: Token, _: Token | None, subscripts: list[Part | None] | None, close: Token | None) -> Part:
        fields = name.value, subscripts and _nodes(subscripts)
        return self._part(ast.Target, extent(name)[0], extent(close or name)[1], subscripts or [], *fields)

    def bounds(self, kind: Token, _: Token, limits: list[Part | None], close: Token) -> Part:
        return self._part(ast.Bounds, extent(kind)[0], extent(close)[1], limits, kind.value, *_nodes(limits))

    def subscripts(self, *parts: Part | None) -> list[Part | None]:
        return list(parts)

    limits = subscripts

    def logical(self, *items: Any) -> Part:
        """`&&` and `||` are associative, so a balanced tree keeps a long run of them shallow."""
        if len(items) == 1:
            return items[0]
        middle = len(items) // 2 | 1
        return self.binary(self.logical(*items[:middle]), items[middle], self.logical(*items[middle + 1 :]))

    def prefix(self, operator: Token, operand: Part) -> Part:
        if operator == "+":
            return operand
        return self._part(ast.Call, extent(operator)[0], operand.end, [operand], operator.value, (operand.node,))

    def binary(self, left: Part, operator: Token, right: Part) -> Part:
        name = {"**": "^", "&": "&&", "|": "||"}.get(operator.value, operator.value)
        if operator in ("&", "|"):
            self._only_nimble(operator, f"{operator} for {name}")
        part = self._part(ast.Call, left.start, right.end, [left, right], name, (left.node, right.node))
        if name == ":" and any(isinstance(end.node, ast.Chain) and not end.bracketed for end in (left, right)):
            self._ambiguous.append(part.node.span)
        return part

    def chain(self, *items: Any) -> Part:
        operands = list(items[::2])
        rest = tuple((operator.value, part.node) for operator, part in zip(items[1::2], operands[1:], strict=True))
        part = self._part(ast.Chain, operands[0].start, operands[-1].end, operands, operands[0].node, rest)
        # `1:2*k-1` is one place, though it is two chains.
        inner = [o for o in operands if self._ambiguous and o.node.span in self._ambiguous[-1:] and not o.bracketed]
        if inner:
            self._ambiguous[-1] = part.node.span
        elif any(map(_is_bare_range, operands)):
            self._ambiguous.append(part.node.span)
        return part

    def number(self, token: Token) -> Part:
        if token.endswith("L"):
            self._only_nimble(token, "a number that ends in L")
        return self._part(ast.Number, *extent(token), [], float(token.removesuffix("L")))

    def name(self, token: Token) -> Part:
        return self._part(ast.Name, *extent(token), [], token.value)

    def group(self, opener: Token, inner: Part, close: Token) -> Part:
        return Part(inner.node, extent(opener)[0], extent(close)[1], inner.depth)

    def index(self, base: Part, _: Token, subscripts: list[Part | None], close: Token) -> Part:
        return self._part(ast.Index, base.start, extent(close)[1], [base, *subscripts], base.node, _nodes(subscripts))

    def keyword(self, name: Token, value: Part) -> tuple[Token, Part]:
        return name, value

    def call(self, name: Token, _: Token, *items: Any) -> Part:
        *written, close = items
        arguments = [item for item in written if isinstance(item, Part)]
        named: dict[str, Part] = {}
        for key, value in (item for item in written if not isinstance(item, Part)):
            if key.value in named:
                raise ModelError(f"{name} is given {key} twice.", Span(self._source, *extent(key)), "Remove one.")
            named[key.value] = value
        given = tuple(_with_formula(part.node) if name in _SOLVERS else part.node for part in arguments)
        fields = name.value, given, tuple((key, value.node) for key, value in named.items())
        return self._part(ast.Call, extent(name)[0], extent(close)[1], [*arguments, *named.values()], *fields)

    def _only_nimble(self, token: Token, what: str) -> None:
        self._from_nimble.append((Span(self._source, *extent(token)), what))

    def _part(self, kind: type, start: int, end: int, children: list[Any], *fields: object) -> Part:
        span = Span(self._source, start, end)
        depth = 1 + max([child.depth for child in children if child], default=0)
        if depth > MAX_NESTING:
            raise too_deep(span)
        return Part(kind(*fields, span=span), start, end, depth)

    def _statement(self, kind: type, start: int, end: int, children: list[Any], *fields: object) -> Block:
        part = self._part(kind, start, end, children, *fields)
        return Block((part.node,), part.depth)
