"""Hold at their fitted values the summaries that give parameters their meaning, as `mean(x)` does in a centring."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import ModelError
from ..graph.references import is_range
from ..graph.variables import Statement
from ..syntax import ast
from .axes import SIZE_FUNCTIONS, Axis, counters_in, walk
from .changes import Changes
from .draft import Draft, below, counters, with_right_side
from .new_data import NewData

_CENTRES = {"mean", "sd", "var"}
_TOTALS = {"sum", "min", "max", "inprod", "inprod2", "%*%"}


class Summaries:
    """Edits a draft. `recomputed` names the variables with a summary or a size that takes a new value, and `doubts`
    has an error for each in which it cannot be told whether one should. `new` and `same` are the user's word.
    """

    def __init__(
        self, draft: Draft, data: NewData, changes: Changes, new: Collection[str], same: Collection[str]
    ) -> None:
        self._draft, self._outline, self._changes, self._new, self._same = draft, data.outline, changes, new, same
        outline = self._outline
        self.recomputed, self.doubts = set[str](), dict[str, ModelError]()
        self._sizes = {size for each in data.sizes.values() for size in each}
        self.size_names = {x for x in data.changed if x in outline.structural and data.changed[x].size == 1}
        self._altered = below(outline.dependence, changes.altered - self.size_names)
        self._held: set[tuple[str, frozenset[str]]] = set()
        for statement in (x for x in outline.statements if x.name in outline.informed - outline.structural):
            self._edited(statement)  # what the likelihood holds fixed, the derived quantities do too
        self.recomputed, self.doubts = set(), {}
        for block in (draft.prepared, draft.model):
            block[:] = [x if x.name in outline.structural else self._edited(x) for x in block]

    def _edited(self, statement: Statement) -> Statement:
        written = next(x for x in self._outline.statements if x.relation.target is statement.relation.target)
        held = {id(x) for side in statement.relation.right_side for x in walk(side) if self._holds(x, written)}

        def edit(node: ast.Expression) -> ast.Expression | None:
            if id(node) in held:
                return self._draft.as_fitted(node, written)
            if is_range(node):
                return node
            if isinstance(node, ast.Index) or (isinstance(node, ast.Call) and node.name == "rep"):
                return self._within(node, written)
            if self._is_size(node, written):
                return self._draft.as_fitted(node, written) if self._holds_size(node, written, bool(held)) else node
            return None

        return with_right_side(statement, edit)

    def _within(self, node: ast.Index | ast.Call, statement: Statement) -> ast.Expression | None:
        """Sizes in subscripts are always the new ones."""
        if self._is_size(node, statement):
            return self._draft.as_fitted(node, statement) if self._holds_size(node, statement, False) else node
        subscripts = node.subscripts if isinstance(node, ast.Index) else ()
        if any(self._is_size(x, statement) for each in subscripts if not is_range(each) for x in walk(each)):
            self.recomputed.add(statement.name)
        return node

    def _is_size(self, node: ast.Expression, statement: Statement) -> bool:
        if isinstance(node, ast.Name):
            return node.name not in counters(statement) and (node.name in self.size_names or node in self._sizes)
        if isinstance(node, ast.Call) and node.name in SIZE_FUNCTIONS and len(node.arguments) == 1:
            return not self._changes.resized.isdisjoint(self._outline.axes.shape(node.arguments[0], statement).free)
        return node in self._sizes

    def _holds_size(self, node: ast.Expression, statement: Statement, beside_summary: bool) -> bool:
        """In `sum(x[]) / n` it goes with the sum. In `t / n` it may be a scale, and in `dbin(p, n)` a count."""
        default = True if beside_summary else None if statement.name in self._outline.informed else False
        return self._decide(node, statement, default)

    def _holds(self, node: ast.Expression, statement: Statement) -> bool:
        outline, moved = self._outline, self._changes.moved
        if isinstance(node, ast.Index):
            return self._is_origin(node, statement) and self._decide(node, statement, None)
        if not isinstance(node, ast.Call | ast.Chain) or not (shape := outline.axes.shape(node, statement)).reduced:
            return False
        names, informed = self._names(node, statement), statement.name in outline.informed
        function = node.name if isinstance(node, ast.Call) else "%*%"
        varying, reduced = moved & {*shape.free, *outline.axes.counted(node, statement)}, moved & set(shape.reduced)
        if varying:  # a row's own summary, unless the rows may be the old ones
            unsure = reduced and informed and function in _CENTRES and varying <= self._changes.doubtful
            return bool(unsure) and self._decide(node, statement, None)
        if not reduced:
            return informed and self._of_own_observations(names, statement, shape.reduced)
        if not informed:
            return self._decide(node, statement, (function, names) in self._held)
        plain = function in _CENTRES or (function in _TOTALS and names <= outline.constant)
        holds = self._decide(node, statement, True if plain and self._serves(statement, reduced) else None)
        self._held |= {(function, names)} if holds else set()
        return holds

    def _is_origin(self, node: ast.Index, statement: Statement) -> bool:
        """Whether it is one changed row of the data that other rows may be measured from, as in `x[i] - x[1]`."""
        outline, axes, moved = self._outline, self._outline.axes, self._changes.moved
        name = node.base.name if isinstance(node.base, ast.Name) else ""
        if (
            name not in outline.constant
            or statement.name not in outline.informed
            or moved & axes.counted(node, statement)
        ):
            return False
        own = set(axes.of(statement.name)) - axes.counted(statement.relation.target.as_value(), statement)
        return any(
            axis in moved - own
            and subscript
            and not (is_range(subscript) or counters_in(subscript, statement) or axes.shape(subscript, statement).free)
            and (name in self._altered or any(self._is_size(x, statement) for x in walk(subscript)))
            for axis, subscript in zip(axes.of(name), node.subscripts, strict=False)
        )

    def _of_own_observations(self, names: frozenset[str], statement: Statement, reduced: Collection[Axis]) -> bool:
        """As in a prior that is centred on `mean(y)`."""
        outline = self._outline
        own = names & outline.responses & below(outline.dependence, [statement.name])
        return bool(own) and names <= outline.constant and outline.axes.time.isdisjoint(reduced)

    def _serves(self, statement: Statement, reduced: set[Axis]) -> bool:
        """Whether a summary of some rows goes into those rows' own likelihood."""
        outline = self._outline
        users = below(outline.dependence, [statement.name]) & outline.informed
        served = {axis for name in users for axis in outline.axes.of(name)} | outline.axes.labelled.keys()
        return reduced <= self._changes.units & served

    def _names(self, node: ast.Expression, statement: Statement) -> frozenset[str]:
        """The arrays that an expression reads, or if there are none, the numbers."""
        names = {x.name for x in ast.names_in(node)} - counters(statement)
        return frozenset({name for name in names if self._outline.shapes.get(name)} or names)

    def _decide(self, node: ast.Expression, statement: Statement, default: bool | None) -> bool:
        names = self._names(node, statement)
        if default is not False or names <= self._outline.constant:
            default = True if names & set(self._same) else False if names & set(self._new) else default
        if default is None:
            name = min(names)
            self.doubts[statement.name] = ModelError(
                f"The fit used {node.span.text}, which the new data change, and either value could be meant.",
                node.span,
                f'Add same="{name}" to keep the fitted value, or new="{name}" to work it out from the new data.',
            )
        if not default:
            self.recomputed.add(statement.name)
        return bool(default)
