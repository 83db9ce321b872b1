"""Each move's Markov blanket: the rows of a program that it changes, which are its descendants and their terms."""

from __future__ import annotations

import numpy as np

from ...errors import ModelError
from ...kernels.cost import cost
from ...kernels.emit import compile_rows, steps_of
from ...native.builder import Value, Variable, leave_if, loop, repeat, return_if, when
from ...native.driver import Driver, Fields, Floats, Function, Integers, Number
from ...native.jit import Calls
from ...plates.order import RowGraph
from ...plates.steps import Program, Recursion, Stage
from ...plates.tables import Cells, expand

_MOST_RUNS = 150_000_000
_CHUNK = 2_000_000


@Driver
def _walk(s: Fields, first: Value) -> Value:
    """From the `first` move on, list `move * rows + rank` for each row reached, until `found` is nearly full."""
    s.count[0] = 0
    with loop(first, s.moves) as move:
        return_if(s.count[0] > _CHUNK, move)
        top = Variable(0)

        def visit(vertex: Value) -> None:
            with when(s.stamp[vertex] != move):
                s.stamp[vertex], s.stack[top.value] = move, vertex
                top.value += 1

        with loop(s.first_seed[move], s.first_seed[move + 1]) as k:
            visit(s.seeds[k])
        with repeat():
            leave_if(top.value == 0)
            top.value -= 1
            vertex = s.stack[top.value]
            with when(vertex < s.rows):
                s.found[s.count[0]] = move * s.rows + s.rank[vertex]
                s.count[0] += 1
            with loop(s.ends[vertex], s.ends[vertex + 1]) as k:
                visit(s.children[k])
    return s.moves


def _execution_order(program: Program) -> tuple[np.ndarray, np.ndarray]:
    """The step and the row of every row of a program, in the order in which they run."""
    runs, first = [np.zeros((0, 3), dtype=np.int64)], 0
    for item in program:
        runs.append(
            item.runs + np.array([first, 0, 0]) if isinstance(item, Recursion) else np.array([[first, 0, item.rows]])
        )
        first += len(item.steps) if isinstance(item, Recursion) else 1
    step, start, end = np.concatenate(runs).T
    run, place = expand(end - start)
    return step[run], start[run] + place


class Blankets:
    """Move m's is `runs[first[m] : first[m + 1]]`, each (kernel, first row, end), with sums from `terms[m]`."""

    def __init__(self, program: Program, moved: Cells) -> None:
        steps, count = steps_of(program), len(moved.starts)
        graph = RowGraph(steps)
        recursive = np.array([isinstance(x, Recursion) for x in program for _ in steps_of([x])], dtype=bool)
        step_at, row_at = _execution_order(program)
        rank = np.empty(graph.rows + 1, dtype=np.int64)
        rank[graph.offsets[step_at] + row_at] = np.arange(graph.rows)
        move, addresses = moved.flat()
        place = np.searchsorted(graph.addresses, addresses)
        read = np.append(graph.addresses, -1)[place] == addresses
        ends, children = graph.children()
        found, size = np.empty(_CHUNK + graph.rows + 1, dtype=np.int64), np.zeros(1, dtype=np.int64)
        walk = _walk(
            moves=count,
            rows=graph.rows,
            rank=rank,
            ends=ends,
            children=children,
            found=found,
            count=size,
            first_seed=np.searchsorted(move[read], np.arange(count + 1)),
            seeds=place[read] + graph.first_address,
            stamp=np.full(graph.size + 1, -1),
            stack=np.empty(graph.size + 1, dtype=np.int64),
        )
        chunks, done, total = [np.zeros((0, 4), dtype=np.int32)], 0, 0
        while done < count:
            done = int(walk(np.zeros(1), None, done))
            move, order = np.divmod(np.sort(found[: size[0]]), max(graph.rows, 1))
            step, row = step_at[order], row_at[order]
            starts, ends_at = _runs(step, row, recursive, np.diff(move) != 0)
            chunks.append(np.column_stack([move[starts], step[starts], row[starts], ends_at]).astype(np.int32))
            if (total := total + len(starts)) > _MOST_RUNS:
                raise ModelError(
                    f"Updating these unknowns one at a time would take more than {_MOST_RUNS:,} steps a sweep, "
                    "because each feeds a long chain of deterministic nodes.",
                    hint="Make the chain stochastic: x[t] ~ dnorm(x[t-1], tau), not x[t] <- x[t-1] + e[t].",
                )
        move, step, start, end = np.concatenate(chunks).T
        self.runs: Integers = np.column_stack([step, start, end]).ravel()
        self.first: Integers = np.searchsorted(move, np.arange(count + 1))
        summing = np.array([isinstance(x, Stage) and x.outputs[0].target is None for x in steps], dtype=bool)
        self.terms: Integers = self.first[:-1] + np.bincount(move[~summing[step]], minlength=count)
        lengths = np.bincount(step, end - start, len(steps)) / np.maximum(np.bincount(step, minlength=len(steps)), 1)
        self.kernels: Function = Calls(compile_rows(x, length) for x, length in zip(steps, lengths, strict=True))
        per_row = np.array([cost(x, length or 1) / x.rows for x, length in zip(steps, lengths, strict=True)])
        self.cost: Floats = np.bincount(move, 25 + per_row[step] * (end - start), count) + 30.0
        # All the stored nodes, which other updates may have left out of date.
        starts, stops = _runs(step_at, row_at, recursive, False)
        everything = np.column_stack([step_at[starts], row_at[starts], stops]).astype(np.int32)
        self.refresh: Integers = everything[~summing[step_at[starts]]].ravel()
        self.refresh_cost: Number = float(sum(cost(x) for x, sums in zip(steps, summing, strict=True) if not sums))


def _runs(
    step: np.ndarray, row: np.ndarray, recursive: np.ndarray, apart: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of neighbouring rows starts in a list of rows, and its end row.

    Rows of a recursion must run one after another, so they never join up; nor does one that is `apart` from the last.
    """
    breaks = apart | (np.diff(step) != 0) | (np.diff(row) != 1) | recursive[step[1:]]
    starts = np.flatnonzero(np.append(True, breaks)[: len(step)])
    return starts, row[np.append(starts[1:], len(row))[: len(starts)] - 1] + 1


def run(s: Blankets, table: Integers, first: Value | int, end: Value) -> Value:
    """Staged: run some rows of a table of runs, and add up their terms."""
    total = Variable(0.0)
    with loop(first, end) as k:
        total.value += s.kernels[table[3 * k]](table[3 * k + 1], table[3 * k + 2])
    return total.value


def refresh(s: Blankets) -> None:
    """Staged: compute every stored node."""
    run(s, s.refresh, 0, s.refresh.size // 3)
