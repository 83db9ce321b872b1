"""Scalar primitives that need a loop: series and searches. Each is compiled once, when first used."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..expr import PRIMITIVES, Expr, const, load, logaddexp
from ..expr.primitives import Operation, differences, primitive
from ..native.builder import Array, Operand, Value, Variable, call, cast, join, loop, select
from ..native.jit import FIRST, GENERATOR, SLOTS, STATE, Call, Code, compile_function

MOST_TERMS = 10_000_000


def staged(formula: Callable[..., Any], *values: Operand) -> Value:
    """A formula of expressions, applied to the scalars of staged code."""
    known: dict[Expr, Value] = {load(place): cast(value, "f") for place, value in enumerate(values)}

    def lowered(node: Expr) -> Value:
        if node.constant:
            return cast(node.data, "f")
        if node not in known:
            operation: Any = PRIMITIVES[node.op]
            if operation.expand:
                known[node] = lowered(const(operation.expand(*node.args)))
            else:
                known[node] = cast(operation.lower(*map(lowered, node.args)), "f")
        return known[node]

    return lowered(const(formula(*known)))


def looping(name: str, body: Callable[..., Value], arity: int = 0, **parts: Any) -> Operation:
    """A primitive from staged scalar code. NumPy's form calls the same machine code."""
    arity = arity or len(inspect.signature(body).parameters)

    def each_row() -> None:
        with loop(FIRST) as row:
            arguments = STATE + row * arity
            arguments[0] = body(*(arguments[k] for k in range(arity)))

    @cache
    def code() -> Code:
        return compile_function(each_row)

    def with_numpy(*arguments: Any) -> np.ndarray:
        table = np.ascontiguousarray(np.stack(np.broadcast_arrays(*arguments), axis=-1), dtype=float)
        Call(code(), [])(table, None, table.size // arity)
        return table[..., 0]

    def lower(*arguments: Value) -> Value:
        lanes = max(x.lanes for x in arguments)
        table = Array.local("f", lanes * arity)
        for lane in range(lanes):
            for k, x in enumerate(arguments):
                table[lane * arity + k] = x.lane(lane)
        call(code().address, "f", table, SLOTS, GENERATOR, cast(lanes, "i"), cast(0, "i"))
        return join([table[lane * arity] for lane in range(lanes)])

    parts = {"partials": lambda _, *arguments: differences(name, *arguments), "cost": 3000} | parts
    return primitive(name, with_numpy, lower, **parts)


def log_series(name: str, log_term: Callable[..., Any]) -> Operation:
    """The function of (first, last, *rest) that is the log of the sum of exp(log_term(j, *rest)) over whole j."""

    def total(first: Value, last: Value, *rest: Value) -> Value:
        within_limit = last - first < MOST_TERMS
        result = Variable(select(within_limit, -math.inf, math.nan))
        with loop(cast(select(within_limit & (last >= first), last - first + 1.5, 0.0), "i")) as j:
            result.value = staged(logaddexp, result.value, staged(log_term, first + j, *rest))
        return result.value

    def partials(_: Expr, *arguments: Expr) -> list[Any]:
        return [0.0, 0.0, *differences(name, *arguments)[2:]]

    return looping(name, total, len(inspect.signature(log_term).parameters) + 1, partials=partials, cost=20_000)
