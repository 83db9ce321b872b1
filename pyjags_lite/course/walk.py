"""Random-walk Metropolis (Metropolis et al. 1953), with every proposal and decision on record."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..diagnostics import ess_mean
from ..errors import ModelError
from ..native.builder import Operand, Value, loop, select
from ..native.driver import Driver, Fields
from .target import Target, by_position, conditional_sds, log_density_at

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_VALUES = 20_000_000
MOST_UNKNOWNS = 1000

Setting = ArrayLike | Mapping[str, ArrayLike] | None


class Function:
    """A Python function that gives a point's log density, in the role of a model."""

    def __init__(self, log_density: Callable[[np.ndarray], float], start: Setting) -> None:
        self._log_density = log_density
        count = 2 if start is None else np.size(start)  # type: ignore[arg-type]
        plain = ["x", "y"][:count] if count <= 2 else [f"x[{k + 1}]" for k in range(count)]
        self.names = list(start) if isinstance(start, Mapping) else plain
        self.whole = np.zeros(len(self.names), dtype=bool)

    def at(self, point: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            value = np.asarray(self._log_density(point.copy()))
        if value.size != 1 or value.dtype.kind not in "fiu":
            raise ModelError(f"The log density must be one number, but at {point} it is {value!s:.80}.")
        return value.item() if value.item() < math.inf else -math.inf

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.array([self.at(point) for point in points], dtype=float)


@dataclass(frozen=True, eq=False, repr=False)
class Walk:
    """`path` holds the start and then the position after each step. The other arrays have a row for each step.

    Step `t` proposes `proposals[t]` from `path[t]`, and is `accepted` if `uniforms[t]` is below `ratios[t]`.
    """

    target: Target | Function
    sd: np.ndarray
    path: np.ndarray
    proposals: np.ndarray
    ratios: np.ndarray
    uniforms: np.ndarray
    accepted: np.ndarray

    @property
    def names(self) -> list[str]:
        return self.target.names

    @property
    def acceptance(self) -> float:
        return float(self.accepted.mean())

    @cached_property
    def autocorrelation(self) -> np.ndarray:
        """Of each unknown, at lag 1; 1 for one that never moved."""
        centred = self.path - self.path.mean(axis=0)
        products, squares = (centred[1:] * centred[:-1]).sum(axis=0), (centred**2).sum(axis=0)
        return np.divide(products, squares, out=np.ones_like(squares), where=self._moved)

    @cached_property
    def ess(self) -> np.ndarray:
        """Each unknown's effective sample size, for its mean; 1 for one that never moved."""
        return np.where(self._moved, ess_mean(self.path[None, 1:]), 1.0)

    @property
    def _moved(self) -> np.ndarray:
        return np.ptp(self.path[1:], axis=0) > 0

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The whole record, indexed by step from 1."""
        import pandas as pd

        columns = {f"current {name}": self.path[:-1, k] for k, name in enumerate(self.names)}
        columns |= {f"proposed {name}": self.proposals[:, k] for k, name in enumerate(self.names)}
        columns |= {"ratio": self.ratios, "uniform": self.uniforms, "accepted": self.accepted}
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(self.ratios) + 1, name="step"))

    def plot(self, *names: str, steps: int = 200, ax: Axes | None = None) -> Axes:
        """The first `steps` in the plane of two unknowns, or against time for one."""
        from . import walk_plots

        return walk_plots.path(self, names, counting("steps", steps), ax)

    def plot_step(self, step: int, name: str | None = None, *, ax: Axes | None = None) -> Axes:
        """One step, counted from 1: the target, the proposal distribution, the proposal and the decision."""
        from . import walk_plots

        if counting("step", step) > len(self.ratios):
            raise ModelError(f"This walk has {len(self.ratios):,} steps, so there is no step {step}.")
        return walk_plots.step(self, step - 1, name, ax)

    def plot_autocorrelation(self, name: str | None = None, *, max_lag: int = 40, ax: Axes | None = None) -> Axes:
        from . import walk_plots

        return walk_plots.autocorrelation(self, name, counting("max_lag", max_lag), ax)

    def __repr__(self) -> str:
        return f"A Metropolis walk of {len(self.ratios):,} steps, of which {self.acceptance:.1%} were accepted."


def metropolis(
    target: Any,
    data: Any = None,
    *,
    sd: Setting = None,
    start: Setting = None,
    n_iter: int = 1000,
    seed: int | None = None,
) -> Walk:
    """Move all unknowns at once by normal steps, with no tuning and no burn-in.

    `target` is a model, or a function from a point (an array) to its *log* density. `sd` and `start` are a number, a
    number for each unknown, or a mapping from names. For a model they default to a good step and a typical point;
    for a function, to 1 and to (0, 0). A whole-number unknown takes rounded steps.

    >>> walk = metropolis(lambda point: -point @ point / 2, sd=1.5, n_iter=100, seed=1)
    >>> walk.path.shape
    (101, 2)
    """
    density = _density(target, data, start, seed)
    return _walk(density, _sd(density, sd), _start(density, start), n_iter, np.random.default_rng(seed))


def step_size_study(
    target: Any,
    data: Any = None,
    *,
    sds: ArrayLike,
    start: Setting = None,
    n_iter: int = 20_000,
    seed: int | None = None,
) -> pd.DataFrame:
    """A walk for each proposal `sd`: its `acceptance`, lag-1 `autocorrelation` and `efficiency`.

    Efficiency is effective draws for each step. It and the autocorrelation are means over the unknowns. All the
    walks use the same random numbers, which steadies the comparison.
    """
    import pandas as pd

    density, entropy = _density(target, data, start, seed), np.random.SeedSequence(seed)
    first, rows = _start(density, start), []
    for sd in np.ravel(sds).tolist():
        walk = _walk(density, _sd(density, sd), first, n_iter, np.random.default_rng(entropy))
        rows.append([sd, walk.acceptance, walk.autocorrelation.mean(), walk.ess.mean() / n_iter])
    return pd.DataFrame(rows, columns=["sd", "acceptance", "autocorrelation", "efficiency"])


def counting(argument: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ModelError(f"{argument} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def _density(target: Any, data: Any, start: Setting, seed: int | None) -> Target | Function:
    if callable(target) and data is not None:
        raise ModelError("data go with a model, and this target is a function.", hint="Name the others, as in sd=1.")
    density = Function(target, start) if callable(target) else Target(target, data, None, seed)
    if not 0 < len(density.names) <= MOST_UNKNOWNS:
        raise ModelError(f"A recorded walk takes 1 to {MOST_UNKNOWNS:,} unknowns, not {len(density.names):,}.")
    return density


def _each(argument: str, given: Setting, names: list[str], default: Callable[[], ArrayLike]) -> np.ndarray:
    """A number for each unknown."""
    try:
        if given is not None and not isinstance(given, Mapping):
            return np.broadcast_to(np.asarray(given, dtype=float), len(names)).copy()
        settings = by_position(given or {}, names)
        values = np.full(len(names), default() if len(settings) < len(names) else 0, dtype=float)
        for k, value in settings.items():
            family = [j for j, name in enumerate(names) if name.partition("[")[0] == names[k].partition("[")[0]]
            flat = np.asarray(value, dtype=float).ravel(order="F")
            values[k] = np.broadcast_to(flat, len(family))[family.index(k)]
    except (TypeError, ValueError):
        listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        raise ModelError(f"{argument} must be one number, or one for each of {listed}; not {given!r:.80}.") from None
    return values


def _sd(density: Target | Function, given: Setting) -> np.ndarray:
    def good() -> ArrayLike:
        if isinstance(density, Function):
            return 1.0
        # Gelman, Roberts and Gilks (1996). A rounded step needs room to reach the next whole number.
        return np.maximum(2.4 * conditional_sds(density.pilot) / math.sqrt(len(density.names)), 0.7 * density.whole)

    sd = _each("sd", given, density.names, good)
    if len(bad := np.flatnonzero(~((sd > 0) & (sd < math.inf)))):
        raise ModelError(f"sd must be positive and finite, but for {density.names[bad[0]]} it is {sd[bad[0]]:g}.")
    return sd


def _start(density: Target | Function, given: Setting) -> np.ndarray:
    start = _each("start", given, density.names, lambda: 0.0 if isinstance(density, Function) else density.pilot[0, -1])
    if not np.isfinite(start).all() or density(start[None])[0] == -math.inf:
        place = ", ".join(f"{name} = {value:g}" for name, value in list(zip(density.names, start, strict=True))[:12])
        raise ModelError(f"The target is zero or undefined at the start, {place}.", hint="Give another start.")
    return start


@Driver
def _advance(s: Fields, first: Value, end: Value) -> Operand | None:
    with loop(first, end) as t:
        here, proposal = s.path + t * s.free, s.proposals + t * s.free
        with loop(s.free) as k:
            proposal[k] += here[k]
        s.proposed[t] = height = log_density_at(s, proposal)
        accept = s.thresholds[t] < height - s.heights[t]
        s.heights[t + 1] = select(accept, height, s.heights[t])
        with loop(s.free) as k:
            here[s.free + k] = select(accept, proposal[k], here[k])
    return None


def _walk(density: Target | Function, sd: np.ndarray, start: np.ndarray, n_iter: int, rng: np.random.Generator) -> Walk:
    if (count := counting("n_iter", n_iter) * len(sd)) > MOST_VALUES:
        message = f"Recording {n_iter:,} steps takes {count:,} values, and the limit is {MOST_VALUES:,}."
        raise ModelError(message, hint='For long runs use jags(..., sampler="metropolis").')
    # Each row holds the jump, until the position is added to it.
    proposals = sd * rng.standard_normal((n_iter, len(sd)))
    np.rint(proposals, proposals, where=density.whole)
    uniforms = 1 - rng.random(n_iter)
    thresholds, path = np.log(uniforms), np.empty((n_iter + 1, len(sd)))
    heights, proposed = np.empty(n_iter + 1), np.empty(n_iter)
    path[0], heights[0] = start, density(start[None])[0]
    if isinstance(density, Target):
        record = {"path": path, "proposals": proposals, "heights": heights, "proposed": proposed}
        density.run(_advance, n_iter, thresholds=thresholds, **record)
    else:
        for t, proposal in enumerate(proposals):
            proposal += path[t]
            proposed[t] = density.at(proposal)
            accept = thresholds[t] < proposed[t] - heights[t]
            path[t + 1], heights[t + 1] = (proposal, proposed[t]) if accept else (path[t], heights[t])
    log_ratios = proposed - heights[:-1]
    with np.errstate(over="ignore"):
        return Walk(density, sd, path, proposals, np.exp(log_ratios), uniforms, thresholds < log_ratios)
