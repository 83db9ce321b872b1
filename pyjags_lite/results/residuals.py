"""Randomised quantile residuals (Dunn and Smyth 1996), which are standard normal under any model that fits."""

from __future__ import annotations

import zlib

import numpy as np

from ..scoring.scores import Tails


def quantile_residuals(tails: Tails, seed: int, name: str) -> np.ndarray:
    """The normal score of each observation's place in its posterior predictive distribution.

    A count or a censored value covers a range of places, and gets one of them at random.
    """
    from scipy.special import ndtri

    share = np.random.default_rng([seed, zlib.crc32(name.encode())]).random(np.shape(tails.at))
    below, above = tails.below + share * tails.at, tails.above + (1 - share) * tails.at
    # From the smaller tail, which keeps its digits.
    return np.where(below < above, 1, -1) * ndtri(np.maximum(np.minimum(below, above), np.finfo(float).tiny))
