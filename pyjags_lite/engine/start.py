"""Starting values: typical values with jitter, in graph order, repaired if the data rule them out."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import ModelError, ModelWarning, did_you_mean
from ..expr import Expr, const, evaluate, exp, floor, ilogit, is_nan, load, log, maximum, minimum, sqrt, take, where
from ..graph import faults
from ..graph.nodes import Nodes, Role
from ..graph.words import number_words, others, shape_words
from ..kernels.emit import Once
from ..kernels.fuse import Fuser
from ..library import truncation
from ..native.builder import Variable, cast, intrinsic, loop, select, when
from ..native.elementary import exp as staged_exp
from ..native.external import random, uniform
from ..native.jit import FIRST, Driver, Fields
from ..plates.order import in_order, spread
from ..plates.steps import Stage
from ..plates.tensor import reduce_segments
from ..samplers.cones import run
from ..samplers.constraints import Equation, solve, summed_groups, systems
from ..samplers.lines import HIGH, LOW, START, Walker, lines_for, put_back, score_at, take_up
from ..samplers.posterior import Posterior, fixed_bounds, inside
from ..syntax import ast

_JITTERS = (1.0, 0.3, 0.03, 0.001)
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
            position = select(s.whole[move] != 0, whole, s.line[START] + step * staged_exp(-3.0 * uniform()))
            score_at(s, move, position)
            after = run(s, s.runs, s.first_term[move], s.first_run[move + 1])
            with when((after < before) | ((after == before) & (s.whole[move] == 0) & (FIRST < 300))):
                put_back(s, move)
    return broken.value


def _centred(nodes: Nodes, jitter: Expr) -> Expr:
    """Jitter that keeps the sums. A perfectly level start can send a precision into a spike that it never leaves."""
    space, group = nodes.space, np.zeros(nodes.space.size, dtype=np.int64)
    vectors = summed_groups(nodes)
    group[vectors] = np.arange(len(vectors))[:, None]
    owner = group[nodes.unknowns]
    sizes = np.bincount(owner)
    totals = reduce_segments(space, "add", take(jitter, np.argsort(owner, kind="stable")), sizes)
    return jitter - space.load(space.store(totals, len(sizes))[owner]) / const(sizes[owner])


class Starter:
    def __init__(self, posterior: Posterior, equations: list[Equation]) -> None:
        self._posterior, self._space, self._equations = posterior, posterior.space, equations
        self._jitter, self._given = self._space.allocate(2 * len(posterior.unknowns)).reshape(2, -1)
        stages, first = [], 0
        for nodes in posterior.plates:
            own, first = slice(first, first + len(nodes.unknowns)), first + len(nodes.unknowns)
            given, value = load(self._given[own]), self._typical(nodes, load(self._jitter[own], (-1.0, 1.0)))
            stages.append(
                Stage.storing(nodes.unknowns, where(is_nan(given), inside(self._space, nodes.unknowns, value), given))
            )
        self._place = Once(Fuser(self._space, stages, optimise=False).computing([posterior.unknowns]))
        self._density = Once([*posterior.ordered, *(term.stage for term in posterior.terms)])

    def _typical(self, nodes: Nodes, jitter: Expr) -> Expr:
        distribution, space = nodes.distribution, self._space
        lower, upper = (const(end) for end in fixed_bounds(space, nodes.unknowns))
        if nodes.shape is not None:
            free = np.flatnonzero(nodes.free)
            value = take(nodes.elements(distribution.typical(*nodes.parameters)), free)
            if distribution.support.structure == "zero sum":
                return value + 0.5 * _centred(nodes, jitter)
            if distribution.support.structure or distribution.support.whole:
                return value
            value, gap = value + 0.5 * jitter, minimum(1.0, upper - lower) * (0.3 + 0.2 * jitter)
            return where(value <= lower, lower + gap, where(value >= upper, upper - gap, value))
        low, high = nodes.ends()
        low, high = maximum(low, lower), minimum(high, upper)
        if nodes.bounded or np.isin(nodes.unknowns, self._posterior.narrowed).any():
            value = truncation.typical_between(distribution, nodes.parameters, low, high)
        else:
            value = const(distribution.typical(*nodes.parameters))
        # Invalid parameters must not spread NaN to every descendant, or no single change could mend anything.
        value = where(abs(value) < math.inf, value, minimum(maximum(0.0, low + 0.5), high))
        if distribution.support.whole:
            return floor(value)
        width = (
            2.0
            if distribution.spread is None
            else 2.0 * minimum(1.0, 1.0 / sqrt(distribution.spread(*nodes.parameters)[1]))
        )
        step, below, above = jitter * where(is_nan(width), 1.0, width), low > -1e300, high < 1e300
        between = low + (high - low) * ilogit(log(value - low) - log(high - value) + 0.5 * step)
        one_sided = where(below, low + (value - low) * exp(0.5 * step), high - (high - value) * exp(0.5 * step))
        return where(below & above, between, where(below | above, one_sided, value + step))

    def given(self, inits: Mapping[str, np.ndarray]) -> np.ndarray:
        """A user's initial values, checked, as a value or NaN for each unknown."""
        graph, space = self._posterior.graph, self._space
        values = np.full(space.size, np.nan)
        statements = [x for variable in graph.variables.values() for x in variable.statements if x.rows.count]
        drawn = [x for x in statements if isinstance(x.relation, ast.Stochastic)]
        stochastic = space.marks(*(graph.variables[x.name].addresses[x.cells.addresses] for x in drawn))
        for name, array in inits.items():
            if (variable := graph.variables.get(name)) is None:
                hint = did_you_mean(name, graph.variables)
                warnings.warn(
                    f"The initial values name {name}, which the model does not have. {hint}".strip(), ModelWarning, 5
                )
                continue
            span = variable.statements[0].relation.target.span if variable.statements else None
            if [n for n in array.shape if n != 1] != [n for n in variable.shape if n != 1]:
                raise ModelError(
                    f"The initial values of {name} have {shape_words(array.shape)}, but {name} has {shape_words(variable.shape)}.",
                    span,
                    "Give one value for each element, with NA or NaN where there is none.",
                )
            flat, addresses = array.ravel(order="F"), variable.addresses
            cells = np.flatnonzero(~np.isnan(flat) & (variable.related | variable.given))
            agrees = space.known[addresses] & (space.values[addresses] == flat)
            if len(bad := cells[~agrees[cells] & (variable.given[cells] | ~stochastic[addresses[cells]])]):
                kind = "data" if variable.given[bad[0]] else "computed with <-"
                raise ModelError(
                    f"{variable.element(bad[0])} is {kind}, so it cannot have an initial value.{others(len(bad))}",
                    span,
                    "Give initial values only to unknowns defined with ~, and NA or NaN to the other elements.",
                )
            values[addresses[cells]] = flat[cells]
        given = values[self._posterior.unknowns]
        lower, upper = fixed_bounds(space, self._posterior.unknowns)
        whole = space.whole[self._posterior.unknowns]
        if len(bad := np.flatnonzero((given < lower) | (given > upper) | np.isinf(given) | (whole & (given % 1 > 0)))):
            variable, cell = graph.locate(self._posterior.unknowns[bad[0]])  # type: ignore[misc]
            raise ModelError(
                f"The initial value of {variable.element(cell)} is {number_words(given[bad[0]])}, but it must be a "
                f"{'whole ' * int(whole[bad[0]])}number between {number_words(lower[bad[0]])} and {number_words(upper[bad[0]])}."
                f"{others(len(bad))}",
                variable.definer(cell)[0].relation.span,  # type: ignore[index]
                "Leave it out, and a valid one will be found.",
            )
        with np.errstate(invalid="ignore"):
            margin = np.where(whole, 0.0, 1e-6 * np.minimum(upper - lower, 1 + abs(given)))
        return np.where(given == lower, given + margin, np.where(given == upper, given - margin, given))

    def find(self, given: np.ndarray, jitter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A state with a finite density. The jitter shrinks while it makes the density absurdly worse."""
        pinned, best, state = ~np.isnan(given), None, self._space.state()
        state[self._given] = given
        tried = []
        for amount in _JITTERS[: 1 if pinned.all() else None]:
            state[self._jitter] = amount * jitter
            self._place(state)
            self._meet_totals(state, pinned)
            density = self._density(state)
            tried.append((density if density < math.inf else -math.inf, state[self._posterior.unknowns]))
            if density > -1e3 - 100.0 * self._terms:
                break
        top = max(density for density, _ in tried)
        density, best = next((d, values) for d, values in tried if d >= top - 1e3 - 3 * abs(top))
        state[self._posterior.unknowns] = best if top > -math.inf else tried[min(1, len(tried) - 1)][1]
        return state if top > -math.inf else self._repair(state, pinned, rng)

    @cached_property
    def _terms(self) -> int:
        return sum(nodes.rows for nodes in self._posterior.graph.informative)

    def _meet_totals(self, state: np.ndarray, pinned: np.ndarray) -> None:
        marked = self._space.marks(self._posterior.unknowns[pinned])
        for system in systems(self._equations):
            if not solve(system, state, self._space, marked):
                raise self._explain(state, pinned)

    def _repair(self, state: np.ndarray, pinned: np.ndarray, rng: np.random.Generator) -> np.ndarray:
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
            mend, state = walker.bind(_mend, np.zeros(lines.count, dtype=np.int64)), self._space.state(state)
            for attempt in range(int(min(_MOST_ROUNDS, 30 + _MOST_CYCLES / walker.cost))):
                if not mend(state, rng, attempt) and attempt >= 10:
                    break
            if abs(self._density(state)) < math.inf:
                return state
        raise self._explain(first, pinned, state)

    @cached_property
    def _walkers(self) -> dict[bytes, Walker]:
        return {}

    def _explain(self, state: np.ndarray, pinned: np.ndarray, searched: np.ndarray | None = None) -> ModelError:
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
                        advice = f"Check the initial values of {', '.join(parents)}, or leave them out so that valid ones can be found."
                    return ModelError(error.message, error.span, " ".join(filter(None, [error.hint, advice])))
        return ModelError(
            "The model's density is not finite at any starting values that were tried.", hint="Give initial values."
        )

    def _unknown_parents(self, nodes: Nodes, row: int) -> list[str]:
        one = nodes.take(np.array([row]))
        marked = self._space.marks(*one.reads, one.unknowns)
        spread(in_order(self._space.definitions, self._space.size), marked, backwards=True)
        return list(dict.fromkeys(x.variable.name for x in self._posterior.plates if marked[x.unknowns].any()))
