"""Search for a possible state from an impossible one, or say what makes it impossible."""

from __future__ import annotations

import math

import numpy as np

from ..errors import ModelError
from ..expr import evaluate, where
from ..graph import faults
from ..graph.nodes import Nodes, Role
from ..kernels.emit import OccasionalProgram
from ..kernels.fuse import Fuser
from ..native.builder import Value, Variable, cast, intrinsic, loop, select, when
from ..native.driver import Driver, Floats
from ..native.elementary import exp as staged_exp
from ..native.external import random, uniform
from ..plates.steps import Stage
from ..posterior.constraints import Equation
from ..posterior.density import Posterior
from ..samplers.single_site.blankets import Blankets, refresh, run
from ..samplers.single_site.directions import PLAIN, Walker, lines_for, put_back, score_at, take_up

_MOST_ROUNDS, _MOST_CYCLES = 6000, 1e10
_COUNTS_FIRST = 10  # rounds in which only discrete unknowns move


class _Search:
    def __init__(self, walker: Walker) -> None:
        self.walker = walker
        self.home: Floats = np.full(walker.lines.count, np.nan)


@Driver
def _mend(s: _Search, attempt: Value) -> Value:
    """Where a blanket has impossible terms, take a random move that does not add to them. Returns how many had."""
    walker, line, blankets, broken = s.walker, s.walker.line, s.walker.blankets, Variable(0.0)
    refresh(blankets)
    with loop(s.home.size) as move, when((whole := walker.lines.whole[move] != 0) | (attempt >= _COUNTS_FIRST)):
        take_up(walker, move, True)
        before = run(blankets, blankets.runs, blankets.terms[move], blankets.first[move + 1])
        with when(before < 0.0):
            broken.value += 1.0
            # Steps start small and grow, so that the first valid state found is near the typical one.
            reach = staged_exp(uniform() * intrinsic("sqrt", cast(attempt, "f")) * 0.6)
            step, span, plain = reach * random("standard_normal"), line.high - line.low + 1.0, line.scale == PLAIN
            count = select(span <= 10.0, line.low + uniform() * span, 0.5 + 1.5 * step)
            step *= select(uniform() < 0.5, staged_exp(-3.0 * uniform()), 1.0 / reach)
            step = select(plain, step, step / (1.0 + 0.1 * abs(step)))  # a logarithm goes far enough in steps of 10
            here = select(plain, walker.origin[0], line.start)
            s.home[move] = select(s.home[move] != s.home[move], here, s.home[move])
            score_at(walker, move, select(whole, count, line.start + step))
            after = run(blankets, blankets.runs, blankets.terms[move], blankets.first[move + 1])
            # A continuous node that wandered freely on ties would soon be too far away to come back.
            strays = ~whole & ((attempt < 300) | (abs(here + step - s.home[move]) > 4.0))
            with when((after < before) | ((after == before) & strays)):
                put_back(walker, move)
    return broken.value


class Repairer:
    def __init__(self, posterior: Posterior, equations: list[Equation], density: OccasionalProgram) -> None:
        self._posterior, self._space, self._equations, self._density = posterior, posterior.space, equations, density
        self._blankets: dict[bytes, Blankets] = {}

    def repair(self, state: np.ndarray, pinned: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        posterior, first, key = self._posterior, state.copy(), pinned.tobytes()
        if (lines := lines_for(posterior, posterior.unknowns[~pinned], self._equations)).count:
            if key not in self._blankets:
                faulty = [(x.rows, where(abs(x.outputs[0].value) < math.inf, 0.0, -1.0)) for x in posterior.written]
                sums = [Stage.summing(rows, value) for rows, value in faulty if not value.constant]
                self._blankets[key] = Blankets(Fuser(self._space, optimise=False).arrange([], sums), lines.cells)
            mend, state = _mend(_Search(Walker(lines, self._blankets[key]))), self._space.state(state)
            for attempt in range(int(min(_MOST_ROUNDS, 30 + _MOST_CYCLES / self._blankets[key].cost.sum()))):
                if not mend(state, rng, attempt) and attempt >= _COUNTS_FIRST:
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
            OccasionalProgram(program)(each)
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
        marked = self._posterior.ancestors(*one.reads, one.unknowns)
        return list(dict.fromkeys(x.variable.name for x in self._posterior.plates if marked[x.unknowns].any()))
