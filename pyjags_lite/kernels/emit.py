"""Write a program as machine code, several rows at a time.

Sizes, addresses and data go in slots and never in the code, so programs of the same form share their code.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..expr import DUMP, NOWHERE, PRIMITIVES, Expr, const, rewrite, walk
from ..expr.node import SLACK
from ..native.builder import (
    Array,
    Operand,
    Value,
    Variable,
    cast,
    current,
    intrinsic,
    join,
    larger,
    loop,
    select,
    smaller,
    when,
)
from ..native.jit import FIRST, GENERATOR, SECOND, STATE, Call, Slots, compile_function
from ..plates.interpret import interpret
from ..plates.steps import ALWAYS, Invoke, Output, Program, Recursion, Stage, Step, members
from . import chunks
from .cost import cost, lanes_for
from .patterns import NEIGHBOURS, SCATTERED, contiguous, vector_patterns

_LITERALS = {0.0, 1.0, -1.0, 2.0, 0.5, -0.5, math.inf, -math.inf}
_RUNS_WORTH_COMPILING, _FEWEST_VECTORS = 40, 12
# In cycles. A very long function is not optimised, and its costly loops would then take three times as long.
_WORTH_OWN_FUNCTION = 100_000


def _expanded(root: Expr) -> Expr:
    """In the primitives that have machine code of their own."""

    def rule(node: Expr) -> Expr:
        primitive = PRIMITIVES.get(node.op)
        return _expanded_once(node, primitive.expand) if primitive and primitive.expand else node

    return rewrite(root, rule)


def _expanded_once(node: Expr, expand: Any) -> Expr:
    result = const(expand(*node.args))
    inner = [x for x in walk([result], lambda x: x not in node.args) if x not in node.args and x.op in PRIMITIVES]
    return _expanded(result) if any(PRIMITIVES[x.op].expand for x in inner) else result


class _Writer:
    """Writes the steps of one function."""

    def __init__(self) -> None:
        self.slots, self.result = Slots(), Variable(0.0)
        self._tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._row: Any = None
        self._lanes = 1
        self._aligned = False  # whether vectors start at multiples of the lanes

    def program(self, program: Program) -> None:
        for item in program:
            if len(program) > 1 and cost(item) > _WORTH_OWN_FUNCTION:
                self.result.value += self.slots(compile_program([item]))(FIRST)
                continue
            if not isinstance(item, Recursion):
                with self._only_for(_part(item)):
                    if isinstance(item, Stage) and chunks.divisible(item):
                        self._in_chunks(item)
                    else:
                        self.step(item, 0, item.rows, item.rows)
                continue
            runs = self.slots(np.ascontiguousarray(item.runs).ravel())
            with self._only_for(_part(item.steps[0])), loop(0, self.slots(item.runs.size), 3) as at:
                for k, step in enumerate(item.steps):
                    with when(runs[at] == k) if len(item.steps) > 1 else nullcontext():
                        self.step(step, runs[at + 1], runs[at + 2], step.rows / np.sum(item.runs[:, 0] == k))

    @staticmethod
    def _only_for(part: int) -> Any:
        return nullcontext() if part == ALWAYS else when((FIRST & part) != 0)

    def _in_chunks(self, stage: Stage) -> None:
        """A very long stage, in pieces that threads may share. Their sums add in a fixed order."""
        sums = [out for out in stage.outputs if out.add and _one_place(out)]

        def piece(writer: _Writer) -> None:
            size = writer.slots(chunks.size(stage))
            end = smaller((SECOND + 1) * size, writer.slots(stage.rows))
            writer.step(stage, SECOND * size, end, stage.rows, Array("f", GENERATOR.ref) + SECOND * len(sums))

        partial = Array.local("f", chunks.COUNT * len(sums) + 1)
        self.slots(chunks.shared_out(_bound(piece)))(FIRST, generator=partial)
        with loop(chunks.COUNT) as chunk:
            for k, out in enumerate(sums):
                self._add_up(out, partial[chunk * len(sums) + k])

    def _add_up(self, out: Output, total: Value) -> None:
        if out.target is None:
            self.result.value += total
        else:
            STATE[self.slots(out.target.data)] += total

    def step(self, step: Step, first: Operand, end: Operand, run: float, partial: Array | None = None) -> None:
        """Rows `first` up to `end`, of which there are typically `run`. A chunk leaves its sums in `partial`."""
        self._aligned = isinstance(first, int) or partial is not None
        single = isinstance(end, int) and end == 1
        end = end if single or isinstance(end, Value) else self.slots(end)
        if isinstance(step, Invoke):
            self.slots(step.routine.bind(step.inputs, step.output, step.work))(first, end)
            return
        values = {out: _expanded(out.value) for out in step.outputs}
        targets = {out: _expanded(out.target) for out in step.outputs if out.target is not None and out.target.args}
        nodes = walk([*values.values(), *(arg for target in targets.values() for arg in target.args)])
        lanes = lanes_for(step, run)
        self._prepare(nodes, step)
        # Sums into one place wait in registers until the loop ends.
        sums = {out: Variable(cast(0.0, "f", lanes)) for out in step.outputs if out.add and _one_place(out)}
        parts = sorted({out.part for out in step.outputs})
        with (
            nullcontext(0) if single else loop(first, end, lanes) as row,
            current().scope() if not single else nullcontext(),
        ):
            self._row, self._lanes = row, lanes
            inside = None if lanes == 1 else self._inside(row, end, lanes)
            if len(parts) > 1:
                used = [set(walk(values[out] for out in step.outputs if out.part == part)) for part in parts]
                for node in nodes:
                    if node.varies and sum(node in each for each in used) > 1:
                        self._value(node)
            for part in parts:
                with self._only_for(part) if len(parts) > 1 else nullcontext():
                    results = {out: cast(self._value(values[out]), "f", lanes) for out in values if out.part == part}
                    for out, value in results.items():
                        if out in sums:
                            sums[out].value += value if inside is None else select(inside, value, 0.0)
                        else:
                            self._put(targets.get(out, out.target), value, out.add, inside)
        self._lanes = 1
        for k, (out, total) in enumerate(sums.items()):
            if partial is None:
                self._add_up(out, total.value.total())
            else:
                partial[k] = total.value.total()

    @staticmethod
    def _inside(row: Operand, end: Operand, lanes: int) -> Value:
        return Value("i", "<" + ", ".join(f"i64 {k}" for k in range(lanes)) + ">", lanes) < end - row

    def _prepare(self, nodes: Sequence[Expr], stage: Stage) -> None:
        """Before the loop, compute what is the same for every row and find the columns."""
        self._lanes = 1
        for node in [*nodes, *(out.target for out in stage.outputs if out.target is not None)]:
            if node.varies and not node.args and not node.random:
                self._table(node)
        for node in nodes:
            if not node.varies:
                self._value(node)

    def _table(self, leaf: Expr) -> Any:
        """A column's numbers or addresses, or the state from the first address on if they are neighbours."""
        shared = current().shared
        if ("table", leaf) not in shared:
            if leaf.op == "load" and contiguous(leaf.data):
                shared["table", leaf] = STATE + self.slots(int(leaf.data[0]))
            else:
                shared["table", leaf] = self.slots(self._padded(leaf.data))
        return shared["table", leaf]

    def _padded(self, data: np.ndarray) -> np.ndarray:
        """The last vector may run past the last row."""
        base = data.base
        if (
            base is not None
            and data.dtype == base.dtype == float
            and base.shape == (len(data) + SLACK,)
            and base.ctypes.data == data.ctypes.data
        ):
            return base
        if id(data) not in self._tables:
            padded = np.empty(len(data) + SLACK, dtype=float if data.dtype.kind == "f" else np.int32)
            padded[: len(data)], padded[len(data) :] = data, data[-1]
            self._tables[id(data)] = (data, padded)
        return self._tables[id(data)][1]

    def _value(self, root: Expr) -> Value:
        shared = current().shared
        if root not in shared:
            for node in walk([root], lambda node: node not in shared and (node.op != "branch" or self._lanes > 1)):
                if node not in shared:
                    shared[node] = self._compute(node)
        return shared[root]

    def _compute(self, node: Expr) -> Value:
        if node.op == "const" and not node.varies:
            return cast(node.data, "f") if node.data in _LITERALS else self.slots(node.data)
        if node.op == "const" or (node.op == "load" and node.varies and self._table(node).kind == "f"):
            return self._table(node).read(self._row, self._lanes)
        if node.op in ("load", "pick"):
            return self._gather(node)
        if node.op == "branch" and self._lanes == 1:
            condition, result = cast(self._value(node.args[0]), "b"), Variable(0.0)
            for side, arg in zip((condition, ~condition), node.args[1:], strict=True):
                with when(side):
                    result.value = self._value(arg)
            return result.value
        lower = PRIMITIVES[node.op].lower
        assert lower
        args = [current().shared[arg] for arg in node.args]
        return lower(*(args if node.op in ("and", "or", "where", "require", "check") else [cast(x, "f") for x in args]))

    def _cases(self, reference: Expr) -> Iterator[tuple[int, Array | None]]:
        """Write what follows once for each pattern that the addresses often have, given the first of their cells."""
        regular = self._aligned and self._lanes > 1 and reference.op == "load" and reference.varies
        patterns = vector_patterns(reference.data, self._lanes) if regular else np.zeros(1, dtype=np.int32)
        common = int(np.argmax(np.bincount(patterns)))
        if common == SCATTERED or len(patterns) < _FEWEST_VECTORS or np.mean(patterns == common) < 0.6:
            yield SCATTERED, None
            return
        usual = self.slots(patterns)[self._row >> self._lanes.bit_length() - 1] == common
        with when(usual):
            yield common, STATE + self._table(reference)[self._row]
        with when(~usual):
            yield SCATTERED, None

    def _gather(self, reference: Expr) -> Value:
        value = None
        for pattern, cells in self._cases(reference):
            if cells is None:
                found = join([STATE[address] for address in self._addresses(reference)])
                if value is None:
                    return found
            else:
                found = cells.read(0, self._lanes) if pattern == NEIGHBOURS else cast(cells[0], "f", self._lanes)
            value = value or Variable(found)
            value.value = found
        assert value
        return value.value

    def _addresses(self, reference: Expr) -> list[Value]:
        if reference.op == "load":
            if not reference.varies:
                return [self.slots(reference.data)]
            return [self._table(reference)[self._row + k] for k in range(self._lanes)]
        offset, start, count = (cast(self._value(arg), "f") for arg in reference.args)
        valid = (offset >= 0.0) & (offset < count)
        if not reference.args[0].whole:
            valid &= intrinsic("floor", offset) == offset
        # Place 0 of the table is the cell that holds NaN, where every invalid index ends up.
        place = cast(select(valid, start + offset + 1.0, 0.0), "w")
        key = id(reference.data) + 1
        if key not in self._tables:
            self._tables[key] = (reference.data, np.append(NOWHERE, reference.data).astype(np.int32))
        table = self.slots(self._tables[key][1])
        return [table[place.lane(k)] for k in range(place.lanes)]

    def _put(self, target: Any, value: Value, add: bool, inside: Value | None) -> None:
        if add and inside is not None:
            value = select(inside, value, 0.0)
        if target.op == "load" and target.varies and self._table(target).kind == "f":
            cells = self._table(target) + self._row
            if add or inside is None:
                cells[0] = cells.read(0, value.lanes) + value if add else value
                return
            with when(whole := inside.lane(value.lanes - 1)):
                cells[0] = value
            with when(~whole):
                cells[0] = select(inside, value, cells.read(0, value.lanes))
            return
        for pattern, cells in self._cases(target) if add else [(SCATTERED, None)]:
            if cells is None:
                self._scatter(target, value, add, inside)
            else:
                cells[0] = cells.read(0, value.lanes) + value if pattern == NEIGHBOURS else cells[0] + value.total()

    def _scatter(self, target: Expr, value: Value, add: bool, inside: Value | None) -> None:
        addresses = self._addresses(target)
        for k in range(value.lanes):
            address = addresses[min(k, len(addresses) - 1)]
            address = larger(address, DUMP) if target.op == "pick" else address
            if add:
                STATE[address] += value.lane(k)
            else:
                STATE[address if inside is None or k == 0 else select(inside.lane(k), address, DUMP)] = value.lane(k)


