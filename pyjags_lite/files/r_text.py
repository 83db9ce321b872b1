"""R dumps and WinBUGS lists: one syntax, but WinBUGS fills its arrays row by row and R column by column."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from lark import Token, UnexpectedInput, UnexpectedToken

from ..errors import ModelError, ModelWarning, Source, Span
from ..syntax import grammar
from ..syntax.tokens import extent
from . import limits
from .numerals import r_numbers
from .r_values import Foreign, RList, RValue, classed

_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'|`[^`\n]*+`)|#[^\n]*""")
_MAX_STACK = 1000
_NOT_RUN = "A data file is parsed and never run. Run it in R, and save the values with dump() or save()."


class _Value(NamedTuple):
    content: RValue
    span: Span


def blank_comments(text: str) -> str:
    """The text with spaces for its comments, so that positions stay the same."""
    return _COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text) if "#" in text else text


def read_dump(source: Source, text: str) -> RList:
    """The objects that are assigned. `text` is the source with its comments blanked."""
    latest: dict[str, RValue] = {}
    for name, value in _parse(_Builder(source, 0, winbugs=False), text, "dump"):
        if name in latest:
            message = f"{name} is given more than once in {source.name}. The last value is used, as in JAGS."
            warnings.warn(message, ModelWarning, stacklevel=2)
        latest[name] = value
    return RList(tuple(latest.items()))


def read_list(source: Source, text: str, start: int) -> RList:
    """`text` is one `list(...)`, which stands at `start` in the source."""
    value = _parse(_Builder(source, start, winbugs=True), text, "value")
    if not isinstance(value.content, RList) or not all(name or isinstance(x, RList) for name, x in value.content.items):
        raise ModelError("Every value in this list needs a name.", value.span, "Write list(N = 2, y = c(1, 3)).")
    return value.content


def _parse(builder: _Builder, text: str, rule: str) -> Any:
    parser = grammar.load("data", _Builder, "dump", "value").parse_interactive(text, rule)
    building = grammar.BUILDER.set(builder)
    try:
        for token in parser.iter_parse():
            if len(parser.parser_state.state_stack) > _MAX_STACK:
                raise ModelError("These brackets are nested too deeply to be data.", builder.span(token))
        return parser.feed_eof()
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            end = builder.start + len(text.rstrip())
            message = "The data end in the middle of a value."
            raise ModelError(message, Span(builder.source, end, end), "A ) may be missing.") from None
        at = error.pos_in_stream or 0
        span = builder.span(error.token if isinstance(error, UnexpectedToken) else Token("", text[at], at))
        hint = f"A comma or a bracket may be missing or extra. {_NOT_RUN}"
        raise ModelError(f"Did not expect {span.text} here in the data.", span, hint) from None
    finally:
        grammar.BUILDER.reset(building)


def _unquoted(token: Token) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", token[1:-1]) if token.type == "QUOTED" else "".join(token.split())


