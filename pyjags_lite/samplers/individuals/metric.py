"""A metric with a dense block for each piece, and one for the shared parameters."""

from __future__ import annotations

import numpy as np

from ...native.driver import Floats, Integers
from ...plates.tables import groups, starts_of

_RIDGE = 1e-9  # which keeps a direction's scale moderate where neither the draws nor the gradients vary
_DRAWS_A_COORDINATE = 3  # for a block to be dense


def _power(matrices: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(
        (vectors * np.maximum(values, 1e-16 * values[:, -1:])[:, None] ** power) @ vectors.transpose(0, 2, 1)
    )


def _roots(draws: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """For each block, a root of the geometric mean of the draws' covariance and the inverse of the gradients'.

    Both are shaped (blocks, draws, coordinates). A block that has hardly moved gets NaN.
    """
    size, moves = draws.shape[2], np.diff(draws, axis=1).any(axis=2).sum(axis=1)
    x, g = (each - each.mean(axis=1, keepdims=True) for each in (draws, gradients))
    spread, steepness = x.std(axis=1), g.std(axis=1)
    usable = (moves > 2) & ((spread > 0) & np.isfinite(spread + steepness)).all(axis=1)
    steepness = np.where(steepness > 0, steepness, spread / np.maximum(spread, 1e-3) ** 2)  # where the density is flat
    dense = (usable & (moves >= _DRAWS_A_COORDINATE * size))[:, None, None]
    of_x, of_g = (
        np.where(dense, y.transpose(0, 2, 1) @ y / y.shape[1], np.eye(size)) + _RIDGE * np.eye(size)
        for y in (x / spread[:, None], g / steepness[:, None])
    )
    # In units of each coordinate's own scale, the draws and the gradients are equally spread.
    width = np.where(usable[:, None], np.sqrt(spread * steepness), 1.0)
    width /= width.max(axis=1, keepdims=True)
    of_x, of_g = (each * width[:, None] * width[:, :, None] for each in (of_x, of_g))
    half = _power(of_g, 0.5)
    roots = _power(of_g, -0.5) @ _power(half @ of_x @ half, 0.25)
    return np.where(usable[:, None], np.sqrt(spread / steepness), np.nan)[:, :, None] * roots


class BlockMetric:
    """In `order`, the coordinates of a block are neighbours from its `first`. Its root is by rows from its `corner`."""

    def __init__(self, block: np.ndarray) -> None:
        self.order = np.argsort(block, kind="stable")
        self.sizes: Integers = np.bincount(block)
        self.first: Integers = starts_of(self.sizes)
        self.corner: Integers = starts_of(self.sizes**2)
        self.roots: Floats = np.zeros(int(np.square(self.sizes).sum()))
        self.arrays = {"roots": self.roots}
        # For the blocks of each size: their coordinates, and the places of their roots.
        self._alike = [
            (
                self.order[self.first[some, None] + np.arange(size)],
                self.corner[some, None, None] + np.arange(size * size).reshape(size, size),
            )
            for some in groups(self.sizes)
            if (size := self.sizes[some[0]])
        ]
        self._scale_by(1e-3)  # too small is safe, and soon mended

    def _scale_by(self, scale: float) -> None:
        for _, places in self._alike:
            self.roots[places] = scale * np.eye(places.shape[1])

    def fit(self, points: np.ndarray, gradients: np.ndarray, local: bool = False) -> float | None:
        for coordinates, places in self._alike:
            with np.errstate(all="ignore"):
                roots = _roots(*(x[:, coordinates].transpose(1, 0, 2) for x in (points, gradients)))
            fitted = np.isfinite(roots).all(axis=(1, 2))
            self.roots[places[fitted]] = roots[fitted]
        return 1.0

    def nearby(self, rng: np.random.Generator) -> np.ndarray:
        steps = 1e-3 * rng.standard_normal((12 + _DRAWS_A_COORDINATE * self.sizes.max(), len(self.order)))
        for coordinates, places in self._alike:
            steps[:, coordinates] = np.einsum("bij,nbj->nbi", self.roots[places], steps[:, coordinates])
        return steps

    def reset(self, point: np.ndarray) -> None:
        self._scale_by(0.1)
