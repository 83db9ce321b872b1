"""The joint density of a model's data and unknowns, with every constant, and coordinates in which it is near normal."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..graph.build import Graph
from ..graph.nodes import Role
from ..kernels.emit import Kernel
from ..native.cells import RowByRow
from ..plates.steps import Stage
from ..posterior.coordinates import Coordinates
from ..posterior.density import Posterior, unknowns_of, without
from ..scoring.factors import FactorGraph, factors_of
from ..scoring.observations import censoring
from ..scoring.summation import Summation

_NONE = np.zeros(0, dtype=np.int64)
_MOST_BINS = 24
# The information in an effect's children, as a multiple of its prior's precision, is chosen from among these.
_INFORMATION, _FITTING_DRAWS = np.append(0, 2.0 ** np.arange(-3, 9)), 400


class Joint:
    """Call it on rows of values of the `unknowns`: the `continuous` plates' and then the `discrete` ones.

    The variables in `states` are summed out, which may raise `CannotSum`, and so are censored values with no children.
    """

    def __init__(self, graph: Graph, states: Sequence[str]) -> None:
        self.space, self.posterior = graph.space, Posterior(graph)
        gone = [x.nodes.addresses for x in censoring(graph).censored if x.childless]
        self._summation = Summation(FactorGraph(graph, list(states), joint=True)) if states else None
        self.summed = unknowns_of(x for x in graph.with_role(Role.SAMPLED) if x.variable.name in states)
        plates = without(graph.with_role(Role.SAMPLED), self.space.marks(self.summed, *gone))
        self.continuous = [x for x in plates if not x.distribution.support.whole]
        self.discrete = unknowns_of(x for x in plates if x.distribution.support.whole)
        self.unknowns = np.concatenate([unknowns_of(self.continuous), self.discrete])
        if self._summation is None:
            fuser = self.posterior.fuser
            terms = fuser.terms([Stage.summing(x.nodes.rows, x.value) for x in factors_of(graph)])
            self._kernel = Kernel(fuser.arrange([], [term.stage for term in terms]))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        # The code takes the unknowns' ranges for granted.
        inside = ((values >= self.space.lower[self.unknowns]) & (values <= self.space.upper[self.unknowns])).all(axis=1)
        found, values = np.full(len(values), -np.inf), values[inside]
        if len(values) and self._summation:
            order = np.argsort(self.unknowns)
            columns = order[np.searchsorted(self.unknowns, self._summation.inputs, sorter=order)]
            found[inside] = self._summation(values[:, columns]).sum(axis=1)
        elif len(values):
            found[inside] = RowByRow([self._kernel.call], self.unknowns, _NONE)(values, self.space.state())[0]
        return np.where(found < np.inf, found, -np.inf)


class Chart:
    """Free coordinates for a joint density's unknowns, shaped by draws of them. The first few are `shared`.

    Continuous unknowns have the samplers' coordinates. A discrete one is spread evenly over the unit around its value,
    and then mapped to a normal score through its histogram.
    """

    def __init__(self, joint: Joint, fitting: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> None:
        self._joint, self._split = joint, len(joint.unknowns) - len(joint.discrete)
        coordinates = Coordinates(joint.posterior, joint.continuous, joint.summed)
        transform = coordinates.transform
        self.shared, self._size = transform.shared, transform.size
        self._free = transform.free[: transform.size]
        # The samplers' Jacobian of a Cholesky factor leaves out a 2 for each row of the matrix.
        matrices = [x for x in joint.continuous if x.distribution.support.structure == "positive definite"]
        self._constant = math.log(2) * sum(x.rows * math.isqrt(x.addresses.shape[1]) for x in matrices)
        self._unconstrain, self._constrain = coordinates.unconstrain, coordinates.constrain
        self._jacobian, self._state = Kernel(coordinates.density([])), joint.space.state()
        effects, some = transform.effects, fitting[:: -(-len(fitting) // _FITTING_DRAWS)]
        if len(effects.value):
            cells = np.concatenate([effects.value, effects.gap, effects.precision])
            found = np.hsplit(self._run(self._unconstrain, joint.unknowns, some, cells)[1], 3)
            self._state[effects.information], self._state[effects.score] = _standardising(*found)
        ranges = zip(joint.space.lower[joint.discrete], joint.space.upper[joint.discrete], strict=True)
        self._histograms = [
            _histogram(fitting[:, k], lowest[k], highest[k], *ends) for k, ends in enumerate(ranges, self._split)
        ]

    def _run(
        self, kernel: Kernel, inputs: np.ndarray, given: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return RowByRow([kernel.call], inputs, outputs)(given, self._state)

    def coordinates(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.special import ndtri

        spread = values[:, self._split :] + rng.uniform(-0.5, 0.5, (len(values), len(self._histograms)))
        scores = [ndtri(np.interp(x, *histogram)) for x, histogram in zip(spread.T, self._histograms, strict=True)]
        return np.column_stack([self._run(self._unconstrain, self._joint.unknowns, values, self._free)[1], *scores])

    def values(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The unknowns, and the log of the Jacobian."""
        from scipy.special import ndtr

        given, jacobian = coordinates.copy(), np.full(len(coordinates), self._constant)
        for score, (edges, shares) in zip(given.T[self._size :], self._histograms, strict=True):
            heights = np.diff(shares) / np.diff(edges)
            jacobian -= np.log(heights[np.searchsorted(shares[1:-1], ndtr(score))] * math.sqrt(2 * math.pi))
            jacobian -= 0.5 * score * score
            score[:] = np.clip(np.round(np.interp(ndtr(score), shares, edges)), edges[0] + 0.5, edges[-1] - 0.5)
        inputs = np.concatenate([self._free, self._joint.discrete])
        jacobian += self._run(self._jacobian, inputs, given, _NONE)[0]
        values = self._run(self._constrain, inputs, given, self._joint.unknowns)[1]
        return values, np.where(jacobian < np.inf, jacobian, -np.inf)


def _standardising(value: np.ndarray, gap: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The information and the score under which draws of effects are likeliest, as `posterior.transforms` uses them."""
    best, found = np.full(value.shape[1], -np.inf), np.zeros((2, value.shape[1]))
    usual, pull = np.median(precision, axis=0), precision * (value - gap)
    with np.errstate(all="ignore"):
        for information in np.outer(_INFORMATION, usual):
            variance = 1 / (precision + information)
            error = value - pull * variance
            score = error.sum(axis=0) / variance.sum(axis=0)
            fit = -(np.log(variance) + (error - score * variance) ** 2 / variance).sum(axis=0)
            found, best = np.where(fit > best, [information, score], found), np.fmax(fit, best)
    return found[0], found[1]


def _histogram(draws: np.ndarray, low: float, high: float, least: float, most: float) -> tuple[np.ndarray, np.ndarray]:
    """Edges halfway between whole numbers, which reach well beyond the values seen, and the share below each."""
    reach = high - low + 1
    inner = np.quantile(draws, np.linspace(0, 1, _MOST_BINS), method="nearest")
    ends = [max(low - reach, least) - 0.5, min(high + reach, most) + 0.5]
    edges = np.unique(np.concatenate([inner - 0.5, inner + 0.5 if reach <= _MOST_BINS else inner[-1:] + 0.5, ends]))
    counts = np.histogram(draws, edges)[0] + 1.0
    return edges, np.append(0, np.cumsum(counts)) / counts.sum()
