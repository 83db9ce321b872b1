"""What a distribution expects of an observation: its mean and variance, and the best that it could ever fit it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..expr import Expr, const, exp, expm1, lgamma, log, maximum, where
from ..graph.nodes import Nodes
from ..library import inverse
from ..library.declare import Argument
from ..library.nimble_names import diagonal
from ..library.shapes import beside, places, square
from ..plates.tensor import Tensor
from .intervals import Censored

Pair = tuple[Any, Any]


def _inflation(k: Expr) -> Expr:
    return where(k > 2.0, k / (k - 2.0), math.inf)


def _log_normal(mu: Expr, tau: Expr) -> Pair:
    mean = exp(mu + 0.5 / tau)
    return mean, mean * mean * expm1(1.0 / tau)


def _weibull(v: Expr, rate: Expr) -> Pair:
    first, second = (exp(lgamma(1.0 + k / v) - k * log(rate) / v) for k in (1.0, 2.0))
    return first, second - first * first


def _beta(a: Expr, b: Expr) -> Pair:
    return a / (a + b), a * b / ((a + b) * (a + b) * (a + b + 1.0))


def _beta_binomial(a: Expr, b: Expr, n: Expr) -> Pair:
    mean, variance = _beta(a, b)
    return n * mean, n * (a + b + n) * variance


def _categorical(w: Tensor) -> Pair:
    first, second = ((w * x).sum() / w.sum() for x in (places(w), places(w) * places(w)))
    return first, maximum(second - first * first, 0.0)


def _multinomial(w: Tensor, n: Expr) -> Pair:
    """The counts have a fixed total, so Pearson's statistic divides by their means."""
    mean = w.flattened() * beside(w, n / w.sum())
    return mean, mean


def _dirichlet(alpha: Tensor) -> Pair:
    alpha = alpha.flattened()
    return _beta(alpha, beside(alpha, alpha.sum()) - alpha)  # type: ignore[arg-type]


def _variances(covariance: Tensor) -> Tensor:
    return diagonal(square(covariance))


# From the parameters, in order. Student's t is given its centre, which it has even with no mean.
_MOMENTS: dict[str, Callable[..., Pair]] = {
    "dnorm": lambda mu, tau: (mu, 1.0 / tau),
    "dlnorm": _log_normal,
    "dt": lambda mu, tau, k: (mu, _inflation(k) / tau),
    "dlogis": lambda mu, tau: (mu, math.pi**2 / 3.0 / (tau * tau)),
    "ddexp": lambda mu, tau: (mu, 2.0 / (tau * tau)),
    "dexp": lambda rate: (1.0 / rate, 1.0 / (rate * rate)),
    "dgamma": lambda shape, rate: (shape / rate, shape / (rate * rate)),
    "dweib": _weibull,
    "dbeta": _beta,
    "dbern": lambda p: (p, p * (1.0 - p)),
    "dbin": lambda p, n: (n * p, n * p * (1.0 - p)),
    "dpois": lambda mean: (mean, mean),
    "dnegbin": lambda p, r: (r * (1.0 - p) / p, r * (1.0 - p) / (p * p)),
    "dbetabin": _beta_binomial,
    "dcat": _categorical,
    "dmulti": _multinomial,
    "ddirch": _dirichlet,
    "dmnorm": lambda mu, omega: (mu.flattened(), _variances(inverse(omega))),
    "dmnorm.vcov": lambda mu, sigma: (mu.flattened(), _variances(sigma)),
    "dmt": lambda mu, omega, k: (mu.flattened(), _variances(inverse(omega)) * beside(mu, _inflation(k))),
}

# From the value and the parameters, the parameters that fit that value best. Those of spread stay as they are.
_SATURATED: dict[str, Callable[..., tuple[Argument, ...]]] = {
    **dict.fromkeys(
        ("dnorm", "dt", "dlogis", "ddexp", "dinv.gauss", "dpois", "dmulti", "dmnorm", "dmnorm.vcov", "dmt"),
        lambda y, _, *rest: (y, *rest),
    ),
    "dlnorm": lambda y, _, tau: (log(y), tau),
    "dexp": lambda y, _: (1.0 / y,),
    "dgamma": lambda y, shape, _: (shape, shape / y),
    "dweib": lambda y, v, _: (v, exp(-v * log(y))),
    "dbin": lambda y, _, n: (y / maximum(n, 1.0), n),
    "dnegbin": lambda y, _, r: (r / (r + y), r),
}
_CAN_BE_CERTAIN = ("dbern", "dcat", "dordered.logit", "dordered.probit", "dmstate")


def moments(nodes: Nodes) -> tuple[Expr, Expr] | None:
    """The mean and the variance of every element, if they have a formula."""
    if nodes.bounded or (formula := _MOMENTS.get(nodes.distribution.name)) is None:
        return None
    mean, variance = formula(*nodes.parameters)
    return nodes.elements(mean), nodes.elements(variance)


def saturated(nodes: Nodes, value: Argument = None) -> Expr | None:
    """Each node's log density in the saturated model, which gives it a parameter of its own, if that has a formula."""
    value, name = nodes.value if value is None else value, nodes.distribution.name
    if name in _CAN_BE_CERTAIN:
        return const(0.0)
    if nodes.bounded or name not in _SATURATED:
        return None
    return replace(nodes, parameters=_SATURATED[name](value, *nodes.parameters)).log_density(value)


def saturated_interval(censored: Censored) -> Expr:
    """An interval that is open at one end can be made certain. Any other gives NaN."""
    (least, most), (lower, upper) = censored.uncensored.ends(), censored.ends
    return where((lower <= least) | (upper >= most), 0.0, math.nan)
