"""Calls from machine code into the C library, SciPy's special functions and LAPACK, and NumPy's generators."""

from __future__ import annotations

import ctypes
import re
from functools import cache
from importlib import import_module
from typing import Any

from ..errors import ModelError
from .builder import Array, Operand, Value, call, cast, join
from .jit import C_LIBRARY, GENERATOR

_REAL = r"(double|\w+_d)"  # as Cython names SciPy's type
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _library(path: str | None) -> ctypes.CDLL:
    return ctypes.CDLL(path)


def _symbol(path: str | None, name: str) -> int:
    address = ctypes.cast(getattr(_library(path), name), ctypes.c_void_p).value
    assert address
    return address


def _exports(module: str) -> dict[str, Any]:
    return import_module(module).__pyx_capi__


@cache
def _special_address(name: str, arity: int) -> int:
    """Fused variants are numbered differently from one function to the next, so choose by signature."""
    wanted = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for key, capsule in _exports("scipy.special.cython_special").items():
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name and _capsule_name(capsule) == wanted:
            return _capsule_pointer(capsule, wanted)
    raise LookupError(f"scipy.special.cython_special has no {name} of {arity} real arguments")


def _each_lane(address: int, arguments: tuple[Operand, ...], *trailing: Value) -> Value:
    values = [cast(x, "f") for x in arguments]
    lanes = range(max(x.lanes for x in values))
    return join([call(address, "f", *(x.lane(k) for x in values), *trailing, pure=True) for k in lanes])


def libm(name: str, *arguments: Operand) -> Value:
    return _each_lane(_symbol(C_LIBRARY, name), arguments)


def special(name: str, *arguments: Operand) -> Value:
    """A real function of `scipy.special`."""
    return _each_lane(_special_address(name, len(arguments)), arguments, cast(0, "w"))


def _reference(argument: Array | Operand | str) -> Array:
    if isinstance(argument, Array):
        return argument
    cell = Array.local("f" if isinstance(argument, float) else "w", 1)
    cell[0] = ord(argument) if isinstance(argument, str) else argument
    return cell


def _check_signature(name: str, signature: str, arguments: tuple[Array | Operand | str, ...]) -> None:
    """A SciPy built with 64-bit integers would read and write beyond the cells that it is given."""
    kinds = [
        "char"
        if isinstance(x, str)
        else _REAL
        if isinstance(x, float)
        else f"(int|{_REAL})"
        if isinstance(x, Array)
        else "int"
        for x in arguments
    ]
    if not re.fullmatch(r"void \(" + ", ".join(rf"{kind} \*" for kind in kinds) + r"\)", signature):
        message = f"This build of SciPy declares {name} as {signature}, which pyjags_lite cannot call."
        raise ModelError(message, hint="Install SciPy's usual build, whose integers have 32 bits.")


def _fortran(library: str, name: str, *arguments: Array | Operand | str) -> None:
    """Letters and numbers are passed by reference."""
    capsule = _exports(f"scipy.linalg.cython_{library}")[name]
    _check_signature(name, _capsule_name(capsule).decode(), arguments)
    call(_capsule_pointer(capsule, _capsule_name(capsule)), "", *map(_reference, arguments))


def blas(name: str, *arguments: Array | Operand | str) -> None:
    _fortran("blas", name, *arguments)


def lapack(name: str, *arguments: Array | Operand | str) -> Value:
    """Returns the routine's `info`."""
    _fortran("lapack", name, *arguments, info := _reference(0))
    return info[0]


def random(name: str, *arguments: Value | Array, result: str = "f") -> Value:
    """A draw through NumPy's C API, such as `random("standard_normal")`. The arguments must be valid."""
    address = _symbol(import_module("numpy.random._generator").__file__, f"random_{name}")
    return call(address, result, GENERATOR, *arguments)


def uniform() -> Value:
    """A draw from [0, 1)."""
    return random("standard_uniform")


def binomial(probability: Value, size: Value) -> Value:
    setup = Array.local("i", 32)  # NumPy's binomial_t, whose first field says that it holds nothing yet
    setup[0] = 0
    return random("binomial", probability, cast(size, "i"), setup, result="i")