def _one_place(out: Output) -> bool:
    return out.target is None or (out.target.op == "load" and not out.target.varies)


def _part(step: Step) -> int:
    parts = {step.part} if isinstance(step, Invoke) else {out.part for out in step.outputs}
    return parts.pop() if len(parts) == 1 else ALWAYS


def _bound(write: Any) -> Call:
    writers = []

    def body() -> Value:
        writers.append(_Writer())
        write(writers[0])
        return writers[0].result.value

    return Call(compile_function(body), writers[0].slots.items)


def compile_program(program: Program) -> Call:
    """A call that runs the program and returns its result. Its first argument says which parts are wanted."""
    return _bound(lambda writer: writer.program(program))


def compile_rows(step: Step, run: float) -> Call:
    """A call that runs a step's rows from its first argument up to its second, typically `run` of them."""
    return _bound(lambda writer: writer.step(step, FIRST, SECOND, run))


class OccasionalProgram:
    """A program that is run only a few times, so by NumPy unless a long recursion would make that slow."""

    def __init__(self, program: Program) -> None:
        self._program = program
        runs = sum(len(item.runs) for item in program if isinstance(item, Recursion))
        self._call = compile_program(program) if runs > _RUNS_WORTH_COMPILING else None

    def __call__(self, state: np.ndarray, rng: np.random.Generator | None = None) -> float:
        return self._call(state, rng, -1) if self._call else interpret(self._program, state, rng)


def steps_of(program: Program) -> list[Step]:
    return [step for item in program for step in members(item)]


class Kernel:
    """A compiled program, and the rough processor cycles that it takes."""

    def __init__(self, program: Program) -> None:
        self.program, self.call, self.cost = program, compile_program(program), 10.0 + sum(map(cost, program))
