"""Write an expression as a sum of simple functions of single nodes, which is how standard forms are recognised."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from ..expr import Expr, column, const, log, times, walk, where
from ..expr.algebra import ONE, dependents
from ..expr.node import rebuild
from ..expr.rewrites import unrefined
from ..kernels.gradient import reaches

Basis = float | str  # a power of x, "log" for log(x), or "log1m" for log(1 - x)
Form = dict[tuple[Expr, Basis] | None, Expr]  # the coefficient of each function of each reference; None for the rest


def _sum(*forms: Form) -> Form:
    total: Form = {}
    for key, value in (item for form in forms for item in form.items()):
        total[key] = total[key] + value if key in total else value
    return total


def _product(a: Form, b: Form, multiply: Callable[[Expr, Expr], Expr]) -> Form | None:
    parts: list[Form] = []
    for p, x in a.items():
        for q, y in b.items():
            if p and q and (p[0] is not q[0] or isinstance(p[1], str) or isinstance(q[1], str)):
                return None
            key = (p[0], p[1] + q[1]) if p and q else p or q  # type: ignore[operator]
            parts.append({key if key and key[1] else None: multiply(x, y)})
    return _sum(*parts)


def _monomial(form: Form) -> tuple[Expr, float, Expr] | None:
    """The reference, the power and the coefficient, if that is all there is."""
    key, scale = next(iter(form.items()))
    return (key[0], key[1], scale) if len(form) == 1 and key and not isinstance(key[1], str) else None


def _step(node: Expr, args: list[Form]) -> Form | None:
    """The form of a node from the forms of its arguments."""
    if all(list(arg) == [None] for arg in args):  # the marked node has cancelled, as in x / x
        return {None: rebuild(node, [arg[None] for arg in args])}
    single = _monomial(args[-1] if node.op == "div" else args[0])
    positive = single is not None and single[0].lower >= 0
    match node.op:
        case "add":
            return _sum(*args)
        case "sub" | "neg":
            return _sum(*args[:-1], {key: -value for key, value in args[-1].items()})
        case "mul" | "times":
            return _product(args[0], args[1], times if node.op == "times" else lambda x, y: x * y)
        case "div" if list(args[1]) == [None]:
            return {key: value / args[1][None] for key, value in args[0].items()}
        case "div" if single and positive:
            return _product(args[0], {(single[0], -single[1]): 1.0 / single[2]}, lambda x, y: x * y)
        case "where" if list(args[0]) == [None]:
            test, yes, no = args
            return {key: where(test[None], yes.get(key, 0.0), no.get(key, 0.0)) for key in yes | no}
        case "sqrt" if single and positive:
            return {(single[0], single[1] / 2): single[2] ** 0.5}
        case "log" if single and positive:
            return {(single[0], "log"): const(single[1]), None: log(single[2])}
        case "log" | "log1p":
            rest: Form = {key: value for key, value in args[0].items() if key}
            offset, single = args[0].get(None, const(0.0)), _monomial(rest)
            # A switch that is 0 or 1 may multiply x, as in an occupancy model.
            if (
                offset.is_(float(node.op == "log"))
                and single
                and single[1] == 1
                and single[2].whole
                and -1 <= single[2].lower <= single[2].upper <= 0
            ):
                return {(single[0], "log1m"): -single[2]}
    return None


def separate(value: Expr, marked: np.ndarray) -> Form | None:
    """An expression as a sum of simple functions of one marked node each, with coefficients that read none."""
    value = unrefined(value)
    active = dependents([value], lambda reference: reaches(reference, marked))
    forms: dict[Expr, Form] = {}
    for node in walk([value], lambda node: node in active):
        if node not in active:
            form: Form | None = {None: node}
        elif node.op in ("load", "pick"):
            form = None if any(arg in active for arg in node.args) else {(node, 1.0): ONE}
        else:
            form = _step(node, [forms[arg] for arg in node.args])
        if form is None:
            return None
        forms[node] = form
    return forms[value]


def coefficient_range(forms: Iterable[tuple[int, Form]], basis: Basis, size: int) -> tuple[np.ndarray, np.ndarray]:
    """By address, the least and the largest value that a function's coefficient can take, over forms and their rows."""
    least, largest = np.zeros((2, size))
    for rows, form in forms:
        for key, value in form.items():
            if key and key[1] == basis and key[0].op == "load":
                with np.errstate(over="ignore"):
                    np.add.at(least, column(key[0], rows), value.data if value.constant else value.lower)
                    np.add.at(largest, column(key[0], rows), value.data if value.constant else value.upper)
            elif key and key[1] == basis:
                least[key[0].data] -= math.inf if value.lower < 0 else 0.0
                largest[key[0].data] += math.inf if value.upper > 0 else 0.0
    return least, largest
