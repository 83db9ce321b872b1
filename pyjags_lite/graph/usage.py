"""Which rows of the data a model reads, and the refusal of a column that only shares an unknown's name."""

from __future__ import annotations

from dataclasses import dataclass, field

import networkx as nx
import numpy as np

from ..errors import DataFault
from .variables import Rows, Variable


@dataclass
class Usage:
    """By name, over the data block and the model. Plain matrices, which can be large, are not followed.

    `indexed` marks the cells that are read by their index, and `whole` has the arrays that are read as `x` or `x[]`.
    `lagged` has the last value of a loop's counter `t` at which a vector is read as `x[t - k]`.
    """

    indexed: dict[str, np.ndarray] = field(default_factory=dict)
    whole: set[str] = field(default_factory=set)
    lagged: dict[str, int] = field(default_factory=dict)

    def read(self, variable: Variable, cells: np.ndarray, rows: Rows, whole: bool) -> None:
        name, is_vector = variable.name, len(variable.shape) == 1
        if variable.data is None or not (is_vector or variable.statements):
            return
        if whole:
            self.whole.add(name)
            return
        if name not in self.indexed:
            self.indexed[name] = np.zeros(variable.size, dtype=bool)
        self.indexed[name][cells] = True
        if is_vector and variable.statements and len(cells) == rows.count > 1 and np.ptp(cells):
            for counter in rows.counters.values():
                if not np.ptp(counter - cells):
                    self.lagged[name] = max(self.lagged.get(name, 0), int(counter.max()))

    def touched(self, variable: Variable) -> np.ndarray:
        """The cells that a relation defines, or that are read by their index."""
        return variable.related | self.indexed.get(variable.name, False)


def last(marked: np.ndarray) -> int:
    """The place of a vector's last mark, from 1, or 0 if it has none."""
    return len(marked) - int(marked[::-1].argmax()) if marked.any() else 0


def vectors(variables: dict[str, Variable], length: int) -> list[Variable]:
    """The data that could be one table. Their length tells, since a table is often passed as a mapping of columns."""
    return [x for x in variables.values() if x.data is not None and x.shape == (length,)]


def refuse_spare_columns(variables: dict[str, Variable], usage: Usage, dependence: nx.DiGraph) -> None:
    """A column that is longer than its node, in a table whose later rows are used, is not that node's observations.

    It may be if it is lagged, or if it is the longest of the responses, whose last rows are then held out.
    """
    for name, variable in variables.items():
        if len(variable.shape) > 1 or not variable.observed.any():
            continue
        end = last(usage.touched(variable))
        if not variable.given[end:].any():
            continue
        rest = [x for x in vectors(variables, variable.size) if x is not variable]
        in_use = max((x.size if x.name in usage.whole else last(usage.touched(x)) for x in rest), default=0)
        below = nx.descendants(dependence, name)
        sizes = [(x.related if x.drawn and x.name in below else x.observed).sum() for x in variables.values()]
        if in_use > max(end, usage.lagged.get(name, 0)) and max(sizes) > end:
            raise DataFault(
                f"The data have a column {name} with {variable.given.sum():,} values, but the model's {name} ends at "
                f"{variable.element(end - 1)}, while other columns are read up to row {in_use:,}. The column's first "
                f"{end:,} rows would be taken as observed values of {name}.",
                variable.statements[0].relation.target.span,
                f"If {name} is to be estimated, leave the column out (--ignore {name}) or rename it. If it is "
                f"observed, leave the column blank after row {end:,}.",
            )
