"""NIMBLE's named arguments: those that convert to one parameter, and calls that have to be written anew."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from ..errors import ModelError, Span
from ..expr import Expr
from ..syntax import ast
from .declare import Formula

Keywords = dict[str, tuple[str, Formula]]


def renamed(**parameters: str) -> Keywords:
    return {keyword: (parameter, lambda x: x) for keyword, parameter in parameters.items()}


def reciprocal(**parameters: str) -> Keywords:
    return {keyword: (parameter, lambda x: 1.0 / x) for keyword, parameter in parameters.items()}


def _precision(sd: Expr) -> Expr:
    """A negative standard deviation gives a negative precision, and so is refused."""
    return 1.0 / (sd * abs(sd))


def precision(sd: str, variance: str) -> Keywords:
    return {sd: ("tau", _precision), **reciprocal(**{variance: "tau"})}


def is_centred(call: ast.Call) -> bool:
    """Whether a `dcar_normal` sums to zero."""
    return switch(dict(call.keywords), "zero_mean", call, default=0.0)


def switch(named: dict[str, ast.Expression], keyword: str, call: ast.Call, default: float | None = None) -> bool:
    """Take out an argument that chooses a parameterisation."""
    match written := named.pop(keyword, None):
        case ast.Number(0.0 | 1.0 as value):
            return bool(value)
        case ast.Name("TRUE" | "FALSE" as word):
            return word == "TRUE"
        case None if default is not None:
            return bool(default)
    raise ModelError(f"{call.name} needs {keyword} here, written as 0 or 1.", (written or call).span)


# For a Cholesky factor: the argument that says what it is the factor of, and the names of that matrix for 0 and 1.
_FACTORS = {
    "dmnorm": ("prec_param", "cov", "prec"),
    "dmvt": ("prec_param", "scale", "prec"),
    **dict.fromkeys(("dwish", "dwishart", "dinvwish", "dinvwishart"), ("scale_param", "R", "S")),
}
_OBSERVABLES = {"dconstraint": ("cond",), "dinterval": ("t", "c")}


def call_at(span: Span, function: str, *arguments: ast.Expression | float) -> ast.Call:
    return ast.Call(
        function, tuple(ast.Number(x, span=span) if isinstance(x, float) else x for x in arguments), span=span
    )


def standard_call(call: ast.Call) -> ast.Call:
    """The same distribution, with no argument that is left out, switches the support or converts along with another."""
    name, given, named = call.name, list(call.arguments), dict(call.keywords)
    if len(named) < len(call.keywords):
        return call

    of = partial(call_at, call.span)
    name = "dmnorm" if name == "dmnormAD" else name
    if name in _FACTORS and "cholesky" in named:
        (keyword, *matrices), factor = _FACTORS[name], named.pop("cholesky")
        named[matrices[switch(named, keyword, call)]] = of("from_cholesky", factor)
    if name == "dpois.conv" and len(given) == 1:
        name, given = "dpois", [of("sum", *given)]
    elif name == "dunif" and named.keys() == {"mean", "sd"} and not given:
        mean, reach = named.pop("mean"), of("*", math.sqrt(3.0), named.pop("sd"))
        given = [of("-", mean, reach), of("+", mean, reach)]
    elif name in _OBSERVABLES and named.keys() <= set(places := _OBSERVABLES[name]):
        for place, keyword in enumerate(places):
            given[place:place] = [named.pop(keyword)] if keyword in named else []
    elif name == "dcar_normal":
        if "c" in named or len(given) > 4:
            raise ModelError(
                "NIMBLE's argument c of dcar_normal is not supported.",
                call.span,
                "Leave it out, and give zero_mean by name: c is then the number of separate parts of the map. For a "
                "walk of the second order, write x[k] ~ dnorm(2 * x[k-1] - x[k-2], tau).",
            )
        named.pop("zero_mean", None)
        adj = named.get("adj", given[0] if given else None)
        if adj and "weights" not in named and len(given) < 2 and len(given) + len(named) == 3:
            named["weights"] = of("/", adj, adj)
    elif name == "dcar_proper":
        named.pop("evs", None)  # the map's eigenvalues, which are computed here
        if "num" in named and len(given) < 2 and not {"C", "M"} & named.keys():
            named["M"] = of("/", 1.0, named["num"])
            named["C"] = of("rep", named["M"], named["num"])
    elif name in ("dgamma", "dbeta") and named.keys() == {"mean", "sd"} and not given:
        mean, sd = named.pop("mean"), named.pop("sd")
        rate = of("/", mean, of("*", sd, of("abs", sd)))
        size = of("-", of("*", rate, of("-", 1.0, mean)), 1.0)
        given = (
            [of("*", mean, rate), rate] if name == "dgamma" else [of("*", x, size) for x in (mean, of("-", 1.0, mean))]
        )
    elif name in ("dweib", "dweibull") and len(given) + len(named) == 2 and (given or "shape" in named):
        shape = given[0] if given else named["shape"]
        for keyword, power in (("rate", shape), ("scale", of("-", shape))):
            if keyword in named:
                scale = named.pop(keyword)
                named["lambda"] = of("*", of(">", scale, 0.0), of("^", scale, power))
    elif name == "dmnorm" and "cov" in named:
        name = "dmnorm.vcov"
        named = {{"cov": "Sigma", "mean": "mu"}.get(keyword, keyword): node for keyword, node in named.items()}
    return replace(call, name=name, arguments=tuple(given), keywords=tuple(named.items()))
