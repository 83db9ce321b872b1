"""Errors and warnings, with the source positions that they point at."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

_SHOWN_WIDTH = 100


@dataclass(frozen=True)
class Source:
    """A text, and the file name to show for it."""

    text: str = field(repr=False)
    name: str = ""


@dataclass(frozen=True)
class Span:
    """The characters `start` up to `end` of a source."""

    source: Source = field(repr=False)
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def text(self) -> str:
        """The spanned text on one line, shortened when long."""
        words = " ".join(self.source.text[self.start : self.end].split())
        return words if len(words) <= _SHOWN_WIDTH else words[: _SHOWN_WIDTH - 3] + "..."

    def display(self) -> str:
        """The source line with carets under the span."""
        text = self.source.text
        first = text.rfind("\n", 0, self.start) + 1
        last = text.find("\n", self.start)
        last = len(text) if last < 0 else last
        left = max(first, min(self.start - _SHOWN_WIDTH // 2, last - _SHOWN_WIDTH))
        right = min(last, left + _SHOWN_WIDTH)
        line = "".join(c if c.isprintable() else " " for c in text[left:right]).rstrip()
        carets = " " * (self.start - left) + "^" * max(1, min(self.end, right) - self.start)
        place = f"{self.source.name}, line {self.line}" if self.source.name else f"line {self.line}"
        return f"  {place}:\n    {line}\n    {carets}"


class ModelError(Exception):
    """A fault in a model, its data or its initial values."""

    def __init__(self, message: str, span: Span | None = None, hint: str = "") -> None:
        super().__init__(message, span, hint)
        self.message, self.span, self.hint = message, span, hint

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.message, self.span.display() if self.span else "", self.hint]))


class DataFault(ModelError):
    """Data that would be misread or cannot be used, though the model could be run on them."""


class OutOfTime(Exception):
    """`max_time` ended a run. Like anything else that ends one early, it has the draws so far, or None, as `fit`."""

    fit: Any = None


class ModelWarning(UserWarning):
    """Something in a model or its data that runs, but may not be what was meant."""


class ConvergenceWarning(UserWarning):
    """The draws cannot be trusted yet."""


def warn_user(message: str, category: type[Warning] = ModelWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause is found."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint that names the closest known name, or nothing if none is close."""
    spellings = {other.lower(): other for other in known if other != name}
    close = get_close_matches(name.lower(), spellings, n=1, cutoff=0.7)
    return f"Did you mean {spellings[close[0]]}?" if close else ""
