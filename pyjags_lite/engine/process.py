"""Settings of the whole process, changed only for as long as some thread needs them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

from ..errors import ModelError
from ..native.forks import held_across_forks
from ..syntax import MAX_NESTING
from .compiled_model import CompiledModel

_FRAMES = 20 * MAX_NESTING  # the graph's passes take several for each level of an expression
_SMALL_ORDER = 24  # of matrices that BLAS gives to one thread anyway


def cores() -> int:
    """Those that this process may use, which under a scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Shared:
    """Enters a context for its first user, and leaves it with the last."""

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context, self._lock, self._users, self._stack = (
            context,
            held_across_forks(threading.Lock()),
            0,
            ExitStack(),
        )

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@contextmanager
def _more_frames() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES)
    yield
    sys.setrecursionlimit(limit)


@cache
def _blas(with_scipy: bool) -> Any:
    """The libraries loaded so far. SciPy brings a second one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_deep = _Shared(_more_frames)
_serial = _Shared(lambda: _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))


@contextmanager
def building() -> Iterator[None]:
    """Room to recurse through the deepest expression that parses, and a plain error if memory runs out."""
    try:
        with _deep:
            yield
    except MemoryError:
        hint = "Check the loop bounds and the sizes of the arrays, or use a machine with more memory."
        raise ModelError("There is not enough memory to build this model.", hint=hint) from None
    except RecursionError:
        hint = "Give some of its parts names of their own."
        raise ModelError("An expression of this model is nested too deeply to compile.", hint=hint) from None


def serial_blas(compiled: CompiledModel, tuning: bool = True) -> AbstractContextManager[None]:
    """BLAS's own threads only spin beside the chains', and their number would change the rounding, and so the draws."""
    large = (tuning and len(compiled.posterior.unknowns) > _SMALL_ORDER) or any(
        sum(extent > _SMALL_ORDER for extent in variable.shape) > 1 for variable in compiled.graph.variables.values()
    )
    large |= "scipy.linalg" in sys.modules  # machine code may call it, with many vectors beside a small matrix
    return _serial if large else nullcontext()
