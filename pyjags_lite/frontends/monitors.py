"""JAGS's monitors, each with its own type, start and thinning, fed from one run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from ..api import Model, arguments
from ..api.run import CompletedRun
from ..draws import Saved, element_names
from ..engine.monitor import DEVIANCE, JAGS_DEVIANCE, choose
from ..errors import ModelError, warn_user
from ..graph.nodes import Role
from ..results.selection import listed
from ..results.sims import shaped
from ..storage import memory
from .penalties import OPTIMISM, PENALTY, NodeScores

TYPES = ("trace", "mean", "variance")
_POOLED = {(DEVIANCE, "mean"), (PENALTY, "mean"), (OPTIMISM, "mean"), (PENALTY, "trace")}
_BATCH_CELLS = 4_000_000


@dataclass(eq=False)
class Monitor:
    """`text` is as the user wrote it. With no `saved`, it is one of the dic module's, which pool the chains."""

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
    log_weight: np.ndarray | float = -math.inf  # of the draws behind popt

    @staticmethod
    def of(model: Model, text: str, kind: str, first: int, thin: int) -> Monitor:
        """A monitor whose first draw is that of the iteration `first`."""
        graph, text = model.ensemble.compiled.graph, "".join(text.split())
        if kind not in TYPES:
            raise ModelError(f"A monitor's type must be one of {', '.join(TYPES)}, not {kind!r:.60}.")
        special = text not in graph.variables
        pooled = special and (text, kind) in _POOLED
        if special and text in (PENALTY, OPTIMISM, "WAIC") and not pooled:
            raise ModelError("Of the dic module's monitors, there are deviance, pD and the mean of popt.")
        if pooled and text != DEVIANCE and model.n_chains < 2:
            raise ModelError(f"{text} needs two chains or more.")
        (saved,) = choose(graph, [DEVIANCE if pooled else text])
        return Monitor(text, kind, None if pooled else saved, first, thin)

    def take(self, scores: NodeScores) -> None:
        draws = scores.run.draws
        iterations = draws.first_iteration + draws.thin * np.arange(draws.values.shape[1])
        if not len(rows := np.flatnonzero((iterations - self.first) % self.thin == 0)):
            return
        if self.saved:
            whole, part = next(x for x in draws.columns() if x[0].name == self.saved.name)
            values = draws.values[:, rows[:, None], part.start + np.searchsorted(whole.cells, self.saved.cells)]
            self.names = self.names or element_names(whole.name, whole.shape, self.saved.cells)
        elif self.type == "trace":
            self.names, values = [self.text], scores.penalty(rows).sum(axis=1)[None, :, None]
        else:
            self.names = self.names or scores.log_likelihood.names
            self._pool(scores, rows)
            return
        if self.type == "trace":
            self.traces.append(values)
        else:
            mean, share = values.mean(axis=1), len(rows) / (self.count + len(rows))
            self.squares += len(rows) * values.var(axis=1) + self.count * share * (mean - self.mean) ** 2
            self.mean += share * (mean - self.mean)
        self.count += len(rows)

    def _pool(self, scores: NodeScores, rows: np.ndarray) -> None:
        if self.text == OPTIMISM:
            mean, log_weight = scores.optimism(rows)
        else:
            terms = scores.penalty(rows) if self.text == PENALTY else scores.deviance(rows)
            mean, log_weight = terms.mean(axis=0), np.log(len(rows))
        if len(bad := np.flatnonzero(~np.isfinite(mean))) and np.isfinite(self.mean).all():
            nodes = listed([self.names[k] for k in bad], 5)
            warn_user(f"{self.text} is infinite, because the values that {nodes} can take depend on the unknowns.")
        total = np.logaddexp(self.log_weight, log_weight)
        self.mean = np.exp(self.log_weight - total) * self.mean + np.exp(log_weight - total) * mean[None]
        self.log_weight, self.count = total, self.count + len(rows)

    @property
    def figures(self) -> np.ndarray:
        """Shaped (chains, draws, elements) for a trace, and otherwise (chains, elements). Pooled chains are one."""
        if self.type == "trace":
            self.traces = [np.concatenate(self.traces, axis=1)] if len(self.traces) > 1 else self.traces
            return self.traces[0]
        return np.asarray(self.mean if self.type == "mean" else self.squares / (self.count - 1 or math.nan))

    @property
    def axes(self) -> list[str]:
        """The names of the last axes of `array`."""
        return ["iteration"] * (self.type == "trace") + ["chain"] * bool(self.saved)

    @property
    def array(self) -> np.ndarray:
        """In JAGS's layout: the shape of what was named, with NaN where nothing is defined, and then `axes`."""
        if not self.saved:
            return self.figures[0].T
        shape, cells = self.saved.shape or (1,), self.saved.cells
        if "[" in self.text:
            places = np.array(np.unravel_index(cells, shape, order="F"))
            places -= places.min(axis=1, keepdims=True)
            shape = tuple((places.max(axis=1) + 1).tolist())
            cells = np.ravel_multi_index(tuple(places), shape, order="F")
            shape = tuple(extent for extent in shape if extent > 1) or (1,)
        leading = range(len(self.axes))
        return np.moveaxis(shaped(Saved(self.text, shape, cells), self.figures), leading, [-1 - k for k in leading])


