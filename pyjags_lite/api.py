"""`jags()` and `Model`."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .diagnostics import verdict
from .draws import Draws
from .engine import runner
from .engine.chain import Chain
from .engine.machine import Machine
from .engine.monitor import default_names
from .files import load_data, read_text
from .graph.build import build_graph, names_used
from .results import Fit
from .syntax import parse


@dataclass
class _Run:
    model: Any
    draws: Draws
    seed: int
    n_burnin: int
    divergences: int = 0
    invalid: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)

    def acceptance(self) -> dict:
        return {}


class Model:
    def __init__(
        self,
        model: Any,
        data: Any = None,
        inits: Any = None,
        n_chains: int = 3,
        seed: int | None = None,
        n_jobs: int | None = None,
        sampler: Any = "auto",
        progress: bool | None = None,
    ) -> None:
        program = parse(model if isinstance(model, str) and "{" in model else read_text(model))
        seeds = np.random.SeedSequence(seed).spawn(n_chains + 1)
        rng = np.random.default_rng(seeds[0])
        graph = build_graph(program, load_data(data).arrays(names_used(program)), rng)
        self._machine = machine = Machine(graph, sampler)
        given = machine.starter.given(load_data(inits).arrays())
        phase = rng.random(len(given))
        self._chains = [
            Chain(machine, machine.starter.find(given, 2 * ((phase + k / n_chains) % 1) - 1, rng), seeds[k + 1])
            for k in range(n_chains)
        ]
        self._threads = n_jobs or min(n_chains, os.cpu_count() or 1)

    def update(self, n_iter: int) -> None:
        runner.advance(self._chains, n_iter, self._threads)

    def sample(self, n_iter: int, names: Any = None, thin: int = 1) -> Fit:
        monitor = self._machine.monitor(names or default_names(self._machine.graph))
        return Fit(_Run(self, runner.sample(self._chains, n_iter, monitor, thin, self._threads), 0, 0))


def jags(
    model: Any, data: Any = None, parameters_to_save: Any = None, *, n_iter: int | None = None, **options: Any
) -> Fit:
    m = Model(model, data, **options)
    m.update(n_iter // 2 if n_iter else 1500)
    if n_iter:
        return m.sample(n_iter // 2, parameters_to_save, max(1, n_iter // 2000))
    for thin in (1, 2, 4, 8, 16, 32, 64):
        fit = m.sample(1000 * thin, parameters_to_save, thin)
        if verdict(fit.run.draws.values).converged:
            break
    return fit
