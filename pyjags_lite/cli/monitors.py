"""A script's monitors, each with its own start and thinning, fed from one run."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ..api import Model
from ..draws import Draws, Saved, element_names
from ..engine.monitor import DEVIANCE, JAGS_DEVIANCE
from ..files import write_coda, write_coda_table
from ..results import Fit

PENALTY = "pD"
_BATCH_CELLS = 4_000_000


@dataclass(eq=False)
class Monitor:
    """`text` is as the script wrote it. With no `saved`, it is a mean for each observed node, pooled over chains."""

    text: str
    type: str
    saved: Saved | None
    first: int
    thin: int
    traces: list[np.ndarray] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    count: int = 0
    mean: np.ndarray | float = 0.0
    squares: np.ndarray | float = 0.0

    def take(self, fit: Fit) -> None:
        draws = fit.run.draws
        iterations = draws.first_iteration + draws.thin * np.arange(draws.values.shape[1])
        if not len(rows := np.flatnonzero((iterations - self.first) % self.thin == 0)):
            return
        if self.saved:
            whole, part = next(x for x in draws.columns() if x[0].name == self.saved.name)
            values = draws.values[:, rows[:, None], part.start + np.searchsorted(whole.cells, self.saved.cells)]
            self.names = self.names or element_names(whole.name, whole.shape, self.saved.cells)
        else:
            pointwise = fit.run.log_likelihood()
            self.names, values = pointwise.names, -2 * pointwise.values[:, rows].mean(axis=0, keepdims=True)
            if self.text == PENALTY:
                values = np.broadcast_to(fit.run.penalty(), values.shape)
        if self.type == "trace":
            self.traces.append(values)
            return
        mean, share = values.mean(axis=1), len(rows) / (self.count + len(rows))
        self.squares = self.squares + len(rows) * values.var(axis=1) + self.count * share * (mean - self.mean) ** 2
        self.mean, self.count = self.mean + share * (mean - self.mean), self.count + len(rows)

    @property
    def figures(self) -> np.ndarray:
        return np.asarray(self.mean if self.type == "mean" else self.squares / (self.count - 1 or math.nan))


def advance(model: Model, monitors: list[Monitor], count: int) -> None:
    """Draws are taken at the longest stride that meets every monitor's iterations, a batch at a time."""
    goal, names = (
        model.iteration + count,
        [x.text if x.saved and x.text != DEVIANCE else JAGS_DEVIANCE for x in monitors],
    )
    stride = math.gcd(*(x.thin for x in monitors), *(x.first - monitors[0].first for x in monitors))
    most = max(1, _BATCH_CELLS // (1 + model.n_chains * sum(len(x.saved.cells) for x in monitors if x.saved)))
    while monitors and (step := (monitors[0].first - model.iteration) % stride or stride) <= goal - model.iteration:
        rows, fit = min(most, (goal - model.iteration) // stride) if step == stride else 1, None
        try:
            fit = model.sample(rows * step, names, step)
        except KeyboardInterrupt as stop:
            fit = getattr(stop, "fit", None)
            raise
        finally:
            if fit:
                for monitor in monitors:
                    monitor.take(fit)
    model.update(goal - model.iteration)


def write(monitors: list[Monitor], stem: str) -> None:
    traces = [
        Draws(np.concatenate(x.traces, axis=1), (x.saved,), x.first, x.thin) for x in monitors if x.traces and x.saved
    ]
    if traces:
        write_coda(traces, stem)
    for pooled in (False, True):
        if tables := [x for x in monitors if x.count and (x.saved is None) == pooled]:
            names = [name for x in tables for name in x.names]
            write_coda_table(names, np.hstack([x.figures for x in tables]), stem, pooled)
