"""Phrases that error messages share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..errors import ModelError, Span
from ..plates.tensor import ShapeError


def number_words(value: float) -> str:
    return "missing (NA)" if value != value else f"{value:.10g}".replace("inf", "Inf")


def shape_words(shape: Sequence[int] | np.ndarray) -> str:
    if len(shape) > 1:
        return "dimensions " + " x ".join(map(str, shape))
    return f"{math.prod(shape)} element{'' if math.prod(shape) == 1 else 's'}"


def arguments_words(count: float) -> str:
    return f"{count} argument{'' if count == 1 else 's'}"


def others(count: int) -> str:
    return f" The same goes for {count - 1:,} more." if count > 1 else ""


@contextmanager
def at(span: Span, what: str = "") -> Iterator[None]:
    """Give a place in the source to errors that arise without one."""
    try:
        yield
    except ShapeError as error:
        raise ModelError(f"The arguments of {what or span.text} do not fit: {error}.", span) from None
    except ModelError as error:
        raise error if error.span else ModelError(error.message, span, error.hint) from None
