"""The token stream: marks keywords by their neighbours, and follows the brackets."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Iterator

from lark import Token

from ..errors import Source, Span
from .limits import MAX_NESTING, too_deep

CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BLOCKS = {"var": "_VAR", "data": "_DATA", "model": "_MODEL"}


def extent(token: Token) -> tuple[int, int]:
    start = token.start_pos or 0
    return start, start + len(token)


class Tokens:
    """Iterates up to the model's closing brace, and remembers what a syntax error needs."""

    def __init__(
        self, source: Source, raw: Iterator[Token], expected: Callable[[], Container[str]], colon: str, has_blocks: bool
    ) -> None:
        self.source = source
        self.recent: deque[Token] = deque(maxlen=4)
        self.open: list[Token] = []
        self.braces: list[tuple[Token, Token]] = []
        self._raw, self._colon, self._has_blocks = raw, colon, has_blocks
        self.spaced_arrows: list[Span] = []
        self._expected, self._has_if = expected, False

    def span(self, token: Token) -> Span:
        return Span(self.source, *extent(token))

    def before(self, steps: int = 1) -> str:
        """An accepted token, counting back from the last."""
        return self.recent[-steps] if len(self.recent) >= steps else ""

    def __iter__(self) -> Iterator[Token]:
        in_model = False
        ahead = next(self._raw, None)
        while (token := ahead) is not None:
            ahead = None
            if token.type == "NAME":
                ahead = next(self._raw, None)
                token.type = self._role(token, called=ahead is not None and ahead.type == "OPEN")
                in_model |= token.type == "_MODEL"
            elif token.type == "COLON":
                token.type = self._colon
            elif token == "<" and "_ARROW" in self._expected() and (ahead := next(self._raw, None)) == "-":
                self.spaced_arrows.append(Span(self.source, extent(token)[0], extent(ahead)[1]))
                token, ahead = token.update("_ARROW", "<-"), None
            yield token
            self._accept(token)
            # What follows the model need not be made of tokens, so never look past its end.
            if in_model and not self.open and token.type == "_CLOSE_BRACE":
                return
            ahead = ahead or next(self._raw, None)

    def _role(self, name: Token, called: bool) -> str:
        word = name.value
        if called:
            if word == "for":
                return "FOR"
            if word in ("T", "I", "C") and self.before() in (")", "~"):
                return "BOUND"
            if word == "if":
                self._has_if = True
                return "IF"
        if word == "else" and self._has_if:
            return "_ELSE"
        if word == "in" and (self.before(3), self.before(2)) == ("for", "("):
            return "IN"
        if word in _BLOCKS and self._has_blocks and not self.open and not self._in_declaration():
            return _BLOCKS[word]
        return "NAME"

    def _in_declaration(self) -> bool:
        return bool(self.recent) and self.recent[-1].type in ("_VAR", "_COMMA")

    def _accept(self, token: Token) -> None:
        self.recent.append(token)
        if token.value in CLOSERS:
            self.open.append(token)
            if len(self.open) > MAX_NESTING:
                raise too_deep(self.span(token))
        elif token.value in ")]}":
            opener = self.open.pop()
            if token.value == "}":
                self.braces.append((opener, token))
