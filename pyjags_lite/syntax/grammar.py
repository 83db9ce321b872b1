"""Load a grammar, and build values as its parser reduces."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from lark import Lark

from ..resources import GRAMMAR

BUILDER: ContextVar[object] = ContextVar("builder")
"""The builder of the parse under way. Lark binds its callbacks once, but each text needs a builder of its own."""


class _Dispatch:
    """Hands each rule to the current builder's method of the same name, with no parse tree in between."""

    def __init__(self, builder: type) -> None:
        self._builder = builder

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_"):
            raise AttributeError(rule)
        method = getattr(self._builder, rule)
        return lambda children: method(BUILDER.get(), *children)


@cache
def load(name: str, builder: type | None, *starts: str, lexer: str = "basic") -> Lark:
    """With no builder, the parser gives a parse tree."""
    text = (GRAMMAR / f"{name}.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", lexer=lexer, start=list(starts), transformer=builder and _Dispatch(builder))
