"""Read and write files, with the system's complaints turned into plain errors."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..errors import ModelError, did_you_mean
from ..storage.sharing import move
from .limits import MAX_BYTES

PathLike = str | os.PathLike[str]

# No multi-byte code page is tried, since a wrong guess at one could swallow a separator.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_bytes(path: PathLike) -> bytes:
    try:
        file = Path(path).expanduser()
        if file.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is larger than {MAX_BYTES:,} bytes, which is the limit.")
        return file.read_bytes()
    except FileNotFoundError:
        neighbours = (other.name for other in file.parent.glob("*"))
        raise ModelError(f"There is no file {path}.", hint=did_you_mean(file.name, neighbours)) from None
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None


def read_text(path: PathLike) -> str:
    """A text file in UTF-8, UTF-16 or a Western code page, with its line ends as `\\n`."""
    from charset_normalizer import from_bytes

    matches = from_bytes(read_bytes(path), cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    # The library ranks by likeness to prose, which on a table of numbers can put a code page above valid UTF-8.
    decoded = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if decoded is None:
        raise ModelError(f"{path} is not a text file.", hint="Save it as UTF-8 text.")
    return str(decoded).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def reported(path: PathLike) -> Iterator[None]:
    """Turn a failure to write `path` into a plain error."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Where to write a file that takes the place of `path` only once it is complete."""
    target = Path(path).resolve()
    partial = target.parent / f".{target.name}.{secrets.token_hex(4)}.partial"
    with reported(path):
        # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
        if target.exists() and not target.is_file():
            yield target
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
            move(partial, target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike) -> Iterator[TextIO]:
    """A text file, by `replacing`. A file's name that is not Unicode is written with escapes."""
    with replacing(path) as place, open(place, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield file
