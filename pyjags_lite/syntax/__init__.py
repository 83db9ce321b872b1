"""Model text to syntax tree."""

from .limits import MAX_NESTING, MAX_TEXT
from .parser import parse, parse_target

__all__ = ["MAX_NESTING", "MAX_TEXT", "parse", "parse_target"]
