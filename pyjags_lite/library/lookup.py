"""Functions by name, with the `dX`, `pX`, `qX`, `logdensity.X` and `cdf.X` forms that follow from each distribution."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from ..expr import Expr, const, equal, exp, log, log1p, where
from ..plates.tensor import Tensor
from .declare import DISTRIBUTIONS, FUNCTIONS, Argument, Distribution, Formula, Function
from .scalars import unless_nan
from .shapes import insist, scalar
from .tails import log_above, log_below, quantile
from .winbugs import GENERALISED_F, HYPERGEOMETRIC


def _all(tests: Sequence[Argument]) -> Expr:
    return reduce(operator.and_, [x.reduce("min") if isinstance(x, Tensor) else x for x in tests], const(1.0))


def _log_density(dist: Distribution, x: Argument, *parameters: Argument) -> Expr:
    if isinstance(x, Tensor):
        like = dist.typical(*parameters)
        x = x.dropped()
        insist(x.shape == like.dropped().shape, "the value must fit the parameters", **{"it": x, "a draw": like})
    total = sum(term.sum() if isinstance(term, Tensor) else term for term in dist.terms(x, *parameters))
    result = where(_all([test for test, _ in dist.support.rules(x, *parameters)]), total, -math.inf)
    return result if isinstance(x, Tensor) else unless_nan(result, x)


def _quantile(dist: Distribution, p: Expr, *parameters: Argument) -> Expr:
    if dist.tails.between:
        inside = dist.tails.between(lambda: p, const(-math.inf), const(math.inf), *parameters)
    else:
        inside = quantile(dist, log(p), log1p(-p), *parameters)
    least, most = dist.support.bounds(*parameters)
    return where((p > 0.0) & (p < 1.0), inside, where(~p, least, where(equal(p, 1.0), most, math.nan)))


_FORMS: dict[str, Formula] = {
    "logdensity.": _log_density,
    "d": lambda *arguments: exp(_log_density(*arguments)),
    "p": lambda *arguments: exp(log_below(*arguments)),
    "q": _quantile,
}


_OPENBUGS_FORMS: dict[str, Formula] = {
    "pdf.": _FORMS["d"],
    "dev.": lambda *arguments: -2.0 * _log_density(*arguments),
    "cdf.": _FORMS["p"],
    "rel.": lambda *arguments: exp(log_above(*arguments)),
    "haz.": lambda *arguments: exp(_log_density(*arguments) - log_above(*arguments)),
}


def forms_of(dist: Distribution) -> list[str]:
    """The prefixes under which a distribution is also a function."""
    if dist.observable:
        return [] if "parts" in dist.parameters else ["logdensity."]
    # With array parameters there is no search, and `between` is a quantile only for categories.
    quantiles = dist.tails and (dist.support.whole or not dist.tails.between)
    return ["logdensity.", "d"] + ["p"] * bool(dist.tails) + ["q"] * bool(quantiles)


def _derived(name: str, dist: Distribution, form: Formula) -> Function:
    domains = {"the value": dist.support, **dist.parameters}
    elementwise = not any(domain.rank for domain in domains.values())

    def formula(*arguments: Any) -> Expr:
        x, *parameters = (
            given if elementwise else given.dropped() if domain.rank else scalar(given, key)
            for given, (key, domain) in zip(arguments, domains.items(), strict=True)
        )
        valid = _all([test for _, test, _ in dist.parameter_rules(*parameters)])
        return where(valid, form(dist, x, *parameters), math.nan)

    places = [inspect.Parameter(f"x{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(len(domains))]
    formula.__signature__ = inspect.Signature(places)  # type: ignore[attr-defined]
    return Function(name, formula, elementwise, dist.winbugs or name[:4] in _OPENBUGS_FORMS, dist.nimble)


def _derived_names() -> dict[str, tuple[Distribution, Formula]]:
    return {
        prefix + name.removeprefix("d"): (dist, _FORMS[prefix])
        for name, dist in DISTRIBUTIONS.items()
        for prefix in forms_of(dist)
    } | {
        prefix + name.removeprefix("d"): (dist, form)
        for name, dist in (DISTRIBUTIONS | {"df": GENERALISED_F, "dhyper": HYPERGEOMETRIC}).items()
        for prefix, form in _OPENBUGS_FORMS.items()
        if not dist.observable and (dist.tails or prefix in ("pdf.", "dev."))
    }


def find_function(name: str) -> Function | None:
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    found = _derived_names().get(name)
    return _derived(name, *found) if found else None


def function_names() -> list[str]:
    return [*FUNCTIONS, *_derived_names()]
