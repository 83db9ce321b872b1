"""Settings of the whole process, changed only for as long as some thread needs them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..errors import ModelError
from ..native.forks import held_across_forks
from ..plates.steps import Invoke
from ..syntax import MAX_NESTING

if TYPE_CHECKING:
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
def _blas() -> Any:
    """NumPy's library, and any other that was loaded before the first fit."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _further_blas() -> Any:
    """The library that SciPy brings, unless it is among those. It must be loaded before it can be limited."""
    known = {library["filepath"] for library in _blas().info()}
    import_module("scipy.linalg")
    loaded = _blas.__wrapped__()
    return loaded.select(filepath=[x["filepath"] for x in loaded.info() if x["filepath"] not in known])


_deep = _Shared(_more_frames)
_serial, _further_serial = _Shared(lambda: _blas().limit(limits=1)), _Shared(lambda: _further_blas().limit(limits=1))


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


def _calls_blas(compiled: CompiledModel) -> bool:
    """Whether the model's machine code may give SciPy's BLAS enough work for several threads."""
    routines = (step for step in compiled.space.definitions if isinstance(step, Invoke) and step.routine.blas)
    sizes = (cells.counts.max(initial=0) for step in routines for cells in step.inputs)
    return bool(compiled.analysis.dense_normals) or max(sizes, default=0) > _SMALL_ORDER**2


@contextmanager
def serial_blas(compiled: CompiledModel, tuning: bool = True) -> Iterator[None]:
    """BLAS's own threads only spin beside the chains', and their number would change the rounding, and so the draws."""
    in_code, in_tuning = _calls_blas(compiled), tuning and len(compiled.posterior.unknowns) > _SMALL_ORDER
    with _further_serial if in_code else nullcontext(), _serial if in_code or in_tuning else nullcontext():
        yield
