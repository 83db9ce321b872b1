"""The stated limits on model text."""

from ..errors import ModelError, Span

MAX_TEXT = 20_000_000
"""Characters in a model."""

MAX_NESTING = 500
"""Brackets open at once, and levels of the tree: loops, calls, subscripts and operators together."""


def too_deep(span: Span) -> ModelError:
    return ModelError(
        f"This is nested more than {MAX_NESTING} levels deep, which is the limit.",
        span,
        "Give names to some of the inner parts, with <-.",
    )
