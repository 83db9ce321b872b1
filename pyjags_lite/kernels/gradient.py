"""Reverse-mode differentiation of a whole program, giving another program."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..expr import DUMP, PRIMITIVES, Expr, const, load, pick, substitute, times, walk
from ..expr.algebra import adjoints, dependents
from ..expr.node import ANYTHING
from ..plates.order import spread
from ..plates.space import Space
from ..plates.steps import GRADIENT, VALUE, Output, Program, Recursion, Stage, Step, addresses_of, link
from ..plates.tables import Cells
from .cost import cost

_WORTH_NOTING = 20_000  # cycles of a stage; a shorter one is as well computed again
_CHEAP = 10  # cycles of an operation, such as a division


def redirected(reference: Expr, table: np.ndarray) -> Expr:
    """The load or pick that touches `table[a]` wherever this one touches address a."""
    if reference.op == "load":
        return load(table[reference.data])
    offset, start, count = reference.args
    return pick(table[reference.data], offset, start, count, ANYTHING, False)


def reaches(reference: Expr, marked: np.ndarray) -> bool:
    if reference.op == "load":
        return bool(marked[reference.data].any())
    rows = max([len(arg.data) for arg in reference.args[1:] if arg.varies], default=1)
    return bool(marked[addresses_of(link(reference, rows))].any())


def with_gradient(space: Space, program: Program, variables: np.ndarray) -> tuple[Program, np.ndarray]:
    """A program with a VALUE part and a GRADIENT part, and the addresses at which it leaves the gradient.

    The given program's sums must come last.
    """
    sums = [item for item in program if isinstance(item, Stage) and item.outputs[0].target is None]
    forward = program[: len(program) - len(sums)]
    reverse = _Reverse(space, forward, sums, variables)
    both = [Stage(x.rows, (replace(x.outputs[0], part=VALUE), *reverse.outputs(x))) for x in sums]
    backward = reverse.uniform()
    for item in reversed(forward):
        backward += reverse.undo(item)
    forward = [reverse.noting.get(item, item) for item in forward]
    return [reverse.clear, *forward, *both, *backward], reverse.adjoint[variables]


def _shared_parts(stage: Stage) -> set[Expr]:
    """What is computed once, for all of a stage's rows."""
    varying = [node for node in walk(out.value for out in stage.outputs) if node.varies]
    return {arg for node in varying for arg in node.args if arg.args and not arg.varies}


class _Reverse:
    def __init__(self, space: Space, forward: Program, sums: list[Stage], variables: np.ndarray) -> None:
        self._space, self._active = space, space.marks(variables)
        spread(forward, self._active)
        others = np.flatnonzero(self._active & ~space.marks(variables))
        # What is the same in every row gets one adjoint for the whole loop, to be passed back afterwards.
        spare = sum(len(_shared_parts(item)) for item in (*forward, *sums) if isinstance(item, Stage))
        cells = space.allocate(len(variables) + len(others) + spare)
        self.adjoint = np.full(len(self._active), DUMP)
        self.adjoint[np.concatenate([variables, others])] = cells[: len(cells) - spare]
        self._spare = cells[len(cells) - spare :].tolist()
        self._waiting: dict[Expr, Expr] = {}
        self.noting: dict[Step | Recursion[Step], Stage] = {}  # forward stages that now note their slopes too
        self.clear = Stage(len(cells), (Output(load(cells), const(0.0), part=GRADIENT),))

    def _pass_back(self, seeds: list[tuple[Expr, Expr | float]], defer: bool, guarded: bool) -> list[Output]:
        active = dependents([root for root, _ in seeds], lambda reference: reaches(reference, self._active))
        outputs = []
        for node, adjoint in adjoints(seeds, active, lambda node: defer and not node.varies, guarded).items():
            if node.op in ("load", "pick"):
                target = redirected(node, self.adjoint)
            else:
                target = self._waiting[node] = self._waiting[node] if node in self._waiting else load(self._spare.pop())
            outputs.append(Output(target, adjoint, add=True, part=GRADIENT))
        return outputs

    def outputs(self, stage: Stage, defer: bool = True) -> list[Output]:
        """What a stage adds to the adjoints of the cells that it reads."""
        seeds: list[tuple[Expr, Expr | float]] = [
            (out.value, 1.0 if out.target is None else redirected(out.target, self.adjoint))
            for out in stage.outputs
            if out.target is None or reaches(out.target, self._active)
        ]
        if defer and stage.writes and cost(stage) > _WORTH_NOTING:
            seeds = self._noted(stage, seeds)
        defer &= all(out.value.varies for out in stage.outputs)
        outputs = self._pass_back(
            seeds, defer, guarded=any(out.add and out.target is not None for out in stage.outputs)
        )
        results = {
            out.value: out.target for out in stage.outputs if out.target is not None and not out.add and out.value.args
        }
        return [replace(out, value=substitute(out.value, results)) for out in outputs] if results else outputs

    def _noted(self, stage: Stage, seeds: list[tuple[Expr, Expr | float]]) -> list[tuple[Expr, Expr | float]]:
        """Seeds below a stage's exponentials and logarithms, whose slopes it notes so that none is computed twice."""
        roots = [root for root, _ in seeds]
        active, costly = dependents(roots, lambda reference: reaches(reference, self._active)), set[Expr]()
        for node in walk(roots):
            if node.varies and node.op in PRIMITIVES and (PRIMITIVES[node.op].cost > _CHEAP or costly & {*node.args}):
                costly.add(node)
        lower, notes = [], []
        for root, seed in seeds:
            if root not in costly:
                lower.append((root, seed))
                continue
            stops = (lambda node: node not in costly, lambda node: not node.varies)
            for node, slope in min((adjoints([(root, 1.0)], active, stop, True) for stop in stops), key=len).items():
                notes.append(Output(cells := load(self._space.allocate(stage.rows)), slope, part=GRADIENT))
                lower.append((node, times(seed, cells)))
        self.noting[stage] = Stage(stage.rows, (*stage.outputs, *notes))
        return lower

    def uniform(self) -> Program:
        """Pass back the adjoints that loops have left waiting."""
        seeds: list[tuple[Expr, Expr | float]] = list(self._waiting.items())
        self._waiting = {}
        outputs = self._pass_back(seeds, defer=False, guarded=False)
        return [Stage(1, tuple(outputs))] if outputs else []

    def undo(self, item: Step | Recursion[Step]) -> Program:
        if isinstance(item, Recursion):
            undone = [self._undo_step(step, defer=False) for step in item.steps]
            numbers = np.cumsum([0, *map(len, undone)])
            runs = [
                (numbers[k] + j, first, end)
                for k, first, end in item.runs[::-1].tolist()
                for j in range(len(undone[k]))
            ]
            return [Recursion(tuple(step for steps in undone for step in steps), np.array(runs))] if runs else []
        return [*self._undo_step(item, defer=True), *self.uniform()]

    def _undo_step(self, step: Step, defer: bool) -> list[Step]:
        if isinstance(step, Stage):
            outputs = self.outputs(step, defer)
            return [Stage(step.rows, tuple(outputs))] if outputs else []
        if step.routine.adjoint is None or not self._active[step.output.flat()[1]].any():
            return []
        source, result = step.inputs[0], step.output
        seeds = Cells(self.adjoint[result.addresses], result.starts, result.counts)
        back = replace(self._space.prepare(step.routine.adjoint, (source, result, seeds), source.counts), part=GRADIENT)
        added = Output(load(self.adjoint[source.flat()[1]]), load(back.output.addresses), add=True, part=GRADIENT)
        return [back, Stage(len(back.output.addresses), (added,))]
