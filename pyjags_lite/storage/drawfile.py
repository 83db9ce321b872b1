"""A checkpoint's draws: one .npy file, of which each save writes only the new rows."""

from __future__ import annotations

import math
import os
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import ModelError
from . import memory


def check_room(folder: Path, shape: tuple[int, int, int]) -> None:
    size, free = 8 * math.prod(shape), shutil.disk_usage(folder).free
    if size > free:
        raise ModelError(
            f"The draws need {memory.size_words(size)}, and the disk of {folder} has {memory.size_words(free)} free.",
            hint="Make room, thin more, save fewer nodes, or keep only the means of large arrays with running=[...].",
        )


def _bytes(rows: np.ndarray) -> memoryview:
    return rows.reshape(-1).view(np.uint8).data


@dataclass(eq=False)
class DrawFile:
    """`values` is in memory if it fits, and otherwise the file itself. Each chain's first `rows` are safely in it."""

    path: Path
    values: np.ndarray
    rows: list[int]
    checksums: list[int]

    @staticmethod
    def create(path: Path, shape: tuple[int, int, int]) -> DrawFile:
        check_room(path.parent, shape)
        path.unlink(missing_ok=True)
        mapped = np.lib.format.open_memmap(path, "w+", float, shape)
        on_disk = not memory.fits(shape)
        if on_disk and hasattr(os, "posix_fallocate"):  # a mapped page that finds the disk full kills the process
            with open(path, "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
        return DrawFile(path, mapped if on_disk else np.zeros(shape), [0] * shape[0], [0] * shape[0])

    @staticmethod
    def open(path: Path, rows: list[int], checksums: list[int], writable: bool) -> DrawFile:
        # Mapped for reading first, since mapping a truncated file for writing would lengthen it.
        values = mapped = np.load(path, "r")
        if memory.fits(mapped.shape):
            values = np.zeros(mapped.shape)
            for chain, count in enumerate(rows):
                values[chain, :count] = mapped[chain, :count]
        if [zlib.crc32(_bytes(values[chain, :count])) for chain, count in enumerate(rows)] != checksums:
            raise ValueError(f"the draws in {path.name} do not match their checksums")
        return DrawFile(path, np.load(path, "r+") if values is mapped and writable else values, rows, checksums)

    def write(self, filled: Sequence[int]) -> None:
        """Bring the file up to so many rows of each chain."""
        values, checksums = self.values, list(self.checksums)
        with open(self.path, "r+b") as file:
            header = file.seek(0, os.SEEK_END) - values.nbytes
            for chain, (first, end) in enumerate(zip(self.rows, filled, strict=True)):
                new = _bytes(values[chain, first:end])
                checksums[chain] = zlib.crc32(new, checksums[chain])
                if not isinstance(values, np.memmap):
                    file.seek(header + 8 * (chain * values.shape[1] + first) * values.shape[2])
                    file.write(new)
            if isinstance(values, np.memmap):
                values.flush()
            file.flush()
            os.fsync(file.fileno())
        self.rows, self.checksums = list(filled), checksums
