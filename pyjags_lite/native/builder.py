"""Write LLVM functions as Python: values with ordinary operators, and control flow as `with` blocks.

    total = Variable(0.0)
    with loop(n) as i, when(x[i] > 0):
        total.value += x[i]

A value is a float ("f"), an integer ("i") or a truth value ("b"), alone or as a vector of several lanes.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_TYPES = {"f": "double", "i": "i64", "b": "i1", "w": "i32"}
_current: ContextVar[Function] = ContextVar("function")


def type_of(kind: str, lanes: int = 1) -> str:
    return _TYPES[kind] if lanes == 1 else f"<{lanes} x {_TYPES[kind]}>"


class Function:
    """The function being written. Pure instructions are shared within the blocks that they dominate."""

    def __init__(self) -> None:
        self.locals: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.shared: dict[Any, Any] = {}
        self.exits: list[str] = []
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, instruction: str, pure: bool = True) -> str:
        if pure and instruction in self.shared:
            return self.shared[instruction]
        ref = "%" + self.name()
        self.lines.append(f"{ref} = {instruction}")
        if pure:
            self.shared[instruction] = ref
        return ref

    @contextmanager
    def scope(self) -> Iterator[None]:
        size = len(self.shared)
        yield
        while len(self.shared) > size:
            self.shared.popitem()

    @contextmanager
    def writing(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def current() -> Function:
    return _current.get()


class Value:
    __slots__ = ("kind", "lanes", "ref")

    def __init__(self, kind: str, ref: str, lanes: int = 1) -> None:
        self.kind, self.ref, self.lanes = kind, ref, lanes

    def __str__(self) -> str:
        return f"{type_of(self.kind, self.lanes)} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a staged value has no truth in Python; use when() or select()")

    def __add__(self, other: Operand) -> Value:
        return _arithmetic("fadd contract", "add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return _arithmetic("fadd contract", "add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return _arithmetic("fsub contract", "sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _arithmetic("fsub contract", "sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return _arithmetic("fmul contract", "mul", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return _arithmetic("fmul contract", "mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return _binary("fdiv", "f", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _binary("fdiv", "f", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return _binary("sdiv", "i", self, other)

    def __mod__(self, other: Operand) -> Value:
        return _binary("srem", "i", self, other)

    def __lshift__(self, other: Operand) -> Value:
        return _binary("shl", "i", self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return _binary("shl", "i", other, self)

    def __rshift__(self, other: Operand) -> Value:
        return _binary("lshr", "i", self, other)

    def __and__(self, other: Operand) -> Value:
        return _binary("and", self.kind, self, other)

    def __or__(self, other: Operand) -> Value:
        return _binary("or", self.kind, self, other)

    def __invert__(self) -> Value:
        return _binary("xor", "b", self, True)

    def __neg__(self) -> Value:
        return Value("f", current().emit(f"fneg {self}"), self.lanes) if self.kind == "f" else 0 - self

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    def __lt__(self, other: Operand) -> Value:
        return _compare("olt", "slt", self, other)

    def __le__(self, other: Operand) -> Value:
        return _compare("ole", "sle", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _compare("ogt", "sgt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return _compare("oge", "sge", self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("oeq", "eq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("une", "ne", self, other)

    def lane(self, k: int) -> Value:
        return self if self.lanes == 1 else Value(self.kind, current().emit(f"extractelement {self}, i32 {k}"))

    def total(self) -> Value:
        """The sum of the lanes."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        return (self._part(0, half) + self._part(half, half)).total()

    def _part(self, start: int, lanes: int) -> Value:
        if lanes == 1:
            return self.lane(start)
        mask = ", ".join(f"i32 {start + k}" for k in range(lanes))
        return Value(self.kind, current().emit(f"shufflevector {self}, {self}, <{lanes} x i32> <{mask}>"), lanes)

    def reinterpret(self, kind: str) -> Value:
        """The same bits as another kind."""
        return Value(kind, current().emit(f"bitcast {self} to {type_of(kind, self.lanes)}"), self.lanes)


Operand = Value | float


