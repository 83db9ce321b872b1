"""nimbleEcology's distributions of a site's or an animal's whole history, with the hidden states summed out.

Its variants differ in which parameters are single numbers. Here they are aliases of one that takes either.
"""

from __future__ import annotations

import inspect
import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..expr import (
    Expr,
    const,
    equal,
    log,
    log1p,
    logaddexp,
    maximum,
    random_beta,
    random_binomial,
    random_uniform,
    times,
    where,
)
from ..plates.tensor import Tensor, concatenate
from .declare import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, Domain, Rule, distribution
from .discrete import bernoulli, beta_binomial, binomial, negative_binomial, poisson
from .hidden_states import log_hypergeometric, log_marginal, random_path
from .shapes import LENGTH, beside, fixed_count, insist, places, same_length

SUM_TOLERANCE = 1e-6  # nimbleEcology's own, for rows of probabilities
_CHANCES, _SHAPES, _COUNTS = (replace(domain, rank=1) for domain in (PROBABILITY, POSITIVE, COUNT))
_DETECTIONS = replace(bernoulli.support, rank=1)


def _names(pattern: str, *choices: Any) -> list[str]:
    return [pattern.format(*choice) for choice in product(*choices)]


def _filled(size: Tensor, value: float) -> Tensor:
    return size.literal(np.full(fixed_count(size, "len"), value))


def _each(x: Tensor, count: int, name: str, spare: bool = False) -> Tensor:
    """A vector of `count` elements, from one number or from a vector. With `spare`, that may be longer."""
    size = math.prod(x.shape)
    need = f"{name} must be one number, or have {count} elements{' or more' * spare}"
    insist(size in (1, count) or (spare and size > count), need, **{name: x})
    return x.rearranged(np.arange(count) % size)


def _rows(*vectors: Tensor) -> Tensor:
    return concatenate(vectors).reshaped(-1, len(vectors)).transposed()


def _flip(chance: Tensor) -> Tensor:
    return chance.draw(lambda p: random_uniform() < p, chance)


def _random_occupancy(occupied: Expr, detect: Tensor, size: Tensor) -> Tensor:
    return _flip(_each(detect, fixed_count(size, "len"), "probDetect") * beside(size, random_uniform() < occupied))


@distribution(
    *_names("dOcc_{}", "vs"),
    support=_DETECTIONS,
    probOcc=PROBABILITY,
    probDetect=_CHANCES,
    len=LENGTH,
    typical=lambda *parameters: _filled(parameters[-1], 0.0),
    draw=_random_occupancy,
    nimble=True,
)
def occupancy(x: Tensor, probOcc: Expr, probDetect: Tensor, len: Tensor) -> Expr:
    """Detections at a site that may be occupied."""
    present = log(probOcc) + x.map(bernoulli.log_density, x, _each(probDetect, x.shape[0], "probDetect")).sum()
    return where(x.sum() > 0.0, present, logaddexp(present, log1p(-probOcc)))


def _two_states(stay: Tensor, arrive: Tensor) -> Tensor:
    """The moves of a chain whose first state is alive or occupied."""
    return _rows(stay, arrive, 1.0 - stay, 1.0 - arrive)


