"""`exp` and `log` for vectors, where the C library has only one lane. Each is good to about 1e-15, relative."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .builder import Operand, Value, cast, select
from .external import libm

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS, _ONE_BITS, _TWO_TO_52_BITS = 0x3FE6A09E667F3BCD, 0x3FF0000000000000, 0x4330000000000000


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Lowest power first. Even and odd powers form two chains, which halves the wait for the result."""
    square = x * x

    def horner(terms: Sequence[Operand]) -> Operand:
        total = terms[-1]
        for term in reversed(terms[:-1]):
            total = square * total + term
        return total

    return x * horner(coefficients[1::2]) + horner(coefficients[::2])


def exp(x: Operand) -> Value:
    x = cast(x, "f")
    if x.lanes == 1:
        return libm("exp", x)
    shifted = x * (1 / math.log(2)) + _ROUNDER
    n = shifted - _ROUNDER
    rest = x - n * _LOG_2_HIGH - n * _LOG_2_LOW
    # 2**(n - 1) times twice the series, because 2**n itself overflows just before exp does.
    power = ((shifted.reinterpret("i") + 1022) << 52).reinterpret("f")
    result = power * polynomial(rest, [2 / math.factorial(k) for k in range(13)])
    return select(x < -707.0, 0.0, select(x > 709.782712893384, math.inf, result))


def _twice_arctanh(s: Value) -> Value:
    """log((1 + s) / (1 - s)) for |s| < 0.172."""
    return s * polynomial(s * s, [2 / (2 * k + 1) for k in range(10)])


def log(x: Operand) -> Value:
    x = cast(x, "f")
    if x.lanes == 1:
        return libm("log", x)
    subnormal = x < 2.3e-308
    bits = select(subnormal, x * 2.0**54, x).reinterpret("i") + (_ONE_BITS - _SQRT_HALF_BITS)
    mantissa = ((bits & (2**52 - 1)) + _SQRT_HALF_BITS).reinterpret("f")
    exponent = ((bits >> 52) | _TWO_TO_52_BITS).reinterpret("f") - select(subnormal, 2.0**52 + 1077, 2.0**52 + 1023)
    result = exponent * math.log(2) + _twice_arctanh((mantissa - 1.0) / (mantissa + 1.0))
    return select(x > 0.0, select(x < math.inf, result, x), select(x == 0.0, -math.inf, math.nan))


def log1p_unit(x: Value) -> Value:
    """log(1 + x) for x from 0 to 1."""
    high = select(x > math.sqrt(2) - 1, 1.0, 0.0)
    return high * math.log(2) + _twice_arctanh((x - high) / (x + 2.0 + high))
