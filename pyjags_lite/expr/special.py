"""SciPy's special functions, without importing them for the few that most fits need.

That import takes as long as a small model's sampling. A few numbers go through Python's own functions in less time.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from statistics import NormalDist
from typing import Any

import numpy as np
import scipy  # its subpackages load when first used

FEW = 50_000  # numbers, which Python takes a few milliseconds over
_ROOT_HALF, _ndtri = math.sqrt(0.5), NormalDist().inv_cdf


def _ndtr(x: float) -> float:
    return 0.5 * math.erfc(-x * _ROOT_HALF)


def _erfcx(x: float) -> float:
    """exp(x^2) erfc(x), by Laplace's continued fraction once the product would lose digits."""
    if x < 2:
        return math.exp(x * x) * math.erfc(x)
    fraction = x
    for k in range(80, 0, -1):
        fraction = x + k / 2 / fraction
    return 1 / (math.sqrt(math.pi) * fraction)


# By SciPy's name, a function of one number, and the least argument that it is good for.
SHORTCUTS: dict[str, tuple[Callable[[float], float], float]] = {
    "gammaln": (lambda x: math.inf if x <= 0 and x.is_integer() else math.lgamma(x), -sys.float_info.max),
    "ndtr": (_ndtr, -math.inf),
    "log_ndtr": (lambda x: math.log(_ndtr(x)) if x < 0 else math.log1p(-_ndtr(-x)), -37.0),
    "ndtri": (_ndtri, 0.0),
    "ndtri_exp": (lambda x: _ndtri(math.exp(x)) if x < math.log(0.5) else -_ndtri(-math.expm1(x)), -700.0),
    "erfcx": (_erfcx, 0.0),
}


def function(name: str) -> Callable[..., Any]:
    """The function of `scipy.special` that has this name."""

    def apply(x: Any, *others: Any) -> Any:
        if name in SHORTCUTS and np.size(x) <= FEW:
            (of_one, least), x = SHORTCUTS[name], np.asarray(x, dtype=float)
            with suppress(ValueError, OverflowError):  # where SciPy gives an infinity or NaN
                if not (x < least).any():
                    return np.fromiter(map(of_one, x.ravel().tolist()), float, x.size).reshape(x.shape)[()]
        return getattr(scipy.special, name)(x, *others)

    return apply


erfcx, gammaln, log_ndtr, ndtr, ndtri, psi = map(function, ["erfcx", "gammaln", "log_ndtr", "ndtr", "ndtri", "psi"])


def expit(x: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1.0 / (1.0 + np.exp(-x))


def xlogy(x: Any, y: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(x == 0, 0.0, x * np.log(y))
