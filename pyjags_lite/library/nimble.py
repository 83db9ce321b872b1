"""NIMBLE's named arguments, as (parameter, conversion)."""

from __future__ import annotations

from ..expr import Expr
from .declare import Formula

Keywords = dict[str, tuple[str, Formula]]


def renamed(**parameters: str) -> Keywords:
    return {keyword: (parameter, lambda x: x) for keyword, parameter in parameters.items()}


def reciprocal(**parameters: str) -> Keywords:
    return {keyword: (parameter, lambda x: 1.0 / x) for keyword, parameter in parameters.items()}


def _precision(sd: Expr) -> Expr:
    """A negative standard deviation gives a negative precision, and so is refused."""
    return 1.0 / (sd * abs(sd))


def precision(sd: str, variance: str) -> Keywords:
    return {sd: ("tau", _precision), **reciprocal(**{variance: "tau"})}
