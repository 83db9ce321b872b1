"""Read and write files, with the system's complaints turned into plain errors."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..errors import ModelError, did_you_mean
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
def writing(path: PathLike) -> Iterator[TextIO]:
    """A text file that takes the place of `path` only once it is complete."""
    target = Path(path).resolve()
    partial = target.parent / f".{target.name}.{os.getpid()}.partial"
    # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
    direct = target.exists() and not target.is_file()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target if direct else partial, "w", encoding="utf-8", newline="") as file:
            yield file
        if not direct:
            partial.replace(target)
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if os.path.exists(partial):
            partial.unlink()