def _survival(survive: Tensor, capture: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first state, the moves, and the chance of a capture if alive, which is 1 at the first."""
    count = fixed_count(size, "len")
    survive, capture = (
        _each(survive, max(count - 1, 1), "probSurvive", spare=True),
        _each(capture, count, "probCapture"),
    )
    return size.literal([1, 0]), _two_states(survive, 0.0 * survive), where(places(capture) > 1.0, capture, 1.0)


def _random_captures(*parameters: Tensor) -> Tensor:
    init, moves, capture = _survival(*parameters)
    return _flip(capture * (random_path(init, capture.shape[0], moves) < 2.0))


@distribution(
    *_names("dCJS_{}{}", "vs", "vs"),
    support=replace(_DETECTIONS, also=lambda x: [(x.element(0) > 0.0, "must start with the first capture, a 1")]),
    probSurvive=_CHANCES,
    probCapture=_CHANCES,
    len=LENGTH,
    typical=lambda *parameters: places(_filled(parameters[-1], 0.0)) < 2.0,
    draw=_random_captures,
    nimble=True,
)
def cormack_jolly_seber(x: Tensor, probSurvive: Tensor, probCapture: Tensor, len: Tensor) -> Expr:
    """Cormack-Jolly-Seber: captures from the first on. `probSurvive[t]` is from time `t` to the next."""
    init, moves, capture = _survival(probSurvive, probCapture, len)
    return log_marginal(init, _rows(where(x, capture, 1.0 - capture), 1.0 - x), moves)


def _seasons(
    init: Expr, persist: Tensor, colonise: Tensor, p: Tensor, start: Tensor, end: Tensor, size: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The first state, the moves, and for each season and visit the chance of a detection and whether it was made."""
    same_length(start=start, end=end)
    years = start.shape[0]
    visits, rest = divmod(fixed_count(size, "len"), years)
    insist(not rest, "the value needs a row for each element of start", start=start)
    if math.prod(p.shape) != years * visits or (len(p.shape) == 1 and min(years, visits) > 1):
        p = _each(p, years, "p").rearranged(np.tile(np.arange(years), visits))
    elif len(p.shape) > 1:
        insist(p.shape == (years, visits), "p needs a row for each element of start", p=p, start=start)
    steps, visit = max(years - 1, 1), size.literal(np.arange(1, visits + 1)[None, :])
    moves = _two_states(_each(persist, steps, "probPersist", True), _each(colonise, steps, "probColonize", True))
    first = concatenate([beside(size, init), beside(size, 1.0 - init)])
    return first, moves, p.reshaped(years, visits), (visit >= start[:, None]) & (visit <= end[:, None])


def _random_seasons(*parameters: Any) -> Tensor:
    first, moves, p, made = _seasons(*parameters)
    return _flip(p * made * (random_path(first, p.shape[0], moves) < 2.0)[:, None]).dropped()


@distribution(
    *_names("dDynOcc_{}{}{}", "vs", "vs", "mvs"),
    support=replace(_DETECTIONS, rank=2),
    init=PROBABILITY,
    **dict.fromkeys(("probPersist", "probColonize", "p"), _CHANCES),
    **dict.fromkeys(("start", "end"), _COUNTS),
    len=LENGTH,
    typical=lambda *parameters: (0.0 * _seasons(*parameters)[2]).dropped(),
    draw=_random_seasons,
    nimble=True,
)
def dynamic_occupancy(
    x: Tensor, init: Expr, probPersist: Tensor, probColonize: Tensor, p: Tensor, start: Tensor, end: Tensor, len: Tensor
) -> Expr:
    """Dynamic occupancy: detections with a row for each season, in which visits `start` to `end` count."""
    first, moves, p, made = _seasons(init, probPersist, probColonize, p, start, end, len)
    x = x.reshaped(*p.shape)
    occupied, empty = where(made, where(x, p, 1.0 - p), 1.0), ~(made & x)
    by_season = [math.prod(each[:, j] for j in range(p.shape[1])) for each in (occupied, empty)]
    return log_marginal(first, _rows(*by_season), moves)  # type: ignore[arg-type]


def _markov(init: Tensor, seen: Tensor, moves: Tensor, size: Tensor, _: Expr) -> tuple[Tensor, Tensor]:
    """The probabilities of each observation by [state, class, time], and the moves that are used."""
    states, count = init.shape[0], fixed_count(size, "len")
    fits = len(seen.shape) > 1 and seen.shape[0] == states and seen.shape[2:] in ((), (count,))
    insist(fits, "probObs needs a row for each state, and any third index must run to len", probObs=seen, init=init)
    fits = moves.shape[:2] == (states, states) and (len(moves.shape) == 2 or moves.shape[2] >= count - 1)
    insist(fits, "probTrans must be square, and any third index must run to len - 1", probTrans=moves, init=init)
    places = seen.positions().reshape((*seen.shape[:2], -1))
    return seen.rearranged(np.broadcast_to(places, (*seen.shape[:2], count))), moves


def _markov_rules(init: Tensor, seen: Tensor, moves: Tensor, size: Tensor, check: Expr) -> list[Rule]:
    _markov(init, seen, moves, size, check)
    sums: list[Any] = [sum(x[:, k] for k in range(x.shape[1])) for x in (seen, moves)]
    return [(abs(init.sum() - 1.0) <= SUM_TOLERANCE, "init must sum to 1")] + [
        (~check | (abs(total - 1.0) <= SUM_TOLERANCE), f"each row of {name} must sum to 1")
        for name, total in zip(("probObs", "probTrans"), sums, strict=True)
    ]


def _random_observations(init: Tensor, *rest: Any) -> Tensor:
    seen, moves = _markov(init, *rest)
    path = random_path(init, seen.shape[2], moves)
    left, result = path.draw(random_uniform), 1.0 + 0.0 * path
    for k in range(seen.shape[1] - 1):
        left = (left - sum(equal(path, s + 1.0) * seen[s, k] for s in range(seen.shape[0]))).stored()
        result += left >= 0.0
    return result


@distribution(
    *_names("d{}HMM{}", ("", "D"), ("", "o")),
    support=Domain(
        "a whole number from 1 to the columns of probObs", 1.0, lambda _, seen, *rest: seen.shape[1], whole=True, rank=1
    ),
    init=_CHANCES,
    **dict.fromkeys(("probObs", "probTrans"), replace(PROBABILITY, rank=2)),
    len=LENGTH,
    relations=_markov_rules,
    typical=lambda *parameters: _filled(parameters[3], 1.0),
    draw=_random_observations,
    nimble=True,
)
def hidden_markov(x: Tensor, init: Tensor, probObs: Tensor, probTrans: Tensor, len: Tensor, checkRowSums: Expr) -> Expr:
    """Hidden Markov model, with `probObs[state, x]` and `probTrans[from, to]`. A third index is the time."""
    seen, moves = _markov(init, probObs, probTrans, len, checkRowSums)
    evidence: Any = sum(times(equal(x, k + 1.0)[None, :], seen[:, k]) for k in range(seen.shape[1]))
    return log_marginal(init, evidence, moves)


def _n_mixture(kind: str, words: str, *names: str) -> None:
    """Counts of an abundance that is Poisson, or negative binomial with `theta`. With `s`, they are beta-binomial."""
    domains = {"lambda": NON_NEGATIVE, "theta": POSITIVE, "prob": _CHANCES, "s": POSITIVE, "len": LENGTH}

    def parts(*parameters: Any) -> tuple[dict[str, Any], Tensor, Any, tuple[Expr, ...]]:
        given = dict(zip(names, parameters, strict=True))
        p = _each(given["prob"], fixed_count(given["len"], "len"), "prob")
        if "theta" not in given:
            return given, p, poisson, (given["lambda"],)
        return given, p, negative_binomial, (1.0 / (1.0 + given["theta"] * given["lambda"]), 1.0 / given["theta"])

    def log_density(x: Tensor, *parameters: Any) -> tuple[Any, ...]:
        given, p, abundance, own = parts(*parameters)
        least = maximum(x.reduce("max"), given["Nmin"])
        more = where(given["Nmax"] < 0.0, math.inf, given["Nmax"] - least)
        tops, bottoms = [0.0 * x + (least + 1.0)], [least + 1.0 - x]
        if "s" in given:
            a, b, missed = p * given["s"], (1.0 - p) * given["s"], const(1.0)
            counts = x.map(beta_binomial.log_density, x, a, b, least)
            tops, bottoms = [*tops, least - x + b], [*bottoms, 0.0 * x + (least + given["s"])]
        else:
            counts, missed = x.map(binomial.log_density, x, p, least), (1.0 - p).reduce("times")
        c = missed * (1.0 - own[0]) if "theta" in given else const(0.0)
        z = c * (least + own[1]) if "theta" in given else missed * own[0]
        return counts, abundance.log_density(least, *own) + log_hypergeometric(more, z, c, least + 1.0, tops, bottoms)

    def draw(*parameters: Any) -> Tensor:
        given, p, abundance, own = parts(*parameters)
        if "s" in given:
            p = p.draw(lambda p, s: random_beta(p * s, (1.0 - p) * s), p, given["s"])
        return p.draw(random_binomial, p, beside(p, abundance.draw(*own)))

    places = [
        inspect.Parameter(name + "_" * (name == "lambda"), inspect.Parameter.POSITIONAL_ONLY) for name in ("x", *names)
    ]
    log_density.__signature__ = inspect.Signature(places)  # type: ignore[attr-defined]
    log_density.__doc__ = f"N-mixture: {words}"
    distribution(
        *_names("dNmixture{}" + kind + "_{}", ("", "AD"), ("v", "s", "oneObs") if kind else "vs"),
        support=_COUNTS,
        parameters={place.name: domains.get(place.name.rstrip("_"), _LIMIT) for place in places[1:]},
        typical=lambda *parameters: _filled(parameters[-1], 0.0),
        draw=draw,
        nimble=True,
    )(log_density)


_LIMIT = Domain("a whole number, or -1 for no limit", -1.0, whole=True)
_SUMMED = ("Nmin", "Nmax", "len")
_n_mixture(
    "", "binomial counts of one `dpois(lambda)` abundance, summed from `Nmin` to `Nmax`.", "lambda", "prob", *_SUMMED
)
_n_mixture("_BNB", "the abundance has variance `lambda + theta * lambda^2`.", "lambda", "theta", "prob", *_SUMMED)
_n_mixture("_BBP", "each count's probability is beta, with mean `prob` and size `s`.", "lambda", "prob", "s", *_SUMMED)
_n_mixture("_BBNB", "both of those.", "lambda", "theta", "prob", "s", *_SUMMED)


def _shapes(a: Tensor, b: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    count = fixed_count(size, "len")
    return _each(a, count, "shape1"), _each(b, count, "shape2")


@distribution(
    *_names("dBetaBinom_{}", "vs"),
    support=replace(_COUNTS, words="a whole number from 0 to N", upper=lambda n, *_: n),
    N=COUNT,
    shape1=_SHAPES,
    shape2=_SHAPES,
    len=LENGTH,
    typical=lambda *parameters: _filled(parameters[-1], 0.0),
    draw=lambda n, *rest: _filled(rest[-1], 0.0).draw(beta_binomial.draw, *_shapes(*rest), n),  # type: ignore[arg-type]
    nimble=True,
)
def beta_binomials(x: Tensor, N: Expr, shape1: Tensor, shape2: Tensor, len: Tensor) -> Tensor:
    """Independent `dbetabin(shape1, shape2, N)` counts."""
    return x.map(beta_binomial.log_density, x, *_shapes(shape1, shape2, len), N)