def _kind(x: Operand) -> str:
    return x.kind if isinstance(x, Value) else "b" if isinstance(x, bool) else "i" if isinstance(x, int) else "f"


def _lanes(*operands: Operand) -> int:
    return max(x.lanes if isinstance(x, Value) else 1 for x in operands)


def cast(x: Operand, kind: str, lanes: int = 0) -> Value:
    """Convert to a kind, and repeat over lanes. A float becomes an integer only if it is known to be in range."""
    if not isinstance(x, Value):
        if kind == "f":
            text = f"0x{struct.unpack('Q', struct.pack('d', x))[0]:016X}"
        else:
            text = str(int(bool(x) if kind == "b" else x))
        return Value(kind, text) if lanes <= 1 else Value(kind, f"splat ({_TYPES[kind]} {text})", lanes)
    if x.kind != kind:
        if kind == "b":
            x = x != 0
        elif x.kind == "b":
            x = select(x, *((1.0, 0.0) if kind == "f" else (1, 0)))
        else:
            how = "sitofp" if kind == "f" else "fptosi" if x.kind == "f" else "sext" if kind == "i" else "trunc"
            x = Value(kind, current().emit(f"{how} {x} to {type_of(kind, x.lanes)}"), x.lanes)
    if lanes > x.lanes:
        vector = type_of(kind, lanes)
        first = current().emit(f"insertelement {vector} poison, {x}, i32 0")
        spread = f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        x = Value(kind, current().emit(spread), lanes)
    return x


def _binary(instruction: str, kind: str, a: Operand, b: Operand, result: str = "") -> Value:
    lanes = _lanes(a, b)
    text = f"{instruction} {cast(a, kind, lanes)}, {cast(b, kind, lanes).ref}"
    return Value(result or kind, current().emit(text), lanes)


def _arithmetic(real: str, whole: str, a: Operand, b: Operand) -> Value:
    return _binary(real, "f", a, b) if "f" in (_kind(a), _kind(b)) else _binary(whole, "i", a, b)


def _compare(real: str, whole: str, a: Operand, b: Operand) -> Value:
    if "f" in (_kind(a), _kind(b)):
        return _binary(f"fcmp {real}", "f", a, b, "b")
    return _binary(f"icmp {whole}", "i", a, b, "b")


def select(condition: Operand, yes: Operand, no: Operand) -> Value:
    kinds = _kind(yes) + _kind(no)
    kind, lanes = "f" if "f" in kinds else "i" if "i" in kinds else "b", _lanes(condition, yes, no)
    text = f"select {cast(condition, 'b', lanes)}, {cast(yes, kind, lanes)}, {cast(no, kind, lanes)}"
    return Value(kind, current().emit(text), lanes)


def larger(a: Value, b: Operand) -> Value:
    """The larger of the two, and `b` if either is NaN."""
    return select(a > b, a, b)


def smaller(a: Value, b: Operand) -> Value:
    """The smaller of the two, and `b` if either is NaN."""
    return select(a < b, a, b)


def join(lanes: list[Value]) -> Value:
    """A vector of the given scalars."""
    if len(lanes) == 1:
        return lanes[0]
    vector = Value(lanes[0].kind, "poison", len(lanes))
    for k, x in enumerate(lanes):
        vector = Value(vector.kind, current().emit(f"insertelement {vector}, {x}, i32 {k}"), vector.lanes)
    return vector


def intrinsic(name: str, *operands: Operand) -> Value:
    """One of LLVM's portable floating-point intrinsics, such as `sqrt`."""
    lanes = _lanes(*operands)
    real = type_of("f", lanes)
    symbol = f"@llvm.{name}.{'f64' if lanes == 1 else f'v{lanes}f64'}"
    current().declarations[f"declare {real} {symbol}({', '.join([real] * len(operands))})"] = None
    arguments = ", ".join(str(cast(x, "f", lanes)) for x in operands)
    return Value("f", current().emit(f"call {real} {symbol}({arguments})"), lanes)


