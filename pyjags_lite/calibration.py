"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018).

Draw the unknowns and the data from the model, and fit it to those data. If the fit is right, the value that gave the
data is just one more posterior draw, so its rank among the others is uniform.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from .api import Model, arguments
from .diagnostics import ess
from .engine.monitor import DEVIANCE, JAGS_DEVIANCE, default_names
from .engine.recipe import stream
from .errors import ModelError, ModelWarning
from .expr import evaluate
from .graph.build import Graph
from .graph.nodes import Role
from .results.selection import listed
from .scoring.observations import observations

DRAWS = 99  # so that there are 100 ranks
FALSE_ALARM = 0.01  # the most often that a right fit is called wrong
_SPACING, _THINS = 10, (1, 4, 16, 64)
_CUTS = np.array([2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98])  # percentiles at which the ranks are tested
_FEWEST, _MOST, _MOST_PANELS = 20, 100_000, 6
_PURPOSE = 7  # of a random stream

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Calibration:
    """`ranks` has a row for each simulation and a column for each of `names`: the draws, of 99, below the true value.

    `errors` are those of the simulations that could not be fitted, and `slow` counts the fits that mixed badly.
    """

    names: list[str]
    ranks: np.ndarray
    errors: list[ModelError]
    slow: int
    seed: int

    @cached_property
    def p_values(self) -> dict[str, float]:
        """For each quantity, a bound on the chance that uniform ranks would look as uneven as its own."""
        below, count, share = (self.ranks[:, :, None] < _CUTS).sum(axis=0), len(self.ranks), _CUTS / (DRAWS + 1)
        tails = np.minimum(bdtr(below, count, share), bdtrc(below - 1, count, share))
        return dict(zip(self.names, np.minimum(2 * len(_CUTS) * tails.min(axis=1), 1.0).tolist(), strict=True))

    @property
    def suspects(self) -> list[str]:
        """The quantities whose ranks are too uneven to be chance, the worst first."""
        return [name for name in self._worst_first if self.p_values[name] < FALSE_ALARM / len(self.names)]

    @property
    def calibrated(self) -> bool:
        return not self.suspects

    @property
    def _worst_first(self) -> list[str]:
        return sorted(self.names, key=self.p_values.__getitem__)

    def _fault(self, name: str) -> str:
        shares = (self.ranks[:, self.names.index(name)] + 0.5) / (DRAWS + 1) - 0.5
        shift, spread = shares.mean() * 12**0.5, (np.mean(shares**2) - 1 / 12) * 180**0.5  # in standard deviations
        if abs(shift) > 0.7 * abs(spread):
            return "too low" if shift > 0 else "too high"
        return "too narrow" if spread > 0 else "too wide"

    def __repr__(self) -> str:
        count = len(self.ranks)
        if self.calibrated:
            lines = [f"No sign of miscalibration in {count:,} simulations of {listed(self.names)}."]
        else:
            faults = listed([f"{name} ({self._fault(name)})" for name in self.suspects])
            lines = [f"Not calibrated: over {count:,} simulations, the posterior is wrong for {faults}."]
        if self.slow:
            lines.append(f"{self.slow:,} of the fits mixed slowly, which makes a posterior look too narrow.")
        if self.errors:
            lines.append(f"{len(self.errors):,} more could not be fitted, and vague priors are the usual cause. "
                         f"The first error was: {self.errors[0].message}")  # fmt: skip
        return "\n".join(lines)

    def plot(self, *names: str) -> np.ndarray:
        """How far each quantity's ranks are from uniform, with the band that a right fit stays in.

        By default it shows the worst. A hump is a posterior that is too high, and a dip one that is too low.
        """
        from .results.panels import BLUE, PALE, RED, dress, new_axes

        if unknown := [name for name in names if name not in self.names]:
            raise ModelError(f"{unknown[0]} was not calibrated.", hint=f"The quantities are {listed(self.names)}.")
        shown, count = names or self._worst_first[:_MOST_PANELS], len(self.ranks)
        share, level = np.arange(DRAWS + 2) / (DRAWS + 1), FALSE_ALARM / len(self.names) / len(_CUTS) / 2
        chances = bdtr(np.arange(count + 1)[:, None], count, share)
        band = [(chances < end).sum(axis=0) / count - share for end in (level, 1 - level)]
        columns = min(len(shown), 3)
        rows = -(-len(shown) // columns)
        axes = new_axes(rows, columns, (3.4 * columns, 2.6 * rows), sharey=True).ravel()
        for ax, name in zip(axes, shown, strict=False):
            below = (self.ranks[:, self.names.index(name), None] < np.arange(DRAWS + 2)).mean(axis=0)
            ax.fill_between(share, *band, color=PALE, linewidth=0)
            ax.plot(share, below - share, color=RED if name in self.suspects else BLUE)
            dress(ax, title=name, xlabel="rank of the true value", ylabel="excess share below")
        for ax in axes[len(shown) :]:
            ax.remove()
        return axes[: len(shown)]


def calibrate(
    model: str | PathLike[str],
    data: Any,
    parameters_to_save: str | Iterable[str] | None = None,
    *,
    simulations: int = 200,
    n_burnin: int = 1000,
    simulator: str | PathLike[str] | None = None,
    seed: int | None = None,
    sampler: str | Mapping[str, str] = "auto",
    dialect: str = "auto",
) -> Calibration:
    """Check that fits of a model recover the values from which it simulated the data.

    `data` gives the design. Its observations of `~` nodes are replaced in each simulation, and missing ones stay
    missing. They come from `simulator`, a second model with the same variables, if that is given. The deviance is
    always checked too, since it catches a fit that ignores the data.
    """
    simulations = arguments.whole("simulations", simulations, _FEWEST, _MOST)
    n_burnin, seed = arguments.whole("n_burnin", n_burnin, 0), arguments.seed(seed)
    options: dict[str, Any] = {"n_chains": 1, "progress": False, "dialect": dialect}
    template, rng = Model(model, data, seed=seed, sampler=sampler, **options), stream(seed, _PURPOSE)
    graph, given = template.ensemble.compiled.graph, template.data
    observed = _observed(graph)
    names = default_names(graph) if parameters_to_save is None else parameters_to_save
    names = [name for name in arguments.monitors("parameters_to_save", names) if name != DEVIANCE]
    stochastic = {nodes.variable.name for nodes in graph.plates if not nodes.distribution.observable}
    ranks, errors, slow, columns = [], [], 0, list[str]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)  # the template has given them once
        design = _replaced(given, observed, dict.fromkeys(observed, np.nan))
        prior = Model(model if simulator is None else simulator, design, seed=int(rng.integers(2**31)), **options)
        _check_simulates(prior.ensemble.compiled.graph)
        wanted = stochastic | set(observed) | {name.partition("[")[0].strip() for name in names}
        drawn = prior.sample(simulations, sorted(wanted)).sims
        place = {name: k for k, name in enumerate(drawn.names)}
        for k in range(simulations):
            truth = {name: values[k] for name, values in drawn.list.items()}
            simulated = _replaced(given, observed, truth)
            try:
                fitted = template.refit(simulated, seed=int(rng.integers(2**31)))
                complete = template.ensemble.recipe.load(simulated | {name: truth[name] for name in stochastic}).graph
                columns, draws, mixed = _independent_draws(
                    fitted, n_burnin, names + [JAGS_DEVIANCE] * bool(observations(graph))
                )
            except ModelError as error:
                errors.append(error)
                continue
            true = [_deviance(complete, graph) if x == DEVIANCE else drawn.array[k, 0, place[x]] for x in columns]
            ties = np.isclose(draws, true, rtol=1e-10, atol=0)
            ranks.append(((draws < true) & ~ties).sum(axis=0) + rng.integers(ties.sum(axis=0) + 1))
            slow += not mixed
    if len(ranks) < _FEWEST and errors:
        raise ModelError(f"Only {len(ranks)} of {simulations} simulated data sets could be fitted. {errors[0].message}",
                         errors[0].span, "Give priors narrow enough that they simulate plausible data.")  # fmt: skip
    return Calibration(columns, np.array(ranks), errors, slow, seed)


