"""How the values of options are written."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import click

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class _Value(click.ParamType):
    """`read` raises ValueError for a text that is not of the `form`."""

    def __init__(self, name: str, form: str, read: Callable[[str], Any]) -> None:
        self.name, self._form, self._read = name, form, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value) if isinstance(value, str) else value
        except ValueError:
            self.fail(f"{value!r:.60} is not {self._form}.", param, ctx)


def split_names(text: str) -> list[str]:
    """At the commas and spaces that are outside square brackets."""
    return re.findall(r"[^\s,;\[]+(?:\s*\[[^\]]*\]?)?|\[", text)


def _whole(text: str, least: int) -> int:
    number = int(text) if text.isdecimal() else float(text)
    if not least <= number < math.inf or number % 1:
        raise ValueError
    return int(number)


def _seconds(text: str) -> float:
    seconds = float(text[:-1]) * _UNITS[text[-1]] if text[-1:] in _UNITS else float(text)
    if not seconds > 0:
        raise ValueError
    return seconds


def _pair(text: str) -> tuple[str, str]:
    name, value = (part.strip() for part in text.split("=", 1))
    if not (name and value):
        raise ValueError
    return name, value


def _numbers(text: str) -> tuple[str, float | list[float]]:
    name, value = _pair(text)
    numbers = [math.nan if part.strip() == "NA" else float(part) for part in value.split(",")]
    return name, numbers if len(numbers) > 1 else numbers[0]


COUNT = _Value("n", "a whole number, 0 or more", lambda text: _whole(text, 0))
POSITIVE = _Value("n", "a whole number, 1 or more", lambda text: _whole(text, 1))
SECONDS = _Value("time", "a time such as 90, 90s, 30m, 2h or 1d", _seconds)
NAMES = _Value("names", "a list of names", split_names)
PAIR = _Value("name=value", "a name, = and a value", _pair)
NUMBERS = _Value("name=number", "a name, = and a number or numbers, such as n=32 or cut=0,1.5", _numbers)