def advance(model: Model, monitors: Sequence[Monitor], count: int) -> None:
    """Draws are taken at the longest stride that meets every monitor's iterations, a batch at a time."""
    goal = model.iteration + count
    names = [x.text if x.saved and x.text != DEVIANCE else JAGS_DEVIANCE for x in monitors]
    stride = math.gcd(*(x.thin for x in monitors), *(x.first - monitors[0].first for x in monitors))
    observed = sum(nodes.rows for nodes in model.ensemble.compiled.graph.with_role(Role.OBSERVED))
    cells = sum(len(x.saved.cells) if x.saved else observed for x in monitors)
    most = max(1, _BATCH_CELLS // (1 + model.n_chains * cells))
    while monitors and (step := (monitors[0].first - model.iteration) % stride or stride) <= goal - model.iteration:
        rows, fit = min(most, (goal - model.iteration) // stride) if step == stride else 1, None
        try:
            fit = model.sample(rows * step, names, step)
        except KeyboardInterrupt as stop:
            fit = getattr(stop, "fit", None)
            raise
        finally:
            if fit:
                scores = NodeScores(cast(CompletedRun, fit.run))
                for monitor in monitors:
                    monitor.take(scores)
    model.update(goal - model.iteration)


def watch(model: Model, wanted: Iterable[tuple[str, str]], n_iter: int, thin: int, strict: bool) -> list[Monitor]:
    """Monitors of these names and types, in order of name, after `n_iter` iterations.

    Unless `strict`, one that cannot be set is only a warning so long as another can, as in rjags.
    """
    n_iter, thin = arguments.whole("n_iter", n_iter, 1), arguments.whole("thin", thin, 1)
    if n_iter < thin:
        raise ModelError(f"{n_iter:,} iterations thinned by {thin:,} keep no draw.")
    monitors, faults = [], []
    for text, kind in sorted(set(wanted)):
        try:
            monitors.append(Monitor.of(model, text, kind, model.iteration + thin, thin))
        except ModelError as fault:
            faults.append(fault)
    if faults and (strict or not monitors):
        raise faults[0]
    for each in faults:
        warn_user(str(each))
    kept = sum(len(x.saved.cells) for x in monitors if x.saved and x.type == "trace")
    memory.check((model.n_chains, n_iter // thin, kept), thin)
    advance(model, monitors, n_iter)
    return monitors


def dic(model: Model, n_iter: int, thin: int, penalty: str) -> tuple[Monitor, Monitor]:
    """The mean deviance of each observed node, and its penalty."""
    if penalty not in (PENALTY, OPTIMISM):
        raise ModelError(f"The type of penalty must be {PENALTY} or {OPTIMISM}, not {penalty!r:.60}.")
    if taken := sorted({DEVIANCE, penalty} & model.ensemble.compiled.graph.variables.keys()):
        raise ModelError(f"The model has its own {taken[0]}, which hides the monitor of that name.", hint="Rename it.")
    deviance, penalties = watch(model, [(DEVIANCE, "mean"), (penalty, "mean")], n_iter, thin, strict=True)
    return deviance, penalties
