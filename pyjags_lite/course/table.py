"""The posterior, tabulated on a grid."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ModelError
from .axes import Axis
from .target import Target, position

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..results import Fit

_POINTS_AT_ONCE = 1 << 16
_LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]


class Grid:
    """`probability` has an axis for each of `names`, at that unknown's `points`, and sums to 1."""

    def __init__(self, target: Target, axes: list[Axis]) -> None:
        self.names, self.axes = target.names, axes
        self.points = {name: axis.points for name, axis in zip(self.names, axes, strict=True)}
        self.shape = tuple(axis.count for axis in axes)
        self.size = math.prod(self.shape)
        flat = np.empty(self.size)
        for first in range(0, self.size, _POINTS_AT_ONCE):
            cells = np.unravel_index(np.arange(first, min(first + _POINTS_AT_ONCE, self.size)), self.shape)
            columns = [points[cell] for points, cell in zip(self.points.values(), cells, strict=True)]
            flat[first : first + _POINTS_AT_ONCE] = target(np.column_stack(columns))
        self.log_posterior = flat.reshape(self.shape)
        mass = self.log_posterior.copy()
        for widths in np.ix_(*(axis.widths for axis in axes)):
            mass += np.log(widths)
        if (top := mass.max()) == -math.inf:
            raise ModelError("The posterior is zero at every point of the grid.", hint="Change the ranges or points.")
        self.probability = np.exp(np.subtract(mass, top, out=mass), out=mass)
        total = self.probability.sum()
        self.probability /= total
        self.log_total = float(top + np.log(total))
        self.log_posterior -= self.log_total

    def mass(self, *kept: int) -> np.ndarray:
        """The probabilities summed over all axes but these, which come in the order given."""
        summed = self.probability.sum(axis=tuple(k for k in range(len(self.axes)) if k not in kept))
        return summed.transpose(np.argsort(np.argsort(kept)))

    @cached_property
    def margins(self) -> list[np.ndarray]:
        return [self.mass(k) for k in range(len(self.axes))]

    def positions(self, names: tuple[str, ...]) -> list[int]:
        kept = [position(name, self.names) for name in names]
        if len(set(kept)) < len(kept):
            raise ModelError(f"An unknown is named twice in {', '.join(names)}.")
        return kept

    def marginal(self, name: str, *more: str) -> pd.DataFrame:
        """A row for each combination of the named unknowns, with its `probability` and `density`."""
        import pandas as pd

        kept = self.positions((name, *more))
        points = np.meshgrid(*(self.axes[k].points for k in kept), indexing="ij")
        mass = self.mass(*kept)
        columns = [*points, mass, mass / math.prod(np.ix_(*(self.axes[k].widths for k in kept)))]
        labels = [*(self.names[k] for k in kept), "probability", "density"]
        return pd.DataFrame(np.column_stack([column.ravel() for column in columns]), columns=labels)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each unknown's mean, sd and quantiles, in the columns of a fit's summary."""
        import pandas as pd

        rows = [
            [*moments(axis.points, mass), *axis.quantiles(mass, _LEVELS)]
            for axis, mass in zip(self.axes, self.margins, strict=True)
        ]
        return pd.DataFrame(rows, index=self.names, columns=["mean", "sd", *(f"{100 * p:g}%" for p in _LEVELS)])

    def plot(self, name: str, other: str | None = None, *, fit: Fit | None = None, ax: Axes | None = None) -> Axes:
        """The marginal of one unknown or two, with the draws of `fit` laid over it."""
        from . import grid_plots

        return grid_plots.marginal(self, self.positions((name,) if other is None else (name, other)), fit, ax)

    def pairs(self, *names: str, fit: Fit | None = None, ax: Any = None) -> np.ndarray:
        """Each pair's marginal, with each unknown's on the diagonal, and the draws of `fit` laid over them."""
        from . import grid_plots

        return grid_plots.pairs(self, self.positions(names or tuple(self.names)), fit, ax)

    def __repr__(self) -> str:
        sides = f"{' x '.join(map(str, self.shape))} = " * (len(self.shape) > 1)
        return f"A grid of {sides}{self.size:,} points.\n{self.summary.to_string(float_format='{:.4g}'.format)}"


def moments(values: np.ndarray, mass: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation."""
    mean = float(mass @ values)
    return mean, math.hypot(*(np.sqrt(mass) * (values - mean)))
