"""Turn staged functions into machine code for this processor.

Every function has the signature `double f(state, slots, generator, a, b)`. `slots` is a table of the addresses, sizes
and constants that it works on, so the code holds no data and equal code is compiled once.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import llvmlite.binding as llvm
import numpy as np

from .builder import Array, Function, Operand, Value, call, cast, current
from .forks import held_across_forks

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_int64)
_KINDS = {np.dtype(float): "*f", np.dtype(np.int64): "*i", np.dtype(np.int32): "*w"}
_LINES_WORTH_OPTIMISING = 20_000
C_LIBRARY = "ucrtbase" if sys.platform == "win32" else None
# What LLVM itself calls by name: rounding where the processor has no instruction for it, and Windows's stack probe.
LIBRARY_CALLS = {"floor": C_LIBRARY, "rint": C_LIBRARY, "__chkstk": "ntdll"}

STATE, SLOTS, GENERATOR = Array("f", "%state"), Array("i", "%slots"), Array("i", "%generator")
FIRST, SECOND = Value("i", "%a"), Value("i", "%b")

held_across_forks(llvm.ffi.lib._lock)  # which freeing code takes too
_lock = held_across_forks(threading.Lock())
_alive: WeakValueDictionary[str, Code] = WeakValueDictionary()
_recent: deque[Code] = deque(maxlen=32)


@cache
def _host() -> tuple[Any, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, library in LIBRARY_CALLS.items():
        if library == C_LIBRARY or sys.platform == "win32":
            llvm.add_symbol(name, ctypes.cast(getattr(ctypes.CDLL(library), name), ctypes.c_void_p).value)
    return llvm.Target.from_default_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _new_machine(level: int) -> Any:
    target, cpu, features = _host()
    return target.create_target_machine(cpu=cpu, features=features, opt=level, jit=True)


_shared_machine = cache(_new_machine)  # its tables take as long to build as a short function does


class Code:
    """Machine code, freed with the last reference to it. It is made under `_lock`."""

    def __init__(self, text: str) -> None:
        machine = _shared_machine(1 if text.count("\n") < _LINES_WORTH_OPTIMISING else 0)
        self._context = llvm.create_context()
        # An engine frees its machine, so it gets one of its own, and only loads what the shared one has written.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", self._context), _new_machine(0))
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.verify()
            _promote_variables(module, machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine.emit_object(module)))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("f")
        self.function = _SIGNATURE(self.address)

    def __del__(self) -> None:
        # The engine must go before the context that its module lives in.
        self._engine = None


def _promote_variables(module: Any, machine: Any) -> None:
    """The builder vectorises and shares values itself, so LLVM's slow pipeline has little to add."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


def module_text(body: Callable[[], Operand | None]) -> str:
    """The LLVM IR of a staged function."""
    function = Function()
    with function.writing():
        result = body()
        function.lines.append(f"ret {cast(0.0 if result is None else result, 'f')}")
    # Scheduling for one model of processor takes time, and the processor reorders instructions anyway.
    header = 'define double @f(ptr %state, ptr %slots, ptr %generator, i64 %a, i64 %b) nounwind "tune-cpu"="generic" {'
    return "\n".join([*function.declarations, header, *function.locals, *function.lines, "}"])


def compile_function(body: Callable[[], Operand | None]) -> Code:
    text = module_text(body)
    with _lock:
        code = _alive.get(text)
        if code is None:
            code = _alive[text] = Code(text)
            _recent.append(code)
    return code


def _word(item: Any) -> int:
    if isinstance(item, np.ndarray):
        assert item.flags.c_contiguous
        return item.__array_interface__["data"][0]
    if isinstance(item, Call | Calls):
        return _word(item.record)
    return int(np.float64(item).view(np.int64)) if isinstance(item, float) else int(item)


class Call:
    """Code with its slots: something that Python, or other machine code, can run."""

    def __init__(self, code: Code | SimpleNamespace, items: Sequence[Any]) -> None:
        self._code, self._items = code, items
        self._slots = np.array([_word(item) for item in items] + [0], dtype=np.int64)
        self._slots_address = _word(self._slots)
        self.record = np.array([code.address, self._slots_address], dtype=np.int64)

    def __call__(
        self, state: np.ndarray, generator: np.random.Generator | None = None, a: int = 0, b: int = 0
    ) -> float:
        stream = generator.bit_generator.ctypes.bit_generator if generator else None
        return self.at(_word(state), stream, a, b)

    def at(self, state: int, generator: Any, a: int, b: int) -> float:
        """The same, given addresses."""
        return self._code.function(state, self._slots_address, generator, a, b)


def from_python(function: Callable[[int, int, int, int, int], float]) -> Call:
    """A Python function that machine code can call. It must not raise."""
    callback = _SIGNATURE(function)
    return Call(SimpleNamespace(function=callback, address=ctypes.cast(callback, ctypes.c_void_p).value), [])


class Calls:
    """Calls that machine code picks from by number."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._calls = list(calls)
        self.size, self.record = len(self._calls), np.array([each.record for each in self._calls], dtype=np.int64)


class Callee:
    """A `Call` as machine code sees it."""

    def __init__(self, record: Array) -> None:
        self._record = record

    def __call__(self, a: Operand = 0, b: Operand = 0, generator: Array = GENERATOR) -> Value:
        function, slots = Array.at(self._record[0], "i"), Array.at(self._record[1], "i")
        return call(function, "f", STATE, slots, generator, cast(a, "i"), cast(b, "i"))


def kind_of(item: Any) -> str:
    if isinstance(item, np.ndarray):
        return _KINDS[item.dtype]
    return (
        "call"
        if isinstance(item, Call)
        else "*i"
        if isinstance(item, Calls)
        else "f"
        if isinstance(item, float)
        else "i"
    )


def read_slot(index: int, kind: str) -> Any:
    if kind == "f":
        return Array("f", SLOTS.ref).read(index, fixed=True)
    word = SLOTS.read(index, fixed=True)
    return word if kind == "i" else Callee(Array.at(word, "i")) if kind == "call" else Array.at(word, kind[1])


class Slots:
    """The slots of a function that is written for one use, filled as it is written."""

    def __init__(self) -> None:
        self.items: list[Any] = []

    def __call__(self, item: Any) -> Any:
        """The staged form of an array, a number or a call."""
        key = ("slot", id(item)) if isinstance(item, np.ndarray | Call) else object()
        shared = current().shared
        if key not in shared:
            self.items.append(item)
            shared[key] = read_slot(len(self.items) - 1, kind_of(item))
        return shared[key]
