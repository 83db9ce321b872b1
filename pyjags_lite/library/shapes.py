"""Checks that arrays fit together, and small helpers for formulas on tensors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..expr import Expr, const
from ..plates.tables import expand
from ..plates.tensor import Ragged, ShapeError, Tensor
from .declare import Domain

LENGTH = Domain("fixed by the data", rank=1)  # one number, passed as an array so that it can give the value its shape


def describe(x: Tensor, row: int = 0) -> str:
    dims = x.dims[x.which[row]].tolist()
    if len(dims) == 1:
        return "a scalar" if dims == [1] else f"a vector of length {dims[0]}"
    return f"a {' x '.join(map(str, dims))} {'matrix' if len(dims) == 2 else 'array'}"


def lengths(x: Tensor) -> np.ndarray:
    return x.sizes[x.which]


def insist(fits: Any, need: str, **arrays: Tensor) -> None:
    """Unless every row fits, say what is needed and what shapes the first misfit has."""
    if not np.all(fits):
        row = int(np.argmin(fits))
        raise ShapeError(f"{need}, but " + " and ".join(f"{name} is {describe(x, row)}" for name, x in arrays.items()))


def same_length(**arrays: Tensor) -> None:
    first, *others = map(lengths, arrays.values())
    insist(np.all([first == other for other in others], axis=0), "the lengths must be equal", **arrays)


def vector(x: Tensor, name: str, least: int = 1) -> Tensor:
    need = f"{name} must be a vector" + (f" of length {least} or more" if least > 1 else "")
    insist(((x.dims != 1).sum(axis=1) <= 1)[x.which] & (lengths(x) >= least), need, **{name: x})
    return x.flattened()


def scalar(x: Tensor, name: str) -> Expr:
    insist(lengths(x) == 1, f"{name} must be a scalar", **{name: x})
    return x.element(0)


def square(x: Tensor, name: str = "the argument") -> Tensor:
    """A square matrix, which a scalar is too."""
    shape = x.shape
    insist(shape in ((1,), (shape[0], shape[0])) and shape[0], "a square matrix is needed", **{name: x})
    return x.reshaped(1, 1) if shape == (1,) else x


def places(x: Tensor) -> Tensor:
    """1, 2, 3 and so on, in the shape of `x`."""
    if x.choice is not None:
        x = replace(x, choice=None, options=1)
    return replace(x, expr=const(expand(x.sizes)[1] + 1))


def beside(x: Tensor, value: Any) -> Tensor:
    """A scalar for each row of `x`, as a tensor. A random one is drawn once a row, however often it is used."""
    tensor = Tensor.of(x.space, value, x.rows)
    return tensor.stored() if tensor.expr.random else tensor


def increasing(x: Tensor) -> Any:
    """Whether each element exceeds the one before."""
    return x[1:] > x[:-1] if x.shape[0] > 1 else const(1.0)


def fixed_count(x: Tensor, name: str, least: int = 1) -> int:
    """A parameter with the domain `LENGTH`, as a number. Rows in which it differs are split up."""
    value = x.element(0)
    if not (value.constant and value.whole and value.lower >= least and (lengths(x) == 1).all()):
        raise ShapeError(f"{name} must be a whole number, {least} or more, that the data fix")
    if value.varies:
        raise Ragged(np.unique(value.data, return_inverse=True)[1])
    return int(value.data)
