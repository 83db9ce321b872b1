"""Say what a syntax error is, in the modeller's words, with the likely fix."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from lark import Token

from ..errors import ModelError, Source, Span
from .tokens import CLOSERS, Tokens, extent

_CHARACTER_HINTS = {
    "%": "The operators with % are %*%, %% and %/%.",
    "$": "Pass each column as data under a name of its own.",
    "_.": "A name starts with a letter.",
    "\"'`\u2018\u2019\u201c\u201d": "The language has no strings. Remove the quotes; code text as numbers.",
    "\u2010\u2011\u2012\u2013\u2014\u2212": "Type a plain minus sign, -.",
    "\u02dc\u223c\uff5e": "Type a plain tilde, ~.",
    "\u2190": "Type <-.",
    "\u00b7\u00d7\u2217": "Type * to multiply.",
}
_OPERATORS = {"SIGN", "TIMES", "SPECIAL", "POWER", "COLON", "WINBUGS_COLON", "COMPARE", "AND", "OR", "NOT"}
_OPERAND_STARTS = {"NAME", "NUMBER", "OPEN"}
_RELATION = "A relation is x <- expression, or x ~ distribution(...)."
_LOOP = "A loop is written for (i in 1:n) { ... }."


def stray_character(source: Source, position: int) -> ModelError:
    character = source.text[position]
    if source.text.startswith("/*", position):
        return ModelError("This comment is never closed.", Span(source, position, position + 2), "End it with */.")
    hint = next((hint for characters, hint in _CHARACTER_HINTS.items() if character in characters), "")
    shown = character if "!" <= character <= "~" else unicodedata.name(character, f"U+{ord(character):04X}")
    return ModelError(
        f"The character {shown} cannot be used here.",
        Span(source, position, position + 1),
        hint or "Names are made of A to Z, digits, . and _. A comment starts with #.",
    )


@dataclass(frozen=True)
class _Stuck:
    """The parser has accepted `tokens.recent`, and wants one of `expected` but got `token`."""

    tokens: Tokens
    token: Token
    expected: set[str]

    @property
    def previous(self) -> Token:
        return self.tokens.recent[-1] if self.tokens.recent else self.token

    @property
    def bracket(self) -> str:
        return self.tokens.open[-1].value if self.tokens.open else ""

    @property
    def shown(self) -> str:
        return self.span.text or "the end of the text"

    @property
    def span(self) -> Span:
        return self.tokens.span(self.token)

    @property
    def starts_line(self) -> bool:
        return "\n" in self.tokens.source.text[extent(self.previous)[1] : self.span.start]

    def error(self, message: str, hint: str, at: Token | None = None) -> ModelError:
        return ModelError(message, self.tokens.span(at or self.token), hint)


def _foreign_syntax(stuck: _Stuck) -> ModelError | None:
    token, previous, tokens = stuck.token, stuck.previous, stuck.tokens
    if token == "/" and tokens.source.text.startswith("//", stuck.span.start - (previous == "/")):
        return stuck.error("// does not start a comment.", "Start a comment with #.")
    if previous == "-" and token == ">":
        return stuck.error("Assignment with -> is not part of the language.", "Write x <- expression.")
    if previous.type == "NAME" and tokens.before(2)[-1:].isdigit() and tokens.recent[-2].type == "NUMBER":
        number = tokens.recent[-2]
        if extent(number)[1] == extent(previous)[0]:
            fix = "Write * between a number and a name."
            return stuck.error(
                f"{tokens.span(number).text}{tokens.span(previous).text} is not a number.", fix, previous
            )
    return None


def _loop_header(stuck: _Stuck) -> ModelError | None:
    before = stuck.tokens.before
    if before() == "for" or (before(2), before()) == ("for", "(") or (before(3), before(2)) == ("for", "("):
        return stuck.error(f"This loop cannot go on with {stuck.shown}.", _LOOP)
    return None


def _relation(stuck: _Stuck) -> ModelError | None:
    token, before = stuck.token, stuck.tokens.before
    if before() == "~" or before(2) == "~":
        return stuck.error(
            "~ must be followed by a distribution and its parameters, such as dnorm(0, 1).",
            "To compute a value, use <-. To transform a draw, draw it under one name and transform it under another.",
            None if before() == "~" else stuck.previous,
        )
    if token.type == "BOUND":
        return stuck.error(f"{token}(,) can only follow a distribution, and only once.", "Write x ~ dnorm(0, 1) T(0,).")
    if stuck.bracket != "{" or not stuck.expected & {"_ARROW"}:
        return None
    if token == "<":
        return stuck.error("< cannot define a variable.", "Write <- for a value, or ~ for a distribution.")
    if stuck.starts_line or token.type in ("_CLOSE_BRACE", "_SEMICOLON", "$END", "NAME", "FOR"):
        return stuck.error(
            "This starts a relation, but no <- or ~ follows.",
            f"If it belongs to the expression before it, an operator is missing. {_RELATION}",
            stuck.previous,
        )
    return stuck.error(f"Expected <- or ~, not {stuck.shown}.", _RELATION)


def _operator(stuck: _Stuck) -> ModelError | None:
    token, previous = stuck.token, stuck.previous
    if previous.type in _OPERATORS or previous in ("<-", "="):
        return stuck.error(
            f"{previous} must be followed by a value, not {stuck.shown}.", "Add the value, or remove it."
        )
    if previous.type in ("NAME", "NUMBER", "CLOSE", "CLOSE_SQUARE"):
        if token.type == "COMPARE" and "AND" in stuck.expected:
            return stuck.error("Comparisons cannot be chained.", "Write a < b && b < c.")
        if token == ":" and "COMPARE" in stuck.expected:
            return stuck.error("A range has only one colon.", "Put brackets around each range.")
    return None


def _brackets(stuck: _Stuck) -> ModelError | None:
    token, tokens, bracket = stuck.token, stuck.tokens, stuck.bracket
    if bracket in ("", "{"):
        if token in (")", "]"):
            return stuck.error(f"This {token} closes nothing.", "Remove it, or add the bracket that should open it.")
        return _unclosed_brace(stuck) if bracket and token.type == "$END" else None
    opener, closer = tokens.open[-1], CLOSERS[bracket]
    if token == closer or (token == "," and stuck.previous in ("(", ",")):
        what = "T(,), I(,) and C(,) need their comma" if "_COMMA" in stuck.expected else "A value is missing here"
        return stuck.error(f"{what}.", "Leave a place blank only in subscripts, x[, 1], and in bounds, T(0,).")
    if token == "<-" and tokens.span(opener).line == stuck.span.line:
        return stuck.error(
            f"<- cannot stand inside the {bracket} that is still open here.",
            f"Add the missing {closer}. To compare with a negative number, put a space after <.",
        )
    if token == "=":
        return stuck.error("= cannot stand here.", "To compare two values, write ==.")
    if (
        token.type in _OPERAND_STARTS
        and not stuck.starts_line
        and "CLOSE" + "_SQUARE" * (bracket == "[") in stuck.expected
    ):
        return stuck.error(f"A comma, an operator or {closer} is missing before {stuck.shown}.", "")
    if stuck.starts_line or token.type in ("$END", "FOR") or token in (")", "]", "{", "}", ";", "~", "<-"):
        return stuck.error(
            f"This {bracket} is never closed.", f"Add {closer} before {stuck.shown} on line {stuck.span.line}.", opener
        )
    return None


def _unclosed_brace(stuck: _Stuck) -> ModelError:
    """Any brace takes the next }, so indentation is the only sign of which one lacks its own."""
    tokens = stuck.tokens
    indents = [len(line) - len(line.lstrip()) for line in tokens.source.text.expandtabs(4).split("\n")]
    misfits = (o for o, c in tokens.braces if indents[(c.line or 1) - 1] < indents[(o.line or 1) - 1])
    return stuck.error("This { is never closed.", "Add the missing }.", next(misfits, tokens.open[-1]))


_KNOWN: tuple[Callable[[_Stuck], ModelError | None], ...] = (
    _foreign_syntax,
    _loop_header,
    _relation,
    _operator,
    _brackets,
)


def unexpected(tokens: Tokens, token: Token, expected: set[str]) -> ModelError:
    stuck = _Stuck(tokens, token, expected)
    for explain in _KNOWN:
        if error := explain(stuck):
            return error
    if not stuck.bracket:
        hint = "A file is var ...; then data { ... }, then model { ... }, and only the last is required."
    elif token.type in _OPERAND_STARTS:
        hint = f"An operator may be missing before it. {_RELATION}"
    else:
        hint = _RELATION
    return stuck.error(f"Did not expect {stuck.shown} here.", hint)
