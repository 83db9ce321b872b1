"""What new data say of each axis: that its old elements are still meant, that all are new, or nothing sure."""

from __future__ import annotations

import enum
from collections.abc import Collection

import numpy as np

from ..errors import ModelError
from ..graph.references import is_range
from ..syntax import ast
from .axes import Axis, counters_in
from .draft import below
from .new_data import NewData, overlap


class Change(enum.Enum):
    EXTENDED = enum.auto()  # each number means what it did, and there may be more
    REPLACED = enum.auto()  # other covariates, and another number of rows
    REVISED = enum.auto()  # other covariates for as many rows as before
    UNCLEAR = enum.auto()


class Changes:
    """`altered` names the data that differ where they had values before, and `moved` the axes with any change.

    Only covariates and observations tell of the rows. Weights that feed a derived quantity alone do not.
    """

    def __init__(self, new: NewData) -> None:
        self._new, self._outline, self._axes = new, new.outline, new.outline.axes
        outline, axes = self._outline, self._axes
        self.altered = {name for name, values in new.changed.items() if self._differs(name, values)}
        self.units = {axis for name in outline.responses for axis in axes.of(name)} | axes.labelled.keys()
        steps = [(axis, after - before) for _, axis, before, after in new.extents()]
        steps += [(axis, int(np.sign(b - a))) for axis, each in new.sizes.items() for a, b in each.values()]
        self.resized = {axis for axis, step in steps if step}
        self._shrunk = {axis for axis, step in steps if step < 0}
        self._different, self.doubtful = set[Axis](), self._regrouped()
        covariates = [name for name in self.altered if name in outline.data and name in outline.informed]
        for name in sorted(covariates, key=lambda name: (len(axes.of(name)), name)):
            self._blame(name)
        self.moved = self.resized | self._different | self.doubtful

    def _differs(self, name: str, values: np.ndarray) -> bool:
        if name not in self._outline.data:
            return not np.isnan(values).all()
        old, new = overlap(self._outline.data[name].reshape(self._outline.shapes[name]), values)
        if name in self._outline.drawn:  # a blank says nothing
            return bool((~np.isnan(new) & (old != new)).any())
        return not np.array_equal(old, new, equal_nan=True)

    def _regrouped(self) -> set[Axis]:
        """Rows that are dealt out afresh, as by `for (j in first[i]:last[i])`."""
        altered = below(self._outline.dependence, self.altered - self._outline.drawn)
        starts = [(x, x.values.arguments[0]) for x in self._axes.ranges if is_range(x.values)]
        return (
            {
                each.axis
                for each, start in starts
                if counters_in(start, each.statement) and any(x.name in altered for x in ast.names_in(start))
            }
            - self._axes.time
            - self._axes.labelled.keys()
        )

    def _blame(self, name: str) -> None:
        """Find the axis whose elements an array's new values are about."""
        axes = self._axes.of(name)
        suspects = set(axes) & self.units or set(axes[:1])
        if not suspects & self._different:
            suspects = suspects & self.resized - self._axes.time - self._axes.labelled.keys() or suspects
            (self._different if len(suspects) == 1 else self.doubtful).update(suspects)

    def of(self, axis: Axis, needed: Collection[str]) -> Change | None:
        """For a prediction that reads the `needed` variables."""
        axes, different = self._axes, axis in self._different
        if axis not in self.moved:
            return None
        if axis in axes.tangled or (axis in self.doubtful and not different):
            return Change.UNCLEAR
        if axis in axes.time:
            shorter = axis in self._shrunk and axis not in axes.labelled  # which may be meant as the steps ahead
            return Change.UNCLEAR if different or shorter else Change.EXTENDED
        if axis in axes.coupled or axis not in self.units:
            return Change.UNCLEAR
        if different:
            looked_up = not axes.labelled.get(axis, set()).isdisjoint(needed)
            return Change.UNCLEAR if looked_up else Change.REPLACED if axis in self.resized else Change.REVISED
        return Change.EXTENDED if axis in axes.labelled or self._appended(axis) else Change.UNCLEAR

    def _appended(self, axis: Axis) -> bool:
        """Whether the new rows begin with all the old ones, known by their numbers, observations or covariates."""
        outline, columns = self._outline, []
        if axis in self._shrunk:
            return False
        for name in self._new.changed.keys() & outline.data.keys():
            if axis in (own := self._axes.of(name)):
                old, new = overlap(outline.data[name].reshape(outline.shapes[name]), self._new.changed[name])
                rows = np.nan_to_num(np.moveaxis(old, own.index(axis), 0).reshape(old.shape[own.index(axis)], -1))
                if name not in outline.drawn:
                    columns.append(rows)
                elif np.array_equal(old, new, equal_nan=True) and len(np.unique(rows, axis=0)) > 1:
                    return True
        # A design that repeats itself, such as 0, 1, 0, 1, may begin with the old one by chance.
        table = np.hstack([x[: min(map(len, columns))] for x in columns] or [np.zeros((0, 1))])
        distinct = 1 < len(table) == len(np.unique(table, axis=0))
        return distinct or not outline.informed.isdisjoint(self._axes.numbered.get(axis, ()))

    def _stale(self, axis: Axis, needed: Collection[str]) -> list[str]:
        """The fitted covariates along an axis that a prediction would read. Those with spare rows may be meant."""
        outline, new = self._outline, self._new
        rebuilt = new.touched - outline.given.keys()
        old = outline.data.keys() - new.changed.keys() - outline.drawn - rebuilt
        most = max((before for before, _ in new.sizes.get(axis, {}).values()), default=np.inf)
        return sorted(
            name
            for name in old.intersection(needed)
            for own, length in zip(self._axes.of(name), outline.shapes[name], strict=True)
            if own == axis and (length <= most or axis in self._different | self.doubtful)
        )

    def check_lengths(self, target: str, needed: Collection[str]) -> None:
        """Refuse to pair new rows with old covariates, or to leave new rows unread."""
        for axis in (x for x in self.resized if self.of(x, needed) is not Change.EXTENDED):
            if stale := self._stale(axis, needed):
                raise ModelError(
                    f"{target} depends on {', '.join(stale)}, which the new data do not give for the new rows.",
                    hint=f"Add {stale[0]} to them, as an array or as one number for every row.",
                )
        for name, axis, before, after in self._new.extents():
            bounds = [x.values for x in self._axes.ranges if x.axis == axis and x.statement.name in needed]
            if name in needed and bounds and after > before and axis not in self._new.sizes:
                raise ModelError(
                    f"{name} has grown from {before:,} to {after:,}, but {bounds[0].span.text} has not.",
                    bounds[0].span,
                    "Give the new size too.",
                )
