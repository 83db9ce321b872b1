"""The program that predicts a node on new data, from the fitted model's values at a draw."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ModelError, warn_user
from ..expr import load
from ..graph.build import Graph
from ..graph.node_functions import CUT, NODE_FUNCTIONS
from ..graph.nodes import Nodes
from ..graph.variables import Statement, Variable
from ..kernels.emit import steps_of
from ..kernels.fuse import Fuser
from ..plates.order import restrict
from ..plates.steps import Program, Stage
from ..syntax import ast
from .axes import walk
from .changes import Change, Changes
from .draft import Arrays, Draft, above, below, dependence_of
from .identity import Identity
from .new_data import NewData, overlap
from .outline import Outline
from .summaries import Summaries

_NONE = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Routing:
    """`program` gives the `outputs`, once the cells `inputs` have the values of the fitted model's `sources`."""

    program: Program
    inputs: np.ndarray
    sources: np.ndarray
    outputs: np.ndarray


class Prediction:
    """The model of one variable on new data. Its `graph` is None if the variable just keeps its draws."""

    def __init__(
        self, outline: Outline, target: str, given: Arrays, new: Collection[str], same: Collection[str]
    ) -> None:
        self._outline, self._target = outline, target
        data = NewData(outline, given)
        self._changes = changes = Changes(data)
        self._draft = draft = self._without_own_values(data)
        summaries = Summaries(draft, data, changes, new, same)
        altered = changes.altered - summaries.size_names | summaries.recomputed
        identity = Identity(draft, outline, changes, self._needed(), altered, new, same)
        self._fresh = identity.fresh | ({target} & outline.leaves - outline.recursive)
        rebuilt = self._fresh | data.changed.keys() | _laws(draft) | ({target} & outline.leaves)
        for name in outline.drawn - rebuilt:
            if changes.moved.isdisjoint(outline.axes.of(name)):
                draft.borrowed[name] = name
        needed = self._needed()
        changes.check_lengths(target, needed)
        for name in sorted(summaries.doubts.keys() & needed - draft.borrowed.keys()):
            raise summaries.doubts[name]
        identity.check(needed)
        for statement in (x for x in draft.prepared if x.name in needed and isinstance(x.relation, ast.Stochastic)):
            message = f"The data block would simulate {statement.name} again, and the fit was made on the old values."
            raise ModelError(message, statement.relation.span, f"Give {statement.name} in the new data.")
        for name in sorted(needed & outline.drawn - draft.borrowed.keys() - self._fresh):
            self._carry_over(name, data)
        self.graph = None if target in draft.borrowed else self._build()
        self._warn_of_observations(data, needed)

    def _without_own_values(self, data: NewData) -> Draft:
        """A table of new cases often has their outcomes too, which are not to be handed back as predictions."""
        outline, target = self._outline, self._target
        if target in data.changed and target not in outline.leaves and not np.isnan(data.changed[target]).any():
            raise ModelError(f"{target} is in the new data, so there is nothing to predict.", hint="Leave it out.")
        draft = data.draft()
        if target in data.changed and target in outline.leaves:
            draft.model = [x for x in draft.model if x.name != target]
            draft.model += [x for x in outline.graph.statements if x.name == target and not draft.transforms_data(x)]
            draft.uncensor(outline.responses)
            if target not in outline.recursive:
                draft.data[target] = np.full(data.changed[target].shape, np.nan)
        return draft

    def _needed(self) -> set[str]:
        draft = self._draft
        statements = (x for x in draft.statements if x.name not in draft.borrowed)
        return above(dependence_of(statements, draft.data), [self._target])

    def _carry_over(self, name: str, data: NewData) -> None:
        """Define the elements that were plain data among stochastic ones, as the start of a series often is."""
        variable, usage = self._outline.graph.variables[name], self._outline.graph.names.usage
        cells = np.flatnonzero(variable.given & ~variable.related & usage.touched(variable))
        places = np.unravel_index(cells, variable.shape, order="F")
        if name in data.changed or not len(cells) or variable.data is None:
            return
        span, draft = variable.statements[0].relation.span, self._draft

        def column(label: str, values: np.ndarray) -> ast.Index:
            draft.data[label] = values.astype(float)
            return ast.Index(ast.Name(label, span=span), (ast.Name("#", span=span),), span=span)

        subscripts = tuple(column(f"{name}#{k}", place + 1) for k, place in enumerate(places))
        relation = ast.Deterministic(
            ast.Target(name, subscripts, span=span), column(f"{name}#", variable.data[cells]), span=span
        )
        passes = ast.Call(":", (ast.Number(1.0, span=span), ast.Number(float(len(cells)), span=span)), span=span)
        draft.model.append(Statement(relation, (ast.Loop("#", passes, (), span=span),)))

    def _build(self) -> Graph:
        try:
            graph = self._draft.build([self._target])
        except ModelError as error:
            hint = f"The new data must have every size and covariate that {self._target} depends on."
            raise ModelError(f"On the new data, {error.message}", error.span, f"{hint} {error.hint}".strip()) from None
        if self._target not in graph.variables:
            raise ModelError(f"The new data leave {self._target} with no elements.", hint="Check their sizes.")
        return graph

    def _warn_of_observations(self, data: NewData, needed: set[str]) -> None:
        """New observations would say something of new rows' states, and only a fit can work out what."""
        outline, changes = self._outline, self._changes
        grown = {x for x in outline.drawn if any(changes.of(a, needed) is Change.EXTENDED for a in outline.axes.of(x))}
        for name in sorted(data.changed.keys() & outline.responses):
            before, after = (np.isfinite(x.get(name, np.nan)).sum() for x in (outline.data, data.changed))
            if name not in changes.altered and after <= before:
                continue
            latent = (self._fresh | grown) & needed - outline.leaves - {name}
            if unheard := sorted(x for x in latent if name in below(outline.dependence, [x])):
                warn_user(
                    f"The new {', '.join(unheard)} is drawn from the model, and not in the light of the new {name}. "
                    f"To learn from {name}, add it to the data and fit again."
                )

    def routing(self, fitted: Graph, cells: np.ndarray) -> Routing:
        """For these cells of the variable. `fitted` is the graph that the chains ran on."""
        assert self.graph
        space, stages, inputs, sources = self.graph.space, [], [_NONE], [_NONE]
        source = {}
        for variable in (x for x in self.graph.variables.values() if x.drawn):
            name = self._draft.borrowed.get(variable.name, variable.name)
            source[variable.name] = np.full(variable.size, -1)
            if variable.name in self._draft.borrowed or name in self._outline.drawn - self._fresh:
                _match(source[variable.name], variable, fitted.variables[name], variable.name in self._draft.borrowed)
        target = self.graph.variables[self._target]
        outputs = target.addresses.copy()
        for nodes in self.graph.plates:
            given, origin = nodes.variable.given[nodes.cells], source[nodes.variable.name][nodes.cells]
            settled = (origin >= 0) | space.known[nodes.addresses]
            whole = settled.all(axis=1)
            if len(mixed := np.flatnonzero(~whole & ((origin >= 0) | given).any(axis=1))):
                raise ModelError(
                    f"Only part of {nodes.name(mixed[0])} is new, and it cannot be drawn given the rest.",
                    nodes.relation.span,
                    f'Add new="{nodes.variable.name}" and give none of it, or fit again with the new part missing.',
                )
            if not whole.all():
                fresh = restrict(nodes, np.flatnonzero(~whole))
                stages.append(Stage.storing(fresh.addresses.ravel(), self._drawable(fresh).draw()))
            if nodes.variable is target and self._target in self._outline.leaves:
                stages += self._replicates(nodes, given | (origin >= 0) & fitted.space.known[origin], outputs)
        for name, origin in source.items():
            addresses = self.graph.variables[name].addresses
            if (kept := (origin >= 0) & ~space.known[addresses]).any():
                inputs.append(space.allocate(int(kept.sum())))
                sources.append(origin[kept])
                stages.append(Stage.storing(addresses[kept], load(inputs[-1])))
        program = Fuser(space, stages).computing([outputs[cells]])
        read = space.marks(*(touched for step in steps_of(program) for touched in step.reads))[np.concatenate(inputs)]
        return Routing(program, np.concatenate(inputs)[read], np.concatenate(sources)[read], outputs[cells])

    def _replicates(self, nodes: Nodes, seen: np.ndarray, outputs: np.ndarray) -> list[Stage]:
        """In a series, later values follow the observed ones, for which replicates are reported."""
        if not len(rows := np.flatnonzero(seen.any(axis=1))):
            return []
        nodes = self._drawable(restrict(nodes, rows))
        outputs[nodes.cells.ravel()] = cells = nodes.space.allocate(nodes.cells.size)
        return [Stage.storing(cells, nodes.draw())]

    def _drawable(self, nodes: Nodes) -> Nodes:
        """Bounds that remain are not censoring, so draws keep within them."""
        nodes = replace(nodes, censored=False)
        if not nodes.drawable:
            reason = f"{nodes.distribution.name} has no random draw{' within bounds' * nodes.bounded}"
            raise ModelError(f"{nodes.name(0)} cannot be drawn afresh, because {reason}.", nodes.relation.span)
        return nodes


def _match(source: np.ndarray, variable: Variable, fitted: Variable, whole: bool) -> None:
    """Write in `source` the fitted address of each stochastic element that has the same subscripts."""
    old = np.where(whole | fitted.related | fitted.given, fitted.addresses, -1).reshape(fitted.shape, order="F")
    before, after = overlap(old, source.reshape(variable.shape, order="F"))
    after[...] = before
    if not whole:
        drawn = np.zeros(variable.size, dtype=bool)
        for statement in (x for x in variable.statements if isinstance(x.relation, ast.Stochastic) and x.rows.count):
            drawn[statement.cells.addresses] = True
        source[~drawn] = -1


def _laws(draft: Draft) -> set[str]:
    """The variables whose distribution is read, as by `cumulative(y, y)`, and not only their value."""
    calls = (x for s in draft.model for side in s.relation.right_side for x in walk(side) if isinstance(x, ast.Call))
    return {
        name.name for x in calls if x.name in NODE_FUNCTIONS.keys() - {CUT} for name in ast.names_in(*x.arguments[:1])
    }
