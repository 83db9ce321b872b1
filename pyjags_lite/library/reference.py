"""The reference of functions and distributions: `python -m pyjags_lite.library.reference > docs/reference.md`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from .declare import DISTRIBUTIONS, FUNCTIONS, REAL, Distribution, Domain, Formula, Function
from .lookup import forms_of
from .scalars import LINKS
from .truncation import can_truncate

_PAGE = """\
# Functions and distributions

Generated from the declarations by `python -m pyjags_lite.library.reference > docs/reference.md`.

An argument outside a function's domain makes the result undefined. That is an error if the data alone cause it, and
otherwise the proposal that caused it is rejected.

## Operators

All but `%*%` apply to each element of arrays of one shape, and a scalar goes with any shape.

{operators}

## Functions of each element

{links} may also stand on the left of `<-`.

{scalars}

## Functions of arrays

`length(x)` counts the elements, `dim(x)` gives the extents, and `a:b` is the whole numbers from `a` up to `b`.

{arrays}

## Distributions

The last column says what else a distribution `dX` offers. `d`, `p` and `q` are the functions `dX(x, ...)`,
`pX(x, ...)` and `qX(p, ...)`: the density, the distribution function and the quantile. `T` is truncation by
`T(lower, upper)`, which includes both bounds. `logdensity.X(x, ...)` exists wherever `d` does. Parameters with no
stated rule are finite numbers.

### Continuous

{continuous}

### Discrete

{discrete}

### Vectors and matrices

{multivariate}

### Observable functions

Written with `~`, these let data say what a function of other nodes must equal. Censored rows count in the deviance.

{observables}

## From WinBUGS, OpenBUGS and NIMBLE