def call(address: int | Array, result: str, *arguments: Value | Array, pure: bool = False) -> Value:
    """Call a C function by its address, so that no symbol can be left unbound. `result` is a kind, or "" for none."""
    target = address.ref if isinstance(address, Array) else f"inttoptr (i64 {address} to ptr)"
    text = f"call {_TYPES.get(result, 'void')} {target}({', '.join(map(str, arguments))})"
    if not result:
        current().lines.append(text)
        return cast(0, "i")
    return Value(result, current().emit(text, pure))


class Array:
    """A pointer to floats ("f"), integers ("i") or 32-bit integers ("w"), which read as integers."""

    def __init__(self, kind: str, ref: str) -> None:
        self.kind, self.ref = kind, ref

    def __str__(self) -> str:
        return f"ptr {self.ref}"

    @staticmethod
    def at(address: Value, kind: str) -> Array:
        return Array(kind, current().emit(f"inttoptr {address} to ptr"))

    @staticmethod
    def local(kind: str, size: int) -> Array:
        """Room on the stack."""
        ref = "%" + current().name()
        current().locals.append(f"{ref} = alloca [{size} x {_TYPES[kind]}], align 8")
        return Array(kind, ref)

    def __add__(self, offset: Operand) -> Array:
        return Array(self.kind, current().emit(f"getelementptr {_TYPES[self.kind]}, {self}, {cast(offset, 'i')}"))

    def read(self, index: Operand, lanes: int = 1, fixed: bool = False) -> Value:
        """`lanes` neighbouring elements. `fixed` promises that they never change while the function runs."""
        text = f"load {type_of(self.kind, lanes)}, {self + index}, align 4"
        value = Value(self.kind, current().emit(text, pure=fixed), lanes)
        return cast(value, "i") if self.kind == "w" else value

    def __getitem__(self, index: Operand) -> Value:
        return self.read(index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        current().lines.append(f"store {cast(value, self.kind)}, {self + index}, align 4")


class Variable:
    """A value that changes. Its kind and lanes are those of its first value."""

    def __init__(self, first: Operand) -> None:
        self._kind, self._lanes = _kind(first), _lanes(first)
        self._ref = "%" + current().name()
        current().locals.append(f"{self._ref} = alloca {type_of(self._kind, self._lanes)}")
        self.value = first

    @property
    def value(self) -> Value:
        text = f"load {type_of(self._kind, self._lanes)}, ptr {self._ref}"
        return Value(self._kind, current().emit(text, pure=False), self._lanes)

    @value.setter
    def value(self, new: Operand) -> None:
        current().lines.append(f"store {cast(new, self._kind, self._lanes)}, ptr {self._ref}")


@contextmanager
def when(condition: Operand) -> Iterator[None]:
    function = current()
    yes, after = function.name(), function.name()
    function.lines += [f"br {cast(condition, 'b')}, label %{yes}, label %{after}", f"{yes}:"]
    with function.scope():
        yield
    function.lines += [f"br label %{after}", f"{after}:"]


@contextmanager
def repeat() -> Iterator[None]:
    """Loop until `leave_if`."""
    function = current()
    top, after = function.name(), function.name()
    function.lines += [f"br label %{top}", f"{top}:"]
    function.exits.append(after)
    with function.scope():
        yield
    function.exits.pop()
    function.lines += [f"br label %{top}", f"{after}:"]


def leave_if(condition: Operand) -> None:
    """Leave the innermost loop."""
    function = current()
    stay = function.name()
    function.lines += [f"br {cast(condition, 'b')}, label %{function.exits[-1]}, label %{stay}", f"{stay}:"]


@contextmanager
def loop(first: Operand, stop: Operand | None = None, step: int = 1) -> Iterator[Value]:
    """Count as `range` does."""
    first, stop = (0, first) if stop is None else (first, stop)
    counter = Variable(cast(first, "i"))
    with repeat():
        i = counter.value
        leave_if(i >= stop if step > 0 else i <= stop)
        # A cast that costs nothing hides the counter from LLVM's strength reduction, which is slow and gains nothing.
        yield i.reinterpret("f").reinterpret("i")
        counter.value = i + step


def return_if(condition: Operand, result: Operand = 0.0) -> None:
    with when(condition):
        current().lines += [f"ret {cast(result, 'f')}", f"{current().name()}:"]
