"""Choose a meaning for each name that JAGS shares with WinBUGS or NIMBLE, where they disagree."""

from __future__ import annotations

import re

import numpy as np

from ..errors import Span
from ..expr import Expr
from ..library import DISTRIBUTIONS, nimble, spatial, winbugs
from ..library.declare import Argument, Distribution, Function
from ..library.r_calls import is_r_call
from ..plates.tensor import Tensor
from ..syntax import ast
from .names import Dialect
from .variables import statements_of

# As functions, NIMBLE gives these R's parameters: a standard deviation, a scale, or the size before the probability.
_AS_IN_R = re.compile(r"[dpq](norm|lnorm|logis|weibull|binom|nbinom|multi)")


def distribution_meant(dialect: Dialect, written: ast.Call) -> Distribution:
    if written.name == "dhyper" and dialect.shares(written.span):
        return winbugs.HYPERGEOMETRIC
    if written.name == "df" and len(written.arguments) == len(winbugs.GENERALISED_F.parameters):
        return winbugs.GENERALISED_F
    if written.name == "dpois.conv":
        dialect.allow(written.span, "the distribution dpois.conv")
    if written.name == "dcar_normal" and nimble.is_centred(written):
        return spatial.CAR_NORMAL_CENTRED
    return DISTRIBUTIONS[nimble.standard_call(written).name]


def in_declared_order(distribution: Distribution, values: tuple[Argument, ...]) -> tuple[Argument, ...]:
    """MultiBUGS writes `car.proper(adj, C, num, mu, M, ...)`, where WinBUGS has `(mu, C, adj, num, M, ...)`.

    Only `num` can add up to the length of `C`, since `adj` has that length and is not all ones.
    """
    if distribution.name == "car.proper" and values[2].expr.constant and (values[2].sum() - values[1].length).is_(0):
        adj, weights, num, mu, *rest = values
        return mu, weights, adj, num, *rest
    return values


def for_observed(dialect: Dialect, distribution: Distribution, *counts: Argument) -> Distribution:
    """The likelihood of observed counts, which the dialect "winbugs" lets be fractions."""
    fractions = any(x.constant and not x.whole for x in counts)
    return winbugs.FRACTIONAL[distribution.name] if fractions and dialect.name == "winbugs" else distribution


def function_meant(dialect: Dialect, function: Function, call: Span, arguments: list[Expr | Tensor]) -> Function:
    """The two meanings of `trunc` agree unless its argument can be a negative fraction."""
    if function.name != "trunc":
        return function
    x = arguments[0].expr if isinstance(arguments[0], Tensor) else arguments[0]
    differs = np.any(np.trunc(x.data) > x.data) if x.constant else x.lower < 0 and not x.whole
    return winbugs.TRUNC if differs and dialect.shares(call) else function


def _relations(program: ast.Program) -> list[ast.Relation]:
    return [statement.relation for statement in statements_of([*program.data, *program.model])]


def _calls(program: ast.Program) -> list[ast.Call]:
    """Those of functions, and not the distributions that follow `~`."""
    parts: list[ast.Expression] = []
    for x in _relations(program):
        parts += filter(None, ast.parts(x.distribution)) if isinstance(x, ast.Stochastic) else [x.value]
    for part in parts:
        parts += filter(None, ast.parts(part))
    return [x for x in parts if isinstance(x, ast.Call)]


def is_nimble(program: ast.Program) -> bool:
    """Whether it has syntax or a distribution that only NIMBLE has."""
    return (
        bool(program.from_nimble)
        or any(map(is_r_call, _calls(program)))
        or any(
            x.distribution.keywords
            or x.distribution.name.startswith("dcar_")
            or getattr(DISTRIBUTIONS.get(x.distribution.name), "nimble", False)
            or (x.bounds and x.bounds.span.start < x.distribution.span.start)
            for x in _relations(program)
            if isinstance(x, ast.Stochastic)
        )
    )


def calls_as_in_r(program: ast.Program) -> list[ast.Call]:
    """The functions such as `pnorm` whose arguments mean something else in NIMBLE. A scale of 1 is the same in both."""
    calls = [x for x in _calls(program) if _AS_IN_R.fullmatch(x.name) and not is_r_call(x)]
    return [x for x in calls if x.arguments[-1:] != (ast.Number(1.0, span=x.span),)]
