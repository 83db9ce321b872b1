"""Replace one set of files in a folder by another, so that it never holds some of each.

The folder itself cannot be swapped, since it may hold the user's files or be the working folder. So the new set is
written in a subfolder, the earlier one moves out, and the new one moves in.
"""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..storage.sharing import move
from .disk import reported

# Where the earlier files wait. The name says whether all have got there, which is when the new set takes over.
_LEAVING, _LEFT = ".earlier-files-leaving", ".earlier-files-left"


def new_folder(stem: Path) -> Path:
    """`stem-1`, or the next number that is free."""
    for number in itertools.count(1):
        if not (folder := stem.with_name(f"{stem.name}-{number}")).exists():
            with reported(folder):
                stem.parent.mkdir(parents=True, exist_ok=True)
                try:
                    folder.mkdir()
                except FileExistsError:
                    continue
            break
    return folder


def move_up(subfolder: Path, earlier: Iterable[Path]) -> None:
    """Put the subfolder's files in place of the `earlier` ones in its parent. After a failure, nothing has moved."""
    leaving, left = subfolder / _LEAVING, subfolder / _LEFT
    moves = [(file, leaving / file.name) for file in earlier] + [(leaving, left)]
    moves += [(file, subfolder.parent / file.name) for file in sorted(subfolder.iterdir())]
    done = []
    leaving.mkdir()
    try:
        for source, target in moves:
            with reported(subfolder.parent / source.name):
                move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            move(target, source)
        leaving.rmdir()
        raise
    shutil.rmtree(subfolder, ignore_errors=True)


def recover(subfolder: Path) -> None:
    """Undo or finish a `move_up` whose process was killed. No other may be under way."""
    if (leaving := subfolder / _LEAVING).is_dir():
        for file in list(leaving.iterdir()):
            file.replace(subfolder.parent / file.name)
        leaving.rmdir()
    elif (subfolder / _LEFT).is_dir():
        for file in [x for x in subfolder.iterdir() if x.is_file()]:
            file.replace(subfolder.parent / file.name)
        shutil.rmtree(subfolder)
