"""R's way to call a density, a distribution function or a quantile, as in `plogis(x)` or `dnorm(x, 0, sd = 2)`.

NIMBLE has these. JAGS has the same names with the parameters that follow `~`, all given and none named.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from ..errors import ModelError
from ..syntax import ast
from .declare import FUNCTIONS
from .nimble import call_at, switch

# R's parameters in R's order, each with its default if it has one.
_FAMILIES: dict[str, dict[str, float | None]] = {
    "norm": {"mean": 0.0, "sd": 1.0},
    "lnorm": {"meanlog": 0.0, "sdlog": 1.0},
    "logis": {"location": 0.0, "scale": 1.0},
    "unif": {"min": 0.0, "max": 1.0},
    "exp": {"rate": 1.0},
    "gamma": {"shape": None, "rate": 1.0},
    "invgamma": {"shape": None, "scale": 1.0},
    "weibull": {"shape": None, "scale": 1.0},
    "beta": {"shape1": None, "shape2": None},
    "binom": {"size": None, "prob": None},
    "nbinom": {"size": None, "prob": None},
    "pois": {"lambda": None},
    "chisq": {"df": None},
    "t": {"df": None},
}
_VALUES = {"d": "x", "p": "q", "q": "p"}
_RECIPROCALS = {"gamma": ("scale", "rate"), "invgamma": ("rate", "scale")}


def is_r_call(call: ast.Call) -> bool:
    """Whether it names an argument, or is a `p` or `q` function with only those that R needs.

    A density with arguments left out does not count: `x <- dnorm(0, 1)` is a slip for `~`. Nor does a function that a
    user has declared.
    """
    if call.name[0] not in _VALUES or call.name[1:] not in _FAMILIES or call.name in FUNCTIONS:
        return False
    defaults = list(_FAMILIES[call.name[1:]].values())
    shorter = call.name[1:] == "t" or None not in defaults
    return bool(call.keywords) or (call.name[0] != "d" and shorter and len(call.arguments) == 1 + defaults.count(None))


def from_r(call: ast.Call) -> ast.Call:
    """The same function, with the parameters that follow `~`."""
    form, family, named, of = call.name[0], call.name[1:], dict(call.keywords), partial(call_at, call.span)
    places = {_VALUES[form]: None, **_FAMILIES[family]}
    logged = form == "d" and switch(named, "log", call, default=0.0)
    other, own = _RECIPROCALS.get(family, ("", ""))
    if other in named and own not in named:
        named[own] = of("/", 1.0, named.pop(other))
    if spare := [keyword for keyword in named if keyword not in places]:
        raise ModelError(
            f"The argument {spare[0]} of {call.name} is not supported.", call.span, f"It takes {', '.join(places)}."
        )
    unnamed = [place for place in places if place not in named]
    given: dict[str, Any] = (dict.fromkeys(places) if form == "d" else places) | named
    given |= zip(unnamed, call.arguments, strict=False)
    if len(call.arguments) > len(unnamed) or None in given.values():
        hint = f" For a random node, write node ~ {call.name}(...)." * (form == "d")
        raise ModelError(f"{call.name} takes {', '.join(places)}.", call.span, f"Give each once.{hint}")
    x, *parameters = given.values()
    first, last = parameters[0], parameters[-1]
    if family in ("norm", "lnorm"):
        parameters = [first, of("/", 1.0, of("*", last, of("abs", last)))]
    elif family == "logis":
        parameters = [first, of("/", 1.0, last)]
    elif family == "weibull":
        parameters = [first, of("*", of(">", last, 0.0), of("^", last, of("-", first)))]
    elif family in ("binom", "nbinom"):
        parameters = [last, first]
    elif family == "t":
        parameters = [0.0, 1.0, first]
    return of(f"logdensity.{family}" if logged else call.name, x, *parameters)
