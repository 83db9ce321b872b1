"""Grid approximation: choose each unknown's range and spacing, and tabulate the posterior."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import ModelError, ModelWarning
from .axes import Axis, Stretch
from .table import Grid, moments
from .target import Target, by_position, conditional_sds

MOST_POINTS = 20_000_000
_MOST_CYCLES = 2e11
_FEWEST_POINTS = (400, 120, 60, 24, 14)  # along a continuous axis, for one such axis, two, and so on
_RIDGE_STEP = 1.2  # in conditional sds; sums over a normal density at this spacing are right to six digits
_SHORT_SUPPORT = 200
_EDGE, _CUT_OFF = 1e-5, 1e-2  # heights of a marginal at the end of its range, as shares of its peak
_GOOD, _TOLERABLE = 0.002, 0.02
_WIDENINGS, _REFINEMENTS, _SCOUTS = 12, 4, 100_000


class OutOfReach(ModelError):
    """No grid within the limit would do."""


def grid_approximation(
    model: Any,
    data: Any = None,
    *,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    points: int | Mapping[str, int] | None = None,
    inits: Any = None,
    seed: int = 0,
) -> Grid:
    """The posterior of a model with a few unknowns, evaluated at every point of a grid.

    `model`, `data` and `inits` are as in `jags()`. `ranges` gives unknowns their (low, high), and `points` says how
    many values each continuous unknown takes. What is not given is chosen so that a finer or wider grid would
    change nothing that matters.

    >>> grid = grid_approximation("model { y ~ dbin(p, 10); p ~ dunif(0, 1) }", {"y": 7})
    >>> round(float(grid.summary.loc["p", "mean"]), 4)
    0.6667
    """
    target = Target(model, data, inits, seed)
    design = _Design(target, _ranges(ranges or {}, target), _counts(points, target))
    grid = design.best(np.random.default_rng(seed))
    for k, (low, high) in design.ranges.items():
        if any(_open_ends(target, k, grid, _CUT_OFF)):
            message = f"The range of {target.names[k]}, {low:g} to {high:g}, cuts off part of its posterior."
            warnings.warn(f"{message} Widen it, or leave it out.", ModelWarning, stacklevel=2)
    return grid


def _ranges(ranges: Mapping[str, tuple[float, float]], target: Target) -> dict[int, tuple[float, float]]:
    if not isinstance(ranges, Mapping):
        raise ModelError("ranges must map names to ranges.", hint='Write ranges={"alpha": (-2, 2)}.')
    checked = {}
    for k, ends in by_position(ranges, target.names).items():
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise ModelError(f"The range of {target.names[k]} must be two finite numbers, low then high, not {ends}.")
        low, high = checked[k] = max(low, target.lower[k]), min(high, target.upper[k])
        if math.ceil(low) > high if target.whole[k] else low >= high:
            raise ModelError(f"The range of {target.names[k]}, {ends}, holds no value that it can take.")
    return checked


def _counts(points: int | Mapping[str, int] | None, target: Target) -> dict[int, int]:
    if isinstance(points, Mapping):
        counts = by_position(points, target.names)
    else:
        counts = {} if points is None else dict.fromkeys(range(len(target.names)), points)
    for count in counts.values():
        if not isinstance(count, Integral) or int(count) < 2:
            raise ModelError(f"points must be a whole number from 2 up, not {count!r}.")
    return {k: int(count) for k, count in counts.items() if not target.whole[k]}


def _open_ends(target: Target, k: int, grid: Grid, share: float) -> tuple[bool, bool]:
    """Whether the posterior goes on below and above an axis."""
    axis, mass = grid.axes[k], grid.margins[k]
    high_enough = mass[[0, -1]] > share * mass.max()
    room = (True, True) if axis.stretch else (axis.low > target.lower[k], axis.high < target.upper[k])
    return bool(high_enough[0] and room[0]), bool(high_enough[1] and room[1])


def _endless(name: str) -> OutOfReach:
    return OutOfReach(
        f"The posterior of {name} does not die away within any range that was tried.",
        hint="It may be improper, or have very long tails. Give it a tighter prior, or give ranges and points.",
    )


def _disagreement(first: Grid, second: Grid) -> float:
    """Between two grids on the same ranges: in total mass as a share, and in means and sds as a share of the sd."""
    gaps = [abs(first.log_total - second.log_total)]
    for k in range(len(first.axes)):
        (mean, sd), (other_mean, other_sd) = (moments(x.axes[k].places, x.margins[k]) for x in (first, second))
        scale = max(sd, other_sd, first.axes[k].step / 10)
        gaps += [abs(mean - other_mean) / scale, abs(sd - other_sd) / scale]
    return max(gaps)


class _Design:
    """The search for axes, within what the user has fixed."""

    def __init__(self, target: Target, ranges: dict[int, tuple[float, float]], counts: dict[int, int]) -> None:
        self.target, self.ranges, self.counts = target, ranges, counts
        self.unknowns = range(len(target.names))
        self.continuous = np.flatnonzero(~target.whole).tolist()
        self.fewest = _FEWEST_POINTS[min(len(self.continuous), len(_FEWEST_POINTS)) - 1]
        self.most = min(MOST_POINTS, max(1000, int(_MOST_CYCLES / target.cost)))
        self._afford([2 if target.whole[k] else counts.get(k, self.fewest) for k in self.unknowns], "at least ")

    def best(self, rng: np.random.Generator) -> Grid:
        """Evenly spaced if that is accurate, and otherwise stretched."""
        reach = self._reach(rng)
        if all(k in self.counts for k in self.continuous):
            return self._covering(self._axes(reach, stretched=False))
        tried, refusal = [], None
        for stretched in (False, True):
            try:
                tried.append(self._refined(self._covering(self._axes(reach, stretched)), stretched))
            except OutOfReach as error:
                refusal = refusal or error
            if tried and tried[-1][0] <= _GOOD:
                break
        gap, grid = min(tried, key=lambda pair: pair[0], default=(math.inf, None))
        if grid and gap <= _TOLERABLE:
            return grid
        raise refusal or ModelError(
            f"A grid of {grid.size if grid else 0:,} points is still too coarse for this posterior.",
            hint="Centre the predictors, or use jags(). To see a coarse grid anyway, give points.",
        )

    def _afford(self, counts: list[int], qualifier: str = "") -> None:
        digits = sum(map(math.log10, counts))
        if digits > 18 or math.prod(counts) > self.most:
            total = f"{10 ** (digits % 1):.1f}e+{int(digits)}" if digits > 18 else f"{math.prod(counts):,}"
            sides = " x ".join(map(str, counts[:8])) + " x ..." * (len(counts) > 8)
            raise OutOfReach(
                f"A grid over {len(counts):,} unknown{'s' * (len(counts) > 1)} needs {qualifier}{sides} = "
                f"{total} points, and the limit for this model is {self.most:,}.",
                hint="Each unknown multiplies the count: the curse of dimensionality. Use jags(), or fewer points.",
            )

    def _tabulate(self, axes: list[Axis]) -> Grid:
        self._afford([axis.count for axis in axes])
        return Grid(self.target, axes)

    def _reach(self, rng: np.random.Generator) -> np.ndarray:
        """Points that the grid must cover: the pilot's, and any as good that turn up far from them."""
        if len(self.ranges) == len(self.unknowns):
            return np.array([self.ranges[k] for k in self.unknowns]).T
        draws = self.target.pilot.reshape(-1, len(self.unknowns))
        if len(escaped := np.flatnonzero(~(np.abs(draws) < 1e100).all(axis=0))):
            raise _endless(self.target.names[escaped[0]])
        count = min(_SCOUTS, self.most // 10)
        distance = 10 ** rng.uniform(0, 4, (count, 1)) * (rng.random((count, draws.shape[1])) < 0.7)
        origins = draws[rng.integers(len(draws), size=count)]
        scouts = origins + distance * draws.std(axis=0) * rng.standard_normal(distance.shape)
        # Signs and labels that the data cannot tell apart are the commonest causes of a second mode.
        scouts[::10] = (origins * rng.choice([-1, 1], origins.shape))[::10]
        scouts[1::10] = rng.permuted(origins[1::10], axis=1)
        scouts = np.where(self.target.whole, np.round(scouts), scouts)
        return np.vstack([draws, scouts[self.target(scouts) >= self.target(draws).min() - 2]])

    def _axes(self, reach: np.ndarray, stretched: bool) -> list[Axis]:
        target, axes = self.target, []
        for k, values in enumerate(reach.T):
            stretch = None
            if stretched and k in self.continuous and k not in self.ranges and k not in self.counts:
                low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
                stretch = Stretch(target.lower[k], target.upper[k], centre, (high - low) or 1.0)
                values = stretch.place(values)
            axis = Axis(values.min(), values.max(), self.counts.get(k, self.fewest), bool(target.whole[k]), stretch)
            if k in self.ranges:
                axis = self._between(k, axis, *self.ranges[k])
            elif axis.whole and target.upper[k] - target.lower[k] < _SHORT_SUPPORT:
                axis = self._between(k, axis, target.lower[k], target.upper[k])
            else:
                margin = max(0.1 * (axis.high - axis.low), 2.0 * axis.whole) or 1e-6 * (1 + abs(axis.low))
                axis = self._between(k, axis, axis.low - margin, axis.high + margin)
            axes.append(axis)
        return self._resolved(axes) if set(self.continuous) - set(self.counts) else axes

    def _between(self, k: int, axis: Axis, low: float, high: float) -> Axis:
        if not axis.stretch:
            low, high = max(low, self.target.lower[k]), min(high, self.target.upper[k])
        return Axis.of_whole_numbers(low, high) if axis.whole else replace(axis, low=low, high=high)

    def _resolved(self, axes: list[Axis]) -> list[Axis]:
        """With steps short enough not to jump over the ridge that correlated unknowns make."""
        places = [x.stretch.place(v) if x.stretch else v for x, v in zip(axes, self.target.pilot.T, strict=True)]
        steps = _RIDGE_STEP * conditional_sds(np.array(places).T)
        return [
            axis if k in self.counts or not step > 0 else axis.refined(max(1.0, axis.step / step))
            for k, (axis, step) in enumerate(zip(axes, steps, strict=True))
        ]

    def _covering(self, axes: list[Axis]) -> Grid:
        """Widen the ranges until the posterior has died away at their ends."""
        for _ in range(_WIDENINGS):
            grid, axes = self._tabulate(axes), list(axes)
            for k, axis in enumerate(grid.axes):
                below, above = _open_ends(self.target, k, grid, _EDGE)
                if k not in self.ranges and (below or above):
                    extra = (axis.high - axis.low) * (1.0 if axis.whole else 0.15)
                    wider = self._between(k, axis, axis.low - below * extra, axis.high + above * extra)
                    axes[k] = wider if k in self.counts else wider.refined(wider.step / axis.step)
            if axes == grid.axes:
                return grid
        raise _endless(next(name for name, old, new in zip(grid.names, grid.axes, axes, strict=True) if old != new))

    def _refined(self, grid: Grid, stretched: bool) -> tuple[float, Grid]:
        """Add points until a coarser grid agrees. Returns the last disagreement too."""

        def scaled(factor: float) -> list[Axis]:
            return [axis if k in self.counts else axis.refined(factor) for k, axis in enumerate(grid.axes)]

        gap = _disagreement(grid, self._tabulate(scaled(0.79)))
        # Even spacing gets one chance, since a peak against a bound improves too slowly to show its error.
        for _ in range(_REFINEMENTS if stretched else 0):
            if gap <= _GOOD or math.prod(axis.count for axis in scaled(1.7)) > self.most:
                break
            finer = self._tabulate(scaled(1.7))
            gap, grid = _disagreement(finer, grid), finer
        return gap, grid
