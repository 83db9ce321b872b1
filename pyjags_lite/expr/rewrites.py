"""Rewrite expressions into forms that neither overflow nor cancel, and that cost less."""

from __future__ import annotations

import math
from typing import Any

from .node import Expr, apply, const

_RISING = ("ilogit", "phi", "exp")


def stable(op: str, *args: Any) -> Expr:
    return stabilise(apply(op, *args))


def stabilise(node: Expr) -> Expr:
    """The better form of a node whose arguments already have theirs."""
    better = _rule(node) if node.op in _REWRITTEN else None
    return node if better is None else const(better)


_REWRITTEN = {"div", "sub", "add", "log", "log1p", "exp", "mul", "times", "sqrt", "pow", "le", "lt"}


def _rule(node: Expr) -> Any:
    match node:
        case Expr("div", [Expr("exp", [x]) as top, Expr("add", [one, bottom])]) if one.is_(1) and top is bottom:
            return stable("ilogit", x)
        case Expr("div", [top, Expr("add", [one, Expr("exp", [x])])]) if one.is_(1):
            return top * stable("ilogit", -x)
        case Expr("div", [top, Expr("exp", [x])]) if top.constant:
            return top * stable("exp", -x)
        case Expr("sub", [one, Expr("ilogit" | "phi" as op, [x])]) if one.is_(1):
            return stable(op, -x)
        case Expr("sub", [one, Expr("exp", [x])]) if one.is_(1):
            return -stable("expm1", x)
        case Expr("add", [one, Expr("expm1", [x])]) if one.is_(1):
            return stable("exp", x)
        case Expr("sub", [one, Expr("sub", [also_one, x])]) if one.is_(1) and also_one.is_(1):
            return x
        case Expr("log1p", [x]):
            whole = stable("sub", 1.0, x.args[0]) if x.op == "neg" else stable("add", 1.0, x)
            if x.op == "exp":
                return stable("softplus", x.args[0])
            return None if whole.op in ("add", "sub") and whole.args[0].is_(1) else stable("log", whole)
        case Expr("log", [x]):
            return _logarithm(x)
        case Expr("exp", [Expr("log", [x])]) if x.lower >= 0:
            return x
        case Expr("mul" | "times", [Expr("exp", [x]), Expr("exp", [y])]) if x.finite and y.finite:
            return stable("exp", 2.0 * x if x is y else x + y)
        case Expr("sqrt", [Expr("exp", [x])]):
            return stable("exp", 0.5 * x)
        case Expr("pow", [x, y]) if x.lower > 0 and y.finite:
            return stable("exp", y * stable("log", x))
        case Expr("le" | "lt" as op, [zero, Expr("sub", [Expr(f, [x]), Expr(g, [y])])]) if f == g and f in _RISING:
            return apply(op, 0.0, x - y) if zero.is_(0) and x.finite and y.finite else None
    return None


def _logarithm(x: Expr) -> Any:
    match x:
        case Expr("exp", [y]):
            return y
        case Expr("ilogit", [y]):
            return -stable("softplus", -y)
        case Expr("phi", [y]):
            return stable("log_phi", y)
        case Expr("add", [one, Expr("exp", [y])]) if one.is_(1):
            return stable("softplus", y)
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
    if x.op in ("mul", "times"):
        return all(map(_tame, x.args))
    return x.upper < math.inf or (x.op == "exp" and x.args[0].upper < math.inf)
