"""Search for a possible state from an impossible one, or say what makes it impossible."""

from __future__ import annotations

import numpy as np

from ..errors import ModelError
from ..expr import Expr, evaluate
from ..graph import faults
from ..graph.nodes import Nodes, Role
from ..kernels.emit import OccasionalProgram
from ..kernels.fuse import Fuser
from ..native.builder import Value, Variable, cast, intrinsic, loop, select, when
from ..native.driver import Driver, Floats
from ..native.elementary import exp as staged_exp
from ..native.external import random, uniform
from ..plates.steps import Stage
from ..posterior.density import Posterior
from ..samplers.single_site.blankets import refresh, run
from ..samplers.single_site.directions import PLAIN, Walker, put_back, score_at, take_up
from .softened import Softened

_FEW_ROUNDS, _MOST_ROUNDS, _MOST_CYCLES = 200, 6000, 1e10
_PATIENCE = 8  # rounds, after which the terms that are still impossible count for more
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
            # A node that wandered freely on ties would soon be too far away to come back.
            drifts = (attempt < 300) | (abs(here + step - s.home[move]) > 4.0)
            strays = select(whole, abs(count) > 10.0 + 0.01 * attempt, drifts)
            with when((after < before) | ((after == before) & strays)):
                put_back(walker, move)
    return broken.value


def mend(softened: Softened, state: np.ndarray, rng: np.random.Generator, briefly: bool) -> None:
    """Search until no term is impossible, or the rounds run out."""
    once = _mend(_Search(softened.walker))
    softened.weigh(state, 0.0, 0.0)
    for attempt in range(int(min(_FEW_ROUNDS if briefly else _MOST_ROUNDS, 30 + _MOST_CYCLES / softened.cycles))):
        if not once(state, rng, attempt) and attempt >= _COUNTS_FIRST:
            break
        if attempt % _PATIENCE == _PATIENCE - 1:
            softened.insist(state)


class Faults:
    """What is impossible in a state."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._space = posterior, posterior.space

    def _updated(self, tests: list[tuple[Nodes, Expr]], state: np.ndarray) -> np.ndarray:
        """The state, with all that the tests read."""
        reads = [x for nodes, passes in tests for x in (*nodes.reads, *Stage.summing(nodes.rows, passes).reads)]
        program = Fuser(self._space, optimise=False).computing(reads)
        OccasionalProgram(program)(state := self._space.state(state))
        return state

    def impossible(self, state: np.ndarray) -> np.ndarray:
        """For each unknown, whether its own prior rules out its value."""
        tests = [(nodes, passes) for nodes in self._posterior.plates for _, passes in faults.tests(nodes)]
        state = self._updated(tests, state)
        broken = [nodes.addresses[evaluate([passes], state, nodes.rows)[0] == 0].ravel() for nodes, passes in tests]
        return self._space.marks(*broken)[self._posterior.unknowns]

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
        read = [(nodes, passes) for nodes, _, passes in tests]
        states = [self._updated(read, x) for x in (state, state if searched is None else searched)]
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
