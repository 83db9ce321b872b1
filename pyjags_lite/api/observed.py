"""One observed variable beside what each draw of a run expects of it, for checks of fit and for residuals."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..engine import pointwise
from ..engine.pointwise import Formula
from ..engine.recipe import Purpose, stream
from ..errors import ModelError, did_you_mean
from ..expr import Expr, const, exp, floor, where
from ..graph.nodes import Nodes
from ..library import truncation
from ..library.tails import log_above, log_below
from ..results.selection import listed
from ..scoring import expectations
from ..scoring.observations import censoring, guarded
from ..scoring.scores import Tails

if TYPE_CHECKING:
    from .run import CompletedRun

# A few hundred draws fix a residual to two decimals, and tail areas are costly. So large data get no more than that.
FEWEST_DRAWS, _THINNED_CELLS = 300, 3_000_000
_QUADRATURE_POINTS = 16
_MOST_VALUES, _NEGLIGIBLE = 2000, 1e-9  # of a count whose mean is found by summing, and the probability left over
_CHEAP_RUN = 1e8  # cycles, were each iteration to evaluate the density once

Given = Callable[[Formula], np.ndarray]  # some draws of a formula's unknowns, a row a draw
Moments = Callable[[Given], tuple[np.ndarray, ...]]


class ObservedVariable:
    """The `Observed` of a run that the engine made. Its columns are the `cells` of the observed nodes, in order."""

    def __init__(self, run: CompletedRun, name: str) -> None:
        self._run, self._compiled, self.name = run, run.compiled, name
        plates, censored = pointwise.observed_plates(run.compiled), censoring(run.compiled.graph).censored
        self._plates, self._censored = plates.get(name, []), [x for x in censored if x.nodes.variable.name == name]
        if run.model.ensemble.recipe.prior_only:
            hint = "Check a prior with a statistic of the data, or fit the model to them."
            raise ModelError(f"{name} cannot be checked, because this run is from the prior alone.", hint=hint)
        if not self._plates and not self._censored:
            known = sorted({*plates, *(x.nodes.variable.name for x in censored)})
            hint = did_you_mean(name, known) or f"This model observes: {listed(known) or 'nothing'}."
            raise ModelError(f"{name} is not an observed variable.", hint=hint)
        if not run.rows:
            raise ModelError("This fit has no draws.")
        variable = run.compiled.graph.variables[name]
        self.shape = () if variable.scalar else variable.shape
        self.cells = np.sort(np.concatenate([np.zeros(0, dtype=np.int64), *(x.cells.ravel() for x in self._plates)]))
        values = np.full(variable.size, np.nan) if variable.data is None else variable.data
        self.data = np.where(variable.given, values, np.nan)[self.cells]
        self.counts = all(x.distribution.support.whole for x in self._plates)
        self.censored = bool(self._censored) or name in run.scoring.left_out

    @property
    def at_hand(self) -> bool:
        run, graph, posterior = self._run, self._compiled.graph, self._compiled.posterior.natural
        with self._compiled.lock:
            if posterior.cost * sum(end.iteration for end in run.ends) < _CHEAP_RUN:
                return True
            plates = [*self._plates, *(x.nodes for x in self._censored)]
            needed = posterior.ancestors(*(touched for nodes in plates for touched in nodes.reads))
            for saved in (x for x in run.record.variables if x.name in graph.variables):
                if (variable := graph.variables[saved.name]).placed:
                    needed[variable.addresses[saved.cells]] = False
            return not needed[posterior.unknowns].any()

    def _columns(self, nodes: Nodes) -> np.ndarray:
        return np.searchsorted(self.cells, nodes.cells.ravel())

    def _draws(self, formulas: Sequence[Formula], thinned: bool) -> Iterator[tuple[Given, np.random.Generator]]:
        """A block of each chain in turn, with the generator that makes that chain's replicates."""
        run, needed = self._run, np.unique(np.concatenate([x.unknowns for x in formulas]))
        width = len(self.cells) + sum(x.nodes.rows for x in self._censored)
        step = max(1, len(run.ends) * run.rows // max(FEWEST_DRAWS, _THINNED_CELLS // width)) if thinned else 1
        key = zlib.crc32(self.name.encode())
        streams = [stream(run.seed, Purpose.REPLICATES, key, k, run.n_burnin) for k in range(len(run.ends))]
        done = 0
        for block in run.unknowns(needed, 3 * width // step):
            kept, done = block[:, -done % step :: step], done + block.shape[1]
            for rows, rng in zip(kept, streams, strict=True):
                if len(rows):
                    yield (lambda formula, rows=rows: rows[:, np.searchsorted(needed, formula.unknowns)]), rng  # type: ignore[misc]

    def _in_order(self, blocks: list[np.ndarray]) -> np.ndarray:
        chains = len(self._run.ends)
        return np.concatenate([block for chain in range(chains) for block in blocks[chain::chains]])

    @cached_property
    def _replicates(self) -> Formula:
        return pointwise.replicates(self._compiled, [self.name])

    # Discrepancies

    def compared(self, measure: Callable[..., np.ndarray], variance: bool, thinned: bool) -> np.ndarray:
        draw, found = self._replicates, []
        formulas, moments = zip(*(self._moments(nodes, 1 + variance) for nodes in self._plates), strict=True)
        order = np.argsort(np.concatenate([x.cells.ravel() for x in self._plates]))
        in_order = bool((np.diff(order) > 0).all()) and len(moments) == 1
        for given, rng in self._draws([draw, *formulas], thinned):
            parts = [each(given) for each in moments]
            expected = parts[0] if in_order else [np.hstack(x)[:, order] for x in zip(*parts, strict=True)]
            found.append(measure(draw(given(draw), rng), *expected))
        return self._in_order(found)

    def _moments(self, nodes: Nodes, count: int) -> tuple[Formula, Moments]:
        """The means, and then the variances if `count` is 2."""
        with self._compiled.lock:
            if exact := expectations.moments(nodes):
                formula = pointwise.expressions(self._compiled, [(x, nodes.cells.size) for x in exact[:count]])
                return formula, lambda given: tuple(np.hsplit(formula(given(formula)), count))
            whole = nodes.distribution.support.whole
            if nodes.shape is not None or not (whole or truncation.can_truncate(nodes.distribution)):
                message = f"The expected value of {self.name} has no formula under {nodes.distribution.name}."
                raise ModelError(message, nodes.relation.span, 'Use the discrepancy "deviance".')
            place = self._compiled.space.allocate(1)
            point = self._compiled.space.load(place)
            if whole:
                value = nodes.ends()[0] + point
                outputs = [value, exp(guarded(nodes.log_density(value), nodes.rules(value)))]
            else:
                bounds = nodes.lower, nodes.upper
                outputs = [truncation.value_between(nodes.distribution, nodes.parameters, *bounds, lambda: point)]
            formula = pointwise.expressions(self._compiled, [(x, nodes.rows) for x in outputs], place)
        return formula, lambda given: _integrated(nodes, formula, given(formula))[:count]

    def deviances(self, thinned: bool) -> tuple[np.ndarray, bool]:
        draw, space = self._replicates, self._compiled.space
        with self._compiled.lock:
            copies = space.allocate(len(self.cells))
            sides = [[x.value, x.shaped(space.load(copies[self._columns(x)]))] for x in self._plates]
            pairs = [(x, values[side]) for side in (0, 1) for x, values in zip(self._plates, sides, strict=True)]
            bests = [expectations.saturated(nodes, value) for nodes, value in pairs]
            residual = all(x is not None for x in bests)
            terms = [
                (2.0 * (const(best if residual else 0.0) - nodes.log_density(value)), nodes.rows)
                for (nodes, value), best in zip(pairs, bests, strict=True)
            ]
            score = pointwise.expressions(self._compiled, terms, copies)
        found = []
        for given, rng in self._draws([draw, score], thinned):
            values = score(np.hstack([given(score), draw(given(draw), rng)]))
            found.append(np.column_stack([x.sum(axis=1) for x in np.hsplit(values, 2)]))
        return self._in_order(found), residual

    # Residuals

    def tails(self) -> Tails:
        """By the distribution function. Where there is none, by the ranks of the data among their replicates."""
        with self._compiled.lock:
            scalars = [x for x in self._plates if x.shape is None and truncation.can_truncate(x.distribution)]
            areas = [(x, _areas(x, x.value, x.value, _probability(x))) for x in scalars]
            areas += [(x.nodes, _areas(x.nodes, *x.ends, exp(x.log_probability))) for x in self._censored]
            means = [(x, pair[0]) for x in self._plates if (pair := expectations.moments(x))]
            means += [(x.nodes, pair[0]) for x in self._censored if (pair := expectations.moments(x.uncensored))]
            outputs = [(own[k], x.rows) for k in range(3) for x, own in areas] + [(m, x.cells.size) for x, m in means]
            formula = pointwise.expressions(self._compiled, outputs)
        drawn = len(scalars) < len(self._plates) or not {x for x, _ in means} >= set(self._plates)
        count, totals, tallies = 0, np.zeros(len(formula.monitor.addresses)), np.zeros((4, len(self.cells)))
        for given, rng in self._draws([formula, self._replicates] if drawn else [formula], thinned=True):
            values = formula(given(formula))
            count, totals = count + len(values), totals + values.sum(axis=0)
            if drawn:
                values = self._replicates(given(self._replicates), rng)
                tallies += [
                    x.sum(axis=0) for x in (values < self.data, values == self.data, values > self.data, values)
                ]

        found = np.full((4, math.prod(self.shape)), np.nan)
        if drawn:
            tallies[1] += 1  # the observation ties with itself
            found[:, self.cells] = np.where(np.isnan(self.data), np.nan, tallies / np.c_[[count + 1] * 3 + [count]])
        places = [(k, x.cells[:, 0]) for k in range(3) for x, _ in areas] + [(3, x.cells.ravel()) for x, _ in means]
        for (row, cells), sums in zip(places, np.split(totals, np.cumsum([len(x) for _, x in places])), strict=False):
            found[row, cells] = np.where(np.isin(cells, self.cells[np.isnan(self.data)]), np.nan, sums / count)
        return Tails(*(x.reshape(self.shape, order="F") for x in found))


def _probability(nodes: Nodes) -> Expr:
    return exp(nodes.log_density()) if nodes.distribution.support.whole else const(0.0)


def _areas(nodes: Nodes, lower: Expr, upper: Expr, inside: Expr) -> list[Expr]:
    """The probabilities of lying below some limits, `inside` them, and above them, within any truncation."""
    law, parameters = nodes.distribution, nodes.parameters
    before, after = (-floor(-lower) - 1.0, floor(upper)) if law.support.whole else (lower, upper)
    if not nodes.normalised:
        return [exp(log_below(law, before, *parameters)), inside, exp(log_above(law, after, *parameters))]
    total = truncation.log_mass(law, parameters, nodes.lower, nodes.upper)
    below, above = (
        where(low <= high, exp(truncation.log_mass(law, parameters, low, high) - total), 0.0)
        for low, high in ((nodes.ends()[0], before), (after + float(law.support.whole), nodes.ends()[1]))
    )
    return [below, inside, above]


def _integrated(nodes: Nodes, formula: Formula, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance: of a count by summing over its values, and else by quadrature over its quantiles."""
    from scipy.special import ndtr

    def at(point: float) -> np.ndarray:
        return formula(np.column_stack([given, np.full(len(given), point)]))

    sums = np.zeros((3, len(given), nodes.rows))
    if nodes.distribution.support.whole:
        for step in range(_MOST_VALUES):
            value, weight = np.hsplit(at(step), 2)
            sums += [weight, weight * value, weight * value * value]
            if not (sums[0] < 1 - _NEGLIGIBLE).any():
                break
        else:
            message = f"The expected value of {nodes.variable.name} has no formula, and it has too many values to sum."
            raise ModelError(message, nodes.relation.span, 'Use the discrepancy "deviance".')
    else:
        for score, share in zip(*np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS), strict=True):
            value = at(ndtr(score))
            sums += share * np.array([np.ones_like(value), value, value * value])
    mean = sums[1] / sums[0]
    return mean, np.maximum(sums[2] / sums[0] - mean * mean, 0)
