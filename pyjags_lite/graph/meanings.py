"""Choose a meaning for each name that JAGS shares with WinBUGS or NIMBLE, where they disagree."""

from __future__ import annotations

import re

import numpy as np

from ..errors import Span
from ..expr import Expr
from ..library import DISTRIBUTIONS, nimble, spatial, winbugs
from ..library.declare import Distribution, Function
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
    if written.name == "dcar_normal" and nimble.is_centred(written):
        return spatial.CAR_NORMAL_CENTRED
    return DISTRIBUTIONS[nimble.standard_call(written).name]


def function_meant(dialect: Dialect, function: Function, call: Span, arguments: list[Expr | Tensor]) -> Function:
    """The two meanings of `trunc` agree unless its argument can be a negative fraction."""
    if function.name != "trunc":
        return function
    x = arguments[0].expr if isinstance(arguments[0], Tensor) else arguments[0]
    differs = np.any(np.trunc(x.data) > x.data) if x.constant else x.lower < 0 and not x.whole
    return winbugs.TRUNC if differs and dialect.shares(call) else function


def _relations(program: ast.Program) -> list[ast.Relation]:
    return [statement.relation for statement in statements_of([*program.data, *program.model])]


def is_nimble(program: ast.Program) -> bool:
    """Whether it has named arguments, `T(dnorm(0, 1), 0, )` or one of NIMBLE's CAR priors."""
    return any(
        x.distribution.keywords
        or x.distribution.name.startswith("dcar_")
        or (x.bounds and x.bounds.span.start < x.distribution.span.start)
        for x in _relations(program)
        if isinstance(x, ast.Stochastic)
    )


def calls_as_in_r(program: ast.Program) -> list[ast.Call]:
    """The functions such as `pnorm` whose arguments mean something else in NIMBLE. A scale of 1 is the same in both."""
    parts = [x.distribution if isinstance(x, ast.Stochastic) else x.value for x in _relations(program)]
    drawn = {id(x.distribution) for x in _relations(program) if isinstance(x, ast.Stochastic)}
    for part in parts:
        parts += filter(None, ast.parts(part))
    calls = [x for x in parts if isinstance(x, ast.Call) and id(x) not in drawn and _AS_IN_R.fullmatch(x.name)]
    return [x for x in calls if x.arguments[-1:] != (ast.Number(1.0, span=x.span),)]
