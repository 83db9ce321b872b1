"""Keep a forked child from waiting for ever on a lock that another thread of its parent held.

Only the thread that forks lives on in the child, so nothing there would release such a lock.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading
import time
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, TypeVar

from ..errors import ModelError

_LONGEST_IMPORT = 10.0  # seconds
_Lock = TypeVar("_Lock", bound=AbstractContextManager[Any])
_had_threads = False


def held_across_forks(lock: _Lock) -> _Lock:
    """For a lock of the whole process that is held briefly. A fork waits for it, and takes later ones first."""

    def release() -> None:
        lock.__exit__(None, None, None)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.__enter__, after_in_parent=release, after_in_child=release)
    return lock


class ModelLock:
    """A re-entrant lock of one model. A fork cannot wait for a whole run, so the child refuses a model left in use."""

    def __init__(self) -> None:
        self._lock, self._process = threading.RLock(), os.getpid()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=self._process == os.getpid()):
            message = "Another thread was using this model when this process was forked."
            raise ModelError(message, hint='Build the model in this process, or start processes with "spawn".')
        self._process = os.getpid()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _wait_for_imports() -> None:
    """A fit imports what it needs as it goes, and a module stays locked until its import ends."""
    global _had_threads
    _had_threads, deadline = threading.active_count() > 1, time.monotonic() + _LONGEST_IMPORT
    while _had_threads and time.monotonic() < deadline:
        locks = [reference() for reference in list(importlib._bootstrap._module_locks.values())]  # type: ignore[attr-defined]
        if all(getattr(lock, "owner", None) in (None, threading.get_ident()) for lock in locks):
            return
        time.sleep(0.005)


def _unlock_properties() -> None:
    """In Python 3.11 a `cached_property` has one lock for all the objects of its class."""
    for each in gc.get_objects() if _had_threads and sys.version_info < (3, 12) else ():
        if type(each) is cached_property:
            each.lock = threading.RLock()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_imports, after_in_child=_unlock_properties)
