"""Scalar distributions that choose among a few alternatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..expr import Expr, const, equal, exp, floor, log, maximum, minimum, random_normal, random_uniform, sqrt, where
from ..plates.tensor import Tensor
from .continuous import LOGISTIC, NORMAL, normal
from .declare import MATRIX, NON_NEGATIVE, POSITIVE, VECTOR, Domain, Formula, Rule, distribution
from .matrices import mexp
from .nimble import renamed
from .shapes import beside, increasing, places, same_length, square, vector
from .special import log1mexp
from .tails import Tails
from .truncation import log_mass, value_between
from .weights import ROUNDING, category

WEIGHTS = replace(NON_NEGATIVE, rank=1, also=lambda w: [(w.sum() > 0.0, "must not all be 0")])
CELLS = replace(WEIGHTS, lower=-ROUNDING)
POSITIVE_VECTOR = replace(POSITIVE, rank=1)
CUT_POINTS = replace(VECTOR, also=lambda cut: [(increasing(vector(cut, "cut")), "must be strictly increasing")])


def _categories(words: str, count: Formula) -> Domain:
    return Domain(f"a whole number from 1 to {words}", 1.0, count, whole=True)


def _within(low: Expr, high: Expr, w: Tensor) -> Tensor:
    return w * ((places(w) > low) & (places(w) <= high))


@distribution(
    "dcat",
    support=_categories("the number of weights", lambda w: w.length),
    w=CELLS,
    typical=lambda w: category(w, const(0.5)),
    draw=lambda w: category(w, random_uniform()),
    tails=Tails(
        lambda x, w: log((w * (places(w) <= x)).sum()) - log(w.sum()),
        lambda x, w: log((w * (places(w) > x)).sum()) - log(w.sum()),
        between=lambda uniform, low, high, w: category(_within(low, high, w), uniform()),
        mass=lambda low, high, w: log(_within(low, high, w).sum()) - log(w.sum()),
    ),
    keywords=renamed(prob="w"),
)
def categorical(x: Expr, w: Tensor) -> Expr:
    """Categorical: `x` with probability `w[x] / sum(w)`."""
    return log(w.element(x - 1.0)) - log(w.sum())


def _ordered(link: str, noise: Tails, draw_noise: Callable[[], Expr]) -> None:
    def log_density(x: Expr, mu: Expr, cut: Tensor) -> Expr:
        last = cut.length
        a, b = cut.element(maximum(x - 2.0, 0.0)) - mu, cut.element(minimum(x, last) - 1.0) - mu
        # Work in the nearer tail, where the areas keep their digits.
        upper = (x > last) | ((x > 1.0) & (a + b > 0.0))
        whole, part = noise.below(where(upper, -a, b)), noise.below(where(upper, -b, a))
        return whole + log1mexp(where((x > 1.0) & (x <= last), part - whole, -math.inf))

    log_density.__doc__ = f"Ordered categories, in which `{link}(P(x <= j))` is `cut[j] - mu`."
    distribution(
        f"dordered.{link}",
        support=_categories("length(cut) + 1", lambda _, cut: cut.length + 1.0),
        cut=CUT_POINTS,
        typical=lambda mu, cut: (cut < mu).sum() + 1.0,
        draw=lambda mu, cut: (cut < beside(cut, mu + draw_noise())).sum() + 1.0,
    )(log_density)


_ordered("logit", LOGISTIC, LOGISTIC.draw)
_ordered("probit", NORMAL, random_normal)


def _intensity_rules(q: Tensor) -> list[Rule]:
    q = square(q, "Q")
    n = q.shape[0]
    ones = q.literal(np.ones((n, 1)))
    return [
        ((q >= 0.0) | q.literal(np.eye(n)), "must be 0 or more off the diagonal"),
        (abs(q.matmul(ones)) <= 1e-6 * abs(q).matmul(ones), "must have rows that sum to 0"),
    ]


def _states(q: Tensor) -> float:
    return square(q, "Q").shape[0]


def _next_state(share: Expr, s: Expr, t: Expr, q: Tensor) -> Expr:
    n = int(_states(q))
    from_s = equal(q.literal(np.tile(np.arange(1, n + 1)[:, None], n)), s)
    return floor((category(maximum(mexp(q * t), 0.0) * from_s, share) - 0.5) / n) + 1.0


@distribution(
    "dmstate",
    support=_categories("the number of states", lambda s, t, q: _states(q)),
    s=Domain("a whole number, 1 or more", 1.0, whole=True),
    t=NON_NEGATIVE,
    Q=replace(MATRIX, also=_intensity_rules),
    relations=lambda s, t, q: [(s <= _states(q), "s must be at most the number of states")],
    typical=lambda *parameters: _next_state(const(0.5), *parameters),
    draw=lambda *parameters: _next_state(random_uniform(), *parameters),
)
def multistate(x: Expr, s: Expr, t: Expr, Q: Tensor) -> Expr:
    """The state, a time `t` after state `s`, of a Markov process with intensity matrix `Q`."""
    return log(maximum(mexp(Q * t).element(s - 1.0 + (x - 1.0) * _states(Q)), 0.0))


def _mixed(component: Formula) -> Formula:
    def log_mixture(x: Expr, mu: Tensor, tau: Tensor, w: Tensor) -> Expr:
        return (log(w) + w.map(component, x, mu, tau)).reduce("logaddexp") - log(w.sum())

    return log_mixture


def _component_masses(low: Expr, high: Expr, mu: Tensor, tau: Tensor, w: Tensor) -> Tensor:
    return log(w) + w.map(lambda m, t, *ends: log_mass(normal, (m, t), *ends), mu, tau, low, high)


def _mixture_mass(low: Expr, high: Expr, mu: Tensor, tau: Tensor, w: Tensor) -> Expr:
    return _component_masses(low, high, mu, tau, w).reduce("logaddexp") - log(w.sum())


def _mixture_between(uniform: Callable[[], Expr], low: Expr, high: Expr, mu: Tensor, tau: Tensor, w: Tensor) -> Expr:
    masses = _component_masses(low, high, mu, tau, w).stored()
    k = category(exp(masses - masses.reduce("max")), uniform()) - 1.0
    return value_between(normal, (mu.element(k), tau.element(k)), low, high, uniform)


def _mixture_draw(mu: Tensor, tau: Tensor, w: Tensor) -> Expr:
    k = category(w, random_uniform()) - 1.0
    return mu.element(k) + random_normal() / sqrt(tau.element(k))


def _mixture_shapes(mu: Tensor, tau: Tensor, w: Tensor) -> list[Rule]:
    same_length(mu=vector(mu, "mu"), tau=vector(tau, "tau"), w=vector(w, "w"))
    return []


@distribution(
    "dnormmix",
    mu=VECTOR,
    tau=POSITIVE_VECTOR,
    w=POSITIVE_VECTOR,
    relations=_mixture_shapes,
    typical=lambda mu, _, w: mu.element(category(w, const(0.5)) - 1.0),
    draw=_mixture_draw,
    tails=Tails(_mixed(normal.tails.below), _mixed(normal.tails.above), between=_mixture_between, mass=_mixture_mass),
)
def normal_mixture(x: Expr, mu: Tensor, tau: Tensor, w: Tensor) -> Expr:
    """A mixture of `dnorm(mu[k], tau[k])` with weights `w[k] / sum(w)`."""
    return _mixed(normal.log_density)(x, mu, tau, w)


@distribution(
    "dpick",
    support=Domain(
        "a or b",
        lambda _, a, b: minimum(a, b),
        lambda _, a, b: maximum(a, b),
        structure="either end",
        ties=lambda x, _, a, b: [(equal(x, a) | equal(x, b), "must be a or b")],
    ),
    p=Domain("strictly between 0 and 1", 0.0, 1.0, open_below=True, open_above=True),
    typical=lambda p, a, b: where(p >= 0.5, a, b),
    draw=lambda p, a, b: where(random_uniform() <= p, a, b),
)
def pick(x: Expr, p: Expr, a: Expr, b: Expr) -> Expr:
    """`a` with probability `p`, and otherwise `b`."""
    return log(p * equal(x, a) + (1.0 - p) * equal(x, b))
