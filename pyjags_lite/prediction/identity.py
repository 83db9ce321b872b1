"""Which stochastic variables keep their fitted draws on new data, and which are drawn afresh."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import networkx as nx

from ..errors import ModelError
from ..graph.references import is_range
from ..graph.variables import Statement
from ..plates.order import components
from ..syntax import ast
from .axes import SIZE_FUNCTIONS, counters_in
from .changes import Change, Changes
from .draft import Draft, above, counters
from .outline import Outline

_UNCLEAR = "the new data do not show whether its elements are the fitted ones"
_REVISED = "the new data have as many rows as the old, which may be the same rows with other covariates"
_ALTERED = "the new data change its distribution, but not which elements it has"
_JOINT = "its elements are correlated, so new ones would ignore what the fit says of them"


def _read(node: ast.Expression | None, statement: Statement) -> Iterator[str]:
    """The variables whose values matter, as against those that only give a length."""
    if isinstance(node, ast.Name):
        yield node.name
    elif not (is_range(node) and not counters_in(node, statement)) and getattr(node, "name", "") not in SIZE_FUNCTIONS:
        for part in ast.parts(node):
            yield from _read(part, statement)


class Identity:
    """`fresh` variables are drawn from the model. The rest keep their draws, in the elements that they had.

    `doubts` says why, of each variable that could be either. `altered` names what the new data give other values.
    """

    def __init__(self, draft: Draft, outline: Outline, changes: Changes, needed: Collection[str],
                 altered: Collection[str], new: Collection[str], same: Collection[str]) -> None:  # fmt: skip
        self._outline, self._changes, self._needed = outline, changes, needed
        self.fresh, self.doubts = set[str](), dict[str, str]()
        self._graph = graph = nx.DiGraph()
        for x in draft.statements:
            graph.add_node(x.name)
            read = {name for side in x.relation.right_side for name in _read(side, x)} - counters(x)
            graph.add_edges_from((name, x.name) for name in sorted(read))
        drawn = outline.drawn & {x.name for x in draft.model}
        differing, redrawn = set(altered), set[str]()
        for group in (set(group) for generation in components(graph) for group in generation):
            parents = {parent for name in group for parent in graph.predecessors(name)} - group
            is_altered = not differing.isdisjoint(parents | (group - drawn) | (group & set(altered) - changes.altered))
            free = group & drawn - set(same)
            if parents & redrawn or group & drawn & set(new) or any(self._is_new(x, is_altered) for x in sorted(free)):
                self.fresh |= free
                redrawn |= group - (drawn - free)
            differing |= group - drawn if is_altered else set()
        self.doubts = {name: why for name, why in self.doubts.items() if name not in self.fresh}
        for name in drawn & outline.informed - set(new) - set(same):
            if outline.axes.joint[name] & changes.moved:
                self.doubts[name] = _JOINT

    def _is_new(self, name: str, altered: bool) -> bool:
        """`altered` says that the new data give its parents other values."""
        outline, axes = self._outline, self._outline.axes.of(name)
        changes = {self._changes.of(axis, self._needed) for axis in axes} - {None}
        if name not in outline.informed:  # the data said nothing of it, so nothing is lost
            return altered or bool(changes - {Change.EXTENDED} or outline.axes.joint[name] & self._changes.moved)
        if Change.REPLACED in changes or (Change.REVISED in changes and altered):
            return True
        if name in outline.leaves - outline.recursive and (altered or changes - {Change.EXTENDED}):
            return True
        if changes - {Change.EXTENDED}:
            self.doubts[name] = _UNCLEAR if Change.UNCLEAR in changes else _REVISED
        elif altered and (axes or above(self._graph, [name]) & outline.drawn - {name}):
            self.doubts[name] = _ALTERED
        return False

    def check(self, needed: Collection[str]) -> None:
        if not (names := sorted(self.doubts.keys() & set(needed))):
            return
        name, span = names[0], self._outline.graph.variables[names[0]].statements[0].relation.span
        listed = f'"{name}"' if len(names) == 1 else "[" + ", ".join(f'"{x}"' for x in names) + "]"
        keep = f"same={listed} to keep the fitted draws for the elements with the same numbers"
        if self.doubts[name] == _JOINT:
            keep = "the new elements to the model's data, unobserved, and fit it again"
        raise ModelError(
            f"It cannot be told whether {' and '.join(names)} should keep the fitted draws: {self.doubts[name]}.",
            span,
            f"Add new={listed} to draw afresh from the model, or {'add ' * (self.doubts[name] == _JOINT)}{keep}.",
        )
