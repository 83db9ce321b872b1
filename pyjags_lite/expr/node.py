"""Scalar expressions over the rows of a plate.

The leaves are `const` (a number, or a column with one a row), `load` (the state at an address, or at a column of
addresses) and `pick` (the state at an address that an expression chooses from a table). Equal expressions are one
object. Arithmetic on constants is done at once, in NumPy, so what is left always reads the state or draws a number.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

TINY, HUGE = sys.float_info.min, sys.float_info.max
NOWHERE = 0  # the address that always holds NaN
SLACK = 8  # the most that a vector can run past the last row
DUMP = 1  # the address that takes writes which nobody reads

Interval = tuple[float, float]
ANYTHING: Interval = (-math.inf, math.inf)


@dataclass(frozen=True)
class Primitive:
    """An operation, for NumPy and for machine code side by side."""

    name: str
    numpy: Callable[..., Any]
    lower: Callable[..., Any] | None = None  # on staged values
    expand: Callable[..., Any] | None = None  # or as other primitives
    partials: Callable[..., Sequence[Any]] | None = None  # of (result, *arguments); None for a step function
    interval: Callable[..., Interval] = lambda *_: ANYTHING
    whole: Callable[..., bool] = lambda *_: False
    simplify: Callable[..., Any] | None = None
    cost: float = 1.0  # rough processor cycles for one vector of rows
    random: bool = False


PRIMITIVES: dict[str, Primitive] = {}


class Arithmetic:
    """The operators that expressions and tensors share. `==` keeps its identity meaning; use `equal`."""

    __slots__ = ()
    __array_ufunc__ = None

    def __add__(self, other: Any) -> Any:
        return apply("add", self, other)

    def __radd__(self, other: Any) -> Any:
        return apply("add", other, self)

    def __sub__(self, other: Any) -> Any:
        return apply("sub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return apply("sub", other, self)

    def __mul__(self, other: Any) -> Any:
        return apply("mul", self, other)

    def __rmul__(self, other: Any) -> Any:
        return apply("mul", other, self)

    def __truediv__(self, other: Any) -> Any:
        return apply("div", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return apply("div", other, self)

    def __pow__(self, other: Any) -> Any:
        return apply("pow", self, other)

    def __rpow__(self, other: Any) -> Any:
        return apply("pow", other, self)

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __lt__(self, other: Any) -> Any:
        return apply("lt", self, other)

    def __le__(self, other: Any) -> Any:
        return apply("le", self, other)

    def __gt__(self, other: Any) -> Any:
        return apply("lt", other, self)

    def __ge__(self, other: Any) -> Any:
        return apply("le", other, self)

    def __and__(self, other: Any) -> Any:
        return apply("and", self, other)

    def __or__(self, other: Any) -> Any:
        return apply("or", self, other)

    def __invert__(self) -> Any:
        return apply("eq", self, 0.0)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth in Python; use where(condition, yes, no)")


class Expr(Arithmetic):
    """Its value is in [lower, upper]. Finite ends promise a finite value, and a lower end of TINY a positive one."""

    __slots__ = ("__weakref__", "args", "codes", "data", "lower", "op", "random", "upper", "varies", "whole")
    __match_args__ = ("op", "args")

    def __init__(self, op: str, args: tuple[Expr, ...], data: Any, interval: Interval, whole: bool) -> None:
        self.op, self.args, self.data, self.whole = op, args, data, whole
        self.lower, self.upper = interval
        self.random: bool = False
        self.varies: bool = op != "pick" and isinstance(data, np.ndarray)  # from row to row
        self.codes: tuple[np.ndarray, int] | None = None
        for arg in args:
            self.varies |= arg.varies
            self.random |= arg.random

    @property
    def finite(self) -> bool:
        return self.lower > -math.inf and self.upper < math.inf

    @property
    def constant(self) -> bool:
        return self.op == "const"

    def is_(self, number: float) -> bool:
        """Whether this is the given number in every row."""
        return self.op == "const" and not self.varies and self.data == number

    def __repr__(self) -> str:
        if self.args or self.random:
            return f"{self.op}({', '.join(map(repr, self.args))})"
        shown = f"[{self.data[0]:g}..x{len(self.data)}]" if self.varies else f"{self.data:g}"
        return shown if self.constant else f"@{shown}"


_interned: WeakValueDictionary[Any, Expr] = WeakValueDictionary()


def _fingerprint(array: np.ndarray) -> tuple[int, int]:
    return len(array), hash(array[:: 1 + len(array) // 4096].tobytes())


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or bool((a.view(np.int64) == b.view(np.int64)).all())


@lru_cache(maxsize=512)  # keeps the common ones alive
def _number(value: float) -> Expr:
    key = value if value == value else "nan"
    node = _interned.get(key)
    if node is None:
        interval = (value, value) if value == value else ANYTHING
        node = _interned[key] = Expr("const", (), value + 0.0, interval, value.is_integer())
    return node


def const(value: Any) -> Expr:
    """A number, or a column of them. A column of equal numbers is that number."""
    if isinstance(value, Expr):
        return value
    if not isinstance(value, np.ndarray) or value.size == 1:
        return _number(float(value.item() if isinstance(value, np.ndarray) else value))
    if not value.size:
        return _number(math.nan)
    column = np.ascontiguousarray(value, dtype=float)
    key = ("const", _fingerprint(column))
    node = _interned.get(key)
    if node is None or not _same(node.data, column):
        lower, upper = float(column.min()), float(column.max())
        if lower == upper or (lower != lower and np.isnan(column).all()):
            return _number(lower)
        whole = value.dtype.kind != "f" or (lower.is_integer() and bool((column == np.floor(column)).all()))
        node = _interned[key] = Expr("const", (), column, (lower, upper) if lower == lower else ANYTHING, whole)
    return node


def load(addresses: Any, interval: Interval = ANYTHING, whole: bool = False) -> Expr:
    if isinstance(addresses, np.ndarray):
        addresses = np.ascontiguousarray(addresses, dtype=np.int64).ravel()
        if not len(addresses):
            addresses = NOWHERE
        elif addresses[0] == addresses[-1] and (addresses == addresses[0]).all():
            addresses = addresses[0]
    column = isinstance(addresses, np.ndarray)
    addresses = addresses if column else int(addresses)
    key = ("load", _fingerprint(addresses) if column else addresses, interval, whole)
    node = _interned.get(key)
    if node is None or (column and not _same(node.data, addresses)):
        node = _interned[key] = Expr("load", (), addresses, interval, whole)
    return node


def picked_addresses(table: np.ndarray, offset: Any, start: Any, count: Any) -> np.ndarray:
    valid = (offset >= 0) & (offset < count) & (offset == np.floor(offset))
    return np.where(valid, table[np.where(valid, start + offset, 0).astype(np.int64)], NOWHERE)


def pick(table: np.ndarray, offset: Expr, start: Any, count: Any, interval: Interval, whole: bool) -> Expr:
    """The state at `table[start + offset]`, or NaN unless `offset` is one of 0, ..., count - 1."""
    args = (offset, const(start), const(count))
    if offset.constant:
        addresses = picked_addresses(table, *(arg.data for arg in args))
        return load(addresses, interval if addresses.all() else ANYTHING, whole)
    table = np.ascontiguousarray(table, dtype=np.int64)
    key = ("pick", _fingerprint(table), args, interval, whole)
    node = _interned.get(key)
    if node is None or not _same(node.data, table):
        node = _interned[key] = Expr("pick", args, table, interval, whole)
    return node


def apply(op: str, *operands: Any, stream: object = None) -> Any:
    """A primitive on numbers, expressions or tensors. Draws with the same `stream` and arguments are one draw."""
    for operand in operands:
        if type(operand) is not Expr and isinstance(operand, Arithmetic):
            return operand.map(lambda *elements: apply(op, *elements), *operands)  # type: ignore[attr-defined]
    args = tuple([operand if type(operand) is Expr else const(operand) for operand in operands])
    primitive = PRIMITIVES[op]
    if primitive.random:
        stream = stream or object()
    elif all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return const(primitive.numpy(*[arg.data for arg in args]))
    key = (op, args, stream)
    node = _interned.get(key)
    if node is not None:
        return node
    simpler = primitive.simplify(*args) if primitive.simplify else None
    if simpler is not None:
        return const(simpler)
    lower, upper = primitive.interval(*args)
    node = Expr(op, args, stream, (lower, upper) if lower <= upper else ANYTHING, primitive.whole(*args))
    if primitive.random:
        node.random = node.varies = True
    _interned[key] = node
    return node


def walk(roots: Iterable[Expr], enter: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Each distinct node once, arguments first. The arguments of a node that `enter` refuses are not visited."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[Any] = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if node is None:  # the arguments of the node below are done
            order.append(stack.pop())
        elif node not in seen:
            seen.add(node)
            if node.args and (enter is None or enter(node)):
                stack += (node, None, *node.args[::-1])
            else:
                order.append(node)
    return order


def rebuild(node: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other arguments."""
    if tuple(args) == node.args:
        return node
    if node.op == "pick":
        return pick(node.data, args[0], args[1], args[2], (node.lower, node.upper), node.whole)
    return apply(node.op, *args, stream=node.data)


