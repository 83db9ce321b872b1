"""Find the model in a document that also holds prose, data and initial values.

Text outside the model is skipped only if it does not look like code: a dropped relation would change the posterior.
"""

import re

from ..errors import ModelError, Source, Span

_COMMENT = re.compile(r"#[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_NAME = r"[A-Za-z][\w.]*+"
_LEFT_SIDE = rf"{_NAME}[ \t]*+(?:\([^\n()]{{0,200}}\)|\[[^\n<~=]{{0,200}}\])?[ \t]*+"
_MODEL = re.compile(r"(?<![\w.])model\s*+(?:;\s*+)?\{")
_START = re.compile(
    rf"\A[\s\ufeff]*+(?:var|model(?=\s*+[;{{]))\b|^[ \t]*+var\s++{_NAME}\s*+[\[,;]"
    rf"|(?<![\w.])data\s*+\{{|{_MODEL.pattern}",
    re.MULTILINE,
)
_CODE = re.compile(
    rf"(?:^|(?<=[;{{}}]))[ \t]*+({_LEFT_SIDE}(?:<-|~\s*+(?:d[\w.]*+|car\.\w++)\s*+\()"
    rf"|for\s*+\(\s*+{_NAME}\s++in\b|data\s*+\{{)",
    re.MULTILINE,
)
_ASSIGNMENT = re.compile(rf"[\s;]*+({_LEFT_SIDE}[=~])")
_BLOCK = re.compile(rf"^[ \t]*+({_NAME})\s*+\{{", re.MULTILINE)


def blank_comments(text: str) -> str:
    """The text with spaces for its comments, so that positions stay the same."""
    return _COMMENT.sub(lambda comment: " " * len(comment[0]), text)


def model_start(source: Source) -> int:
    """Where the `var`, `data` or `model` block begins."""
    text = blank_comments(source.text)
    start = _START.search(text)
    if start is None:
        raise _no_model(source, text)
    prose = text[: start.start()]
    if code := _BLOCK.search(prose) or _CODE.search(prose):
        raise ModelError(
            "This looks like code, but it stands before the model.",
            Span(source, *code.span(1)),
            "Move it inside model { ... } or data { ... }, or start its line with # if it is a remark.",
        )
    return start.start()


def trailer(source: Source, end: int) -> Span | None:
    """What follows the model's closing brace at `end`, if it is more than comments."""
    text = blank_comments(source.text[end:])
    if not text.replace(";", " ").strip():
        return None

    def at(start: int, stop: int) -> Span:
        return Span(source, end + start, end + stop)

    ended = f"The model ends with the }} on line {Span(source, end - 1, end).line}"
    if second := _MODEL.search(text):
        raise ModelError(
            "This text holds more than one model.", at(*second.span()), "Keep the one that you want to run."
        )
    if code := _ASSIGNMENT.match(text) or _CODE.search(text):
        raise ModelError(
            "This looks like code, but it stands after the model.",
            at(*code.span(1)),
            f"{ended}. Remove a }} too many, move this up, or start its line with # if it is a remark.",
        )
    if text.count("}") > text.count("{"):
        last = text.rindex("}")
        raise ModelError("This } closes nothing.", at(last, last + 1), f"{ended}. Remove one }}, or add a missing {{.")
    return at(0, len(text))


def _no_model(source: Source, text: str) -> ModelError:
    word = re.search(r"^[ \t]*+(model)\b", text, re.IGNORECASE | re.MULTILINE)
    if word and word[1] != "model":
        return ModelError(f"{word[1]} must be in lower case.", Span(source, *word.span(1)), "Write model { ... }.")
    if word:
        return ModelError("model must be followed by {.", Span(source, *word.span(1)), "Write model { ... }.")
    first = re.search(r"\S+", text)
    return ModelError(
        "There is no model block in this text.",
        first and Span(source, *first.span()),
        "Put the relations inside model { ... }.",
    )
