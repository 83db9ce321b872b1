"""The folder that `--out` names, which holds one whole run, beside whatever else the user keeps there."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from pathlib import Path

from ..errors import ModelError
from ..files.folder import recover
from ..storage.archive import PARTIAL
from ..storage.sharing import move

FIT, DRAWS, SUMMARY, REPORT, CODES = "fit.npz", "draws.csv", "summary.csv", "report.html", "codes.csv"
CODES_HEADER = ("variable", "code", "label")
NEW = "results"  # a run is written in results-1, and then moved up
_CODA = re.compile(r"CODA(?:index|chain[1-9]\d*)\.txt")
_LOCK = f".{NEW}{PARTIAL}"  # with this ending, a checkpoint can share the folder


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system lifts the lock if this process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK)
    made = list(takewhile(lambda x: not x.exists(), [folder, *folder.parents]))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # On Windows, filelock would take a folder that cannot be written in for one that is locked.
        (probe := folder / f".{os.getpid()}{PARTIAL}").touch()
        probe.unlink(missing_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise ModelError(f"Another run is writing its results in {folder}.", hint="Choose another --out.") from None
    except OSError as error:
        raise ModelError(f"Cannot write in {folder}: {error.strerror}.") from None
    try:
        for subfolder in list(folder.glob(f"{NEW}-*")):
            recover(subfolder)
        yield
    finally:
        with suppress(OSError):  # on Windows, the release removes it
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for empty in made:
                empty.rmdir()


def check_closed(files: Collection[Path]) -> None:
    """Refuse files that could not be replaced. A move onto itself changes nothing, and fails as another would."""
    for file in files:
        try:
            move(file, file)
        except PermissionError:
            hint = "Close it, or choose another --out."
            raise ModelError(f"{file} cannot be replaced. Another program may have it open.", hint=hint) from None


def in_the_way(folder: Path, coda: bool, codes: bool, inputs: Collection[Path]) -> list[Path]:
    """The files that a new run would replace, and the rest of the run that is there. `inputs` are resolved."""
    found = [folder / name for name in (FIT, DRAWS, SUMMARY, REPORT) if (folder / name).exists()]
    optional = [(x, coda) for x in sorted(folder.glob("CODA*")) if _CODA.fullmatch(x.name)]
    optional += [(folder / CODES, codes)] * (folder / CODES).exists()
    has_codes = _first_rows(folder / CODES)[:1] == [list(CODES_HEADER)]
    has_coda = bool(optional) and not _coda_is_foreign(folder)

    def is_earlier(file: Path) -> bool:
        is_result = has_codes if file.name == CODES else has_coda
        return bool(found) and is_result and file.is_file() and file.resolve() not in inputs

    return found + [file for file, is_wanted in optional if is_wanted or is_earlier(file)]


def _coda_is_foreign(folder: Path) -> bool:
    """Whether the CODA files start with another draw than the run's table does, as those that JAGS wrote would."""
    try:
        ours, theirs = _first_rows(folder / DRAWS)[1][1:3], _first_rows(folder / "CODAchain1.txt")[0][0].split()
        return [f"{float(x):.6g}" for x in ours] != [f"{float(x):.6g}" for x in theirs]
    except (ValueError, IndexError):
        return False


def _first_rows(path: Path) -> list[list[str]]:
    try:
        with open(path, encoding="utf-8", newline="") as file:
            return list(islice(csv.reader(file), 2))
    except (OSError, ValueError, csv.Error):
        return []
