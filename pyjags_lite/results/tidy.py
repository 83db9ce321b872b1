"""Tidy tables of points and intervals, after tidybayes."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..draws import Draws
from ..errors import ModelError
from .selection import Selection, select
from .summary import highest_density, moments, quantiles

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = ["value", "lower", "upper", "width"]


def tails(width: float) -> tuple[float, float]:
    """The levels that bound a central interval."""
    if not isinstance(width, Real) or not 0 < width < 1:
        raise ModelError(f"An interval's width must be between 0 and 1, not {width!r}.", hint="Write 95% as 0.95.")
    return (1 - width) / 2, (1 + width) / 2


def point_interval(
    draws: Draws,
    requests: Sequence[str],
    width: float | Sequence[float],
    point: Literal["median", "mean"],
    interval: Literal["qi", "hdi"],
) -> pd.DataFrame:
    """A row for each element and width, with a column for each named index."""
    import pandas as pd

    selections = [select(draws, request) for request in requests or [saved.name for saved in draws.variables]]
    if not selections:
        raise ModelError("This fit has no draws to summarise.")
    columns = np.concatenate([selection.columns for selection in selections])
    labels = pd.concat([pd.DataFrame(_labels(draws, selection)) for selection in selections], ignore_index=True)
    labels = labels.astype({name: "Int64" if labels[name].hasnans else "int64" for name in labels.columns[1:]})
    value = (quantiles(draws.values, [0.5], columns) if point == "median" else moments(draws.values, columns))[0]
    tables = []
    for share in np.atleast_1d(width).tolist():
        levels = tails(share)
        if interval == "qi":
            lower, upper = quantiles(draws.values, levels, columns)
        else:
            lower, upper = highest_density(draws.values, share, columns)
        tables.append(labels.assign(value=value, lower=lower, upper=upper, width=share))
    return pd.concat(tables, ignore_index=True)


def _labels(draws: Draws, selection: Selection) -> dict[str, Any]:
    """The `variable` column, which spells out the indices that have no name, and a column for each that has one."""
    name, index_names = selection.saved.name, selection.index_names
    named = [index for index in index_names if index]
    for index in named:
        if index in ["variable", *_FIGURES] or named.count(index) > 1:
            raise ModelError(f"An index of {name} cannot be called {index}: the table has that column already.")
    if not named:
        return {"variable": [draws.names[column] for column in selection.columns]}
    variable: str | list[str] = name
    if len(named) < len(index_names):
        rows = (zip(index_names, row, strict=True) for row in selection.subscripts.tolist())
        variable = [f"{name}[{','.join(index or str(number) for index, number in row)}]" for row in rows]
    return {"variable": variable} | {index: selection.subscripts[:, k] for k, index in enumerate(index_names) if index}
