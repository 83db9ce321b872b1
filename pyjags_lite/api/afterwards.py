"""Answer a `Fit`'s questions on nodes that were not saved, on new data and on priors."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..draws import Draws
from ..engine.monitor import choose
from ..engine.process import building
from ..engine.recall import Evaluation
from ..errors import ModelError, did_you_mean, warn_user
from ..files import load_data
from ..graph.overlooked import named
from ..prediction.draft import Arrays, in_shape
from ..prediction.outline import Outline
from ..prediction.plan import Prediction
from ..results.afterwards import Names, Prior
from ..syntax import parse_target
from . import arguments
from .adding import chosen, draws_of, recalled, widened
from .priors import parameters, priors

if TYPE_CHECKING:
    from .run import CompletedRun


class RunAfterwards:
    """The `Afterwards` of a run that the engine made."""

    def __init__(self, run: CompletedRun) -> None:
        self._run, self._recipe = run, run.model.ensemble.recipe

    def added(self, nodes: Sequence[Any]) -> CompletedRun:
        names = [name for each in nodes for name in arguments.monitors("The nodes to add", each)]
        if not names:
            raise ModelError("There is nothing to add.", hint='Name the nodes, as in fit.add("z", "psi[1:10]").')
        return widened(self._run, names)

    def unseen(self) -> Arrays:
        if not self._recipe.unseen:
            return {}
        seen, drawn = self._recipe.seen.variables.values(), self._run.compiled.graph.variables
        hidden = [x for x in seen if x.observed.any() and x.name in drawn and not drawn[x.name].observed.any()]
        return {x.name: in_shape(x, np.where(x.observed, x.data, np.nan)) for x in hidden if x.data is not None}

    def drawn(self, name: str) -> Draws:
        return draws_of(self._run, chosen(self._run, [name]))

    def parameters(self) -> list[str]:
        return parameters(self._recipe)

    def priors(self, elements: Sequence[tuple[str, int]]) -> list[Prior]:
        return priors(self._run, elements)

    @cached_property
    def _outline(self) -> Outline:
        graph = self._recipe.seen
        with graph.space.lock, building():
            return Outline(self._recipe.program(graph), graph, self._recipe.data)

    def predicted(self, node: str, data: Any, new: Names, same: Names) -> Draws:
        if not isinstance(node, str):
            raise ModelError(f'The node to predict must be a name such as "psi", not {node!r:.60}.')
        run, fitted, name = self._run, self._run.compiled.graph, parse_target(node).name
        if name not in fitted.variables or not fitted.variables[name].statements:
            reason = "it is data" if name in self._outline.shapes else "the model has no such variable"
            raise ModelError(
                f"{name} cannot be predicted, because {reason}.", hint=did_you_mean(name, fitted.variables)
            )
        new, same = self._said("new", new), self._said("same", same)
        if both := new & same:
            raise ModelError(f"{min(both)} cannot be both new and the same.")
        if data is None and not new and not fitted.variables[name].observed.any():
            return self.drawn(node)
        with fitted.space.lock, building():
            prediction = Prediction(self._outline, name, self._new_data(data), new, same)
            if not prediction.graph:
                return self.drawn(node)
            (saved,) = choose(prediction.graph, [node])
            way = prediction.routing(fitted, saved.cells)
            evaluate = Evaluation([way.program], way.inputs, way.outputs, prediction.graph.space.state())
        return run.aligned(recalled(run, way.sources, len(saved.cells), evaluate, zlib.crc32(name.encode())), (saved,))

    def _said(self, argument: str, value: Names) -> set[str]:
        names, known = set(arguments.monitors(argument, value)), self._outline.shapes
        for name in sorted(names - known.keys()):
            hint = did_you_mean(name, known) or "Name whole variables, with no subscripts."
            raise ModelError(f"{argument} names {name}, which is not one of the model's variables.", hint=hint)
        return names

    def _new_data(self, data: Any) -> Arrays:
        """A name that the model does not read is probably meant to be one that it does."""
        outline, dataset = self._outline, load_data(data)
        dataset = dataset.renamed(dataset.misspelt([name for name, values in outline.given.items() if values.ndim]))
        known = outline.shapes.keys() & outline.dependence.nodes
        arrays = {name: values for name, values in dataset.arrays(known).items() if name in known}
        for name in [x for x in arrays if dataset.entries[x].is_column and x not in outline.data]:
            del arrays[name]  # a spare column that is named like a parameter must not fix it
        unused = dataset.unused(arrays) if arrays else list(dataset.entries)
        hint = next(filter(None, (did_you_mean(x, outline.given.keys() - arrays.keys()) for x in unused[:20])), "")
        if unused and (hint or not arrays):
            hint = hint or f"Its data are {named(sorted(outline.given)) or 'none'}."
            raise ModelError(f"The model does not use {named(unused)} from the new data.", hint=hint)
        if unused:
            warn_user(f"The model does not use {named(unused)} from the new data.")
        return arrays
