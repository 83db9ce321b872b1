"""The result of a run. Everything is worked out when first asked for, and kept."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import diagnostics
from ..draws import Draws
from ..errors import ConvergenceWarning, warn_user
from ..scoring.scores import Scores
from . import criteria, wording
from .afterwards import Afterwards, Names
from .checks import Checks
from .predictive import observations
from .rows import By, Rows, with_rows
from .run import Run
from .selection import listed, select
from .sims import Sims, shaped
from .summary import describe, moments, quantiles
from .tidy import point_interval

if TYPE_CHECKING:
    import networkx
    import pandas

    from ..diagnostics import Verdict

Widths = float | Sequence[float]


class Fit(Checks):
    """Posterior draws with their summaries and checks. `print(fit)` shows the main ones."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.sims = Sims(run.draws)
        self._warns = False
        self._replicates: dict[str, Sims] = {}
        self._criteria: dict[tuple[str, Scores], criteria.Criterion] = {}
        self._pointwise: dict[bool, Sims] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached views would each travel as a full copy of the draws.
        return Fit, (self.run,), {"_warns": self._warns}

    @property
    def seed(self) -> int:
        return self.run.seed

    @property
    def model(self) -> Any:
        """The `Model` that made the draws."""
        return self.run.model

    def update(
        self,
        n_iter: int,
        *,
        max_time: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
        checkpoint_every: float | None = None,
    ) -> Fit:
        """A new fit, with `n_iter` more iterations a chain thinned as before and appended. The options are `jags`'s."""
        longer = Fit(
            self.run.extend(n_iter, max_time=max_time, checkpoint=checkpoint, checkpoint_every=checkpoint_every)
        )
        if self._warns:
            longer.warn_unless_converged(stacklevel=3)
        return longer

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the draws, model, data and chain state, for `load`."""
        self.run.save(path, overwrite=overwrite)

    # Convergence

    @cached_property
    def diagnostics(self) -> Verdict:
        """R-hat and ESS as arrays, in the order of `sims.names`."""
        return diagnostics.verdict(self.run.draws.values, self.run.targets)

    @property
    def converged(self) -> bool:
        """Whether every saved node that varies meets the targets for R-hat and ESS, and no chain has met a dead end."""
        return self.diagnostics.converged and not self.run.dead_ends

    @cached_property
    def verdict(self) -> str:
        """One plain line on convergence, with the slowest nodes and what to do."""
        return wording.verdict(self)

    def warn_unless_converged(self, stacklevel: int = 3) -> None:
        """Emit a `ConvergenceWarning` if one is due, and a `ModelWarning` for a prior that is cut off.

        Also have `update` do the same.
        """
        self._warns = True
        for message in self.run.cut_priors:
            warn_user(message)
        if not self.converged:
            warnings.warn(self.verdict, ConvergenceWarning, stacklevel=stacklevel)

    @cached_property
    def acceptance(self) -> dict[str, float]:
        """The acceptance rate of each element that random-walk Metropolis updated."""
        return self.run.acceptance()

    # Summaries

    @cached_property
    def summary(self) -> pandas.DataFrame:
        """A row for each element: mean, sd, five quantiles, rhat, ess and the Monte Carlo error of the mean."""
        import pandas

        values, names = self.run.draws.values, self.sims.names
        figures = describe(values)
        figures |= {"rhat": self.diagnostics.rhat, "ess": self.diagnostics.ess, "mcse": diagnostics.mcse(values)}
        if self.acceptance:
            figures["acceptance"] = np.array([self.acceptance.get(name, np.nan) for name in names])
        return pandas.DataFrame(figures, index=pandas.Index(names, name="node"))

    @cached_property
    def mean(self) -> dict[str, Any]:
        """Each variable's posterior mean: a float, or an array of its shape."""
        return self._with_running(self._moments[0], {name: mean for name, (mean, _) in self.run.running.items()})

    @cached_property
    def sd(self) -> dict[str, Any]:
        """Each variable's posterior standard deviation."""
        return self._with_running(self._moments[1], {name: var**0.5 for name, (_, var) in self.run.running.items()})

    @cached_property
    def median(self) -> dict[str, Any]:
        """Each variable's posterior median."""
        return self._by_variable(quantiles(self.run.draws.values, [0.5])[0])

    @cached_property
    def _moments(self) -> np.ndarray:
        return moments(self.run.draws.values)

    def _by_variable(self, figures: np.ndarray) -> dict[str, Any]:
        return {saved.name: _plain(shaped(saved, figures[part])) for saved, part in self.run.draws.columns()}

    def _with_running(self, figures: np.ndarray, running: dict[str, np.ndarray]) -> dict[str, Any]:
        """The running figures fill in the cells whose draws were not kept."""
        found = self._by_variable(figures)
        for name, values in running.items():
            kept = found.get(name, np.nan)
            found[name] = _plain(np.where(np.isnan(kept), values, kept))
        return found

    def median_qi(self, *nodes: str, width: Widths = 0.95) -> pandas.DataFrame:
        """Medians and central intervals as a tidy table. A name in brackets, as in `pi.i[day]`, becomes a column."""
        return point_interval(self.run.draws, nodes, width, "median", "qi")

    def mean_qi(self, *nodes: str, width: Widths = 0.95) -> pandas.DataFrame:
        """As `median_qi`, with means."""
        return point_interval(self.run.draws, nodes, width, "mean", "qi")

    def median_hdi(self, *nodes: str, width: Widths = 0.95) -> pandas.DataFrame:
        """As `median_qi`, with highest-density intervals."""
        return point_interval(self.run.draws, nodes, width, "median", "hdi")

    def mean_hdi(self, *nodes: str, width: Widths = 0.95) -> pandas.DataFrame:
        """As `median_qi`, with means and highest-density intervals."""
        return point_interval(self.run.draws, nodes, width, "mean", "hdi")

    # Information criteria

    @cached_property
    def deviance(self) -> np.ndarray:
        """Minus twice the log-likelihood given any latent states, shaped (chains, draws)."""
        scoring = self.run.scoring
        if "deviance" not in self.sims.list or not scoring.saves_deviance:
            return scoring.deviance()
        return self.sims.array[:, :, select(self.run.draws, "deviance").columns[0]].T

    @cached_property
    def pv(self) -> float:
        """Half the variance of the deviance, averaged over chains: R2jags's default penalty."""
        return float(np.mean(moments(self.deviance.T[None])[1] ** 2) / 2)

    @cached_property
    def dic(self) -> float:
        """The mean deviance plus `pv`."""
        if left_out := self.run.scoring.left_out:
            warn_user(f"DIC leaves out the data on {listed(left_out)}, whose probability has no formula.")
        return float(self.deviance.mean()) + self.pv

    def log_likelihood(self, conditional: bool = True) -> Sims:
        """The log density of each observed node at each draw, with the same views as `sims`.

        With `conditional=False`, that of each row of `loo`: an independent unit, with its latent states summed out.
        """

        def whole(rows: Rows) -> Sims:
            if rows.scores.units.doubt:
                warn_user(f"The log-likelihood is not reliable: {rows.scores.units.doubt}.")
            return Sims(rows.whole())

        conditional = conditional or not self.run.scoring.states
        if conditional not in self._pointwise:
            self._pointwise[conditional] = with_rows(self.run.scoring, conditional, None, whole)
        return self._pointwise[conditional]

    def waic(self, *, conditional: bool = False, by: By | None = None) -> criteria.Criterion:
        """The widely applicable information criterion, on the rows of `loo`. Warns when it is unreliable."""
        return criteria.heeded(with_rows(self.run.scoring, conditional, by, partial(self._criterion, "waic")))

    def loo(self, *, conditional: bool = False, by: By | None = None) -> criteria.Criterion:
        """Approximate leave-one-out cross-validation. Warns when it is unreliable.

        Latent discrete states are summed out, and the observations that share them are left out together, unless it is
        `conditional` on the states. `by={"y": site}` leaves out whole groups; `site` labels y's elements or its rows.
        """
        return criteria.heeded(with_rows(self.run.scoring, conditional, by, partial(self._criterion, "loo")))

    def _criterion(self, name: str, rows: Rows) -> criteria.Criterion:
        if rows.group is not None:
            return criteria.estimate(name, rows)
        if (name, rows.scores) not in self._criteria:
            self._criteria[name, rows.scores] = criteria.estimate(name, rows)
        return self._criteria[name, rows.scores]

    # Predictions

    @cached_property
    def observed(self) -> dict[str, np.ndarray]:
        """Each observed variable, with NaN where it is missing."""
        return self._afterwards.unseen() if self._from_prior else self.run.observed()

    @property
    def _from_prior(self) -> bool:
        return bool(self.model and self.model.prior_only)

    @cached_property
    def _afterwards(self) -> Afterwards:
        return self.model._afterwards(self.run)

    def add(self, *nodes: str) -> Fit:
        """A new fit that also holds these nodes, such as "z" or "psi[1:10]", for the same draws."""
        wider = Fit(self._afterwards.added(nodes))
        wider._warns = self._warns
        return wider

    def predict(self, name: str, data: Any = None, *, new: Names = (), same: Names = ()) -> np.ndarray:
        """Draws of any node, shaped (draws, *shape) and aligned with `sims`. Those of observations are replicates.

        `data` gives new covariates and sizes. Shared parameters and existing groups keep their draws, and new groups,
        new rows and later times are drawn from the model. Where that cannot be told it refuses, and the variable must
        be named in `new`, to be drawn afresh, or in `same`, to keep its fitted values.
        """
        draws = self.predictions(name, data, new=new, same=same)
        sims = cached if (cached := self._replicates.get(name)) and cached.draws is draws else Sims(draws)
        return sims.list[draws.variables[0].name]

    def predictions(self, name: str, data: Any = None, *, new: Names = (), same: Names = ()) -> Draws:
        """The draws behind `predict`, by chain."""
        if data is None and isinstance(name, str) and not (new or same) and (not self.model or name in self.observed):
            return self.replicates(name)
        return self._afterwards.predicted(name, data, new, same)

    def replicates(self, name: str) -> Draws:
        """New draws of an observed variable, by chain."""
        observations(self, name)
        if name not in self._replicates:
            drawn = self._afterwards.drawn(name) if self._from_prior else self.run.replicates([name])
            self._replicates[name] = Sims(drawn)
        return self._replicates[name].draws

    # Showing and exporting

    def to_arviz(self, log_likelihood: bool = True, predictive: bool = True) -> Any:
        """An `InferenceData` under ArviZ 0.23, or a `DataTree` under ArviZ 1. Coordinates count from 1."""
        from .to_arviz import to_arviz

        return to_arviz(self, log_likelihood, predictive)

    def report(self, title: str = "Model fit", code: str = "", graph: networkx.DiGraph | None = None) -> str:
        """One self-contained HTML page, with the verdict, the summary, plots, and any model `code` and `graph`."""
        from .report import report

        return report(self, title, code, graph)

    def text(self, rows: int | None = wording.SHOWN_ROWS) -> str:
        """What `print` shows, with at most `rows` nodes; None shows all."""
        return wording.text(self, rows)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from .html import overview

        return overview(self, wording.SHOWN_ROWS)


def _plain(values: np.ndarray) -> Any:
    return values if np.ndim(values) else float(values)
