"""Named arrays and texts in a zip file that `numpy.load` opens, written so that a crash damages nothing."""

from __future__ import annotations

import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import ModelError

PARTIAL = ".partial"
UNREADABLE = (OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, zipfile.BadZipFile)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "What was saved there before is unharmed."
        raise ModelError(f"Cannot write {path}: {error.strerror or error}.", hint=hint) from None


@contextmanager
def reading_from(path: Path) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        raise ModelError(f"{path} is damaged, or is not a saved fit ({reason}).", hint="It was not changed.") from None


def write(path: Path, entries: Mapping[str, np.ndarray | str]) -> None:
    """The file takes the place of `path` only once all of it is on the disk."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        with open(partial, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, entry in entries.items():
                    if isinstance(entry, str):
                        archive.writestr(name, entry.encode(errors="replace"))
                        continue
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, entry, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # the new name must last too, before anything that the old file needs is deleted
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read(path: Path) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """The texts and the arrays, each checked against its checksum."""
    texts, arrays = {}, {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                if name.endswith(".npy"):
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
                else:
                    texts[name] = member.read().decode()
    return texts, arrays
