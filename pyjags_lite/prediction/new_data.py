"""Lay new data over the fitted data, and find the sizes that change."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph.references import is_range
from ..graph.variables import Statement, refuse_if_huge
from ..graph.words import shape_words
from ..syntax import ast
from .axes import Axis, counters_in
from .draft import Arrays, Draft, below
from .outline import Outline, sizes_in


def overlap(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of the cells that both arrays have."""
    common: Any = (*map(slice, np.minimum(old.shape, new.shape).astype(int)), ...)
    return old[common], new[common]


class NewData:
    """`changed` holds what differs from the fitted data. `sizes` has, by axis, each term of its ranges that changes,
    with its old and its new value. `touched` names all that depends on either.

    A size that was the length of an array follows that array, and one number given for an array fills it.
    """

    def __init__(self, outline: Outline, given: Arrays) -> None:
        self.outline = outline
        self._terms: dict[Axis, set[ast.Expression]] = defaultdict(set)
        for axis, values, statement in (x for x in outline.axes.ranges if is_range(x.values)):
            self._terms[axis].update(x for x in sizes_in(values) if not counters_in(x, statement))
        self.changed = {name: self._in_rank(name, values) for name, values in given.items()}
        self._follow_lengths()
        for name in [name for name, values in self.changed.items() if outline.shapes[name] and not values.ndim]:
            self.changed[name] = np.full(self.shape_for(name), self.changed[name])
        self.changed = {name: values for name, values in self.changed.items() if not self._as_fitted(name, values)}
        measured = outline.sized() & (outline.given.keys() | outline.drawn) & outline.data.keys() - self.changed.keys()
        self._measured = {name: self._resized(name) for name in measured}
        resized = [name for name, values in self._measured.items() if values.shape != outline.data[name].shape]
        self.touched = below(outline.dependence, [*self.changed, *resized])
        self.sizes = self._changed_sizes()

    def _resized(self, name: str) -> np.ndarray:
        """An array that was not given, but whose length the model asks for."""
        values, old = np.full(self.shape_for(name), np.nan), self.outline.data[name].reshape(self.outline.shapes[name])
        if name not in self.outline.drawn:
            before, after = overlap(old, values)
            after[...] = before
        return values

    def _in_rank(self, name: str, values: np.ndarray) -> np.ndarray:
        shape = self.outline.shapes[name]
        if not values.size:
            raise ModelError(f"{name} is empty in the new data.")
        if values.ndim != len(shape) and values.size == 1:
            return values.reshape(())
        if values.ndim != len(shape):
            raise ModelError(
                f"{name} has {shape_words(values.shape)} in the new data, and had {shape_words(shape or (1,))}.",
                hint=f"It needs {len(shape)} dimension{'s' * (len(shape) > 1)}." if shape else "It is one number.",
            )
        return values

    def _as_fitted(self, name: str, values: np.ndarray) -> bool:
        return name in self.outline.data and np.array_equal(values, self.outline.data[name], equal_nan=True)

    def extents(self) -> Iterator[tuple[str, Axis, int, int]]:
        """For each axis of each array given, its old and its new length."""
        for name, values in self.changed.items():
            for each in zip(self.outline.axes.of(name), self.outline.shapes[name], values.shape, strict=False):
                yield name, *each

    def _plain_sizes(self, axis: Axis, length: int) -> list[str]:
        """The numbers in the data that bound an axis, and were this length."""
        data, names = self.outline.given, (x.name for x in self._terms[axis] if isinstance(x, ast.Name))
        return sorted(name for name in names if name in data and data[name].size == 1 and data[name].item() == length)

    def _follow_lengths(self) -> None:
        for _, axis, old, new in list(self.extents()):
            for size in self._plain_sizes(axis, old) if old != new else ():
                self.changed.setdefault(size, np.full(self.outline.shapes[size], float(new)))

    def shape_for(self, name: str) -> tuple[int, ...]:
        """The shape that goes with the new data, as far as that is plain."""
        shape = []
        for axis, length in zip(self.outline.axes.of(name), self.outline.shapes[name], strict=True):
            lengths = [new for _, other, old, new in self.extents() if (other, old) == (axis, length) and new != old]
            sizes = [self.changed[x].item() for x in self._plain_sizes(axis, length) if x in self.changed]
            shape.append([*lengths, *(int(x) for x in sizes if 1 <= x < np.inf), length][0])
        refuse_if_huge(math.prod(map(float, shape)), f"The elements of {name}", None)
        return tuple(shape)

    def draft(self) -> Draft:
        """The model on the new data, with none of its old observations."""
        outline, changed = self.outline, self.changed
        draft = outline.draft()
        fixed = {name for name, values in changed.items() if name not in outline.given or name in outline.drawn}
        fixed = {name for name in fixed if not np.isnan(changed[name]).any()}
        draft.keep(lambda x: x.name not in fixed)
        draft.prepared = [x for x in draft.prepared if x.name in self.touched and not self._only_observes(x)]
        draft.model = [x for x in draft.model if not (draft.transforms_data(x) and self._only_observes(x))]
        draft.uncensor(outline.responses)
        for name in {x.name for x in draft.prepared}:
            draft.data.pop(name, None)
            draft.data |= {name: outline.given[name]} if name in outline.given else {}
        for name in outline.drawn:
            draft.data.pop(name, None)
        draft.data |= self._measured | changed
        return draft

    def _only_observes(self, statement: Statement) -> bool:
        """Whether it computes observations, from nothing that is given anew."""
        outline, arrays = self.outline, [name for name, values in self.changed.items() if values.ndim]
        if statement.name not in outline.drawn:
            return False
        read = {x.name for x in ast.names_in(*statement.relation.right_side)}
        return statement.name in outline.leaves or read.isdisjoint(below(outline.dependence, arrays))

    def _changed_sizes(self) -> dict[Axis, dict[ast.Expression, tuple[float, float]]]:
        touched = self.touched | self.outline.drawn
        terms = {x for each in self._terms.values() for x in each if any(n.name in touched for n in ast.names_in(x))}
        values = {x: (_value(self.outline.draft(), x), _value(self.draft(), x)) for x in terms}
        changed = {x: pair for x, pair in values.items() if pair[0] != pair[1] and not np.isnan(pair).any()}
        found = {axis: {x: changed[x] for x in each & changed.keys()} for axis, each in self._terms.items()}
        return {axis: each for axis, each in found.items() if each}


def _value(draft: Draft, size: ast.Expression) -> float:
    """NaN if it is not one fixed number. Should the prediction need it, building the model will say why."""
    if isinstance(size, ast.Name) and size.name in draft.data and draft.data[size.name].size == 1:
        return float(draft.data[size.name].item())
    draft.keep(lambda x: not isinstance(x.relation, ast.Stochastic) and x.name not in draft.data)
    draft.model.append(Statement(ast.Deterministic(ast.Target("#", None, span=size.span), size, span=size.span), ()))
    try:
        graph = draft.build(["#"])
    except ModelError:
        return np.nan
    cells = graph.variables["#"].addresses
    return float(graph.space.values[cells[0]]) if len(cells) == 1 and graph.space.known[cells[0]] else np.nan