def rewrite(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Rebuild from the leaves up, passing each rebuilt node through `rule`."""
    new: dict[Expr, Expr] = {}
    for node in walk([root]):
        new[node] = rule(rebuild(node, [new[arg] for arg in node.args]) if node.args else node)
    return new[root]


def substitute(root: Expr, replacements: dict[Expr, Expr]) -> Expr:
    new = dict(replacements)
    for node in walk([root], lambda node: node not in replacements):
        if node not in new:
            new[node] = rebuild(node, [new[arg] for arg in node.args])
    return new[root]


def _roomy(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Some rows of a column. A long one gets room after its end, so that vector code can read it with no copy."""
    if len(rows) < 10_000:
        return values[rows]
    return np.take(values, rows, out=np.zeros(len(rows) + SLACK)[: len(rows)], mode="wrap")


def take(root: Expr, rows: np.ndarray) -> Expr:
    """The expression over the chosen rows, which may repeat."""
    if not root.varies:
        return root
    new: dict[Expr, Expr] = {}
    for node in walk([root], lambda node: node.varies):
        if not node.varies:
            new[node] = node
        elif node.op == "const":
            new[node] = const(_roomy(node.data, rows))
        elif node.op == "load":
            new[node] = load(node.data[rows], (node.lower, node.upper), node.whole)
        elif node.op != "pick" and PRIMITIVES[node.op].random:
            # Other rows are other draws, even if they later share a loop with these.
            new[node] = apply(node.op, *[new[arg] for arg in node.args], stream=(node.data, rows.tobytes()))
        else:
            new[node] = rebuild(node, [new[arg] for arg in node.args])
    return new[root]


def references(*roots: Expr) -> list[Expr]:
    """The nodes that read the state."""
    return [node for node in walk(roots) if node.op in ("load", "pick")]


def column(node: Expr, rows: int) -> np.ndarray:
    """A constant's numbers, or a load's addresses, one a row."""
    return node.data if node.varies else np.full(rows, node.data)


def evaluate(roots: Sequence[Expr], state: np.ndarray, rows: int, rng: np.random.Generator | None = None) -> list[Any]:
    """The values of expressions by NumPy, each as a column."""
    values: dict[Expr, Any] = {}
    nodes = walk(roots)
    last_use = {arg: node for node in nodes for arg in node.args} | {root: root for root in roots}
    with np.errstate(all="ignore"):
        for node in nodes:
            args = [values[arg] for arg in node.args]
            for arg in node.args:
                if last_use[arg] is node:
                    values.pop(arg, None)
            if node.op == "const":
                values[node] = node.data
            elif node.op == "load":
                values[node] = state[node.data]
            elif node.op == "pick":
                values[node] = state[picked_addresses(node.data, *args)]
            elif PRIMITIVES[node.op].random:
                values[node] = PRIMITIVES[node.op].numpy(rng, *(np.broadcast_to(x, rows) for x in args), rows)
            else:
                values[node] = np.asarray(PRIMITIVES[node.op].numpy(*args), dtype=float)
    return [values[root] if np.ndim(values[root]) else np.full(rows, values[root]) for root in roots]
