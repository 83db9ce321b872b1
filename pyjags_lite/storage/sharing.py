"""On Windows a file cannot be moved or replaced while any program has it open, as antivirus programs briefly do."""

from __future__ import annotations

import time
from pathlib import Path

_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds between tries
_IN_USE = (5, 32, 33)  # Windows's errors: access is denied, and a sharing or a lock violation


def is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE


def move(source: Path, target: Path) -> None:
    """Put `source` in the place of `target`, waiting a moment if either is in use."""
    for pause in _PAUSES:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if not is_in_use(error):
                raise
        time.sleep(pause)
    source.replace(target)