`dialect="jags"` refuses these. The tables above give JAGS's meaning of a shared name, and `trunc`, `dhyper` and `df`
have [another in WinBUGS](dialects.md#texts-with-two-meanings).

{winbugs_functions}

{winbugs_distributions}

For a distribution `dX`, OpenBUGS's `pdf.X(x, ...)` is the density and `dev.X` is -2 times its log. Where `pX` exists,
`cdf.X` is the distribution function, `rel.X` is 1 minus that, and `haz.X` is the hazard. `dpois.conv(mu[])` is
`dpois(sum(mu[]))`. `len` may be left out or 0, and is then the number of elements on the left.

In the CAR priors `num[i]` counts the neighbours of area `i`, `adj` lists the neighbours of each area in turn, and
`weights` or `C` has a number for each entry of `adj`. The data must fix them all. WinBUGS's intrinsic priors sum to 0
over the whole map, and are 0 in an area with no neighbours. NIMBLE's `dcar_normal` leaves such an area free.

### Named arguments

Any parameter of a distribution can be given by its name above, or by NIMBLE's, as in `dnorm(0, sd = 2)`. A name has
NIMBLE's meaning and is converted: that call is `dnorm(0, 1 / 2^2)`.

{keywords}

## Declaring your own

Declare a distribution by its log density, and a function by its formula, before building the model. The Python runs
once, on symbols, and the result is compiled like the rest. So use the library's `log`, `exp` and `where(test, yes, no)`
in place of NumPy's functions and Python's `if`.

```python
from pyjags_lite.library import POSITIVE, Tails, distribution, function, log, random_exponential, sqrt


@distribution(
    "drayleigh",
    support=POSITIVE,
    sigma=POSITIVE,
    draw=lambda sigma: sigma * sqrt(2 * random_exponential()),
    tails=Tails.from_hazard(lambda x, sigma: 0.5 * (x / sigma) ** 2),
)
def rayleigh(x, sigma):
    return log(x) - 2 * log(sigma) - 0.5 * (x / sigma) ** 2


@function("softsign")
def softsign(x):
    return x / (1 + abs(x))
```

Only the name and the density are required.

| Option | Meaning | Without it |
|---|---|---|
| `support` | `REAL`, `POSITIVE`, `NON_NEGATIVE`, `PROBABILITY`, `COUNT`, `VECTOR`, `MATRIX` or a `Domain` | `REAL` |
| a parameter's name | its domain, which is checked | `REAL` |
| `typical` | a function of the parameters that gives a starting value | a point inside a scalar support |
| `draw` | a function of the parameters that gives a random value | nodes are always sampled by MCMC |
| `tails` | `Tails.from_cdf`, `Tails.from_log_cdf` or `Tails.from_hazard` | no `pX`; `T(,)` needs fixed parameters |

A `VECTOR` or `MATRIX` arrives as an array with arithmetic, 0-based indexing, `.sum()` and `.length`, and so does every
argument of a function declared with `elementwise=False`. A density may return an array, whose elements are added.
"""


def _table(header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = [header.split(", "), ["---"] * len(header.split(", ")), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _words(formula: Formula) -> str:
    return " ".join((formula.__doc__ or "").split())


def _call(declared: Any, registry: Mapping[str, Any], arguments: list[str]) -> str:
    aliases = [f"`{name}`" for name, other in registry.items() if other is declared and name != declared.name]
    if declared.name[0].isalpha():
        call = f"{declared.name}({', '.join(arguments)})"
    else:
        call = f"x {declared.name} y" if len(arguments) > 1 else f"{declared.name}x"
    return ", ".join([f"`{call}`", *aliases])


def _function_table(functions: Iterable[Function]) -> str:
    def arguments(formula: Formula) -> list[str]:
        parameters = inspect.signature(formula).parameters.values()
        return [
            "..." if p.kind is p.VAR_POSITIONAL else p.name if p.default is p.empty else f"[{p.name}]"
            for p in parameters
        ]

    return _table("Call, Meaning", ((_call(f, FUNCTIONS, arguments(f.formula)), _words(f.formula)) for f in functions))


def _values(domain: Domain, shaped: bool = True) -> str:
    shape = ["", "vector", "matrix"][domain.rank * shaped]
    rule = "" if domain.words == REAL.words else f"each {domain.words}" if shape else domain.words
    return ", ".join(filter(None, [shape, rule, domain.structure if shape else ""]))


def _distribution_table(distributions: Iterable[Distribution]) -> str:
    def row(dist: Distribution) -> list[str]:
        names = ["..." if name == "parts" else name for name in dist.parameters]
        rules = {name: _values(domain, not dist.observable) for name, domain in dist.parameters.items()}
        offers = [form for form in forms_of(dist) if len(form) == 1] + ["T"] * can_truncate(dist)
        return [
            _call(dist, DISTRIBUTIONS, names),
            _words(dist.log_density),
            _values(dist.support) or "any",
            "; ".join(f"`{name}`: {rule}" for name, rule in rules.items() if rule),
            " ".join(offers),
        ]

    return _table("Call, Meaning, Values, Parameters, Also", map(row, distributions))


def reference() -> str:
    """The page, for everything that is declared so far."""
    functions = [each for name, each in sorted(FUNCTIONS.items()) if name == each.name]
    distributions = [each for name, each in sorted(DISTRIBUTIONS.items()) if name == each.name]
    named = [f for f in functions if f.name[0].isalpha() and not (f.winbugs or f.nimble)]
    jags = [d for d in distributions if not (d.winbugs or d.nimble or d.observable)]
    keywords = (
        (f"`{d.name}`", ", ".join(f"`{keyword}` for `{name}`" for keyword, (name, _) in d.keywords.items()))
        for d in distributions
        if d.keywords
    )
    return _PAGE.format(
        operators=_function_table(f for f in functions if not f.name[0].isalpha()),
        links=", ".join(f"`{link}`" for link in LINKS),
        scalars=_function_table(f for f in named if f.elementwise),
        arrays=_function_table(f for f in named if not f.elementwise),
        continuous=_distribution_table(d for d in jags if not d.support.rank and not d.support.whole),
        discrete=_distribution_table(d for d in jags if not d.support.rank and d.support.whole),
        multivariate=_distribution_table(d for d in jags if d.support.rank),
        observables=_distribution_table(d for d in distributions if d.observable and not d.nimble),
        winbugs_functions=_function_table(f for f in functions if f.winbugs or f.nimble),
        winbugs_distributions=_distribution_table(d for d in distributions if d.winbugs or d.nimble),
        keywords=_table("Distribution, NIMBLE's names", keywords),
    )


if __name__ == "__main__":
    print(reference(), end="")
