"""Named arrays and texts in a zip file that `numpy.load` opens, written so that a crash damages nothing."""

from __future__ import annotations

import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import ModelError
from . import memory
from .sharing import move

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
        move(partial, path)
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
        for entry in archive.infolist():
            with archive.open(entry) as member:
                name = entry.filename.removesuffix(".npy")
                if name == entry.filename:
                    texts[name] = member.read().decode()
                elif name != "draws" or memory.fits((entry.file_size // 8,)):
                    arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                else:
                    arrays[name] = _mapped(path, entry, member)
    return texts, arrays


def _mapped(path: Path, entry: zipfile.ZipInfo, member: IO[bytes]) -> np.ndarray:
    """An array too large for memory, used where it lies in the file."""
    np.lib.format.read_magic(member)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
    if entry.compress_type != zipfile.ZIP_STORED or dtype != np.float64:
        raise ValueError(f"{entry.filename} is too large for memory, and not plain numbers that can stay on disk")
    # A zip entry's header is 30 bytes, which end with the lengths of the name and the extras that follow.
    lengths = np.fromfile(path, "<u2", 2, offset=entry.header_offset + 26)
    start = entry.header_offset + 30 + int(lengths.sum()) + member.tell()
    while member.read(1 << 24):  # reaching the end checks the checksum
        pass
    return np.memmap(path, dtype, "r", start, shape, "F" if by_column else "C")
