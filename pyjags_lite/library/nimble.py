"""NIMBLE's named arguments: those that convert to one parameter, and calls that have to be written anew."""

from __future__ import annotations

from dataclasses import replace

from ..errors import ModelError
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
    centred = dict(call.keywords).get("zero_mean", ast.Number(0.0, span=call.span))
    if not isinstance(centred, ast.Number) or centred.value not in (0, 1):
        raise ModelError("zero_mean must be written as 0 or 1.", centred.span)
    return bool(centred.value)


def standard_call(call: ast.Call) -> ast.Call:
    """The same distribution, with no argument that is left out, switches the support or converts along with another."""
    name, given, named = call.name, list(call.arguments), dict(call.keywords)
    if len(named) < len(call.keywords):
        return call

    def of(function: str, *arguments: ast.Expression | float) -> ast.Call:
        nodes = tuple(ast.Number(x, span=call.span) if isinstance(x, float) else x for x in arguments)
        return ast.Call(function, nodes, span=call.span)

    if name == "dcar_normal":
        named.pop("zero_mean", None)
        adj = named.get("adj", given[0] if given else None)
        if adj and "weights" not in named and len(given) < 2 and len(given) + len(named) == 3:
            named["weights"] = of("/", adj, adj)
    elif name == "dcar_proper" and "num" in named and len(given) < 2 and not {"C", "M"} & named.keys():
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