class _Builder:
    """One method for each named alternative of grammar/data.lark."""

    def __init__(self, source: Source, start: int, winbugs: bool) -> None:
        self.source, self.start, self._winbugs = source, start, winbugs
        self._cells = 0.0
        self._winbugs_array: Span | None = None

    def span(self, token: Token) -> Span:
        start, end = extent(token)
        return Span(self.source, self.start + start, self.start + end)

    def dump(self, *assignments: tuple[str, RValue]) -> tuple[tuple[str, RValue], ...]:
        return assignments

    def assignment(self, key: Token, value: _Value) -> tuple[str, RValue]:
        if isinstance(value.content, RList) and self._winbugs_array:
            raise ModelError(
                "R would fill this array column by column, and WinBUGS row by row.",
                self._winbugs_array,
                f"For WinBUGS's order, start with list( and remove {self.span(key).text} <-. For R's, remove .Data =.",
            )
        self._winbugs_array = None
        return _unquoted(key), value.content

    def argument(self, key: Token | None, value: _Value) -> tuple[str, _Value]:
        return _unquoted(key) if key else "", value

    def numbers(self, token: Token) -> _Value:
        span, inside = self.span(token), token.index("(") + 1
        return _Value(r_numbers(token[inside:-1], self.source, span.start + inside, ","), span)

    def word(self, token: Token) -> _Value:
        span = self.span(token)
        return _Value(None if token == "NULL" else r_numbers(token, self.source, span.start, ","), span)

    def text(self, token: Token) -> _Value:
        return _Value(np.array([_unquoted(token)], dtype=object), self.span(token))

    def range(self, first: Token, last: Token) -> _Value:
        span = Span(self.source, self.span(first).start, self.span(last).end)
        low, high = (float(_numeric(self.word(end))[0]) for end in (first, last))
        if not math.isfinite(high - low):
            raise ModelError("A range needs a number at each end.", span)
        count = self._spend(math.floor(abs(high - low) + 1e-10) + 1, span)
        return _Value(low + math.copysign(1, high - low) * np.arange(count, dtype=np.float64), span)

    def call(self, function: Token, *arguments: tuple[str, _Value]) -> _Value:
        span = self.span(function)
        if function == "list":
            return _Value(RList(tuple((key, value.content) for key, value in arguments)), span)
        if function == "c":
            parts = [_vector(value) for _, value in arguments if value.content is not None]
            return _Value(np.concatenate(parts) if parts else None, span)
        if function == "structure":
            return _Value(self._structure(span, arguments), span)
        if function.value not in _FUNCTIONS:
            raise ModelError(f"{span.text}() is R code.", span, _NOT_RUN)
        make, parameters = _FUNCTIONS[function.value]
        return _Value(make(self, span, *_matched(span, arguments, parameters.split())), span)

    def _structure(self, span: Span, arguments: tuple[tuple[str, _Value], ...]) -> RValue:
        named = dict(arguments)
        data, dim = named.get(".Data") or named.get(""), named.get(".Dim") or named.get("dim")
        if data is None or [key for key, _ in arguments].count("") > (".Data" not in named):
            raise ModelError("structure() needs one vector.", span, "Write structure(.Data = c(...), .Dim = c(2, 3)).")
        classes = _vector(named["class"]).tolist() if "class" in named else ["data.frame"] * ("row.names" in named)
        data = _Value(classed(data.content, classes), data.span)
        if isinstance(data.content, RList):
            keys = _vector(named[".Names"]) if ".Names" in named else [key for key, _ in data.content.items]
            items = zip(map(str, keys), (item for _, item in data.content.items), strict=False)
            return RList(tuple(items), classes)
        if dim is None or isinstance(data.content, Foreign):
            if not dim and (misspelt := next((x for x in named if x.lower().strip(".") in ("dim", "dims")), None)):
                raise ModelError(f"structure() has no {misspelt}.", named[misspelt].span, "Write .Dim.")
            return data.content
        if ".Data" in named:
            self._winbugs_array = span
        # R's dput() also writes an outer list(, but gives itself away by dim =, 2L or 2:3.
        from_r = "dim" in named or (".Data" not in named and re.search("[L:]", dim.span.text))
        return _shaped(data, self._sizes(dim), "C" if self._winbugs and not from_r else "F")

    def _sizes(self, value: _Value, count: int | None = None) -> tuple[int, ...]:
        sizes = _numeric(value).tolist()
        if not 0 < len(sizes) <= (count or limits.MAX_DIMENSIONS) or not all(n >= 0 and n.is_integer() for n in sizes):
            wanted = "one whole number" if count else f"1 to {limits.MAX_DIMENSIONS} whole numbers"
            raise ModelError(f"This size must be {wanted}, not negative or missing.", value.span)
        limits.check_size(math.prod(max(n, 1.0) for n in sizes), value.span)
        return tuple(map(int, sizes))

    def _spend(self, cells: int, span: Span) -> int:
        self._cells += cells
        limits.check_size(self._cells, span)
        return cells

    def _filled(self, span: Span, data: _Value, shape: tuple[int, ...], order: Literal["C", "F"]) -> np.ndarray:
        values = _vector(data)
        if values.size == 1:
            data = _Value(values.repeat(self._spend(math.prod(shape), span)), data.span)
        return _shaped(data, shape, order)

    def _array(self, span: Span, data: _Value, dim: _Value | None, _: _Value | None) -> np.ndarray:
        return self._filled(span, data, self._sizes(dim), "F") if dim else _vector(data)

    def _matrix(
        self, span: Span, data: _Value, nrow: _Value | None, ncol: _Value | None, byrow: _Value | None, _: _Value | None
    ) -> np.ndarray:
        size = _vector(data).size
        rows, columns = (self._sizes(given, 1)[0] if given else 0 for given in (nrow, ncol))
        rows = rows if nrow else -(-size // max(columns, 1))
        columns = columns if ncol else -(-size // max(rows, 1))
        return self._filled(span, data, (rows, columns), "C" if byrow and _numeric(byrow).any() else "F")

    def _rep(self, span: Span, x: _Value, times: _Value | None, each: _Value | None) -> np.ndarray:
        values = _vector(x)
        tiles, repeats = (self._sizes(given, 1)[0] if given else 1 for given in (times, each))
        size = self._spend(values.size * tiles * repeats, span)
        return np.tile(values.repeat(repeats), tiles) if size else values[:0]

    def _zeros(self, span: Span, length: _Value) -> np.ndarray:
        return np.zeros(self._spend(self._sizes(length, 1)[0], span))


_FUNCTIONS: dict[str, tuple[Callable[..., RValue], str]] = {
    "array": (_Builder._array, "data dim dimnames"),
    "matrix": (_Builder._matrix, "data nrow ncol byrow dimnames"),
    "rep": (_Builder._rep, "x times each"),
    "as.integer": (lambda builder, span, x: np.trunc(_numeric(x)), "x"),
    **dict.fromkeys(("as.numeric", "as.double"), (lambda builder, span, x: _numeric(x), "x")),
    **dict.fromkeys(("integer", "numeric", "double", "logical", "character"), (_Builder._zeros, "length")),
}


def _matched(span: Span, arguments: tuple[tuple[str, _Value], ...], parameters: list[str]) -> list[_Value | None]:
    """The arguments in the order of `parameters`: first by name and then by position, as in R."""
    given = {key: value for key, value in arguments if key}
    free = [parameter for parameter in parameters if parameter not in given]
    given.update(zip(free, (value for key, value in arguments if not key), strict=False))
    if len(given) < len(arguments) or not given.keys() <= set(parameters) or parameters[0] not in given:
        raise ModelError(f"In a data file, {span.text}() takes {', '.join(parameters)}.", span, _NOT_RUN)
    return [given.get(parameter) for parameter in parameters]


def _vector(value: _Value) -> np.ndarray:
    if not isinstance(value.content, np.ndarray):
        raise ModelError("A vector is needed here.", value.span)
    return value.content.ravel(order="F")


def _numeric(value: _Value) -> np.ndarray:
    values = _vector(value)
    if values.dtype == object:
        raise ModelError("Numbers are needed here, not text.", value.span)
    return values


def _shaped(data: _Value, shape: tuple[int, ...], order: Literal["C", "F"]) -> np.ndarray:
    values = _vector(data)
    if values.size != math.prod(shape):
        needed = f"{' x '.join(map(str, shape))} needs {math.prod(shape)}"
        raise ModelError(f"There are {values.size} values here, but an array of {needed}.", data.span)
    return values.reshape(shape, order=order)
