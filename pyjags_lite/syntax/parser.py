"""Parse a model, or the name of something to monitor."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

from lark import Token, UnexpectedCharacters, UnexpectedToken

from ..errors import ModelError, Source, Span
from . import ast, document, grammar, mistakes
from .builder import Builder
from .limits import MAX_NESTING, MAX_TEXT, too_deep
from .tokens import Tokens, extent

# One level of the tree holds a few parser states, so a stack this tall can only end in too deep a tree.
_MAX_STACK = 20 * MAX_NESTING


@lru_cache(maxsize=4)  # a simulation study builds one model many times
def parse(text: str, name: str = "", ranges: Literal["jags", "winbugs"] = "jags") -> ast.Program:
    """The tree of a model. `name` is the file name that errors show.

    `ranges` says how to read `1:k-1`: JAGS takes it as `(1:k)-1` and WinBUGS as `1:(k-1)`.
    """
    source = _source(text, name)
    start = document.model_start(source)
    program, end, arrows = _run(source, "program", start, "COLON" if ranges == "jags" else "WINBUGS_COLON")
    return replace(program, trailer=document.trailer(source, end), spaced_arrows=tuple(arrows))


def parse_target(text: str) -> ast.Target:
    """A variable or a part of one, such as `b[2,1:3]`."""
    source = _source(text, "")
    try:
        return _run(source, "target", 0, "COLON")[0].node
    except ModelError as error:
        raise ModelError(
            f"{text[:100]!r} does not name a variable or a part of one.", error.span, "Write it like b or b[2,1:3]."
        ) from None


def _source(text: str, name: str) -> Source:
    if len(text) > MAX_TEXT:
        raise ModelError(
            f"The model has {len(text):,} characters, and the limit is {MAX_TEXT:,}.",
            hint="Use loops for repeated relations, and pass numbers as data.",
        )
    return Source(text.replace("\r\n", "\n").replace("\r", "\n"), name)


def _run(source: Source, rule: str, start: int, colon: str) -> tuple[Any, int, list[Span]]:
    """The value of `rule`, read from `start` on, where it ended, and each `< -` that stood for an arrow."""
    parser = grammar.load("model", Builder, "program", "target").parse_interactive(
        " " * start + source.text[start:], rule
    )
    state = parser.parser_state
    tokens = Tokens(source, parser.lexer_thread.lex(state), parser.choices, colon, has_blocks=rule == "program")
    building = grammar.BUILDER.set(Builder(source))
    try:
        for token in tokens:
            state.feed_token(token)
            if len(state.state_stack) > _MAX_STACK:
                raise too_deep(tokens.span(token))
        end = extent(tokens.recent[-1])[1] if tokens.recent else start
        return state.feed_token(Token("$END", "", end), is_end=True), end, tokens.spaced_arrows
    except UnexpectedCharacters as error:
        raise mistakes.stray_character(source, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        raise mistakes.unexpected(tokens, error.token, set(error.expected)) from None
    finally:
        grammar.BUILDER.reset(building)
