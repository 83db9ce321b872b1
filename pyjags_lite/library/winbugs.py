"""The names that JAGS has too, and to which WinBUGS gives another meaning (OpenBUGS's manual has both lists)."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..expr import Expr, floor, log, random_binomial, sqrt
from .continuous import snedecor
from .declare import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, REAL, Distribution, Domain, Formula, Function
from .discrete import binomial, hypergeometric, poisson

TRUNC = Function("trunc", lambda x: floor(x))

FRACTIONAL = {
    "dpois": replace(poisson, support=NON_NEGATIVE, tails=None),
    "dbin": replace(
        binomial,
        support=replace(binomial.support, words="between 0 and n", whole=False),
        parameters={"p": PROBABILITY, "n": NON_NEGATIVE},
        draw=lambda p, n: random_binomial(p, floor(n + 0.5)),
        tails=None,
    ),
}
"""Likelihoods for observed counts that are not whole: the same formulas, which WinBUGS applies without a check."""


def _from_total(formula: Any) -> Formula:
    """A formula that ends in JAGS's (n1, n2, m1, psi), as one that ends in WinBUGS's (n, m, N, psi)."""

    def converted(*arguments: Expr) -> Any:
        *value, n, m, total, psi = arguments
        return formula(*value, n, total - n, m, psi)

    return converted


HYPERGEOMETRIC = Distribution(
    "dhyper",
    _from_total(hypergeometric.log_density),
    Domain(
        "a whole number from max(0, n + m - N) to min(n, m)",
        _from_total(hypergeometric.support.lower),
        _from_total(hypergeometric.support.upper),
        whole=True,
    ),
    {"n": COUNT, "m": COUNT, "N": COUNT, "psi": POSITIVE},
    _from_total(hypergeometric.typical),
    _from_total(hypergeometric.draw),
    relations=lambda n, m, total, _: [(n <= total, "n must be at most N"), (m <= total, "m must be at most N")],
    tails=hypergeometric.tails.mapped(lambda x, *_: x, lambda x, *_: x, _from_total(lambda *own: own)),
)


def _standard(x: Expr, n: Expr, m: Expr, mu: Expr, tau: Expr) -> Expr:
    return (x - mu) * sqrt(tau)


def _shifted(z: Expr, n: Expr, m: Expr, mu: Expr, tau: Expr) -> Expr:
    return mu + z / sqrt(tau)


def _f_value(standard: Any) -> Formula:
    return lambda n, m, *rest: _shifted(standard(n, m), n, m, *rest)


GENERALISED_F = Distribution(
    "df",
    lambda x, n, m, mu, tau: (*snedecor.terms(_standard(x, n, m, mu, tau), n, m), 0.5 * log(tau)),
    Domain("mu or more", lambda n, m, mu, tau: mu),
    {"n": POSITIVE, "m": POSITIVE, "mu": REAL, "tau": POSITIVE},
    _f_value(snedecor.typical),
    _f_value(snedecor.draw),
    tails=snedecor.tails.mapped(_standard, _shifted, lambda n, m, *_: (n, m)),
    winbugs=True,
)
