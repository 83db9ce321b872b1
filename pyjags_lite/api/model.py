"""A model with its chains, run step by step as in rjags."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.describe import Samplers, samplers_of
from ..engine.ensemble import Ensemble
from ..engine.recipe import Recipe
from ..engine.record import Record
from ..engine.snapshot import Snapshot
from ..errors import ModelError, warn_user
from ..files import Dataset, load_data
from ..graph import dag
from ..graph.overlooked import named, overlooked, spare_columns
from ..graph.variables import statements_of
from ..prediction.unseen import tricks
from ..results import Fit
from ..results.wording import counted
from ..storage import memory
from ..syntax import parse
from . import arguments
from .afterwards import RunAfterwards
from .run import CompletedRun, attaching_partial_fit

if TYPE_CHECKING:
    import networkx

Names = str | Iterable[str]


class Model:
    """A model with its data and its chains. `update` warms them up, and `sample` keeps their draws.

    `model` is the text or the path of its file. `inits` is one mapping or path for all chains, a list with one for
    each, or a function of nothing or of the 1-based chain number. `notes` says how an ambiguous model was read.
    With `prior_only`, the observations are drawn and not seen.
    """

    notes: tuple[str, ...] = ()
    ensemble: Ensemble
    _last: Sequence[Snapshot] = ()  # of the chains when a `sample` last ended

    def __init__(
        self,
        model: str | PathLike[str],
        data: Any = None,
        inits: Any = None,
        n_chains: int = 3,
        seed: int | None = None,
        n_jobs: int | None = None,
        sampler: str | Mapping[str, str] = "auto",
        progress: bool | None = None,
        *,
        dialect: str = "auto",
        prior_only: bool = False,
    ) -> None:
        text, name = arguments.model_text(model)
        hide = arguments.flag("prior_only", prior_only)
        self._build(text, name, data, inits, n_chains, seed, n_jobs, sampler, progress, dialect, hide)

    def _build(self, text: str, name: str, data: Any, inits: Any, n_chains: int, seed: int | None, n_jobs: int | None,
               sampler: Any, progress: bool | None, dialect: str, hide: bool) -> None:  # fmt: skip
        n_chains = arguments.whole("n_chains", n_chains, 1, arguments.MOST_CHAINS)
        n_jobs = None if n_jobs is None else arguments.whole("n_jobs", n_jobs, 1)
        progress = None if progress is None else arguments.flag("progress", progress)
        dataset, initial = load_data(data), arguments.inits(inits, n_chains)
        seed = arguments.seed(seed, initial)
        recipe, loaded = Recipe.first_built(text, name, dataset, dialect, arguments.sampler(sampler), seed, hide)
        self.ensemble = Ensemble(recipe, [], n_jobs, progress)
        self.notes = tuple(loaded.notes)
        for message in filter(
            None, [*loaded.notes, arguments.unused_data(loaded), *loaded.graph.warnings, *overlooked(loaded)]
        ):
            warn_user(message)
        for message in tricks(loaded.graph) if recipe.unseen else ():
            warn_user(message)
        spare = n_chains - len(loaded.inits)
        self.ensemble.start(initial or [*map(load_data, loaded.inits[:n_chains]), *[Dataset()] * spare])

    @classmethod
    def of(cls, ensemble: Ensemble) -> Model:
        """The model whose chains these are."""
        model = cls.__new__(cls)
        model.ensemble = ensemble
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.ensemble,), {"notes": self.notes}

    @property
    def code(self) -> str:
        return self.ensemble.recipe.text

    @property
    def data(self) -> dict[str, np.ndarray]:
        """A copy of the data that were given and that the model reads."""
        return {name: values.copy() for name, values in self.ensemble.recipe.data.items()}

    @property
    def seed(self) -> int:
        return self.ensemble.recipe.seed

    @property
    def prior_only(self) -> bool:
        """Whether no stochastic node is observed, so that draws come from the prior."""
        return self.ensemble.recipe.prior_only

    @property
    def n_chains(self) -> int:
        return len(self.ensemble)

    @property
    def iteration(self) -> int:
        """The iterations that every chain has run."""
        return self.ensemble.iteration

    @property
    def samplers(self) -> Samplers:
        """Each unknown variable's update method, and why it has that one."""
        with self.ensemble.lock:
            return samplers_of(self.ensemble.chains)

    def state(self) -> list[dict[str, np.ndarray]]:
        """Each chain's unknowns as they stand, in the form that `inits` takes."""
        chains = [chain.values for chain in self.ensemble.snapshots()]
        # From the text, since a saved model need not be one that can still be built.
        indexed = {x.name for x in statements_of(parse(self.code).model) if x.relation.target.subscripts}
        return [
            {name: x.reshape(() if x.size == 1 and name not in indexed else x.shape).copy() for name, x in each.items()}
            for each in chains
        ]

    def update(self, n_iter: int, *, max_time: float | None = None, executor: Any = None) -> None:
        """Run `n_iter` iterations a chain and keep nothing. Until the first `sample`, they tune the samplers."""
        n_iter = arguments.whole("n_iter", n_iter, 0)
        with self.ensemble.lock:
            runner = self.ensemble.runner(
                self.ensemble.chains, arguments.deadline(max_time), arguments.executor(executor)
            )
            with attaching_partial_fit(runner, lambda: None):
                runner.advance(max(runner.iterations) + n_iter)

    def sample(
        self,
        n_iter: int,
        variable_names: Names | None = None,
        thin: int = 1,
        *,
        running: Names = (),
        max_time: float | None = None,
        executor: Any = None,
    ) -> Fit:
        """Run `n_iter` iterations a chain, and keep every `thin`-th draw of these variables or parts of them.

        Of the variables in `running`, only the mean and the standard deviation are kept.
        """
        n_iter, thin = arguments.whole("n_iter", n_iter, 1), arguments.whole("thin", thin, 1)
        request = arguments.request(self.ensemble.recipe, variable_names, running, thin)
        values = memory.allocate(request.shape(self.ensemble.compiled, self.n_chains, n_iter), thin)
        with self.ensemble.lock:
            runner = self.ensemble.runner(
                self.ensemble.chains, arguments.deadline(max_time), arguments.executor(executor)
            )
            run = None
            with attaching_partial_fit(runner, lambda: run and run.reached(runner.chains)):
                if min(runner.iterations) < (origin := max(runner.iterations)):  # an interruption left them uneven
                    runner.advance(origin)
                record = Record.blank(self.ensemble.compiled, request, origin, values)
                if [each.iteration for each in self._last] == runner.iterations:
                    run = CompletedRun(self, record, last := list(self._last), last, last)
                else:
                    run = CompletedRun.begun(self, record, runner.chains)
                runner.advance(origin + n_iter, run.record)
            finished = run.reached(runner.chains)
            self._last = finished.ends
        return Fit(finished)

    def refit(self, data: Any, inits: Any = None, seed: int | None = None) -> Model:
        """A new model with the same text and settings, and by default the same seed, on other data.

        Names that `data` lacks keep their values, unless it changes the shape of any array.
        """
        old, new = self.ensemble.recipe, load_data(data)
        new = new.renamed(new.misspelt([name for name, values in old.data.items() if values.ndim]))
        offered = new
        shapes = {name: values.shape for name, values in new.arrays(old.data).items() if name in old.data}
        if all(math.prod(shape) == 1 == old.data[x].size or shape == old.data[x].shape for x, shape in shapes.items()):
            new = load_data([new, {name: values for name, values in old.data.items() if name not in new.entries}])
        model, seed = type(self).__new__(type(self)), old.seed if seed is None else seed
        model._build(
            old.text,
            old.name,
            new,
            inits,
            self.n_chains,
            seed,
            self.ensemble.n_jobs,
            old.sampler,
            self.ensemble.progress,
            old.dialect,
            old.unseen,
        )
        model._warn_of_stale_data(offered)
        return model

    def _warn_of_stale_data(self, offered: Dataset) -> None:
        """After a refit whose new data left the observations as they were, seemingly by mistake."""
        variables, read = self.ensemble.compiled.graph.variables, set(self.ensemble.recipe.data)
        observed = [name for name in sorted(read) if name in variables and variables[name].observed.any()]
        if offered.entries and read.isdisjoint(offered.entries):
            warn_user(f"refit uses none of {named(list(offered.entries))}, so the data are as they were.")
        elif observed and offered.entries.keys().isdisjoint(observed) and (spare := spare_columns(offered, read)):
            warn_user(f"refit keeps the old {named(observed)}, and does not read the new {named(list(spare))}.")

    def graph(self, plates: bool = False) -> networkx.DiGraph:
        """A vertex for each node, or with `plates` for each variable, which is the form that `draw_graph` takes."""
        graph = self.ensemble.compiled.graph
        if plates:
            return dag.variable_graph(graph)
        dag.check_size(graph)
        observed = {nodes.variable.name for nodes in graph.plates}
        data = {
            name: values + (np.nan if name in observed else 0) for name, values in self.ensemble.recipe.data.items()
        }
        try:
            # With no observations to go by, an ambiguous range might be read the other way.
            dialect = "winbugs" if graph.names.dialect.as_winbugs else self.ensemble.recipe.dialect
            unfolded = replace(self.ensemble.recipe, dialect=dialect).load(data).graph
        except ModelError:  # some observations are needed as sizes or indices
            unfolded = graph
        with self.ensemble.compiled.lock:
            return dag.node_graph(graph, unfolded)

    def _afterwards(self, run: CompletedRun) -> RunAfterwards:
        """How a `Fit` of this model reaches the engine, which it cannot import."""
        return RunAfterwards(run)

    def __repr__(self) -> str:
        return f"<Model: {counted(self.n_chains, 'chain')} at iteration {self.iteration:,}, seed {self.seed}>"
