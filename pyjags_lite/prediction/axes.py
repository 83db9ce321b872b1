"""Which dimensions of a model's arrays count the same things, such as sites, groups or times.

Two do if a statement indexes them with one counter, or combines them element by element.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import networkx as nx

from ..graph.references import is_range
from ..graph.variables import Statement
from ..library import find_function
from ..syntax import ast
from .draft import counters, dependence_of

Axis = Hashable

SIZE_FUNCTIONS = {"length", "dim"}
_REDUCING = {"sum", "prod", "max", "min", "mean", "sd", "var", "logdet", "ranked", "rank", "sort", "order"}
_MIXING = {"inverse", "chol", "mexp", "from_cholesky", "stick_breaking"}  # the result has the argument's axes


class Shape(NamedTuple):
    """The axes that a value has, and those that its outermost operation runs over."""

    free: tuple[Axis, ...] = ()
    reduced: tuple[Axis, ...] = ()


class Range(NamedTuple):
    """A loop's values or a subscript's, along an axis."""

    axis: Axis
    values: ast.Expression
    statement: Statement


def walk(node: ast.Expression | None) -> Iterator[ast.Expression]:
    if node is not None:
        yield node
        for part in ast.parts(node):
            yield from walk(part)


def counters_in(node: ast.Expression | None, statement: Statement) -> set[str]:
    return {name.name for name in ast.names_in(node)} & counters(statement)


class Axes:
    """`shapes` are those of the fitted variables, () for a scalar, and `constant` names those with no unknown in them.

    An axis is `labelled` in the variables that look its elements up, as `u[group[i]]` does. Along a `time` axis, an
    element follows from earlier ones. Along a `coupled` one all depend on each other, as in a Gaussian process, and a
    `tangled` one is indexed by other arithmetic. A `numbered` one has its counter in a formula, as a trend does.
    """

    def __init__(
        self, statements: Sequence[Statement], shapes: Mapping[str, tuple[int, ...]], constant: Collection[str]
    ) -> None:
        self.shapes, self._constant, self._sets = shapes, constant, nx.utils.UnionFind()
        self._recursive = {x for part in _cycles(dependence_of(statements, shapes)) for x in part}
        for _ in range(2):  # the first pass joins the axes, and the second notes what is true of each
            self.labelled: dict[Axis, set[str]] = defaultdict(set)
            self.ranges: list[Range] = []
            self.time, self.coupled, self.tangled = set[Axis](), set[Axis](), set[Axis]()
            self.numbered: dict[Axis, set[str]] = defaultdict(set)
            self.joint: dict[str, set[Axis]] = defaultdict(set)  # that each variable's multivariate nodes span
            for statement in statements:
                self._visit(statement)

    def of(self, name: str) -> list[Axis]:
        return [self._sets[name, k] for k in range(len(self.shapes.get(name, ())))]

    def counted(self, node: ast.Expression | None, statement: Statement) -> set[Axis]:
        """The axes of the counters in an expression."""
        return {self._sets[statement, counter] for counter in counters_in(node, statement)}

    def _visit(self, statement: Statement) -> None:
        relation = statement.relation
        for loop in (x for x in statement.loops if x.counter):
            self.ranges.append(Range(axis := self._sets[statement, loop.counter], loop.values, statement))
            if not is_range(loop.values):
                self.labelled[axis].add(statement.name)
        target = self.shape(relation.target.as_value(), statement).free
        if isinstance(relation, ast.Deterministic):
            self._aligned([target, self.shape(relation.value, statement).free])
        else:
            first = [self.shape(x, statement).free for x in ast.parts(relation.distribution) if x][:1]
            if target and "car" not in relation.distribution.name:  # a map's first argument lists the neighbours
                self._aligned([target, *first])
            self.joint[statement.name].update(target)
        for counter in (x for side in relation.right_side for x in _bare_counters(side, statement)):
            self.numbered[self._sets[statement, counter]].add(statement.name)
        parts = [x for side in (relation.target.as_value(), *relation.right_side) for x in walk(side)]
        for node in parts:
            self._note(node, statement)
        if statement.name in self._recursive:
            self._note_lags(parts, statement)

    def _note(self, node: ast.Expression, statement: Statement) -> None:
        if isinstance(node, ast.Index) and isinstance(node.base, ast.Name):
            for k, subscript in enumerate(node.subscripts):
                self._note_subscript(self._sets[node.base.name, k], subscript, statement)
        if not isinstance(node, ast.Call | ast.Chain) or not (shape := self.shape(node, statement)).reduced:
            return
        if not {x.name for x in ast.names_in(node)} - counters(statement) <= set(self._constant):
            running = {axis for x in walk(node) if is_range(x) for axis in self.counted(x, statement)}
            self.time.update(running.intersection(shape.reduced))
            self.coupled.update(({*shape.free} | self.counted(node, statement)).intersection(shape.reduced) - running)

    def _note_subscript(self, axis: Axis, subscript: ast.Expression | None, statement: Statement) -> None:
        if subscript is None or _follows(subscript, statement):
            return
        if is_range(subscript):
            self.ranges.append(Range(axis, subscript, statement))
        elif _bare_counters(subscript, statement):
            self.tangled.add(axis)
        elif counters_in(subscript, statement) or self.shape(subscript, statement).free:
            self.labelled[axis].add(statement.name)

    def _note_lags(self, parts: Iterable[ast.Expression], statement: Statement) -> None:
        forms = defaultdict(set)
        for node in parts:
            if isinstance(node, ast.Index) and isinstance(node.base, ast.Name) and node.base.name in self._recursive:
                for subscript in (x for x in node.subscripts if x and _follows(x, statement)):
                    forms[self._sets[statement, _follows(subscript, statement)]].add(subscript)
        self.time.update(axis for axis, seen in forms.items() if len(seen) > 1)

    def _aligned(self, shapes: Sequence[tuple[Axis, ...]]) -> tuple[Axis, ...]:
        longest = max(shapes, key=len, default=())
        for shape in (x for x in shapes if len(x) == len(longest)):
            for pair in zip(shape, longest, strict=True):
                self._sets.union(*pair)
        return longest

    def shape(self, node: ast.Expression, statement: Statement) -> Shape:
        """Also joins the axes that the expression shows to be one."""
        match node:
            case ast.Name(name=name) if name not in counters(statement):
                return Shape(tuple(self.of(name)))
            case ast.Index():
                return Shape(self._indexed(node, statement))
            case ast.Chain():
                free, reduced = self.shape(node.first, statement).free, list[Axis]()
                for operator, operand in node.rest:
                    other = self.shape(operand, statement).free
                    if operator == "%*%" and free and other:
                        reduced += self._aligned([free[-1:], other[:1]])
                        free = free[:-1] + other[1:]
                    else:
                        free = self._aligned([free, other])
                return Shape(free, tuple(reduced))
            case ast.Call(name=name) if name not in SIZE_FUNCTIONS:
                return self._called(name, [self.shape(x, statement).free for x in node.arguments])
        return Shape()

    def _called(self, name: str, arguments: list[tuple[Axis, ...]]) -> Shape:
        function = find_function(name)
        if name in ("inprod", "inprod2"):
            return Shape((), self._aligned(arguments))
        if name in _REDUCING:
            return Shape((), tuple(axis for each in arguments for axis in each))
        if name in _MIXING and arguments:
            return Shape(arguments[0], arguments[0])
        if name == "t" and arguments:
            return Shape(arguments[0][::-1])
        return Shape(self._aligned(arguments) if name == "cut" or (function and function.elementwise) else ())

    def _indexed(self, node: ast.Index, statement: Statement) -> tuple[Axis, ...]:
        base = self.shape(node.base, statement).free
        if isinstance(node.base, ast.Name):
            base = tuple(self._sets[node.base.name, k] for k in range(len(node.subscripts)))
        free: list[Axis] = []
        for axis, subscript in zip(base, node.subscripts, strict=False):
            if subscript is None or is_range(subscript):
                free.append(axis)
            elif counter := _follows(subscript, statement):
                self._sets.union(axis, (statement, counter))
            else:
                free += self.shape(subscript, statement).free
        return tuple(free)


def _cycles(graph: nx.DiGraph) -> Iterator[set[str]]:
    return (x for x in nx.strongly_connected_components(graph) if len(x) > 1 or graph.has_edge(*[next(iter(x))] * 2))


def _bare_counters(node: ast.Expression | None, statement: Statement) -> set[str]:
    """The counters that it uses other than to look something up."""
    if isinstance(node, ast.Name):
        return {node.name} & counters(statement)
    parts = () if isinstance(node, ast.Index) else ast.parts(node)
    return {counter for part in parts for counter in _bare_counters(part, statement)}


def _follows(subscript: ast.Expression, statement: Statement) -> str:
    """The counter, if a subscript is just one counter and perhaps a shift, as `t - 1` is."""
    terms = [subscript]
    if isinstance(subscript, ast.Chain) and subscript.rest[0][0] in "+-":
        terms = [subscript.first, *(operand for _, operand in subscript.rest)]
    varying = [x for x in terms if counters_in(x, statement)]
    return varying[0].name if len(varying) == 1 and isinstance(varying[0], ast.Name) else ""
