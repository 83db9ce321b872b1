"""Rewrite expressions into forms that neither overflow nor cancel, and that cost less."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np

from .algebra import Linear, combination, factors, linear
from .gamma import MODEST, log_rising
from .node import Expr, apply, const, rewrite
from .primitives import times, where

_RISING = ("ilogit", "phi", "exp")
_PRODUCTS = ("mul", "times")


def stable(op: str, *args: Any) -> Expr:
    return stabilise(apply(op, *args))


def stabilise(node: Expr) -> Expr:
    """The better form of a node whose arguments already have theirs."""
    rule = _RULES.get(node.op)
    better = rule(node) if rule else None
    return node if better is None else const(better)


def stabilised(root: Any) -> Expr:
    """The better form of a whole expression."""
    return rewrite(const(root), stabilise)


def unrefined(root: Expr) -> Expr:
    """An expression in its plain form, for reading its structure."""
    return rewrite(root, lambda node: node.args[0] if node.op == "refined" else node)


def _quotient(node: Expr) -> Any:
    match node.args:
        case [top, Expr("add", [one, Expr("exp", [x]) as power])] if one.is_(1):
            return stable("ilogit", x) if top is power else top * stable("ilogit", -x)
        case [top, Expr("exp", [x])] if top.constant:
            return top * stable("exp", -x)
        case [top, Expr("mul" | "times", [a, b])] if top in (a, b) and top.lower > 0:
            return stable("div", 1.0, b if top is a else a)
        case [top, Expr("add", [a, b])] if top in (a, b):
            rest = b if top is a else a
            parts = [*_factors(top), *_factors(rest)]
            cheap = all(x.lower > 0 and (x.op == "exp" or x.constant or not (x.varies or x.op == "add")) for x in parts)
            if cheap and any(x.op == "exp" for x in parts):
                return stable("ilogit", stable("log", top) - stable("log", rest))
    return None


def _factors(x: Expr) -> list[Expr]:
    """What is multiplied or divided."""
    return [*_factors(x.args[0]), *_factors(x.args[1])] if x.op in (*_PRODUCTS, "div") else [x]


def _without(total: Expr, part: Expr) -> Expr | None:
    """The other terms of a sum, if `part` is one of them."""
    if total.op == "add":
        for one, other in (total.args, total.args[::-1]):
            if one is part:
                return other
            if one.op == "add" and part in one.args:
                return _without(one, part) + other
    return None


def _share(x: Expr) -> tuple[Expr, Expr, Expr] | None:
    """The part, the rest and the total, if x is part / (part + rest)."""
    match x:
        case Expr("mul" | "times", [part, Expr("div", [one, total])]) if one.is_(1):
            pass
        case Expr("div", [part, total]):
            pass
        case _:
            return None
    rest = _without(total, part)
    return None if rest is None else (part, rest, total)


def _complement(x: Expr) -> Any:
    """1 - x with no subtraction from 1, if there is such a form."""
    match x:
        case Expr("ilogit" | "phi" as op, [y]):
            return stable(op, -y)
        case Expr("exp", [y]):
            return -stable("expm1", y)
        case Expr("neg", [Expr("expm1", [y])]):
            return stable("exp", y)
        case Expr("sub", [one, y]) if one.is_(1):
            return y
        case Expr("pow", [base, power]) if base.lower >= 0:
            return -stable("expm1", stable("times", power, stable("log", base)))
        case Expr("add", [least, Expr("mul" | "times", [a, b])]):
            room = stable("sub", 1.0, least)
            if room in (a, b) and (rest := _complement(b if room is a else a)) is not None:
                return times(room, rest)
    share = _share(x)
    return stable("div", share[1], share[2]) if share and _tame(share[1]) else None


def _with_rising(total: Expr) -> Expr | None:
    """A sum with lgamma(x + n) - lgamma(x) as one term, as in a likelihood that is written out by hand."""
    form = linear(total)
    for upper, lower in permutations([atom for atom in form if atom.op == "lgamma"], 2):
        x, n = lower.args[0], _without(upper.args[0], lower.args[0])
        if n is not None and n.lower >= 0 and x.upper > MODEST and np.array_equal(form[upper], -form[lower]):
            others = [(atom, weight) for atom, weight in form.items() if atom not in (upper, lower)]
            return combination([*others, (log_rising(x, n), form[upper])])
    return None


def _with_log_ratio(total: Expr) -> Expr | None:
    """A sum with x log(x) - (x + k) log(x + n) as x log(x / (x + n)) - k log(x + n), whose terms do not cancel."""
    form = linear(total)
    for atom, weight in form.items():
        for x, k, logarithm in _shifted_logs(atom):
            if own := _terms_of_x_log_x(form, x, -weight):
                others = [(y, scale) for y, scale in form.items() if y is not atom and y not in own]
                share = stable("times", x, stable("log", x) - logarithm)
                return combination([*others, (share, -weight), (times(k, logarithm), weight)])
    return None


def _shifted_logs(product: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
    """x, k and log(x + n), for each way to read a product as (x + k) log(x + n) where x is a size."""
    parts = factors(product)[1]
    if len(parts) != 2:
        return
    for power, logarithm in permutations(parts):
        if logarithm.op != "log" or logarithm.args[0].op != "add":
            continue
        for x in filter(_is_size, logarithm.args[0].args):
            if (k := const(0.0) if power is x else _without(power, x)) is not None:
                yield x, k, logarithm


def _terms_of_x_log_x(form: Linear, x: Expr, weight: Any) -> Linear | None:
    """The terms of x log(x), if a sum holds it with this weight, however the product is spelt."""
    for op in _PRODUCTS:
        for pair in permutations([x, stable("log", x)]):
            own = linear(apply(op, *pair))
            if own and all(np.array_equal(form.get(y, 0.0), weight * scale) for y, scale in own.items()):
                return own
    return None


def _is_size(x: Expr) -> bool:
    """Whether this is an unknown that is positive and may be huge."""
    return not x.constant and x.lower >= 0 and x.upper > MODEST


def _paired(total: Expr) -> Expr | None:
    """A sum whose last term is joined to an earlier one that it would cancel."""
    last = total.args[1]
    if last.op == "lgamma":
        return _with_rising(total)
    return _with_log_ratio(total) if last.op in _PRODUCTS and any(map(_is_size, last.args)) else None


def _difference(node: Expr) -> Any:
    a, b = node.args
    if (paired := _paired(node)) is not None:
        return paired
    return _complement(b) if a.is_(1) else _without(a, b) if _tame(b) and b.lower > -math.inf else None


def _sum(node: Expr) -> Any:
    one, x = node.args
    return stable("exp", x.args[0]) if one.is_(1) and x.op == "expm1" else _paired(node)


def _log_share(x: Expr) -> Expr | None:
    """log(part / (part + rest)), in a dearer form that keeps its digits where the rest is tiny."""
    match x:
        case Expr("log", [y]) if share := _share(y):
            part, rest, _ = share
        case Expr("sub", [top, Expr("log", [Expr("add", [a, b])])]) if top in (stable("log", a), stable("log", b)):
            part, rest = (a, b) if top is stable("log", a) else (b, a)
        case _:
            return None
    if part.lower > 0 and rest.lower > 0:
        return -stable("softplus", stable("log", rest) - stable("log", part))
    return -stable("log1p", rest / part)


def _product(node: Expr) -> Any:
    match node.args:
        case [Expr("exp", [x]), Expr("exp", [y])] if x.finite and y.finite:
            return stable("exp", 2.0 * x if x is y else x + y)
    for weight, x in (node.args, node.args[::-1]):
        if weight.upper > MODEST and (better := _log_share(x)) is not None:
            return apply(node.op, weight, better)
    return None


def _power(node: Expr) -> Any:
    x, y = node.args
    if x.lower > 0 and y.finite:
        return stable("exp", stable("mul", y, stable("log", x)))
    return stable("exp", times(y, x.args[0])) if x.op == "exp" else None


def _comparison(node: Expr) -> Any:
    match node.args:
        case [zero, Expr("sub", [Expr(f, [x]), Expr(g, [y])])] if f == g and f in _RISING:
            return apply(node.op, 0.0, x - y) if zero.is_(0) and x.finite and y.finite else None
    return None


def _of_one(node: Expr) -> Any:
    match node.op, node.args[0]:
        case "exp", Expr("log", [x]) if x.lower >= 0:
            return x
        case "sqrt", Expr("exp", [x]):
            return stable("exp", 0.5 * x)
        case "expm1", x if (better := _log_share(x)) is not None:
            return apply("expm1", better)
        case "log1mexp", Expr("neg", [Expr("exp", [x])]):
            return apply("log_icloglog", x)
        case "log1p", Expr("exp", [x]):
            return stable("softplus", x)
        case "log1p", Expr("neg", [x]):
            return _log_complement(x)
        case "log1p", Expr("expm1", [x]):
            return x
        case "log", x:
            return _logarithm(x)
    return None


def _log_complement(x: Expr) -> Any:
    """log(1 - x)."""
    if (rest := _complement(x)) is not None:
        return stable("log", rest)
    if x.op in _PRODUCTS:
        for switch, p in (x.args, x.args[::-1]):
            if switch.whole and switch.lower >= 0 and switch.upper <= 1 and (rest := _log_complement(p)) is not None:
                return times(switch, rest)
        if _is_chance(x):
            return stable("log1mexp", stable("log", x))
    return None


def _is_chance(x: Expr) -> bool:
    """Whether this is a product of probabilities whose logarithms keep their digits near 0."""
    if x.op in _PRODUCTS:
        return all(map(_is_chance, x.args))
    return x.lower >= 0 and x.upper <= 1 and _complement(x) is not None


def _logarithm(x: Expr) -> Any:
    match x:
        case Expr("exp", [y]):
            return y
        case Expr("ilogit", [y]):
            return -stable("softplus", -y)
        case Expr("phi", [y]):
            return stable("log_phi", y)
        case Expr("neg", [Expr("expm1", [y])]):
            return stable("log1mexp", y)
        case Expr("add" | "sub" as op, [one, y]) if one.is_(1):
            return stable("log1p", y if op == "add" else -y)
        case Expr("sub", [Expr("ilogit" | "phi" as f, [a]), Expr(g, [b])]) if f == g:
            side = where(a + b > 0.0, -1.0, 1.0)  # subtract in the nearer tail
            return apply("log", side * (apply(f, side * a) - apply(f, side * b)))
        case Expr("sub", [Expr("exp" | "expm1" as f, [a]), Expr(g, [b])]) if f == g:
            return a + apply("log1mexp", b - a)
        case Expr("sqrt", [y]):
            return 0.5 * stable("log", y)
        case Expr("max", [a, b]) if a.lower >= 0 and b.lower >= 0 and (a.constant or b.constant):
            return apply("max", stable("log", a), stable("log", b))
        case Expr("mul" | "times" | "div" as op, [a, b]) if a.lower >= 0 and b.lower >= 0:
            if op == "times" and not (_tame(a) and _tame(b)):
                return None
            return stable("log", a) - stable("log", b) if op == "div" else stable("log", a) + stable("log", b)
    return None


def _tame(x: Expr) -> bool:
    """Whether the logarithm stays below infinity, so that adding the logarithm of 0 cannot give NaN."""
    if x.upper < math.inf:
        return True
    if x.op in (*_PRODUCTS, "add"):
        return all(map(_tame, x.args))
    if x.op == "div":
        return _tame(x.args[0]) and x.args[1].lower > 0
    return x.op == "exp" and x.args[0].upper < math.inf


_RULES = {
    "div": _quotient,
    "sub": _difference,
    "add": _sum,
    "pow": _power,
    **dict.fromkeys(_PRODUCTS, _product),
    **dict.fromkeys(("le", "lt"), _comparison),
    **dict.fromkeys(("exp", "expm1", "sqrt", "log", "log1p", "log1mexp"), _of_one),
}
