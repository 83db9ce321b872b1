"""OpenBUGS's functionals, which evaluate part of the model at values that a solver chooses.

In `D(C[1], t) <- ...` and `F(x) <- ...`, the names C, t and x are dummies. They get cells like any variable, so that
the relations which read them are built as usual. A functional then gathers those relations into closed formulas.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..errors import ModelError
from ..expr import Expr, column, const, equal, load, take, walk, where
from ..expr.node import rebuild
from ..library import solvers
from ..plates.routine import Routine
from ..plates.steps import Stage, addresses_of, link, touching
from ..plates.tensor import Ragged, Tensor, concatenate
from ..syntax import ast
from .names import Names
from .nodes import Nodes
from .references import Value
from .variables import Statement

if TYPE_CHECKING:
    from .scope import Scope

MOST_CHOICES = 500  # in a table that a formula looks up by a dummy, since each becomes a test in its code


def dummies_of(statements: Sequence[Statement]) -> dict[str, list[Statement]]:
    """For each dummy, a stand-in statement for each place that names it, from which its size follows."""
    found = defaultdict(list)
    for statement in statements:
        for target in getattr(statement.relation, "dummies", ()):
            stand_in = ast.Deterministic(target, ast.Number(0.0, span=target.span), span=target.span)
            found[target.name].append(Statement(stand_in, statement.loops))
    return found


def solves(statement: Statement) -> bool:
    """Whether it has a functional, and so must be built after the relations that it gathers."""
    return any("(" in name.name for name in ast.names_in(*statement.relation.right_side))


def _dependent(names: Names) -> np.ndarray:
    """Marks on the dummies, and on what is computed from them."""
    space = names.space
    marked, count = space.marks(*names.dummies.values()), 0
    while count < (count := int(marked.sum())):
        for step in space.definitions:
            rows = np.flatnonzero(touching(step.reads, marked, step.rows))
            for touched in step.writes:
                marked[addresses_of(touched, rows)] = True
    return marked


def check_dummies(names: Names, plates: list[Nodes]) -> None:
    """Refuse a stochastic node that reads a dummy."""
    marked = _dependent(names)
    for nodes in plates:
        if len(rows := np.flatnonzero(touching(nodes.reads, marked, nodes.rows))):
            raise ModelError(
                f"{nodes.name(rows[0])} depends on a variable that stands inside D(,), F() or piecewise(), which has a "
                "value only while its equation is solved.",
                nodes.relation.span,
                "Use the result of ode.solution, ode.block, integral or solution.",
            )


def retire_dummies(names: Names) -> None:
    """Leave nothing to monitor that has no value."""
    marked = _dependent(names)
    names.space.fix(np.flatnonzero(marked), math.nan)
    for name, variable in list(names.variables.items()):
        if "(" in name or (
            variable.placed and variable.related.any() and marked[variable.addresses[variable.related]].all()
        ):
            del names.variables[name]


class _Closure:
    """Turns expressions over rows into formulas of `dummies`, with all else that they read as `parameters`."""

    def __init__(self, scope: Scope, call: ast.Call, dummies: Sequence[Expr]) -> None:
        self._space, self._rows, self._call = scope.names.space, scope.rows.count, call
        self._dummies = [column(dummy, self._rows) for dummy in dummies]
        self._marked = _dependent(scope.names)
        self._formulas: dict[Expr, Expr | None] = {}  # None for what no dummy affects
        self.parameters: dict[Expr, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        for node in walk([root], lambda node: node not in self._formulas):
            if node not in self._formulas:
                self._formulas[node] = self._formula(node)
        if (formula := self._formulas[root]) is not None:
            return formula
        if root.constant and not root.varies:
            return root
        return self.parameters.setdefault(root, load(len(self._dummies) + len(self.parameters)))

    def _formula(self, node: Expr) -> Expr | None:
        affected = any(self._formulas[arg] is not None for arg in node.args)
        if node.op == "pick" and (affected or self._marked[addresses_of(link(node, self._rows))].any()):
            return self._choice(node)
        if node.op == "load":
            return self._cell(column(node, self._rows))
        return rebuild(node, [self(arg) for arg in node.args]) if affected else None

    def _alike(self, labels: np.ndarray) -> int:
        if np.ptp(labels):
            raise Ragged(np.unique(labels, return_inverse=True)[1])
        return int(labels[0])

    def _cell(self, addresses: np.ndarray) -> Expr | None:
        if not self._marked[addresses].any():
            return None
        self._alike(self._marked[addresses].astype(int))
        for place, own in enumerate(self._dummies):
            if self._alike((addresses == own).astype(int)):
                return load(place)
        if (owner := self._alike(self._space.owner[addresses])) < 0:
            raise self._refusal("a variable of another D(,) or F(), or one that is not listed here")
        if not isinstance(step := self._space.definitions[owner], Stage):
            raise self._refusal(f"its own variables through a function that is not arithmetic ({step.routine.name})")
        return self(take(step.outputs[0].value, self._space.row[addresses]))

    def _choice(self, pick: Expr) -> Expr:
        offset, start, count = pick.args
        if (options := self._alike(column(count, self._rows))) > MOST_CHOICES:
            raise self._refusal(f"a choice among {options:,} elements, where the limit is {MOST_CHOICES}")
        chosen, first = const(math.nan), column(start, self._rows).astype(np.int64)
        for k in range(options):
            chosen = where(equal(self(offset), k), self(self._space.load(pick.data[first + k])), chosen)
        return chosen

    def _refusal(self, what: str) -> ModelError:
        return ModelError(f"The formula that {self._call.name} is given depends on {what}.", self._call.span)


def _elements(value: Tensor) -> list[Expr]:
    return [value.element(k) for k in range(math.prod(value.shape))]


def _marked_argument(scope: Scope, call: ast.Call, place: int, form: str) -> list[list[Expr]]:
    """The elements of the formula that `D(,)` or `F()` names, and then those of its dummies."""
    node = call.arguments[place]
    if not (isinstance(node, ast.Call) and node.name == form[0] and len(node.arguments) == form.count(",") + 2):
        raise ModelError(f"Argument {place + 1} of {call.name} must be written like {form}.", node.span)
    formula = next(ast.names_in(getattr(node.arguments[0], "base", node.arguments[0]))).name
    if formula not in scope.names.variables.keys() | scope.names.pending:
        raise ModelError(f"{node.span.text} is not defined.", node.span, f"Add relations like {form} <- ...")
    parts = [_elements(scope.tensor(scope.value(part))) for part in node.arguments]
    own = scope.names.space.marks(*scope.names.dummies.values())
    if len(parts[-1]) != 1 or not all(x.op == "load" and own[x.data].all() for part in parts[1:] for x in part):
        raise ModelError(f"{node.span.text} must name the same variables as the relations that define it.", node.span)
    return parts


def _run(scope: Scope, call: ast.Call, routine: Routine, inputs: list[Value], *shape: int) -> Tensor:
    packed = concatenate([scope.tensor(x) for x in inputs])
    result = packed.invoke(routine, shape=shape)
    if result.expr.constant and scope.trace is None and np.isnan(result.expr.data).any():
        raise ModelError(f"{call.name} fails with these data.", call.span, _FAILURES[routine.name])
    return result


_FAILURES = {
    "differential equations": f"The solution is not finite, or needs more than {solvers.MOST_STEPS:,} steps.",
    "integral": "The function is undefined somewhere between the limits, or its integral is not finite.",
    "root": "The function must have opposite signs at the two limits, and be continuous between them.",
}


def _of_function(method: Callable[[solvers.Formulas, int], Routine], scope: Scope, call: ast.Call) -> Value:
    (value,), dummy = _marked_argument(scope, call, 0, "F(x)")
    numbers = [scope.scalar(node, f"A limit or tolerance of {call.name}") for node in call.arguments[1:]]
    closure = _Closure(scope, call, dummy)
    routine = method(solvers.Formulas((closure(value),)), len(closure.parameters))
    return _run(scope, call, routine, [*closure.parameters, *numbers], 1)


def _block_number(names: Names) -> Expr:
    if "piecewise()" not in names.dummies:
        names.dummies["piecewise()"] = names.space.allocate(1)
    return names.space.load(names.dummies["piecewise()"])


def _differential(scope: Scope, call: ast.Call) -> Value:
    rates, states, time = _marked_argument(scope, call, 2, "D(x[1:n], t)")
    initial, grid, origins = (scope.tensor(scope.value(call.arguments[k])) for k in (0, 1, 3))
    tolerance, grid, starts = scope.scalar(call.arguments[4], "The tolerance"), grid.flattened(), _elements(origins)
    rows, spare = divmod(math.prod(initial.shape), len(states))
    if spare or not 0 < rows <= len(starts) or (rows > 1 and len(states) > 1 and initial.shape != (rows, len(states))):
        raise ModelError(
            f"{call.arguments[0].span.text} needs a value for each of the {len(states)} equations"
            + f", in a row for each of up to {len(starts)} blocks" * (len(starts) > 1)
            + ".",
            call.arguments[0].span,
        )
    for times in (concatenate([scope.tensor(starts[0]), grid]), origins.flattened()):
        if times.expr.constant and times.shape[0] > 1 and not (times[1:] >= times[:-1]).expr.is_(1):
            raise ModelError(f"The times of {call.name} must be in rising order, from its origin on.", call.span)
    closure = _Closure(scope, call, [*states, *time, _block_number(scope.names)])
    jumps = [const(0.0)] * len(states)
    for place, value in enumerate(_elements(initial)):
        state, block = divmod(place, rows)
        jumps[state] = where(equal(load(len(states) + 1), block), closure(value), jumps[state])
    formulas = solvers.Formulas(tuple(map(closure, rates)))
    inputs = [*closure.parameters, *starts]
    unknown = tuple(k for k, value in enumerate(inputs) if not value.constant)
    system = solvers.System(formulas, solvers.Formulas(tuple(jumps)), len(closure.parameters), len(starts), unknown)
    return _run(scope, call, system.routine(), [*inputs, tolerance, grid], grid.shape[0], len(states)).dropped()


# Each with the number of its arguments.
FUNCTIONALS: dict[str, tuple[int, Callable[[Scope, ast.Call], Value]]] = {
    "integral": (4, partial(_of_function, solvers.integral)),
    "solution": (4, partial(_of_function, solvers.root)),
    "ode.solution": (5, _differential),
    "ode.block": (5, _differential),
    "ode": (5, _differential),
    "piecewise": (
        1,
        lambda scope, call: scope.tensor(scope.value(call.arguments[0])).element(_block_number(scope.names)),
    ),
}
