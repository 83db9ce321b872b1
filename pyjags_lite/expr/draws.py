"""Random primitives. Each call is a new draw, and invalid parameters give NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..native import external
from ..native.builder import Value, Variable, cast, when
from .node import HUGE, TINY
from .primitives import Operation, primitive

LARGEST_COUNT = 1e18


def _draw(name: str, numpy: Operation, native: Operation, valid: Operation, **parts: Any) -> Operation:
    """`valid` serves both NumPy and machine code. NumPy's samplers raise or never return on what it refuses."""

    def with_numpy(rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *parameters, rows = arguments
        ok = np.broadcast_to(valid(*parameters), rows)
        return np.where(ok, numpy(rng, *(np.where(ok, x, 1.0) for x in parameters), rows), np.nan)

    def lower(*arguments: Value) -> Value:
        parameters, result = [cast(x, "f") for x in arguments], Variable(math.nan)
        with when(valid(*parameters)):
            result.value = native(*parameters)
        return result.value

    return primitive(name, with_numpy, lower, random=True, **parts)


random_uniform = _draw(
    "random_uniform",
    lambda rng, n: rng.random(n) + 2.0**-55,
    lambda: external.uniform() + 2.0**-55,
    lambda: True,
    interval=lambda: (TINY, 1.0),
    cost=40,
)
"""Strictly between 0 and 1."""
random_normal = _draw(
    "random_normal",
    lambda rng, n: rng.standard_normal(n),
    lambda: external.random("standard_normal"),
    lambda: True,
    interval=lambda: (-HUGE, HUGE),
    cost=60,
)
random_exponential = _draw(
    "random_exponential",
    lambda rng, n: rng.standard_exponential(n),
    lambda: external.random("standard_exponential"),
    lambda: True,
    interval=lambda: (0.0, HUGE),
    cost=60,
)
random_gamma = _draw(
    "random_gamma",
    lambda rng, shape, n: rng.standard_gamma(shape, n),
    lambda shape: external.random("standard_gamma", shape),
    lambda shape: (shape >= 0.0) & (shape <= HUGE),
    cost=200,
)
"""With the given shape and rate 1."""
random_beta = _draw(
    "random_beta",
    lambda rng, a, b, n: rng.beta(a, b, n),
    lambda a, b: external.random("beta", a, b),
    lambda a, b: (a > 0.0) & (b > 0.0) & (a + b <= HUGE),
    cost=450,
)
random_poisson = _draw(
    "random_poisson",
    lambda rng, rate, n: rng.poisson(rate, n),
    lambda rate: external.random("poisson", rate, result="i"),
    lambda rate: (rate >= 0.0) & (rate <= LARGEST_COUNT),
    whole=lambda _: True,
    cost=400,
)
random_binomial = _draw(
    "random_binomial",
    lambda rng, p, size, n: rng.binomial(size.astype(np.int64), p, n),
    external.binomial,
    lambda p, size: (p >= 0.0) & (p <= 1.0) & (size >= 0.0) & (size <= LARGEST_COUNT),
    whole=lambda *_: True,
    cost=500,
)
"""Of a probability and a size."""
