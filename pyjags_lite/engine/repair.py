"""Search for a possible state from an impossible one, or say what makes it impossible."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..errors import ModelError
from ..expr import evaluate, where
from ..graph import faults
from ..graph.nodes import Nodes, Role
from ..kernels.emit import Once
from ..kernels.fuse import Fuser
from ..native.builder import Variable, cast, intrinsic, loop, select, when
from ..native.elementary import exp as staged_exp
from ..native.external import random, uniform
from ..native.jit import FIRST, Driver, Fields
from ..plates.order import in_order, spread
from ..plates.steps import Stage
from ..posterior.constraints import Equation
from ..posterior.density import Posterior
from ..samplers.single_site.blankets import run
from ..samplers.single_site.directions import (
    FORM,
    HIGH,
    LOW,
    PLAIN,
    START,
    Walker,
    lines_for,
    put_back,
    score_at,
    take_up,
)

_MOST_ROUNDS, _MOST_CYCLES = 6000, 1e10


@Driver
def _mend(s: Fields) -> Any:
    """Round `FIRST` of the search: where a cone has impossible terms, take a random move that does not add to them."""
    s.work[0] = 0.0
    run(s, s.refresh, 0, s.refreshes)
    broken = Variable(0.0)
    with loop(s.moves) as move, when((s.whole[move] != 0) | (FIRST >= 10)):
        take_up(s, move, True)
        before = run(s, s.runs, s.first_term[move], s.first_run[move + 1])
        s.work[0] += s.cost[move]
        with when(before < 0.0):
            broken.value += 1.0
            # Steps start small and grow, so that the first valid state found is near the typical one.
            reach = staged_exp(uniform() * intrinsic("sqrt", cast(FIRST, "f")) * 0.6)
            step, span = reach * random("standard_normal"), s.line[HIGH] - s.line[LOW] + 1.0
            whole = select(span <= 10.0, s.line[LOW] + uniform() * span, 0.5 + 1.5 * step)
            plain = s.line[FORM] == PLAIN
            step *= select(uniform() < 0.5, staged_exp(-3.0 * uniform()), 1.0 / reach)
            step = select(plain, step, step / (1.0 + 0.1 * abs(step)))  # a logarithm goes far enough in steps of 10
            here = select(plain, s.origin[0], s.line[START])
            s.home[move] = select(s.home[move] != s.home[move], here, s.home[move])
            position = select(s.whole[move] != 0, whole, s.line[START] + step)
            score_at(s, move, position)
            after = run(s, s.runs, s.first_term[move], s.first_run[move + 1])
            # A continuous node that wandered freely on ties would soon be too far away to come back.
            strays = (s.whole[move] == 0) & ((FIRST < 300) | (abs(here + step - s.home[move]) > 4.0))
            with when((after < before) | ((after == before) & strays)):
                put_back(s, move)
    return broken.value


class Repairer:
    def __init__(self, posterior: Posterior, equations: list[Equation], density: Once) -> None:
        self._posterior, self._space, self._equations, self._density = posterior, posterior.space, equations, density
        self._walkers: dict[bytes, Walker] = {}

    def repair(self, state: np.ndarray, pinned: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        posterior, first = self._posterior, state.copy()
        lines = lines_for(posterior, posterior.unknowns[~pinned], self._equations)
        if lines.count:
            key = pinned.tobytes()
            if key not in self._walkers:
                counts = [
                    Stage.summing(x.rows, where(abs(x.outputs[0].value) < math.inf, 0.0, -1.0))
                    for x in posterior.written
                ]
                program = Fuser(self._space, optimise=False).arrange(
                    [], [x for x in counts if not x.outputs[0].value.constant]
                )
                self._walkers[key] = Walker(program, lines)
            walker = self._walkers[key]
            mend, state = (
                walker.bind(_mend, np.zeros(lines.count, dtype=np.int64), home=np.full(lines.count, np.nan)),
                self._space.state(state),
            )
            for attempt in range(int(min(_MOST_ROUNDS, 30 + _MOST_CYCLES / walker.cost))):
                if not mend(state, rng, attempt) and attempt >= 10:
                    break
            if abs(self._density(state)) < math.inf:
                return state
        raise self.explain(first, pinned, state)

    def explain(self, state: np.ndarray, pinned: np.ndarray, searched: np.ndarray | None = None) -> ModelError:
        """The first fault that the search could not mend, as it stood at the typical start."""
        graph = self._posterior.graph
        tests = [
            (nodes, rule, passes)
            for nodes in (*self._posterior.plates, *graph.with_role(Role.OBSERVED), *self._posterior.integrated)
            for rule, passes in faults.tests(nodes)
            if nodes not in self._posterior.integrated or (rule and rule.subject is not None)
        ]
        tests = [
            test
            for test in tests
            if not test[0].distribution.observable or any(x.statement is test[0].statement for x in graph.informative)
        ]
        program = Fuser(self._space, optimise=False).computing(
            [x for nodes, _, passes in tests for x in (*nodes.reads, *Stage.summing(nodes.rows, passes).reads)]
        )
        states = [self._space.state(x) for x in (state, state if searched is None else searched)]
        for each in states:
            Once(program)(each)
        hint = "No valid starting values were found. If the model and data are right, give initial values for "
        for both in (True, False):
            for nodes, rule, passes in tests:
                first, last = (evaluate([passes], each, nodes.rows)[0] == 0 for each in states)
                if len(bad := np.flatnonzero(first & last if both else last)):
                    error = faults.describe(graph.names, nodes, rule, bad, states[0 if both else 1])
                    parents = self._unknown_parents(nodes, int(bad[0]))
                    advice = hint + ", ".join(parents) + "." if parents else ""
                    if parents and pinned.any():
                        advice = f"Check the initial values of {', '.join(parents)}, or leave them out."
                    return ModelError(error.message, error.span, " ".join(filter(None, [error.hint, advice])))
        return ModelError(
            "The model's density is not finite at any starting values that were tried.", hint="Give initial values."
        )

    def _unknown_parents(self, nodes: Nodes, row: int) -> list[str]:
        one = nodes.take(np.array([row]))
        marked = self._space.marks(*one.reads, one.unknowns)
        spread(in_order(self._space.definitions, self._space.size), marked, backwards=True)
        return list(dict.fromkeys(x.variable.name for x in self._posterior.plates if marked[x.unknowns].any()))