def _observed(graph: Graph) -> Arrays:
    """For each variable, which of its cells are observations of `~` nodes, in column-major order."""
    found: Arrays = {}
    for nodes in graph.plates:
        variable = nodes.variable
        if len(cells := nodes.cells[variable.given[nodes.cells]]):
            found.setdefault(variable.name, np.zeros(variable.size, dtype=bool))[cells] = True
    if not found:
        raise ModelError("There is nothing to calibrate, because the data observe no stochastic node.",
                         hint="Give the observed variables any valid values; they will be replaced.")  # fmt: skip
    return found


def _replaced(data: Arrays, observed: Arrays, values: Mapping[str, Any]) -> Arrays:
    new = dict(data)
    for name in observed.keys() & data.keys():
        flat = np.where(observed[name], np.ravel(values[name], order="F"), data[name].ravel(order="F"))
        new[name] = flat.reshape(data[name].shape, order="F")
    return new


def _check_simulates(graph: Graph) -> None:
    if fixed := graph.with_role(Role.OBSERVED):
        raise ModelError(f"{fixed[0].name(0)} cannot be simulated, because the model's own text gives it a value.",
                         fixed[0].relation.span, "Pass its values as data instead.")  # fmt: skip
    if stuck := [x for x in graph.with_role(Role.SAMPLED) if x.censored or not x.drawable]:
        raise ModelError(f"{stuck[0].name(0)} cannot be simulated, because it is improper or censored by its bounds.",
                         stuck[0].relation.span, "Use proper priors, and dinterval for censoring.")  # fmt: skip


def _deviance(complete: Graph, graph: Graph) -> float:
    """Of the nodes that `graph` observes, from a graph in which every node has its true value."""
    total = 0.0
    for nodes in observations(complete):
        counted = graph.variables[nodes.variable.name].given[nodes.cells].any(axis=1)
        total += evaluate([nodes.log_density()], complete.space.values, nodes.rows)[0][counted].sum()
    return -2 * total


def _independent_draws(model: Model, n_burnin: int, names: list[str]) -> tuple[list[str], np.ndarray, bool]:
    """The columns, `DRAWS` draws of them, and whether thinning made those nearly independent."""
    model.update(n_burnin)
    for thin in _THINS:
        sims = model.sample(DRAWS * _SPACING * thin, names, thin).sims
        if mixed := not (ess(sims.array.transpose(1, 0, 2)) < DRAWS).any():
            break
    return list(sims.names), sims.array[_SPACING - 1 :: _SPACING, 0], mixed
